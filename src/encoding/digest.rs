//! SHA-256, the one name under which bytes are known.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::encoding::hasher::Sha256;
use crate::messages::error::Error;

/// The size of reads when bytes are only passed through.
pub(crate) const CHUNK: usize = 128 << 10;

/// Reads to the end. Most files are small, so each thread keeps one buffer for them all.
pub(crate) fn in_chunks(
    mut reader: impl Read,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut buffer = SPARE.take();
    buffer.resize(CHUNK, 0);
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => take(&buffer[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    SPARE.set(buffer);
    Ok(())
}

/// A SHA-256 digest. It prints as lower-case hex, and parses with or without `sha256:`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Sha256::new().and(bytes).finish()
    }

    /// Of the regular file at this path, which must not be a link.
    #[cfg(feature = "cli")]
    pub(crate) fn of_file(path: &std::path::Path) -> io::Result<Self> {
        let (digest, _size) = Self::of_reader(crate::resources::disk::open_unlinked(path)?)?;
        Ok(digest)
    }

    /// Reads to the end; gives the digest and the length.
    pub(crate) fn of_reader(reader: impl Read) -> io::Result<(Self, u64)> {
        Self::of_copy(reader, io::sink())
    }

    /// Copies to the end; gives the digest and the length of exactly what was written.
    pub(crate) fn of_copy(
        mut reader: impl Read,
        mut writer: impl Write,
    ) -> io::Result<(Self, u64)> {
        let (mut hasher, mut size) = (Sha256::new(), 0);
        in_chunks(&mut reader, |chunk| {
            hasher.update(chunk);
            size += chunk.len() as u64;
            writer.write_all(chunk)
        })?;
        Ok((hasher.finish(), size))
    }

    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub(crate) fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Only the canonical spelling, as a blob's name has it.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        name.parse()
            .ok()
            .filter(|digest: &Self| digest.to_string() == name)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{self}")
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let digits = match text.trim().split_once(':') {
            Some((algorithm, digits)) if algorithm.trim().eq_ignore_ascii_case("sha256") => {
                digits.trim()
            }
            _ => text.trim(),
        };
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
            Error::new(
                format!(
                    "\"{}\" is not a SHA-256 digest",
                    crate::messages::text::shortened(text, 80)
                ),
                "Give 64 hexadecimal digits, with or without \"sha256:\".",
            )
        })?;
        Ok(Self(bytes))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(|error: Error| {
                de::Error::custom(format!("{} of 64 hexadecimal digits", error.cause()))
            })
    }
}
