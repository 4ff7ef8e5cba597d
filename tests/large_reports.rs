//! Reports of large verdicts and batches stay within what GitHub takes.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::{LIBRARY, World, sha256, shell, write};

const MIB: usize = 1 << 20;

fn report(world: &World, bundles: &str, format: &str) -> String {
    world
        .run(&format!(
            "replay {bundles} --policy policy.toml --format {format}"
        ))
        .stdout
}

/// An archive of copies of `run.bundle`, and a broken bundle.
fn archive(world: &World, copies: usize) {
    shell(
        &world.path(""),
        &format!(
            "rm -rf archive; mkdir archive; echo cut >archive/broken.tar; for n in $(seq {copies}); do cp -r run.bundle archive/$n; done"
        ),
    );
}

#[test]
fn markdown_has_its_digests_first_and_stays_under_a_mebibyte() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF changed");
    let bundle = world.bundle();
    bundle.add_files(1500, true, |number| {
        format!("/srv/{number}/{}", "|".repeat(300))
    });
    bundle.add_files(1500, false, |number| {
        format!("/srv/data/{number}/{}", "<".repeat(300))
    });
    bundle.edit_observation(|observation| {
        observation["labels"] =
            Value::from_iter((0..300).map(|number| (format!("key{number}"), "&".repeat(900))));
    });
    let digest = bundle.observation_digest();
    let digest = digest.trim_start_matches("sha256:");

    let single = report(&world, "run.bundle", "markdown");
    assert!(
        single.len() < MIB && single[..1000].contains(digest),
        "{}",
        single.len()
    );
    for words in [
        LIBRARY,
        "more, for which there is no room",
        "### Not covered",
        "### Taken on trust",
    ] {
        assert!(single.contains(words), "{words}");
    }
    assert!(report(&world, "run.bundle --verbose", "markdown").len() > 3 * MIB);

    archive(&world, 12);
    let batch = report(&world, "archive", "markdown");
    assert!(batch.len() < MIB, "{}", batch.len());
    assert_eq!(
        batch
            .split("## distproof: ")
            .next()
            .unwrap()
            .matches(digest)
            .count(),
        12
    );
    assert!(batch.contains("broken.tar") && batch.contains("no room for the reports of"));
}

#[test]
fn a_large_batch_has_a_row_for_each_bundle_and_no_pages_unless_asked() {
    let world = World::new();
    world.bundle();
    archive(&world, 50);
    for (format, page) in [("html", "<article"), ("markdown", "### Not covered\n")] {
        let brief = report(&world, "archive", format);
        assert!(
            brief.contains("archive/50")
                && brief.contains("broken.tar")
                && brief.contains("Not covered in some or all")
                && !brief.contains(page),
            "{format}"
        );
        assert_eq!(
            report(&world, "archive --verbose", format)
                .matches(page)
                .count(),
            50
        );
    }
}

/// Gives the runs of a log that meets GitHub's rules.
fn accepted_by_code_scanning(log: &str) -> Vec<Value> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(log.as_bytes()).unwrap();
    assert!(gzip.finish().unwrap().len() < 10_000_000);
    let Value::Array(runs) = serde_json::from_str::<Value>(log).unwrap()["runs"].take() else {
        panic!()
    };
    let categories = runs.iter().map(|run| {
        run["automationDetails"]["id"]
            .as_str()
            .and_then(|id| Some(id.rsplit_once('/')?.0))
    });
    assert!(runs.len() <= 20 && BTreeSet::from_iter(categories).len() == runs.len());
    for run in &runs {
        let (results, rules) = (
            run["results"].as_array().unwrap(),
            run["tool"]["driver"]["rules"].as_array().unwrap(),
        );
        let fingerprints = results.iter().map(|result| {
            result["partialFingerprints"]["primaryLocationLineHash"]
                .as_str()
                .unwrap()
        });
        assert!(
            results.len() <= 25_000 && BTreeSet::from_iter(fingerprints).len() == results.len()
        );
        assert!(
            rules.iter().all(|rule| rule["help"]["text"].is_string()
                && rule["fullDescription"]["text"].is_string())
        );
        assert!(
            results
                .iter()
                .all(|result| rules.iter().any(|rule| rule["id"] == result["ruleId"]))
        );
    }
    runs
}

#[test]
fn sarif_of_a_batch_has_a_category_for_each_run_or_is_one_run() {
    let world = World::new();
    write(world.in_root(LIBRARY), "\x7fELF changed");
    world.bundle();
    let errors = |runs: &[Value]| {
        let results = runs
            .iter()
            .flat_map(|run| run["results"].as_array().unwrap());
        results.filter(|result| result["level"] == "error").count()
    };
    let single = accepted_by_code_scanning(&report(&world, "run.bundle", "sarif"));
    let notifications = single[0]["invocations"][0]["toolExecutionNotifications"]
        .as_array()
        .unwrap();
    assert_eq!(
        notifications.len(),
        world.replay("").json["not_covered"]
            .as_array()
            .unwrap()
            .len()
    );
    for (copies, expected_runs) in [(19, 20), (20, 1)] {
        archive(&world, copies);
        let runs = accepted_by_code_scanning(&report(&world, "archive", "sarif"));
        assert_eq!(
            (runs.len(), errors(&runs)),
            (expected_runs, copies * errors(&single) + 1)
        );
    }
    accepted_by_code_scanning(&report(&world, "run.bundle run.bundle", "sarif"));
}

#[test]
fn sarif_keeps_the_errors_and_says_how_many_results_it_leaves_out() {
    let world = World::new();
    let bundle = world.bundle();
    bundle.add_files(25_000, false, |number| format!("/srv/a/{number}"));
    bundle.add_files(10, true, |number| format!("/srv/z/{number}"));
    let runs = accepted_by_code_scanning(&report(&world, "run.bundle", "sarif"));
    let results = runs[0]["results"].as_array().unwrap();
    assert_eq!(
        results
            .iter()
            .filter(|result| result["level"] == "error")
            .count(),
        10
    );
    assert_eq!(
        json!([results.len(), results[24_999]["ruleId"]]),
        json!([25_000, "more-results"])
    );
}

#[test]
#[ignore = "takes a minute without optimisation"]
fn sarif_of_names_that_do_not_compress_stays_within_its_size() {
    let world = World::new();
    let noise = |number: usize| {
        String::from_iter((0..30).map(|part| format!("/{}", sha256(format!("{number} {part}")))))
    };
    world.bundle().add_files(5000, true, noise);
    let runs = accepted_by_code_scanning(&report(&world, "run.bundle", "sarif"));
    assert!(runs[0]["properties"]["artifactsLeftOut"].as_u64() > Some(0));
}
