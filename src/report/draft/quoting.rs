//! Foreign text as TOML strings and patterns. Each stays on one line, so that one `#` comments out
//! all of it.

use crate::messages::text::{is_active, printable};
use crate::verify::layout;

/// A policy takes patterns of up to 4,096 bytes, and this leaves room for a wildcard at the end.
const LONGEST_PATTERN: usize = 4000;

pub(super) fn quoted(text: &str) -> String {
    toml::Value::String(printable(text)).to_string()
}

pub(super) fn quoted_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items = items
        .into_iter()
        .map(|item| printable(item.as_ref()).into());
    toml::Value::Array(items.collect()).to_string()
}

/// A pattern that matches these bytes. A `?` stands for each byte that cannot be shown, and for
/// white space at an end, which a policy's reader would trim.
pub(super) fn literal_pattern(bytes: &[u8]) -> String {
    let mut pattern = String::new();
    let mut position = 0;
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let is_at_an_end = position == 0 || position + character.len_utf8() == bytes.len();
            position += character.len_utf8();
            if is_active(character) || (is_at_an_end && character.is_whitespace()) {
                pattern += &"?".repeat(character.len_utf8());
            } else if character == '\\' {
                pattern += r"\\";
            } else {
                pattern += &globset::escape(&character.to_string());
            }
        }
        position += chunk.invalid().len();
        pattern += &"?".repeat(chunk.invalid().len());
    }
    pattern
}

/// The pattern for one path, unless a policy can hold none.
pub(super) fn path_pattern(path: &[u8]) -> Option<String> {
    Some(literal_pattern(&layout::canonical(path)))
        .filter(|pattern| pattern != "/" && pattern.len() <= LONGEST_PATTERN)
}
