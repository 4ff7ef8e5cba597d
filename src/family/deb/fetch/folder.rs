//! Evidence in files and folders, recognised by content. Names only decide what is tried first.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use percent_encoding::percent_decode;
use rayon::prelude::*;

use super::source::{Offer, Source};
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::family::deb::prove::Unapproved;
use crate::family::deb::prove::{self, Entry, Form, Listing};
use crate::messages::error::Result;
use crate::resources::disk;
use crate::retain;
use crate::retain::Found;
use crate::verify::proof::Checksums;
use crate::verify::trust::Keyring;

/// Enough to hold the fields that tell the kinds of evidence apart.
const HEAD: u64 = 16 << 10;
/// Each bare `Release` is tried with at most this many signatures that do not lie beside it.
const LOOSE_SIGNATURES: usize = 64;

pub(super) struct Folder {
    name: String,
    files: Vec<Piece>,
    /// Positions in `files`, by size.
    archives: HashMap<u64, Vec<usize>>,
}

struct Piece {
    path: PathBuf,
    size: u64,
    compression: Compression,
    /// `None` for a keyring.
    form: Option<Form>,
    /// Of the decompressed bytes, once somebody has asked.
    content: OnceLock<Option<(Digest, u64)>>,
}

impl Folder {
    /// Walks what the user named.
    pub(super) fn walk(paths: &[PathBuf]) -> Result<Self> {
        Ok(Self::of_files("--from", retain::paths::files_below(paths)?))
    }

