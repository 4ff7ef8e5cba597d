//! Whether a bundle is the one that an attestation is about.

use std::path::Path;

use rayon::prelude::*;

use super::attested::Attested;
use crate::encoding::digest::Digest;
use crate::verify::bundle::Bundle;

pub(super) enum Comparison {
    /// It is the attested bundle. A thin one lacks blobs, and those could not be checked.
    Same {
        absent_blobs: usize,
    },
    OtherManifest {
        found: Digest,
        attested: Digest,
    },
    OtherObservation,
    AlteredBlob(Digest),
}

impl Comparison {
    /// A bundle's digest covers only its manifest, so the observation and the blobs are hashed too.
    pub(super) fn of(bundle: &Bundle, attested: &Attested) -> Self {
        if bundle.digest() != attested.bundle {
            return Self::OtherManifest {
                found: bundle.digest(),
                attested: attested.bundle,
            };
        }
        if Digest::of(&bundle.observation_bytes) != attested.observation {
            return Self::OtherObservation;
        }
        let blobs = bundle.blobs();
        let altered = blobs
            .par_iter()
            .find_first(|(digest, blob)| !blob.holds(**digest));
        if let Some((digest, _)) = altered {
            return Self::AlteredBlob(*digest);
        }
        let named = bundle.manifest.named_blobs().into_keys();
        Self::Same {
            absent_blobs: named.filter(|digest| !blobs.contains_key(digest)).count(),
        }
    }

    pub(super) fn is_same(&self) -> bool {
        matches!(self, Self::Same { .. })
    }

    pub(super) fn sentence(&self, bundle: &Path) -> String {
        let name = bundle.display();
        match self {
            Self::Same { absent_blobs: 0 } => format!("{name} is the attested bundle."),
            Self::Same { absent_blobs } => format!(
                "{name} is the attested bundle, but lacks {absent_blobs} of its blobs. Replaying \
                 it needs a store that has them."
            ),
            Self::OtherManifest { found, attested } => format!(
                "{name} is the bundle sha256:{found}, and the attested one is sha256:{attested}."
            ),
            Self::OtherObservation => format!("The observation in {name} is not the attested one."),
            Self::AlteredBlob(digest) => format!("The blob {digest} in {name} was altered."),
        }
    }
}
