//! Another collector's list in place of an observation.

use serde_json::{Value, json};

use crate::support::{LIBRARY, Run, World, sha256, write};

/// Stands for any digest of 160 bits, as IMA's template hash is.
const SHA1: &str = "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8";
const HASHDEEP: &str =
    "%%%% HASHDEEP-1.0\n%%%% size,sha1,sha256,filename\n## Invoked from: /root\n## \n";

fn judge(world: &World, list: impl AsRef<[u8]>) -> Run {
    judge_with(world, list, "")
}

fn judge_with(world: &World, list: impl AsRef<[u8]>, flags: &str) -> Run {
    println!("{:.400}", list.as_ref().escape_ascii().to_string());
    write(world.path("list"), list);
    let retained = world.run(&format!(
        "retain list --from repo --offline -o run.bundle --force {flags}"
    ));
    if retained.code == Some(0) {
        world.replay("")
    } else {
        retained
    }
}

fn observation(world: &World) -> Value {
    serde_json::from_slice(&std::fs::read(world.path("run.bundle/observation.json")).unwrap())
        .unwrap()
}

fn paths(world: &World) -> Vec<String> {
    let files = observation(world)["files"].take();
    files
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["path"].as_str().unwrap().to_owned())
        .collect()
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
        format!("{hash}  {LIBRARY}\0"),
        format!("SHA256 ({LIBRARY}) = {hash}\0\n"),
        format!("{HASHDEEP}13,{SHA1},{hash},{LIBRARY}\n"),
        format!("\u{feff}%%%% HASHDEEP-1.0\r\n%%%% size,SHA-256,filename\r\n13,{hash},.{LIBRARY}\r\n"),
        format!("10 {SHA1} ima-ng sha256:{hash} boot_aggregate\n10 {SHA1} ima-ng sha256:{hash} {LIBRARY}\n"),
        format!("10 {SHA1} ima-sig sha256:{hash} {LIBRARY} \n10 {SHA1} ima-buf sha256:{hash} .ima 3082\n"),
        format!(" 9 {hash} ima-sigv2 ima:sha256:{hash} {LIBRARY} 030204ab\r\n"),
        format!("10 {SHA1} ima-modsig sha256:{hash} {LIBRARY}  sha256:{hash} 3082\n"),
        format!("10 {SHA1} evm-sig sha256:{hash} {LIBRARY}  security.ima 22000000 0404 0 0 33188\n"),
        format!("10 {SHA1} d-ng|n-ng|iuid sha256:{hash} {LIBRARY} 0\n"),
        format!("10 {SHA1} ima-buf sha256:{hash} {LIBRARY} \n"),
        format!("{SHA1} boot_aggregate\n{hash} {LIBRARY}\n{hash} %keyring:.ima\n"),
        json!({ "meta": { "version": 2 }, "hashes": { "boot_aggregate": [SHA1], LIBRARY: [hash] } })
            .to_string(),
        json!({ "allowlist": { "hashes": { LIBRARY: [{ "sha256": hash }] } }, "exclude": [] }).to_string(),
        json!({ "digests": { LIBRARY: [hash] }, "keyrings": { ".ima": [hash] }, "ima-buf": { "a": [hash] } })
            .to_string(),
    ] {
        let run = judge(&world, &list);
        assert_eq!(run.exits(0).files().len(), 1);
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
    judge(
        &world,
        format!("{hash}  {LIBRARY}\n\\{hash}  /new\\nline\n"),
    )
    .exits(3)
    .has(LIBRARY, "not-packaged")
    .has("/new\nline", "not-packaged");
    judge(
        &world,
        format!("path,sha256,package,version,architecture\n{LIBRARY},{hash},libdemo,1.0,amd64"),
    )
    .exits(1)
    .has(LIBRARY, "mismatch");
}

