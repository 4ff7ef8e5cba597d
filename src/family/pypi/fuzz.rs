//! The fuzzers' entry point to this family's parsers.

use super::Pypi;
use super::prove::{scripts, wheel};
use super::provenance;
use crate::verify::family::{Environments, Prove};
use crate::verify::observation::{Launcher, Package};
use crate::verify::proof::Wanted;

/// A lock file, a script's header, and a wheel as it is installed.
pub fn pypi(input: &[u8]) {
    let page = String::from_utf8_lossy(input);
    let _ = provenance::anchor(&page, "")
        .map(|anchor| (provenance::link_in(anchor), provenance::text_of(anchor)));
    let text = String::from_utf8_lossy(input);
    let _ = (
        Pypi.read_lock(&text),
        Pypi.compare_versions(&text, "1.0"),
        scripts::interpreter_of(&text),
    );
    if let Ok(archive) = (wheel::WHEEL.unpack)(&mut &*input, &Wanted::Everything, &|| false) {
        let launcher = Launcher {
            path: b"/v/bin/a"[..].into(),
            substitutions: vec!["/v/bin/python".to_owned()],
        };
        let package = Package {
            launchers: vec![launcher],
            ..Package::new(0, 0, archive.package.clone())
        };
        let installed = Pypi.install(&archive, b"/v/lib/python3/site-packages", &package);
        assert!(
            installed
                .members()
                .iter()
                .all(|member| member.path.starts_with(b"/v/"))
        );
    }
}
