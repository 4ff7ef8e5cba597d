//! The files that the watched processes map.
//!
//! The [`catalog`] finds each file in one of the [`roots`], and hashes it. Each content that a file
//! has during the run is one of its [`versions`]. A process holds a [`file_ref`] to a version.

pub(super) mod catalog;
pub(super) mod file_ref;
mod hazards;
mod roots;
mod versions;
pub(super) mod writers;
