//! Launching a command: what is captured, and that watching changes nothing for the job.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{LIBRARY, Run, World, demo, sha256, shell, write};

const BOTH: [&str; 2] = ["--capture trace", "--capture notify"];
const DEMO: &str = "root/usr/lib/libdemo.so.1";

fn world() -> World {
    World::for_jobs(&[demo("1.0")])
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let pause = || std::thread::sleep(Duration::from_millis(5));
    assert!(
        (0..4000).any(|_| holds() || (pause(), false).1),
        "never: {what}"
    );
}

#[test]
fn a_passing_job_exits_0_and_a_failing_one_4_and_replay_agrees() {
    let world = world();
    for capture in BOTH {
        let run = world.job(capture, &format!("code {DEMO}"));
        run.exits(0)
            .has("/libc.so.6", "verified")
            .has("/ld.so", "verified")
            .has(LIBRARY, "verified");
        assert!(
            run.files().iter().all(|file| file["memory"] == "equal"),
            "{}",
            run.stdout
        );
        assert_eq!(run.files().len(), 4);
        run.says("races the collector")
            .says("daemon that was already running");

        let run = world.job(&format!("{capture} -o run.bundle --force"), "exit 7");
        assert_eq!(
            run.exits(4).finds("command-failed").json["subject"]["launch"]["exit_code"],
            7
        );
        world.replay("").exits(4);
        assert_eq!(
            world.job(capture, "abort").exits(4).json["subject"]["launch"]["signal"],
            15
        );
        world
            .job(capture, "code policy.toml exit 7")
            .exits(3)
            .finds("command-failed");
    }
    world
        .run("observe -o failed.json -- /bin/false")
        .exits(4)
        .says("exited with status 1");
}

#[test]
fn a_library_that_is_closed_at_once_is_seen_100_times_in_100() {
    let world = world();
    shell(
        &world.path(""),
        "for n in $(seq 100); do cp plugin.so plugin$n.so; done",
    );
    let step = |n: usize| format!("{} ./plugin{n}.so ", ["blink", "thread"][n % 2]);
    for capture in BOTH {
        let run = world.job(capture, &(1..=100).map(step).collect::<String>());
        for n in 1..=100 {
            let file = run.exits(3).file(&format!("/plugin{n}.so"));
            assert_eq!(
                file["sha256"],
                sha256(fs::read(world.path("plugin.so")).unwrap())
            );
            assert_eq!(
                (&file["code"], &file["memory"]),
                (&true.into(), &"equal".into())
            );
        }
    }
}

#[test]
fn mappings_that_leave_no_trace_are_seen_with_and_without_root() {
    let world = world();
    for (capture, privileged) in [
        (BOTH[0], true),
        (BOTH[1], true),
        (BOTH[0], false),
        (BOTH[1], false),
    ] {
        for name in ["brief", "late", "implied", "orphan"] {
            write(world.path(name), name);
        }
        let steps = "code brief remove brief unmap  data late execute unmap  memfd \
            unmap  anonymous unmap \
                     daemon code orphan unmap  personality data implied unmap";
        let arguments = world.job_arguments(&format!("{capture} --label by=test"), steps);
        let run = Run::of(&mut if privileged {
            world.command(&arguments)
        } else {
            world.unprivileged(&arguments)
        });
        run.exits(3)
            .has("/memfd:jit", "memory-file")
            .says("Anonymous executable memory");
        for name in ["brief", "late", "implied", "orphan"] {
            let file = run.has(name, "not-packaged").file(name);
            assert_eq!(
                (&file["sha256"], &file["code"]),
                (&sha256(name).into(), &true.into()),
                "{name}"
            );
        }
        assert!(
            !run.has_finding("collection-incomplete") && !run.has_finding("processes-survived"),
            "{}",
            run.stdout
        );
        let _ = fs::remove_dir_all(world.path("home"));
    }
}

