//! Reading package databases: which of their parts counts, and what an observation says of them.

use std::fs;
use std::os::unix::fs::symlink;

use md5::{Digest, Md5};
use serde_json::Value;

use crate::support::{Deb, LIBRARY, Repository, World, demo, edit, shell, write};

const MODULE: &str = "/usr/share/victim/module.py";
const STATUS: &str = "/var/lib/dpkg/status";
const LIST: &str = "/var/lib/dpkg/info/victim:amd64.list";
const SUMS: &str = "/var/lib/dpkg/info/victim:amd64.md5sums";
const DISTROLESS: &str = "/var/lib/dpkg/status.d/victim";

fn victim(version: &str) -> Deb {
    Deb::new("victim", version).file(MODULE, format!("safe {version}"))
}

/// The victim's stanza is the first. The other package lets the root pass without it.
fn world() -> World {
    let world = World::with(&[victim("1"), demo("1.0")]);
    let published = [victim("1"), victim("2"), demo("1.0")];
    world.publish(&Repository::new(&world.key, &published));
    world
}

fn stanza(version: &str, state: &str) -> String {
    format!(
        "{}Status: install ok {state}\n\n",
        victim(version).control()
    )
}

/// Stanzas that disagree with the installed victim. Version 2 has evidence, and version 9 has none.
fn other_stanzas() -> [String; 5] {
    [
        stanza("1", "config-files"),
        stanza("1", "not-installed"),
        stanza("1", "half-installed"),
        stanza("2", "installed"),
        stanza("9", "installed"),
    ]
}

fn replace_stanza(world: &World, stanza: &str) {
    edit(world.in_root(STATUS), |status| {
        format!("{stanza}{}", status.split_once("\n\n").unwrap().1)
    });
}

/// Leaves the victim as a distroless image has it, and nowhere in dpkg's own files.
fn move_to_status_d(world: &World) {
    write(world.in_root(DISTROLESS), victim("1").control());
    let sums = world.in_root(&format!("{DISTROLESS}.md5sums"));
    fs::rename(world.in_root(SUMS), sums).unwrap();
    fs::remove_file(world.in_root(LIST)).unwrap();
    replace_stanza(world, "");
}

fn observe(world: &World) -> Value {
    world
        .run("observe --root root -o seen.json --force")
        .exits(0);
    serde_json::from_slice(&fs::read(world.path("seen.json")).unwrap()).unwrap()
}

fn observed_package(world: &World, name: &str) -> Value {
    let observation = observe(world);
    let mut packages = observation["packages"].as_array().unwrap().iter();
    packages
        .find(|package| package["name"] == name)
        .unwrap()
        .clone()
}

#[test]
fn every_recorded_package_names_its_family() {
    let world = world();
    let observation = observe(&world);
    assert_eq!(observation["roots"][0]["family"], "deb");
    assert_eq!(observation["packages"][0]["family"], "deb");
    assert_eq!(observation["packages"][1]["family"], "deb");

    let hash = crate::support::sha256("safe 1");
    write(
        world.path("list.csv"),
        format!("path,sha256,package,version,architecture\n{MODULE},{hash},Victim,0:1,amd64\n"),
    );
    world
        .run("retain list.csv -o run.bundle --from repo --offline --policy policy.toml")
        .exits(0);
    let supplied = fs::read(world.path("run.bundle/observation.json")).unwrap();
    let package = &serde_json::from_slice::<Value>(&supplied).unwrap()["packages"][0];
    assert_eq!(
        ["family", "name", "version"].map(|field| &package[field]),
        ["deb", "victim", "1"]
    );
}

#[test]
fn status_d_never_overrides_status() {
    for stanza in other_stanzas() {
        let world = world();
        write(world.in_root(DISTROLESS), stanza);
        write(world.in_root(&format!("{DISTROLESS}.md5sums")), "");
        for content in ["changed", "safe 2"] {
            write(world.in_root(MODULE), content);
            world.check("").exits(1).has(MODULE, "mismatch");
        }
    }
}

#[test]
fn a_second_stanza_hides_no_package_of_status_d() {
    for place in [
        STATUS,
        "/var/lib/dpkg/status.d/a",
        "/var/lib/dpkg/status.d/z",
    ] {
        for stanza in other_stanzas() {
            let world = world();
            move_to_status_d(&world);
            let before = fs::read_to_string(world.in_root(place)).unwrap_or_default();
            write(world.in_root(place), before + &stanza);
            write(world.in_root(MODULE), "changed");
            let run = world.check("");
            run.finds("collection-incomplete")
                .says("status.d gives a second version or state for victim");
            assert!(matches!(run.code, Some(1 | 3)), "{place}: {stanza}");
        }
    }
}

