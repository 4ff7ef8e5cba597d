//! One program as a reader of files: which of those that it opens are code.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::rc::Rc;

use rustix::io::Errno;

use super::bytecode::Caches;
use super::invocation::{Invocation, Language};
use super::lookup::{End, Lookup};
use super::readings::Role;
use super::sourced::Sourced;
use super::steering::NO_PYTHON_CACHE;
use crate::collect::launch::files::catalog::Catalog;
use crate::collect::launch::files::identity::Identity;
use crate::collect::launch::files::links::Link;
use crate::collect::launch::syscalls::file_call::OpenFlags;
use crate::collect::mapped::DELETED;
use crate::collect::process::Thread;
use crate::collect::{at_rest, imports, rootfs};

/// No more of a shell script is searched for the files that it sources.
const LONGEST_SEARCH: u64 = 1 << 20;

/// A forked process starts with a copy of its parent's.
#[derive(Clone, Default)]
pub(super) struct Reader {
    pub(super) language: Option<Language>,
    /// Its program comes from standard input.
    pub(super) runs_input: bool,
    /// The scripts among its arguments, as they are spelled there.
    script_names: Vec<Vec<u8>>,
    /// The files that those names led to when it started, and those behind links to code.
    scripts: HashSet<Identity>,
    sourced: Rc<Sourced>,
    caches: Caches,
}

/// All the names of a file that is being opened.
pub(super) struct Names<'a> {
    pub(super) asked: &'a [u8],
    pub(super) real: &'a [u8],
    pub(super) links: &'a [Link],
}

impl Names<'_> {
    fn any(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        test(self.asked) || test(self.real.strip_suffix(DELETED).unwrap_or(self.real))
    }
}

/// The value that a process started with, unless it is empty.
pub(super) fn variable(thread: &Thread, name: &str) -> Option<Vec<u8>> {
    let environment = thread.read("environ").ok()?;
    let value = (environment.split(|byte| *byte == 0))
        .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    (!value.is_empty()).then(|| value.to_vec())
}

impl Reader {
    /// For a program that has just started.
    pub(super) fn new(
        thread: &Thread,
        executable: &[u8],
        catalog: &mut Catalog,
    ) -> io::Result<Self> {
        let line = thread.read("cmdline")?;
        let line = line.strip_suffix(b"\0").unwrap_or(&line);
        let mut words = line.split(|byte| *byte == 0);
        let Some(language) = Language::of(executable, words.next().unwrap_or_default()) else {
            return Ok(Self::default());
        };
        let invocation = Invocation::parse(language, &words.collect::<Vec<_>>());
        let mut reader = Self {
            language: Some(language),
            runs_input: invocation.runs_input,
            ..Self::default()
        };
        for name in invocation.scripts {
            let way = Lookup::of(name).run(thread, catalog);
            if let Ok(End::Found(handle)) = way.map(|way| way.end) {
                reader.expect_code(&handle.metadata()?);
            } else if language == Language::Shell {
                // The shell will look for it along PATH.
                Rc::make_mut(&mut reader.sourced).add_name(name);
            }
            reader.script_names.push(name.to_vec());
        }
        let has_option = |letter: &u8| invocation.letters.contains(letter);
        match language {
            Language::Python => {
                let ignores_variables = b"EI".iter().any(has_option);
                reader.caches.imports_write_none = has_option(&b'B')
                    || (!ignores_variables && variable(thread, NO_PYTHON_CACHE).is_some());
            }
            Language::Shell => {
                let sourced = Rc::make_mut(&mut reader.sourced);
                sourced.search(invocation.shell_text.unwrap_or_default());
                if let Some(path) = variable(thread, "BASH_ENV") {
                    sourced.add_name(&path);
                }
            }
            _ => {}
        }
        Ok(reader)
    }

    /// The file is code by whichever name it is opened.
    pub(super) fn expect_code(&mut self, file: &Metadata) {
        if file.is_file() {
            self.scripts.insert(Identity::of(file));
        }
    }

    /// The error with which an open must fail, to keep Python from its cache.
    pub(super) fn steer_open(
        &mut self,
        thread: &Thread,
        name: &[u8],
        flags: OpenFlags,
    ) -> Option<Errno> {
        let is_script = |script: &Vec<u8>| imports::file_name(script) == imports::file_name(name);
        if self.script_names.iter().any(is_script) {
            return None;
        }
        let language = self.language;
        self.caches
            .before_open(name, flags, || runs_python(language, thread))
    }

    pub(super) fn steer_making_folder(&mut self, name: &[u8]) -> Option<Errno> {
        self.caches.before_making_folder(name)
    }

    /// What the names alone show.
    pub(super) fn role_by_name(&self, names: &Names<'_>) -> Option<Role> {
        let is_shell = self.language == Some(Language::Shell);
        let mut locations = names.links.iter().map(|link| &link.location[..]);
        if names.any(imports::is_named_as_code)
            || self.script_names.iter().any(|name| name == names.asked)
            || (is_shell && self.sourced.includes(names.asked))
        {
            Some(Role::Code)
        } else if names.any(imports::is_in_package_folder)
            || locations.any(imports::is_in_package_folder)
        {
            Some(Role::PackageFile)
        } else {
            None
        }
    }

    /// Why a regular file is recorded, if it is.
    pub(super) fn role(
        &self,
        thread: &Thread,
        names: &Names<'_>,
        (handle, metadata): (&File, &Metadata),
    ) -> io::Result<Option<Role>> {
        // Reading one of the kernel's own files can take its content away from the job.
        if rootfs::is_kernels_own(handle)? {
            return Ok(None);
        }
        let by_name = self.role_by_name(names);
        if by_name == Some(Role::Code) || self.scripts.contains(&Identity::of(metadata)) {
            return Ok(Some(Role::Code));
        }
        if metadata.len() == 0 {
            return Ok(by_name);
        }
        let (file, mut start) = (rootfs::reopen(handle)?, [0; 4]);
        let length = file.read_at(&mut start, 0)?;
        // When the kernel refuses to run a file that has no `#!`, bash reads it as a script.
        let may_be_run_by_shell = self.language == Some(Language::Shell)
            && metadata.mode() & 0o111 != 0
            && start != at_rest::ELF_MAGIC;
        // Python imports from a zip file of any name. Asking whether another program has Python
        // built in takes longer, so that is left to the usual names.
        let may_be_imported = self.language == Some(Language::Python)
            || (names.any(imports::is_named_as_python_archive) && runs_python(None, thread));
        let is_code = imports::begins_as_script(&start[..length])
            || may_be_run_by_shell
            || imports::offers_plugins(names.asked, &file)?
            || (may_be_imported && imports::may_hold_python(&file)?);
        Ok(if is_code { Some(Role::Code) } else { by_name })
    }

    /// A shell may go on to source what this file of code names.
    pub(super) fn note_code(&mut self, handle: &File) {
        let mut text = Vec::new();
        if self.language == Some(Language::Shell)
            && let Ok(file) = rootfs::reopen(handle)
            && file.take(LONGEST_SEARCH).read_to_end(&mut text).is_ok()
        {
            Rc::make_mut(&mut self.sourced).search(&text);
        }
    }
}

/// Another program can have Python built in, as debuggers and web servers do.
fn runs_python(language: Option<Language>, thread: &Thread) -> bool {
    let has_library = |maps: Vec<u8>| memchr::memmem::find(&maps, b"/libpython").is_some();
    language == Some(Language::Python) || thread.read("maps").is_ok_and(has_library)
}
