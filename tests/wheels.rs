//! Python's environments under a lock: lock -> wheel -> member -> file.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::{
    BundleFolder, Run, Server, Wheel, World, edit, flipped, sha256, shell, write,
};

const LIBRARY: &str = "/app/.venv/lib/python3.11/site-packages";
const MODULE: &str = "site-packages/demo/__init__.py";
const OWN_FOLDER: &str = "[[excuse]]\npath = \"/app/**\"\nwhen = [\"*\"]\nreason = \"ours\"";

fn demo() -> Wheel {
    Wheel::new("demo", "1.0")
        .file("demo/native.so", "\x7fELF demo")
        .file("demo/table.csv", "1,2")
}

/// A root with the wheel installed, the wheel in `repo`, and `requirements.txt` with its hash.
fn installed(wheel: &Wheel, scripts: &[&str]) -> World {
    let world = World::with(&[]);
    world.policy("", OWN_FOLDER);
    write(world.in_root("/app/.venv/pyvenv.cfg"), "");
    wheel.install(&world.in_root(LIBRARY), scripts);
    write(world.path("repo").join(wheel.file_name()), wheel.bytes());
    write(world.path("requirements.txt"), wheel.requirement());
    world
}

fn in_library(world: &World, name: &str) -> std::path::PathBuf {
    world.in_root(LIBRARY).join(name)
}

fn check(world: &World) -> Run {
    world.check("--lock requirements.txt -o run.bundle --force")
}

#[test]
fn files_of_a_locked_wheel_are_locked_and_never_verified() {
    let world = installed(&demo(), &[]);
    let run = check(&world);
    run.exits(0)
        .has(MODULE, "locked")
        .has("native.so", "locked")
        .has("RECORD", "generated");
    assert_eq!(run.json["summary"]["verified"], 0);
    assert_eq!(run.file(MODULE)["package"]["purl"], "pkg:pypi/demo@1.0");
    assert_eq!(run.json["chains"][0]["steps"][0]["kind"], "lock");
    assert_eq!(
        world.replay("--lock requirements.txt").exits(0).json["files"],
        run.json["files"]
    );
}

#[test]
fn a_bundle_brings_no_lock_of_its_own() {
    let world = installed(&demo(), &[]);
    world.policy(
        "",
        "[[lock]]\nfile = \"requirements.txt\"\n[[excuse]]\npath = \"/app/**\"\nreason = \"ours\"",
    );
    let with_lock = world.check("-o run.bundle");
    with_lock.exits(0);
    edit(world.path("requirements.txt"), |lock| lock + "# reviewed\n");
    assert_ne!(
        world.replay("").exits(0).json["policy"],
        with_lock.json["policy"]
    );

    world.policy("", OWN_FOLDER);
    world
        .replay("")
        .exits(3)
        .has(MODULE, "not-in-lock")
        .finds("lock-not-given");
}

#[test]
fn a_changed_member_is_a_mismatch_whatever_the_hints_say() {
    let record = "demo-1.0.dist-info/RECORD";
    for name in ["demo/__init__.py", "demo/native.so", "demo/table.csv"] {
        let world = installed(&demo(), &[]);
        write(in_library(&world, name), "changed");
        check(&world).exits(1).has(name, "mismatch");
        edit(in_library(&world, record), |rows| {
            rows.replace(&format!("{name},,\n"), "")
        });
        check(&world).exits(1).has(name, "mismatch");
        fs::remove_file(in_library(&world, record)).unwrap();
        check(&world).exits(1).has(name, "mismatch");
        fs::remove_dir_all(in_library(&world, "demo-1.0.dist-info")).unwrap();
        check(&world).exits(3).has(name, "not-in-lock");
    }
}

#[test]
fn no_excuse_for_the_project_covers_what_was_added_to_its_environment() {
    for (name, reason) in [
        ("added.pth", "not-in-lock"),
        ("sitecustomize.py", "not-in-lock"),
        ("demo/added.py", "not-in-lock"),
        ("demo/__pycache__/__init__.cpython-311.pyc", "bytecode"),
        ("../../../bin/tool.sh", "not-in-lock"),
    ] {
        for rows in [&[][..], &[name]] {
            let world = installed(&demo(), rows);
            write(in_library(&world, name), "import os");
            check(&world)
                .exits(3)
                .has(name.trim_start_matches("../"), reason);
        }
    }
}

