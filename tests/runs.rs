//! What a run says of itself, and finding it again among a fleet's.

use serde_json::{Value, json};

use crate::support::{LIBRARY, Run, World, demo, edit, own, sha256, shell, write};

/// Four nights in the ledger `history`, under the IDs `HOST-DAY`:
///
/// ```text
///          1 March   2 March   3 March
/// web      1.0       -         1.1, changed
/// db       1.0       1.1       -
/// ```
fn fleet() -> World {
    let world = World::with(&[demo("1.0"), demo("1.1")]);
    for (host, day, version) in [
        ("web", 1, "1.0"),
        ("db", 1, "1.0"),
        ("db", 2, "1.1"),
        ("web", 3, "1.1"),
    ] {
        world.install(&demo(version));
        if day == 3 {
            write(world.in_root(LIBRARY), "\x7fELF changed");
        }
        let bundle = format!("archive/{host}-{day}");
        world
            .night(&bundle, host, &format!("2026-03-0{day}T02:00:00Z"))
            .edit_observation(|observation| {
                observation["labels"] = json!({ "team": host, "note": "=1+1\u{1b}[2J<i>" });
            });
        let recording =
            format!("replay {bundle} --policy policy.toml --ledger history --run-id {host}-{day}");
        world.run(&recording).exits(i32::from(day == 3));
    }
    world
}

fn ids(world: &World, flags: &str) -> String {
    let runs = world
        .run(&format!("runs --ledger history --format json {flags}"))
        .exits(0)
        .json_lines();
    Vec::from_iter(runs.iter().map(|run| run["id"].as_str().unwrap())).join(" ")
}

#[test]
fn a_launch_records_its_host_its_first_word_and_each_exit_status() {
    let world = World::for_jobs(&[]);
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for capture in ["trace", "notify"] {
        let script = "(exit 7); /bin/sh -c :; exit 3";
        let launch = |flags: &str| {
            let mut command = world.command(&format!(
                "check --offline --format json --capture {capture} {flags} -- /bin/sh -c"
            ));
            Run::of(command.args([script, "secret-word"]))
        };
        let run = launch("");
        let subject = &run.json["subject"];
        assert_eq!(
            (&subject["host"], &subject["launch"]["command"]),
            (&json!(host.trim()), &json!(["/bin/sh"]))
        );
        assert!(!run.stdout.contains("secret-word"));
        let processes = subject["processes"].as_array().unwrap().iter();
        let statuses =
            Vec::from_iter(processes.filter_map(|process| process["exit_code"].as_i64()));
        assert_eq!(statuses, [3, 7, 0], "{capture}");
        assert_eq!(
            launch("--keep-arguments").json["subject"]["launch"]["command"],
            json!(["/bin/sh", "-c", script, "secret-word"])
        );
    }
}

#[test]
fn each_filter_takes_the_runs_that_it_names() {
    let world = fleet();
    for (flags, expected) in [
        ("", "web-1 db-1 db-2 web-3"),
        ("--host WEB", "web-1 web-3"),
        ("--host web --host db --outcome fail", "web-3"),
        ("--outcome PASS,incomplete --label team=web", "web-1"),
        ("--label team=web --label team=db", ""),
        ("--package libdemo<1.1", "web-1 db-1"),
        ("--package libdemo>=1.1 --host db", "db-2"),
        ("--package absent", ""),
        ("--since 2026-03-02", "db-2 web-3"),
        ("--until 2026-03-02", "web-1 db-1 db-2"),
        (
            "--since 2026-03-02T03:00:00+01:00 --until 2026-03-02T02:00:00Z",
            "db-2",
        ),
    ] {
        assert_eq!(ids(&world, flags), expected, "{flags}");
    }
    world
        .run("runs --ledger history --package libdemo=9")
        .exits(0)
        .says("0 of 4 runs")
        .says("versions are 1.0, 1.1");
    for (flags, words) in [
        ("--package libdemo<<<1", "cannot be read as a package"),
        ("--outcome good", "the outcomes are"),
        ("--since 2026-03-02 --until 2026-03-01", "earlier than"),
        ("--ledger repo", "is not a ledger"),
    ] {
        world
            .run(&format!("runs --ledger history {flags}"))
            .exits(2)
            .says(words);
    }
}

