//! The fuzzers' entry points to this family's parsers.

#![allow(clippy::expect_used)]

use std::collections::HashSet;
use std::io::{self, Read};

use jiff::Timestamp;

use super::prove::{self, Metadata, Signed, package};
use crate::encoding::digest::Digest;
use crate::verify::bundle::Location;
use crate::verify::proof::{Direct, Readable, Wanted};
use crate::verify::trust::{Policy, Purpose, Trust};

struct InMemory<'a>(&'a [u8]);

impl Readable for InMemory<'_> {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0))
    }

    fn location(&self) -> Option<&Location> {
        None
    }
}

/// The splitting of `InRelease` and `Release.gpg`, and the fields and dates of a `Release`.
pub fn metadata(input: &[u8]) {
    let policy = Policy::read(
        "version = 1".to_owned(),
        &|_, _| Ok(Vec::new()),
        &crate::family::built_in(),
    )
    .expect("the least policy parses");
    let _ = prove::recognise(input);
    for signed in [
        Signed::new(input, None),
        Signed::new(b"", Some(input)),
        Ok(Signed::bare(input)),
    ]
    .into_iter()
    .flatten()
    {
        if let Ok(metadata) = Metadata::parse(signed, Purpose::Current) {
            metadata
                .index_names()
                .for_each(|name| drop(metadata.listing(name)));
            let (_, approved) = metadata.approve(&Trust::new(
                &policy,
                Purpose::Current,
                Timestamp::UNIX_EPOCH,
            ));
            assert!(
                approved.is_none(),
                "a policy without keys approved {}",
                metadata.heading().title
            );
        }
    }
}

/// An index, under metadata that is made to fit it.
pub fn index(input: &[u8]) {
    let text = format!("SHA256:\n {} {} Packages\n", Digest::of(input), input.len());
    let listing = Metadata::parse(Signed::bare(text.as_bytes()), Purpose::Current)
        .and_then(|metadata| metadata.listing("Packages"));
    let index = listing
        .and_then(|listing| listing.read(&InMemory(input), &HashSet::from(["a"]), &Direct))
        .expect("a signed index is read");
    for entry in &index.entries {
        assert_eq!(entry.package().name, "a");
        let _ = (
            package::purl(entry.package(), None),
            package::compare_versions(&entry.package().version, "1:1.0-1"),
        );
    }
}

/// The `ar` container, both tar streams and the control files of a `.deb`.
pub fn archive(input: &[u8]) {
    for contents in (prove::DEB.unpack)(&mut &*input, &Wanted::Everything, &|| false).iter() {
        assert!(
            contents
                .members()
                .iter()
                .all(|member| !contents.at(&member.path).is_empty())
        );
    }
}
