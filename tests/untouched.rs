//! A system that only its package manager has touched is neither accused nor blocked.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use md5::Digest;

use crate::support::{Deb, LIBRARY, Repository, World, demo, edit, write};

const STATUS: &str = "/var/lib/dpkg/status";

fn with_md5sums(deb: Deb, gap: &str) -> Deb {
    let sums = format!(
        "{}{gap}{}\n",
        hex::encode(md5::Md5::digest("\x7fELF demo 1.0")),
        &LIBRARY[1..]
    );
    Deb {
        scripts: vec![("md5sums".into(), sums.into_bytes())],
        ..deb
    }
}

/// Installs a package that has its own `md5sums`, which dpkg then keeps as they are.
fn world_of(deb: Deb) -> World {
    let world = World::with(std::slice::from_ref(&deb));
    write(
        world.in_root("/var/lib/dpkg/info/libdemo:amd64.md5sums"),
        &deb.scripts[0].1,
    );
    world
}

#[test]
fn only_data_that_md5sums_leave_out_is_a_placeholder() {
    for (path, shipped, state) in [
        ("/var/lib/demo/table", "", "generated"),
        ("/var/lib/demo/table", "seed", "generated"),
        ("/usr/lib/demo/table", "", "generated"),
        ("/usr/lib/demo/table", "content", "mismatch"),
        ("/usr/lib/demo/__init__.py", "", "mismatch"),
    ] {
        let world = world_of(with_md5sums(demo("1.0").file(path, shipped), "  "));
        write(world.in_root(path), "filled");
        world
            .check("")
            .exits(if state == "generated" { 0 } else { 1 })
            .has(path, state);
        fs::set_permissions(world.in_root(path), Permissions::from_mode(0o755)).unwrap();
        world.check("").exits(1).has(path, "mismatch");
    }
    let world = World::with(&[demo("1.0").file("/var/lib/demo/table", "")]);
    write(world.in_root("/var/lib/demo/table"), "filled");
    world.check("").exits(1);
}

#[test]
fn every_spelling_of_md5sums_covers_its_files() {
    for gap in [" ", "  ./", " *", "\t/"] {
        let deb = demo("1.0").file("/var/lib/demo/table", "");
        let mut deb = with_md5sums(deb, "  ");
        deb.scripts[0]
            .1
            .extend(format!("{:032}{gap}var/lib/demo/table\r\n", 0).bytes());
        let world = world_of(deb);
        write(world.in_root("/var/lib/demo/table"), "filled");
        world
            .check("")
            .exits(1)
            .has("/var/lib/demo/table", "mismatch");
    }
}

#[test]
fn what_a_removed_package_leaves_behind_is_proved() {
    let gone = Deb::new("gone", "1")
        .conffile("/etc/init.d/gone", "#!/bin/sh\n")
        .conffile("/etc/gone.conf", "a");
    let gone = Deb {
        scripts: vec![("postrm".into(), b"#!/bin/sh\n".to_vec())],
        ..gone
    };
    let world = World::with(&[gone.clone(), demo("1.0")]);
    world.publish(&Repository::new(
        &world.key,
        &[gone.file("/usr/bin/gone", "\x7fELF"), demo("1.0")],
    ));
    edit(world.in_root(STATUS), |status| {
        status.replacen("install ok installed", "deinstall ok config-files", 1)
    });
    fs::set_permissions(
        world.in_root("/etc/init.d/gone"),
        Permissions::from_mode(0o755),
    )
    .unwrap();
    write(world.in_root("/etc/gone.conf"), "edited");
    world.policy("[require]\nno_missing = true", "");
    world
        .check("")
        .exits(0)
        .has(".postrm", "verified")
        .has("/etc/init.d/gone", "verified");

    write(
        world.in_root("/var/lib/dpkg/info/gone:amd64.postrm"),
        "mischief",
    );
    world.check("").exits(3).has(".postrm", "version-unknown");
}

#[test]
fn data_that_a_diversion_moved_does_not_block_unless_it_changed() {
    let world = World::with(&[demo("1.0").file("/usr/share/page", "page")]);
    fs::rename(
        world.in_root("/usr/share/page"),
        world.in_root("/usr/share/aside"),
    )
    .unwrap();
    write(
        world.in_root("/var/lib/dpkg/diversions"),
        "/usr/share/page\n/usr/share/aside\n:\n",
    );
    assert!(
        !world
            .check("")
            .exits(0)
            .has("/usr/share/aside", "relocated")
            .has_finding("missing")
    );
    write(world.in_root("/usr/share/aside"), "changed");
    world.check("").exits(1).has("/usr/share/aside", "mismatch");
}

#[test]
fn a_package_that_replaced_a_file_is_not_accused() {
    let successor = Deb {
        fields: "Replaces: other, libdemo (<< 2)\n",
        ..Deb::new("successor", "1").file(LIBRARY, "\x7fELF new")
    };
    let world = World::with(&[demo("1.0"), successor]);
    write(
        world.in_root("/var/lib/dpkg/info/libdemo:amd64.list"),
        "/.\n",
    );
    assert_eq!(
        world.check("").exits(0).file(LIBRARY)["package"]["name"],
        "successor"
    );

    write(world.in_root(LIBRARY), "\x7fELF demo 1.0");
    world.check("").exits(1).has(LIBRARY, "mismatch");

    // Without the successor's archive, only the database says that it had the right.
    write(world.in_root(LIBRARY), "\x7fELF new");
    world.publish(&Repository::new(&world.key, &[demo("1.0")]));
    world.policy(
        "",
        "[[excuse]]\npath = \"/**\"\nwhen = [\"*\"]\nreason = \"lenient\"",
    );
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "version-not-available")
        .says("no excuse applies");
}

