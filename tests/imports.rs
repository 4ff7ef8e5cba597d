//! `--imports`: which opened files are recorded, how they were reached and who wrote them, under
//! both captures. The steps of `./opens` are those of `support/opens.c`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{CAPTURES, Deb, Job, Run, Seen, World, sha256, shell, write};

fn digests(seen: &Seen, name: &str) -> Vec<Value> {
    let entries = seen.entries(name).into_iter();
    entries.map(|file| file["sha256"].clone()).collect()
}

#[test]
fn every_call_that_opens_code_records_it_once() {
    let files = "a.py b.js c.pm d.rb e.sh f.php sub/g.jar sub/h.wasm";
    let unread = "path.py written.py";
    for job in Job::each(&format!(
        "mkdir sub; for name in {files} {unread} data; do printf $name >$name; done"
    )) {
        let seen = job.run(
            "./opens read a.py read ./sub/../a.py old-open b.js openat2 c.pm update d.rb \
             path e.sh reopen path sub openat ../f.php path sub openat g.jar \
             path sub confined /../h.wasm \
             path path.py append written.py read data read sub missing read absent.py",
        );
        seen.imports_code(files);
        for name in files.split(' ') {
            let file = seen.file(name);
            assert_eq!(file["sha256"], sha256(name));
            assert_eq!(file["memory"], Value::Null);
            let mapping = json!({"file": file["id"], "permissions": []});
            let mappings = seen.json["processes"][0]["mappings"].as_array().unwrap();
            assert!(mappings.contains(&mapping), "{name}");
        }
        assert_eq!(seen.names_where(|file| file["imported"] != true), "opens");
        assert_eq!(seen.json["requires"], json!(["launch", "imports"]));
        assert_eq!(seen.steered(), "[]");
    }
}

#[test]
fn names_and_first_lines_tell_code_from_data() {
    let code = "a._pth a.al a.bash a.cjs a.class a.mjs a.mts a.ph a.phar a.pl a.pmc a.pth a.pyc a.ts \
                etc/ld.so.preload node_modules/tool package.json script \
                v22.9.0-x64-5b7f01aa-0/0badf00d";
    let packaged = "dist-packages/a.txt node_modules/a.d.ts node_modules/x site-packages/a.json";
    let data = "a.json a.zip lib.rs 0badf00d py";
    let all = format!("{code} {packaged} {data}");
    for job in Job::each(&format!(
        "for name in {all}; do mkdir -p $(dirname $name); echo text >$name; done
         echo '#!/bin/sh' | tee script >node_modules/tool; echo '#![no_std]' >lib.rs"
    )) {
        let seen = job.run(&format!("./opens read {}", all.replace(' ', " read ")));
        seen.imports_code(code);
        assert_eq!(seen.names_where(|file| file["code"] == false), packaged);
    }
}

#[test]
fn an_archive_is_code_when_python_reads_it_and_it_lists_a_module() {
    let archive = |member: &str| {
        let length = (member.len() as u32).to_le_bytes();
        [member.as_bytes(), b"PK\x05\x06", &[0; 8], &length, &[0; 6]].concat()
    };
    for job in Job::each("cp opens python3") {
        write(job.world.path("code.zip"), archive("module.py"));
        write(job.world.path("RECORD"), archive("module.py"));
        write(job.world.path("data.zip"), archive("table.csv"));
        job.run("./python3 -c read code.zip read RECORD read data.zip")
            .imports_code("RECORD code.zip");
        job.run("./opens read code.zip").imports_code("");
    }
}

#[test]
fn a_script_without_a_suffix_is_told_from_the_data_that_it_reads() {
    let prepare = r#"
        cp opens perl; echo : | tee read data settings chosen input >nested
        printf '%s\n' '. "$(dirname "$0")/settings"' 'file=./chosen; . "$file"' \
            'read line <data' >tool
        echo 'if true; then . ./nested; fi' >>settings"#;
    for job in Job::each(prepare) {
        job.run("/bin/sh -e tool data")
            .imports_code("chosen nested settings tool");
        job.shell(". ./chosen; sh <input; cat <data")
            .imports_code("chosen input");
        job.run("./perl read ./read read data").imports_code("read");
    }
}

#[test]
fn a_file_that_is_also_mapped_or_executed_has_one_entry() {
    for job in Job::each(
        "printf '#!/bin/sh\\n' >run.sh; chmod +x run.sh; echo 1 >a.jar; echo 2 >b.py; ln b.py c.py",
    ) {
        let seen = job.shell("cat run.sh a.jar b.py c.py; ./run.sh; ./opens open a.jar map");
        seen.imports_code("b.py c.py");
        assert_eq!(seen.file("run.sh")["script"], true);
        assert_eq!(seen.file("a.jar")["code"], true);
    }
}

