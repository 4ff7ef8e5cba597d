//! How an image's layers become one file system, and what hostile layers can and cannot do.
//! `system/images.rs` has umoci unpack the same cases.

use tar::EntryType;

use crate::support::{Image, LIBRARY, Layer, World, sha256};

/// A name, the layers, and each regular file of the result with its content.
pub(crate) type Case = (
    &'static str,
    Vec<Layer>,
    &'static [(&'static str, &'static str)],
);

pub(crate) fn cases() -> Vec<Case> {
    let new = Layer::new;
    let base = || new().file("a/b/old", "old").file("a/top", "top");
    let inner = new().file("smuggled", "seen");
    let mut after_a_sized_link = new().header(EntryType::Symlink, "link", 0o777, 1024, "x");
    after_a_sized_link.0.extend(inner.0);
    vec![
        (
            "a whiteout",
            vec![base(), new().file("a/.wh.b", "").file("no/.wh.x", "")],
            &[("/a/top", "top")],
        ),
        (
            "a whiteout after a file of its own layer",
            vec![base(), new().file("a/b/new", "new").file(".wh.a", "")],
            &[("/a/b/new", "new")],
        ),
        (
            "an opaque folder, wherever its mark stands",
            vec![
                base(),
                new()
                    .file("a/b/new", "new")
                    .file("a/.wh..wh..opq", "")
                    .file("a/z", "z"),
            ],
            &[("/a/b/new", "new"), ("/a/z", "z")],
        ),
        (
            "an opaque root",
            vec![base(), new().file(".wh..wh..opq", "").file("z", "z")],
            &[("/z", "z")],
        ),
        (
            "a folder over a folder",
            vec![base(), new().folder("a/").folder("./")],
            &[("/a/b/old", "old"), ("/a/top", "top")],
        ),
        (
            "a folder that was a file in between",
            vec![
                base(),
                new().file("a", "file"),
                new().folder("a").file("a/new", "new"),
            ],
            &[("/a/new", "new")],
        ),
        (
            "a hard link to a file that is then replaced or deleted",
            vec![
                base(),
                new()
                    .hard_link("one", "/a/top")
                    .hard_link("two", "./a/b/old"),
                new().file("a/top", "new").file("a/.wh.b", ""),
            ],
            &[("/a/top", "new"), ("/one", "top"), ("/two", "old")],
        ),
        (
            "a write, a hard link and a whiteout through a link",
            vec![
                base().symlink("in", "a/b"),
                new()
                    .file("in/new", "new")
                    .hard_link("same", "in/old")
                    .file("in/.wh.old", ""),
            ],
            &[("/a/b/new", "new"), ("/a/top", "top"), ("/same", "old")],
        ),
        (
            "a file or a folder over a link",
            vec![
                base().symlink("in", "a").symlink("to", "a/top"),
                new().folder("in").file("in/top", "1").file("to", "2"),
            ],
            &[
                ("/a/b/old", "old"),
                ("/a/top", "top"),
                ("/in/top", "1"),
                ("/to", "2"),
            ],
        ),
        (
            "names and links that climb out",
            vec![
                new()
                    .file("../../up", "1")
                    .symlink("d/out", "../../../x/../y")
                    .file("d/out/f", "2")
                    .file("d/out/../g", "3"),
            ],
            &[("/d/g", "3"), ("/up", "1"), ("/y/f", "2")],
        ),
        (
            "the same layer twice",
            vec![base(), new().file(".wh.a", ""), base()],
            &[("/a/b/old", "old"), ("/a/top", "top")],
        ),
        (
            "a member after a link that declares a size",
            vec![after_a_sized_link],
            &[("/smuggled", "seen")],
        ),
        (
            "PAX records that repeat, or have a line feed",
            vec![
                new()
                    .pax(&[
                        ("comment", "a\n\n13 path=none"),
                        ("path", "first"),
                        ("path", "last"),
                    ])
                    .file("plain", "1"),
            ],
            &[("/last", "1")],
        ),
    ]
}

#[test]
fn layers_are_applied_as_the_specification_says() {
    let world = World::with(&[]);
    for (name, layers, expected) in cases() {
        world.lay_out(&Image::of(layers));
        let observation = world.observed("--image layout");
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let files = observation["files"].as_array().unwrap().iter();
        let found: Vec<_> = files
            .map(|file| (text(&file["path"]), text(&file["sha256"])))
            .collect();
        let expected = expected
            .iter()
            .map(|(path, content)| ((*path).to_owned(), sha256(content)));
        assert_eq!(found, Vec::from_iter(expected), "{name}");
    }
}

#[test]
fn a_layer_neither_writes_nor_reads_outside_the_image() {
    let world = World::new();
    let outside = world.path("root").to_str().unwrap().to_owned();
    let before = world.observed_entries("--root root");
    world.lay_out(&Image::of([Layer::new()
        .symlink("out", &outside)
        .file("out/planted", "x")
        .file(&format!("../../../../../..{outside}/climbed"), "x")
        .file("out/.wh.usr", "")
        .symlink("var", &format!("{outside}/var"))]));
    let observation = world.observed("--image layout");
    assert_eq!(
        observation["files"][1]["path"],
        format!("{outside}/planted")
    );
    assert_eq!(observation["packages"], serde_json::json!([]));
    assert_eq!(world.observed_entries("--root root"), before);

    let link = Layer::new().hard_link("stolen", &format!("{outside}{LIBRARY}"));
    world.lay_out(&Image::of([link]));
    world
        .check_image("layout")
        .exits(2)
        .says("no layer so far has such a file");
}

