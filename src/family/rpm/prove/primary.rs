//! `primary.xml`, a repository's list of packages. It can have hundreds of megabytes, and is streamed.

use std::collections::HashSet;
use std::io::{BufReader, Read};

use quick_xml::events::{BytesStart, Event};

use super::repomd::{Repomd, attribute, not_xml};
use super::version;
use crate::encoding::digest::{CHUNK, Digest};
use crate::resources::limits;
use crate::verify::observation::PackageId;
use crate::verify::proof::{Fault, IndexEntry, IndexFormat, Listed, Readable, Reader};

/// What is kept of one `<package>`.
#[derive(Default)]
struct Row {
    name: String,
    version: String,
    architecture: String,
    build_time: String,
}

/// The element whose text comes next.
enum Field {
    Name,
    Architecture,
    Other,
}

/// The digest of the list, and the builds of these names in it. Nothing comes out unless its bytes
/// are the signed ones.
pub(crate) fn read(
    bytes: &dyn Readable,
    repomd: &Repomd,
    reader: &dyn Reader,
    names: &HashSet<&str>,
) -> Result<(Digest, Vec<Listed>), Fault> {
    repomd.check_primary_is_bound()?;
    let format = IndexFormat {
        name: super::FAMILY,
        compression: repomd.primary_compression(),
        scan,
    };
    let selection = reader.index(bytes, &repomd.primary, &format, names)?;
    let entries = selection
        .entries
        .iter()
        .filter(|(name, _)| names.contains(name.as_str()));
    Ok((selection.digest, entries.filter_map(listed).collect()))
}

fn listed((name, entry): &IndexEntry) -> Option<Listed> {
    let mut fields = str::from_utf8(entry).ok()?.split('\0').map(str::to_owned);
    Some(Listed {
        package: PackageId {
            name: name.clone(),
            version: fields.next()?,
            architecture: fields.next()?,
        },
        variant: fields.next(),
        // It has the hash of the whole package file, which no chain here uses.
        signed: None,
    })
}

pub(crate) fn scan(
    reader: &mut dyn Read,
    names: &HashSet<String>,
) -> Result<Vec<IndexEntry>, Fault> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::with_capacity(CHUNK, reader));
    let (mut buffer, mut entries) = (Vec::new(), Vec::new());
    let (mut row, mut field) = (Row::default(), Field::Other);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(not_xml)? {
            Event::Start(element) | Event::Empty(element) => field = row.begin(&element),
            Event::Text(text) => match std::mem::replace(&mut field, Field::Other) {
                Field::Name => text.trim().clone_into(&mut row.name),
                Field::Architecture => text.trim().clone_into(&mut row.architecture),
                Field::Other => {}
            },
            Event::End(element) if element.name().as_ref() == "package" => {
                let row = std::mem::take(&mut row);
                if names.contains(&row.name) {
                    let entry = [row.version, row.architecture, row.build_time].join("\0");
                    limits::STANZA.allows(entry.len())?;
                    entries.push((row.name, entry.into_bytes()));
                    limits::FILES.allows(entries.len())?;
                }
            }
            Event::Eof => return Ok(entries),
            _ => {}
        }
    }
}

impl Row {
    fn begin(&mut self, element: &BytesStart<'_>) -> Field {
        let value = |name: &str| attribute(element, name).unwrap_or_default();
        match element.name().as_ref() {
            "name" => return Field::Name,
            "arch" => return Field::Architecture,
            "version" => {
                let epoch = value("epoch").parse().unwrap_or(0);
                self.version = version::spell(epoch, &value("ver"), &value("rel"));
            }
            "time" => self.build_time = value("build"),
            _ => {}
        }
        Field::Other
    }
}
