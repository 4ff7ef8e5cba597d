//! Runs that repeat each other take little room, and lose nothing by it.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{BundleFolder, Run, World, flipped, own, sha256, shell, write};

const FILES: usize = 3000;

fn world() -> (World, BundleFolder) {
    let world = World::new();
    let bundle = world.night("run.bundle", "web", "2026-03-01T02:00:00Z");
    bundle.add_files(FILES, false, |number| format!("/srv/data/{number}"));
    (world, bundle)
}

fn size(world: &World) -> u64 {
    let sizes = shell(
        &world.path(""),
        "mkdir -p history; find history -type f -printf '%s\\n'",
    );
    sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum()
}

/// Records the bundle as that of a day, and gives its verdict and the ledger's growth.
fn record(world: &World, bundle: &BundleFolder, day: usize) -> (Value, u64) {
    bundle.edit_observation(|observation| {
        observation["ended_at"] = format!("2026-03-{day:02}T02:00:00Z").into()
    });
    let before = size(world);
    let verdict = world
        .replay(&format!("--ledger history --run-id day-{day}"))
        .exits(0)
        .json
        .clone();
    (verdict, size(world) - before)
}

fn ledger(world: &World, command: &str) -> Run {
    world.run(&format!("{command} --ledger history"))
}

fn patches(world: &World) -> Vec<PathBuf> {
    let entries = fs::read_dir(world.path("history/attachments")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some()).collect()
}

#[test]
fn a_repeat_adds_under_20_kb_however_the_files_have_drifted() {
    let (world, bundle) = world();
    assert!(record(&world, &bundle, 1).1 > 1_000_000);
    for week in 0..5 {
        bundle.add_files(150, false, |number| format!("/srv/week-{week}/{number}"));
        record(&world, &bundle, 2 + 3 * week);
        for day in [3 + 3 * week, 4 + 3 * week] {
            let (verdict, growth) = record(&world, &bundle, day);
            assert!(growth < 20_000, "day {day} took {growth} bytes");
            assert_eq!(
                ledger(
                    &world,
                    &format!("ledger cat day-{day}-verdict verdict.json")
                )
                .exits(0)
                .json,
                verdict
            );
        }
    }
    ledger(&world, "ledger verify").exits(0);
}

#[test]
fn searches_reach_into_what_is_stored_apart() {
    let (world, bundle) = world();
    for day in 1..=2 {
        record(&world, &bundle, day);
    }
    bundle.add_files(1, false, |_| "/srv/new".to_owned());
    record(&world, &bundle, 3);
    ledger(
        &world,
        &format!("lineage sha256:{}", sha256("/srv/data/2999")),
    )
    .exits(0)
    .says("3 archived runs");
    ledger(&world, &format!("lineage sha256:{}", sha256("/srv/new")))
        .exits(0)
        .says("1 archived run ");
    ledger(&world, "lineage libdemo=1.0")
        .exits(0)
        .says("3 archived runs")
        .says("not covered: ");
    ledger(&world, "lineage day-3 --steps")
        .exits(0)
        .says("/srv/new sha256:");
    ledger(&world, "runs --package libdemo")
        .exits(0)
        .says("3 of 3 runs");
    let shown = ledger(&world, "lineage day-3 --format json").json;
    let facts = &shown["records"][1]["observed"];
    assert_eq!(
        (
            facts["not_verified"].as_array().unwrap().len(),
            &facts["packages"][0]
        ),
        (200, &"libdemo=1.0".into())
    );
    ledger(&world, "ledger cat day-3 absent")
        .exits(2)
        .says("It has steps.json");
}

#[test]
fn damage_to_a_patch_its_base_or_a_list_never_looks_like_an_answer() {
    let (world, bundle) = world();
    for day in 1..=2 {
        record(&world, &bundle, day);
    }
    let lines = fs::read_to_string(world.path("history/records.jsonl")).unwrap();
    let first: Value = serde_json::from_str(lines.lines().nth(1).unwrap()).unwrap();
    let whole = |position: usize| {
        world
            .path("history/attachments")
            .join(first["files"][position]["sha256"].as_str().unwrap())
    };
    let cat = "ledger cat day-2-verdict verdict.json";
    let search = format!("lineage sha256:{}", sha256("/srv/data/1"));
    let cases = [
        (&patches(&world)[0], cat),
        (&whole(0), cat),
        (&whole(1), "runs --package libdemo"),
        (&whole(2), &search),
    ];
    for (path, command) in cases {
        let intact = fs::read(path).unwrap();
        for damaged in [
            Some(flipped(intact.clone())),
            Some(intact[..intact.len() / 2].to_vec()),
            None,
        ] {
            match damaged {
                Some(bytes) => write(path, bytes),
                None => fs::remove_file(path).unwrap(),
            }
            ledger(&world, "ledger verify").exits(1);
            ledger(&world, command).exits(1).says("The attachment");
        }
        write(path, intact);
    }
    // A new run never builds on what is damaged.
    write(whole(0), "damaged");
    let (verdict, _) = record(&world, &bundle, 3);
    assert_eq!(
        ledger(&world, "ledger cat day-3-verdict verdict.json")
            .exits(0)
            .json,
        verdict
    );
    ledger(&world, "ledger verify")
        .exits(1)
        .says("is stored as a patch on the attachment");
}

#[test]
fn a_released_ledger_grows_and_needs_no_index() {
    let (world, bundle) = world();
    let released = own("testdata/formats/1/launch");
    shell(
        &world.path(""),
        &format!(
            "cp -r '{0}/history' '{0}/checkpoint.json' '{0}/public.pem' .",
            released.display()
        ),
    );
    record(&world, &bundle, 1);
    fs::remove_dir_all(world.path("history/index")).unwrap();
    assert!(record(&world, &bundle, 2).1 < 20_000);
    ledger(
        &world,
        "ledger verify --checkpoint checkpoint.json --key public.pem",
    )
    .exits(0);
}

#[test]
fn the_frozen_ledger_of_version_2_opens() {
    let (world, frozen) = (World::with(&[]), own("testdata/formats/2/history"));
    shell(&world.path(""), &format!("cp -r '{}' .", frozen.display()));
    assert!(!patches(&world).is_empty());
    ledger(&world, "ledger verify").exits(0).says("6 records");
    let [bundle, policy] = ["run.bundle", "policy.toml"].map(|name| frozen.with_file_name(name));
    world
        .run(&format!(
            "replay {} --policy {}",
            bundle.display(),
            policy.display()
        ))
        .exits(0)
        .says("host        web")
        .says(") reproduces");
    ledger(&world, "runs --package example-tool=1.0-1 --host web")
        .exits(0)
        .says("3 of 3 runs");
    ledger(&world, &format!("lineage sha256:{}", sha256("/srv/data/7")))
        .exits(0)
        .says("3 archived runs");
}

#[test]
#[ignore = "needs zstd"]
fn zstd_alone_applies_a_patch() {
    let (world, bundle) = world();
    for day in 1..=2 {
        record(&world, &bundle, day);
    }
    let script = r#"for patch in *.patch; do
        zstd -qdc --patch-from="$(head -c 72 $patch | tail -c 64)" $patch | sha256sum | grep "^${patch%.patch} "; done"#;
    assert_eq!(
        shell(&world.path("history/attachments"), script)
            .lines()
            .count(),
        1
    );
}
