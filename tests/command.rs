//! The command's surface: forms of bundle, output, exit status, and what earlier releases stored.

use std::fs;
use std::path::Path;

use crate::support::{LIBRARY, Run, World, shell, write};

#[test]
fn folder_tar_and_thin_forms_give_the_same_verdict() {
    let world = World::new();
    let digest = world
        .run("observe --root root -o observation.json")
        .exits(0)
        .stdout
        .clone();
    for output in ["run.bundle", "run.tar", "thin.bundle --thin"] {
        world
            .run(&format!(
                "retain observation.json --from repo --offline -o {output}"
            ))
            .exits(0);
    }
    world
        .run("retain thin.bundle --offline -o whole.bundle")
        .exits(0);
    shell(
        &world.path(""),
        "tar cf outer.tar run.bundle; mkdir unpacked; tar xf run.tar -C unpacked; tar cf dotted.tar -C run.bundle .",
    );
    let expected = world.replay(&format!("--observation-digest {digest}"));
    expected.exits(0);
    for bundle in [
        "run.tar",
        "outer.tar",
        "dotted.tar",
        "unpacked",
        "whole.bundle",
        "thin.bundle --store home/store",
    ] {
        let run = world.run(&format!(
            "replay {bundle} --policy policy.toml --format json --observation-digest {digest}"
        ));
        assert_eq!(run.stdout, expected.stdout, "{bundle}: {}", run.stderr);
    }
    world
        .run("replay thin.bundle --policy policy.toml")
        .exits(3)
        .says("--store");
}

#[test]
fn replay_repeats_what_check_concluded_with_nothing_else_in_reach() {
    let world = World::new();
    let checked = world.check("-o run.bundle --report text=checked.txt");
    for folder in ["root", "repo", "home"] {
        fs::remove_dir_all(world.path(folder)).unwrap();
    }
    let digest = format!(
        "--observation-digest {}",
        checked.json["observation"]["sha256"].as_str().unwrap()
    );
    assert_eq!(
        world.replay(&digest).says("reproduces").stdout,
        checked.stdout
    );
    let text = world
        .run(&format!(
            "replay run.bundle --policy policy.toml --verbose {digest}"
        ))
        .stdout;
    assert_eq!(text, fs::read_to_string(world.path("checked.txt")).unwrap());
    assert!(!world.path("home").exists());
}

#[test]
fn the_text_puts_problems_first_and_lists_every_file() {
    let world = World::new();
    write(world.in_root("/opt/app"), "\x7fELF ours");
    let files = world.check("-o run.bundle");
    let text = world
        .run("replay run.bundle --policy policy.toml --verbose")
        .stdout;
    let position = |words: &str| {
        text.find(words)
            .unwrap_or_else(|| panic!("{words} is not in\n{text}"))
    };
    assert!(
        [
            "INCOMPLETE",
            "root file system",
            "Problems",
            "/opt/app",
            "next:",
            LIBRARY,
            "Not covered"
        ]
        .map(position)
        .is_sorted()
    );
    assert!(
        files
            .files()
            .iter()
            .all(|file| text.contains(file["path"].as_str().unwrap()))
    );
    assert!(!text.contains('\x1b'));
    assert!(
        Run::of(
            world
                .command("replay run.bundle")
                .env("CLICOLOR_FORCE", "1")
        )
        .stdout
        .contains('\x1b')
    );
}

#[test]
fn nothing_is_overwritten_unasked() {
    let world = World::new();
    let digest = world.bundle().observation_digest();
    world.check("-o run.bundle").exits(2).says("--force");
    assert_eq!(world.replay("").json["observation"]["sha256"], digest);
    world
        .check("--report json=policy.toml")
        .exits(2)
        .says("would replace the policy");
    world
        .check("-o run.tar.gz")
        .exits(2)
        .says("End the name in .tar");
    world.check("-o repo --force").exits(2).says("not a bundle");
    world
        .check("-o nowhere/run.bundle")
        .exits(2)
        .says("nowhere");
    world
        .run("observe --root root -o policy.toml")
        .exits(2)
        .says("already exists");
    world.check("-o run.bundle/ --force").exits(0);
    assert!(!fs::read_dir(world.path("")).unwrap().any(|entry| {
        entry
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with('.')
    }));
}

#[test]
fn a_batch_goes_on_and_exits_with_its_worst() {
    let world = World::new();
    let good = world.check("-o good").json["observation"]["sha256"].clone();
    write(world.in_root("/opt/app"), "\x7fELF ours");
    world.check("-o open");
    write(
        world.path("digests"),
        format!(
            "\u{feff}# kept apart\r\n{}  good/observation.json\r\n",
            good.as_str().unwrap()
        ),
    );
    let replay = |arguments: &str| {
        world.run(&format!(
            "replay --policy policy.toml --format json {arguments}"
        ))
    };
    assert_eq!(replay("good open").exits(3).stdout.lines().count(), 2);
    assert_eq!(
        replay("absent good open").exits(2).stdout.lines().count(),
        3
    );
    replay("good --observation-digests digests").exits(0);
    replay("absent good open --observation-digests digests").exits(1);
    replay("open open --observation-digests digests")
        .says("no bundle here has 1 of the listed digests");
    replay("").exits(2);
}

#[test]
fn a_store_that_cannot_be_written_stops_nothing() {
    let world = World::new();
    write(world.path("home"), "a file");
    world.check("-o run.bundle").exits(0).says("DISTPROOF_HOME");
    world.replay("").exits(0);
}

/// Every field of `frozen` has the same value in `now`. Wording and the verifier's release may change.
fn assert_kept(frozen: &serde_json::Value, now: &serde_json::Value) {
    match frozen {
        serde_json::Value::Object(fields) => {
            let facts = fields.iter().filter(|(name, _)| {
                ![
                    "scope",
                    "verifier",
                    "not_covered",
                    "not_current",
                    "message",
                    "detail",
                ]
                .contains(&name.as_str())
            });
            facts.for_each(|(name, value)| assert_kept(value, &now[name]));
        }
        serde_json::Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(position, item)| assert_kept(item, &now[position])),
        value => assert_eq!(value, now),
    }
}

#[test]
fn the_formats_of_version_1_still_open() {
    let (world, frozen) = (
        World::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/formats/1"),
    );
    shell(&frozen, &format!("cp -R . '{}'", world.path("").display()));
    let text = fs::read_to_string(world.path("run.bundle/verdict.json")).unwrap();
    let verdict: distproof::verdict::Verdict = serde_json::from_str(&text).unwrap();
    let digest = verdict.observation.sha256;
    for bundle in ["run.bundle", "run.tar", "thin.bundle --store store"] {
        let run = world.run(&format!(
            "replay {bundle} --policy policy.toml --format json --observation-digest {digest}"
        ));
        assert_kept(&serde_json::from_str(&text).unwrap(), &run.exits(0).json);
    }
    Run::of(
        world
            .command("retain run.bundle/observation.json --offline -o again.bundle")
            .env("DISTPROOF_HOME", world.path("")),
    )
    .exits(0);
    world
        .run("replay again.bundle --policy policy.toml")
        .exits(0);
}
