//! The one full reading of a layer: its digests are checked, and each of its files is hashed.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use super::blob::{self, Blob};
use super::damage::{unreadable, wrong_digest};
use super::kept::Kept;
use super::tar_reader::{Header, MemberKind, TarReader, fill};
use crate::encoding::compression::Compression;
use crate::encoding::digest::{CHUNK, Digest};
use crate::encoding::hasher::Sha256;
use crate::messages::error::{Error, Result};
use crate::resources::limits::{self, Budget};

/// How far decompression may run ahead of hashing.
const CHUNKS_AHEAD: usize = 16;

/// A layer, and what the image's documents say that it is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Layer {
    pub(super) blob: Blob,
    /// Of the blob as it is stored. An archive without a manifest has none.
    pub(super) digest: Option<Digest>,
    /// Of the decompressed bytes.
    pub(super) diff_id: Digest,
}

pub(super) struct Member {
    pub(super) header: Header,
    /// Present for a regular file.
    pub(super) hashed: Option<Hashed>,
}

#[derive(Clone, Copy)]
pub(super) struct Hashed {
    pub(super) sha256: Digest,
    /// The file's first bytes, with zeros for any that it lacks.
    pub(super) start: [u8; 4],
}

/// What all the layers of one image may use up together.
pub(super) struct Allowance {
    bytes: Budget,
    members: Budget,
    names: Budget,
}

impl Allowance {
    pub(super) fn new() -> Self {
        Self {
            bytes: Budget::new(limits::IMAGE_BYTES),
            members: Budget::new(limits::IMAGE_ENTRIES),
            names: Budget::new(limits::IMAGE_NAMES),
        }
    }
}

impl Layer {
    /// The digest under which the image's documents name it.
    pub(super) fn name(&self) -> Digest {
        self.digest.unwrap_or(self.diff_id)
    }

    /// Lists the members, which are withheld unless both digests hold. This thread decompresses,
    /// and a second one hashes.
    pub(super) fn scan(
        &self,
        stored: &mut dyn Read,
        allowance: &Allowance,
        kept: &Kept,
    ) -> Result<Vec<Member>> {
        let what = format!("the layer sha256:{}", self.name());
        let failed = |error: io::Error| unreadable(&what, &error);
        let (compression, stored) = blob::sniff_layer(stored).map_err(failed)?;
        let mut stored = Hashing::new(stored);
        let (filled, to_hash) = mpsc::sync_channel(CHUNKS_AHEAD);
        let (emptied, to_fill) = mpsc::channel();
        let chunks = Chunks {
            filled: to_hash,
            emptied,
            current: io::Cursor::default(),
            // The digest of a plain layer is computed once, as that of the stored bytes.
            sha256: (compression != Compression::None).then(Sha256::new),
        };
        let (decompressed, listed) = std::thread::scope(|scope| {
            let listing = std::thread::Builder::new()
                .spawn_scoped(scope, || list(chunks, &what, allowance, kept))?;
            let decompressed = (compression.decoder(&mut stored))
                .and_then(|decoder| feed(allowance.bytes.charging(decoder), filled, &to_fill));
            let listed = listing.join();
            io::Result::Ok((
                decompressed,
                listed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            ))
        })
        .map_err(failed)?;

        // Damage shows best as a wrong digest, so that is checked before any other error.
        let stored_digest = stored.finish().map_err(failed)?;
        if let Some(stated) = self.digest.filter(|stated| *stated != stored_digest) {
            return Err(wrong_digest("a layer", stated, stored_digest));
        }
        decompressed.map_err(failed)?;
        let (members, diff_id) = listed?;
        match diff_id.unwrap_or(stored_digest) {
            found if found == self.diff_id => Ok(members),
            found => Err(wrong_digest("the content of a layer", self.diff_id, found)),
        }
    }
}

/// Stops early, and without an error, if the other thread has given up.
fn feed(
    mut decoder: impl Read,
    filled: SyncSender<Vec<u8>>,
    emptied: &Receiver<Vec<u8>>,
) -> io::Result<()> {
    loop {
        let mut chunk = emptied.try_recv().unwrap_or_default();
        chunk.resize(CHUNK, 0);
        let length = fill(&mut decoder, &mut chunk)?;
        chunk.truncate(length);
        if length == 0 || filled.send(chunk).is_err() {
            return Ok(());
        }
    }
}

/// Gives the members, and the digest of the stream if `chunks` computes one.
fn list(
    mut chunks: Chunks,
    what: &str,
    allowance: &Allowance,
    kept: &Kept,
) -> Result<(Vec<Member>, Option<Digest>)> {
    let failed = |error: io::Error| -> Error { unreadable(what, &error) };
    let (mut tar, mut members) = (TarReader::new(&mut chunks), Vec::new());
    while let Some(header) = tar.next_member().map_err(failed)? {
        let link = match &header.kind {
            MemberKind::Symlink(target) | MemberKind::HardLink(target) => target.len(),
            _ => 0,
        };
        allowance.members.spend(1)?;
        allowance.names.spend((header.path.len() + link) as u64)?;
        limits::IMAGE_BYTES.check(header.size)?;
        let hashed = matches!(header.kind, MemberKind::Regular)
            .then(|| hash(&mut tar, &header, kept))
            .transpose()
            .map_err(failed)?;
        members.push(Member { header, hashed });
    }
    io::copy(&mut chunks, &mut io::sink()).map_err(failed)?;
    Ok((members, chunks.sha256.map(Sha256::finish)))
}

fn hash(content: &mut impl Read, header: &Header, kept: &Kept) -> io::Result<Hashed> {
    let mut start = [0; 4];
    let length = fill(content, &mut start)?;
    let content = start[..length].chain(content);
    let sha256 = if Kept::is_worth_keeping(&header.path, start) && kept.reserve(header.size) {
        kept.keep(content, header.size)?
    } else {
        Digest::of_reader(content)?.0
    };
    Ok(Hashed { sha256, start })
}

/// The decompressed bytes, as they arrive from the other thread.
struct Chunks {
    filled: Receiver<Vec<u8>>,
    emptied: Sender<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
    sha256: Option<Sha256>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(chunk) = self.filled.recv()
        {
            if let Some(sha256) = &mut self.sha256 {
                sha256.update(&chunk);
            }
            let used = std::mem::replace(&mut self.current, io::Cursor::new(chunk));
            // The other thread needs no more buffers once it has reached the end.
            let _ = self.emptied.send(used.into_inner());
        }
        self.current.read(buffer)
    }
}

/// Hashes all that is read through it.
pub(super) struct Hashing<R> {
    reader: R,
    sha256: Sha256,
}

impl<R: Read> Hashing<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            sha256: Sha256::new(),
        }
    }

    /// Reads what is left, and gives the digest of the whole.
    pub(super) fn finish(mut self) -> io::Result<Digest> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(self.sha256.finish())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.sha256.update(&buffer[..length]);
        Ok(length)
    }
}
