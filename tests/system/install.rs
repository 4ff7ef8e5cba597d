//! Installing, packaging and the CI recipes. The builds are unoptimised, to share the tests' dependencies.

use std::path::Path;
use std::process::Command;

use super::debian::install_from_mirror;
use super::guides::bash;
use crate::support::{Run, World, own, shell, tool, write};

/// The main job, with nothing but the binary's own policy and keys.
fn proves_a_command(world: &World, binary: &str) {
    let mut command = world.command_of(
        world.path(binary),
        "check --format json -- chroot root /bin/dash -c :",
    );
    let run = Run::of(
        command
            .env("PATH", "/usr/sbin:/usr/bin:/bin")
            .env("APT_CONFIG", world.path("apt.conf")),
    );
    assert_eq!(
        run.has("/usr/bin/dash", "verified").json["policy"]["built_in"],
        true
    );
}

#[test]
#[ignore = "needs root, git, cargo-deb and Debian's mirror"]
fn it_installs_from_a_package_archive_from_git_and_as_a_deb() {
    let world = World::with(&[]);
    install_from_mirror(&world);
    // A copy, so that uncommitted work is tested and nothing reaches back into the checkout.
    let copy = format!(
        "mkdir source; (cd '{}'; cargo package --list --allow-dirty | grep -v '^.cargo_vcs\\|.orig$' | tar -cT -) | tar -xmC source
         cd source; git init -q; git add -Af; git -c user.name=Test -c user.email=test@example.org commit -qm Copy
         cargo package -q --locked --no-verify --target-dir ../packaged; cd ..; tar -xmf packaged/package/*.crate",
        own("").display()
    );
    shell(&world.path(""), &copy);
    let commit = shell(&world.path("source"), "git rev-parse HEAD");
    let builds = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    let tested = Path::new(env!("CARGO_BIN_EXE_distproof"))
        .parent()
        .unwrap()
        .display();
    let seed = format!(
        "rm -rf '{0}'; mkdir -p '{0}/debug'; cd '{tested}'; cp -a .fingerprint build '{0}/debug'; mkdir '{0}/debug/deps'; cp -al deps/lib* deps/*.d '{0}/debug/deps'; rm -f '{0}'/debug/deps/*distproof*",
        builds.display()
    );
    shell(&world.path(""), &seed);
    for (root, source) in [
        ("archive", "--path distproof-*/"),
        ("git", "--git file://$PWD/source distproof"),
    ] {
        shell(
            &world.path(""),
            &format!(
                "CARGO_HOME=${{CARGO_HOME:-$HOME/.cargo}} cargo install -q --locked --debug --target-dir '{}' --root {root} {source}",
                builds.display()
            ),
        );
        proves_a_command(&world, &format!("{root}/bin/distproof"));
        let mut check = world.command_of(
            world.path(&format!("{root}/bin/distproof")),
            "check --offline --verbose -- /bin/true",
        );
        Run::of(&mut check).says(commit.trim());
    }

    let mut package = tool("cargo-deb");
    Run::of(package.arg("--version")).exits(0);
    let path = package.get_envs().find_map(|(_, path)| path).unwrap();
    let mut script = Command::new(world.path("source/packaging/deb.sh"));
    Run::of(
        script
            .arg(world.path("git/bin/distproof"))
            .env("PATH", path)
            .env_remove("CARGO_TARGET_DIR"),
    )
    .exits(0);
    let listing = shell(
        &world.path(""),
        "dpkg-deb -X source/target/debian/*.deb installed",
    );
    for file in [
        "man1/distproof-store-gc.1.gz",
        "completions/distproof",
        "_distproof",
        "distproof.fish",
        "policy/ci-gate.toml",
        "guides/gate.md",
    ] {
        assert!(listing.contains(file), "{file} is not in {listing}");
    }
    proves_a_command(&world, "installed/usr/bin/distproof");
    shell(
        &world.path("installed/usr/share"),
        "zcat man/man1/distproof-check.1.gz | grep -q capture; bash -n bash-completion/completions/distproof",
    );
    std::fs::remove_dir_all(builds).unwrap();
}

