//! Text as editors save it. Every file that a person may have saved goes through [`decode`].

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::messages::error::{Error, Result};

/// Removes a byte order mark, and turns the UTF-16 that one announces into UTF-8. Other bytes stay
/// as they are, because the paths in a list need not be UTF-8.
pub(crate) fn decode(saved: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(saved.len());
    let mut reader = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(saved);
    // Reading from memory cannot fail.
    let _ = reader.read_to_end(&mut decoded);
    decoded
}

/// Decodes a file that must be text throughout. The result has LF line ends.
pub(crate) fn to_string(saved: &[u8]) -> Result<String> {
    String::from_utf8(with_line_feeds(&decode(saved))).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + memchr::memchr_iter(b'\n', valid).count();
        Error::new(
            format!("line {line} is not UTF-8"),
            "Save the file as UTF-8.",
        )
    })
}

/// Replaces each CRLF, and each CR that stands alone, with LF.
pub(crate) fn with_line_feeds(text: &[u8]) -> Vec<u8> {
    let mut parts = text.split(|byte| *byte == b'\r');
    let mut replaced = parts.next().unwrap_or_default().to_vec();
    for after_return in parts {
        replaced.push(b'\n');
        replaced.extend(after_return.strip_prefix(b"\n").unwrap_or(after_return));
    }
    replaced
}

/// The lines of a text, each with its line end.
pub(crate) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', text).map_or(text.len(), |position| position + 1);
        let (line, rest) = text.split_at(end);
        text = rest;
        (!line.is_empty()).then_some(line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_text_decodes_alike() {
        for bytes in [
            &b"a\nb"[..],
            b"\xef\xbb\xbfa\r\nb",
            b"a\rb",
            b"\xff\xfea\0\r\0\n\0b\0",
            b"\xfe\xff\0a\0\n\0b",
        ] {
            assert_eq!(to_string(bytes).unwrap(), "a\nb");
        }
    }

    #[test]
    fn bytes_that_are_no_text_are_kept_or_located() {
        assert_eq!(decode(b"\xef\xbb\xbfa\xe9"), b"a\xe9");
        assert_eq!(
            to_string(b"a\n\xe9").unwrap_err().cause(),
            "line 2 is not UTF-8"
        );
    }
}