#[test]
fn an_architecture_variant_is_held_to_its_own_build() {
    let tuned = Deb {
        fields: "Architecture-Variant: amd64v3\n",
        ..Deb::new("libdemo", "1.0").file(LIBRARY, "\x7fELF tuned")
    };
    let world = World::with(std::slice::from_ref(&tuned));
    let plain = Repository::new(&world.key, &[demo("1.0")]);
    let variant = Repository {
        index: "main/binary-amd64v3/Packages",
        ..Repository::new(&world.key, &[tuned])
    };
    world.publish(&plain);
    world.check("").exits(3).has(LIBRARY, "other-distribution");
    variant.publish(&world.path("variant"));
    world.check("--from variant").exits(0);
    write(world.in_root(LIBRARY), "\x7fELF neither");
    world.check("--from variant").exits(1);
}

#[test]
fn only_a_build_for_the_subjects_system_contradicts_it() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF another build");
    let bookworm = "ID=debian\nVERSION_CODENAME=bookworm";
    for (release, origin, codename, setting, state) in [
        (
            bookworm,
            "Vendor",
            "bullseye-tools",
            "",
            "other-distribution",
        ),
        (bookworm, "Vendor", "noble", "", "other-distribution"),
        (bookworm, "Vendor", "bookworm-tools", "", "mismatch"),
        (bookworm, "Vendor", "any", "", "mismatch"),
        (bookworm, "Debian", "trixie", "", "mismatch"),
        (bookworm, "Raspbian", "bookworm", "", "other-distribution"),
        (
            bookworm,
            "Vendor",
            "any",
            "builds_for = [\"ubuntu\"]",
            "other-distribution",
        ),
        (
            "ID=rebuilt\nID_LIKE=debian",
            "Debian",
            "trixie",
            "",
            "other-distribution",
        ),
        (
            "ID=rebuilt\nID_LIKE=debian",
            "Debian",
            "trixie",
            "builds_for = [\"debian\", \"rebuilt\"]",
            "mismatch",
        ),
        (
            "ID=linuxmint\nID_LIKE=\"ubuntu debian\"",
            "Ubuntu",
            "noble",
            "",
            "mismatch",
        ),
        (
            "ID=linuxmint\nID_LIKE=\"ubuntu debian\"",
            "Debian",
            "trixie",
            "",
            "other-distribution",
        ),
        (
            "ID=linuxmint\nID_LIKE=debian",
            "Debian",
            "trixie",
            "",
            "mismatch",
        ),
    ] {
        write(world.in_root("/etc/os-release"), release);
        world.policy("", setting);
        world.publish(
            &world
                .repository
                .clone()
                .field("Origin", origin)
                .field("Codename", codename),
        );
        world.check("").has(LIBRARY, state);
    }
}

#[test]
fn an_index_may_name_another_architecture_than_its_archive() {
    for architecture in ["all", "i386"] {
        let world = World::with(&[Deb {
            architecture: architecture.into(),
            ..demo("1.0")
        }]);
        let edit_index = |index: String| {
            index
                .replace(": all\n", ": amd64\n")
                .replace(": i386\n", ": amd64\n")
        };
        world.publish(&Repository {
            edit_index,
            index: "Packages",
            ..world.repository.clone()
        });
        world.check("-o run.bundle").exits(0);
        world.replay("").exits(0).has(LIBRARY, "verified");
    }
}

#[test]
fn dpkgs_own_sums_help_the_reader_and_decide_nothing() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF republished");
    assert!(
        !world
            .check("")
            .exits(1)
            .stdout
            .contains("may have republished")
    );
    world.write_md5sums(&demo("1.0"));
    world.check("").exits(1).says("may have republished");
    world.run("observe --root root -o seen.json").exits(0);
    world
        .run("retain seen.json -o run.bundle --from repo --offline --policy policy.toml")
        .exits(0);
    world.replay("").exits(1).says("may have republished");

    world.publish(&Repository::new(&world.key, &[]));
    assert!(!world.check("").exits(3).has_finding("database-sum-differs"));
    write(world.in_root(LIBRARY), "\x7fELF changed");
    world
        .check("")
        .exits(3)
        .finds("database-sum-differs")
        .has(LIBRARY, "version-not-available");
}

#[test]
fn a_file_that_was_unpacked_through_a_shipped_link_is_verified() {
    let host = demo("1.0").file("/usr/share/real/own", "own").member(
        tar::EntryType::Symlink,
        "/lib/plugins",
        "../share/real",
    );
    let world = World::with(&[
        host,
        Deb::new("plugin", "1").file("/lib/plugins/a.so", "\x7fELF plugin"),
    ]);
    world
        .check("")
        .exits(0)
        .has("/usr/share/real/a.so", "verified");
    write(world.in_root("/usr/share/real/a.so"), "\x7fELF changed");
    world
        .check("")
        .exits(1)
        .has("/usr/share/real/a.so", "mismatch");
}

#[test]
fn an_empty_md5sums_leaves_out_every_placeholder() {
    let deb = Deb {
        scripts: vec![("md5sums".into(), Vec::new())],
        ..demo("1.0").file("/var/lib/demo/table", "")
    };
    let world = world_of(deb);
    write(world.in_root("/var/lib/demo/table"), "filled");
    world
        .check("")
        .exits(0)
        .has("/var/lib/demo/table", "generated");
}
