//! Output that cannot be written loses no record, and never improves an exit status.

use std::fs;
use std::process::Stdio;

use crate::support::{LIBRARY, Run, World, write};

const CHECK: &str = "check --root root --from repo --offline --policy policy.toml";

/// Ways in which standard output can refuse what is written.
#[derive(Debug, Clone, Copy)]
enum Loss {
    FullDisk,
    OpenForReading,
}

const LOSSES: [Loss; 2] = [Loss::FullDisk, Loss::OpenForReading];

fn redirected(world: &World, redirection: &str, arguments: &str) -> Run {
    let mut shell = world.command_of("/bin/sh", "-c");
    shell
        .arg(format!("exec \"$0\" {arguments} {redirection}"))
        .arg(env!("CARGO_BIN_EXE_distproof"));
    Run::of(&mut shell)
}

fn losing(world: &World, loss: Loss, arguments: &str) -> Run {
    match loss {
        Loss::FullDisk => redirected(world, ">/dev/full", arguments),
        Loss::OpenForReading => redirected(world, "1</dev/null", arguments),
    }
}

#[test]
fn a_reader_that_has_had_enough_changes_neither_status_nor_records() {
    let world = World::new();
    for (exit, ledger) in [(0, "passed"), (1, "failed")] {
        // A test that forks meanwhile could hold a pipe's other end open, but cannot undo a shutdown.
        let (stream, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let mut command = world.command(&format!("{CHECK} --ledger {ledger}"));
        Run::of(command.stdout(Stdio::from(std::os::fd::OwnedFd::from(stream)))).exits(exit);
        assert_eq!(recorded_verdicts(&world, ledger), 1);
        write(world.in_root(LIBRARY), "changed");
    }
}

fn recorded_verdicts(world: &World, ledger: &str) -> usize {
    let run = world.run(&format!("lineage libdemo --ledger {ledger} --format json"));
    run.exits(0).json["verdicts"].as_array().unwrap().len()
}

#[test]
fn check_and_replay_keep_their_records_and_their_failure() {
    let world = World::new();
    for (outcome, exit) in [("pass", 2), ("fail", 1)] {
        for loss in LOSSES {
            let name = format!("{outcome}-{loss:?}");
            for command in [
                format!("{CHECK} -o {name}"),
                format!("replay {name} --policy policy.toml"),
            ] {
                losing(
                    &world,
                    loss,
                    &format!("{command} --report json=report --ledger {name}.ledger"),
                )
                .exits(exit)
                .says("cannot write to standard output");
                assert!(
                    fs::read_to_string(world.path("report"))
                        .unwrap()
                        .contains(&format!("\"{outcome}\""))
                );
                fs::remove_file(world.path("report")).unwrap();
            }
            assert_eq!(recorded_verdicts(&world, &format!("{name}.ledger")), 2);
        }
        write(world.in_root(LIBRARY), "changed");
    }
}

#[test]
fn discarded_output_and_lost_messages_change_nothing() {
    let world = World::new();
    for exit in [0, 1] {
        for redirection in [">/dev/null", "1<>/dev/null", "2>/dev/full", "2>&-"] {
            redirected(&world, redirection, &format!("{CHECK} --ledger history")).exits(exit);
        }
        write(world.in_root(LIBRARY), "changed");
    }
    redirected(
        &world,
        ">/dev/full 2>&1",
        &format!("{CHECK} --ledger history"),
    )
    .exits(1);
    assert_eq!(recorded_verdicts(&world, "history"), 9);
}

#[test]
fn a_batch_goes_on_to_its_last_bundle() {
    let world = World::new();
    world.check("-o good");
    write(world.in_root(LIBRARY), "changed");
    world.check("-o bad");
    // With one thread, the first results are printed long before the last bundle is reached.
    let bundles = "good ".repeat(20);
    for format in ["text", "csv"] {
        let arguments = format!(
            "replay {bundles} bad --policy policy.toml --format {format} --report json=all --ledger {format}"
        );
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        Run::of(
            world
                .command(&arguments)
                .env("RAYON_NUM_THREADS", "1")
                .stdout(full),
        )
        .exits(1);
        assert_eq!(
            fs::read_to_string(world.path("all"))
                .unwrap()
                .lines()
                .count(),
            21
        );
        assert_eq!(recorded_verdicts(&world, format), 21);
    }
}

#[test]
fn one_report_that_cannot_be_written_loses_nothing_else() {
    let world = World::new();
    for (name, exit) in [("good", 2), ("bad", 1)] {
        let flags = format!(
            "-o {name} --report csv=/dev/full --report json={name}.json --ledger {name}.ledger"
        );
        world
            .run(&format!("{CHECK} {flags}"))
            .exits(exit)
            .says("/dev/full")
            .says("--observation-digest");
        assert!(world.path(&format!("{name}.json")).exists() && world.path(name).exists());
        assert_eq!(recorded_verdicts(&world, &format!("{name}.ledger")), 1);
        write(world.in_root(LIBRARY), "changed");
    }
}

#[test]
fn every_other_command_keeps_its_failure_and_gives_up_its_pass() {
    let world = World::new();
    world.signing_keys(1);
    world.check("-o good --ledger intact");
    write(world.in_root(LIBRARY), "changed");
    world.check("-o bad --ledger broken");
    for name in ["good", "bad"] {
        world
            .run(&format!(
                "attest sign {name} --policy policy.toml --key p256.pem -o {name}.dsse"
            ))
            .exits(0);
    }
    world
        .run("ledger checkpoint --ledger intact --key p256.pem -o checkpoint")
        .exits(0);
    crate::support::edit(world.path("broken/records.jsonl"), |records| {
        records.replace("\"fail\"", "\"pass\"")
    });
    let blob = fs::read_dir(world.path("home/store/blobs/sha256"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    for loss in LOSSES {
        // `store verify` removes what it finds damaged.
        write(&blob, "damaged");
        losing(&world, loss, "store verify").exits(1);
    }
    for (arguments, exit) in [
        ("attest verify good.dsse --key p256.pub", 2),
        ("attest verify bad.dsse --key p256.pub", 1),
        ("attest verify good.dsse --key ed25519.pub", 1),
        ("ledger verify --ledger intact", 2),
        ("ledger verify --ledger broken", 1),
        (
            "ledger verify --ledger intact --checkpoint checkpoint --key ed25519.pub",
            1,
        ),
        ("lineage libdemo --ledger intact", 2),
        ("lineage libdemo --ledger broken", 1),
        ("diff good good --exit-code", 2),
        ("diff good bad --exit-code", 1),
        ("explain good libdemo.so.1 --policy policy.toml", 2),
        ("explain bad libdemo.so.1 --policy policy.toml", 1),
        ("observe --root root -o observation --force", 2),
    ] {
        for loss in LOSSES {
            assert_eq!(
                losing(&world, loss, arguments).code,
                Some(exit),
                "{arguments} with {loss:?}"
            );
        }
    }
}
