//! What `explain` asks of a family.

pub(crate) trait Recipe {}
