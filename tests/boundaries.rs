//! What the product stands on: the two boundaries, and each link of the chain.

use std::fs;

use crate::support::{
    BundleFolder, Deb, Key, LIBRARY, Repository, World, demo, flipped, sha256, write,
};

#[test]
fn an_unpackaged_executable_leaves_its_libraries_verified() {
    let world = World::runnable(&[]);
    let run = world.check_process(&world.start(""), "");
    run.exits(3)
        .has("/opt/app/server", "not-packaged")
        .has("/libc.so.6", "verified")
        .has("/ld.so", "verified");
    assert_eq!(run.files().len(), 3);
    assert_eq!(run.file("/usr/lib/libc.so.6")["member"], "lib/libc.so.6");
    assert_eq!(run.file("/usr/lib/ld.so")["member"], "lib/ld.so");
    assert_eq!(
        run.file("/ld.so")["package"]["purl"],
        "pkg:deb/example/libc@2.0?arch=amd64"
    );
}

#[test]
fn a_forged_observation_fails_at_the_outer_and_at_the_inner_boundary() {
    let world = World::runnable(&[]);
    world.policy("", "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"");
    world
        .check_process(&world.start(""), "-o run.bundle")
        .exits(0);
    let bundle = BundleFolder(world.path("run.bundle"));
    let kept = format!(
        "--observation-digest sha256:{}",
        bundle.observation_digest()
    );
    world.replay(&kept).exits(0);

    bundle.edit_observation(|observation| {
        let mut files = observation["files"].as_array_mut().unwrap().iter_mut();
        files
            .find(|file| file["path"].as_str().unwrap().ends_with("libc.so.6"))
            .unwrap()["sha256"] = sha256("other").into();
    });
    world
        .replay(&kept)
        .exits(1)
        .finds("observation-digest-mismatch");
    let inner = world.replay(&format!(
        "--observation-digest {}",
        bundle.observation_digest()
    ));
    inner
        .exits(1)
        .has("/libc.so.6", "mismatch")
        .finds("file-mismatch")
        .says("does NOT reproduce");
    assert!(!inner.has_finding("observation-digest-mismatch"));
}

#[test]
fn only_the_kept_digest_shows_a_file_dropped_from_the_observation() {
    let world = World::new();
    write(world.in_root("/zzz"), "\x7fELF implant");
    let bundle = world.bundle();
    let kept = format!("--observation-digest {}", bundle.observation_digest());
    bundle.edit_observation(|observation| drop(observation["files"].as_array_mut().unwrap().pop()));
    world
        .replay("")
        .exits(0)
        .says("not held against a separately kept digest");
    world.replay(&kept).exits(1);
}

#[test]
fn an_observation_that_differs_from_the_manifest_fails_even_if_unreadable() {
    let world = World::new();
    write(world.bundle().0.join("observation.json"), "{");
    world.replay("").exits(1).finds("observation-altered");
}

#[test]
fn a_changed_byte_fails_and_names_its_link() {
    let world = World::new();
    let changed = |bundle: &BundleFolder, kind: &str| match kind {
        "metadata" => String::from_utf8(bundle.read(kind))
            .unwrap()
            .replace("Codename: one", "Codename: two")
            .into_bytes(),
        _ => flipped(bundle.read(kind)),
    };
    for (kind, when_renamed) in [
        ("metadata", "bad-signature"),
        ("index", "index-altered"),
        ("archive", "archive-altered"),
    ] {
        let bundle = world.bundle();
        bundle.overwrite(kind, &changed(&bundle, kind));
        world
            .replay("")
            .exits(1)
            .finds(&format!("{kind}-altered"))
            .has(LIBRARY, "chain-broken");
        let bundle = world.bundle();
        bundle.replace(kind, changed(&bundle, kind));
        world
            .replay("")
            .exits(1)
            .finds(when_renamed)
            .has(LIBRARY, "chain-broken");
    }
}

#[test]
fn a_blob_that_contradicts_its_name_fails_though_nothing_uses_it() {
    let world = World::new();
    write(
        world
            .bundle()
            .0
            .join(format!("blobs/sha256/{}", sha256("this"))),
        "that",
    );
    world
        .replay("")
        .exits(1)
        .finds("blob-altered")
        .has(LIBRARY, "verified");
    world.bundle().overwrite("key", b"no key");
    world.replay("").exits(1).finds("key-altered");
}

#[test]
fn a_missing_blob_is_incomplete_and_is_not_fetched() {
    let world = World::new();
    for kind in ["metadata", "index", "archive", "key"] {
        // The store and the repository both still have it.
        let path = world.bundle().path(kind);
        fs::remove_file(&path).unwrap();
        world.replay("").exits(3).finds("blob-missing").has(
            LIBRARY,
            if kind == "key" {
                "verified"
            } else {
                "evidence-missing"
            },
        );
        assert!(!path.exists());
    }
}

#[test]
fn a_bundle_cannot_approve_its_own_key() {
    let world = World::new();
    let (stranger, policy) = (
        Key::new(),
        fs::read_to_string(world.path("policy.toml")).unwrap(),
    );
    world.publish(&Repository::new(&stranger, &[demo("1.0")]));
    write(
        world.path("theirs.toml"),
        policy.replace(&world.key.fingerprint(), &stranger.fingerprint()),
    );
    world
        .run("check --root root --from repo --offline --policy theirs.toml -o run.bundle")
        .exits(0);

    for run in [
        world.replay(""),
        world.run("replay run.bundle --format json"),
    ] {
        run.exits(3)
            .has(LIBRARY, "key-not-approved")
            .says(&stranger.fingerprint());
        let signer = &run.json["chains"][0]["signers"][0];
        assert_eq!(
            (&signer["signature"], &signer["approved"]),
            (&"good".into(), &false.into())
        );
    }
}

#[test]
fn a_changed_library_is_a_mismatch_whatever_dpkg_says() {
    let other = Deb::new("libother", "1").file("/usr/lib/libother.so", "\x7fELF other");
    let world = World::runnable(&[demo("1.0"), other]);
    for bytes in ["\x7fELF demo 1.O", "\x7fELF other"] {
        write(world.in_root(LIBRARY), bytes);
        world.write_md5sums(&demo("1.0"));
        let run = world.check_process(
            &world.start("code usr/lib/libdemo.so.1 code usr/lib/libother.so"),
            "",
        );
        run.exits(1)
            .has(LIBRARY, "mismatch")
            .has("libother.so", "verified")
            .says(&sha256(bytes))
            .says(&sha256("\x7fELF demo 1.0"));
    }
}

#[test]
fn an_archive_must_call_itself_what_the_index_calls_it() {
    let mut world = World::new();
    world.repository.debs[0].prebuilt = Some(
        Deb {
            version: "0.9".into(),
            ..demo("1.0")
        }
        .bytes(),
    );
    let bundle = world.bundle();
    bundle.replace("metadata", world.repository.in_release());
    bundle.replace("index", world.repository.index_text());
    bundle.replace("archive", world.repository.debs[0].bytes());
    world
        .replay("")
        .exits(3)
        .has(LIBRARY, "chain-broken")
        .says("calls itself libdemo 0.9");
}

#[test]
fn an_empty_observation_never_passes() {
    let world = World::new();
    world
        .bundle()
        .edit_observation(|observation| observation["files"] = serde_json::json!([]));
    world.replay("").exits(3).finds("nothing-verified");
}

#[test]
fn an_impossible_family_or_prefix_is_refused_and_never_softens_a_failure() {
    for (field, value, cause) in [
        ("family", "later", "newer release"),
        ("prefix", "/tmp", "does not allow"),
    ] {
        let world = World::new();
        let bundle = world.bundle();
        let kept = format!("--observation-digest {}", bundle.observation_digest());
        bundle.edit_observation(|observation| observation["packages"][0][field] = value.into());
        world.replay("").exits(2).says(cause);
        world
            .replay(&kept)
            .exits(1)
            .finds("observation-digest-mismatch");
    }
}

#[test]
fn an_archive_that_nobody_vouches_for_does_not_reach_the_cache() {
    let world = World::new();
    world.bundle();
    let entries = || world.run("cache stats --format json").json["entries"].clone();
    world.run("replay run.bundle --cache").exits(3);
    assert_eq!(entries(), 0);
    world.replay("--cache").exits(0);
    assert_eq!(entries(), 2);
}
