//! What the job opens, when imports or writes are watched. `docs/imports.md` has the user's view.
//!
//! The [`handler`] takes each stopped call on a file. For an [`attempt`] to open one, it finds what
//! the name means by a [`lookup`], and asks the process's [`reader`] whether that file is code. An
//! imported file stays among the [`readings`] for as long as it may be read.
//!
//! Under `trace`, a call that matters stops again with its descriptor. `notify` is told no result,
//! so it judges [`access`] beforehand, and looks for the [`creations`] afterwards.

pub(super) mod access;
mod attempt;
mod bytecode;
mod creations;
mod descriptors;
mod executed;
pub(super) mod handler;
mod importing;
mod invocation;
pub(super) mod lookup;
mod read_link;
mod reader;
pub(super) mod readings;
mod sourced;
pub(super) mod steering;
