//! The ledger: appending, verifying, checkpoints, crashes and concurrent writers.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Run, World, own, sha256, shell, write};

fn add(world: &World, arguments: &str) -> Run {
    world.run(&format!("ledger add --ledger history {arguments}"))
}

fn verify(world: &World, more: &str) -> Run {
    world.run(&format!("ledger verify --ledger history {more}"))
}

fn lines(world: &World) -> Vec<String> {
    fs::read_to_string(world.path("history/records.jsonl"))
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn rewrite(world: &World, lines: &[String]) {
    write(
        world.path("history/records.jsonl"),
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    );
}

/// Edits a line as somebody would who knows the format.
fn forged(line: &str, from: &str, to: &str) -> String {
    let rest = line[r#"{"checksum":"","#.len() + 64..].replace(from, to);
    format!(r#"{{"checksum":"{}",{rest}"#, sha256(format!("{{{rest}")))
}

fn with_five_records() -> World {
    let world = World::with(&[]);
    add(&world, "requirement R-1 --file policy.toml").exits(0);
    for (id, link) in [
        ("S-1", "R-1"),
        ("S-2", "R-1"),
        ("S-3", "S-1"),
        ("S-4", "S-3"),
    ] {
        add(
            &world,
            &format!("story {id} --link {link} --field title=honest"),
        )
        .exits(0);
    }
    world
}

#[test]
fn verify_names_the_record_for_each_kind_of_tampering() {
    let world = with_five_records();
    verify(&world, "")
        .exits(0)
        .says("5 records and 1 attachment")
        .says("cannot show that its tail was cut");
    let whole = lines(&world);
    let tampered = |change: &dyn Fn(&mut Vec<String>), words: &str| {
        let mut changed = whole.clone();
        change(&mut changed);
        rewrite(&world, &changed);
        verify(&world, "").exits(1).says(words).says("1 fault in");
        world
            .run("lineage R-1 --ledger history")
            .exits(1)
            .says(words);
    };
    tampered(
        &|lines| lines[2] = lines[2].replace("honest", "forged"),
        "\"S-2\" (line 3) was altered",
    );
    tampered(
        &|lines| lines[4] = lines[4].replace("honest", "forged"),
        "\"S-4\" (line 5) was altered",
    );
    tampered(
        &|lines| lines[2] = forged(&lines[2], "honest", "forged"),
        "\"S-2\" (line 3) was altered",
    );
    tampered(
        &|lines| lines[2] = "garbage".into(),
        "\"S-2\" (line 3) was altered",
    );
    tampered(
        &|lines| lines[3] = forged(&lines[3], "[\"S-1\"]", "[\"S-2\"]"),
        "\"S-3\" (line 4) was altered",
    );
    tampered(
        &|lines| lines[4] = forged(&lines[4], "[\"S-3\"]", "[\"S-9\"]"),
        "\"S-4\" (line 5) was relinked",
    );
    tampered(&|lines| drop(lines.remove(2)), "\"S-2\" was removed");
    tampered(&|lines| drop(lines.remove(0)), "\"R-1\" was removed");
    tampered(
        &|lines| lines.insert(2, lines[1].clone()),
        "\"S-1\" (line 3) is a duplicate",
    );
    tampered(&|lines| lines.swap(1, 2), "\"S-1\" (line 3) was reordered");
    tampered(
        &|lines| lines.insert(2, "garbage".into()),
        "Line 3 is no record",
    );
    tampered(
        &|lines| lines.insert(4, lines[1].clone()),
        "\"S-1\" (line 5) is a duplicate",
    );
    tampered(
        &|lines| lines[1] = lines[1].replace("\"S-1\"", "\"S-3\""),
        "\"S-1\" (line 2) was altered",
    );
    tampered(
        &|lines| lines.insert(2, forged(&lines[2], "S-2", "S-7")),
        "was ",
    );
    write(world.path("history/records.jsonl"), whole.join("\n") + "x");
    add(&world, "story S-5").exits(2).says("damaged");

    write(
        world.path("history/records.jsonl"),
        format!("\u{feff}{}", whole.join("\r\n")),
    );
    verify(&world, "").exits(0);
    add(&world, "story S-5 --link S-4").exits(0);
    verify(&world, "").exits(0).says("6 records");
    let attachment = world.path(&format!(
        "history/attachments/{}",
        sha256(fs::read(world.path("policy.toml")).unwrap())
    ));
    write(&attachment, "changed");
    verify(&world, "")
        .exits(1)
        .says("of the record \"R-1\" was changed");
    fs::remove_file(attachment).unwrap();
    verify(&world, "").exits(1).says("\"R-1\" cannot be read");
}

#[test]
fn only_a_checkpoint_shows_a_cut_tail_or_a_new_chain() {
    let world = with_five_records();
    world.signing_keys(1);
    world
        .run("ledger checkpoint --ledger history --key p256.pem -o checkpoint")
        .exits(0);
    let against_it = "--checkpoint checkpoint --key p256.pub";
    add(&world, "story S-5");
    verify(&world, against_it)
        .exits(0)
        .says("covers 5 records")
        .says("The 1 record after it");
    verify(&world, "--checkpoint checkpoint --key ed25519.pub")
        .exits(1)
        .says("no good signature");
    rewrite(&world, &lines(&world)[..4]);
    verify(&world, "").exits(0);
    verify(&world, against_it).exits(1).says("was cut");
    add(&world, "story S-4 --field title=forged").exits(0);
    verify(&world, against_it).exits(1).says("was rewritten");
    rewrite(&world, &lines(&world)[1..]);
    world
        .run("ledger checkpoint --ledger history --key p256.pem -o another")
        .exits(1);
    assert!(!world.path("another").exists());
    world
        .run("attest verify checkpoint --key p256.pub")
        .exits(2)
        .says("ledger verify --checkpoint");
}

#[test]
fn what_cannot_be_recorded_is_refused_even_with_a_damaged_index() {
    let world = with_five_records();
    let before = lines(&world);
    for damage in [
        "true",
        "rm -r index",
        "truncate -s 0 index/??",
        "for shard in index/??; do echo 123456789012345 >$shard; done",
        "echo >index/state.json",
    ] {
        shell(&world.path("history"), damage);
        add(&world, "story S-2")
            .exits(2)
            .says("already has a record \"S-2\"");
        add(&world, "story new --link S-1 --link S-9")
            .exits(2)
            .says("no record \"S-9\"");
    }
    add(&world, "story new --link new").exits(2);
    add(&world, "run new").exits(2);
    add(&world, "commit abc1234").exits(2).says("full hash");
    add(&world, "decision D --field decision=maybe")
        .exits(2)
        .says("approved");
    add(&world, "story new --file absent").exits(2);
    add(&world, "story new --field a=1 --field a=2").exits(2);
    world
        .run("check --ledger history --link S-9 -- /bin/mkdir ran")
        .exits(2);
    world
        .run("check --ledger history --run-id S-1 -- /bin/mkdir ran")
        .exits(2);
    assert!(lines(&world) == before && !world.path("ran").exists());
    world
        .run("ledger verify --ledger absent")
        .exits(2)
        .says("not a ledger");
}

#[test]
fn a_torn_line_is_reported_and_set_aside() {
    let world = with_five_records();
    let whole = fs::read(world.path("history/records.jsonl")).unwrap();
    for kept in [1, 40, 200] {
        write(
            world.path("history/records.jsonl"),
            [&whole[..], &whole[..kept]].concat(),
        );
        verify(&world, "")
            .exits(1)
            .says("Line 6 is torn")
            .says("The records before it are intact");
        world
            .run("lineage S-4 --ledger history")
            .exits(0)
            .says("Line 6 is torn");
        add(&world, "story after --link S-4").exits(0).says("torn");
        verify(&world, "").exits(0).says("6 records");
        assert!(
            fs::read(world.path("history/records.jsonl"))
                .unwrap()
                .starts_with(&whole)
        );
    }
}

#[test]
fn eight_writers_that_are_killed_at_random_lose_nothing_acknowledged() {
    let world = with_five_records();
    let writer = |writer: u64| {
        let (mut chance, mut acknowledged) = (fastrand::Rng::with_seed(writer), Vec::new());
        for number in 0..25 {
            let id = format!("W-{writer}-{number}");
            let mut command = world.command(&format!(
                "ledger add --ledger history story {id} --link R-1 --file key.asc"
            ));
            let mut child = command.stderr(Stdio::null()).spawn().unwrap();
            if number % 2 == 1 {
                std::thread::sleep(std::time::Duration::from_micros(chance.u64(..60_000)));
                child.kill().unwrap();
            }
            let status = child.wait().unwrap();
            assert!(
                status.success() || (number % 2 == 1 && status.code().is_none()),
                "{id}: {status}"
            );
            acknowledged.extend(status.success().then_some(id));
        }
        acknowledged
    };
    let acknowledged = std::thread::scope(|scope| {
        [0, 1, 2, 3, 4, 5, 6, 7]
            .map(|number| scope.spawn(move || writer(number)))
            .map(|thread| thread.join().unwrap())
    });
    add(&world, "story last").exits(0);
    verify(&world, "").exits(0);
    let ids: Vec<Value> = lines(&world)
        .iter()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].clone())
        .collect();
    assert!(
        acknowledged
            .concat()
            .into_iter()
            .all(|id| ids.contains(&id.into()))
    );
}

#[test]
fn a_ledger_and_envelopes_of_version_1_still_open() {
    let world = World::with(&[]);
    shell(
        &world.path(""),
        &format!("cp -R '{}'/* .", own("testdata/formats/1/launch").display()),
    );
    verify(&world, "--checkpoint checkpoint.json --key public.pem").exits(0);
    world
        .run("lineage example-tool=1.0-1 --ledger history")
        .exits(0)
        .says("approved by");
    // Its records name no family, so their versions are in the order of the first.
    world
        .run("lineage example-tool>1.0~rc1 --ledger history")
        .says("1 archived run used");
    world
        .run("lineage build --steps --ledger history")
        .exits(0)
        .says("output made");
    for predicate in ["verdict", "vsa", "provenance"] {
        world
            .run(&format!(
                "attest verify {predicate}.dsse.json --key public.pem --bundle run.bundle"
            ))
            .exits(0);
    }
    assert_eq!(
        world.replay("").exits(0).json["subject"]["launch"]["outputs"][0]["path"],
        "made"
    );
    add(&world, "story later --link build").exits(0);
    verify(&world, "--checkpoint checkpoint.json --key public.pem").exits(0);
}
