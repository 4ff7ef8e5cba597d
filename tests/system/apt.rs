//! apt as a source of evidence.

use std::fs;
use std::process::Command;

use crate::support::{Deb, LIBRARY, Repository, Run, World, demo, edit, shell, write};

/// Gives apt a configuration of its own, whose first source is out of reach and whose second is `repo`.
pub(super) fn configure_apt(world: &World) {
    let top = world.path("apt");
    let _ = fs::remove_dir_all(&top);
    for folder in [
        "etc/apt/apt.conf.d",
        "etc/apt/sources.list.d",
        "etc/apt/preferences.d",
        "var/lib/apt/lists/partial",
        "var/cache/apt/archives/partial",
        "downloads",
    ] {
        fs::create_dir_all(top.join(folder)).unwrap();
    }
    write(top.join("status"), "");
    let hook = format!(
        "APT::Update::Post-Invoke {{ \"touch {}\"; }};",
        top.join("hook-ran").display()
    );
    write(
        top.join("apt.conf"),
        format!(
            "Dir \"{0}\";\nDir::State::status \"{0}/status\";\nAPT::Architecture \"amd64\";\nAPT::Sandbox::User \"root\";\n{hook}",
            top.display()
        ),
    );
    let source = format!(
        "deb [signed-by={}] copy:{} stable main\n",
        world.path("key.asc").display(),
        world.path("repo").display()
    );
    write(top.join("etc/apt/sources.list"), source);
}

fn with_apt(world: &World, mut command: Command) -> Run {
    Run::of(
        command
            .env("PATH", "/usr/bin:/bin")
            .env("APT_CONFIG", world.path("apt/apt.conf")),
    )
}

pub(super) fn apt_get(world: &World, arguments: &str) -> bool {
    let mut command = world.command_of("/usr/bin/apt-get", arguments);
    command.current_dir(world.path("apt/downloads"));
    with_apt(world, command).code == Some(0)
}

fn check(world: &World, more: &str) -> Run {
    with_apt(
        world,
        world.command(&format!(
            "check --root root --policy policy.toml --format json {more}"
        )),
    )
}

#[test]
#[ignore = "needs apt"]
fn apt_fetches_on_private_state_and_one_failure_stops_nothing() {
    let (lost, unlisted) = (
        Deb::new("lost", "1").file("/usr/bin/lost", "a"),
        Deb::new("unlisted", "1").file("/usr/bin/unlisted", "b"),
    );
    let world = World::with(&[demo("1:1.0+b1"), lost.clone(), unlisted]);
    world.publish(&Repository::new(&world.key, &[demo("1:1.0+b1"), lost]));
    fs::remove_file(world.path("repo/pool/1/lost.deb")).unwrap();
    configure_apt(&world);
    edit(world.path("apt/etc/apt/sources.list"), |sources| {
        format!(
            "deb copy:{} stable main\n{sources}",
            world.path("absent").display()
        )
    });
    let state = || shell(&world.path("apt"), "find . -printf '%p %T@\\n' | sort");
    let before = state();

    check(&world, "--offline")
        .exits(3)
        .has(LIBRARY, "version-not-available");
    let run = check(&world, "");
    run.exits(3)
        .has(LIBRARY, "verified")
        .has("/lost", "version-not-available")
        .has("/unlisted", "version-not-available")
        .says("apt: ");
    assert_eq!(state(), before);
}

#[test]
#[ignore = "needs apt"]
fn apts_lists_and_cache_serve_offline_and_stale_ones_are_refreshed() {
    let world = World::new();
    configure_apt(&world);
    assert!(
        apt_get(&world, "update -o Acquire::GzipIndexes=true")
            && apt_get(&world, "install --download-only --yes libdemo")
    );
    // The key is found through the source's Signed-By.
    edit(world.path("policy.toml"), |policy| {
        policy.replace("keyring", "#")
    });
    fs::remove_dir_all(world.path("repo")).unwrap();
    // A damaged copy of the index does not hide apt's, and apt's key serves for --from too.
    world.repository.publish(&world.path("copy"));
    fs::remove_file(world.path("copy/keys.gpg")).unwrap();
    check(&world, "--offline --from copy").exits(0);
    shell(
        &world.path(""),
        "rm -r home; cd copy/dists/stable/main/binary-amd64; rm Packages.gz; truncate -s -9 Packages",
    );
    check(&world, "--offline --from copy")
        .exits(0)
        .says("left out");
    fs::remove_dir_all(world.path("home")).unwrap();
    check(&world, "--offline").exits(0);
    with_apt(&world, world.command("policy init"))
        .exits(0)
        .says(&format!("#   \"{}\"", world.key.fingerprint()));

    world.policy("purpose = \"current\"\nmax_age = \"7d\"", "");
    world
        .repository
        .clone()
        .field("Date", "Sun, 01 Jun 2025 00:00:00 UTC")
        .publish(&world.path("repo"));
    check(&world, "--at 2025-06-02 --offline")
        .exits(3)
        .finds("metadata-too-old");
    check(&world, "--at 2025-06-02").exits(0);
}

