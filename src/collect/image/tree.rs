//! A flattened image, from which any file can be read.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind, Read};
use std::sync::{Mutex, OnceLock, PoisonError};

use jiff::Timestamp;

use super::blob;
use super::damage::{damaged, unreadable};
use super::file_system::{EntryId, FileSystem, LastLink, Shape, Stored, names};
use super::flatten::{Dispute, Flattened, Flattener};
use super::kept::Kept;
use super::layer::{Allowance, Hashing, Layer};
use super::tar_reader::discard;
use crate::collect::root_tree::{Inode, RootTree};
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::family::installed::{Content, Stamp, Tree};
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits::{self, Budget};

/// When a file has to be read again, its neighbours up to this size are kept on the way.
const SMALL_NEIGHBOUR: u64 = 1 << 20;

pub(super) struct ImageTree {
    pub(super) system: FileSystem,
    /// See [`Flattened::disputed`].
    pub(super) disputed: Option<Dispute>,
    /// Each distinct layer once.
    layers: Vec<Layer>,
    /// Tells this tree's stamps from those of any other.
    identity: Digest,
    kept: Kept,
    read_again: Budget,
    /// Held while a file that was not kept is fetched, since that may bring the next one too.
    fetching: Mutex<()>,
    /// A family passes over a file that it cannot read, so the first failure is noted here.
    failure: OnceLock<Error>,
}

impl ImageTree {
    /// `stack` has the lowest layer first.
    pub(super) fn of(stack: &[Layer], identity: Digest, progress: &dyn Progress) -> Result<Self> {
        let (mut layers, mut known) = (Vec::<Layer>::new(), HashMap::new());
        let mut positions = Vec::new();
        for layer in stack {
            let position = *known.entry(&layer.blob).or_insert(layers.len());
            match layers.get(position) {
                None => layers.push(layer.clone()),
                Some(same) if same == layer => {}
                Some(_) => return Err(damaged("it gives two digests for one layer")),
            }
            positions.push(position);
        }

        progress.stage("Reading layers", layers.len());
        let (allowance, kept) = (Allowance::new(), Kept::default());
        let blobs: Vec<_> = layers.iter().map(|layer| &layer.blob).collect();
        let members = blob::read_each(&blobs, |position, stored| {
            (layers[position].scan(stored, &allowance, &kept)).inspect(|_| progress.step())
        })?;
        let mut flattener = Flattener::new();
        for position in positions {
            flattener.apply_next_layer(position, &members[position])?;
        }
        let Flattened { system, disputed } = flattener.finish()?;
        Ok(Self {
            system,
            disputed,
            layers,
            identity,
            kept,
            read_again: Budget::new(limits::IMAGE_READ_AGAIN),
            fetching: Mutex::default(),
            failure: OnceLock::new(),
        })
    }

