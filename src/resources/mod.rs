//! Using the machine within bounds: limits on input, files on disk, and threads.

pub(crate) mod disk;
pub(crate) mod limits;
pub(crate) mod parallel;
