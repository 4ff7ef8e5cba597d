//! Container images on disk: their forms, their digests, and what a verdict says of them.
//! `layers.rs` has the flattening, and `registries.rs` the pulls.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    DatabaseFormat, Image, LIBRARY, Layer, Rpm, Tarball, Wheel, World, compress, flipped, sha256,
    write, write_rpm_database,
};

fn changed() -> Layer {
    Layer::new().file(LIBRARY, "\x7fELF changed")
}

fn hex_of(descriptor: &Value) -> &str {
    &descriptor["digest"].as_str().unwrap()["sha256:".len()..]
}

#[test]
fn an_image_is_observed_as_its_unpacked_root_is() {
    let world = World::new();
    let site = world.in_root("/app/lib/python3.11/site-packages");
    Wheel::new("demo", "1.0").install(&site, &[]);
    Tarball::new("left", "1.0.0").install(&world.in_root("/app/node_modules/left"));
    write(site.join("a/entry_points.txt"), "[pytest11]\na = b");
    write(site.join("b/entry_points.txt"), "[console_scripts]\na = b");
    write(
        world.in_root("/app/code.whl"),
        Wheel::new("demo", "1.0").bytes(),
    );
    write(world.in_root("/app/data.zip"), "no zip file");
    write(world.in_root("/app/script"), "#!/bin/sh");
    write(world.in_root("/etc/os-release"), "ID=example");
    // Families read files that are not where they expect them, too.
    fs::rename(world.in_root("/var/lib/dpkg"), world.in_root("/moved")).unwrap();
    std::os::unix::fs::symlink("../../moved", world.in_root("/var/lib/dpkg")).unwrap();
    world.lay_out(&world.image([]));
    write(
        world.path("saved.tgz"),
        compress(".gz", &Image::saved(&[("a:1", &world.image([]))]).bytes()),
    );
    for flags in ["", "--imports"] {
        let on_disk = world.observed_entries(&format!("--root root {flags}"));
        assert!(on_disk.iter().any(|file| file["database_sum"] == "agrees"));
        for image in ["layout", "saved.tgz"] {
            assert_eq!(
                world.observed_entries(&format!("--image {image} {flags}")),
                on_disk
            );
        }
    }
    let [image, root] = ["--image layout", "--root root"].map(|subject| world.observed(subject));
    assert_eq!(image["packages"].as_array().unwrap().len(), 3);
    assert_eq!(image["requires"], root["requires"]);
    for field in ["distribution", "family", "architecture", "unchecked"] {
        assert_eq!(image["roots"][0][field], root["roots"][0][field]);
    }
}

#[test]
fn every_form_and_compression_gives_the_same_verdict() {
    let world = World::new();
    let extra = Layer::new().file("etc/motd", "hello");
    for (top, exit, state) in [(extra.clone(), 0, "verified"), (changed(), 1, "mismatch")] {
        for compression in ["", ".gz", ".zst"] {
            let image = Image {
                compression,
                ..world.image([extra.clone(), top.clone()])
            };
            let descriptor = world.lay_out(&image);
            let archive = Layer::of_folder(&world.path("layout"));
            let config = format!("blobs/sha256/{}", sha256(image.config().to_string()));
            let layer = |position| format!("blobs/sha256/{}", sha256(image.stored_layer(position)));
            let list = json!([{ "Config": config, "Layers": Vec::from_iter((0..3).map(layer)) }]);
            let both_forms = archive.clone().file("manifest.json", list.to_string());
            let saved = Image::saved(&[("app:1", &image)]);
            for (form, manifest) in [(archive, true), (both_forms, true), (saved, false)] {
                write(
                    world.path("image.tar"),
                    compress(compression, &form.bytes()),
                );
                let run = world.check_image("image.tar");
                run.exits(exit).has(LIBRARY, state);
                let seen = &run.json["subject"]["image"];
                assert_eq!(
                    seen["manifest"].as_str(),
                    manifest.then(|| hex_of(&descriptor))
                );
                assert_eq!(seen["config"], sha256(image.config().to_string()));
            }
            world
                .check_image("layout:v1")
                .exits(exit)
                .has(LIBRARY, state);
        }
    }
}

