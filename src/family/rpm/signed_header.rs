//! Taking a signed header and its signatures out of the places that hold them: a package file, a row
//! of the database, and an observation. Nothing here is believed: the signatures decide.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::prove::header::{ENTRY_SIZE, Entry, Header, MAGIC, Tag, number};
use super::prove::{Build, SignedText};
use crate::resources::limits;
use crate::verify::observation::Captured;

/// Begins a package file.
pub(super) const LEAD_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];
const LEAD_SIZE: usize = 96;
/// The magic, the number of entries and the size of the data.
const INTRO_SIZE: usize = 16;

impl SignedText {
    /// A package file is a lead, a header with the signatures, padding, the signed header, and then
    /// the payload, which is not read.
    pub(super) fn of_package_file(mut file: impl Read) -> io::Result<Self> {
        file.read_exact(&mut [0; LEAD_SIZE])?;
        let first = read_header(&mut file)?;
        file.read_exact(&mut [0; 8][..first.len().next_multiple_of(8) - first.len()])?;
        let signatures = Header::parse(&first).map_err(io::Error::other)?;
        Ok(Self {
            signatures: signatures_in(&signatures),
            text: read_header(&mut file)?,
        })
    }

    /// rpm appends the signatures and facts of the installation to the header that it stores.
    pub(super) fn of_stored(stored: &Header<'_>) -> Self {
        let signed = signed_region(stored).unwrap_or(*stored);
        let sizes =
            [signed.entries.len(), signed.data.len()].map(|size| (size as u32).to_be_bytes());
        Self {
            text: [
                &MAGIC,
                sizes.as_flattened(),
                signed.entries.as_flattened(),
                signed.data,
            ]
            .concat(),
            signatures: signatures_in(stored),
        }
    }

    /// The length of the signatures in four bytes, the signatures, and the header.
    pub(super) fn capture(&self) -> Captured {
        let length = (self.signatures.len() as u32).to_be_bytes();
        Captured::Plain([&length[..], &self.signatures, &self.text].concat().into())
    }

    pub(super) fn of_captured(captured: &Captured) -> Option<Self> {
        let bytes = captured.bytes().ok()?;
        let (signatures, text) = split_captured(&bytes)?;
        Some(Self {
            text: text.to_vec(),
            signatures: signatures.to_vec(),
        })
    }

    pub(super) fn build(&self) -> Option<Build<'_>> {
        Header::parse(&self.text).and_then(Build::of).ok()
    }
}

/// The signatures and the header.
pub(super) fn split_captured(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    rest.split_at_checked(number(length) as usize)
}

fn read_header(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut header = vec![0; INTRO_SIZE];
    file.read_exact(&mut header)?;
    let length = number(&header[8..12]) * ENTRY_SIZE as u64 + number(&header[12..]);
    limits::METADATA
        .check(length + INTRO_SIZE as u64)
        .map_err(|_| io::Error::other(limits::METADATA))?;
    header.resize(INTRO_SIZE + length as usize, 0);
    file.read_exact(&mut header[INTRO_SIZE..])?;
    Ok(header)
}

/// The first entry points to a trailer, which ends the signed data and says how many entries were
/// signed.
fn signed_region<'a>(stored: &Header<'a>) -> Option<Header<'a>> {
    let region = Entry::new(stored.entries.first()?);
    let data = stored
        .data
        .get(..(region.offset as usize).checked_add(ENTRY_SIZE)?)?;
    let trailer = Entry::new(data.last_chunk()?);
    let count = trailer.offset.wrapping_neg() as usize / ENTRY_SIZE;
    let entries = stored.entries.get(..count)?;
    (region.tag == Tag::SignedRegion as u32).then_some(Header { entries, data })
}

/// The signatures over the header alone, one packet after the other. As in rpm, a list of them
/// takes the place of the two older entries.
fn signatures_in(header: &Header<'_>) -> Vec<u8> {
    let listed = header.strings(Tag::Signatures);
    if !listed.is_empty() {
        let decode = |text: &&[u8]| BASE64_STANDARD.decode(text.trim_ascii()).ok();
        return listed.iter().filter_map(decode).flatten().collect();
    }
    let older = [Tag::RsaSignature, Tag::OtherSignature].map(|tag| header.binary(tag));
    older.into_iter().flatten().flatten().copied().collect()
}
