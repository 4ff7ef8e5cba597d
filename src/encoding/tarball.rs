//! Walking a tar stream from a stranger.
//!
//! The `tar` crate reads a long name or a PAX header whole, whatever size it declares. The walk
//! here allows only [`limits::TAR_HEADER`] bytes between the contents of two members.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use crate::resources::limits;

pub(crate) struct Metered<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

pub(crate) type Member<'a, 'b, R> = tar::Entry<'a, Metered<'b, R>>;

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other(limits::TAR_HEADER))?);
        Ok(length)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}

/// Visits each member of a stream. What the visitor leaves unread is skipped.
pub(crate) fn stream<R: Read, E: From<io::Error>>(
    reader: R,
    mut visit: impl FnMut(&mut Member<'_, '_, R>) -> Result<(), E>,
) -> Result<(), E> {
    let allowance = Cell::new(0);
    let mut archive = tar::Archive::new(Metered {
        reader,
        allowance: &allowance,
    });
    walk(archive.entries()?, &allowance, |member| {
        visit(member)?;
        if !member.header().entry_type().is_gnu_sparse() {
            io::copy(member, &mut io::sink())?;
        }
        Ok(())
    })
}

/// Visits each member of a file, seeking past the contents.
pub(crate) fn list<R: Read + Seek, E: From<io::Error>>(
    reader: R,
    visit: impl FnMut(&mut Member<'_, '_, R>) -> Result<(), E>,
) -> Result<(), E> {
    let allowance = Cell::new(0);
    let mut archive = tar::Archive::new(Metered {
        reader,
        allowance: &allowance,
    });
    walk(archive.entries_with_seek()?, &allowance, visit)
}

fn walk<'a, 'b, R: Read, E: From<io::Error>>(
    mut members: tar::Entries<'a, Metered<'b, R>>,
    allowance: &Cell<u64>,
    mut visit: impl FnMut(&mut Member<'a, 'b, R>) -> Result<(), E>,
) -> Result<(), E> {
    loop {
        allowance.set(limits::TAR_HEADER.most);
        let Some(member) = members.next() else {
            return Ok(());
        };
        allowance.set(u64::MAX);
        visit(&mut member?)?;
    }
}
