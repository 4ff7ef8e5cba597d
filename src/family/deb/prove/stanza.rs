//! The syntax of Debian's control files, deb822(5), over bytes: real indexes are not all UTF-8.

pub(crate) use crate::encoding::saved_text::lines;

/// One paragraph of fields.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stanza<'a>(pub(crate) &'a [u8]);

pub(super) fn is_blank(line: &[u8]) -> bool {
    matches!(line, b"\n" | b"\r\n" | b"\r")
}

/// What follows the colon, if the line begins the named field. Letter case does not matter.
pub(super) fn value_in<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (start, rest) = line.split_at_checked(name.len())?;
    start
        .eq_ignore_ascii_case(name.as_bytes())
        .then_some(rest)?
        .trim_ascii_start()
        .strip_prefix(b":")
}

pub(crate) fn stanzas(mut text: &[u8]) -> impl Iterator<Item = Stanza<'_>> {
    std::iter::from_fn(move || {
        let gap: usize = lines(text)
            .take_while(|line| is_blank(line))
            .map(<[u8]>::len)
            .sum();
        let length: usize = lines(&text[gap..])
            .take_while(|line| !is_blank(line))
            .map(<[u8]>::len)
            .sum();
        let (stanza, rest) = text[gap..].split_at(length);
        text = rest;
        (length > 0).then_some(Stanza(stanza))
    })
}

impl<'a> Stanza<'a> {
    /// A field's value with its continuation lines. Of two fields of one name the last counts, as
    /// in apt.
    pub(crate) fn field(self, name: &str) -> Option<&'a [u8]> {
        let (mut found, mut open, mut end) = (None, false, 0);
        for line in lines(self.0) {
            end += line.len();
            if matches!(line.first(), Some(b' ' | b'\t')) {
                found = found.map(|(start, last)| (start, if open { end } else { last }));
            } else {
                let value = value_in(line, name);
                open = value.is_some();
                found = value.map(|value| (end - value.len(), end)).or(found);
            }
        }
        found.map(|(start, end)| self.0[start..end].trim_ascii())
    }

    /// A field that is there, is not empty and is UTF-8.
    pub(crate) fn text(self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.field(name)?)
            .ok()
            .filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_in_every_spelling() {
        let text = b"\r\npackage : a\r\nList:\r\n one\r\n\ttwo\r\nPackage-List: x\r\n Package: hidden\r\n\r\n\nPackage:b\nPackage: c";
        let found: Vec<_> = stanzas(text).collect();
        assert_eq!(found.len(), 2);
        assert_eq!(found[0].text("Package"), Some("a"));
        assert_eq!(found[0].text("list"), Some("one\r\n\ttwo"));
        assert_eq!(found[0].text("Version"), None);
        assert_eq!(found[1].text("Package"), Some("c"));
    }
}
