//! One builder of signed repositories, installed roots and processes, for all tests.

mod apk;
mod bucket;
mod builder;
mod bundle;
mod deb;
mod image;
mod key;
mod opens;
mod packages;
mod project;
mod repository;
mod rpm;
mod rpm_database;
mod run;
mod server;
mod world;

use std::fs;
use std::path::Path;

use sha2::Digest;

pub(crate) use self::apk::{Apk, BareKey, apk_index};
pub(crate) use self::bucket::Bucket;
pub(crate) use self::builder::{Builder, COMMIT, SLSA, envelope, provenance, signed_bytes};
pub(crate) use self::bundle::BundleFolder;
pub(crate) use self::deb::{Deb, compress};
pub(crate) use self::image::{Image, Layer};
pub(crate) use self::key::{Key, armor, clearsign};
pub(crate) use self::opens::{CAPTURES, Job, Seen};
pub(crate) use self::packages::{Tarball, Wheel};
pub(crate) use self::project::Project;
pub(crate) use self::repository::Repository;
pub(crate) use self::rpm::{Rpm, Value as HeaderValue, rpm_repository};
pub(crate) use self::rpm_database::{DatabaseFormat, write_rpm_database};
pub(crate) use self::run::{Run, Subject, shell};
pub(crate) use self::server::{Exchange, Server};
pub(crate) use self::world::{LIBRARY, World, demo};

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

/// Writes a new inode, with any folders that it needs.
pub(crate) fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    let _ = fs::remove_file(&path);
    fs::write(path, bytes).unwrap();
}

pub(crate) fn edit(path: impl AsRef<Path>, change: impl FnOnce(String) -> String) {
    let before = fs::read_to_string(&path).unwrap();
    let after = change(before.clone());
    assert_ne!(
        before,
        after,
        "the edit of {} changed nothing",
        path.as_ref().display()
    );
    write(path, after);
}

/// A program that `.ci/run` installs for the system tests.
pub(crate) fn tool(name: &str) -> std::process::Command {
    let folder = std::env::var("DISTPROOF_TOOLS")
        .expect("DISTPROOF_TOOLS names the folder that .ci/tools fills");
    let mut command = std::process::Command::new(format!("{folder}/bin/{name}"));
    command.env(
        "PATH",
        format!("{folder}/bin:{}", std::env::var("PATH").unwrap()),
    );
    command
}

/// A public test file of RPM, APK, images or Sigstore.
pub(crate) fn ecosystem_file(path: &str) -> std::path::PathBuf {
    let folder = std::env::var("DISTPROOF_ECOSYSTEMS")
        .expect("DISTPROOF_ECOSYSTEMS names the folder of public test files");
    Path::new(&folder).join(path)
}

/// A file of the project.
pub(crate) fn own(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn flipped(mut bytes: Vec<u8>) -> Vec<u8> {
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    bytes
}
