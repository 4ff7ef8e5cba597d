//! Reading live processes, as whoever runs the tests.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::{
    BundleFolder, Deb, LIBRARY, Repository, Run, Subject, World, demo, sha256, shell, write,
};

/// Whether `map_files` opens, which decides what can be known of a deleted file.
fn is_privileged() -> bool {
    fs::read_dir("/proc/self/map_files")
        .unwrap()
        .take(1)
        .any(|entry| fs::File::open(entry.unwrap().path()).is_ok())
}

#[test]
fn the_observation_has_the_identity_and_no_argument_bytes() {
    let world = World::runnable(&[demo("1.0")]);
    let subject = world.start("ignore hunter2 low usr/lib/libdemo.so.1");
    let run = world.run(&format!(
        "observe --pid {0} --pid {0} --sysroot root -o observation.json",
        subject.pid()
    ));
    let text = fs::read_to_string(world.path("observation.json")).unwrap();
    assert_eq!(run.exits(0).stdout, format!("sha256:{}\n", sha256(&text)));
    assert!(!text.contains("hunter2"));

    let observation: serde_json::Value = serde_json::from_str(&text).unwrap();
    let [process] = &observation["processes"].as_array().unwrap()[..] else {
        panic!("{text}")
    };
    let proc = |name: &str| fs::read(format!("/proc/{}/{name}", subject.pid())).unwrap();
    assert_eq!(process["arguments_sha256"], sha256(proc("cmdline")));
    assert_eq!(
        process["start_time"].to_string(),
        String::from_utf8(proc("stat"))
            .unwrap()
            .split(' ')
            .nth(21)
            .unwrap()
    );
    assert_eq!(
        process["boot_id"],
        fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap()
            .trim()
    );
    assert_eq!(
        observation["collector"]["sha256"],
        sha256(fs::read(env!("CARGO_BIN_EXE_distproof")).unwrap())
    );
    let library = observation["files"]
        .as_array()
        .unwrap()
        .iter()
        .find(|file| file["size"] == 13)
        .unwrap();
    assert_eq!(
        library["inode"],
        fs::metadata(world.in_root(LIBRARY)).unwrap().ino()
    );
    assert_eq!(
        library["read_via"],
        if is_privileged() { "map-files" } else { "path" }
    );

    // The hints travel with the observation.
    drop(subject);
    fs::remove_dir_all(world.path("root")).unwrap();
    world
        .run("retain observation.json --from repo --offline -o run.bundle")
        .exits(0);
    world.replay("").exits(3).has(LIBRARY, "verified");
}

#[test]
fn odd_names_keep_their_bytes_and_stay_text() {
    let world = World::runnable(&[]);
    let names: [&[u8]; 6] = [
        b"a b",
        b"new\nline",
        b"new\\012line",
        b"esc\x1b[2J\xc2\x9b",
        b"bad\xff",
        b"x (deleted)",
    ];
    let mut steps = vec![OsStr::new("name"), OsStr::new("a) Z 1\n)")];
    for name in names {
        write(world.path("root").join(OsStr::from_bytes(name)), name);
        steps.extend([OsStr::new("code"), OsStr::from_bytes(name)]);
    }
    let run = world.check_process(&Subject::start(&mut world.server(&steps)), "-o run.bundle");
    for (name, shown) in names.iter().zip([
        "/a b",
        "/new\nline",
        "/new\\012line",
        "/esc\x1b[2J\u{9b}",
        "/bad\\xff",
        "/x (deleted)",
    ]) {
        assert_eq!(
            run.has(shown, "not-packaged").file(shown)["sha256"],
            sha256(name)
        );
    }
    assert!(
        run.file("/bad\\xff")["path_hex"]
            .as_str()
            .unwrap()
            .ends_with("626164ff")
    );
    let text = world.run("replay run.bundle");
    text.says("new\\nline");
    assert!(
        ![&run.stdout, &text.stdout]
            .iter()
            .any(|output| output.contains(['\x1b', '\u{9b}']))
    );
}

#[test]
fn memory_is_not_taken_for_files() {
    let world = World::runnable(&[demo("1.0")]);
    let steps = [
        "anonymous",
        "shared",
        "sysv",
        "zero",
        "memfd",
        LIBRARY,
        "\x7fELF demo 1.0",
    ];
    let run = world.check_process(&Subject::start(&mut world.server(&steps)), "");
    run.exits(3)
        .has("/memfd:/usr/lib/libdemo.so.1", "memory-file")
        .says("2 regions, 128 KiB");
    assert_eq!(run.files().len(), 4);
}

