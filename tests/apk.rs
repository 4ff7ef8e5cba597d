//! APK systems: bare keys, signed packages and indexes, and where those are found.

use std::fs;

use crate::support::{
    Apk, BareKey, LIBRARY, Run, Server, World, apk_index, edit, flipped, sha256, write,
};

const CODE: &str = "\x7fELF demo";
const CHANGED: &str = "\x7fELF evil";
const CURRENT: &str = "--purpose current --at 2026-02-01T00:00:00Z";

fn demo() -> Apk {
    Apk::new("libdemo", "1.0-r0").file(LIBRARY, CODE)
}

fn key() -> &'static BareKey {
    &BareKey::pair()[0]
}

fn stranger() -> &'static BareKey {
    &BareKey::pair()[1]
}

/// The policy approves [`key`], and `repo` is empty.
fn system(packages: &[&Apk]) -> World {
    let world = World::without_database();
    packages
        .iter()
        .for_each(|package| package.install(&world.path("root")));
    write(
        world.in_root("/etc/os-release"),
        "ID=alpine\nVERSION_ID=3.19.1\n",
    );
    write(world.path("key.pem"), key().pem());
    let publisher = format!(
        "name = \"Example\"\nkeyring = \"key.pem\"\nfingerprints = [\"{}\"]",
        key().fingerprint()
    );
    write(
        world.path("policy.toml"),
        format!("version = 1\nmax_age = \"60d\"\n[[publisher]]\n{publisher}\nallow_sha1 = true\n"),
    );
    world
}

/// Also empties the store, so that only these files are found.
fn offer(world: &World, files: &[Vec<u8>]) {
    for folder in ["repo", "home"] {
        let _ = fs::remove_dir_all(world.path(folder));
    }
    fs::create_dir(world.path("repo")).unwrap();
    for (number, bytes) in files.iter().enumerate() {
        write(world.path(&format!("repo/{number}")), bytes);
    }
}

/// The two chains: a signed package, and an unsigned one in a signed index.
fn both_ways(package: &Apk, key: &BareKey) -> [Vec<Vec<u8>>; 2] {
    [
        vec![package.signed(key)],
        vec![package.unsigned(), apk_index(&[package], key)],
    ]
}

#[test]
fn a_signed_package_or_a_signed_index_proves_a_file() {
    let mut package = demo().file("/etc/demo.conf", "a");
    package.architecture = "noarch";
    for files in both_ways(&package, key()) {
        let world = system(&[&package]);
        offer(&world, &files);
        write(world.in_root("/etc/demo.conf"), "b");
        let run = world.check("");
        run.exits(0)
            .has(LIBRARY, "verified")
            .has("/demo.conf", "configuration");
        assert_eq!(
            run.file(LIBRARY)["package"]["purl"],
            "pkg:apk/alpine/libdemo@1.0-r0?arch=x86_64"
        );
        assert!(run.json["missing"].as_array().is_none_or(Vec::is_empty));

        // The store has it now.
        fs::remove_dir_all(world.path("repo")).unwrap();
        write(world.in_root(LIBRARY), CHANGED);
        world
            .run("check --root root --offline --policy policy.toml --format json")
            .exits(1)
            .has(LIBRARY, "mismatch");
    }
}

#[test]
fn the_sha1_link_must_be_allowed_and_is_shown() {
    for files in both_ways(&demo(), key()) {
        let world = system(&[&demo()]);
        offer(&world, &files);
        let run = world.check("");
        assert_eq!(
            run.exits(0).finds("sha1-link").json["chains"][0]["publishers"][0]["allow_sha1"],
            true
        );
        edit(world.path("policy.toml"), |policy| {
            policy.replace("allow_sha1 = true", "allow_weak = true")
        });
        world
            .check("")
            .exits(3)
            .has(LIBRARY, "key-not-approved")
            .says("lacks allow_sha1");
    }
}

