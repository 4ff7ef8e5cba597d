//! The system and processor that an image is for.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::messages::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
}

/// How well an image fits what is wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    None,
    /// Such as any variant of an architecture, when none was asked for.
    Partial,
    Exact,
}

impl Platform {
    /// What an engine on this machine would pull: Linux, on this processor.
    pub(super) fn of_this_machine() -> Self {
        Self {
            os: "linux".to_owned(),
            architecture: std::env::consts::ARCH.to_owned(),
            variant: None,
        }
        .normalised()
    }

    /// BuildKit lists an image's attestations under a platform that no engine runs. Its annotation
    /// is not asked, since an engine would run a manifest that has it and a real platform.
    pub(super) fn marks_an_attestation(&self) -> bool {
        self.os == "unknown" && self.architecture == "unknown"
    }

    pub(super) fn is_stated(&self) -> bool {
        !self.architecture.is_empty()
    }

    pub(super) fn fit(&self, wanted: &Self) -> Fit {
        let (own, other) = (self.normalised(), wanted.normalised());
        if own == other {
            Fit::Exact
        } else if (own.os, own.architecture) == (other.os, other.architecture)
            && wanted.variant.is_none()
        {
            Fit::Partial
        } else {
            Fit::None
        }
    }

    /// In Go's names, without a variant that is the architecture's default.
    fn normalised(&self) -> Self {
        let architecture = self.architecture.to_ascii_lowercase();
        let architecture = match architecture.as_str() {
            "x86_64" | "x86-64" => "amd64",
            "aarch64" => "arm64",
            "x86" | "i386" => "386",
            "powerpc64" => "ppc64le",
            "loongarch64" => "loong64",
            other => other,
        };
        let variant = self.variant.as_deref().filter(|variant| {
            !matches!(
                (architecture, *variant),
                (_, "") | ("amd64", "v1") | ("arm64", "v8" | "8") | ("arm", "v7" | "7")
            )
        });
        Self {
            // containerd takes an entry that names no system for its own.
            os: match self.os.as_str() {
                "" => "linux".to_owned(),
                os => os.to_ascii_lowercase(),
            },
            architecture: architecture.to_owned(),
            variant: variant.map(str::to_owned),
        }
    }
}

impl FromStr for Platform {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Vec<&str> = text.trim().split('/').collect();
        match parts[..] {
            [os, architecture] | [os, architecture, _] if !parts.contains(&"") => Ok(Self {
                os: os.to_owned(),
                architecture: architecture.to_owned(),
                variant: parts.get(2).map(|variant| (*variant).to_owned()),
            }),
            _ => Err("give a system and an architecture, such as linux/arm64 or linux/arm/v7"),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variant = self.variant.iter().filter(|variant| !variant.is_empty());
        let parts = [&self.os, &self.architecture].into_iter().chain(variant);
        let parts: Vec<String> = parts.map(|part| text::shortened(part, 32)).collect();
        f.write_str(&parts.join("/"))
    }
}
