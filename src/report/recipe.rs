//! A shell script that checks one file's chain with the system's own tools. No text from the bundle
//! stands in it but as one quoted word.

use std::collections::BTreeSet;

use super::facts;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::messages::text::{lossless, shell_bytes};
use crate::verify::bundle::{BlobKind, Bundle, Location};
use crate::verify::layout;
use crate::verify::verdict::{Archive, Chain, Effect, File, Index, Status, Verdict};

pub(super) struct Recipe<'a> {
    pub(super) verdict: &'a Verdict,
    pub(super) bundle: &'a Bundle,
    pub(super) chain: &'a Chain,
    pub(super) signature: Option<Digest>,
    pub(super) index: &'a Index,
    pub(super) archive: &'a Archive,
    pub(super) file: &'a File,
}

/// A command that prints a file of the bundle.
fn print(location: &Location) -> String {
    let path = location.path().as_os_str().as_encoded_bytes();
    let path = shell_bytes(&if path.starts_with(b"/") {
        path.to_vec()
    } else {
        [b"./", path].concat()
    });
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

/// The member's name in its exact bytes or, failing a member, each name that the package could have it under.
fn member_names(file: &File) -> Vec<Vec<u8>> {
    let mut names = layout::spellings(&file.path_bytes())
        .into_iter()
        .map(|path| path[1..].to_vec());
    match &file.member {
        Some(member) => {
            vec![
                names
                    .find(|name| lossless(name) == *member)
                    .unwrap_or_else(|| member.clone().into_bytes()),
            ]
        }
        None => names.collect(),
    }
}

impl Recipe<'_> {
    /// `None` if the bundle lacks a blob, or the file a hash.
    pub(super) fn script(&self) -> Option<String> {
        let blob = |digest: Digest| self.bundle.blobs().get(&digest).map(print);
        let keys = self
            .bundle
            .manifest
            .blobs
            .iter()
            .filter(|blob| blob.kind == BlobKind::Key);
        let keys: String = keys
            .filter_map(|key| Some(format!("{} >>\"$w/keys.gpg\"\n", blob(key.sha256)?)))
            .collect();
        // Where the policy approves none, the script still shows who signed.
        let any_approved = self.chain.signers.iter().any(|signer| signer.approved);
        let signers = self
            .chain
            .signers
            .iter()
            .filter(|signer| signer.approved || !any_approved);
        let signers: BTreeSet<&str> = signers
            .filter_map(|signer| signer.primary.as_deref())
            .collect();
        let signers =
            Some(Vec::from_iter(signers).join("|")).filter(|signers| !signers.is_empty())?;
        let verify = r#"gpgv --homedir "$w" --keyring "$w/keys.gpg" --status-fd 3"#;
        let metadata = match self.signature {
            None => format!(
                "{} >\"$w/InRelease\"\n{verify} --output \"$w/Release\" \"$w/InRelease\"",
                blob(self.chain.sha256)?
            ),
            Some(signature) => format!(
                "{} >\"$w/Release\"\n{} >\"$w/Release.gpg\"\n{verify} \"$w/Release.gpg\" \"$w/Release\"",
                blob(self.chain.sha256)?,
                blob(signature)?
            ),
        };
        let decompress = match Compression::split(&self.index.name).1 {
            Compression::None => "cat",
            Compression::Xz | Compression::Lzma => "xz -dc",
            Compression::Zstd => "zstd -dcq",
            Compression::Gzip => "gzip -dc",
            Compression::Bzip2 => "bzip2 -dc",
            Compression::Lz4 => "lz4 -dc",
        };
        let names = member_names(self.file);
        let part = if names.iter().all(|name| name.starts_with(b"DEBIAN/")) {
            "ctrl"
        } else {
            "fsys"
        };
        let word = |name: &Vec<u8>| {
            format!(
                "\"$w/root\"/{}",
                shell_bytes(name.strip_prefix(b"DEBIAN/").unwrap_or(name))
            )
        };
        // These tools see neither the policy nor the process, so they must not have the last word on a file that is not verified.
        let failure = self
            .verdict
            .findings
            .iter()
            .find(|finding| finding.effect == Effect::Fail && finding.files.is_empty());
        let objection = (self.file.status != Status::Verified || self.file.blocking)
            .then(|| format!("the file is {}", facts::state(self.file)));
        let end = match failure
            .map(|finding| format!("the bundle fails with {}", finding.code))
            .or(objection)
        {
            Some(why) => {
                format!(
                    "echo {}; exit 1",
                    shell_bytes(format!("Those checks pass, but {why}.").as_bytes())
                )
            }
            None => "echo 'The chain holds.'".to_owned(),
        };
        let package = &self.archive.package;
        Some(format!(
            r#"(
set -eu; w=$(mktemp -d); trap 'chmod -R u+w "$w"; rm -r "$w"' EXIT
listed() {{ grep -aiF -e "$(sha256sum <"$1" | cut -c-64)" -e "$(sha512sum <"$1" | cut -c-128)"; }}
# 1 and 2. One of these keys signed the metadata. Confirm the fingerprints with the publisher; KEYRING may name your own copy.
cat "${{KEYRING:-/dev/null}}" >"$w/keys.gpg"
{keys}{metadata} 3>"$w/status" || true
if grep BADSIG "$w/status"; then exit 1; fi
grep -E '^\[GNUPG:\] VALIDSIG .* ({signers})$' "$w/status"
# 3. The signed text lists the index.
{index} >"$w/Packages"
listed "$w/Packages" <"$w/Release"
# 4. The index lists the archive, which is this package.
{archive} >"$w/package.deb"
{decompress} <"$w/Packages" | listed "$w/package.deb"
dpkg-deb -W --showformat '${{Package}} ${{Version}} ${{Architecture}}\n' "$w/package.deb" | grep -xF -e {identity}
# 5. Its member has the hash that the observation has. Hold the observation's digest against your own copy.
mkdir "$w/root"; dpkg-deb --{part}-tarfile "$w/package.deb" | tar -x --no-same-owner -C "$w/root"
for member in {members}; do if [ -f "$member" ]; then break; fi; done; test ! -L "$member"
sha256sum <"$member" | grep {observed}
{observation} >"$w/observation.json"
grep -o -m1 {observed} "$w/observation.json"
sha256sum <"$w/observation.json" | grep {digest}
{end}
)"#,
            index = blob(self.index.sha256)?,
            archive = blob(self.archive.sha256)?,
            identity = shell_bytes(
                format!(
                    "{} {} {}",
                    package.name, package.version, package.architecture
                )
                .as_bytes()
            ),
            members = names.iter().map(word).collect::<Vec<_>>().join(" "),
            observed = self.file.sha256?,
            observation = print(self.bundle.observation_location()?),
            digest = self.verdict.observation.sha256,
        ))
    }
}
