//! An archive of the policy: a tarball or zip that was unpacked into a folder by hand.

use crate::encoding::digest::Digest;
use crate::verify::layout;
use crate::verify::observation::{Observation, PackageId};
use crate::verify::trust::pattern::NamePattern;

#[derive(Debug, Clone)]
pub(crate) struct ArchiveRule {
    pub(crate) approval: ArchiveApproval,
    /// The folder: canonical, or with `.` in front for a launch's working folder.
    pub(crate) under: String,
    /// How many leading folders of each member's name were dropped.
    pub(crate) strip: usize,
    /// Restricts the name under which the archive is signed.
    pub(crate) name: Option<NamePattern>,
    pub(crate) reason: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum ArchiveApproval {
    /// The reviewer approves these bytes.
    Hash(Digest),
    /// The builder at this position in the policy signed provenance that names it.
    Builder(usize),
    /// The publisher at this position in the policy signed a list of sums that has it.
    Publisher(usize),
}

impl ArchiveRule {
    /// The canonical path of its folder. `None` if that is relative, and nothing was launched.
    pub(crate) fn folder(&self, observation: &Observation) -> Option<Vec<u8>> {
        let Some(rest) = self.under.strip_prefix('.') else {
            return Some(self.under.clone().into_bytes());
        };
        let working_folder = &observation.launch.as_ref()?.working_folder;
        let inside = layout::canonical(format!("{working_folder}{rest}/name").as_bytes());
        Some(layout::parent(&inside).to_vec())
    }

    pub(crate) fn allows_name(&self, name: &str) -> bool {
        self.name.iter().all(|pattern| pattern.matches(name))
    }

    /// Whether `name` has no wildcard, and so stands for one version.
    pub(crate) fn names_one_archive(&self) -> bool {
        (self.name.iter()).any(|pattern| !pattern.to_string().contains(['*', '?', '[', '{']))
    }

    /// What a verdict calls the unpacked archive: its file's name, the start of its hash, and its
    /// folder. The folder keeps two copies of one archive apart.
    pub(crate) fn package(&self, name: Option<&str>, sha256: Option<Digest>) -> PackageId {
        let last_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let name = name.map_or_else(|| last_name(&self.under), last_name);
        let version = sha256.map(|sha256| format!("{:.12}", sha256.to_string()));
        PackageId {
            name: crate::messages::text::shortened(&name, 200),
            version: version.unwrap_or_else(|| "unknown".to_owned()),
            architecture: self.under.clone(),
        }
    }
}
