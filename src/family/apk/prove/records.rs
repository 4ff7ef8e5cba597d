//! The text of an index and of the installed database: lines of a letter, a colon and a value, with
//! an empty line after each package.

use std::io::{self, BufRead, Read};

use crate::resources::limits;
use crate::verify::observation::PackageId;

/// The lines of one package.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub(crate) &'a [u8]);

impl<'a> Record<'a> {
    pub(crate) fn fields(self) -> impl Iterator<Item = (u8, &'a [u8])> {
        self.0
            .split(|byte| *byte == b'\n')
            .filter_map(|line| match line {
                [letter, b':', value @ ..] => Some((*letter, value)),
                _ => None,
            })
    }

    pub(crate) fn get(self, letter: u8) -> Option<&'a str> {
        let (_, value) = self.fields().find(|(own, _)| *own == letter)?;
        str::from_utf8(value.trim_ascii()).ok()
    }

    fn name(self, letter: u8) -> Option<String> {
        let is_name = |text: &&str| !text.is_empty() && limits::NAME.check(text.len()).is_ok();
        self.get(letter).filter(is_name).map(str::to_owned)
    }

    pub(crate) fn identity(self) -> Option<PackageId> {
        Some(PackageId {
            name: self.name(b'P')?,
            version: self.name(b'V')?,
            architecture: self
                .name(b'A')
                .unwrap_or_else(|| super::package::ANY_ARCHITECTURE.to_owned()),
        })
    }

    /// `Q1` and the SHA-1 of the package's control stream in Base64, which names the build.
    pub(crate) fn checksum(self) -> Option<String> {
        self.name(b'C')
    }
}

pub(crate) fn each(
    mut text: impl BufRead,
    mut visit: impl FnMut(Record<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut record = Vec::new();
    loop {
        let start = record.len();
        let length = (&mut text)
            .take(limits::STANZA.most + 1)
            .read_until(b'\n', &mut record)?;
        limits::STANZA
            .check(record.len())
            .map_err(|_| io::Error::other(limits::STANZA))?;
        if record[start..].trim_ascii().is_empty() {
            if start > 0 {
                visit(Record(&record[..start]))?;
            }
            record.clear();
        }
        if length == 0 {
            return Ok(());
        }
    }
}
