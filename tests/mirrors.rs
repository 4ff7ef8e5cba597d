//! `--mirror`, against servers on loopback.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::{
    Deb, Exchange, LIBRARY, Repository, Run, Server, World, compress, demo, flipped, sha256, shell,
    write,
};

pub(crate) const CHECK: &str = "check --root root --policy policy.toml --format json --timeout 1";

fn from_mirror(world: &World, line: &str) -> Run {
    let _ = fs::remove_dir_all(world.path("home"));
    Run::of(
        world
            .command(CHECK)
            .args(["-o", "run.tar", "--force", "--mirror", line]),
    )
}

pub(crate) fn serving(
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
