//! Keeping a draft for thousands of files short, by excusing whole folders in place of their files.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::Entry;
use super::quoting::path_pattern;
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::reason::Reason;
use crate::verify::verdict::File;

/// Up to this many entries, a reviewer can read them all.
pub(super) const MOST_TO_READ: usize = 200;
/// A folder with fewer files keeps an entry for each.
const FEWEST_IN_A_FOLDER: usize = 20;
/// What an entry takes in a draft, apart from its path.
const ENTRY_BYTES: usize = 200;
/// The system's own top-level folders. Whatever is planted directly in their subfolders may get loaded.
const SYSTEM_FOLDERS: [&[u8]; 4] = [b"usr", b"etc", b"boot", b"var"];

/// Entries by the reason of the files that they are for, each with the number of those files.
pub(super) type Entries = BTreeMap<(String, Entry), usize>;

/// How much may be excused at once.
#[derive(Clone, Copy)]
enum Reach {
    /// A folder such as `/opt/app` or `/usr/lib/node_modules/app`.
    Application,
    /// A folder such as `/opt`. It is the last resort, for a policy that would be too large to load.
    TopFolder,
}

/// The narrowest entries that keep the draft usable. No folder is excused that holds a `protected` file.
pub(super) fn entries(files: &[(&File, Entry)], protected: &[&File]) -> Entries {
    if files.len() <= MOST_TO_READ {
        return grouped(files, |_| None, protected);
    }
    let by_application = grouped(files, |file| group_of(file, Reach::Application), protected);
    let bytes: usize = (by_application.keys())
        .map(|(_, Entry::Pin { path, .. } | Entry::Excuse { path, .. })| ENTRY_BYTES + path.len())
        .sum();
    if limits::POLICY.check(bytes).is_ok() {
        return by_application;
    }
    grouped(files, |file| group_of(file, Reach::TopFolder), protected)
}

/// The components of a folder's path.
type Folder = Vec<Vec<u8>>;

fn folder_of(file: &File) -> Folder {
    let path = layout::canonical(&file.path_bytes());
    let mut components: Folder = path
        .split(|byte| *byte == b'/')
        .skip(1)
        .map(<[u8]>::to_vec)
        .collect();
    components.pop();
    components
}

/// The widest folder whose excuse may stand for the file's own entry.
fn group_of(file: &File, reach: Reach) -> Option<Folder> {
    let mut folder = folder_of(file);
    let is_in_system = SYSTEM_FOLDERS.contains(&folder.first()?.as_slice());
    // An excuse for a lack of evidence would let any change to a package through.
    let lacks_evidence = file.reason().is_some_and(Reason::is_lack_of_evidence);
    let depth = match reach {
        Reach::TopFolder => 1,
        Reach::Application if lacks_evidence || (is_in_system && folder.len() < 4) => return None,
        Reach::Application if is_in_system => 4,
        Reach::Application => 2,
    };
    folder.truncate(depth);
    Some(folder)
}

fn grouped(
    files: &[(&File, Entry)],
    group_of: impl Fn(&File) -> Option<Folder>,
    protected: &[&File],
) -> Entries {
    let mut groups = BTreeMap::<(&str, Option<Folder>), Vec<&(&File, Entry)>>::new();
    for member @ (file, _) in files {
        groups
            .entry((file.finding_code(), group_of(file)))
            .or_default()
            .push(member);
    }
    let protected: BTreeSet<Folder> = protected.iter().map(|file| folder_of(file)).collect();
    let mut entries = Entries::new();
    for ((reason, group), members) in groups {
        let folders: BTreeSet<Folder> = members.iter().map(|(file, _)| folder_of(file)).collect();
        let is_large = group.is_some() && members.len() >= FEWEST_IN_A_FOLDER;
        if let Some(path) = is_large
            .then(|| common_pattern(&folders, &protected))
            .flatten()
        {
            let excuse = Entry::Excuse {
                path,
                when: reason.to_owned(),
            };
            *entries.entry((reason.to_owned(), excuse)).or_default() += members.len();
        } else {
            for (_, entry) in members {
                *entries
                    .entry((reason.to_owned(), entry.clone()))
                    .or_default() += 1;
            }
        }
    }
    entries
}

/// The narrowest pattern for the files in all these folders, unless it reaches a protected folder.
fn common_pattern(folders: &BTreeSet<Folder>, protected: &BTreeSet<Folder>) -> Option<String> {
    // In sorted order, what the first and the last share is shared by all.
    let shared = folders
        .first()?
        .iter()
        .zip(folders.last()?)
        .take_while(|(first, last)| first == last);
    let common: Folder = shared.map(|(component, _)| component.clone()).collect();
    if protected.iter().any(|folder| folder.starts_with(&common)) {
        return None;
    }
    let wildcard = if folders.len() == 1 { "*" } else { "**" };
    Some(format!("{}/{wildcard}", path_pattern(&common.join(&b'/'))?))
}
