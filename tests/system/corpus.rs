//! Every file of the public corpus, against what gpg, gpgv and dpkg-deb said of it in `SOURCES.tsv`.
//! `docs/testing.md` lists the differences that are meant.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Deb, Repository, Run, World, edit, sha256, shell, write};

/// When the corpus was described.
const AT: &str = "2026-12-24";

struct Row {
    path: PathBuf,
    said: String,
}

fn rows(wanted: impl Fn(&str) -> bool) -> Vec<Row> {
    let corpus = fs::canonicalize(
        std::env::var("DISTPROOF_CORPUS").expect("DISTPROOF_CORPUS names the corpus"),
    )
    .unwrap();
    let table = fs::read_to_string(corpus.join("SOURCES.tsv")).unwrap();
    let row = |line: &str| {
        let columns: Vec<&str> = line.split('\t').collect();
        let row = Row {
            path: corpus.join(columns[0]),
            said: columns[6].to_owned(),
        };
        assert!(
            ["gpgv ", "gpg ", "dpkg-deb ", "sha256 in Release", "Date:"]
                .iter()
                .any(|kind| row.said.starts_with(kind)),
            "no test reads: {line}"
        );
        wanted(&row.said)
            .then(|| assert_eq!(sha256(fs::read(&row.path).unwrap()), columns[5]))
            .map(|()| row)
    };
    let rows: Vec<Row> = table.lines().skip(1).filter_map(row).collect();
    assert!(!rows.is_empty());
    println!("{} rows", rows.len());
    rows
}

/// The nearest file above `path` whose name begins so.
fn nearest(path: &Path, prefix: &str) -> Option<PathBuf> {
    let named = |folder: &Path| {
        fs::read_dir(folder)
            .ok()?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| {
                path.file_name()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .starts_with(prefix)
            })
            .min()
    };
    path.ancestors().skip(1).take(6).find_map(named)
}

/// Primary fingerprints by gpg, each with whether it has expired.
fn primaries(world: &World, keyring: &Path) -> Vec<(String, bool)> {
    let script = format!(
        "GNUPGHOME=$PWD gpg -q --faked-system-time {}T000000 --with-colons --show-keys '{}'",
        AT.replace('-', ""),
        keyring.display()
    );
    let listing = shell(&world.path(""), &script);
    let lines: Vec<&str> = listing
        .lines()
        .filter(|line| ["pub", "sub", "fpr"].contains(&&line[..3]))
        .collect();
    lines
        .windows(2)
        .filter(|pair| pair[0].starts_with("pub"))
        .map(|pair| {
            (
                pair[1].split(':').nth(9).unwrap().to_owned(),
                pair[0].starts_with("pub:e"),
            )
        })
        .collect()
}

fn approve_all(world: &World, keyring: &Path) -> Vec<(String, bool)> {
    let keys = primaries(world, keyring);
    let fingerprints: Vec<&String> = keys.iter().map(|(fingerprint, _)| fingerprint).collect();
    let policy = format!(
        "version = 1\n[[publisher]]\nname = \"All\"\nfingerprints = {fingerprints:?}\nkeyring = {keyring:?}\nallow_weak = true\n"
    );
    write(world.path("policy.toml"), policy);
    keys
}

/// Replays a bundle that has just these links.
fn replay(
    world: &World,
    metadata: &[u8],
    signature: Option<Vec<u8>>,
    index: Option<(&str, &[u8])>,
    packages: &[Value],
) -> Run {
    let bundle = world.bundle();
    bundle.strip();
    let blobs = [
        Some(metadata),
        signature.as_deref(),
        index.map(|(_, bytes)| bytes),
    ];
    blobs
        .into_iter()
        .flatten()
        .for_each(|bytes| write(bundle.0.join("blobs/sha256").join(sha256(bytes)), bytes));
    let archives: Vec<Value> = packages
        .iter()
        .enumerate()
        .map(
            |(number, package)| json!({ "package": package, "sha256": sha256(number.to_string()) }),
        )
        .collect();
    let indexes = Vec::from_iter(index.map(
        |(name, bytes)| json!({ "name": name, "sha256": sha256(bytes), "archives": archives }),
    ));
    let chain = json!({ "family": "deb", "metadata": sha256(metadata), "signature": signature.map(sha256), "indexes": indexes });
    bundle.edit_json("manifest.json", |manifest| {
        manifest["chains"] = json!([chain])
    });
    world.replay(&format!("--at {AT}"))
}

