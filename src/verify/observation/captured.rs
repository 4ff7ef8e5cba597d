//! Bytes of a package database that an observation carries, so that evidence can be retained on
//! another machine. In JSON they are compressed with zstd and written in Base64.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::encoding::compression::Compression;
use crate::resources::limits::{self, Capped};

/// The fastest level that still finds the repetitions in lists of files.
const ZSTD_LEVEL: i32 = 1;

/// A database has many packages that are never written down, and a replay reads none of these
/// bytes. So each form is kept until the other is asked for.
#[derive(Debug, Clone)]
pub(crate) enum Captured {
    Plain(Arc<[u8]>),
    Compressed(Arc<[u8]>),
}

impl Captured {
    pub(crate) fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::Plain(bytes) => Ok(Cow::Borrowed(bytes)),
            Self::Compressed(compressed) => {
                let mut bytes = Vec::new();
                let decoder = Compression::Zstd.decoder(&compressed[..])?;
                Capped::new(decoder, limits::METADATA).read_to_end(&mut bytes)?;
                Ok(Cow::Owned(bytes))
            }
        }
    }
}

impl Serialize for Captured {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = match self {
            Self::Compressed(compressed) => BASE64_STANDARD.encode(compressed),
            Self::Plain(bytes) => BASE64_STANDARD
                .encode(zstd::bulk::compress(bytes, ZSTD_LEVEL).map_err(ser::Error::custom)?),
        };
        serializer.serialize_str(&text)
    }
}

impl<'de> Deserialize<'de> for Captured {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let compressed = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        Ok(Self::Compressed(
            compressed.map_err(de::Error::custom)?.into(),
        ))
    }
}
