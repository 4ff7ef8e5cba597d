//! Images against the outside: real archives, umoci's unpacking, and a real registry.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Image, LIBRARY, Layer, Run, Subject, World, sha256, shell, write};

fn samples() -> PathBuf {
    let folder = std::env::var("DISTPROOF_ECOSYSTEMS");
    PathBuf::from(folder.expect("DISTPROOF_ECOSYSTEMS names the folder of SOURCES.tsv"))
}

/// A world in which `oci` leads to the samples.
fn with_samples() -> World {
    let world = World::with(&[]);
    std::os::unix::fs::symlink(samples().join("oci"), world.path("oci")).unwrap();
    world
}

#[track_caller]
fn assert_equals_umoci(world: &World, subject: &str, layout: &str) -> Vec<Value> {
    let unpack = format!("umask 022; rm -rf unpacked; umoci raw unpack --image {layout} unpacked");
    shell(&world.path(""), &unpack);
    let ours = world.observed_entries(&format!("--imports --image {subject}"));
    assert_eq!(
        ours,
        world.observed_entries("--imports --root unpacked"),
        "{subject}"
    );
    ours
}

fn copy_to_layout(world: &World, archive: &str, position: usize) {
    let copy = format!("copy -q docker-archive:{archive}:@{position} oci:copy:v1");
    shell(
        &world.path(""),
        &format!("rm -rf copy; skopeo --insecure-policy {copy}"),
    );
}

fn paths(entries: &[Value]) -> Vec<&str> {
    let files = entries.iter().filter(|entry| entry["kind"] != "folder");
    files.map(|file| file["path"].as_str().unwrap()).collect()
}

/// Each archive, the tag to choose, and its position for skopeo. The files are those of its row.
const ARCHIVES: [(&str, &str, usize); 5] = [
    ("oci/docker-25-save/hello-world-v25.tar", "", 0),
    (
        "oci/docker-save-linked-layer/test_link.tar",
        ":test_image_1",
        0,
    ),
    (
        "oci/docker-save-two-images/test_bundle.tar",
        ":test_image_2",
        0,
    ),
    ("oci/whiteouts/overwritten_file.tar", "", 0),
    ("oci/whiteouts/whiteout_image.tar", "", 0),
];
/// The folders of the other rows, each of which has a test below.
const FOLDERS: [&str; 3] = [
    "oci/apko-two-platforms/",
    "oci/chisel-manifest/",
    "oci/distroless-status-d/",
];

#[test]
#[ignore = "needs root, skopeo, umoci and the samples"]
fn each_real_archive_has_the_files_of_its_row() {
    let world = with_samples();
    let table = fs::read_to_string(samples().join("SOURCES.tsv")).unwrap();
    let mut archives = 0;
    for row in table.lines().filter(|row| row.starts_with("oci/")) {
        let columns: Vec<&str> = row.split('\t').collect();
        let (path, checked) = (columns[0], columns[6]);
        assert_eq!(
            sha256(fs::read(world.path(path)).unwrap()),
            columns[5],
            "{path}"
        );
        let Some((_, tag, position)) = ARCHIVES.iter().find(|archive| archive.0 == path) else {
            assert!(
                FOLDERS.iter().any(|folder| path.starts_with(folder)),
                "{path} has no test"
            );
            continue;
        };
        copy_to_layout(&world, path, *position);
        shell(&world.path(""), &format!("gzip -c {path} >copy.tgz"));
        let entries = assert_equals_umoci(&world, &format!("{path}{tag}"), "copy:v1");
        let listed: Vec<&str> = checked.split(" .").skip(1).collect();
        assert_eq!(paths(&entries), listed, "{path}");
        for same in ["copy".to_owned(), format!("copy.tgz{tag}")] {
            assert_eq!(
                world.observed_entries(&format!("--imports --image {same}")),
                entries
            );
        }
        archives += 1;
    }
    assert_eq!(archives, ARCHIVES.len());

    // The second image of this archive is the one whose layer is a link.
    let path = ARCHIVES[1].0;
    copy_to_layout(&world, path, 1);
    let entries = assert_equals_umoci(&world, &format!("{path}:test_image_3"), "copy:v1");
    assert_eq!(paths(&entries), ["/bar", "/foo", "/test"]);
}

#[test]
#[ignore = "needs root, umoci and the samples"]
fn each_platform_of_a_real_index_has_its_own_files() {
    let world = with_samples();
    let source = "oci/apko-two-platforms";
    let index = fs::read(world.path(source).join("index.json")).unwrap();
    let index: Value = serde_json::from_slice(&index).unwrap();
    shell(
        &world.path(""),
        &format!("cp -rL {source} layout; chmod -R u+w layout"),
    );
    for (position, platform) in ["linux/amd64", "linux/arm64"].into_iter().enumerate() {
        let (manifest, subject) = (
            &index["manifests"][position],
            format!("{source} --platform {platform}"),
        );
        let image = &world.observed(&format!("--image {subject}"))["image"];
        assert_eq!(image["platform"], platform);
        assert_eq!(
            manifest["digest"],
            format!("sha256:{}", image["manifest"].as_str().unwrap())
        );
        world.layout().tag(&[("v1", manifest)]);
        let entries = assert_equals_umoci(&world, &subject, "layout:v1");
        assert!(paths(&entries).contains(&"/etc/apk/arch"));
    }
}

