//! The errors for an image that is not what it says it is.

use std::io;

use crate::encoding::compression::limit_in;
use crate::encoding::digest::Digest;
use crate::messages::error::Error;

pub(super) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(
        cause,
        "The image is damaged or was altered; get it again, or build it again.",
    )
}

pub(super) fn wrong_digest(what: &str, stated: Digest, found: Digest) -> Error {
    damaged(format!(
        "{what} should have the digest sha256:{stated}, and has sha256:{found}"
    ))
}

pub(super) fn unreadable(what: &str, error: &io::Error) -> Error {
    match limit_in(error) {
        Some(limit) => limit.passed().about(what),
        None => damaged(format!("cannot read {what}: {error}")),
    }
}
