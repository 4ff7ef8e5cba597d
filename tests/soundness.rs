//! No edit outside the observation makes unsigned bytes verified, or lets a mismatched file through.
//! Nor does any edit of the subject's own package database.

mod builders;
mod subject;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;

use distproof::verdict::{Outcome, Status};
use distproof::{Bundle, Options, Policy, replay};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::{BundleFolder, Deb, Key, LIBRARY, Repository, World, demo, sha256, write};

const IMPLANT: &str = "\x7fELF implant";
const GENUINE: &str = "/usr/bin/genuine";

#[derive(Debug, Clone)]
enum Mutation {
    FlipByte {
        blob: Index,
        byte: Index,
        rename: bool,
    },
    DropBlob(Index),
    /// Removes the blob, and every part of the manifest that names it.
    Forget(Index),
    SwapBlobs(Index, Index),
    /// Makes the manifest name one blob wherever it named another.
    Redirect(Index, Index),
    /// Puts one value of the manifest in the place of another.
    Graft(Index, Index),
    Remove(Index),
    AddGap(Index),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let index = any::<Index>;
    prop_oneof![
        (index(), index(), any::<bool>()).prop_map(|(blob, byte, rename)| Mutation::FlipByte {
            blob,
            byte,
            rename
        }),
        index().prop_map(Mutation::DropBlob),
        index().prop_map(Mutation::Forget),
        (index(), index()).prop_map(|(a, b)| Mutation::SwapBlobs(a, b)),
        (index(), index()).prop_map(|(a, b)| Mutation::Redirect(a, b)),
        (index(), index()).prop_map(|(a, b)| Mutation::Graft(a, b)),
        index().prop_map(Mutation::Remove),
        index().prop_map(Mutation::AddGap),
    ]
}

#[derive(Clone)]
struct Evidence {
    manifest: Value,
    blobs: BTreeMap<String, Vec<u8>>,
}

fn pick<'a>(index: &Index, items: &'a [String]) -> &'a String {
    index.get(items)
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, field)| pointers(field, format!("{at}/{name}"), all)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(position, item)| pointers(item, format!("{at}/{position}"), all)),
        _ => {}
    }
    all.push(at);
}

fn forget(value: &mut Value, digest: &str) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| forget(field, digest)),
        Value::Array(items) => {
            items.retain(|item| item["sha256"] != digest && item["metadata"] != digest);
            items.iter_mut().for_each(|item| forget(item, digest));
        }
        _ => {}
    }
}

impl Evidence {
    fn of(bundle: &BundleFolder) -> Self {
        let read = |entry: fs::DirEntry| {
            let (name, bytes) = (
                entry.file_name().into_string().unwrap(),
                fs::read(entry.path()).unwrap(),
            );
            (
                name[..64].to_owned(),
                if name.ends_with(".zst") {
                    zstd::decode_all(&bytes[..]).unwrap()
                } else {
                    bytes
                },
            )
        };
        Self {
            manifest: bundle.json("manifest.json"),
            blobs: fs::read_dir(bundle.0.join("blobs/sha256"))
                .unwrap()
                .flatten()
                .map(read)
                .collect(),
        }
    }

    fn merge(&mut self, other: Self) {
        for list in ["blobs", "chains"] {
            let items = self.manifest[list].as_array_mut().unwrap();
            let new: Vec<Value> = other.manifest[list]
                .as_array()
                .unwrap()
                .iter()
                .filter(|item| !items.contains(item))
                .cloned()
                .collect();
            items.extend(new);
        }
        self.blobs.extend(other.blobs);
    }

    fn redirect(&mut self, from: &str, to: &str) {
        self.manifest["chains"] =
            serde_json::from_str(&self.manifest["chains"].to_string().replace(from, to)).unwrap();
    }