#[test]
fn the_roots_own_keys_approve_nothing() {
    for files in both_ways(&demo(), stranger()) {
        let world = system(&[&demo()]);
        offer(&world, &files);
        write(
            world.in_root("/etc/apk/keys/example.rsa.pub"),
            stranger().pem(),
        );
        write(
            world.in_root("/etc/apk/keys/left.rsa"),
            "-----BEGIN PRIVATE KEY-----\nsecret",
        );
        world
            .check("-o run.bundle")
            .exits(3)
            .has(LIBRARY, "key-not-approved")
            .says(&stranger().fingerprint());
        assert!(
            !fs::read_to_string(world.path("run.bundle/observation.json"))
                .unwrap()
                .contains("secret")
        );
    }
}

#[test]
fn an_unsigned_package_needs_an_index_that_lists_it() {
    let world = system(&[&demo()]);
    let another_build = Apk::new("libdemo", "1.0-r0").file(LIBRARY, CHANGED);
    offer(
        &world,
        &[demo().unsigned(), apk_index(&[&another_build], key())],
    );
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "not-signed")
        .says("APKINDEX");
}

#[test]
fn another_build_of_the_version_contradicts_nothing() {
    let world = system(&[&demo()]);
    offer(
        &world,
        &[Apk::new("libdemo", "1.0-r0")
            .file(LIBRARY, "\x7fELF of another branch")
            .signed(key())],
    );
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "version-not-available")
        .says("another build")
        .says("--mirror alpine");
}

#[test]
fn no_part_of_a_package_can_be_exchanged() {
    let evil = Apk::new("libdemo", "1.0-r0").file(LIBRARY, CHANGED);
    let signature = key().signature_stream("RSA", &demo().control());
    let other_data = [signature.clone(), demo().control(), evil.data()].concat();
    let other_control = [signature, evil.unsigned()].concat();

    let world = system(&[&evil]);
    offer(&world, std::slice::from_ref(&other_control));
    world.check("").exits(1).finds("bad-signature");
    let world = system(&[&demo()]);
    write(world.in_root(LIBRARY), CHANGED);
    offer(&world, std::slice::from_ref(&other_data));
    world.check("").exits(3).has(LIBRARY, "chain-broken");

    for files in both_ways(&demo(), key()) {
        offer(&world, &files);
        for forged in [&other_data, &other_control, &evil.signed(stranger())] {
            world.bundle().replace("archive", forged);
            let run = world.replay("");
            assert_ne!(run.code, Some(0));
            assert_eq!(run.file(LIBRARY)["status"], "unverified");
        }
        let bundle = world.bundle();
        bundle.overwrite("archive", &flipped(bundle.read("archive")));
        world.replay("").exits(1).finds("archive-altered");
    }
}

#[test]
fn a_list_in_the_unsigned_part_of_an_index_counts_for_nothing() {
    let evil = Apk::new("libdemo", "1.0-r0").file(LIBRARY, CHANGED);
    let world = system(&[&evil]);
    let unpacked = |bytes: &[u8]| {
        let mut plain = Vec::new();
        std::io::copy(&mut flate2::read::MultiGzDecoder::new(bytes), &mut plain).unwrap();
        plain
    };
    let (real, forged) = (
        apk_index(&[&demo()], key()),
        apk_index(&[&evil], stranger()),
    );
    let second_stream = memchr::memmem::rfind(&real, &real[..8]).unwrap();
    let (signatures, signed) = real.split_at(second_stream);
    let padded =
        crate::support::compress(".gz", &[unpacked(signatures), unpacked(&forged)].concat());
    offer(
        &world,
        &[
            evil.unsigned(),
            demo().unsigned(),
            [&padded, signed].concat(),
        ],
    );
    world.check("").exits(3).has(LIBRARY, "not-signed");

    // That index is sound for what was signed.
    fs::remove_file(world.in_root("/lib/apk/db/installed")).unwrap();
    demo().install(&world.path("root"));
    world.check("").exits(0);
}

