//! apt as a source and as an oracle, and repositories that other tools made.

use std::fs;
use std::process::Command;

use sequoia_openpgp::armor::Kind;
use sequoia_openpgp::types::{HashAlgorithm, ReasonForRevocation};

use crate::support::{
    Deb, Key, LIBRARY, Repository, Run, World, armor, clearsign, demo, edit, flipped, shell, write,
};

const IN_RELEASE: &str = "repo/dists/stable/InRelease";

/// Gives apt a configuration of its own, whose first source is out of reach and whose second is `repo`.
fn configure_apt(world: &World) {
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

fn apt_get(world: &World, arguments: &str) -> bool {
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
#[ignore = "needs apt"]
fn what_apt_refuses_is_never_current() {
    fn publish(world: &World, change: fn(&mut Repository)) {
        let mut repository = world.repository.clone();
        change(&mut repository);
        world.publish(&repository);
    }
    fn zero_hash(text: &str, after: &str, digits: usize) -> String {
        let start = text.find(after).unwrap() + after.len();
        format!(
            "{}{}{}",
            &text[..start],
            "0".repeat(digits),
            &text[start + digits..]
        )
    }
    fn rekey(world: &World, key: &Key) {
        write(world.path("key.asc"), key.armored());
    }
    type Change = fn(&mut World);
    let cases: &[(&str, Change)] = &[
        ("text before", |world| {
            edit(world.path(IN_RELEASE), |text| format!("x\n{text}"))
        }),
        ("text after", |world| {
            edit(world.path(IN_RELEASE), |text| text + "x\n")
        }),
        ("blank line after", |world| {
            edit(world.path(IN_RELEASE), |text| text + "\n")
        }),
        ("byte order mark", |world| {
            edit(world.path(IN_RELEASE), |text| format!("\u{feff}{text}"))
        }),
        ("changed text", |world| {
            edit(world.path(IN_RELEASE), |text| text.replace("one", "two"))
        }),
        ("no signature", |world| {
            write(world.path(IN_RELEASE), world.repository.release_text())
        }),
        ("inline signature", |world| {
            write(world.path("secret"), world.key.secret());
            write(world.path("text"), world.repository.release_text());
            let script = "export GNUPGHOME=$PWD/gnupg; mkdir -m700 gnupg; gpg -q --import secret; gpg -a --sign <text >repo/dists/stable/InRelease; gpgconf --kill all";
            shell(&world.path(""), script);
        }),
        ("unknown key", |world| {
            publish(world, |repository| repository.keys = vec![Key::new()])
        }),
        ("good and bad signature", |world| {
            let text = world.repository.release_text();
            write(
                world.path(IN_RELEASE),
                clearsign(
                    &text,
                    &[world.key.sign_clear(&text), world.key.sign_clear("x")],
                ),
            );
        }),
        ("expired key", |world| {
            rekey(world, &world.key.expiring("2020-01-01", "2025-01-01"))
        }),
        ("retired key", |world| {
            rekey(
                world,
                &world
                    .key
                    .revoked("2025-01-01", Some(ReasonForRevocation::KeyRetired)),
            )
        }),
        ("compromised key", |world| {
            rekey(
                world,
                &world
                    .key
                    .revoked("2025-01-01", Some(ReasonForRevocation::KeyCompromised)),
            )
        }),
        ("SHA-1 signature", |world| {
            world.key = Key::rsa(2048);
            world.key.hash = HashAlgorithm::SHA1;
            world.publish(&Repository {
                detached: true,
                ..Repository::new(&world.key, &[demo("1.0")])
            });
            rekey(world, &world.key);
        }),
        ("text after a detached signature", |world| {
            publish(world, |repository| repository.detached = true);
            edit(world.path("repo/dists/stable/Release.gpg"), |text| {
                text + "x\n"
            });
        }),
        ("detached signature of other text", |world| {
            publish(world, |repository| repository.detached = true);
            write(
                world.path("repo/dists/stable/Release.gpg"),
                armor(Kind::Signature, &[world.key.sign(b"x")]),
            );
        }),
        ("expired text", |world| {
            world.publish(
                &world
                    .repository
                    .clone()
                    .field("Valid-Until", "Sun, 02 Jun 2024 00:00:00 UTC"),
            )
        }),
        ("future text", |world| {
            world.publish(
                &world
                    .repository
                    .clone()
                    .field("Date", "Fri, 01 Jan 2100 00:00:00 UTC"),
            )
        }),
        ("weak Release", |world| {
            publish(world, |repository| {
                repository.hashes[0] = vec!["MD5Sum", "SHA1"]
            })
        }),
        ("weak index", |world| {
            publish(world, |repository| {
                repository.hashes[1] = vec!["MD5sum", "SHA1"]
            })
        }),
        ("wrong index hash", |world| {
            publish(world, |repository| {
                repository.edit_release = |text| zero_hash(&text, "SHA256:\n ", 64)
            })
        }),
        ("wrong hash of the compressed index", |world| {
            publish(world, |repository| {
                (repository.served, repository.edit_release) = (vec![".gz"], |text: String| {
                    zero_hash(&text, "/Packages\n ", 64)
                })
            });
        }),
        ("wrong MD5 beside a right SHA-256", |world| {
            publish(world, |repository| {
                (repository.hashes[0], repository.edit_release) =
                    (vec!["MD5Sum", "SHA256"], |text: String| {
                        zero_hash(&text, "MD5Sum:\n ", 32)
                    })
            });
        }),
        ("wrong SHA-512 of the archive", |world| {
            publish(world, |repository| {
                (repository.hashes[1], repository.edit_index) =
                    (vec!["SHA256", "SHA512"], |text: String| {
                        zero_hash(&text, "SHA512: ", 128)
                    })
            });
        }),
        ("wrong SHA-1 of the archive", |world| {
            publish(world, |repository| {
                (repository.hashes[1], repository.edit_index) =
                    (vec!["SHA256", "SHA1"], |text: String| {
                        zero_hash(&text, "SHA1: ", 40)
                    })
            });
        }),
        ("wrong archive size", |world| {
            publish(world, |repository| {
                repository.edit_index = |text| text.replace("Size: ", "Size: 1")
            })
        }),
        ("changed archive", |world| {
            write(
                world.path("repo/pool/0/libdemo.deb"),
                flipped(demo("1.0").bytes()),
            )
        }),
    ];
    let accepts = |change: Change| {
        let mut world = World::new();
        change(&mut world);
        world.policy(
            "purpose = \"current\"\nmax_age = \"36500d\"",
            "allow_weak = true",
        );
        configure_apt(&world);
        (
            apt_get(&world, "update --error-on=any") && apt_get(&world, "download libdemo"),
            world.check("").code == Some(0),
        )
    };
    assert_eq!(accepts(|_| {}), (true, true));
    let disagreements: Vec<_> = cases
        .iter()
        .map(|(name, change)| (name, accepts(*change)))
        .filter(|(_, accepted)| *accepted != (false, false))
        .collect();
    assert!(
        disagreements.is_empty(),
        "accepted by (apt, distproof): {disagreements:?}"
    );
}

#[test]
#[ignore = "needs reprepro, apt-ftparchive, dpkg and gpg"]
fn repositories_and_roots_made_by_debians_tools_verify() {
    let world = World::with(&[]);
    let script = r#"
        export GNUPGHOME=$PWD/gnupg; mkdir -m700 gnupg; trap 'gpgconf --kill all' EXIT
        gpg -q --batch --passphrase '' --quick-generate-key 'Example <archive@example.org>' rsa3072 sign never
        gpg --export >key.asc
        mkdir -p tree/DEBIAN tree/usr/lib tree/etc; printf '\177ELF' >tree/usr/lib/libdemo.so.1; ln tree/usr/lib/libdemo.so.1 tree/usr/lib/twin
        echo a >tree/etc/demo; echo /etc/demo >tree/DEBIAN/conffiles
        printf 'Package: libdemo\nVersion: 1:1.0\nArchitecture: all\nSection: misc\nPriority: optional\nMaintainer: Example <archive@example.org>\nDescription: x\n' >tree/DEBIAN/control
        dpkg-deb --root-owner-group --build tree demo.deb >&2
        dpkg --root=root --log=dpkg.log --force-not-root --install demo.deb >&2; echo b >root/etc/demo
        mkdir -p by-reprepro/conf; printf 'Codename: one\nArchitectures: amd64\nComponents: main\nSignWith: yes\n' >by-reprepro/conf/distributions
        reprepro -b by-reprepro includedeb one demo.deb >&2
        mkdir flat; cp demo.deb flat; cd flat; apt-ftparchive packages . | xz >Packages.xz; apt-ftparchive release . >../Release; mv ../Release .
        gpg --armor --detach-sign -o Release.gpg Release
        gpg --with-colons --list-keys | awk -F: '/^fpr/ { print $10; exit }'"#;
    let fingerprint = shell(&world.path(""), script);
    edit(world.path("policy.toml"), |policy| {
        policy.replace(&world.key.fingerprint(), fingerprint.trim())
    });
    for repository in ["by-reprepro", "flat"] {
        let _ = fs::remove_dir_all(world.path("home"));
        let run = world.run(&format!(
            "check --root root --from {repository} --offline --policy policy.toml --format json"
        ));
        run.exits(0)
            .has(LIBRARY, "verified")
            .has("/usr/lib/twin", "verified")
            .has("/etc/demo", "configuration");
    }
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

#[test]
#[ignore = "needs apt and gpg"]
fn a_curve_that_only_apt_supports_is_named() {
    for (primary, subkey, cause) in [
        (
            "brainpoolP256r1",
            "",
            "the key uses the curve brainpoolP256r1",
        ),
        ("secp256k1", "", "the key uses the curve secp256k1"),
        (
            "ed25519",
            "brainpoolP384r1/ecdsa",
            "the key uses the curve brainpoolP384r1",
        ),
        (
            "brainpoolP512r1",
            "ed25519",
            "its primary key uses the curve brainpoolP512r1",
        ),
    ] {
        let world = World::new();
        write(world.path("text"), world.repository.release_text());
        let script = format!(
            "export GNUPGHOME=$PWD/gnupg; mkdir -m700 gnupg; trap 'gpgconf --kill all' EXIT
             gpg -q --batch --passphrase '' --quick-generate-key Example {primary} sign never
             key=$(gpg --with-colons --list-keys | awk -F: '/^fpr/ {{ print $10; exit }}')
             [ -z '{subkey}' ] || gpg -q --batch --passphrase '' --quick-add-key $key '{subkey}' sign never
             gpg --armor --export >key.asc; gpg --clearsign <text >{IN_RELEASE}; echo $key"
        );
        let fingerprint = shell(&world.path(""), &script);
        edit(world.path("policy.toml"), |policy| {
            policy.replace(&world.key.fingerprint(), fingerprint.trim())
        });
        configure_apt(&world);
        assert!(apt_get(&world, "update --error-on=any"));
        let run = world.check("");
        run.exits(3).finds("signature-unusable").says(cause);
        for wrong in ["bad-signature", "altered", "no such key", "key-missing"] {
            assert!(!run.stdout.contains(wrong), "{wrong} in {}", run.stdout);
        }
    }
}
