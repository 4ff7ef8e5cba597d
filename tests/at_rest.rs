//! A changed root does not pass, whatever its package database says.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use tar::EntryType;

use crate::support::{Deb, LIBRARY, Repository, World, demo, edit, sha256, shell, write};

const MODULE: &str = "/usr/lib/demo/module.py";
const ALIAS: &str = "/usr/lib/libdemo.so";
const LIST: &str = "/var/lib/dpkg/info/libdemo:amd64.list";
const STATUS: &str = "/var/lib/dpkg/status";

fn package() -> Deb {
    demo("1.0")
        .file(MODULE, "safe")
        .file("/usr/lib/demo/other.py", "unsafe")
        .member(EntryType::Symlink, ALIAS, "libdemo.so.1")
        .conffile("/etc/demo.conf", "setting")
}

fn world() -> World {
    World::with(&[package()])
}

fn link(world: &World, path: &str, target: &str) {
    let _ = fs::remove_file(world.in_root(path));
    symlink(target, world.in_root(path)).unwrap();
}

fn add_to_status(world: &World, stanza: &str) {
    edit(world.in_root(STATUS), |status| {
        format!("{status}{stanza}\n")
    });
}

fn unlist(world: &World, path: &str) {
    edit(world.in_root(LIST), |list| {
        list.replace(&format!("{path}\n"), "")
    });
}

#[test]
fn a_regular_member_of_another_kind_is_a_mismatch() {
    for (replacement, kind) in [
        ("ln -s other.py module.py", "symlink"),
        ("ln -s nowhere module.py", "symlink"),
        ("ln -s module.py module.py", "symlink"),
        // On the host this would lead to the signed bytes.
        (
            "printf safe > ../../../../outside; ln -s ../../../../outside module.py",
            "symlink",
        ),
        ("mkfifo module.py", "fifo"),
        ("mkdir module.py", "folder"),
    ] {
        let world = world();
        shell(
            &world.in_root("/usr/lib/demo"),
            &format!("rm module.py; {replacement}"),
        );
        let run = world.check("");
        assert_eq!(
            run.exits(1).has(MODULE, "mismatch").file(MODULE)["kind"],
            kind
        );
        unlist(&world, MODULE);
        world.check("").exits(1).has(MODULE, "mismatch");
    }
}

#[test]
fn a_link_to_the_signed_bytes_or_in_the_place_of_configuration_passes() {
    let world = world();
    write(world.in_root("/srv/kept"), "safe");
    link(&world, "/srv/step", "./kept");
    link(&world, MODULE, "../../../../../srv/step");
    link(&world, "/etc/demo.conf", "/srv/elsewhere");
    world
        .check("")
        .exits(0)
        .has("/etc/demo.conf", "configuration");
    write(world.in_root("/srv/kept"), "changed");
    world.check("").exits(1).has(MODULE, "mismatch");
}

#[test]
fn a_shipped_link_must_lead_where_its_package_says() {
    let world = world();
    link(&world, ALIAS, "/lib/libdemo.so.1");
    world.check("").exits(0);

    link(&world, ALIAS, "demo/other.py");
    let run = world.check("");
    run.exits(3)
        .has(ALIAS, "link-changed")
        .says("a link to libdemo.so.1 here, and this is a link to demo/other.py");
    assert_eq!(run.file(ALIAS)["link_target"], "demo/other.py");
    world.policy(
        "",
        "[[excuse]]\npath = \"/usr/lib/*.so\"\nwhen = [\"link-changed\"]\nreason = \"ours\"",
    );
    world.check("").exits(0);
}

#[test]
fn a_folder_may_stand_only_for_a_link_to_a_folder_and_hold_only_packaged_files() {
    let world = World::with(&[package().member(EntryType::Symlink, "/usr/lib/alias", "demo")]);
    shell(&world.in_root("/usr/lib"), "rm alias; mkdir -p alias/below");
    world.check("").exits(0);
    write(world.in_root("/usr/lib/alias/below/module.py"), "foreign");
    world
        .check("")
        .exits(3)
        .has("/usr/lib/alias", "link-changed");

    // Signed bytes that a diversion has moved there are foreign too.
    shell(
        &world.in_root("/usr/lib"),
        "mv demo/other.py alias/below/module.py",
    );
    write(
        world.in_root("/var/lib/dpkg/diversions"),
        "/usr/lib/demo/other.py\n/usr/lib/alias/below/module.py\n:\n",
    );
    world
        .check("")
        .exits(3)
        .has("/usr/lib/alias", "link-changed");

    let world = self::world();
    shell(
        &world.in_root("/usr/lib"),
        "rm libdemo.so; mkdir libdemo.so",
    );
    world.check("").exits(3).has(ALIAS, "link-changed");
}

