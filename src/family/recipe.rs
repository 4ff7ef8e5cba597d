//! What reports ask of a family, so that other people's tools can take up a verdict.

use std::collections::BTreeSet;

use crate::encoding::digest::Digest;
use crate::messages::text::{lossless, shell_bytes};
use crate::retain::Found;
use crate::verify::bundle::{self, BlobKind, Bundle, Location};
use crate::verify::layout;
use crate::verify::trust::{Fingerprint, Keyring};
use crate::verify::verdict::{Chain, File, Lock, Package, Step};

pub(crate) trait Recipe {
    /// Lines for `sh` that repeat a file's chain with the system's own tools, from the signature
    /// to the member's hash. `None` if the bundle lacks something that they need.
    ///
    /// They run under `set -eu`, and may use the empty folder `$w`. Text that comes from the
    /// bundle must stand in them only as one quoted word.
    fn commands(&self, chain: &FileChain<'_>) -> Option<String>;

    /// The name under which Syft knows this family's package records. With it, Syft reads a
    /// package's source from a bill of materials.
    fn syft_metadata_type(&self) -> Option<&'static str> {
        None
    }

    /// A package URL's `upstream`, by which scanners find the advisories of the package's source.
    /// The source is given by its name and version.
    fn upstream(&self, package: &Package, source: (&str, &str)) -> Option<String> {
        match source {
            (name, version) if version != package.version => Some(format!("{name}@{version}")),
            (name, _) => (name != package.name).then(|| name.to_owned()),
        }
    }
}

/// One file, and the evidence that leads to it.
pub(crate) struct FileChain<'a> {
    pub(crate) bundle: &'a Bundle,
    /// The lock at which the chain begins, if it begins at one.
    pub(crate) lock: Option<&'a Lock>,
    /// The chain as the manifest lists it.
    pub(crate) listed: &'a bundle::Chain,
    /// The same chain as the verdict judges it.
    pub(crate) judged: &'a Chain,
    /// The steps from the signed one to the one that describes the file's package.
    pub(crate) steps: &'a [&'a Step],
    pub(crate) file: &'a File,
}

impl FileChain<'_> {
    /// A command that prints a blob. `None` if the bundle lacks it.
    pub(crate) fn print_blob(&self, digest: Digest) -> Option<String> {
        self.bundle.blobs().get(&digest).map(print_command)
    }

    /// Lines that succeed if one of the chain's OpenPGP keys signed. `arguments` are gpgv's last ones.
    pub(crate) fn check_open_pgp(&self, arguments: &str) -> Option<String> {
        let add_keys: String = (self.key_blobs())
            // gpgv reads no further in a keyring than to the first key that it does not know.
            .filter(|(_, keys)| keys.primaries().all(Fingerprint::is_version_4))
            .map(|(print, _)| format!("{print} >>\"$w/keys.gpg\"\n"))
            .collect();
        let fingerprints = Vec::from_iter(self.signing_keys()).join("|");
        (!fingerprints.is_empty()).then(|| format!(
            r#"# 1 and 2. One of these keys signed the metadata.
# Confirm the fingerprints with the publisher; KEYRING may name your own copy.
cat "${{KEYRING:-/dev/null}}" >"$w/keys.gpg"
{add_keys}gpgv --homedir "$w" --keyring "$w/keys.gpg" --status-fd 3 {arguments} 3>"$w/status" || true
if grep BADSIG "$w/status"; then exit 1; fi
grep -E '^\[GNUPG:\] VALIDSIG .* ({fingerprints})$' "$w/status"
"#
        ))
    }

    /// The fingerprints of the approved signers. Where the policy approves none, they are those of
    /// all signers, so that the commands still show who signed.
    pub(crate) fn signing_keys(&self) -> BTreeSet<&str> {
        let signers = self.judged.signers.iter();
        let any_approved = signers.clone().any(|signer| signer.approved);
        signers
            .filter(|signer| signer.approved || !any_approved)
            .filter_map(|signer| signer.primary.as_deref())
            .collect()
    }

    /// For each blob of keys, the command that prints it and the keys in it.
    pub(crate) fn key_blobs(&self) -> impl Iterator<Item = (String, Keyring)> {
        let blobs = self.bundle.manifest.blobs.iter();
        blobs
            .filter(|blob| blob.kind == BlobKind::Key)
            .filter_map(|blob| {
                let location = self.bundle.blobs().get(&blob.sha256)?;
                let mut keys = Keyring::default();
                keys.add(&Found::Stored(blob.sha256, location.clone()).read().ok()?)
                    .ok()?;
                Some((print_command(location), keys))
            })
    }

    /// The member's name in its exact bytes. For a file that was compared with no member, this gives
    /// each name under which the package could ship it.
    pub(crate) fn member_names(&self) -> Vec<Vec<u8>> {
        let spellings = layout::spellings(&self.file.path_bytes());
        let mut names = spellings.iter().map(|path| layout::relative(path));
        let Some(member) = &self.file.member else {
            return names.collect();
        };
        // The verdict escapes the bytes of a name that are not UTF-8. The file's path still has them.
        let exact = names.find(|name| lossless(name) == *member);
        vec![exact.unwrap_or_else(|| member.clone().into_bytes())]
    }

    /// Lines that hold the first of these names below `$w/root` against the observed hash.
    pub(crate) fn check_unpacked(&self, names: &[Vec<u8>]) -> Option<String> {
        let unpacked = |name: &Vec<u8>| format!("\"$w/root\"/{}", shell_bytes(name));
        let candidates = Vec::from_iter(names.iter().map(unpacked)).join(" ");
        Some(format!(
            r#"for member in {candidates}; do if [ -f "$member" ]; then break; fi; done; test ! -L "$member"
sha256sum <"$member" | grep {}
"#,
            self.file.sha256?
        ))
    }

    /// Lines that leave the archive in `$w/archive`, and find its hash in the lock. Locks write
    /// that in hexadecimal digits or in Base64.
    pub(crate) fn check_locked_archive(&self) -> Option<String> {
        let print_archive = self.print_blob(self.steps.last()?.sha256)?;
        let lock = shell_bytes(self.lock?.file.as_bytes());
        Some(format!(
            r#"# 1 and 2. The lock has the archive's hash. LOCK may name your own copy of the lock.
lock=${{LOCK:-{lock}}}
{print_archive} >"$w/archive"
sha256=$(sha256sum <"$w/archive" | cut -c-64); sha512=$(sha512sum <"$w/archive" | cut -c-128)
base64=$(echo "$sha512" | tr a-f A-F | basenc --base16 -d | base64 -w0)
grep -aoF -m1 -e "$sha256" -e "$sha512" -e "$base64" <"$lock"
"#
        ))
    }
}

/// A command that prints one of a bundle's files, wherever and however that is stored.
pub(crate) fn print_command(location: &Location) -> String {
    let path = location.path().as_os_str().as_encoded_bytes();
    // A relative path could otherwise be taken for an option.
    let prefix: &[u8] = if path.starts_with(b"/") { b"" } else { b"./" };
    let path = shell_bytes(&[prefix, path].concat());
    let stored = match location.member() {
        Some(member) => format!("tar --force-local -xOf {path} -- {}", shell_bytes(member)),
        None => format!("cat {path}"),
    };
    if location.is_compressed() {
        stored + " | zstd -dcq"
    } else {
        stored
    }
}
