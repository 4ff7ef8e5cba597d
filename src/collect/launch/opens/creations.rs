//! Learning under `notify` which file an open has created or emptied.
//!
//! The watcher looks at each later stop, until the thread that made the call stops again. Calls
//! that rename or link a file stop too, so the file is found while it has its first name.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags};

use super::descriptors;
use super::handler::Caller;
use crate::collect::launch::files::authors::Authors;
use crate::collect::{hashing, mapped};
use crate::verify::observation::SubjectPath;

/// An open that was let through, and whose effect has not been seen.
pub(super) struct Creation {
    pub(super) caller: Caller,
    pub(super) effect: Effect,
    /// By the clock that stamps files.
    pub(super) began: Timestamp,
    /// The caller's program, if it opens the file for writing.
    pub(super) writer: Option<SubjectPath>,
}

pub(super) enum Effect {
    Creates { folder: File, name: Vec<u8> },
    CreatesUnnamed { folder: File },
    Empties { handle: File, before: Box<Metadata> },
}

/// By thread.
#[derive(Default)]
pub(super) struct Creations(HashMap<u32, Creation>);

impl Creations {
    pub(super) fn expect(&mut self, creation: Creation) {
        self.0.insert(creation.caller.tid, creation);
    }

    /// Notes the effects that show by now. `has_returned` says whose calls are certainly over.
    pub(super) fn look(&mut self, authors: &mut Authors, has_returned: impl Fn(Caller) -> bool) {
        self.0.retain(|_, creation| {
            let Some(file) = creation.made_file(authors) else {
                return !has_returned(creation.caller);
            };
            authors.note_made(&file);
            if let Some(program) = &creation.writer {
                authors.note_writer(&file, program);
            }
            false
        });
    }
}

impl Creation {
    fn made_file(&self, authors: &Authors) -> Option<Metadata> {
        let is_new = |file: &Metadata| file.is_file() && is_born_since(file, self.began);
        let nameless_in = |folder: &File| {
            let (device, _) = mapped::inode_of(folder, "")?;
            descriptors::open_in(self.caller.tid, |(other, _)| other == device)
                .iter()
                .filter_map(|handle| handle.metadata().ok())
                .find(|file| file.nlink() == 0 && is_new(file) && !authors.has_made(file))
        };
        match &self.effect {
            Effect::Creates { folder, name } => {
                let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                match rustix::fs::openat(folder, &name[..], flags, Mode::empty()) {
                    Ok(handle) => File::from(handle).metadata().ok().filter(is_new),
                    Err(_) => nameless_in(folder),
                }
            }
            Effect::CreatesUnnamed { folder } => nameless_in(folder),
            Effect::Empties { handle, before } => {
                let now = handle.metadata().ok();
                now.filter(|now| hashing::looks_written(before, now))
            }
        }
    }
}

/// Where the file system keeps no birth time, the last change has to serve.
pub(super) fn is_born_since(file: &Metadata, time: Timestamp) -> bool {
    let born = file.created().ok();
    let born = born.and_then(|born| Timestamp::try_from(born).ok());
    born.unwrap_or_else(|| hashing::changed_at(file)) >= time
}
