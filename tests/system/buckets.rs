//! A team's store in SeaweedFS.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::mpsc;

use crate::support::{
    Bucket, BundleFolder, Deb, Exchange, LIBRARY, Repository, Run, Server, Subject, World, demo,
    flipped, own, shell, tool, write,
};

const STORE: &str = "--store s3://team/evidence --policy policy.toml";
const CHECK: &str =
    "check --root root --offline --format json --store s3://team/evidence --policy policy.toml";
const SYNC: &str = "store sync --strict --root root --from repo --offline --store s3://team/evidence --policy policy.toml";

/// Passes a request on with this much of its body, and gives the connection to the service.
fn forward(exchange: &Exchange<'_>, host: &str, length: usize) -> TcpStream {
    let mut service = TcpStream::connect(host).unwrap();
    let head = format!(
        "{}\r\nConnection: close\r\n\r\n",
        exchange.head.replace('\n', "\r\n")
    );
    service
        .write_all(&[head.as_bytes(), &exchange.body[..length]].concat())
        .unwrap();
    service
}

fn relay(mut exchange: Exchange<'_>, host: &str) {
    let mut answer = Vec::new();
    let _ = forward(&exchange, host, exchange.body.len()).read_to_end(&mut answer);
    let _ = exchange.stream.write_all(&answer);
}

#[test]
#[ignore = "needs the services in .ci/tools"]
fn what_one_runner_synced_proves_anothers_files_after_the_mirror_has_dropped_it() {
    let (world, bucket) = (World::new(), Bucket::start());
    let run =
        |who: [&str; 2], arguments: &str| Run::of(&mut bucket.command(&world, who, arguments));
    run(["nightly", "writer"], SYNC).exits(0);
    world.publish(&Repository::new(&world.key, &[demo("2.0")]));

    let reading = run(
        ["runner", "reader"],
        &format!("{CHECK} -o run.bundle --thin"),
    );
    assert!(
        !reading
            .exits(0)
            .has(LIBRARY, "verified")
            .stderr
            .contains("note:"),
        "{}",
        reading.stderr
    );
    world.replay("").exits(3).finds("blob-missing");
    run(["auditor", "reader"], &format!("replay run.bundle {STORE}")).exits(0);
    run(
        ["auditor", "reader"],
        "store list --store s3://team/evidence",
    )
    .exits(0)
    .says("libdemo 1.0");
    // The bucket approves nothing.
    run(
        ["stranger", "reader"],
        "check --root root --offline --store s3://team/evidence",
    )
    .exits(3);

    // A reader cannot add the new version, so its bundle must not depend on the bucket.
    world.install(&demo("2.0"));
    run(
        ["runner", "reader"],
        &format!("{CHECK} --from repo -o new.bundle --thin"),
    )
    .exits(0)
    .says("could not be written");
    world.run("replay new.bundle --policy policy.toml").exits(0);
    write(world.in_root(LIBRARY), "\x7fELF changed");
    run(["runner", "reader"], CHECK).exits(1);
}

#[test]
#[ignore = "needs the services in .ci/tools"]
fn the_frozen_bucket_still_gives_its_evidence() {
    let (world, bucket, frozen) = (World::with(&[]), Bucket::start(), own("testdata/formats/2"));
    for key in shell(&frozen, "find bucket -type f").lines() {
        bucket
            .ask("PUT", key, &fs::read(frozen.join(key)).unwrap())
            .unwrap();
    }
    shell(
        &world.path(""),
        &format!(
            "cp '{0}/policy.toml' '{0}/key.asc' '{0}/run.bundle/observation.json' .",
            frozen.display()
        ),
    );
    let retain = "retain observation.json -o new.bundle --offline --policy policy.toml --store s3://team/bucket";
    Run::of(&mut bucket.command(&world, ["runner", "reader"], retain)).exits(0);
    world.run("replay new.bundle --policy policy.toml").exits(0);
}

