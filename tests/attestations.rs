//! Signing a verdict, and what a signature lets through. `system/ledger.rs` has cosign check the
//! envelopes.

use std::fs;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::support::{BundleFolder, LIBRARY, Run, World, demo, flipped, sha256, write};

fn sign(world: &World, more: &str) -> Run {
    world.run(&format!(
        "attest sign run.bundle --policy policy.toml --key ed25519.pem -o signed --force {more}"
    ))
}

fn verify(world: &World, more: &str) -> Run {
    world.run(&format!("attest verify signed --key ed25519.pub {more}"))
}

#[test]
fn verify_exits_with_the_attested_outcome_under_each_predicate() {
    let world = World::for_jobs(&[demo("1.0")]);
    world.signing_keys(1);
    write(world.in_root(LIBRARY), "changed");
    let changed = format!("code root{LIBRARY}");
    for (steps, exit) in [("", 0), ("exit 1", 4), ("code key.asc", 3), (&changed, 1)] {
        world
            .job("-o run.bundle --force --output key.asc", steps)
            .exits(exit);
        for predicate in ["verdict", "vsa", "provenance"] {
            sign(&world, &format!("--predicate {predicate}")).exits(0);
            verify(&world, "--bundle run.bundle")
                .exits(exit)
                .says("is the attested bundle")
                .says("/opt/app/server")
                .says("not covered");
            let statement = verify(&world, "--signature-only --format json")
                .exits(0)
                .json
                .clone();
            if predicate == "vsa" {
                assert_eq!(
                    statement["predicate"]["verificationResult"],
                    if exit == 0 { "PASSED" } else { "FAILED" }
                );
            }
            assert!(!statement.to_string().contains("SLSA_"));
        }
    }
}

#[test]
fn the_statements_hold_the_verdict_and_the_runs_inputs_and_outputs() {
    let world = World::for_jobs(&[]);
    world.signing_keys(1);
    write(world.path("made"), "old");
    world
        .job(
            "-o run.bundle --input key.asc --output made --output absent",
            "write made new",
        )
        .exits(0);
    sign(&world, "--cache").says("never backs an attestation");
    let statement = verify(&world, "--format json").json;
    assert_eq!(statement["predicate"], world.replay("").json);
    assert_eq!(
        statement["subject"][0]["digest"]["sha256"],
        sha256(fs::read(world.path("run.bundle/manifest.json")).unwrap())
    );

    sign(&world, "--predicate provenance").exits(0);
    let statement = verify(&world, "--format json").json;
    assert_eq!(statement["subject"].as_array().unwrap().len(), 1);
    assert_eq!(statement["subject"][0]["digest"]["sha256"], sha256("new"));
    let needs = &statement["predicate"]["buildDefinition"]["resolvedDependencies"];
    assert_eq!(
        (&needs[0]["name"], &needs[1]["uri"]),
        (
            &json!("key.asc"),
            &json!("pkg:deb/example/libc@2.0?arch=amd64")
        )
    );

    write(
        world.path("run.bundle/observation.json"),
        fs::read_to_string(world.path("run.bundle/observation.json")).unwrap() + " ",
    );
    sign(&world, "--predicate provenance")
        .exits(2)
        .says("observation-altered");
    world.job("-o run.bundle --force", "");
    sign(&world, "--predicate provenance")
        .exits(2)
        .says("--output");
}

