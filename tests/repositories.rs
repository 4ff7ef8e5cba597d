//! Repositories and archives in the forms that real ones have.

use std::fs;
use std::path::PathBuf;

use crate::support::{
    Deb, LIBRARY, Repository, World, clearsign, compress, demo, edit, flipped, sha256, write,
};

/// A change to the usual repository.
type Form = fn(&mut Repository);

#[test]
fn every_form_of_repository_is_followed() {
    let world = World::new();
    let forms: &[Form] = &[
        |repository| repository.detached = true,
        |repository| (repository.folder, repository.index) = (".", "Packages"),
        |repository| {
            (repository.folder, repository.index, repository.detached) = (".", "./Packages", true)
        },
        |repository| repository.folder = "dists/stable/updates",
        |repository| repository.hashes = [vec!["SHA512"], vec!["SHA512"]],
        |repository| {
            repository.hashes = [
                vec!["MD5Sum", "SHA1", "SHA256", "SHA512"],
                vec!["MD5sum", "SHA1", "SHA256", "SHA512"],
            ]
        },
        |repository| repository.served = vec![".xz"],
        |repository| repository.served = vec![".bz2"],
        |repository| repository.served = vec![".zst"],
        |repository| repository.served = vec![".lzma"],
        |repository| repository.served = vec![".lz4"],
        |repository| (repository.listed, repository.served) = (vec![".xz", ".gz"], vec![".gz"]),
        |repository| {
            (repository.detached, repository.edit_release) =
                (true, |text: String| text.replace('\n', "\r\n"))
        },
        |repository| {
            (repository.detached, repository.edit_release) =
                (true, |text: String| text.trim_end().to_owned())
        },
        |repository| {
            repository.edit_release = |text| {
                text.replace("SHA256:", "sha256:")
                    .replace("Components: main", "Components: updates/main")
            }
        },
        |repository| repository.edit_index = |index| index.replace('\n', "\r\n"),
        |repository| repository.edit_index = |index| index.trim_end().to_owned(),
        |repository| {
            repository.edit_index = |index| {
                index
                    .replace("Filename: ", "filename: ./")
                    .replace("Package:", "PACKAGE:")
            }
        },
        |repository| {
            repository.edit_index = |index| {
                index.replace(
                    "Description:",
                    &format!("Provides: {}\nDescription:", "a, ".repeat(100_000)),
                )
            }
        },
        |repository| {
            repository.edit_index = |index| index.replace("Version: 1.0", "Version: 0:1.0")
        },
        |repository| repository.debs = vec![demo("2.0"), demo("1.0"), demo("0.9")],
    ];
    for (position, form) in forms.iter().enumerate() {
        println!("form {position}");
        let mut repository = world.repository.clone();
        form(&mut repository);
        world.publish(&repository);
        world.check("-o run.bundle --force").exits(0);
        world.replay("").exits(0).has(LIBRARY, "verified");
        // The store alone now serves.
        world
            .run("check --root root --offline --policy policy.toml")
            .exits(0);
    }
}

#[test]
fn concatenated_gzip_is_read_to_its_end() {
    let world = World::new();
    let index = world.repository.index_text();
    fs::remove_file(world.path("repo/dists/stable/main/binary-amd64/Packages")).unwrap();
    let halves = [&index[..40], &index[40..]].map(|half| compress(".gz", half.as_bytes()));
    write(
        world.path("repo/dists/stable/main/binary-amd64/Packages.gz"),
        halves.concat(),
    );
    world.check("").exits(0);
}

/// Publishes the index only in this compressed form, and signs only that.
fn publish_index(world: &World, suffix: &str, bytes: &[u8]) -> PathBuf {
    let name = format!("main/binary-amd64/Packages{suffix}");
    let repository = Repository {
        listed: vec![],
        served: vec![],
        ..world.repository.clone()
    };
    world.publish(&repository);
    let text = format!(
        "{} {} {} {name}\n",
        repository.release_text(),
        sha256(bytes),
        bytes.len()
    );
    write(
        world.path("repo/dists/stable/InRelease"),
        clearsign(&text, &[world.key.sign_clear(&text)]),
    );
    let path = world.path("repo/dists/stable").join(name);
    write(&path, bytes);
    path
}

#[test]
fn bytes_after_an_indexs_stream_are_ignored_and_still_hashed() {
    let world = World::new();
    let index = world.repository.index_text();
    for suffix in [".gz", ".bz2", ".xz", ".lzma", ".lz4"] {
        let stream = compress(suffix, index.as_bytes());
        // The last is longer than any buffer that reads ahead.
        for tail in [&stream[..1], b"trailing words", &vec![0; (2 << 20) + 1]] {
            println!("{suffix} and {} bytes", tail.len());
            let mut bytes = [&stream, tail].concat();
            publish_index(&world, suffix, &bytes);
            world.check("").exits(0);

            let path = publish_index(&world, suffix, &bytes);
            *bytes.last_mut().unwrap() ^= 1;
            write(path, bytes);
            world
                .check("")
                .exits(3)
                .has(LIBRARY, "chain-broken")
                .says("its signed SHA-256 is");
        }
    }
}

#[test]
fn every_stream_of_an_index_is_read_and_none_may_be_cut() {
    let world = World::new();
    let index = world.repository.index_text();
    let (first, second) = index.as_bytes().split_at(index.len() - 40);
    for (suffix, gap) in [(".gz", 0), (".bz2", 0), (".xz", 0), (".xz", 8), (".zst", 0)] {
        let bytes = [
            compress(suffix, first),
            vec![0; gap],
            compress(suffix, second),
        ]
        .concat();
        publish_index(&world, suffix, &bytes);
        world.check("").exits(0);
        publish_index(&world, suffix, &bytes[..bytes.len() - 3]);
        world.check("").exits(3).has(LIBRARY, "chain-broken");
    }
}

