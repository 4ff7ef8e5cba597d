//! Launches that need root, or Debian's compilers and interpreters.

use std::fs;

use crate::support::{LIBRARY, Run, World, demo, sha256, shell, write};

const BOTH: [&str; 2] = ["--capture trace", "--capture notify"];

#[test]
#[ignore = "needs root"]
fn an_unprivileged_subject_cannot_replace_evidence_in_roots_folders() {
    let world = World::for_jobs(&[]);
    world.policy(
        "[require]\ncustody = true",
        "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"",
    );
    let copy = format!("cp '{}' distproof", env!("CARGO_BIN_EXE_distproof"));
    shell(
        &world.path(""),
        &format!(
            "{copy}; chmod 755 .; mkdir -p safe open/inner; chmod 777 open; ln -s ../safe open/link"
        ),
    );
    let run = |flags: &str| {
        let arguments = world.job_arguments(&format!("--user nobody --force {flags}"), "");
        Run::of(&mut world.command_of(world.path("distproof"), &arguments))
    };
    for capture in BOTH {
        let safe = run(&format!("{capture} -o safe/run.tar"));
        assert_eq!(
            safe.exits(0).json["subject"]["custody"]["subject_uids"],
            serde_json::json!([65534])
        );
        assert_eq!(safe.json["subject"]["launch"]["operator"]["uid"], 0);
    }
    for flags in [
        "-o open/run.tar",
        "-o open/inner/run.tar",
        "-o open/link/run.tar",
        "-o safe/run.tar --report json=open/v",
    ] {
        let open = run(flags);
        let custody = &open
            .exits(3)
            .finds("custody-open")
            .says("/open (mode 777)")
            .json["subject"]["custody"];
        assert_eq!(custody["subject_could_replace_collector"], false);
    }
    shell(&world.path(""), "chown nobody distproof");
    let replaceable = run("-o safe/run.tar");
    let custody = &replaceable.exits(3).json["subject"]["custody"];
    assert_eq!(custody["subject_could_replace_collector"], true);
}

#[test]
#[ignore = "needs root"]
fn under_a_root_collector_set_uid_works_and_nothing_stays_busy() {
    let world = World::for_jobs(&[]);
    shell(
        &world.path(""),
        "chmod 755 .; cp /usr/bin/id id; chmod 4755 id; mkdir mount",
    );
    for capture in BOTH {
        world
            .run(&format!(
                "observe -o seen.json --force {capture} --user nobody -- ./id"
            ))
            .exits(0)
            .says("euid=0");
        let script = "for n in 1 2 3; do mount -t tmpfs none mount; cp /bin/true mount; \
            mount/true; umount mount; done";
        let mut command = world.command(&format!(
            "observe -o seen.json --force {capture} -- /usr/bin/unshare -m sh -ec"
        ));
        Run::of(command.arg(script).env("PATH", "/usr/bin:/bin")).exits(0);
    }
}

