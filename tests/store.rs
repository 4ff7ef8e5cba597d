//! The store: what was kept stays provable, and nothing that is needed is lost.

use std::fs;
use std::process::Stdio;

use crate::support::{Deb, LIBRARY, Repository, Run, World, demo, edit, flipped, sha256, write};

fn from_store_alone(world: &World) -> Run {
    world.run("check --root root --offline --policy policy.toml --format json")
}

#[test]
fn repositories_loose_files_and_bundles_can_be_added() {
    let world = World::new();
    world.check("-o run.tar").exits(0);
    let pieces = "repo/pool/0/libdemo.deb repo/dists/stable/main/binary-amd64/Packages.gz repo/dists/stable/InRelease";
    for added in ["repo", "run.tar", pieces] {
        fs::remove_dir_all(world.path("home")).unwrap();
        from_store_alone(&world).exits(3);
        world
            .run(&format!("store add {added}"))
            .exits(0)
            .says("1 archive file");
        world
            .run("store gc --apply")
            .exits(0)
            .says("Deleted 0 files");
        from_store_alone(&world).exits(0);
    }
    world.run("store list").exits(0).says("libdemo 1.0 (amd64)");
    world
        .run("store add policy.toml")
        .exits(2)
        .says("holds no usable");
}

#[test]
fn a_synced_version_stays_provable_and_what_is_lacking_is_listed() {
    let world = World::new();
    world.install(&Deb::new("local", "1"));
    world
        .run("store sync --root root --from repo --offline")
        .exits(0)
        .says("no evidence for local 1")
        .says("1 of 2");
    world
        .run("store sync --root root --offline --strict")
        .exits(3)
        .says("1 of 2");
    from_store_alone(&world).has(LIBRARY, "verified");
    world
        .run("store sync --root repo --offline")
        .exits(2)
        .says("no installed packages");
}

#[test]
fn gc_deletes_only_when_asked_and_only_what_nothing_needs() {
    let world = World::new();
    let is_stored = |version: &str| {
        world
            .path("home/store/blobs/sha256")
            .join(sha256(demo(version).bytes()))
            .exists()
    };
    world
        .run("observe --root root -o observation.json")
        .exits(0);
    world
        .run("retain observation.json --from repo --offline --thin -o thin.bundle")
        .exits(0);
    for version in ["2.0", "3.0"] {
        Repository::new(&world.key, &[demo(version)]).publish(&world.path("repo"));
        world.install(&demo(version));
        world
            .run("store sync --root root --from repo --offline --strict")
            .exits(0);
    }
    write(world.path("home/store/tmp/interrupted"), "half");
    world
        .run("store gc")
        .exits(0)
        .says("not needed: libdemo 2.0")
        .says("--apply");
    assert!(is_stored("2.0"));
    world.run("store gc --apply").exits(0).says("Deleted");
    assert!(!world.path("home/store/tmp/interrupted").exists());
    assert_eq!(["1.0", "2.0", "3.0"].map(is_stored), [true, false, true]);
    world
        .run("replay thin.bundle --store home --policy policy.toml")
        .exits(0);
    from_store_alone(&world).exits(0);
    world.run("store verify").exits(0);

    // Neither an interrupted upgrade nor an unmounted root loses its evidence.
    edit(world.in_root("/var/lib/dpkg/status"), |status| {
        status.replace("ok installed", "reinstreq half-installed")
    });
    world.run("store gc --apply").exits(0);
    assert!(is_stored("3.0"));
    fs::rename(world.in_root("/var"), world.path("away")).unwrap();
    world.run("store gc --apply").exits(0);
    assert!(is_stored("3.0"));
    world
        .run("store gc --root root")
        .exits(2)
        .says("no installed packages");

    // Nor does a thin bundle that is retained against the wrong store.
    let again = Run::of(
        world
            .command("retain thin.bundle --offline -o thin.bundle --force")
            .env("DISTPROOF_HOME", world.path("other")),
    );
    again.exits(2).says("less evidence").says("--from");

    write(
        world.path("home/store/records/later.json"),
        "{\"format_version\": 2}",
    );
    world
        .run("store gc --apply")
        .exits(2)
        .says("what it keeps is unknown");
}

#[test]
fn verify_drops_what_is_damaged_and_names_what_is_lost() {
    let world = World::new();
    world.run("store add repo").exits(0);
    let archive = world
        .path("home/store/blobs/sha256")
        .join(sha256(demo("1.0").bytes()));
    write(&archive, flipped(demo("1.0").bytes()));
    world.run("store verify").exits(1).says("was dropped");
    world.run("store verify").exits(1).says("is missing");
    world.run("store add repo").exits(0);
    world.run("store verify").exits(0);
}

#[test]
fn concurrent_runs_kills_and_failed_writes_leave_the_store_whole() {
    let noise: Vec<u8> = (0..4000)
        .flat_map(|number: u32| hex::decode(sha256(number.to_be_bytes())).unwrap())
        .collect();
    let world = World::with(&[demo("1.0").file("/usr/share/noise", noise)]);
    let check = "check --root root --from repo --offline --policy policy.toml";
    // A limit on file size fails a write midway, as a full disk does.
    let mut limited = world.command_of("/bin/sh", "-c");
    limited
        .arg(format!("trap '' XFSZ; ulimit -f 64; exec \"$0\" {check}"))
        .arg(env!("CARGO_BIN_EXE_distproof"));
    Run::of(&mut limited).exits(2).says("Free some space");
    world.run("store verify").exits(0);

    let start = |arguments: &str| {
        world
            .command(arguments)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let survivors = [
        check,
        "store gc --apply",
        check,
        "store sync --root root --from repo --offline",
        "store gc --apply",
        check,
    ]
    .map(start);
    for delay in 0..8 {
        let mut victim = start("store sync --root root --from repo --offline");
        std::thread::sleep(std::time::Duration::from_millis(delay * 10));
        victim.kill().and_then(|()| victim.wait()).unwrap();
    }
    assert!(
        survivors
            .map(|mut survivor| survivor.wait().unwrap().success())
            .iter()
            .all(|succeeded| *succeeded)
    );
    world.run("store verify").exits(0);
    world
        .run("store sync --root root --from repo --offline --strict")
        .exits(0);
    from_store_alone(&world).exits(0);
}
