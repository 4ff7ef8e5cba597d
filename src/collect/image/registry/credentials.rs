//! The login that Docker's configuration file has for a registry. No error repeats any of the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use crate::collect::image::reference::canonical_host;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::{disk, limits};

pub(super) enum Login {
    /// `USER:PASSWORD` in base64.
    Password(String),
    /// The name of the program that keeps it.
    InHelper(String),
    /// A token that has to be exchanged by OAuth.
    IdentityToken,
    None,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConfigFile {
    auths: Option<BTreeMap<String, Entry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

impl Login {
    pub(super) fn for_host(host: &str) -> Result<Self> {
        let named = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
        let folder = (named.map(PathBuf::from))
            .or_else(|| std::env::home_dir().map(|home| home.join(".docker")));
        match folder.map(|folder| folder.join("config.json")) {
            Some(path) if path.exists() => Self::in_file(&path, host),
            _ => Ok(Self::None),
        }
    }

    fn in_file(path: &Path, host: &str) -> Result<Self> {
        let invalid = |why: String| {
            Error::new(
                format!("{} {why}", path.display()),
                "Repair it, or remove it and run `docker login`.",
            )
        };
        let bytes = disk::read(path, limits::IMAGE_DOCUMENT)?;
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::None);
        }
        let file: ConfigFile = serde_json::from_slice(&bytes)
            .map_err(|error| invalid(format!("is not valid at line {}", error.line())))?;
        let entry = for_host(file.auths, host).unwrap_or_default();
        let helper = for_host(file.cred_helpers, host).or(file.creds_store);
        Ok(if !entry.identitytoken.is_empty() {
            Self::IdentityToken
        } else if !entry.auth.is_empty() {
            let pair = (STANDARD.decode(entry.auth.trim()))
                .map_err(|_| invalid(format!("has a login for {host} that is not base64")))?;
            Self::Password(STANDARD.encode(pair))
        } else if !entry.username.is_empty() {
            Self::Password(STANDARD.encode(format!("{}:{}", entry.username, entry.password)))
        } else {
            (helper.filter(|name| !name.is_empty())).map_or(Self::None, Self::InHelper)
        })
    }

    /// The value of an `Authorization` header.
    pub(super) fn basic(&self) -> Option<String> {
        match self {
            Self::Password(encoded) => Some(format!("Basic {encoded}")),
            _ => None,
        }
    }

    /// The error for a registry that has refused this login.
    pub(super) fn refused(&self, host: &str) -> Error {
        let with_a_file = format!(
            "Set DOCKER_CONFIG to an empty folder and run `skopeo login --authfile \
             \"$DOCKER_CONFIG/config.json\" {host}`, or give --image what `docker save` writes."
        );
        match self {
            Self::Password(_) => Error::new(
                format!("{host} refused the login that Docker's configuration has for it"),
                format!("Check the image's name, and run `docker login {host}` again."),
            ),
            Self::InHelper(name) => Error::new(
                format!(
                    "{host} asks for a login, and Docker keeps that in the credential helper \
                     docker-credential-{}, which distproof does not run",
                    text::shortened(name, 64)
                ),
                with_a_file,
            ),
            Self::IdentityToken => Error::new(
                format!(
                    "{host} asks for a login, and Docker's configuration has an identity token, \
                     which distproof does not use"
                ),
                with_a_file,
            ),
            Self::None => Error::new(
                format!("{host} asks for a login, or has no such repository"),
                format!(
                    "Check the image's name, and run `docker login {host}`. DOCKER_CONFIG names \
                     the folder of config.json."
                ),
            ),
        }
    }
}

/// A key is a host, or an address such as `https://index.docker.io/v1/`.
fn for_host<T>(by_key: Option<BTreeMap<String, T>>, host: &str) -> Option<T> {
    let mut by_key = by_key?;
    let is_for_host = |key: &str| {
        let address = key.split_once("://").map_or(key, |(_, rest)| rest);
        address.split('/').next().map(canonical_host).as_deref() == Some(host)
    };
    by_key.remove(host).or_else(|| {
        let (_, value) = by_key.into_iter().find(|(key, _)| is_for_host(key))?;
        Some(value)
    })
}
