//! The files that the watched processes map or import.
//!
//! The [`catalog`] finds each file in one of the [`roots`], and hashes it. Each content that a file
//! has during the run is one of its [`versions`]. A process holds a [`file_ref`] to a version.
//! When opens are watched, the catalog also keeps the [`links`] to files, and their [`authors`].

pub(super) mod authors;
pub(super) mod catalog;
pub(super) mod file_ref;
mod hazards;
pub(super) mod identity;
pub(super) mod links;
mod opened;
mod roots;
mod versions;
pub(super) mod writers;
