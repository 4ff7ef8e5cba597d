//! RPM systems: the signed headers in the database, and the repositories that show them to be current.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{
    BundleFolder, DatabaseFormat, HeaderValue, Key, LIBRARY, Rpm, Server, World, edit, flipped,
    rpm_repository, sha256, write, write_rpm_database,
};

const CODE: &str = "\x7fELF demo";
const CHANGED: &str = "\x7fELF evil";
const CURRENT: &str = "--purpose current --at 2026-02-01T00:00:00Z";

fn demo() -> Rpm {
    Rpm::new("libdemo", "2:1.0-1.el9").file(LIBRARY, CODE)
}

fn record(world: &World, rows: &[Vec<u8>]) {
    write_rpm_database(&world.in_root("/var/lib/rpm"), DatabaseFormat::Ndb, rows);
}

fn install(world: &World, packages: &[Rpm]) {
    packages
        .iter()
        .for_each(|package| package.unpack(&world.path("root")));
    record(world, &Vec::from_iter(packages.iter().map(Rpm::row)));
}

/// Each package is signed by the world's key.
fn system(packages: &[Rpm]) -> World {
    let world = World::without_database();
    install(
        &world,
        &Vec::from_iter(
            packages
                .iter()
                .map(|package| package.clone().signed(&world.key)),
        ),
    );
    world
}

fn replaced(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let start = memchr::memmem::find(bytes, old.as_bytes()).unwrap();
    [&bytes[..start], new.as_bytes(), &bytes[start + old.len()..]].concat()
}

#[test]
fn every_format_and_folder_of_the_database_proves_the_system_without_a_download() {
    use DatabaseFormat::{Berkeley, BerkeleyBigEndian, Ndb, Sqlite, SqliteWithLog};
    for (format, folder) in [
        (Sqlite, "/usr/lib/sysimage/rpm"),
        (SqliteWithLog, "/var/lib/rpm"),
        (Ndb, "/usr/share/rpm"),
        (Berkeley, "/var/lib/rpm"),
        (BerkeleyBigEndian, "/var/lib/rpm"),
    ] {
        let world = World::without_database();
        let packages = [demo(), Rpm::new("tool", "1-1").file("/bin/tool", CODE)];
        packages
            .iter()
            .for_each(|package| package.unpack(&world.path("root")));
        write_rpm_database(
            &world.in_root(folder),
            format,
            &packages.map(|package| package.signed(&world.key).row()),
        );
        let listing = || crate::support::shell(&world.in_root(folder), "sha256sum *");
        let before = listing();

        let run = world.check("");
        run.exits(0)
            .has(LIBRARY, "verified")
            .has("/usr/bin/tool", "verified");
        assert_eq!(
            run.file(LIBRARY)["package"]["purl"],
            "pkg:rpm/example/libdemo@1.0-1.el9?arch=x86_64&epoch=2"
        );
        assert_eq!(listing(), before, "{format:?}");
        write(world.in_root(LIBRARY), CHANGED);
        world.check("").exits(1).has(LIBRARY, "mismatch");
    }
}

#[test]
fn an_observation_carries_the_headers_to_another_machine() {
    let world = system(&[demo()]);
    world
        .run("observe --root root -o observation.json")
        .exits(0);
    fs::remove_dir_all(world.path("root")).unwrap();
    world
        .run("retain observation.json -o run.bundle --offline --policy policy.toml")
        .exits(0);
    world.replay("").exits(0).has(LIBRARY, "verified");
}

#[test]
fn a_header_that_was_edited_to_suit_a_changed_file_fails() {
    let world = system(&[demo()]);
    let signed = demo().signed(&world.key);
    write(world.path("repo/libdemo.rpm"), signed.bytes());
    write(world.in_root(LIBRARY), CHANGED);
    record(
        &world,
        &[replaced(&signed.row(), &sha256(CODE), &sha256(CHANGED))],
    );
    world
        .check("")
        .exits(1)
        .finds("bad-signature")
        .has(LIBRARY, "chain-broken");

    // The store now has the edited header, which says nothing of a sound system.
    install(&world, &[demo()]);
    fs::remove_file(world.path("repo/libdemo.rpm")).unwrap();
    world.check("").exits(3).has(LIBRARY, "not-signed");
}

