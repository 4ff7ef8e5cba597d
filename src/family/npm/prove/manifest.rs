//! What a `package.json` says. Real ones break every rule about types, so each field is read alone.

use serde_json::Value;

use crate::encoding::saved_text;
use crate::resources::limits;
use crate::verify::observation::PackageId;

pub(crate) const NAME: &[u8] = b"package.json";

/// npm's packages have one build, so this stands for their architecture.
const ANY_ARCHITECTURE: &str = "any";

pub(crate) struct Manifest(Value);

impl Manifest {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(&saved_text::decode(bytes))
            .ok()
            .map(Self)
    }

    /// The registry drops a leading `v` and any build metadata from a version.
    pub(crate) fn identity(&self) -> Option<PackageId> {
        let field = |name: &str| {
            self.0[name]
                .as_str()
                .map(str::trim)
                .filter(|text| limits::NAME.check(text.len()).is_ok())
        };
        Some(PackageId {
            name: field("name")?.to_owned(),
            version: field("version")?
                .trim_start_matches(['v', '='])
                .split('+')
                .next()?
                .to_owned(),
            architecture: ANY_ARCHITECTURE.to_owned(),
        })
    }

    pub(crate) fn has_install_script(&self) -> bool {
        ["preinstall", "install", "postinstall"]
            .iter()
            .any(|name| self.0["scripts"][name].is_string())
    }

    /// Whether its archive holds other packages.
    pub(crate) fn bundles(&self) -> bool {
        ["bundleDependencies", "bundledDependencies"]
            .iter()
            .any(|name| !self.0[name].is_null())
    }

    pub(crate) fn optional_dependencies(&self) -> impl Iterator<Item = &String> {
        self.0["optionalDependencies"]
            .as_object()
            .into_iter()
            .flat_map(|names| names.keys())
    }

    /// The member that the program of this name runs.
    pub(super) fn program(&self, name: &str) -> Option<String> {
        let is_meant = |declared: &str| declared.rsplit('/').next() == Some(name);
        let member = match &self.0["bin"] {
            Value::String(member) => is_meant(self.0["name"].as_str()?).then_some(&member[..]),
            Value::Object(programs) => {
                let mut programs = programs.iter();
                programs.find(|(name, _)| is_meant(name))?.1.as_str()
            }
            Value::Array(members) => {
                let mut members = members.iter().filter_map(Value::as_str);
                members.find(|member| is_meant(member))
            }
            _ => return Some(format!("{}/{name}", self.0["directories"]["bin"].as_str()?)),
        };
        member.map(str::to_owned)
    }
}
