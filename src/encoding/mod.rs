//! The forms that bytes come in: compressed streams, tar files, JSON documents, saved text,
//! digests and names.

pub(crate) mod checksum_line;
pub(crate) mod compression;
pub(crate) mod digest;
pub(crate) mod json;
pub(crate) mod names;
pub(crate) mod saved_text;
pub(crate) mod tarball;
