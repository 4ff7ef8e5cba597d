//! The commands that repeat an unpacked archive's chain by hand, with `gpgv`, `tar` and `unzip`. Those
//! for a builder's attestation are the same in every family, and are added to these.

use std::io::Read;

use super::prove::archive::ZIP_MAGIC;
use crate::family::recipe::{FileChain, Recipe};
use crate::messages::text::shell_bytes;
use crate::verify::verdict::{Step, StepKind};

impl Recipe for super::Generic {
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let [upper, archive] = chain.steps else {
            return chain.file.attestation.map(|_| String::new());
        };
        let print_archive = chain.print_blob(archive.sha256)?;
        let vouch = match upper.kind {
            StepKind::Metadata => check_list(chain, upper)?,
            StepKind::Lock => format!(
                "# The policy has the archive's hash.\nsha256sum <\"$w/archive\" | grep {}\n",
                upper.sha256
            ),
            _ => String::new(),
        };
        let mut head = [0; ZIP_MAGIC.len()];
        let blob = chain.bundle.blobs().get(&archive.sha256)?;
        blob.open().ok()?.read_exact(&mut head).ok()?;
        let unpack = match head == ZIP_MAGIC {
            true => r#"unzip -q "$w/archive" -d "$w/root""#,
            false => r#"tar -xf "$w/archive" --no-same-owner -C "$w/root""#,
        };
        let member = shell_bytes(chain.file.member.as_ref()?.as_bytes());
        Some(format!(
            r#"{print_archive} >"$w/archive"
{vouch}# Its member has the hash that was observed.
mkdir "$w/root"; {unpack}; test ! -L "$w/root"/{member}
sha256sum <"$w/root"/{member} | grep {}
"#,
            chain.file.sha256?
        ))
    }
}

fn check_list(chain: &FileChain<'_>, list: &Step) -> Option<String> {
    let print_list = chain.print_blob(list.sha256)?;
    let (fetch, arguments) = match chain.listed.links.get(1) {
        Some(signature) => (
            format!(
                "{print_list} >\"$w/sums\"\n{} >\"$w/sums.sig\"",
                chain.print_blob(signature.sha256)?
            ),
            r#""$w/sums.sig" "$w/sums""#,
        ),
        None => (
            format!(r#"{print_list} >"$w/sums.asc""#),
            r#"--output "$w/sums" "$w/sums.asc""#,
        ),
    };
    Some(format!(
        r#"{fetch}
{}# The signed list has the archive.
grep -aiF -e "$(sha256sum <"$w/archive" | cut -c-64)" -e "$(sha512sum <"$w/archive" | cut -c-128)" "$w/sums"
"#,
        chain.check_open_pgp(arguments)?
    ))
}
