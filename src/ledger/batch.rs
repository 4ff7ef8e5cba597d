//! Several records as JSON lines, which can refer to each other before they have IDs.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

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
    fields: BTreeMap<String, Value>,
    #[serde(default)]
    files: Vec<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) records: Vec<Supplied>,
    /// The `ref` of each.
    pub(crate) references: Vec<Option<String>>,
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
        // A harness has numbers at hand, such as a count of tokens.
        let as_text = |value: Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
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
            fields: line
                .fields
                .into_iter()
                .map(|(key, value)| (key, as_text(value)))
                .collect(),
        };
        let id = record.checked_id()?;
        record.check_content()?;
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
