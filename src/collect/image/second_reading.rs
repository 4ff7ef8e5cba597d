//! The hashes that only a few files of an image need, for which those files are read again.

use std::collections::HashMap;
use std::io::Read;

use super::OpenImage;
use super::file_system::LastLink;
use crate::collect::sha512;
use crate::family;
use crate::messages::error::Result;
use crate::verify::observation::{File, Observation};

impl OpenImage {
    /// Streams these observed files again, with at most one pass over each layer. `visit` gets one
    /// content, and all the files that are hard links to it. The results come in any order, and only
    /// if the bytes are those that were observed.
    pub(in crate::collect) fn read_again<'a, T: Send>(
        &self,
        files: impl IntoIterator<Item = &'a File>,
        visit: impl Fn(&[&'a File], &mut dyn Read) -> T + Sync,
    ) -> Result<Vec<T>> {
        let with_content = |file: &'a File| {
            let entry = self.tree.system.find(&file.path.0, LastLink::Keep).ok()?;
            Some((file, self.tree.stored(entry)?))
        };
        let files = files.into_iter().filter_map(with_content);
        (self.tree).stream(files, |same, content| Ok(visit(same, content)))
    }

    pub(super) fn add_sha512(&self, observation: &mut Observation) -> Result<()> {
        let hashes = self.read_again(sha512::wanted(observation), |same, content| {
            let ids: Vec<usize> = same.iter().map(|file| file.id).collect();
            (ids, sha512::of(same[0], content))
        })?;
        for (ids, sha512) in hashes {
            for id in ids {
                observation.files[id].sha512.clone_from(&sha512);
            }
        }
        Ok(())
    }

    /// Records for each of these files whether its package's own checksum fits it. Of several hard
    /// links, only the first is compared.
    pub(crate) fn compare_with_database(
        &self,
        observation: &mut Observation,
        files: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let mut checksums = HashMap::new();
        let mut has_checksums = |file: &&File| {
            file.claim_with_checksum().is_some_and(|claim| {
                let package = &observation.packages[claim.package];
                let read =
                    || family::named(package.family.as_deref()?)?.checksums(&self.tree, package);
                checksums.entry(package.id).or_insert_with(read).is_some()
            })
        };
        let files = files.into_iter().map(|id| &observation.files[id]);
        let files: Vec<&File> = files.filter(&mut has_checksums).collect();
        let results = self.read_again(files, |same, content| {
            let (file, claim) = (same[0], same[0].claim_with_checksum()?);
            let path = observation.shipped_path(file, claim);
            let checksums = checksums.get(&claim.package)?.as_ref()?;
            Some((file.id, checksums.compare(&path, content)?))
        })?;
        for (id, result) in results.into_iter().flatten() {
            observation.files[id].database_sum = Some(result);
        }
        Ok(())
    }
}
