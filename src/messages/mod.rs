//! What is said to people: errors, progress, and text that is safe to show in a terminal.

pub(crate) mod error;
pub(crate) mod progress;
pub(crate) mod text;
