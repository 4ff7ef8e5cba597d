//! The ways of watching, one for each value of `--capture`. Each is a [`source::EventSource`].

pub(super) mod notify;
mod ptrace;
mod refusal;
mod restart;
pub(super) mod snapshot;
pub(super) mod source;
pub(super) mod trace;
mod waiting;
