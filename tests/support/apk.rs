//! APK packages, indexes and the bare keys that sign them.

use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rsa::pkcs8::EncodePublicKey;
use rsa::{BigUint, RsaPublicKey};
use sequoia_openpgp::crypto::{Signer, mpi};
use sequoia_openpgp::packet::key::{Key4, PrimaryRole, SecretParts};
use sequoia_openpgp::types::HashAlgorithm;
use sha2::Digest as _;

use super::{compress, sha256, write};

const KEY_BYTES: usize = 256;

pub(crate) struct BareKey(sequoia_openpgp::packet::Key<SecretParts, PrimaryRole>);

impl BareKey {
    /// Making a key is slow, so all tests share two.
    pub(crate) fn pair() -> &'static [Self; 2] {
        static KEYS: LazyLock<[BareKey; 2]> = LazyLock::new(|| {
            [(); 2].map(|()| BareKey(Key4::generate_rsa(8 * KEY_BYTES).unwrap().into()))
        });
        &KEYS
    }

    fn der(&self) -> Vec<u8> {
        let mpi::PublicKey::RSA { e, n } = self.0.mpis() else {
            unreachable!()
        };
        let [n, e] = [n, e].map(|number| BigUint::from_bytes_be(number.value()));
        RsaPublicKey::new(n, e)
            .unwrap()
            .to_public_key_der()
            .unwrap()
            .into_vec()
    }

    pub(crate) fn pem(&self) -> String {
        let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("PUBLIC KEY", self.der()), style)
    }

    pub(crate) fn fingerprint(&self) -> String {
        format!("sha256:{}", sha256(self.der()))
    }

    /// The stream that stands before `signed`. `scheme` is `RSA` or `RSA256`.
    pub(crate) fn signature_stream(&self, scheme: &str, signed: &[u8]) -> Vec<u8> {
        let (hash, digest) = match scheme {
            "RSA" => (HashAlgorithm::SHA1, sha1::Sha1::digest(signed).to_vec()),
            _ => (HashAlgorithm::SHA256, sha2::Sha256::digest(signed).to_vec()),
        };
        let signature = self
            .0
            .clone()
            .into_keypair()
            .unwrap()
            .sign(hash, &digest)
            .unwrap();
        let mpi::Signature::RSA { s } = signature else {
            unreachable!()
        };
        let bytes = s.value_padded(KEY_BYTES).unwrap();
        stream(&[(&format!(".SIGN.{scheme}.example.rsa.pub"), &bytes)])
    }
}

/// A gzip stream of a tar without its end.
fn stream(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, name, *bytes).unwrap();
    }
    compress(".gz", tar.get_ref())
}

#[derive(Clone)]
pub(crate) struct Apk {
    name: String,
    version: String,
    /// In `.PKGINFO`. The index and the database always say `x86_64`.
    pub(crate) architecture: &'static str,
    /// The day of the build.
    pub(crate) built: &'static str,
    files: Vec<(String, String)>,
}

impl Apk {
    pub(crate) fn new(name: &str, version: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            architecture: "x86_64",
            built: "2026-01-01",
            files: Vec::new(),
        }
    }

    pub(crate) fn file(mut self, path: &str, bytes: &str) -> Self {
        self.files.push((path[1..].to_owned(), bytes.to_owned()));
        self
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}-{}.apk", self.name, self.version)
    }

    pub(crate) fn data(&self) -> Vec<u8> {
        let members = self
            .files
            .iter()
            .map(|(name, bytes)| (name.as_str(), bytes.as_bytes()));
        stream(&members.chain([(".dummy", &b""[..])]).collect::<Vec<_>>())
    }

    pub(crate) fn control(&self) -> Vec<u8> {
        let Self {
            name,
            version,
            architecture,
            ..
        } = self;
        let info = format!(
            "pkgname = {name}\npkgver = {version}\narch = {architecture}\ndatahash = {}\n",
            sha256(self.data())
        );
        stream(&[(".PKGINFO", info.as_bytes())])
    }

    pub(crate) fn unsigned(&self) -> Vec<u8> {
        [self.control(), self.data()].concat()
    }

    pub(crate) fn signed(&self, key: &BareKey) -> Vec<u8> {
        [
            key.signature_stream("RSA", &self.control()),
            self.unsigned(),
        ]
        .concat()
    }

    fn index_record(&self) -> String {
        let built = format!("{}T00:00:00Z", self.built)
            .parse::<jiff::Timestamp>()
            .unwrap();
        format!(
            "C:Q1{}\nP:{}\nV:{}\nA:x86_64\nS:1000\nt:{}\n",
            BASE64_STANDARD.encode(sha1::Sha1::digest(self.control())),
            self.name,
            self.version,
            built.as_second()
        )
    }

    /// Adds its files to a root, and its record to the database there.
    pub(crate) fn install(&self, root: &Path) {
        let database = root.join("lib/apk/db/installed");
        let mut text =
            std::fs::read_to_string(&database).unwrap_or_default() + &self.index_record();
        for (path, bytes) in &self.files {
            write(root.join(path), bytes);
            let (folder, name) = path.rsplit_once('/').unwrap();
            text += &format!("F:{folder}\nR:{name}\n");
        }
        write(database, text + "\n");
    }
}

pub(crate) fn apk_index(packages: &[&Apk], key: &BareKey) -> Vec<u8> {
    let list: String = packages
        .iter()
        .map(|package| package.index_record() + "\n")
        .collect();
    let signed = stream(&[("DESCRIPTION", b"example"), ("APKINDEX", list.as_bytes())]);
    [key.signature_stream("RSA256", &signed), signed].concat()
}
