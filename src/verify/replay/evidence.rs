//! Following each chain of the manifest from its signature down to its archives.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::blobs::{Blobs, Break, Step};
use crate::encoding::digest::Digest;
use crate::family::deb::prove::{Archive, Description, Entry, Metadata, Signed, Wishes};
use crate::messages::error::Result;
use crate::resources::limits::{self, Budget};
use crate::resources::parallel;
use crate::verify::bundle::{self, ArchiveLink, BlobKind, Bundle, Gap, IndexLink};
use crate::verify::observation::{Observation, PackageId, Root};
use crate::verify::proof::{Approved, Derived, Fault};
use crate::verify::reason::Reason;
use crate::verify::trust::{Assessment, Keyring, Trust};

/// All that a bundle's blobs turned out to be.
pub(super) struct Evidence<'a> {
    pub(super) chains: Vec<Chain<'a>>,
    pub(super) gaps: &'a [Gap],
    /// The packages whose archives could have been downloaded.
    not_downloaded: HashSet<&'a PackageId>,
    /// Named by the manifest and not there.
    pub(super) missing: Vec<(Digest, BlobKind)>,
    /// Contradicting their names, and on no chain that reached them.
    pub(super) altered: Vec<(Digest, Option<BlobKind>, String)>,
}

pub(super) struct Chain<'a> {
    pub(super) link: &'a bundle::Chain,
    pub(super) text: Result<SignedText, Break>,
    pub(super) indexes: Vec<Index<'a>>,
}

pub(super) struct SignedText {
    pub(super) description: Description,
    pub(super) assessment: Assessment,
}

/// `None` stands for a link below one that does not hold.
type Reached<T> = Option<Result<T, Break>>;

pub(super) struct Index<'a> {
    pub(super) link: &'a IndexLink,
    pub(super) entries: Reached<Vec<Entry<Approved>>>,
    pub(super) archives: Vec<(&'a ArchiveLink, Reached<Archive<Approved>>)>,
}

struct Walk<'a> {
    blobs: Blobs<'a>,
    /// The packages whose index entries matter.
    names: HashSet<&'a str>,
    metadata: Budget,
    entries: Budget,
    wishes: Wishes,
    derived: &'a Derived<'a>,
}

impl<'a> Evidence<'a> {
    pub(super) fn gather(
        bundle: &'a Bundle,
        observation: &Observation,
        trust: &mut Trust<'_>,
        derived: &Derived<'_>,
    ) -> Result<Self> {
        let manifest = &bundle.manifest;
        let linked = manifest
            .chains
            .iter()
            .flat_map(bundle::Chain::archives)
            .map(|archive| &archive.package);
        let names = linked.chain(observation.packages.iter().map(|package| &package.identity));
        let walk = Walk {
            blobs: Blobs::new(bundle),
            names: names.map(|package| package.name.as_str()).collect(),
            metadata: Budget::new(limits::ALL_METADATA),
            entries: Budget::new(limits::FILES),
            wishes: Wishes::of(observation),
            derived,
        };

        let (mut keys, mut altered, budget) = (
            Keyring::default(),
            Vec::new(),
            Budget::new(limits::BUNDLE_KEYS),
        );
        let packets = Budget::new(limits::BUNDLE_KEY_PACKETS);
        for blob in manifest
            .blobs
            .iter()
            .filter(|blob| blob.kind == BlobKind::Key)
        {
            match walk.blobs.read(blob.sha256, limits::BUNDLE_KEYS, &budget)? {
                // A blob that is no key supplies none, and a signature that needed it says so.
                Ok(bytes) => drop(keys.add_within(&bytes, &packets)),
                Err(Break::Altered(why)) => altered.push((blob.sha256, Some(BlobKind::Key), why)),
                Err(_) => {}
            }
        }
        packets.spend(0)?;
        trust.supply(&keys);

        let trust = &*trust;
        let mut chains: Vec<Chain<'_>> = manifest
            .chains
            .par_iter()
            .map(|link| walk.chain(link, trust))
            .collect::<Result<_>>()?;
        count_frozen_suites_as_maintained(&mut chains, trust);
        altered.extend(walk.blobs.sweep()?);
        let missing = manifest
            .named_blobs()
            .into_iter()
            .filter(|(name, _)| !bundle.blobs().contains_key(name))
            .collect();
        let not_downloaded = manifest
            .gaps
            .iter()
            .filter(|gap| gap.not_downloaded)
            .map(|gap| &gap.package)
            .collect();
        Ok(Self {
            chains,
            gaps: &manifest.gaps,
            not_downloaded,
            missing,
            altered,
        })
    }