#[test]
#[ignore = "needs root, apt and dpkg"]
fn the_hook_keeps_a_version_that_the_repository_drops() {
    let world = World::runnable(&[]);
    let top = world.path("apt");
    Repository::new(&world.key, &[demo("1.0")]).publish(&world.path("repo"));
    configure_apt(&world);
    let root = world.path("root").display().to_string();
    let dpkg = format!(
        "\nDir::State::status \"{root}/var/lib/dpkg/status\";\nDPkg::Options {{ \"--root={root}\"; \"--log=/dev/null\"; }};\nDPkg::Path \"/usr/sbin:/usr/bin:/sbin:/bin\";"
    );
    edit(top.join("apt.conf"), |settings| settings + &dpkg);
    shell(
        &world.path(""),
        "mkdir -p root/var/lib/dpkg/updates apt/var/log/apt; echo 1 >root/var/lib/dpkg/info/format",
    );
    edit(world.in_root("/var/lib/dpkg/status"), |status| {
        status.replace("Conffiles:\n", "Multi-Arch: same\n")
    });
    with_apt(&world, world.command("store sync --root root --offline"));
    with_apt(&world, world.command("hook install")).exits(0);
    let install = || {
        assert!(apt_get(&world, "update"));
        let run = with_apt(
            &world,
            world.command_of("/usr/bin/apt-get", "install --yes libdemo"),
        );
        run.exits(0);
        // As an image's clean-up does.
        shell(
            &top,
            "rm -f var/lib/apt/lists/*Release var/lib/apt/lists/*Packages* var/cache/apt/archives/*.deb",
        );
        run
    };
    install();
    let subject = world.start("code usr/lib/libdemo.so.1");
    let proved_version = || {
        let run = world.run(&format!(
            "check --pid {} --sysroot root --offline --policy policy.toml --format json",
            subject.pid()
        ));
        run.has(LIBRARY, "verified").file(LIBRARY)["package"]["version"].clone()
    };
    Repository::new(&world.key, &[demo("2.0")]).publish(&world.path("repo"));
    assert_eq!(proved_version(), "1.0");
    install();
    assert_eq!(
        fs::read(world.in_root(LIBRARY)).unwrap(),
        b"\x7fELF demo 2.0"
    );
    assert_eq!(proved_version(), "1.0");

    // A hook that fails breaks no installation.
    fs::remove_dir_all(world.path("home")).unwrap();
    write(world.path("home"), "a file");
    Repository::new(&world.key, &[demo("3.0")]).publish(&world.path("repo"));
    install().says("distproof kept no evidence");
    assert_eq!(
        fs::read(world.in_root(LIBRARY)).unwrap(),
        b"\x7fELF demo 3.0"
    );
    with_apt(&world, world.command("hook remove")).exits(0);
    assert_eq!(
        fs::read_dir(top.join("etc/apt/apt.conf.d"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
#[ignore = "needs apt"]
fn a_roots_own_release_and_architecture_are_found_on_the_hosts_mirror() {
    let foreign = Deb {
        architecture: "arm64".into(),
        ..demo("1.0")
    };
    let world = World::with(std::slice::from_ref(&foreign));
    write(
        world.in_root("/etc/os-release"),
        "ID=example\nVERSION_CODENAME=two\n",
    );
    // Nothing in the root is apt's business.
    write(
        world.in_root("/etc/apt/sources.list"),
        format!("deb copy:{} two main\n", world.path("elsewhere").display()),
    );
    let repository = Repository {
        folder: "dists/two",
        index: "main/binary-arm64/Packages",
        ..Repository::new(&world.key, &[foreign])
    };
    world.publish(
        &repository
            .field("Codename", "two")
            .field("Architectures", "arm64"),
    );
    configure_apt(&world);
    // The host's default release is not among the lists that are fetched for the root.
    write(
        world.path("apt/etc/apt/apt.conf.d/release"),
        "APT::Default-Release \"stable\";",
    );
    assert_eq!(check(&world, "").exits(0).stderr, "");
}

#[test]
#[ignore = "needs apt"]
fn a_snapshot_service_is_found_by_its_distributions_name() {
    let world = World::new();
    write(
        world.in_root("/etc/os-release"),
        "ID=debian\nVERSION_CODENAME=one\n",
    );
    world.publish(&Repository::new(&world.key, &[]));
    let server = crate::support::Server::start(|exchange| exchange.reply("404 Not Found", b""));
    configure_apt(&world);
    let setting = format!(
        "#clear Acquire::Snapshots;\nAcquire::Snapshots::URI::Origin::Debian \"http://{}/archive/debian/@SNAPSHOTID@/\";",
        server.host
    );
    write(world.path("apt/etc/apt/apt.conf.d/snapshots"), setting);
    check(&world, "--archive debian").exits(3);
    assert_eq!(
        server.requests(),
        ["/mr/binary/libdemo/1.0/binfiles?fileinfo=1"]
    );
}

#[test]
#[ignore = "needs apt"]
fn apts_lists_are_found_under_their_escaped_names() {
    let world = World::new();
    let repository = Repository {
        index: "a+b~c_d/binary-amd64/Packages",
        ..world.repository.clone()
    };
    world.publish(&repository.field("Components", "a+b~c_d"));
    configure_apt(&world);
    edit(world.path("apt/etc/apt/sources.list"), |sources| {
        sources.replace(" main", " a+b~c_d")
    });
    check(&world, "").exits(0);
}