#[test]
fn data_is_listed_and_required_only_if_a_package_owns_it() {
    let world = World::runnable(&[Deb::new("tables", "1").file("/usr/share/table", "table")]);
    world.policy("", "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"");
    write(world.in_root("/usr/lib/locale/locale-archive"), "made here");
    let steps = "data usr/share/table data usr/lib/locale/locale-archive";
    let run = world.check_process(&world.start(steps), "");
    assert_eq!(
        run.exits(0)
            .has("locale-archive", "generated")
            .file("/table")["code"],
        false
    );
    write(world.in_root("/usr/share/table"), "other");
    world
        .check_process(&world.start(steps), "")
        .exits(1)
        .has("/table", "mismatch");
}

#[test]
fn an_upgrade_does_not_contradict_the_file_that_is_still_mapped() {
    let versioned =
        |version: &str| demo(version).file(&format!("/usr/lib/libnamed.so.{version}"), version);
    let world = World::runnable(&[versioned("1.0")]);
    let subject = world.start("code usr/lib/libdemo.so.1 code usr/lib/libnamed.so.1.0");
    world.install(&versioned("2.0"));
    world.publish(&Repository::new(&world.key, &[versioned("2.0")]));
    world
        .check_process(&subject, "")
        .exits(3)
        .has(LIBRARY, "replaced-on-disk")
        .has("libnamed.so.1.0", "replaced-on-disk");

    world.publish(&Repository::new(
        &world.key,
        &[versioned("1.0"), versioned("2.0")],
    ));
    let run = world.check_process(&subject, "");
    let state = if is_privileged() {
        "verified"
    } else {
        "replaced-on-disk"
    };
    run.has(LIBRARY, state).has("libnamed.so.1.0", state);
    assert_eq!(
        run.file(LIBRARY)["package"]["version"],
        if is_privileged() { "1.0" } else { "2.0" }
    );
}

#[test]
fn the_genuine_file_put_back_does_not_speak_for_the_mapped_one() {
    let world = World::runnable(&[demo("1.0")]);
    write(world.in_root(LIBRARY), "\x7fELF implant");
    let subject = world.start("code usr/lib/libdemo.so.1");
    write(world.in_root(LIBRARY), "\x7fELF demo 1.0");
    world
        .check_process(&subject, "")
        .exits(3)
        .has(LIBRARY, "replaced-on-disk");
}

#[test]
fn a_write_in_place_is_noted() {
    let world = World::runnable(&[demo("1.0")]);
    let subject = world.start("code usr/lib/libdemo.so.1");
    assert!(
        !world
            .check_process(&subject, "")
            .has_finding("changed-since-start")
    );
    std::thread::sleep(std::time::Duration::from_millis(50));
    fs::write(world.in_root(LIBRARY), "\x7fELF demo 1.0").unwrap();
    world
        .check_process(&subject, "")
        .finds("changed-since-start");
}

#[test]
fn code_that_differs_in_memory_is_never_verified_or_pinned() {
    let world = World::runnable(&[demo("1.0")]);
    world.policy(
        "",
        &format!(
            "[[pin]]\nsha256 = \"{}\"\npath = \"**\"\nreason = \"ours\"",
            sha256("\x7fELF demo 1.0")
        ),
    );
    for (step, state) in [
        ("patch", "mismatch"),
        ("trap", "breakpoint"),
        ("rewrite", "writable-code"),
    ] {
        let subject = world.start(&format!("code usr/lib/libdemo.so.1 {step}"));
        let run = world.check_process(&subject, "");
        // Under Yama, only root reads the memory of a process that is not its own child.
        if run.file("libc.so.6")["memory"] == "not-compared" {
            assert!(!is_privileged());
            run.says("could not be compared");
        } else {
            run.has(LIBRARY, state).says("offset 0x4");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn relocations_in_code_are_no_alarm() {
    let scratch = tempfile::tempdir().unwrap();
    write(
        scratch.path().join("text.c"),
        "int value; __asm__(\".text; .quad value\");",
    );
    shell(
        scratch.path(),
        "cc -shared -nostdlib -Wl,-z,notext -o text.so text.c",
    );
    let world = World::runnable(&[Deb::new("text", "1").file(
        "/usr/lib/text.so",
        fs::read(scratch.path().join("text.so")).unwrap(),
    )]);
    let run = world.check_process(&world.start("dlopen usr/lib/text.so"), "");
    assert_eq!(
        run.has("text.so", "verified").file("text.so")["memory"],
        "not-compared"
    );
}

#[test]
fn a_process_is_read_after_its_main_thread_has_exited() {
    let world = World::runnable(&[]);
    let subject = world.start("thread");
    subject.until_zombie();
    let run = world.check_process(&subject, "");
    assert_eq!(
        run.has("libc.so.6", "verified").json["subject"]["processes"][0]["pid"],
        subject.pid()
    );
}

#[test]
fn several_processes_share_files_and_get_their_own_outcomes() {
    let world = World::runnable(&[demo("1.0")]);
    world.policy("", "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"");
    write(world.in_root(LIBRARY), "changed");
    let (good, bad) = (world.start(""), world.start("code usr/lib/libdemo.so.1"));
    let run = world.check_process(&good, &format!("--pid {} -o run.bundle", bad.pid()));
    let processes = &run.exits(1).json["subject"]["processes"];
    assert_eq!(
        (&processes[0]["outcome"], &processes[1]["outcome"]),
        (&"pass".into(), &"fail".into())
    );
    assert_eq!(
        BundleFolder(world.path("run.bundle")).json("observation.json")["files"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
}

#[test]
fn a_zombie_and_a_process_that_has_gone_are_errors() {
    let world = World::new();
    let mut subject = Subject::start(&mut Command::new(Subject::program()));
    let check = format!("check --pid {} --offline -o run.bundle", subject.pid());
    subject.0.kill().unwrap();
    subject.until_zombie();
    world.run(&check).exits(2).says("is a zombie");
    subject.0.wait().unwrap();
    world
        .run(&check)
        .exits(2)
        .says("does not exist")
        .says("next:");
    assert!(!world.path("run.bundle").exists());
}

#[test]
fn a_denied_read_is_an_error() {
    let world = World::new();
    let subject = Subject::start(Command::new(Subject::program()).arg("private"));
    Run::of(&mut world.unprivileged(&format!("check --pid {} --offline", subject.pid())))
        .exits(2)
        .says("permission denied")
        .says("Run as root");
}
