//! The cache and the early end of unpacking: faster, with the same conclusions.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Deb, LIBRARY, Run, World, demo, flipped, sha256, shell, write};

/// A verdict without the words that name the cache.
fn conclusions(run: &Run) -> Value {
    let mut verdict = run.json.clone();
    verdict["findings"]
        .as_array_mut()
        .unwrap()
        .retain(|finding| finding["code"] != "cache-used");
    let verdict = verdict.as_object_mut().unwrap();
    verdict.retain(|key, _| key != "cache" && key != "scope");
    verdict.clone().into()
}

fn statistics(world: &World) -> Value {
    world.run("cache stats --format json").exits(0).json.clone()
}

fn entries(world: &World) -> Vec<PathBuf> {
    let paths = fs::read_dir(world.path("home/cache"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths.filter(|path| !path.ends_with("counts")).collect()
}

#[test]
fn conclusions_are_equal_with_a_cold_a_warm_and_no_cache() {
    let two = demo("1.0").file("/usr/lib/libtwo.so", "\x7fELF two");
    let world = World::with(&[
        two,
        Deb::new("other", "1").file("/usr/bin/other", "\x7fELF other"),
    ]);
    let changes: [&dyn Fn(); 3] = [
        &|| (),
        &|| write(world.in_root("/opt/copy"), "\x7fELF two"),
        &|| write(world.in_root(LIBRARY), "\x7fELF evil"),
    ];
    for (change, exit) in changes.into_iter().zip([0, 3, 1]) {
        change();
        world.bundle();
        world.run("cache clear").exits(0);
        let plain = world.replay("");
        assert!(plain.exits(exit).json["cache"].is_null() && statistics(&world)["entries"] == 0);
        for hits in [0, 3] {
            let cached = world.replay("--cache");
            assert_eq!(cached.exits(exit).finds("cache-used").json["cache"], true);
            assert_eq!(conclusions(&cached), conclusions(&plain));
            assert_eq!(
                (&statistics(&world)["hits"], &statistics(&world)["misses"]),
                (&hits.into(), &3.into())
            );
        }
        world.check("--cache").exits(exit);
        for _ in 0..2 {
            let from_the_store =
                world.run("check --root root --offline --policy policy.toml --format json --cache");
            assert_eq!(from_the_store.exits(exit).files(), plain.files());
        }
    }
}

#[test]
fn the_collectors_digest_is_cached_only_while_its_file_is_unchanged() {
    let world = World::new();
    let copy = format!("cp '{}' collector", env!("CARGO_BIN_EXE_distproof"));
    shell(&world.path(""), &copy);
    let check =
        "check --root root --from repo --offline --policy policy.toml --format json --cache";
    for change in [
        "true",
        "true",
        "cp -p collector before; echo >>collector; touch -r before collector",
    ] {
        shell(&world.path(""), change);
        let run = Run::of(&mut world.command_of(world.path("collector"), check));
        assert_eq!(
            run.exits(0).json["subject"]["collector"]["sha256"],
            sha256(fs::read(world.path("collector")).unwrap())
        );
    }
    let of_collector = |path: &&PathBuf| path.extension().unwrap() == "collector";
    assert_eq!(entries(&world).iter().filter(of_collector).count(), 2);
}

#[test]
fn a_warm_cache_hides_no_altered_blob_and_decides_no_trust() {
    let world = World::new();
    for kind in ["index", "archive"] {
        let bundle = world.bundle();
        world.replay("--cache").exits(0);
        bundle.overwrite(kind, &flipped(bundle.read(kind)));
        world
            .replay("--cache")
            .exits(1)
            .finds(&format!("{kind}-altered"));
        fs::remove_file(bundle.path(kind)).unwrap();
        world.replay("--cache").exits(3).finds("blob-missing");
    }
    world.bundle();
    world.policy(&format!("revoked = [\"{}\"]", world.key.fingerprint()), "");
    world
        .replay("--cache")
        .exits(3)
        .has(LIBRARY, "key-not-approved");
}

#[test]
fn damaged_misnamed_and_expired_entries_are_dropped() {
    let world = World::new();
    world.bundle();
    world.replay("--cache").exits(0);
    for entry in entries(&world) {
        fs::write(&entry, flipped(fs::read(&entry).unwrap())).unwrap();
    }
    world
        .replay("--cache")
        .exits(0)
        .says("dropped from the cache");
    let [first, second] = &entries(&world)[..] else {
        panic!("one index and one archive")
    };
    fs::copy(first, second).unwrap();
    world.replay("--cache").exits(0);
    assert_eq!(statistics(&world)["dropped"], 3);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    world.replay("--cache --cache-ttl 1s").exits(0);
    assert_eq!(statistics(&world)["dropped"], 5);
}

#[test]
fn the_least_recently_used_entries_go_first_and_one_digest_can_be_cleared() {
    let world = World::new();
    world.bundle();
    world.replay("--cache").exits(0);
    let [old, new] = ["old", "new"].map(|name| format!("{}.members", sha256(name)));
    shell(
        &world.path("home/cache"),
        &format!(
            "touch -d '3 days ago' *.*; truncate -s 600K {old} {new} notes; touch -d '2 days ago' {old} notes"
        ),
    );
    world.replay("--cache --cache-size 1").exits(0);
    assert!(!world.path("home/cache").join(old).exists() && entries(&world).len() == 4);
    world
        .run(&format!(
            "cache clear sha256:{}",
            sha256(demo("1.0").bytes())
        ))
        .exits(0)
        .says("Removed 1 item");
    world
        .run("cache stats")
        .says("entries   2")
        .says("hit rate  50.0%");
}

#[test]
fn a_cache_that_others_could_write_is_ignored() {
    let world = World::new();
    world.bundle();
    world.replay("--cache").exits(0);
    shell(&world.path("home"), "chmod 666 cache/*.*");
    world
        .replay("--cache")
        .exits(0)
        .says("open to another user");
    for folder in ["cache", "."] {
        shell(
            &world.path("home"),
            &format!("chmod 700 cache; chmod 777 {folder}"),
        );
        let run = world.replay("--cache");
        assert!(run.exits(0).says("the cache is ignored").json["cache"].is_null());
    }
    assert_eq!(statistics(&world)["hits"], 0);
}

#[test]
fn a_path_that_occurs_twice_matches_either_member_whatever_is_unpacked() {
    let world = World::with(&[demo("1.0")
        .file("/usr/lib/last", "z")
        .file(LIBRARY, "\x7fELF again")]);
    for (bytes, exit) in [
        ("\x7fELF demo 1.0", 0),
        ("\x7fELF again", 0),
        ("\x7fELF neither", 1),
    ] {
        write(world.in_root(LIBRARY), bytes);
        world.check("").exits(exit);
        world.check("--cache").exits(exit);
    }
}
