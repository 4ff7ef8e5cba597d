//! Each guide's commands, run as they are written.

use std::path::Path;
use std::process::Command;

use crate::support::{Run, World, own, shell};

/// A shell in the world's folder, with distproof on its PATH.
pub(super) fn bash(world: &World, script: &str) -> Command {
    let mut command = world.command_of("/bin/bash", "-euo pipefail -c");
    let folder = Path::new(env!("CARGO_BIN_EXE_distproof"))
        .parent()
        .unwrap()
        .display();
    command
        .arg(script)
        .env("PATH", format!("{folder}:/usr/bin:/bin"))
        .env("HOME", world.path(""));
    command
}

/// Runs the `sh` blocks of a page after `setting`. A `text` block is what the block before it prints:
/// each of its lines must be there, up to a `...`.
fn follow(page: &str, setting: &str) {
    let world = World::with(&[]);
    shell(
        &world.path(""),
        &format!(
            "cp -R '{}'/* .; {setting}",
            own("testdata/example").display()
        ),
    );
    run_blocks(page, |script| bash(&world, script));
}

/// In an empty folder, with this machine's settings for pip and npm, and with uv and pnpm at hand.
pub(super) fn with_registries(world: &World, script: &str) -> Command {
    let program = Path::new(env!("CARGO_BIN_EXE_distproof"));
    let tools = std::env::var("DISTPROOF_TOOLS")
        .expect("DISTPROOF_TOOLS names the folder that .ci/tools fills");
    let path = format!(
        "{}:{}:{tools}/clients",
        program.parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    std::fs::create_dir_all(world.path("project")).unwrap();
    let mut command = Command::new("/bin/bash");
    command
        .args(["-eo", "pipefail", "-c", script])
        .current_dir(world.path("project"));
    command
        .env("PATH", path)
        .env("DISTPROOF", program)
        .env("DISTPROOF_HOME", world.path("home"));
    command
}

fn run_blocks(page: &str, shell_for: impl Fn(&str) -> Command) {
    let page = std::fs::read_to_string(own(page)).unwrap();
    let blocks = |language: &'static str| {
        page.split("```")
            .skip(1)
            .step_by(2)
            .filter_map(move |block| block.strip_prefix(language))
    };
    let run = Run::of(&mut shell_for(&blocks("sh\n").collect::<String>()));
    assert!(blocks("sh\n").count() > 1 && blocks("text\n").count() > 0);
    for line in blocks("text\n").flat_map(str::lines) {
        run.exits(0)
            .says(line.split("...").next().unwrap().trim_end());
    }
}

#[test]
#[ignore = "needs gpgv, dpkg-deb and zstd"]
fn an_auditor_checks_a_bundle() {
    follow("docs/guides/auditor.md", "rm policy.toml");
}

#[test]
#[ignore = "needs make and Debian's mirror"]
fn an_engineer_adds_a_gate() {
    follow("docs/guides/gate.md", "");
}

#[test]
#[ignore = "needs openssl"]
fn a_compliance_officer_files_a_report() {
    follow(
        "docs/guides/compliance.md",
        "sha256sum run.bundle/observation.json >digests.txt",
    );
}

#[test]
#[ignore = "needs git, python3 and Debian's mirror"]
fn an_agents_change_is_followed_to_its_approval() {
    follow(
        "docs/guides/agent.md",
        "git config --file .gitconfig user.name Test; git config --file .gitconfig user.email test@example.org",
    );
}

#[test]
#[ignore = "needs make, openssl and Debian's mirror"]
fn a_service_is_proved_from_its_build_to_an_audit() {
    follow("docs/guides/service.md", "");
}

#[test]
#[ignore = "needs uv, pip, PyPI and Debian's mirror"]
fn pytest_gets_a_gate() {
    let world = World::with(&[]);
    run_blocks("docs/guides/python.md", |script| {
        with_registries(&world, script)
    });
}

#[test]
#[ignore = "needs npm, its registry and Debian's mirror"]
fn npm_test_gets_a_gate() {
    let world = World::with(&[]);
    run_blocks("docs/guides/node.md", |script| {
        with_registries(&world, script)
    });
}

/// The guides have covered uv and npm.
#[test]
#[ignore = "needs root, strace, uv, pip, pnpm, their registries and Debian's mirror"]
fn real_jobs_run_nothing_unseen_and_no_change_passes() {
    let world = World::with(&[]);
    let script = format!(
        "/usr/bin/python3 -B '{}' . pip pnpm",
        own("benches/real_jobs.py").display()
    );
    Run::of(&mut with_registries(&world, &script))
        .exits(0)
        .says("| an added `.pth` | incomplete | `not-in-lock` |");
}
