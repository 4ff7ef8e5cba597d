//! Reads YAML into trees, one for each document.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::malformed;
use super::tree::{Node, REPEATED_KEY, Value};
use crate::messages::error::Result;

/// pnpm nests less than ten deep. The bound keeps the recursion below from exhausting the stack.
const MOST_DEPTH: usize = 32;

/// The documents that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Node>> {
    let mut events = Events {
        parser: Parser::new_from_str(text),
        line: 1,
    };
    let mut documents = Vec::new();
    loop {
        match events.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            first => {
                let line = events.line;
                match events.value(first, 0)? {
                    Value::Null => {}
                    value => documents.push(Node { line, value }),
                }
            }
        }
    }
}

struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// The line of the latest event.
    line: usize,
}

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<Event<'a>> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                let cause = format!("not valid YAML: {}", error.info());
                Err(malformed(error.marker().line(), cause))
            }
            None => Ok(Event::StreamEnd),
        }
    }

    /// Reads the value that starts with the event `first`.
    fn value(&mut self, first: Event<'a>, depth: usize) -> Result<Value> {
        if depth > MOST_DEPTH {
            let cause = format!("values are nested more than {MOST_DEPTH} deep");
            return Err(malformed(self.line, cause));
        }
        match first {
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null") => {
                Ok(Value::Null)
            }
            Event::Scalar(text, ..) => Ok(Value::Text(text.into_owned())),
            Event::SequenceStart(..) => self.rest_of_list(depth),
            Event::MappingStart(..) => self.rest_of_map(depth),
            // A few aliases can stand for a huge document, and pnpm writes none.
            Event::Alias(_) => Err(malformed(
                self.line,
                "a YAML alias is not allowed in a lock",
            )),
            _ => Err(malformed(self.line, "not valid YAML: a value is missing")),
        }
    }

    fn rest_of_list(&mut self, depth: usize) -> Result<Value> {
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::List),
                first => self.value(first, depth + 1)?,
            };
        }
    }

    fn rest_of_map(&mut self, depth: usize) -> Result<Value> {
        let mut map = BTreeMap::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(Value::Map(map)),
                Event::Scalar(key, ..) => key.into_owned(),
                _ => return Err(malformed(self.line, "a key is not a string")),
            };
            let line = self.line;
            let first = self.next()?;
            let value = self.value(first, depth + 1)?;
            if map.insert(key, Node { line, value }).is_some() {
                return Err(malformed(line, REPEATED_KEY));
            }
        }
    }
}
