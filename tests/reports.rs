//! Every format: nothing is left out, and foreign text stays text. In `system/reports.rs`, other
//! people's programs read them.

use std::fs;

use serde_json::Value;

use crate::support::{Deb, LIBRARY, World, demo, sha256, write};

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
            "replay run.bundle --policy policy.toml --observation-digest {digest} \
             --format {format} --verbose"
        ));
        // Only the trust assumption about the digest differs: `check` computed the digest, and
        // `replay` was given it.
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
            "replay run.bundle broken.tar --policy policy.toml \
             --format {format} --report {format}=report"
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

const FOR_PEOPLE: [&str; 3] = ["text", "markdown", "html"];

/// Checks the root at rest, and gives what is printed.
fn printed(world: &World, flags: &str) -> String {
    let check = "check --root root --from repo --offline --policy policy.toml";
    world.run(&format!("{check} {flags}")).stdout
}

/// A root with 30 packages of 1 code file and 20 data files each, and 20 data files of its own.
fn large_world() -> World {
    let package = |number: usize| {
        let deb = Deb::new(&format!("part{number}"), "1");
        let deb = deb.file(
            &format!("/usr/lib/part{number}.so"),
            format!("\x7fELF {number}"),
        );
        (0..20).fold(deb, |deb, page| {
            deb.file(&format!("/usr/share/{number}/{page}"), "page")
        })
    };
    let world = World::with(&Vec::from_iter((0..30).map(package)));
    for number in 0..20 {
        write(world.in_root(&format!("/srv/data/{number}")), "ours");
    }
    world
}

#[test]
fn the_headline_counts_code_first_and_keeps_the_strengths_apart() {
    let world = World::with(&[demo("1.0").file("/usr/share/demo", "data")]);
    for name in ["pinned", "excused", "blocking"] {
        write(
            world.in_root(&format!("/opt/{name}")),
            format!("\x7fELF {name}"),
        );
    }
    let pin = format!(
        "[[pin]]\nsha256 = \"{}\"\nreason = \"read\"",
        sha256("\x7fELF pinned")
    );
    world.policy(
        "",
        &format!("{pin}\n[[excuse]]\npath = \"/opt/excused\"\nreason = \"ours\""),
    );
    let counts =
        "code files: 1 blocking, 1 verified, 1 pinned, 1 excused; data files: 1 verified, ";
    assert!(printed(&world, "").starts_with(&format!("INCOMPLETE  {counts}")));
    for format in ["markdown", "junit", "sarif"] {
        let report = printed(&world, &format!("--format {format}"));
        assert!(
            report.contains(&format!("INCOMPLETE, {counts}")),
            "{report}"
        );
    }
    let page = printed(&world, "--format html");
    for tag in [
        "incomplete\">1 blocking",
        "pass\">1 verified",
        "note\">1 excused",
    ] {
        assert!(
            page.contains(&format!("<span class=\"tag {tag}</span>")),
            "{tag}"
        );
    }
}

#[test]
fn the_headline_names_a_problem_that_no_file_accounts_for() {
    let world = World::new();
    world.bundle();
    let digest = sha256("other");
    let run = world.run(&format!(
        "replay run.bundle --policy policy.toml --observation-digest {digest}"
    ));
    let headline = run.exits(1).stdout.lines().next().unwrap();
    assert!(
        headline.ends_with("; blocked by observation-digest-mismatch"),
        "{headline}"
    );
}

#[test]
fn a_usual_pass_fits_a_screen_and_verbose_and_files_list_all() {
    let world = large_world();
    let files = world.check("");
    let usual = printed(&world, "--report text=report");
    assert!(
        usual.starts_with("PASS") && usual.lines().count() <= 40,
        "{usual}"
    );
    assert!(usual.contains("600 data files: 20 in part0, ") && usual.contains("--verbose"));
    let written = fs::read_to_string(world.path("report")).unwrap();
    for complete in [printed(&world, "--verbose"), written] {
        for file in files.files() {
            assert!(
                complete.contains(&format!(" {}\n", file["path"].as_str().unwrap())),
                "{file}"
            );
        }
    }
    world
        .check("--brief --verbose")
        .exits(2)
        .says("cannot be used with");
}