#[test]
fn a_file_must_be_right_for_every_shipped_path_that_leads_to_it() {
    let editable = Deb::new("other", "1").conffile("/etc/other/module.py", "setting");
    let signed = Deb::new("other", "1").file("/etc/other/module.py", "another program");
    for other in [editable, signed] {
        let world = World::with(&[demo("1.0").file(MODULE, "safe"), other.clone()]);
        shell(
            &world.in_root("/usr/lib"),
            "rm -r demo; ln -s /etc/other demo",
        );
        world
            .check("")
            .exits(1)
            .has("/etc/other/module.py", "mismatch");

        let world = World::with(&[demo("1.0").file(MODULE, "safe"), other]);
        fs::remove_file(world.in_root(MODULE)).unwrap();
        write(
            world.in_root("/var/lib/dpkg/diversions"),
            format!("{MODULE}\n/etc/other/module.py\n:\n"),
        );
        world
            .check("")
            .exits(1)
            .has("/etc/other/module.py", "mismatch");
    }
}

#[test]
fn a_link_in_the_place_of_a_pinned_file_must_lead_to_the_pinned_bytes() {
    let world = world();
    write(world.in_root("/opt/kept"), "\x7fELF reviewed");
    let pin = |path: &str| {
        format!(
            "[[pin]]\nsha256 = \"{}\"\npath = \"{path}\"\nreason = \"ours\"\n",
            sha256("\x7fELF reviewed")
        )
    };
    world.policy("", &(pin("/opt/tool") + &pin("/opt/kept")));
    link(&world, "/opt/tool", "kept");
    assert!(!world.check("").exits(0).has_finding("pin-differs"));
    link(&world, "/opt/tool", LIBRARY);
    world.check("").exits(3).has("/opt/tool", "pin-differs");
    link(&world, "/opt/tool", "/etc/demo.conf");
    world
        .check("")
        .exits(0)
        .has("/opt/tool", "pin-differs")
        .finds("pin-differs");
}

#[test]
fn a_pin_does_not_accept_an_added_set_id_bit() {
    let world = world();
    write(world.in_root(LIBRARY), "\x7fELF patched");
    let pin = format!(
        "[[pin]]\nsha256 = \"{}\"\npath = \"{LIBRARY}\"\nreason = \"ours\"",
        sha256("\x7fELF patched")
    );
    world.policy("[require]\nmodes = true", &pin);
    world.check("").exits(0).has(LIBRARY, "pinned");
    fs::set_permissions(world.in_root(LIBRARY), Permissions::from_mode(0o4755)).unwrap();
    world.check("").exits(3).has(LIBRARY, "mode-changed");
}

#[test]
fn a_folder_that_became_a_link_hides_no_member() {
    let world = world();
    shell(
        &world.in_root("/usr/lib"),
        "mv demo ../../moved; echo changed > ../../moved/module.py; ln -s /moved demo",
    );
    fs::write(world.in_root(LIST), "/.\n").unwrap();
    world.check("").exits(1).has("/moved/module.py", "mismatch");

    fs::remove_dir_all(world.in_root("/moved")).unwrap();
    link(&world, "/usr/lib/demo", "/proc/self/cwd");
    world
        .check("")
        .exits(3)
        .has("/usr/lib/demo", "link-changed");
}

#[test]
fn added_set_id_bits_are_listed_and_block_on_request() {
    let world = World::with(&[Deb {
        mode: 0o2755,
        ..package()
    }]);
    let set_mode = |path: &str, mode| {
        fs::set_permissions(world.in_root(path), Permissions::from_mode(mode)).unwrap()
    };
    set_mode(MODULE, 0o2755);
    assert!(!world.check("").exits(0).has_finding("mode-changed"));
    set_mode(LIBRARY, 0o6755);
    world
        .check("")
        .exits(0)
        .has(LIBRARY, "verified")
        .says("/usr/lib/libdemo.so.1 is set-uid, and");

    world.policy("[require]\nmodes = true", "");
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "mode-changed")
        .has(MODULE, "verified");
    world.policy(
        "[require]\nmodes = true",
        "[[excuse]]\npath = \"/usr/**\"\nwhen = [\"mode-changed\"]\nreason = \"ours\"",
    );
    world.check("").exits(0).finds("mode-changed");
}

