//! Patterns relative to a launch, and advice that fits the cause.

use std::fs;

use crate::support::{LIBRARY, World, sha256, write};

const SERVER: &str = "[[excuse]]\npath = \"./root/opt/app/server\"\nreason = \"ours\"";

#[test]
fn a_relative_pattern_matches_only_below_the_working_folder() {
    let world = World::for_jobs(&[]);
    for path in ["build/tool", "elsewhere/build/tool", "pinned"] {
        write(world.path(path), path);
    }
    let rules = format!(
        "{SERVER}\n[[excuse]]\npath = \"./build/**\"\nreason = \"built\"\n[[expect]]\npath = \"./build/*\"\n\
         [[pin]]\npath = \"./pinned\"\nsha256 = \"{}\"\nreason = \"read\"",
        sha256("pinned")
    );
    world.policy("", &rules);
    world
        .job("", "code build/tool code pinned")
        .exits(0)
        .has("/pinned", "pinned");
    world
        .job("", "code elsewhere/build/tool")
        .exits(3)
        .finds("not-packaged")
        .finds("expected-not-observed");

    // A root at rest has no working folder.
    world.policy("", "[[excuse]]\npath = \"./**\"\nreason = \"ours\"");
    world
        .check("")
        .exits(3)
        .has("/opt/app/server", "not-packaged");
    for (rule, words) in [
        ("paths = [\"./a\"]", "absolute"),
        (
            "[[expect]]\npath = \"./../a\"",
            "outside the working folder",
        ),
    ] {
        world.policy("", rule);
        world.check("").exits(2).says(words);
    }
}

#[test]
fn an_excuse_that_reaches_a_system_folder_gets_a_warning() {
    let world = World::new();
    world.policy("", "[[excuse]]\npath = \"**/build/**\"\nreason = \"built\"");
    write(world.in_root("/srv/build/tool"), "\x7fELF");
    assert!(
        !world
            .check("")
            .exits(0)
            .has_finding("excuse-in-system-folder")
    );
    write(world.in_root("/usr/lib/modules/build/tool"), "\x7fELF");
    world
        .check("")
        .exits(0)
        .finds("excuse-in-system-folder")
        .says("covers 1 file in a system folder");
    world
        .run("policy check policy.toml")
        .exits(0)
        .says("also matches in system folders");
}

#[test]
fn a_file_that_differs_from_the_pin_for_its_path_is_not_to_be_pinned_again() {
    let world = World::new();
    write(world.in_root("/opt/a[1]"), "\x7fELF changed");
    let pin = |path: &str| {
        format!(
            "[[pin]]\npath = '{path}'\nsha256 = \"{}\"\nreason = \"read\"\n",
            sha256("reviewed")
        )
    };
    for path in ["/opt/a[1]", r"/opt/a\[1\]", "/opt/a[[]1[]]"] {
        world.policy("", &pin(path));
        let run = world.check("-o run.bundle --force");
        assert!(
            !run.exits(3)
                .has("/opt/a[1]", "pin-differs")
                .says(&sha256("reviewed"))
                .stdout
                .contains("[[pin]]")
        );
    }
    assert!(
        !world
            .run("policy init run.bundle")
            .exits(0)
            .stdout
            .contains(&sha256("\x7fELF changed"))
    );

    world.policy("", &pin("/opt/*"));
    world.check("").exits(3).has("/opt/a[1]", "not-packaged");
    world.policy(
        "",
        &format!(
            "{}[[excuse]]\npath = \"/opt/**\"\nreason = \"ours\"",
            pin("/opt/a[1]")
        ),
    );
    world.check("").exits(0).finds("pin-differs");
}

#[test]
fn offline_is_blamed_only_where_an_index_lists_the_version() {
    let world = World::new();
    fs::remove_dir_all(world.path("repo/pool")).unwrap();
    let run = world.check("-o run.bundle");
    assert!(
        !run.exits(3)
            .has(LIBRARY, "version-not-available")
            .says("Drop --offline")
            .stdout
            .contains("--archive")
    );
    world
        .run("replay run.bundle --policy policy.toml")
        .says("next: Drop --offline");
    fs::remove_dir_all(world.path("repo/dists")).unwrap();
    assert!(!world.check("").exits(3).stdout.contains("Drop --offline"));
}
