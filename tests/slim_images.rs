//! Debian images without dpkg's database: distroless and chiselled ones.

use serde_json::json;
use tar::EntryType;

use crate::support::{Deb, Image, LIBRARY, Layer, World, compress, demo, sha256};

const MANIFEST_WALL: &str = "var/lib/chisel/manifest.wall";

fn changed() -> Layer {
    Layer::new().file(LIBRARY, "\x7fELF changed")
}

#[test]
fn a_distroless_image_is_proved() {
    let world = World::new();
    let base = Layer::new()
        .file("./var/lib/dpkg/status.d/libdemo", demo("1.0").control())
        .file(
            "./var/lib/dpkg/status.d/libdemo.md5sums",
            format!("{:032}  {}\n", 0, &LIBRARY[1..]),
        )
        .file(LIBRARY, "\x7fELF demo 1.0");
    world.lay_out(&Image::of([base.clone()]));
    world
        .check_image("layout")
        .exits(0)
        .has(LIBRARY, "verified");
    world.lay_out(&Image::of([base, changed()]));
    world
        .check_image("layout")
        .exits(1)
        .has(LIBRARY, "mismatch");
}

/// The manifest of an image with the slice `libdemo_libs`, which says that each file was changed.
fn chiselled(version: &str, paths: &[&str]) -> Layer {
    let package =
        json!({ "kind": "package", "name": "libdemo", "version": version, "arch": "amd64" });
    let changed = sha256("\x7fELF changed");
    let path = |path: &&str| json!({ "kind": "path", "path": path, "slices": ["libdemo_libs"], "final_sha256": changed });
    let lines = [json!({ "jsonwall": "1.0", "schema": "1.0" }), package].into_iter();
    let text: String = lines
        .chain(paths.iter().map(path))
        .map(|line| format!("{line}\n"))
        .collect();
    Layer::new().file(MANIFEST_WALL, compress(".zst", text.as_bytes()))
}

#[test]
fn a_chiselled_image_is_proved_and_lacks_only_what_its_manifest_lists() {
    const TOOL: &str = "/usr/bin/tool";
    let whole: Deb = demo("1.0")
        .file(TOOL, "\x7fELF tool")
        .file("/usr/share/doc/a", "a");
    let world = World::with(&[whole]);
    world.policy("[require]\nno_missing = true", "");
    let library = Layer::new().file(LIBRARY, "\x7fELF demo 1.0");
    let check = |listed: &[&str], top: Layer| {
        world.lay_out(&Image::of([chiselled("1.0", listed), library.clone(), top]));
        world.check_image("layout")
    };
    check(&[LIBRARY], Layer::new())
        .exits(0)
        .has(LIBRARY, "verified")
        .says("only in part: libdemo");
    let run = check(&[LIBRARY, TOOL], Layer::new());
    assert_eq!(run.exits(3).json["missing"].as_array().unwrap().len(), 1);

    check(&[LIBRARY], changed())
        .exits(1)
        .has(LIBRARY, "mismatch");
    let unlisted = Layer::new().member(EntryType::Regular, TOOL, 0o755, "other");
    check(&[LIBRARY], unlisted).exits(1).has(TOOL, "mismatch");
    let damaged = Layer::new().file(MANIFEST_WALL, "text");
    check(&[LIBRARY], damaged).exits(3).says("manifest.wall");

    // Beside dpkg's database, a manifest hides neither a version nor a missing file.
    let without_tool = Layer::new().file("usr/bin/.wh.tool", "");
    world.lay_out(&world.image([chiselled("1.0", &[LIBRARY]), without_tool]));
    world.check_image("layout").exits(3).finds("missing");
    world.lay_out(&world.image([chiselled("2.0", &[LIBRARY])]));
    world.check_image("layout").exits(3).says("second version");
}
