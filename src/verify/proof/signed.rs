//! Separating a signed text from its signatures.
//!
//! OpenPGP readers tolerate unsigned text around a signed block, and inline-signed messages.
//! Package managers do not, and neither does this. The text that comes out is the one buffer that is both
//! verified and parsed.

use super::Fault;
use crate::encoding::saved_text::lines;
use crate::verify::trust::Packets;

pub(crate) const BEGIN_MESSAGE: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";
pub(crate) const BEGIN_SIGNATURE: &[u8] = b"-----BEGIN PGP SIGNATURE-----";
const END_SIGNATURE: &[u8] = b"-----END PGP SIGNATURE-----";

/// A text and the signatures that claim to cover it.
#[derive(Debug, Clone)]
pub(crate) struct Signed {
    pub(crate) text: Vec<u8>,
    pub(crate) signatures: Packets,
    pub(crate) binary_signature: bool,
}

impl Signed {
    /// A text that is signed in the clear, or one with its signature in another file.
    pub(crate) fn new(document: &[u8], signature: Option<&[u8]>) -> Result<Self, Fault> {
        let signed = match signature {
            None => Self::clear(document)?,
            Some(signature) => Self::detached(document, signature)?,
        };
        if signed.signatures.is_empty() {
            return Err(Fault::unusable("it carries no signature"));
        }
        Ok(signed)
    }

    /// A text with no signature at all, to reach the parsers behind the signature check.
    #[cfg(all(feature = "cli", any(test, fuzzing)))]
    pub(crate) fn bare(text: &[u8]) -> Self {
        Self {
            text: text.to_vec(),
            signatures: Packets::default(),
            binary_signature: false,
        }
    }

    fn clear(file: &[u8]) -> Result<Self, Fault> {
        let mut lines = trimmed_lines(file).peekable();
        if lines.next() != Some(BEGIN_MESSAGE) {
            return Err(Fault::unusable(
                if lines.any(|line| line == BEGIN_MESSAGE) {
                    "it has unsigned text before the signed block"
                } else {
                    "it does not begin as a message signed in the clear"
                },
            ));
        }
        if lines
            .by_ref()
            .take_while(|line| !line.is_empty())
            .any(|header| !header.starts_with(b"Hash:"))
        {
            return Err(Fault::unusable(
                "it has an unsigned line among its armor headers",
            ));
        }
        let mut text = Vec::with_capacity(file.len());
        while let Some(line) = lines.next_if(|line| *line != BEGIN_SIGNATURE) {
            text.extend_from_slice(match line {
                [b'-', b' ', escaped @ ..] => escaped,
                [b'-', ..] => {
                    return Err(Fault::unusable(
                        "a line of its text begins with a dash that is not escaped",
                    ));
                }
                _ => line,
            });
            text.push(b'\n');
        }
        // RFC 9580, 7.1: the line end before the signature is not signed.
        text.pop();
        Ok(Self {
            text,
            signatures: armored(lines)?,
            binary_signature: false,
        })
    }

    fn detached(text: &[u8], signature: &[u8]) -> Result<Self, Fault> {
        let binary_signature = signature.first().is_some_and(|tag| tag & 0x80 != 0);
        let mut signatures = Packets::default();
        if binary_signature {
            signatures.add(signature).map_err(Fault::Unusable)?;
        } else {
            signatures = armored(trimmed_lines(signature))?;
        }
        Ok(Self {
            text: text.to_vec(),
            signatures,
            binary_signature,
        })
    }
}

/// RFC 9580, 7.2: white space at the end of a line is not signed.
fn trimmed_lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines(file).map(|line| {
        let end = line.iter().rposition(|byte| !b" \t\r\n".contains(byte));
        &line[..end.map_or(0, |last| last + 1)]
    })
}

/// Armored signature blocks with nothing between or after them.
fn armored<'a>(mut lines: impl Iterator<Item = &'a [u8]>) -> Result<Packets, Fault> {
    let mut signatures = Packets::default();
    while let Some(first) = lines.next() {
        if first != BEGIN_SIGNATURE {
            return Err(Fault::unusable(
                "it has unsigned text outside the signed block",
            ));
        }
        let mut block = [first, b"\n"].concat();
        loop {
            let line = lines
                .next()
                .ok_or_else(|| Fault::unusable("its signature block is cut short"))?;
            block.extend_from_slice(line);
            block.push(b'\n');
            match line {
                END_SIGNATURE => break,
                [b'-', ..] => {
                    return Err(Fault::unusable(
                        "a line of its signature block begins with a dash",
                    ));
                }
                _ => {}
            }
        }
        signatures.add(&block).map_err(Fault::Unusable)?;
    }
    Ok(signatures)
}
