//! Keeping a job's footprint, by real paths.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Dependency, Need, Recorded, State, Writer, listing};
use crate::collect::Footprint;
use crate::collect::launch::files::identity::Identity;
use crate::collect::rootfs::{self, Inode};
use crate::encoding::digest::Digest;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::SubjectPath;

/// A larger file counts as written once the job has opened it for writing and its change time has moved.
const LARGEST_COMPARED: u64 = 16 << 20;

pub(in crate::collect) struct Recorder {
    extent: Footprint,
    /// The pipes, sockets and terminals that the command was given to read from.
    pub(super) given_streams: HashSet<Inode>,
    used: BTreeMap<PathBuf, Use>,
    /// By paths that are real as far as they exist, with whether a link at the end was followed.
    unfound: BTreeMap<(PathBuf, bool), Need>,
    /// What the job looked for in vain in its own folders.
    sought: HashSet<PathBuf>,
    listed: BTreeMap<PathBuf, State>,
    /// The paths that the job was about to change. Those in one folder stand together.
    touched: HashMap<PathBuf, HashMap<PathBuf, Touch>>,
    obstacle: Option<String>,
    pub(super) has_gaps: bool,
}

/// Whether what lay at a path can still show through after a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Replaces,
    Amends,
}

/// A path as it was when the job first used or touched it.
struct Use {
    version: Option<Version>,
    state: State,
    need: Need,
}

struct Touch {
    before: Option<Version>,
    /// Whether it lay in a folder that the job had made.
    was_in_own_folder: bool,
    /// Whether the job amended what was there.
    keeps_earlier_bytes: bool,
    /// Of a file that it opened to amend, which it may never do.
    earlier_sha256: Option<Digest>,
    writer: Option<Writer>,
}

/// Any change to an entry gives another, since no program can set its change time. A folder's
/// changes with the names in it, which count apart.
#[derive(Clone, Copy, PartialEq)]
struct Version(Identity, Option<(u64, i64, i64)>);

impl Version {
    fn of(entry: &Metadata) -> Self {
        let stamp = (entry.size(), entry.ctime(), entry.ctime_nsec());
        Self(
            Identity::of(entry),
            (entry.is_file() || entry.is_symlink()).then_some(stamp),
        )
    }

    fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }
}

fn name(path: &Path) -> SubjectPath {
    path.as_os_str().as_bytes().into()
}

fn hash_if_small(path: &Path) -> Option<Digest> {
    path.symlink_metadata()
        .ok()
        .filter(|entry| entry.is_file() && entry.len() <= LARGEST_COMPARED)?;
    Digest::of_file(path).ok()
}

impl Recorder {
    /// It must be made while this process still has the descriptors that the command inherits.
    /// The `scratch` folder is new, and counts as one that the job made.
    pub(in crate::collect) fn new(extent: Footprint, scratch: Option<&Path>) -> Self {
        let descriptors = std::fs::read_dir("/proc/self/fd")
            .into_iter()
            .flatten()
            .flatten();
        let for_reading =
            descriptors.filter(|entry| entry.file_name() != "1" && entry.file_name() != "2");
        let null = Path::new("/dev/null")
            .metadata()
            .ok()
            .as_ref()
            .map(rootfs::inode);
        let streams = for_reading
            .filter_map(|entry| entry.path().metadata().ok())
            .filter(|given| !given.is_file() && !given.is_dir());
        let as_made = |folder: &Path| {
            let touch = Touch {
                before: None,
                was_in_own_folder: false,
                keeps_earlier_bytes: false,
                earlier_sha256: None,
                writer: None,
            };
            Some((
                folder.parent()?.to_owned(),
                HashMap::from([(folder.to_owned(), touch)]),
            ))
        };
        Self {
            extent,
            given_streams: streams
                .map(|given| rootfs::inode(&given))
                .filter(|given| Some(*given) != null)
                .collect(),
            used: BTreeMap::new(),
            unfound: BTreeMap::new(),
            sought: HashSet::new(),
            listed: BTreeMap::new(),
            touched: scratch.and_then(as_made).into_iter().collect(),
            obstacle: None,
            has_gaps: false,
        }
    }

    pub(super) fn give_up(&mut self, why: impl Into<String>) {
        self.obstacle.get_or_insert_with(|| why.into());
    }

