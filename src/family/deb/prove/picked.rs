//! Picking the stanzas of a few packages out of a stream of very many.

use std::collections::HashSet;
use std::io::{self, Read};

use super::stanza::{Stanza, stanzas, value_in};
use crate::encoding::digest::{CHUNK, Digest};
use crate::resources::limits;
use crate::verify::proof::Fault;

/// All that an entry is made from.
const FIELDS: [&str; 10] = [
    "Package",
    "Version",
    "Architecture",
    "Architecture-Variant",
    "Filename",
    "Size",
    "SHA256",
    "SHA512",
    "SHA1",
    "MD5sum",
];
/// Longer than any value that is used, so that one which is cut here is still refused.
const LONGEST_VALUE: usize = 4097;

/// A package's name, and its stanza cut down to [`FIELDS`].
type Kept = (String, Vec<u8>);

/// Every stanza that an index has for some names.
pub(crate) struct Picked {
    /// Of the index.
    pub(super) digest: Digest,
    names: HashSet<String>,
    stanzas: Vec<Kept>,
}

impl Picked {
    pub(super) fn new(digest: Digest, names: HashSet<String>, stanzas: Vec<Kept>) -> Self {
        Self {
            digest,
            names,
            stanzas,
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub(super) fn covers(&self, names: &HashSet<&str>) -> bool {
        names.iter().all(|name| self.names.contains(*name))
    }

    pub(super) fn stanzas<'a>(
        &'a self,
        names: &'a HashSet<&str>,
    ) -> impl Iterator<Item = Stanza<'a>> {
        self.stanzas
            .iter()
            .filter(|(name, _)| names.contains(name.as_str()))
            .map(|(_, stanza)| Stanza(stanza))
    }

    /// A line of JSON with the names, and then the stanzas as an index has them.
    pub(super) fn encode(&self) -> Vec<u8> {
        let names = serde_json::to_vec(&self.names).unwrap_or_default();
        let parts = [&names[..]]
            .into_iter()
            .chain(self.stanzas.iter().map(|(_, stanza)| &stanza[..]));
        parts.collect::<Vec<_>>().join(&b"\n\n"[..])
    }

    pub(super) fn decode(digest: Digest, encoded: &[u8]) -> Option<Self> {
        let mut parts = stanzas(encoded);
        let names = serde_json::from_slice(parts.next()?.0).ok()?;
        Some(Self {
            digest,
            stanzas: parts.filter_map(|stanza| keep(stanza, &names)).collect(),
            names,
        })
    }
}

fn keep(stanza: Stanza<'_>, names: &HashSet<String>) -> Option<Kept> {
    let name =
        Some(stanza.text("Package")?.to_ascii_lowercase()).filter(|name| names.contains(name))?;
    let line = |field: &&str| {
        let value = stanza.field(field)?;
        Some(
            [
                field.as_bytes(),
                b": ",
                &value[..value.len().min(LONGEST_VALUE)],
                b"\n",
            ]
            .concat(),
        )
    };
    Some((name, FIELDS.iter().filter_map(line).flatten().collect()))
}

pub(super) fn scan(mut reader: impl Read, names: &HashSet<String>) -> Result<Vec<Kept>, Fault> {
    let (mut kept, mut buffer, mut lower) = (Vec::new(), vec![0; 2 * CHUNK], String::new());
    // The buffer begins with the open stanza. Its unread lines are `seen..filled`.
    let (mut seen, mut filled, mut wanted) = (0, 0, false);
    loop {
        buffer.resize(buffer.len().max(filled + CHUNK), 0);
        let length = match reader.read(&mut buffer[filled..filled + CHUNK]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            length => length?,
        };
        let fresh = filled;
        filled += length;
        if length == 0 {
            buffer[filled..filled + 2].fill(b'\n');
            filled += 2;
        }
        let mut start = 0;
        for end in
            memchr::memchr_iter(b'\n', &buffer[fresh..filled]).map(|position| fresh + position + 1)
        {
            match &buffer[seen..end] {
                b"\n" | b"\r\n" => {
                    if std::mem::take(&mut wanted) {
                        kept.extend(keep(Stanza(&buffer[start..seen]), names));
                        limits::LIST.allows(kept.len())?;
                    }
                    start = end;
                }
                line @ [b'P' | b'p', b'A' | b'a', ..] => {
                    if let Some(name) = value_in(line, "Package")
                        .and_then(|name| str::from_utf8(name.trim_ascii()).ok())
                    {
                        name.clone_into(&mut lower);
                        lower.make_ascii_lowercase();
                        wanted |= names.contains(&lower);
                    }
                }
                _ => {}
            }
            seen = end;
        }
        if length == 0 {
            return Ok(kept);
        }
        if start > 0 {
            buffer.copy_within(start..filled, 0);
        }
        (seen, filled) = (seen - start, filled - start);
        limits::STANZA.allows(filled)?;
    }
}
