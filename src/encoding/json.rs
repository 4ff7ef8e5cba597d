//! Reading and writing the versioned JSON documents.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits::{self, Limit};

/// The version of every JSON format that this release writes.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// What a reader must check before it believes that it understands a document.
#[derive(Deserialize)]
struct Preamble {
    format_version: u64,
    #[serde(default, deserialize_with = "list")]
    requires: Vec<String>,
}

/// Parses a document, unless it has a version or needs a feature that is not among `features`.
pub(crate) fn read<T: DeserializeOwned>(bytes: &[u8], what: &str, features: &[&str]) -> Result<T> {
    let bytes = &saved_text::decode(bytes)[..];
    let malformed = |error: serde_json::Error| {
        Error::new(
            format!(
                "not a valid {what}: {}",
                text::shortened(&error.to_string(), 300)
            ),
            "The file is damaged or of another kind; get it again from whoever made it.",
        )
    };
    check_shape(bytes)?;
    let preamble: Preamble = serde_json::from_slice(bytes).map_err(malformed)?;
    if preamble.format_version != u64::from(FORMAT_VERSION) {
        return Err(Error::unsupported(format!(
            "the {what} has format version {}, and this release reads version {FORMAT_VERSION}",
            preamble.format_version
        )));
    }
    if let Some(feature) = preamble
        .requires
        .iter()
        .find(|feature| !features.contains(&feature.as_str()))
    {
        return Err(Error::unsupported(format!(
            "the {what} requires the feature \"{}\", which this release cannot judge",
            text::shortened(feature, 80)
        )));
    }
    serde_json::from_slice(bytes).map_err(malformed)
}

/// Bounds what parsing can allocate, before it starts.
pub(crate) fn check_shape(bytes: &[u8]) -> Result<()> {
    let (mut values, mut depth, mut rest) = (0_u64, 0_u64, bytes);
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => loop {
                let (_, mark) =
                    rest.split_at(memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len()));
                let is_escape = mark.starts_with(b"\\");
                rest = mark.get(1 + usize::from(is_escape)..).unwrap_or_default();
                if !is_escape {
                    break;
                }
            },
            b',' => values += 1,
            b'[' | b'{' => {
                values += 1;
                depth += 1;
                limits::JSON_DEPTH.check(depth)?;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    limits::JSON_VALUES.check(values)
}

fn failed(error: serde_json::Error) -> Error {
    Error::new(
        format!("cannot encode JSON: {error}"),
        "Report this as a bug.",
    )
}

/// RFC 8785.
#[cfg(feature = "cli")]
pub(crate) fn canonical(document: &impl Serialize) -> Result<Vec<u8>> {
    serde_json_canonicalizer::to_vec(document).map_err(failed)
}

/// Indented while a person might read it, compact beyond that.
pub(crate) fn write(document: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(document).map_err(failed)?;
    if bytes.len() < 1 << 20 {
        bytes = serde_json::to_vec_pretty(document).map_err(failed)?;
    }
    bytes.push(b'\n');
    Ok(bytes)
}

pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(Bounded(limits::LIST, PhantomData))
}

pub(crate) fn optional_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    list(deserializer).map(Some)
}

pub(crate) fn files<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(Bounded(limits::FILES, PhantomData))
}

pub(crate) fn map<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    struct Pairs;
    impl<'de> Visitor<'de> for Pairs {
        type Value = BTreeMap<String, String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object of strings")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let mut pairs = BTreeMap::new();
            while let Some((key, value)) = entries.next_entry()? {
                pairs.insert(key, value);
                limits::LIST
                    .check(pairs.len())
                    .map_err(|_| de::Error::custom(limits::LIST))?;
            }
            Ok(pairs)
        }
    }
    deserializer.deserialize_map(Pairs)
}

/// A short string. Names are repeated for each file in a verdict, so a long one would multiply.
pub(crate) fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = String::deserialize(deserializer)?;
    limits::NAME
        .check(name.len())
        .map_err(|_| de::Error::custom(limits::NAME))?;
    Ok(name)
}

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}

struct Bounded<T>(Limit, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            items.push(item);
            self.0
                .check(items.len())
                .map_err(|_| de::Error::custom(self.0))?;
        }
        Ok(items)
    }
}
