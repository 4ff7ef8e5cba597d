//! Reading values from a TOML lock, with errors that name the line and never quote a value.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::messages::error::{Error, Result};

const WRITE_AGAIN: &str = "Write the lock again with the tool that made it.";

pub(super) struct Document<'a> {
    text: &'a str,
    top: DeTable<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    text: &'a str,
    offset: usize,
    entries: &'a DeTable<'a>,
}

impl<'a> Document<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let top = DeTable::parse(text).map_err(|error| {
            let cause = format!("not valid TOML: {}", error.message());
            let offset = error.span().map_or(0, |span| span.start);
            located(Error::new(cause, WRITE_AGAIN), text, offset)
        })?;
        let top = top.into_inner();
        Ok(Self { text, top })
    }

    pub(super) fn top(&self) -> Table<'_> {
        Table {
            text: self.text,
            offset: 0,
            entries: &self.top,
        }
    }
}

impl<'a> Table<'a> {
    pub(super) fn keys(self) -> impl Iterator<Item = &'a str> {
        self.entries.keys().map(|key| key.get_ref().as_ref())
    }

    pub(super) fn has(self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub(super) fn string(self, key: &str) -> Result<Option<&'a str>> {
        match self.entries.get(key).map(Spanned::get_ref) {
            Some(DeValue::String(string)) => Ok(Some(string)),
            Some(_) => Err(self.malformed(key, "a string was expected")),
            None => Ok(None),
        }
    }

    pub(super) fn required_string(self, key: &'static str) -> Result<&'a str> {
        let string = self.string(key)?.filter(|string| !string.is_empty());
        string.ok_or_else(|| self.missing(key))
    }

    pub(super) fn table(self, key: &str) -> Result<Option<Self>> {
        let value = self.entries.get(key);
        value.map(|value| self.child(value)).transpose()
    }

    /// The tables of an array. There are none if the key is absent.
    pub(super) fn tables(self, key: &str) -> Result<Vec<Self>> {
        match self.entries.get(key).map(Spanned::get_ref) {
            Some(DeValue::Array(items)) => items.iter().map(|item| self.child(item)).collect(),
            Some(_) => Err(self.malformed(key, "an array was expected")),
            None => Ok(Vec::new()),
        }
    }

    fn child(self, value: &'a Spanned<DeValue<'a>>) -> Result<Self> {
        let (text, offset) = (self.text, value.span().start);
        let Some(entries) = value.get_ref().as_table() else {
            let error = Error::new("a table was expected", WRITE_AGAIN);
            return Err(located(error, text, offset));
        };
        Ok(Self {
            text,
            offset,
            entries,
        })
    }

    /// Refuses a format version, such as `1` or `"2.1"`, whose first number is above `newest`.
    pub(super) fn check_format_version(self, key: &'static str, newest: u32) -> Result<()> {
        let written = match self.entries.get(key).map(Spanned::get_ref) {
            Some(DeValue::Integer(number)) => number.as_str(),
            _ => self.required_string(key)?,
        };
        match written.split('.').next().unwrap_or_default().parse::<u32>() {
            Ok(major) if major > newest => {
                let cause = format!(
                    "the lock has format version {major}, and this release reads up to {newest}"
                );
                Err(self.locate(key, Error::unsupported(cause)))
            }
            Ok(1..) => Ok(()),
            _ => Err(self.malformed(key, "the format version is malformed")),
        }
    }

    pub(super) fn missing(self, key: &'static str) -> Error {
        self.malformed(key, &format!("\"{key}\" is missing or empty"))
    }

    pub(super) fn malformed(self, key: &str, cause: &str) -> Error {
        self.locate(key, Error::new(cause, WRITE_AGAIN))
    }

    /// Adds the line of a key to an error, or the line of this table if it lacks the key.
    pub(super) fn locate(self, key: &str, error: Error) -> Error {
        let value = self.entries.get(key);
        let offset = value.map_or(self.offset, |value| value.span().start);
        located(error, self.text, offset)
    }
}

fn located(error: Error, text: &str, offset: usize) -> Error {
    let line_ends = text.bytes().take(offset).filter(|byte| *byte == b'\n');
    error.about(format_args!("line {}", 1 + line_ends.count()))
}
