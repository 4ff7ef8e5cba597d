//! `repomd.xml`, the text that a repository signs. It names the repository's indexes by their hashes.

use jiff::Timestamp;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::encoding::compression::Compression;
use crate::messages::text;
use crate::verify::proof::{Checksums, Fault};
use crate::verify::trust::{Claims, Dates, Topic};

#[derive(Default)]
pub(crate) struct Repomd {
    /// When its newest index was written. The text has no date of its own.
    pub(crate) dates: Dates,
    /// Where the list of packages lies, from the top of the repository.
    pub(crate) primary_path: String,
    pub(crate) primary: Checksums,
}

impl Repomd {
    pub(crate) fn parse(document: &[u8]) -> Result<Self, Fault> {
        let mut reader = Reader::from_reader(document);
        let (mut repomd, mut in_primary, mut element) = (Self::default(), false, None);
        loop {
            match reader.read_event().map_err(not_xml)? {
                Event::Start(start) | Event::Empty(start) => {
                    match start.local_name().as_ref() {
                        "data" => {
                            in_primary = attribute(&start, "type").as_deref() == Some("primary")
                        }
                        "location" if in_primary => {
                            repomd.primary_path = attribute(&start, "href").unwrap_or_default()
                        }
                        _ => {}
                    }
                    element = Some(start);
                }
                Event::Text(content) => {
                    if let Some(element) = element.take() {
                        repomd.take_value(&element, content.trim(), in_primary);
                    }
                }
                Event::End(_) => element = None,
                Event::Eof => break,
                _ => {}
            }
        }
        if repomd.primary_path.is_empty() {
            return Err(Fault::unusable("it names no list of packages"));
        }
        Ok(repomd)
    }

    fn take_value(&mut self, element: &BytesStart<'_>, value: &str, in_primary: bool) {
        match element.local_name().as_ref() {
            "timestamp" => {
                // Some tools write fractions of a second.
                let seconds = value.split('.').next().and_then(|whole| whole.parse().ok());
                let written = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
                self.dates.issued = self.dates.issued.max(written);
            }
            "size" if in_primary => self.primary.size = value.parse().unwrap_or(0),
            "checksum" if in_primary => match attribute(element, "type").as_deref() {
                Some("sha256") => self.primary.sha256 = value.parse().ok(),
                Some("sha512") => self.primary.sha512 = hex::decode(value).ok(),
                _ => {}
            },
            _ => {}
        }
    }

    pub(crate) fn claims(&self) -> Claims<'static> {
        Claims {
            family: super::FAMILY,
            topic: Topic::Listing,
            dates: self.dates,
            ..Claims::default()
        }
    }

    /// Why no bytes can be held against what it says of the list of packages.
    pub(crate) fn check_primary_is_bound(&self) -> Result<(), Fault> {
        self.primary.require_strong()?;
        match self.primary.size {
            0 => Err(Fault::unusable("it is signed without its size")),
            _ => Ok(()),
        }
    }

    pub(crate) fn primary_compression(&self) -> Compression {
        Compression::split(&self.primary_path).1
    }
}

pub(super) fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let value = element.try_get_attribute(name).ok()??;
    Some(
        value
            .normalized_value(Default::default())
            .ok()?
            .into_owned(),
    )
}

pub(super) fn not_xml(error: quick_xml::Error) -> Fault {
    match error {
        quick_xml::Error::Io(error) => match crate::encoding::compression::limit_in(&error) {
            Some(limit) => Fault::Limit(limit),
            None => Fault::unusable(format!("it does not unpack ({error})")),
        },
        error => Fault::unusable(format!(
            "it is not XML ({})",
            text::shortened(&error.to_string(), 200)
        )),
    }
}