    /// Fails if any answer that this tree gave was not the image's own.
    pub(super) fn check_answers(&self) -> Result<()> {
        self.system.steps.spend(0)?;
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn stored(&self, entry: EntryId) -> Option<Stored> {
        match self.system.inode(entry).shape {
            Shape::Regular(stored) => Some(stored),
            _ => None,
        }
    }

    /// Streams these files again, with at most one pass over each layer. Hard links share their
    /// content, so `visit` gets the keys of all the files that a stream stands for. No result is
    /// given unless every stream had the bytes that were hashed at first.
    pub(super) fn stream<K: Sync, T: Send>(
        &self,
        files: impl IntoIterator<Item = (K, Stored)>,
        visit: impl Fn(&[K], &mut dyn Read) -> io::Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut by_place: BTreeMap<(usize, u64), (Stored, Vec<K>)> = BTreeMap::new();
        for (key, stored) in files {
            let place = by_place.entry((stored.blob, stored.offset));
            place.or_insert((stored, Vec::new())).1.push(key);
        }
        let failed = |error: io::Error| unreadable("a layer for a second time", &error);
        let (mut results, mut to_read) = (Vec::new(), Vec::new());
        for (stored, keys) in by_place.values() {
            match self.kept.get(stored.hashed.sha256) {
                Some(bytes) => results.push(visit(keys, &mut &bytes[..]).map_err(failed)?),
                None => to_read.push((stored, keys)),
            }
        }

        let by_layer: Vec<_> =
            (to_read.chunk_by(|left, right| left.0.blob == right.0.blob)).collect();
        let blobs: Vec<_> = (by_layer.iter())
            .map(|files| &self.layers[files[0].0.blob].blob)
            .collect();
        let in_archive = blobs
            .iter()
            .filter(|blob| blob.compression != Compression::None);
        (self.read_again).spend(in_archive.map(|blob| blob.offset).max().unwrap_or(0))?;
        let read_layer = |position: usize, stored: &mut dyn Read| {
            let (compression, stored) = blob::sniff_layer(stored)?;
            let mut layer = self.read_again.charging(compression.decoder(stored)?);
            let (mut results, mut reached) = (Vec::new(), 0);
            for (stored, keys) in by_layer[position] {
                discard(&mut layer, stored.offset - reached)?;
                let mut content = Hashing::new(layer.by_ref().take(stored.size));
                results.push(visit(keys, &mut content)?);
                if content.finish()? != stored.hashed.sha256 {
                    return Err(io::Error::other("it has changed since it was first read"));
                }
                reached = stored.offset + stored.size;
            }
            Ok(results)
        };
        let read = blob::read_each(&blobs, |position, stored| {
            read_layer(position, stored).map_err(failed)
        })?;
        results.extend(read.into_iter().flatten());
        Ok(results)
    }

    /// Whoever reads one file of a folder tends to read the others, so those come along.
    fn fetch(&self, entry: EntryId, wanted: Stored) -> Result<Vec<u8>> {
        #[derive(PartialEq)]
        enum Role {
            Wanted,
            Neighbour(u64),
        }
        let _one_at_a_time = self.fetching.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bytes) = self.kept.get(wanted.hashed.sha256) {
            return Ok(bytes.to_vec());
        }
        let entries = &self.system.entries;
        let folder = &entries[entries[entry].parent].children;
        self.system.steps.spend(folder.len() as u64)?;
        let neighbours = (folder.values())
            .filter_map(|neighbour| self.stored(*neighbour))
            .filter(|other| other.blob == wanted.blob && other.size <= SMALL_NEIGHBOUR)
            .filter(|other| self.kept.get(other.hashed.sha256).is_none())
            .filter(|other| self.kept.reserve(other.size))
            .map(|other| (Role::Neighbour(other.size), other));
        let files = [(Role::Wanted, wanted)].into_iter().chain(neighbours);
        let found = self.stream(files, |roles, content| match roles {
            [Role::Neighbour(size), ..] => self.kept.keep(content, *size).map(|_| None),
            _ => {
                let mut bytes = Vec::with_capacity(wanted.size as usize);
                content.read_to_end(&mut bytes)?;
                if roles.len() > 1 {
                    self.kept.keep(&bytes[..], wanted.size)?;
                }
                Ok(Some(bytes))
            }
        })?;
        Ok(found.into_iter().flatten().next().unwrap_or_default())
    }

    fn inode_number(&self, path: &[u8]) -> Option<usize> {
        let entry = self.system.find(path, LastLink::Follow).ok()?;
        Some(self.system.entries[entry].inode)
    }
}

impl Tree for ImageTree {
    fn read(&self, path: &[u8]) -> io::Result<Content> {
        let entry = self.system.find(path, LastLink::Follow)?;
        let stored = (self.stored(entry)).ok_or(io::Error::other("it is not a regular file"))?;
        let limit = limits::DATABASE_FILE;
        (limit.check(stored.size)).map_err(|_| io::Error::other(limit))?;
        let bytes = match self.kept.get(stored.hashed.sha256) {
            Some(bytes) => bytes.to_vec(),
            None => self
                .fetch(entry, stored)
                .map_err(|error| io::Error::other(self.failure.get_or_init(|| error).clone()))?,
        };
        let modified = self.system.inode(entry).modified;
        Ok(Content {
            bytes,
            modified_at: modified.and_then(|second| Timestamp::from_second(second).ok()),
        })
    }

    fn list(&self, folder: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let folder = self.system.find(folder, LastLink::Follow)?;
        if !self.system.is_folder(folder) {
            return Err(ErrorKind::NotADirectory.into());
        }
        let names = self.system.entries[folder].children.keys();
        Ok(names.map(|name| name.to_vec()).collect())
    }

    fn stamp(&self, path: &[u8]) -> Option<Stamp> {
        let inode = self.inode_number(path)?.to_le_bytes();
        Some(Stamp([&self.identity.bytes()[..], &inode].concat()))
    }

    fn real_path(&self, path: &[u8]) -> Option<Vec<u8>> {
        let entry = self.system.find(path, LastLink::Follow).ok()?;
        Some(self.system.path_of(entry))
    }

    fn is_same(&self, left: &[u8], right: &[u8]) -> bool {
        self.inode_number(left)
            .is_some_and(|left| Some(left) == self.inode_number(right))
    }
}

impl RootTree for ImageTree {
    fn inode_at(&self, path: &[u8]) -> Option<Inode> {
        Some((0, self.inode_number(path)? as u64))
    }

    fn has_entry(&self, path: &[u8]) -> bool {
        self.system.find(path, LastLink::Keep).is_ok()
    }

    fn is_reached_without_links(&self, path: &[u8]) -> bool {
        let real = self.real_path(path);
        real.is_some_and(|real| names(&real).eq(names(path)))
    }

    /// No file of an image is ever mapped.
    fn has_mapped_file_at(&self, _: &[u8], _: ([u32; 2], u64)) -> bool {
        false
    }
}
