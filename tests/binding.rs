//! Which member a file is held against, and when a difference is no mismatch.

use std::fs;

use tar::EntryType;

use crate::support::{Deb, LIBRARY, Repository, World, demo, edit, write};

#[test]
fn links_long_names_and_both_sides_of_usr_are_verified() {
    let long = format!("/usr/share/{}/file", "long".repeat(40));
    let deb = demo("1:1.0")
        .file("/bin/tool", "tool")
        .file(&long, "far")
        .member(EntryType::Link, "/usr/bin/twin", "./bin/tool");
    let world = World::with(&[deb.member(EntryType::Symlink, "/usr/bin/alias", "tool")]);
    world
        .check("")
        .exits(0)
        .has("/usr/bin/tool", "verified")
        .has("/usr/bin/twin", "verified")
        .has(&long, "verified")
        .says("3 symlinks");

    write(world.in_root("/usr/bin/twin"), "");
    write(world.in_root("/usr/bin/alias"), "tool");
    world
        .check("")
        .exits(1)
        .has("/usr/bin/twin", "mismatch")
        .has("/usr/bin/alias", "not-in-archive");
}

#[test]
fn a_diversion_that_adds_a_suffix_is_the_same_path() {
    for (diverted, state, exit) in [
        ("/usr/lib/libdemo.so.1.orig", "verified", 0),
        ("/usr/lib/elsewhere", "relocated", 3),
    ] {
        let wrapper = Deb::new("wrapper", "1").file(LIBRARY, "\x7fELF wrapper");
        let world = World::with(&[demo("1.0"), wrapper]);
        write(world.in_root(diverted), "\x7fELF demo 1.0");
        write(
            world.in_root("/var/lib/dpkg/diversions"),
            format!("{LIBRARY}\n{diverted}\nwrapper\n"),
        );
        let run = world.check("");
        run.exits(exit)
            .has(diverted, state)
            .has(LIBRARY, "verified");
        assert_eq!(run.file(LIBRARY)["package"]["name"], "wrapper");
        assert_eq!(run.file(diverted)["member"], "usr/lib/libdemo.so.1");
    }
}

#[test]
fn each_architecture_is_held_to_its_own_archive() {
    let build = |architecture: &str| Deb {
        architecture: architecture.into(),
        ..Deb::new("libmulti", "1")
            .file(&format!("/usr/lib/{architecture}/lib.so"), architecture)
            .file("/usr/share/shared", "same")
    };
    let world = World::with(&[build("amd64"), build("i386")]);
    let run = world.check("");
    run.exits(0).has("/usr/share/shared", "verified");
    assert_eq!(run.file("/i386/lib.so")["package"]["architecture"], "i386");
}

#[test]
fn signed_bytes_elsewhere_are_relocated() {
    let world = World::new();
    write(world.in_root("/opt/copy.so"), "\x7fELF demo 1.0");
    let run = world.check("");
    run.exits(3).has("/opt/copy.so", "relocated");
    assert_eq!(run.file("/opt/copy.so")["member"], "usr/lib/libdemo.so.1");
}

#[test]
fn only_the_archive_can_call_a_file_configuration() {
    let world = World::with(&[demo("1.0")
        .conffile("/etc/demo conf", "a")
        .file("/usr/share/data", "a")]);
    write(world.in_root("/etc/demo conf"), "edited");
    world
        .check("")
        .exits(0)
        .has("/etc/demo conf", "configuration");

    write(world.in_root("/usr/share/data"), "edited");
    edit(world.in_root("/var/lib/dpkg/status"), |status| {
        status.replace("Conffiles:\n", "Conffiles:\n /usr/share/data 0\n")
    });
    world.check("").exits(1).has("/usr/share/data", "mismatch");
}

#[test]
fn maintainer_scripts_are_held_to_the_control_archive() {
    let world = World::with(&[Deb {
        scripts: vec![("postinst".into(), b"#!/bin/sh\n".to_vec())],
        ..demo("1.0")
    }]);
    let run = world.check("");
    run.exits(0)
        .has(".postinst", "verified")
        .has(".md5sums", "generated");
    assert_eq!(run.file(".postinst")["member"], "DEBIAN/postinst");
    write(
        world.in_root("/var/lib/dpkg/info/libdemo:amd64.postinst"),
        "#!/bin/sh\nmischief\n",
    );
    world.check("").exits(1).has(".postinst", "mismatch");
}

#[test]
fn a_version_without_evidence_is_no_mismatch_and_stops_nothing_else() {
    let other = Deb::new("other", "1").file("/usr/bin/other", "other");
    let world = World::with(&[demo("1.0"), other.clone()]);
    world.publish(&Repository::new(&world.key, &[demo("2.0"), other]));
    let run = world.check("");
    run.exits(3)
        .has(LIBRARY, "version-not-available")
        .has("/usr/bin/other", "verified")
        .says("--from")
        .finds("newer-version");
}

