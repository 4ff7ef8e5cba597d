//! The commands that check a builder's attestation without distproof: `jq` and `openssl` for a key,
//! and `cosign` for a Sigstore certificate.

use crate::family::recipe::FileChain;
use crate::messages::text::shell_bytes;
use crate::verify::verdict::{Attestation, StepKind};

/// If the file is in an archive, earlier commands have left that in `$w/archive`. There are none for
/// a key's signature over a file itself.
pub(super) fn commands(attestation: &Attestation, chain: &FileChain<'_>) -> Option<String> {
    let is_in_archive = chain.steps.last()?.kind == StepKind::Archive;
    let hashes = match is_in_archive {
        true => r#"sha256=$(sha256sum <"$w/archive" | cut -c-64); sha512=$(sha512sum <"$w/archive" | cut -c-128)"#.to_owned(),
        false => format!("sha256={}; sha512=none", chain.file.sha256?),
    };
    let check = match &attestation.key {
        Some(key) => check_key(attestation, key.strip_prefix("sha256:")?)?,
        None => check_certificate(attestation)?,
    };
    Some(format!(
        r#"{} >"$w/attestation.json"
{hashes}
{check}"#,
        chain.print_blob(attestation.sha256)?
    ))
}

fn check_key(attestation: &Attestation, key: &str) -> Option<String> {
    const DIGEST: &str = r#"openssl dgst -sha256 -verify "$KEY" -signature "$w/signature""#;
    let verify = match attestation.algorithm.as_deref()? {
        "Ed25519" => r#"openssl pkeyutl -verify -pubin -inkey "$KEY" -rawin -sigfile "$w/signature" -in "$w/signed""#.to_owned(),
        "RSA" => format!(r#"{DIGEST} "$w/signed" || {DIGEST} -sigopt rsa_padding_mode:pss "$w/signed""#),
        _ => format!(r#"{DIGEST} "$w/signed""#),
    };
    let predicate = shell_bytes(attestation.predicate_type.as_ref()?.as_bytes());
    Some(format!(
        r#"# The builder's key signed provenance with that hash. KEY must name your copy of the key.
openssl pkey -pubin -outform DER <"${{KEY:?name the public key of the builder}}" | sha256sum | grep {key}
field() {{ jq -r "(.dsseEnvelope // .)$1" "$w/attestation.json" | tr -- -_ +/ | base64 -d; }}
field .payload >"$w/statement"; field '.signatures[0].sig' >"$w/signature"
{{ printf 'DSSEv1 28 application/vnd.in-toto+json %d ' "$(wc -c <"$w/statement")"; cat "$w/statement"; }} >"$w/signed"
{verify}
jq -r .predicateType "$w/statement" | grep -xF -e {predicate}
jq -r '.subject[].digest[]' "$w/statement" | grep -xi -m1 -e "$sha256" -e "$sha512"
"#
    ))
}

fn check_certificate(attestation: &Attestation) -> Option<String> {
    let quoted = |text: &Option<String>| Some(shell_bytes(text.as_ref()?.as_bytes()));
    let (issuer, identity) = (quoted(&attestation.issuer)?, quoted(&attestation.identity)?);
    let on_github = attestation
        .repository
        .as_ref()
        .and_then(|address| address.strip_prefix("https://github.com/"));
    let repository = on_github.map(|name| {
        format!(
            " --certificate-github-workflow-repository {}",
            shell_bytes(name.as_bytes())
        )
    });
    let (choose_hash, command) = match quoted(&attestation.predicate_type) {
        Some(predicate) => (
            "jq -r .dsseEnvelope.payload \"$w/attestation.json\" | base64 -d | grep -q \"$sha256\" &&\n  hash=\"$sha256\" algorithm=sha256 || hash=\"$sha512\" algorithm=sha512\n",
            format!(
                r#"verify-blob-attestation --type {predicate} --digest "$hash" --digestAlg "$algorithm""#
            ),
        ),
        None => ("", r#"verify-blob "sha256:$sha256""#.to_owned()),
    };
    Some(format!(
        r#"# Sigstore's checks accept the attestation for that hash. TRUSTED_ROOT may name your copy of the root.
{choose_hash}cosign {command} --bundle "$w/attestation.json" ${{TRUSTED_ROOT:+--trusted-root "$TRUSTED_ROOT"}} \
  --certificate-oidc-issuer {issuer} --certificate-identity {identity}{}
"#,
        repository.unwrap_or_default()
    ))
}
