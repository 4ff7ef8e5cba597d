//! The main job, on Debian's own packages and signatures, fetched through this machine's apt.

use std::process::Command;

use crate::support::{Run, Subject, World, shell, write};

/// Unpacks the mirror's libc6 and dash into `root`, since the machine's own packages may be superseded.
/// Writes an `apt.conf` with only the sources that Debian's keyring signs, and no lists. The mirror may
/// be of any age.
pub(super) fn install_from_mirror(world: &World) {
    let script = r#"
        mkdir -p parts lists/partial empty/partial debs; chmod -R a+rX .
        cp $(grep -ls debian-archive-keyring /etc/apt/sources.list /etc/apt/sources.list.d/*) parts
        printf 'Dir::Etc::sourcelist "/dev/null"; Dir::Etc::sourceparts "%s/parts"; Dir::State::lists "%s/empty"; Dir::Cache "%s/debs";\n' "$PWD" "$PWD" "$PWD" >apt.conf
        printf '#clear APT::Update;\nAcquire::Check-Valid-Until "false"; Acquire::Check-Date "false";\nDir::State::lists "%s/lists"; Dir::State::status "/dev/null";\n' "$PWD" >fetch.conf
        export APT_CONFIG=$PWD/apt.conf; apt-get -qq -c fetch.conf update; (cd debs; apt-get -qq -c ../fetch.conf download libc6 dash)
        mkdir -p root/var/lib/dpkg/info root/usr/lib64; ln -s usr/lib64 root/lib64
        for deb in debs/*.deb; do
            dpkg-deb --fsys-tarfile "$deb" | tar -xv --keep-directory-symlink -C root | sed 's/^\.//' >"root/var/lib/dpkg/info/$(dpkg-deb -f "$deb" Package).list"
            { dpkg-deb -f "$deb"; echo; } >>root/var/lib/dpkg/status
        done; rm debs/*.deb"#;
    shell(&world.path(""), script);
}

#[test]
#[ignore = "needs root and Debian's mirror"]
fn a_real_process_is_proved_and_replayed_with_nothing_in_reach() {
    let world = World::with(&[]);
    install_from_mirror(&world);
    let subject = Subject::start(Command::new("chroot").arg(world.path("root")).args([
        "/bin/dash",
        "-c",
        "echo ready; read line",
    ]));
    let check = |more: &str| {
        let mut command = world.command(&format!(
            "check --pid {} --format json {more}",
            subject.pid()
        ));
        Run::of(
            command
                .env("PATH", "/usr/bin:/bin")
                .env("APT_CONFIG", world.path("apt.conf")),
        )
    };
    let checked = check("-o run.tar");
    checked
        .exits(0)
        .has("/usr/bin/dash", "verified")
        .has("/libc.so.6", "verified");
    assert_eq!(
        (checked.files().len(), &checked.json["chains"][0]["origin"]),
        (3, &"Debian".into())
    );

    let digest = checked.json["observation"]["sha256"].as_str().unwrap();
    let script = format!(
        "for folder in /etc/apt /var/lib/apt /var/lib/dpkg /var/cache/apt /usr/share/keyrings; do mount -t tmpfs none $folder; done
         exec env -i PATH= '{}' replay run.tar --format json --observation-digest sha256:{digest}",
        env!("CARGO_BIN_EXE_distproof")
    );
    let replayed = Run::of(
        Command::new("unshare")
            .args(["--net", "--mount", "sh", "-ec", &script])
            .current_dir(world.path("")),
    );
    assert_eq!(replayed.exits(0).stdout, checked.stdout);

    let dash = world.in_root("/usr/bin/dash");
    write(
        &dash,
        crate::support::flipped(std::fs::read(&dash).unwrap()),
    );
    check("--offline").exits(0);
    world
        .run("check --root root --offline --format json")
        .exits(1)
        .has("/usr/bin/dash", "mismatch")
        .has("/libc.so.6", "verified");
}

#[test]
#[ignore = "needs make and Debian's mirror"]
fn the_example_gate_excuses_a_build_and_its_toolchain_and_nothing_else() {
    let world = World::with(&[]);
    // The policy names the real homes of rustup, and the test's toolchain must stay out of those.
    let rustup = world.path("rustup").display().to_string();
    write(
        world.path("gate.toml"),
        include_str!("../../policy/ci-gate.toml")
            .replace("usr/local/rustup", rustup.trim_start_matches('/')),
    );
    write(world.path("main.c"), "int main(void) { return 0; }");
    write(
        world.path("Makefile"),
        "test:\n\tmkdir -p build\n\tcc -o build/app main.c\n\tbuild/app\n\trustup/toolchains/one/compiler\n",
    );
    shell(
        &world.path(""),
        "mkdir -p rustup/toolchains/one; cc -o stray main.c; cp stray rustup/toolchains/one/compiler",
    );
    let gate = |script: &str| {
        // How fresh the mirror is today is not what is tested here.
        let mut command =
            world.command("check --policy gate.toml --purpose historical --format json -- sh -c");
        let run = Run::of(command.arg(script).env("PATH", "/usr/bin:/bin"));
        // This machine may have a version that its mirror has dropped.
        let is_the_machines = |file: &&serde_json::Value| {
            file["reason"] == "version-not-available" || file["status"] == "verified"
        };
        let blocking = run.files().iter().filter(|file| file["blocking"] == true);
        let open: Vec<String> = blocking
            .filter(|file| !is_the_machines(file))
            .map(|file| file["path"].to_string())
            .collect();
        (run, open)
    };
    let (run, open) = gate("make test");
    assert_eq!((open, run.has_finding("command-failed")), (vec![], false));
    run.exits(if run.json["summary"]["blocking"] == 0 {
        0
    } else {
        3
    });
    assert!(run.json["summary"]["verified"].as_u64().unwrap() > 0);
    assert_eq!(run.file("/usr/bin/make")["excuse"], serde_json::Value::Null);
    assert_eq!(run.file("/build/app")["excuse"], "built by this job");
    assert!(run.file("/one/compiler")["excuse"].is_string());
    let (run, open) = gate("make test; ./stray");
    assert!(
        run.exits(3).finds("not-packaged").json.is_object() && open.len() == 1,
        "{open:?}"
    );
}

#[test]
#[ignore = "needs Debian's mirror"]
fn apt_is_not_asked_again_at_once_for_a_version_that_it_lacked() {
    const REUSED: &str = "apt was not asked for 1 package";
    let world = World::with(&[crate::support::demo("1.0")]);
    let check = |flags: &str| {
        let script = format!("distproof check --root root --format json {flags}");
        let run = Run::of(&mut super::guides::bash(&world, &script));
        run.exits(3).has("libdemo.so.1", "version-not-available");
        run.stderr.contains(REUSED)
    };
    assert_eq!(
        [check(""), check(""), check("--ask-again")],
        [false, true, false]
    );
    world.install(&crate::support::demo("2.0"));
    assert!(!check(""));
}
