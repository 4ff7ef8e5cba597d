//! Reading a policy's `[[builder]]` and `[[archive]]` tables.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::builder::Identity;
use super::sigstore::{GITHUB, GITHUB_ISSUER, TrustedRoot};
use super::{ArchiveApproval, ArchiveRule, Builder, Credential};
use crate::encoding::digest::Digest;
use crate::encoding::key_file::key_blocks;
use crate::encoding::public_key::PublicKey;
use crate::encoding::saved_text;
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::trust::Publisher;
use crate::verify::trust::document::{absolute_paths, mistake, some, words};
use crate::verify::trust::locked_files::folder_path;
use crate::verify::trust::pattern::{NamePattern, PathPattern};
use crate::verify::trust::policy::Loader;

/// Vouches for the files and archives that its signed provenance names.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(in crate::verify::trust) struct BuilderTable {
    #[serde(deserialize_with = "words")]
    name: String,
    /// A file of PEM public keys, relative to the policy.
    key: Option<String>,
    /// For Sigstore: who authenticated the signer.
    issuer: Option<String>,
    /// For Sigstore: the source repository.
    repository: Option<String>,
    /// For Sigstore: the workflow or the email address in the certificate.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    identity: Option<NamePattern>,
    /// For Sigstore: a file that replaces the built-in public root, relative to the policy.
    trusted_root: Option<String>,
    #[serde(default, deserialize_with = "absolute_paths")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    paths: Vec<PathPattern>,
    #[serde(default, deserialize_with = "some")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    packages: Vec<NamePattern>,
    /// Its packages need provenance beside their lock, and no excuse for unpackaged files covers its paths.
    #[serde(default)]
    required: bool,
    approved_by: Option<String>,
    reason: Option<String>,
}

/// A tarball or zip that was unpacked by hand.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(in crate::verify::trust) struct ArchiveTable {
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    sha256: Option<Digest>,
    /// The name of a builder or a publisher.
    signed_by: Option<String>,
    /// The name under which the archive is signed.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    name: Option<NamePattern>,
    /// The folder that it was unpacked into.
    under: String,
    /// As tar's --strip-components.
    #[serde(default)]
    strip: usize,
    reason: Option<String>,
}