#[test]
fn a_changed_envelope_another_key_or_another_bundle_exits_1() {
    let world = World::new();
    world.signing_keys(1);
    world.bundle();
    sign(&world, "").exits(0);
    let envelope: Value = serde_json::from_slice(&fs::read(world.path("signed")).unwrap()).unwrap();
    let payload = BASE64_STANDARD
        .decode(envelope["payload"].as_str().unwrap())
        .unwrap();
    let with = |field: &str, value: Value| {
        let mut changed = envelope.clone();
        changed[field] = value;
        write(
            world.path("signed"),
            format!("\u{feff}{changed:#}\n").replace('\n', "\r\n"),
        );
        verify(&world, "--signature-only")
    };
    with(
        "payload",
        BASE64_STANDARD.encode([&payload[..], b" "].concat()).into(),
    )
    .exits(1)
    .says("no good signature");
    with("payloadType", "text/plain".into()).exits(1);
    with("signatures", json!([])).exits(1);
    with(
        "signatures",
        json!([{ "sig": "not base64!" }, { "keyid": 7, "sig": envelope["signatures"][0]["sig"] }]),
    )
    .exits(0);
    with("payload", BASE64_URL_SAFE_NO_PAD.encode(&payload).into()).exits(0);
    world.run("attest verify signed --key p256.pub").exits(1);

    let bundle = BundleFolder(world.path("run.bundle"));
    bundle.overwrite("archive", &flipped(bundle.read("archive")));
    verify(&world, "--bundle run.bundle")
        .exits(1)
        .says("was altered");
    write(bundle.0.join("observation.json"), "{}");
    verify(&world, "--bundle run.bundle")
        .exits(1)
        .says("not the attested one");
    world.bundle();
    verify(&world, "--bundle run.bundle --signature-only")
        .exits(1)
        .says("the attested one is");
}

#[test]
fn keys_are_read_as_people_save_them_and_mistakes_are_named() {
    let world = World::new();
    world.signing_keys(2);
    world.bundle();
    for name in ["p256.pem", "p256.pub"] {
        write(
            world.path(name),
            format!(
                "\u{feff}a comment\r\n{}\r\n",
                fs::read_to_string(world.path(name))
                    .unwrap()
                    .replace('\n', " \r\n  ")
            ),
        );
    }
    let sign = |more: &str| {
        world.run(&format!(
            "attest sign run.bundle --policy policy.toml {more}"
        ))
    };
    sign("--key p256.pem -o signed").exits(0);
    world.run("attest verify signed --key p256.pub").exits(0);
    sign("--key p256.pem -o signed").exits(2).says("--force");
    sign("--key p256.pem -o p256.pem --force")
        .exits(2)
        .says("would replace the key");
    sign("--key p256.pub -o other")
        .exits(2)
        .says("is a public key");
    sign("--key policy.toml -o other")
        .exits(2)
        .says("openssl genpkey");
    world
        .run("attest verify signed --key p256.pem")
        .exits(2)
        .says("-pubout");
    world
        .run("attest verify policy.toml --key p256.pub")
        .exits(2)
        .says("no DSSE envelope");
}

#[test]
fn every_public_key_in_a_file_is_tried_and_a_private_one_is_never_chosen() {
    let world = World::new();
    world.signing_keys(1);
    world.check("-o run.bundle --ledger history");
    let read = |name: &str| fs::read_to_string(world.path(name)).unwrap();
    sign(&world, "").exits(0);
    world
        .run("ledger checkpoint --ledger history --key ed25519.pem -o checkpoint")
        .exits(0);
    let signer = verify(&world, "").stdout.lines().next().unwrap().to_owned();

    let (own, other) = (read("ed25519.pub"), read("p256.pub"));
    let unsupported = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n";
    let cut_short = "-----BEGIN PUBLIC KEY-----\n!\n";
    for keys in [
        [&own, &*other],
        [&other, &own],
        [unsupported, &own],
        [cut_short, &own],
        [&read("p256.pem"), &own],
    ] {
        write(world.path("keys"), keys.join("a comment\n"));
        world
            .run("attest verify signed --key keys")
            .exits(0)
            .says(&signer);
        world
            .run("ledger verify --ledger history --checkpoint checkpoint --key keys")
            .exits(0);
    }
    write(world.path("keys"), [&other, unsupported].concat());
    world
        .run("attest verify signed --key keys")
        .exits(1)
        .says("1 other key could not be tried");
    write(world.path("keys"), unsupported);
    world
        .run("attest verify signed --key keys")
        .exits(2)
        .says("neither Ed25519 nor");

    write(world.path("ed25519.pem"), own + &read("ed25519.pem"));
    sign(&world, "").exits(0);
    write(
        world.path("ed25519.pem"),
        read("ed25519.pem") + &read("p256.pem"),
    );
    sign(&world, "").exits(2).says("holds 2 private keys");
}
