//! The policy: its syntax, scopes, freshness, pins and excuses, and the commands about it.

use std::fs;

use crate::support::{Deb, Key, LIBRARY, Repository, World, demo, edit, sha256, write};

#[test]
fn every_spelling_of_a_policy_gives_the_same_result() {
    let world = World::new();
    world.bundle();
    let (plain, fingerprint) = (
        fs::read_to_string(world.path("policy.toml")).unwrap(),
        world.key.fingerprint(),
    );
    let expected = world.replay("").stdout;
    let utf16: Vec<u8> = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        utf16,
    ] {
        write(world.path("policy.toml"), saved);
        assert_eq!(world.replay("").stdout, expected);
    }
    let grouped: Vec<&str> = (0..10)
        .map(|group| &fingerprint[group * 4..][..4])
        .collect();
    for pasted in [
        fingerprint.to_lowercase(),
        format!("0x{fingerprint}"),
        format!(" {} ", grouped.join(" \u{a0}")),
    ] {
        write(
            world.path("policy.toml"),
            plain
                .replace(&fingerprint, &pasted)
                .replace("version = 1", "version = 1\npurpose = \"Historical\""),
        );
        world.replay("").exits(0);
    }
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let world = World::new();
    for (top, rest, place, words) in [
        ("porpose = \"current\"", "", "line 2, column 1", "porpose"),
        ("", "pakages = [\"a\"]", "line 7, column 1", "pakages"),
        (
            "revoked = [\"6ED0E7B82643E131\"]",
            "",
            "line 2, column 12",
            "short key id",
        ),
        ("max_age = \"6m\"", "", "line 2, column 11", "not an age"),
        (
            "include = [\"gentoo\"]",
            "",
            "line 2, column 12",
            "built-in publisher",
        ),
        (
            "",
            "min_signatures = 2",
            "line 7, column 18",
            "min_signatures",
        ),
        (
            "",
            "min_signatures = 0",
            "line 7, column 18",
            "min_signatures",
        ),
        (
            "",
            "packages = []",
            "line 7, column 12",
            "must not be empty",
        ),
        (
            "",
            "paths = [\"opt/**\"]",
            "line 7, column 10",
            "begin it with /",
        ),
        (
            "",
            "[[excuse]]\npath = \"/a\"\nreason = \"b\"\nwhen = [\"mismatch\"]",
            "line 10, column 8",
            "not a reason",
        ),
        (
            "",
            "[[pin]]\nsha256 = \"abc\"\nreason = \"b\"",
            "line 8, column 10",
            "64 hexadecimal",
        ),
    ] {
        world.policy(top, rest);
        world
            .run("policy check policy.toml")
            .exits(2)
            .says(place)
            .says(words)
            .says("next:");
    }
    write(world.path("policy.toml"), "version = 2\nnovelty = true");
    world.check("").exits(2).says("newer release");
}

#[test]
fn the_policys_digest_covers_its_keyrings() {
    let world = World::new();
    let read = |name: &str| sha256(fs::read(world.path(name)).unwrap());
    let expected = sha256(format!(
        "{}  policy\n{}  keyring\n",
        read("policy.toml"),
        read("key.asc")
    ));
    assert_eq!(
        world.check("").json["policy"],
        serde_json::json!({ "sha256": expected, "built_in": false })
    );
    world
        .run("check --root root --offline -o run.bundle")
        .says("no reviewer of yours");
    world
        .run("replay run.bundle --policy run.bundle/policy.toml")
        .says("no reviewer of yours")
        .says(") reproduces.");
}

#[test]
fn a_publisher_vouches_only_within_its_scope() {
    let world = World::new();
    for (scope, exit) in [
        (
            "origins = [\"example\"]\nsuites = [\"one\"]\npackages = [\"libd*\"]\npaths = [\"/lib/*\", \"/var/lib/dpkg/info/libdemo:*\"]",
            0,
        ),
        ("suites = [\"stable\"]", 0),
        ("origins = [\"Debian\"]", 3),
        ("suites = [\"testing\"]", 3),
        ("packages = [\"example-*\"]", 3),
        ("paths = [\"/usr/*\"]", 3),
    ] {
        world.policy("", scope);
        world.check("").exits(exit).has(
            LIBRARY,
            if exit == 0 {
                "verified"
            } else {
                "key-not-approved"
            },
        );
    }
}

