//! What the collector asks of a family.

pub(crate) trait Installed {}