    /// Better advice than the reason's own, where the manifest says why a package has no evidence.
    pub(super) fn next_step(&self, package: &PackageId, reason: Reason) -> Option<String> {
        (reason == Reason::VersionNotAvailable && self.not_downloaded.contains(package)).then(
            || {
                "Drop --offline, so that the archive can be downloaded; or supply it with --from."
                    .to_owned()
            },
        )
    }
}

/// A frozen suite's age stops counting if the bundle has current metadata of its updates.
fn count_frozen_suites_as_maintained(chains: &mut [Chain<'_>], trust: &Trust<'_>) {
    let is_maintained = |chain: &Chain<'_>| {
        let Some(frozen) = chain
            .assessment()
            .and_then(|assessment| assessment.frozen.as_ref())
        else {
            return false;
        };
        chains
            .iter()
            .filter_map(Chain::assessment)
            .any(|other| frozen.is_maintained_by(other, trust.policy))
    };
    let maintained: Vec<bool> = chains.iter().map(is_maintained).collect();
    for (chain, is_maintained) in chains.iter_mut().zip(maintained) {
        if let (Ok(text), true) = (&mut chain.text, is_maintained) {
            text.assessment.count_as_maintained();
        }
    }
}

impl Chain<'_> {
    pub(super) fn title(&self) -> String {
        match &self.text {
            Ok(text) => text.description.title(),
            Err(_) => format!(
                "the repository in the blob {:.12}",
                self.link.metadata.to_string()
            ),
        }
    }

    pub(super) fn origin(&self) -> Option<&str> {
        self.text.as_ref().ok()?.description.origin.as_deref()
    }

    /// Whether its packages are built for the system in this root.
    pub(super) fn is_built_for(&self, root: &Root, trust: &Trust<'_>) -> bool {
        self.text.as_ref().is_ok_and(|text| {
            text.description.is_built_for(
                root.distribution.as_ref(),
                &text.assessment,
                trust.policy,
            )
        })
    }

    pub(super) fn assessment(&self) -> Option<&Assessment> {
        self.text.as_ref().ok().map(|text| &text.assessment)
    }
}