#[test]
#[ignore = "needs actionlint, git and Debian's mirror"]
fn the_ci_recipes_are_well_formed_and_their_gates_run() {
    let world = World::with(&[]);
    let layout = format!(
        "git init -q; mkdir -p .github/workflows bin; cp -R '{0}' packaging; cp '{0}/github/workflow.yml' .github/workflows
         sed -i 's|uses: .*/packaging/github@.*|uses: ./packaging/github|' .github/workflows/workflow.yml
         echo 'int main(int count) {{ return count - 1; }}' | cc -xc -o bin/app -; cp bin/app bin/make",
        own("packaging").display()
    );
    shell(&world.path(""), &layout);
    Run::of(tool("actionlint").current_dir(world.path(""))).exits(0);
    write(
        world.path("gate.toml"),
        "version = 1\ninclude = [\"debian\"]\n[[excuse]]\npath = \"/**\"\nwhen = [\"not-packaged\", \"version-not-available\"]\nreason = \"a test\"",
    );
    let step = |recipe: &str, name: &str| {
        Run::of(
            tool("python")
                .arg(own("tests/consumers/recipes.py"))
                .arg(own(recipe))
                .arg(name),
        )
        .exits(0)
        .stdout
        .clone()
    };
    for (command, exit) in [("bin/app", 0), ("bin/app wrong", 4)] {
        let variables = [
            ("RUN", command),
            ("POLICY", "gate.toml"),
            ("CAPTURE", "trace"),
            (
                "FLAGS",
                "--label 'said=two words $(touch pwned)' --capture notify --verbose",
            ),
            ("FOLDER", "out"),
            ("RUNNER_ENVIRONMENT", "github-hosted"),
            ("GITHUB_STEP_SUMMARY", "summary"),
            ("GITHUB_OUTPUT", "outputs"),
        ];
        Run::of(
            bash(
                &world,
                &step(
                    "packaging/github/action.yml",
                    "Run the command under distproof",
                ),
            )
            .envs(variables),
        )
        .exits(exit);
    }
    shell(
        &world.path(""),
        "grep -q 'exited with status 1' summary; grep -qE '^observation-digest=sha256:[0-9a-f]{64}$' outputs; test -s out/run.tar
         grep -q 'hosted runner' summary; grep -qE '^store=[0-9a-f]{32}$' outputs; grep -qF 'two words $(touch pwned)' out/verdict.json; test ! -e pwned",
    );
    // This rustup only notes how it was called.
    write(
        world.path("tools/rustup"),
        "#!/bin/sh\necho \"$RUSTUP_HOME [$RUSTFLAGS$CARGO_BUILD_TARGET] $*\" >>\"$HOME/calls\"\n",
    );
    let steps = ["Name the caches", "Build distproof"]
        .map(|name| format!("({})", step("packaging/github/action.yml", name)));
    let mut building = bash(
        &world,
        &format!(
            "chmod +x tools/rustup; PATH=$PWD/tools:/usr/bin:/bin; GITHUB_OUTPUT=$PWD/outputs\n{}",
            steps.join("\n")
        ),
    );
    building
        .env("GITHUB_ACTION_PATH", own("packaging/github"))
        .env("RUNNER_TEMP", world.path("temp"));
    building.envs([
        ("RUNNER_OS", "Linux"),
        ("RUNNER_ARCH", "X64"),
        ("RUSTFLAGS", "theirs"),
        ("CARGO_BUILD_TARGET", "theirs"),
    ]);
    Run::of(&mut building).exits(0);
    let version = env!("CARGO_PKG_RUST_VERSION");
    shell(
        &world.path(""),
        &format!(
            "grep -qF 'temp/distproof/rustup [] run {version} ' calls; grep -qE '^program=distproof-program-Linux-X64-[0-9a-f]{{32}}$' outputs"
        ),
    );
    let gitlab = format!(
        "PATH=$PWD/bin:$PATH\n{}",
        step("packaging/gitlab-ci.yml", "test")
    );
    Run::of(bash(&world, &gitlab).envs([("CI_JOB_ID", "1"), ("CI_COMMIT_SHA", "abc")])).exits(4);
    shell(
        &world.path(""),
        "grep -q command-failed distproof.junit.xml",
    );
}
