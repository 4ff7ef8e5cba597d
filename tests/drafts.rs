//! `policy init`: once uncommented, a draft unblocks every file that may be unblocked, and no other.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::{BundleFolder, Deb, LIBRARY, Run, World, demo, write};

/// Drafts from `run.bundle`, and replays that under the draft with every entry uncommented.
fn under_the_draft(world: &World) -> (String, Run) {
    world
        .run("policy init run.bundle -o draft.toml --force")
        .exits(0);
    let draft = fs::read_to_string(world.path("draft.toml")).unwrap();
    world
        .run("policy check draft.toml")
        .exits(0)
        .says("no publisher is approved");
    write(world.path("draft.toml"), draft.replace("\n# ", "\n"));
    (
        draft,
        world.run("replay run.bundle --policy draft.toml --format json"),
    )
}

fn plant(world: &World, paths: impl IntoIterator<Item = String>) {
    paths
        .into_iter()
        .for_each(|path| write(world.in_root(&path), format!("\x7fELF {path}")));
}

#[test]
fn each_file_gets_a_pin_for_its_own_path_whatever_its_name() {
    let world = World::new();
    plant(&world, (0..45).map(|number| format!("/opt/lib{number}.so")));
    let names: [&[u8]; 7] = [
        b"a\"b'c",
        b"back\\slash",
        b"[*]{a,b}?",
        b"x\n[[excuse]]\npath = '**'",
        b"bad\xff",
        b"end ",
        "\u{202e}é".as_bytes(),
    ];
    for name in names {
        write(
            world.in_root("/opt").join(OsStr::from_bytes(name)),
            [b"\x7fELF", name].concat(),
        );
    }
    // No source has this version, so only a pin with a path counts.
    world.install(&Deb::new("local", "1").file("/usr/bin/local", "\x7fELF local"));
    world.bundle();
    let (draft, run) = under_the_draft(&world);
    run.exits(0)
        .has(LIBRARY, "verified")
        .has("/usr/bin/local", "pinned");
    let is_planted =
        |file: &&serde_json::Value| file["path"].as_str().unwrap().starts_with("/opt/");
    assert_eq!(
        run.files()
            .iter()
            .filter(is_planted)
            .filter(|file| file["status"] == "pinned")
            .count(),
        52
    );
    assert!(
        !draft.contains("# [[excuse]]") && !draft.contains('\u{202e}'),
        "{draft}"
    );
}

#[test]
fn thousands_of_files_are_excused_by_folder_but_not_in_the_systems_folders() {
    let world = World::new();
    plant(
        &world,
        (0..3000).map(|number| format!("/srv/app/modules/{}/{number}.so", number % 300)),
    );
    plant(
        &world,
        (0..30).map(|number| format!("/usr/bin/tool{number}")),
    );
    plant(&world, ["/srv/other/tool".to_owned()]);
    world.bundle();
    let (draft, run) = under_the_draft(&world);
    let summary = &run.exits(0).json["summary"];
    assert_eq!(
        (&summary["excused"], &summary["pinned"]),
        (&3000.into(), &31.into())
    );
    assert!(
        draft.contains("path = \"/srv/app/modules/**\"") && draft.lines().count() < 300,
        "{draft}"
    );
}

#[test]
fn a_mismatch_is_listed_and_never_accepted() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF changed");
    let bundle = world.bundle();
    // The built-in policy does not approve the signer, so only a trial of the draft shows the mismatch.
    fs::remove_file(bundle.0.join("verdict.json")).unwrap();
    let (draft, run) = under_the_draft(&world);
    run.exits(1).has(LIBRARY, "mismatch");
    assert!(
        draft.contains(&format!("##   {LIBRARY}\n")) && !draft.contains("# [[pin]]"),
        "{draft}"
    );

    fs::remove_file(bundle.path("archive")).unwrap();
    let (draft, run) = under_the_draft(&world);
    run.exits(3).has(LIBRARY, "evidence-missing");
    assert!(
        draft.contains(&format!("##   {LIBRARY}\n")) && draft.contains("blob-missing"),
        "{draft}"
    );
}

#[test]
fn a_file_that_differed_from_its_pin_is_neither_pinned_again_nor_excused_with_its_folder() {
    let world = World::new();
    plant(
        &world,
        (0..250).map(|number| format!("/opt/app/{number}.so")),
    );
    world.bundle().edit_json("verdict.json", |verdict| {
        let mut files = verdict["files"].as_array_mut().unwrap().iter_mut();
        files.find(|file| file["path"] == "/opt/app/7.so").unwrap()["reason"] =
            "pin-differs".into();
    });
    let (draft, run) = under_the_draft(&world);
    assert_eq!(
        run.exits(3).has("/opt/app/7.so", "not-packaged").json["summary"]["blocking"],
        1
    );
    assert!(
        draft.contains("pin-differs") && draft.contains("##   /opt/app/7.so\n"),
        "{draft}"
    );
}

#[test]
fn what_no_pin_covers_gets_an_excuse_for_its_reason() {
    let world = World::runnable(&[demo("1.0")]);
    write(world.in_root("/opt/patched.so"), "\x7fELF ours");
    let subject = world.start("code opt/patched.so");
    world.check_process(&subject, "-o run.bundle").exits(3);
    BundleFolder(world.path("run.bundle")).edit_observation(|observation| {
        for file in observation["files"].as_array_mut().unwrap() {
            if file["path"].as_str().unwrap().ends_with("patched.so") {
                file["memory"] = serde_json::json!({ "rewritten": 0 });
            }
        }
    });
    let (draft, run) = under_the_draft(&world);
    run.exits(0)
        .has("patched.so", "writable-code")
        .has("server", "pinned");
    assert!(draft.contains("# when = [\"writable-code\"]"), "{draft}");
}
