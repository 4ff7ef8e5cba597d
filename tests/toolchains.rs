//! Locked lists of folders, excuses for what a run created, and drafts that use both.

use std::fs;

use crate::support::{CAPTURES, Run, Tarball, World, edit, shell, write};

const OURS: &str = "[[excuse]]\npath = \"**/server\"\nreason = \"ours\"";

fn with_toolchain() -> World {
    let world = World::for_jobs(&[]);
    shell(&world.path(""), "mkdir -p tool/bin tool/lib/__pycache__; cp plugin.so tool/bin/compiler
        for name in lib/a.py lib/b.py 'lib/with space .py' lib/__pycache__/a.pyc; do echo $name >\"tool/$name\"; done");
    world
        .run("policy lock tool -o tool.sha256")
        .exits(0)
        .says("4 files");
    world
}

fn compile(world: &World, flags: &str) -> Run {
    world.job(
        &format!("--imports {flags}"),
        "code tool/bin/compiler data tool/lib/a.py",
    )
}

#[test]
fn a_list_is_one_that_sha256sum_checks_and_replaces_no_file() {
    let world = with_toolchain();
    write(world.path("tool/odd\\\nname "), "odd");
    world
        .run("policy lock tool -o tool.sha256")
        .exits(2)
        .says("--force");
    world
        .run("policy lock tool -o tool.sha256 --force")
        .exits(0);
    assert_eq!(
        shell(
            &world.path("tool"),
            "sha256sum --strict -c ../tool.sha256 | grep -c OK"
        ),
        "5\n"
    );
    assert_eq!(
        world.run("policy lock tool").stdout,
        fs::read_to_string(world.path("tool.sha256")).unwrap()
    );
    world.run("policy lock absent").exits(2).says("absent");
    world
        .run("policy lock tool.sha256")
        .exits(2)
        .says("no folder");
}

#[test]
fn one_line_approves_a_toolchain_and_a_changed_compiler_fails() {
    let world = with_toolchain();
    world.policy("", &format!("[[lock]]\nfile = \"tool.sha256\"\n{OURS}"));
    compile(&world, "-o run.bundle")
        .exits(0)
        .has("compiler", "locked")
        .has("a.py", "locked");
    world
        .run("explain run.bundle compiler --policy policy.toml")
        .exits(0)
        .says("the list tool.sha256");
    world
        .run("policy check policy.toml")
        .says("approves 4 files under");

    write(world.path("tool/lib/added.py"), "added");
    world
        .job("--imports", "data tool/lib/added.py")
        .exits(3)
        .has("added.py", "not-in-lock");
    shell(&world.path(""), "echo >>tool/bin/compiler");
    compile(&world, "").exits(1).has("compiler", "mismatch");
}

#[test]
fn a_list_follows_its_folder_by_under() {
    let world = with_toolchain();
    fs::rename(world.path("tool"), world.path("moved")).unwrap();
    let run = || world.job("", "code moved/bin/compiler");
    world.policy("", &format!("[[lock]]\nfile = \"tool.sha256\"\n{OURS}"));
    run().exits(3).finds("lock-unused");
    world.policy(
        "",
        &format!("[[lock]]\nfile = \"tool.sha256\"\nunder = \"./moved\"\n{OURS}"),
    );
    run().exits(0);
    edit(world.path("tool.sha256"), |list| {
        format!("\u{feff}{}", list.replace('\n', "\r\n"))
    });
    run().exits(0);
    edit(world.path("tool.sha256"), |list| {
        list + "d41d8cd98f00b204e9800998ecf8427e  ./weak\n"
    });
    run().exits(2).says("line 6");
}

#[test]
fn a_link_does_not_lead_out_of_a_listed_folder() {
    let world = with_toolchain();
    let own = "[[excuse]]\npath = \"./*.py\"\nreason = \"ours\"";
    world.policy(
        "",
        &format!("[[lock]]\nfile = \"tool.sha256\"\n{OURS}\n{own}"),
    );
    shell(
        &world.path(""),
        "echo own >own.py; ln -sf ../../own.py tool/lib/a.py; ln -s ../../own.py tool/lib/new.py",
    );
    compile(&world, "").exits(1).has("a.py", "mismatch");
    world
        .job("--imports", "data tool/lib/new.py")
        .exits(3)
        .has("new.py", "link-changed");

    // A list alone is reason enough to watch the way to each file.
    shell(
        &world.path(""),
        "mv tool/bin/compiler compiled.py; echo >>compiled.py; ln -s ../../compiled.py tool/bin/compiler",
    );
    world
        .job("", "code tool/bin/compiler")
        .exits(1)
        .has("bin/compiler", "mismatch");
}

