//! A builder's own files: key -> attestation -> file. `system/sigstore.rs` has the keyless builders.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Builder, COMMIT, LIBRARY, Run, World, flipped, provenance, write};

const APP: &str = "/opt/app/server";
const CODE: &str = "\x7fELF server";
const SCOPE: &str = "paths = [\"/opt/app/**\"]";

fn release() -> Builder {
    Builder::new("Release")
}

/// A root with the server, its provenance in `repo`, and a policy that approves its builder.
fn deployed() -> World {
    let world = World::new();
    write(world.in_root(APP), CODE);
    write(
        world.path("repo/server.json"),
        release().attest("server", CODE),
    );
    world.policy("", &release().table(&world, SCOPE));
    world
}

/// With this text as the only attestation at hand.
fn check_with(world: &World, attestations: impl AsRef<[u8]>) -> Run {
    let _ = fs::remove_dir_all(world.path("home"));
    write(world.path("repo/server.json"), attestations);
    world.check("")
}

#[test]
fn a_file_that_an_approved_builder_attests_is_verified_with_its_source() {
    let world = deployed();
    let run = world.check("-o run.bundle");
    run.exits(0).has(APP, "verified").has(LIBRARY, "verified");
    assert_eq!(run.file(APP)["builder"], "Release");
    let attestation = &run.json["attestations"][0];
    let source =
        ["repository", "commit", "workflow", "key"].map(|field| attestation[field].clone());
    assert_eq!(
        source,
        [
            "https://git.example/team/app",
            COMMIT,
            "release.yml",
            &release().fingerprint()
        ]
    );
    run.says(&format!(
        "Release built 1 file from https://git.example/team/app at commit {COMMIT}"
    ));
    assert_eq!(world.replay("").exits(0).json["files"], run.json["files"]);
    world
        .replay("--purpose current --at 2126-01-01")
        .has(APP, "verified");

    for command in ["text", "markdown", "html", "cyclonedx"]
        .map(|format| format!("replay run.bundle --format {format}"))
        .iter()
        .chain([&format!("explain run.bundle {APP}")])
    {
        let report = world.run(&format!("{command} --policy policy.toml"));
        report
            .exits(0)
            .says("Release")
            .says("git.example/team/app")
            .says(COMMIT)
            .says("release.yml");
    }
}

#[test]
fn a_bundle_keeps_only_the_attestations_that_name_its_files_and_brings_no_builder() {
    let world = deployed();
    write(
        world.path("repo/other.json"),
        release().attest("other", "other bytes"),
    );
    world.policy("", "");
    let manifest = world.bundle().json("manifest.json");
    assert_eq!(manifest["requires"], json!(["attestations"]));
    let unapproved = world.replay("");
    unapproved
        .exits(3)
        .has(APP, "not-packaged")
        .finds("builder-not-approved");
    assert_eq!(unapproved.json["attestations"].as_array().unwrap().len(), 1);
    world.policy("", &release().table(&world, SCOPE));
    world.replay("").exits(0).has(APP, "verified");
}

#[test]
fn other_bytes_another_place_and_another_key_are_not_verified() {
    let world = deployed();
    write(world.in_root("/opt/elsewhere"), CODE);
    world
        .check("")
        .exits(3)
        .has(APP, "verified")
        .has("/opt/elsewhere", "relocated")
        .says("outside its `paths`");
    fs::remove_file(world.in_root("/opt/elsewhere")).unwrap();

    check_with(&world, Builder::new("Stranger").attest("server", CODE))
        .exits(3)
        .has(APP, "provenance-missing")
        .finds("builder-not-approved");
    let mut swapped = release().sign(&provenance(&[("server", b"earlier")]));
    swapped["payload"] =
        release().sign(&provenance(&[("server", CODE.as_bytes())]))["payload"].clone();
    check_with(&world, swapped.to_string())
        .exits(3)
        .has(APP, "provenance-missing");

    write(world.in_root(APP), "\x7fELF changed");
    check_with(&world, release().attest("server", CODE))
        .exits(3)
        .has(APP, "provenance-missing");
}

#[test]
fn a_builder_of_packages_or_with_a_revoked_key_vouches_for_no_file() {
    let world = deployed();
    world.policy("", &release().table(&world, "packages = [\"*\"]"));
    world.check("").exits(3).has(APP, "not-packaged");
    let revoked = format!("revoked = [\"{}\"]", release().fingerprint());
    world.policy(&revoked, &release().table(&world, SCOPE));
    world.check("").exits(3).finds("key-revoked");
}

