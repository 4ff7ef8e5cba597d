//! APK against the outside: public packages and indexes, and Alpine's own apk in a chroot.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use sha1::Digest as _;

use super::public_files::{
    Row, approve_keys_in, empty_world, has_keys, is_built_in, rows, script_holds,
};
use crate::support::{
    Apk, BareKey, Run, Subject, World, apk_index, ecosystem_file, sha256, shell, write,
};

const USERLAND: &str = "apk/alpine-3.19-userland";

/// The row's own folder has its keys, or else the folder above it.
fn approve_its_keys(world: &World, row: &Row) {
    approve_keys_in(world, row.folder().trim_end_matches("/x86_64"));
}

/// Unpacks a package with tar, and records it as apk would.
fn install(world: &World, package: &std::path::Path) {
    let bytes = fs::read(package).unwrap();
    let (mut rest, mut streams) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let before = rest;
        io::copy(
            &mut flate2::bufread::GzDecoder::new(&mut rest),
            &mut io::sink(),
        )
        .unwrap();
        streams.push(&before[..before.len() - rest.len()]);
    }
    let checksum = BASE64_STANDARD.encode(sha1::Sha1::digest(streams[streams.len() - 2]));
    let script = format!(
        "tar -xzf '{}' -C root --warning=no-unknown-keyword; cd root
        fields=$(sed -n 's/^pkgname = /P:/p; s/^pkgver = /V:/p; s/^arch = /A:/p' .PKGINFO); rm -f .[a-zA-Z]*
        files=$(find . -type f -printf 'F:%h\\nR:%f\\n'); mkdir -p lib/apk/db
        printf 'C:Q1%s\\nS:1\\n%s\\n%s\\n' '{checksum}' \"$fields\" \"$files\" >lib/apk/db/installed",
        package.display()
    );
    shell(&world.path(""), &script);
}

fn package(row: &Row) {
    let world = empty_world();
    approve_its_keys(&world, row);
    install(&world, &row.path);
    let run = world.check(&format!("--from {}", row.folder()));
    let chains = run.json["chains"].as_array().unwrap();
    let states = BTreeSet::from_iter(chains.iter().map(|chain| chain["state"].as_str().unwrap()));
    match row.said.rsplit(" - ").next().unwrap() {
        "OK" => {
            assert_eq!(
                (Vec::from_iter(states), &chains[0]["steps"][0]["state"]),
                (vec!["approved"], &json!("intact"))
            );
            let is_listed = row.said.contains("control SHA-1 in APKINDEX: yes");
            assert_eq!(chains.len(), 1 + usize::from(is_listed));
            let mut packaged = run
                .files()
                .iter()
                .filter(|file| !file["path"].as_str().unwrap().ends_with("/installed"));
            assert!(
                packaged.all(|file| file["status"] == "verified"),
                "{}",
                run.stdout
            );
        }
        "UNTRUSTED" => drop(run.exits(3).finds("not-signed")),
        "BAD signature" => assert!(
            run.code != Some(0)
                && run.json["summary"]["verified"] == 0
                && run.has_finding("chain-broken"),
            "{}",
            run.stdout
        ),
        other => panic!("{other}"),
    }
}

/// A bundle is given the index as a chain, since `retain` keeps only one that lists an installed package.
fn index(row: &Row) {
    let world = empty_world();
    approve_its_keys(&world, row);
    let (bundle, bytes) = (world.bundle(), fs::read(&row.path).unwrap());
    write(bundle.0.join("blobs/sha256").join(sha256(&bytes)), &bytes);
    bundle.edit_json("manifest.json", |manifest| {
        manifest["chains"] =
            json!([{"family": "apk", "links": [{"kind": "index", "sha256": sha256(&bytes)}]}]);
    });
    let chain = world.replay("").json["chains"][0].take();
    let signers = chain["signers"].as_array().unwrap();
    assert!(
        chain["state"] == "approved" && signers.iter().all(|signer| signer["counted"] == true),
        "{chain}"
    );
    assert_eq!(signers.len(), row.said.matches("Verified OK").count());
    assert_eq!(
        chain["title"],
        format!("APKINDEX {}", row.said.split('\'').nth(1).unwrap()).trim()
    );
}

