//! Walking a ledger: two changes that share a requirement, of which one was approved.

use serde_json::{Value, json};

use crate::support::{LIBRARY, Run, World, demo, sha256, shell, write};

/// Lines 1 and 2 of `code` come from the recorded commits, line 3 from another commit, and line 4
/// from none.
fn history() -> (World, [String; 2]) {
    let world = World::for_jobs(&[demo("1:1.0")]);
    let commit = |script: &str| {
        let git = "git -c user.name=Test -c user.email=test@example.org";
        shell(
            &world.path(""),
            &format!("{script}; git add code wish; {git} commit -qm Change; git rev-parse HEAD"),
        )
        .trim()
        .to_owned()
    };
    let add = |arguments: &str| _ = ledger(&world, &format!("ledger add {arguments}")).exits(0);
    write(world.path("wish"), "Dates must <b>parse</b>.\n");
    let first = commit("git init -q; echo one >code");
    add("requirement R --file wish");
    let second = commit("echo two >>code");
    commit("echo three >>code");
    shell(&world.path(""), "echo four >>code");
    for (name, commit, steps, parent) in [
        ("a", &first, format!("code root{LIBRARY}"), ""),
        ("b", &second, String::new(), &*format!("--link {first}")),
    ] {
        add(&format!("story story-{name} --link R"));
        add(&format!(
            "prompt prompt-{name} --link story-{name} --file wish"
        ));
        add(&format!(
            "agent-call call-{name} --link prompt-{name} --field model=m --field tokens=7"
        ));
        let flags = format!(
            "--ledger history --link call-{name} --run-id run-{name} --label harness=h \
             --input wish --output code --cache"
        );
        world
            .job(&flags, &steps)
            .exits(0)
            .says("never backs a ledger record")
            .says(&format!("run-{name}-verdict"));
        add(&format!(
            "commit {} --link run-{name} {parent}",
            commit.to_uppercase()
        ));
        add(&format!(
            "review review-{name} --link run-{name}-verdict --link story-{name} \
             --field decision=approved"
        ));
    }
    add("clarification question --link R");
    add(
        "decision yes --link run-a-verdict --link R --field decision=Approved \
         --field by=release-manager",
    );
    (world, [first, second])
}

fn ledger(world: &World, arguments: &str) -> Run {
    Run::of(
        world
            .command(&format!("{arguments} --ledger history"))
            .env("PATH", std::env::var("PATH").unwrap()),
    )
}

fn ids(run: &Run) -> Vec<&str> {
    run.exits(0).json["records"]
        .as_array()
        .unwrap()
        .iter()
        .map(|record| record["id"].as_str().unwrap())
        .collect()
}

#[test]
fn a_line_leads_to_its_own_change_and_to_no_other() {
    let (world, [first, second]) = history();
    let lineage = |target: &str| ledger(&world, &format!("lineage {target} --format json"));
    let one = lineage("code:1");
    assert_eq!(
        ids(&one),
        [
            "R",
            "story-a",
            "prompt-a",
            "call-a",
            "run-a",
            "run-a-verdict",
            &first,
            "review-a",
            "question",
            "yes"
        ]
    );
    assert_eq!(
        (
            &one.json["verdicts"][0]["approval"],
            &one.json["verdicts"][0]["by"]
        ),
        (&json!("approved"), &json!("release-manager"))
    );
    let wish = &one.json["records"][0];
    assert_eq!(
        wish["observed"],
        json!({
            "git_path": "wish",
            "git_revision": first,
            "text_sha256": sha256("Dates must <b>parse</b>.\n"),
        })
    );
    assert_eq!(
        one.json["records"][4]["supplied"],
        json!({ "harness": "h" })
    );

    let two = lineage("code:2");
    assert_eq!(
        ids(&two),
        [
            "R",
            "story-b",
            "prompt-b",
            "call-b",
            "run-b",
            "run-b-verdict",
            &second,
            "review-b",
            "question"
        ]
    );
    assert_eq!(
        two.json["verdicts"][0]["approval"], "undecided",
        "a review approves nothing"
    );
    for same in [&second[..8], "HEAD~1", "run-b", "story-b", "review-b"] {
        assert_eq!(ids(&lineage(same)), ids(&two), "{same}");
    }
    assert_eq!(ids(&lineage("R")).len(), 17);

    let text = ledger(&world, "lineage code");
    text.says("line 3: no record of the commit")
        .says("line 4: not committed")
        .says("supplied model: m")
        .says("> Dates must");
    text.says("unverified (not-packaged)")
        .says("approved by \"release-manager\"");
    assert!(ids(&lineage("code:3-4")).is_empty());
    assert!(
        !ledger(&world, "lineage code:1 --format markdown")
            .says("&lt;b&gt;")
            .stdout
            .contains("<b>")
    );
    for (wrong, words) in [
        ("code:9", "git cannot blame"),
        ("code:2-1", "names no lines"),
        ("src/absent.rs:1", "no file"),
    ] {
        lineage(wrong).exits(2).says(words);
    }
}

