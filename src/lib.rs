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

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod attest;
mod cli;
mod collect;
mod encoding;
mod family;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod ledger;
mod messages;
mod report;
mod resources;
mod retain;
#[cfg(test)]
mod schema;
mod store;
mod verify;

#[doc(hidden)]
pub use self::cli::main as command_line;
pub use self::encoding::digest::Digest;
pub use self::messages::error::Error;
pub use self::verify::bundle::Bundle;
pub use self::verify::replay::{Options, replay};
pub use self::verify::trust::{Policy, Purpose};
pub use self::verify::verdict;
