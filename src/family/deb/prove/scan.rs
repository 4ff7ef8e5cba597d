//! Picking the stanzas of a few packages out of a stream of very many.

use std::collections::HashSet;
use std::io::{self, Read};

use super::stanza::{Stanza, value_in};
use crate::encoding::digest::CHUNK;
use crate::resources::limits;
use crate::verify::proof::{Fault, IndexEntry};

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

/// The package's name, and its stanza cut down to [`FIELDS`].
fn keep(stanza: Stanza<'_>, names: &HashSet<String>) -> Option<IndexEntry> {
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

pub(super) fn scan(
    reader: &mut dyn Read,
    names: &HashSet<String>,
) -> Result<Vec<IndexEntry>, Fault> {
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
