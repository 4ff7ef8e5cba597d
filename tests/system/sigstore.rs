//! Keyless builders, against Sigstore's conformance cases and real attestations of GitHub, PyPI and npm.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::guides::with_registries;
use crate::support::{Run, World, ecosystem_file, sha256, tool, write};

const GITHUB: &str = "https://token.actions.githubusercontent.com";
const FILE: &str = "/opt/app/subject";
/// After every good signature here, and before the one that lies in the future.
const AT: &str = "--at 2026-12-01";

fn copy(world: &World, file: impl AsRef<Path>, to: &str) {
    write(world.path(to), fs::read(file).unwrap());
}

fn approve(world: &World, terms: &str) {
    let _ = fs::remove_dir_all(world.path("home"));
    world.policy(
        "[require]\nfiles = \"all\"",
        &format!("[[builder]]\nname = \"CI\"\n{terms}"),
    );
}

fn on_github(repository: &str, scope: &str) -> String {
    format!("issuer = \"{GITHUB}\"\nrepository = \"{repository}\"\n{scope}\n")
}

fn staging() -> String {
    format!(
        "trusted_root = {:?}",
        ecosystem_file("sigstore/roots/staging.json")
    )
}

/// A world with a case's file, bundle and signer. The terms of its builder come with it.
fn conformance_case(folder: &Path) -> (World, String) {
    let own = |name: &str| Some(folder.join(name)).filter(|path| path.exists());
    let text =
        |name: &str| own(name).map(|path| fs::read_to_string(path).unwrap().trim().to_owned());
    let world = World::without_database();
    copy(
        &world,
        own("artifact").unwrap_or(folder.with_file_name("a.txt")),
        &format!("root{FILE}"),
    );
    copy(
        &world,
        folder.join("bundle.sigstore.json"),
        "repo/bundle.json",
    );
    let root = own("trusted_root.json")
        .map(|path| format!("trusted_root = {path:?}"))
        .unwrap_or_default();
    let signer = match (own("key.pub"), text("issuer").zip(text("identity"))) {
        (Some(key), _) => format!("key = {key:?}"),
        (None, Some((issuer, identity))) => {
            format!("issuer = {issuer:?}\nidentity = {identity:?}\n{root}")
        }
        (None, None) => on_github(
            "sigstore-conformance/extremely-dangerous-public-oidc-beacon",
            &root,
        ),
    };
    (world, format!("{signer}\npaths = [\"/opt/app/**\"]"))
}

#[test]
#[ignore = "needs the public test files"]
fn each_conformance_case_is_accepted_or_refused_as_its_name_says() {
    let (mut counts, mut wrong) = ([0, 0], Vec::new());
    for folder in fs::read_dir(ecosystem_file("sigstore/conformance")).unwrap() {
        let folder = folder.unwrap().path();
        if folder.is_dir() {
            let (world, terms) = conformance_case(&folder);
            approve(&world, &terms);
            let (run, must_fail) = (world.check(AT), folder.to_string_lossy().ends_with("_fail"));
            // A trusted root or a key that is malformed is refused with the policy.
            let is_refused = run.code == Some(3)
                || ["the trusted root cannot be used", "key.pub is damaged"]
                    .iter()
                    .any(|words| run.stderr.contains(words));
            if (must_fail && !is_refused) || (!must_fail && run.code != Some(0)) {
                wrong.push(format!(
                    "{}: {} {}",
                    folder.display(),
                    run.json["findings"],
                    run.stderr
                ));
            }
            counts[usize::from(must_fail)] += 1;
        }
    }
    assert_eq!(wrong, [""; 0]);
    assert_eq!(counts, [14, 33]);
}

#[test]
#[ignore = "needs the public test files"]
fn a_root_without_logs_relies_on_its_time_stamps() {
    for (case, code) in [("rekor2-happy-path", 0), ("rekor2-no-timestamp_fail", 3)] {
        let folder = ecosystem_file("sigstore/conformance").join(case);
        let (world, terms) = conformance_case(&folder);
        let own = folder.join("trusted_root.json");
        let mut root: Value = serde_json::from_slice(&fs::read(&own).unwrap()).unwrap();
        (root["tlogs"], root["ctlogs"]) = (Value::Array(vec![]), Value::Array(vec![]));
        write(world.path("private.json"), root.to_string());
        approve(
            &world,
            &terms.replace(own.to_str().unwrap(), "private.json"),
        );
        world.check(AT).exits(code);
    }
}

