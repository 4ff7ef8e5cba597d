//! Telling the kinds of evidence apart by their content.

use super::stanza;
use crate::verify::proof::signed;

/// What a piece of evidence is, going by its first bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Signed in the clear.
    Metadata,
    /// Needs a [`Form::Signature`].
    BareMetadata,
    Signature,
    Index,
    Archive,
}

/// `head` is the beginning of the decompressed file.
pub(crate) fn recognise(head: &[u8]) -> Option<Form> {
    if head.starts_with(b"!<arch>\ndebian-binary") {
        return Some(Form::Archive);
    }
    // An OpenPGP signature packet in the old or the new format.
    if head.starts_with(signed::BEGIN_SIGNATURE)
        || matches!(
            head,
            [0x88, _, 3 | 4, ..]
                | [0x89, _, _, 3 | 4, ..]
                | [0xc2, _, 4 | 6, ..]
                | [0xc2, _, _, 4 | 6, ..]
        )
    {
        return Some(Form::Signature);
    }
    let has = |field: &str| stanza::lines(head).any(|line| stanza::value_in(line, field).is_some());
    let lists_hashes = ["MD5Sum", "SHA1", "SHA256", "SHA512"].into_iter().any(has);
    if has("Package") {
        // A long first stanza can push Filename out of sight; dpkg's status and Sources are no
        // indexes.
        let is_other = has("Status") || has("Binary") || has("Description-en");
        (has("Filename") || (!is_other && stanza::stanzas(head).nth(1).is_none()))
            .then_some(Form::Index)
    } else if !lists_hashes {
        None
    } else if stanza::lines(head).any(|line| line.trim_ascii_end().ends_with(signed::BEGIN_MESSAGE))
    {
        Some(Form::Metadata)
    } else {
        Some(Form::BareMetadata)
    }
}
