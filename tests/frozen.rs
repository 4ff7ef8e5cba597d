//! Suites that are no longer signed anew, and the warning before metadata ages out.
//!
//! ```text
//! 2024-06-01            2024-11-28             2025-12-30     2026-01-01
//! "one" is last signed  it reaches max_age     its updates    the replay
//! ```

use crate::support::{Key, LIBRARY, Repository, Run, World, write};

const CURRENT: &str = "purpose = \"current\"\nmax_age = \"180d\"";
const FROZEN: &str = "frozen = { one = \"2024-06-01\" }";
const FRESH: &str = "Tue, 30 Dec 2025 00:00:00 UTC";

fn updates(key: &Key, suite: &str, date: &str) -> Repository {
    Repository::new(key, &[])
        .field("Suite", suite)
        .field("Date", date)
}

fn check_beside(world: &World, updates: &Repository) -> Run {
    world.publish(&world.repository);
    updates.publish(&world.path("updates"));
    world.check("--from updates --at 2026-01-01 -o run.bundle --force")
}

#[test]
fn a_frozen_suite_is_current_beside_fresh_updates_which_the_bundle_keeps() {
    let world = World::new();
    for (suite, setting) in [
        ("one-security", FROZEN),
        ("one-updates", "frozen = { ONE = 2024-05-01 }"),
    ] {
        world.policy(CURRENT, setting);
        check_beside(&world, &updates(&world.key, suite, FRESH)).exits(0);
        let run = world.replay("--at 2026-01-01");
        assert_eq!(run.exits(0).json["chains"].as_array().unwrap().len(), 2);
        world
            .replay("--at 2026-12-01")
            .exits(3)
            .says("one-security or one-updates");
    }
    world.run("store gc --apply --root root").exits(0);
    world
        .run("check --root root --offline --policy policy.toml --at 2026-01-01")
        .exits(0)
        .says("approved and frozen");
}

#[test]
fn a_bundle_made_for_history_keeps_the_updates_too() {
    let world = World::new();
    world.policy("max_age = \"180d\"", FROZEN);
    check_beside(&world, &updates(&world.key, "one-security", FRESH)).exits(0);
    world.replay("--purpose current --at 2026-01-01").exits(0);
}

#[test]
fn nothing_else_keeps_a_frozen_suite_current() {
    let (world, vendor) = (World::new(), Key::new());
    write(world.path("vendor.asc"), vendor.armored());
    let second = format!(
        "[[publisher]]\nname = \"Vendor\"\nfingerprints = [\"{}\"]\nkeyring = \"vendor.asc\"",
        vendor.fingerprint()
    );
    world.policy(CURRENT, &format!("{FROZEN}\n{second}"));
    let fresh = updates(&world.key, "one-security", FRESH);
    for other in [
        updates(&world.key, "one-security", "Sun, 02 Jun 2024 00:00:00 UTC"),
        fresh
            .clone()
            .field("Valid-Until", "Wed, 31 Dec 2025 00:00:00 UTC"),
        updates(&world.key, "two-security", FRESH),
        updates(&world.key, "one-backports", FRESH),
        updates(&Key::new(), "one-security", FRESH),
        updates(&vendor, "one-security", FRESH),
    ] {
        check_beside(&world, &other)
            .exits(3)
            .finds("metadata-too-old")
            .has(LIBRARY, "verified");
    }
}

#[test]
fn only_the_last_metadata_of_the_suite_itself_is_frozen() {
    let mut world = World::new();
    let fresh = updates(&world.key, "one-security", FRESH);
    world.policy(CURRENT, "frozen = { one = \"2024-06-02\" }");
    check_beside(&world, &fresh).exits(3);

    world.policy(CURRENT, FROZEN);
    let last = world.repository.clone();
    // An old pocket shares the codename, and a publisher's own end of validity stands.
    for repository in [
        last.clone().field("Suite", "one-updates"),
        last.field("Valid-Until", "Sat, 08 Jun 2024 00:00:00 UTC"),
    ] {
        world.repository = repository;
        check_beside(&world, &fresh).exits(3);
    }
}

#[test]
fn the_verdict_warns_two_weeks_ahead_and_names_the_setting() {
    let world = World::new();
    world.policy(CURRENT, "");
    let setting = r#"frozen = { one = \"2024-06-01\" }"#;
    assert!(
        !world
            .check("--at 2024-11-13")
            .exits(0)
            .has_finding("metadata-ages-out")
    );
    world
        .check("--at 2024-11-14")
        .exits(0)
        .finds("metadata-ages-out")
        .says("on 2024-11-28")
        .says(setting);
    world.check("--at 2024-11-29").exits(3).says(setting);

    world.policy(CURRENT, FROZEN);
    world
        .check("--at 2024-11-14")
        .exits(0)
        .finds("metadata-ages-out");
    updates(&world.key, "one-security", "Wed, 13 Nov 2024 00:00:00 UTC")
        .publish(&world.path("updates"));
    assert!(
        !world
            .check("--from updates --at 2024-11-14")
            .exits(0)
            .has_finding("metadata-ages-out")
    );
}

#[test]
fn the_built_in_publishers_know_their_frozen_suites_and_a_bad_day_is_refused() {
    let world = World::new();
    write(
        world.path("gate.toml"),
        "version = 1\ninclude = [\"debian\", \"ubuntu\"]",
    );
    world
        .run("policy check gate.toml")
        .exits(0)
        .says("bookworm since 2026-07-11")
        .says("noble since 2024-04-25");
    world.policy("", "frozen = { one = \"01/06/2024\" }");
    world
        .run("policy check policy.toml")
        .exits(2)
        .says("line 7")
        .says("is not a day");
}

#[test]
fn updates_that_age_out_are_warned_of_and_never_offered_as_frozen() {
    let world = World::new();
    world.policy(CURRENT, FROZEN);
    let run = check_beside(
        &world,
        &updates(&world.key, "one-security", "Thu, 10 Jul 2025 00:00:00 UTC"),
    );
    run.exits(0)
        .finds("metadata-ages-out")
        .says("on 2026-01-06");
    assert!(!run.stdout.contains("frozen = "));
}
