//! Looking after a bucket: what it holds, and what is damaged.

use std::collections::{BTreeMap, BTreeSet};

use super::borrowing::holds;
use super::{Object, PACKAGES, Shared, Trouble, for_each_request, lock};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::resources::limits;
use crate::store::{Inventory, RECORDS, Record, Store};
use crate::verify::bundle::{BLOBS, parse_blob_name};

impl Shared {
    fn blobs(&self) -> Result<Vec<(Digest, Object)>, Trouble> {
        let prefix = format!("{BLOBS}/");
        let named = |object: Object| {
            let (digest, _) = parse_blob_name(object.key.strip_prefix(&prefix)?)?;
            Some((digest, object))
        };
        let objects = self.read(|bucket| bucket.list(&prefix))?;
        Ok(objects.into_iter().filter_map(named).collect())
    }

    fn records(&self) -> Result<Vec<Record>, Trouble> {
        let mut objects = self.read(|bucket| bucket.list(&format!("{RECORDS}/")))?;
        objects.extend(self.read(|bucket| bucket.list(&format!("{PACKAGES}/")))?);
        objects.retain(|object| object.key.ends_with(".json"));
        let records = for_each_request(&objects, |object| self.download_record(&object.key));
        self.read(|_| Ok(records.into_iter().flatten().collect()))
    }

    fn unreadable(&self, Trouble(why): Trouble) -> Error {
        Error::new(
            format!(
                "cannot read the shared store {}: {why}",
                self.bucket.address()
            ),
            "Check the address and the AWS variables, and try again.",
        )
    }
}

impl Store {
    /// `None` without a bucket.
    pub(crate) fn shared_inventory(&self) -> Option<Result<Inventory>> {
        let shared = self.shared.as_ref()?;
        let inventory = || {
            let records = shared.records()?;
            let sizes = shared
                .blobs()?
                .into_iter()
                .map(|(digest, object)| (digest, object.size));
            Ok(Inventory::of(&sizes.collect::<BTreeMap<_, _>>(), &records))
        };
        Some(inventory().map_err(|trouble| shared.unreadable(trouble)))
    }

    /// Reads the whole bucket, and mends what the local store can. Gives the number of intact blobs,
    /// and describes each fault. `None` without a bucket.
    pub(crate) fn verify_shared(
        &self,
        progress: &dyn Progress,
    ) -> Option<Result<(usize, Vec<String>)>> {
        let shared = self.shared.as_ref()?;
        let verified = self.verify_bucket(shared, progress);
        Some(verified.map_err(|trouble| shared.unreadable(trouble)))
    }

    fn verify_bucket(
        &self,
        shared: &Shared,
        progress: &dyn Progress,
    ) -> Result<(usize, Vec<String>), Trouble> {
        // Blobs are written before their records, so in this order no writer can make one seem lost.
        let (records, blobs) = (shared.records()?, shared.blobs()?);
        progress.stage("Reading blobs", blobs.len());
        let is_intact = for_each_request(&blobs, |(digest, Object { key, .. })| {
            let download = shared.read(|bucket| bucket.get(key, limits::SHARED_BLOB.most))?;
            progress.step();
            Ok(download.is_some_and(|download| holds(&download, key, *digest)))
        });
        let is_intact: Vec<bool> = is_intact.into_iter().collect::<Result<_, Trouble>>()?;
        let mut problems: BTreeMap<Digest, &str> = (blobs.iter().zip(&is_intact))
            .filter(|(_, is_intact)| !**is_intact)
            .map(|((digest, _), _)| (*digest, "damaged"))
            .collect();
        let listed: BTreeSet<Digest> = blobs.iter().map(|(digest, _)| *digest).collect();
        let named = records
            .iter()
            .flat_map(|record| &record.blobs)
            .map(|blob| blob.sha256);
        problems.extend(
            named
                .filter(|digest| !listed.contains(digest))
                .map(|digest| (digest, "missing")),
        );

        let mut faults = Vec::from_iter(
            lock(&shared.damaged)
                .drain()
                .map(|key| format!("the record {key} cannot be read")),
        );
        faults.sort();
        for (digest, problem) in problems {
            let fate = match self
                .locate_here(digest)
                .map(|blob| shared.upload_blob(digest, &blob))
            {
                Some(Ok(())) => "was restored from the local store".to_owned(),
                Some(Err(Trouble(why))) => format!("could not be restored: {why}"),
                None => "the local store has no copy".to_owned(),
            };
            faults.push(format!("the blob {digest} is {problem}, and {fate}"));
        }
        Ok((
            is_intact.iter().filter(|is_intact| **is_intact).count(),
            faults,
        ))
    }
}
