//! What the watched processes have mapped, and whether their code is still that of its files.
//!
//! The [`watcher`] keeps an [`image`] for each process: the one program that it runs now. An image
//! has an address [`space`], which knows where its [`code`] lies and which files it [`uses`].
//! [`changes`] keeps that up to date, call by call.

mod anonymous;
mod backing;
mod changes;
mod code;
mod ended;
mod heap;
mod image;
mod program;
mod script;
mod shared;
mod space;
mod uses;
pub(super) mod watcher;