#[test]
fn a_hard_link_cannot_add_a_bit_unseen() {
    let world = World::new();
    let link = Layer::new().header(EntryType::Link, "x", 0o4755, 0, LIBRARY);
    world.lay_out(&world.image([link.file("y", ""), Layer::new().file(".wh.x", "")]));
    world.policy("[require]\nmodes = true", "");
    let run = world.check_image("layout");
    assert_eq!(
        run.exits(3).file(LIBRARY)["mode"].as_u64().unwrap() & 0o4111,
        0o4111
    );
}

/// `/lib` is a link of the lowest layer. Docker's overlay driver would not follow it, and would keep
/// the changed library in each of these images.
#[test]
fn a_file_that_only_some_engines_take_away_keeps_an_image_from_passing() {
    const THROUGH_LINK: &str = "lib/libdemo.so.1";
    let world = World::new();
    let changed = |path| Layer::new().file(path, "\x7fELF changed");
    let signed = |path| Layer::new().file(path, "\x7fELF demo 1.0");
    let deleting = |path| {
        Layer::new()
            .file(path, "")
            .file(LIBRARY, "\x7fELF demo 1.0")
    };
    for layers in [
        [changed(THROUGH_LINK), signed(LIBRARY)],
        [changed(LIBRARY), signed(THROUGH_LINK)],
        [changed("usr/lib/other.so"), deleting("lib/.wh.other.so")],
        [changed("usr/lib/other.so"), deleting("lib/.wh..wh..opq")],
    ] {
        world.lay_out(&world.image(layers));
        world
            .check_image("layout")
            .exits(3)
            .has(LIBRARY, "verified")
            .says("Engines differ");
    }
    world.lay_out(&world.image([Layer::new().file("lib/notes", "data")]));
    world.check_image("layout").exits(0);
    world.lay_out(&world.image([changed(LIBRARY), signed(LIBRARY)]));
    world.check_image("layout").exits(0);
}

#[test]
fn a_folder_that_one_layer_deletes_and_makes_again_keeps_an_image_from_passing() {
    let world = World::new();
    let (new, opaque) = (Layer::new, "opt/app/.wh..wh..opq");
    let added = || new().file("opt/app/old", "data");
    let outcome = |layers: Vec<Layer>| {
        world.lay_out(&world.image([added()].into_iter().chain(layers)));
        world.check_image("layout")
    };
    for layers in [
        vec![new().file("opt/.wh.app", "").folder("opt/app")],
        vec![new().file("opt/.wh.app", "").file("opt/app/new", "")],
        vec![new().folder("opt/app").file("opt/.wh.app", "")],
        vec![new().file("opt/app", "").folder("opt/app")],
        vec![new().file(opaque, "").file("opt/app", "").folder("opt/app")],
        vec![new().file(".wh..wh..opq", "")],
        vec![
            new().header(EntryType::Symlink, "opt/link", 0o777, 0, "app"),
            new().file("opt/link/new", "data"),
            new().folder("opt/link"),
        ],
    ] {
        outcome(layers).exits(3).says("Engines differ");
    }
    for layers in [
        vec![new().file("opt/.wh.app", ""), new().folder("opt/app")],
        vec![
            new()
                .file("opt/.wh.app", "")
                .folder("opt/app")
                .file(opaque, ""),
        ],
        vec![new().file("opt/app", "now a file")],
    ] {
        outcome(layers).exits(0);
    }
}

#[test]
fn a_layer_that_no_engine_would_apply_is_an_error_that_stays_text() {
    let world = World::new();
    let new = Layer::new;
    let deep = "d/".repeat(1500);
    let mut after_the_end = new().file("a", "");
    after_the_end
        .0
        .extend([0; 512].into_iter().chain(new().file("b", "").0));
    for (layer, words) in [
        (new().symlink(".", "/tmp"), "replace the root"),
        (new().file(".wh...", ""), "names no file"),
        (new().file("a", "").file("a/\x1b[2J", ""), "not a folder"),
        (new().symlink("a", "a").file("a/b", ""), "loop of links"),
        (new().symlink("a", ""), "without a target"),
        (new().folder("a").hard_link("b", "a"), "hard link to a"),
        (
            new().member(EntryType::GNUSparse, "a", 0o644, ""),
            "a sparse file",
        ),
        (
            new().pax(&[("GNU.sparse.name", "b")]).file("a", ""),
            "a sparse file",
        ),
        (
            new().header(EntryType::Regular, "a", 0o644, 4096, ""),
            "cut short",
        ),
        (after_the_end, "not in tar format"),
        (
            new().header(EntryType::Regular, "a", 0o644, 1 << 50, ""),
            "over the limit on the size of all layers",
        ),
        (
            new().header(EntryType::XHeader, "a", 0o644, 1 << 30, ""),
            "over the limit on the size of the headers",
        ),
        (
            new().file(&"a".repeat(5000), ""),
            "over the limit on the length of a path",
        ),
        (
            new().symlink("a", &deep).file(&format!("a/{deep}f"), ""),
            "over the limit on the length of a path",
        ),
    ] {
        world.lay_out(&Image::of([layer]));
        let run = world.check_image("layout");
        assert!(!run.exits(2).says(words).stderr.contains('\x1b'));
    }
}

#[test]
fn a_few_bytes_cannot_make_countless_layers_or_folders() {
    let world = World::new();
    world.lay_out(&Image::of(vec![Layer::new(); 501]));
    world
        .check_image("layout")
        .exits(2)
        .says("over the limit on the layers");

    let deep = |layer: Layer, _| layer.file("a", "").folder("a").file(&"a/".repeat(2000), "");
    world.lay_out(&Image::of(vec![(0..40).fold(Layer::new(), deep); 30]));
    world
        .check_image("layout")
        .exits(2)
        .says("over the limit on the members and implied folders");
}
