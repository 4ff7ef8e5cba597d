//! A list of observations' digests, which somebody kept apart from the bundles.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::encoding::digest::Digest;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::resources::{disk, limits};
use crate::verify::bundle::Bundle;
use crate::verify::replay::lookalikes;
use crate::verify::trust::Policy;

pub(crate) struct DigestList {
    first: Digest,
    /// For each digest, whether a bundle has had it.
    met: HashMap<Digest, AtomicBool>,
}

impl DigestList {
    /// The listed digest to hold a bundle against. If its observation's is not listed, any other
    /// makes it fail, and one that was listed by mistake lets the verdict say what the mistake is.
    pub(crate) fn for_bundle(&self, bundle: &Bundle, policy: &Policy) -> Digest {
        let listed = |digest: Digest| self.met.get_key_value(&digest);
        let found = listed(Digest::of(&bundle.observation_bytes)).or_else(|| {
            lookalikes(bundle, policy)
                .into_iter()
                .find_map(|(digest, _)| listed(digest))
        });
        let Some((digest, met)) = found else {
            return self.first;
        };
        met.store(true, Ordering::Relaxed);
        *digest
    }

    /// How many of the listed digests no bundle has had.
    pub(crate) fn unmet(&self) -> usize {
        self.met
            .values()
            .filter(|met| !met.load(Ordering::Relaxed))
            .count()
    }

    /// Reads the first word of each line, so that `sha256sum` output serves.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let list = saved_text::to_string(&disk::read(path, limits::MANIFEST)?)
            .map_err(|error| error.about(path.display()))?;
        let words = list.lines().enumerate().filter_map(|(index, line)| {
            Some((
                index + 1,
                line.split([' ', '\t', ',', ';'])
                    .find(|word| !word.is_empty())?,
            ))
        });
        let parse = |(line, word): (usize, &str)| {
            word.trim_matches('"').parse().map_err(|error: Error| {
                error.about(format_args!("{}: line {line}", path.display()))
            })
        };
        let digests: Vec<Digest> = words
            .filter(|(_, word)| !word.starts_with('#'))
            .map(parse)
            .collect::<Result<_>>()?;
        let first = digests.first().ok_or_else(|| {
            Error::new(
                format!("{} lists no digest", path.display()),
                "Put one observation digest on each line.",
            )
        })?;
        Ok(Self {
            first: *first,
            met: digests
                .iter()
                .map(|digest| (*digest, AtomicBool::new(false)))
                .collect(),
        })
    }
}