#[test]
fn a_bad_list_is_refused_with_its_place() {
    let (world, hash) = (World::new(), sha256("other"));
    for (list, words) in [
        (String::new(), "lists no file"),
        (
            format!("path,sha256,note\n/a,{hash},\"5 inch\n/b,{hash},\n"),
            "line 2: a field runs on",
        ),
        (
            format!("path,sha256,package,version\n/a,{hash},a,1\n"),
            "no architecture",
        ),
        (format!("{hash}  /a\n{}  /b\n", &hash[..32]), "line 2"),
        (
            format!("path,sha256\n/a,{hash}\nTotal: 1\n"),
            "line 3: it has no sha256",
        ),
        (
            format!("path,sha256\n/a,{hash}\n/b,{}\n", &hash[1..]),
            "line 3: \"",
        ),
        (
            format!("path,sha256\n/a,{SHA1}\n"),
            "is not a SHA-256 digest",
        ),
        (format!("path,sha256\n/a,{hash}\n/b,хеш\n"), "line 3"),
        (format!("{SHA1}  /a\n"), "line 1: its digest is SHA-1"),
        (format!("{hash}  /a\nError reading files\n"), "line 2"),
        (format!("{hash}  /a\0{}  /b\0", &hash[1..]), "entry 2"),
        (
            format!("{hash}  /a\n{hash}  /b\n\0"),
            "some rows end in a line break",
        ),
        (
            format!("{HASHDEEP}1,{SHA1},{hash}\n"),
            "line 5: it lacks some of the 4 columns",
        ),
        (format!("{HASHDEEP}1,{SHA1},{SHA1},/a\n"), "line 5"),
        (
            format!("%%%% HASHDEEP-1.0\n%%%% size,sha1,filename\n1,{SHA1},/a\n"),
            "hashdeep -c sha256",
        ),
        (
            format!("10 {SHA1} ima-ng sha256:{hash} /a\n10 {SHA1} ima-ng sha256:{SHA1} /b\n"),
            "line 2",
        ),
        (
            format!("10 {SHA1} ima-ng sha256:{hash} /a\n10 {SHA1} ima-ng sha256:12"),
            "line 2: the entry ends",
        ),
        (
            format!("10 {SHA1} ima-next sha256:{hash} /a\n"),
            "\"ima-next\" is not known",
        ),
        (
            format!("10 {SHA1} ima-ng sha256:{hash} boot_aggregate\n"),
            "lists no file",
        ),
        (
            json!({ "digests": { "/a": [hash, "12"] } }).to_string(),
            "/a: \"12\" is not a SHA-256",
        ),
        (
            json!([{ "path": "/a", "sha256": hash }, 7]).to_string(),
            "entry 2: it is not an object",
        ),
        (
            format!("# distribution: 12\n{hash}  /a\n"),
            "line 1: \"12\" names no distribution",
        ),
        (
            format!("path,sha256,distribution\n/a,{hash},debian\n/b,{hash},ubuntu\n"),
            "line 3: it names the distribution ubuntu",
        ),
        (format!("{hash}  /opt/app/../../etc/x"), "has a .. in it"),
        ("[{\"path\": \"/a\"}]".to_owned(), "entry 1"),
        (
            "{\"format_version\": 1, \"files\": [".to_owned(),
            "not a valid observation",
        ),
    ] {
        judge(&world, list).exits(2).says(words);
    }
}

