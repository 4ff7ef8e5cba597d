//! Builders' keys and lists of sums, against openssl, cosign, gpgv, npm and Node's own release.

use std::fs;

use serde_json::json;

use super::guides::{bash, with_registries};
use crate::published::with_tarball;
use crate::support::{
    Builder, Run, SLSA, Server, World, ecosystem_file, envelope, provenance, sha256, shell,
    signed_bytes, tool, write,
};
use crate::unpacked::{PROGRAM, by_hash, publish_sums, signed_by, tarball, unpacked};

const APP: &str = "/opt/app/server";
const CODE: &str = "\x7fELF server";

fn deployed() -> World {
    let world = World::new();
    write(world.in_root(APP), CODE);
    world.policy(
        "",
        "[[builder]]\nname = \"Release\"\nkey = \"Release.pem\"\npaths = [\"/opt/**\"]",
    );
    world
}

/// Runs the commands that `explain` prints for a file that passes.
fn repeat_by_hand(world: &World, path: &str, key: &str) -> Run {
    let _ = fs::remove_dir_all(world.path("home"));
    world.bundle();
    let explained = world.run(&format!(
        "explain run.bundle {path} --policy policy.toml --format json"
    ));
    let script = explained.exits(0).json["commands"].as_str().unwrap();
    Run::of(bash(world, "sh -c \"$0\"").arg(script).env("KEY", key))
}

#[test]
#[ignore = "needs openssl and jq"]
fn what_openssl_signs_verifies_with_each_kind_of_key() {
    let (world, statement) = (deployed(), provenance(&[("server", CODE.as_bytes())]));
    write(world.path("signed"), signed_bytes(&statement));
    Builder::new("Stranger").table(&world, "");
    let rsa = "-algorithm RSA -pkeyopt rsa_keygen_bits:2048";
    for (key, signing) in [
        (
            "-algorithm ed25519",
            "pkeyutl -sign -rawin -inkey key.pem -in signed",
        ),
        (
            "-algorithm EC -pkeyopt ec_paramgen_curve:P-256",
            "dgst -sha256 -sign key.pem signed",
        ),
        (rsa, "dgst -sha256 -sign key.pem signed"),
        (
            rsa,
            "dgst -sha256 -sign key.pem -sigopt rsa_padding_mode:pss signed",
        ),
        (
            rsa,
            "dgst -sha256 -sign key.pem -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest signed",
        ),
    ] {
        shell(
            &world.path(""),
            &format!(
                "openssl genpkey -quiet {key} -out key.pem; openssl pkey -in key.pem -pubout >Release.pem; openssl {signing} >signature"
            ),
        );
        write(
            world.path("repo/server.json"),
            envelope(&statement, &fs::read(world.path("signature")).unwrap()).to_string(),
        );
        repeat_by_hand(&world, APP, "Release.pem")
            .exits(0)
            .says("The chain holds.");
    }
    repeat_by_hand(&world, APP, "Stranger.pem").exits(1);
    shell(
        &world.path(""),
        "openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:1024 | openssl pkey -pubout >Release.pem",
    );
    world.check("").exits(2).says("RSA of 2048 to 4096 bits");
}

#[test]
#[ignore = "needs cosign"]
fn what_cosign_attests_verifies() {
    let world = deployed();
    write(
        world.path("predicate.json"),
        r#"{"buildDefinition":{"buildType":"make"},"runDetails":{"builder":{"id":"ours"}}}"#,
    );
    let cosign = |arguments: &str| {
        let mut command = tool("cosign");
        command
            .args(arguments.split_whitespace())
            .current_dir(world.path(""));
        Run::of(
            command
                .env("COSIGN_PASSWORD", "")
                .env("HOME", world.path("")),
        )
        .exits(0);
    };
    cosign("generate-key-pair");
    fs::rename(world.path("cosign.pub"), world.path("Release.pem")).unwrap();
    let offline = "--yes --key cosign.key --use-signing-config=false --tlog-upload=false";
    let attest = format!("attest-blob {offline} --predicate predicate.json --type {SLSA}");
    for arguments in [
        format!("{attest} --new-bundle-format=false --output-signature"),
        format!("{attest} --bundle"),
        format!("sign-blob {offline} --bundle"),
    ] {
        let _ = fs::remove_dir_all(world.path("home"));
        cosign(&format!("{arguments} repo/made.json root{APP}"));
        world.check("").exits(0).has(APP, "verified");
        fs::remove_file(world.path("repo/made.json")).unwrap();
    }
}

