//! Hints from the `dist-info` folders of Python's environments.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::prove::layout::{PACKAGE_FOLDERS, is_interpreter, is_record, scripts_folder, top_of};
use super::prove::{editable, names, scripts, wheel};
use crate::family::installed::{InEnvironments, Installed, Tree};
use crate::resources::limits;
use crate::verify::layout::{
    declares_plugins, is_bytecode, joined, last_name, parent, up_to_folder,
};
use crate::verify::observation::{InstalledFrom, Launcher, Package, below};

impl Installed for super::Pypi {
    fn normalise_name(&self, name: &str) -> String {
        names::normalised(name)
    }

    fn is_lock_name(&self, name: &str) -> bool {
        let is_requirements = name.contains("requirements") && name.ends_with(".txt");
        is_requirements || name.ends_with(".lock") || name.starts_with("pylock.")
    }

    fn may_read(&self, path: &[u8]) -> bool {
        let folder = last_name(parent(path));
        folder.ends_with(b".dist-info")
            || path.ends_with(b".pth")
            // Scripts, apart from those of the system's own packages.
            || (folder == b"bin" && !matches!(parent(path), b"/bin" | b"/usr/bin"))
    }

    fn packages_around(&self, tree: &dyn Tree, paths: &[&[u8]]) -> InEnvironments {
        let mut positions: HashMap<&[u8], Vec<usize>> = HashMap::new();
        for (position, path) in paths.iter().enumerate() {
            positions.entry(path).or_default().push(position);
        }
        let mut found = InEnvironments::default();
        for (library, inside) in libraries(tree, paths) {
            let top = top_of(&library);
            // Python looks for this file beside its program, and one folder up.
            let is_virtual = || {
                let places =
                    [&b"/pyvenv.cfg"[..], b"/bin/pyvenv.cfg"].map(|name| [top, name].concat());
                places.iter().any(|path| tree.stamp(path).is_some())
            };
            if top == library {
                found.install_folders.push(library.clone());
            } else if is_virtual() {
                found.install_folders.push(scripts_folder(&library));
            }
            let library = Library {
                tree,
                path: &library,
                positions: &positions,
            };
            found.packages.extend(library.packages(paths, &inside));
        }
        found
    }
}

/// The folders that wheels were installed into, each with the observed paths below it.
fn libraries<'a>(tree: &dyn Tree, paths: &[&'a [u8]]) -> BTreeMap<Vec<u8>, Vec<&'a [u8]>> {
    let mut libraries: BTreeMap<Vec<u8>, Vec<&[u8]>> = BTreeMap::new();
    let mut has_metadata: HashMap<&[u8], bool> = HashMap::new();
    let mut tops = BTreeSet::new();
    for path in paths {
        // `pip install --target` fills a folder of any name.
        let mut is_target = |folder: &&'a [u8]| {
            *has_metadata
                .entry(folder)
                .or_insert_with(|| !dist_infos(tree, folder).is_empty())
        };
        let is_importable = [&b".py"[..], b".so"]
            .iter()
            .any(|suffix| path.ends_with(suffix));
        let mut folders = memchr::memchr_iter(b'/', path)
            .skip(1)
            .map(|slash| &path[..slash]);
        let library = up_to_folder(path, PACKAGE_FOLDERS)
            .or_else(|| is_importable.then(|| folders.find(&mut is_target))?);
        match library {
            Some(library) => libraries.entry(library.to_vec()).or_default().push(path),
            None => tops.extend((last_name(parent(path)) == b"bin").then(|| parent(parent(path)))),
        }
    }
    // A script may have run without importing anything from its environment.
    for lib in tops.into_iter().map(|top| [top, b"/lib"].concat()) {
        for version in tree
            .list(&lib)
            .into_iter()
            .flatten()
            .filter(|name| is_interpreter(name))
        {
            for name in PACKAGE_FOLDERS {
                if let Some(library) =
                    tree.real_path(&joined(&joined(&lib, &version), name.as_bytes()))
                {
                    libraries.entry(library).or_default();
                }
            }
        }
    }
    libraries
}

fn dist_infos(tree: &dyn Tree, library: &[u8]) -> Vec<Vec<u8>> {
    let names = tree.list(library).into_iter().flatten();
    names.filter(|name| name.ends_with(b".dist-info")).collect()
}

struct Library<'a> {
    tree: &'a dyn Tree,
    path: &'a [u8],
    /// Of all observed paths.
    positions: &'a HashMap<&'a [u8], Vec<usize>>,
}

/// One installed package.
struct Distribution {
    package: Package,
    owned: Vec<usize>,
    /// The names of its files and folders directly in the library.
    top_names: HashSet<Vec<u8>>,
    /// Its `entry_points.txt` was observed, and has other programs load code.
    offers_plugins: bool,
}