fn key(row: &Row) {
    let fingerprint = format!("sha256:{}", row.word_after("SHA-256 of DER ").unwrap());
    assert!(has_keys(&row.path, &[&fingerprint]));
    assert_eq!(
        is_built_in(&fingerprint),
        row.name.contains("alpine-devel") || row.name.contains("wolfi-signing")
    );
}

fn installed_packages(world: &World) -> usize {
    world
        .run("observe --root root -o observation.json")
        .exits(0);
    let observation: Value =
        serde_json::from_slice(&fs::read(world.path("observation.json")).unwrap()).unwrap();
    observation["packages"].as_array().unwrap().len()
}

fn real_root(row: &Row) {
    let world = empty_world();
    shell(
        &world.path(""),
        &format!("tar -xzf {} -C root", row.path.display()),
    );
    let run = world.run(&format!(
        "check --root root --offline --format json --from {}",
        ecosystem_file(USERLAND).display()
    ));
    let own_chains = run.exits(3).json["chains"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|chain| chain["steps"][0]["kind"] == "archive");
    assert!(row.said.contains(&format!(
        "{} packages, of which {} ",
        installed_packages(&world),
        own_chains.count()
    )));
    run.has("/lib/ld-musl-x86_64.so.1", "verified")
        .has("/bin/busybox", "version-not-available");
}

#[test]
#[ignore = "needs root and the public test files"]
fn every_public_file_gives_what_its_row_says() {
    for row in rows("apk") {
        println!("{}", row.name);
        match row.name.rsplit(['/', '.']).next().unwrap() {
            "apk" => package(&row),
            "pub" => key(&row),
            "gz" if row.name.contains("APKINDEX") => index(&row),
            "gz" => real_root(&row),
            "installed" => {
                let world = empty_world();
                write(
                    world.in_root("/usr/lib/apk/db/installed"),
                    fs::read(&row.path).unwrap(),
                );
                assert!(
                    row.said
                        .starts_with(&format!("{} packages;", installed_packages(&world)))
                );
            }
            _ => panic!("no test reads {}", row.name),
        }
    }
}

