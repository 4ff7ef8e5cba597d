//! Words for people, and keeping foreign text harmless in a terminal or a shell.

use std::fmt::Write as _;

/// The bytes as a string, with `\xNN` for each byte that is not UTF-8.
pub(crate) fn lossless(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.to_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Whether a terminal would act on the character, or show the text around it in another order.
pub(crate) fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
        )
        || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// One line that a terminal only displays.
pub(crate) fn printable(text: &str) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

pub(crate) fn shortened(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Cuts user and password out of each URL.
pub(crate) fn without_credentials(line: &str) -> String {
    let cut = |word: &str| match word
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => word.to_owned(),
    };
    line.split(' ').map(cut).collect::<Vec<_>>().join(" ")
}

/// One shell word, for commands that the reader is invited to paste.
pub(crate) fn shell_word(text: &str) -> String {
    if !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/._-+:=@".contains(&byte))
    {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// As [`shell_word`], in printable characters whatever the bytes are.
pub(crate) fn shell_bytes(bytes: &[u8]) -> String {
    if let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains(is_active))
    {
        return shell_word(text);
    }
    let spell = |byte: &u8| {
        if byte.is_ascii_alphanumeric() {
            char::from(*byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    format!(
        "\"$(printf '{}')\"",
        bytes.iter().map(spell).collect::<String>()
    )
}

/// "1 file", "2 files".
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count if noun.ends_with(['s', 'x']) => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}

/// "a, b, c and 4 more".
pub(crate) fn some_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(most)
        .map(|item| item.as_ref().to_owned())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A length of time in its largest whole unit.
pub(crate) fn span(seconds: i64) -> String {
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let seconds = seconds.unsigned_abs();
    let (size, unit) = units
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1, "second"));
    counted(seconds / size, unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_credential_reaches_a_message() {
        assert_eq!(
            without_credentials("Failed to fetch 'https://me:p@ss@host/a'  401"),
            "Failed to fetch 'https://host/a'  401"
        );
    }

    #[test]
    fn foreign_text_is_inert() {
        assert_eq!(
            printable("a\x1b[2J\n\u{202e}\u{9b}é"),
            "a\\u{1b}[2J\\n\\u{202e}\\u{9b}é"
        );
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
        assert_eq!(lossless(b"a\xffb"), "a\\xffb");
    }
}