#[test]
#[ignore = "needs the services in .ci/tools"]
fn a_corrupted_object_proves_nothing_and_is_mended() {
    let (world, bucket) = (World::new(), Bucket::start());
    let run =
        |who: [&str; 2], arguments: &str| Run::of(&mut bucket.command(&world, who, arguments));
    run(
        ["nightly", "writer"],
        &format!("{CHECK} --from repo -o run.bundle --thin"),
    )
    .exits(0);
    for kind in ["archive", "metadata"] {
        let key = format!(
            "evidence/blobs/sha256/{}",
            BundleFolder(world.path("run.bundle")).digest(kind)
        );
        let intact = bucket.ask("GET", &key, b"").unwrap();
        bucket.ask("PUT", &key, &flipped(intact.clone())).unwrap();
        run([kind, "reader"], CHECK).exits(3).says("is damaged");
        run([kind, "reader"], &format!("replay run.bundle {STORE}"))
            .exits(3)
            .says("is damaged");
        run([kind, "reader"], "store verify --store s3://team/evidence")
            .exits(1)
            .says("no copy");
        run(
            ["nightly", "writer"],
            "store verify --store s3://team/evidence",
        )
        .exits(1)
        .says("was restored");
        assert_eq!(bucket.ask("GET", &key, b""), Some(intact));
        run([kind, "reader"], CHECK).exits(0);

        // A nightly run mends it too, and a damaged local copy is no altered bundle.
        let intact = bucket.ask("GET", &key, b"").unwrap();
        bucket.ask("PUT", &key, &flipped(intact.clone())).unwrap();
        run(["nightly", "writer"], SYNC).exits(0);
        write(
            world.path(kind).join(key.replace("evidence", "store")),
            flipped(intact),
        );
        run([kind, "reader"], &format!("replay run.bundle {STORE}")).exits(0);
    }
}

#[test]
#[ignore = "needs the services in .ci/tools"]
fn the_bucket_gives_another_build_and_fresher_metadata_than_a_runner_has() {
    let (world, bucket) = (World::new(), Bucket::start());
    let run =
        |who: [&str; 2], arguments: &str| Run::of(&mut bucket.command(&world, who, arguments));
    run(["old", "writer"], SYNC).exits(0);
    let rebuilt = demo("1.0")
        .file("/usr/lib/extra.so", "\x7fELF extra")
        .file(LIBRARY, "\x7fELF rebuilt");
    let rebuilt = Deb {
        members: rebuilt.members[1..].to_vec(),
        ..rebuilt
    };
    world.install(&rebuilt);
    world.publish(&Repository::new(&world.key, std::slice::from_ref(&rebuilt)));
    run(["new", "writer"], SYNC).exits(0);
    run(["old", "reader"], CHECK).exits(0);

    let current = "--purpose current --at 2026-02-01";
    run(["runner", "reader"], &format!("{CHECK} {current}")).exits(3);
    let fresh =
        Repository::new(&world.key, &[rebuilt]).field("Date", "Sat, 31 Jan 2026 00:00:00 UTC");
    world.publish(&fresh.field("Valid-Until", "Sat, 07 Feb 2026 00:00:00 UTC"));
    run(["new", "writer"], &format!("{SYNC} {current}")).exits(0);
    run(["runner", "reader"], &format!("{CHECK} {current}")).exits(0);
}

