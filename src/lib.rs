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
mod bundle;
mod chain;
mod cli;
#[cfg(target_os = "linux")]
mod collect;
mod compression;
mod digest;
mod disk;
mod error;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod json;
mod ledger;
mod limits;
mod observation;
mod parallel;
mod progress;
mod reason;
mod replay;
mod report;
mod retain;
#[cfg(test)]
mod schema;
mod store;
mod tarball;
mod text;
mod trust;
pub mod verdict;

pub use self::bundle::Bundle;
#[doc(hidden)]
pub use self::cli::main as command_line;
pub use self::digest::Digest;
pub use self::error::Error;
pub use self::replay::{Options, replay};
pub use self::trust::{Policy, Purpose};
