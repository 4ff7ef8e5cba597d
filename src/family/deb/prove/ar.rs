//! The container of a `.deb`.

use std::io::{self, Read};

use crate::encoding::compression::Compression;
use crate::messages::text;
use crate::verify::proof::Fault;

/// The subset of the `ar` format that deb(5) allows: no long names and no symbol table.
pub(super) struct Ar<R> {
    /// What is left of the current member.
    pub(super) member: io::Take<R>,
    padded: bool,
}

impl<R: Read> Ar<R> {
    pub(super) fn new(mut reader: R) -> Result<Self, Fault> {
        let mut magic = [0; 8];
        if reader.read_exact(&mut magic).is_err() || magic != *b"!<arch>\n" {
            return Err(Fault::unusable("it is not a Debian package"));
        }
        Ok(Self {
            member: reader.take(0),
            padded: false,
        })
    }

    /// Moves to the next member and gives its name.
    pub(super) fn next(&mut self) -> Result<String, Fault> {
        self.member
            .set_limit(self.member.limit() + u64::from(self.padded));
        io::copy(&mut self.member, &mut io::sink())?;
        let mut header = [0; 60];
        self.member.get_mut().read_exact(&mut header)?;
        let size = str::from_utf8(header[48..58].trim_ascii())
            .ok()
            .and_then(|size| size.parse::<u64>().ok());
        let size = size
            .filter(|_| header.ends_with(b"`\n"))
            .ok_or_else(|| Fault::unusable("it has a damaged ar header"))?;
        self.member.set_limit(size);
        self.padded = size % 2 == 1;
        let name = header[..16].trim_ascii_end();
        Ok(text::lossless(name.strip_suffix(b"/").unwrap_or(name)))
    }

    /// The next member, decompressed. It must be `stem`; only names that begin with `_` may come
    /// first.
    pub(super) fn next_tar(&mut self, stem: &str) -> Result<impl Read, Fault> {
        loop {
            let name = self.next()?;
            match Compression::split(&name) {
                (found, compression) if found == stem && compression != Compression::Lz4 => {
                    return Ok(compression.decoder(&mut self.member)?);
                }
                _ if name.starts_with('_') => {}
                _ => {
                    return Err(Fault::unusable(format!(
                        "it has the member \"{name}\" where {stem} belongs"
                    )));
                }
            }
        }
    }
}
