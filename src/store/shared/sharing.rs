//! Putting evidence into the bucket.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use super::{Shared, Trouble, for_each_request, lock, prefix_of_version, short_digest};
use crate::encoding::digest::Digest;
use crate::encoding::json;
use crate::messages::progress::Progress;
use crate::resources::{disk, limits};
use crate::store::{Keeping, RECORDS, Record, Store, TEMPORARY};
use crate::verify::bundle::{BLOBS, Blob, BlobKind, COMPRESSED, Chain, Link, Location};
use crate::verify::observation::PackageId;

/// How others are to find a record's evidence.
#[derive(Clone, Copy)]
pub(crate) enum Filing {
    /// Under each package's name and version. Every run does this, so a whole record for each would
    /// be too many to read.
    ByPackage,
    /// As one record that every run reads. It can hold attestations, keys and loose archives.
    Whole,
}

impl Store {
    /// Uploads what the bucket lacks of a record. [`Self::has_unshared_evidence`] tells of a failure.
    pub(crate) fn share(&self, record: &Record, filing: Filing, progress: &dyn Progress) {
        let Some(shared) = &self.shared else { return };
        let records = match filing {
            _ if record.blobs.is_empty() => return,
            Filing::ByPackage => by_package(record),
            Filing::Whole => {
                let digest = Digest::of(&json::write(record).unwrap_or_default());
                vec![(format!("{RECORDS}/{digest}.json"), record.clone())]
            }
        };
        progress.stage("Sharing the evidence", record.blobs.len() + records.len());
        let attempt = |upload: &dyn Fn() -> Result<(), Trouble>| {
            if shared.unshared.get().is_none()
                && let Err(trouble) = upload()
            {
                let _ = shared.unshared.set(trouble);
            }
            progress.step();
        };
        for_each_request(&record.blobs, |blob| {
            attempt(&|| self.share_blob(shared, blob.sha256))
        });
        for_each_request(&records, |(key, record)| {
            attempt(&|| self.share_record(shared, key, record))
        });
    }

    fn share_blob(&self, shared: &Shared, digest: Digest) -> Result<(), Trouble> {
        let blob = self.locate_here(digest).ok_or_else(|| lost(digest))?;
        let key = key_of(digest, &blob);
        // Two releases may compress the same bytes differently.
        let fits = |size: u64| size == blob.stored_length() || (blob.is_compressed() && size > 0);
        if shared.has(&key, fits)? {
            return Ok(());
        }
        shared.upload_blob(digest, &blob)
    }

    fn share_record(&self, shared: &Shared, key: &str, record: &Record) -> Result<(), Trouble> {
        if shared.has(key, |size| size > 0)? {
            return Ok(());
        }
        let local = |error: &dyn std::error::Error| Trouble(error.to_string());
        let file =
            disk::temporary_file(&self.folder.join(TEMPORARY)).map_err(|error| local(&error))?;
        let bytes = json::write(record).map_err(|error| local(&error))?;
        fs::write(file.path(), bytes).map_err(|error| local(&error))?;
        shared.bucket.put(key, file.path())
    }
}

impl Shared {
    fn has(&self, key: &str, fits: impl Fn(u64) -> bool) -> Result<bool, Trouble> {
        let is_damaged = lock(&self.damaged).contains(key);
        Ok(!is_damaged && self.read(|bucket| bucket.size(key))?.is_some_and(fits))
    }

    pub(super) fn upload_blob(&self, digest: Digest, blob: &Location) -> Result<(), Trouble> {
        let size = limits::SHARED_BLOB.check(blob.stored_length());
        size.map_err(|error| Trouble(error.cause().to_owned()))?;
        if !blob.holds(digest) {
            return Err(lost(digest));
        }
        self.bucket.put(&key_of(digest, blob), blob.path())
    }
}

fn lost(digest: Digest) -> Trouble {
    Trouble(format!(
        "the local blob {digest} is missing or damaged; run `distproof store verify`"
    ))
}

fn key_of(digest: Digest, blob: &Location) -> String {
    let suffix = if blob.is_compressed() { COMPRESSED } else { "" };
    format!("{BLOBS}/{digest}{suffix}")
}

/// A record for each package, with its key. The key names the archive and the signers and not the
/// metadata, so a package that has not changed adds nothing from one night to the next.
fn by_package(record: &Record) -> Vec<(String, Record)> {
    let blobs: HashMap<Digest, Blob> = record
        .blobs
        .iter()
        .map(|blob| (blob.sha256, *blob))
        .collect();
    let keys = Vec::from_iter(
        record
            .blobs
            .iter()
            .filter(|blob| blob.kind == BlobKind::Key)
            .copied(),
    );
    let of_chain = |(package, chain): (&PackageId, Chain)| {
        let archives = chain.archives().map(|(_, digest)| digest);
        let named: BTreeSet<Digest> = archives.chain(keys.iter().map(|key| key.sha256)).collect();
        let evidence = short_digest(&String::from_iter(named.iter().map(Digest::to_string)));
        let linked = chain.blobs().filter_map(|(digest, _)| blobs.get(&digest));
        let own_blobs = linked.chain(&keys).copied().collect();
        (
            format!("{}{evidence}.json", prefix_of_version(package)),
            Record::new(own_blobs, vec![chain], Keeping::WhileInstalled),
        )
    };
    let mut records = Vec::new();
    for chain in &record.chains {
        for (package, links) in ways_to_packages(&chain.links) {
            let family = chain.family.clone();
            records.push(of_chain((package, Chain { family, links })));
        }
    }
    records
}

/// For each package below these links, the links without the other packages. One that leads to no
/// package, such as a signature, stays in its place.
fn ways_to_packages(links: &[Link]) -> Vec<(&PackageId, Vec<Link>)> {
    let ways: Vec<_> = links.iter().map(ways_through).collect();
    let beside = Vec::from_iter((0..links.len()).filter(|position| ways[*position].is_empty()));
    let mut all = Vec::new();
    for (position, ways) in ways.into_iter().enumerate() {
        for (package, link) in ways {
            let mut own = Vec::from_iter(beside.iter().map(|other| links[*other].clone()));
            own.insert(beside.partition_point(|other| *other < position), link);
            all.push((package, own));
        }
    }
    all
}

fn ways_through(link: &Link) -> Vec<(&PackageId, Link)> {
    if let Some(package) = &link.package {
        return vec![(package, link.clone())];
    }
    let bare = Link {
        below: Vec::new(),
        ..link.clone()
    };
    let ways = ways_to_packages(&link.below).into_iter();
    ways.map(|(package, below)| {
        (
            package,
            Link {
                below,
                ..bare.clone()
            },
        )
    })
    .collect()
}
