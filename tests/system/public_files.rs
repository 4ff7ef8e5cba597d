//! The table of public RPM and APK files, with what independent tools said of each.

use std::fs;
use std::path::{Path, PathBuf};

use sequoia_openpgp::cert::CertParser;
use sequoia_openpgp::parse::Parse;

use crate::support::{World, ecosystem_file, sha256, write};

pub(super) struct Row {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) said: String,
}

/// The rows whose paths begin so.
pub(super) fn rows(prefix: &str) -> Vec<Row> {
    let table = fs::read_to_string(ecosystem_file("SOURCES.tsv")).unwrap();
    let row = |line: &str| {
        let columns: Vec<&str> = line.split('\t').collect();
        let path = ecosystem_file(columns[0]).canonicalize().unwrap();
        assert_eq!(sha256(fs::read(&path).unwrap()), columns[5]);
        Row {
            name: columns[0].to_owned(),
            path,
            said: columns[6].to_owned(),
        }
    };
    let rows: Vec<Row> = table
        .lines()
        .filter(|line| line.starts_with(prefix))
        .map(row)
        .collect();
    assert!(!rows.is_empty());
    rows
}

impl Row {
    pub(super) fn folder(&self) -> String {
        self.path.parent().unwrap().display().to_string()
    }

    /// The word that follows these words.
    pub(super) fn word_after(&self, words: &str) -> Option<&str> {
        self.said.split_once(words)?.1.split([' ', ';']).next()
    }
}

/// The fingerprints of a file of OpenPGP keys, or of one PEM key.
pub(super) fn fingerprints_in(file: &Path) -> Vec<String> {
    if file.extension().is_some_and(|extension| extension == "pub") {
        let key = pem::parse(fs::read(file).unwrap()).unwrap();
        return vec![format!("sha256:{}", sha256(key.contents()))];
    }
    let certificates = CertParser::from_file(file).unwrap();
    certificates
        .map(|certificate| certificate.unwrap().fingerprint().to_hex())
        .collect()
}

/// Whether distproof finds a usable key for each of these fingerprints in the file.
pub(super) fn has_keys(file: &Path, fingerprints: &[impl std::fmt::Debug]) -> bool {
    let world = World::without_database();
    let publisher = format!("name = \"Test\"\nkeyring = {file:?}\nfingerprints = {fingerprints:?}");
    write(
        world.path("policy.toml"),
        format!("version = 1\n[[publisher]]\n{publisher}"),
    );
    !world
        .run("policy check policy.toml")
        .exits(0)
        .stdout
        .contains("  warning:")
}

/// Writes a policy that approves each key file in a folder, however weak.
pub(super) fn approve_keys_in(world: &World, folder: impl AsRef<Path>) {
    let mut policy = "version = 1\nmax_age = \"180d\"\n".to_owned();
    for file in fs::read_dir(folder)
        .unwrap()
        .flatten()
        .map(|entry| entry.path())
    {
        let name = file.file_name().unwrap().to_str().unwrap();
        if name.starts_with("key") || name.ends_with(".key") || name.ends_with(".pub") {
            let fingerprints = fingerprints_in(&file);
            policy += &format!(
                "[[publisher]]\nname = {name:?}\nkeyring = {file:?}\nfingerprints = {fingerprints:?}\nallow_weak = true\nallow_sha1 = true\n"
            );
        }
    }
    write(world.path("policy.toml"), policy);
}

pub(super) fn is_built_in(fingerprint: &str) -> bool {
    include_str!("../../policy/built-in.toml").contains(fingerprint)
}

/// Runs the commands that `explain` prints for a file of `run.bundle`, and says whether they succeed.
pub(super) fn script_holds(world: &World, path: &str, flags: &str) -> bool {
    let script = world.run(&format!("explain run.bundle {path} --script {flags}"));
    assert!(script.stdout.contains("set -eu"), "{}", script.stderr);
    let run = crate::support::Run::of(
        std::process::Command::new("sh")
            .args(["-c", &script.stdout])
            .current_dir(world.path("")),
    );
    println!("{}{}", run.stdout, run.stderr);
    run.code == Some(0) && run.stdout.ends_with("The chain holds.\n")
}

pub(super) fn empty_world() -> World {
    let world = World::without_database();
    crate::support::shell(&world.path(""), "rm -r root; mkdir root");
    world
}