#[test]
#[ignore = "needs the services in .ci/tools"]
fn many_writers_lose_nothing_and_a_killed_one_leaves_nothing_broken() {
    let bucket = Bucket::start();
    let own_package = |number: usize| {
        Deb::new(&format!("own{number}"), "1").file(&format!("/usr/lib/own{number}"), "own")
    };
    let worlds =
        Vec::from_iter((0..6).map(|number| World::with(&[demo("1.0"), own_package(number)])));

    // The first writer dies with half of each upload sent.
    let (halfway, host) = (mpsc::channel(), bucket.host.clone());
    let proxy = Server::start(move |mut exchange| {
        if !exchange.head.starts_with("PUT ") {
            return relay(exchange, &host);
        }
        let _service = forward(&exchange, &host, exchange.body.len() / 2);
        let _ = halfway.0.send(());
        let _ = exchange.stream.read(&mut [0]);
    });
    let mut doomed = bucket.command(&worlds[0], ["doomed", "writer"], SYNC);
    doomed
        .env("AWS_ENDPOINT_URL", format!("http://{}", proxy.host))
        .stdout(Stdio::null());
    let doomed = Subject(doomed.spawn().unwrap());
    halfway
        .1
        .recv_timeout(std::time::Duration::from_secs(120))
        .unwrap();
    drop(doomed);
    let verify = || {
        Run::of(&mut bucket.command(
            &worlds[0],
            ["auditor", "reader"],
            "store verify --store s3://team/evidence",
        ))
    };
    verify().exits(0);

    std::thread::scope(|scope| {
        for world in &worlds {
            scope.spawn(|| {
                _ = Run::of(&mut bucket.command(world, ["nightly", "writer"], SYNC)).exits(0)
            });
        }
    });
    verify().exits(0);
    for world in &worlds {
        Run::of(&mut bucket.command(world, ["runner", "reader"], CHECK)).exits(0);
    }
}

#[test]
#[ignore = "needs the services in .ci/tools"]
fn the_recipes_shards_replay_an_archive_whose_listing_has_several_pages() {
    let (world, bucket) = (World::new(), Bucket::start());
    Run::of(&mut bucket.command(
        &world,
        ["nightly", "writer"],
        &format!("{CHECK} --from repo -o run.tar --thin"),
    ))
    .exits(0);
    shell(&world.path(""), "mkdir folder; tar -xf run.tar -C folder");
    let upload = |key: String, file: &str| {
        bucket
            .ask("PUT", &key, &fs::read(world.path(file)).unwrap())
            .unwrap()
    };
    for number in 0..1100 {
        bucket
            .ask("PUT", &format!("runs/logs/{number}.txt"), b"log")
            .unwrap();
    }
    upload("runs/web/no-usual-name".to_owned(), "run.tar");
    for number in 0..8 {
        upload(format!("runs/web/{number}.tar"), "run.tar");
    }
    for name in ["manifest.json", "observation.json"] {
        upload(format!("runs/db/{name}"), &format!("folder/{name}"));
    }

    let host = bucket.host.clone();
    let proxy = Server::start(move |exchange| relay(exchange, &host));
    let mut recipe = tool("python");
    let script = Run::of(
        recipe
            .arg(own("tests/consumers/recipes.py"))
            .arg(own("packaging/kubernetes/replay.yml")),
    )
    .exits(0)
    .stdout
    .clone();
    let mut replayed = Vec::new();
    for index in 0..4 {
        let mut pod = super::guides::bash(&world, &script);
        pod.envs(
            bucket
                .command(&world, [&format!("pod{index}"), "reader"], "")
                .get_envs()
                .filter_map(|(name, value)| Some((name, value.filter(|_| name != "PATH")?))),
        );
        pod.env("AWS_ENDPOINT_URL", format!("http://{}", proxy.host))
            .env("JOB_COMPLETION_INDEX", index.to_string())
            .env("SHARDS", "4");
        pod.envs([
            ("RUNS", "s3://team/runs"),
            ("STORE", "s3://team/evidence"),
            ("POLICY", "policy.toml"),
        ]);
        replayed.extend(Run::of(&mut pod).exits(0).stdout.lines().map(str::to_owned));
    }
    replayed.sort();
    replayed.dedup();
    assert_eq!(
        replayed
            .iter()
            .filter(|line| line.starts_with("PASS"))
            .count(),
        10,
        "{replayed:?}"
    );
    assert!(
        proxy
            .requests()
            .iter()
            .any(|target| target.contains("continuation-token"))
    );
}
