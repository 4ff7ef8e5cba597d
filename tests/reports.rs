//! Every format: nothing is left out, and foreign text stays text. `system/reports.rs` has outside consumers read them.

use std::fs;

use serde_json::Value;

use crate::support::{World, write};

pub(crate) const FORMATS: [&str; 8] = [
    "text",
    "json",
    "markdown",
    "html",
    "junit",
    "sarif",
    "cyclonedx",
    "csv",
];

#[test]
fn every_format_has_the_unverified_files_the_limits_and_the_labels_and_no_live_text() {
    let (world, run) = World::hostile(&FORMATS);
    run.exits(1);
    for format in FORMATS {
        let report = fs::read_to_string(world.path(&format!("report.{format}"))).unwrap();
        for words in [
            "/opt/app/server",
            "libdemo.so.1",
            "onerror=alert(1)",
            "/pinned",
            "kernel or collector that lies",
            "SUM(1)",
        ] {
            assert!(report.contains(words), "{format} lacks {words}");
        }
        let is_live = |character: char| {
            (character.is_control() && !"\r\n".contains(character))
                || "\u{202e}\u{ffff}".contains(character)
        };
        assert!(!report.contains(is_live), "{format}");
        if ["markdown", "html", "junit"].contains(&format) {
            assert!(
                ["<img", "<i>", "<b>|", "<script>alert", "\n# heading"]
                    .iter()
                    .all(|markup| !report.contains(markup)),
                "{format}"
            );
        }
        let digest = run.json["observation"]["sha256"].as_str().unwrap();
        let replayed = world.run(&format!(
            "replay run.bundle --policy policy.toml --observation-digest {digest} --format {format}"
        ));
        // Only the trust assumption about the digest differs: `check` computed it, and `replay` was given it.
        let without_that = |text: &str| {
            let pieces = text
                .split_inclusive(['\n', '>'])
                .filter(|piece| !piece.contains("is trusted."));
            pieces.collect::<String>()
        };
        assert_eq!(
            without_that(&replayed.exits(1).stdout),
            without_that(&report),
            "{format}"
        );
    }
}

#[test]
fn no_cell_is_a_formula() {
    let (world, run) = World::hostile(&["csv"]);
    let rows: Vec<csv::StringRecord> = csv::Reader::from_path(world.path("report.csv"))
        .unwrap()
        .records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        rows.iter().filter(|row| &row[0] == "file").count(),
        run.files().len()
    );
    for part in rows.iter().flatten().flat_map(|cell| cell.split(';')) {
        assert!(
            !part.trim_start().starts_with(['=', '+', '-', '@']),
            "{part}"
        );
    }
    assert!(rows.iter().flatten().any(|cell| cell == "'=1+<b>|\"x"));
}

#[test]
fn reports_for_ci_fail_exactly_when_the_command_does() {
    let world = World::for_jobs(&[]);
    for (steps, exit) in [("", 0), ("exit 1", 4), ("code policy.toml", 3)] {
        world
            .job("--report junit=junit --report sarif=sarif", steps)
            .exits(exit);
        assert_eq!(
            fs::read_to_string(world.path("junit"))
                .unwrap()
                .contains("<failure"),
            exit != 0
        );
        let sarif: Value = serde_json::from_slice(&fs::read(world.path("sarif")).unwrap()).unwrap();
        assert_eq!(
            sarif["runs"][0]["results"]
                .as_array()
                .unwrap()
                .iter()
                .any(|result| result["level"] == "error"),
            exit != 0
        );
    }
    world
        .job("--report json=same --report csv=same", "")
        .exits(2)
        .says("two reports");
    world.job("-o run.bundle", "").exits(0);
    world
        .replay("--report json=run.bundle/observation.json")
        .exits(2)
        .says("would replace the bundle");
    world.job("-o run.tar --report html=run.tar", "").exits(2);
    world
        .job("-o run.bundle --report junit=junit", "")
        .exits(2)
        .says("junit was not written by this run");
    world
        .job("--report pdf=file", "")
        .exits(2)
        .says("cyclonedx");
}

#[test]
fn a_batchs_report_names_the_bundle_that_could_not_be_read() {
    let world = World::new();
    world.bundle();
    write(world.path("broken.tar"), "cut");
    for format in FORMATS {
        let run = world.run(&format!(
            "replay run.bundle broken.tar --policy policy.toml --format {format} --report {format}=report"
        ));
        assert!(
            run.exits(2).stdout.contains("broken.tar") && run.stdout.contains("run.bundle"),
            "{format}"
        );
        let report = fs::read_to_string(world.path("report")).unwrap();
        assert!(
            report.contains("broken.tar") && report.contains("kernel or collector that lies"),
            "{format}"
        );
    }
}
