//! Telling one file from another, whatever their names.

use std::fs::Metadata;
use std::time::SystemTime;

use crate::collect::rootfs::{self, Inode};

/// Inode numbers are used again, so the birth time belongs to it where the file system keeps one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::collect) struct Identity(Inode, Option<SystemTime>);

impl Identity {
    pub(in crate::collect) fn of(metadata: &Metadata) -> Self {
        Self(rootfs::inode(metadata), metadata.created().ok())
    }
}
