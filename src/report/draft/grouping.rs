//! Keeping a draft for thousands of files short, by excusing whole folders in place of their files.

use std::collections::{BTreeSet, HashMap};

use super::entry::{Blocker, Entry, Remedy};
use super::quoting::path_pattern;
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::reason::Reason;

/// Up to this many entries, a reviewer can read them all.
pub(super) const MOST_TO_READ: usize = 200;
/// A folder with fewer files keeps an entry for each.
const FEWEST_IN_A_FOLDER: usize = 20;
/// The bytes that an entry takes in a draft, apart from its path.
const ENTRY_BYTES: usize = 200;
/// The system's own top-level folders. A file that is planted near their top may get loaded.
const SYSTEM_FOLDERS: [&[u8]; 4] = [b"usr", b"etc", b"boot", b"var"];
/// How deep an application's folder lies, as `/opt/app` does.
const APPLICATION_DEPTH: usize = 2;
/// How deep it lies in a system folder, as `/usr/lib/node_modules/app` does.
const APPLICATION_DEPTH_IN_SYSTEM: usize = 4;

/// Each entry, with the number of files that it stands for.
pub(super) type Entries = HashMap<Entry, usize>;

/// The components of a folder's path.
type Folder = Vec<Vec<u8>>;

/// How much one entry may cover.
#[derive(Clone, Copy)]
enum Reach {
    File,
    Application,
    /// A folder such as `/opt`. It is the last resort, for a policy that would be too large to
    /// load.
    TopFolder,
}

/// The narrowest entries that keep the draft usable. No excuse for a folder reaches a `protected`
/// path.
pub(super) fn entries(blockers: &[Blocker], protected: &[Vec<u8>]) -> Entries {
    let protected: BTreeSet<Folder> = protected.iter().map(|path| folder_of(path)).collect();
    if blockers.len() <= MOST_TO_READ {
        return grouped(blockers, Reach::File, &protected);
    }
    let by_application = grouped(blockers, Reach::Application, &protected);
    let bytes: usize = by_application
        .keys()
        .map(|entry| ENTRY_BYTES + entry.pattern.len())
        .sum();
    if limits::POLICY.check(bytes).is_ok() {
        return by_application;
    }
    grouped(blockers, Reach::TopFolder, &protected)
}

fn folder_of(path: &[u8]) -> Folder {
    let path = layout::canonical(path);
    let mut components: Folder = path
        .split(|byte| *byte == b'/')
        .skip(1)
        .map(<[u8]>::to_vec)
        .collect();
    components.pop();
    components
}

/// An excuse for a lack of evidence would let any change to a package through, and one for modes
/// or links would let any file in the folder become set-uid or lead elsewhere.
fn needs_its_own_entry(reason: Reason) -> bool {
    reason.is_lack_of_evidence()
        || matches!(reason, Reason::ModeChanged | Reason::LinkChanged)
        || !reason.is_covered_by_wildcard()
}

/// The widest folder whose excuse may stand for the blocker's own entry.
fn widest_folder(blocker: &Blocker, reach: Reach) -> Option<Folder> {
    let mut folder = folder_of(&blocker.path);
    let is_in_system = SYSTEM_FOLDERS.contains(&folder.first()?.as_slice());
    let depth = match reach {
        Reach::File => return None,
        Reach::Application if needs_its_own_entry(blocker.entry.reason) => return None,
        Reach::Application if !is_in_system => APPLICATION_DEPTH,
        Reach::Application if folder.len() < APPLICATION_DEPTH_IN_SYSTEM => return None,
        Reach::Application => APPLICATION_DEPTH_IN_SYSTEM,
        Reach::TopFolder => 1,
    };
    folder.truncate(depth);
    Some(folder)
}

fn grouped(blockers: &[Blocker], reach: Reach, protected: &BTreeSet<Folder>) -> Entries {
    let mut groups: HashMap<(Reason, Option<Folder>), Vec<&Blocker>> = HashMap::new();
    for blocker in blockers {
        let group = (blocker.entry.reason, widest_folder(blocker, reach));
        groups.entry(group).or_default().push(blocker);
    }
    let mut entries = Entries::new();
    for ((reason, folder), members) in groups {
        if folder.is_some()
            && members.len() >= FEWEST_IN_A_FOLDER
            && let Some(pattern) = common_pattern(&members, protected)
        {
            let excuse = Entry {
                reason,
                pattern,
                remedy: Remedy::Excuse,
            };
            *entries.entry(excuse).or_default() += members.len();
            continue;
        }
        for member in members {
            *entries.entry(member.entry.clone()).or_default() += 1;
        }
    }
    entries
}

/// The narrowest pattern that covers all these paths, unless it reaches a protected folder.
fn common_pattern(members: &[&Blocker], protected: &BTreeSet<Folder>) -> Option<String> {
    let folders: BTreeSet<Folder> = members
        .iter()
        .map(|member| folder_of(&member.path))
        .collect();
    // In sorted order, what the first and the last share is shared by all.
    let common: Folder = (folders.first()?.iter().zip(folders.last()?))
        .take_while(|(first, last)| first == last)
        .map(|(component, _)| component.clone())
        .collect();
    if protected.iter().any(|folder| folder.starts_with(&common)) {
        return None;
    }
    let wildcard = if folders.len() == 1 { "*" } else { "**" };
    Some(format!("{}/{wildcard}", path_pattern(&common.join(&b'/'))?))
}
