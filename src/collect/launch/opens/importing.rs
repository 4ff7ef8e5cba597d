//! Recording an imported file for a process, and keeping an eye on it while it is open.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use super::handler::{Caller, Opener, Opens};
use super::lookup::{End, Lookup};
use super::readings::{Reading, Role};
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::process::Thread;
use crate::collect::{mapped, rootfs};
use crate::verify::observation::{ReadVia, below};

/// How a handle on an imported file was got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// From the process's own descriptor.
    Descriptor,
    /// By a look-up, before the call ran.
    Forecast,
    /// By a look-up, after the call ran.
    SecondLook,
}

impl Opens {
    pub(super) fn import(
        &mut self,
        caller: Caller,
        thread: &Thread,
        (handle, role): (File, Role),
        source: Source,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let via = match source {
            Source::Descriptor => ReadVia::Descriptor,
            Source::Forecast | Source::SecondLook => ReadVia::Path,
        };
        let (metadata, name) = (handle.metadata()?, rootfs::name_of(&handle)?);
        let version = catalog.version_of_code(thread, (&handle, via), &metadata, &name)?;
        let Some((process, version)) = self.processes.get_mut(&caller.pid).zip(version) else {
            return Ok(());
        };
        if role == Role::Code {
            process.reader.note_code(&handle);
        }
        process.imported.add(version, role);
        process.readings.add(Reading {
            has_writer: catalog.authors().has_writer(&metadata),
            opening: (source == Source::Forecast).then(|| (caller.tid, Instant::now())),
            handle,
            name,
            metadata,
            version,
            role,
        });
        Ok(())
    }

    /// The script of `sh < script`. A here-document is a file without a name, and part of the
    /// script that holds it.
    pub(super) fn import_input(
        &mut self,
        caller: Caller,
        thread: &Thread,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let Some((device, _)) = mapped::inode_of(&thread.folder, "fd/0") else {
            return Ok(());
        };
        catalog.check_device(thread, device)?;
        let handle = rootfs::handle(&thread.folder, "fd/0")?;
        let metadata = handle.metadata()?;
        if !metadata.is_file() || metadata.nlink() == 0 {
            return Ok(());
        }
        self.import(
            caller,
            thread,
            (handle, Role::Code),
            Source::Descriptor,
            catalog,
        )
    }

    /// Under `notify`, another file may have taken the name between the look-up and the call.
    pub(super) fn import_successor(
        &mut self,
        caller: Caller,
        name: &[u8],
        role: Role,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let thread = Thread::open(caller.tid)?;
        let name = below(name, &thread.link("root")?).unwrap_or(name);
        match Lookup::of(name).run(&thread, catalog)?.end {
            End::Found(handle) if handle.metadata()?.is_file() => {
                self.import(caller, &thread, (handle, role), Source::SecondLook, catalog)
            }
            _ => Ok(()),
        }
    }

    /// Those who have finished reading the file must not be charged with what is written next.
    pub(super) fn before_writing(
        &mut self,
        file: &Metadata,
        catalog: &mut Catalog,
    ) -> io::Result<()> {
        let readers: Vec<u32> = (self.processes.iter_mut())
            .filter_map(|(pid, process)| process.readings.note_writer(file).then_some(*pid))
            .collect();
        readers
            .into_iter()
            .try_for_each(|pid| self.review(pid, catalog))
    }

    pub(super) fn review(&mut self, pid: u32, catalog: &mut Catalog) -> io::Result<()> {
        let children = (self.processes.iter())
            .filter(|(_, process)| process.parent == Some(pid))
            .map(|(child, _)| *child);
        let holders: Vec<u32> = children.chain([pid]).collect();
        match self.processes.get_mut(&pid) {
            Some(Opener {
                readings, imported, ..
            }) => readings.review(&holders, imported, catalog),
            None => Ok(()),
        }
    }
}
