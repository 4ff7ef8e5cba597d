//! RPM packages and repositories, built byte by byte.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sequoia_openpgp::packet::Signature;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::{Packet, armor as ascii};
use sha2::Digest as _;

use super::{Key, armor, compress, sha256, write};

const MAGIC: [u8; 8] = [0x8e, 0xad, 0xe8, 1, 0, 0, 0, 0];
const REGION: u32 = 63;

#[derive(Clone)]
pub(crate) enum Value {
    Text(String),
    Texts(Vec<String>),
    Characters(Vec<u8>),
    Shorts(Vec<u16>),
    Numbers(Vec<u32>),
    Bytes(Vec<u8>),
}

#[derive(Clone)]
struct File {
    path: String,
    /// A link's target.
    bytes: String,
    mode: u16,
    flags: u32,
    verified: u32,
}

#[derive(Clone)]
pub(crate) struct Rpm {
    name: String,
    version: String,
    pub(crate) architecture: &'static str,
    pub(crate) build_time: u32,
    /// 1 for MD5, 8 for SHA-256 and 10 for SHA-512.
    pub(crate) algorithm: u32,
    files: Vec<File>,
    /// The signatures, and what rpm adds when it installs.
    pub(crate) unsigned: Vec<(u32, Value)>,
}

/// The entries and the data of a header.
#[derive(Default)]
struct Table(Vec<u8>, Vec<u8>);

fn entry(numbers: [u32; 4]) -> Vec<u8> {
    numbers.map(u32::to_be_bytes).concat()
}

impl Table {
    fn add(&mut self, tag: u32, value: &Value) {
        let zero_ended = |texts: &[String]| {
            texts
                .iter()
                .flat_map(|text| text.bytes().chain([0]))
                .collect()
        };
        let (kind, width, count, bytes): (u32, usize, usize, Vec<u8>) = match value {
            Value::Characters(all) => (1, 1, all.len(), all.clone()),
            Value::Shorts(all) => (
                3,
                2,
                all.len(),
                all.iter().flat_map(|one| one.to_be_bytes()).collect(),
            ),
            Value::Numbers(all) => (
                4,
                4,
                all.len(),
                all.iter().flat_map(|one| one.to_be_bytes()).collect(),
            ),
            Value::Text(text) => (6, 1, 1, zero_ended(std::slice::from_ref(text))),
            Value::Bytes(all) => (7, 1, all.len(), all.clone()),
            Value::Texts(all) => (8, 1, all.len(), zero_ended(all)),
        };
        self.1.resize(self.1.len().next_multiple_of(width), 0);
        self.0
            .extend(entry([tag, kind, self.1.len() as u32, count as u32]));
        self.1.extend(bytes);
    }

    fn with(mut self, values: &[(u32, Value)]) -> Self {
        values.iter().for_each(|(tag, value)| self.add(*tag, value));
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let sizes = [self.0.len() / 16, self.1.len()].map(|size| (size as u32).to_be_bytes());
        [sizes.as_flattened(), &self.0, &self.1].concat()
    }
}

fn packet(signature: &Signature) -> Vec<u8> {
    Packet::from(signature.clone()).to_vec().unwrap()
}