#[test]
fn blocking_files_and_unverified_code_are_never_just_counted() {
    let world = large_world();
    let [changed, excused] = ["/usr/share/0", "/opt/ours"]
        .map(|folder| Vec::from_iter((0..20).map(|number| format!("{folder}/{number}"))));
    for path in changed.iter().chain(&excused) {
        write(
            world.in_root(path),
            if excused.contains(path) {
                "\x7fELF"
            } else {
                "changed"
            },
        );
    }
    world.policy("", "[[excuse]]\npath = \"/opt/ours/*\"\nreason = \"ours\"");
    let lists = |text: &str, paths: &[String]| {
        paths
            .iter()
            .all(|path| text.split_whitespace().any(|word| word == path))
    };
    let markdown = printed(&world, "--format markdown");
    let (unfolded, _) = markdown.split_once("<details>").unwrap();
    for text in [&printed(&world, ""), unfolded] {
        assert!(lists(text, &changed) && lists(text, &excused), "{text}");
    }
    let brief = printed(&world, "--brief");
    assert!(
        lists(&brief, &changed) && !brief.contains("/opt/ours/"),
        "{brief}"
    );
    assert!(brief.contains("excused: ours (20 files)"));
}

#[test]
fn a_changed_file_is_headed_as_a_contradiction() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF evil");
    write(world.in_root("/opt/ours"), "\x7fELF ours");
    for format in ["markdown", "html"] {
        let report = printed(&world, &format!("--format {format}"));
        let order = [
            "What the evidence contradicts",
            LIBRARY,
            "What else blocks",
            "/opt/ours",
        ];
        assert!(
            order.map(|words| report.find(words).unwrap()).is_sorted(),
            "{report}"
        );
    }
}

#[test]
fn a_green_box_holds_no_unverified_file() {
    let world = World::with(&[demo("1.0").conffile("/etc/demo", "shipped")]);
    write(world.in_root("/etc/demo"), "edited");
    let page = printed(&world, "--format html");
    let boxes = page.split("<li class=\"pass\">").skip(1);
    let boxes = Vec::from_iter(boxes.map(|rest| rest.split_once("</li>").unwrap().0));
    assert_eq!(boxes.len(), 5);
    assert!(
        boxes.iter().all(|content| !content.contains("unverified")),
        "{boxes:?}"
    );
    let verdict = world.check("");
    let is_unproved = |file: &&Value| file["status"] == "unverified" && file["package"].is_object();
    let unproved = verdict
        .has("/etc/demo", "configuration")
        .files()
        .iter()
        .filter(is_unproved);
    let remark = format!(
        "does not prove: {} unverified but not required.",
        unproved.count()
    );
    assert!(page.contains(&remark), "{page}");
}

#[test]
fn a_key_has_its_owners_name_beside_its_fingerprint() {
    let world = World::new();
    let verdict = world.check("-o run.bundle").json;
    let user_id = verdict["chains"][0]["signers"][0]["user_id"]
        .as_str()
        .unwrap();
    let (owner, fingerprint) = (user_id.split(" <").next().unwrap(), world.key.fingerprint());
    for format in FOR_PEOPLE {
        let replay = |flags| world.run(&format!("replay run.bundle --format {format} {flags}"));
        replay("--policy policy.toml").says(&format!("{fingerprint} {owner}"));
        replay("").says(&format!("{fingerprint}, which calls itself"));
    }
}

#[test]
fn that_the_subject_could_replace_the_report_stands_before_the_scope() {
    let world = World::for_jobs(&[]);
    let reports = FOR_PEOPLE.map(|format| format!("--report {format}={format}"));
    world.job(&reports.join(" "), "").exits(0);
    for format in FOR_PEOPLE {
        let report = fs::read_to_string(world.path(format)).unwrap();
        let order = ["could have replaced the report", "distproof ran"];
        assert!(
            order.map(|words| report.find(words).unwrap()).is_sorted(),
            "{format}"
        );
    }
}

#[test]
fn a_bills_serial_number_follows_the_verdict() {
    let world = World::new();
    world.bundle();
    let serial = |flags: &str| {
        let run = world.run(&format!("replay run.bundle --format cyclonedx {flags}"));
        run.json["serialNumber"].as_str().unwrap().to_owned()
    };
    assert_eq!(serial(""), serial(""));
    assert_ne!(serial(""), serial("--policy policy.toml"));
}
