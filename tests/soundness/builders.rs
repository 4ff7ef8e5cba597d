//! No builder speaks outside its scope or for a system package, and no evidence that is taken from a
//! bundle lets a changed file through.

use std::cell::Cell;
use std::fs;

use distproof::verdict::{Outcome, Status, Verdict};
use distproof::{Bundle, Options, Policy, replay};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{Builder, LIBRARY, shell, write};
use crate::unpacked::{PROGRAM, signed_by, tarball, unpacked};

const IMPLANT: &str = "\x7fELF implant";
const OWN: &str = "/opt/app/server";
const PLUGIN: &str = "/srv/plugins/one.so";
const DATA: &str = "/opt/tool/share/table";

#[test]
fn a_changed_file_passes_only_where_its_signer_may_put_it() {
    let world = unpacked();
    let [release, plugins, stranger] = ["Release", "Plugins", "Stranger"].map(Builder::new);
    // The scope of Plugins takes in a system package's folder and the unpacked archive.
    let tables = [
        release.table(&world, "paths = [\"/opt/**\"]\nrequired = true"),
        plugins.table(
            &world,
            "paths = [\"/srv/**\", \"/usr/**\", \"/opt/tool/**\"]",
        ),
        signed_by("Release"),
        "[[excuse]]\npath = \"/opt/**\"\nreason = \"ours\"".to_owned(),
    ];
    world.policy("", &tables.concat());
    for (path, builder) in [(OWN, &release), (PLUGIN, &plugins)] {
        write(world.in_root(path), format!("\x7fELF {path}"));
        write(
            world.path(&format!("repo/{}.json", builder.name)),
            builder.attest(path, format!("\x7fELF {path}")),
        );
    }
    write(
        world.path("repo/tool.json"),
        release.attest("tool.tgz", tarball("1")),
    );
    world.check("").exits(0);
    shell(&world.path(""), "cp -a root pristine");
    let policy = Policy::load(world.path("policy.toml")).unwrap();

    let config = Config {
        cases: 80,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..Config::default()
    };
    let cases = (
        subsequence(vec![OWN, PLUGIN, PROGRAM, DATA, LIBRARY], 1..=2),
        subsequence(vec!["Plugins", "Stranger"], 0..=2),
        prop::collection::vec(any::<prop::sample::Index>(), 1..4),
    );
    let (accepted, withheld) = (Cell::new(0), Cell::new(0));
    let result = TestRunner::new(config).run(&cases, |(changed, signers, removed)| {
        shell(
            &world.path(""),
            "rm -rf root home repo/implant*; cp -a pristine root",
        );
        for path in &changed {
            write(
                world.in_root(path),
                if *path == DATA { "implant" } else { IMPLANT },
            );
        }
        for builder in [&plugins, &stranger]
            .into_iter()
            .filter(|builder| signers.contains(&builder.name))
        {
            let both = builder.attest("implant", IMPLANT) + &builder.attest("data", "implant");
            write(
                world.path(&format!("repo/implant-{}.json", builder.name)),
                both,
            );
        }
        let bundle = world.bundle();
        let judge = || {
            replay(
                &Bundle::open(&bundle.0).unwrap(),
                &policy,
                &Options::default(),
            )
            .unwrap()
        };
        let may_pass = |path: &str| path == PLUGIN && signers.contains(&"Plugins");
        let is_sound = |verdict: &Verdict| {
            let mut files = verdict
                .files
                .iter()
                .filter(|file| changed.contains(&file.path.as_str()));
            files.all(|file| {
                may_pass(&file.path) || (file.status != Status::Verified && file.blocking)
            })
        };
        let verdict = judge();
        prop_assert!(is_sound(&verdict));
        accepted.set(accepted.get() + usize::from(verdict.outcome == Outcome::Pass));

        for choice in removed {
            let manifest = bundle.json("manifest.json");
            let blob = choice.get(manifest["blobs"].as_array().unwrap());
            let name = blob["sha256"].as_str().unwrap();
            withheld.set(withheld.get() + usize::from(blob["kind"] == "attestation"));
            fs::remove_file(bundle.0.join("blobs/sha256").join(name)).ok();
            bundle.edit_json("manifest.json", |manifest| {
                for list in ["blobs", "chains"] {
                    manifest[list]
                        .as_array_mut()
                        .unwrap()
                        .retain(|entry| !entry.to_string().contains(name));
                }
            });
            prop_assert!(is_sound(&judge()));
        }
        Ok(())
    });
    result.unwrap();
    // The property is worth little unless a builder is sometimes believed, and attestations are withheld.
    assert!(
        accepted.get() > 0 && withheld.get() > 40,
        "{accepted:?} {withheld:?}"
    );
}
