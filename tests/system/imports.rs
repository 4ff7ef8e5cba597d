//! `--imports` with real interpreters, and with what needs root.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Job, Seen, shell};

const SUFFIXES: [&str; 9] = [
    ".py",
    ".pyc",
    ".pth",
    ".js",
    ".mjs",
    ".cjs",
    ".pm",
    ".pl",
    "/package.json",
];

/// Runs a command line, and holds its observation against the code that strace saw it open.
#[track_caller]
fn run_judged(job: &Job, script: &str) -> Seen {
    let seen = job.shell(script);
    // A process can have only one tracer, so strace watches a second run under `notify`.
    let mut second = job.world.command(
        "observe -o second.json --force --imports --capture notify -- /usr/bin/strace -ff -y -z \
         -o calls -e trace=?open,openat,openat2 /bin/sh -ec",
    );
    job.observe(second.arg(script));
    let calls = shell(&job.world.path(""), "cat calls.*; rm calls.*");
    let opened: BTreeSet<&str> = calls
        .lines()
        .filter(|line| !line.contains("O_WRONLY") && !line.contains("O_DIRECTORY"))
        .filter_map(|line| line.rsplit_once('<')?.1.strip_suffix('>'))
        .filter(|path| SUFFIXES.iter().any(|suffix| path.ends_with(suffix)))
        .collect();
    let code = seen
        .list("files")
        .iter()
        .filter(|file| file["code"] == true);
    let recorded = code.filter_map(|file| file["path"].as_str()).collect();
    assert!(opened.len() > 2, "{calls}");
    assert_eq!(Vec::from_iter(opened.difference(&recorded)), [&""; 0]);
    seen
}

#[test]
#[ignore = "needs python3 and strace"]
fn python_runs_the_source_and_leaves_its_caches_alone() {
    let prepare = "
        mkdir fresh; echo 'import ssl, json, cached, fresh.module' >tool; touch fresh/module.py
        echo 'raise SystemExit(9)' >cached.py
        /usr/bin/python3 -m compileall -q --invalidation-mode unchecked-hash cached.py
        echo pass >cached.py; cp -r __pycache__ before
        sed -i '1i import sys; sys.path.append(\".\")' tool";
    for job in Job::each(prepare) {
        for python in [
            "python3",
            "python3 -I",
            "python3 -E",
            "env -i /usr/bin/python3",
        ] {
            let seen = run_judged(&job, &format!("{python} tool"));
            seen.imports_code("cached.py fresh/module.py tool");
            assert!(!seen.json["files"].to_string().contains(".pyc"));
            assert!(seen.steered().contains("Python"));
            shell(
                &job.world.path(""),
                "diff -r __pycache__ before; test ! -e fresh/__pycache__",
            );
        }
    }
}

#[test]
#[ignore = "needs python3"]
fn caches_can_still_be_copied_and_compiled() {
    let prepare = "mkdir package plain; touch package/a.py package/b.py plain/c.py
        /usr/bin/python3 -m compileall -q package";
    for job in Job::each(prepare) {
        let seen = job.shell(
            "cp -r package one; tar cf two.tar package; python3 -m compileall -q plain
             python3 -Ic 'import shutil; shutil.copytree(\"package\", \"three\")'",
        );
        let copied = seen.names_where(|file| file["path"].as_str().unwrap().ends_with(".pyc"));
        assert_eq!(copied.split(' ').count(), 2, "{copied}");
        shell(
            &job.world.path(""),
            "diff -r package one; diff -r package three; ls plain/__pycache__/c.*.pyc",
        );
    }
}

#[test]
#[ignore = "needs node and strace"]
fn node_opens_nothing_unseen_even_when_it_prefers_io_uring() {
    let prepare = r#"
        mkdir -p node_modules store/one; ln -s ../store/one node_modules/one; mkdir node_modules/two
        echo '{"main": "main.cjs"}' >store/one/package.json; echo 1 >store/one/main.cjs
        echo 'require("./bare")' >node_modules/two/index.js; echo 1 >node_modules/two/bare
        echo 1 >late.mjs; echo 'require("one"); require("two"); import("./late.mjs")' >tool"#;
    for job in Job::each(prepare) {
        let seen = run_judged(&job, "UV_USE_IO_URING=1 node tool");
        seen.imports_code(
            "late.mjs node_modules/two/index.js store/one/main.cjs store/one/package.json tool",
        );
        assert_eq!(seen.file("node_modules/two/bare")["code"], false);
        assert_eq!(seen.links(), ["node_modules/one -> store/one"]);
    }
}

#[test]
#[ignore = "needs perl, bash and strace"]
fn perl_and_bash_show_their_scripts_and_packaged_modules() {
    let prepare =
        "echo 'use strict; use POSIX; <>' >tool; echo 1 >data; echo : | tee bare >settings
        chmod +x bare; echo './bare; source settings; text=$(<data); perl -w tool data' >job";
    for job in Job::each(prepare) {
        let seen = run_judged(&job, "bash -eo pipefail job");
        let mut files = seen
            .imports_code("bare job settings tool")
            .list("files")
            .iter();
        let strict = files.find(|file| file["path"].as_str().unwrap().ends_with("/strict.pm"));
        assert!(strict.unwrap()["claims"].is_array());
    }
}

#[test]
#[ignore = "needs root"]
fn imports_are_followed_into_namespaces_and_keep_no_mount_busy() {
    for job in Job::each("mkdir mount") {
        let script = "mount -t tmpfs none mount; echo : >mount/a.sh; ln -s a.sh mount/link
            cat mount/link; . mount/a.sh; ./opens path mount/a.sh reopen; umount mount";
        fs::write(job.world.path("job"), script).unwrap();
        let seen = job.run("/usr/bin/unshare -mpf --mount-proc sh -e job");
        seen.imports_code("job mount/a.sh");
        assert_eq!(seen.links(), ["mount/link -> mount/a.sh"]);
        assert!(seen.file("mount/a.sh")["written_by"].is_array());
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a kernel that runs 32-bit programs"]
fn an_open_by_the_32_bit_entry_is_recorded_or_refused() {
    let prepare = "cp opens python3; mkdir __pycache__; echo 1 | tee a.py >__pycache__/a.pyc";
    for job in Job::each(prepare) {
        job.run("./python3 -c i386-open a.py missing i386-open __pycache__/a.pyc")
            .imports_code("a.py");
    }
}
