//! dpkg's table of diversions, each of which sends a file to another path than its package gives.

use std::collections::HashMap;
use std::io;

use super::folder;
use crate::family::installed::Tree;
use crate::messages::text;
use crate::verify::observation::Diversion;

/// By the path that is diverted.
pub(super) struct Diversions(HashMap<Vec<u8>, Destination>);

struct Destination {
    path: Vec<u8>,
    /// The name of the package that made the diversion.
    diverter: Vec<u8>,
}

impl Diversions {
    /// The file has three lines for each diversion: from where, to where, and by which package.
    pub(super) fn read(tree: &dyn Tree) -> io::Result<Self> {
        let file = folder::read(tree, &[b"diversions"])?;
        let lines: Vec<&[u8]> = file
            .iter()
            .flat_map(|file| folder::values(&file.bytes))
            .collect();
        let (triples, _incomplete) = lines.as_chunks();
        let diversions = triples.iter().map(|[from, to, by]| {
            let destination = Destination {
                path: to.to_vec(),
                diverter: by.to_vec(),
            };
            (from.to_vec(), destination)
        });
        Ok(Self(diversions.collect()))
    }

    pub(super) fn diverted_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(Vec::as_slice)
    }

    /// dpkg applies a diversion to the path as a package spells it, and to every package but the
    /// diverter.
    pub(super) fn destination(&self, listed_path: &[u8], package: &str) -> Option<&[u8]> {
        let destination = self.0.get(listed_path)?;
        (destination.diverter != package.as_bytes()).then_some(&destination.path)
    }

    pub(super) fn sorted(&self) -> Vec<Diversion> {
        let describe = |(from, to): (&Vec<u8>, &Destination)| Diversion {
            from: from.as_slice().into(),
            to: to.path.as_slice().into(),
            by: text::lossless(&to.diverter),
        };
        let mut diversions: Vec<Diversion> = self.0.iter().map(describe).collect();
        diversions.sort_by(|left, right| left.from.cmp(&right.from));
        diversions
    }
}
