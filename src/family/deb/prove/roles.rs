//! Which members may differ once they are installed, by the archive's own control files.

use std::collections::HashSet;

use super::stanza::lines;
use crate::verify::layout;
use crate::verify::proof::{Member, Role};

/// Where packages keep state that their scripts write.
const STATE_FOLDERS: [&str; 2] = ["/var/lib/", "/var/cache/"];

/// The endings of files that an interpreter or a loader runs without an execute bit.
const CODE_ENDINGS: [&str; 17] = [
    ".py", ".pyc", ".pth", ".pl", ".pm", ".js", ".mjs", ".cjs", ".rb", ".php", ".lua", ".tcl",
    ".sh", ".jar", ".class", ".wasm", ".so",
];

pub(super) struct Roles {
    configuration: HashSet<Vec<u8>>,
    /// The paths in `md5sums`, if the package has that file.
    summed: Option<HashSet<Vec<u8>>>,
}

/// The MD5 in hex and the path on a line of `md5sums`. Packages put one or two spaces, or a star,
/// between them.
pub(crate) fn md5sums(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    lines(text).filter_map(|line| {
        let (sum, rest) = line.trim_ascii_start().split_at_checked(32)?;
        let path = rest.trim_ascii();
        Some((sum, path.strip_prefix(b"*").unwrap_or(path)))
    })
}

impl Roles {
    pub(super) fn new(conffiles: &[u8], sums: Option<&[u8]>) -> Self {
        // A line of `conffiles` is a path, perhaps after flags.
        let conffiles = lines(conffiles).filter_map(|line| line.get(memchr::memchr(b'/', line)?..));
        Self {
            configuration: conffiles
                .map(|path| layout::canonical(path.trim_ascii_end()))
                .collect(),
            summed: sums.map(|sums| {
                md5sums(sums)
                    .map(|(_, path)| layout::canonical(path))
                    .collect()
            }),
        }
    }

    pub(super) fn of(&self, member: &Member) -> Role {
        if self.configuration.contains(&*member.path) {
            Role::Configuration
        } else if self.is_placeholder(member) {
            Role::Placeholder
        } else {
            Role::Fixed
        }
    }

    /// Leaving a file out of `md5sums` is how a package says that installation fills it. Some
    /// packages leave files out by mistake, so the file must also be empty or be state, and must
    /// not be code.
    fn is_placeholder(&self, member: &Member) -> bool {
        let Some((_, size)) = member.bytes() else {
            return false;
        };
        let is_left_out = self
            .summed
            .as_ref()
            .is_some_and(|summed| !summed.contains(&*member.path));
        let is_state = STATE_FOLDERS
            .iter()
            .any(|folder| member.path.starts_with(folder.as_bytes()));
        let is_code = || {
            CODE_ENDINGS
                .iter()
                .any(|ending| member.path.ends_with(ending.as_bytes()))
        };
        is_left_out && (size == 0 || is_state) && !is_code()
    }
}