#[test]
fn missing_files_are_listed_in_full_apart_from_those_that_dpkg_leaves_out() {
    let pages: Vec<String> = (0..30)
        .map(|number| format!("/usr/share/doc/demo/page{number}"))
        .collect();
    let deb = pages
        .iter()
        .fold(package(), |deb, page| deb.file(page, "text"));
    let world = World::with(&[deb.file("/usr/share/doc/demo/copyright", "text")]);
    fs::remove_dir_all(world.in_root("/usr/share/doc")).unwrap();
    fs::remove_file(world.in_root(ALIAS)).unwrap();
    unlist(&world, ALIAS);
    let text = world.run("check --root root --from repo --offline --policy policy.toml");
    pages.iter().for_each(|page| _ = text.exits(0).says(page));

    write(
        world.in_root("/etc/dpkg/dpkg.cfg.d/slim"),
        "# smaller\npath-exclude /usr/share/doc/*\npath-include=\"/usr/share/doc/*/copyright\"\n",
    );
    write(
        world.in_root("/etc/dpkg/dpkg.cfg.d/ignored.old"),
        "path-exclude=*\n",
    );
    world.policy("[require]\nno_missing = true", "");
    let run = world.check("");
    let missing = run.exits(3).finds("missing").json["missing"]
        .as_array()
        .unwrap();
    let paths: Vec<_> = missing
        .iter()
        .map(|file| file["path"].as_str().unwrap())
        .collect();
    assert_eq!(paths, [ALIAS, "/usr/share/doc/demo/copyright"]);

    world.policy(
        "[require]\nno_missing = true",
        "[[excuse]]\npath = \"/usr/**\"\nwhen = [\"missing\"]\nreason = \"slim\"",
    );
    world.check("").exits(0);
}

#[test]
fn the_archive_says_what_a_package_ships_whatever_its_list_says() {
    let databases: [fn(&World); 5] = [
        |world| unlist(world, MODULE),
        |world| write(world.in_root(LIST), ""),
        |world| fs::remove_file(world.in_root(LIST)).unwrap(),
        |world| fs::remove_dir_all(world.in_root("/var/lib/dpkg/info")).unwrap(),
        |world| {
            fs::remove_dir_all(world.in_root("/var/lib/dpkg")).unwrap();
            write(
                world.in_root("/var/lib/dpkg/status.d/libdemo"),
                package().control(),
            );
        },
    ];
    for damage in databases {
        let world = world();
        damage(&world);
        world
            .check("")
            .exits(0)
            .has(MODULE, "verified")
            .has(LIBRARY, "verified");
        write(world.in_root(MODULE), "changed");
        world.check("").exits(1).has(MODULE, "mismatch");
    }
}

#[test]
fn a_package_with_neither_list_nor_archive_is_incomplete() {
    for list in [None, Some("/.\n/usr\n")] {
        let world = World::with(&[demo("1.0"), Deb::new("data", "1").file(MODULE, "safe")]);
        world.publish(&Repository::new(&world.key, &[demo("1.0")]));
        shell(&world.in_root("/var/lib/dpkg/info"), "rm data:*");
        list.into_iter()
            .for_each(|list| write(world.in_root("/var/lib/dpkg/info/data.list"), list));
        world
            .check("")
            .exits(3)
            .finds("package-contents-unknown")
            .says("data 1 (amd64) is installed");
    }
}

#[test]
fn a_process_is_held_to_the_archive_too() {
    let world = World::runnable(&[package()]);
    world.policy("", "[[excuse]]\npath = \"/**\"\nreason = \"ours\"");
    write(world.in_root(LIBRARY), "\x7fELF implant");
    unlist(&world, LIBRARY);
    let subject = world.start("code usr/lib/libdemo.so.1 data usr/lib/demo/module.py");
    world
        .check_process(&subject, "")
        .exits(1)
        .has(LIBRARY, "mismatch");
    fs::remove_dir_all(world.in_root("/var/lib/dpkg/info")).unwrap();
    world
        .check_process(&subject, "")
        .exits(1)
        .has(LIBRARY, "mismatch")
        .has("libc.so.6", "verified");
}