    pub(super) fn wants_dependencies(&mut self) -> bool {
        if limits::FILES
            .check(self.used.len() + self.unfound.len() + self.sought.len())
            .is_err()
        {
            self.give_up(format!("it used more than {} paths", limits::FILES.most));
        }
        self.extent == Footprint::Whole && self.obstacle.is_none()
    }

    fn touch_at(&self, path: &Path) -> Option<&Touch> {
        self.touched.get(path.parent()?)?.get(path)
    }

    /// Whether the job has made, changed or removed this entry.
    fn has_changed(&self, path: &Path) -> bool {
        self.touch_at(path)
            .is_some_and(|touch| touch.before != Version::at(path))
    }

    /// Whether it lies in a folder that the job made, so that nothing there is older than the run.
    pub(super) fn is_in_own_folder(&self, path: &Path) -> bool {
        path.ancestors()
            .skip(1)
            .any(|folder| self.has_changed(folder))
    }

    pub(super) fn is_own(&self, path: &Path) -> bool {
        let is_replaced = self.has_changed(path)
            && self
                .touch_at(path)
                .is_some_and(|touch| !touch.keeps_earlier_bytes);
        is_replaced || self.is_in_own_folder(path)
    }

    /// The job uses the entry at this real path, or its absence.
    pub(super) fn depend_on(&mut self, path: &Path, need: Need) -> io::Result<()> {
        if !self.wants_dependencies() {
            return Ok(());
        } else if self.is_own(path) {
            self.seek_in_own_folder(path);
            return Ok(());
        }
        let (entry, is_amended) = (path.symlink_metadata().ok(), self.has_changed(path));
        let version = entry.as_ref().map(Version::of);
        let state = |need: Need| {
            entry.as_ref().map_or(Ok(State::Absent), |entry| {
                State::of(path, entry, need == Need::Bytes)
            })
        };
        match self.used.get_mut(path) {
            None => {
                _ = self.used.insert(
                    path.to_owned(),
                    Use {
                        version,
                        state: state(need)?,
                        need,
                    },
                )
            }
            Some(first) if need <= first.need => {}
            Some(first) => {
                // Once the job has amended a file, its earlier bytes can no longer be hashed.
                if matches!(first.state, State::LargeFile { .. }) && !is_amended {
                    first.state = state(need)?;
                }
                first.need = need;
            }
        }
        Ok(())
    }

    /// The job looks for `whole`, and gets no further than the real path `at`.
    pub(super) fn miss(&mut self, at: &Path, whole: PathBuf, follows_last_link: bool, need: Need) {
        if !self.wants_dependencies() {
            return;
        } else if self.is_own(at) {
            return self.seek_in_own_folder(&whole);
        }
        let known = self
            .unfound
            .entry((whole, follows_last_link))
            .or_insert(need);
        *known = need.max(*known);
    }

    fn seek_in_own_folder(&mut self, path: &Path) {
        if self.touch_at(path).is_none() {
            self.sought.insert(path.to_owned());
        }
    }

    /// The names that the job has changed by now would be the same in any run, so they are ignored.
    pub(super) fn list(&mut self, folder: &Path) -> io::Result<()> {
        if !self.wants_dependencies() || self.listed.contains_key(folder) || self.is_own(folder) {
            return Ok(());
        }
        let changed = self
            .touched
            .get(folder)
            .into_iter()
            .flat_map(HashMap::keys)
            .filter(|path| self.has_changed(path));
        let ignored = Vec::from_iter(
            changed.filter_map(|path| Some(text::lossless(path.file_name()?.as_bytes()))),
        );
        let mut names = listing(folder)?;
        ignored.iter().for_each(|name| _ = names.remove(name));
        self.listed
            .insert(folder.to_owned(), State::Listed { names, ignored });
        Ok(())
    }

