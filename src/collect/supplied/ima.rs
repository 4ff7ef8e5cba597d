//! The kernel's IMA log, `ascii_runtime_measurements`. A line is
//! `PCR TEMPLATE-HASH TEMPLATE FIELD...`; the kernel's `IMA-templates.rst` defines the fields.

use super::list::List;
use super::row::{Hash, Row, is_zeros};
use super::{content_lines, is_hex, split_word};
use crate::messages::error::{Error, Result};
use crate::messages::text;

/// The templates that the kernel has names for. For any other, the log shows the format itself.
const TEMPLATES: [(&str, &str); 8] = [
    ("ima", "d|n"),
    ("ima-ng", "d-ng|n-ng"),
    ("ima-ngv2", "d-ngv2|n-ng"),
    ("ima-sig", "d-ng|n-ng|sig"),
    ("ima-sigv2", "d-ngv2|n-ng|sig"),
    ("ima-buf", "d-ng|n-ng|buf"),
    ("ima-modsig", "d-ng|n-ng|sig|d-modsig|modsig"),
    (
        "evm-sig",
        "d-ng|n-ng|evmsig|xattrnames|xattrlengths|xattrvalues|iuid|igid|imode",
    ),
];

/// The entry that sums up the TPM's registers at boot.
pub(super) const BOOT_AGGREGATE: &[u8] = b"boot_aggregate";
/// A buffer that older kernels log under the template for files.
const KEXEC_COMMAND_LINE: &[u8] = b"kexec-cmdline";

/// What follows the digest and the name in a template's entries.
struct Template {
    further_fields: usize,
    has_buffer: bool,
}

pub(super) fn recognises(first_line: &[u8]) -> bool {
    let (register, rest) = split_word(first_line);
    let template_hash = split_word(rest).0;
    (1..=2).contains(&register.len())
        && register.iter().all(u8::is_ascii_digit)
        && template_hash.len() >= 40
        && is_hex(template_hash)
}

pub(super) fn read(bytes: &[u8], list: &mut List) -> Result<()> {
    for (place, line) in content_lines(bytes) {
        let added = file_in(line).and_then(|row| row.map_or(Ok(()), |row| list.add(row)));
        added.map_err(|error| error.about(place))?;
    }
    Ok(())
}

/// `None` for an entry that measures something other than a file.
fn file_in(line: &[u8]) -> Result<Option<Row>> {
    if !recognises(line) {
        return Err(damaged("it is not an entry of an IMA log".to_owned()));
    }
    let (_register, rest) = split_word(line);
    let (template_hash, rest) = split_word(rest);
    let (template, rest) = split_word(rest);
    let (digest, rest) = split_word(rest);
    let template = Template::named(&text::lossless(template).to_ascii_lowercase())?;
    let name = without_fields(rest.trim_ascii_end(), template.further_fields);
    if name.is_empty() {
        return Err(damaged("the entry ends before its file name".to_owned()));
    }
    // A policy can choose a template with a buffer for files too, and a file has a path.
    if name == BOOT_AGGREGATE
        || name == KEXEC_COMMAND_LINE
        || (template.has_buffer && !name.starts_with(b"/"))
    {
        return Ok(None);
    }
    let hash = if is_zeros(template_hash) {
        Hash::Violation
    } else {
        hash_in(digest)?
    };
    Ok(Some(Row::new(name, hash)))
}

impl Template {
    fn named(name: &str) -> Result<Self> {
        let format = TEMPLATES
            .iter()
            .find(|(known, _)| *known == name)
            .map_or(name, |(_, format)| format);
        match &format.split('|').collect::<Vec<_>>()[..] {
            ["d" | "d-ng" | "d-ngv2", "n" | "n-ng", further @ ..] => Ok(Self {
                further_fields: further.len(),
                has_buffer: further.contains(&"buf"),
            }),
            _ => Err(Error::new(
                format!(
                    "the IMA template \"{}\" is not known",
                    text::shortened(name, 80)
                ),
                "Use a template that begins with a digest and a name, such as ima-ng or ima-sig.",
            )),
        }
    }
}

/// Cuts up to `most` fields off the end. An empty field leaves no word, so each is told by its
/// form.
fn without_fields(mut rest: &[u8], most: usize) -> &[u8] {
    for _ in 0..most {
        let Some(gap) = rest.iter().rposition(u8::is_ascii_whitespace) else {
            break;
        };
        let word = &rest[gap + 1..];
        if !is_hex(split_digest(word).1) && !word.starts_with(b"security.") {
            break;
        }
        rest = rest[..gap].trim_ascii_end();
    }
    rest
}

/// The algorithm and the digits of `HEX`, `ALGORITHM:HEX` or `TYPE:ALGORITHM:HEX`.
fn split_digest(field: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b':', field)
        .map_or((&[], field), |colon| (&field[..colon], &field[colon + 1..]))
}

fn hash_in(field: &[u8]) -> Result<Hash> {
    let (algorithm, digits) = split_digest(field);
    if !is_hex(digits) {
        return Err(damaged(format!(
            "\"{}\" is not a digest",
            text::shortened(&text::lossless(field), 80)
        )));
    }
    if is_zeros(digits) {
        return Ok(Hash::Violation);
    }
    match text::lossless(algorithm).to_ascii_lowercase().as_str() {
        "sha256" | "ima:sha256" => Hash::parse(digits),
        "" => Ok(Hash::OtherAlgorithm("SHA-1 or MD5".to_owned())),
        // An fs-verity digest is of a hash tree, and not of the file's bytes.
        other if other.starts_with("verity:") => Ok(Hash::OtherAlgorithm("fs-verity's".to_owned())),
        other => Ok(Hash::OtherAlgorithm(text::shortened(
            other.trim_start_matches("ima:"),
            20,
        ))),
    }
}

fn damaged(cause: String) -> Error {
    Error::new(
        cause,
        "Copy /sys/kernel/security/ima/ascii_runtime_measurements again, whole and unchanged.",
    )
}
