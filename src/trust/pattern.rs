//! The glob patterns of a policy.

use std::fmt;

use globset::{Candidate, GlobBuilder, GlobMatcher};
use serde::{Deserialize, Deserializer, de};

#[derive(Debug, Clone)]
struct Glob {
    text: String,
    matcher: GlobMatcher,
}

/// For origins, suites and package names: letter case does not matter, and `*` matches anything.
#[derive(Debug, Clone)]
pub(crate) struct NamePattern(Glob);

/// For absolute paths: `*` does not cross `/`, and `**` does.
#[derive(Debug, Clone)]
pub(crate) struct PathPattern(Glob);

impl Glob {
    fn new<E: de::Error>(text: &str, is_path: bool) -> Result<Self, E> {
        let mut builder = GlobBuilder::new(text);
        builder.literal_separator(is_path).case_insensitive(!is_path).backslash_escape(true);
        let glob = builder.build().map_err(E::custom)?;
        // Compiling a single glob panics on one that is too large; compiling a set reports it.
        globset::GlobSetBuilder::new().add(glob.clone()).build().map_err(E::custom)?;
        Ok(Self { text: text.to_owned(), matcher: glob.compile_matcher() })
    }

    /// A pattern also matches its own text, so that `/usr/bin/[[]` need not be guessed at.
    fn matches(&self, bytes: &[u8]) -> bool {
        self.text.as_bytes() == bytes || self.matcher.is_match_candidate(&Candidate::from_bytes(bytes))
    }
}

impl NamePattern {
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.0.matches(name.as_bytes())
    }
}

impl PathPattern {
    /// Whether any spelling of one path matches.
    pub(crate) fn matches(&self, spellings: &[Vec<u8>]) -> bool {
        spellings.iter().any(|path| self.0.matches(path))
    }
}

/// No real pattern comes near this, and compiling grows faster than the text.
const LONGEST: usize = 4096;

fn pattern_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?.trim().to_owned();
    if text.is_empty() || text.len() > LONGEST {
        return Err(de::Error::custom(format!("a pattern has from 1 to {LONGEST} bytes")));
    }
    Ok(text)
}

impl<'de> Deserialize<'de> for NamePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Glob::new(&pattern_text(deserializer)?, false).map(Self)
    }
}

impl<'de> Deserialize<'de> for PathPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = pattern_text(deserializer)?;
        if !text.starts_with('/') && !text.starts_with("**") {
            return Err(de::Error::custom(format!("\"{text}\" can match no file: begin it with / or **/")));
        }
        if text.ends_with('/') {
            return Err(de::Error::custom(format!(
                "\"{text}\" can match no file: write \"{text}**\" for all below it"
            )));
        }
        Glob::new(&text, true).map(Self)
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
