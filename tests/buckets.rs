//! A bucket that misbehaves, and shards. `system/buckets.rs` has a real service.

use std::collections::BTreeSet;

use crate::support::{LIBRARY, Run, Server, World, shell, write};

fn with_bucket(world: &World, server: &Server, arguments: &str) -> Run {
    let mut command = world.command(&format!("{arguments} --store s3://team/evidence"));
    command
        .env("AWS_ENDPOINT_URL", format!("http://{}", server.host))
        .env("HOME", world.path(""));
    Run::of(
        command
            .env("AWS_ACCESS_KEY_ID", "key")
            .env("AWS_SECRET_ACCESS_KEY", "secret-word"),
    )
}

#[test]
fn a_bucket_that_refuses_or_talks_nonsense_is_a_notice_and_loses_no_bundle() {
    for (status, body) in [
        ("403 Forbidden", ""),
        ("200 OK", "<html>"),
        ("301 Moved\r\nLocation: /elsewhere", ""),
        ("404 Not Found", ""),
    ] {
        let (world, server) = (
            World::new(),
            Server::start(move |exchange| exchange.reply(status, body.as_bytes())),
        );
        let check = "check --root root --offline --policy policy.toml --format json";
        with_bucket(&world, &server, check)
            .exits(3)
            .says("could not be read")
            .has(LIBRARY, "version-not-available");
        let run = with_bucket(
            &world,
            &server,
            &format!("{check} --from repo -o run.bundle --thin"),
        );
        run.exits(0).says("the bundle is written whole");
        assert!(
            !run.stderr.contains("secret-word") && !run.stderr.contains("Signature"),
            "{}",
            run.stderr
        );
        world.replay("").exits(0);
        with_bucket(
            &world,
            &server,
            "store sync --strict --root root --offline --policy policy.toml",
        )
        .exits(3);
        assert!(
            server
                .requests()
                .iter()
                .all(|target| target.starts_with("/team/"))
        );
    }
}

#[test]
fn credentials_come_from_a_profile_and_a_mistake_shows_before_the_job() {
    let (world, server) = (
        World::new(),
        Server::start(|exchange| exchange.reply("403 Forbidden", b"")),
    );
    write(
        world.path(".aws/credentials"),
        "\u{feff}[audit]\r\naws_access_key_id = AUDITOR\r\naws_secret_access_key = x\r\n",
    );
    write(
        world.path(".aws/config"),
        format!(
            "[profile audit]\nregion = eu-north-1\nendpoint_url = http://{}\n",
            server.host
        ),
    );
    let run = |profile: &str, arguments: &str| {
        Run::of(
            world
                .command(arguments)
                .env("HOME", world.path(""))
                .env("AWS_PROFILE", profile),
        )
    };
    run("audit", "store list --store s3://team")
        .exits(2)
        .says("403");
    assert!(
        server.requests()[0].contains("Credential=AUDITOR%2F")
            && server.requests()[0].contains("eu-north-1")
    );
    run("absent", "check --store s3://team -- /bin/touch ran")
        .exits(2)
        .says("has no access key");
    run("audit", "check --store gs://team -- /bin/touch ran")
        .exits(2)
        .says("s3://BUCKET/PREFIX");
    assert!(!world.path("ran").exists());
}

#[test]
fn shards_part_an_archive_and_stay_the_same_as_it_grows_or_moves() {
    let world = World::new();
    world.bundle();
    let shards = |archive: &str| {
        [1, 2, 3].map(|number| {
            let run = world.run(&format!(
                "replay {archive} --policy policy.toml --format json --shard {number}/3"
            ));
            let verdicts = run.exits(0).json_lines().into_iter();
            BTreeSet::from_iter(verdicts.map(|verdict| {
                verdict["bundle"]["path"]
                    .as_str()
                    .unwrap()
                    .rsplit('/')
                    .next()
                    .unwrap()
                    .to_owned()
            }))
        })
    };
    shell(&world.path(""), "mkdir archive; cp -r run.bundle archive/1");
    let few = shards("archive");
    shell(
        &world.path(""),
        "mv archive moved; for n in $(seq 2 12); do cp -r run.bundle moved/$n; done",
    );
    let many = shards("./moved/");
    assert_eq!(
        (
            many.iter().flatten().count(),
            BTreeSet::from_iter(many.iter().flatten()).len()
        ),
        (12, 12)
    );
    assert!(
        few.iter()
            .zip(&many)
            .all(|(few, many)| few.is_subset(many) && !many.is_empty())
    );
    for shard in ["0/3", "4/3", "1/0", "2"] {
        world
            .run(&format!("replay moved --shard {shard}"))
            .exits(2)
            .says("counts from 1");
    }
}
