//! Signatures and the lives of keys.
//!
//! ```text
//! 2020-01-01   2024-01-01   2024-06-01   2025-01-01   2025-06-01
//! key created  BEFORE       text signed  AFTER        judged
//! ```

use sequoia_openpgp::Packet;
use sequoia_openpgp::armor::Kind;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::types::ReasonForRevocation::{
    KeyCompromised, KeyRetired, KeySuperseded, Unspecified,
};
use sequoia_openpgp::types::{HashAlgorithm, SignatureType};

use crate::support::{Key, LIBRARY, Repository, World, armor, clearsign, demo, edit, write};

const BEFORE: &str = "2024-01-01";
const AFTER: &str = "2025-01-01";
const HISTORICAL: &str = "--at 2025-06-01";
const CURRENT: &str = "--at 2025-06-01 --purpose current";

/// A world whose repository is signed by `in_bundle`, and whose policy has the copy `in_policy`.
fn signed_by(in_bundle: &Key, in_policy: &Key) -> World {
    let mut world = World::new();
    world.key = in_policy.clone();
    world.repository.keys = vec![in_bundle.clone()];
    world.publish(&world.repository);
    write(world.path("key.asc"), in_policy.armored());
    world.policy("max_age = \"1000d\"", "");
    world
}

#[test]
fn a_keys_history_decides_for_each_purpose() {
    let key = Key::new();
    let subkey = key.with_subkey();
    let expiring = |end: &str| key.expiring("2020-01-01", end);
    for (in_bundle, in_policy, historical, current, finding) in [
        (&subkey, &subkey, 0, 0, None),
        (&expiring("2030-01-01"), &expiring("2030-01-01"), 0, 0, None),
        (
            &expiring(AFTER),
            &expiring(AFTER),
            0,
            3,
            Some("key-expired"),
        ),
        (
            &expiring(BEFORE),
            &expiring(BEFORE),
            3,
            3,
            Some("key-expired"),
        ),
        // The only self-signature is newer than the signature.
        (
            &key.expiring(AFTER, "2030-01-01"),
            &key.expiring(AFTER, "2030-01-01"),
            0,
            0,
            None,
        ),
        // The policy's copy may extend a key's life; the bundle's may not.
        (
            &expiring(BEFORE),
            &key.expiring(AFTER, "2030-01-01"),
            0,
            0,
            None,
        ),
        (
            &key.expiring(AFTER, "2030-01-01"),
            &expiring(AFTER),
            0,
            3,
            Some("key-expired"),
        ),
        (&subkey, &key, 0, 3, Some("key-from-bundle")),
        (
            &key,
            &key.revoked(AFTER, Some(KeyRetired)),
            0,
            3,
            Some("key-retired"),
        ),
        (
            &key,
            &key.revoked(BEFORE, Some(KeySuperseded)),
            3,
            3,
            Some("key-retired"),
        ),
        (
            &key,
            &key.revoked(AFTER, Some(KeyCompromised)),
            3,
            3,
            Some("key-revoked"),
        ),
        (
            &key.revoked(AFTER, Some(KeyCompromised)),
            &key,
            3,
            3,
            Some("key-revoked"),
        ),
        (
            &key,
            &key.revoked("2026-01-01", None),
            3,
            3,
            Some("key-revoked"),
        ),
        (
            &key,
            &key.revoked(AFTER, Some(Unspecified)),
            3,
            3,
            Some("key-revoked"),
        ),
        (
            &subkey.revoked(AFTER, Some(KeyCompromised)),
            &subkey,
            3,
            3,
            Some("key-revoked"),
        ),
    ] {
        let world = signed_by(in_bundle, in_policy);
        world.bundle();
        let runs = [world.replay(HISTORICAL), world.replay(CURRENT)];
        assert_eq!(
            runs[0].exits(historical).json["chains"][0]["current"],
            current == 0
        );
        runs[1].exits(current);
        if let Some(finding) = finding {
            runs[0].finds(finding);
            runs[1].finds(finding);
        }
    }
}

#[test]
fn the_verdict_names_primary_subkey_and_approver() {
    let key = Key::new().with_subkey();
    let world = signed_by(&key, &key);
    world.policy(
        "",
        "approved_by = \"release team\"\nreason = \"confirmed in person\"",
    );
    let chain = &world.check("").exits(0).json["chains"][0].clone();
    assert_eq!(chain["signers"][0]["primary"], key.fingerprint());
    assert_eq!(chain["signers"][0]["subkey"], key.subkey_fingerprint());
    assert_eq!(
        (
            &chain["publishers"][0]["approved_by"],
            &chain["publishers"][0]["reason"]
        ),
        (&"release team".into(), &"confirmed in person".into())
    );

    for revoked in [key.fingerprint(), key.subkey_fingerprint()] {
        world.policy(&format!("revoked = [\"{revoked}\"]"), "");
        world.check("").exits(3).finds("key-revoked");
    }
}

