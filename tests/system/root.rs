//! What only root can set up. Every process here is the test's own.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{BundleFolder, LIBRARY, Run, Subject, World, demo, shell, write};

#[test]
#[ignore = "needs root"]
fn ones_own_process_is_read_without_root() {
    let world = World::runnable(&[demo("1.0")]);
    let check = |subject: &Subject| {
        Run::of(&mut world.unprivileged(&format!("check --pid {} --sysroot root --from repo --offline --policy policy.toml --format json -o run.bundle --force", subject.pid())))
    };
    world.unprivileged("");
    let subject = Subject::start(
        world
            .server(&["low", "usr/lib/libdemo.so.1", "memfd", "name", "bytes"])
            .uid(65534)
            .gid(65534),
    );
    check(&subject)
        .exits(3)
        .has(LIBRARY, "verified")
        .has("libc.so.6", "verified")
        .has("memfd:name", "memory-file");
    let observation = BundleFolder(world.path("run.bundle"))
        .json("observation.json")
        .to_string();
    assert!(
        observation.contains("\"read_via\":\"path\"")
            && observation.contains("\"descriptor\"")
            && !observation.contains("map-files")
    );

    write(world.in_root(LIBRARY), "\x7fELF demo 1.0");
    assert!(
        check(&subject)
            .has(LIBRARY, "replaced-on-disk")
            .file(LIBRARY)["sha256"]
            .is_null()
    );
}

#[test]
#[ignore = "needs root"]
fn a_chroot_is_read_through_its_own_root() {
    let world = World::runnable(&[demo("1.0")]);
    // On the host, this link would lead to the host's database.
    fs::rename(world.in_root("/var/lib/dpkg"), world.in_root("/database")).unwrap();
    std::os::unix::fs::symlink("/database", world.in_root("/var/lib/dpkg")).unwrap();
    // The kernel's shared memory goes by this name too.
    write(world.in_root("/dev/zero"), "a real file");
    let steps = ["chroot", "root", "code", LIBRARY, "code", "/dev/zero"];
    let subject = Subject::start(
        Command::new(Subject::program())
            .args(steps)
            .current_dir(world.path("")),
    );
    fs::remove_file(world.in_root("/dev/zero")).unwrap();
    let run = world.run(&format!(
        "check --pid {} --from repo --offline --policy policy.toml --format json",
        subject.pid()
    ));
    assert_eq!(
        run.has(LIBRARY, "verified")
            .has("/dev/zero", "replaced-on-disk")
            .file(LIBRARY)["path"],
        LIBRARY
    );
    // What it mapped before it entered the root belongs to the host.
    assert_eq!(
        run.json["subject"]["roots"][run.file("/subject")["root"].as_u64().unwrap() as usize]["kind"],
        "host"
    );
}

#[test]
#[ignore = "needs root"]
fn a_write_over_a_lower_layer_gives_no_false_pass() {
    let world = World::runnable(&[
        demo("1.0"),
        crate::support::Deb::new("tables", "1").file("/usr/share/table", "table"),
    ]);
    write(world.in_root(LIBRARY), "\x7fELF evil 1.0");
    write(world.in_root("/usr/share/table"), "cable");
    let script = "mkdir layers merged; mount -t tmpfs none layers; mkdir layers/upper layers/work
        mount -t overlay none -o lowerdir=root,upperdir=layers/upper,workdir=layers/work merged
        cd merged; mkdir old; pivot_root . old
        exec /lib/ld.so --library-path /lib /opt/app/server code /usr/lib/libdemo.so.1 data /usr/share/table";
    let subject = Subject::start(
        Command::new("unshare")
            .args(["--mount", "sh", "-ec", script])
            .current_dir(world.path("")),
    );
    let check = || {
        world.run(&format!(
            "check --pid {} --from repo --offline --policy policy.toml --format json",
            subject.pid()
        ))
    };
    assert_eq!(
        check()
            .has(LIBRARY, "mismatch")
            .has("libc.so.6", "verified")
            .file("libc.so.6")["path"],
        "/usr/lib/libc.so.6"
    );

    std::thread::sleep(std::time::Duration::from_millis(50));
    fs::write(
        format!("/proc/{}/root{LIBRARY}", subject.pid()),
        "\x7fELF demo 1.0",
    )
    .unwrap();
    fs::write(
        format!("/proc/{}/root/usr/share/table", subject.pid()),
        "table",
    )
    .unwrap();
    let run = check();
    run.exits(1).has(LIBRARY, "mismatch");
    fs::write(
        format!("/proc/{}/root/usr/lib/libc.so.6", subject.pid()),
        fs::read(world.in_root("/usr/lib/libc.so.6")).unwrap(),
    )
    .unwrap();
    // Its code is equal, but its data may have come from other bytes.
    check().has("libc.so.6", "unreadable");
    assert_ne!(run.file("/table")["status"], "verified");
}

#[test]
#[ignore = "needs root"]
fn a_whole_pid_namespace_is_observed_while_processes_come_and_go() {
    let world = World::new();
    let script = format!(
        "sh -c 'sleep 0 & exec sleep 60' & (while :; do /bin/true; done) & sleep 0.3
         DISTPROOF_HOME=home '{}' observe --all -o observation.json; :",
        env!("CARGO_BIN_EXE_distproof")
    );
    write(world.path("script"), script);
    shell(
        &world.path(""),
        "unshare --pid --fork --mount-proc sh -e script",
    );
    let observation = BundleFolder(world.path("")).json("observation.json");
    let skipped = observation["skipped"].to_string();
    assert!(
        skipped.contains("zombie") && skipped.contains("collector"),
        "{skipped}"
    );
    assert!(observation["processes"].as_array().unwrap().len() >= 3);
    let libraries = observation["files"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["path"].as_str().unwrap().ends_with("/libc.so.6"));
    assert_eq!(
        libraries.filter(|file| file["memory"] == "equal").count(),
        1
    );
}

#[test]
#[ignore = "needs root"]
fn a_kernel_thread_is_an_error() {
    // A stand-in for /proc, with the text that a kernel thread has there.
    let world = World::new();
    write(
        world.path("proc/2/status"),
        "Name:\tkthreadd\nTgid:\t2\nPPid:\t0\nUid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t0\n",
    );
    write(
        world.path("proc/2/stat"),
        "2 (kthreadd) S 0 0 0 0 -1 2129984 0 0 0 0 0 0 0 0 20 0 1 0 3 0 0",
    );
    let script = format!(
        "mount --bind proc /proc; '{}' check --pid 2 --offline",
        env!("CARGO_BIN_EXE_distproof")
    );
    Run::of(
        Command::new("unshare")
            .args(["--mount", "sh", "-ec", &script])
            .current_dir(world.path("")),
    )
    .exits(2)
    .says("is a kernel thread");
}