#[test]
fn entries_after_the_signed_region_are_only_hints() {
    let texts = |text: &str| HeaderValue::Texts(vec![text.to_owned()]);
    let world = system(&[]);
    let signed = demo().signed(&world.key);
    for (tag, value) in [
        (1035, texts(&sha256(CHANGED))),
        (1037, HeaderValue::Numbers(vec![64])),
        (1045, HeaderValue::Numbers(vec![0])),
        (1029, HeaderValue::Characters(vec![2])),
        (1118, texts("/opt/elsewhere/")),
        (1006, HeaderValue::Numbers(vec![1])),
        (1000, HeaderValue::Text("gpg-pubkey".to_owned())),
    ] {
        install(&world, &[signed.clone().noting(tag, value)]);
        write(world.in_root(LIBRARY), CHANGED);
        world.check("").exits(1).has(LIBRARY, "mismatch");
    }
}

#[test]
fn a_relocated_file_is_held_against_its_member() {
    let world = system(&[]);
    let folders = HeaderValue::Texts(vec!["/opt/moved/".to_owned()]);
    record(
        &world,
        &[demo().signed(&world.key).noting(1118, folders).row()],
    );
    write(world.in_root("/opt/moved/libdemo.so.1"), CODE);
    world.check("").exits(3).has("libdemo.so.1", "relocated");
    write(world.in_root("/opt/moved/libdemo.so.1"), CHANGED);
    world.check("").exits(1).has("libdemo.so.1", "mismatch");
}

#[test]
fn the_databases_own_keys_approve_nothing() {
    use base64::prelude::{BASE64_STANDARD, Engine as _};
    let (world, stranger) = (system(&[]), Key::new());
    let key = HeaderValue::Texts(vec![BASE64_STANDARD.encode(stranger.binary())]);
    install(
        &world,
        &[
            demo().signed(&stranger),
            Rpm::new("gpg-pubkey", "1-1").noting(266, key),
        ],
    );
    let run = world.check("");
    run.exits(3)
        .has(LIBRARY, "key-not-approved")
        .says(&stranger.fingerprint());

    // They do supply the key of a fingerprint that the reviewer approves.
    let publisher = format!(
        "version = 1\n[[publisher]]\nname = \"Other\"\nfingerprints = [\"{}\"]",
        stranger.fingerprint()
    );
    write(world.path("policy.toml"), publisher);
    world.check("").exits(0).finds("key-from-bundle");
}

#[test]
fn signatures_of_version_3_and_several_signatures_count() {
    let (world, second, stranger) = (system(&[]), Key::new(), Key::new());
    install(
        &world,
        &[demo().with_signature(&world.key.sign_version_3(&demo().header()))],
    );
    world.check("").exits(0);
    install(&world, &[demo().signed_by_all(&[&stranger, &world.key])]);
    world.check("").exits(0).finds("unknown-signer");

    write(
        world.path("key.asc"),
        [world.key.armored(), second.armored()].concat(),
    );
    world.policy("", "min_signatures = 2");
    edit(world.path("policy.toml"), |policy| {
        policy.replace("\"]", &format!("\", \"{}\"]", second.fingerprint()))
    });
    world.check("").exits(3).finds("too-few-signatures");
    install(&world, &[demo().signed_by_all(&[&second, &world.key])]);
    world.check("").exits(0);
}

#[test]
fn files_are_held_against_sha512_digests() {
    let mut package = demo().file("/usr/share/data", "data");
    package.algorithm = 10;
    let world = system(&[package]);
    let bundle = world.bundle();
    world
        .replay("")
        .exits(0)
        .has(LIBRARY, "verified")
        .has("/data", "verified");
    bundle.edit_observation(|observation| {
        for file in observation["files"].as_array_mut().unwrap() {
            file.as_object_mut().unwrap().remove("sha512");
        }
    });
    world
        .replay("")
        .exits(3)
        .has(LIBRARY, "unreadable")
        .has("/data", "unreadable");
    write(world.in_root(LIBRARY), CHANGED);
    world
        .check("")
        .exits(1)
        .has(LIBRARY, "mismatch")
        .says("the signed SHA-512 is");
}

