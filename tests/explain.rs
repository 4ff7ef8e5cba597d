//! `explain` and `diff`. `system/reports.rs` runs the commands that `explain` prints.

use serde_json::{Value, json};

use crate::support::{Deb, Key, LIBRARY, Repository, Run, World, demo, flipped, shell, write};

fn states(run: &Run) -> Vec<&str> {
    run.json["links"]
        .as_array()
        .unwrap()
        .iter()
        .map(|link| link["state"].as_str().unwrap())
        .collect()
}

#[test]
fn explain_marks_the_link_that_gives_way() {
    let world = World::new();
    let explain = |path: &str| {
        world.run(&format!(
            "explain run.bundle {path} --policy policy.toml --format json"
        ))
    };
    let bundle = world.bundle();
    for spelling in [LIBRARY, "/lib/libdemo.so.1", "libdemo.so.1"] {
        assert_eq!(states(explain(spelling).exits(0)), ["holds"; 5]);
    }
    let stranger = world.run("explain run.bundle libdemo.so.1 --format json");
    assert_eq!(states(stranger.exits(3))[..2], ["open", "not-reached"]);
    bundle.overwrite("index", &flipped(bundle.read("index")));
    assert_eq!(
        states(explain(LIBRARY).exits(1)),
        ["holds", "holds", "broken", "not-reached", "not-reached"]
    );

    write(world.in_root(LIBRARY), "\x7fELF evil");
    write(world.in_root("/opt/ours"), "\x7fELF ours");
    world.bundle();
    assert_eq!(
        states(explain(LIBRARY).exits(1)),
        ["holds", "holds", "holds", "holds", "broken"]
    );
    world
        .run("explain run.bundle /opt/ours")
        .exits(3)
        .says("There is no chain")
        .says("[[pin]]");
    world.run("explain run.bundle /opt/ours --script").exits(2);
    explain("/usr/lib/libdemo.so")
        .exits(2)
        .says("has no file")
        .says(LIBRARY);
}

#[test]
fn the_script_names_each_blob_of_the_chain() {
    let world = World::new();
    let bundle = world.bundle();
    let script = world.run("explain run.bundle libdemo.so.1 --policy policy.toml --script");
    for kind in ["metadata", "index", "archive"] {
        let blob = bundle.path(kind);
        script
            .exits(0)
            .says(blob.file_name().unwrap().to_str().unwrap());
    }
}

#[test]
fn explain_speaks_of_a_missing_file() {
    let world = World::with(&[demo("1.0").file("/usr/bin/gone", "gone")]);
    std::fs::remove_file(world.in_root("/usr/bin/gone")).unwrap();
    world.bundle();
    let explain =
        |rest: &str| world.run(&format!("explain run.bundle --policy policy.toml {rest}"));
    for spelling in ["/usr/bin/gone", "/bin/gone", "gone"] {
        explain(spelling)
            .exits(3)
            .says("/usr/bin/gone: missing, not required")
            .says(
                "5. file      open         the archive ships /usr/bin/gone, and the root lacks it",
            );
    }
    let run = explain("gone --format json");
    assert_eq!(states(&run), ["holds", "holds", "holds", "holds", "open"]);
    assert_eq!(run.json["file"]["reason"], "missing");
    explain("gone --script").exits(2).says("no whole chain");

    let required = "[require]\nno_missing = true";
    world.policy(required, "");
    explain("gone")
        .exits(3)
        .says("next: Reinstall the package.");
    let excuse = "[[excuse]]\npath = \"/usr/bin/gone\"\nwhen = [\"missing\"]\nreason = \"slim\"";
    world.policy(required, excuse);
    explain("gone")
        .exits(3)
        .says("missing, excused")
        .says("by the policy: slim");
}

#[test]
fn explain_says_how_a_link_differs_from_its_package() {
    let alias = "/usr/lib/libdemo.so";
    let world = World::with(&[demo("1.0").member(tar::EntryType::Symlink, alias, "libdemo.so.1")]);
    for (replacement, observed) in [
        ("ln -s elsewhere", "observed as a symlink to elsewhere"),
        ("mkdir", "observed as a folder"),
    ] {
        let replace = format!("rm libdemo.so; {replacement} libdemo.so");
        shell(&world.in_root("/usr/lib"), &replace);
        world.bundle();
        let run = world.run(&format!("explain run.bundle {alias} --policy policy.toml"));
        let (_, last_link) = run.exits(3).stdout.split_once("5. file      open").unwrap();
        assert!(last_link.contains("a link to libdemo.so.1"), "{last_link}");
        assert!(last_link.contains(observed), "{last_link}");
    }
}

