//! Where the bytes of a layer lie: in a file of their own, or inside an archive.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::tar_reader::{discard, fill};
use crate::encoding::compression::Compression;
use crate::messages::error::{During, Result};
use crate::resources::{disk, parallel};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Blob {
    pub(super) file: PathBuf,
    /// Of the file as a whole. `offset` counts decompressed bytes.
    pub(super) compression: Compression,
    pub(super) offset: u64,
    pub(super) size: u64,
}

impl Blob {
    pub(super) fn whole_file(path: &Path) -> io::Result<Self> {
        Ok(Self {
            size: disk::open_regular(path)?.metadata()?.len(),
            file: path.to_owned(),
            compression: Compression::None,
            offset: 0,
        })
    }

    /// For a blob in a file that is not compressed.
    pub(super) fn open(&self) -> io::Result<io::Take<File>> {
        let mut file = disk::open_regular(&self.file)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(file.take(self.size))
    }
}

/// Hands each of these distinct blobs of one image to `visit`, with its position, and gives the
/// results in the same order.
///
/// A compressed archive can only be read from its start, so one pass serves all its blobs. Other
/// blobs are read in parallel, the largest first. A single blob is read without the thread pool, so
/// its caller may hold a lock: a thread that waits for the pool takes up other work meanwhile.
pub(super) fn read_each<T: Send>(
    blobs: &[&Blob],
    visit: impl Fn(usize, &mut dyn Read) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut order: Vec<usize> = (0..blobs.len()).collect();
    let results: Result<Vec<T>> = match blobs.first() {
        Some(first) if first.compression != Compression::None => {
            order.sort_by_key(|position| blobs[*position].offset);
            let path = &first.file;
            let file = disk::open_regular(path).during("read", path)?;
            let mut archive = first.compression.decoder(file).during("read", path)?;
            let mut reached = 0;
            let next = |position: &usize| {
                let Blob { offset, size, .. } = *blobs[*position];
                discard(&mut archive, offset.saturating_sub(reached)).during("read", path)?;
                let mut content = archive.by_ref().take(size);
                let result = visit(*position, &mut content);
                reached = offset + size - content.limit();
                result
            };
            order.iter().map(next).collect()
        }
        _ => {
            order.sort_by_key(|position| std::cmp::Reverse(blobs[*position].size));
            let read = |position: &usize| {
                let blob = blobs[*position];
                visit(*position, &mut blob.open().during("read", &blob.file)?)
            };
            match &order[..] {
                [only] => read(only).map(|result| vec![result]),
                _ => parallel::in_order(&order, read).into_iter().collect(),
            }
        }
    };
    let mut results: Vec<(usize, T)> = order.into_iter().zip(results?).collect();
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Tells a layer's compression from its first bytes, and gives the whole stream back.
///
/// The media type is not asked: `docker save` has none, and the image's configuration holds the
/// digest of the decompressed bytes.
pub(super) fn sniff_layer<R: Read>(mut reader: R) -> io::Result<(Compression, impl Read)> {
    let mut start = vec![0; 4];
    let length = fill(&mut reader, &mut start)?;
    start.truncate(length);
    let compression = match (Compression::sniff(&start), &start[..]) {
        (known @ (Compression::Gzip | Compression::Zstd), _) => known,
        // A zstd stream can begin with a frame that decoders skip.
        (_, [0x50..=0x5f, 0x2a, 0x4d, 0x18]) => Compression::Zstd,
        _ => Compression::None,
    };
    Ok((compression, io::Cursor::new(start).chain(reader)))
}