#[test]
fn a_link_does_not_put_the_projects_code_in_a_modules_place() {
    let world = installed(&demo(), &[]);
    write(world.in_root("/app/own.py"), "own");
    symlink("/app/own.py", in_library(&world, "added.py")).unwrap();
    check(&world).exits(3).has("added.py", "not-in-lock");
    fs::rename(
        in_library(&world, "added.py"),
        in_library(&world, "demo/__init__.py"),
    )
    .unwrap();
    check(&world).exits(1).has(MODULE, "mismatch");
}

#[test]
fn each_lack_of_a_locked_archive_has_its_own_reason() {
    let hash = sha256("other");
    let uv = |rest: &str| {
        format!(
            "version = 1\nrevision = 1\n[[package]]\nname = \"demo\"\nversion = \"1.0\"\n{rest}\n"
        )
    };
    let registry = "source = { registry = \"https://index.example/simple\" }";
    for (lock, reason) in [
        (Wheel::new("other", "1.0").requirement(), "not-in-lock"),
        (Wheel::new("demo", "2.0").requirement(), "not-in-lock"),
        (
            format!("demo==1.0 --hash=sha256:{hash}"),
            "version-not-available",
        ),
        (
            format!("demo==1.0 --hash=sha1:{}", &hash[..40]),
            "weak-digest",
        ),
        (
            uv(&format!(
                "{registry}\nsdist = {{ url = \"https://index.example/demo-1.0.tar.gz\", hash = \"sha256:{hash}\" }}"
            )),
            "built-from-source",
        ),
    ] {
        let world = installed(&demo(), &[]);
        world.policy("", "");
        write(world.path("requirements.txt"), lock);
        check(&world).exits(3).has(MODULE, reason);
    }
}