#[test]
fn diff_lists_packages_files_statuses_and_signers() {
    let [kept, gone, new] = ["kept", "gone", "new"]
        .map(|name| Deb::new(name, "1").file(&format!("/usr/bin/{name}"), name));
    let (before, mut after) = (
        World::with(&[demo("1.0"), kept.clone(), gone]),
        World::with(&[demo("1.1"), kept, new]),
    );
    let other = Key::new();
    after.repository = Repository::new(&other, &after.repository.debs);
    after.publish(&after.repository);
    write(after.in_root("/usr/bin/kept"), "changed");
    before.policy(
        "",
        &format!(
            "[[publisher]]\nname = \"Other\"\nfingerprints = [\"{}\"]",
            other.fingerprint()
        ),
    );
    let bundles = format!(
        "{} {} --policy policy.toml",
        before.bundle().0.display(),
        after.bundle().0.display()
    );

    let run = before.run(&format!("diff {bundles} --format json"));
    let changes = |list: &str, key: &str| {
        let all = run.exits(0).json[list]
            .as_array()
            .unwrap()
            .iter()
            .filter(|change| !change[key].as_str().unwrap().starts_with("/var"));
        all.map(|change| json!([change[key], change["change"]]))
            .collect::<Value>()
    };
    assert_eq!(
        changes("packages", "name"),
        json!([
            ["gone", "removed"],
            ["libdemo", "upgraded"],
            ["new", "added"]
        ])
    );
    let files = json!([
        ["/usr/bin/gone", "removed"],
        ["/usr/bin/kept", "status"],
        ["/usr/bin/new", "added"],
        [LIBRARY, "content"]
    ]);
    assert_eq!(changes("files", "path"), files);
    assert_eq!(
        changes("signers", "name"),
        json!([["kept", "changed"], ["libdemo", "changed"]])
    );
    assert_eq!(
        run.json["signers"][0]["after"],
        json!([other.fingerprint()])
    );
    before
        .run(&format!("diff {bundles} --exit-code"))
        .exits(1)
        .says("PASS -> FAIL")
        .says("new        file-mismatch")
        .says("libdemo (amd64): 1.0 -> 1.1");
    before
        .run("diff run.bundle run.bundle --exit-code")
        .exits(0)
        .says("0 packages and 0 files");
}

#[test]
fn diff_shows_what_a_run_was_given_and_what_it_made() {
    let world = World::for_jobs(&[]);
    let job = |name: &str, given: &str, source: &str, steps: &str| {
        write(world.path("given"), given);
        write(world.path("made"), source);
        world
            .job(&format!("-o {name} --input given --output made"), steps)
            .exits(0);
    };
    job("first", "1", "1", "");
    job("same", "1", "1", "");
    job("inputs", "2", "1", "");
    job("outputs", "1", "2", "");
    job("arguments", "1", "1", "exit 0");
    let diff = |name: &str, flags: &str| {
        world.run(&format!(
            "diff first {name} --policy policy.toml --exit-code {flags}"
        ))
    };
    diff("same", "").exits(0);
    let lists = [
        ("inputs", "given"),
        ("outputs", "made"),
        ("arguments", "the command"),
    ];
    for (name, shown) in lists {
        diff(name, "")
            .exits(1)
            .says(&format!("changed    {shown}: "));
        let json = diff(name, "--format json").json;
        for (list, _) in lists {
            assert_eq!(
                json[list].as_array().unwrap().len(),
                usize::from(list == name),
                "{list} in {name}"
            );
        }
    }
}

#[test]
fn diff_shows_a_changed_mode() {
    let world = World::new();
    for mode in ["755", "4755"] {
        shell(&world.path(""), &format!("chmod {mode} root{LIBRARY}"));
        world.check(&format!("-o {mode}"));
    }
    let diff = |flags: &str| {
        world.run(&format!(
            "diff 755 4755 --policy policy.toml --exit-code {flags}"
        ))
    };
    diff("").exits(1).says("mode 0755 -> ").says("mode 4755");
    let change = &diff("--format json").json["files"][0];
    assert_eq!(
        (&change["change"], &change["after"][0]["mode"]),
        (&json!("mode"), &json!(0o4755))
    );
}