#[test]
fn a_row_without_a_sha256_stays_and_blocks() {
    let (world, hash) = (World::new(), sha256("\x7fELF demo 1.0"));
    let (no_hash, zeros) = ("gives no hash", "0".repeat(64));
    let ima = |entry: String| {
        format!("10 {SHA1} ima-ng sha256:{hash} {LIBRARY}\n10 {entry} /opt/large\n")
    };
    let json = |row: Value| json!([{ "path": LIBRARY, "sha256": hash }, row]).to_string();
    let mut lists = vec![
        (
            json(json!({ "path": "/opt/large", "sha256": null, "size": -1 })),
            no_hash,
        ),
        (json(json!({ "path": "/opt/large" })), no_hash),
        (
            format!("path,sha256\n{LIBRARY},{hash}\n/opt/large\n"),
            no_hash,
        ),
        (format!("{hash}  {LIBRARY}\0-  /opt/large\0"), no_hash),
        (
            format!(
                "{HASHDEEP}13,{SHA1},{hash},{LIBRARY}\n9,*,{},/opt/large\n",
                "*".repeat(64)
            ),
            no_hash,
        ),
        (
            ima(format!("{} ima-ng sha256:{zeros}", &zeros[..40])),
            "violation",
        ),
        (
            ima(format!("{SHA1} ima-ng sha1:{SHA1}")),
            "is sha1, not SHA-256",
        ),
        (
            ima(format!("{SHA1} ima-ng sm3:{hash}")),
            "is sm3, not SHA-256",
        ),
        (
            ima(format!("{SHA1} ima-ngv2 verity:sha256:{hash}")),
            "fs-verity",
        ),
        (ima(format!("{SHA1} ima {SHA1}")), "SHA-1 or MD5"),
        (format!("{hash} {LIBRARY}\n{SHA1} /opt/large\n"), "is SHA-1"),
        (
            json!({ "digests": { LIBRARY: [hash], "/opt/large": [] } }).to_string(),
            no_hash,
        ),
        (
            json!({ "hashes": { LIBRARY: [hash], "/opt/large": [hash.repeat(2)] } }).to_string(),
            "is SHA-512",
        ),
    ];
    for nothing in ["", "-", "N/A", "NULL", &zeros] {
        lists.push((
            json(json!({ "path": "/opt/large", "sha256": nothing })),
            no_hash,
        ));
        lists.push((
            format!("path,sha256,size\n{LIBRARY},{hash},13\n/opt/large,{nothing},-\n"),
            no_hash,
        ));
        lists.push((
            format!("{nothing}  /opt/large\n{hash}  {LIBRARY}\n"),
            no_hash,
        ));
    }
    for (list, why) in lists {
        judge(&world, list)
            .exits(3)
            .has(LIBRARY, "verified")
            .has("/opt/large", "unreadable")
            .says(why);
    }
    let claimed = format!("path,sha256,package,version,architecture\n{LIBRARY},,libdemo,1.0,amd64");
    judge(&world, claimed).exits(3).has(LIBRARY, "unreadable");
}

#[test]
fn odd_names_are_kept_as_they_are() {
    let (world, hash) = (World::new(), sha256("other"));
    for (list, expected) in [
        (
            format!("{hash}  /a\nb\0{hash} */c\\n\r \0{hash}  *d\0"),
            &["/a\nb", "/c\\n\r ", "/*d"][..],
        ),
        (
            format!("{HASHDEEP}1,{SHA1},{hash},/a,\"b\n{HASHDEEP}1,{SHA1},{hash},/c d\n"),
            &["/a,\"b", "/c d"],
        ),
        (
            format!(
                "10 {SHA1} ima-sig sha256:{hash} /a b 0302\n10 {SHA1} ima-ng sha256:{hash} /c 12\n"
            ),
            &["/a b", "/c 12"],
        ),
        // Made within a folder, so this is a file.
        (
            format!("{hash}  a\n{hash}  boot_aggregate\n"),
            &["/a", "/boot_aggregate"],
        ),
    ] {
        judge(&world, list).exits(3);
        assert_eq!(paths(&world), expected);
    }
}

#[test]
fn a_good_digest_of_a_path_does_not_hide_another() {
    let (world, good, other) = (World::new(), sha256("\x7fELF demo 1.0"), sha256("other"));
    for list in [
        format!(
            "10 {SHA1} ima-ng sha256:{other} {LIBRARY}\n10 {SHA1} ima-ng sha256:{good} {LIBRARY}\n"
        ),
        json!({ "digests": { LIBRARY: [good, other] } }).to_string(),
        format!("{{\"digests\": {{\"{LIBRARY}\": [\"{other}\"], \"{LIBRARY}\": [\"{good}\"]}}}}"),
    ] {
        let run = judge(&world, list);
        let summary = &run.exits(3).json["summary"];
        assert_eq!(
            (&summary["verified"], &summary["blocking"]),
            (&json!(1), &json!(1))
        );
    }
}

