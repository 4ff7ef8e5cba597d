//! Reading a bundle's blobs: each is held against its name, whether it is used or not.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::Fault;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, ErrorKind, Result};
use crate::resources::limits::{self, Budget, Capped, Limit};
use crate::verify::bundle::{BlobKind, Bundle, Location};

/// How a link gives way.
#[derive(Debug, Clone)]
pub(crate) enum Break {
    Missing,
    /// The blob contradicts its name or its signed hash.
    Altered(String),
    Unusable(String),
    /// It knows its files only by a hash that proves nothing.
    WeakDigest(String),
}

impl Break {
    /// A text and its signature, if it has one in a file of its own. That one blob is missing must
    /// not hide that the other was altered.
    pub(crate) fn of_pair<T>(
        text: Result<T, Self>,
        signature: Option<Result<T, Self>>,
    ) -> Result<(T, Option<T>), Self> {
        match (text, signature.transpose()) {
            (Ok(text), Ok(signature)) => Ok((text, signature)),
            (Err(altered @ Self::Altered(_)), _) | (_, Err(altered @ Self::Altered(_))) => {
                Err(altered)
            }
            (Err(broken), _) | (_, Err(broken)) => Err(broken),
        }
    }
}

/// The result of checking one blob. The outer error stops the replay; the inner one is a finding.
pub(crate) type Checked<T> = Result<Result<T, Break>>;

pub(crate) struct Blobs<'a> {
    bundle: &'a Bundle,
    /// The blobs that a step has already judged.
    judged: Mutex<HashSet<Digest>>,
    /// What all chains together may spend on signed metadata, on decompressed indexes, and on their
    /// entries.
    pub(crate) metadata: Budget,
    pub(crate) decompressed: Budget,
    pub(crate) entries: Budget,
}

impl<'a> Blobs<'a> {
    pub(crate) fn new(bundle: &'a Bundle) -> Self {
        Self {
            bundle,
            judged: Mutex::default(),
            metadata: Budget::new(limits::ALL_METADATA),
            decompressed: Budget::new(limits::ALL_INDEXES),
            entries: Budget::new(limits::FILES),
        }
    }

    pub(crate) fn location(&self, name: Digest) -> Option<&'a Location> {
        self.bundle.blobs().get(&name)
    }

    /// Runs a check that reads a blob and gives the digest of what it read.
    pub(crate) fn check<T>(
        &self,
        name: Digest,
        check: impl FnOnce(&Location) -> Result<(Digest, T), Fault>,
    ) -> Checked<T> {
        let Some(location) = self.location(name) else {
            return Ok(Err(Break::Missing));
        };
        let result = match check(location) {
            Ok((found, value)) if found == name => Ok(value),
            Ok((found, _)) => Err(Break::Altered(format!(
                "it is named {name}, and its bytes give {found}"
            ))),
            Err(Fault::Contradicts(why)) => Err(Break::Altered(why)),
            // The check may have ended before it read the blob, which is left to `sweep`.
            Err(Fault::Unusable(why)) => return Ok(Err(Break::Unusable(why))),
            Err(Fault::Limit(limit)) => {
                return Err(limit.passed().about(format_args!("the blob {name}")));
            }
            Err(Fault::Unreadable(why)) => {
                return Err(Error::new(
                    format!("cannot read the blob {name}: {why}"),
                    "Check its permissions and the disk that holds it.",
                )
                .of_kind(ErrorKind::Io));
            }
        };
        self.judged
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(name);
        Ok(result)
    }

    /// Reads a small blob whole.
    pub(crate) fn read(&self, name: Digest, limit: Limit, budget: &Budget) -> Checked<Vec<u8>> {
        self.check(name, |location| {
            limit
                .check(location.stored_length())
                .map_err(|_| Fault::Limit(limit))?;
            let mut bytes = Vec::new();
            let reader = Capped::new(budget.charging(location.open()?), limit);
            let (digest, _) = Digest::of_copy(reader, &mut bytes).map_err(Fault::before_hash)?;
            Ok((digest, bytes))
        })
    }

    /// Holds each blob that no step has judged against its name, and gives those that contradict
    /// it.
    pub(crate) fn sweep(&self) -> Result<Vec<(Digest, Option<BlobKind>, String)>> {
        let judged = self
            .judged
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let kinds = self.bundle.manifest.named_blobs();
        let rest: Vec<Digest> = self
            .bundle
            .blobs()
            .keys()
            .filter(|name| !judged.contains(name))
            .copied()
            .collect();
        let check = |name: &Digest| {
            let step = self.check(*name, |location| {
                let bytes = location.open()?;
                let read = if location.is_compressed() {
                    Digest::of_reader(self.decompressed.charging(bytes))
                } else {
                    Digest::of_reader(bytes)
                };
                Ok((read.map_err(Fault::before_hash)?.0, ()))
            })?;
            match step {
                Err(Break::Altered(why) | Break::Unusable(why)) => {
                    Ok(Some((*name, kinds.get(name).copied(), why)))
                }
                Ok(()) | Err(Break::Missing | Break::WeakDigest(_)) => Ok(None),
            }
        };
        rest.par_iter()
            .map(check)
            .filter_map(Result::transpose)
            .collect()
    }
}
