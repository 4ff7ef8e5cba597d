//! Another collector's list in place of an observation.

use crate::support::{LIBRARY, Run, World, sha256, write};

fn judge(world: &World, list: impl AsRef<[u8]>) -> Run {
    write(world.path("list"), list);
    let retained = world.run("retain list --from repo --offline -o run.bundle --force");
    if retained.code == Some(0) { world.replay("") } else { retained }
}

#[test]
fn every_form_of_list_is_proved_and_marked_as_supplied() {
    let (world, hash) = (World::new(), sha256("\x7fELF demo 1.0"));
    for list in [
        format!("{hash}  {LIBRARY}\n"),
        format!(" {hash}\t{LIBRARY}  \n"),
        format!("\u{feff}# ours\r\n\r\n{} *./lib/libdemo.so.1\r\n", hash.to_uppercase()),
        format!("SHA256 ({LIBRARY}) = {hash}"),
        format!("path,sha256\n\"{LIBRARY}\",{hash}\n"),
        format!("Inventory;;\n\nSHA-256; Path ;Size\n{hash}; {LIBRARY};13\n;;\n"),
        format!("[{{\"path\": \"{LIBRARY}\", \"sha256\": \"sha256:{hash}\", \"size\": 13}}]"),
        format!("{{\"files\": [{{\"Path\": \"{LIBRARY}\", \"sha256\": \"{hash}\"}}]}}"),
    ] {
        let run = judge(&world, &list);
        run.exits(0).has("libdemo.so.1", "verified").finds("supplied-list").says("supplied, not observed");
        assert_eq!(
            (&run.json["subject"]["kind"], &run.files()[0]["code"]),
            (&"supplied".into(), &true.into())
        );
    }
}

#[test]
fn only_a_version_that_the_list_names_can_contradict_it() {
    let (world, hash) = (World::new(), sha256("other"));
    judge(&world, format!("{hash}  {LIBRARY}\n\\{hash}  /new\\nline\n"))
        .exits(3)
        .has(LIBRARY, "not-packaged")
        .has("/new\nline", "not-packaged");
    judge(&world, format!("path,sha256,package,version,architecture\n{LIBRARY},{hash},libdemo,1.0,amd64"))
        .exits(1)
        .has(LIBRARY, "mismatch");
}

#[test]
fn a_bad_list_is_refused_with_its_place() {
    let (world, hash) = (World::new(), sha256("other"));
    for (list, words) in [
        (String::new(), "lists no file"),
        (format!("path,sha256,note\n/a,{hash},\"5 inch\n/b,{hash},\n"), "line 2: a field runs on"),
        (format!("path,sha256,package,version\n/a,{hash},a,1\n"), "no architecture"),
        (format!("{hash}  /a\n{}  /b\n", &hash[..32]), "line 2"),
        (format!("path,sha256\n/a,{hash}\n/b,\n"), "line 3: it has no sha256"),
        (format!("{hash}  /opt/app/../../etc/x"), "has a .. in it"),
        ("[{\"path\": \"/a\"}]".to_owned(), "entry 1"),
        ("{\"format_version\": 1, \"files\": [".to_owned(), "not a valid observation"),
    ] {
        judge(&world, list).exits(2).says(words);
    }
}
