//! The fuzzers' entry point to this family's parsers.

use super::Npm;
use super::prove::{shims, tarball};
use crate::verify::family::{Environments, Prove};
use crate::verify::observation::{Launcher, Package};
use crate::verify::proof::Wanted;

/// A lock file, a shim, and a tarball as it is installed.
pub fn npm(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let _ = (
        Npm.read_lock(&text),
        Npm.compare_versions(&text, "1.0.0"),
        shims::substitutions(&text),
    );
    if let Ok(archive) = (tarball::TARBALL.unpack)(&mut &*input, &Wanted::Everything, &|| false) {
        let substitutions = vec!["../a/cli.js".to_owned(), String::new()];
        let launcher = Launcher {
            path: b"/node_modules/.bin/a"[..].into(),
            substitutions,
        };
        let package = Package {
            launchers: vec![launcher],
            ..Package::new(0, 0, archive.package.clone())
        };
        let installed = Npm.install(&archive, b"/node_modules/a", &package);
        assert!(
            installed
                .members()
                .iter()
                .all(|member| member.path.starts_with(b"/node_modules/"))
        );
    }
}
