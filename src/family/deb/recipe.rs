//! The commands that repeat a chain by hand, with `gpgv`, `sha256sum`, `dpkg-deb` and `tar`.

use crate::encoding::compression::Compression;
use crate::family::recipe::{FileChain, Recipe};
use crate::messages::text::shell_bytes;
use crate::verify::verdict::Step;

/// The folder under which a verdict names the members of the control archive.
const CONTROL_FOLDER: &[u8] = b"DEBIAN/";

/// `listed FILE` succeeds if its standard input has the file's SHA-256 or SHA-512.
const LISTED: &str = r#"listed() {
  grep -aiF -e "$(sha256sum <"$1" | cut -c-64)" -e "$(sha512sum <"$1" | cut -c-128)"
}
"#;

impl Recipe for super::Deb {
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let [_release, index, archive] = chain.steps else {
            return None;
        };
        let parts = [
            LISTED.to_owned(),
            check_signature(chain)?,
            check_index(chain, index)?,
            check_archive(chain, index, archive)?,
            check_member(chain)?,
        ];
        Some(parts.concat())
    }

    fn syft_metadata_type(&self) -> Option<&'static str> {
        Some("dpkg-db-entry")
    }
}

/// Leaves the signed text in `$w/Release`.
fn check_signature(chain: &FileChain<'_>) -> Option<String> {
    let listed = chain.listed.as_indexed()?;
    let print_metadata = chain.print_blob(listed.metadata)?;
    let (fetch, arguments) = match listed.signature {
        None => (
            format!(r#"{print_metadata} >"$w/InRelease""#),
            r#"--output "$w/Release" "$w/InRelease""#,
        ),
        Some(signature) => (
            format!(
                "{print_metadata} >\"$w/Release\"\n{} >\"$w/Release.gpg\"",
                chain.print_blob(signature)?
            ),
            r#""$w/Release.gpg" "$w/Release""#,
        ),
    };
    Some(format!("{fetch}\n{}", chain.check_open_pgp(arguments)?))
}

/// Leaves the index, still compressed, in `$w/Packages`.
fn check_index(chain: &FileChain<'_>, index: &Step) -> Option<String> {
    let print_index = chain.print_blob(index.sha256)?;
    Some(format!(
        r#"# 3. The signed text lists the index.
{print_index} >"$w/Packages"
listed "$w/Packages" <"$w/Release"
"#
    ))
}

/// Leaves the archive in `$w/package.deb`.
fn check_archive(chain: &FileChain<'_>, index: &Step, archive: &Step) -> Option<String> {
    let print_archive = chain.print_blob(archive.sha256)?;
    let indexes = chain.listed.as_indexed()?.indexes;
    let index = indexes
        .iter()
        .find(|listed| listed.sha256 == index.sha256)?;
    let decompress = match Compression::split(&index.name).1 {
        Compression::None => "cat",
        Compression::Xz | Compression::Lzma => "xz -dc",
        Compression::Zstd => "zstd -dcq",
        Compression::Gzip => "gzip -dc",
        Compression::Bzip2 => "bzip2 -dc",
        Compression::Lz4 => "lz4 -dc",
    };
    let identity = shell_bytes(archive.package.as_ref()?.identity().join(" ").as_bytes());
    Some(format!(
        r#"# 4. The index lists the archive, which is this package.
{print_archive} >"$w/package.deb"
{decompress} <"$w/Packages" | listed "$w/package.deb"
dpkg-deb -W --showformat '${{Package}} ${{Version}} ${{Architecture}}\n' "$w/package.deb" |
  grep -xF -e {identity}
"#
    ))
}

fn check_member(chain: &FileChain<'_>) -> Option<String> {
    let names = chain.member_names();
    let is_control_file = names.iter().all(|name| name.starts_with(CONTROL_FOLDER));
    let part = if is_control_file { "ctrl" } else { "fsys" };
    let in_part = |name: &Vec<u8>| name.strip_prefix(CONTROL_FOLDER).unwrap_or(name).to_vec();
    let check_unpacked = chain.check_unpacked(&Vec::from_iter(names.iter().map(in_part)))?;
    Some(format!(
        r#"# 5. Its member has the hash that was observed.
mkdir "$w/root"; dpkg-deb --{part}-tarfile "$w/package.deb" | tar -x --no-same-owner -C "$w/root"
{check_unpacked}"#
    ))
}
