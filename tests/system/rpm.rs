//! RPM against the outside: public packages and databases, and Debian's own rpm.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::public_files::{
    Row, approve_keys_in, empty_world, fingerprints_in, has_keys, is_built_in, rows, script_holds,
};
use crate::support::{
    DatabaseFormat, Rpm, Run, World, ecosystem_file, rpm_repository, shell, write,
    write_rpm_database,
};

const RPM: &str = "rpm --root $PWD/root --dbpath /var/lib/rpm";
const INSTALL: &str =
    "--force-debian -i --nodeps --noscripts --nosignature --ignorearch --ignoreos";

fn check(world: &World, row: &Row) -> Run {
    world.check(&format!("--from {}", row.folder()))
}

fn good_signers(run: &Run) -> Vec<&Value> {
    let chains = run.json["chains"].as_array().unwrap().iter();
    let signers = chains.flat_map(|chain| chain["signers"].as_array().unwrap());
    signers
        .filter(|signer| signer["signature"] == "good")
        .collect()
}

/// gpgv says EXPKEYSIG of a good signature whose key has since expired.
fn signing_key(row: &Row) -> Option<&str> {
    row.word_after("GOODSIG ").or(row.word_after("EXPKEYSIG "))
}

fn is_by(signer: &Value, key_id: &str) -> bool {
    ["primary", "subkey"].iter().any(|key| {
        signer[key]
            .as_str()
            .is_some_and(|key| key.ends_with(key_id))
    })
}

fn package(row: &Row) {
    let world = empty_world();
    approve_keys_in(&world, row.folder());
    fs::copy(&row.path, world.path("repo/package.rpm")).unwrap();
    shell(
        &world.path(""),
        &format!("{RPM} {INSTALL} repo/package.rpm"),
    );
    let has_files = !shell(
        &world.path(""),
        "find root -type f -not -path 'root/var/lib/rpm/*'",
    )
    .is_empty();
    let run = world.check("");
    let states: BTreeSet<&str> = (run.files().iter())
        .filter(|file| !file["package"].is_null() && file["kind"].is_null())
        .map(|file| file["reason"].as_str().or(file["status"].as_str()).unwrap())
        .collect();
    let signers = good_signers(&run);
    let expected = match (signing_key(row), row.said.matches("verifies=true").count()) {
        (None, 0) => {
            assert!(row.said.contains("no header signature") && signers.is_empty());
            "not-signed"
        }
        (key, version_6) => {
            assert_eq!(signers.len(), version_6.max(1));
            assert!(
                signers
                    .iter()
                    .all(|signer| signer["counted"] == true && is_by(signer, key.unwrap_or("")))
            );
            if row.word_after("file digests ") == Some("1") {
                "weak-digest"
            } else {
                "verified"
            }
        }
    };
    assert_eq!(
        Vec::from_iter(states),
        Vec::from_iter(has_files.then_some(expected))
    );
    run.exits(if has_files && expected == "verified" {
        0
    } else {
        3
    });
}

fn database(row: &Row) {
    let world = empty_world();
    write(
        world
            .in_root("/var/lib/rpm")
            .join(row.path.file_name().unwrap()),
        fs::read(&row.path).unwrap(),
    );
    let run = world.run("check --root root --offline --format json");
    let count: usize = row.word_after("region: ").unwrap().parse().unwrap();
    let signers = good_signers(&run);
    match signing_key(row) {
        None => {
            assert!(signers.is_empty() && run.stdout.contains("had no signature") && count == 1)
        }
        Some(key) => {
            assert_eq!(
                signers
                    .iter()
                    .filter(|signer| signer["counted"] == true && is_by(signer, key))
                    .count(),
                count
            );
            let chains = run.json["chains"].as_array().unwrap();
            assert!(
                chains.len() == count
                    && chains
                        .iter()
                        .all(|chain| chain["steps"][0]["state"] == "intact")
            );
        }
    }
}

/// None of these repositories can show a package to be current: two name their list by SHA-1, and
/// the list of the third is not among the files.
fn repository(row: &Row) {
    let world = empty_world();
    write_rpm_database(
        &world.in_root("/var/lib/rpm"),
        DatabaseFormat::Ndb,
        &[Rpm::new("demo", "1-1").row()],
    );
    approve_keys_in(&world, row.folder());
    let run = check(&world, row);
    if let Some(key) = signing_key(row) {
        assert!(
            matches!(good_signers(&run)[..], [signer] if is_by(signer, key)),
            "{}",
            run.stdout
        );
    }
    if row.said == "in repomd.xml: sha1" {
        run.says("MD5 and SHA-1 prove nothing");
    }
    run.says("shows no package to be current");
}