#[test]
fn a_subkeys_fingerprint_gets_a_message_that_names_its_primary() {
    let key = Key::new().with_subkey();
    let world = signed_by(&key, &key);
    edit(world.path("policy.toml"), |policy| {
        policy.replace(&key.fingerprint(), &key.subkey_fingerprint())
    });
    world
        .check("")
        .exits(2)
        .says("line 5, column 17")
        .says(&format!("primary key {}", key.fingerprint()));
    edit(world.path("policy.toml"), |policy| {
        policy.replace("keyring", "#")
    });
    world
        .check("")
        .exits(3)
        .finds("subkey-in-policy")
        .says(&format!("primary key {}", key.fingerprint()));
}

#[test]
fn a_key_from_the_bundle_serves_history_only() {
    let world = signed_by(&Key::new(), &Key::new());
    edit(world.path("policy.toml"), |policy| {
        policy.replace("keyring", "#").replace(
            &world.key.fingerprint(),
            &world.repository.keys[0].fingerprint(),
        )
    });
    world.check(HISTORICAL).exits(0).finds("key-from-bundle");
    world.check(CURRENT).exits(3).finds("key-from-bundle");
}

#[test]
fn keyrings_are_read_in_every_form_and_copies_are_merged() {
    let world = World::new();
    let (key, other) = (&world.key, Key::new());
    let armored = String::from_utf8(key.armored()).unwrap();
    let revoked = key.revoked(AFTER, None);
    for (keyring, exit) in [
        (key.binary(), 0),
        ([other.binary(), key.binary(), key.binary()].concat(), 0),
        (
            [other.armored(), b"our key:\n".to_vec(), key.armored()].concat(),
            0,
        ),
        (
            format!("\u{feff}{}", armored.replace('\n', "\r\n")).into_bytes(),
            0,
        ),
        (armored.replace('\n', "\n    ").into_bytes(), 0),
        ([key.binary(), revoked.binary(), key.binary()].concat(), 3),
        (
            [
                revoked.revocation_certificate(),
                key.armored(),
                other.armored(),
            ]
            .concat(),
            3,
        ),
        (key.secret(), 2),
        (b"<html>Not Found</html>".to_vec(), 2),
    ] {
        write(world.path("key.asc"), keyring);
        assert!(!world.check("").exits(exit).has_finding("key-from-bundle"));
    }
}

#[test]
fn a_threshold_counts_distinct_primary_keys() {
    let (first, second) = (Key::new(), Key::new());
    let world = signed_by(&first, &first);
    let (one, two) = (first.with_subkey(), first.with_subkey());
    write(
        world.path("key.asc"),
        [one.armored(), two.armored(), second.armored()].concat(),
    );
    world.policy("", "min_signatures = 2");
    edit(world.path("policy.toml"), |policy| {
        policy.replace("\"]", &format!("\", \"{}\"]", second.fingerprint()))
    });
    for (keys, exit) in [
        (vec![one.clone(), two, first, Key::new()], 3),
        (vec![one, second], 0),
    ] {
        world.publish(&Repository {
            keys,
            ..world.repository.clone()
        });
        assert_eq!(
            world
                .check("")
                .exits(exit)
                .has_finding("too-few-signatures"),
            exit == 3
        );
    }
}

#[test]
fn weak_signatures_need_permission_and_are_never_current() {
    let mut sha1 = Key::rsa(2048);
    let old_self_signature = sha1.bound_with(HashAlgorithm::SHA1);
    signed_by(&old_self_signature, &old_self_signature)
        .check(CURRENT)
        .exits(0)
        .finds("sha1-self-signature");

    sha1.hash = HashAlgorithm::SHA1;
    for key in [sha1.clone(), Key::rsa(1024)] {
        let world = signed_by(&key, &key);
        world.check(HISTORICAL).exits(3).finds("weak-signature");
        world.policy("max_age = \"1000d\"", "allow_weak = true");
        world.check(HISTORICAL).exits(0).finds("weak-signature");
        world.check(CURRENT).exits(3).finds("weak-signature");
    }
    sha1.hash = HashAlgorithm::MD5;
    let world = signed_by(&sha1, &sha1);
    world.policy("", "allow_weak = true");
    world.check("").exits(3).finds("signature-unusable");
}

