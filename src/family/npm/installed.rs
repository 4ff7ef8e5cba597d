//! Hints from the `package.json` of each package in `node_modules`.

use std::collections::BTreeMap;

use super::prove::layout::{self, MODULES};
use super::prove::manifest::{self, Manifest};
use super::prove::shims;
use crate::family::installed::{InEnvironments, Installed, Tree};
use crate::verify::layout::{joined, parent};
use crate::verify::observation::{InstalledFrom, Launcher, Package};

impl Installed for super::Npm {
    fn is_lock_name(&self, name: &str) -> bool {
        matches!(
            name,
            "package-lock.json" | "npm-shrinkwrap.json" | "pnpm-lock.yaml" | "yarn.lock"
        )
    }

    fn may_read(&self, path: &[u8]) -> bool {
        path.ends_with(b"/package.json") || parent(path).ends_with(b"/.bin")
    }

    fn packages_around(&self, tree: &dyn Tree, paths: &[&[u8]]) -> InEnvironments {
        let mut modules = Modules {
            tree,
            by_folder: BTreeMap::new(),
        };
        for (position, path) in paths.iter().enumerate() {
            if layout::is_in_bin(path) {
                modules.add_shim(path, position);
            } else {
                modules.add_file(path, position);
            }
        }
        let is_needed = |found: &Found| found.is_needed || !found.owned.is_empty();
        let packages = modules.by_folder.into_values().flatten().filter(is_needed);
        InEnvironments {
            packages: packages.map(|found| (found.package, found.owned)).collect(),
            install_folders: Vec::new(),
        }
    }
}

struct Modules<'a> {
    tree: &'a dyn Tree,
    /// `None` where a folder has no `package.json` that names a package.
    by_folder: BTreeMap<Vec<u8>, Option<Found>>,
}

struct Found {
    package: Package,
    owned: Vec<usize>,
    bundles: bool,
    /// The packages from which its install script may take a program.
    suppliers: Vec<String>,
    /// Its archive may explain a file of another package.
    is_needed: bool,
}

impl Modules<'_> {
    fn at(&mut self, folder: &[u8]) -> Option<&mut Found> {
        let read = || {
            let manifest =
                Manifest::parse(&self.tree.read(&joined(folder, manifest::NAME)).ok()?.bytes)?;
            let suppliers = manifest
                .optional_dependencies()
                .filter(|_| manifest.has_install_script());
            Some(Found {
                package: Package {
                    prefix: Some(folder.into()),
                    ..Package::new(0, 0, manifest.identity()?)
                },
                owned: Vec::new(),
                bundles: manifest.bundles(),
                suppliers: suppliers.cloned().collect(),
                is_needed: false,
            })
        };
        self.by_folder
            .entry(folder.to_vec())
            .or_insert_with(read)
            .as_mut()
    }

    /// A file belongs to the innermost package around it, or to one further out that bundles that.
    fn add_file(&mut self, path: &[u8], position: usize) {
        let mut is_innermost = true;
        for folder in layout::packages_around(path).rev() {
            let Some(found) = self.at(folder) else {
                continue;
            };
            if is_innermost || found.bundles {
                found.owned.push(position);
                for name in std::mem::take(&mut found.suppliers) {
                    self.add_supplier(folder, &name);
                }
            }
            is_innermost = false;
        }
    }

    /// Looks for a package as Node does, from a folder upwards.
    fn add_supplier(&mut self, folder: &[u8], name: &str) {
        let mut folders = std::iter::successors(Some(folder), |folder| {
            (!folder.is_empty()).then(|| parent(folder))
        });
        let inside = format!("{MODULES}/{name}");
        let real =
            folders.find_map(|folder| self.tree.real_path(&joined(folder, inside.as_bytes())));
        if let Some(found) = real.and_then(|folder| self.at(&folder)) {
            found.is_needed = true;
        }
    }

    /// A shim belongs to the package whose program it starts.
    fn add_shim(&mut self, path: &[u8], position: usize) -> Option<()> {
        let script = String::from_utf8(self.tree.read(path).ok()?.bytes).ok()?;
        let [target, node_path] = shims::substitutions(&script)?;
        let named = joined(parent(path), target.as_bytes());
        let program = self.tree.real_path(&named)?;
        let found = match layout::packages_around(&program).next_back() {
            Some(folder) => self.at(folder)?,
            // The way leads through the link to a workspace.
            None => {
                let workspace = self.at(layout::packages_around(&named).next_back()?)?;
                workspace.package.installed_from = Some(InstalledFrom::Editable);
                workspace
            }
        };
        found.owned.push(position);
        found.package.launchers.push(Launcher {
            path: path.into(),
            substitutions: vec![target.to_owned(), node_path.to_owned()],
        });
        Some(())
    }
}
