//! Finds the source commit, which the collector records in each observation.

use std::fs;
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("--no-optional-locks")
        .args(arguments)
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The commit, and whether the sources differ from it, as `cargo package` wrote them down.
fn packaged() -> Option<(String, bool)> {
    let record = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let commit = record
        .split('"')
        .skip_while(|word| *word != "sha1")
        .nth(2)?;
    Some((commit.to_owned(), record.contains("\"dirty\": true")))
}

fn checked_out() -> Option<(String, bool)> {
    const SOURCES: [&str; 6] = [
        "src",
        "keyrings",
        "policy",
        "build.rs",
        "Cargo.toml",
        "Cargo.lock",
    ];
    // A copy inside some other project's checkout must not take that project's commit.
    git(&["rev-parse", "--show-prefix"]).filter(String::is_empty)?;
    let heads = ["HEAD", "logs/HEAD"].map(|name| git(&["rev-parse", "--git-path", name]));
    let watched = heads.iter().flatten().map(String::as_str).chain(SOURCES);
    for path in watched.filter(|path| fs::exists(path).unwrap_or(false)) {
        println!("cargo::rerun-if-changed={path}");
    }
    let changes = git(&[&["status", "--porcelain", "--"], &SOURCES[..]].concat())?;
    Some((git(&["rev-parse", "HEAD"])?, !changes.is_empty()))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let commit = packaged().or_else(checked_out);
    let commit = commit.map(|(commit, dirty)| if dirty { commit + "-dirty" } else { commit });
    println!(
        "cargo::rustc-env=DISTPROOF_SOURCE_COMMIT={}",
        commit.unwrap_or_default()
    );
}
