//! Attestations and the ledger beside openssl, cosign and other implementations, and on a full disk.

use crate::support::{Run, World, own, shell, tool};

#[test]
#[ignore = "needs openssl, and the consumers in .ci/tools"]
fn other_implementations_agree_on_envelopes_canonical_json_and_the_tree() {
    let world = World::for_jobs(&[]);
    let keys = "openssl genpkey -algorithm ed25519 -out ed.pem; openssl ecparam -genkey -name prime256v1 -out sec1.pem
        openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -text -out nist.pem
        for key in ed sec1 nist; do openssl pkey -in $key.pem -pubout -out $key.pub; done
        openssl genpkey -quiet -algorithm RSA -out rsa.pem; openssl ecparam -genkey -name secp256k1 -out other.pem
        openssl pkey -in ed.pem -aes256 -passout pass:secret -out locked.pem";
    shell(&world.path(""), keys);
    world
        .job("-o run.bundle --output plugin.so --ledger history", "")
        .exits(0);
    let sign = |key: &str, more: &str| {
        world.run(&format!(
            "attest sign run.bundle --policy policy.toml --key {key}.pem {more}"
        ))
    };
    for (key, words) in [
        ("rsa", "neither Ed25519 nor"),
        ("other", "neither Ed25519 nor"),
        ("locked", "is encrypted"),
    ] {
        sign(key, "-o refused").exits(2).says(words);
    }
    let predicates = [
        (
            "verdict",
            "urn:distproof:verdict:v1",
            "run.bundle/manifest.json",
        ),
        (
            "vsa",
            "https://slsa.dev/verification_summary/v1",
            "run.bundle/manifest.json",
        ),
        ("provenance", "slsaprovenance1", "plugin.so"),
    ];
    for key in ["ed", "sec1", "nist"] {
        for (predicate, kind, subject) in predicates {
            sign(
                key,
                &format!("--predicate {predicate} -o {key}.{predicate}.dsse"),
            )
            .exits(0);
            let cosign = |subject: &str| {
                let flags = format!(
                    "verify-blob-attestation --insecure-ignore-tlog --offline --key {key}.pub --type {kind} --signature {key}.{predicate}.dsse {subject}"
                );
                Run::of(
                    tool("cosign")
                        .args(flags.split(' '))
                        .current_dir(world.path(""))
                        .env("HOME", world.path("")),
                )
            };
            cosign(subject).exits(0).says("Verified OK");
            cosign("policy.toml").exits(1);
            // Keys sort by UTF-16 units, in which the second of these comes first.
            let fields = "--field \u{fb33}=\u{7f}\u{1b}\"\\/ --field \u{1f600}=\u{200b}é";
            world
                .run(&format!(
                    "ledger add story {key}-{predicate} --ledger history {fields}"
                ))
                .exits(0);
        }
        world
            .run(&format!(
                "ledger checkpoint --ledger history --key {key}.pem -o {key}.checkpoint.dsse"
            ))
            .exits(0);
    }
    Run::of(
        tool("python")
            .arg(own("tests/consumers/archive.py"))
            .current_dir(world.path("")),
    )
    .exits(0)
    .says("12 envelopes, 3 checkpoints");
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_loses_no_acknowledged_record() {
    let world = World::with(&[]);
    let script = r#"
        mkdir small; mount -t tmpfs -o size=300k none small; head -c 40000 /dev/zero >small/reserve
        count=0; while distproof ledger add story S-$count --ledger small/history --field text=$(printf %03000d 0) 2>error; do count=$((count + 1)); done
        grep -q 'Free some space' error; test $count -gt 10
        distproof ledger verify --ledger small/history | grep "PASS  $count records"
        rm small/reserve; distproof ledger add story S-$count --link S-0 --ledger small/history
        distproof ledger verify --ledger small/history | grep "PASS  $((count + 1)) records""#;
    let mut command = super::guides::bash(&world, "unshare -m bash -euc \"$0\"");
    Run::of(command.arg(script)).exits(0);
}
