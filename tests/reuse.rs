//! `check --reuse`: what is a hit, what is a miss, and what a hit gives back.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::json;

use crate::support::{CAPTURES, Project, Run, flipped, own, sha256, write};

/// Checks, and says whether the earlier run was reused.
#[track_caller]
fn is_reused(project: &Project, flags: &str, script: &str) -> (bool, Run) {
    let before = project.runs();
    let run = project.check(&format!("--reuse {flags}"), script);
    let is_hit = project.runs() == before;
    assert_eq!(
        is_hit,
        run.stderr.contains("Reused the run"),
        "{}",
        run.stderr
    );
    (is_hit, run)
}

#[track_caller]
fn hit(project: &Project, flags: &str, script: &str) -> Run {
    let (is_hit, run) = is_reused(project, flags, script);
    assert!(is_hit, "{script}: {}", run.stderr);
    run
}

#[track_caller]
fn miss(project: &Project, flags: &str, script: &str) -> Run {
    let (is_hit, run) = is_reused(project, flags, script);
    assert!(!is_hit, "{script}: {}", run.stderr);
    run
}

#[test]
fn a_hit_gives_back_the_outputs_and_both_streams_and_nothing_else() {
    let script = r"mkdir -p out/deep/empty; cat in >out/deep/file; chmod 751 out/deep/file; ln -sf deep/file out/link
        cp in single; echo more >aside; printf 'said\033[1m'; printf warned >&2";
    let listing = "find out single -printf '%p %y %m %l\\n' | sort; cat out/link single";
    for capture in CAPTURES {
        let (project, flags) = (
            Project::new(),
            format!("--capture {capture} --output out --output single"),
        );
        project.write("in", "input");
        miss(&project, &flags, script)
            .exits(0)
            .says("no run with these arguments");
        let made = project.shell(listing);
        hit(&project, &flags, script).exits(0);
        project.shell("rm -r out single aside");
        let run = hit(&project, &flags, script);
        assert!(
            run.stdout.starts_with("said\x1b[1mPASS") && run.stderr.contains("warned"),
            "{}",
            run.stdout
        );
        run.says("not restored").says("aside");
        assert_eq!(
            (project.shell(listing), project.shell("ls -A")),
            (made, "in\nout\nsingle".to_owned())
        );
    }
}

#[test]
fn any_change_to_what_the_run_used_is_a_miss_that_names_it() {
    let setting = "mkdir folder bin; echo a >folder/a; echo 1 >one; echo 1 >two; ln -s one link; ln -s gone dangling
        printf '#!/bin/sh\\n' >bin/tool; chmod +x bin/tool; ln -s /bin/sh shell; printf '#!./shell\\n' >script; chmod +x script
        head -c 2000000 /dev/zero >large";
    for (script, change, words) in [
        (
            "cat one",
            "touch -r one time; echo 2 >one; touch -r time one",
            "./one has changed",
        ),
        ("cat one || :", "rm one", "./one is gone"),
        ("test -x one || :", "chmod +x one", "another mode"),
        ("test one -nt two || :", "echo 2 >two", "./two has changed"),
        ("test -s large", "echo >>large", "./large has changed"),
        ("cat absent || :", "touch absent", "./absent exists now"),
        (
            "test -e no/such/file || :",
            "mkdir -p no/such; touch no/such/file",
            "no/such/file exists now",
        ),
        ("cat dangling || :", "touch gone", "exists now"),
        (
            "cat dangling || :",
            "ln -sf one dangling",
            "./dangling has changed",
        ),
        (
            "mkdir own; cat own/../new/file || :; rmdir own",
            "mkdir new; touch new/file",
            "./new/file exists now",
        ),
        (
            "ln -s $PWD/folder $TMPDIR/own; cat $TMPDIR/own/new/file || :",
            "mkdir folder/new; touch folder/new/file",
            "./folder/new/file exists now",
        ),
        (
            "cat dangling/file || :",
            "mkdir gone; touch gone/file",
            "./gone/file exists now",
        ),
        ("cat folder/../one", "rm -r folder", "./folder is gone"),
        ("test -d one/ || :", "rm one; mkdir one", "./one exists now"),
        (
            "test -w folder",
            "chmod 500 folder",
            "./folder has another mode",
        ),
        ("echo a >folder/a", "rm -r folder", "./folder is gone"),
        ("(echo a >new/file) || :", "mkdir new", "./new exists now"),
        ("unlink absent || :", "touch absent", "./absent exists now"),
        ("cat link", "ln -sf two link", "./link has changed"),
        ("echo folder/*", "touch folder/b", "./folder/b is new"),
        ("cd folder; ls", "rm folder/a", "./folder/a is gone"),
        ("bin/tool", "echo : >>bin/tool", "./bin/tool has changed"),
        ("./script", "ln -sf /bin/true shell", "./shell has changed"),
        (
            "PATH=$PWD/bin:$PATH; uname",
            "cp bin/tool bin/uname",
            "./bin/uname exists now",
        ),
        (
            "cp one /dev/null; exec 3<two; cat /dev/fd/3",
            "echo 2 >two",
            "./two has changed",
        ),
        (
            "ln one other; cat other; rm other",
            "echo 2 >one",
            "./one has changed",
        ),
        (
            "mv one other; cat other; mv other one",
            "echo 2 >one",
            "./one has changed",
        ),
        (
            "ln -s one own; cat own; rm own; ln -s two own; cat own; rm own",
            "echo 2 >two",
            "./two has changed",
        ),
        (
            "rmdir folder 2>&1 || cat folder/a",
            "echo 2 >folder/a",
            "./folder/a has changed",
        ),
    ] {
        let project = Project::new();
        project.shell(setting);
        miss(&project, "", script).exits(0);
        project.shell("touch unrelated; touch bin/tool");
        hit(&project, "", script);
        project.shell(change);
        miss(&project, "", script).says(words);
    }
}

