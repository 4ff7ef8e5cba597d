//! The fuzzers' entry point to this family's parsers.

use std::collections::{HashMap, HashSet};

use super::Rpm;
use super::installed::row::Row;
use super::installed::{berkeley, ndb};
use super::prove::repomd::Repomd;
use super::prove::{SignedText, primary};
use crate::resources::limits::{self, Budget};
use crate::verify::family::Prove;

/// A package file, a database, one of its rows, a repository's XML, and a version.
pub fn rpm(input: &[u8]) {
    if let Ok(signed) = SignedText::of_package_file(input) {
        assert!(SignedText::of_captured(&signed.capture()).is_none_or(|again| again == signed));
        let _ = (
            signed.packets(),
            signed.build().map(|build| build.contents(&HashMap::new())),
        );
    }
    let rows = [ndb::rows(input), berkeley::rows(input)]
        .into_iter()
        .flatten()
        .flatten();
    for row in rows.chain([input.to_vec()]) {
        if let Ok(Row::Package(package, installation)) =
            Row::parse(&row, &Budget::new(limits::DATABASE_PATHS))
        {
            installation.left_out(&package);
        }
    }
    let names = HashSet::from(["demo".to_owned()]);
    let _ = (Repomd::parse(input), primary::scan(&mut &*input, &names));
    Rpm.compare_versions(&String::from_utf8_lossy(input), "1:1.0~a^b-1");
}
