//! Building signed repositories, in each form that real ones have.

use std::path::Path;

use sequoia_openpgp::armor::Kind;
use sha2::Digest;

use super::{Deb, Key, armor, clearsign, compress, write};

#[derive(Clone)]
pub(crate) struct Repository {
    pub(crate) debs: Vec<Deb>,
    pub(crate) keys: Vec<Key>,
    /// The fields of the Release text before its hashes.
    pub(crate) fields: String,
    /// Where the metadata lies, and the index below that.
    pub(crate) folder: &'static str,
    pub(crate) index: &'static str,
    /// Compression suffixes of the index.
    pub(crate) listed: Vec<&'static str>,
    pub(crate) served: Vec<&'static str>,
    /// Hash fields of the Release text, and of the index.
    pub(crate) hashes: [Vec<&'static str>; 2],
    pub(crate) detached: bool,
    /// Applied before hashing or signing.
    pub(crate) edit_index: fn(String) -> String,
    pub(crate) edit_release: fn(String) -> String,
}

fn hash(field: &str, bytes: &[u8]) -> String {
    match field {
        "SHA256" => super::sha256(bytes),
        "SHA512" => hex::encode(sha2::Sha512::digest(bytes)),
        "SHA1" => hex::encode(sha1::Sha1::digest(bytes)),
        _ => hex::encode(md5::Md5::digest(bytes)),
    }
}

impl Repository {
    pub(crate) fn new(key: &Key, debs: &[Deb]) -> Self {
        Self {
            debs: debs.to_vec(),
            keys: vec![key.clone()],
            fields: "Origin: Example\nSuite: stable\nCodename: one\nDate: Sat, 01 Jun 2024 00:00:00 UTC\nArchitectures: amd64\nComponents: main\n".into(),
            folder: "dists/stable",
            index: "main/binary-amd64/Packages",
            listed: vec!["", ".gz"],
            served: vec!["", ".gz"],
            hashes: [vec!["SHA256"], vec!["SHA256"]],
            detached: false,
            edit_index: |index| index,
            edit_release: |release| release,
        }
    }

    /// Sets a field of the Release text; an empty value removes it.
    pub(crate) fn field(mut self, name: &str, value: &str) -> Self {
        self.fields = self
            .fields
            .lines()
            .filter(|line| !line.starts_with(&format!("{name}:")))
            .map(|line| format!("{line}\n"))
            .collect();
        if !value.is_empty() {
            self.fields += &format!("{name}: {value}\n");
        }
        self
    }

    pub(crate) fn pool_name(&self, position: usize) -> String {
        format!("pool/{position}/{}.deb", self.debs[position].name)
    }

    pub(crate) fn index_text(&self) -> String {
        let stanza = |(position, deb): (usize, &Deb)| {
            let bytes = deb.bytes();
            let hashes: String = self.hashes[1]
                .iter()
                .map(|field| format!("{field}: {}\n", hash(field, &bytes)))
                .collect();
            format!(
                "{}Filename: {}\nSize: {}\n{hashes}\n",
                deb.control(),
                self.pool_name(position),
                bytes.len()
            )
        };
        (self.edit_index)(self.debs.iter().enumerate().map(stanza).collect())
    }

    pub(crate) fn release_text(&self) -> String {
        let (index, mut text) = (self.index_text(), self.fields.clone());
        for field in &self.hashes[0] {
            text += &format!("{field}:\n");
            for suffix in &self.listed {
                let bytes = compress(suffix, index.as_bytes());
                text += &format!(
                    " {} {:>8} {}{suffix}\n",
                    hash(field, &bytes),
                    bytes.len(),
                    self.index
                );
            }
        }
        (self.edit_release)(text)
    }

    pub(crate) fn in_release(&self) -> String {
        let text = self.release_text();
        clearsign(
            &text,
            &self
                .keys
                .iter()
                .map(|key| key.sign_clear(&text))
                .collect::<Vec<_>>(),
        )
    }

    /// Writes the tree afresh, with the signers' public keys in it.
    pub(crate) fn publish(&self, top: &Path) {
        let _ = std::fs::remove_dir_all(top);
        let folder = top.join(self.folder);
        for (position, deb) in self.debs.iter().enumerate() {
            write(top.join(self.pool_name(position)), deb.bytes());
        }
        let index = self.index_text();
        for suffix in &self.served {
            write(
                folder.join(format!("{}{suffix}", self.index)),
                compress(suffix, index.as_bytes()),
            );
        }
        if self.detached {
            let text = self.release_text();
            let signatures: Vec<_> = self
                .keys
                .iter()
                .map(|key| key.sign(text.as_bytes()))
                .collect();
            write(
                folder.join("Release.gpg"),
                armor(Kind::Signature, &signatures),
            );
            write(folder.join("Release"), text);
        } else {
            write(folder.join("InRelease"), self.in_release());
        }
        write(
            top.join("keys.gpg"),
            self.keys.iter().flat_map(Key::binary).collect::<Vec<u8>>(),
        );
    }
}
