//! The commands that repeat a chain by hand, with `rpm` and `gpgv` or `sqv`.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::encoding::digest::Digest;
use crate::family::recipe::{FileChain, Recipe, print_command};
use crate::messages::text::shell_bytes;
use crate::retain::Found;
use crate::verify::trust::{Fingerprint, Packets};
use crate::verify::verdict::Package;

/// rpm reads a header only inside a package file. These bytes make it one: a lead, and a signature
/// header with one entry that says nothing.
const PRINT_LEAD: &str = r"printf '\355\253\356\333\003'; head -c 74 /dev/zero; printf '\005'; head -c 16 /dev/zero
  printf '\216\255\350\001\0\0\0\0\0\0\0\001\0\0\0\010\0\0\003\360\0\0\0\007\0\0\0\0\0\0\0\010'; head -c 8 /dev/zero";

impl Recipe for super::Rpm {
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let ([header], [_, signatures]) = (chain.steps, &chain.listed.links[..]) else {
            return None;
        };
        let print_header = chain.print_blob(header.sha256)?;
        let check_signature = check_signature(chain, signatures.sha256)?;
        let identity = shell_bytes(header.package.as_ref()?.identity().join(" ").as_bytes());
        let paths: Vec<String> = chain
            .member_names()
            .iter()
            .map(|name| shell_bytes(&[b"/", &name[..]].concat()))
            .collect();
        let (paths, observed) = (paths.join(" -e "), chain.file.sha256?);
        let print_observation = print_command(chain.bundle.observation_location()?);
        Some(format!(
            r#"{print_header} >"$w/header"
{check_signature}# 3. The header is this package's. rpm reads it behind the lead of a package file.
{{ {PRINT_LEAD}
  cat "$w/header"; }} >"$w/package.rpm"
query() {{ rpm --dbpath "$w/db" -qp --nosignature --nodigest --qf "$1" "$w/package.rpm"; }}
query '%{{NAME}} %{{EPOCHNUM}}:%{{VERSION}}-%{{RELEASE}} %{{ARCH}}\n' | sed 's/ 0:/ /' | grep -xF -e {identity}
# 4. It has the file's SHA-256, or else the SHA-512 that was observed with that.
line=$(query '[%{{FILENAMES}}\n]' | grep -anxF -m1 -e {paths} | cut -d: -f1)
digest=$(query '[%{{FILEDIGESTS}}\n]' | sed -n "${{line:?}}p"); echo "$digest"
[ "$digest" = {observed} ] || {print_observation} | tr -d ' \n' |
  grep -oF -e '"sha256":"{observed}","sha512":"'"$digest"'"'
"#
        ))
    }

    fn syft_metadata_type(&self) -> Option<&'static str> {
        Some("rpm-db-entry")
    }

    fn upstream(&self, _: &Package, (name, version): (&str, &str)) -> Option<String> {
        let without_epoch = version.split_once(':').map_or(version, |(_, rest)| rest);
        Some(format!("{name}-{without_epoch}.src.rpm"))
    }
}

/// gpgv reads no signature of version 6, nor any that stands beside one. So it is given the older
/// ones alone, and sqv is used where none of those counts.
fn check_signature(chain: &FileChain<'_>, signatures: Digest) -> Option<String> {
    let is_older = |key: &&str| key.parse().is_ok_and(|key: Fingerprint| key.is_version_4());
    let keys = chain.signing_keys();
    if !keys.iter().any(is_older) {
        let add_keys: String = chain
            .key_blobs()
            .map(|(print, _)| format!("{print} >>\"$w/keys.pgp\"\n"))
            .collect();
        let (print_signatures, fingerprints) = (
            chain.print_blob(signatures)?,
            Vec::from_iter(keys).join("|"),
        );
        return (!fingerprints.is_empty()).then(|| format!(
            r#"# 1 and 2. One of these keys signed the header. Confirm the fingerprints with the publisher.
{add_keys}{print_signatures} >"$w/header.sig"
sqv --keyring "$w/keys.pgp" --signature-file "$w/header.sig" "$w/header" | grep -xE '{fingerprints}'
"#
        ));
    }
    let blob = Found::Stored(signatures, chain.bundle.blobs().get(&signatures)?.clone());
    let mut packets = Packets::default();
    packets.add(&blob.read().ok()?).ok()?;
    let older = BASE64_STANDARD.encode(packets.before_version_6());
    let check = chain.check_open_pgp(r#""$w/header.sig" "$w/header""#)?;
    Some(format!(
        "echo {older} | base64 -d >\"$w/header.sig\"\n{check}"
    ))
}
