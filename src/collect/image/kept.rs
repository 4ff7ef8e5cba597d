//! The content of the few files that are read after their layer has gone by.
//!
//! A compressed layer has no random access. So the files that a family is likely to ask for are
//! kept in memory while they are hashed. That only saves time: any other file can be read again.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::collect::at_rest::ELF_MAGIC;
use crate::encoding::digest::Digest;
use crate::family;
use crate::resources::limits;

/// One file may take up to half, so that it leaves room for others.
const LARGEST_FILE: u64 = limits::IMAGE_KEPT.most / 2;

#[derive(Default)]
pub(super) struct Kept {
    by_digest: Mutex<HashMap<Digest, Arc<Vec<u8>>>>,
    reserved: AtomicU64,
}

impl Kept {
    /// `path` is spelled as in the layer, and `start` is the file's first bytes.
    pub(super) fn is_worth_keeping(path: &[u8], start: [u8; 4]) -> bool {
        let relative = path.strip_prefix(b"./").unwrap_or(path);
        let path = [b"/", relative.strip_prefix(b"/").unwrap_or(relative)].concat();
        start != ELF_MAGIC
            && (path.ends_with(b"/os-release")
                || family::ALL.iter().any(|family| family.may_read(&path)))
    }

    /// Whether there is room for a file of this size. If so, the room is taken.
    pub(super) fn reserve(&self, size: u64) -> bool {
        let with_it =
            |reserved: u64| Some(reserved + size).filter(|total| *total <= limits::IMAGE_KEPT.most);
        size <= LARGEST_FILE
            && (self.reserved)
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, with_it)
                .is_ok()
    }

    /// Reads content for which room has been reserved, and gives its digest.
    pub(super) fn keep(&self, mut content: impl Read, size: u64) -> io::Result<Digest> {
        let mut bytes = Vec::with_capacity(size as usize);
        content.read_to_end(&mut bytes)?;
        let sha256 = Digest::of(&bytes);
        let mut by_digest = (self.by_digest.lock()).unwrap_or_else(PoisonError::into_inner);
        by_digest.insert(sha256, Arc::new(bytes));
        Ok(sha256)
    }

    pub(super) fn get(&self, sha256: Digest) -> Option<Arc<Vec<u8>>> {
        let by_digest = (self.by_digest.lock()).unwrap_or_else(PoisonError::into_inner);
        by_digest.get(&sha256).cloned()
    }
}
