//! Signatures that have to last: several keys, a policy to insist on, folders, and time stamps.
//! `system/time_stamps.rs` makes new stamps with `openssl ts`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{LIBRARY, Run, Server, World, edit, own, shell, write};

fn signed_world() -> World {
    let world = World::new();
    world.signing_keys(1);
    world.bundle();
    world
        .run("attest sign run.bundle --policy policy.toml --key p256.pem -o signed.json")
        .exits(0);
    world
}

#[test]
fn any_of_several_keys_will_do_and_only_the_given_policy() {
    let world = signed_world();
    let verify = |flags: &str| world.run(&format!("attest verify signed.json {flags}"));
    verify("--key ed25519.pub").exits(1);
    verify("--key ed25519.pub --key p256.pub").exits(0);
    verify("--key p256.pub --policy policy.toml")
        .exits(0)
        .says("under your policy");

    write(
        world.path("sums"),
        format!("{}  /srv/x\n", crate::support::sha256("x")),
    );
    verify("--key p256.pub --policy policy.toml --lock sums")
        .exits(1)
        .says("and yours is");
    world.policy("", "[[excuse]]\npath = \"/srv/**\"\nreason = \"ours\"");
    for flags in ["", "--signature-only"] {
        verify(&format!("--key p256.pub --policy policy.toml {flags}"))
            .exits(1)
            .says("and yours is");
    }
}

#[test]
fn a_folder_is_signed_once_and_every_bundle_needs_its_attestation() {
    let world = World::new();
    world.signing_keys(1);
    world.night("archive/web/1", "web", "2026-03-01T02:00:00Z");
    world.night("archive/db/1", "db", "2026-03-01T02:00:00Z");
    let sign = || world.run("attest sign archive --policy policy.toml --key ed25519.pem -o signed");
    let verify =
        |flags: &str| world.run(&format!("attest verify signed --key ed25519.pub {flags}"));
    sign().exits(0).says("2 bundles: 2 signed.");
    verify("--bundle archive")
        .exits(0)
        .says("PASS        signed/web/1.dsse.json")
        .says("2 of 2");

    write(world.in_root(LIBRARY), "\x7fELF changed");
    world.night("archive/web/2", "web", "2026-03-02T02:00:00Z");
    verify("--bundle archive")
        .exits(1)
        .says("archive/web/2 has no attestation");
    write(world.path("archive/broken.tar"), "cut");
    sign()
        .exits(2)
        .says("1 signed; 2 had a file already")
        .says("1 could not be signed");
    fs::remove_file(world.path("archive/broken.tar")).unwrap();
    verify("--bundle archive")
        .exits(1)
        .says("FAIL        signed/web/2.dsse.json");
    verify("--bundle archive --signature-only").exits(0);

    // Neither another name nor a new bundle under an old name hides a failure.
    shell(
        &world.path(""),
        "mv signed/web/2.dsse.json signed/renamed.att; mv archive/web/1 first; cp -r archive/web/2 archive/web/1",
    );
    verify("").exits(1).says("renamed.att");
    sign().exits(2).says("is no attestation of this bundle");
    shell(
        &world.path(""),
        "rm -r signed/renamed.att archive/web/1; mv first archive/web/1",
    );

    // A copy with the right manifest and another observation hides behind no other.
    shell(&world.path("archive"), "cp -r db/1 db/copy");
    edit(world.path("archive/db/copy/observation.json"), |text| {
        text.replace("\"db\"", "\"other\"")
    });
    verify("--bundle archive --signature-only")
        .exits(1)
        .says("is not the attested one");
    fs::remove_dir_all(world.path("archive/db")).unwrap();
    verify("--bundle archive --signature-only")
        .exits(1)
        .says("not among those given");
    write(world.path("signed/db/1.dsse.json"), "cut");
    verify("--signature-only").exits(2).says("2 of 3");
    world
        .run("attest verify repo --key ed25519.pub")
        .exits(2)
        .says("holds no attestation");
}

#[test]
fn a_sigstore_bundle_holds_the_same_envelope() {
    let world = signed_world();
    world
        .run("attest sign run.bundle --policy policy.toml --key p256.pem -o run.sigstore.json")
        .exits(0);
    let [bare, bundle] = ["signed.json", "run.sigstore.json"]
        .map(|name| serde_json::from_slice::<Value>(&fs::read(world.path(name)).unwrap()).unwrap());
    assert_eq!(bundle["dsseEnvelope"]["payload"], bare["payload"]);
    world
        .run("attest verify run.sigstore.json --key p256.pub --bundle run.bundle")
        .exits(0);
    world
        .run("attest verify run.sigstore.json --key ed25519.pub")
        .exits(1);
}