#[test]
fn bytes_after_the_stream_of_an_archives_member_are_ignored() {
    let world = World::new();
    for suffix in [".gz", ".bz2", ".xz", ".lzma", ".zst"] {
        for tail in [&[0; 17][..], b"trailing words"] {
            let deb = Deb {
                compression: [".gz", suffix],
                ..demo("1.0")
            };
            let archive = deb.around([&compress(suffix, &deb.data_tar()), tail].concat());
            world.publish(&Repository::new(
                &world.key,
                &[Deb {
                    prebuilt: Some(archive),
                    ..deb
                }],
            ));
            // With the cache, the archive is read to its last member.
            world.check("--cache").exits(0).has(LIBRARY, "verified");
        }
    }
}

#[test]
fn loose_files_are_recognised_under_any_names() {
    let world = World::new();
    for (detached, hash) in [(false, "SHA256"), (true, "SHA512")] {
        world.publish(&Repository {
            detached,
            served: vec![".xz"],
            hashes: [vec![hash], vec![hash]],
            ..world.repository.clone()
        });
        let files: Vec<_> = walkdir::WalkDir::new(world.path("repo"))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
            .collect();
        files.iter().enumerate().for_each(|(number, file)| {
            fs::rename(
                file.path(),
                world.path(&format!("repo/{number}_binary-amd64_Packages")),
            )
            .unwrap()
        });
        write(world.path("repo/unrelated"), "SHA256: nothing");
        assert_eq!(world.check("").exits(0).stderr, "");
    }
}

#[test]
fn weak_hashes_never_link_a_chain() {
    let world = World::new();
    for hashes in [
        [vec!["MD5Sum", "SHA1"], vec!["SHA256"]],
        [vec!["SHA256"], vec!["MD5sum", "SHA1"]],
    ] {
        let repository = Repository {
            hashes,
            ..world.repository.clone()
        };
        world.publish(&world.repository);
        let bundle = world.bundle();
        bundle.replace("metadata", repository.in_release());
        if repository.index_text() != world.repository.index_text() {
            bundle.replace("index", repository.index_text());
        }
        world
            .replay("")
            .exits(3)
            .has(LIBRARY, "chain-broken")
            .says("MD5 and SHA-1 prove nothing");
        world.publish(&repository);
        world
            .check("")
            .exits(3)
            .has(LIBRARY, "chain-broken")
            .says("MD5 and SHA-1 prove nothing");
    }
}

#[test]
fn every_form_of_archive_is_read() {
    let decoy = compress(
        ".gz",
        &Deb::new("libdemo", "1.0").file(LIBRARY, "decoy").data_tar(),
    );
    let extra = |position: usize, name: &str| Deb {
        extras: vec![(position, name.into(), decoy.clone())],
        ..demo("1.0")
    };
    let compressions = [
        ["", ""],
        [".xz", ".xz"],
        [".zst", ".gz"],
        [".gz", ".bz2"],
        [".gz", ".lzma"],
    ];
    let mut debs: Vec<Deb> = compressions
        .into_iter()
        .map(|compression| Deb {
            compression,
            ..demo("1.0")
        })
        .collect();
    debs.extend([
        extra(1, "_extra"),
        extra(2, "_extra"),
        extra(3, "data.tar.gz"),
        Deb {
            prefix: "",
            ..demo("1.0")
        },
    ]);
    debs.push(
        Deb::new("libdemo", "1.0")
            .file(LIBRARY, "first")
            .file(LIBRARY, "\x7fELF demo 1.0"),
    );
    let world = World::new();
    for deb in debs {
        world.publish(&Repository::new(&world.key, &[deb]));
        world.check("").exits(0);
    }
    world.publish(&Repository::new(&world.key, &[extra(2, "stray")]));
    world
        .check("")
        .exits(3)
        .has(LIBRARY, "chain-broken")
        .says("where data.tar belongs");
}

#[test]
fn retain_leaves_out_what_fails_its_checks_and_says_so() {
    let world = World::new();
    let repository = Repository {
        served: vec![""],
        ..world.repository.clone()
    };
    for name in [
        "dists/stable/InRelease",
        "dists/stable/main/binary-amd64/Packages",
        "pool/0/libdemo.deb",
    ] {
        world.publish(&repository);
        let path = world.path("repo").join(name);
        if name.ends_with(".deb") {
            write(&path, flipped(fs::read(&path).unwrap()));
        } else {
            edit(&path, |text| text.replace("Example", "Exampel"));
        }
        world
            .check("-o run.bundle --force")
            .exits(3)
            .has(LIBRARY, "chain-broken")
            .says(&format!("left out repo/{name}"));
        assert_eq!(
            fs::read_dir(world.path("run.bundle/blobs/sha256"))
                .unwrap()
                .count(),
            0
        );
    }
}

#[test]
fn a_damaged_store_entry_is_dropped_and_found_again() {
    let world = World::new();
    for kind in ["metadata", "index", "archive"] {
        let stored = world
            .path("home/store/blobs/sha256")
            .join(world.bundle().path(kind).file_name().unwrap());
        write(&stored, flipped(fs::read(&stored).unwrap()));
        world
            .run("check --root root --offline --policy policy.toml")
            .exits(3)
            .says("dropped a damaged entry");
        world.check("").exits(0);
        write(&stored, "damaged again");
        world.check("-o run.bundle --force").exits(0);
    }
}
