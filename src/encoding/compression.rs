//! The compression formats of indexes and archives, behind one bounded decoder.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::Stream;
use lz4_flex::frame::FrameDecoder;

use crate::encoding::digest::CHUNK;
use crate::resources::limits::{self, Limit};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

/// That of xz. No whole stream is shorter.
const LONGEST_MAGIC: u64 = 6;

impl Compression {
    /// Splits a name into its stem and the compression that its suffix names.
    pub(crate) fn split(name: &str) -> (&str, Self) {
        FORMATS
            .iter()
            .find_map(|(format, suffix, _)| Some((name.strip_suffix(suffix)?, *format)))
            .unwrap_or((name, Self::None))
    }

    /// The ending of a file's name, with its dot; empty for no compression.
    pub(crate) fn suffix(self) -> &'static str {
        FORMATS
            .iter()
            .find(|(format, ..)| *format == self)
            .map_or("", |(_, suffix, _)| suffix)
    }

    pub(crate) fn sniff(head: &[u8]) -> Self {
        FORMATS
            .iter()
            .find(|(_, _, magic)| head.starts_with(magic))
            .map_or(Self::None, |(format, ..)| *format)
    }

    /// Decodes every concatenated stream, within [`limits::DECODER`]. Other bytes after a whole
    /// stream are ignored after every format but zstd, as package managers ignore them. They are
    /// left unread, so a caller that hashes the compressed bytes must read on to their end.
    pub(crate) fn decoder<'a>(self, reader: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let reader = BufReader::with_capacity(CHUNK, reader);
        let memory = limits::DECODER.most;
        match self {
            Self::None => Ok(Box::new(reader)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(reader)?;
                decoder.window_log_max(memory.ilog2())?;
                Ok(Box::new(decoder))
            }
            // The format has no concatenation.
            Self::Lzma => Ok(Box::new(XzDecoder::new_stream(
                reader,
                Stream::new_lzma_decoder(memory)?,
            ))),
            Self::Gzip => self.streams(
                reader,
                |input| Ok(GzDecoder::new(input)),
                GzDecoder::into_inner,
            ),
            Self::Bzip2 => self.streams(
                reader,
                |input| Ok(BzDecoder::new(input)),
                BzDecoder::into_inner,
            ),
            Self::Lz4 => self.streams(
                reader,
                |input| Ok(FrameDecoder::new(input)),
                FrameDecoder::into_inner,
            ),
            Self::Xz => self.streams(
                reader,
                |input| {
                    Ok(XzDecoder::new_stream(
                        input,
                        Stream::new_stream_decoder(limits::DECODER.most, 0)?,
                    ))
                },
                XzDecoder::into_inner,
            ),
        }
    }

    fn streams<'a, R: BufRead + 'a, D: Read + 'a>(
        self,
        reader: R,
        open: fn(Input<R>) -> io::Result<D>,
        close: fn(D) -> Input<R>,
    ) -> io::Result<Box<dyn Read + 'a>> {
        let current = Some(open(Cursor::new(Vec::new()).chain(reader))?);
        Ok(Box::new(Streams {
            format: self,
            current,
            open,
            close,
        }))
    }

    /// The input from the start of the next stream; `None` if what follows is no stream.
    fn next_stream<R: BufRead>(self, input: Input<R>) -> io::Result<Option<Input<R>>> {
        let (_, mut reader) = input.into_inner();
        // The xz format allows zero bytes between streams (section 2.2).
        while self == Self::Xz
            && let zeros @ 1.. = reader
                .fill_buf()?
                .iter()
                .take_while(|byte| **byte == 0)
                .count()
        {
            reader.consume(zeros);
        }
        let mut head = Vec::new();
        reader.by_ref().take(LONGEST_MAGIC).read_to_end(&mut head)?;
        Ok((Self::sniff(&head) == self).then(|| Cursor::new(head).chain(reader)))
    }
}

/// The first bytes of a stream, which were read to recognise it, and the rest.
type Input<R> = io::Chain<Cursor<Vec<u8>>, R>;

/// Decodes one stream after another, with a decoder that reads a single one.
struct Streams<R, D> {
    format: Compression,
    /// `None` after the last stream.
    current: Option<D>,
    open: fn(Input<R>) -> io::Result<D>,
    close: fn(D) -> Input<R>,
}

impl<R: BufRead, D: Read> Read for Streams<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.current {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            if let Some(input) = self.current.take().map(self.close) {
                self.current = self.format.next_stream(input)?.map(self.open).transpose()?;
            }
        }
        Ok(0)
    }
}

/// The limit that a read ran into, if that is why it failed.
pub(crate) fn limit_in(error: &io::Error) -> Option<Limit> {
    let inner = error.get_ref()?;
    let out_of_memory = matches!(inner.downcast_ref(), Some(liblzma::stream::Error::MemLimit))
        // zstd reports its errors as text alone.
        || inner.to_string().contains("too much memory");
    inner
        .downcast_ref()
        .copied()
        .or(out_of_memory.then_some(limits::DECODER))
}