/// Real unsigned text under the test's own key.
fn replay_resigned(
    world: &World,
    release: &Path,
    index: Option<(&str, &[u8])>,
    packages: &[Value],
) -> Run {
    let text = fs::read(release).unwrap();
    let signature = crate::support::armor(
        sequoia_openpgp::armor::Kind::Signature,
        &[world.key.sign(&text)],
    );
    replay(world, &text, Some(signature.into_bytes()), index, packages)
}

#[test]
#[ignore = "needs the corpus"]
fn signatures_agree_with_gpgv() {
    for Row { path, said } in rows(|said| said.starts_with("gpgv ")) {
        println!("{}", path.display());
        let world = World::with(&[]);
        approve_all(&world, &nearest(&path, "keyring").unwrap());
        let detached = path.extension().is_some().then(|| fs::read(&path).unwrap());
        let run = replay(
            &world,
            &fs::read(path.with_extension("")).unwrap(),
            detached,
            None,
            &[],
        );
        let chain = &run.json["chains"][0];
        if said.contains("BADSIG") {
            run.exits(1).finds("bad-signature");
            continue;
        }
        assert_eq!(chain["state"], "approved", "{}", run.stdout);
        let (signers, expected): (_, Vec<&str>) = (
            chain["signers"].as_array().unwrap(),
            said.split_terminator(')').collect(),
        );
        assert_eq!(signers.len(), expected.len());
        for (signer, expected) in signers.iter().zip(expected) {
            assert!(
                signer["counted"] == true && expected.contains(signer["primary"].as_str().unwrap()),
                "{signer} against {expected}"
            );
            assert_eq!(signer["subkey"].is_string(), expected.contains("by subkey"));
            assert_eq!(
                signer["key_expires"].as_str().is_some_and(|end| end < AT),
                expected.contains("EXPKEYSIG"),
                "{signer}"
            );
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn keys_agree_with_gpg() {
    for Row { path, said } in rows(|said| said.starts_with("gpg ")) {
        let world = World::with(&[]);
        let keys = approve_all(&world, &path);
        assert!(said.contains(&format!(": {} keys", keys.len())));
        let run = world.run(&format!("policy check policy.toml --at {AT}"));
        let lines: Vec<&str> = run.exits(0).stdout.lines().collect();
        for (fingerprint, expired) in keys {
            let state = lines
                .windows(2)
                .find(|pair| pair[0].starts_with(&format!("  {fingerprint}")))
                .unwrap()[1];
            assert!(
                state.contains("primary key") && state.contains("expired") == expired,
                "{}: {fingerprint}: {state}",
                path.display()
            );
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn dates_agree_with_date() {
    let world = World::with(&[]);
    for Row { path, said } in rows(|said| said.starts_with("Date:")) {
        let expected = shell(
            &world.path(""),
            &format!("date -u -d '{}' +%FT%TZ", said.split('\'').nth(1).unwrap()),
        );
        assert_eq!(
            replay_resigned(&world, &path, None, &[]).json["chains"][0]["date"],
            expected.trim(),
            "{}",
            path.display()
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn indexes_hold_and_every_stanza_is_found() {
    let world = World::with(&[]);
    for Row { path, said } in rows(|said| said.starts_with("sha256 in Release")) {
        println!("{}", path.display());
        let (stored, mut plain) = (fs::read(&path).unwrap(), Vec::new());
        if path.extension().is_some() {
            flate2::read::MultiGzDecoder::new(&stored[..])
                .read_to_end(&mut plain)
                .unwrap();
        } else {
            plain.clone_from(&stored);
        }
        let text = String::from_utf8_lossy(&plain).into_owned();
        let field = |stanza: &str, name: &str| {
            stanza
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .map(|value| value.trim().to_owned())
        };
        let package = |stanza: &str| {
            let version = field(stanza, "Version:")?;
            Some(
                json!({ "name": field(stanza, "Package:")?.to_lowercase(), "version": version.strip_prefix("0:").unwrap_or(&version), "architecture": field(stanza, "Architecture:")? }),
            )
        };
        let packages: Vec<Value> = text.split("\n\n").filter_map(package).collect();
        assert!(
            said.ends_with(&format!("; {} stanzas", packages.len())),
            "{said}"
        );

        let signed = if said.contains("gunzipped") {
            &plain
        } else {
            &stored
        };
        let release = nearest(&path, "Release")
            .or_else(|| nearest(&path, "InRelease"))
            .unwrap();
        let listing = fs::read_to_string(&release).unwrap();
        let name = listing
            .lines()
            .find(|line| line.contains(&sha256(signed)) && line.contains("Packages"))
            .unwrap()
            .split_whitespace()
            .last()
            .unwrap();
        // Each stanza is linked to a stand-in blob. If the stanza was found, that contradicts its hash.
        let run = if release.ends_with("InRelease") {
            approve_all(&world, &nearest(&path, "keyring").unwrap());
            replay(
                &world,
                listing.as_bytes(),
                None,
                Some((name, signed)),
                &packages,
            )
        } else {
            world.policy("", "");
            replay_resigned(&world, &release, Some((name, signed)), &packages)
        };
        assert_eq!(
            run.json["chains"][0]["indexes"][0]["state"], "intact",
            "{:.3000}",
            run.stdout
        );
        for number in (0..packages.len()).map(|number| number.to_string()) {
            write(
                world.path("run.bundle/blobs/sha256").join(sha256(&number)),
                number,
            );
        }
        let run = world.replay("");
        let archives = run.json["chains"][0]["indexes"][0]["archives"]
            .as_array()
            .unwrap();
        assert_eq!(
            archives
                .iter()
                .filter(|archive| archive["state"] == "altered")
                .count(),
            packages.len()
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_member_equals_what_dpkg_deb_unpacks() {
    for Row { path, said } in rows(|said| said.starts_with("dpkg-deb ")) {
        println!("{}", path.display());
        let words: Vec<&str> = said.split([' ', ';']).collect();
        let deb = Deb {
            architecture: words[4].into(),
            prebuilt: Some(fs::read(&path).unwrap()),
            ..Deb::new(words[2], words[3])
        };
        let world = World::with(std::slice::from_ref(&deb));
        let info = format!("root/var/lib/dpkg/info/{}:{}", deb.name, deb.architecture);
        let script = format!(
            "rm root/bin root/lib '{info}.md5sums'; dpkg-deb -x '{0}' data; dpkg-deb -e '{0}' control; rm control/control; cp -a data/. root; chmod -R u+rwX data root
             for name in $(ls control); do cp control/$name '{info}.'$name; done
             (cd data; find . -type f | cut -c2-) >'{info}.list'; cat '{info}.list'; ls control | sed 's|^|{1}.|'",
            path.display(),
            &info[4..]
        );
        let unpacked = shell(&world.path(""), &script);
        let unpacked: BTreeSet<&str> = unpacked.lines().collect();
        let verified = |run: &Run| {
            run.files()
                .iter()
                .filter(|file| file["status"] == "verified")
                .map(|file| file["path"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        world.publish(&Repository {
            index: "Packages",
            ..world.repository.clone()
        });
        let run = world.check("");
        assert_eq!(
            verified(&run),
            Vec::from_iter(unpacked.iter().copied()),
            "{}",
            run.stdout
        );
        assert_eq!(
            run.json["chains"][0]["indexes"][0]["archives"][0]["state"].as_str(),
            Some("intact")
        );

        // Where the corpus has the publisher's own chain, that gives the same.
        let Some(keyring) =
            nearest(&path, "keyring").filter(|_| !path.ends_with("mundilfari_1.0_ppc64.udeb"))
        else {
            continue;
        };
        approve_all(&world, &keyring);
        fs::remove_dir_all(world.path("home")).unwrap();
        edit(world.path("policy.toml"), |policy| {
            policy.replace("allow_weak", "#")
        });
        let run = Run::of(
            world
                .command("check --root root --offline --policy policy.toml --format json --from")
                .arg(keyring.parent().unwrap()),
        );
        if path.to_str().unwrap().contains("badsig") {
            run.exits(3).finds("chain-broken");
        } else {
            assert_eq!(verified(run.exits(0)).len(), unpacked.len());
        }
    }
}
