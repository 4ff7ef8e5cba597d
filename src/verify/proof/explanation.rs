//! Does this archive explain this file? `retain` asks in order to stop searching, and `replay` in
//! order to judge.

use super::{Contents, Member, Role, Shape};
use crate::verify::observation::{File, Kind};

/// What one archive says of the entry at one of its paths.
#[derive(Clone, Copy)]
pub(crate) enum Explanation<'a> {
    /// The entry is this member.
    Equal(&'a Member),
    /// The entry differs from this member, and the archive says that it may.
    MayDiffer(&'a Member),
    /// The entry differs from this member, which should have stayed as it was.
    Differs(&'a Member),
    /// The archive has no file at the path.
    NotShipped,
}

/// What the observed entry is, as far as that decides whether it may differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    /// A regular file that is not code.
    Data,
    /// Code, or an entry that is no regular file.
    Other,
}

impl Contents {
    /// `path` is canonical, and `is_equal` holds a member against the observed entry.
    pub(crate) fn explain(
        &self,
        path: &[u8],
        nature: Nature,
        is_equal: impl Fn(&Member) -> bool,
    ) -> Explanation<'_> {
        let members = self.at(path);
        if let Some(member) = members.iter().find(|member| is_equal(member)) {
            return Explanation::Equal(member);
        }
        // Of two members at one path, the last is the one that stays installed.
        let Some(member) = members.iter().rfind(|member| member.shape != Shape::Folder) else {
            return Explanation::NotShipped;
        };
        match (member.role, nature) {
            (Role::Configuration | Role::Written | Role::Generated, _)
            | (Role::Placeholder, Nature::Data) => Explanation::MayDiffer(member),
            _ => Explanation::Differs(member),
        }
    }
}

impl Nature {
    pub(crate) fn of(file: &File) -> Self {
        if file.kind == Kind::Regular && !file.is_code() {
            Self::Data
        } else {
            Self::Other
        }
    }
}