#[test]
#[ignore = "needs the samples"]
fn real_distroless_and_chisel_databases_name_their_packages_and_files() {
    let world = with_samples();
    let wall = fs::read(world.path("oci/chisel-manifest/manifest.wall")).unwrap();
    let chiselled = Layer::new().file("var/lib/chisel/manifest.wall", wall);
    let distroless = Layer::of_folder(&samples().join("oci/distroless-status-d"));
    for (layer, file, owner, packages) in [
        (
            chiselled,
            "/usr/bin/openssl",
            "openssl",
            &["base-files", "libc6", "libssl3t64", "openssl"][..],
        ),
        (
            distroless,
            "/usr/share/doc/libsqlite3-0/copyright",
            "libsqlite3-0",
            &["libsqlite3-0"],
        ),
    ] {
        world.lay_out(&Image::of([layer.file(file, "x")]));
        let seen = world.observed("--image layout");
        let names = seen["packages"].as_array().unwrap().iter();
        let mut names: Vec<&str> = names
            .map(|package| package["name"].as_str().unwrap())
            .collect();
        let claim = seen["files"][0]["claims"][0]["package"].as_u64().unwrap();
        assert_eq!(
            (seen["files"][0]["path"].as_str(), names[claim as usize]),
            (Some(file), owner)
        );
        names.sort_unstable();
        assert_eq!(names, packages);
    }
}

#[test]
#[ignore = "needs root and umoci"]
fn flattening_equals_umocis() {
    let world = World::with(&[]);
    for (name, layers, _) in crate::layers::cases() {
        println!("{name}");
        world.lay_out(&Image::of(layers));
        assert_equals_umoci(&world, "layout", "layout:v1");
    }
}

/// Few names make whiteouts, links and replacements meet often.
fn random_layer(random: &mut fastrand::Rng) -> Layer {
    let path = |random: &mut fastrand::Rng| {
        let names = (0..random.usize(1..4)).map(|_| ["a", "b", "c"][random.usize(..3)]);
        Vec::from_iter(names).join("/")
    };
    (0..random.usize(1..6)).fold(Layer::new(), |layer, _| {
        let (name, other) = (path(random), path(random));
        match random.usize(..12) {
            0..3 => layer.file(&format!("{name}/file"), random.u32(..).to_string()),
            3 => layer.file(&name, random.u32(..).to_string()),
            4 | 5 => layer.folder(&name),
            6 => layer.symlink(&name, &format!("/{other}")),
            7 => layer.symlink(&name, &format!("../{other}")),
            8 => layer
                .file(&format!("{other}/file"), "x")
                .hard_link(&name, &format!("{other}/file")),
            9 => layer.file(&format!("{name}/.wh..wh..opq"), ""),
            _ => layer.file(
                &format!("{}.wh.{}", &name[..name.len() - 1], &other[..1]),
                "",
            ),
        }
    })
}

#[test]
#[ignore = "needs root and umoci"]
fn random_layers_flatten_as_in_umoci_or_fail_as_they_do_there() {
    let (world, mut compared) = (World::with(&[]), 0);
    for seed in 0..100 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        world.lay_out(&Image::of((0..3).map(|_| random_layer(&mut random))));
        if world
            .run("observe -o seen.json --force --image layout")
            .code
            == Some(0)
        {
            assert_equals_umoci(&world, "layout", "layout:v1");
            compared += 1;
        } else {
            shell(
                &world.path(""),
                "rm -rf unpacked; ! umoci raw unpack --image layout:v1 unpacked",
            );
        }
    }
    assert!(compared > 40, "{compared}");
}

/// Starts docker-registry on a port of its own choice, and gives its host.
fn start_registry(world: &World, more_of_http: &str) -> (Subject, String) {
    let folder = world.path("");
    let config = format!(
        "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {0}storage}}}}\n\
         auth: {{htpasswd: {{realm: test, path: {0}passwords}}}}\n\
         http: {{addr: '127.0.0.1:0'{more_of_http}}}\n",
        folder.display()
    );
    write(world.path("registry.yml"), config);
    let mut command = Command::new("docker-registry");
    command.args(["serve", "registry.yml"]).current_dir(folder);
    let mut registry = Subject(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut log = BufReader::new(registry.0.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let host = log.find_map(|line| {
        let (_, rest) = line.split_once("listening on ")?;
        Some(rest.split(['"', ',']).next()?.to_owned())
    });
    std::thread::spawn(move || log.count());
    (registry, host.expect("the registry starts"))
}

#[test]
#[ignore = "needs docker-registry, skopeo, htpasswd and openssl"]
fn an_image_is_pulled_from_a_real_registry_with_and_without_tls() {
    let world = World::new();
    world.lay_out(&world.image([Layer::new().file("etc/motd", "hello")]));
    let run = |script: &str| shell(&world.path(""), script);
    run("htpasswd -Bbc passwords me secret
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key \
           -out tls.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
           -addext basicConstraints=critical,CA:FALSE");
    for more_of_http in ["", ", tls: {certificate: tls.pem, key: tls.key}"] {
        let (_registry, host) = start_registry(&world, more_of_http);
        let reference = format!("docker://{host}/team/app:v1");
        let pull = || {
            let check = "check --from repo --policy policy.toml --format json --image";
            let mut command = world.command(&format!("{check} {reference}"));
            command.env("DOCKER_CONFIG", world.path("docker"));
            Run::of(command.env("SSL_CERT_FILE", world.path("tls.pem")))
        };
        pull().exits(2).says("asks for a login");
        let login = "--authfile docker/config.json";
        run(&format!(
            "skopeo login {login} --tls-verify=false -u me -p secret {host}"
        ));
        for form in ["--format v2s2", "--format oci --dest-compress-format zstd"] {
            let digest = run(&format!(
                "skopeo --insecure-policy copy -q {login} --dest-tls-verify=false {form} \
                 --digestfile digest oci:layout:v1 {reference}; cat digest"
            ));
            pull().exits(0).has(LIBRARY, "verified").says(digest.trim());
        }
    }
}
