//! Patterns as a policy writes them.

use std::fmt;
use std::str::FromStr;

use super::pattern::{Glob, NamePattern, PathPattern, Spellings, Subject};

impl PathPattern {
    /// Whether the pattern names this path alone, with no wildcard.
    pub(crate) fn names_only(&self, path: &Spellings) -> bool {
        let literal = self.literal();
        path.all()
            .any(|path| *path == literal || path == self.0.text.as_bytes())
    }

    /// The pattern's text with its escapes undone.
    pub(crate) fn literal(&self) -> Vec<u8> {
        let mut characters = self.0.text.bytes();
        let mut literal = Vec::new();
        while let Some(character) = characters.next() {
            literal.push(match character {
                b'\\' => characters.next().unwrap_or(character),
                // `[*]` is the other way to write a special character.
                b'[' if characters.clone().nth(1) == Some(b']') => {
                    let special = characters.next().unwrap_or(character);
                    characters.next();
                    special
                }
                _ => character,
            });
        }
        literal
    }

    /// Whether it can match below any folder at all.
    pub(crate) fn matches_anywhere(&self) -> bool {
        self.0.text.trim_start_matches('/').starts_with("**")
    }
}

impl FromStr for NamePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Glob::new(text, Subject::Name).map(Self)
    }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !["/", "./", "**"]
            .iter()
            .any(|start| text.starts_with(start))
        {
            return Err(format!(
                "\"{text}\" can match no file: begin it with / or **/, or with ./ for a launch's \
                 working folder"
            ));
        }
        if text.starts_with("./") && text.split('/').any(|part| part == "..") {
            return Err(format!(
                "\"{text}\" can match no file: write a path outside the working folder in full"
            ));
        }
        if text.ends_with('/') {
            return Err(format!(
                "\"{text}\" can match no file: write \"{text}**\" for all below it"
            ));
        }
        Glob::new(text, Subject::Path).map(Self)
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}
