//! What a harness records: a run's outputs, and several records in one call.

use std::fs;

use serde_json::json;

use crate::support::{Project, Run, sha256, write};

const LEDGER: &str = "--ledger ../history";

#[test]
fn a_ledger_keeps_both_streams_and_the_outputs_and_finds_them_by_digest() {
    let project = Project::new();
    let script = "echo said; echo warned >&2; mkdir -p out; echo made >out/file; /bin/cp out/file copy; echo >temporary; rm temporary";
    let flags = format!("{LEDGER} --keep-outputs --output out --run-id first");
    assert!(
        project
            .check(&flags, script)
            .exits(0)
            .stdout
            .starts_with("said\n")
    );
    for (name, text) in [
        ("stdout", "said\n"),
        ("stderr", "warned\n"),
        ("output/out/file", "made\n"),
    ] {
        assert_eq!(
            project
                .run(&format!("ledger cat first {name} {LEDGER}"))
                .exits(0)
                .stdout,
            text
        );
        project
            .run(&format!("lineage sha256:{} {LEDGER}", sha256(text)))
            .says("1 archived run ");
    }
    let steps = project
        .run(&format!("lineage first --steps --format json {LEDGER}"))
        .json["steps"]
        .clone();
    let programs = steps
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["wrote"].is_array());
    let wrote = programs.map(|step| {
        json!([
            step["exit_code"],
            step["wrote"].as_array().unwrap().last().unwrap()["path"]
        ])
    });
    assert_eq!(
        Vec::from_iter(wrote),
        [json!([0, "out/file"]), json!([0, "copy"])]
    );
    assert!(
        steps.to_string().contains(&sha256("said\n")) && !steps.to_string().contains("temporary")
    );

    let large = project.check(
        &format!("{LEDGER} --keep-outputs --output many"),
        "mkdir many; for n in $(seq 201); do echo $n >many/$n; done",
    );
    large.exits(0).says("only the digest of");
    project.run(&format!("ledger verify {LEDGER}")).exits(0);
}

#[test]
fn the_same_key_with_other_outputs_gives_a_note_and_a_difference() {
    let project = Project::new();
    let check = |id: &str, value: &str| {
        let flags = format!(
            "{LEDGER} --keep-outputs --env NAMED --output out --run-id {id} -o ../{id}.tar"
        );
        Run::of(
            project
                .launch(&flags, "cat hidden >out; cat hidden")
                .env("NAMED", value),
        )
    };
    let note = "the same arguments, folder, inputs and variables";
    project.write("hidden", "1");
    check("a", "x").exits(0);
    assert!(!check("b", "x").stderr.contains(note));
    project.write("hidden", "2");
    assert!(!check("c", "y").stderr.contains(note));
    check("d", "x").says(&format!(
        "the run d has {note} as the run b, and differs in its stdout, out"
    ));
    check("e", "x").says("as the run b,");
    project
        .run(&format!("lineage d {LEDGER}"))
        .says("as the run b,");
    let difference = project
        .run("diff ../a.tar ../d.tar --policy ../policy.toml --format json")
        .json;
    assert_eq!(
        json!([difference["streams"][0]["path"], difference["streams"][1]]),
        json!(["stdout", null])
    );
}

fn add(project: &Project, lines: &str) -> Run {
    project.write("batch", lines);
    project.run(&format!("ledger add --batch batch {LEDGER}"))
}

#[test]
fn a_batch_links_by_reference_and_is_recorded_whole_or_not_at_all() {
    let project = Project::new();
    project.write("prompt", "do it");
    let good = "\u{feff}{\"kind\": \"Prompt\", \"ref\": \"ask\", \"files\": [\"prompt\"]}\r\n\r\n{\"kind\": \"agent-call\", \"id\": \"A-1\", \"links\": [\"@ask\"], \"fields\": {\"tokens\": 12345678901234567890123, \"by\": null}}\r\n";
    for (bad, words) in [
        (
            r#"{"kind": "story", "links": ["@later"]}"#,
            "line 4: no earlier line has the ref",
        ),
        (
            r#"{"kind": "story", "links": ["absent"]}"#,
            "no record \"absent\"",
        ),
        (
            r#"{"kind": "story", "ref": "ask"}"#,
            "has the ref \"ask\" too",
        ),
        (
            r#"{"kind": "story", "id": "A-1"}"#,
            "line 4: an earlier line has the id",
        ),
        (
            r#"{"kind": "story", "fields": {"a": 1, "a": 2}}"#,
            "given twice",
        ),
        (r#"{"kind": "story", "files": ["absent"]}"#, "absent"),
        (
            r#"{"kind": "story", "link": "A-1"}"#,
            "unknown field `link`",
        ),
        (r#"{"kind": "verdict"}"#, "cannot be supplied"),
        (r#"{"kind": "commit"}"#, "full hash"),
        (r#"{"kind": "story""#, "line 4"),
    ] {
        add(&project, &format!("{good}{bad}")).exits(2).says(words);
        assert_eq!(
            project.shell("cat ../history/records.jsonl ../history/attachments/* 2>/dev/null || :"),
            ""
        );
    }
    let ids = add(&project, good).exits(0).json_lines();
    assert_eq!(json!([ids[0]["ref"], ids[1]["id"]]), json!(["ask", "A-1"]));
    project
        .run(&format!("lineage A-1 {LEDGER}"))
        .says(&format!("links to {}", ids[0]["id"].as_str().unwrap()))
        .says("tokens: 12345678901234567890123")
        .says("> do it");
    assert!(!project.read("../history/records.jsonl").contains("\"by\""));
}

#[test]
fn a_batch_whose_writer_was_killed_between_two_lines_does_not_count() {
    let project = Project::new();
    let records = project.path("../history/records.jsonl");
    add(&project, r#"{"kind": "story", "id": "before"}"#).exits(0);
    let start = fs::read(&records).unwrap().len();
    add(
        &project,
        "{\"kind\": \"story\", \"id\": \"first\"}\n{\"kind\": \"story\"}",
    )
    .exits(0);
    let whole = fs::read_to_string(&records).unwrap();
    write(&records, &whole[..=whole.trim_end().rfind('\n').unwrap()]);
    project.write(
        "../history/appending.json",
        &json!({ "start": start, "end": whole.len() }).to_string(),
    );

    project
        .run(&format!("ledger verify {LEDGER}"))
        .exits(1)
        .says("Line 2 is torn");
    project
        .run(&format!("lineage first {LEDGER}"))
        .says("No record has the ID");
    add(&project, r#"{"kind": "story", "id": "first"}"#)
        .exits(0)
        .says("torn");
    project
        .run(&format!("ledger verify {LEDGER}"))
        .exits(0)
        .says("2 records");
}

#[test]
fn a_command_whose_output_is_kept_ends_when_its_reader_leaves_and_is_not_held_up_by_a_survivor() {
    let project = Project::new();
    let mut check = project.launch("--keep-outputs", "yes");
    let mut check = check.stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(&mut check.stdout.take().unwrap(), &mut [0]).unwrap();
    assert!(!check.wait().unwrap().success());

    project.shell("mkfifo gate");
    let mut check = project.launch("--keep-outputs", "read line <gate &");
    let ended = check
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .status()
        .unwrap();
    project.shell("echo >gate");
    assert_eq!(ended.code(), Some(3));
}
