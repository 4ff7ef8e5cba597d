//! A path of the subject's, which is bytes on any machine that reads it.

use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::messages::text;
use crate::resources::limits;

/// In JSON, a string; or `{"hex": "..."}` when the bytes are not UTF-8.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SubjectPath(pub(crate) Vec<u8>);

impl SubjectPath {
    /// The bytes in hex, when the displayed form does not give them back.
    pub(crate) fn hex(&self) -> Option<String> {
        str::from_utf8(&self.0)
            .is_err()
            .then(|| hex::encode(&self.0))
    }
}

/// The rest of `path` below the folder `prefix`, with its leading slash.
pub(crate) fn below<'a>(path: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    path.strip_prefix(prefix.strip_suffix(b"/").unwrap_or(prefix))
        .filter(|rest| rest.starts_with(b"/"))
}

/// The folder, with its final slash, and the name in it.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

impl From<&[u8]> for SubjectPath {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl fmt::Display for SubjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::lossless(&self.0))
    }
}

impl fmt::Debug for SubjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

impl Serialize for SubjectPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(path) = str::from_utf8(&self.0) {
            return serializer.serialize_str(path);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("hex", &hex::encode(&self.0))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for SubjectPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = deserializer.deserialize_any(PathBytes)?;
        limits::PATH
            .check(bytes.len())
            .map_err(|_| de::Error::custom(limits::PATH))?;
        Ok(Self(bytes))
    }
}

struct PathBytes;

impl<'de> Visitor<'de> for PathBytes {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path as a string or as {\"hex\": \"...\"}")
    }

    fn visit_str<E: de::Error>(self, path: &str) -> Result<Vec<u8>, E> {
        Ok(path.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<u8>, A::Error> {
        match map.next_entry::<String, String>()? {
            Some((key, digits)) if key == "hex" => hex::decode(digits).map_err(de::Error::custom),
            _ => Err(de::Error::missing_field("hex")),
        }
    }
}