#[test]
fn a_problem_names_its_layer_and_every_report_names_the_image() {
    let world = World::new();
    let image = world.image([changed(), Layer::new().file("bin/new", "\x7fELF")]);
    let descriptor = world.lay_out(&image);
    let [second, third] = [1, 2].map(|position| sha256(image.stored_layer(position)));
    let run = world.check_image("layout -o run.bundle");
    run.exits(1).has("/usr/bin/new", "not-packaged");
    assert_eq!(
        run.file(LIBRARY)["layer"],
        json!({ "number": 2, "sha256": second })
    );
    assert_eq!(
        run.file("/new")["layer"],
        json!({ "number": 3, "sha256": third })
    );
    assert_eq!(run.json["subject"]["image"]["platform"], "linux/amd64");

    fs::remove_dir_all(world.path("layout")).unwrap();
    for format in [
        "text",
        "json",
        "markdown",
        "html",
        "sarif",
        "junit",
        "csv",
        "cyclonedx",
    ] {
        world
            .run(&format!(
                "replay run.bundle --policy policy.toml --format {format}"
            ))
            .exits(1)
            .says(hex_of(&descriptor))
            .says(&second);
    }
    world
        .run("explain run.bundle --policy policy.toml /usr/bin/new")
        .says(&third);
}

#[test]
fn the_manifest_and_not_the_index_is_a_subject_of_attestations() {
    let world = World::new();
    world.signing_keys(1);
    let layout = world.layout();
    let manifest = layout.image(&world.image([]));
    let index = layout.index(std::slice::from_ref(&manifest));
    layout.tag(&[("v1", &index)]);
    let run = world.check_image("layout:v1 -o run.bundle");
    run.exits(0).says("Any other image of the index");
    assert_eq!(run.json["subject"]["image"]["index"], hex_of(&index));
    for predicate in ["verdict", "vsa"] {
        let sign =
            "attest sign run.bundle --policy policy.toml --key ed25519.pem -o signed --force";
        world
            .run(&format!("{sign} --predicate {predicate}"))
            .exits(0);
        let run =
            world.run("attest verify signed --key ed25519.pub --bundle run.bundle --format json");
        let subjects = &run.exits(0).json["subject"];
        assert_eq!(
            subjects[0],
            json!({ "name": "layout:v1", "digest": { "sha256": hex_of(&manifest) } })
        );
        assert!(!subjects.to_string().contains(hex_of(&index)));
    }
}

#[test]
fn a_ledger_finds_a_check_by_the_digest_of_its_image() {
    let world = World::new();
    let digest = hex_of(&world.lay_out(&world.image([]))).to_owned();
    world.check_image("layout --ledger ledger").exits(0);
    let run = world.run(&format!("lineage sha256:{digest} --ledger ledger"));
    run.exits(0).says("verdict");
}

#[test]
fn each_blob_is_held_against_its_digest() {
    let world = World::new();
    let (layout, image) = (world.layout(), world.image([]));
    let parts = layout.parts(&image);
    let manifest = layout.manifest(&parts);
    let index = layout.index(std::slice::from_ref(&manifest));
    layout.tag(&[("v1", &index)]);
    for descriptor in [&index, &manifest, &parts["config"], &parts["layers"][0]] {
        let path = layout.path_of(descriptor);
        let bytes = fs::read(&path).unwrap();
        write(&path, flipped(bytes.clone()));
        let digest = descriptor["digest"].as_str().unwrap();
        world
            .check_image("layout")
            .exits(2)
            .says(&format!("should have the digest {digest}"));
        fs::remove_file(&path).unwrap();
        world.check_image("layout").exits(2);
        write(&path, bytes);
    }
    world.check_image("layout").exits(0);

    let refused = |change: &dyn Fn(&mut Value), words: &str| {
        let mut parts = parts.clone();
        change(&mut parts);
        layout.tag(&[("v1", &layout.manifest(&parts))]);
        world.check_image("layout").exits(2).says(words);
    };
    let other = layout.parts(&Image::of([changed()]));
    let own_layer = &parts["layers"][0];
    refused(
        &|parts| parts["config"] = other["config"].clone(),
        "the content of a layer should have",
    );
    refused(
        &|parts| parts["layers"] = json!([own_layer, own_layer]),
        "its configuration lists 1",
    );
    refused(
        &|parts| parts["layers"][0]["size"] = json!(1),
        "should have 1 bytes",
    );
    refused(
        &|parts| parts["config"]["digest"] = json!("sha256:../../../key.asc"),
        "not a SHA-256 digest",
    );
    refused(
        &|parts| parts["layerſ"] = other["layers"].clone(),
        "read in different ways",
    );
    refused(
        &|parts| parts["Config"] = other["config"].clone(),
        "read in different ways",
    );
    refused(
        &|parts| parts["manifests"] = json!([]),
        "neither just an index",
    );
}

