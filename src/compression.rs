//! The compression formats of indexes and archives, behind one bounded decoder.

use std::io::{self, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use crate::digest::CHUNK;
use crate::limits::{self, Limit};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Compression {
    None,
    Xz,
    Zstd,
    Gzip,
    Bzip2,
    Lzma,
    Lz4,
}

/// Each format's file name suffix and first bytes.
const FORMATS: [(Compression, &str, &[u8]); 6] = [
    (Compression::Xz, ".xz", b"\xfd7zXZ\0"),
    (Compression::Zstd, ".zst", b"\x28\xb5\x2f\xfd"),
    (Compression::Gzip, ".gz", b"\x1f\x8b"),
    (Compression::Bzip2, ".bz2", b"BZh"),
    (Compression::Lzma, ".lzma", b"\x5d\0\0"),
    (Compression::Lz4, ".lz4", b"\x04\x22\x4d\x18"),
];

impl Compression {
    /// Splits a name into its stem and the compression that its suffix names.
    pub(crate) fn split(name: &str) -> (&str, Self) {
        FORMATS
            .iter()
            .find_map(|(format, suffix, _)| Some((name.strip_suffix(suffix)?, *format)))
            .unwrap_or((name, Self::None))
    }

    pub(crate) fn sniff(head: &[u8]) -> Self {
        FORMATS
            .iter()
            .find(|(_, _, magic)| head.starts_with(magic))
            .map_or(Self::None, |(format, ..)| *format)
    }

    /// Decodes every concatenated stream, within [`limits::DECODER`].
    pub(crate) fn decoder<'a>(self, reader: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let memory = limits::DECODER.most;
        let reader = BufReader::with_capacity(CHUNK, reader);
        Ok(match self {
            Self::None => Box::new(reader),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(reader)),
            Self::Xz => {
                Box::new(XzDecoder::new_stream(reader, Stream::new_stream_decoder(memory, CONCATENATED)?))
            }
            Self::Lzma => Box::new(XzDecoder::new_stream(reader, Stream::new_lzma_decoder(memory)?)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(reader)?;
                decoder.window_log_max(memory.ilog2())?;
                Box::new(decoder)
            }
        })
    }
}

/// The limit that a read ran into, if that is why it failed.
pub(crate) fn limit_in(error: &io::Error) -> Option<Limit> {
    let inner = error.get_ref()?;
    let out_of_memory = matches!(inner.downcast_ref(), Some(liblzma::stream::Error::MemLimit))
        // zstd reports its errors as text alone.
        || inner.to_string().contains("too much memory");
    inner.downcast_ref().copied().or(out_of_memory.then_some(limits::DECODER))
}