impl Loader<'_> {
    pub(in crate::verify::trust) fn builder(
        &mut self,
        table: Spanned<BuilderTable>,
    ) -> Result<Builder> {
        let (span, mut table) = (table.span(), table.into_inner());
        if table.paths.is_empty() && table.packages.is_empty() {
            let message = "a builder needs `paths` or `packages`, which say what it may vouch for";
            return Err(mistake(self.source, span, message));
        }
        let is_for_sigstore =
            table.repository.is_some() || table.identity.is_some() || table.trusted_root.is_some();
        let credential = match (table.key.take(), table.issuer.take()) {
            (Some(file), None) if !is_for_sigstore => Credential::Keys(self.keys_in(&file, &span)?),
            (None, Some(issuer)) => Credential::Sigstore(self.identity(&issuer, &table, &span)?),
            _ => {
                let message = "a builder has either `key`, or Sigstore's `issuer` with \
                    `repository`, `identity` and `trusted_root`";
                return Err(mistake(self.source, span, message));
            }
        };
        Ok(Builder {
            name: table.name,
            credential,
            paths: table.paths,
            packages: table.packages,
            is_required: table.required,
            approved_by: table.approved_by,
            reason: table.reason,
        })
    }

    fn keys_in(&mut self, file: &str, span: &Range<usize>) -> Result<Vec<PublicKey>> {
        let (path, bytes) = (Path::new(file.trim()), self.file(file, span)?);
        let blocks = key_blocks(&bytes, path)?;
        let keys = blocks.iter().map(|block| PublicKey::in_block(block, path));
        let keys: Vec<PublicKey> = keys.collect::<Result<_>>()?;
        for key in &keys {
            self.record("builder-key", key.id().bytes());
        }
        Ok(keys)
    }

    fn identity(
        &mut self,
        issuer: &str,
        table: &BuilderTable,
        span: &Range<usize>,
    ) -> Result<Identity> {
        let issuer = issuer.trim();
        let repository = (table.repository.as_ref()).map(|written| repository(written, issuer));
        if repository.is_none() && (issuer == GITHUB_ISSUER || table.identity.is_none()) {
            let message = "a Sigstore builder needs the `repository` of its source; `identity` \
                alone serves only for a signer outside CI, such as an email address";
            return Err(mistake(self.source, span.clone(), message));
        }
        let root = match &table.trusted_root {
            Some(file) => TrustedRoot::parse(&saved_text::to_string(&self.file(file, span)?)?),
            None => TrustedRoot::public(),
        };
        let root = root.map_err(|why| {
            let cause = format!("the trusted root cannot be used: {why}");
            let next_step = "Name a trusted_root.json of the Sigstore instance that signed.";
            Error::new(mistake(self.source, span.clone(), cause).cause(), next_step)
        })?;
        self.record("trusted-root", root.digest.bytes());
        Ok(Identity {
            issuer: issuer.to_owned(),
            repository,
            name: table.identity.clone(),
            root,
        })
    }

    fn file(&self, name: &str, span: &Range<usize>) -> Result<Vec<u8>> {
        (self.files)(name.trim(), limits::KEYRING).map_err(|error| {
            let cause = mistake(self.source, span.clone(), error.cause());
            let next_step = "Name the builder's file relative to the policy. A bundle's \
                policy.toml is only a record, and comes without its keys and roots.";
            Error::new(cause.cause(), next_step).of_kind(error.kind())
        })
    }

    pub(in crate::verify::trust) fn archive(
        &self,
        table: Spanned<ArchiveTable>,
        builders: &[Builder],
        publishers: &[Publisher],
    ) -> Result<ArchiveRule> {
        let (span, table) = (table.span(), table.into_inner());
        let approval = match (table.sha256, &table.signed_by) {
            (Some(sha256), None) if table.name.is_none() => Ok(ArchiveApproval::Hash(sha256)),
            (None, Some(name)) => signer(name.trim(), builders, publishers),
            _ => {
                Err("an archive has either `sha256`, or `signed_by` and perhaps `name`".to_owned())
            }
        };
        let under = folder_path(table.under.trim().as_bytes()).map_err(|error| {
            let cause = mistake(self.source, span.clone(), error.cause());
            Error::new(cause.cause(), error.next_step())
        })?;
        Ok(ArchiveRule {
            approval: approval.map_err(|message| mistake(self.source, span, message))?,
            under: String::from_utf8_lossy(&under).into_owned(),
            strip: table.strip,
            name: table.name,
            reason: table.reason,
        })
    }
}

/// The address as a certificate writes it.
fn repository(written: &str, issuer: &str) -> String {
    let address = written.trim().trim_end_matches('/');
    let address = address.strip_suffix(".git").unwrap_or(address);
    match issuer {
        GITHUB_ISSUER if !address.contains("://") => {
            format!("{GITHUB}/{}", address.trim_start_matches("github.com/"))
        }
        _ => address.to_owned(),
    }
}

/// The one builder or publisher of this name.
fn signer(
    name: &str,
    builders: &[Builder],
    publishers: &[Publisher],
) -> Result<ArchiveApproval, String> {
    let builders_by_name = (builders.iter().enumerate())
        .map(|(position, builder)| (&builder.name, ArchiveApproval::Builder(position)));
    let publishers_by_name = (publishers.iter().enumerate())
        .map(|(position, publisher)| (&publisher.name, ArchiveApproval::Publisher(position)));
    let named: Vec<ArchiveApproval> = builders_by_name
        .chain(publishers_by_name)
        .filter(|(own, _)| own.eq_ignore_ascii_case(name))
        .map(|(_, approval)| approval)
        .collect();
    match named[..] {
        [ArchiveApproval::Builder(position)] if builders[position].paths.is_empty() => Err(
            format!("the builder \"{name}\" needs `paths` that take in the archive's folder"),
        ),
        [approval] => Ok(approval),
        [] => Err(format!("no builder or publisher is named \"{name}\"")),
        _ => Err(format!(
            "several builders or publishers are named \"{name}\""
        )),
    }
}
