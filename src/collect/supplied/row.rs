//! One listed file, whatever the format that it came in.

use std::collections::BTreeMap;

use super::{is_hex, mistake};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::PackageId;

/// What collectors write where they have no value, in lower case and without punctuation.
/// The empty one stands for "-", "?", "***" and the like, and "n" for a database's "\N".
const PLACEHOLDERS: [&str; 18] = [
    "",
    "n",
    "na",
    "nan",
    "nil",
    "null",
    "none",
    "false",
    "undefined",
    "unknown",
    "unavailable",
    "unhashed",
    "nothashed",
    "unreadable",
    "missing",
    "skipped",
    "error",
    "sha256",
];

/// Digests that a list may hold without naming their algorithm, by their number of hexadecimal
/// digits.
const OTHER_ALGORITHMS: [(usize, &str); 3] = [(40, "SHA-1"), (96, "SHA-384"), (128, "SHA-512")];

pub(super) struct Row {
    pub(super) path: Vec<u8>,
    pub(super) hash: Hash,
    pub(super) size: Option<u64>,
    /// As the list spells it.
    pub(super) package: Option<PackageId>,
}

/// What a row says of the file's bytes. Only a SHA-256 can be held against signed evidence.
pub(super) enum Hash {
    Sha256(Digest),
    Absent,
    /// The name of the algorithm.
    OtherAlgorithm(String),
    /// IMA could not vouch for its measurement.
    Violation,
}

/// A column or member that is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Path,
    Sha256,
    Size,
    Package,
    Version,
    Architecture,
    Distribution,
}

/// The values of a row with named columns or members.
#[derive(Default)]
pub(super) struct Fields(BTreeMap<Field, Vec<u8>>);

impl Row {
    pub(super) fn new(path: &[u8], hash: Hash) -> Self {
        Self {
            path: path.to_vec(),
            hash,
            size: None,
            package: None,
        }
    }
}

impl Hash {
    /// Reads a value that is meant to be a SHA-256.
    pub(super) fn parse(value: &[u8]) -> Result<Self> {
        let digits = value
            .rsplit(|byte| *byte == b':')
            .next()
            .unwrap_or(value)
            .trim_ascii();
        if is_placeholder(value) || is_zeros(digits) {
            return Ok(Self::Absent);
        }
        text::lossless(value).parse().map(Self::Sha256)
    }

    /// Reads a value whose algorithm only its length tells.
    pub(super) fn parse_any(value: &[u8]) -> Result<Self> {
        let digits = value.trim_ascii();
        match OTHER_ALGORITHMS
            .iter()
            .find(|(length, _)| digits.len() == *length && is_hex(digits))
        {
            Some((_, name)) => Ok(Self::OtherAlgorithm((*name).to_owned())),
            None => Self::parse(value),
        }
    }

    /// The SHA-256, or the reason why there is none.
    pub(super) fn sha256(&self) -> Result<Digest, String> {
        match self {
            Self::Sha256(digest) => Ok(*digest),
            Self::Absent => Err("the list gives no hash for it".to_owned()),
            Self::OtherAlgorithm(name) => {
                Err(format!("the list's digest for it is {name}, not SHA-256"))
            }
            Self::Violation => {
                Err("IMA logged a violation: it was open for writing while in use".to_owned())
            }
        }
    }
}

impl Field {
    /// "SHA-256" and " Path " name the same fields as "sha256" and "path".
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Some(match letters_and_digits(name).as_str() {
            "path" => Self::Path,
            "sha256" => Self::Sha256,
            "size" => Self::Size,
            "package" => Self::Package,
            "version" => Self::Version,
            "architecture" => Self::Architecture,
            "distribution" => Self::Distribution,
            _ => return None,
        })
    }
}

impl Fields {
    /// Pairs a row's values with the header's columns, of which `None` is one that is not read.
    pub(super) fn in_columns<'a>(
        columns: &[Option<Field>],
        values: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        let pairs = columns.iter().zip(values);
        Self(
            pairs
                .filter_map(|(field, value)| Some(((*field)?, value.trim_ascii().to_vec())))
                .collect(),
        )
    }

    pub(super) fn set(&mut self, field: Field, value: Vec<u8>) {
        self.0.insert(field, value);
    }

    pub(super) fn get(&self, field: Field) -> Option<&[u8]> {
        self.0.get(&field).map(Vec::as_slice)
    }

    fn word(&self, field: Field) -> Option<String> {
        self.get(field)
            .map(|value| text::lossless(value.trim_ascii()))
            .filter(|value| !value.is_empty())
    }

    pub(super) fn row(&self) -> Result<Row> {
        let path = self.get(Field::Path).unwrap_or_default().to_vec();
        let hash = Hash::parse(self.get(Field::Sha256).unwrap_or_default())?;
        let size = match self.size() {
            // A collector that could not read a file often has no size for it either, and writes
            // -1.
            Err(_) if matches!(hash, Hash::Absent) => None,
            size => size?,
        };
        Ok(Row {
            path,
            hash,
            size,
            package: self.package()?,
        })
    }

    fn size(&self) -> Result<Option<u64>> {
        let Some(size) = self.word(Field::Size) else {
            return Ok(None);
        };
        match size.parse() {
            Ok(size) => Ok(Some(size)),
            Err(_) if is_placeholder(size.as_bytes()) => Ok(None),
            Err(_) => Err(mistake(format!(
                "the size \"{}\" is not a number of bytes",
                text::shortened(&size, 80)
            ))),
        }
    }

    fn package(&self) -> Result<Option<PackageId>> {
        let (Some(name), Some(version)) = (self.word(Field::Package), self.word(Field::Version))
        else {
            return Ok(None);
        };
        if is_placeholder(version.as_bytes()) {
            return Ok(None);
        }
        let architecture = self.word(Field::Architecture).ok_or_else(|| {
            Error::new(
                "it names a package and a version, and no architecture",
                "Add the field architecture.",
            )
        })?;
        [&name, &version, &architecture]
            .iter()
            .try_for_each(|part| limits::NAME.check(part.len()))?;
        Ok(Some(PackageId {
            name,
            version,
            architecture,
        }))
    }
}

/// The ASCII letters and digits of a name, in lower case.
pub(super) fn letters_and_digits(name: &[u8]) -> String {
    name.iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect()
}

pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let word: String = text::lossless(value)
        .chars()
        .filter(|character| character.is_alphanumeric())
        .collect();
    PLACEHOLDERS.contains(&word.to_lowercase().as_str())
}

pub(super) fn is_zeros(digits: &[u8]) -> bool {
    !digits.is_empty() && digits.iter().all(|digit| *digit == b'0')
}