#[test]
fn a_package_is_current_while_an_index_with_a_recent_build_lists_it() {
    let mut old = demo();
    old.built = "2025-01-01";
    let (recent, later) = (Apk::new("other", "1-r0"), Apk::new("libdemo", "1.0-r10"));
    let world = system(&[&old]);
    for package in [old.signed(key()), old.unsigned()] {
        offer(&world, &[package.clone(), apk_index(&[&old], key())]);
        world.check(CURRENT).exits(3).finds("metadata-too-old");
        offer(
            &world,
            &[package, apk_index(&[&old, &recent, &later], key())],
        );
        world.check(CURRENT).exits(0).finds("newer-version");
    }
    offer(&world, &[old.signed(key()), apk_index(&[&later], key())]);
    world.check(CURRENT).exits(3).finds("not-listed");
}

#[test]
fn packages_come_from_a_named_mirror_and_never_from_the_roots_own_list() {
    let unlisted = Apk::new("g++", "1-r0").file("/usr/bin/g++", CODE);
    let world = system(&[&demo(), &unlisted]);
    write(
        world.path("served/main/x86_64/APKINDEX.tar.gz"),
        apk_index(&[&demo()], key()),
    );
    write(
        world.path("served/main/x86_64").join(demo().file_name()),
        demo().unsigned(),
    );
    write(
        world.path("served/main/x86_64").join(unlisted.file_name()),
        unlisted.signed(key()),
    );
    let folder = world.path("served");
    let server = Server::start(move |exchange| exchange.serve(&folder));
    write(
        world.in_root("/etc/apk/repositories"),
        format!("http://{}/main\n", server.host),
    );
    let check = "check --root root --policy policy.toml --format json";
    world.run(check).exits(3).says("--mirror alpine");
    assert_eq!(server.requests(), [""; 0]);

    for path in ["main", "main/x86_64/"] {
        offer(&world, &[]);
        let mirror = format!("apk http://user:hunter2@{}/{path}", server.host);
        let sync = Run::of(
            world
                .command("store sync --strict --root root --policy policy.toml --mirror")
                .arg(mirror),
        );
        assert!(!sync.exits(0).says("2 of 2").stderr.contains("hunter2"));
    }
    let asked = server.requests().len();
    world.run("store gc --apply").exits(0);
    Run::of(
        world
            .command(check)
            .args(["--mirror", &format!("apk http://{}/main", server.host)]),
    )
    .exits(0);
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn packages_come_from_apks_cache_from_a_bundle_and_from_store_add() {
    let check = "check --root root --offline --policy policy.toml --format json";
    for files in both_ways(&demo(), key()) {
        let world = system(&[&demo()]);
        for (bytes, name) in files
            .iter()
            .zip(["libdemo-1.0-r0.0a1b2c3d.apk", "APKINDEX.0a1b2c3d.tar.gz"])
        {
            write(world.in_root("/var/cache/apk").join(name), bytes);
        }
        world.run(&format!("{check} -o run.tar")).exits(0);
        fs::remove_dir_all(world.in_root("/var/cache/apk")).unwrap();
        offer(&world, &files);
        world.run(check).exits(3);
        world.run(&format!("{check} --from run.tar")).exits(0);
        offer(&world, &files);
        world.run("store add repo").exits(0);
        world.run(check).exits(0);
    }
}

#[test]
fn a_damaged_copy_in_the_store_is_replaced() {
    let world = system(&[&demo()]);
    offer(&world, &[demo().signed(key())]);
    let digest = world.bundle().digest("archive");
    write(
        world.path("home/store/blobs/sha256").join(digest),
        flipped(demo().signed(key())),
    );
    world.check("").exits(0);
}

#[test]
fn a_virtual_package_needs_no_evidence() {
    let world = system(&[&demo()]);
    offer(&world, &[demo().signed(key())]);
    edit(world.in_root("/lib/apk/db/installed"), |text| {
        text + "C:Q1AAAA\nP:.rundeps\nV:20240101.1\nA:noarch\nS:0\nD:libdemo\n\n"
    });
    world.check("").exits(0);
}

#[test]
fn a_draft_policy_names_a_bare_key() {
    let world = system(&[&demo()]);
    offer(&world, &[demo().signed(key()), key().pem().into_bytes()]);
    world
        .run("check --root root --from repo --offline -o run.bundle")
        .exits(3);
    world.run("policy init run.bundle -o draft.toml").exits(0);
    let draft = fs::read_to_string(world.path("draft.toml")).unwrap();
    assert!(
        draft.contains(&key().fingerprint()) && draft.contains("allow_sha1 = true"),
        "{draft}"
    );
}

#[test]
fn a_bare_key_and_its_fingerprint_are_read_in_other_spellings() {
    let world = system(&[&demo()]);
    offer(&world, &[demo().signed(key())]);
    write(
        world.path("key.pem"),
        format!("\u{feff}Our keys\n{}{}", stranger().pem(), key().pem()).replace('\n', "\r\n  "),
    );
    edit(world.path("policy.toml"), |policy| {
        policy.replace(&key().fingerprint(), &key().fingerprint().to_uppercase())
    });
    world.check("").exits(0);
    edit(world.path("policy.toml"), |policy| {
        policy.replace("SHA256:", "sha256:0")
    });
    world.check("").exits(2).says("64 hexadecimal digits");
}

#[test]
fn a_system_whose_package_manager_is_not_understood_says_so() {
    let version_3 =
        "C:Q1AAAA\nP:libdemo\nV:1-r0\nA:x86_64\nS:1\nf:S\nF:usr/lib\nR:libdemo.so.1\n\n";
    for (sign, text, code, name) in [
        (
            "/var/lib/pacman/local/libdemo-1-1/desc",
            "%NAME%",
            LIBRARY,
            "pacman",
        ),
        ("/lib/apk/db/installed", version_3, LIBRARY, "APK 3"),
        (
            "/nix/store/.links/a",
            "",
            "/nix/store/abc-demo/lib/libdemo.so.1",
            "Nix",
        ),
    ] {
        let world = World::without_database();
        for (path, bytes) in [(sign, text), (code, CODE), ("/home/user/tool", CHANGED)] {
            write(world.in_root(path), bytes);
        }
        let run = world.check("");
        run.exits(3)
            .has(code, "unsupported-system")
            .has("/tool", "not-packaged")
            .says(name);
        let findings = run.json["findings"].as_array().unwrap().iter();
        let mut about_it = findings.filter(|finding| finding["code"] == "unsupported-system");
        assert!(
            !about_it.next().unwrap()["message"]
                .as_str()
                .unwrap()
                .contains("pin")
        );

        world.policy("", &format!("[[pin]]\nsha256 = \"{}\"\nreason = \"read\"\n[[excuse]]\npath = \"/**\"\nreason = \"all\"", sha256(CHANGED)));
        world.check("").exits(0);
    }
}

#[test]
fn a_small_database_cannot_spell_out_countless_long_paths() {
    let world = World::without_database();
    let record = format!(
        "P:bomb\nV:1\nA:x86_64\nF:{}\n{}",
        "a".repeat(60_000),
        "R:b\n".repeat(2000)
    );
    write(world.in_root("/lib/apk/db/installed"), record);
    world
        .check("")
        .exits(3)
        .finds("database-unreadable")
        .says("64 MiB");
}

#[test]
fn a_locked_root_passes_under_the_built_in_policy_without_its_packages() {
    let world = World::without_database();
    write(
        world.in_root("/lib/apk/db/installed"),
        "P:only-links\nV:1\nA:x86_64\nS:1\nC:Q1AAAAAAAAAAAAAAAAAAAAAAAAAAA=\n",
    );
    write(world.in_root("/usr/lib/libown.so"), "\x7fELF own");
    write(
        world.path("list"),
        format!("{}  /usr/lib/libown.so\n", sha256("\x7fELF own")),
    );
    world
        .run("check --root root --offline --lock list")
        .exits(0);
}
