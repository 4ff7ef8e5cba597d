//! The forms that bytes come in: compressed streams, tar files, JSON documents, saved text,
//! digests, keys, envelopes and names.

pub(crate) mod checksum_line;
pub(crate) mod compression;
pub(crate) mod digest;
pub(crate) mod dsse;
pub(crate) mod hasher;
pub(crate) mod json;
pub(crate) mod key_file;
pub(crate) mod names;
pub(crate) mod public_key;
pub(crate) mod saved_text;
pub(crate) mod tarball;