#[test]
fn a_run_shows_its_latest_verdict_and_only_the_decision_on_that() {
    let world = fleet();
    let decide = |id: &str, link: &str, ruling: &str| {
        world.run(&format!("ledger add decision {id} --ledger history --link {link} --field decision={ruling} --field by=audit")).exits(0);
    };
    let state = |id: &str| {
        let runs = world
            .run("runs --ledger history --format json --package libdemo")
            .json_lines();
        let run = runs.into_iter().find(|run| run["id"] == id).unwrap();
        json!([
            run["outcome"],
            run["approval"],
            run["packages"][0]["version"]
        ])
    };
    decide("D-1", "web-1-verdict", "approved");
    decide("D-2", "db-2-verdict", "approved");
    assert_eq!(state("web-1"), json!(["pass", "approved", "1.0"]));
    decide("D-3", "db-2", "rejected");
    assert_eq!(state("db-2"), json!(["pass", "rejected", "1.1"]));
    world
        .run("replay archive/web-1 --ledger history --run-id web-1")
        .exits(3);
    assert_eq!(state("web-1"), json!(["incomplete", "undecided", "1.0"]));

    // Such a replay hides no failure, until somebody approves it.
    world
        .run("replay archive/web-3 --ledger history --run-id web-3")
        .exits(3);
    assert_eq!(state("web-3"), json!(["fail", "undecided", "1.1"]));
    decide("D-4", "web-3-verdict-2", "approved");
    assert_eq!(state("web-3"), json!(["incomplete", "approved", "1.1"]));
}

#[test]
fn several_ledgers_are_one_list_and_a_broken_one_shows() {
    let world = fleet();
    let released = own("testdata/formats/1/launch/history");
    shell(
        &world.path(""),
        &format!("cp -r '{}' older", released.display()),
    );
    let runs = world
        .run("runs --ledger history older ./history --format json")
        .exits(0)
        .json_lines();
    let hosts = Vec::from_iter(runs.iter().map(|run| &run["host"]));
    assert_eq!((hosts.len(), hosts.contains(&&Value::Null)), (5, true));

    edit(world.path("history/records.jsonl"), |text| {
        text.replace("\"outcome\":\"fail\"", "\"outcome\":\"pass\"")
    });
    world
        .run("runs --ledger history --outcome fail")
        .exits(1)
        .says("web-3-verdict")
        .says("cannot be relied on");
    let page = world.run("runs --ledger history --format html");
    assert!(
        page.exits(1)
            .stdout
            .contains("this page cannot be relied on")
    );
}

#[test]
fn labels_stay_text_in_every_format() {
    let world = fleet();
    let written = |format: &str| {
        world
            .run(&format!("runs --ledger history --format {format}"))
            .exits(0)
            .stdout
            .clone()
    };
    for format in ["text", "json", "csv", "html"] {
        assert!(
            written(format).contains("web-3") && !written(format).contains('\u{1b}'),
            "{format}"
        );
    }
    assert!(!written("html").contains("<i>"));
    world
        .run("replay archive/db-1 --policy policy.toml --ledger history --run-id =formula")
        .exits(0);
    assert!(
        written("csv").starts_with("id,host,time,") && written("csv").contains("\r\n'=formula,db,")
    );
}

#[test]
fn a_ledgers_page_and_a_batchs_show_the_same_fleet() {
    let world = fleet();
    let fingerprint = world.key.fingerprint();
    for command in [
        "runs --ledger history",
        "replay archive --policy policy.toml",
    ] {
        world
            .run(&format!("{command} --format html"))
            .says("4 runs on 2 hosts, 2026-03-01 to 2026-03-03")
            .says("2 missed days")
            .says("<title>2026-03-02: missed</title>")
            .says("<title>2026-03-03: fail</title>")
            .says(&format!("<td>file-mismatch</td><td><code>{LIBRARY}</code></td><td class=\"number\">1<"))
            .says("<td>libdemo</td><td><code>1.1</code></td><td class=\"number\">2</td><td class=\"number\">2<")
            .says(&fingerprint);
    }
    // A run that is filtered out is no missed night, and a host that has fallen silent stays in view.
    let page = |flags: &str| world.run(&format!("runs --ledger history --format html {flags}"));
    page("--outcome fail")
        .says("2026-03-01: only other runs")
        .says("1 missed day");
    page("--host db").says("<title>2026-03-03: missed</title>");
    page("--since 2026-03-10 --until 2026-03-11")
        .says("0 runs on 2 hosts")
        .says("4 missed days");
    page("--since 2026-03-03")
        .says("1 run on 2 hosts")
        .says("<title>2026-03-03: missed</title>");
}

#[test]
fn a_folder_of_outputs_has_its_dir_hash() {
    let world = World::for_jobs(&[]);
    world.signing_keys(1);
    write(world.path("out/b/c"), "second");
    write(world.path("out/a"), "first");
    std::os::unix::fs::symlink("a", world.path("out/link")).unwrap();
    world.job("-o run.bundle --output out", "").exits(0);
    world.run("attest sign run.bundle --policy policy.toml --predicate provenance --key p256.pem -o signed").exits(0);
    let statement = world
        .run("attest verify signed --key p256.pub --format json")
        .json;
    // in-toto's definition, which leaves links out.
    let listing = format!("{}  a\n{}  b/c\n", sha256("first"), sha256("second"));
    assert_eq!(
        statement["subject"][0]["digest"]["dirHash"],
        sha256(listing)
    );
}
