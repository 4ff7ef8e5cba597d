//! The commands that repeat a chain by hand, with `gpgv`, `sha256sum`, `dpkg-deb` and `tar`.

use std::collections::BTreeSet;

use crate::encoding::compression::Compression;
use crate::family::recipe::{FileChain, Recipe};
use crate::messages::text::{lossless, shell_bytes};
use crate::verify::bundle::BlobKind;
use crate::verify::layout;
use crate::verify::verdict::{Chain, File, Step};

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
            check_member(chain.file)?,
        ];
        Some(parts.concat())
    }

    fn syft_metadata_type(&self) -> Option<&'static str> {
        Some("dpkg-db-entry")
    }
}

/// Leaves the signed text in `$w/Release`.
fn check_signature(chain: &FileChain<'_>) -> Option<String> {
    const GPGV: &str = r#"gpgv --homedir "$w" --keyring "$w/keys.gpg" --status-fd 3"#;
    let blobs = chain.bundle.manifest.blobs.iter();
    let add_keys: String = blobs
        .filter(|blob| blob.kind == BlobKind::Key)
        .filter_map(|key| chain.print_blob(key.sha256))
        .map(|print| format!("{print} >>\"$w/keys.gpg\"\n"))
        .collect();
    let listed = chain.listed.as_indexed()?;
    let print_metadata = chain.print_blob(listed.metadata)?;
    let verify = match listed.signature {
        None => format!(
            r#"{print_metadata} >"$w/InRelease"
{GPGV} --output "$w/Release" "$w/InRelease""#
        ),
        Some(signature) => format!(
            r#"{print_metadata} >"$w/Release"
{print_signature} >"$w/Release.gpg"
{GPGV} "$w/Release.gpg" "$w/Release""#,
            print_signature = chain.print_blob(signature)?
        ),
    };
    let fingerprints = fingerprint_pattern(chain.judged)?;
    Some(format!(
        r#"# 1 and 2. One of these keys signed the metadata.
# Confirm the fingerprints with the publisher; KEYRING may name your own copy.
cat "${{KEYRING:-/dev/null}}" >"$w/keys.gpg"
{add_keys}{verify} 3>"$w/status" || true
if grep BADSIG "$w/status"; then exit 1; fi
grep -E '^\[GNUPG:\] VALIDSIG .* ({fingerprints})$' "$w/status"
"#
    ))
}

/// "A|B" for the approved signers. Where the policy approves none, it is for all of them, so that
/// the commands still show who signed.
fn fingerprint_pattern(chain: &Chain) -> Option<String> {
    let any_approved = chain.signers.iter().any(|signer| signer.approved);
    let signers = chain
        .signers
        .iter()
        .filter(|signer| signer.approved || !any_approved);
    let fingerprints: BTreeSet<&str> = signers
        .filter_map(|signer| signer.primary.as_deref())
        .collect();
    (!fingerprints.is_empty()).then(|| Vec::from_iter(fingerprints).join("|"))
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

fn check_member(file: &File) -> Option<String> {
    let observed = file.sha256?;
    let names = member_names(file);
    let is_control_file = names.iter().all(|name| name.starts_with(CONTROL_FOLDER));
    let part = if is_control_file { "ctrl" } else { "fsys" };
    let unpacked = |name: &Vec<u8>| {
        let name = name.strip_prefix(CONTROL_FOLDER).unwrap_or(name);
        format!("\"$w/root\"/{}", shell_bytes(name))
    };
    let candidates = Vec::from_iter(names.iter().map(unpacked)).join(" ");
    Some(format!(
        r#"# 5. Its member has the hash that was observed.
mkdir "$w/root"; dpkg-deb --{part}-tarfile "$w/package.deb" | tar -x --no-same-owner -C "$w/root"
for member in {candidates}; do if [ -f "$member" ]; then break; fi; done; test ! -L "$member"
sha256sum <"$member" | grep {observed}
"#
    ))
}

/// The member's name in its exact bytes. For a file that was compared with no member, this gives
/// each name under which the package could ship it.
fn member_names(file: &File) -> Vec<Vec<u8>> {
    let spellings = layout::spellings(&file.path_bytes());
    let mut names = spellings.iter().map(|path| layout::relative(path));
    let Some(member) = &file.member else {
        return names.collect();
    };
    // The verdict escapes the bytes of a name that are not UTF-8. The file's path still has them.
    let exact = names.find(|name| lossless(name) == *member);
    vec![exact.unwrap_or_else(|| member.clone().into_bytes())]
}
