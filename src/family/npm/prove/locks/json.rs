//! Reads JSON into a tree. `serde_json` bounds the depth.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::malformed;
use super::tree::{Node, REPEATED_KEY, Value};
use crate::messages::error::Result;

pub(super) fn parse(text: &str) -> Result<Node> {
    let mut lines = LineCounter {
        uncounted: text,
        line: 1,
    };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let parsed = ValueReader(&mut lines).deserialize(&mut deserializer);
    match parsed.and_then(|value| deserializer.end().map(|()| value)) {
        Ok(value) => Ok(Node { line: 1, value }),
        Err(error) => {
            // The reader takes values of every type, so no message quotes one.
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            Err(malformed(error.line(), format!("not valid JSON: {cause}")))
        }
    }
}

/// Finds the lines of slices of one text, which must be asked for from front to back.
struct LineCounter<'a> {
    uncounted: &'a str,
    line: usize,
}

impl LineCounter<'_> {
    fn line_of(&mut self, slice: &str) -> usize {
        let distance = slice
            .as_ptr()
            .addr()
            .wrapping_sub(self.uncounted.as_ptr().addr());
        if let Some((passed, rest)) = self.uncounted.split_at_checked(distance) {
            self.line += memchr::memchr_iter(b'\n', passed.as_bytes()).count();
            self.uncounted = rest;
        }
        self.line
    }
}

struct ValueReader<'a, 'text>(&'a mut LineCounter<'text>);

impl<'de> DeserializeSeed<'de> for ValueReader<'_, '_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueReader<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(Value::Text(truth.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Text(format!("{number:?}")))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = BTreeMap::new();
        // A raw key is a slice of the text, and so tells where it is.
        while let Some(raw_key) = entries.next_key::<&RawValue>()? {
            let line = self.0.line_of(raw_key.get());
            let key: String = serde_json::from_str(raw_key.get())
                .map_err(|_| de::Error::custom("a key is not valid Unicode"))?;
            if map.contains_key(&key) {
                return Err(de::Error::custom(REPEATED_KEY));
            }
            let value = entries.next_value_seed(ValueReader(self.0))?;
            map.insert(key, Node { line, value });
        }
        Ok(Value::Map(map))
    }
}