#[test]
fn no_builder_speaks_for_a_system_packages_file() {
    let world = deployed();
    world.policy("", &release().table(&world, "paths = [\"/**\"]"));
    write(world.in_root(LIBRARY), CODE);
    world.check("").exits(1).has(LIBRARY, "mismatch");
    // Nor once the database has been made to forget the file.
    write(world.in_root("/var/lib/dpkg/info/libdemo.list"), "/usr\n");
    world.check("").exits(1).has(LIBRARY, "mismatch");
}

#[test]
fn only_provenance_of_a_good_run_vouches() {
    let world = deployed();
    let with = |change: &dyn Fn(&mut Value)| {
        let mut statement = provenance(&[("server", CODE.as_bytes())]);
        change(&mut statement);
        check_with(&world, release().sign(&statement).to_string())
    };
    for predicate in [
        "https://slsa.dev/provenance/v0.2",
        "https://docs.pypi.org/attestations/publish/v1",
    ] {
        with(&|statement| statement["predicateType"] = predicate.into()).exits(0);
    }
    for predicate in [
        "https://spdx.dev/Document",
        "https://slsa.dev/verification_summary/v1",
        "urn:distproof:verdict:v1",
    ] {
        with(&|statement| statement["predicateType"] = predicate.into())
            .exits(3)
            .finds("not-provenance");
    }
    let of_run = |outcome: &str, command_failed: bool| {
        with(&|statement| {
            statement["predicate"]["urn:distproof:outcome:v1"] =
                json!({ "outcome": outcome, "command_failed": command_failed });
        })
    };
    of_run("pass", false).exits(0);
    for (outcome, command_failed) in [("pass", true), ("incomplete", false), ("fail", false)] {
        of_run(outcome, command_failed)
            .exits(3)
            .says("a run that did not pass");
    }
    with(&|statement| {
        statement["predicate"]["buildDefinition"]["buildType"] = "urn:distproof:launch:v1".into()
    })
    .exits(3);
    for annotations in [
        json!({ "folder": true }),
        json!({ "changedDuringRun": false }),
    ] {
        with(&|statement| statement["subject"][0]["annotations"] = annotations.clone()).exits(3);
    }
}

#[test]
fn an_excuse_still_covers_a_file_without_provenance_unless_the_builder_is_required() {
    let world = deployed();
    let excuse = "[[excuse]]\npath = \"/opt/**\"\nwhen = [\"*\"]\nreason = \"ours\"";
    world.policy("", &(release().table(&world, SCOPE) + excuse));
    check_with(&world, "")
        .exits(0)
        .has(APP, "provenance-missing");
    world.policy(
        "",
        &(release().table(&world, &format!("{SCOPE}\nrequired = true")) + excuse),
    );
    check_with(&world, "")
        .exits(3)
        .has(APP, "provenance-missing");
    check_with(&world, release().attest("server", CODE)).exits(0);
}

#[test]
fn attestations_are_found_in_every_form_and_spelling() {
    let world = deployed();
    let envelope = release().sign(&provenance(&[("server", CODE.as_bytes())]));
    let bundle = json!({ "verificationMaterial": { "publicKey": {} }, "dsseEnvelope": envelope });
    let other = release().attest("other", "other");
    let utf16 = format!("\u{feff}{envelope:#}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for text in [
        format!("\u{feff} {envelope:#}\n")
            .replace('\n', "\r\n")
            .into_bytes(),
        utf16,
        format!("{other}\n\n{bundle}\n").into_bytes(),
        json!({ "attestations": [{ "bundle": bundle }] })
            .to_string()
            .into_bytes(),
        json!([{ "attestation": { "bundle": bundle } }])
            .to_string()
            .into_bytes(),
    ] {
        check_with(&world, text).exits(0);
    }
    let cut_short = envelope.to_string();
    check_with(&world, &cut_short[..cut_short.len() / 2])
        .exits(3)
        .says("left out the attestation");
}