#[test]
fn a_saved_archive_that_is_damaged_or_says_two_things_is_refused() {
    let world = World::new();
    let (good, bad) = (world.image([]), Image::of([changed()]));
    let saved = Image::saved(&[("app:1", &good)]);
    let config = format!("{}.json", sha256(good.config().to_string()));
    world.lay_out(&good);
    let mut both = Layer::of_folder(&world.path("layout"));
    both.0.extend(Image::saved(&[("app:1", &bad)]).0);
    let (layout, mut mislabelled) = (world.layout(), world.layout().image(&bad));
    mislabelled["platform"]["architecture"] = json!("s390x");
    layout.tag(&[("v1", &layout.index(&[layout.image(&good), mislabelled]))]);
    let mut swapped = Layer::of_folder(&world.path("layout"));
    swapped.0.extend(Image::saved(&[("app:1", &bad)]).0);
    for (bytes, words) in [
        (swapped.bytes(), "give different images"),
        (
            saved.clone().file("0/layer.tar", changed().bytes()).bytes(),
            "the content of a layer should have",
        ),
        (
            saved
                .clone()
                .file(&config, bad.config().to_string())
                .bytes(),
            "its configuration should have",
        ),
        (
            saved.clone().symlink("0/layer.tar", "layer.tar").bytes(),
            "it lacks 0/layer.tar",
        ),
        (
            saved.clone().file("./manifest.json", "[]").bytes(),
            "has manifest.json twice",
        ),
        (saved.bytes()[..1000].to_vec(), "cut short"),
        (both.bytes(), "lists an image that index.json does not"),
        (changed().bytes(), "unpack it and use --root"),
        (b"text".to_vec(), "not a tar file"),
    ] {
        write(world.path("image.tar"), bytes);
        world
            .check_image("image.tar --platform linux/amd64")
            .exits(2)
            .says(words);
    }
}

#[test]
fn a_layout_does_not_lead_out_of_its_folder() {
    let world = World::new();
    let path = world.layout().path_of(&world.lay_out(&world.image([])));
    fs::rename(&path, world.path("outside")).unwrap();
    std::os::unix::fs::symlink(world.path("outside"), path).unwrap();
    world
        .check_image("layout")
        .exits(2)
        .says("leads out of its folder");
}

#[test]
fn one_of_several_images_is_chosen_by_tag_or_digest() {
    let world = World::new();
    let (good, bad, layout) = (world.image([]), world.image([changed()]), world.layout());
    let saved = Image::saved(&[("example.test/app:good", &good), ("app:bad", &bad)]);
    write(world.path("a:b.tar"), saved.bytes());
    let bad_manifest = layout.image(&bad);
    layout.tag(&[("good", &layout.image(&good)), ("bad", &bad_manifest)]);
    for path in ["a:b.tar", "layout"] {
        world.check_image(&format!("{path}:good")).exits(0);
        world.check_image(&format!("{path}:bad")).exits(1);
        for (rest, words) in [("", "several images"), (":ood", "no such image")] {
            let run = world.check_image(&format!("{path}{rest}"));
            run.exits(2)
                .says(words)
                .says("good for linux/amd64")
                .says("bad for linux/amd64");
        }
    }
    world.check_image("a:b.tar:example.test/app:good").exits(0);
    world
        .check_image("a:b.tar:app")
        .exits(2)
        .says("several images");
    world
        .check_image(&format!("layout@sha256:{}", hex_of(&bad_manifest)))
        .exits(1);
    world.check_image("app:1").exits(2).says("docker save");
}