#[test]
fn md5_digests_and_unsigned_packages_prove_nothing() {
    let mut old = demo();
    old.algorithm = 1;
    let world = system(&[old]);
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "weak-digest")
        .says("only the MD5");
    install(&world, &[Rpm::new("libdemo", "3-1").file(LIBRARY, CODE)]);
    world.check("").exits(3).has(LIBRARY, "not-signed");
}

#[test]
fn a_package_file_supplies_the_signature_that_the_database_lacks() {
    let world = system(&[]);
    install(&world, &[demo()]);
    let mut rebuild =
        Rpm::new("libdemo", "2:1.0-1.el9").file(LIBRARY, "\x7fELF of another distribution");
    rebuild.build_time += 1;
    write(world.path("repo/other"), rebuild.signed(&world.key).bytes());
    world.check("").exits(3).has(LIBRARY, "not-signed");
    write(
        world.path("repo/any name"),
        demo().signed(&world.key).bytes(),
    );
    world.check("").exits(0).has(LIBRARY, "verified");
    write(world.in_root(LIBRARY), CHANGED);
    world.check("").exits(1).has(LIBRARY, "mismatch");
}

#[test]
fn a_supplied_list_is_proved_by_package_files() {
    let world = system(&[]);
    write(
        world.path("repo/libdemo.rpm"),
        demo().signed(&world.key).bytes(),
    );
    let retain = |list: String, more: &str| {
        write(world.path("list"), list);
        world.run(&format!("retain list -o run.bundle --force --from repo --offline --policy policy.toml {more}")).exits(0);
        world.replay("")
    };
    retain(format!("{}  {LIBRARY}\n", sha256(CODE)), "").exits(0);
    let row = |bytes| {
        format!(
            "path,sha256,package,version,architecture\n{LIBRARY},{},libdemo,2:1.0-1.el9,x86_64\n",
            sha256(bytes)
        )
    };
    retain(row(CODE), "--distribution rocky").exits(0);
    retain(row(CHANGED), "--distribution rocky").exits(1);
}

#[test]
fn what_the_header_leaves_to_the_system_may_differ_unless_it_is_code() {
    let package = demo()
        .configuration("/etc/demo.conf", "a")
        .ghost("/var/log/demo")
        .ghost("/usr/bin/chosen")
        .changeable("/usr/lib/demo.cache", "a");
    let world = system(&[package]);
    world.policy("[require]\nno_missing = true", "");
    world
        .check("")
        .exits(0)
        .has("/demo.conf", "verified")
        .has("/demo.cache", "verified");
    for path in ["/etc/demo.conf", "/var/log/demo", "/usr/lib/demo.cache"] {
        write(world.in_root(path), "b");
    }
    symlink("/etc/alternatives/chosen", world.in_root("/usr/bin/chosen")).unwrap();
    let run = world.check("");
    run.exits(0)
        .has("/demo.conf", "configuration")
        .has("/log/demo", "generated")
        .has("/demo.cache", "generated");
    for path in ["/etc/demo.conf", "/usr/bin/chosen", "/usr/lib/demo.cache"] {
        write(world.in_root(path), CHANGED);
        assert_eq!(world.check("").exits(3).file(path)["blocking"], true);
    }
}

#[test]
fn either_package_of_a_multilib_pair_may_own_a_shared_path() {
    let wide = Rpm::new("tool", "1-1").file("/usr/bin/tool", "\x7fELF 64");
    let mut narrow = Rpm::new("tool", "1-1")
        .file("/usr/bin/tool", "\x7fELF 32")
        .noting(1029, HeaderValue::Characters(vec![4]));
    narrow.architecture = "i686";
    let world = system(&[narrow, wide]);
    for (bytes, code, architecture) in [
        ("\x7fELF 64", 0, "x86_64"),
        ("\x7fELF 32", 0, "i686"),
        (CHANGED, 1, "i686"),
    ] {
        write(world.in_root("/usr/bin/tool"), bytes);
        assert_eq!(
            world.check("").exits(code).file("/tool")["package"]["architecture"],
            architecture
        );
    }
}