#[test]
fn what_the_kernel_maps_is_seen_for_scripts_and_static_programs() {
    let world = world();
    write(world.path("static.c"), "int main(void) { return 0; }");
    write(world.path("script"), "#!/bin/sh\n./static; ./static\n");
    shell(
        &world.path(""),
        "cc -static -o static static.c && chmod +x script",
    );
    for capture in BOTH {
        let run = world.run(&format!(
            "check --offline --format json {capture} -- ./script"
        ));
        assert_eq!(
            run.file("/script")["sha256"],
            sha256(fs::read(world.path("script")).unwrap())
        );
        assert_eq!(run.file("/script")["blocking"], true);
        run.exits(3)
            .has("/static", "not-packaged")
            .says("scripts and imported modules that");
        assert!(
            run.files()
                .iter()
                .any(|file| file["path"].as_str().unwrap().contains("/ld-"))
        );
        let processes = run.json["subject"]["processes"].as_array().unwrap();
        let is_static = |process: &&serde_json::Value| {
            process["executable"].as_str().unwrap().ends_with("/static")
        };
        assert_eq!(
            processes.iter().filter(is_static).count(),
            2,
            "{processes:?}"
        );
        assert_eq!(processes[1]["parent"], processes[0]["pid"]);
        assert_eq!(processes[0]["pid"], run.json["subject"]["launch"]["pid"]);
        let by_way_of = |name: &str| {
            world.run(&format!(
                "check --offline --format json {capture} -- {name}/script"
            ))
        };
        by_way_of("/proc/self/cwd").has("/script", "not-packaged");
        by_way_of("/proc/./self/cwd").finds("collection-incomplete");
    }
}

#[test]
fn a_changed_library_fails_however_it_is_hidden() {
    let world = world();
    for capture in BOTH {
        let hidden = |steps: &str| {
            world.install(&demo("1.0"));
            fs::copy(world.path(DEMO), world.path("genuine")).unwrap();
            let run = world.job(capture, &steps.replace("LIB", DEMO));
            run.exits(1);
            run
        };
        hidden("write LIB evil code LIB unmap rename genuine LIB").finds("file-mismatch");
        hidden("code LIB unmap write LIB evil code LIB unmap").finds("file-mismatch");
        hidden("code LIB write LIB evil").finds("file-mismatch");
        hidden("swap LIB").finds("file-mismatch");
        hidden("code LIB patch patch").finds("memory-mismatch");
        for end in ["", "unmap", "cover", "exec root/lib/ld.so --version"] {
            hidden(&format!("code LIB scribble protect {end}"))
                .finds("memory-mismatch")
                .says("offset 0x4");
        }
    }
    world
        .job(BOTH[0], &format!("code {DEMO} scribble protect abort"))
        .exits(1)
        .finds("memory-mismatch");
}

#[test]
fn data_that_keeps_changing_is_listed_and_blocks_only_if_it_is_packaged() {
    let world = world();
    write(world.path("table"), "0000");
    let rounds: String = (0..20)
        .map(|n| format!("write table {n} data table unmap "))
        .collect();
    let run = world.job("", &rounds);
    let entries: Vec<_> = run
        .exits(0)
        .files()
        .iter()
        .filter(|file| file["path"].as_str().unwrap().ends_with("table"))
        .collect();
    assert_eq!(entries.len(), 4, "three hashes and the rest");
    assert_eq!(entries[3]["reason"], "changing");
    world
        .job("", "shared table")
        .exits(0)
        .has("table", "changing");
    world
        .job("", &format!("shared {DEMO}"))
        .exits(3)
        .has(LIBRARY, "changing");
}

#[test]
fn a_job_that_upgrades_a_package_is_held_to_each_version_in_turn() {
    let mut world = world();
    world.install(&demo("2.0"));
    shell(
        &world.path(""),
        "cp -r root/var next-var && cp root/usr/lib/libdemo.so.1 next",
    );
    world.install(&demo("1.0"));
    world.repository.debs.push(demo("2.0"));
    world.publish(&world.repository);
    let upgrade = format!("rename next {DEMO} rename root/var old-var rename next-var root/var");
    let run = world.job("", &format!("code {DEMO} unmap {upgrade} code {DEMO}"));
    let versions = run
        .exits(0)
        .files()
        .iter()
        .filter(|file| file["package"]["name"] == "libdemo");
    let versions: Vec<_> = versions
        .map(|file| file["package"]["version"].as_str().unwrap())
        .collect();
    assert_eq!(versions, ["1.0", "2.0"]);
}

