//! Reports as their consumers see them, and the commands that `explain` prints.

use std::process::Command;

use serde_json::json;

use crate::reports::FORMATS;
use crate::support::{
    BundleFolder, Deb, LIBRARY, Run, Tarball, Wheel, World, demo, flipped, own, sha256, shell,
    tool, write,
};

#[test]
#[ignore = "needs the consumers in .ci/tools"]
fn independent_consumers_accept_each_format_and_the_schemas_fit() {
    let (world, _) = World::hostile(&FORMATS);
    Run::of(
        tool("python")
            .arg(own("tests/consumers/formats.py"))
            .arg(own(""))
            .current_dir(world.path("")),
    )
    .exits(0)
    .says("all accepted");
    write(world.path("broken.tar"), "cut");
    world
        .run("replay run.bundle broken.tar --policy policy.toml --report sarif=batch.sarif")
        .exits(1);
    for report in ["report.sarif", "batch.sarif"] {
        let mut validator = tool("sarif-multitool");
        validator
            .args([
                "validate",
                report,
                "--rule-kind",
                "Sarif;Gh",
                "--level",
                "Error",
                "--output",
                &format!("{report}.log"),
            ])
            .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
        let run = Run::of(validator.current_dir(world.path("")));
        assert!(!run.exits(0).stdout.contains(": error "), "{}", run.stdout);
    }
    let mut scanner = tool("syft");
    scanner
        .args(["convert", "report.cyclonedx", "-o", "purls"])
        .env("SYFT_CHECK_FOR_APP_UPDATE", "false");
    Run::of(scanner.current_dir(world.path("")))
        .exits(0)
        .says("pkg:deb/example/libc@2.0?arch=amd64");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_works_in_a_browser_with_50000_files() {
    let (world, _) = World::hostile(&["html"]);
    BundleFolder(world.path("run.bundle")).edit_observation(|observation| {
        let files = observation["files"].as_array_mut().unwrap();
        files.extend((files.len()..50_000).map(|id| {
            let (path, sha256) = (format!("/srv/data/{id}.bin"), sha256(id.to_string()));
            json!({ "id": id, "root": 0, "path": path, "sha256": sha256, "code": false })
        }));
    });
    world
        .run("replay run.bundle --policy policy.toml --brief --report html=large.html")
        .exits(1);
    let nightly = World::new();
    for night in (0..80).filter(|night| *night != 40) {
        let time = jiff::Timestamp::from_second(1_770_000_000 + night * 86_400).unwrap();
        nightly.night(&format!("archive/{night}"), "web", &time.to_string());
    }
    write(
        world.path("fleet.html"),
        &nightly
            .run("replay archive --policy policy.toml --format html")
            .exits(0)
            .stdout,
    );
    Run::of(
        tool("python")
            .arg(own("tests/consumers/page.py"))
            .current_dir(world.path("")),
    )
    .exits(0)
    .says("the page works");
}

/// The command that runs a script in the world's folder. Unlike `shell`, it does not set `-e`,
/// because the script of `explain` must stop by itself.
fn sh(world: &World, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(world.path(""));
    command
}

#[test]
#[ignore = "needs gpgv, dpkg-deb and zstd"]
fn the_commands_of_explain_pass_on_a_good_bundle_and_stop_on_a_changed_one() {
    let odd = "/usr/lib/-it's $(touch pwned)\x1b";
    let world = World::with(&[
        demo("1.0").file(odd, "odd"),
        Deb::new("other", "1:2").file("/bin/other", "other"),
    ]);
    let script = |arguments: &str, path: &str| {
        let mut explain = world.command(&format!(
            "explain --policy policy.toml --script {arguments}"
        ));
        Run::of(explain.arg(path)).stdout
    };
    let run = |script: &str| Run::of(&mut sh(&world, script));
    world.bundle();
    world.run("retain run.bundle -o run.tar --offline").exits(0);
    world
        .run("retain run.bundle -o thin --thin --offline")
        .exits(0);
    shell(&world.path(""), "tar -cf outer.tar ./run.bundle");
    for bundle in ["run.bundle", "run.tar", "outer.tar", "thin --store home"] {
        for path in [LIBRARY, odd, "/usr/bin/other"] {
            run(&script(bundle, path)).exits(0).says("The chain holds.");
        }
    }
    assert!(!world.path("pwned").exists());

    let world = World::new();
    let run = |script: &str| Run::of(&mut sh(&world, script));
    let printed = || {
        world
            .run(&format!(
                "explain run.bundle {LIBRARY} --policy policy.toml --script"
            ))
            .stdout
    };
    let stops = |script: &str| {
        let run = run(script);
        assert!(
            script.contains("gpgv") && run.code != Some(0) && !run.stdout.contains("holds"),
            "{script}\n{}",
            run.stdout
        );
    };
    for kind in ["metadata", "index", "archive"] {
        let (bundle, good) = (world.bundle(), printed());
        let edited = || {
            String::from_utf8(bundle.read(kind))
                .unwrap()
                .replace("Codename: one", "Codename: two")
                .into_bytes()
        };
        bundle.overwrite(
            kind,
            &if kind == "metadata" {
                edited()
            } else {
                flipped(bundle.read(kind))
            },
        );
        stops(&good);
    }
    world.bundle();
    for flags in [
        "",
        &format!(
            "--policy policy.toml --observation-digest {}",
            sha256("other")
        ),
    ] {
        let script = world
            .run(&format!("explain run.bundle {LIBRARY} --script {flags}"))
            .stdout;
        run(&script).exits(1).says("Those checks pass, but");
    }
    write(world.in_root(LIBRARY), "\x7fELF evil");
    world.bundle();
    stops(&printed());
}

#[test]
#[ignore = "needs unzip"]
fn the_commands_of_explain_hold_a_file_against_its_lock() {
    let world = World::with(&[]);
    let (wheel, tarball) = (Wheel::new("demo", "1.0"), Tarball::new("demo", "1.0.0"));
    write(world.in_root("/app/.venv/pyvenv.cfg"), "");
    wheel.install(
        &world.in_root("/app/.venv/lib/python3.11/site-packages"),
        &[],
    );
    tarball.install(&world.in_root("/app/node_modules/demo"));
    write(world.path("repo").join(wheel.file_name()), wheel.bytes());
    write(world.path("repo/demo.tgz"), tarball.bytes());
    write(world.path("requirements.txt"), wheel.requirement());
    let lock = json!({"lockfileVersion": 3, "packages": {"node_modules/demo": tarball.entry()}});
    write(world.path("package-lock.json"), lock.to_string());
    write(world.path("other.lock"), "another project's hashes");

    let locks = "--lock requirements.txt --lock package-lock.json";
    let follow = |path: &str, lock: &str| {
        let explain = format!("explain run.bundle {path} --policy policy.toml {locks} --script");
        Run::of(sh(&world, &world.run(&explain).stdout).env("LOCK", lock))
    };
    for path in [
        "/app/.venv/lib/python3.11/site-packages/demo/__init__.py",
        "/app/node_modules/demo/index.js",
    ] {
        world.check(&format!("{locks} -o run.bundle --force"));
        follow(path, "").exits(0).says("The chain holds.");
        follow(path, "other.lock").exits(1);

        write(world.in_root(path), "changed");
        world.check(&format!("{locks} -o run.bundle --force"));
        assert!(
            !follow(path, "")
                .exits(1)
                .stdout
                .contains("Those checks pass")
        );
    }
}
