//! What is on disk for one family: the paths that the user names, and the store. It also notes what
//! the family keeps of that.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::{Found, Retained, paths};
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Result};
use crate::resources::disk;
use crate::store::Store;
use crate::verify::bundle::{BLOBS, Blob, BlobKind, Bundle, Chain, Gap, Location};
use crate::verify::observation::Root;
use crate::verify::trust::{Fingerprint, Keyring};

/// Enough to tell the kinds of evidence apart, also where a key has a preface.
const HEAD: u64 = 4 << 10;

/// `Form` is the family's own list of the kinds of files that it recognises.
pub(crate) struct Holdings<'a, Form> {
    store: &'a Store,
    from: &'a [PathBuf],
    bundles: Vec<Bundle>,
    /// The files below the named paths.
    loose: Vec<(Form, PathBuf)>,
    loose_keys: Vec<PathBuf>,
    /// The family's chains in the named bundles.
    pub(crate) given_chains: Vec<Chain>,
    pub(crate) stored_chains: Vec<Chain>,
    /// What the store and the bundles say that they have.
    listed: HashMap<Digest, Blob>,
    kept: Mutex<BTreeSet<Blob>>,
}

enum Recognised<Form> {
    Own(Form),
    Keys,
}

impl<'a, Form: PartialEq + Send> Holdings<'a, Form> {
    /// `recognise` is given the first bytes of each file.
    pub(crate) fn gather(
        family: &str,
        from: &'a [PathBuf],
        store: &'a Store,
        recognise: fn(&[u8]) -> Option<Form>,
    ) -> Result<Self> {
        let (bundles, others) = paths::bundles_and_others(from)?;
        let classify = |path: PathBuf| {
            let head = head_of(&path)?;
            let keys = || Keyring::recognises(&head).then_some(Recognised::Keys);
            Some((recognise(&head).map(Recognised::Own).or_else(keys)?, path))
        };
        let files = paths::files_below(&others)?.into_par_iter();
        let (mut loose, mut loose_keys) = (Vec::new(), Vec::new());
        for (recognised, path) in files.filter_map(classify).collect::<Vec<_>>() {
            match recognised {
                Recognised::Own(form) => loose.push((form, path)),
                Recognised::Keys => loose_keys.push(path),
            }
        }

        let records = store.records();
        let manifests = || bundles.iter().map(|bundle| &bundle.manifest);
        let in_bundles = manifests().flat_map(|manifest| &manifest.blobs);
        let in_store = records.iter().flat_map(|record| &record.blobs);
        Ok(Self {
            listed: in_bundles
                .chain(in_store)
                .map(|blob| (blob.sha256, *blob))
                .collect(),
            given_chains: of_family(manifests().flat_map(|manifest| &manifest.chains), family),
            stored_chains: of_family(records.iter().flat_map(|record| &record.chains), family),
            store,
            from,
            bundles,
            loose,
            loose_keys,
            kept: Mutex::default(),
        })
    }

    pub(crate) fn loose(&self, form: Form) -> Vec<&Path> {
        let of_form = self.loose.iter().filter(|(own, _)| *own == form);
        of_form.map(|(_, path)| path.as_path()).collect()
    }

    /// A blob whose bytes have this digest: in the store, in a named bundle, or in a named store.
    pub(crate) fn find(&self, digest: Digest) -> Option<Found> {
        let in_bundles = self
            .bundles
            .iter()
            .filter_map(|bundle| bundle.blobs().get(&digest).cloned());
        let folders = self
            .from
            .iter()
            .flat_map(|path| [path.join(BLOBS), path.join("store").join(BLOBS)]);
        let in_folders = folders.filter_map(|folder| Location::in_folder(&folder, digest));
        let mut copies = self
            .store
            .locate(digest)
            .into_iter()
            .chain(in_bundles)
            .chain(in_folders);
        Some(Found::Stored(
            digest,
            copies.find(|copy| copy.holds(digest))?,
        ))
    }

    /// The blobs of one kind in the store and in the named bundles.
    pub(crate) fn blobs_of(&self, kind: BlobKind) -> Vec<Found> {
        let listed = self.listed.values().filter(|blob| blob.kind == kind);
        let digests: BTreeSet<Digest> = listed.map(|blob| blob.sha256).collect();
        digests
            .into_iter()
            .filter_map(|digest| self.find(digest))
            .collect()
    }

    /// Those among them that a named bundle has.
    pub(crate) fn given_blobs_of(&self, kind: BlobKind) -> Vec<Found> {
        let listed = self
            .bundles
            .iter()
            .flat_map(|bundle| bundle.manifest.blobs_of(kind));
        listed.filter_map(|blob| self.find(blob.sha256)).collect()
    }

    /// Every key at hand, with those that the subject's package manager holds. They approve nothing.
    pub(crate) fn keys(&self, roots: &[Root]) -> Keyring {
        let blobs = self.blobs_of(BlobKind::Key).into_iter();
        let files = blobs.chain(self.loose_keys.iter().map(|path| Found::named(path)));
        let of_roots = roots
            .iter()
            .flat_map(|root| &root.keys)
            .map(|key| key.clone().into_bytes());
        let mut keys = Keyring::default();
        for bytes in files.filter_map(|file| file.read().ok()).chain(of_roots) {
            // A file that holds no key supplies none, and a signature that needed it says so.
            let _ = keys.add(&bytes);
        }
        keys
    }

    /// Copies the bytes into the store, unless they are there.
    pub(crate) fn keep(&self, kind: BlobKind, found: &Found) -> Result<Digest> {
        let in_store = match found {
            Found::Stored(digest, copy) if copy.path().starts_with(self.store.folder()) => {
                self.listed.get(digest).filter(|blob| blob.kind == kind)
            }
            _ => None,
        };
        let copy = || {
            self.store
                .put(kind, found.open().during("read", found.path())?)
        };
        Ok(self.note(in_store.copied().map_or_else(copy, Ok)?))
    }

    pub(crate) fn keep_bytes(&self, kind: BlobKind, bytes: &[u8]) -> Result<Digest> {
        Ok(self.note(self.store.put_bytes(kind, bytes)?))
    }

    fn note(&self, blob: Blob) -> Digest {
        self.kept
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(blob);
        blob.sha256
    }

    /// All that was kept, and the keys of the signers.
    pub(crate) fn finish(
        self,
        chains: Vec<Chain>,
        gaps: Vec<Gap>,
        signers: &BTreeSet<Fingerprint>,
        keys: &Keyring,
    ) -> Result<Retained> {
        for key in signers.iter().filter_map(|signer| keys.export(signer)) {
            self.keep_bytes(BlobKind::Key, &key)?;
        }
        Ok(Retained {
            blobs: self
                .kept
                .into_inner()
                .unwrap_or_else(PoisonError::into_inner),
            chains,
            gaps,
            ..Retained::default()
        })
    }
}

fn head_of(path: &Path) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    disk::open_regular(path)
        .ok()?
        .take(HEAD)
        .read_to_end(&mut head)
        .ok()?;
    Some(head)
}

/// Each chain once, though many runs have recorded it.
fn of_family<'c>(chains: impl Iterator<Item = &'c Chain>, family: &str) -> Vec<Chain> {
    let mut seen = BTreeSet::new();
    let is_new =
        |chain: &&Chain| chain.family == family && seen.insert(Vec::from_iter(chain.blobs()));
    chains.filter(is_new).cloned().collect()
}
