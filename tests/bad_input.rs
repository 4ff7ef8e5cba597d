//! Bundles from strangers, each under a cap of 1 GiB of address space.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tar::EntryType;

use crate::support::{Deb, LIBRARY, Repository, Run, World, compress, demo, sha256, shell, write};

const GIB: u64 = 1 << 30;

fn capped(world: &World, limit: &str, arguments: &str) -> Run {
    let mut command = world.command_of("/bin/sh", "-c");
    command
        .arg(format!(
            "ulimit {limit}; exec \"$0\" {arguments} --policy policy.toml --format json"
        ))
        .arg(env!("CARGO_BIN_EXE_distproof"));
    Run::of(&mut command)
}

fn replay(world: &World, bundle: &str) -> Run {
    capped(world, "-v 1048576", &format!("replay {bundle}"))
}

/// So many zeros as zstd frames, without ever holding them.
fn zeros(length: u64) -> Vec<u8> {
    compress(".zst", &vec![0; 16 << 20]).repeat(usize::try_from(length >> 24).unwrap())
}

fn header(name: &str, kind: EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

#[test]
fn links_and_fifos_in_a_folder_are_refused() {
    let world = World::new();
    for name in [
        "observation.json",
        "manifest.json",
        "blobs",
        "blobs/sha256",
        "archive",
    ] {
        let bundle = world.bundle();
        let path = if name == "archive" {
            bundle.path(name)
        } else {
            bundle.0.join(name)
        };
        let outside = world.path(&sha256(name));
        fs::rename(&path, &outside).unwrap();
        symlink(outside, &path).unwrap();
        replay(&world, "run.bundle").exits(2).says("symbolic link");
        fs::remove_file(&path).unwrap();
        shell(&world.path(""), &format!("mkfifo '{}'", path.display()));
        replay(&world, "run.bundle").exits(2).says("FIFO");
    }
    shell(&world.path(""), "mkfifo pipe.tar");
    replay(&world, "pipe.tar")
        .exits(2)
        .says("not a regular file");
}

#[test]
fn hostile_tar_members_are_refused() {
    let world = World::new();
    world.check("-o run.tar").exits(0);
    let whole = fs::read(world.path("run.tar")).unwrap();
    for (member, words) in [
        (header("../escape", EntryType::Regular, 0), "leads out"),
        (header("/escape", EntryType::Regular, 0), "leads out"),
        (header("./manifest.json", EntryType::Regular, 0), "twice"),
        (header("link", EntryType::Symlink, 0), "a link"),
        (header("link", EntryType::Link, 0), "a link"),
        (header("pipe", EntryType::Fifo, 0), "FIFO"),
        (
            header("blobs/sha256/UPPER", EntryType::Regular, 0),
            "not named by a SHA-256",
        ),
        (
            header("huge", EntryType::Regular, u64::MAX / 4),
            "cut short",
        ),
        (
            [
                header("././@LongLink", EntryType::GNULongName, 2 * GIB),
                vec![b'a'; 2 << 20],
            ]
            .concat(),
            "over the limit",
        ),
    ] {
        write(world.path("bad.tar"), [member, whole.clone()].concat());
        replay(&world, "bad.tar").exits(2).says(words);
    }
    for length in [0, 100, 512, 1000, whole.len() / 2, whole.len() - 1024] {
        write(world.path("cut.tar"), &whole[..length]);
        replay(&world, "cut.tar").exits(2).says("next:");
    }
    write(world.path("run.tar.gz"), compress(".gz", &whole));
    replay(&world, "run.tar.gz").exits(2).says("Decompress");
    assert!(!world.path("../escape").exists());
}

#[test]
fn documents_that_cannot_be_understood_are_refused() {
    let world = World::new();
    for (field, value, words) in [
        ("format_version", json!(2), "newer release"),
        ("requires", json!(["time-travel"]), "time-travel"),
        (
            "deep",
            (0..40).fold(json!(0), |inner, _| json!([inner])),
            "nesting depth",
        ),
    ] {
        world
            .bundle()
            .edit_observation(|observation| observation[field] = value.clone());
        replay(&world, "run.bundle").exits(2).says(words);
        world
            .bundle()
            .edit_json("manifest.json", |manifest| manifest[field] = value);
        replay(&world, "run.bundle").exits(2).says(words);
    }
    world.bundle().edit_observation(|observation| {
        observation["files"][0]["claims"] = json!([{ "package": 7 }])
    });
    replay(&world, "run.bundle").exits(2).says("package 7");
    world.bundle().edit_json("manifest.json", |manifest| {
        manifest["chains"][0]["family"] = json!("pacman")
    });
    replay(&world, "run.bundle").exits(2).says("newer release");
    write(
        world.bundle().0.join("manifest.json"),
        "{\"format_version\": 1, \"bl",
    );
    replay(&world, "run.bundle")
        .exits(2)
        .says("not a valid manifest");
    let bundle = world.bundle();
    write(
        bundle.path("index").with_extension(""),
        bundle.read("index"),
    );
    replay(&world, "run.bundle").exits(2).says("twice");
}

#[test]
fn a_known_size_over_its_limit_is_refused_at_once() {
    let world = World::new();
    for name in [
        "manifest.json",
        "observation.json",
        "metadata",
        "key",
        "archive",
    ] {
        let bundle = world.bundle();
        let path = if name.ends_with(".json") {
            bundle.0.join(name)
        } else {
            bundle.path(name)
        };
        fs::File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_len(100 * GIB)
            .unwrap();
        replay(&world, "run.bundle").exits(2).says("over the limit");
    }
}

#[test]
fn an_index_that_decompresses_past_its_signed_size_fails() {
    let world = World::new();
    let bundle = world.bundle();
    write(
        bundle.path("index"),
        [fs::read(bundle.path("index")).unwrap(), zeros(64 * GIB)].concat(),
    );
    replay(&world, "run.bundle")
        .exits(1)
        .finds("index-altered")
        .says("past its signed size");
    let bundle = world.bundle();
    write(
        bundle.path("index"),
        &fs::read(bundle.path("index")).unwrap()[..20],
    );
    replay(&world, "run.bundle").exits(1).finds("index-altered");
}

#[test]
fn a_signed_archive_cannot_take_the_machines_memory() {
    let world = World::new();
    let long_name = [
        compress(
            ".zst",
            &header("././@LongLink", EntryType::GNULongName, 2 * GIB),
        ),
        zeros(2 * GIB),
    ]
    .concat();
    // An LZMA header that asks for a dictionary of 1 GiB.
    let dictionary = [&[0x5d, 0, 0, 0, 0x40][..], &[0xff; 8], &[0; 64]].concat();
    for (suffix, data, words) in [
        (".zst", long_name, "headers before one tar member"),
        (".lzma", dictionary, "memory of one decompressor"),
    ] {
        let deb = Deb {
            compression: [".gz", suffix],
            ..demo("1.0")
        };
        let repository = Repository::new(
            &world.key,
            &[Deb {
                prebuilt: Some(deb.around(data)),
                ..deb
            }],
        );
        let bundle = world.bundle();
        bundle.replace("metadata", repository.in_release());
        bundle.replace("index", repository.index_text());
        bundle.replace("archive", repository.debs[0].bytes());
        replay(&world, "run.bundle").exits(2).says(words);
    }
}

#[test]
fn a_member_of_two_gibibytes_verifies_in_200_mebibytes() {
    let world = World::new();
    world.bundle().edit_observation(|observation| {
        observation["files"][0]["size"] = json!(2 * GIB);
        // head -c 2G /dev/zero | sha256sum
        observation["files"][0]["sha256"] =
            json!("a7c744c13cc101ed66c29f672f92455547889cc586ce6d44fe76ae824958ea51");
    });
    let data = [
        compress(".zst", &header(&LIBRARY[1..], EntryType::Regular, 2 * GIB)),
        zeros(2 * GIB),
        compress(".zst", &[0; 1024]),
    ]
    .concat();
    world.publish(&Repository::new(
        &world.key,
        &[Deb {
            prebuilt: Some(demo("1.0").around(data)),
            ..demo("1.0")
        }],
    ));
    capped(
        &world,
        "-d 204800",
        "retain run.bundle/observation.json --from repo --offline -o large.bundle #",
    )
    .exits(0);
    capped(&world, "-d 204800", "replay large.bundle")
        .exits(0)
        .has(LIBRARY, "verified");
}

#[test]
fn small_input_cannot_ask_for_unbounded_work() {
    let world = World::new();
    let revocation = world
        .key
        .revoked("2025-01-01", None)
        .revocation_certificate();
    world.bundle().replace(
        "key",
        [world.key.armored(), revocation.repeat(2000)].concat(),
    );
    replay(&world, "run.bundle")
        .exits(2)
        .says("packets in all keys");

    world.bundle().edit_json("manifest.json", |manifest| {
        let archives = &mut manifest["chains"][0]["indexes"][0]["archives"];
        *archives = vec![archives[0].clone(); 33].into();
    });
    replay(&world, "run.bundle")
        .exits(2)
        .says("links to one archive");

    let bundle = world.bundle();
    bundle.edit_observation(|observation| observation["packages"][0]["unknown"] = json!("HERE"));
    let observation = fs::read_to_string(bundle.0.join("observation.json")).unwrap();
    write(
        bundle.0.join("observation.json"),
        observation.replace("\"HERE\"", &format!("[{}0]", "[0],".repeat(3_900_000))),
    );
    capped(&world, "-d 204800", "replay run.bundle")
        .exits(1)
        .has(LIBRARY, "verified");
}