impl Walk<'_> {
    fn chain<'a>(&self, link: &'a bundle::Chain, trust: &Trust<'_>) -> Result<Chain<'a>> {
        let (text, approved) = match self
            .signed(link)?
            .and_then(|signed| usable(Metadata::parse(signed, trust.purpose)))
        {
            Ok(metadata) => {
                let (assessment, approved) = metadata.approve(trust);
                (
                    Ok(SignedText {
                        description: metadata.description().clone(),
                        assessment,
                    }),
                    approved,
                )
            }
            Err(broken) => (Err(broken), None),
        };
        let indexes = link
            .indexes
            .par_iter()
            .map(|index| self.index(index, approved.as_ref()))
            .collect::<Result<_>>()?;
        Ok(Chain {
            link,
            text,
            indexes,
        })
    }

    fn signed(&self, link: &bundle::Chain) -> Step<Signed> {
        let read = |name: Digest| self.blobs.read(name, limits::METADATA, &self.metadata);
        Ok(
            match (
                read(link.metadata)?,
                link.signature.map(read).transpose()?.transpose(),
            ) {
                (Ok(document), Ok(signature)) => {
                    usable(Signed::new(&document, signature.as_deref()))
                }
                (Err(altered @ Break::Altered(_)), _) | (_, Err(altered @ Break::Altered(_))) => {
                    Err(altered)
                }
                (Err(broken), _) | (_, Err(broken)) => Err(broken),
            },
        )
    }

    fn index<'a>(
        &self,
        link: &'a IndexLink,
        metadata: Option<&Metadata<Approved>>,
    ) -> Result<Index<'a>> {
        let entries = metadata
            .map(|metadata| self.entries_and_unpacking(link, metadata))
            .transpose()?;
        let intact = entries.as_ref().and_then(|entries| entries.as_ref().ok());
        let archive = |link: &'a ArchiveLink| {
            Ok((
                link,
                intact
                    .map(|entries| self.archive(link, entries))
                    .transpose()?,
            ))
        };
        let archives = link
            .archives
            .par_iter()
            .map(archive)
            .collect::<Result<_>>()?;
        Ok(Index {
            link,
            entries,
            archives,
        })
    }

    /// Reads an index, and meanwhile unpacks the archives that the manifest says it lists, the largest
    /// first. One that it turns out not to list is given up at once, which bounds that work.
    fn entries_and_unpacking(
        &self,
        link: &IndexLink,
        metadata: &Metadata<Approved>,
    ) -> Step<Vec<Entry<Approved>>> {
        let listed: OnceLock<HashSet<Digest>> = OnceLock::new();
        let mut archives: Vec<_> = link
            .archives
            .iter()
            .filter_map(|archive| Some((archive, self.blobs.location(archive.sha256)?)))
            .collect();
        archives.sort_by_key(|(_, blob)| Reverse(blob.stored_length()));
        let read = || {
            let entries = self.entries(link, metadata);
            let signed = entries
                .iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.signed().ok()?.sha256);
            listed.get_or_init(|| signed.collect());
            entries
        };
        let unpack = || {
            parallel::in_order(&archives, |(archive, blob)| {
                let goes_on = || {
                    listed
                        .get()
                        .is_none_or(|listed| listed.contains(&archive.sha256))
                };
                let wanted = self.wishes.for_package(&archive.package);
                self.derived.anticipate(
                    *blob,
                    archive.sha256,
                    blob.stored_length(),
                    wanted,
                    &goes_on,
                );
            })
        };
        rayon::join(read, unpack).0
    }

    fn entries(
        &self,
        link: &IndexLink,
        metadata: &Metadata<Approved>,
    ) -> Step<Vec<Entry<Approved>>> {
        let listing = metadata.listing(&link.name);
        self.blobs
            .decompressed
            .spend(listing.as_ref().map_or(0, |listing| listing.signed().size))?;
        let entries = self.blobs.check(link.sha256, |blob| {
            let index = listing?.read(blob, &self.names, self.derived)?;
            Ok((index.digest, index.entries))
        })?;
        self.entries
            .spend(entries.as_ref().map_or(0, |entries| entries.len() as u64))?;
        Ok(entries)
    }

    fn archive(&self, link: &ArchiveLink, entries: &[Entry<Approved>]) -> Step<Archive<Approved>> {
        // An index can list one package twice, or under another architecture than its archive has. The
        // entry with the blob's own hash goes first.
        let has_its_hash = |entry: &Entry<Approved>| {
            entry
                .signed()
                .is_ok_and(|signed| signed.sha256 == Some(link.sha256))
        };
        let mut entries: Vec<_> = entries
            .iter()
            .filter(|entry| entry.package().is_same_version(&link.package))
            .collect();
        if entries.iter().any(|entry| *entry.package() == link.package) {
            entries.retain(|entry| *entry.package() == link.package || has_its_hash(entry));
        }
        entries.sort_by_key(|entry| !has_its_hash(entry));
        self.blobs.check(link.sha256, |blob| {
            let mut first_fault = None;
            for entry in entries {
                match entry.open(blob, self.wishes.for_package(&link.package), self.derived) {
                    Ok(archive) if *archive.contents().package() == link.package => {
                        return Ok((archive.digest(), archive));
                    }
                    Ok(archive) => {
                        return Err(Fault::Unusable(format!(
                            "it calls itself {}",
                            archive.contents().package()
                        )));
                    }
                    Err(fault) => drop(first_fault.get_or_insert(fault)),
                }
            }
            Err(first_fault.unwrap_or_else(|| {
                Fault::Unusable("the signed index does not list that package".to_owned())
            }))
        })
    }
}

fn usable<T>(parsed: Result<T, Fault>) -> Result<T, Break> {
    parsed.map_err(|fault| Break::Unusable(fault.to_string()))
}