#[test]
fn a_list_names_its_distribution() {
    let (world, hash) = (World::new(), sha256("other"));
    let row = json!({ "path": "/a", "sha256": hash });
    let bookworm = json!({ "id": "debian", "codename": "bookworm", "version": "12" });
    let noble = json!({ "id": "ubuntu", "codename": "noble", "version": "24.04" });
    let only = |id: &str, codename: Option<&str>| json!({ "id": id, "codename": codename });
    for (list, flags, expected) in [
        (format!("{hash}  /a\n"), "", &Value::Null),
        (
            format!("{hash}  /a\n"),
            "--distribution debian:12",
            &bookworm,
        ),
        (
            format!("# distribution: debian\n{hash}  /a\n"),
            "--distribution Ubuntu",
            &only("ubuntu", None),
        ),
        (
            format!("#Distribution = Debian GNU/Linux 12 (bookworm)\r\n{hash}  /a\r\n"),
            "",
            &bookworm,
        ),
        (
            format!("# distribution: debian sid\n{hash}  /a\0"),
            "",
            &only("debian", Some("sid")),
        ),
        (
            format!("{HASHDEEP}## distribution: Ubuntu 24.04.1 LTS\n1,{SHA1},{hash},/a\n"),
            "",
            &noble,
        ),
        (
            format!("10 {SHA1} ima-ng sha256:{hash} /a\n# distribution: debian 12.5\n"),
            "",
            &bookworm,
        ),
        (
            format!("path,sha256\n# distribution: ubuntu 24.04\n/a,{hash}\n"),
            "",
            &noble,
        ),
        (
            format!(
                "path;sha256;Distribution\n/a;{hash};debian\n/b;{hash};\n/c;{hash};debian-12\n"
            ),
            "",
            &bookworm,
        ),
        (
            json!([{ "path": "/a", "sha256": hash, "distribution": "debian bookworm" }])
                .to_string(),
            "",
            &only("debian", Some("bookworm")),
        ),
        (
            json!({ "distribution": noble, "files": [row] }).to_string(),
            "",
            &noble,
        ),
        (
            format!("{}\n{row}\n", json!({ "distribution": "ubuntu 24.04" })),
            "",
            &noble,
        ),
        (
            json!({ "distribution": "debian 12", "digests": { "/a": [hash] } }).to_string(),
            "",
            &bookworm,
        ),
    ] {
        judge_with(&world, list, flags).exits(3);
        assert_eq!(&observation(&world)["roots"][0]["distribution"], expected);
    }
    world
        .run("retain run.bundle -o other.bundle --offline --distribution debian")
        .exits(2)
        .says("is for a list");
}

#[test]
fn another_distributions_build_does_not_contradict_a_list() {
    let world = World::new();
    world.publish(&world.repository.clone().field("Origin", "Debian"));
    let list = format!(
        "path,sha256,package,version,architecture\n{LIBRARY},{},libdemo,1.0,amd64",
        sha256("other")
    );
    judge_with(&world, &list, "--distribution debian")
        .exits(1)
        .has(LIBRARY, "mismatch");
    judge_with(&world, &list, "--distribution ubuntu")
        .exits(3)
        .has(LIBRARY, "other-distribution");
}

#[test]
fn one_long_path_with_many_digests_cannot_fill_the_memory() {
    let list = json!({ "digests": { "/a".repeat(30_000): vec![Value::Null; 400_000] } });
    judge(&World::new(), list.to_string())
        .exits(2)
        .says("over the limit on the size of an observation");
}

#[test]
fn the_row_past_the_limit_is_the_last_that_is_read() {
    let world = World::new();
    let rows = |row: &str| row.repeat(500_001);
    for (list, place) in [
        (
            format!("path,sha256\n{}/b,malformed\n", rows("/a,\n")),
            "line 500002",
        ),
        (format!("[{}7]", rows("{\"path\":\"/a\"},")), "entry 500001"),
    ] {
        judge(&world, list)
            .exits(2)
            .says(&format!("{place}: over the limit on the files"));
    }
}
