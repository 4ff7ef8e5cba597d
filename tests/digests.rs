//! What reports say of the observation's digest, and of another digest given in its place.

use std::fs;

use crate::support::{World, sha256, write};

#[test]
fn only_a_replay_says_that_the_digest_was_kept_apart() {
    let world = World::new();
    world.policy("", "[require]\nobservation_digest = true");
    let formats = [
        "text",
        "json",
        "markdown",
        "html",
        "junit",
        "sarif",
        "cyclonedx",
        "csv",
    ];
    let reports = formats
        .map(|format| format!("--report {format}={format}"))
        .join(" ");
    let checked = world.check(&format!("-o run.bundle {reports}"));
    assert_eq!(
        checked.exits(0).json["observation"]["held_against_digest"],
        true
    );
    let report = |format: &str| fs::read_to_string(world.path(format)).unwrap();
    for format in formats {
        assert!(!report(format).contains("kept"), "{format}");
    }
    assert!(
        ["markdown", "html"]
            .iter()
            .all(|format| report(format).contains("computed its digest itself"))
    );

    let digest = checked.json["observation"]["sha256"].as_str().unwrap();
    world
        .replay(&format!("--observation-digest {digest} {reports}"))
        .exits(0);
    assert!(
        ["markdown", "html"]
            .iter()
            .all(|format| report(format).contains("kept apart"))
    );
}

#[test]
fn a_digest_of_something_else_is_named_and_accuses_nobody() {
    let world = World::new();
    let verdict = world.check("-o run.tar").json;
    let digest_of = |name: &str| verdict[name]["sha256"].as_str().unwrap().to_owned();
    let replay = |flags: &str| {
        world.run(&format!(
            "replay run.tar --policy policy.toml --format json --report html=page {flags}"
        ))
    };
    for (digest, what) in [
        (
            sha256(fs::read(world.path("run.tar")).unwrap()),
            "the sha256sum of the bundle's tar file",
        ),
        (digest_of("bundle"), "the bundle's digest"),
        (digest_of("policy"), "the policy's digest"),
    ] {
        write(
            world.path("list"),
            format!("{}  other.tar\n{digest}  run.tar\n", sha256("other")),
        );
        for flags in [
            &format!("--observation-digest {digest}"),
            "--observation-digests list",
        ] {
            let run = replay(flags);
            run.exits(1)
                .finds("observation-digest-mismatch")
                .says(what)
                .says("is the observation's digest");
            assert!(!run.stdout.contains("altered"), "{}", run.stdout);
            assert!(
                !fs::read_to_string(world.path("page"))
                    .unwrap()
                    .contains("altered")
            );
        }
    }
    replay(&format!("--observation-digest {}", sha256("other")))
        .exits(1)
        .says("The bundle itself was altered");
}