#[test]
fn an_older_signed_version_does_not_speak_for_the_installed_one() {
    let world = World::with(&[demo("2.0")]);
    write(world.in_root(LIBRARY), "\x7fELF demo 1.0");
    world.publish(&Repository::new(&world.key, &[demo("1.0"), demo("2.0")]));
    world.check("").exits(1).has(LIBRARY, "mismatch");
}

#[test]
fn a_mismatch_needs_every_build_of_the_version() {
    let world = World::new();
    let rebuilt = Deb::new("libdemo", "1.0").file(LIBRARY, "\x7fELF rebuilt");
    let repository = Repository::new(&world.key, &[rebuilt, demo("1.0")]);
    world.publish(&repository);
    world.check("").exits(0);

    world.publish(&repository);
    fs::remove_file(world.path("repo").join(repository.pool_name(1))).unwrap();
    world.check("").exits(3).has(LIBRARY, "evidence-missing");

    world.publish(&repository);
    write(world.in_root(LIBRARY), "\x7fELF neither");
    world.check("").exits(1).has(LIBRARY, "mismatch");
}

#[test]
fn a_rebuild_in_the_store_does_not_hide_the_right_archive() {
    let world = World::new();
    world.publish(&Repository::new(
        &world.key,
        &[Deb::new("libdemo", "1.0").file(LIBRARY, "rebuilt")],
    ));
    world.check("").exits(1);
    world.repository.publish(&world.path("repo"));
    world.check("").exits(0);
    world
        .run("check --root root --offline --policy policy.toml")
        .exits(0);
}

#[test]
fn debian_and_ubuntu_never_contradict_each_other() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF their own build");
    for (release, origin, state) in [
        ("ID=ubuntu", "Debian", "other-distribution"),
        (
            "ID=mint\nID_LIKE=\"ubuntu debian\"",
            "Debian",
            "other-distribution",
        ),
        ("ID=debian", "Ubuntu", "other-distribution"),
        ("ID=debian", "Debian", "mismatch"),
        ("ID=ubuntu", "Ubuntu", "mismatch"),
    ] {
        write(world.in_root("/etc/os-release"), release);
        world.publish(&world.repository.clone().field("Origin", origin));
        world.check("").has(LIBRARY, state);
    }
}

#[test]
fn an_interrupted_upgrade_is_no_mismatch() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF demo 2.0");
    write(
        world.in_root("/var/lib/dpkg/updates/0001"),
        demo("1.0").control() + "Status: install reinstreq half-installed\n",
    );
    world.check("").exits(3).has(LIBRARY, "version-unknown");
}

#[test]
fn a_distroless_database_gives_hints() {
    let world = World::new();
    let database = world.in_root("/var/lib/dpkg");
    let sums = fs::read(database.join("info/libdemo:amd64.md5sums")).unwrap();
    fs::remove_dir_all(&database).unwrap();
    write(database.join("status.d/libdemo"), demo("1.0").control());
    write(database.join("status.d/libdemo.md5sums"), sums);
    world.check("").exits(0).has(LIBRARY, "verified");
}

#[test]
fn no_link_leads_out_of_a_root() {
    let world = World::with(&[
        demo("1.0"),
        Deb::new("other", "1")
            .file("/usr/share/other", "a")
            .file("/usr/share/gone", "b"),
    ]);
    fs::remove_file(world.in_root("/usr/share/gone")).unwrap();
    world
        .check("")
        .exits(0)
        .says("lacks 1 file of other 1 (amd64): /usr/share/gone");

    let list = world.in_root("/var/lib/dpkg/info/other:amd64.list");
    fs::rename(&list, world.path("outside")).unwrap();
    std::os::unix::fs::symlink(world.path("outside"), list).unwrap();
    world.publish(&Repository::new(&world.key, &[demo("1.0")]));
    world
        .check("")
        .exits(3)
        .finds("package-contents-unknown")
        .has("/usr/share/other", "not-packaged");
}

#[test]
fn a_file_behind_a_moved_folder_keeps_its_claim() {
    let world = World::with(&[demo("1.0").file("/opt/demo/table", "table")]);
    fs::rename(world.in_root("/opt"), world.in_root("/data")).unwrap();
    std::os::unix::fs::symlink("/data", world.in_root("/opt")).unwrap();
    world
        .check("")
        .exits(3)
        .has("/data/demo/table", "relocated");
    write(world.in_root("/data/demo/table"), "other");
    world.check("").exits(1).has("/data/demo/table", "mismatch");
}