#[test]
fn an_advisory_leads_to_the_runs_that_used_the_bytes() {
    let (world, _) = history();
    let starts = |target: &str| {
        ledger(&world, &format!("lineage {target} --format json"))
            .exits(0)
            .json["starts"]
            .clone()
    };
    let (file, archive) = (sha256("\x7fELF demo 1:1.0"), sha256(demo("1:1.0").bytes()));
    for target in [
        "libdemo",
        "libdemo=1:1.0",
        "LibDemo:amd64=1.0",
        &format!("sha256:{file}"),
        &archive,
    ] {
        assert_eq!(starts(target), json!(["run-a"]), "{target}");
    }
    assert_eq!(
        (starts("libc=2.0"), starts("demo=1.0")),
        (json!(["run-a", "run-b"]), json!([]))
    );
    ledger(&world, "lineage libdemo=1")
        .exits(0)
        .says("No archived run used libdemo=1. The archived versions are 1:1.0.");

    ledger(
        &world,
        "ledger add decision no --link yes --field decision=rejected",
    )
    .exits(0);
    let statement = ledger(&world, "lineage libdemo --format in-toto").json;
    assert_eq!(
        (&statement["_type"], &statement["subject"][0]["name"]),
        (&json!("https://in-toto.io/Statement/v1"), &json!("run-a"))
    );
    assert_eq!(
        statement["predicate"]["verdicts"][0]["approval"],
        "rejected"
    );
    ledger(
        &world,
        "ledger add decision loose --link run-b --field decision=approved",
    )
    .says("approves no run");
    ledger(&world, "lineage run-b").says("run-b-verdict, for run-b: PASS; no decision");
}