#[test]
fn links_modes_and_missing_files_are_judged() {
    let package = demo()
        .link("/usr/lib/libdemo.so", "libdemo.so.1")
        .file("/usr/share/doc/README", "text");
    let world = system(std::slice::from_ref(&package));
    world.policy("[require]\nmodes = true\nno_missing = true", "");
    world.check("").exits(0);
    fs::remove_file(world.in_root("/usr/share/doc/README")).unwrap();
    world.check("").exits(3).finds("missing");
    let without_documents = package
        .signed(&world.key)
        .noting(1029, HeaderValue::Characters(vec![0, 0, 2]));
    record(&world, &[without_documents.row()]);
    world
        .check("")
        .exits(0)
        .says("which the package manager says that it left out");

    fs::set_permissions(world.in_root(LIBRARY), PermissionsExt::from_mode(0o4755)).unwrap();
    fs::remove_file(world.in_root("/usr/lib/libdemo.so")).unwrap();
    symlink("/tmp/other", world.in_root("/usr/lib/libdemo.so")).unwrap();
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "mode-changed")
        .has("/libdemo.so", "link-changed");
}

#[test]
fn a_build_is_current_only_while_its_publishers_fresh_index_lists_it() {
    let (world, other) = (system(&[demo()]), Key::new());
    write(world.path("other.asc"), other.armored());
    let second = format!(
        "[[publisher]]\nname = \"Other\"\nkeyring = \"other.asc\"\nfingerprints = [\"{}\"]",
        other.fingerprint()
    );
    world.policy(
        "max_age = \"60d\"",
        &format!("origins = [\"Example Linux\"]\n{second}"),
    );
    let check = |listed: &Rpm, day: &str, key: Option<&Key>| {
        rpm_repository(&world.path("repo"), &[listed], day, key);
        let _ = fs::remove_dir_all(world.path("home"));
        world.check(CURRENT)
    };
    world.check(CURRENT).exits(3).finds("not-listed");
    check(&demo(), "2025-01-01", Some(&world.key))
        .exits(3)
        .finds("metadata-too-old");
    check(&demo(), "2026-01-20", Some(&other))
        .exits(3)
        .finds("not-listed");
    check(&demo(), "2026-01-20", None)
        .exits(3)
        .says("its publisher did not sign it");
    let mut rebuilt = demo();
    rebuilt.build_time += 1;
    check(&rebuilt, "2026-01-20", Some(&world.key))
        .exits(3)
        .finds("not-listed");
    check(
        &Rpm::new("libdemo", "2:1.0-10.el9"),
        "2026-01-20",
        Some(&world.key),
    )
    .exits(3)
    .finds("newer-version");
    check(&demo(), "2026-01-20", Some(&world.key)).exits(0);

    // The store keeps it for later runs.
    fs::remove_dir_all(world.path("repo/repodata")).unwrap();
    world.check(&format!("{CURRENT} -o run.bundle")).exits(0);
    let bundle = BundleFolder(world.path("run.bundle"));
    bundle.replace("index", flipped(bundle.read("index")));
    world.replay(CURRENT).exits(1).finds("index-altered");
}

#[test]
fn a_mirror_is_asked_only_for_its_index() {
    let world = system(&[demo()]);
    world.policy("max_age = \"60d\"", "");
    rpm_repository(
        &world.path("served"),
        &[&demo()],
        "2026-01-20",
        Some(&world.key),
    );
    let folder = world.path("served");
    let server = Server::start(move |exchange| exchange.serve(&folder));
    let check = |line: &str| {
        let arguments = format!("check --root root --policy policy.toml --format json {CURRENT}");
        crate::support::Run::of(world.command(&arguments).args(["--mirror", line]))
    };
    check(&format!("rpm http://{}/gone", server.host))
        .exits(3)
        .says("it has no repodata/repomd.xml");
    check(&format!("rpm http://{}", server.host)).exits(0);
    assert_eq!(
        server.requests()[1..],
        [
            "/repodata/repomd.xml",
            "/repodata/repomd.xml.asc",
            "/repodata/primary.xml.gz"
        ]
    );
    check("rpm").exits(2).says("\"rpm URL\"");
}

