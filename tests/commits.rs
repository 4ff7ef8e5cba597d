//! A commit is held against the run that it links to, and is found again after it was rewritten.

use serde_json::{Value, json};

use crate::support::Project;

const LEDGER: &str = "--ledger ../history";

/// A commit of several files, linked to an approved run that wrote only some of them.
fn project(flags: &str) -> Project {
    let project = Project::new();
    project.shell("git init -qb main; seq 20 >long; git add .; git commit -qm base; mkdir src; echo read >input; echo before >src/old");
    let script = "echo made >src/made; echo made too >src/edited; echo kept >../elsewhere; sed -i s/20/twenty/ long";
    project
        .check(
            &format!("{LEDGER} {flags} --run-id run --input input --output src"),
            script,
        )
        .exits(0);
    project.shell("echo by hand >>src/edited; echo smuggled >'odd näme'; cp ../elsewhere copied; git add .; git commit -qm change");
    let commit = project.shell("git rev-parse HEAD");
    project
        .run(&format!("ledger add commit {commit} --link run {LEDGER}"))
        .exits(0);
    project.run(&format!("ledger add decision D --link run-verdict --field decision=approved --field by=x {LEDGER}")).exits(0);
    project
}

fn lineage(project: &Project, target: &str, format: &str) -> crate::support::Run {
    crate::support::Run::of(
        project
            .command(&format!("lineage --format {format} {LEDGER}"))
            .arg(target),
    )
}

fn bytes(project: &Project, target: &str) -> Value {
    let verdict = &lineage(project, target, "json").json["verdicts"][0];
    let word = &verdict["files"][0]["bytes"];
    assert_eq!(
        verdict["wrote_committed_bytes"],
        word == "written",
        "{target}: {verdict}"
    );
    word.clone()
}

#[test]
fn an_approval_is_never_shown_for_other_bytes_without_saying_so() {
    let project = project("");
    for (target, expected) in [
        ("src/made:1", "written"),
        ("long:20", "written"),
        ("src/edited:1", "differs"),
        ("src/old:1", "not-written"),
        ("odd näme:1", "not-written"),
        ("input:1", "used"),
        ("copied:1", "written-elsewhere"),
    ] {
        assert_eq!(bytes(&project, target), expected, "{target}");
        for format in ["text", "markdown"] {
            let shown = lineage(&project, target, format).stdout;
            let line = shown
                .lines()
                .find(|line| line.contains("PASS; approved"))
                .unwrap();
            assert_eq!(line.contains("; BUT "), expected != "written", "{line}");
        }
    }
    // The record knows the commit's files, so the repository is not needed.
    project.shell("rm -rf .git");
    for target in ["D", "run"] {
        lineage(&project, target, "text")
            .says("BUT the committed bytes of src/edited are NOT")
            .says("did NOT write odd näme, src/old");
    }
}

#[test]
fn a_run_whose_writing_was_not_watched_vouches_only_for_its_declared_outputs() {
    let project = project("--capture notify");
    assert_eq!(
        ["src/made:1", "src/edited:1", "long:20"].map(|target| bytes(&project, target)),
        ["written", "differs", "unknown"]
    );
}

#[test]
fn a_rewritten_commit_is_found_by_its_content_and_its_own_bytes_are_compared() {
    let project = project("");
    let recorded = project.shell("git rev-parse HEAD");
    let found_by = |target: &str| {
        let line = &lineage(&project, target, "json").json["lines"][0];
        assert_eq!(
            json!([line["recorded"], line["recorded_as"]]),
            json!([false, recorded])
        );
        line["found_by"].clone()
    };
    project.shell("git commit -q --amend -m reworded");
    assert_eq!(
        [found_by("src/made:1"), bytes(&project, "src/made:1")],
        ["patch-id", "written"]
    );
    lineage(&project, "HEAD", "text")
        .says("found by content")
        .says(&recorded);

    project.shell("git checkout -qb other HEAD^; sed -i 1s/1/one/ long; git commit -qam other; git cherry-pick main");
    assert_eq!(
        [found_by("long:20"), bytes(&project, "long:20")],
        ["patch-id", "differs"]
    );

    project.shell("echo evil >src/made; git commit -qa --amend -m amended");
    assert_eq!(
        [found_by("src/made:1"), bytes(&project, "src/made:1")],
        ["blobs", "differs"]
    );

    project.shell("echo new >new; git add .; git commit -qm unrelated");
    lineage(&project, "new:1", "text").says("no record of the commit");
    lineage(&project, "HEAD", "text").says("no record of the commit");
}

#[test]
fn a_copy_a_touch_a_deletion_and_a_submodule_are_not_the_runs_writing() {
    let project = Project::new();
    project.shell("git init -qb main; echo 1 >deleted; git add .; git commit -qm base; echo old >price; echo mine >touched; echo mine too >copied");
    let script =
        "mkdir ../backup; cp price ../backup; cp copied ..; echo new >price; touch touched";
    project
        .check(&format!("{LEDGER} --run-id run"), script)
        .exits(0);
    project.shell("echo old >price; git rm -q deleted; git add .; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; git commit -qm change");
    let commit = project.shell("git rev-parse HEAD");
    project
        .run(&format!("ledger add commit {commit} --link run {LEDGER}"))
        .exits(0);
    let verdict = &lineage(&project, "HEAD", "json").json["verdicts"][0];
    let files = verdict["files"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(files.map(|file| (file["path"].as_str().unwrap(), file["bytes"].clone()))),
        json!({ "copied": "written-elsewhere", "deleted": "not-compared", "price": "differs", "touched": "not-written", "vendor": "not-compared" })
    );
    lineage(&project, "HEAD", "text").says("NOT compared with the run: deleted, vendor");
}
