//! Tests against the outside: the kernel as root, Debian's own tools and data, and the public corpus.

mod apk;
mod apt;
mod buckets;
mod corpus;
mod debian;
mod example;
mod guides;
mod images;
mod imports;
mod install;
mod launch;
mod ledger;
mod oracles;
mod provenance;
mod public_files;
mod reports;
mod root;
mod rpm;
mod scanners;
mod sigstore;
mod time_stamps;