impl Library<'_> {
    /// Tools read the metadata of every installed package, so that alone does not count as a use.
    fn packages(&self, paths: &[&[u8]], inside: &[&[u8]]) -> Vec<(Package, Vec<usize>)> {
        let folders = dist_infos(self.tree, self.path);
        let all: Vec<Distribution> = folders
            .iter()
            .filter_map(|name| self.read(&joined(self.path, name), paths))
            .collect();
        let owned: HashSet<&[u8]> = all
            .iter()
            .flat_map(|own| &own.owned)
            .map(|position| paths[*position])
            .collect();
        // RECORD may have lost a line. The wheel of the package beside such a file says whose it is.
        let unowned = inside
            .iter()
            .filter(|path| !owned.contains(**path) && !is_record(path) && !is_bytecode(path));
        let unowned: HashSet<&[u8]> = unowned.filter_map(|path| self.top_name(path)).collect();
        let is_used = |own: &Distribution| {
            own.owned
                .iter()
                .any(|position| !is_record(paths[*position]))
                || own.offers_plugins
                || (own.package.unlisted && !unowned.is_empty())
                || own.top_names.iter().any(|name| unowned.contains(&name[..]))
        };
        all.into_iter()
            .filter(is_used)
            .map(|own| (own.package, own.owned))
            .collect()
    }

    fn top_name<'p>(&self, path: &'p [u8]) -> Option<&'p [u8]> {
        below(path, self.path)?.split(|byte| *byte == b'/').nth(1)
    }

    fn read(&self, dist_info: &[u8], paths: &[&[u8]]) -> Option<Distribution> {
        let read = |name: &[u8]| Some(self.tree.read(&joined(dist_info, name)).ok()?.bytes);
        let identity = wheel::identity(&read(b"METADATA")?, &read(b"WHEEL")?)?;
        let mut top_names = HashSet::from([identity.name.replace('-', "_").into_bytes()]);
        let mut owned = Vec::new();
        let (record, bin) = (
            read(b"RECORD").unwrap_or_default(),
            scripts_folder(self.path),
        );
        let mut rows = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(&record[..]);
        for row in rows.byte_records().flatten() {
            let Some(listed) = row.get(0).filter(|listed| !is_bytecode(listed)) else {
                continue;
            };
            // With --target, scripts are moved after RECORD was written.
            let is_script = listed.starts_with(b"../") && last_name(parent(listed)) == b"bin";
            let path = if is_script {
                joined(&bin, last_name(listed))
            } else {
                joined(self.path, listed)
            };
            owned.extend(self.positions.get(&path[..]).into_iter().flatten());
            top_names.extend(self.top_name(&path).map(<[u8]>::to_vec));
        }
        owned.sort_unstable();
        owned.dedup();
        let scripts = owned
            .iter()
            .map(|position: &usize| paths[*position])
            .filter(|path| parent(path) == bin);
        let installed_from = read(b"direct_url.json").and_then(|note| installed_from(&note));
        let path_files = (owned.iter().map(|position| paths[*position])).filter(|path| {
            installed_from == Some(InstalledFrom::Editable) && editable::is_path_file(path)
        });
        let launchers = scripts.filter_map(|path| self.launcher(path));
        let launchers = launchers.chain(path_files.filter_map(|path| self.path_file(path)));
        let entry_points = b"entry_points.txt";
        let offers_plugins = (self.positions).contains_key(&joined(dist_info, entry_points)[..])
            && read(entry_points).is_some_and(|text| declares_plugins(&text));
        let package = Package {
            prefix: Some(self.path.into()),
            unlisted: record.is_empty(),
            installed_from,
            launchers: launchers.collect(),
            ..Package::new(0, 0, identity)
        };
        Some(Distribution {
            package,
            owned,
            top_names,
            offers_plugins,
        })
    }

    /// No archive has an editable install's `.pth` file, so all of its lines are hints.
    fn path_file(&self, path: &[u8]) -> Option<Launcher> {
        let text = String::from_utf8(self.tree.read(path).ok()?.bytes).ok()?;
        limits::PATH.check(text.len()).ok()?;
        Some(Launcher {
            path: path.into(),
            substitutions: text.split('\n').map(str::to_owned).collect(),
        })
    }

    fn launcher(&self, path: &[u8]) -> Option<Launcher> {
        let script = self.tree.read(path).ok()?.bytes;
        let head = String::from_utf8_lossy(&script[..script.len().min(limits::PATH.most as usize)]);
        Some(Launcher {
            path: path.into(),
            substitutions: vec![scripts::interpreter_of(&head)?.to_owned()],
        })
    }
}

/// From `direct_url.json`, which the Python Packaging Authority specifies.
fn installed_from(note: &[u8]) -> Option<InstalledFrom> {
    let note: serde_json::Value = serde_json::from_slice(note).ok()?;
    let is_wheel = note["url"].as_str().is_some_and(|url| url.contains(".whl"));
    if note["dir_info"]["editable"] == true {
        Some(InstalledFrom::Editable)
    } else {
        (!is_wheel).then_some(InstalledFrom::Source)
    }
}
