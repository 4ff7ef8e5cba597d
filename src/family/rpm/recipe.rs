//! The commands that repeat a chain by hand, with `gpgv` and `rpm`.

use crate::family::recipe::{FileChain, Recipe, print_command};
use crate::messages::text::shell_bytes;

/// rpm reads a header only inside a package file. These bytes make it one: a lead, and a signature
/// header with one entry that says nothing.
const PRINT_LEAD: &str = r"printf '\355\253\356\333\003'; head -c 74 /dev/zero; printf '\005'; head -c 16 /dev/zero
  printf '\216\255\350\001\0\0\0\0\0\0\0\001\0\0\0\010\0\0\003\360\0\0\0\007\0\0\0\0\0\0\0\010'; head -c 8 /dev/zero";

impl Recipe for super::Rpm {
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let ([header], [_, signatures]) = (chain.steps, &chain.listed.links[..]) else {
            return None;
        };
        let (print_header, print_signatures) = (
            chain.print_blob(header.sha256)?,
            chain.print_blob(signatures.sha256)?,
        );
        let check_signature = chain.check_open_pgp(r#""$w/header.sig" "$w/header""#)?;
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
{print_signatures} >"$w/header.sig"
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
}
