//! A root at rest as its observation records it, in which paths are looked up as the kernel would.

use std::collections::HashMap;

use crate::verify::observation::{File, Kind, Observation, split};

/// The kernel's own bounds on one look-up: links that are followed, and the length of a path.
const MOST_LINKS: usize = 40;
const LONGEST_PATH: usize = 4096;

pub(super) struct Tree<'a> {
    by_path: HashMap<&'a [u8], &'a File>,
}

/// Why a path leads nowhere.
#[derive(Clone, Copy)]
pub(super) enum DeadEnd<'a> {
    /// A name on the way does not exist, or is no folder.
    Absent,
    /// This link on the way leads to no folder within the root.
    Link(&'a File),
    /// The collector could not look into a folder on the way.
    Unseen,
}

impl<'a> Tree<'a> {
    /// Empty unless the observation records a root whole.
    pub(super) fn of(observation: &'a Observation) -> Self {
        let all = observation
            .files
            .iter()
            .chain(&observation.entries)
            .filter(|_| observation.has_entries());
        Self {
            by_path: all.map(|file| (&file.path.0[..], file)).collect(),
        }
    }

    /// The entry at a path in which no folder is a link.
    pub(super) fn get(&self, real_path: &[u8]) -> Option<&'a File> {
        self.by_path.get(real_path).copied()
    }

    /// The real path of a folder, without a final slash. That of the root is empty.
    pub(super) fn folder(&self, path: &[u8]) -> Result<Vec<u8>, DeadEnd<'a>> {
        self.follow_to_folder(Vec::new(), path, &mut Vec::new())
    }

    /// Whether the folders of a path lead to where this entry lies, under the same name.
    pub(super) fn leads_to(&self, path: &[u8], entry: &File) -> bool {
        let (folder, name) = split(path);
        let found = self
            .folder(folder)
            .ok()
            .and_then(|real| self.get(&[&real, &b"/"[..], name].concat()));
        found.is_some_and(|found| found.id == entry.id)
    }

    /// The links that are followed on the way to a path's folder.
    pub(super) fn links_towards(&self, path: &[u8]) -> Vec<&'a File> {
        let mut links = Vec::new();
        let _ = self.follow_to_folder(Vec::new(), split(path).0, &mut links);
        links
    }

    /// The entry that a link would lead to, with every link on the way followed.
    pub(super) fn destination(&self, link_path: &[u8], target: &[u8]) -> Option<&'a File> {
        let folder = split(link_path).0;
        let start = folder.strip_suffix(b"/").unwrap_or(folder).to_vec();
        self.get(&self.follow(start, target, &mut Vec::new()).ok()?)
    }

    fn follow_to_folder(
        &self,
        start: Vec<u8>,
        path: &[u8],
        links: &mut Vec<&'a File>,
    ) -> Result<Vec<u8>, DeadEnd<'a>> {
        let real = self.follow(start, path, links)?;
        self.require_folder(&real).map(|()| real)
    }

    fn require_folder(&self, real_path: &[u8]) -> Result<(), DeadEnd<'a>> {
        match self.get(real_path) {
            _ if real_path.is_empty() => Ok(()),
            Some(entry) if entry.kind == Kind::Folder && entry.problem.is_some() => {
                Err(DeadEnd::Unseen)
            }
            Some(entry) if entry.kind == Kind::Folder => Ok(()),
            _ => Err(DeadEnd::Absent),
        }
    }

    /// The real path that `path` leads to from the real folder `start`. `..` never leaves the root.
    fn follow(
        &self,
        start: Vec<u8>,
        path: &[u8],
        links: &mut Vec<&'a File>,
    ) -> Result<Vec<u8>, DeadEnd<'a>> {
        if path.len() > LONGEST_PATH {
            return Err(DeadEnd::Absent);
        }
        let mut real = if path.starts_with(b"/") {
            Vec::new()
        } else {
            start
        };
        let mut names = path.split(|byte| *byte == b'/').peekable();
        while let Some(name) = names.next() {
            let folder_length = real.len();
            match name {
                b"" | b"." => continue,
                b".." => real.truncate(split(&real).0.len().saturating_sub(1)),
                _ => real.extend(b"/".iter().chain(name)),
            }
            let is_last = names.peek().is_none();
            match self
                .get(&real)
                .and_then(|entry| Some((entry, entry.target.as_ref()?)))
            {
                Some((link, target)) => {
                    links.push(link);
                    real.truncate(folder_length);
                    let followed = match links.len() {
                        ..=MOST_LINKS if is_last => self.follow(real, &target.0, links),
                        ..=MOST_LINKS => self.follow_to_folder(real, &target.0, links),
                        _ => Err(DeadEnd::Absent),
                    };
                    real = followed.map_err(|end| {
                        if let DeadEnd::Unseen = end {
                            end
                        } else {
                            DeadEnd::Link(link)
                        }
                    })?;
                }
                None if is_last => {}
                None => self.require_folder(&real)?,
            }
        }
        Ok(real)
    }
}
