//! What reports ask of a family, so that other people's tools can take up a verdict.

use crate::encoding::digest::Digest;
use crate::messages::text::shell_bytes;
use crate::verify::bundle::{self, Bundle, Location};
use crate::verify::verdict::{Chain, File, Lock, Step};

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
