//! What `--image` names: a path or a repository in a registry, and one image in it.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use super::documents;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};

const REGISTRY_SCHEME: &str = "docker://";
/// The registry of a name that has no host.
pub(super) const DOCKER_HUB: &str = "docker.io";

#[derive(Debug, PartialEq)]
pub(super) enum Reference {
    Local(PathBuf, Option<Selector>),
    Remote(Repository, Selector),
}

#[derive(Debug, PartialEq)]
pub(super) enum Selector {
    Tag(String),
    Digest(Digest),
}

#[derive(Debug, PartialEq)]
pub(super) struct Repository {
    /// With its port, if it has one.
    pub(super) host: String,
    pub(super) name: String,
}

impl Reference {
    pub(super) fn parse(given: &OsStr) -> Result<Self> {
        let whole = Path::new(given);
        let Some(text) = given.to_str().filter(|_| !whole.exists()) else {
            return Ok(Self::Local(whole.to_owned(), None));
        };
        if let Some(rest) = text.strip_prefix(REGISTRY_SCHEME) {
            return remote(rest);
        }
        // A path and a tag can both have colons in them, so the disk decides where the path ends.
        for (position, separator) in text.rmatch_indices([':', '@']) {
            let (path, rest) = (Path::new(&text[..position]), &text[position + 1..]);
            if path.exists() {
                let selector = match separator {
                    "@" => Selector::Digest(documents::digest(rest)?),
                    _ => Selector::Tag(rest.to_owned()),
                };
                return Ok(Self::Local(path.to_owned(), Some(selector)));
            }
        }
        let shown = match text.rsplit_once('@') {
            Some((_, rest)) if !rest.starts_with("sha256:") => rest,
            _ => text,
        };
        Err(Error::new(
            format!("there is no file or folder {shown}"),
            "Give the path of an OCI layout or of an archive, or docker://HOST/NAME:TAG for an \
             image in a registry. For one that only Docker has, run `docker save NAME -o FILE`.",
        ))
    }
}

/// No error repeats the text, which may hold a password.
fn remote(text: &str) -> Result<Reference> {
    let invalid = |why: &str| {
        Error::new(
            format!("the image's reference {why}"),
            "Write docker://HOST/NAME:TAG or docker://HOST/NAME@sha256:HEX. Credentials come from \
             `docker login`.",
        )
    };
    let (text, digest) = match text.split_once('@') {
        Some((text, digest)) => {
            let digest = documents::digest(digest);
            let digest = digest.map_err(|_| invalid("has no SHA-256 digest after its @"))?;
            (text, Some(digest))
        }
        None => (text, None),
    };
    let (host, rest) = match text.split_once('/') {
        Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
        _ => (DOCKER_HUB, text),
    };
    let (name, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
    let consists_of = |text: &str, others: &str| {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || others.contains(letter);
        !text.is_empty() && !text.starts_with('.') && text.chars().all(is_allowed)
    };
    if !consists_of(host, ".-:[]") {
        return Err(invalid("has no valid host"));
    }
    if !name.split('/').all(|part| consists_of(part, "._-")) || name != name.to_ascii_lowercase() {
        return Err(invalid("has no valid name, which must be in lower case"));
    }
    if !consists_of(tag, "._-") {
        return Err(invalid("has no valid tag"));
    }
    let host = canonical_host(host);
    let name = if host == DOCKER_HUB && !name.contains('/') {
        format!("library/{name}")
    } else {
        name.to_owned()
    };
    let selector = digest.map_or_else(|| Selector::Tag(tag.to_owned()), Selector::Digest);
    Ok(Reference::Remote(Repository { host, name }, selector))
}

/// Docker Hub goes by several names.
pub(super) fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        other => other.to_owned(),
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let selector = match self {
            Self::Local(path, selector) => {
                write!(f, "{}", path.display())?;
                selector.as_ref()
            }
            Self::Remote(Repository { host, name }, selector) => {
                write!(f, "{REGISTRY_SCHEME}{host}/{name}")?;
                Some(selector)
            }
        };
        match selector {
            Some(Selector::Tag(tag)) => write!(f, ":{tag}"),
            Some(Selector::Digest(digest)) => write!(f, "@sha256:{digest}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_completed_as_docker_completes_it() {
        let digest = format!("@sha256:{}", Digest::of(b""));
        for (given, meant) in [
            ("app", "docker.io/library/app:latest"),
            ("team/app:1.0", "docker.io/team/app:1.0"),
            ("index.docker.io/app:1", "docker.io/library/app:1"),
            ("localhost/app", "localhost/app:latest"),
            ("[::1]:5000/a/b/c:V_1", "[::1]:5000/a/b/c:V_1"),
            (&format!("a.test/b:1{digest}"), &format!("a.test/b{digest}")),
        ] {
            let parsed = remote(given).unwrap().to_string();
            assert_eq!(parsed, format!("docker://{meant}"));
        }
    }

    #[test]
    fn a_reference_that_could_lead_elsewhere_is_refused_without_being_repeated() {
        for given in [
            "me:secret@a.test/b",
            "a.test/../secret",
            "a.test/b:secret?x",
            "a.test#secret/b",
            "a.test/Secret",
            "a.test/",
        ] {
            let error = remote(given).unwrap_err().to_string();
            assert!(!error.to_lowercase().contains("secret"), "{error}");
        }
    }
}