#[test]
fn only_the_signed_block_counts() {
    let (key, approved, unknown) = (Key::new(), Key::new(), Key::new());
    let world = signed_by(&key, &key);
    write(
        world.path("key.asc"),
        [key.armored(), approved.armored()].concat(),
    );
    edit(world.path("policy.toml"), |policy| {
        policy.replace("\"]", &format!("\", \"{}\"]", approved.fingerprint()))
    });
    let (text, signed) = (
        world.repository.release_text(),
        world.repository.in_release(),
    );
    let good = key.sign_clear(&text);
    let canonical = text.trim_end().replace('\n', "\r\n");
    let critical = key.sign_with(SignatureType::Text, canonical.as_bytes(), |builder| {
        builder
            .add_notation("a@example.org", "b", None, true)
            .unwrap()
    });
    for (metadata, exit, finding) in [
        (signed.replace('\n', "\r\n"), 0, None),
        (signed.trim_end().to_owned(), 0, None),
        (
            signed.replace("Suite: stable\n", "- Suite: stable \t\n"),
            0,
            None,
        ),
        (
            clearsign(&text, &[good.clone(), unknown.sign_clear(&text)]),
            0,
            Some("unknown-signer"),
        ),
        (
            clearsign(&text, &[good.clone(), approved.sign_clear("other")]),
            1,
            Some("bad-signature"),
        ),
        (
            signed.clone() + &armor(Kind::Signature, &[approved.sign_clear("other")]),
            1,
            Some("bad-signature"),
        ),
        (
            format!("Origin: Other\n{signed}"),
            3,
            Some("metadata-unusable"),
        ),
        (
            format!("{signed}Origin: Other\n"),
            3,
            Some("metadata-unusable"),
        ),
        (format!("{signed}{signed}"), 3, Some("metadata-unusable")),
        (
            signed.replace("Hash: SHA256\n", "Hash: SHA256\nOrigin: Other\n"),
            3,
            Some("metadata-unusable"),
        ),
        (
            signed.replace("-----END PGP SIGNATURE-----\n", ""),
            3,
            Some("metadata-unusable"),
        ),
        (
            armor(Kind::Message, std::slice::from_ref(&good)),
            3,
            Some("metadata-unusable"),
        ),
        (text.clone(), 3, Some("metadata-unusable")),
        (
            clearsign(&text, &vec![good.clone(); 33]),
            3,
            Some("metadata-unusable"),
        ),
        (clearsign(&text, &[critical]), 3, Some("signature-unusable")),
    ] {
        world.bundle().replace("metadata", &metadata);
        let run = world.replay("");
        assert_eq!(
            run.exits(exit).file(LIBRARY)["status"] == "verified",
            exit == 0,
            "{metadata}"
        );
        if let Some(finding) = finding {
            run.finds(finding);
        }
    }
}

#[test]
fn detached_signatures_are_read_in_every_form() {
    let key = Key::rsa(2048);
    let world = signed_by(&key, &key);
    let repository = Repository {
        detached: true,
        ..Repository::new(&key, &[demo("1.0")])
    };
    let text = repository.release_text();
    let as_text = key.sign_with(
        SignatureType::Text,
        text.replace('\n', "\r\n").as_bytes(),
        |builder| builder,
    );
    for (signature, current) in [
        (armor(Kind::Signature, &[as_text]).into_bytes(), 0),
        (
            armor(Kind::Signature, &[key.sign_version_3(text.as_bytes())]).into_bytes(),
            0,
        ),
        (Packet::from(key.sign(text.as_bytes())).to_vec().unwrap(), 3),
    ] {
        world.publish(&repository);
        write(world.path("repo/dists/stable/Release.gpg"), signature);
        world.check(HISTORICAL).exits(0);
        world.check(CURRENT).exits(current);
    }
}

#[test]
fn a_key_that_has_since_expired_still_contradicts_a_changed_file() {
    let key = Key::new().with_subkey().expiring("2020-01-01", AFTER);
    let world = signed_by(&key, &key);
    world.policy(
        "max_age = \"1000d\"",
        "[[excuse]]\npath = \"/**\"\nwhen = [\"*\"]\nreason = \"any\"",
    );
    let run = world.check(CURRENT);
    run.exits(3)
        .has(LIBRARY, "verified")
        .says(&format!("{} (a subkey of", key.subkey_fingerprint()));
    assert_eq!(run.json["chains"][0]["signers"][0]["counted"], false);
    write(world.in_root(LIBRARY), "changed");
    world.check(CURRENT).exits(1).has(LIBRARY, "mismatch");
}

#[test]
fn a_key_whose_self_signature_proves_nothing_is_refused_for_that() {
    let key = Key::rsa(2048).bound_with(HashAlgorithm::MD5);
    signed_by(&key, &key)
        .check("")
        .exits(3)
        .finds("signature-unusable")
        .says("self-signature uses MD5");
}
