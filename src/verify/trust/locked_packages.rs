//! What a package manager's lock file says, in terms that all families share.

use crate::encoding::digest::Digest;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LockedPackages {
    /// For people: the kind of file, such as "uv.lock".
    pub(crate) format: &'static str,
    /// A name and version can come more than once.
    pub(crate) packages: Vec<LockedPackage>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LockedPackage {
    /// In the family's normal spelling. It is empty for a folder that the lock gives no name.
    pub(crate) name: String,
    /// Absent where the lock gives only an address.
    pub(crate) version: Option<String>,
    /// The other names under which it is installed.
    pub(crate) aliases: Vec<String>,
    pub(crate) origin: Origin,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It is installed from one of these. The list is empty if the lock gives no hash.
    Archives(Vec<LockedArchive>),
    /// A folder of the project, such as a workspace, by its path from the lock.
    Folder(String),
    /// A commit in a version control system, for which the lock has no archive's hash.
    Repository,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LockedArchive {
    /// The strongest one that the lock gives.
    pub(crate) hash: LockedHash,
    pub(crate) file_name: Option<String>,
    /// A URL, or a path from the lock. It can hold a credential, so it goes into no output.
    pub(crate) address: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum LockedHash {
    Sha256(Digest),
    Sha512(Vec<u8>),
    /// By an algorithm that approves nothing, such as "SHA-1".
    Unusable(&'static str),
}

impl LockedPackage {
    pub(crate) fn archives(&self) -> &[LockedArchive] {
        match &self.origin {
            Origin::Archives(archives) => archives,
            Origin::Folder(_) | Origin::Repository => &[],
        }
    }
}

impl LockedHash {
    pub(crate) fn is_usable(&self) -> bool {
        !matches!(self, Self::Unusable(_))
    }
}
