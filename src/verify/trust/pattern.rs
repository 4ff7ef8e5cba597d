//! The glob patterns of a policy.

use globset::{Candidate, GlobBuilder, GlobMatcher};

/// No real pattern comes near this, and compiling grows faster than the text.
const LONGEST: usize = 4096;

#[derive(Debug, Clone)]
pub(super) struct Glob {
    pub(super) text: String,
    matcher: GlobMatcher,
}

/// For origins, suites and package names: letter case does not matter, and `*` matches anything.
#[derive(Debug, Clone)]
pub(crate) struct NamePattern(pub(super) Glob);

/// For paths: `*` does not cross `/`, and `**` does. One that begins with `./` is relative to the
/// working folder of a launch, and matches nothing in any other subject.
#[derive(Debug, Clone)]
pub(crate) struct PathPattern(pub(super) Glob);

/// The ways to write one file's path.
#[derive(Default)]
pub(crate) struct Spellings {
    pub(crate) absolute: Vec<Vec<u8>>,
    /// With `./` in front, if the file lies below a launch's working folder.
    pub(crate) relative: Option<Vec<u8>>,
}

impl Spellings {
    pub(crate) fn of(absolute: &[u8]) -> Self {
        Self {
            absolute: crate::verify::layout::spellings(absolute),
            relative: None,
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.absolute.iter().chain(&self.relative)
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Subject {
    Name,
    Path,
}

impl Glob {
    pub(super) fn new(text: &str, subject: Subject) -> Result<Self, String> {
        let is_path = subject == Subject::Path;
        if text.is_empty() || text.len() > LONGEST {
            return Err(format!("a pattern has from 1 to {LONGEST} bytes"));
        }
        let mut builder = GlobBuilder::new(text);
        builder
            .literal_separator(is_path)
            .case_insensitive(!is_path)
            .backslash_escape(true);
        let glob = builder.build().map_err(|error| error.to_string())?;
        // Compiling a single glob panics on one that is too large; compiling a set reports it.
        globset::GlobSetBuilder::new()
            .add(glob.clone())
            .build()
            .map_err(|error| error.to_string())?;
        Ok(Self {
            text: text.to_owned(),
            matcher: glob.compile_matcher(),
        })
    }

    /// A pattern also matches its own text, so that `/usr/bin/[[]` need not be guessed at.
    fn matches(&self, bytes: &[u8]) -> bool {
        self.text.as_bytes() == bytes
            || self
                .matcher
                .is_match_candidate(&Candidate::from_bytes(bytes))
    }
}

impl NamePattern {
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.0.matches(name.as_bytes())
    }
}

impl PathPattern {
    /// Whether any spelling of one path matches.
    pub(crate) fn matches(&self, path: &Spellings) -> bool {
        if self.is_relative() {
            path.relative
                .as_ref()
                .is_some_and(|path| self.0.matches(path))
        } else {
            path.absolute.iter().any(|path| self.0.matches(path))
        }
    }

    pub(crate) fn is_relative(&self) -> bool {
        self.0.text.starts_with("./")
    }
}
