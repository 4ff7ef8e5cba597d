//! A JSON or YAML document in which each value knows its line. Errors never quote a value.

use std::collections::BTreeMap;

use super::{at_line, malformed};
use crate::messages::error::{Error, Result};

pub(super) struct Node {
    pub(super) line: usize,
    pub(super) value: Value,
}

pub(super) enum Value {
    Null,
    /// A string, a number or a truth value.
    Text(String),
    /// No lock has anything in a list that approves a package, so the items are not kept.
    List,
    Map(BTreeMap<String, Node>),
}

/// A reviewer could read one of two equal keys while the installer obeys the other.
pub(super) const REPEATED_KEY: &str = "a key comes twice";

impl Node {
    /// The value of a key, unless it is null or this node is no map.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        entries
            .get(key)
            .filter(|node| !matches!(node.value, Value::Null))
    }

    pub(super) fn as_text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(malformed(self.line, "a string was expected")),
        }
    }

    pub(super) fn text(&self, key: &str) -> Result<Option<&str>> {
        self.get(key).map(Self::as_text).transpose()
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        matches!(self.text(key), Ok(Some("true")))
    }

    /// The entries of the map under a key. There are none if the key is absent.
    pub(super) fn entries(&self, key: &str) -> Result<Vec<(&str, &Self)>> {
        let Some(node) = self.get(key) else {
            return Ok(Vec::new());
        };
        let entries = node.as_map()?.iter();
        Ok(entries.map(|(key, node)| (key.as_str(), node)).collect())
    }

    /// As [`Self::entries`], where each value must itself be a map.
    pub(super) fn maps(&self, key: &str) -> Result<Vec<(&str, &Self)>> {
        let entries = self.entries(key)?;
        for (_, node) in &entries {
            node.as_map()?;
        }
        Ok(entries)
    }

    fn as_map(&self) -> Result<&BTreeMap<String, Self>> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ => Err(malformed(self.line, "keys with values were expected")),
        }
    }

    /// The first number of a document's `lockfileVersion`, which must be one of `known`.
    pub(super) fn format_version(&self, known: &[u32]) -> Result<u32> {
        let node = self.get("lockfileVersion");
        let node = node.ok_or_else(|| malformed(self.line, "\"lockfileVersion\" is missing"))?;
        let first_number = node.as_text()?.split('.').next().unwrap_or_default();
        let Ok(major) = first_number.parse::<u32>() else {
            return Err(malformed(node.line, "the format version is malformed"));
        };
        if known.contains(&major) {
            return Ok(major);
        }
        let cause = format!("the lock has format version {major}, which this release cannot read");
        let error = if known.iter().all(|version| *version < major) {
            Error::unsupported(cause)
        } else {
            Error::new(
                cause,
                "Write the lock again with a current release of its tool.",
            )
        };
        Err(at_line(node.line, error))
    }
}
