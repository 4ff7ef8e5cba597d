//! Black-box tests of the `distproof` command, in one binary.
//!
//! The tests under `system` need root, Debian's tools and mirrors, or the public corpus. They are
//! ignored unless asked for, and `.ci/run` asks.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod advice;
mod apk;
mod architecture;
mod at_rest;
mod attestations;
mod bad_input;
mod batches;
mod bills;
mod binding;
mod boundaries;
mod buckets;
mod builders;
mod cache;
mod calls;
mod command;
mod commits;
mod databases;
mod digests;
mod drafts;
mod explain;
mod frozen;
mod harness;
mod images;
mod imports;
mod keys;
mod large_reports;
mod launch;
mod layers;
mod ledger;
mod ledger_size;
mod library;
mod lineage;
mod lost_output;
mod mirrors;
mod node_modules;
mod policy;
mod processes;
mod published;
mod record;
mod registries;
mod reports;
mod repositories;
mod reuse;
mod rpm;
mod runs;
mod signatures;
mod slim_images;
mod snapshot_services;
mod soundness;
mod store;
mod supplied;
mod support;
mod system;
mod toolchains;
mod unpacked;
mod untouched;
mod unusual_hosts;
mod wheels;