#[test]
fn an_editable_install_claims_only_what_such_an_install_writes() {
    let finder = "import __editable___own_finder; __editable___own_finder.install()";
    let files = [
        ("folders.pth", "/app/src\n/app/more\n", "editable-install"),
        ("finder.pth", finder, "editable-install"),
        ("__editable___own_finder.py", "", "editable-install"),
        ("../../../bin/own", "#!/app/python", "editable-install"),
        ("code.pth", "/app/src\nimport os", "not-in-lock"),
        ("return.pth", "/app/src\rimport os", "not-in-lock"),
        ("more.pth", &format!("{finder}; import os"), "not-in-lock"),
        ("../../../bin/demo.py", "", "not-in-lock"),
        ("stolen/core.py", "", "not-in-lock"),
    ];
    let world = installed(&demo(), &[]);
    let own =
        Wheel::new("own", "1.0").metadata("direct_url.json", r#"{"dir_info": {"editable": true}}"#);
    own.install(&world.in_root(LIBRARY), &files.map(|(name, ..)| name));
    for (name, content, _) in files {
        write(in_library(&world, name), content);
    }
    let run = check(&world);
    for (name, _, reason) in files {
        let name = name.trim_start_matches("../");
        assert_eq!(run.has(name, reason).file(name)["blocking"], true, "{name}");
    }
}

#[test]
fn metadata_that_loads_plugins_must_be_locked() {
    let plugin = "[pytest11]\nplugin = demo\n";
    let world = installed(&demo().metadata("entry_points.txt", plugin), &[]);
    let add = |entry_points| {
        let wheel = Wheel::new("added", "1.0").metadata("entry_points.txt", entry_points);
        wheel.install(&world.in_root(LIBRARY), &[]);
        fs::remove_dir_all(in_library(&world, "added")).unwrap();
    };
    fs::remove_dir_all(in_library(&world, "demo")).unwrap();
    add("[console_scripts]\ntool = added:main\n");
    check(&world)
        .exits(0)
        .has("demo-1.0.dist-info/entry_points.txt", "locked");
    add(plugin);
    check(&world)
        .exits(3)
        .has("added-1.0.dist-info/entry_points.txt", "not-in-lock");
}

#[test]
fn an_environment_keeps_its_scripts_folder_wherever_its_settings_lie() {
    let world = installed(&demo(), &[]);
    shell(
        &world.in_root("/app/.venv"),
        "mkdir bin; mv pyvenv.cfg bin; echo >bin/demo.py",
    );
    check(&world).exits(3).has("bin/demo.py", "not-in-lock");
}

#[test]
fn a_note_of_an_editable_install_does_not_hide_a_change() {
    let world = installed(&demo(), &[]);
    write(in_library(&world, "demo/__init__.py"), "changed");
    write(
        in_library(&world, "demo-1.0.dist-info/direct_url.json"),
        r#"{"dir_info": {"editable": true}}"#,
    );
    check(&world).exits(1).has(MODULE, "mismatch");
}

#[test]
fn a_lock_may_spell_the_version_another_way() {
    let world = installed(&demo(), &[]);
    edit(world.path("requirements.txt"), |lock| {
        format!(
            "\u{feff}{}",
            lock.replace("demo==1.0", "Demo == 1.0.0")
                .replace('\n', "\r\n")
        )
    });
    check(&world).exits(0).has(MODULE, "locked");
}

fn with_scripts(interpreter: &str) -> World {
    let wheel = demo()
        .metadata(
            "entry_points.txt",
            "[console_scripts]\ndemo = demo.cli:main\n",
        )
        .file("demo-1.0.data/scripts/plain", "#!python\nimport demo\n");
    let world = installed(&wheel, &["../../../bin/demo", "../../../bin/plain"]);
    let console = "import sys\nfrom demo.cli import main\nif __name__ == '__main__':\n    \
        sys.argv[0] = sys.argv[0].removesuffix('.exe')\n    sys.exit(main())\n";
    write(
        world.in_root("/app/.venv/bin/demo"),
        format!("#!{interpreter}\n{console}"),
    );
    write(
        world.in_root("/app/.venv/bin/plain"),
        format!("#!{interpreter}\nimport demo\n"),
    );
    world
}

#[test]
fn scripts_are_what_an_installer_writes_and_nothing_more() {
    let world = with_scripts("/app/.venv/bin/python3");
    let run = check(&world);
    run.exits(0)
        .has("bin/demo", "locked")
        .has("bin/plain", "locked");
    assert_eq!(run.file("bin/demo")["by_installer"], true);
    assert_eq!(run.file(MODULE)["by_installer"], Value::Null);

    edit(world.in_root("/app/.venv/bin/plain"), |script| {
        script + "import os\n"
    });
    check(&world).exits(1).has("bin/plain", "mismatch");

    let world = with_scripts("/app/.venv/bin/python3");
    edit(world.in_root("/app/.venv/bin/demo"), |script| {
        script.replace("import sys", "import sys, os")
    });
    check(&world).exits(3).has("bin/demo", "launcher-differs");

    for interpreter in [
        "/app/python\rimport os",
        "/usr/bin/env -S sh -c python",
        "/app/own",
    ] {
        check(&with_scripts(interpreter))
            .exits(3)
            .has("bin/demo", "launcher-differs")
            .has("bin/plain", "launcher-differs");
    }
}

#[test]
fn one_root_holds_several_environments_and_a_lock_can_be_confined() {
    let (world, second) = (installed(&demo(), &[]), Wheel::new("demo", "2.0"));
    second.install(&world.in_root("/opt/lib/python3.12/site-packages"), &[]);
    write(world.path("repo/second"), second.bytes());
    write(world.path("second.txt"), second.requirement());
    let other = "python3.12/site-packages/demo/__init__.py";
    for (paths, code, state) in [("/opt/**", 0, "locked"), ("/app/**", 3, "not-packaged")] {
        world.policy("", &format!("[[lock]]\nfile = \"requirements.txt\"\npaths = [\"/app/**\"]\n[[lock]]\nfile = \"second.txt\"\npaths = [\"{paths}\"]"));
        world
            .check("")
            .exits(code)
            .has(MODULE, "locked")
            .has(other, state);
    }
}

#[test]
fn a_bundles_author_cannot_put_another_wheel_in() {
    let world = installed(&demo(), &[]);
    let forged = Wheel::new("demo", "1.0")
        .file("demo/native.so", "\x7fELF changed")
        .file("demo/table.csv", "1,2");
    write(in_library(&world, "demo/native.so"), "\x7fELF changed");
    let bundle = BundleFolder(world.path("run.bundle"));
    let replay = || world.replay("--lock requirements.txt");
    world.policy("", "");

    check(&world).exits(1);
    bundle.overwrite("archive", &flipped(demo().bytes()));
    replay().exits(1).has("native.so", "chain-broken");
    bundle.replace("archive", forged.bytes());
    assert_eq!(replay().exits(3).json["summary"]["locked"], 0);
    bundle.strip();
    assert_eq!(replay().exits(3).json["summary"]["locked"], 0);
}

#[test]
fn a_wheel_comes_from_the_store_from_beside_the_lock_or_from_its_address() {
    let (wheel, world) = (demo(), installed(&demo(), &[]));
    let lock = |place: &str| {
        let entry = format!(
            "{{ name = \"{}\", {place}, hashes = {{ sha256 = \"{}\" }} }}",
            wheel.file_name(),
            sha256(wheel.bytes())
        );
        write(
            world.path("pylock.toml"),
            format!(
                "lock-version = \"1.0\"\n[[packages]]\nname = \"demo\"\nversion = \"1.0\"\nwheels = [{entry}]\n"
            ),
        );
    };
    let check = |flags: &str| {
        world.run(&format!(
            "check --root root --lock pylock.toml --format json {flags}"
        ))
    };
    lock(&format!("path = \"repo/{}\"", wheel.file_name()));
    check("--offline").exits(0);
    fs::remove_dir_all(world.path("home")).unwrap();

    let folder = world.path("repo");
    let server = Server::start(move |exchange| exchange.serve(&folder));
    lock(&format!(
        "url = \"http://user:secret@{}/{}\"",
        server.host,
        wheel.file_name()
    ));
    check("--offline")
        .exits(3)
        .has(MODULE, "version-not-available")
        .says("--offline");
    let run = check("-o run.bundle");
    run.exits(0);
    assert!(!(shell(&world.path("run.bundle"), "cat *.*") + &run.stderr).contains("secret"));
    check("--offline --cache").exits(0);
    check("--offline --cache").exits(0).has(MODULE, "locked");
}

#[test]
fn a_zip_file_gets_the_limits_of_any_archive() {
    let climbing = demo().file("../outside.py", "");
    let world = installed(&demo(), &[]);
    write(world.path("repo/climbing"), climbing.bytes());
    write(world.path("requirements.txt"), climbing.requirement());
    world.policy("", "");
    assert_eq!(check(&world).exits(3).json["summary"]["locked"], 0);
}

#[test]
fn reports_bills_and_lineage_name_the_wheel() {
    let world = installed(&Wheel::new("Demo_Kit", "1.0"), &[]);
    world
        .check("--lock requirements.txt -o run.bundle --ledger ledger")
        .exits(0);
    let report = |format: &str| {
        world.run(&format!(
            "replay run.bundle --policy policy.toml --lock requirements.txt --format {format}"
        ))
    };
    report("text")
        .exits(0)
        .says("code files: 1 locked")
        .says("requirements.txt approves 3 files");
    report("markdown").says("### Locked");
    report("html").says("<h3>Lock</h3>");
    report("csv").says(",locked,");
    assert_eq!(
        report("sarif").json["runs"][0]["results"]
            .to_string()
            .matches("__init__")
            .count(),
        0
    );
    let bill = report("cyclonedx").json;
    assert_eq!(bill["components"][0]["purl"], "pkg:pypi/demo-kit@1.0");
    assert_eq!(
        bill["components"][0]["hashes"][0]["content"],
        sha256(Wheel::new("Demo_Kit", "1.0").bytes())
    );
    world
        .run("lineage Demo_Kit<1.0.post1 --ledger ledger")
        .exits(0)
        .says("PASS");
    assert!(
        !world
            .run("lineage demo-kit<1.0rc1 --ledger ledger")
            .stdout
            .contains("PASS")
    );
}

#[test]
fn the_same_environment_in_another_folder_is_no_change() {
    let world = with_scripts("/app/.venv/bin/python3");
    world.check("--lock requirements.txt -o one").exits(0);
    shell(
        &world.in_root("/"),
        "mv app srv; sed -i s,/app/,/srv/, srv/.venv/bin/*; echo >>$(echo srv/.venv/lib/*/*/*/RECORD); mkdir -p app/.venv; cp srv/.venv/pyvenv.cfg app/.venv",
    );
    world.check("--lock requirements.txt -o two").exits(0);
    let diff = |other: &str| {
        world
            .run(&format!(
                "diff one {other} --policy policy.toml --lock requirements.txt --format json"
            ))
            .json["files"]
            .clone()
    };
    assert_eq!(
        diff("two").as_array().unwrap().len(),
        1,
        "only the second pyvenv.cfg is new"
    );

    shell(
        &world.in_root("/"),
        "echo >>srv/.venv/lib/python3.11/site-packages/demo/__init__.py",
    );
    world.check("--lock requirements.txt -o three").exits(1);
    assert_eq!(diff("three")[1]["path"], MODULE);
}

#[test]
fn what_is_no_lock_is_refused_with_its_line() {
    let world = World::with(&[]);
    for (lock, words) in [
        ("demo==1.0 --hash=sha256:00\n", "line 1"),
        ("# top\ndemo>=1\n", "line 2"),
        ("<html>", "no lock file"),
    ] {
        write(world.path("requirements.txt"), lock);
        check(&world).exits(2).says("requirements.txt").says(words);
    }
}