#[test]
fn a_claim_without_evidence_never_outranks_a_signed_contradiction() {
    let lenient = "[[excuse]]\npath = \"/**\"\nwhen = [\"*\"]\nreason = \"lenient\"";
    for state in ["installed", "half-installed", "config-files"] {
        for is_still_listed in [true, false] {
            let world = world();
            world.policy("", lenient);
            write(world.in_root(MODULE), "changed");
            write(
                world.in_root("/var/lib/dpkg/info/rival.list"),
                format!("{MODULE}\n"),
            );
            add_to_status(
                &world,
                &format!(
                    "Package: rival\nStatus: install ok {state}\nVersion: 1\nArchitecture: all\nConffiles:\n {MODULE} 0\n"
                ),
            );
            if !is_still_listed {
                unlist(&world, MODULE);
            }
            world.check("").exits(1).has(MODULE, "mismatch");
        }
    }
}

#[test]
fn no_state_of_the_package_itself_lets_a_changed_file_through() {
    for state in ["half-installed", "config-files", "not-installed"] {
        for is_still_listed in [true, false] {
            let world = World::with(&[
                package(),
                Deb::new("other", "1").file("/usr/bin/other", "other"),
            ]);
            write(world.in_root(MODULE), "changed");
            edit(world.in_root(STATUS), |status| {
                status.replacen(
                    "ok installed\nConffiles:\n",
                    &format!("ok {state}\nConffiles:\n {MODULE} 0\n"),
                    1,
                )
            });
            if !is_still_listed {
                unlist(&world, MODULE);
            }
            let run = world.check("");
            match state {
                "not-installed" => run.exits(3).finds("collection-incomplete"),
                _ => run.exits(3).has(MODULE, "version-unknown"),
            };
        }
    }
}

#[test]
fn a_diversion_lets_nothing_else_take_a_members_place() {
    let divert = |world: &World, from: &str, to: &str| {
        let table = world.in_root("/var/lib/dpkg/diversions");
        write(
            &table,
            format!(
                "{}{from}\n{to}\n:\n",
                fs::read_to_string(&table).unwrap_or_default()
            ),
        );
        fs::rename(world.in_root(from), world.in_root(to)).unwrap();
    };
    let world = world();
    divert(&world, MODULE, "/usr/lib/demo/module.py.orig");
    write(world.in_root(MODULE), "changed");
    assert_eq!(
        world
            .check("")
            .exits(3)
            .has(MODULE, "not-packaged")
            .file(MODULE)["blocking"],
        true
    );
    link(&world, MODULE, "other.py");
    world.check("").exits(3).has(MODULE, "link-changed");
    divert(&world, "/usr/lib/demo/other.py", MODULE);
    world.check("").exits(3).has(MODULE, "not-packaged");

    let world = self::world();
    divert(&world, "/usr/lib/demo/other.py", MODULE);
    world.check("").exits(1).has(MODULE, "mismatch");
}

#[test]
fn a_maintainer_script_is_code_whatever_its_mode_or_kind() {
    for name in ["libdemo:amd64.prerm", "libdemo.postinst", "stranger.config"] {
        let (world, path) = (world(), format!("/var/lib/dpkg/info/{name}"));
        write(world.in_root(&path), "#!/bin/sh\n");
        assert_eq!(world.check("").exits(3).file(&path)["blocking"], true);
        link(&world, &path, "/etc/demo.conf");
        assert_eq!(world.check("").exits(3).file(&path)["blocking"], true);
    }
}

#[test]
fn diff_shows_a_changed_link_and_mode() {
    let world = world();
    world.check("-o before").exits(0);
    link(&world, ALIAS, "demo/other.py");
    fs::set_permissions(world.in_root(MODULE), Permissions::from_mode(0o4755)).unwrap();
    world.check("-o after").exits(3);
    world
        .run("diff before after --exit-code --policy policy.toml")
        .exits(1)
        .says("demo/other.py")
        .says("4755");
}
