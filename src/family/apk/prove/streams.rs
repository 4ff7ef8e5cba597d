//! Taking one gzip stream at a time from the front of a file. Signatures and hashes cover a stream's
//! compressed bytes, so those are kept.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

use crate::encoding::tarball;
use crate::messages::text;
use crate::resources::limits::{self, Capped};
use crate::verify::proof::Fault;
use crate::verify::trust::{BareHash, BareSignature, Packets};

/// Begins the name of each member of the signature stream.
const SIGNATURE: &[u8] = b".SIGN.";

/// What follows that in the name, before the key's label.
const SCHEMES: [(&str, BareHash); 3] = [
    ("RSA.", BareHash::Sha1),
    ("RSA256.", BareHash::Sha256),
    ("RSA512.", BareHash::Sha512),
];

/// A small stream that holds a tar.
pub(crate) struct Stream {
    pub(crate) compressed: Vec<u8>,
    /// Each member's name and bytes.
    pub(crate) members: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Keeps what a decoder consumes, which is no more than its own stream.
struct Recording<'a, R> {
    reader: &'a mut R,
    consumed: Vec<u8>,
}

impl<R: BufRead> Read for Recording<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl<R: BufRead> BufRead for Recording<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        limits::METADATA
            .check(self.consumed.len())
            .map_err(|_| io::Error::other(limits::METADATA))?;
        self.reader.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        if amount > 0 {
            // These bytes are in the reader's buffer, so asking for them again reads nothing.
            let buffered = self.reader.fill_buf().unwrap_or_default();
            self.consumed.extend(buffered.iter().take(amount));
            self.reader.consume(amount);
        }
    }
}

impl Stream {
    pub(crate) fn read(reader: &mut impl BufRead) -> Result<Self, Fault> {
        let mut recording = Recording {
            reader,
            consumed: Vec::new(),
        };
        let mut tar = Vec::new();
        Capped::new(GzDecoder::new(&mut recording), limits::METADATA).read_to_end(&mut tar)?;
        let mut members = Vec::new();
        tarball::stream(&tar[..], |member| {
            let mut bytes = Vec::new();
            if member.header().entry_type().is_file() {
                member.read_to_end(&mut bytes)?;
                members.push((member.path_bytes().into_owned(), bytes));
            }
            Ok::<(), Fault>(())
        })?;
        Ok(Self {
            compressed: recording.consumed,
            members,
        })
    }

    pub(super) fn holds_signatures(&self) -> bool {
        self.members
            .first()
            .is_some_and(|(name, _)| is_signature(name))
    }

    /// A signature of another scheme is passed over, as apk passes it over.
    pub(super) fn signatures(self) -> Result<Packets, Fault> {
        let mut packets = Packets::default();
        for (name, bytes) in self.members {
            let scheme = SCHEMES.iter().find_map(|(scheme, hash)| {
                Some((
                    name.strip_prefix(SIGNATURE)?
                        .strip_prefix(scheme.as_bytes())?,
                    *hash,
                ))
            });
            if let Some((label, hash)) = scheme {
                let label = text::shortened(&text::lossless(label), 200);
                packets
                    .add_bare(BareSignature { label, hash, bytes })
                    .map_err(Fault::Unusable)?;
            }
        }
        Ok(packets)
    }
}

/// The name of the first member, which tells packages and indexes from other files. `head` may end
/// anywhere.
pub(crate) fn first_name(head: &[u8]) -> Option<Vec<u8>> {
    let mut name = None;
    let _ = tarball::stream(GzDecoder::new(head), |member| {
        name = Some(member.path_bytes().into_owned());
        Err(io::Error::other("one member is enough"))
    });
    name
}

pub(crate) fn is_signature(name: &[u8]) -> bool {
    name.starts_with(SIGNATURE)
}
