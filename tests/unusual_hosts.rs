//! Observing on a host that filters system calls, or whose mounts come and go.

use crate::calls::{CHECK, world};
use crate::support::{Run, Subject, World, sha256};

/// Runs distproof under a filter that a step of the job installs.
fn filtered(world: &World, step: &str, arguments: &str) -> Run {
    let arguments = format!(
        "{step} exec {} {arguments}",
        env!("CARGO_BIN_EXE_distproof")
    );
    Run::of(&mut world.command_of(world.path("job"), &arguments))
}

#[test]
fn a_refused_filter_is_an_error_that_recommends_snapshots() {
    let world = world("");
    for step in ["refuse-seccomp", "trap-seccomp"] {
        let observe = |capture: &str| {
            filtered(
                &world,
                step,
                &format!("observe -o seen.json --force --capture {capture} -- /bin/mkdir {step}"),
            )
        };
        for capture in ["trace", "notify"] {
            observe(capture).exits(2).says("--capture snapshot");
            assert!(!world.path(step).exists());
        }
        observe("snapshot").exits(0);
    }
}

#[test]
fn a_listener_around_the_tracer_is_a_loss() {
    let inner = format!(
        "{} check --offline --capture trace -- /bin/true",
        env!("CARGO_BIN_EXE_distproof")
    );
    World::new()
        .run(&format!(
            "observe -o outer.json --capture notify -- {inner}"
        ))
        .says("another seccomp listener");
}

#[test]
fn a_missing_openat2_is_named_and_the_own_root_needs_none() {
    let world = world("");
    for step in ["lack-openat2", "refuse-openat2"] {
        filtered(&world, step, "check --root root --offline")
            .exits(2)
            .says("openat2")
            .says("Linux 5.6");
        let run = filtered(
            &world,
            step,
            "check --offline --format json -- ./job code foreign",
        );
        assert_eq!(
            run.has("/foreign", "not-packaged").file("/foreign")["memory"],
            "equal"
        );
    }
}

/// Runs a script in a mount namespace of its own, where `distproof` is a command.
fn with_mounts(world: &World, script: &str) -> Run {
    let script = format!(
        "distproof() {{ '{}' \"$@\"; }}; {script}",
        env!("CARGO_BIN_EXE_distproof")
    );
    let mut command = world.command_of("/usr/bin/unshare", "-m sh -ec");
    Run::of(
        command
            .arg(script)
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"),
    )
}

#[test]
#[ignore = "needs root"]
fn no_capture_holds_a_file_that_the_job_has_let_go() {
    let world = world("");
    for capture in ["trace", "notify", "snapshot"] {
        for letting_go in ["unmap", "read-only unmap", "cover"] {
            let steps = format!("code mount/foreign sleep 300 {letting_go} umount mount");
            let mount = "mkdir -p mount; mount -t tmpfs none mount; cp foreign mount";
            let run = with_mounts(
                &world,
                &format!("{mount}; distproof {CHECK} --capture {capture} -- ./job {steps}"),
            );
            assert!(
                !run.has("mount/foreign", "not-packaged")
                    .has_finding("command-failed"),
                "{}",
                run.stderr
            );
        }
    }
}

#[test]
#[ignore = "needs root, a loop device and btrfs-progs"]
fn files_with_one_inode_number_in_two_btrfs_subvolumes_stay_apart() {
    let world = world("");
    let make = "truncate -s 128M disk; mkfs.btrfs -q disk >&2
        mkdir mount; mount -o loop disk mount; cd mount
        for name in a b; do
            btrfs -q subvolume create $name; printf 'bytes of %s' $name > $name/lib
        done
        test $(stat -c %i a/lib) = $(stat -c %i b/lib)";
    with_mounts(&world, make).exits(0);
    let has_both = |run: &Run| {
        for bytes in ["bytes of a", "bytes of b"] {
            let is_it = |file: &serde_json::Value| {
                file["sha256"] == sha256(bytes) && file["memory"] == "equal"
            };
            assert!(
                run.files().iter().any(is_it),
                "{bytes}: {}{}",
                run.stdout,
                run.stderr
            );
        }
    };
    let under_one_name = "code mount/a/lib bind mount/b mount/a code mount/a/lib";
    for steps in [
        "code mount/a/lib code mount/b/lib",
        "data mount/a/lib swap code mount/b/lib swap execute",
        under_one_name,
    ] {
        for (capture, pause) in [("trace", 0), ("notify", 0), ("snapshot", 500)] {
            let check =
                format!("distproof {CHECK} --capture {capture} -- ./job {steps} sleep {pause}");
            has_both(&with_mounts(
                &world,
                &format!("mount -o loop disk mount; {check}"),
            ));
        }
    }
    let mut command = world.command_of("/usr/bin/unshare", "-m sh -ec");
    let script = format!("mount -o loop disk mount; exec ./job {under_one_name} rest");
    has_both(&world.check_process(
        &Subject::start(command.arg(script).env("PATH", "/usr/bin:/bin")),
        "",
    ));
}
