//! The operating systems of a verdict's roots. Scanners choose their advisories by these.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use super::properties;
use crate::verify::verdict::{File, Root, Verdict};

/// The IDs in `os-release` that Trivy knows by other names.
const NAMES_IN_TRIVY: [(&str, &str); 4] = [
    ("almalinux", "alma"),
    ("amzn", "amazon"),
    ("ol", "oracle"),
    ("rhel", "redhat"),
];

/// One release of a distribution, by a root's own account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct System<'a> {
    id: &'a str,
    version: &'a str,
}

impl<'a> System<'a> {
    fn of(root: &'a Root) -> Option<Self> {
        let mut words = root.distribution.as_ref()?.split(' ');
        Some(Self {
            id: words.next()?,
            // A release that is still in the making has only its name.
            version: root.version.as_deref().or(words.next())?,
        })
    }

    pub(crate) fn all_of(verdict: &'a Verdict) -> BTreeSet<Self> {
        verdict.subject.roots.iter().filter_map(Self::of).collect()
    }

    pub(super) fn of_file(file: &File, verdict: &'a Verdict) -> Option<Self> {
        Self::of(verdict.subject.roots.get(file.root)?)
    }

    /// A root chooses its own name, so only harmless characters of that are kept.
    pub(crate) fn as_file_name(self) -> String {
        let name = self.to_string();
        let is_harmless = |next: char| next.is_ascii_alphanumeric() || "-._".contains(next);
        name.chars()
            .take(60)
            .map(|next| if is_harmless(next) { next } else { '_' })
            .collect()
    }

    pub(super) fn reference(self) -> String {
        format!("system-{self}")
    }

    fn name_in_trivy(self) -> &'a str {
        let renamed = NAMES_IN_TRIVY.iter().find(|(id, _)| *id == self.id);
        renamed.map_or(self.id, |(_, name)| name)
    }

    /// Trivy passes over a system's package unless its purl has this namespace, whoever built it.
    pub(super) fn namespace(self) -> &'a str {
        match self.name_in_trivy() {
            "sles" => "suse",
            name if name.starts_with("opensuse") => "opensuse",
            name => name,
        }
    }

    pub(super) fn component(self) -> Value {
        json!({
            "type": "operating-system",
            "bom-ref": self.reference(),
            "name": self.name_in_trivy(),
            "version": self.version,
            "properties": properties([
                ("syft:distro:id", Some(self.id)),
                ("syft:distro:versionID", Some(self.version)),
            ]),
        })
    }
}

/// As a purl's `distro` has it.
impl fmt::Display for System<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.id, self.version)
    }
}

/// GitLab scans a bill's system packages only if it is told of an image and of that image's system.
pub(super) fn gitlab_properties(verdict: &Verdict, system: Option<System<'_>>) -> Value {
    let subject = &verdict.subject;
    let image = subject.image.as_ref().and(subject.roots.first());
    let image = image.map_or("distproof", |root| {
        root.path.trim_start_matches("docker://")
    });
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.unwrap_or((image, "observed"));
    properties([
        ("gitlab:meta:schema_version", Some("1")),
        (
            "gitlab:container_scanning:image:name",
            system.and(Some(name)),
        ),
        ("gitlab:container_scanning:image:tag", system.and(Some(tag))),
        (
            "gitlab:container_scanning:operating_system:name",
            system.map(System::name_in_trivy),
        ),
        (
            "gitlab:container_scanning:operating_system:version",
            system.map(|system| system.version),
        ),
    ])
}
