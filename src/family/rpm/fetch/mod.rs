//! Finding RPM's evidence. The headers usually come with the observation, so nothing is downloaded
//! but a repository's `repomd.xml` and its list of packages.

mod headers;
mod repositories;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Rpm;
use super::prove::{FAMILY, SignedText};
use super::signed_header::LEAD_MAGIC;
use crate::encoding::compression::Compression;
use crate::messages::error::Result;
use crate::retain::{self, Fetch, Goal, Request, Retained, paths};
use crate::store::Store;
use crate::verify::bundle::{BlobKind, Chain, Link};
use crate::verify::observation::Observation;
use crate::verify::trust::{Check, Fingerprint, Trust};

type Holdings<'a> = retain::Holdings<'a, Form>;

#[derive(PartialEq)]
enum Form {
    Package,
    Repomd,
    Signature,
    /// It may be a list of packages. Only its hash can say.
    Other,
}

/// A chain whose blobs are in the store, and the keys that its signatures name.
struct Kept {
    chain: Chain,
    signers: Vec<Fingerprint>,
}

impl Fetch for Rpm {
    fn check_mirror(&self, line: &str) -> Result<()> {
        paths::mirror_address(FAMILY, line).map(drop)
    }

    fn fetch(
        &self,
        goal: &Goal<'_>,
        mut trust: Trust<'_>,
        request: &Request<'_>,
    ) -> Result<Retained> {
        let packages = goal.own_packages();
        if packages.is_empty() {
            return Ok(Retained::default());
        }
        let holdings = gather(request.from, request.store)?;
        trust.supply(&holdings.keys(&goal.observation.roots));
        request.progress.stage("Keeping the signed headers", 0);
        let (mut kept, gaps) = headers::keep_for(goal, &holdings, &trust)?;
        kept.extend(repositories::keep_for(
            &packages, &holdings, &trust, request,
        )?);
        let (chains, signers) = split(kept);
        holdings.finish(chains, gaps, &signers, trust.keys())
    }

    fn import(&self, path: &Path, mut trust: Trust<'_>, request: &Request<'_>) -> Result<Retained> {
        let from = [path.to_owned()];
        let holdings = gather(&from, request.store)?;
        if holdings.loose(Form::Package).is_empty() && holdings.loose(Form::Repomd).is_empty() {
            return Ok(Retained::default());
        }
        trust.supply(&holdings.keys(&[]));
        let mut kept = headers::keep_all(&holdings, &trust)?;
        kept.extend(repositories::keep_all(&holdings, &trust, request)?);
        let (chains, signers) = split(kept);
        holdings.finish(chains, Vec::new(), &signers, trust.keys())
    }

    fn guess_packages(&self, list: &mut Observation, request: &Request<'_>) -> Result<()> {
        let holdings = gather(request.from, request.store)?;
        let unpack = |path: &&Path| {
            headers::in_file(path)?
                .build()?
                .contents(&HashMap::new())
                .ok()
        };
        retain::claim_listed_files(
            list,
            FAMILY,
            &holdings.loose(Form::Package),
            unpack,
            request,
        );
        Ok(())
    }
}

fn gather<'a>(from: &'a [PathBuf], store: &'a Store) -> Result<Holdings<'a>> {
    Holdings::gather(FAMILY, from, store, recognise)
}

fn recognise(head: &[u8]) -> Option<Form> {
    let has = |text: &str| memchr::memmem::find(head, text.as_bytes()).is_some();
    // The packet tag "signature" in the old and the new packet format.
    let is_signature = matches!(head.first(), Some(0x88..=0x8a | 0xc2));
    if head.starts_with(&LEAD_MAGIC) {
        Some(Form::Package)
    } else if has("<repomd") {
        Some(Form::Repomd)
    } else if is_signature || has("-----BEGIN PGP SIGNATURE-----") {
        Some(Form::Signature)
    } else {
        (has("<metadata") || Compression::sniff(head) != Compression::None).then_some(Form::Other)
    }
}

fn split(kept: Vec<Kept>) -> (Vec<Chain>, BTreeSet<Fingerprint>) {
    let signers = kept
        .iter()
        .flat_map(|kept| &kept.signers)
        .cloned()
        .collect();
    (kept.into_iter().map(|kept| kept.chain).collect(), signers)
}

impl SignedText {
    /// The text at the top of a chain that was kept earlier.
    fn of_chain(chain: &Chain, holdings: &Holdings<'_>) -> Option<Self> {
        let read = |link: &Link| holdings.find(link.sha256)?.read().ok();
        Some(Self {
            text: read(chain.links.first()?)?,
            signatures: chain.links.get(1).map_or(Some(Vec::new()), read)?,
        })
    }

    /// Whether some key at hand signed the text, and none contradicts it.
    fn has_good_signature(&self, trust: &Trust<'_>) -> bool {
        let signatures = self
            .packets()
            .unwrap_or_default()
            .check(&self.text, trust.keys());
        let mut checks = signatures.iter().map(|signature| &signature.check);
        checks.clone().any(|check| matches!(check, Check::Good(_)))
            && !checks.any(|check| matches!(check, Check::Bad(_)))
    }

    /// `complete` says what the text's link leads to.
    fn keep(
        &self,
        holdings: &Holdings<'_>,
        trust: &Trust<'_>,
        complete: impl FnOnce(Link) -> Link,
    ) -> Result<Kept> {
        let keep = |kind, bytes| {
            holdings
                .keep_bytes(kind, bytes)
                .map(|sha256| Link::new(kind, sha256))
        };
        let mut links = vec![keep(BlobKind::Metadata, &self.text).map(complete)?];
        if !self.signatures.is_empty() {
            links.push(keep(BlobKind::Signature, &self.signatures)?);
        }
        Ok(Kept {
            chain: Chain {
                family: FAMILY.to_owned(),
                links,
            },
            signers: self.packets().unwrap_or_default().named_keys(trust.keys()),
        })
    }
}
