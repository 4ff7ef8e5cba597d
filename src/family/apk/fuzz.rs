//! The fuzzers' entry point to this family's parsers.

use std::collections::HashSet;
use std::io::{self, Read};

use super::Apk;
use super::prove::package::Head;
use super::prove::{index, records, streams};
use crate::verify::bundle::Location;
use crate::verify::family::Prove;
use crate::verify::proof::{Direct, Readable};

struct Input<'a>(&'a [u8]);

impl Readable for Input<'_> {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0))
    }

    fn location(&self) -> Option<&Location> {
        None
    }
}

/// A package file, an index, the records of a database, and a version.
pub fn apk(input: &[u8]) {
    if let Ok(head) = Head::read(input) {
        assert!(input[head.signatures_length..].starts_with(&head.control));
        let _ = head.contents(&Input(input), input.len() as u64, &head.identity, &Direct);
    }
    let names = HashSet::from(["demo".to_owned()]);
    let _ = (
        streams::first_name(input),
        index::scan(&mut &*input, &names),
    );
    let _ = records::each(input, |record| {
        drop((record.identity(), record.checksum()));
        Ok(())
    });
    Apk.compare_versions(&String::from_utf8_lossy(input), "1.0_rc1-r0");
}