#[test]
fn status_d_may_add_a_package_or_repeat_one() {
    let world = world();
    write(world.in_root(DISTROLESS), victim("1").control());
    world.check("").exits(0).has(MODULE, "verified");

    move_to_status_d(&world);
    world.check("").exits(0).has(MODULE, "verified");

    // The sums in status.d are the only list of files here.
    edit(world.in_root(STATUS), |status| {
        status + &stanza("1", "installed")
    });
    world.check("").exits(0).has(MODULE, "verified");
    assert_eq!(observed_package(&world, "victim")["unlisted"], Value::Null);
}

#[test]
fn a_package_that_keeps_its_control_files_is_not_removed() {
    let sums = format!("{}  {}\n", hex::encode(Md5::digest("safe 1")), &MODULE[1..]);
    let shipped = Deb {
        scripts: vec![("md5sums".into(), sums.into_bytes())],
        ..victim("1")
    };
    let world = World::with(&[shipped, demo("1.0")]);
    world.check("").exits(0).has(SUMS, "verified");
    replace_stanza(&world, &stanza("1", "config-files"));
    write(world.in_root(LIST), "");
    write(world.in_root(MODULE), "changed");
    assert_eq!(observed_package(&world, "victim")["state"], "changing");
    world.check("").exits(3).has(MODULE, "version-unknown");
    write(world.in_root(SUMS), "");
    world.check("").exits(3);

    for path in [SUMS, MODULE] {
        fs::remove_file(world.in_root(path)).unwrap();
    }
    assert_eq!(observed_package(&world, "victim")["state"], "removed");
    world.check("").exits(0);
}

#[test]
fn a_package_of_status_d_is_never_removed() {
    let world = world();
    move_to_status_d(&world);
    write(world.in_root(DISTROLESS), stanza("1", "config-files"));
    write(world.in_root(&format!("{DISTROLESS}.md5sums")), "");
    write(world.in_root(MODULE), "changed");
    world.check("").exits(3).has(MODULE, "version-unknown");
}

#[test]
#[ignore = "needs root and dpkg"]
fn a_package_that_dpkg_removed_passes() {
    let scripts = ["preinst", "postinst", "prerm", "postrm"];
    let gone = Deb {
        architecture: "all".into(),
        mode: 0o755,
        scripts: scripts
            .map(|name| (name.to_owned(), b"#!/bin/sh\n".to_vec()))
            .into(),
        ..victim("1").conffile("/etc/victim.conf", "setting")
    };
    let world = World::with(&[demo("1.0")]);
    write(world.path("gone.deb"), gone.bytes());
    world.publish(&Repository::new(&world.key, &[gone, demo("1.0")]));
    shell(
        &world.path(""),
        r#"mkdir -p root/etc root/usr/share/victim root/var/lib/dpkg/updates
           (cd root/var/lib/dpkg/info; for f in libdemo:*; do mv "$f" "libdemo.${f##*.}"; done)
           export PATH=/usr/sbin:/usr/bin:/sbin:/bin
           options="--root=$PWD/root --log=/dev/null --force-script-chrootless"
           dpkg $options --install gone.deb
           dpkg $options --remove victim"#,
    );
    assert_eq!(observed_package(&world, "victim")["state"], "removed");
    world
        .check("")
        .exits(0)
        .has("victim.postrm", "verified")
        .has(LIBRARY, "verified");
}

/// Comparing each unclaimed file with each listed file of its name would take millions of look-ups.
#[test]
fn thousands_of_files_of_one_name_keep_their_claims_behind_a_moved_folder() {
    const COUNT: usize = 2_000;
    let modules = (0..COUNT).fold(Deb::new("modules", "1"), |deb, number| {
        deb.file(&format!("/usr/share/modules/{number}/init.py"), "")
    });
    let world = World::with(&[modules]);
    fs::rename(world.in_root("/usr/share/modules"), world.in_root("/moved")).unwrap();
    symlink("/moved", world.in_root("/usr/share/modules")).unwrap();
    write(world.in_root("/elsewhere/0/init.py"), "");

    let observation = observe(&world);
    let mut claimed = 0;
    for file in observation["files"].as_array().unwrap() {
        let path = file["path"].as_str().unwrap();
        if let Some(rest) = path.strip_prefix("/moved/") {
            let [claim] = &file["claims"].as_array().unwrap()[..] else {
                panic!("{file}");
            };
            assert_eq!(claim["diverted_from"], format!("/usr/share/modules/{rest}"));
            claimed += 1;
        } else if path.starts_with("/elsewhere/") {
            assert_eq!(file["claims"], Value::Null);
        }
    }
    assert_eq!(claimed, COUNT);
}
