//! The watched system calls: their numbers ([`abi`]), when they stop ([`filter`]), and what a
//! stopped one is about to do ([`call`], [`file_call`]).

pub(super) mod abi;
pub(super) mod call;
pub(super) mod file_call;
pub(super) mod filter;
mod io_uring;
pub(super) mod path_call;
