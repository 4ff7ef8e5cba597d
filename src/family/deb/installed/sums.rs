//! The MD5 sums that dpkg keeps for each package's files.

use std::collections::HashMap;
use std::io::Read;

use md5::{Digest as _, Md5};

use super::folder;
use crate::encoding::digest::in_chunks;
use crate::family::deb::prove::md5sums;
use crate::family::installed::{Checksums, Tree};
use crate::verify::layout;
use crate::verify::observation::{DatabaseSum, PackageId};

/// From a canonical path to its sum in hexadecimal digits.
pub(super) struct Md5Sums(HashMap<Vec<u8>, Vec<u8>>);

impl Md5Sums {
    pub(super) fn read(tree: &dyn Tree, package: &PackageId) -> Option<Self> {
        let (name, architecture) = (&package.name, &package.architecture);
        let places = [
            format!("info/{name}:{architecture}.md5sums"),
            format!("info/{name}.md5sums"),
            format!("status.d/{name}.md5sums"),
        ];
        let file = places
            .iter()
            .find_map(|place| folder::read(tree, &[place.as_bytes()]).ok()?)?;
        let sums = md5sums(&file.bytes).map(|(sum, path)| (layout::canonical(path), sum.to_vec()));
        Some(Self(sums.collect()))
    }
}

impl Checksums for Md5Sums {
    fn compare(&self, shipped_path: &[u8], content: &mut dyn Read) -> Option<DatabaseSum> {
        let listed = self.0.get(shipped_path)?;
        let mut md5 = Md5::new();
        let hash = |chunk: &[u8]| {
            md5.update(chunk);
            Ok(())
        };
        in_chunks(content, hash).ok()?;
        let found = hex::encode(md5.finalize());
        Some(if listed.eq_ignore_ascii_case(found.as_bytes()) {
            DatabaseSum::Agrees
        } else {
            DatabaseSum::Differs
        })
    }
}
