//! `--mirror` and `--archive`, against servers on loopback.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::{
    Deb, Exchange, LIBRARY, Repository, Run, Server, World, compress, demo, flipped, sha256, shell,
    write,
};

const CHECK: &str = "check --root root --policy policy.toml --format json --timeout 1";

fn from_mirror(world: &World, line: &str) -> Run {
    let _ = fs::remove_dir_all(world.path("home"));
    Run::of(
        world
            .command(CHECK)
            .args(["-o", "run.tar", "--force", "--mirror", line]),
    )
}

fn serving(
    world: &World,
    answer: impl Fn(Exchange<'_>, &Path) + Send + Sync + 'static,
) -> (Server, String) {
    let folder = world.path("repo");
    let server = Server::start(move |exchange| answer(exchange, &folder));
    let line = format!(
        "deb [arch=amd64 signed-by=/nowhere] http://{}/ stable main",
        server.host
    );
    (server, line)
}

#[test]
fn every_form_of_mirror_serves() {
    let world = World::new();
    let (server, line) = serving(&world, |exchange, folder| exchange.serve(folder));
    let usual = || world.repository.clone();
    for repository in [
        usual(),
        Repository {
            detached: true,
            ..usual()
        },
        Repository {
            listed: vec![""],
            served: vec![".gz"],
            ..usual()
        },
        Repository {
            listed: vec![".xz"],
            served: vec![".xz"],
            ..usual()
        },
    ] {
        world.publish(&repository);
        assert_eq!(
            from_mirror(&world, &line)
                .exits(0)
                .stderr
                .matches("note:")
                .count(),
            0
        );
    }
    from_mirror(
        &world,
        &format!("file:{} stable main", world.path("repo").display()),
    )
    .exits(0);
    from_mirror(&world, &line.replace("main", "contrib"))
        .exits(3)
        .says("has no component contrib");
    from_mirror(&world, &line.replace("stable", "other"))
        .exits(3)
        .says("no signed metadata for the suite other");
    from_mirror(&world, &line.replace(" main", ""))
        .exits(2)
        .says("needs components");

    world.publish(&Repository {
        served: vec![],
        ..usual().field("Acquire-By-Hash", "yes")
    });
    let index = compress(".gz", usual().index_text().as_bytes());
    write(
        world
            .path("repo/dists/stable/main/binary-amd64/by-hash/SHA256")
            .join(sha256(&index)),
        index,
    );
    from_mirror(&world, &line).exits(0);
    world.publish(&Repository {
        folder: ".",
        index: "Packages",
        ..usual()
    });
    from_mirror(&world, &line.replace("stable main", "./")).exits(0);

    // Nothing is fetched offline, or once the store has it.
    let asked = server.requests().len();
    Run::of(world.command(CHECK).args(["--mirror", &line])).exits(0);
    fs::remove_dir_all(world.path("home")).unwrap();
    Run::of(world.command(CHECK).args(["--offline", "--mirror", &line]))
        .exits(3)
        .says("--offline");
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn passing_faults_are_outlasted() {
    let world = World::new();
    let (server, line) = serving(&world, |mut exchange, folder| {
        match (
            exchange.target.rsplit('/').next().unwrap(),
            exchange.repeats,
        ) {
            ("InRelease", 0) => exchange.reply("429 Too Many Requests\r\nRetry-After: 1", b""),
            ("InRelease", 1) => exchange.reply(
                "503 Unavailable\r\nRetry-After: Sat, 01 Jun 2024 00:00:00 GMT",
                b"",
            ),
            ("InRelease", 2 | 3) => exchange.reply("429 Too Many Requests", b""),
            ("Packages.gz", 0) => std::thread::sleep(Duration::from_secs(3)),
            ("libdemo.deb", 0) => drop(
                exchange
                    .stream
                    .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 400\r\n\r\ncut"),
            ),
            ("libdemo.deb", _) => exchange.reply("302 Found\r\nLocation: /moved", b""),
            ("moved", _) => exchange.file(folder, "pool/0/libdemo.deb"),
            _ => exchange.serve(folder),
        }
    });
    from_mirror(&world, &line).exits(0);
    assert!(server.requests().contains(&"/moved".to_owned()));
}

#[test]
fn lasting_faults_end_in_a_verdict() {
    let world = World::new();
    let (server, line) = serving(&world, |exchange, _| exchange.reply("502 Bad Gateway", b""));
    from_mirror(&world, &line)
        .exits(3)
        .says("502")
        .has(LIBRARY, "version-not-available");
    assert_eq!(server.requests().len(), 4);

    for endless in ["Packages.gz", "libdemo.deb"] {
        let (_server, line) = serving(&world, move |mut exchange, folder| {
            if !exchange.target.ends_with(endless) && !exchange.target.ends_with("Packages") {
                return exchange.serve(folder);
            }
            let _ = exchange.stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while exchange.stream.write_all(&[0; 4096]).is_ok() {}
        });
        from_mirror(&world, &line)
            .exits(3)
            .has(LIBRARY, "chain-broken")
            .says("past its signed size");
    }
    write(
        world.path("repo/pool/0/libdemo.deb"),
        flipped(demo("1.0").bytes()),
    );
    let (_server, line) = serving(&world, |exchange, folder| exchange.serve(folder));
    from_mirror(&world, &line)
        .exits(3)
        .has(LIBRARY, "chain-broken");
}

#[test]
fn a_mirror_that_changes_midway_is_read_again() {
    let world = World::new();
    let earlier = Repository::new(&world.key, &[demo("0.9"), demo("1.0")]).in_release();
    let (_server, line) = serving(&world, move |exchange, folder| {
        match (exchange.target.ends_with("InRelease"), exchange.repeats) {
            (true, 0) => exchange.reply("200 OK", earlier.as_bytes()),
            _ => exchange.serve(folder),
        }
    });
    from_mirror(&world, &line).exits(0);
}

#[test]
fn credentials_reach_the_mirror_and_nothing_else() {
    let world = World::new();
    let (elsewhere, _) = serving(&world, |exchange, folder| {
        match exchange.head.to_lowercase().contains("authorization") {
            true => exchange.reply("400 Leaked", b""),
            false => exchange.serve(folder),
        }
    });
    let (_server, line) = serving(&world, move |exchange, _| {
        // printf me:hunter2 | base64
        let status = if exchange.head.contains("Basic bWU6aHVudGVyMg==") {
            "302 Found"
        } else {
            "401 Unauthorized"
        };
        let status = format!(
            "{status}\r\nLocation: http://{}{}",
            elsewhere.host, exchange.target
        );
        exchange.reply(&status, b"");
    });
    for (user, tail, exit) in [("you", " main", 3), ("me", "", 2), ("me", " main", 0)] {
        let run = from_mirror(
            &world,
            &line
                .replace("//", &format!("//{user}:hunter2@"))
                .replace(" main", tail),
        );
        assert!(!(run.exits(exit).stdout.clone() + &run.stderr).contains("hunter2"));
    }
    for mistake in [
        "--mirror deb http://me:hunter2@127.0.0.1/ stable main",
        "--from http://me:hunter2@127.0.0.1/",
    ] {
        assert!(
            !world
                .run(&format!("{CHECK} {mistake}"))
                .exits(2)
                .says("--mirror")
                .stderr
                .contains("hunter2")
        );
    }
    shell(
        &world.path(""),
        "! grep -rqa -e hunter2 -e 127.0.0.1 run.tar home",
    );
}

#[test]
fn a_proxy_is_used() {
    let world = World::new();
    let (origin, line) = serving(&world, |exchange, _| exchange.reply("403 Forbidden", b""));
    let (proxy, _) = serving(&world, |exchange, folder| {
        let path = exchange.target.splitn(4, '/').last().unwrap();
        exchange.file(folder, path);
    });
    Run::of(
        world
            .command(CHECK)
            .args(["--mirror", &line])
            .env("http_proxy", format!("http://{}", proxy.host)),
    )
    .exits(0);
    assert!(origin.requests().is_empty());
}

#[test]
fn at_most_two_downloads_run_at_once() {
    static NOW: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let debs: Vec<Deb> = (0..8)
        .map(|number| {
            Deb::new(&format!("p{number}"), "1").file(&format!("/usr/bin/p{number}"), "a")
        })
        .collect();
    let world = World::with(&debs);
    let (_server, line) = serving(&world, |exchange, folder| {
        MOST.fetch_max(NOW.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(30));
        NOW.fetch_sub(1, Ordering::SeqCst);
        exchange.serve(folder);
    });
    Run::of(
        world
            .command(CHECK)
            .args(["--mirror", &line])
            .env("RAYON_NUM_THREADS", "6"),
    )
    .exits(0);
    assert!(MOST.load(Ordering::SeqCst) <= 2);
}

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

#[test]
fn ubuntus_snapshots_are_searched_from_the_time_of_installation() {
    let world = World::new();
    write(
        world.in_root("/etc/os-release"),
        "ID=ubuntu\nVERSION_CODENAME=one\n",
    );
    shell(
        &world.path("root"),
        "touch -d 2024-06-08T00:00:00Z var/lib/dpkg/info/*.list",
    );
    Repository {
        folder: "dists/one-updates",
        ..world.repository.clone()
    }
    .publish(&world.path("repo/ubuntu/20240601T000000Z"));
    let (server, _) = serving(&world, |exchange, folder| exchange.serve(folder));
    world
        .run(&format!("{CHECK} --archive http://{}", server.host))
        .exits(0);
    assert_eq!(
        server.requests()[0],
        "/ubuntu/20240608T000000Z/dists/one-updates/InRelease"
    );
}

#[test]
fn ubuntus_snapshots_are_searched_after_a_backdated_installation() {
    let world = World::new();
    write(
        world.in_root("/etc/os-release"),
        "ID=ubuntu\nVERSION_CODENAME=one\n",
    );
    shell(
        &world.path("root"),
        "touch -d 2024-05-25T00:00:00Z var/lib/dpkg/info/*.list",
    );
    Repository {
        folder: "dists/one-security",
        ..world.repository.clone()
    }
    .publish(&world.path("repo/ubuntu/20240601T000000Z"));
    let (server, _) = serving(&world, |exchange, folder| exchange.serve(folder));
    world
        .run(&format!("{CHECK} --archive http://{}", server.host))
        .exits(0);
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

#[test]
fn paths_are_escaped_as_apt_escapes_them() {
    let world = World::with(&[Deb::new("lib++", "1~rc1").file(LIBRARY, "code")]);
    let repository = Repository {
        folder: "dists/one+two three",
        edit_index: |index| index.replace("pool/0/", "pool/~a b%3a/"),
        ..world.repository.clone()
    };
    repository.publish(&world.path("repo/c++ x"));
    fs::rename(
        world.path("repo/c++ x/pool/0"),
        world.path("repo/c++ x/pool/~a b%3a"),
    )
    .unwrap();
    let (server, _) = serving(&world, |exchange, folder| exchange.serve(folder));
    for line in [
        format!("deb http://{}/c++%20x one+two%20three main", server.host),
        format!(
            "deb \"http://{}/c%2b%2b x/\" \"one+two three\" main",
            server.host
        ),
        format!(
            "deb \"file:{}\" one%2btwo%20three main",
            world.path("repo/c++ x").display()
        ),
    ] {
        from_mirror(&world, &line).exits(0).has(LIBRARY, "verified");
    }
    assert!(
        server
            .requests()
            .contains(&"/c%2B%2B%20x/pool/%7Ea%20b%253a/lib%2B%2B.deb".to_owned())
    );
}