#[test]
fn a_platform_is_chosen_through_nested_indexes_and_past_attestations() {
    let world = World::new();
    let layout = world.layout();
    let arm = Image {
        architecture: "arm64",
        ..world.image([changed()])
    };
    let (mut arm, amd) = (layout.image(&arm), layout.image(&world.image([])));
    arm["platform"]["variant"] = json!("v8");
    let mut attestation = layout.manifest(&json!("not an image"));
    attestation["platform"] = json!({ "os": "unknown", "architecture": "unknown" });
    let inner = layout.index(&[attestation.clone(), arm.clone(), amd.clone()]);
    layout.tag(&[("v1", &layout.index(&[inner]))]);
    world.check_image("layout --platform linux/amd64").exits(0);
    world
        .check_image("layout --platform linux/arm64")
        .exits(1)
        .says("linux/arm64/v8");
    world
        .check_image("layout")
        .exits(i32::from(cfg!(target_arch = "aarch64")));
    world
        .check_image("layout --platform linux/s390x")
        .exits(2)
        .says("for linux/arm64/v8");
    world
        .check_image("layout --platform arm64")
        .exits(2)
        .says("such as linux/arm64");
    world.check("--platform linux/arm64").exits(2);

    // An engine saves only the platforms that it has pulled.
    fs::remove_file(layout.path_of(&amd)).unwrap();
    world.check_image("layout").exits(1);
    world
        .check_image("layout --platform linux/amd64")
        .exits(2)
        .says("no image for linux/amd64");

    // An engine would run this one, whatever its annotation says.
    arm["annotations"] = json!({ "vnd.docker.reference.type": "attestation-manifest" });
    arm["platform"] = amd["platform"].clone();
    for system in ["linux", ""] {
        arm["platform"]["os"] = system.into();
        layout.tag(&[(
            "v1",
            &layout.index(&[arm.clone(), layout.image(&world.image([]))]),
        )]);
        world
            .check_image("layout --platform linux/amd64")
            .exits(2)
            .says("2 images that fit");
    }
}

#[test]
fn indexes_that_multiply_are_bounded() {
    let world = World::new();
    let layout = world.layout();
    let doubled = |inner: Value, _| layout.index(&[inner.clone(), inner]);
    layout.tag(&[("v1", &(0..60).fold(layout.image(&world.image([])), doubled))]);
    world
        .check_image("layout")
        .exits(2)
        .says("over the limit on the manifests");
}

#[test]
fn root_on_an_image_says_to_use_image() {
    let world = World::new();
    world.lay_out(&world.image([]));
    let saved = Image::saved(&[("app:1", &world.image([]))]).bytes();
    write(world.path("a.tar"), &saved);
    write(world.path("a.tgz"), compress(".gz", &saved));
    for path in ["layout", "a.tar", "a.tgz"] {
        for command in ["check", "observe -o seen.json"] {
            let run = world.run(&format!("{command} --root {path}"));
            run.exits(2).says(&format!("Use --image {path}"));
        }
    }
    world.check_image("root").exits(2).says("use --root");
}

#[test]
fn an_rpm_image_is_proved_with_sha512_digests_and_hard_links() {
    const TWIN: &str = "/usr/lib/twin.so";
    let world = World::without_database();
    let mut package = Rpm::new("libdemo", "1.0-1")
        .file(LIBRARY, "\x7fELF")
        .file(TWIN, "\x7fELF");
    package.algorithm = 10;
    package.unpack(&world.path("root"));
    let rows = [package.signed(&world.key).row()];
    write_rpm_database(
        &world.in_root("/var/lib/rpm"),
        DatabaseFormat::SqliteWithLog,
        &rows,
    );
    world.lay_out(&world.image([Layer::new().hard_link(TWIN, LIBRARY)]));
    world
        .check_image("layout")
        .exits(0)
        .has(LIBRARY, "verified")
        .has(TWIN, "verified");
    world.lay_out(&world.image([changed()]));
    world
        .check_image("layout")
        .exits(1)
        .has(LIBRARY, "mismatch")
        .has(TWIN, "verified");
}
