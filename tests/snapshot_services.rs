//! `--archive`, against snapshot services on loopback.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use serde_json::json;

use crate::mirrors::{CHECK, serving};
use crate::support::{Deb, Exchange, LIBRARY, Repository, Run, World, demo, shell, write};

#[test]
fn a_dropped_version_is_searched_forward_in_debians_snapshots() {
    let world = World::new();
    write(
        world.in_root("/etc/os-release"),
        "ID=debian\nVERSION_CODENAME=one\n",
    );
    // First seen on the 1st; in its suite on the 4th; superseded on the 5th.
    let times: Vec<String> = (1..=5).map(|day| format!("2024060{day}T000000Z")).collect();
    for (time, version) in times.iter().zip(["0.9", "0.9", "0.9", "1.0", "2.0"]) {
        Repository {
            folder: "dists/one",
            ..Repository::new(&world.key, &[demo(version)])
        }
        .publish(&world.path("repo/archive/debian").join(time));
    }
    let (server, _) = serving(&world, move |exchange, folder| {
        let sighting = json!({ "archive_name": "debian", "first_seen": times[0], "name": "libdemo_1.0_amd64.deb", "path": "/pool/main/libd/libdemo", "size": 1 });
        let answer = match exchange.target {
            "/mr/binary/libdemo/1.0/binfiles?fileinfo=1" => {
                json!({ "result": [{ "architecture": "amd64", "hash": "ab" }], "fileinfo": { "ab": [sighting] } })
            }
            target
                if target.starts_with(
                    "/mr/timestamp/?archive=debian&after=20240601T000000Z&before=",
                ) =>
            {
                json!({ "result": { "debian": times } })
            }
            _ => return exchange.serve(folder),
        };
        exchange.reply("200 OK", answer.to_string().as_bytes());
    });
    world.run(CHECK).exits(3).says("--archive debian");
    assert!(server.requests().is_empty());
    world
        .run(&format!("{CHECK} --archive elsewhere"))
        .exits(2)
        .says("names no service");
    world
        .run(&format!("{CHECK} --archive http://{}", server.host))
        .exits(0)
        .has(LIBRARY, "verified");
    assert!(
        !server
            .requests()
            .iter()
            .any(|target| target.contains("20240605T000000Z/"))
    );
}

/// Checks an Ubuntu root that was installed on `day`, against a service that has the package in
/// `suite_folder` on 1 June 2024 only. Gives the run and the requests that it made.
fn check_ubuntu(day: &str, suite_folder: &'static str) -> (Run, Vec<String>) {
    let world = World::new();
    write(
        world.in_root("/etc/os-release"),
        "ID=ubuntu\nVERSION_CODENAME=one\n",
    );
    shell(
        &world.path("root"),
        &format!("touch -d {day}T00:00:00Z var/lib/dpkg/info/*.list"),
    );
    Repository {
        folder: suite_folder,
        ..world.repository.clone()
    }
    .publish(&world.path("repo/ubuntu/20240601T000000Z"));
    let (server, _) = serving(&world, |exchange, folder| exchange.serve(folder));
    let run = world.run(&format!("{CHECK} --archive http://{}", server.host));
    (run, server.requests())
}

#[test]
fn ubuntus_snapshots_are_searched_from_the_time_of_installation() {
    let (run, requests) = check_ubuntu("2024-06-08", "dists/one-updates");
    run.exits(0);
    assert_eq!(
        requests[0],
        "/ubuntu/20240608T000000Z/dists/one-updates/InRelease"
    );
}

#[test]
fn ubuntus_snapshots_are_searched_after_a_backdated_installation() {
    let (run, _) = check_ubuntu("2024-05-25", "dists/one-security");
    run.exits(0);
}

/// Debian's service, which first saw every package on 1 June 2024 and has one later import.
fn answer_as_debian(exchange: Exchange<'_>, folder: &Path) {
    let answer = if exchange.target.starts_with("/mr/binary/") {
        let sighting = json!({ "archive_name": "debian", "first_seen": "20240601T000000Z", "path": "/pool/main/a" });
        json!({ "result": [{ "architecture": "amd64", "hash": "ab" }], "fileinfo": { "ab": [sighting] } })
    } else if exchange.target.starts_with("/mr/timestamp/") {
        json!({ "result": { "debian": ["20240602T000000Z"] } })
    } else {
        return exchange.serve(folder);
    };
    exchange.reply("200 OK", answer.to_string().as_bytes());
}

#[test]
fn sid_is_searched_but_a_releases_own_suite_comes_first() {
    let world = World::new();
    let publish = |folder, suite, time| {
        Repository {
            folder,
            ..world.repository.clone().field("Suite", suite)
        }
        .publish(&world.path("repo/archive/debian").join(time));
    };
    publish("dists/sid", "unstable", "20240601T000000Z");
    publish("dists/one", "stable", "20240602T000000Z");
    let (server, _) = serving(&world, answer_as_debian);
    for (release, suite) in [
        ("VERSION_CODENAME=one\nVERSION_ID=1", "stable"),
        ("VERSION_CODENAME=two\nVERSION_ID=2", "unstable"),
        ("VERSION_CODENAME=one", "unstable"),
        ("PRETTY_NAME=\"Debian GNU/Linux one/sid\"", "unstable"),
    ] {
        write(
            world.in_root("/etc/os-release"),
            format!("ID=debian\n{release}\n"),
        );
        let _ = fs::remove_dir_all(world.path("home"));
        let run = world.run(&format!("{CHECK} --archive http://{}", server.host));
        assert_eq!(run.exits(0).json["chains"][0]["suite"], suite, "{release}");
    }
}

#[test]
fn a_server_that_failed_one_package_is_asked_for_the_next() {
    let debs = ["first", "second", "third"]
        .map(|name| Deb::new(name, "1").file(&format!("/usr/bin/{name}"), name));
    let world = World::with(&debs);
    write(
        world.in_root("/etc/os-release"),
        "ID=debian\nVERSION_CODENAME=stable\n",
    );
    world
        .repository
        .publish(&world.path("repo/archive/debian/20240601T000000Z"));
    for flag in ["--mirror", "--archive"] {
        // Whichever package is asked for first, it fails for good.
        let failing = OnceLock::new();
        let (server, line) = serving(&world, move |exchange, folder| {
            let is_for_a_package =
                exchange.target.ends_with(".deb") || exchange.target.contains("/binfiles");
            if is_for_a_package
                && failing.get_or_init(|| exchange.target.to_owned()) == exchange.target
            {
                return exchange.reply("502 Bad Gateway", b"");
            }
            answer_as_debian(exchange, folder);
        });
        let source = if flag == "--mirror" {
            line
        } else {
            format!("http://{}", server.host)
        };
        let _ = fs::remove_dir_all(world.path("home"));
        let run = Run::of(
            world
                .command(CHECK)
                .args([flag, &source])
                .env("RAYON_NUM_THREADS", "1"),
        );
        assert_eq!(
            run.exits(3).says("502").json["summary"]["verified"],
            2,
            "{flag}"
        );
    }
}