#[test]
fn under_trace_no_call_fails_for_a_signal() {
    let world = world();
    world.policy("", "[[excuse]]\npath = \"/**\"\nreason = \"ours\"");
    world.job("", "storm ./plugin.so").exits(0);
    if cfg!(target_arch = "x86_64") {
        for step in ["epoll", "punctual", "pour"] {
            world.job("", step).exits(0);
        }
    }
}

#[test]
fn a_job_that_traces_is_told_of_notify_and_works_there() {
    let world = world();
    world
        .job("", "traceme")
        .exits(4)
        .finds("tracing-refused")
        .says("--capture notify");
    world.job("--capture notify", "traceme").exits(0);
    let inner = format!(
        "{} observe -o inner.json -- /bin/true",
        env!("CARGO_BIN_EXE_distproof")
    );
    world
        .run(&format!("observe -o outer.json -- {inner}"))
        .exits(4)
        .says("--capture trace is refused here");
    assert!(!world.path("inner.json").exists());
}

#[test]
fn a_process_that_cannot_be_read_is_a_loss() {
    let world = world();
    let arguments = world.job_arguments("", &format!("private code {DEMO}"));
    Run::of(&mut world.unprivileged(&arguments))
        .exits(3)
        .finds("collection-incomplete")
        .says("permission denied");
}

#[test]
fn snapshots_see_what_lasts_and_say_what_they_miss() {
    let world = world();
    let steps = format!("code {DEMO} sleep 1000");
    world
        .job("--capture snapshot", &steps)
        .exits(0)
        .has(LIBRARY, "verified")
        .says("between snapshots");
    world.policy("[require]\nwhole_run = true", "");
    world
        .job("--capture snapshot", "sleep 50")
        .exits(3)
        .finds("whole-run-required");
}

#[test]
fn survivors_keep_working_and_leave_the_verdict_incomplete() {
    let world = world();
    for capture in ["trace", "notify", "snapshot"] {
        let script = format!(
            "(until [ -e {capture}.go ]; do /bin/sleep 0.1; done; /bin/cp plugin.so \
             {capture}.done) >&- 2>&- &"
        );
        let mut command = world.command(&format!(
            "check --offline --format json --capture {capture} -- /bin/sh -c"
        ));
        let run = Run::of(command.arg(script));
        write(world.path(&format!("{capture}.go")), "");
        run.exits(3).finds("processes-survived");
        assert!(
            !run.json["subject"]["launch"]["survivors"]
                .as_array()
                .unwrap()
                .is_empty()
        );
        eventually("the survivor ran a program", || {
            world.path(&format!("{capture}.done")).exists()
        });
    }
}

/// Starts a shell that has printed its pid.
fn start(world: &World, capture: &str, script: &str) -> (Child, BufReader<impl Read + use<>>, Pid) {
    let mut command = world.command(&format!("check --offline {capture} -- /bin/sh -c"));
    let mut child = command
        .arg(script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut line).unwrap();
    (
        child,
        output,
        Pid::from_raw(line.trim().parse().unwrap()).unwrap(),
    )
}

#[test]
fn pipes_job_control_and_signals_work() {
    let world = world();
    for capture in BOTH {
        let script = "trap 'echo told; exit 9' TERM; echo $$; read line; echo got $line; while :; \
            do /bin/sleep 0.05; done";
        let (mut check, mut output, job) = start(&world, capture, script);
        let is_stopped = || {
            let stat = fs::read_to_string(format!("/proc/{}/stat", job.as_raw_pid())).unwrap();
            stat.contains(") T ") || stat.contains(") t ")
        };
        kill_process(job, Signal::STOP).unwrap();
        eventually("the job stopped", is_stopped);
        writeln!(check.stdin.as_mut().unwrap(), "this").unwrap();
        std::thread::sleep(Duration::from_millis(100));
        assert!(is_stopped());
        kill_process(job, Signal::CONT).unwrap();
        let mut text = String::new();
        output.read_line(&mut text).unwrap();
        kill_process(Pid::from_child(&check), Signal::TERM).unwrap();
        output.read_to_string(&mut text).unwrap();
        assert!(
            text.starts_with("got this\ntold\n") && text.contains("exited with status 9"),
            "{text}"
        );
        check.wait().unwrap();
    }
}