/// `root` is installed by Alpine's apk, which runs in a chroot of unpacked packages.
fn alpine() -> World {
    let world = empty_world();
    let script = format!(
        "mkdir -p tools/target/etc/apk/keys; cp -r {}/. tools/repo; cp tools/repo/*.pub tools/target/etc/apk/keys
        for package in tools/repo/x86_64/*.apk; do tar -xzf $package -C tools --warning=no-unknown-keyword; done
        chroot tools /sbin/apk add -q --root /target --initdb --no-network --repository /repo alpine-baselayout alpine-keys alpine-release apk-tools busybox libc-utils
        rmdir root repo; mv tools/target root; mv tools/repo repo",
        ecosystem_file(USERLAND).display()
    );
    shell(&world.path(""), &script);
    write(
        world.path("policy.toml"),
        "version = 1\ninclude = [\"alpine\"]\n[require]\nno_missing = true\nmodes = true",
    );
    world
}

#[test]
#[ignore = "needs root, openssl and the public test files"]
fn a_root_that_apk_made_passes_and_agrees_with_apk_on_what_changed() {
    let world = alpine();
    world
        .check("-o run.bundle")
        .exits(0)
        .has("/bin/busybox", "verified");
    assert!(script_holds(&world, "/bin/busybox", "--policy policy.toml"));

    let changes = "echo >>usr/bin/scanelf; echo >>usr/share/udhcpc/default.script; echo >>etc/motd; rm usr/bin/iconv; ln -sfn /bin/busybox usr/lib/libssl.so.3";
    shell(&world.path("root"), changes);
    let run = world.check("-o run.bundle --force");
    let differs = |file: &&Value| !file["package"].is_null() && file["status"] != "verified";
    let ours = run
        .exits(1)
        .files()
        .iter()
        .filter(differs)
        .chain(run.json["missing"].as_array().unwrap());
    let ours: BTreeSet<&str> = ours
        .map(|file| &file["path"].as_str().unwrap()[1..])
        .collect();
    let audit = "mkdir -p root/proc; chroot root /sbin/apk audit --no-network --system; chroot root /sbin/apk audit --no-network";
    let audit = shell(&world.path(""), audit);
    let theirs: BTreeSet<&str> = audit
        .lines()
        .filter_map(|line| line.strip_prefix("U ").or(line.strip_prefix("X ")))
        .collect();
    assert_eq!(ours, theirs);
    assert!(ours.len() >= 5 && !script_holds(&world, "/usr/bin/scanelf", "--policy policy.toml"));
}

#[test]
#[ignore = "needs root and the public test files"]
fn alpines_busybox_passes_as_a_live_process_in_a_chroot() {
    let world = alpine();
    let mut command = Command::new("chroot");
    let subject = Subject::start(command.arg(world.path("root")).args([
        "/bin/sh",
        "-c",
        "echo ready; read line",
    ]));
    let check = format!(
        "check --pid {} --from repo --offline --format json",
        subject.pid()
    );
    let run = world.run(&check);
    run.exits(0)
        .has("/bin/busybox", "verified")
        .has("/ld-musl-x86_64.so.1", "verified");
    assert_eq!(run.file("/bin/busybox")["memory"], "equal");
}

#[test]
#[ignore = "needs openssl"]
fn explain_repeats_a_chain_through_an_index() {
    let (world, key) = (empty_world(), &BareKey::pair()[0]);
    let package = Apk::new("demo", "1-r0").file("/usr/bin/demo", "\x7fELF");
    package.install(&world.path("root"));
    for (name, bytes) in [
        ("demo.apk", package.unsigned()),
        ("index", apk_index(&[&package], key)),
        ("key.pub", key.pem().into_bytes()),
    ] {
        write(world.path("repo").join(name), bytes);
    }
    approve_keys_in(&world, world.path("repo"));
    world.check("-o run.bundle").exits(0);
    assert!(script_holds(
        &world,
        "/usr/bin/demo",
        "--policy policy.toml"
    ));
    write(world.in_root("/usr/bin/demo"), "\x7fELF changed");
    world.check("-o run.bundle --force").exits(1);
    assert!(!script_holds(
        &world,
        "/usr/bin/demo",
        "--policy policy.toml"
    ));
}

#[test]
#[ignore = "needs root and the public test files"]
fn versions_are_ordered_as_apk_orders_them() {
    let (world, key) = (alpine(), &BareKey::pair()[0]);
    let mut random = fastrand::Rng::with_seed(14);
    let parts: [&[&str]; 5] = [
        &["1", "2"],
        &["", ".0", ".2", ".10", ".2.1"],
        &["", "", "a", "b"],
        &["", "_rc1", "_rc10", "_beta", "_p2", "_git20230717"],
        &["-r0", "-r2", "-r10"],
    ];
    let mut version = || {
        parts
            .map(|choices| choices[random.usize(..choices.len())])
            .concat()
    };
    let pairs: Vec<[String; 2]> = (0..400).map(|_| [version(), version()]).collect();
    let script: String = pairs
        .iter()
        .map(|[left, right]| format!("apk version -t {left} {right}\n"))
        .collect();
    let order = Run::of(
        Command::new("chroot")
            .arg(world.path("root"))
            .args(["/bin/sh", "-c", &script])
            .env("PATH", "/usr/sbin:/sbin"),
    );

    shell(&world.path(""), "rm -r root repo");
    let build = |side: usize| {
        Vec::from_iter(pairs.iter().enumerate().map(|(number, pair)| {
            Apk::new(&format!("p{number}"), &pair[side]).file(&format!("/usr/p{number}"), "")
        }))
    };
    let (installed, later) = (build(0), build(1));
    for package in &installed {
        package.install(&world.path("root"));
        write(
            world.path("repo").join(package.file_name()),
            package.unsigned(),
        );
    }
    write(
        world.path("repo/index"),
        apk_index(&Vec::from_iter(installed.iter().chain(&later)), key),
    );
    write(world.path("repo/key.pub"), key.pem());
    approve_keys_in(&world, world.path("repo"));
    let run = world.check("");
    assert_eq!(order.exits(0).stdout.lines().count(), pairs.len());
    for (number, order) in order.stdout.lines().enumerate() {
        let is_superseded = run.exits(0).stdout.contains(&format!(
            "\"p{number} {} (x86_64) is superseded",
            pairs[number][0]
        ));
        assert_eq!(is_superseded, order == "<", "{:?}", pairs[number]);
    }
}
