//! Proves that the files a Linux process mapped are the bytes an approved publisher signed.
//!
//! The library replays bundles; the `distproof` command makes them. Replay is a pure function of
//! bundle, policy and time, and runs on any platform.
//!
//! ```
//! use distproof::{Bundle, Options, Policy, replay, verdict::Outcome};
//!
//! let bundle = Bundle::open("testdata/example/run.bundle")?;
//! let policy = Policy::load("testdata/example/policy.toml")?;
//! let verdict = replay(&bundle, &policy, &Options::default())?;
//! assert_eq!(verdict.outcome, Outcome::Pass);
//! # Ok::<(), distproof::Error>(())
//! ```
//!
//! With `default-features = false` the crate is the verifier alone. It then has no network code, no
//! command line and no `unsafe`.

#![cfg_attr(not(feature = "cli"), forbid(unsafe_code))]
// Some of the verifier's helpers are there only for the command, and some of those only on Linux.
#![cfg_attr(
    not(all(feature = "cli", target_os = "linux")),
    allow(dead_code, unused_imports)
)]

// A module imports only those above it.
mod messages;

mod resources;

mod encoding;

mod verify;

#[cfg(feature = "cli")]
mod store;

#[cfg(feature = "cli")]
mod retain;

mod family;

mod library;

#[cfg(feature = "cli")]
mod collect;

#[cfg(all(feature = "cli", target_os = "linux"))]
mod reuse;

#[cfg(feature = "cli")]
mod report;

#[cfg(feature = "cli")]
mod attest;

#[cfg(feature = "cli")]
mod ledger;

#[cfg(feature = "cli")]
mod cli;

#[cfg(all(feature = "cli", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzz;

#[cfg(test)]
mod schema;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use self::cli::main as command_line;
pub use self::encoding::digest::Digest;
pub use self::library::replay;
pub use self::messages::error::{Error, ErrorKind};
pub use self::verify::bundle::Bundle;
pub use self::verify::replay::Options;
pub use self::verify::trust::{Policy, Purpose};
pub use self::verify::verdict;
