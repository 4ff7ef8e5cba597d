//! A kept run as the cache stores it: one line of JSON, and then the bytes that it names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Refusal;
use super::outputs::Output;
use crate::collect::launch::footprint::Dependency;
use crate::encoding::digest::Digest;
use crate::verify::observation::SubjectPath;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// Of the original's observation, which names its standard output and error.
    pub(super) observation: Digest,
    pub(super) dependencies: Vec<Dependency>,
    /// In the order in which they were declared.
    pub(super) outputs: Vec<Output>,
    /// Where the original changed anything, which helps to explain a miss.
    pub(super) changed: Vec<SubjectPath>,
}

pub(crate) struct Entry<'a> {
    pub(super) plan: Plan,
    blobs: BTreeMap<Digest, &'a [u8]>,
}

/// The bytes of an entry that is being made.
pub(super) struct Blobs {
    by_digest: BTreeMap<Digest, Vec<u8>>,
    room: u64,
}

impl<'a> Entry<'a> {
    /// Each blob is known by the hash that it has now. `None` unless all the outputs are there.
    pub(crate) fn parse(stored: &'a [u8]) -> Option<Self> {
        let (line, mut rest) = stored.split_at(memchr::memchr(b'\n', stored)? + 1);
        let (plan, lengths): (Plan, Vec<usize>) = serde_json::from_slice(line).ok()?;
        let mut blobs = BTreeMap::new();
        for length in lengths {
            let blob = rest.split_off(..length)?;
            blobs.insert(Digest::of(blob), blob);
        }
        let is_whole = plan
            .outputs
            .iter()
            .all(|output| output.is_whole(|digest| blobs.contains_key(&digest)));
        is_whole.then_some(Self { plan, blobs })
    }

    pub(super) fn blob(&self, digest: Digest) -> Option<&'a [u8]> {
        self.blobs.get(&digest).copied()
    }
}

impl Blobs {
    pub(super) fn with_room(room: u64) -> Self {
        Self {
            by_digest: BTreeMap::new(),
            room,
        }
    }

    pub(super) fn too_large() -> Refusal {
        "its outputs are larger than --cache-size, or than 256 MiB".to_owned()
    }

    pub(super) fn check_room_for(&self, size: u64) -> Result<(), Refusal> {
        (size <= self.room)
            .then_some(())
            .ok_or_else(Self::too_large)
    }

    pub(super) fn add(&mut self, bytes: Vec<u8>) -> Result<Digest, Refusal> {
        self.check_room_for(bytes.len() as u64)?;
        self.room -= bytes.len() as u64;
        let digest = Digest::of(&bytes);
        self.by_digest.insert(digest, bytes);
        Ok(digest)
    }

    pub(super) fn into_entry(self, plan: &Plan) -> Result<Vec<u8>, Refusal> {
        let lengths = Vec::from_iter(self.by_digest.values().map(Vec::len));
        let mut entry = serde_json::to_vec(&(plan, lengths)).map_err(|error| error.to_string())?;
        entry.push(b'\n');
        self.check_room_for(entry.len() as u64)?;
        self.by_digest.values().for_each(|blob| entry.extend(blob));
        Ok(entry)
    }
}