    /// `names` is in an order that does not depend on the keys, which are new in each run.
    fn apply(&mut self, mutation: &Mutation, names: &[String]) {
        let mut places = Vec::new();
        pointers(&self.manifest, String::new(), &mut places);
        places.pop();
        match mutation {
            Mutation::FlipByte { blob, byte, rename } => {
                let Some(mut bytes) = self.blobs.remove(pick(blob, names)) else {
                    return;
                };
                *byte.get_mut(&mut bytes) ^= 1;
                let name = if *rename {
                    sha256(&bytes)
                } else {
                    pick(blob, names).clone()
                };
                self.manifest = serde_json::from_str(
                    &self.manifest.to_string().replace(pick(blob, names), &name),
                )
                .unwrap();
                self.blobs.insert(name, bytes);
            }
            Mutation::DropBlob(blob) => drop(self.blobs.remove(pick(blob, names))),
            Mutation::Forget(blob) => {
                self.blobs.remove(pick(blob, names));
                forget(&mut self.manifest, pick(blob, names));
            }
            Mutation::SwapBlobs(a, b) => {
                if let Some((first, second)) = self
                    .blobs
                    .get(pick(a, names))
                    .cloned()
                    .zip(self.blobs.get(pick(b, names)).cloned())
                {
                    self.blobs.extend([
                        (pick(a, names).clone(), second),
                        (pick(b, names).clone(), first),
                    ]);
                }
            }
            Mutation::Redirect(from, to) => self.redirect(pick(from, names), pick(to, names)),
            Mutation::Graft(from, to) => {
                // Places of one shape, so that the manifest mostly stays readable.
                let shape =
                    |place: &str| place.replace(|character: char| character.is_ascii_digit(), "");
                let alike: Vec<String> = places
                    .iter()
                    .filter(|place| shape(place) == shape(pick(from, &places)))
                    .cloned()
                    .collect();
                let value = self.manifest.pointer(pick(from, &places)).unwrap().clone();
                *self.manifest.pointer_mut(pick(to, &alike)).unwrap() = value;
            }
            Mutation::Remove(place) => {
                let (parent, last) = pick(place, &places).rsplit_once('/').unwrap();
                match self.manifest.pointer_mut(parent).unwrap() {
                    Value::Array(items) => drop(items.remove(last.parse().unwrap())),
                    object => drop(object.as_object_mut().unwrap().remove(last)),
                }
            }
            Mutation::AddGap(reason) => {
                let package =
                    json!({ "name": "libdemo", "version": "1.0", "architecture": "amd64" });
                let reason =
                    reason.get(&["not-packaged", "configuration", "generated", "relocated"]);
                self.manifest["gaps"] =
                    json!([{ "package": package, "reason": reason, "detail": "" }]);
            }
        }
    }
}

#[test]
fn no_mutation_of_the_evidence_lets_a_changed_file_through() {
    let genuine = Deb::new("genuine", "1").file(GENUINE, "genuine");
    let world = World::with(&[demo("1.0"), genuine.clone()]);
    write(world.in_root(LIBRARY), IMPLANT);

    // The forger has the real evidence, and a whole chain of their own that ships the implant.
    let forged = [Deb::new("libdemo", "1.0").file(LIBRARY, IMPLANT), genuine];
    world.publish(&Repository::new(&Key::new(), &forged).field("Codename", "forged"));
    let theirs = Evidence::of(&world.bundle());
    world.publish(&world.repository);
    let bundle = world.bundle();
    let mut evidence = Evidence::of(&bundle);
    evidence.merge(theirs);
    let names: Vec<String> = evidence.manifest["blobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|blob| blob["sha256"].as_str().unwrap().to_owned())
        .collect();

    // The most lenient policy that does not excuse missing evidence.
    let excuse = "[[excuse]]\npath = \"/**\"\nwhen = [\"not-packaged\", \"relocated\", \"configuration\", \"generated\", \"not-in-archive\"]\nreason = \"lenient\"";
    world.policy(
        "",
        &format!(
            "{excuse}\n[[pin]]\nsha256 = \"{}\"\nreason = \"lenient\"",
            sha256(IMPLANT)
        ),
    );
    let policy = Policy::load(world.path("policy.toml")).unwrap();
    let genuine_archive = world.repository.debs[1].bytes();

    let (judged, hidden) = (Cell::new(0), Cell::new(0));
    let config = Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let result =
        TestRunner::new(config).run(&prop::collection::vec(mutation(), 0..4), |mutations| {
            let mut evidence = evidence.clone();
            mutations
                .iter()
                .for_each(|mutation| evidence.apply(mutation, &names));
            let _ = fs::remove_dir_all(bundle.0.join("blobs"));
            evidence
                .blobs
                .iter()
                .for_each(|(name, bytes)| write(bundle.0.join("blobs/sha256").join(name), bytes));
            write(
                bundle.0.join("manifest.json"),
                evidence.manifest.to_string(),
            );
            let Ok(verdict) = Bundle::open(&bundle.0)
                .and_then(|bundle| replay(&bundle, &policy, &Options::default()))
            else {
                return Ok(());
            };
            judged.set(judged.get() + 1);
            prop_assert_ne!(verdict.outcome, Outcome::Pass);
            for file in &verdict.files {
                if file.status == Status::Verified {
                    prop_assert_eq!(&file.path, GENUINE);
                    prop_assert!(
                        evidence
                            .blobs
                            .values()
                            .any(|bytes| *bytes == genuine_archive)
                    );
                    let signers = &verdict.chains[file.chain.unwrap()].signers;
                    prop_assert_eq!(signers[0].primary.clone(), Some(world.key.fingerprint()));
                } else if file.path == LIBRARY {
                    prop_assert!(file.blocking);
                    hidden.set(hidden.get() + usize::from(file.status != Status::Mismatch));
                }
            }
            Ok(())
        });
    result.unwrap();
    // The property is worth little unless many bundles stay readable and many hide the mismatch.
    println!(
        "{} bundles judged; {} hid the mismatch",
        judged.get(),
        hidden.get()
    );
    assert!(judged.get() > 1000 && hidden.get() > 200);
}