#[test]
#[ignore = "needs the public test files, jq and cosign"]
fn githubs_attestation_counts_for_its_source_and_not_for_the_shared_workflow() {
    const SCOPE: &str = "paths = [\"/opt/app/**\"]";
    let (world, sample) = (
        World::without_database(),
        ecosystem_file("github/reusable-workflow"),
    );
    copy(
        &world,
        sample.join("reusable-workflow-artifact"),
        &format!("root{FILE}"),
    );
    copy(
        &world,
        sample.join("reusable-workflow-attestation.sigstore.json"),
        "repo/attestation.json",
    );
    for spelling in [
        "https://github.com/malancas/attest-demo",
        "Malancas/attest-demo.git",
    ] {
        approve(&world, &on_github(spelling, SCOPE));
        let run = world.check("-o run.bundle --force");
        let attestation = &run.exits(0).has(FILE, "verified").json["attestations"][0];
        assert_eq!(
            attestation["repository"],
            "https://github.com/malancas/attest-demo"
        );
        assert_eq!(
            attestation["commit"],
            "95baf27389e83e6a5c48f42e190d48d7abcea19e"
        );
        assert!(
            attestation["workflow"]
                .as_str()
                .unwrap()
                .contains("attest-demo/.github/workflows/shared.yml")
        );
    }
    world
        .replay("--at 2024-01-01")
        .exits(3)
        .says("after the time of evaluation");

    let script = world
        .run(&format!(
            "explain run.bundle {FILE} --policy policy.toml --format json"
        ))
        .json["commands"]
        .clone();
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", script.as_str().unwrap()])
        .current_dir(world.path(""));
    shell.envs(
        tool("cosign")
            .get_envs()
            .map(|(name, value)| (name, value.unwrap())),
    );
    Run::of(shell.env(
        "TRUSTED_ROOT",
        ecosystem_file("sigstore/roots/public-good.json"),
    ))
    .exits(0)
    .says("The chain holds.");

    let own = on_github("malancas/attest-demo", SCOPE);
    for terms in [
        on_github("github/artifact-attestations-workflows", SCOPE),
        on_github("malancas/attest-dem", SCOPE),
        format!(
            "issuer = \"https://gitlab.com\"\nrepository = \"https://github.com/malancas/attest-demo\"\n{SCOPE}"
        ),
        format!("{own}identity = \"*@refs/tags/*\""),
        own.clone() + &staging(),
    ] {
        approve(&world, &terms);
        world.check("").exits(3).has(FILE, "provenance-missing");
    }
    approve(&world, &own);
    write(world.in_root(FILE), "another subject");
    world.check("").exits(3).has(FILE, "provenance-missing");
}

/// Installs a real wheel below `root`, with the wheel in `repo` and its hash in `lock.txt`.
fn with_wheel(requirement: &str) -> World {
    let world = World::without_database();
    let script = format!(
        "cd ..; python3 -m pip download -q --no-deps -d repo {requirement}
        python3 -m pip install -q --no-deps --no-compile --target root/app/site-packages repo/*.whl"
    );
    Run::of(&mut with_registries(&world, &script)).exits(0);
    let wheel = fs::read_dir(world.path("repo"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    write(
        world.path("lock.txt"),
        format!(
            "{requirement} --hash=sha256:{}\n",
            sha256(fs::read(wheel).unwrap())
        ),
    );
    world
}

fn status(world: &World, terms: &str, lock: &str, file: &str) -> Value {
    let _ = fs::remove_dir_all(world.path("home"));
    world.policy(
        "",
        &format!("[[builder]]\nname = \"CI\"\npackages = [\"*\"]\n{terms}"),
    );
    world.check(&format!("--lock {lock}")).exits(0).file(file)["status"].clone()
}

#[test]
#[ignore = "needs the public test files, pip and PyPI"]
fn pypis_provenance_verifies_a_real_wheel() {
    let world = with_wheel("abi3info==2024.10.8");
    let of = |terms: &str| status(&world, terms, "lock.txt", "abi3info/__init__.py");
    let (own, samples) = (
        on_github("woodruffw/abi3info", ""),
        ecosystem_file("pypi/abi3info-2024.10.8"),
    );
    copy(
        &world,
        samples.join("abi3info-2024.10.8.tar.gz.provenance"),
        "repo/provenance",
    );
    assert_eq!(of(&own), "locked");
    copy(
        &world,
        samples.join("abi3info-2024.10.8-py3-none-any.whl.provenance"),
        "repo/provenance",
    );
    assert_eq!(of(&own), "verified");
    assert_eq!(of(&on_github("woodruffw/other", "")), "locked");
    assert_eq!(of(&(own + &staging())), "locked");

    let world = with_wheel("rfc8785==0.1.2");
    let sample = "pypi/rfc8785-0.1.2-staging/rfc8785-0.1.2-py3-none-any.whl.publish.attestation";
    copy(&world, ecosystem_file(sample), "repo/attestation");
    let of = |terms: &str| status(&world, terms, "lock.txt", "rfc8785/__init__.py");
    let by_email = "issuer = \"https://github.com/login/oauth\"\nidentity = \"*@*.net\"\n";
    assert_eq!(of(&format!("{by_email}{}", staging())), "verified");
    assert_eq!(of(by_email), "locked");
}

#[test]
#[ignore = "needs the public test files, npm and its registry"]
fn npms_attestations_verify_a_real_package() {
    let world = World::without_database();
    let script = "cd ../repo; npm pack --silent sigstore@0.4.0; cd ..; folder=root/app/node_modules/sigstore
        mkdir -p $folder; tar -xf repo/*.tgz --strip-components=1 -C $folder
        hash=$(openssl dgst -sha512 -binary repo/*.tgz | base64 -w0)
        echo '{\"lockfileVersion\":3,\"packages\":{\"node_modules/sigstore\":{\"version\":\"0.4.0\",\"integrity\":\"sha512-'$hash'\"}}}' >lock.json";
    Run::of(&mut with_registries(&world, script)).exits(0);
    let of = |terms: &str| status(&world, terms, "lock.json", "sigstore/dist/index.js");
    let own = on_github("sigstore/sigstore-js", "");
    // The spoiled samples each spoil the registry's own attestation, and leave the builder's alone.
    for sample in [
        "invalid",
        "mismatched-subject-digest",
        "mismatched-subject-name",
        "valid",
    ] {
        let file = ecosystem_file(&format!("npm/sigstore-0.4.0/{sample}-attestations.json"));
        copy(&world, file, "repo/attestations");
        assert_eq!(of(&own), "verified", "{sample}");
    }
    assert_eq!(of(&on_github("sigstore/sigstore-go", "")), "locked");
    assert_eq!(of(&(own + &staging())), "locked");
}
