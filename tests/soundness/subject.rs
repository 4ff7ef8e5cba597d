//! The subject varies too: what became of one packaged entry, what the database says of it, and which
//! evidence the bundle's author withholds.

use std::cell::Cell;
use std::fs;

use distproof::verdict::Outcome;
use distproof::{Bundle, Options, Policy, replay};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tar::EntryType;

use super::forget;
use crate::support::{Deb, World, demo, sha256, shell, write};

const FOLDER: &str = "/usr/share/demo";
const LIST: &str = "/var/lib/dpkg/info/victim:amd64.list";

/// Shell commands in [`FOLDER`]. Each changes what the path `$entry` gives to a program that opens it.
const CHANGES: [&str; 6] = [
    "echo implant > $entry",
    "ln -s decoy $entry",
    "echo implant > ../implant; ln -s ../implant $entry",
    "mkfifo $entry",
    "mkdir $entry; echo implant > $entry/implant",
    "cp decoy $entry",
];

/// What root can do to the database to hide a change.
#[derive(Debug, Clone)]
enum Cover {
    DropFromList,
    EmptyList,
    RemoveList,
    RemoveSums,
    CallItConfiguration,
    CallItHalfInstalled,
    /// A package without evidence claims the path, in this state and with these fields.
    Rival(&'static str, &'static str),
    /// A package with evidence claims the path, which its archive does not ship.
    ClaimForNeighbour,
    DivertAway,
    DivertDecoyHere,
    Exclude,
    CallItAnotherBuild,
}

fn cover() -> impl Strategy<Value = Cover> {
    let plain = vec![
        Cover::DropFromList,
        Cover::EmptyList,
        Cover::RemoveList,
        Cover::RemoveSums,
        Cover::CallItConfiguration,
        Cover::CallItHalfInstalled,
        Cover::ClaimForNeighbour,
        Cover::DivertAway,
        Cover::DivertDecoyHere,
        Cover::Exclude,
        Cover::CallItAnotherBuild,
    ];
    let rival = (
        select(&["installed", "half-installed", "config-files"][..]),
        select(&["", "Replaces: victim\n"][..]),
    );
    prop_oneof![4 => select(plain), 1 => rival.prop_map(|(state, fields)| Cover::Rival(state, fields))]
}

fn apply(cover: &Cover, path: &str, world: &World) {
    let change = |name: &str, change: &dyn Fn(String) -> String| {
        write(
            world.in_root(name),
            change(fs::read_to_string(world.in_root(name)).unwrap_or_default()),
        );
    };
    let append = |name: &str, text: String| change(name, &|before| before + &text);
    // The victim's stanza is the first.
    let in_status = |old: &str, new: String| {
        change("/var/lib/dpkg/status", &|status| {
            status.replacen(old, &new, 1)
        })
    };
    match cover {
        Cover::DropFromList => change(LIST, &|list| list.replace(&format!("{path}\n"), "")),
        Cover::EmptyList => write(world.in_root(LIST), ""),
        Cover::RemoveList => drop(fs::remove_file(world.in_root(LIST))),
        Cover::RemoveSums => drop(fs::remove_file(
            world.in_root(&LIST.replace(".list", ".md5sums")),
        )),
        Cover::CallItConfiguration => in_status("Conffiles:\n", format!("Conffiles:\n {path} 0\n")),
        Cover::CallItHalfInstalled => in_status("ok installed", "ok half-installed".to_owned()),
        Cover::Rival(state, fields) => {
            write(
                world.in_root("/var/lib/dpkg/info/rival.list"),
                format!("{path}\n"),
            );
            let stanza = format!(
                "Package: rival\nStatus: install ok {state}\nVersion: 1\nArchitecture: all\n{fields}"
            );
            append(
                "/var/lib/dpkg/status",
                format!("{stanza}Conffiles:\n {path} 0\n\n"),
            );
        }
        Cover::ClaimForNeighbour => {
            append("/var/lib/dpkg/info/libdemo:amd64.list", format!("{path}\n"));
            let claim = format!(
                "Replaces: victim\nStatus: install ok installed\nConffiles:\n {path} 0\n\n"
            );
            append("/var/lib/dpkg/status", demo("1.0").control() + &claim);
        }
        Cover::DivertAway => append(
            "/var/lib/dpkg/diversions",
            format!("{path}\n{path}.orig\n:\n"),
        ),
        Cover::DivertDecoyHere => append(
            "/var/lib/dpkg/diversions",
            format!("{FOLDER}/decoy\n{path}\n:\n"),
        ),
        Cover::Exclude => write(world.in_root("/etc/dpkg/dpkg.cfg"), "path-exclude=*\n"),
        Cover::CallItAnotherBuild => in_status(
            "Maintainer:",
            "Architecture-Variant: other\nMaintainer:".to_owned(),
        ),
    }
}

#[test]
fn no_edit_of_the_database_lets_a_changed_entry_through() {
    let victim = Deb::new("victim", "1")
        .file(&format!("{FOLDER}/module"), "genuine")
        .file(&format!("{FOLDER}/decoy"), "signed, for another path")
        .member(EntryType::Symlink, &format!("{FOLDER}/alias"), "module");
    let world = World::with(&[victim.clone(), demo("1.0")]);
    world.check("").exits(0);
    shell(&world.path(""), "cp -a root pristine");
    let policy = Policy::load(world.path("policy.toml")).unwrap();

    let (failed, withheld) = (Cell::new(0), Cell::new(0));
    let config = Config {
        cases: 250,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let cases = (
        select(&["module", "alias"][..]),
        select(&CHANGES[..]),
        prop::collection::vec(cover(), 0..4),
    );
    let result = TestRunner::new(config).run(&cases, |(entry, change, covers)| {
        shell(
            &world.path(""),
            &format!("rm -r root; cp -a pristine root; cd root{FOLDER}; entry={entry}; rm $entry; {change}"),
        );
        covers.iter().for_each(|cover| apply(cover, &format!("{FOLDER}/{entry}"), &world));
        let bundle = world.bundle();
        let outcome =
            || replay(&Bundle::open(&bundle.0).unwrap(), &policy, &Options::default()).unwrap().outcome;
        let with_evidence = outcome();
        prop_assert_ne!(with_evidence, Outcome::Pass);
        failed.set(failed.get() + usize::from(with_evidence == Outcome::Fail));

        let archive = sha256(victim.bytes());
        withheld.set(
            withheld.get()
                + usize::from(fs::remove_file(bundle.0.join("blobs/sha256").join(&archive)).is_ok()),
        );
        bundle.edit_json("manifest.json", |manifest| forget(manifest, &archive));
        prop_assert_ne!(outcome(), Outcome::Pass);
        Ok(())
    });
    result.unwrap();
    // The property is worth little unless many changes are still called mismatches, and had evidence to withhold.
    println!(
        "{} failed; {} had their archive withheld",
        failed.get(),
        withheld.get()
    );
    assert!(failed.get() > 60 && withheld.get() > 200);
}
