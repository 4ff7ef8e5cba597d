//! Lists in JSON: an array of objects, an object with such an array under `files`, or one object on
//! each line. No tree is built, so a list over the limit is refused before it fills the memory.

use std::fmt;

use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::list::List;
use super::row::{Field, Fields, letters_and_digits};
use super::{Place, keylime, mistake};
use crate::messages::error::{Error, Result};

struct Reader<'a> {
    list: &'a mut List,
    entries: usize,
    /// An entry may leave `sha256` out. If all do, the list has another name for it.
    has_sha256: bool,
}

pub(super) fn read(bytes: &[u8], list: &mut List) -> Result<()> {
    crate::encoding::json::check_shape(bytes)?;
    let mut reader = Reader {
        list,
        entries: 0,
        has_sha256: false,
    };
    for document in serde_json::Deserializer::from_slice(bytes).into_iter::<&RawValue>() {
        reader.read_document(document.map_err(invalid)?)?;
    }
    if reader.entries > 0 && !reader.has_sha256 {
        return Err(mistake("it has no sha256, and neither has any other").about(Place::Entry(1)));
    }
    Ok(())
}

impl Reader<'_> {
    fn read_document(&mut self, document: &RawValue) -> Result<()> {
        if !is_object(document) {
            return self.read_entries(document);
        }
        let (mut has_path, mut has_files, mut has_other_members) = (false, false, false);
        each_member(document, |name, value| {
            match letters_and_digits(name.as_bytes()).as_str() {
                "path" => has_path = true,
                "files" => has_files |= is_array(value) || is_object(value),
                "distribution" => {}
                _ => has_other_members = true,
            }
            Ok(())
        })?;
        if has_path && !has_files {
            return self.read_entry(document);
        }
        let mut holds_list = false;
        each_member(document, |name, value| {
            let name = letters_and_digits(name.as_bytes());
            match name.as_str() {
                "distribution" => {
                    return self
                        .list
                        .name_distribution(distribution_in(value)?.as_bytes());
                }
                "files" if has_files => self.read_entries(value)?,
                // Keylime's verifier keeps the allow-list beside its excludes.
                "allowlist" if !has_files && is_object(value) => self.read_document(value)?,
                name if !has_files && keylime::PATH_MAPS.contains(&name) && is_object(value) => {
                    keylime::read(value, self.list)?;
                }
                _ => return Ok(()),
            }
            holds_list = true;
            Ok(())
        })?;
        // What is neither a list nor a line that only names the distribution is an entry with a
        // mistake.
        if !holds_list && has_other_members {
            self.read_entry(document)
        } else {
            Ok(())
        }
    }

    fn read_entries(&mut self, entries: &RawValue) -> Result<()> {
        if is_array(entries) {
            each_element(entries, |entry| self.read_entry(entry))
        } else {
            self.read_entry(entries)
        }
    }

    fn read_entry(&mut self, entry: &RawValue) -> Result<()> {
        self.entries += 1;
        let added = fields_of(entry).and_then(|fields| {
            self.has_sha256 |= fields.get(Field::Sha256).is_some();
            self.list.add_fields(&fields)
        });
        added.map_err(|error| error.about(Place::Entry(self.entries)))
    }
}

fn fields_of(entry: &RawValue) -> Result<Fields> {
    if !is_object(entry) {
        return Err(mistake("it is not an object"));
    }
    let mut fields = Fields::default();
    each_member(entry, |name, value| {
        match Field::named(name.as_bytes()) {
            Some(Field::Distribution) => {
                fields.set(Field::Distribution, distribution_in(value)?.into_bytes())
            }
            Some(field) => fields.set(field, scalar(value)?.into_bytes()),
            None => {}
        }
        Ok(())
    })?;
    Ok(fields)
}

/// A distribution is a string, or an object with the members that an observation has for it.
fn distribution_in(value: &RawValue) -> Result<String> {
    if !is_object(value) {
        return scalar(value);
    }
    let mut words: [String; 3] = Default::default();
    each_member(value, |name, value| {
        match letters_and_digits(name.as_bytes()).as_str() {
            "id" => words[0] = scalar(value)?,
            "name" if words[0].is_empty() => words[0] = scalar(value)?,
            "version" | "versionid" => words[1] = scalar(value)?,
            "codename" | "versioncodename" => words[2] = scalar(value)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(words.join(" "))
}

pub(super) fn is_array(value: &RawValue) -> bool {
    value.get().starts_with('[')
}

pub(super) fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

/// A string's text, nothing for `null`, and any other value as it is written.
pub(super) fn scalar(value: &RawValue) -> Result<String> {
    match value.get() {
        "null" => Ok(String::new()),
        string if string.starts_with('"') => serde_json::from_str(string).map_err(invalid),
        other => Ok(other.to_owned()),
    }
}

pub(super) fn each_element(
    array: &RawValue,
    mut visit: impl FnMut(&RawValue) -> Result<()>,
) -> Result<()> {
    each_member(array, |_, element| visit(element))
}

/// Visits members in their order, a repeated name each time. An array's elements have empty names.
pub(super) fn each_member(
    value: &RawValue,
    visit: impl FnMut(&str, &RawValue) -> Result<()>,
) -> Result<()> {
    let mut walk = Walk {
        visit,
        failure: None,
    };
    let walked = value.deserialize_any(&mut walk);
    walk.failure.map_or(walked.map_err(invalid), Err)
}

struct Walk<F> {
    visit: F,
    /// serde carries only text, so the error that ended the walk is kept here.
    failure: Option<Error>,
}

impl<F: FnMut(&str, &RawValue) -> Result<()>> Walk<F> {
    fn step<E: de::Error>(&mut self, name: &str, value: &RawValue) -> Result<(), E> {
        (self.visit)(name, value).map_err(|error| E::custom(self.failure.insert(error)))
    }
}

impl<'de, F: FnMut(&str, &RawValue) -> Result<()>> Visitor<'de> for &mut Walk<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element::<&RawValue>()? {
            self.step("", element)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry::<String, &RawValue>()? {
            self.step(&name, value)?;
        }
        Ok(())
    }
}

fn invalid(error: serde_json::Error) -> Error {
    mistake(format!("it is not valid JSON: {error}"))
}