#[test]
#[ignore = "needs gpgv, openssl and jq"]
fn the_chains_of_an_unpacked_archive_can_be_repeated_by_hand() {
    let (world, release) = (unpacked(), Builder::new("Release"));
    publish_sums(&world, &world.key, &tarball("1"));
    write(
        world.path("repo/tool.json"),
        release.attest("tool.tgz", tarball("1")),
    );
    let by_builder = release.table(&world, "paths = [\"/opt/**\"]") + &signed_by("Release");
    for rule in [by_hash(&tarball("1")), signed_by("Example"), by_builder] {
        world.policy("", &rule);
        repeat_by_hand(&world, PROGRAM, "Release.pem")
            .exits(0)
            .says("The chain holds.");
    }
}

/// The tarballs are not among the test files, so the bundle names one and lacks it.
#[test]
#[ignore = "needs the public test files"]
fn nodes_own_list_of_sums_is_signed_by_its_release_key() {
    const LINUX_X64: &str = "822780369d0ea309e7d218e41debbd1a03f8cdf354ebf8a4420e89f39cc2e612";
    let (world, release) = (unpacked(), ecosystem_file("toolchains/node-20.11.0"));
    let [list, signature] =
        ["SHASUMS256.txt", "SHASUMS256.txt.sig"].map(|name| fs::read(release.join(name)).unwrap());
    let bundle = world.bundle();
    let key = "A363A499291CBBC940DD62E41F10027AF002F8B0";
    let keyring = ecosystem_file(&format!("toolchains/node-keys/{key}.asc"));
    world.policy(
        "",
        &format!(
            "[[publisher]]\nname = \"Node\"\nfingerprints = [\"{key}\"]\nkeyring = {keyring:?}\n{}",
            signed_by("Node")
        ),
    );
    let altered = String::from_utf8(list.clone())
        .unwrap()
        .replace("arm64", "arm65")
        .into_bytes();
    for (list, state) in [(list, "approved"), (altered, "bad-signature")] {
        let [list, signature] = [&list, &signature].map(|bytes| {
            write(bundle.0.join("blobs/sha256").join(sha256(bytes)), bytes);
            sha256(bytes)
        });
        let archive = json!({ "kind": "archive", "sha256": LINUX_X64, "name": "/opt/tool" });
        let links = json!([{ "kind": "metadata", "sha256": list, "below": [archive] }, { "kind": "signature", "sha256": signature }]);
        bundle.edit_json("manifest.json", |manifest| {
            manifest["chains"] = json!([{ "family": "generic", "links": links }])
        });
        let chain = &world.replay("").json["chains"][0];
        assert_eq!(
            [&chain["state"], &chain["steps"][1]["package"]["name"]],
            [state, "node-v20.11.0-linux-x64.tar.xz"]
        );
    }
}

#[test]
#[ignore = "needs npm and pip"]
fn the_package_managers_own_settings_say_which_index_is_asked() {
    let (world, attestations) = with_tarball();
    let server = Server::start(move |exchange| exchange.reply("200 OK", attestations.as_bytes()));
    write(
        world.path(".npmrc"),
        format!("@team:registry=http://{}/team/\n", server.host),
    );
    let check =
        "cd ..; distproof check --root root --from repo --policy policy.toml --format json --lock";
    Run::of(&mut with_registries(
        &world,
        &format!("{check} package-lock.json"),
    ))
    .exits(0)
    .has("package.json", "verified");
    assert_eq!(
        server.requests(),
        ["/team/-/npm/v1/attestations/@team%2Ftool@1.0.0"]
    );

    let (world, _) = crate::published::with_wheel("packages = [\"demo\"]");
    let server = Server::start(|exchange| exchange.reply("404 Not Found", b""));
    write(
        world.path("pip.conf"),
        format!(
            "[global]\nindex-url = http://{}/a-long-way/to-the/index/simple\n",
            server.host
        ),
    );
    let mut command = with_registries(&world, &format!("{check} requirements.txt"));
    for variable in ["PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"] {
        command.env_remove(variable);
    }
    Run::of(command.env("PIP_CONFIG_FILE", world.path("pip.conf"))).exits(0);
    assert_eq!(server.requests(), ["/a-long-way/to-the/index/simple/demo/"]);
}
