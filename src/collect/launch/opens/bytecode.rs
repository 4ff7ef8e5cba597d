//! Steering Python from its cached bytecode to the source.
//!
//! No option makes every Python ignore its cache, so the cached file is made to look missing.
//! Python then compiles the source. Unless it was told not to, it goes on to write the cache anew,
//! and that is refused too.

use std::collections::HashSet;

use rustix::io::Errno;

use crate::collect::imports::{file_name, folder_name};
use crate::collect::launch::syscalls::file_call::OpenFlags;

const CACHE_FOLDER: &[u8] = b"__pycache__";

/// Whether it is a module's cache, such as `__pycache__/json.cpython-312.pyc`. A cache that
/// `PYTHONPYCACHEPREFIX` has moved is known by its tag alone.
fn is_cache(path: &[u8]) -> bool {
    path.ends_with(b".pyc")
        && (folder_name(path) == CACHE_FOLDER
            || memchr::memmem::find(file_name(path), b".cpython-").is_some())
}

/// Python writes a cache under its name and a number, and then renames it.
fn cache_behind_draft(path: &[u8]) -> Option<&[u8]> {
    let (cache, number) = path.split_at(memchr::memrchr(b'.', path)?);
    (is_cache(cache) && number[1..].iter().all(u8::is_ascii_digit)).then_some(cache)
}

fn folder_of(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}

/// One process's dealings with caches. Paths are as the process spells them.
#[derive(Clone, Default)]
pub(super) struct Caches {
    /// Its imports write no cache, so any that it writes is one that it was asked to compile.
    pub(super) imports_write_none: bool,
    /// The caches that were hidden from it, and that it will try to write.
    hidden: HashSet<Vec<u8>>,
    /// A cache folder that it has just made. `shutil.copytree` does so before it reads another.
    copying_into: Option<Vec<u8>>,
}

impl Caches {
    /// The error with which an open must fail, if any.
    pub(super) fn before_open(
        &mut self,
        path: &[u8],
        flags: OpenFlags,
        is_python: impl FnOnce() -> bool,
    ) -> Option<Errno> {
        if let Some(cache) = cache_behind_draft(path).filter(|_| flags.writes()) {
            self.copying_into = None;
            return self.hidden.remove(cache).then_some(Errno::ROFS);
        }
        if folder_name(path) != CACHE_FOLDER {
            self.copying_into = None;
        }
        let is_copying = (self.copying_into.as_ref()).is_some_and(|into| into != folder_of(path));
        if !is_cache(path) || flags.writes() || is_copying || !is_python() {
            return None;
        }
        self.copying_into = None;
        if !self.imports_write_none {
            self.hidden.insert(path.to_vec());
        }
        Some(Errno::NOENT)
    }

    /// The error with which making a folder must fail, if any.
    pub(super) fn before_making_folder(&mut self, path: &[u8]) -> Option<Errno> {
        if file_name(path) != CACHE_FOLDER {
            return None;
        }
        let mut hidden = self.hidden.iter();
        if let Some(cache) = hidden.find(|cache| folder_of(cache) == path).cloned() {
            self.hidden.remove(&cache);
            return Some(Errno::ROFS);
        }
        self.copying_into = Some(path.to_vec());
        None
    }
}