#[test]
fn every_content_that_may_have_been_read_is_recorded_and_no_other() {
    let [old, new] = ["old", "new"].map(|text| Value::from(sha256(text)));
    for job in Job::each("for name in a b c d e; do printf old >$name.py; done") {
        let seen = job.run(
            "./opens read a.py empty a.py put new close read a.py \
             open b.py empty b.py put new close remove b.py \
             read c.py empty c.py put new close \
             open d.py pause append other update d.py put new put old",
        );
        assert_eq!(digests(&seen, "a.py"), [old.clone(), new.clone()]);
        assert_eq!(digests(&seen, "b.py"), [old.clone(), new.clone()]);
        assert_eq!(seen.file("c.py")["sha256"], old);
        assert_eq!(digests(&seen, "d.py"), [old.clone(), Value::Null]);
        assert_eq!(seen.entries("d.py")[1]["problem"], "changed-while-reading");

        let seen = job.shell("./opens read e.py; printf new >e.py");
        assert_eq!(seen.file("e.py")["sha256"], old);
    }
}

#[test]
fn a_file_that_the_job_may_not_read_is_not_recorded() {
    for job in Job::each("echo 1 | tee open.py >shut.py; chmod 0 shut.py") {
        let steps = "./opens read open.py denied read shut.py";
        let arguments = format!("{} {steps}", job.arguments());
        job.observe(&mut job.world.unprivileged(&arguments))
            .imports_code("open.py");
    }
}

#[test]
fn the_links_on_the_way_to_recorded_files_are_listed() {
    let prepare = "
        mkdir -p site-packages/x node_modules store/one real
        echo 1 | tee evil plain.py real/a.py mapped data >store/one/index.js
        ln -s ../../evil site-packages/x/api.py; ln -s ../../evil site-packages/x/odd
        ln -s plain.py alias; ln -s real second; ln -s \"$PWD/second\" first
        ln -s mapped to-mapped; ln -s data to-data; ln -s opens program; ln -s opens interpreter
        ln -s ../store/one node_modules/one; ln -s store elsewhere
        echo '#!./interpreter read' >script; chmod +x script";
    for job in Job::each(prepare) {
        let seen = job.run(
            "./program read site-packages/x/api.py read site-packages/x/odd read alias \
             read first/a.py read first/a.py open to-mapped map read to-data \
             readlink node_modules/one readlink elsewhere exec ./script",
        );
        seen.imports_code("evil plain.py real/a.py");
        assert_eq!(
            seen.links(),
            [
                "alias -> plain.py",
                "first -> real",
                "interpreter -> opens",
                "node_modules/one -> store/one",
                "program -> opens",
                "second -> real",
                "site-packages/x/api.py -> evil",
                "site-packages/x/odd -> evil",
                "to-mapped -> mapped",
            ]
        );
        for (link, id) in (seen.list("followed_links").iter()).zip(seen.list("files").len()..) {
            let found = [&link["id"], &link["kind"], &link["code"]];
            assert_eq!(found, [&json!(id), &json!("symlink"), &json!(true)]);
        }
    }
}

#[test]
fn a_link_that_is_read_and_followed_by_hand_keeps_its_file_in_sight() {
    let prepare = "cp opens node; mkdir node_modules folder; echo 1 | tee one two >data
        ln -s one a.js; ln -s ../two node_modules/b; ln -s folder lib";
    for job in Job::each(prepare) {
        let seen = job.run(
            "./node readlink a.js read one readlink node_modules/b read two readlink lib \
             readlink /proc/self/exe read data",
        );
        let links = ["a.js -> one", "lib -> folder", "node_modules/b -> two"];
        assert_eq!(seen.imports_code("one two").links(), links);
    }
}

#[test]
fn only_what_the_run_created_or_emptied_names_its_writers() {
    let made = "created.py emptied.py fresh.py linked.py moved.py unnamed.py";
    let older = "appended.py hard.py renamed.py touched.py updated.py";
    let prepare = "for name in emptied.py appended.py touched.py updated.py one two early.py; do
        echo old >$name; done; cp opens other";
    for job in Job::each(prepare) {
        let reads = format!("{made} {older}").replace(' ', " read ");
        let seen = job.run(&format!(
            "./opens creat created.py put a close empty emptied.py put b close \
             append fresh.py put c close exclusive draft put d close rename draft moved.py \
             creat output put e close link output linked.py remove output \
             unnamed . put f name unnamed.py close \
             append appended.py put g close update updated.py put h close touch touched.py \
             rename one renamed.py link two hard.py read early.py empty early.py close \
             exec ./other append created.py put i close read {reads}"
        ));
        let written = seen.names_where(|file| file["written_by"].is_array());
        assert_eq!(written, made, "{}", seen.capture);
        let writers = |name: &str| {
            let writers = seen.file(name)["written_by"].as_array().unwrap().iter();
            Vec::from_iter(writers.filter_map(|path| seen.name(path)))
        };
        assert_eq!(writers("moved.py"), ["opens"]);
        assert_eq!(writers("created.py"), ["opens", "other"]);

        let seen = job.shell("cp opens copy; mv copy built; ./built");
        assert_eq!(
            seen.names_where(|file| file["written_by"].is_array()),
            "built"
        );
    }
}

