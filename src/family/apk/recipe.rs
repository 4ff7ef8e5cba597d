//! The commands that repeat a chain by hand, with `openssl`, `tar` and `sha256sum`.
//!
//! They are told where each gzip stream ends. Those numbers need no trust: with any others, a
//! signature or a hash would fail.

use std::io::BufReader;

use super::prove::package::Head;
use super::prove::streams::Stream;
use crate::family::recipe::{FileChain, Recipe};
use crate::messages::text::shell_bytes;
use crate::verify::trust::Keyring;
use crate::verify::verdict::Step;

impl Recipe for super::Apk {
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let package = chain.steps.last()?;
        let blob = chain.bundle.blobs().get(&package.sha256)?;
        let head = Head::read(blob.open().ok()?).ok()?;
        let (print_package, control_length) =
            (chain.print_blob(package.sha256)?, head.control.len());
        let (control_start, data_start) = (
            head.signatures_length + 1,
            head.signatures_length + control_length + 1,
        );
        let vouch = match chain.steps {
            [_] => check_signature(chain, package, "package.apk", "control.gz")?,
            [index, _] => check_index(chain, index)?,
            _ => return None,
        };
        let identity = package.package.as_ref()?;
        let [name, version] = [("pkgname", &identity.name), ("pkgver", &identity.version)]
            .map(|(key, value)| shell_bytes(format!("{key} = {value}").as_bytes()));
        let check_member = chain.check_unpacked(&chain.member_names())?;
        Some(format!(
            r#"# A package is three gzip streams: signatures, control and data.
{print_package} >"$w/package.apk"
tail -c +{control_start} "$w/package.apk" | head -c {control_length} >"$w/control.gz"
tail -c +{data_start} "$w/package.apk" >"$w/data.gz"
{vouch}# The control stream is this package's, and has the hash of the data.
tar -xzOf "$w/control.gz" .PKGINFO >"$w/info"
grep -xF -e {name} "$w/info"; grep -xF -e {version} "$w/info"
grep -x "datahash = $(sha256sum <"$w/data.gz" | cut -c-64)" "$w/info"
# Its member has the hash that was observed.
mkdir "$w/root"; tar -xzf "$w/data.gz" --no-same-owner --warning=no-unknown-keyword -C "$w/root"
{check_member}"#
        ))
    }

    fn syft_metadata_type(&self) -> Option<&'static str> {
        Some("apk-db-entry")
    }
}

fn check_index(chain: &FileChain<'_>, index: &Step) -> Option<String> {
    let signed_start = signature_stream(chain, index)?.compressed.len() + 1;
    let print_index = chain.print_blob(index.sha256)?;
    let check_signature = check_signature(chain, index, "index", "index.gz")?;
    Some(format!(
        r#"{print_index} >"$w/index"
tail -c +{signed_start} "$w/index" >"$w/index.gz"
{check_signature}# The index lists the SHA-1 of the control stream.
tar -xzOf "$w/index.gz" APKINDEX | grep -xF "C:Q1$(openssl dgst -sha1 -binary <"$w/control.gz" | base64)"
"#
    ))
}

fn signature_stream(chain: &FileChain<'_>, step: &Step) -> Option<Stream> {
    let blob = chain.bundle.blobs().get(&step.sha256)?;
    Stream::read(&mut BufReader::new(blob.open().ok()?)).ok()
}

/// `file` begins with the signatures over `signed`. Both are names in `$w`.
fn check_signature(chain: &FileChain<'_>, step: &Step, file: &str, signed: &str) -> Option<String> {
    let keys = chain.signing_keys();
    let (signer, fingerprint) = chain.judged.signers.iter().find_map(|signer| {
        Some((
            signer,
            signer.primary.as_deref().filter(|key| keys.contains(key))?,
        ))
    })?;
    let is_its_key = |keys: &Keyring| keys.primaries().any(|key| key.to_string() == fingerprint);
    let (print_key, _) = chain.key_blobs().find(|(_, keys)| is_its_key(keys))?;
    let (_, hash) = signer.algorithm.rsplit_once(" SHA")?;
    let scheme = if hash == "1" { "" } else { hash };
    let member = shell_bytes(format!(".SIGN.RSA{scheme}.{}", signer.issuer).as_bytes());
    let (length, digits) = (
        signature_stream(chain, step)?.compressed.len(),
        fingerprint.strip_prefix("sha256:")?,
    );
    Some(format!(
        r#"# 1 and 2. This key signed it. Confirm the fingerprint with the publisher.
{print_key} >"$w/key.pem"
openssl pkey -pubin -outform DER <"$w/key.pem" | sha256sum | grep {digits}
head -c {length} "$w/{file}" | tar -xzOf - -- {member} >"$w/signature"
openssl dgst -sha{hash} -verify "$w/key.pem" -signature "$w/signature" "$w/{signed}"
"#
    ))
}
