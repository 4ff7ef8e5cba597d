//! Time stamps beside `openssl ts`, and keys and bundles beside cosign.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Run, Server, World, own, shell, tool, write};

/// An authority on loopback. The path of its address names the certificate that signs.
fn authority(world: &World, key: &str) -> Server {
    let folder = world.path("");
    shell(
        &folder,
        &format!("sh '{}' {key}", own("tests/support/authority.sh").display()),
    );
    Server::start(move |exchange| {
        assert!(
            exchange.head.starts_with("POST ")
                && exchange.head.contains("application/timestamp-query")
        );
        write(folder.join("query"), exchange.body);
        let signer = &exchange.target[1..];
        shell(
            &folder,
            &format!(
                "openssl ts -reply -config tsa.conf -queryfile query -signer {signer}.pem -inkey {signer}.key -chain chain.pem -out reply"
            ),
        );
        exchange.reply("200 OK", &fs::read(folder.join("reply")).unwrap());
    })
}

#[test]
#[ignore = "needs openssl"]
fn stamps_by_openssl_verify_here_and_there() {
    for key in [
        "-newkey rsa:2048",
        "-newkey ec -pkeyopt ec_paramgen_curve:P-256",
        "-newkey ec -pkeyopt ec_paramgen_curve:P-384",
    ] {
        let world = World::new();
        world.signing_keys(1);
        world.bundle();
        let server = authority(&world, key);
        let sign = |signer: &str| {
            let url = format!("http://{}/{signer}", server.host);
            world.run(&format!("attest sign run.bundle --policy policy.toml --key ed25519.pem -o signed --force --timestamp-url {url}")).exits(0).says("and stamped");
        };
        let verify = |root: &str| {
            world.run(&format!(
                "attest verify signed --key ed25519.pub --timestamp-root {root}"
            ))
        };
        for (signer, root, exit) in [
            ("alone", "alone", 0),
            ("alone", "root", 1),
            ("rogue", "root", 1),
            ("rogue", "leaf", 1),
            ("stamps", "other-root", 1),
            ("stamps", "between", 0),
            ("stamps", "root", 0),
        ] {
            sign(signer);
            verify(&format!("{root}.pem")).exits(exit);
        }
        shell(
            &world.path(""),
            "openssl x509 -in root.pem -outform DER -out root.cer",
        );
        verify("root.cer").exits(0);

        let envelope: Value =
            serde_json::from_slice(&fs::read(world.path("signed")).unwrap()).unwrap();
        let signature = &envelope["signatures"][0];
        for (name, encoded) in [
            ("signature", &signature["sig"]),
            ("token", &signature["timestamps"][0]["data"]),
        ] {
            write(
                world.path(name),
                BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap(),
            );
        }
        assert!(
            shell(
                &world.path(""),
                "openssl ts -verify -token_in -in token -data signature -CAfile root.pem"
            )
            .contains("OK")
        );
    }
}

#[test]
#[ignore = "needs openssl, and the consumers in .ci/tools"]
fn cosigns_key_signs_and_cosign_verifies_the_bundle() {
    let world = World::for_jobs(&[]);
    world
        .job(
            "-o run.bundle --output plugin.so",
            "write plugin.so \x7fELF-made",
        )
        .exits(0);
    let server = authority(&world, "-newkey ec -pkeyopt ec_paramgen_curve:P-256");
    let cosign = |arguments: &str| {
        let mut command = tool("cosign");
        command
            .args(arguments.split_whitespace())
            .current_dir(world.path(""));
        Run::of(
            command
                .env("HOME", world.path(""))
                .env("COSIGN_PASSWORD", "open sesame"),
        )
    };
    cosign("generate-key-pair").exits(0);
    let sign = |password: Option<&str>| {
        let flags = format!(
            "--predicate provenance -o app.sigstore.json --timestamp-url http://{}/stamps",
            server.host
        );
        let mut command = world.command(&format!(
            "attest sign run.bundle --policy policy.toml --key cosign.key {flags}"
        ));
        Run::of(command.envs(password.map(|password| ("COSIGN_PASSWORD", password))))
    };
    sign(None)
        .exits(2)
        .says("needs its password")
        .says("COSIGN_PASSWORD");
    sign(Some("wrong")).exits(2).says("cannot be opened");
    sign(Some("open sesame")).exits(0);
    world
        .run("attest verify app.sigstore.json --key cosign.pub --timestamp-root root.pem")
        .exits(0);

    // With a trusted root of its own, cosign asks no service.
    shell(
        &world.path(""),
        "cat stamps.pem between.pem root.pem >all.pem",
    );
    cosign("trusted-root create --tsa url=http://localhost,certificate-chain=all.pem --out trusted.json").exits(0);
    let verify = "verify-blob-attestation --insecure-ignore-tlog --trusted-root trusted.json --key cosign.pub --type slsaprovenance1 --bundle app.sigstore.json";
    cosign(&format!("{verify} plugin.so"))
        .exits(0)
        .says("Verified OK");
    cosign(&format!("{verify} --use-signed-timestamps plugin.so"))
        .exits(0)
        .says("Verified OK");
    cosign(&format!("{verify} policy.toml")).exits(1);

    // The bundle is evidence too.
    world.policy(
        "",
        "[[builder]]\nname = \"Release\"\nkey = \"cosign.pub\"\npaths = [\"/opt/**\"]",
    );
    fs::copy(world.path("plugin.so"), world.in_root("/opt/plugin.so")).unwrap();
    world
        .check("--from app.sigstore.json")
        .has("/opt/plugin.so", "verified");
}