impl Rpm {
    /// `version` is `[EPOCH:]VERSION-RELEASE`.
    pub(crate) fn new(name: &str, version: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            architecture: "x86_64",
            build_time: 1_700_000_000,
            algorithm: 8,
            files: Vec::new(),
            unsigned: Vec::new(),
        }
    }

    fn with(mut self, path: &str, bytes: &str, mode: u16, flags: u32, verified: u32) -> Self {
        self.files.push(File {
            path: path.to_owned(),
            bytes: bytes.to_owned(),
            mode,
            flags,
            verified,
        });
        self
    }

    pub(crate) fn file(self, path: &str, bytes: &str) -> Self {
        self.with(path, bytes, 0o100_644, 0, u32::MAX)
    }

    pub(crate) fn configuration(self, path: &str, bytes: &str) -> Self {
        self.with(path, bytes, 0o100_644, 1, u32::MAX)
    }

    pub(crate) fn ghost(self, path: &str) -> Self {
        self.with(path, "", 0o100_644, 64, u32::MAX)
    }

    /// With `%verify(not filedigest)`.
    pub(crate) fn changeable(self, path: &str, bytes: &str) -> Self {
        self.with(path, bytes, 0o100_644, 0, !1)
    }

    pub(crate) fn link(self, path: &str, target: &str) -> Self {
        self.with(path, target, 0o120_777, 0, u32::MAX)
    }

    pub(crate) fn noting(mut self, tag: u32, value: Value) -> Self {
        self.unsigned.push((tag, value));
        self
    }

    pub(crate) fn signed(self, key: &Key) -> Self {
        let signature = key.sign(&self.header());
        self.with_signature(&signature)
    }

    pub(crate) fn with_signature(self, signature: &Signature) -> Self {
        self.noting(268, Value::Bytes(packet(signature)))
    }

    /// In the list that format 6 brought.
    pub(crate) fn signed_by_all(self, keys: &[&Key]) -> Self {
        let signatures = Vec::from_iter(keys.iter().map(|key| key.sign(&self.header())));
        self.with_signatures(&signatures)
    }

    pub(crate) fn with_signatures(self, signatures: &[Signature]) -> Self {
        let encode = |signature| BASE64_STANDARD.encode(packet(signature));
        self.noting(278, Value::Texts(signatures.iter().map(encode).collect()))
    }

    fn parts(&self) -> (u32, &str, &str) {
        let (epoch, rest) = self.version.split_once(':').unwrap_or(("0", &self.version));
        let (version, release) = rest.split_once('-').unwrap();
        (epoch.parse().unwrap(), version, release)
    }

    fn signed_table(&self) -> Table {
        let (epoch, version, release) = self.parts();
        let text = |text: &str| Value::Text(text.to_owned());
        let texts =
            |of: &dyn Fn(&File) -> String| Value::Texts(self.files.iter().map(of).collect());
        let numbers = |of: fn(&File) -> u32| Value::Numbers(self.files.iter().map(of).collect());
        let is_link = |file: &File| file.mode == 0o120_777;
        let digest = |file: &File| match self.algorithm {
            _ if is_link(file) || file.flags == 64 => String::new(),
            1 => hex::encode(md5::Md5::digest(&file.bytes)),
            8 => sha256(&file.bytes),
            _ => hex::encode(sha2::Sha512::digest(&file.bytes)),
        };
        let name_at = |file: &File| file.path.rfind('/').unwrap() + 1;
        let mut values = vec![
            (1000, text(&self.name)),
            (1001, text(version)),
            (1002, text(release)),
            (1003, Value::Numbers(vec![epoch])),
            (1006, Value::Numbers(vec![self.build_time])),
            (1011, text("Example Linux")),
            (1022, text(self.architecture)),
            (1028, numbers(|file| file.bytes.len() as u32)),
            (
                1030,
                Value::Shorts(self.files.iter().map(|file| file.mode).collect()),
            ),
            (1035, texts(&digest)),
            (
                1036,
                texts(&|file| {
                    if is_link(file) {
                        file.bytes.clone()
                    } else {
                        String::new()
                    }
                }),
            ),
            (1037, numbers(|file| file.flags)),
            (
                1044,
                text(&format!("{}-{version}-{release}.src.rpm", self.name)),
            ),
            (1045, numbers(|file| file.verified)),
            (1116, Value::Numbers((0..self.files.len() as u32).collect())),
            (1117, texts(&|file| file.path[name_at(file)..].to_owned())),
            (1118, texts(&|file| file.path[..name_at(file)].to_owned())),
        ];
        values.extend((self.algorithm != 1).then(|| (5011, Value::Numbers(vec![self.algorithm]))));
        let Table(entries, mut data) = Table::default().with(&values);
        let region = entry([REGION, 7, data.len() as u32, 16]);
        data.extend(entry([
            REGION,
            7,
            (entries.len() as u32 + 16).wrapping_neg(),
            16,
        ]));
        Table([region, entries].concat(), data)
    }

    /// The bytes that are signed.
    pub(crate) fn header(&self) -> Vec<u8> {
        [&MAGIC[..], &self.signed_table().bytes()].concat()
    }

    /// As the database stores it.
    pub(crate) fn row(&self) -> Vec<u8> {
        self.signed_table().with(&self.unsigned).bytes()
    }

    /// The package file, without a payload.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0xed, 0xab, 0xee, 0xdb, 3];
        bytes.resize(96, 0);
        bytes.extend([&MAGIC[..], &Table::default().with(&self.unsigned).bytes()].concat());
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        [bytes, self.header()].concat()
    }

    pub(crate) fn unpack(&self, root: &Path) {
        for file in self.files.iter().filter(|file| file.flags != 64) {
            let path = root.join(&file.path[1..]);
            write(&path, &file.bytes);
            if file.mode == 0o120_777 {
                std::fs::remove_file(&path).unwrap();
                symlink(&file.bytes, &path).unwrap();
            } else {
                std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
            }
        }
    }
}

/// Writes `repodata`, dated by this day. Without a key, `repomd.xml` is not signed.
pub(crate) fn rpm_repository(folder: &Path, packages: &[&Rpm], day: &str, key: Option<&Key>) {
    let describe = |package: &&Rpm| {
        let (epoch, version, release) = package.parts();
        format!(
            "<package type=\"rpm\">\n<name>{}</name><arch>{}</arch><version epoch=\"{epoch}\" \
             ver=\"{version}\" rel=\"{release}\"/><time file=\"1\" build=\"{}\"/></package>",
            package.name, package.architecture, package.build_time
        )
    };
    let packages: String = packages.iter().map(describe).collect();
    let primary = compress(".gz", format!("<metadata>{packages}</metadata>").as_bytes());
    let seconds = format!("{day}T00:00:00Z")
        .parse::<jiff::Timestamp>()
        .unwrap()
        .as_second();
    let repomd = format!(
        "<?xml version=\"1.0\"?>\n<repomd><data type=\"primary\"><checksum type=\"sha256\">{}</checksum>\
         <location href=\"repodata/primary.xml.gz\"/><timestamp>{seconds}</timestamp><size>{}</size></data></repomd>\n",
        sha256(&primary),
        primary.len()
    );
    let _ = std::fs::remove_dir_all(folder.join("repodata"));
    write(folder.join("repodata/primary.xml.gz"), primary);
    write(folder.join("repodata/repomd.xml"), &repomd);
    if let Some(key) = key {
        let signature = armor(ascii::Kind::Signature, &[key.sign(repomd.as_bytes())]);
        write(folder.join("repodata/repomd.xml.asc"), signature);
    }
}