#[test]
fn a_publisher_speaks_only_for_its_families() {
    let world = system(&[demo()]);
    world.policy("", "families = [\"deb\"]");
    world
        .check("")
        .exits(3)
        .finds("out-of-scope")
        .has(LIBRARY, "key-not-approved");
    world.policy("", "families = [\" RPM\"]");
    world.check("").exits(0);
    world.policy("", "families = [\"pypi\"]");
    world.check("").exits(2).says("they are \"deb\", \"rpm\"");
}

#[test]
fn pins_and_excuses_for_unpackaged_files_apply_until_the_policy_asks_for_the_family() {
    let world = system(&[]);
    let package = demo()
        .file("/opt/tool", "\x7fELF tool")
        .file("/usr/share/data", "data");
    install(
        &world,
        &[package.signed(&Key::new()), Rpm::new("empty", "1-1")],
    );
    let accepted = format!(
        "[[pin]]\nsha256 = \"{}\"\nreason = \"read\"\n[[excuse]]\npath = \"/opt/**\"\nreason = \"ours\"",
        sha256(CODE)
    );
    world.policy("", &accepted);
    world
        .check("")
        .exits(0)
        .has(LIBRARY, "pinned")
        .finds("family-not-approved");
    world.policy("include = [\"Red Hat\"]", &accepted);
    world.check("").exits(3).has(LIBRARY, "key-not-approved");
}

#[test]
fn a_damaged_database_keeps_the_root_from_passing() {
    let world = system(&[demo()]);
    let row = demo().signed(&world.key).row();
    let view = "CREATE VIEW Packages AS WITH RECURSIVE t(blob) AS (SELECT x'00' UNION ALL SELECT blob FROM t) SELECT blob FROM t";
    let folder = world.in_root("/var/lib/rpm");
    let computed = "CREATE TABLE Packages (hnum INTEGER, blob AS (zeroblob(hnum))); INSERT INTO Packages VALUES (9)";
    let with_schema = |schema: &str| {
        let connection = rusqlite::Connection::open(folder.join("rpmdb.sqlite")).unwrap();
        connection.execute_batch(schema).unwrap()
    };
    let damages: [&dyn Fn(); 5] = [
        &|| record(&world, &[row.clone(), b"no header".to_vec()]),
        &|| write(folder.join("rpmdb.sqlite"), "no database"),
        &|| with_schema(view),
        &|| with_schema(computed),
        &|| {
            write_rpm_database(
                &folder,
                DatabaseFormat::Berkeley,
                std::slice::from_ref(&row),
            );
            let mut pages = fs::read(folder.join("Packages")).unwrap();
            // The first overflow page leads to itself.
            pages[2 * 512 + 16] = 2;
            write(folder.join("Packages"), pages);
        },
    ];
    for damage in damages {
        record(&world, std::slice::from_ref(&row));
        damage();
        world
            .check("")
            .exits(3)
            .finds("database-unreadable")
            .says("rpm's database is damaged");
    }
    // Without the database, a policy that pins the code passes, unless it asks for the family.
    let pin = format!(
        "[[pin]]\nsha256 = \"{}\"\nreason = \"reviewed\"",
        sha256(fs::read(world.in_root(LIBRARY)).unwrap())
    );
    world.policy("", &pin);
    world.check("").exits(0).finds("database-unreadable");
    world.policy("include = [\"fedora\"]", &pin);
    world.check("").exits(3).finds("database-unreadable");
}

#[test]
fn packages_that_stand_alike_take_one_line_of_a_report() {
    let package = |number| {
        Rpm::new(&format!("tool{number}"), "1-1").file(&format!("/usr/bin/tool{number}"), CODE)
    };
    let world = system(&Vec::from_iter((0..50).map(package)));
    world.policy("max_age = \"60d\"", "");
    let run = world.check(CURRENT);
    let findings = run.exits(3).json["findings"].as_array().unwrap();
    assert_eq!(
        findings
            .iter()
            .filter(|finding| finding["code"] == "not-listed")
            .count(),
        1
    );
    for format in ["text", "markdown"] {
        world
            .run(&format!(
                "check --root root --policy policy.toml --format {format}"
            ))
            .exits(0)
            .says("50 rpm packages of Example Linux");
    }
    let page = world.run("check --root root --policy policy.toml --format html");
    assert_eq!(page.stdout.matches("<ol class=\"chain\"").count(), 1);
}
