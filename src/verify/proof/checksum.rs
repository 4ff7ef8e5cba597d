//! Holding a stream against a signed size and signed hashes.

use std::io::{self, Read};

use md5::Md5;
use sha1::{Digest as _, Sha1};

use super::Fault;
use crate::encoding::digest::{Digest, in_chunks};
use crate::encoding::hasher::{Sha256, Sha512};

/// What a signed text says of one file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Checksums {
    pub(crate) size: u64,
    pub(crate) sha256: Option<Digest>,
    pub(crate) sha512: Option<Vec<u8>>,
    pub(crate) sha1: Option<Vec<u8>>,
    pub(crate) md5: Option<Vec<u8>>,
}

/// A reader that hashes what passes through it and stops just past the signed size.
pub(crate) struct Checking<'a, R> {
    reader: io::Take<R>,
    signed: &'a Checksums,
    size: u64,
    sha256: Sha256,
    sha512: Option<Sha512>,
    sha1: Option<Sha1>,
    md5: Option<Md5>,
}

impl Checksums {
    /// Of bytes that were checked once and are read again.
    pub(crate) fn exactly(digest: Digest, size: u64) -> Self {
        Self {
            size,
            sha256: Some(digest),
            ..Self::default()
        }
    }

    /// MD5 and SHA-1 never link a chain.
    pub(crate) fn require_strong(&self) -> Result<(), Fault> {
        if self.sha256.is_none() && self.sha512.is_none() {
            return Err(Fault::unusable(
                "it is signed with no SHA-256 or SHA-512 hash, and MD5 and SHA-1 prove nothing",
            ));
        }
        Ok(())
    }

    /// A weak hash adds no proof and costs several times the time.
    pub(crate) fn without_weak(self) -> Self {
        Self {
            sha1: None,
            md5: None,
            ..self
        }
    }

    pub(crate) fn checking<R: Read>(&self, reader: R) -> Checking<'_, R> {
        Checking {
            reader: reader.take(self.size.saturating_add(1)),
            signed: self,
            size: 0,
            sha256: Sha256::new(),
            sha512: self.sha512.as_ref().map(|_| Sha512::new()),
            sha1: self.sha1.as_ref().map(|_| Sha1::new()),
            md5: self.md5.as_ref().map(|_| Md5::new()),
        }
    }

    /// Reads to the end, and gives the SHA-256 of bytes that are the signed ones.
    pub(crate) fn check(&self, reader: impl Read) -> Result<Digest, Fault> {
        self.checking(reader).finish()
    }
}

impl<R: Read> Read for Checking<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let bytes = &buffer[..length];
        self.size += length as u64;
        self.sha256.update(bytes);
        self.sha512
            .iter_mut()
            .for_each(|hasher| hasher.update(bytes));
        self.sha1.iter_mut().for_each(|hasher| hasher.update(bytes));
        self.md5.iter_mut().for_each(|hasher| hasher.update(bytes));
        Ok(length)
    }
}

impl<R: Read> Checking<'_, R> {
    /// Reads what is left, and gives the SHA-256 of bytes that are the signed ones.
    pub(crate) fn finish(mut self) -> Result<Digest, Fault> {
        in_chunks(&mut self, |_| Ok(())).map_err(Fault::before_hash)?;
        let signed = self.signed;
        signed.require_strong()?;
        if self.size > signed.size {
            return Err(Fault::Contradicts(format!(
                "it runs past its signed size of {} bytes",
                signed.size
            )));
        }
        if self.size < signed.size {
            return Err(Fault::Contradicts(format!(
                "its signed size is {} bytes, and it has {}",
                signed.size, self.size
            )));
        }
        let digest = self.sha256.finish();
        let in_hex = |signed: &Option<Vec<u8>>, found: Option<Vec<u8>>| {
            Some((hex::encode(signed.as_ref()?), hex::encode(found?)))
        };
        let pairs = [
            (
                "SHA-256",
                signed
                    .sha256
                    .map(|signed| (signed.to_string(), digest.to_string())),
            ),
            (
                "SHA-512",
                in_hex(&signed.sha512, self.sha512.map(|hasher| hasher.finish())),
            ),
            (
                "SHA-1",
                in_hex(
                    &signed.sha1,
                    self.sha1.map(|hasher| hasher.finalize().to_vec()),
                ),
            ),
            (
                "MD5",
                in_hex(
                    &signed.md5,
                    self.md5.map(|hasher| hasher.finalize().to_vec()),
                ),
            ),
        ];
        for (algorithm, pair) in pairs {
            if let Some((signed, found)) = pair.filter(|(signed, found)| signed != found) {
                return Err(Fault::Contradicts(format!(
                    "its signed {algorithm} is {signed}, and its bytes give {found}"
                )));
            }
        }
        Ok(digest)
    }
}