    pub(super) fn of_files(name: &str, paths: Vec<PathBuf>) -> Self {
        let files: Vec<Piece> = paths.into_par_iter().filter_map(Piece::recognise).collect();
        let mut archives: HashMap<u64, Vec<usize>> = HashMap::new();
        for (position, piece) in files
            .iter()
            .enumerate()
            .filter(|(_, piece)| piece.form == Some(Form::Archive))
        {
            archives.entry(piece.size).or_default().push(position);
        }
        Self {
            name: name.to_owned(),
            files,
            archives,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Every file of one form, decoded.
    pub(super) fn all(&self, form: Form) -> impl Iterator<Item = Found> {
        self.of_form(form).map(|piece| piece.decoded(true))
    }

    fn of_form(&self, form: Form) -> impl Iterator<Item = &Piece> {
        self.files
            .iter()
            .filter(move |piece| piece.form == Some(form))
    }
}

impl Piece {
    fn recognise(path: PathBuf) -> Option<Self> {
        let head_of = |reader: &mut dyn Read| {
            let mut head = Vec::new();
            // What came before an error still says what the file is meant to be.
            let _ = reader.take(HEAD).read_to_end(&mut head);
            head
        };
        let mut file = disk::open_regular(&path).ok()?;
        let size = file.metadata().ok()?.len();
        let head = head_of(&mut file);
        let compression = Compression::sniff(&head);
        let form = match compression {
            Compression::None => prove::recognise(&head),
            _ => prove::recognise(&head_of(&mut compression.decoder(head.chain(file)).ok()?))
                .filter(|form| *form == Form::Index),
        };
        let is_keyring = compression == Compression::None && Keyring::recognises(&head);
        (form.is_some() || is_keyring).then_some(Self {
            path,
            size,
            compression,
            form,
            content: OnceLock::new(),
        })
    }

    fn decoded(&self, by_name: bool) -> Found {
        Found::File {
            path: self.path.clone(),
            compression: self.compression,
            by_name,
        }
    }

    fn decodes_to(&self, signed: &Checksums) -> bool {
        let content = self
            .content
            .get_or_init(|| self.decoded(false).open().and_then(Digest::of_reader).ok());
        content.is_some_and(|(digest, size)| {
            size == signed.size && signed.sha256.is_none_or(|signed| signed == digest)
        })
    }
}

/// The path of a file that the metadata at `document` calls `name`: in a repository tree, and in
/// apt's lists, where one file name holds the whole path.
fn beside(document: &Path, name: &str) -> [PathBuf; 2] {
    let own = document.file_name().unwrap_or_default().to_string_lossy();
    let prefix = own
        .strip_suffix("InRelease")
        .or(own.strip_suffix("Release"))
        .unwrap_or_default();
    [
        document.with_file_name(name),
        document.with_file_name(format!("{prefix}{}", name.replace('/', "_"))),
    ]
}

/// apt escapes characters such as `_`, `~` and `+` in the names of its lists; those that it has
/// escaped in the address already, it escapes a second time.
fn unescaped(path: &Path) -> Vec<u8> {
    let once: Vec<u8> = percent_decode(path.as_os_str().as_encoded_bytes()).collect();
    percent_decode(&once).collect()
}

impl Source for Folder {
    fn name(&self) -> &str {
        &self.name
    }

    fn keys(&self) -> Keyring {
        let mut keys = Keyring::default();
        for piece in self.files.iter().filter(|piece| piece.form.is_none()) {
            // A file that only looked like a keyring supplies no key.
            let _ = piece.decoded(false).read().map(|bytes| keys.add(&bytes));
        }
        keys
    }

    fn offers(&self) -> Vec<Offer> {
        let offer = |document: &Piece, signature: Option<Found>| Offer {
            document: document.decoded(true),
            signature,
            leads_to: Vec::new(),
        };
        let mut offers: Vec<Offer> = self
            .of_form(Form::Metadata)
            .map(|document| offer(document, None))
            .collect();
        for document in self.of_form(Form::BareMetadata) {
            let twin = document.path.with_added_extension("gpg");
            match self
                .of_form(Form::Signature)
                .find(|signature| signature.path == twin)
            {
                Some(signature) => offers.push(offer(document, Some(signature.decoded(true)))),
                None => offers.extend(
                    self.of_form(Form::Signature)
                        .take(LOOSE_SIGNATURES)
                        .map(|loose| offer(document, Some(loose.decoded(false)))),
                ),
            }
        }
        offers
    }

    fn indexes(&self, offer: &Offer, listing: &Listing<Unapproved>) -> Vec<Found> {
        let (stem, signed_as) = Compression::split(listing.name());
        let places = beside(offer.document.path(), stem).map(|place| unescaped(&place));
        let is_named = |piece: &&Piece| {
            places.contains(&unescaped(&piece.path))
                || places.contains(&unescaped(&piece.path.with_extension("")))
        };
        if signed_as != Compression::None {
            let same = self
                .of_form(Form::Index)
                .filter(|piece| piece.compression == signed_as);
            let fitting =
                same.filter(|piece| is_named(piece) || piece.size == listing.signed().size);
            return fitting
                .map(|piece| Found::plain(&piece.path, is_named(&piece)))
                .collect();
        }
        let mut found: Vec<Found> = self
            .of_form(Form::Index)
            .filter(is_named)
            .map(|piece| piece.decoded(true))
            .collect();
        // Finding an index under any name means decoding them all. One that lies where a repository
        // tree or apt's lists would have another index is taken to be that one.
        let in_lists = offer.document.path().to_string_lossy().contains("_dists_");
        let is_laid_out = |piece: &Piece| {
            let Ok(rest) = piece
                .path
                .strip_prefix(disk::folder_of(offer.document.path()))
            else {
                return false;
            };
            let rest = rest.to_string_lossy().replace('\\', "/");
            prove::package::index_architecture(&rest).is_some()
                || (in_lists && rest.contains("_dists_"))
        };
        if found.is_empty() {
            let loose = self
                .of_form(Form::Index)
                .filter(|piece| !is_laid_out(piece) && piece.decodes_to(listing.signed()));
            found.extend(loose.map(|piece| piece.decoded(false)));
        }
        found
    }

    fn archives(&self, entry: &Entry<Unapproved>, signed: &Checksums) -> Vec<Found> {
        let name = Path::new(entry.filename()).file_name();
        let sized = self
            .archives
            .get(&signed.size)
            .into_iter()
            .flatten()
            .map(|position| &self.files[*position]);
        let mut pieces: Vec<&Piece> = sized.collect();
        if pieces.is_empty() {
            pieces.extend(
                self.of_form(Form::Archive)
                    .filter(|piece| piece.path.file_name() == name),
            );
        }
        pieces.sort_by_key(|piece| piece.path.file_name() != name);
        pieces
            .into_iter()
            .map(|piece| Found::plain(&piece.path, piece.path.file_name() == name))
            .collect()
    }
}
