//! Wheels and npm packages whose builder signed provenance: from `locked` to `verified`.

use std::fs;

use serde_json::json;
use sha2::{Digest as _, Sha512};

use crate::support::{Builder, Run, Server, Tarball, Wheel, World, provenance, sha256, write};

const MODULE: &str = "site-packages/demo/__init__.py";
const PACKAGES: &str = "packages = [\"dem*\"]";

fn release() -> Builder {
    Builder::new("Release")
}

pub(crate) fn with_wheel(scope: &str) -> (World, Wheel) {
    let (world, wheel) = (World::with(&[]), Wheel::new("demo", "1.0"));
    write(world.in_root("/app/.venv/pyvenv.cfg"), "");
    wheel.install(
        &world.in_root("/app/.venv/lib/python3.11/site-packages"),
        &[],
    );
    write(world.path("repo").join(wheel.file_name()), wheel.bytes());
    write(world.path("requirements.txt"), wheel.requirement());
    world.policy("", &release().table(&world, scope));
    (world, wheel)
}

fn check(world: &World) -> Run {
    world.check("--lock requirements.txt")
}

#[test]
fn provenance_within_its_builders_scope_makes_a_locked_wheel_verified() {
    let (world, wheel) = with_wheel(PACKAGES);
    check(&world).exits(0).has(MODULE, "locked");
    write(
        world.path("repo/wheel.json"),
        release().attest(&wheel.file_name(), wheel.bytes()),
    );
    let run = world.check("--lock requirements.txt -o run.bundle");
    assert_eq!(
        run.exits(0).has(MODULE, "verified").file(MODULE)["builder"],
        "Release"
    );
    world
        .run("explain run.bundle __init__.py --policy policy.toml --lock requirements.txt")
        .exits(0)
        .says("builder: Release");

    for (scope, status) in [
        ("packages = [\"other\"]".to_owned(), "locked"),
        (format!("{PACKAGES}\npaths = [\"/srv/**\"]"), "locked"),
        ("paths = [\"/app/**\"]".to_owned(), "verified"),
    ] {
        world.policy("", &release().table(&world, &scope));
        check(&world).exits(0).has(MODULE, status);
    }
    write(
        world.in_root("/app/.venv/lib/python3.11").join(MODULE),
        "changed",
    );
    check(&world).exits(1).has(MODULE, "mismatch");
}

#[test]
fn a_policy_can_insist_on_provenance() {
    let (world, wheel) = with_wheel(&format!("{PACKAGES}\nrequired = true"));
    write(
        world.path("repo/wheel.json"),
        Builder::new("Stranger").attest("demo", wheel.bytes()),
    );
    check(&world).exits(3).has(MODULE, "provenance-missing");
    write(
        world.path("repo/wheel.json"),
        release().attest("demo", wheel.bytes()),
    );
    check(&world).exits(0).has(MODULE, "verified");
}

#[test]
fn the_index_is_asked_only_about_a_builders_packages_and_only_once() {
    let (world, wheel) = with_wheel("packages = [\"other\"]");
    let (name, attestation) = (wheel.file_name(), release().attest("demo", wheel.bytes()));
    let anchor = format!("<a href=\"/{name}#sha256={}\"", sha256(wheel.bytes()));
    let served = world.path("index");
    let server = Server::start({
        let served = served.clone();
        move |exchange| {
            let path = exchange.target.trim_matches('/').to_owned();
            exchange.file(&served, &path)
        }
    });
    let online = || {
        let mut command = world.command("check --root root --from repo --policy policy.toml --lock requirements.txt --format json");
        Run::of(command.env("PIP_INDEX_URL", format!("http://{}/simple", server.host)))
    };
    online().exits(0).has(MODULE, "locked");
    assert_eq!(server.requests(), [""; 0]);

    world.policy("", &release().table(&world, PACKAGES));
    online().exits(0).has(MODULE, "locked");
    for (link, path) in [
        (" data-provenance=\"../../linked\"", "linked".to_owned()),
        ("", format!("integrity/demo/1.0/{name}/provenance")),
    ] {
        fs::remove_dir_all(world.path("home")).unwrap();
        write(
            served.join("simple/demo"),
            format!("{anchor}{link}>{name}</a>"),
        );
        write(served.join(&path), &attestation);
        online().exits(0).has(MODULE, "verified");
        assert_eq!(server.requests().last(), Some(&format!("/{path}")));
    }
    let asked = server.requests().len();
    online().exits(0).has(MODULE, "verified");
    assert_eq!(server.requests().len(), asked);
}

/// A project with one scoped package, and its attestation as npm's registry serves it.
pub(crate) fn with_tarball() -> (World, String) {
    let (world, tarball) = (World::with(&[]), Tarball::new("@team/tool", "1.0.0"));
    tarball.install(&world.in_root("/app/node_modules/@team/tool"));
    write(world.path("repo/tool.tgz"), tarball.bytes());
    let entries = json!({ "": { "name": "app" }, "node_modules/@team/tool": tarball.entry() });
    write(
        world.path("package-lock.json"),
        json!({ "lockfileVersion": 3, "packages": entries }).to_string(),
    );
    world.policy("", &release().table(&world, "packages = [\"@team/*\"]"));
    let mut statement = provenance(&[("pkg:npm/%40team/tool@1.0.0", b"")]);
    statement["subject"][0]["digest"] =
        json!({ "sha512": hex::encode(Sha512::digest(tarball.bytes())) });
    let bundle = json!({ "dsseEnvelope": release().sign(&statement) });
    (
        world,
        json!({ "attestations": [{ "bundle": bundle }] }).to_string(),
    )
}

#[test]
fn an_npm_package_is_named_by_its_sha512() {
    let (world, attestations) = with_tarball();
    world
        .check("--lock package-lock.json")
        .exits(0)
        .has("package.json", "locked");
    write(world.path("repo/attestations.json"), attestations);
    world
        .check("--lock package-lock.json")
        .exits(0)
        .has("package.json", "verified");
}
