//! The verifier: from a bundle, a policy and a time to a verdict.
//!
//! It knows no package family by name, and uses no network, no other program and no cache.
//! `docs/architecture.md` lists its files in the order in which to read them.

pub(crate) mod bundle;
pub(crate) mod code;
pub(crate) mod family;
pub(crate) mod layout;
pub(crate) mod observation;
pub(crate) mod proof;
pub(crate) mod reason;
pub(crate) mod replay;
pub(crate) mod trust;
pub mod verdict;