#[test]
fn a_run_is_stepped_through_in_order_and_a_replay_adds_a_verdict_to_it() {
    let world = World::for_jobs(&[]);
    world
        .job(
            "--ledger history -o run.bundle --input key.asc --output plugin.so",
            "exec root/lib/ld.so --library-path root/lib root/opt/app/server",
        )
        .exits(0);
    world.replay("--ledger history").exits(0).says("-verdict-2");
    let run = ledger(&world, "lineage libc --steps --format json");
    let kinds: Value = run.json["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["step"].clone())
        .collect();
    assert_eq!(
        kinds,
        json!([
            "input", "start", "program", "program", "written", "end", "output"
        ])
    );
    assert_eq!(
        run.json["records"][0]["observed"]["run_sha256"],
        sha256(run.json["steps"].to_string())
    );
    assert_eq!(ids(&run).len(), 3);
}

#[test]
fn other_ways_of_linking_keep_each_approval_with_its_own_change() {
    let world = World::for_jobs(&[]);
    let [one, two, three] = ["1", "2", "3"].map(|digit| digit.repeat(40));
    let add = |arguments: &str| _ = ledger(&world, &format!("ledger add {arguments}")).exits(0);
    let run = |id: &str, link: &str, steps: &str| {
        drop(world.job(
            &format!("--ledger history --run-id {id} --link {link}"),
            steps,
        ))
    };
    add("story story");
    // A run and a commit side by side.
    add("agent-call first --link story");
    run("r1", "first", "");
    add(&format!("commit {one} --link first"));
    add("decision yes --link r1-verdict --field decision=approved");
    // A change on top of that commit, which was never run.
    add(&format!("agent-call second --link {one}"));
    add(&format!("commit {two} --link second"));
    // Rework after a review.
    add("review again --link r1-verdict");
    add("prompt fix --link again");
    run("r3", "fix", "exit 1");
    add(&format!("commit {three} --link r3"));

    let lineage = |target: &str| ledger(&world, &format!("lineage {target} --format json"));
    let verdicts = |run: &Run| {
        run.json["verdicts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|verdict| {
                json!([
                    verdict["run"],
                    verdict["approval"],
                    verdict["command_failed"]
                ])
            })
            .collect::<Value>()
    };
    for target in [&one, "r1"] {
        assert_eq!(
            ids(&lineage(target)),
            ["story", "first", "r1", "r1-verdict", &one, "yes", "again"]
        );
        assert_eq!(
            verdicts(&lineage(target)),
            json!([["r1", "approved", false]])
        );
    }
    assert_eq!(
        (ids(&lineage(&two)), verdicts(&lineage(&two))),
        (vec!["second", &two], json!([]))
    );
    let rework = lineage(&three);
    assert_eq!(
        (ids(&rework)[0], &rework.json["records"][2]["earlier"]),
        ("story", &json!(true))
    );
    assert_eq!(verdicts(&rework), json!([["r3", "undecided", true]]));
}

#[test]
fn a_range_of_versions_follows_the_familys_order_and_nonsense_is_refused() {
    let world = World::new();
    for (id, version) in [
        ("rc", "3.0.19~rc1-1"),
        ("nine", "3.0.9-1"),
        ("fixed", "3.0.19-1"),
        ("epoch", "1:0.5-1"),
    ] {
        world.install(&demo(version));
        world.check(&format!("--ledger history --run-id {id}"));
    }
    let lineage = |target: &str| {
        Run::of(
            world
                .command("lineage --ledger history --format json")
                .arg(target),
        )
    };
    for (target, runs) in [
        ("libdemo<3.0.19-1", json!(["rc", "nine"])),
        ("libdemo<<3.0.19-1", json!(["rc", "nine"])),
        ("libdemo <= 3.0.19-1", json!(["rc", "nine", "fixed"])),
        ("libdemo:amd64 (>= 3.0.19-1)", json!(["fixed", "epoch"])),
        ("libdemo>3.0.19-1", json!(["epoch"])),
        ("libdemo>>1:0.5-1", json!([])),
        ("libdemo>=3.0.10, <3.0.19", json!(["rc"])),
        ("libdemo==0:3.0.9-1", json!(["nine"])),
    ] {
        assert_eq!(lineage(target).exits(0).json["starts"], runs, "{target}");
    }
    lineage("libdemo<=3.0.19")
        .says("2 archived runs")
        .says("Runs with 1:0.5-1, 3.0.19-1 are left out only because");
    for target in [
        "libdemo<",
        "libdemo=",
        "<3",
        "libdemo=<3",
        "libdemo!=3",
        "libdemo~=3",
        "libdemo<>3",
        "libdemo 3",
        "libdemo@3",
        "libdemo\u{2264}3",
        "libdemo<3.*",
        "libdemo<v3",
        "libdemo<3,",
        "libdemo(<3",
        "libdemo:3.0",
        "libdemo*",
        "libdemo<3<4",
        "libdemo=3.*",
    ] {
        assert_eq!(lineage(target).code, Some(2), "{target}");
    }
}

#[test]
fn an_attached_text_is_shown_however_it_was_saved() {
    let world = World::with(&[]);
    let utf16 = "\u{feff}Dates must parse.\r\n".encode_utf16();
    write(
        world.path("wish"),
        utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    ledger(&world, "ledger add requirement R --file wish").exits(0);
    ledger(&world, "lineage R")
        .exits(0)
        .says("> Dates must parse.\n");
}
