//! The end of a search: keeping what it found, and saying what it did not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::{Reach, Search};
use crate::encoding::digest::Digest;
use crate::family::deb::fetch::examiner::{Listed, Text};
use crate::family::deb::fetch::want::Want;
use crate::family::deb::prove;
use crate::messages::error::Result;
use crate::retain::Retained;
use crate::verify::bundle::{ArchiveLink, Blob, BlobKind, Gap, IndexLink, IndexedChain};
use crate::verify::reason::Reason;

impl Search<'_> {
    /// Why nothing was found for a package.
    fn gap(&self, want: &Want, reach: Reach, found_nothing: bool) -> Gap {
        let searched = match reach {
            Reach::Offline => "the evidence at hand (offline)",
            Reach::Network => "the evidence at hand or the repositories that were asked",
        };
        let (reason, detail) = match (&want.rejected, want.listed, &self.rejected) {
            (Some(rejection), ..) => (Reason::ChainBroken, rejection.clone()),
            // Where other packages were found, what was left out is likely of another repository.
            (None, false, Some(rejection)) if found_nothing => {
                (Reason::ChainBroken, rejection.clone())
            }
            _ if !want.links.is_empty() => (
                Reason::VersionNotAvailable,
                format!("no version of it in {searched} had the observed bytes"),
            ),
            (_, true, _) => (
                Reason::VersionNotAvailable,
                format!(
                    "a signed index listed this version, but its archive was not in {searched}"
                ),
            ),
            (.., rejection) => {
                let aside = rejection
                    .as_ref()
                    .map(|rejection| format!(" ({rejection})"))
                    .unwrap_or_default();
                (
                    Reason::VersionNotAvailable,
                    format!("no signed index in {searched} listed this version{aside}"),
                )
            }
        };
        let not_downloaded =
            reach == Reach::Offline && want.listed && reason == Reason::VersionNotAvailable;
        Gap {
            family: Some(prove::FAMILY.to_owned()),
            package: want.package.clone(),
            reason: reason.name().to_owned(),
            detail,
            not_downloaded,
        }
    }

    /// Copies the chosen chains into the store, and lists them.
    pub(in crate::family::deb::fetch) fn finish(self, reach: Reach) -> Result<Retained> {
        self.examiner.progress.stage("Keeping the evidence", 0);
        let mut by_index: HashMap<*const Listed, (&Listed, BTreeSet<ArchiveLink>)> = HashMap::new();
        let (mut blobs, mut gaps) = (BTreeSet::new(), BTreeMap::new());
        let found_nothing = self.wants.iter().all(|want| want.links.is_empty());
        for want in &self.wants {
            let chosen = want.chosen(&self.trust);
            for link in &chosen {
                let archive = ArchiveLink {
                    package: link.archive.contents().package.clone(),
                    sha256: link.archive.digest(),
                };
                blobs.insert(Blob {
                    kind: BlobKind::Archive,
                    sha256: archive.sha256,
                    size: link.archive.size(),
                });
                by_index
                    .entry(Arc::as_ptr(&link.listed))
                    .or_insert_with(|| (&link.listed, BTreeSet::new()))
                    .1
                    .insert(archive);
            }
            if chosen.is_empty() {
                gaps.insert(&want.package, self.gap(want, reach, found_nothing));
            }
        }

        let indexes: Vec<_> = by_index.into_values().collect();
        let kept = indexes
            .par_iter()
            .map(|(listed, _)| {
                Ok((
                    self.examiner.keep_index(&listed.index)?,
                    self.examiner.keep_text(&listed.text)?,
                ))
            })
            .collect::<Result<Vec<_>>>()?;
        let mut chains: BTreeMap<(Digest, Option<Digest>), BTreeMap<&str, IndexLink>> =
            BTreeMap::new();
        let mut texts: Vec<&Text> = indexes.iter().map(|(listed, _)| &*listed.text).collect();
        for frozen in texts
            .clone()
            .into_iter()
            .filter_map(|text| text.assessment.frozen.as_ref())
        {
            let is_kept = texts
                .iter()
                .any(|text| frozen.is_maintained_by(&text.assessment, self.trust.policy));
            if let Some(updates) = self.updates.of(frozen, &self.trust).filter(|_| !is_kept) {
                let (metadata, signature) = self.examiner.keep_text(updates)?;
                blobs.extend([metadata].into_iter().chain(signature));
                chains
                    .entry((metadata.sha256, signature.map(|blob| blob.sha256)))
                    .or_default();
                texts.push(updates);
            }
        }
        for ((listed, archives), (index, (metadata, signature))) in indexes.into_iter().zip(kept) {
            let name = listed.index.name.as_str();
            blobs.extend([index, metadata].into_iter().chain(signature));
            let link = IndexLink {
                name: name.to_owned(),
                sha256: index.sha256,
                archives: archives.into_iter().collect(),
            };
            chains
                .entry((metadata.sha256, signature.map(|blob| blob.sha256)))
                .or_default()
                .insert(name, link);
        }
        let signatures = texts.iter().flat_map(|text| &text.assessment.signatures);
        let signers: BTreeSet<_> = signatures
            .filter_map(|signature| Some(&signature.key()?.primary))
            .collect();
        for key in signers
            .into_iter()
            .filter_map(|signer| self.trust.keys().export(signer))
        {
            blobs.insert(self.examiner.store.put_bytes(BlobKind::Key, &key)?);
        }
        let chain = |((metadata, signature), indexes): (_, BTreeMap<&str, IndexLink>)| {
            IndexedChain {
                metadata,
                signature,
                indexes: indexes.into_values().collect(),
            }
            .into_chain(prove::FAMILY)
        };
        Ok(Retained {
            blobs,
            chains: chains.into_iter().map(chain).collect(),
            gaps: gaps.into_values().collect(),
            unconfirmed: self
                .wants
                .iter()
                .flat_map(|want| want.unconfirmed(&self.trust))
                .collect(),
            ..Retained::default()
        })
    }
}
