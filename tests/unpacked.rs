//! Archives that were unpacked by hand, under a hash, a builder's provenance or a signed list of sums.

use std::fs;
use std::io::{Cursor, Write};

use sequoia_openpgp::armor::Kind;
use sha2::{Digest as _, Sha512};

use crate::support::{
    Builder, Key, LIBRARY, Layer, World, armor, clearsign, compress, flipped, sha256, shell, write,
};

pub(crate) const PROGRAM: &str = "/opt/tool/bin/tool";
const DATA: &str = "/opt/tool/share/table";
const PLACE: &str = "under = \"/opt/tool\"\nstrip = 1";

pub(crate) fn tarball(version: &str) -> Vec<u8> {
    let top = format!("tool-{version}");
    let tar = Layer::new()
        .folder(&top)
        .file(
            &format!("{top}/bin/tool"),
            format!("\x7fELF tool {version}"),
        )
        .file(&format!("{top}/share/table"), "1,2")
        .symlink(&format!("{top}/bin/alias"), "tool");
    compress(".gz", &tar.bytes())
}

/// A root with version 1 in `/opt/tool`, and its archive in `repo`.
pub(crate) fn unpacked() -> World {
    let world = World::new();
    write(world.path("repo/tool.tgz"), tarball("1"));
    shell(
        &world.path(""),
        "mkdir -p root/opt/tool; tar -xf repo/tool.tgz --strip-components=1 -C root/opt/tool",
    );
    world
}

pub(crate) fn by_hash(archive: &[u8]) -> String {
    format!("[[archive]]\nsha256 = \"{}\"\n{PLACE}\n", sha256(archive))
}

pub(crate) fn signed_by(name: &str) -> String {
    format!("[[archive]]\nsigned_by = \"{name}\"\n{PLACE}\n")
}

/// Puts a list of sums and its signature into `repo`.
pub(crate) fn publish_sums(world: &World, key: &Key, archive: &[u8]) {
    let list = format!(
        "{}  other.zip\n{}  tool-1.tgz\n",
        sha256("other"),
        sha256(archive)
    );
    write(
        world.path("repo/SUMS.sig"),
        armor(Kind::Signature, &[key.sign(list.as_bytes())]),
    );
    write(world.path("repo/SUMS"), list);
}

#[test]
fn under_a_hash_files_are_locked_and_each_change_is_found() {
    for (change, code, path, state) in [
        ("true", 0, PROGRAM, "locked"),
        ("echo log >log", 0, "/opt/tool/log", "not-packaged"),
        ("echo 3 >>share/table", 1, DATA, "mismatch"),
        (
            "rm bin/tool; ln -s ../share/table bin/tool",
            1,
            PROGRAM,
            "mismatch",
        ),
        (
            "ln -sf ../share/table bin/alias",
            3,
            "alias",
            "link-changed",
        ),
        ("cp bin/tool bin/added", 3, "added", "not-in-archive"),
    ] {
        let world = unpacked();
        let excuse = "[[excuse]]\npath = \"/opt/**\"\nreason = \"ours\"";
        world.policy("", &(by_hash(&tarball("1")) + excuse));
        shell(&world.in_root("/opt/tool"), change);
        let run = world.check("-o run.bundle");
        run.exits(code).has(path, state).has(LIBRARY, "verified");
        assert_eq!(run.json["locks"][0]["sha256"], sha256(tarball("1")));
        assert_eq!(world.replay("").json["files"], run.json["files"]);
    }
}

#[test]
fn without_its_archive_a_folder_blocks_whatever_is_excused() {
    let world = unpacked();
    write(world.in_root(DATA), "changed");
    let excuse = "[[excuse]]\npath = \"/opt/**\"\nreason = \"ours\"";
    world.policy("", &(by_hash(&tarball("2")) + excuse));
    world
        .check("")
        .exits(3)
        .has(DATA, "version-not-available")
        .says("Supply the archive with --from");
    world.policy(
        "",
        &by_hash(&tarball("1")).replace("/opt/tool", "/opt/absent"),
    );
    world.check("").finds("archive-unused");
}

#[test]
fn a_zip_file_and_a_plain_tar_file_serve_too() {
    let world = unpacked();
    let (mut zip, options) = (
        zip::ZipWriter::new(Cursor::new(Vec::new())),
        zip::write::SimpleFileOptions::default(),
    );
    let files = [
        ("top/bin/tool", "\x7fELF tool 1"),
        ("top/share/table", "1,2"),
        ("top/../../usr/lib/libdemo.so.1", "no"),
    ];
    let mut tar = Layer::new();
    for (name, content) in files {
        zip.start_file(name, options).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
        tar = tar.file(name, content);
    }
    zip.add_symlink("top/bin/alias", "tool", options).unwrap();
    for archive in [zip.finish().unwrap().into_inner(), tar.bytes()] {
        write(world.path("archive"), &archive);
        world.policy("[require]\nno_missing = true", &by_hash(&archive));
        world
            .check("--from archive")
            .exits(0)
            .has(PROGRAM, "locked")
            .has(DATA, "locked");
    }
}