#[test]
#[ignore = "needs root"]
fn on_overlayfs_writing_the_genuine_bytes_hides_nothing() {
    let world = World::for_jobs(&[demo("1.0")]);
    fs::rename(world.in_root(LIBRARY), world.path("genuine")).unwrap();
    write(world.in_root(LIBRARY), "\x7fELF evil 1.0");
    let job = world.job_arguments("", "");
    let (check, job) = job.split_once(" -- ").unwrap();
    let library = format!("root{LIBRARY}");
    // The second job opens the lower file, and maps it only after the write.
    let scripts = [
        format!("{job} code {library} write {library} \"$(cat genuine)\""),
        format!("{job} stale {library} \"$(cat genuine)\""),
    ];
    for (number, script) in scripts.iter().enumerate() {
        let mount = format!(
            "mkdir upper{number} work{number}; mount -t overlay none -o \
             lowerdir=root,upperdir=upper{number},workdir=work{number} root"
        );
        let mut command = world.command_of("/usr/bin/unshare", "-m sh -ec");
        command.arg(format!(
            "{mount}; {} {check} -- {script}",
            env!("CARGO_BIN_EXE_distproof")
        ));
        Run::of(command.env("PATH", "/usr/bin:/bin")).exits(1);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs gcc-multilib"]
fn a_32_bit_program_is_seen_through_both_of_its_mmap_calls() {
    let world = World::new();
    let source = "#include <fcntl.h>\n#include <sys/mman.h>\n#include <unistd.h>\nint main(void) \
        {\n\
        munmap(mmap(0, 4096, 5, MAP_PRIVATE, open(\"new\", O_RDONLY), 0), 4096);\n\
        long old[] = {0, 4096, 5, MAP_PRIVATE, open(\"old\", O_RDONLY), 0};\n\
        return munmap((void *)syscall(90, old), 4096);\n}";
    write(world.path("narrow.c"), source);
    shell(
        &world.path(""),
        "cc -m32 -o narrow narrow.c; printf new > new; printf old > old",
    );
    for capture in BOTH {
        let run = world.run(&format!(
            "check --offline --format json {capture} -- ./narrow"
        ));
        assert_eq!(run.file("/ld-linux.so.2")["memory"], "equal");
        for name in ["new", "old"] {
            assert_eq!(run.file(&format!("/{name}"))["sha256"], sha256(name));
            assert_eq!(run.file(&format!("/{name}"))["memory"], "equal");
        }
    }
}

#[test]
#[ignore = "needs gcc's sanitizers and gdb"]
fn sanitizers_and_debuggers_end_under_trace_and_work_under_notify() {
    let world = World::new();
    shell(
        &world.path(""),
        "echo 'int main(void) { return 0; }' > clean.c; cc -fsanitize=address -o clean clean.c",
    );
    for command in [
        "./clean",
        "/usr/bin/gdb -batch -return-child-result -ex run /bin/true",
    ] {
        let observe = |capture: &str| {
            world.run(&format!(
                "observe -o seen.json --force {capture} -- {command}"
            ))
        };
        observe(BOTH[0]).exits(4).says("--capture notify");
        observe(BOTH[1]).exits(0);
    }
    let debugged =
        "check --offline --format json --capture notify -- /usr/bin/gdb -batch -ex run /bin/true";
    let run = world.run(debugged);
    assert_eq!(run.finds("tracer-present").json["summary"]["mismatch"], 0);
}

#[test]
#[ignore = "needs python3, nodejs, a Java runtime and gcc-multilib"]
fn runtimes_and_text_relocations_raise_no_alarm_in_memory() {
    let world = World::new();
    write(
        world.path("relocated.c"),
        "int value; int get(void) { return value; }",
    );
    write(
        world.path("user.c"),
        "int get(void); int main(void) { return get(); }",
    );
    let narrow = if cfg!(target_arch = "x86_64") {
        "-m32"
    } else {
        ""
    };
    shell(
        &world.path(""),
        &format!(
            "cc {narrow} -fno-pic -shared -Wl,-z,notext -o relocated.so relocated.c; cc {narrow} \
             -o user user.c ./relocated.so"
        ),
    );
    let script = "python3 -c 'import ssl, sqlite3, ctypes'; node -e 'for (let i = 0; i < 1e7; \
        i++) Math.sqrt(i)'; java -version; ./user";
    for capture in BOTH {
        let mut command = world.command(&format!(
            "check --offline --format json {capture} -- /bin/sh -ec"
        ));
        let run = Run::of(command.arg(script).env(
            "PATH",
            format!("/usr/bin:{}", std::env::var("PATH").unwrap()),
        ));
        assert!(
            !run.says("java, ")
                .says("python")
                .has_finding("command-failed"),
            "{}",
            run.stderr
        );
        let unequal = run
            .files()
            .iter()
            .filter(|file| file["code"] == true && file["memory"] != "equal");
        assert_eq!(unequal.collect::<Vec<_>>(), [run.file("relocated.so")]);
        assert_eq!(run.file("relocated.so")["memory"], "not-compared");
    }
}

#[test]
#[ignore = "needs script from util-linux"]
fn the_command_has_the_terminal() {
    let world = World::new();
    for capture in BOTH {
        let inner = "set -m; test -t 0 && echo terminal >/dev/tty; sleep 5 & kill -TSTP $!; sleep \
            0.2; jobs; kill -KILL $!; wait";
        write(world.path("inner"), inner);
        let check = format!(
            "{} check --offline {capture} -- bash inner",
            env!("CARGO_BIN_EXE_distproof")
        );
        let mut command = world.command_of("/usr/bin/script", "-q /dev/null -c");
        Run::of(command.arg(check).env("PATH", "/usr/bin:/bin"))
            .says("terminal")
            .says("Stopped")
            .says("exited with status 0");
    }
}