#[test]
fn a_signal_to_the_whole_group_reaches_the_job_once() {
    let world = world();
    let mut command =
        world.command("check --offline --verbose -- root/lib/ld.so root/opt/app/server count");
    let mut check = command
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut output, mut text) = (BufReader::new(check.stdout.take().unwrap()), String::new());
    output.read_line(&mut text).unwrap();
    rustix::process::kill_process_group(Pid::from_child(&check), Signal::INT).unwrap();
    output.read_to_string(&mut text).unwrap();
    assert!(
        text.contains("interrupted 1 time") && text.contains("exited with status 0"),
        "{text}"
    );
    check.wait().unwrap();
}

#[test]
fn a_lease_is_not_broken() {
    let world = world();
    write(world.path("leased"), "bytes");
    world
        .job("", "lease leased")
        .exits(0)
        .has("/leased", "unreadable");
}

#[test]
fn a_job_outlives_a_collector_that_is_killed() {
    let world = world();
    for capture in BOTH {
        let (mut check, mut output, _) =
            start(&world, capture, "echo $$; read line; /bin/echo still $line");
        let mut input = check.stdin.take().unwrap();
        check.kill().unwrap();
        check.wait().unwrap();
        writeln!(input, "here").unwrap();
        let mut text = String::new();
        output.read_to_string(&mut text).unwrap();
        assert_eq!(text, "still here\n");
    }
}

#[test]
fn the_command_gets_no_descriptor_and_no_machine_readable_output() {
    let world = world();
    let unwatched = Run::of(&mut world.command_of("/bin/ls", "/proc/self/fd")).stdout;
    for capture in ["trace", "notify", "snapshot"] {
        let run = world.run(&format!(
            "check --offline --format json --capture {capture} -- /bin/ls /proc/self/fd"
        ));
        assert!(
            run.exits(3).json.is_object() && run.stderr.starts_with(&unwatched),
            "{}",
            run.stderr
        );
        assert!(!run.stderr[unwatched.len()..].starts_with(|next: char| next.is_ascii_digit()));
        world
            .run(&format!("check --capture {capture} -- ./absent"))
            .exits(2)
            .says("cannot run ./absent");
    }
}

#[test]
fn a_command_that_no_snapshot_caught_is_told_how_to_be_watched() {
    let world = world();
    world
        .run("observe --capture snapshot -o seen.json -- /bin/true")
        .exits(0);
    // Whether a snapshot catches so short a command is chance, so the miss is made certain.
    let mut seen: serde_json::Value =
        serde_json::from_slice(&std::fs::read(world.path("seen.json")).unwrap()).unwrap();
    for list in ["processes", "files", "packages"] {
        seen[list] = serde_json::json!([]);
    }
    write(world.path("seen.json"), seen.to_string());
    world.run("retain seen.json --offline -o run.bundle");
    world
        .run("replay run.bundle")
        .exits(3)
        .says("No snapshot caught a file");
}

#[test]
fn a_mistake_is_refused_before_the_command_runs() {
    let world = world();
    for (flags, words) in [
        ("--policy absent.toml", "absent.toml"),
        ("--from absent", "absent"),
        ("--input absent", "does not exist"),
        ("--label a=1 --label a=2", "given twice"),
        ("--report json=absent/file", "absent"),
        ("--capture poll", "trace, notify or snapshot"),
        ("--user no-such-user", "user"),
        ("--expect-user root", "cannot be used with"),
    ] {
        world
            .run(&format!("check {flags} -- /bin/mkdir ran"))
            .exits(2)
            .says(words);
        assert!(!world.path("ran").exists(), "{flags}");
    }
}