#[test]
fn an_archive_speaks_for_no_system_packages_file() {
    let (world, archive) = (
        World::new(),
        Layer::new()
            .file("top/lib/libdemo.so.1", "\x7fELF other")
            .bytes(),
    );
    write(world.path("repo/other.tar"), &archive);
    world.policy("", &by_hash(&archive).replace("/opt/tool", "/usr"));
    world.check("").exits(0).has(LIBRARY, "verified");
    write(world.in_root(LIBRARY), "\x7fELF other");
    world.check("").exits(1).has(LIBRARY, "mismatch");
    write(world.in_root("/var/lib/dpkg/info/libdemo.list"), "/usr\n");
    world.check("").exits(1).has(LIBRARY, "mismatch");
}

#[test]
fn a_builders_provenance_verifies_the_version_that_was_unpacked() {
    let (world, release) = (unpacked(), Builder::new("Release"));
    let policy = |scope: &str, rule: &str| {
        world.policy(
            "",
            &(release.table(&world, scope) + &signed_by("release") + rule),
        )
    };
    policy("paths = [\"/opt/**\"]", "");
    write(
        world.path("repo/1.json"),
        Builder::new("Stranger").attest("tool-1.tgz", tarball("1")),
    );
    world
        .check("")
        .exits(3)
        .has(PROGRAM, "key-not-approved")
        .finds("builder-not-approved");

    write(world.path("repo/2.tgz"), tarball("2"));
    for version in ["1", "2"] {
        let attestation = release.attest(&format!("tool-{version}.tgz"), tarball(version));
        write(world.path(&format!("repo/{version}.json")), attestation);
    }
    let run = world.check("");
    run.exits(0).has(PROGRAM, "verified").has(DATA, "verified");
    assert_eq!(run.file(PROGRAM)["package"]["name"], "tool-1.tgz");
    assert_eq!(run.file(PROGRAM)["builder"], "Release");

    policy("paths = [\"/opt/**\"]", "name = \"tool-2*\"");
    world.check("").exits(1).has(PROGRAM, "mismatch");
    policy("paths = [\"/opt/tool/share/**\"]", "");
    world
        .check("")
        .exits(3)
        .has(PROGRAM, "key-not-approved")
        .has(DATA, "verified");
}

#[test]
fn a_publishers_list_of_sums_verifies_an_archive() {
    let world = unpacked();
    world.policy("", &signed_by("Example"));
    publish_sums(&world, &Key::new(), &tarball("1"));
    world.check("").exits(3).has(PROGRAM, "key-not-approved");

    publish_sums(&world, &world.key, &tarball("1"));
    let bundle = world.bundle();
    world.replay("").exits(0).has(PROGRAM, "verified");
    assert_eq!(
        world
            .replay("--purpose current --at 2126-01-01")
            .file(PROGRAM)["blocking"],
        false
    );
    world.policy(
        "",
        &format!("families = [\"deb\"]\n{}", signed_by("Example")),
    );
    world
        .replay("")
        .exits(3)
        .has(PROGRAM, "key-not-approved")
        .finds("out-of-scope");
    // Another publisher's signature does not do.
    let other = format!(
        "[[publisher]]\nname = \"Other\"\nfingerprints = [\"{}\"]\n",
        Key::new().fingerprint()
    );
    world.policy("", &(other + &signed_by("Other")));
    world.replay("").exits(3).has(PROGRAM, "key-not-approved");

    world.policy("", &signed_by("Example"));
    let blob = bundle.0.join("blobs/sha256").join(sha256(tarball("1")));
    fs::remove_file(&blob).unwrap();
    write(blob, flipped(tarball("1")));
    world.replay("").exits(1).finds("archive-altered");
}

#[test]
fn a_list_may_be_signed_in_the_clear_and_have_sha512() {
    let world = unpacked();
    world.policy("", &signed_by("Example"));
    let list = format!(
        "{} *tool-1.tgz\n",
        hex::encode(Sha512::digest(tarball("1")))
    );
    write(
        world.path("repo/SUMS.asc"),
        clearsign(&list, &[world.key.sign_clear(&list)]),
    );
    world.check("").exits(0).has(PROGRAM, "verified");
}

