//! What is recorded about a process beside its files, and what a policy can require of that.

use std::fs;

use crate::support::{LIBRARY, Run, World, demo, sha256, shell, write};

const OURS: &str = "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"\n";

#[test]
fn the_launch_record_has_digests_and_no_secret() {
    let world = World::for_jobs(&[]);
    write(world.path("prompt"), "do it");
    write(world.path("tree/b/odd\\name"), "1");
    write(world.path("tree/b-a"), "2");
    let script = "echo built > made; echo more >> prompt # hunter2";
    let flags = "--label ticket=a=b --input prompt --input tree --output made --output never";
    let mut command = world.command(&format!(
        "check --offline --format json -o run.bundle {flags} -- /bin/sh -c"
    ));
    let run = Run::of(
        command
            .arg(script)
            .env("TOKEN", "hunter2")
            .env("LD_PRELOAD", world.path("plugin.so")),
    );
    run.exits(3)
        .finds("input-changed")
        .finds("output-missing")
        .finds("loader-variable")
        .has("plugin.so", "not-packaged");
    let launch = &run.json["subject"]["launch"];
    assert_eq!(
        launch["arguments_sha256"],
        sha256(format!("/bin/sh\0-c\0{script}\0"))
    );
    assert_eq!(
        launch["working_folder"].as_str(),
        world
            .path("")
            .to_str()
            .map(|path| path.trim_end_matches('/'))
    );
    assert_eq!(launch["inputs"][0]["before"]["sha256"], sha256("do it"));
    assert_eq!(launch["outputs"][0]["after"]["sha256"], sha256("built\n"));
    assert!(launch["outputs"][0]["before"].is_null());
    let listing = shell(
        &world.path("tree"),
        "find . -type f -printf '%P\\0' | LC_ALL=C sort -z | xargs -0 sha256sum",
    );
    assert_eq!(launch["inputs"][1]["after"]["sha256"], sha256(listing));
    assert_eq!(run.json["labels"]["ticket"], "a=b");
    assert_eq!(launch["attempt_id"].as_str().unwrap().len(), 36);
    let observation = fs::read_to_string(world.path("run.bundle/observation.json")).unwrap();
    assert!(!observation.contains("hunter2") && !run.stdout.contains("hunter2"));
    world
        .run("replay run.bundle")
        .says("Supplied label: ticket=a=b")
        .says("made: sha256:");
}

#[test]
fn a_process_is_held_against_its_launchers_record() {
    let world = World::runnable(&[]);
    world.policy("", OURS);
    let subject = world.start("");
    let read = |name: &str| fs::read(format!("/proc/{}/{name}", subject.pid())).unwrap();
    let start_time = String::from_utf8(read("stat"))
        .unwrap()
        .split(' ')
        .nth(21)
        .unwrap()
        .to_owned();
    let uid = rustix::process::getuid().as_raw();
    let record = format!(
        "--expect-exe root/lib/ld.so --expect-user {uid} --expect-start-time {start_time} --expect-args-digest {}",
        sha256(read("cmdline"))
    );
    world.check_process(&subject, &record).exits(0);
    let other_arguments = format!("--expect-args-digest {}", sha256("other"));
    for wrong in [
        "--expect-exe /bin/sh",
        "--expect-user someone",
        "--expect-start-time 1",
        &other_arguments,
    ] {
        world
            .check_process(&subject, &format!("{wrong} -o run.bundle --force"))
            .exits(1)
            .finds("unexpected-process");
        world
            .replay("")
            .exits(1)
            .says("not the one that was expected");
    }
    world
        .run(&format!(
            "observe --pid {} --expect-start-time 1 -o seen.json",
            subject.pid()
        ))
        .exits(1);
}

#[test]
fn a_policy_can_require_files_comparison_and_no_anonymous_code() {
    let world = World::for_jobs(&[demo("1.0")]);
    let require = |top: &str| world.policy(top, OURS);
    require("[[expect]]\npath = \"**/libdemo.so.*\"");
    world
        .job("", "")
        .exits(3)
        .finds("expected-not-observed")
        .says("**/libdemo.so.*");
    world.job("", &format!("code root{LIBRARY}")).exits(0);

    require("[require]\nmemory_compared = true\nno_anonymous_code = true\nwhole_run = true");
    world.job("", "").exits(0);
    for steps in ["anonymous unmap", "sysv", "data /dev/zero execute unmap"] {
        world.job("", steps).exits(3).finds("anonymous-code");
    }
    world
        .check("")
        .exits(3)
        .finds("memory-not-compared")
        .finds("anonymous-code")
        .finds("whole-run-required");
}

#[test]
fn a_policy_can_require_custody_and_a_known_collector() {
    let world = World::for_jobs(&[]);
    let run = world.job("", "");
    let subject = &run.exits(0).json["subject"];
    assert_eq!(subject["custody"]["subject_could_replace_report"], true);
    assert_eq!(subject["custody"]["subject_could_replace_collector"], true);
    let own = sha256(fs::read(env!("CARGO_BIN_EXE_distproof")).unwrap());
    assert_eq!(subject["collector"]["sha256"], own);

    let under = |requirement: String| {
        world.policy(&format!("[require]\n{requirement}"), OURS);
        world.job("", "")
    };
    under("custody = true".into())
        .exits(3)
        .finds("custody-open");
    under(format!("collector_sha256 = [\"{own}\"]")).exits(0);
    under(format!("collector_sha256 = [\"{}\"]", sha256("")))
        .exits(3)
        .finds("collector-not-approved");
    under(format!("collector_commit = [\"{:040}\"]", 0))
        .exits(3)
        .finds("collector-not-approved");
    under("collector_commit = [\"abc123\"]".into())
        .exits(2)
        .says("full hash");
}