#[test]
fn a_run_that_changes_what_it_reads_is_never_taken_for_the_next() {
    for (flags, script) in [
        ("", "n=$(cat state); echo $n$n >state"),
        ("--output state", "n=$(cat state); echo $n$n >state"),
        ("--output state", "echo more >>state"),
        ("--output state", "test -e state; echo more >>state"),
        ("--output fresh", "echo more >>fresh"),
        ("", "echo more >>state; cat state"),
        ("--output state", "sed -i s/1/11/ state"),
        ("", "ls; touch made$(ls | wc -l)"),
    ] {
        let project = Project::new();
        project.write("state", "1\n");
        for _ in 0..3 {
            miss(&project, flags, script).exits(0);
        }
    }
}

#[test]
fn the_key_has_the_inputs_the_named_variables_and_standard_input() {
    let project = Project::new();
    project.write("declared/file", "1");
    let check = |named: &str, unnamed: &str, input: Stdio| {
        let mut command = project.launch("--reuse --input declared --env NAMED", "cat");
        let output = command
            .env("NAMED", named)
            .env("UNNAMED", unnamed)
            .stdin(input)
            .output()
            .unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let file = || Stdio::from(fs::File::open(project.path("declared/file")).unwrap());
    check("a", "a", Stdio::null());
    assert!(check("a", "b", Stdio::null()).contains("Reused"));
    assert!(check("secret-word", "a", Stdio::null()).contains("the variable NAMED differs"));
    assert!(check("secret-word", "a", file()).contains("standard input differs"));
    assert!(check("secret-word", "a", file()).contains("Reused"));
    project.write("declared/other", "2");
    assert!(check("secret-word", "a", file()).contains("the input declared differs"));
    for _ in 0..2 {
        assert!(
            check("a", "a", Stdio::piped()).contains("not kept for reuse: it read from a pipe")
        );
    }
    assert_eq!(project.shell("grep -rl secret-word ../home || :"), "");
}

#[test]
fn only_a_success_that_passed_is_kept_and_a_hit_is_judged_anew() {
    let project = Project::new();
    for _ in 0..2 {
        miss(&project, "", "exit 1").exits(4).says("not kept");
    }
    miss(&project, "", ":").exits(0);
    project.world.policy("", "");
    hit(&project, "--format json", ":")
        .exits(3)
        .finds("run-reused");
    for _ in 0..2 {
        miss(&project, "", "true").exits(3);
    }
}

#[test]
fn restoring_never_leaves_the_declared_paths_and_never_undoes_an_edit() {
    let (project, flags) = (Project::new(), "--output out --output single");
    let script = "mkdir -p out/deep; echo made >out/deep/file; echo made >single";
    project.write("out/own", "mine");
    miss(&project, flags, script).exits(0);
    project.write("../victim/file", "untouched");
    project.shell("rm -r out/deep single");
    symlink("../../victim", project.path("out/deep")).unwrap();
    symlink("../victim/file", project.path("single")).unwrap();
    hit(&project, flags, script);
    assert_eq!(
        ["../victim/file", "out/deep/file", "single"].map(|name| project.read(name)),
        ["untouched", "made\n", "made\n"]
    );

    project.write("out/own", "edited");
    miss(&project, flags, script).says("./out/own has changed");
    project.write("out/new", "mine too");
    miss(&project, flags, script).says("lies among the outputs");
    assert_eq!(
        ["out/own", "out/new"].map(|name| project.read(name)),
        ["edited", "mine too"]
    );
}

#[test]
fn an_edited_output_is_replaced_only_if_the_command_would_surely_replace_it() {
    for (script, edit, is_spared) in [
        (
            "mkdir -p out; echo made >out/file",
            "echo mine >out/file",
            false,
        ),
        (
            "mkdir -p out; echo made >out/file",
            "echo mine >out/file; chmod 444 out/file",
            true,
        ),
        (
            "mkdir -p out; test -e out/file || echo made >out/file",
            "echo mine >out/file",
            true,
        ),
        (
            "test -e out/file || { mkdir out; echo made >out/file; }",
            "echo mine >out/file",
            true,
        ),
        ("mkdir -p out; echo made >out/file", "chmod 700 out", true),
    ] {
        let project = Project::new();
        miss(&project, "--output out", script).exits(0);
        hit(&project, "--output out", script);
        project.shell(edit);
        assert_eq!(
            is_reused(&project, "--output out", script).0,
            !is_spared,
            "{script}; {edit}"
        );
    }
    // An output that is again as the run found it is no edit.
    let project = Project::new();
    project.write("in", "new");
    for check in [miss, hit] {
        project.write("out", "old");
        check(&project, "--output out", "cp in out");
        assert_eq!(project.read("out"), "new");
    }
}

#[test]
fn a_run_that_a_hit_could_not_stand_for_is_not_kept() {
    let project = Project::new();
    for _ in 0..2 {
        project.shell("touch stamp; rm -f pipe; mkfifo pipe");
        miss(&project, "", "rm stamp").says("it removed");
        miss(&project, "", "exec 3<>pipe").says("it read from the pipe or device");
    }
}

#[test]
fn an_inherited_file_is_part_of_the_key() {
    let project = Project::new();
    let check = format!(
        "HOME=$PWD/../home DISTPROOF_HOME=$PWD/../home '{}' check --offline --policy ../policy.toml --reuse -- /bin/sh -c 'cat <&3' 3<given </dev/null 2>&1",
        env!("CARGO_BIN_EXE_distproof")
    );
    for (given, words) in [
        ("one", "no run with"),
        ("one", "Reused"),
        ("two", "the descriptor 3 differs"),
    ] {
        project.write("given", given);
        let said = project.shell(&check);
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_reused_run_says_so_wherever_it_goes() {
    let project = Project::new();
    project.world.signing_keys(1);
    // Its own files lie in a folder that the command lists.
    let flags = |id: &str| {
        format!(
            "--output out --ledger history --run-id {id} -o {id}.tar --force --format json --label try={id}"
        )
    };
    let script = "ls >/dev/null; echo made >out";
    let original = miss(&project, &flags("first"), script)
        .exits(0)
        .json
        .clone();
    project.shell("mv first.tar ..");
    let reused = hit(&project, &flags("second"), script)
        .exits(0)
        .finds("run-reused")
        .json
        .clone();
    let launch = &reused["subject"]["launch"];
    assert_eq!(
        launch["reused"]["observation"],
        original["observation"]["sha256"]
    );
    assert_eq!(
        (&launch["attempt_id"], &reused["labels"]),
        (
            &original["subject"]["launch"]["attempt_id"],
            &json!({ "try": "second" })
        )
    );

    project
        .run("replay second.tar --policy ../policy.toml")
        .exits(0)
        .says("an earlier run was reused");
    project
        .run("lineage second --ledger history")
        .exits(0)
        .says("this reuses the run first");
    project.run("runs --ledger history").says("a reused run of");
    let sign = |predicate: &str| {
        project.run(&format!("attest sign second.tar --policy ../policy.toml --key ../p256.pem --predicate {predicate} -o {predicate}.json"))
    };
    sign("provenance").exits(2).says("was reused");
    sign("vsa").exits(0);
    project
        .run("attest verify vsa.json --key ../p256.pub")
        .exits(0)
        .says("an earlier run was reused");
}

/// An entry is its hash, and then a line that ends with the time at which it was made.
fn make_old(entry: &std::path::Path) {
    let text = String::from_utf8(fs::read(entry).unwrap()[32..].to_vec()).unwrap();
    let (heading, rest) = text.split_once('\n').unwrap();
    let old = format!("{} 1\n{rest}", heading.rsplit_once(' ').unwrap().0);
    write(
        entry,
        [hex::decode(sha256(&old)).unwrap(), old.into_bytes()].concat(),
    );
}

#[test]
fn what_a_run_leaves_in_its_temporary_folder_does_not_make_the_next_a_miss() {
    let project = Project::new();
    let script = "ls $TMPDIR; touch $TMPDIR/left; echo $TMPDIR >>../folders";
    miss(&project, "", script).exits(0);
    assert!(!hit(&project, "", script).stderr.contains("left"));
    assert!(!project.path(project.read("../folders").trim()).exists());
    miss(&project, "--env TMPDIR", "test -z \"${TMPDIR-}\"").exits(0);
}

#[test]
fn entries_obey_the_caches_rules() {
    let project = Project::new();
    let (flags, script) = ("--output out", "echo made >out");
    miss(&project, flags, script);
    hit(&project, flags, script);
    let statistics = project.run("cache stats --format json").json;
    assert_eq!(
        json!([
            statistics["run_hits"],
            statistics["run_misses"],
            statistics["seconds_saved"].is_number()
        ]),
        json!([1, 1, true])
    );

    let entry = project.path(&project.shell("ls ../home/cache/*.run"));
    write(&entry, flipped(fs::read(&entry).unwrap()));
    miss(&project, flags, script).exits(0).says("damaged");
    make_old(&entry);
    miss(&project, flags, script).says("expired");
    project.shell("chmod 777 ../home/cache");
    miss(&project, flags, script).says("the cache is ignored");
    project.shell("chmod 700 ../home/cache");
    hit(&project, flags, script);
    project.run("cache clear").exits(0);
    assert_eq!(project.shell("ls ../home/cache"), "");

    // The oldest entry was reused, so the next oldest makes room.
    let large = |name: &str| format!("head -c 400000 /dev/urandom >out # {name}");
    let flags = "--output out --cache-size 1";
    miss(&project, flags, &large("favourite"));
    hit(&project, flags, &large("favourite"));
    for name in ["second", "third"] {
        miss(&project, flags, &large(name));
    }
    hit(&project, flags, &large("favourite"));
    miss(&project, flags, &large("second"));
    miss(&project, flags, "head -c 2000000 /dev/zero")
        .exits(0)
        .says("larger than --cache-size");
}

#[test]
fn the_frozen_reused_run_opens() {
    let (project, frozen) = (Project::new(), own("testdata/formats/2-reuse"));
    project.shell(&format!("cp -r '{}'/* .", frozen.display()));
    project
        .run("replay run.bundle --policy policy.toml --format json")
        .exits(0)
        .finds("run-reused");
    project.run("ledger verify --ledger history").exits(0);
    project
        .run(&format!(
            "lineage sha256:{} --ledger history",
            sha256("said\n")
        ))
        .exits(0)
        .says("2 archived runs");
    project
        .run("lineage second --ledger history")
        .exits(0)
        .says("this reuses the run first")
        .says("are the ones that the run wrote");
}