#[test]
fn a_vendor_cannot_vouch_for_another_packages_path() {
    let tool = Deb::new("vendor-tool", "1").file("/opt/tool", "tool");
    let world = World::with(&[demo("1.0"), tool.clone()]);
    write(world.in_root(LIBRARY), "\x7fELF implant");
    let implants = [
        tool.file(LIBRARY, "\x7fELF implant"),
        Deb::new("libdemo", "1.0").file(LIBRARY, "\x7fELF implant"),
    ];
    world.publish(&Repository::new(&world.key, &implants));
    world.policy("", "packages = [\"vendor-*\"]");
    world
        .check("")
        .exits(3)
        .has("/opt/tool", "verified")
        .has(LIBRARY, "key-not-approved");
}

#[test]
fn an_approved_chain_is_preferred_to_a_newer_one_by_a_stranger() {
    let world = World::new();
    Repository::new(&Key::new(), &[demo("1.0")])
        .field("Date", "Mon, 01 Jun 2026 00:00:00 UTC")
        .publish(&world.path("repo/stranger"));
    assert_eq!(
        world.check("").exits(0).json["chains"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    // Without a policy, retain keeps both.
    world
        .run("observe --root root -o observation.json")
        .exits(0);
    world
        .run("retain observation.json --from repo --offline -o run.bundle")
        .exits(0);
    world.replay("").exits(0);
}

#[test]
fn a_verdict_that_has_only_aged_is_not_called_false() {
    let world = World::new();
    world.policy("purpose = \"current\"\nmax_age = \"36500d\"", "");
    let checked = world.check("-o run.bundle");
    let at = format!(
        "--at {}",
        checked.exits(0).json["evaluated_at"].as_str().unwrap()
    );
    checked.says(&at);
    world
        .replay("--at 2200-01-01")
        .exits(3)
        .says(&format!("differs, as it may at another time; add {at} "));
    world.replay(&at).exits(0).says(") reproduces.");

    let stored = world.path("run.bundle/verdict.json");
    let honest = std::fs::read_to_string(&stored).unwrap();
    for (outcome, at) in [("incomplete", at.as_str()), ("fail", "--at 2200-01-01")] {
        write(
            &stored,
            honest.replacen("\"pass\"", &format!("\"{outcome}\""), 1),
        );
        world.replay(at).says("does NOT reproduce");
    }
}

#[test]
fn freshness_matters_only_to_the_current_purpose() {
    let world = World::new();
    let end = "Sat, 08 Jun 2024 00:00:00 UTC";
    for (max_age, (field, value), at, finding) in [
        ("max_age = \"7 Days\"", ("Label", ""), "2024-06-08", None),
        ("", ("Valid-Until", end), "2024-06-08", None),
        (
            "max_age = \"1w\"",
            ("Label", ""),
            "2024-06-08T00:00:01Z",
            Some("metadata-too-old"),
        ),
        (
            "max_age = \"1d\"",
            ("Valid-Until", end),
            "2024-06-07",
            Some("metadata-too-old"),
        ),
        (
            "max_age = \"30d\"",
            ("Valid-Until", end),
            "2024-06-08T00:00:01Z",
            Some("metadata-expired"),
        ),
        (
            "max_age = \"30d\"",
            ("Valid-Until", "soon"),
            "2024-06-02",
            Some("metadata-undated"),
        ),
        (
            "max_age = \"30d\"",
            ("Date", ""),
            "2024-06-02",
            Some("metadata-undated"),
        ),
        (
            "max_age = \"30d\"",
            ("Label", ""),
            "2024-05-31",
            Some("metadata-from-future"),
        ),
        ("", ("Label", ""), "2024-06-02", Some("metadata-unbounded")),
    ] {
        world.publish(&world.repository.clone().field(field, value));
        world.policy(&format!("purpose = \"current\"\n{max_age}"), "");
        let current = world.check(&format!("--at {at}"));
        current
            .exits(if finding.is_some() { 3 } else { 0 })
            .has(LIBRARY, "verified");
        if let Some(finding) = finding {
            current.finds(finding);
        }
        let historical = world.check(&format!("--at {at} --purpose historical"));
        assert_eq!(
            historical.exits(0).json["chains"][0]["current"],
            finding.is_none()
        );
    }
    assert_eq!(
        world.check("--at 2024-06-03T02:00:00+02:00").json["chains"][0]["age_seconds"],
        2 * 86_400
    );
}

#[test]
fn a_pin_needs_a_path_to_override_a_package() {
    let world = World::new();
    write(world.in_root("/opt/app"), "\x7fELF ours");
    let pin = |more: &str| {
        world.policy(
            "",
            &format!(
                "[[pin]]\nsha256 = \"{}\"\nreason = \"our build\"\n{more}",
                sha256("\x7fELF ours")
            ),
        )
    };
    pin("");
    assert_eq!(
        world.check("").exits(0).has("/opt/app", "pinned").json["summary"]["verified"],
        1
    );

    write(world.in_root(LIBRARY), "\x7fELF ours");
    let bundle = world.bundle();
    world.replay("").exits(1).has(LIBRARY, "mismatch");
    pin("path = \"/lib/libdemo.so.1\"");
    world
        .replay("")
        .exits(3)
        .has(LIBRARY, "pinned")
        .has("/opt/app", "not-packaged");
    pin("");
    bundle.strip();
    world
        .replay("")
        .exits(3)
        .has(LIBRARY, "version-not-available")
        .says("needs a path");
}

#[test]
fn an_excuse_covers_its_paths_and_reasons_and_no_mismatch() {
    let world = World::with(&[
        demo("1.0"),
        Deb::new("other", "1").file("/usr/bin/other", "other"),
    ]);
    write(world.in_root("/opt/app/bin/server"), "\x7fELF ours");
    let excuse = |path: &str, when: &str| {
        world.policy(
            "",
            &format!("[[excuse]]\npath = \"{path}\"\nreason = \"reviewed\"\n{when}"),
        )
    };
    for (path, when, exit) in [
        ("/opt/app/**", "", 0),
        ("/opt/app/*", "", 3),
        ("/opt/**", "when = [\"generated\"]", 3),
        ("/**", "when = [\"*\"]", 0),
    ] {
        excuse(path, when);
        world.check("").exits(exit).has("/server", "not-packaged");
    }
    write(world.in_root(LIBRARY), "changed");
    let bundle = world.bundle();
    world.replay("").exits(1);
    fs::remove_file(
        bundle
            .0
            .join("blobs/sha256")
            .join(sha256(demo("1.0").bytes())),
    )
    .unwrap();
    world.replay("").exits(0).has(LIBRARY, "evidence-missing");
    world
        .run("policy check policy.toml")
        .exits(0)
        .says("can hide a mismatch");
    excuse("/**", "");
    world.replay("").exits(3);
}

#[test]
fn requirements_can_be_raised() {
    let world = World::new();
    let bundle = world.bundle();
    world.policy("", "[require]\nfiles = \"all\"");
    world.replay("").exits(3).finds("generated");
    world.policy("", "[require]\nobservation_digest = true");
    world
        .replay("")
        .exits(3)
        .finds("observation-digest-required");
    world
        .replay(&format!(
            "--observation-digest {}",
            bundle.observation_digest()
        ))
        .exits(0);
}

#[test]
fn a_draft_approves_nothing_until_it_is_uncommented() {
    let world = World::new();
    world.publish(
        &world
            .repository
            .clone()
            .field("Origin", "Ex\"[am]*\n [[publisher]]"),
    );
    write(world.in_root("/opt/new\nline"), "\x7fELF ours");
    world.bundle();
    world
        .run("policy init run.bundle -o policy.toml")
        .exits(2)
        .says("--force");
    world
        .run("policy init run.bundle -o policy.toml --force")
        .exits(0);
    world
        .run("policy check policy.toml")
        .exits(0)
        .says("no publisher is approved");
    world.replay("").exits(3).has(LIBRARY, "key-not-approved");

    edit(world.path("policy.toml"), |draft| {
        draft.replace("\n# ", "\n").replace("\\\\n", "?")
    });
    let run = world.replay(&format!(
        "--observation-digest {}",
        sha256(fs::read(world.path("run.bundle/observation.json")).unwrap())
    ));
    assert!(
        !run.exits(0)
            .has("line", "pinned")
            .has_finding("key-from-bundle")
    );
}

#[test]
fn policy_check_tells_when_keys_expire() {
    let world = World::new();
    write(
        world.path("key.asc"),
        world.key.expiring("2020-01-01", "2025-01-01").armored(),
    );
    world
        .run("policy check policy.toml --at 2024-12-01")
        .exits(0)
        .says("expires on 2025-01-01 (warning: in 31 days)");
    world
        .run("policy check policy.toml --at 2025-02-01")
        .exits(0)
        .says("expired on 2025-01-01");
}

#[test]
fn the_shipped_policies_load_with_every_key() {
    let world = World::new();
    for name in ["built-in", "audit", "ci-gate"] {
        let run = crate::support::Run::of(
            world
                .command("policy check")
                .arg(format!("{}/policy/{name}.toml", env!("CARGO_MANIFEST_DIR"))),
        );
        run.exits(0).says(
            "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8  Debian Archive Automatic Signing Key (12/bookworm)",
        );
        assert!(!run.stdout.contains("no keyring"), "{}", run.stdout);
    }
}