#[test]
fn the_store_keeps_provenance_and_a_bundle_cannot_lose_or_alter_it_unnoticed() {
    let world = deployed();
    world.run("store add repo/server.json").exits(0);
    fs::remove_file(world.path("repo/server.json")).unwrap();
    let bundle = world.bundle();
    world.replay("").exits(0);
    bundle.overwrite("attestation", &flipped(bundle.read("attestation")));
    world
        .replay("")
        .exits(1)
        .finds("attestation-altered")
        .has(APP, "provenance-missing");
    fs::remove_file(bundle.path("attestation")).unwrap();
    world.replay("").exits(3).finds("blob-missing");
}

#[test]
fn a_mistake_in_a_builder_is_named_with_its_line() {
    let world = deployed();
    world.signing_keys(1);
    let github = "issuer = \"https://token.actions.githubusercontent.com\"";
    for (table, words) in [
        (
            "key = \"Release.pem\"".to_owned(),
            "needs `paths` or `packages`",
        ),
        (SCOPE.to_owned(), "either `key`, or Sigstore's"),
        (
            format!("{SCOPE}\nkey = \"Release.pem\"\nrepository = \"a/b\""),
            "either `key`",
        ),
        (
            format!("{SCOPE}\n{github}\nidentity = \"*\""),
            "needs the `repository`",
        ),
        (format!("{SCOPE}\nkey = \"absent.pem\""), "line 7"),
        (
            format!("{SCOPE}\nkey = \"ed25519.pem\""),
            "holds a private key",
        ),
        (
            format!("{SCOPE}\n{github}\nrepository = \"a/b\"\ntrusted_root = \"key.asc\""),
            "the trusted root cannot be used",
        ),
    ] {
        world.policy("", &format!("[[builder]]\nname = \"Release\"\n{table}"));
        world.run("policy check policy.toml").exits(2).says(words);
    }
}

#[test]
fn the_policys_digest_covers_a_builders_key() {
    let world = deployed();
    let before = world.check("").json["policy"]["sha256"].clone();
    world
        .run("policy check policy.toml")
        .exits(0)
        .says(&release().fingerprint());
    Builder::new("Stranger").table(&world, SCOPE);
    fs::rename(world.path("Stranger.pem"), world.path("Release.pem")).unwrap();
    assert_ne!(world.check("").json["policy"]["sha256"], before);
}

#[test]
fn a_claim_in_a_package_database_lifts_no_requirement() {
    let world = deployed();
    let excuse = "[[excuse]]\npath = \"/opt/**\"\nwhen = [\"*\"]\nreason = \"ours\"";
    world.policy(
        "",
        &(release().table(&world, &format!("{SCOPE}\nrequired = true")) + excuse),
    );
    write(world.in_root(APP), "\x7fELF changed");
    let made_up = world.in_root("/lib/apk/db/installed");
    write(
        &made_up,
        "P:made-up\nV:1\nA:x86_64\nS:1\nF:opt/app\nR:server\n",
    );
    assert_eq!(world.check("").exits(3).file(APP)["blocking"], true);
    fs::remove_file(made_up).unwrap();
    write(
        world.in_root("/var/lib/dpkg/info/libdemo.list"),
        format!("{LIBRARY}\n{APP}\n"),
    );
    assert_eq!(world.check("").exits(3).file(APP)["blocking"], true);

    // Nor does the claim of a package for which there is no evidence at all.
    let database = world.in_root("/var/lib/dpkg");
    write(database.join("info/libdemo.list"), format!("{LIBRARY}\n"));
    write(database.join("info/made-up.list"), format!("{APP}\n"));
    let status = fs::read_to_string(database.join("status")).unwrap();
    let made_up = "Package: made-up\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n";
    write(database.join("status"), format!("{status}\n{made_up}"));
    let run = world.check("");
    run.exits(3).has(APP, "version-not-available");
    assert_eq!(run.file(APP)["blocking"], true);
}

#[test]
fn an_output_that_the_run_did_not_make_is_not_verified_by_its_provenance() {
    let world = World::for_jobs(&[]);
    world.signing_keys(1);
    write(world.in_root("/srv/planted"), CODE);
    world
        .job("--output root/srv/planted -o build.tar", "")
        .exits(0);
    world.run("attest sign build.tar --policy policy.toml --predicate provenance --key ed25519.pem -o repo/build.json").exits(0).says("it was there before the run");
    world.policy(
        "",
        "[[builder]]\nname = \"Release\"\nkey = \"ed25519.pub\"\npaths = [\"/srv/**\"]",
    );
    world.check("").has("/srv/planted", "provenance-missing");
}