#[test]
fn imports_can_be_required() {
    let world = with_toolchain();
    world.job("-o run.bundle", "data tool/lib/a.py");
    world.policy("[require]\nimports = true", OURS);
    world.replay("").exits(3).finds("imports-required");
    world
        .job("", "data tool/lib/a.py")
        .exits(3)
        .has("a.py", "not-packaged");
}

/// Runs a shell command with the machine's own programs, which the policy excuses.
fn build(world: &World, flags: &str, script: &str) -> Run {
    let mut command = world.command(&format!(
        "check --offline --policy policy.toml --format json {flags} -- /bin/sh -ec"
    ));
    Run::of(command.arg(script).env("PATH", "/usr/bin:/bin"))
}

#[test]
fn only_what_the_run_created_is_excused_as_its_own() {
    for capture in CAPTURES {
        let (world, flags) = (World::with(&[]), format!("--capture {capture} --lock lock"));
        shell(
            &world.path(""),
            "mkdir out; cp /bin/true out/old; echo >>out/old; sha256sum $(realpath /bin/sh) >lock",
        );
        let system =
            "[[excuse]]\npath = \"/{usr,bin,lib}/**\"\nwhen = [\"*\"]\nreason = \"the system\"";
        world.policy("", &format!("{system}\n[[excuse]]\npath = \"./out/**\"\nwritten_in_run = true\nreason = \"built\""));

        let run = build(&world, &flags, "cp out/old out/new; out/new");
        let file = run.exits(0).file("out/new");
        assert_eq!([&file["status"], &file["excuse"]], ["unverified", "built"]);
        assert!(file["written_by"][0].as_str().unwrap().ends_with("/cp"));
        for script in [
            "out/new",
            "touch out/old; out/old",
            "mv out/old out/moved; out/moved",
            "ln out/moved out/linked; out/linked",
        ] {
            build(&world, &flags, script).exits(3);
        }
    }
}

#[test]
fn the_draft_for_a_job_is_short_and_passes_it() {
    let (world, demo) = (World::for_jobs(&[]), Tarball::new("demo", "1.0.0"));
    let tool = tempfile::tempdir().unwrap();
    let tool = tool.path().canonicalize().unwrap().join("compiler");
    fs::create_dir_all(tool.join("bin")).unwrap();
    ["bin/run.sh", "a.py", "b.py"]
        .iter()
        .for_each(|name| write(tool.join(name), name));
    demo.install(&world.path("node_modules/demo"));
    write(world.path("repo/demo.tgz"), demo.bytes());
    ["src/a.js", "src/b/c.js", "main.js"]
        .iter()
        .for_each(|name| write(world.path(name), name));
    let steps = format!(
        "data node_modules/demo/index.js data src/a.js data src/b/c.js data main.js data {0}/bin/run.sh data {0}/a.py data {0}/b.py",
        tool.display()
    );
    world.job("--imports -o run.bundle", &steps).exits(3);
    let draft = || {
        world
            .run("policy init run.bundle -o draft.toml --force")
            .exits(0)
            .code
            .map(|_| fs::read_to_string(world.path("draft.toml")).unwrap())
            .unwrap()
    };
    assert!(
        draft().contains("installed by a package manager") && !draft().contains("node_modules/**")
    );

    let lock =
        serde_json::json!({"lockfileVersion": 3, "packages": {"node_modules/demo": demo.entry()}});
    write(world.path("package-lock.json"), lock.to_string());
    let text = draft();
    for line in [
        "file = \"package-lock.json\"",
        "file = \"compiler.sha256\"",
        "path = \"./{main.js,root/**,src/**}\"",
        "imports = true",
    ] {
        assert!(text.contains(&format!("\n# {line}\n")), "{line} in {text}");
    }
    assert!(!text.contains("[[pin]]\n"), "{text}");
    write(world.path("policy.toml"), text.replace("\n# ", "\n"));
    world
        .run(&format!(
            "policy lock {} -o compiler.sha256",
            tool.display()
        ))
        .exits(0);
    world
        .job("", &steps)
        .exits(0)
        .has("demo/index.js", "locked")
        .has("a.py", "locked");
}