    /// The job is about to change the entry at this real path.
    pub(super) fn touch(
        &mut self,
        path: &Path,
        change: Change,
        writer: Option<Writer>,
    ) -> io::Result<()> {
        let keeps_earlier_bytes = change == Change::Amends && !self.is_own(path);
        if keeps_earlier_bytes {
            self.depend_on(path, Need::Nothing)?;
        }
        let was_in_own_folder = self.is_in_own_folder(path);
        let in_folder = self
            .touched
            .entry(path.parent().unwrap_or(path).to_owned())
            .or_default();
        let touch = in_folder.entry(path.to_owned()).or_insert_with(|| Touch {
            before: Version::at(path),
            was_in_own_folder,
            keeps_earlier_bytes,
            earlier_sha256: None,
            writer: None,
        });
        if keeps_earlier_bytes && touch.writer.is_none() && writer.is_some() {
            touch.earlier_sha256 = hash_if_small(path);
        }
        // A replacement that fails must not hide what an amendment has kept.
        touch.keeps_earlier_bytes |= keeps_earlier_bytes;
        touch.writer = writer.or(touch.writer);
        Ok(())
    }

    /// The job is about to give the entry at `from` the name `to`. Its files keep their writers.
    pub(super) fn move_to(&mut self, from: &Path, to: &Path, mover: Writer) -> io::Result<()> {
        self.touch(
            to,
            Change::Replaces,
            self.touch_at(from)
                .and_then(|touch| touch.writer)
                .or(Some(mover)),
        )?;
        if from.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
            for entry in walkdir::WalkDir::new(from)
                .min_depth(1)
                .into_iter()
                .flatten()
            {
                let writer = self.touch_at(entry.path()).and_then(|touch| touch.writer);
                self.touch(
                    &to.join(entry.path().strip_prefix(from).unwrap_or(from)),
                    Change::Replaces,
                    writer,
                )?;
            }
        }
        Ok(())
    }

    fn changes(&self) -> Recorded {
        let mut recorded = Recorded {
            has_gaps: self.has_gaps,
            ..Recorded::default()
        };
        for (path, touch) in self
            .touched
            .values()
            .flatten()
            .filter(|(path, _)| self.has_changed(path))
        {
            let Ok(entry) = path.symlink_metadata() else {
                recorded
                    .removed
                    .extend((!touch.was_in_own_folder).then(|| name(path)));
                recorded.changed.push(name(path));
                continue;
            };
            let has_other_bytes = || {
                touch
                    .earlier_sha256
                    .is_none_or(|earlier| hash_if_small(path) != Some(earlier))
            };
            if let Some(writer) = touch
                .writer
                .filter(|_| entry.is_file() && has_other_bytes())
            {
                recorded.written.push((name(path), writer));
            }
            let was_missed = |follows_last_link: bool| {
                self.unfound
                    .contains_key(&(path.clone(), follows_last_link))
            };
            if self.used.contains_key(path)
                || self.sought.contains(path)
                || was_missed(true)
                || was_missed(false)
            {
                recorded.looked_at_first.push(name(path));
            }
            recorded.changed.push(name(path));
        }
        recorded
    }

    pub(in crate::collect) fn finish(&mut self) -> Recorded {
        let mut recorded = self.changes();
        let is_untouched =
            |path: &Path| self.touch_at(path).is_none() && !self.is_in_own_folder(path);
        let mut used = self.used.iter();
        if let Some((path, _)) =
            used.find(|(path, first)| is_untouched(path) && first.version != Version::at(path))
        {
            self.give_up(format!(
                "{} changed while it ran, and not by a call that was seen",
                path.display()
            ));
        }
        recorded.obstacle = self.obstacle.take();
        let used = Vec::from_iter(std::mem::take(&mut self.used).into_iter().map(
            |(path, first)| {
                // Asking about a file, and then adding to it, comes to reading it.
                let is_amended = self
                    .touch_at(&path)
                    .is_some_and(|touch| touch.keeps_earlier_bytes);
                let need = if is_amended && first.need == Need::Kind {
                    Need::Bytes
                } else {
                    first.need
                };
                (path, first.state, need)
            },
        ));
        let unfound = std::mem::take(&mut self.unfound).into_iter().map(
            |((path, follows_last_link), need)| {
                (
                    path,
                    if follows_last_link {
                        State::Unreachable
                    } else {
                        State::Absent
                    },
                    need,
                )
            },
        );
        let listed = std::mem::take(&mut self.listed)
            .into_iter()
            .map(|(path, state)| (path, state, Need::Kind));
        recorded
            .dependencies
            .extend(
                used.into_iter()
                    .chain(unfound)
                    .chain(listed)
                    .map(|(path, state, need)| Dependency {
                        path: name(&path),
                        state,
                        need,
                    }),
            );
        recorded
    }
}
