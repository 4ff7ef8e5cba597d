//! Bytes that are stored as their difference from others.
//!
//! A patch is what `zstd --patch-from` writes, after a skippable frame that names its base. So
//! `zstd` alone can apply it.

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

use crate::encoding::digest::Digest;

/// RFC 8878, 3.1.2: the number of a skippable frame, and its length. The base's digest follows in
/// hexadecimal.
const HEADER: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, DIGITS as u8, 0, 0, 0];
const DIGITS: usize = 64;
const QUICK_LEVEL: i32 = 3;
const THOROUGH_LEVEL: i32 = 16;
/// Both sides are in memory at once, so anything larger is stored whole.
pub(super) const LARGEST_PATCHED: u64 = 256 << 20;

pub(crate) struct Patch<'a> {
    pub(super) base: Digest,
    frame: &'a [u8],
}

impl<'a> Patch<'a> {
    /// The stored form of `bytes`. `None` if they cannot be a patch.
    pub(super) fn write(bytes: &[u8], base: &[u8], base_digest: Digest) -> Option<Vec<u8>> {
        if bytes.len().max(base.len()) as u64 > LARGEST_PATCHED {
            return None;
        }
        let quick = compress(bytes, base, QUICK_LEVEL)?;
        // Many short differences, such as process IDs, repay a closer search.
        let is_worth_more = quick.len() > 4 << 10 && bytes.len() < 8 << 20;
        let thorough = is_worth_more
            .then(|| compress(bytes, base, THOROUGH_LEVEL))
            .flatten();
        let frame = thorough
            .filter(|thorough| thorough.len() < quick.len())
            .unwrap_or(quick);
        Some([&HEADER, base_digest.to_string().as_bytes(), &frame].concat())
    }

    pub(crate) fn parse(stored: &'a [u8]) -> Option<Self> {
        let (digits, frame) = stored.strip_prefix(&HEADER)?.split_at_checked(DIGITS)?;
        let base = Digest::from_name(str::from_utf8(digits).ok()?)?;
        Some(Self { base, frame })
    }

    /// The caller holds the result against its digest.
    pub(crate) fn apply(&self, base: &[u8]) -> Option<Vec<u8>> {
        let size = zstd_safe::get_frame_content_size(self.frame).ok()??;
        if size > LARGEST_PATCHED {
            return None;
        }
        let mut bytes = Vec::with_capacity(usize::try_from(size).ok()?);
        let mut context = DCtx::try_create()?;
        context.ref_prefix(base).ok()?;
        context.decompress(&mut bytes, self.frame).ok()?;
        Some(bytes)
    }
}

fn compress(bytes: &[u8], base: &[u8], level: i32) -> Option<Vec<u8>> {
    let window = (bytes.len() + base.len()).next_power_of_two().ilog2();
    let mut context = CCtx::try_create()?;
    for parameter in [
        CParameter::CompressionLevel(level),
        CParameter::WindowLog(window.max(10)),
        CParameter::EnableLongDistanceMatching(true),
    ] {
        context.set_parameter(parameter).ok()?;
    }
    context.ref_prefix(base).ok()?;
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
    context.compress2(&mut frame, bytes).ok()?;
    Some(frame)
}
