//! What the formats say about a verdict, worded once so that they all agree.

pub(super) mod file;
pub(super) mod findings;
pub(super) mod headline;
pub(super) mod locks;
pub(super) mod provenance;
pub(super) mod record;
pub(super) mod signature;
pub(super) mod tally;
pub(super) mod trust;
