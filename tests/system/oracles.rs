//! Debian's own tools as oracles: distproof agrees with apt on what a good repository is.

use std::fs;

use sequoia_openpgp::armor::Kind;
use sequoia_openpgp::types::{HashAlgorithm, ReasonForRevocation};

use super::apt::{apt_get, configure_apt};
use crate::support::{
    Key, LIBRARY, Repository, World, armor, clearsign, demo, edit, flipped, shell, write,
};

const IN_RELEASE: &str = "repo/dists/stable/InRelease";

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