#[test]
fn python_alone_finds_no_cache_and_writes_none() {
    const CACHE: &str = "__pycache__/a.cpython-312.pyc";
    let prepare = format!("cp opens python3; mkdir __pycache__ copy new; echo 1 >{CACHE}");
    for job in Job::each(&prepare) {
        let seen = job.run(&format!(
            "./python3 -I -c missing read {CACHE} read-only exclusive {CACHE}.1234 \
             missing read new/{CACHE} read-only mkdir new/__pycache__ \
             exclusive __pycache__/compiled.cpython-312.pyc.1234"
        ));
        assert!(seen.imports_code("").steered().contains("Python"));

        job.run(&format!("./python3 -c mkdir copy/__pycache__ read {CACHE}"))
            .imports_code(CACHE);
        let seen = job.run(&format!("./opens read {CACHE}"));
        assert_eq!(seen.imports_code(CACHE).steered(), "[]");
    }
}

#[test]
fn the_ways_round_are_closed_or_lost() {
    for job in Job::each("cp opens node") {
        let seen = job.run("./opens unknown ring");
        assert!(seen.steered().contains("io_uring"));
        let seen =
            job.shell("test $NODE_DISABLE_COMPILE_CACHE$PYTHONDONTWRITEBYTECODE = 11; ./node");
        assert!(seen.steered().contains("Node"));

        job.world
            .run(&format!("{} ./opens by-handle", job.arguments()));
        let losses = job.seen().json["losses"].to_string();
        assert!(losses.contains("open_by_handle_at"), "{losses}");
    }
}

#[test]
fn without_the_flag_nothing_is_recorded_or_steered() {
    for (job, capture) in Job::each("echo 1 >a.py").iter().zip(CAPTURES) {
        let arguments = format!("observe -o seen.json --capture {capture} -- /bin/sh -ec");
        let script =
            "test -z \"$PYTHONDONTWRITEBYTECODE\"; cp opens new; ./new read a.py by-handle";
        let seen = job.observe(job.world.command(&arguments).arg(script));
        assert_eq!(seen.names_where(|file| file["written_by"].is_null()), "new");
        assert_eq!(seen.json["requires"], json!(["launch"]));
        assert!(seen.json["imports"].is_null() && seen.links().is_empty());
    }
}

#[test]
fn a_packaged_module_is_proved_and_needs_no_comparison_in_memory() {
    const MODULE: &str = "/usr/share/perl/strict.pm";
    let world = World::for_jobs(&[Deb::new("modules", "1.0").file(MODULE, "genuine")]);
    let excuse = "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"";
    world.policy("[require]\nmemory_compared = true", excuse);
    let run = |capture: &str| {
        let flags = format!("--imports --capture {capture}");
        world.job(&flags, &format!("data root{MODULE}"))
    };
    for capture in CAPTURES {
        run(capture).exits(0).has(MODULE, "verified");
    }
    write(world.in_root(MODULE), "changed");
    for capture in CAPTURES {
        run(capture).exits(1).has(MODULE, "mismatch");
    }
}

#[test]
fn at_rest_the_same_files_count_as_code() {
    let world = World::new();
    shell(
        &world.path(""),
        "mkdir tree; cd tree; echo 1 | tee a.py package.json >notes; echo '#!/bin/sh' >script",
    );
    let code = |flags: &str| {
        let arguments = format!("observe -o seen.json --force --root tree {flags}");
        world.run(&arguments).exits(0);
        let seen: Value =
            serde_json::from_slice(&fs::read(world.path("seen.json")).unwrap()).unwrap();
        let files = seen["files"].as_array().unwrap().iter();
        let code = files.filter(|file| file["code"] == true);
        json!([
            Vec::from_iter(code.map(|file| &file["path"])),
            seen["requires"]
        ])
    };
    assert_eq!(code(""), json!([[], ["entries"]]));
    assert_eq!(
        code("--imports"),
        json!([
            ["/a.py", "/package.json", "/script"],
            ["entries", "imports"]
        ])
    );
}

#[test]
fn subjects_whose_opens_cannot_be_seen_are_refused() {
    let world = World::new();
    for (subject, words) in [
        (format!("--pid {}", std::process::id()), "running process"),
        ("--all".to_owned(), "running process"),
        (
            "--capture snapshot -- /bin/true".to_owned(),
            "trace or notify",
        ),
    ] {
        let arguments = format!("observe -o seen.json --imports {subject}");
        Run::of(&mut world.command(&arguments)).exits(2).says(words);
        assert!(!world.path("seen.json").exists());
    }
}
