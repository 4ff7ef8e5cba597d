//! `policy init`: once uncommented, a draft unblocks each file that may be unblocked, and no other.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use tar::EntryType;

use crate::support::{BundleFolder, Deb, LIBRARY, Run, World, demo, shell, write};

/// Drafts from `run.bundle`, and replays that under the draft with every entry uncommented.
fn under_the_draft(world: &World) -> (String, Run) {
    under_the_draft_with(world, "")
}

fn under_the_draft_with(world: &World, flags: &str) -> (String, Run) {
    world
        .run(&format!(
            "policy init run.bundle -o draft.toml --force {flags}"
        ))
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
    // The built-in policy does not approve the signer, so only a trial of the draft shows the
    // mismatch.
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

const STRICT: &str = "[require]\nmodes = true\nno_missing = true";
const PAGE: &str = "/usr/share/demo/page";

/// A root in which the library has become set-uid and a page is gone.
fn with_a_set_uid_bit_and_a_missing_file() -> World {
    let world = World::with(&[demo("1.0")
        .file(PAGE, "text")
        .file("/usr/bin/intact", "intact")]);
    shell(
        &world.path("root"),
        &format!("chmod 4755 .{LIBRARY}; rm .{PAGE}"),
    );
    world
}

#[test]
fn the_requirements_of_the_check_are_drafted_with_an_excuse_for_each_mode_and_missing_file() {
    let world = with_a_set_uid_bit_and_a_missing_file();
    world.policy("", STRICT);
    world.check("-o run.bundle").exits(3);
    let (draft, run) = under_the_draft(&world);
    run.exits(0).has(LIBRARY, "mode-changed");
    assert!(run.json["missing"][0]["excuse"].is_string(), "{draft}");
    for entry in [
        format!("# path = \"{LIBRARY}\"\n# when = [\"mode-changed\"]\n"),
        format!("# path = \"{PAGE}\"\n# when = [\"missing\"]\n"),
        "# [require]\n# modes = true\n# no_missing = true\n".to_owned(),
    ] {
        assert!(draft.contains(&entry), "{draft}");
    }
    assert!(
        !draft.contains("# [[pin]]") && !draft.contains("No entry"),
        "{draft}"
    );

    // The excuse is for the bit, and not for other bytes.
    write(world.in_root(LIBRARY), "\x7fELF changed");
    world.bundle();
    world.run("replay run.bundle --policy draft.toml").exits(1);
}

#[test]
fn requirements_come_from_a_named_policy_before_the_stored_one() {
    let world = with_a_set_uid_bit_and_a_missing_file();
    world.bundle();
    let (draft, run) = under_the_draft(&world);
    run.exits(0).has(LIBRARY, "verified");
    assert!(!draft.contains("# [[excuse]]"), "{draft}");

    world.policy("", STRICT);
    let (draft, run) = under_the_draft_with(&world, "--require-from policy.toml");
    run.exits(0).has(LIBRARY, "mode-changed");
    assert!(draft.contains("# when = [\"missing\"]"), "{draft}");
    world
        .run("policy init run.bundle --require-from absent.toml")
        .exits(2);
}

#[test]
fn a_stored_policy_gives_its_requirements_and_nothing_else() {
    let world = World::new();
    plant(&world, ["/opt/tool".to_owned()]);
    write(world.in_root("/opt/data"), "data");
    let stored = world.bundle().0.join("policy.toml");
    let excuse = "[[excuse]]\npath = '/**'\nwhen = ['*']\nreason = 'anything goes'";
    write(
        &stored,
        format!("\u{feff}require.files = \"\"\"\r\n all\r\n\"\"\"\r\n{excuse}"),
    );
    let (draft, run) = under_the_draft(&world);
    run.exits(0)
        .has("/opt/tool", "pinned")
        .has("/opt/data", "pinned");
    assert!(!draft.contains("anything goes"), "{draft}");

    for damaged in [
        "[require",
        "[require]\nof_a_later_release = true",
        "require = 'all'",
    ] {
        write(&stored, damaged);
        let (draft, run) = under_the_draft(&world);
        run.exits(0)
            .has("/opt/tool", "pinned")
            .has("/opt/data", "not-packaged");
        assert!(draft.contains("stores cannot be read"), "{draft}");
    }
}

#[test]
fn a_requirement_that_no_entry_meets_is_kept_and_named() {
    let world = World::new();
    world.policy("", "[require]\nobservation_digest = true\nwhole_run = true");
    world.bundle();
    let (draft, run) = under_the_draft(&world);
    run.exits(3)
        .finds("whole-run-required")
        .finds("observation-digest-required");
    assert!(
        draft.contains("No entry lifts whole-run-required"),
        "{draft}"
    );
    assert_eq!(draft.matches("No entry").count(), 1, "{draft}");
}

#[test]
fn many_missing_files_are_excused_by_folder_and_modes_never_are() {
    let page = |number| format!("/usr/share/doc/demo/page{number}");
    let tool = |number| format!("/opt/demo/tool{number}");
    let paths = (0..250).map(page).chain((0..25).map(tool));
    let world = World::with(&[paths.fold(demo("1.0"), |deb, path| deb.file(&path, &path))]);
    shell(
        &world.path("root"),
        "rm usr/share/doc/demo/*; chmod 4755 opt/demo/*",
    );
    world.policy("", STRICT);
    world.bundle();
    let (draft, run) = under_the_draft(&world);
    run.exits(0);
    assert!(
        draft.contains("path = \"/usr/share/doc/demo/*\""),
        "{draft}"
    );
    assert_eq!(draft.matches("\n# when = [\"missing\"]").count(), 1);
    assert_eq!(draft.matches("\n# when = [\"mode-changed\"]").count(), 25);
}

#[test]
fn each_changed_link_gets_an_entry_that_lifts_it() {
    let link = |deb: Deb, name: &str| {
        deb.member(
            EntryType::Symlink,
            &format!("/usr/lib/{name}"),
            "libdemo.so.1",
        )
    };
    let names = ["elsewhere", "dangling", "now-a-file", "now-a-folder"];
    let world = World::with(&[names.into_iter().fold(demo("1.0").file(PAGE, "text"), link)]);
    shell(
        &world.in_root("/usr/lib"),
        "ln -sf ../../opt elsewhere; ln -sf nowhere dangling; rm now-a-*; echo ours >now-a-file
         mkdir now-a-folder; echo ours >now-a-folder/file
         rm -r ../share/demo; ln -s /proc/self/cwd ../share/demo",
    );
    world.policy("", STRICT);
    let run = world.check("-o run.bundle");
    for name in names.into_iter().chain(["/usr/share/demo"]) {
        assert_eq!(run.exits(3).file(name)["blocking"], true, "{name}");
    }
    let (draft, run) = under_the_draft(&world);
    run.exits(0)
        .has("elsewhere", "link-changed")
        .has("now-a-file", "pinned");
    assert_eq!(
        draft.matches("\n# when = [\"link-changed\"]").count(),
        4,
        "{draft}"
    );
}

#[test]
fn only_the_built_in_publishers_whose_keys_were_found_are_offered() {
    let world = World::new();
    world.bundle();
    let offer = "ship with distproof: \"debian\", \"ubuntu\"";
    world
        .run("policy init run.bundle")
        .says(offer)
        .says("\n# include = []\n");
}
