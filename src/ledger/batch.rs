//! Several records as JSON lines, which can refer to each other before they have IDs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Kind, Supplied};
use crate::encoding::{json, saved_text};
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::resources::limits;

/// A link that begins with this names a `ref` of an earlier line.
const REFERENCE: char = '@';

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    kind: String,
    id: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    #[serde(default)]
    links: Vec<String>,
    #[serde(default)]
    fields: Fields,
    #[serde(default)]
    files: Vec<PathBuf>,
}

/// A harness has numbers at hand, such as a count of tokens. They are kept as they are written.
#[derive(Default)]
struct Fields(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, value)) = entries.next_entry::<String, &RawValue>()? {
            if !seen.insert(key.clone()) {
                return Err(de::Error::custom(format_args!(
                    "the field \"{key}\" is given twice"
                )));
            }
            let text = match value.get() {
                "null" => continue,
                quoted if quoted.starts_with('"') => {
                    serde_json::from_str(quoted).map_err(de::Error::custom)?
                }
                other => other.to_owned(),
            };
            self.0.insert(key, text);
        }
        Ok(self)
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) records: Vec<Supplied>,
    /// The `ref` of each.
    pub(crate) references: Vec<Option<String>>,
    ids: HashSet<String>,
    ids_by_reference: HashMap<String, String>,
}

fn mistake(cause: String) -> Error {
    Error::new(
        cause,
        "Correct it; `distproof ledger add --help` shows the form. Nothing was recorded.",
    )
}

impl Batch {
    pub(crate) fn parse(saved: &[u8]) -> Result<Self> {
        let (text, mut batch) = (saved_text::to_string(saved)?, Self::default());
        for (number, line) in (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty())
        {
            batch
                .add(line)
                .map_err(|error| error.about(format_args!("line {number}")))?;
        }
        if batch.records.is_empty() {
            return Err(mistake("it holds no record".to_owned()));
        }
        Ok(batch)
    }

    fn add(&mut self, line: &str) -> Result<()> {
        limits::LIST.check(self.records.len() + 1)?;
        json::check_shape(line.as_bytes())?;
        let line: Line = serde_json::from_str(line).map_err(|error| {
            mistake(text::shortened(
                &error.to_string().replace(" at line 1 ", " at "),
                300,
            ))
        })?;
        let kind = Kind::named(&line.kind.trim().to_lowercase()).ok_or_else(|| {
            let kinds = text::some_of(Kind::SUPPLIED.iter().map(|kind| kind.name()), usize::MAX);
            mistake(format!(
                "\"{}\" is not one of {kinds}",
                text::shortened(&line.kind, 80)
            ))
        })?;
        let id = match line.id {
            Some(id) => id,
            None if kind == Kind::Commit => {
                return Err(mistake("a commit needs its full hash as its id".to_owned()));
            }
            None => format!(
                "{}-{:.16}",
                kind.name(),
                uuid::Uuid::new_v4().simple().to_string()
            ),
        };
        let record = Supplied {
            kind,
            id,
            links: line
                .links
                .iter()
                .map(|link| self.resolve(link.trim()))
                .collect::<Result<_>>()?,
            files: line.files,
            fields: line.fields.0,
        };
        let id = record.checked_id()?;
        record.check_content()?;
        if !self.ids.insert(id.clone()) {
            return Err(mistake(format!("an earlier line has the id \"{id}\" too")));
        }
        if let Some(reference) = &line.reference {
            let name = reference.trim().trim_start_matches(REFERENCE);
            if self.ids_by_reference.insert(name.to_owned(), id).is_some() {
                return Err(mistake(format!(
                    "an earlier line has the ref \"{name}\" too"
                )));
            }
        }
        self.records.push(record);
        self.references.push(line.reference);
        Ok(())
    }

    fn resolve(&self, link: &str) -> Result<String> {
        let Some(name) = link.strip_prefix(REFERENCE) else {
            return Ok(link.to_owned());
        };
        let id = self.ids_by_reference.get(name).cloned();
        id.ok_or_else(|| mistake(format!("no earlier line has the ref \"{name}\"")))
    }
}
