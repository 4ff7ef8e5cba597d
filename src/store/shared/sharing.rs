//! Putting evidence into the bucket.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::Path;

use md5::{Digest as _, Md5};

use super::borrowing::holds;
use super::{Shared, Trouble, for_each_request, lock, prefix_of_version, short_digest};
use crate::encoding::digest::{Digest, in_chunks};
use crate::encoding::json;
use crate::messages::progress::Progress;
use crate::resources::{disk, limits};
use crate::store::{Keeping, RECORDS, Record, Store, TEMPORARY};
use crate::verify::bundle::{BLOBS, Blob, BlobKind, COMPRESSED, Chain, Link, Location};
use crate::verify::observation::PackageId;

/// How others are to find a record's evidence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filing {
    /// Under each package's name and version. Every run does this, so a whole record for each would
    /// be too many to read.
    ByPackage,
    /// The same, for evidence that was sought under the purpose `current`. It has records of its own,
    /// so that a host with old metadata does not replace them.
    ByPackageAsCurrent,
    /// As one record that every run reads. It can hold attestations, keys and loose archives.
    Whole,
}

impl Store {
    /// Uploads what the bucket lacks of a record. [`Self::has_unshared_evidence`] tells of a failure.
    pub(crate) fn share(&self, record: &Record, filing: Filing, progress: &dyn Progress) {
        let Some(shared) = &self.shared else { return };
        let records = match filing {
            _ if record.blobs.is_empty() => return,
            Filing::ByPackage | Filing::ByPackageAsCurrent => by_package(record, filing),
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
        let is_intact = match shared.compare(&key, blob.path())? {
            Comparison::Absent => false,
            Comparison::Same => true,
            // An encrypting service has other tags, and two releases may compress differently.
            Comparison::InDoubt => {
                let download = shared.read(|bucket| bucket.get(&key, limits::SHARED_BLOB.most))?;
                download.is_some_and(|download| holds(&download, &key, digest))
            }
        };
        if is_intact {
            return Ok(());
        }
        shared.upload_blob(digest, &blob)
    }

    /// A record that differs is replaced. Either will do if both are good, and ours is known to be.
    fn share_record(&self, shared: &Shared, key: &str, record: &Record) -> Result<(), Trouble> {
        let local = |error: &dyn std::error::Error| Trouble(error.to_string());
        let file =
            disk::temporary_file(&self.folder.join(TEMPORARY)).map_err(|error| local(&error))?;
        let bytes = json::write(record).map_err(|error| local(&error))?;
        fs::write(file.path(), bytes).map_err(|error| local(&error))?;
        match shared.compare(key, file.path())? {
            Comparison::Absent => return shared.bucket.put(key, file.path()),
            Comparison::Same => {}
            // Read-only credentials are no reason to say that evidence is missing there.
            Comparison::InDoubt => _ = shared.bucket.put(key, file.path()),
        }
        Ok(())
    }
}

/// What an object's tag says of whether it has the bytes of a local file.
enum Comparison {
    Absent,
    Same,
    InDoubt,
}

impl Shared {
    fn compare(&self, key: &str, file: &Path) -> Result<Comparison, Trouble> {
        if lock(&self.damaged).contains(key) {
            return Ok(Comparison::Absent);
        }
        let Some(tag) = self.read(|bucket| bucket.tag(key))? else {
            return Ok(Comparison::Absent);
        };
        let mut hash = Md5::new();
        let read = File::open(file).and_then(|file| {
            in_chunks(file, |chunk| {
                hash.update(chunk);
                Ok(())
            })
        });
        Ok(if read.is_ok() && hex::encode(hash.finalize()) == tag {
            Comparison::Same
        } else {
            Comparison::InDoubt
        })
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
fn by_package(record: &Record, filing: Filing) -> Vec<(String, Record)> {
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
    // A frozen suite is current only beside the signed text of its updates.
    let is_current = filing == Filing::ByPackageAsCurrent;
    let signed_texts = record
        .chains
        .iter()
        .filter(|_| is_current)
        .filter_map(signed_text_alone);
    let signed_texts = Vec::from_iter(signed_texts);
    let of_chain = |(package, chain): (&PackageId, Chain)| {
        let archives = chain.archives().map(|(_, digest)| digest);
        let named: BTreeSet<Digest> = archives.chain(keys.iter().map(|key| key.sha256)).collect();
        let evidence = short_digest(&String::from_iter(named.iter().map(Digest::to_string)));
        let is_another = |text: &&Chain| text.blobs().next() != chain.blobs().next();
        let mut chains = Vec::from_iter(signed_texts.iter().filter(is_another).cloned());
        chains.insert(0, chain);
        let linked = chains
            .iter()
            .flat_map(Chain::blobs)
            .filter_map(|(digest, _)| blobs.get(&digest));
        let own_blobs = BTreeSet::from_iter(linked.chain(&keys).copied());
        let suffix = if is_current { "-current" } else { "" };
        (
            format!("{}{evidence}{suffix}.json", prefix_of_version(package)),
            Record::new(
                own_blobs.into_iter().collect(),
                chains,
                Keeping::WhileInstalled,
            ),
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

/// A repository's chain without its indexes and packages. `None` if a package itself is what was signed.
fn signed_text_alone(chain: &Chain) -> Option<Chain> {
    let alone = |link: &Link| Link {
        below: Vec::new(),
        ..link.clone()
    };
    let is_of_a_repository = chain.links.iter().all(|link| link.package.is_none());
    is_of_a_repository.then(|| Chain {
        family: chain.family.clone(),
        links: chain.links.iter().map(alone).collect(),
    })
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