#[test]
fn the_store_serves_an_archive_and_does_not_call_an_upgrade_tampering() {
    let world = unpacked();
    world.policy("", &signed_by("Example"));
    publish_sums(&world, &world.key, &tarball("1"));
    world.run("store add repo").exits(0);
    let from_the_store =
        || world.run("check --root root --offline --policy policy.toml --format json");
    from_the_store().exits(0).has(PROGRAM, "verified");
    write(world.in_root(PROGRAM), "\x7fELF tool 2");
    for (name, code) in [
        ("", 3),
        ("name = \"tool-*\"", 3),
        ("name = \"tool-1.tgz\"", 1),
    ] {
        world.policy("", &(signed_by("Example") + name));
        from_the_store().exits(code);
    }
}

#[test]
fn a_launch_may_name_the_folder_from_its_working_folder() {
    let world = World::for_jobs(&[]);
    let plugin = fs::read(world.path("plugin.so")).unwrap();
    let archive = Layer::new().file("plugin.so", &plugin).bytes();
    write(world.path("repo/plugin.tar"), &archive);
    write(world.path("vendor/plugin.so"), plugin);
    let rule = format!(
        "[[archive]]\nsha256 = \"{}\"\nunder = \"./vendor\"",
        sha256(archive)
    );
    world.policy(
        "",
        &format!("[[excuse]]\npath = \"**/server\"\nreason = \"ours\"\n{rule}"),
    );
    world
        .job("", "code vendor/plugin.so")
        .exits(0)
        .has("vendor/plugin.so", "locked");
}

#[test]
fn a_mistake_in_an_archive_is_named() {
    let world = World::new();
    let of_packages = Builder::new("Release").table(&world, "packages = [\"*\"]");
    for (rest, words) in [
        (
            format!("[[archive]]\n{PLACE}"),
            "either `sha256`, or `signed_by`",
        ),
        (signed_by("Nobody"), "no builder or publisher is named"),
        (of_packages + &signed_by("Release"), "needs `paths`"),
        (
            by_hash(b"").replace("/opt/tool", "opt/tool"),
            "`under` cannot be",
        ),
    ] {
        world.policy("", &rest);
        world
            .run("policy check policy.toml")
            .exits(2)
            .says(words)
            .says("line ");
    }
}

#[test]
fn a_claim_in_a_package_database_hides_no_mismatch() {
    for claim in [
        "mkdir -p lib/apk/db; printf 'P:made-up\\nV:1\\nA:x86_64\\nS:1\\nF:opt/tool/share\\nR:table\\n' >lib/apk/db/installed",
        "echo /opt/tool/share/table >>var/lib/dpkg/info/libdemo.list
        sed -i 's|^Version:.*|&\\nConffiles:\\n /opt/tool/share/table 0|' var/lib/dpkg/status",
    ] {
        let world = unpacked();
        world.policy(
            "",
            &(by_hash(&tarball("1")) + "[[excuse]]\npath = \"/opt/**\"\nreason = \"ours\""),
        );
        write(world.in_root(DATA), "changed");
        shell(&world.in_root("/"), claim);
        world.check("").exits(1).has(DATA, "mismatch");
    }
}

#[test]
fn neither_a_link_in_the_folders_place_nor_an_unrelated_archive_turns_a_table_off() {
    let world = unpacked();
    let excuse = "[[excuse]]\npath = \"/srv/**\"\nreason = \"ours\"";
    world.policy("", &(signed_by("Example") + excuse));
    let unrelated = Layer::new().file("top/other", "other").bytes();
    write(world.path("repo/unrelated.tar"), &unrelated);
    publish_sums(&world, &world.key, &unrelated);
    assert_eq!(world.check("").exits(3).file(DATA)["blocking"], true);
    shell(
        &world.in_root("/"),
        "mkdir srv; mv opt/tool srv; ln -s ../srv/tool opt/tool",
    );
    world.check("").exits(3).finds("archive-unused");
}

#[test]
fn a_leading_dot_counts_as_tar_counts_it() {
    let world = unpacked();
    shell(
        &world.path(""),
        "tar -cf repo/dotted.tar -C root/opt/tool .; tar -cf repo/deeper.tar -C root/opt ./tool",
    );
    for (archive, strip) in [("dotted", 0), ("dotted", 1), ("deeper", 2)] {
        let rule = by_hash(&fs::read(world.path(&format!("repo/{archive}.tar"))).unwrap());
        world.policy(
            "[require]\nno_missing = true",
            &rule.replace("strip = 1", &format!("strip = {strip}")),
        );
        world.check("").exits(0).has(PROGRAM, "locked");
    }
}
