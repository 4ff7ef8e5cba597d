//! What blocks a pass at one path, and the pin or excuse that would lift it.

use super::quoting::{literal_pattern, path_pattern, quoted, quoted_list};
use crate::encoding::digest::Digest;
use crate::verify::observation::below;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Missing};

/// A file that blocks, or a missing one.
pub(super) struct Blocker {
    pub(super) path: Vec<u8>,
    /// The entry for this path alone.
    pub(super) entry: Entry,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    /// Why the files that it is for block.
    pub(super) reason: Reason,
    pub(super) pattern: String,
    pub(super) remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Remedy {
    Pin(Digest),
    Excuse,
}

impl Blocker {
    /// A pin is drafted wherever one helps, since it accepts only these bytes.
    pub(super) fn of_file(file: &File) -> Option<Self> {
        let reason = file.reason()?;
        let remedy = match file.sha256 {
            Some(sha256) if is_about_the_bytes(reason) => Remedy::Pin(sha256),
            _ => Remedy::Excuse,
        };
        Self::new(file.path_bytes(), reason, remedy)
    }

    pub(super) fn of_missing(missing: &Missing) -> Option<Self> {
        Self::new(unescaped(&missing.path), Reason::Missing, Remedy::Excuse)
    }

    /// With a pattern that begins with `./`, if the path lies in that folder.
    pub(super) fn within(mut self, working_folder: Option<&[u8]>) -> Self {
        if let Some(rest) = working_folder.and_then(|folder| below(&self.path, folder)) {
            self.entry.pattern = literal_pattern(&[b".", rest].concat());
        }
        self
    }

    /// `None` if no pattern can name the path.
    fn new(path: Vec<u8>, reason: Reason, remedy: Remedy) -> Option<Self> {
        let entry = Entry {
            reason,
            pattern: path_pattern(&path)?,
            remedy,
        };
        Some(Self { path, entry })
    }
}

/// A hash says nothing of a file's mode, or of what a process did with it.
fn is_about_the_bytes(reason: Reason) -> bool {
    !matches!(
        reason,
        Reason::ModeChanged
            | Reason::Breakpoint
            | Reason::WritableCode
            | Reason::Changing
            | Reason::Device
    )
}

/// The bytes of a path in which a verdict has written `\xNN` for each byte that is not UTF-8.
fn unescaped(path: &str) -> Vec<u8> {
    let mut parts = path.split("\\x");
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let escaped = part.split_at_checked(2).and_then(|(digits, rest)| {
            let byte = u8::from_str_radix(digits, 16).ok()?;
            (!byte.is_ascii()).then_some((byte, rest))
        });
        match escaped {
            Some((byte, rest)) => bytes.extend([byte].iter().chain(rest.as_bytes())),
            // An ASCII byte is never escaped, so this is part of the name.
            None => bytes.extend(b"\\x".iter().chain(part.as_bytes())),
        }
    }
    bytes
}

impl Entry {
    /// A draft lists its entries by reason, and then by path.
    pub(super) fn sort_key(&self) -> (&'static str, &str, Option<Digest>) {
        let pinned = match self.remedy {
            Remedy::Pin(sha256) => Some(sha256),
            Remedy::Excuse => None,
        };
        (self.reason.name(), &self.pattern, pinned)
    }

    /// The lines of its TOML table.
    pub(super) fn lines(&self) -> [String; 4] {
        let path = format!("path = {}", quoted(&self.pattern));
        match self.remedy {
            Remedy::Pin(sha256) => [
                "[[pin]]".to_owned(),
                path,
                format!("sha256 = {}", quoted(&sha256.to_string())),
                format!("reason = {}", quoted("why you accept these bytes")),
            ],
            Remedy::Excuse => [
                "[[excuse]]".to_owned(),
                path,
                format!("when = {}", quoted_list([self.reason.name()])),
                format!("reason = {}", quoted("why this may stay unverified")),
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::messages::text::lossless;

    #[test]
    fn a_missing_files_path_gets_its_bytes_back() {
        for path in [
            &b"/plain"[..],
            b"/\xedslenska\xff",
            b"/a\\x2db",
            b"/\\x",
            b"/\\x\xc3\xa9",
        ] {
            assert_eq!(super::unescaped(&lossless(path)), path);
        }
    }
}
