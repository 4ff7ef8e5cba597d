//! What the collector asks of a root beyond what families do, whether it is on disk or in an image.

use crate::family::installed::Tree;

/// Device and inode number.
pub(super) type Inode = (u64, u64);

pub(super) trait RootTree: Tree {
    /// The inode that a path leads to, with every link followed.
    fn inode_at(&self, path: &[u8]) -> Option<Inode>;

    /// Whether anything is at this path, be it only a link that leads nowhere.
    fn has_entry(&self, path: &[u8]) -> bool;

    /// Whether a folder exists, with no link on the way to it. Its path ends in a slash.
    fn is_reached_without_links(&self, folder: &[u8]) -> bool;

    /// Whether the path still leads to the file that a process maps with this device and inode.
    fn has_mapped_file_at(&self, path: &[u8], mapped: ([u32; 2], u64)) -> bool;
}
