//! The `[require]` table of a draft.
//!
//! What blocks depends on this table: a set-uid bit blocks only under `modes`, and a missing file
//! only under `no_missing`. So a draft copies the table that its user already works with.

use std::io::Read;

use super::wording::{commented_out, explanation};
use crate::encoding::saved_text;
use crate::messages::text::printable;
use crate::resources::limits::{self, Capped};
use crate::verify::bundle::Bundle;
use crate::verify::trust::Policy;

const TABLE: &str = "require";
const DEFAULT_TABLE: &str = "[require]\nfiles = \"code\"\n";

#[derive(Default)]
pub(super) enum Requirements {
    #[default]
    Default,
    /// The default, for a bundle that was observed with its imports.
    Imports,
    /// The table of a policy that the user named, in TOML.
    Named(String),
    /// The table of the policy that the bundle stores, in TOML.
    Stored(String),
    /// The bundle stores a policy, and its table cannot be read.
    StoredUnreadable,
}

/// The text is no TOML, or its table is not one that this release would load.
struct Unreadable;

impl Requirements {
    pub(super) fn of_policy(policy: &Policy) -> Self {
        match table_in(&policy.source) {
            Ok(Some(table)) => Self::Named(table),
            Ok(None) | Err(Unreadable) => Self::Default,
        }
    }

    /// The stored policy is only a hint, since the bundle's author chose it. It is safe to take,
    /// because no `[require]` table asks for less than the default one.
    pub(super) fn stored_in(bundle: &Bundle) -> Self {
        let Some(reader) = bundle.stored_policy() else {
            return Self::Default;
        };
        let mut saved = Vec::new();
        let read =
            reader.and_then(|reader| Capped::new(reader, limits::POLICY).read_to_end(&mut saved));
        let source = read.ok().and_then(|_| saved_text::to_string(&saved).ok());
        match source.as_deref().map_or(Err(Unreadable), table_in) {
            Ok(Some(table)) => Self::Stored(table),
            Ok(None) => Self::Default,
            Err(Unreadable) => Self::StoredUnreadable,
        }
    }

    /// The table in TOML, with its heading.
    pub(super) fn table(&self) -> &str {
        match self {
            Self::Named(table) | Self::Stored(table) => table,
            Self::Imports => "[require]\nimports = true\n",
            Self::Default | Self::StoredUnreadable => DEFAULT_TABLE,
        }
    }

    /// The table commented out, below a note on where it comes from.
    pub(super) fn section(&self) -> Vec<String> {
        let mut lines = match self {
            Self::Default | Self::Imports => Vec::new(),
            Self::Named(_) => explanation("This table is copied from the policy that you named."),
            Self::Stored(_) => explanation(
                "This table is copied from the policy that the bundle stores. Whoever made the \
                 bundle chose it, so check that it asks for all that you need.",
            ),
            Self::StoredUnreadable => explanation(
                "The policy that the bundle stores cannot be read, so this is the default table. \
                 Pass --require-from POLICY to draft for other requirements.",
            ),
        };
        lines.extend(self.table().lines().map(commented_out));
        lines
    }
}

/// The `[require]` table of a policy's text, if it has one. Nothing else of the text is kept.
fn table_in(source: &str) -> Result<Option<String>, Unreadable> {
    let mut document: toml::Table = toml::from_str(source).map_err(|_| Unreadable)?;
    let Some(table) = document.remove(TABLE) else {
        return Ok(None);
    };
    let alone = toml::Table::from_iter([(TABLE.to_owned(), table)]);
    let written = toml::to_string(&alone).map_err(|_| Unreadable)?;
    let written: String = written.lines().map(|line| printable(line) + "\n").collect();
    Policy::from_bytes(format!("version = 1\n{written}").as_bytes(), &[])
        .map_err(|_| Unreadable)?;
    Ok(Some(written))
}
