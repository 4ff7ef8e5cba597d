//! dpkg's `info` folder, which holds each package's list of files and its control files.

use std::collections::HashMap;
use std::io;

use super::folder;
use crate::family::deb::prove::control_files;
use crate::family::installed::Tree;
use crate::verify::observation::{PackageId, split};

/// The names in the folder, by their stem. A stem is `NAME` or `NAME:ARCHITECTURE`.
pub(super) struct Info(HashMap<Vec<u8>, Vec<Vec<u8>>>);

pub(super) fn path(name: &[u8]) -> Vec<u8> {
    folder::path(&[b"info/", name])
}

/// dpkg runs a maintainer script as root whatever its mode is, and follows a link to one.
pub(super) fn is_maintainer_script(tree: &dyn Tree, file: &[u8]) -> bool {
    let (parent, name) = split(file);
    control_files::is_maintainer_script(name) && tree.is_same(parent, &path(b""))
}

fn is_list(name: &[u8]) -> bool {
    name.ends_with(b".list")
}

impl Info {
    pub(super) fn read(tree: &dyn Tree) -> io::Result<Self> {
        let mut by_stem: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
        for name in folder::list(tree, b"info")? {
            let stem = &name[..memchr::memrchr(b'.', &name).unwrap_or(0)];
            by_stem.entry(stem.to_vec()).or_default().push(name);
        }
        Ok(Self(by_stem))
    }

    fn stem(&self, package: &PackageId) -> Vec<u8> {
        let qualified = format!("{}:{}", package.name, package.architecture).into_bytes();
        if self.0.contains_key(&qualified) {
            qualified
        } else {
            package.name.clone().into_bytes()
        }
    }

    /// Where the package's list of files is, if it has one.
    pub(super) fn list_path(&self, package: &PackageId) -> Vec<u8> {
        path(&[&self.stem(package)[..], b".list"].concat())
    }

    /// The names of the files that came from the package's archive, which are all but its list.
    pub(super) fn control_files(&self, package: &PackageId) -> impl Iterator<Item = &[u8]> {
        let names = self.0.get(&self.stem(package)).into_iter().flatten();
        names.map(Vec::as_slice).filter(|name| !is_list(name))
    }

    /// When dpkg removes a package, it deletes all of its files here but the list and `postrm`.
    pub(super) fn shows_removal_of(&self, package: &PackageId) -> bool {
        self.control_files(package)
            .all(|name| name.ends_with(b".postrm"))
    }

    /// The name of each package that has a list of files here.
    pub(super) fn listed_packages(&self) -> impl Iterator<Item = &[u8]> {
        self.0
            .iter()
            .filter(|(_, names)| names.iter().any(|name| is_list(name)))
            .filter_map(|(stem, _)| stem.split(|byte| *byte == b':').next())
    }
}