fn key(row: &Row) {
    let said = row.said.split(' ').filter(|word| word.len() == 40);
    // gpg 2.2 stops at a key of version 6, so the row may name fewer than there are.
    let found: Vec<String> = said
        .map(str::to_owned)
        .chain(fingerprints_in(&row.path))
        .collect();
    assert!(has_keys(&row.path, &found) && !has_keys(&row.path, &["0".repeat(40)]));
    if row.name.contains("publisher-keys") {
        assert!(found.iter().all(|fingerprint| is_built_in(fingerprint)));
    }
}

#[test]
#[ignore = "needs root, rpm and the public test files"]
fn every_public_file_gives_what_its_row_says() {
    for row in rows("rpm") {
        println!("{}", row.name);
        match &row {
            row if row.said.starts_with("gpg --show-keys") => key(row),
            row if row.name.ends_with(".rpm") => package(row),
            row if row.name.starts_with("rpmdb/") => database(row),
            row if row.name.contains("/repodata/") => repository(row),
            row => panic!("no test reads {}", row.name),
        }
    }
}

const SPECIFICATION: &str = "Name: demo
Version: 1.0
Release: 1
Epoch: 3
Summary: demo
License: MIT
%description
%install
mkdir -p %buildroot/usr/bin %buildroot/etc %buildroot/usr/share/doc; cd %buildroot
cp /bin/true usr/bin/one; ln usr/bin/one usr/bin/twin; cp /bin/false usr/bin/other; ln -s one usr/bin/link
for name in etc/demo.conf usr/share/gone usr/share/kept usr/share/doc/README; do echo text >$name; done
%files
/usr/bin/*
/usr/share/gone
/usr/share/kept
%doc /usr/share/doc/README
%config /etc/demo.conf
%ghost /var/log/demo
";

#[test]
#[ignore = "needs root, rpm, createrepo_c and gpg"]
fn a_root_that_rpm_made_passes_and_agrees_with_rpm_on_what_changed() {
    for algorithm in [8, 10] {
        let world = empty_world();
        write(world.path("demo.spec"), SPECIFICATION);
        write(world.path("secret"), world.key.secret());
        let script = format!(
            "export GNUPGHOME=$PWD/gnupg; mkdir -m700 gnupg; trap 'gpgconf --kill all' EXIT; gpg -q --import secret
            rpmbuild --quiet -bb -D \"_topdir $PWD/build\" -D '_binary_filedigest_algorithm {algorithm}' -D '__os_install_post %nil' -D '_build_id_links none' demo.spec
            mkdir published; cp build/RPMS/*/*.rpm published
            rpmsign -D '__gpg /usr/bin/gpg' -D '_gpg_name {}' --addsign published/*.rpm
            createrepo_c -q published; gpg -ab published/repodata/repomd.xml
            {RPM} {INSTALL} --excludedocs published/*.rpm {}",
            world.key.fingerprint(),
            ecosystem_file("rpm/centos-7/time-1.7-45.el7.x86_64.rpm").display()
        );
        shell(&world.path(""), &script);
        world.policy(
            "include = [\"centos\"]\nmax_age = \"1d\"\n[require]\nmodes = true\nno_missing = true",
            "",
        );
        world
            .check("-o run.bundle")
            .exits(0)
            .has("/twin", "verified")
            .has("/time", "verified");
        for path in ["/usr/bin/twin", "/usr/bin/time"] {
            assert!(script_holds(&world, path, "--policy policy.toml"));
        }
        let current = world.check("--from published --purpose current");
        assert_eq!(
            ["/twin", "/time"].map(|path| current.exits(3).file(path)["blocking"].clone()),
            [false, true]
        );

        let changes = "printf x | dd of=usr/bin/one bs=1 seek=999 conv=notrunc status=none; chmod u+s usr/bin/other
            ln -sfn other usr/bin/link; echo more >>etc/demo.conf; rm usr/share/gone; mkdir -p var/log; echo a >var/log/demo";
        shell(&world.path("root"), changes);
        let run = world.check("-o run.bundle --force");
        let differs = |file: &&Value| {
            !file["package"].is_null()
                && file["status"] != "verified"
                && file["reason"] != "generated"
        };
        let ours = run
            .exits(1)
            .files()
            .iter()
            .filter(differs)
            .chain(run.json["missing"].as_array().unwrap());
        let ours: BTreeSet<&str> = ours.map(|file| file["path"].as_str().unwrap()).collect();
        let verified = shell(
            &world.path(""),
            &format!("{RPM} -Va --nodeps --nosignature --nomtime --noghost || true"),
        );
        let theirs: BTreeSet<&str> = verified
            .lines()
            .filter_map(|line| line.split(' ').next_back())
            .collect();
        assert_eq!((ours.len(), &ours), (6, &theirs));
        assert!(!script_holds(
            &world,
            "/usr/bin/twin",
            "--policy policy.toml"
        ));
    }
}

#[test]
#[ignore = "needs rpm and gpgv"]
fn explain_repeats_a_chain_that_also_has_a_signature_of_version_6() {
    let world = empty_world();
    let version_6 = sequoia_openpgp::cert::CertBuilder::new()
        .set_profile(sequoia_openpgp::Profile::RFC9580)
        .unwrap();
    let (version_6, _) = version_6
        .set_creation_time(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))
        .generate()
        .unwrap();
    let package = Rpm::new("demo", "1-1").file("/usr/bin/demo", "\x7fELF");
    let mut signer = version_6
        .primary_key()
        .key()
        .clone()
        .parts_into_secret()
        .unwrap()
        .into_keypair()
        .unwrap();
    let builder = sequoia_openpgp::packet::signature::SignatureBuilder::new(
        sequoia_openpgp::types::SignatureType::Binary,
    );
    let signatures = [
        builder.sign_message(&mut signer, package.header()).unwrap(),
        world.key.sign(&package.header()),
    ];
    package.unpack(&world.path("root"));
    write_rpm_database(
        &world.in_root("/var/lib/rpm"),
        DatabaseFormat::Ndb,
        &[package.with_signatures(&signatures).row()],
    );
    write(
        world.path("repo/key"),
        sequoia_openpgp::serialize::SerializeInto::to_vec(&version_6).unwrap(),
    );
    world.check("-o run.bundle").exits(0);
    assert!(script_holds(
        &world,
        "/usr/bin/demo",
        "--policy policy.toml"
    ));
}

#[test]
#[ignore = "needs root, rpm, Debian's mirror and the public test files"]
fn centos_7s_time_passes_as_a_live_process() {
    let world = empty_world();
    let package = ecosystem_file("rpm/centos-7/time-1.7-45.el7.x86_64.rpm");
    shell(
        &world.path(""),
        &format!("{RPM} {INSTALL} {}", package.display()),
    );
    let check = || {
        let mut command = world.command(
            "check --sysroot root --format json -- root/usr/bin/time -o /dev/null /usr/bin/true",
        );
        Run::of(
            command
                .envs(std::env::vars().filter(|(name, _)| name != "DISTPROOF_HOME"))
                .env("LC_ALL", "C"),
        )
    };
    let run = check();
    run.exits(0)
        .has("/usr/bin/time", "verified")
        .has("/libc.so.6", "verified");
    assert_eq!(run.file("/usr/bin/time")["memory"], "equal");
    shell(&world.path(""), "echo >>root/usr/bin/time");
    check().exits(1).has("/usr/bin/time", "mismatch");
}

#[test]
#[ignore = "needs rpm"]
fn versions_are_ordered_as_rpm_orders_them() {
    let parts = ["0", "1", "01", "10", "a", "B", "~", "^", ".", "_", "+"];
    let mut random = fastrand::Rng::with_seed(14);
    let mut version = || {
        let [version, release] = [4, 2].map(|most| {
            (0..random.usize(1..=most))
                .map(|_| parts[random.usize(..parts.len())])
                .collect::<String>()
        });
        format!("{}:1{version}-{release}", random.u8(..8) / 7)
    };
    let pairs: Vec<[String; 2]> = (0..600).map(|_| [version(), version()]).collect();
    let world = empty_world();
    let build = |side: usize| {
        Vec::from_iter(pairs.iter().enumerate().map(|(number, pair)| {
            Rpm::new(&format!("p{number}"), &pair[side]).file(&format!("/p{number}"), "")
        }))
    };
    let (installed, listed) = (build(0), build(1));
    installed
        .iter()
        .for_each(|package| package.unpack(&world.path("root")));
    write_rpm_database(
        &world.in_root("/var/lib/rpm"),
        DatabaseFormat::Sqlite,
        &Vec::from_iter(installed.iter().map(Rpm::row)),
    );
    rpm_repository(
        &world.path("repo"),
        &Vec::from_iter(&listed),
        "2026-01-01",
        Some(&world.key),
    );
    let run = world.check("");
    let lua: String = pairs
        .iter()
        .map(|[left, right]| format!("io.write(rpm.vercmp('{left}', '{right}'), ' ')\n"))
        .collect();
    write(world.path("order.lua"), lua);
    let order = shell(&world.path(""), "rpm --eval '%{lua:dofile(\"order.lua\")}'");
    assert_eq!(order.split_whitespace().count(), pairs.len());
    for (number, order) in order.split_whitespace().enumerate() {
        let is_superseded = run.stdout.contains(&format!(
            "\"p{number} {} (x86_64) is superseded",
            pairs[number][0].trim_start_matches("0:")
        ));
        assert_eq!(is_superseded, order == "-1", "{:?}", pairs[number]);
    }
}