/// The stamps there were made by `openssl ts`, under certificates that lasted one day.
fn stamped_world() -> World {
    let world = World::with(&[]);
    shell(
        &world.path(""),
        &format!("cp -r '{}'/* .", own("testdata/formats/2").display()),
    );
    world
}

fn verify_stamped(world: &World, file: &str, flags: &str) -> Run {
    world.run(&format!("attest verify {file} --key public.pem {flags}"))
}

#[test]
fn a_time_stamp_outlasts_its_certificates_and_counts_only_under_the_given_root() {
    let world = stamped_world();
    for file in ["run.dsse.json", "run.sigstore.json"] {
        let verify = |flags: &str| verify_stamped(&world, file, flags);
        verify("").exits(0).says("which was not checked");
        verify("--timestamp-root root.pem")
            .exits(0)
            .says("The signature existed at 2026-12-30T")
            .says("CN=Example stamps");
        verify("--timestamp-root other-root.pem")
            .exits(1)
            .says("no chain of certificates");
        verify(
            "--timestamp-root other-root.pem --timestamp-root root.pem --signed-before 2026-12-31",
        )
        .exits(0);
        verify("--timestamp-root root.pem --signed-before 2026-12-30 --signature-only")
            .exits(1)
            .says("which is not before");
        verify("--timestamp-root public.pem")
            .exits(2)
            .says("holds no certificate");
    }
    let ledger = |root: &str| {
        world.run(&format!("ledger verify --ledger history --checkpoint checkpoint.json --key public.pem --timestamp-root {root}"))
    };
    ledger("root.pem").exits(0).says("The signature existed at");
    ledger("other-root.pem").exits(1);
}

#[test]
fn a_stamp_that_is_removed_moved_or_edited_fails() {
    let world = stamped_world();
    let read =
        |name: &str| serde_json::from_slice::<Value>(&fs::read(world.path(name)).unwrap()).unwrap();
    let stamps = |name: &str| read(name)["signatures"][0]["timestamps"].clone();
    let with = |stamps: Value| {
        let mut envelope = read("run.dsse.json");
        envelope["signatures"][0]["timestamps"] = stamps;
        write(world.path("edited.json"), envelope.to_string());
        verify_stamped(&world, "edited.json", "--timestamp-root root.pem")
    };
    with(Value::Null).exits(1).says("no time stamp");
    with(stamps("checkpoint.json"))
        .exits(1)
        .says("about another signature");

    let token = BASE64_STANDARD
        .decode(stamps("run.dsse.json")[0]["data"].as_str().unwrap())
        .unwrap();
    let year = token
        .windows(8)
        .position(|date| date == b"20261230")
        .unwrap();
    for position in [0, year + 3, token.len() - 1] {
        let (mut edited, mut stamps) = (token.clone(), stamps("run.dsse.json"));
        edited[position] ^= 2;
        stamps[0]["data"] = BASE64_STANDARD.encode(edited).into();
        with(stamps).exits(1).says("its time stamp does not hold");
    }
}

#[test]
fn nothing_is_written_without_the_stamp_that_was_asked_for() {
    let world = signed_world();
    let earlier = fs::read(own("testdata/fuzz/records/response")).unwrap();
    let server = Server::start(move |exchange| match exchange.target {
        "/replayed" => exchange.reply("200 OK", &earlier),
        "/page" => exchange.reply("200 OK", b"<html>"),
        "/refusal" => exchange.reply("200 OK", &[0x30, 5, 0x30, 3, 2, 1, 2]),
        _ => exchange.reply("403 Forbidden", b""),
    });
    for (path, words) in [
        ("replayed", "about another signature"),
        ("page", "no time stamp of RFC 3161"),
        ("refusal", "refused"),
        ("denied", "403"),
    ] {
        let url = format!("http://user:secret@{}/{path}", server.host);
        let run = world.run(&format!("attest sign run.bundle --policy policy.toml --key p256.pem -o new.json --timestamp-url {url}"));
        assert!(
            !run.exits(2).says(words).stderr.contains("secret") && !world.path("new.json").exists()
        );
    }
}
