//! The package hints for a root at rest: every package, and how dpkg was told to install them.

use std::io;

use super::claims::{self, Bearing, Packages};
use super::database::{Database, Installed, if_present};
use super::rootfs::{self, RootFs};
use crate::family::deb::prove::control_files::DATABASE;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::{Kind, Observation, PathFilter, State, split};

/// The database as it was before the walk. An upgrade may run meanwhile.
pub(super) struct DatabaseBefore(io::Result<Option<Database>>);

fn present(database: &io::Result<Option<Database>>) -> Option<&Database> {
    database.as_ref().ok()?.as_ref()
}

impl DatabaseBefore {
    pub(super) fn read(root: &RootFs) -> Self {
        Self(Database::load(root))
    }

    /// A package that changed during the walk is recorded in both its states, and a file is held to neither.
    pub(super) fn annotate(self, root: &RootFs, observation: &mut Observation) {
        let is_unchanged = present(&self.0).is_some_and(|before| before.is_still(root));
        let after = (!is_unchanged).then(|| Database::load(root));
        let states: Vec<_> = [&self.0].into_iter().chain(&after).collect();
        let is_steady = |package: &Installed| {
            states
                .iter()
                .all(|state| present(state).is_some_and(|database| database.has(package)))
        };
        for state in &states {
            let bearing = |package: &Installed| {
                if is_unchanged || is_steady(package) {
                    Bearing::Certain
                } else {
                    Bearing::Uncertain
                }
            };
            claims::add(state, Some(root), 0, observation, |_, _, package| {
                bearing(package)
            });
        }
        observation.losses.dedup();

        let mut packages = Packages::of(observation, 0);
        for installed in states
            .iter()
            .filter_map(|state| present(state))
            .flat_map(|database| &database.packages)
        {
            let id = packages.id(installed, observation);
            if !is_steady(installed) {
                observation.packages[id].state = State::Changing;
            }
        }
        if let Some(last) = states.last().and_then(|state| present(state)) {
            observation.roots[0].diversions = Some(last.diversions());
            observation.roots[0].path_filters = path_filters(root);
            report_forgotten_packages(last, observation);
        }
        mark_maintainer_scripts(root, observation);
    }
}

fn report_forgotten_packages(database: &Database, observation: &mut Observation) {
    let forgotten = database.forgotten_packages();
    if !forgotten.is_empty() {
        observation.losses.push(format!(
            "dpkg has a list of files for {}, and its status file does not say which version is installed. Restore \
             {DATABASE}/status, or remove the list if the package is gone.",
            text::some_of(forgotten, 5)
        ));
    }
}

/// dpkg runs a maintainer script as root whatever its mode is, and follows a link to one.
fn mark_maintainer_scripts(root: &RootFs, observation: &mut Observation) {
    let info = format!("{DATABASE}/info/");
    for file in observation
        .files
        .iter_mut()
        .filter(|file| file.kind != Kind::Folder && !file.is_code())
    {
        let (folder, name) = split(&file.path.0);
        if crate::family::deb::prove::control_files::is_maintainer_script(name)
            && root.is_same(folder, info.as_bytes())
        {
            file.code = Some(true);
        }
    }
}

/// dpkg.cfg(5): the files in `dpkg.cfg.d` that have plain names are read in order, and then `dpkg.cfg`.
/// A file that cannot be read gives no filter, so that more is reported as missing and never less.
fn path_filters(root: &RootFs) -> Vec<PathFilter> {
    const PARTS: &[u8] = b"/etc/dpkg/dpkg.cfg.d/";
    let names = if_present(
        root.find(PARTS)
            .and_then(|folder| rootfs::names_in(&folder)),
    )
    .ok()
    .flatten();
    let is_plain = |name: &Vec<u8>| {
        name.iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
    };
    let parts = names
        .into_iter()
        .flatten()
        .filter(is_plain)
        .map(|name| [PARTS, &name].concat());
    let texts = parts
        .chain([b"/etc/dpkg/dpkg.cfg".to_vec()])
        .filter_map(|path| root.read(&path).ok());
    let filters_in = |(text, _): (Vec<u8>, _)| -> Vec<PathFilter> {
        String::from_utf8_lossy(&text)
            .lines()
            .filter_map(path_filter)
            .collect()
    };
    texts
        .flat_map(filters_in)
        .take(limits::PATH_FILTERS.most as usize)
        .collect()
}

/// A line is an option's name, then `=` or a space, then its value, perhaps in quotation marks.
fn path_filter(line: &str) -> Option<PathFilter> {
    let (option, value) = line.split_once(['=', ' ', '\t'])?;
    let pattern = value
        .trim_start_matches(['=', ' ', '\t'])
        .trim_end()
        .trim_matches(['"', '\''])
        .to_owned();
    limits::NAME.check(pattern.len()).ok()?;
    match option {
        "path-exclude" => Some(PathFilter::Exclude(pattern)),
        "path-include" => Some(PathFilter::Include(pattern)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use crate::messages::progress::Progress;
    use crate::verify::observation::State;

    fn install(root: &Path, version: &str) {
        let stanza = |name: &str, version: &str| {
            format!("Package: {name}\nVersion: {version}\nArchitecture: all\n\n")
        };
        fs::write(
            root.join("var/lib/dpkg/status"),
            stanza("steady", "1") + &stanza("upgraded", version),
        )
        .unwrap();
        fs::write(root.join("upgraded"), version).unwrap();
    }

    /// Upgrades a package once the files are listed, and before they are hashed.
    struct Upgrade<'a>(&'a Path);

    impl Progress for Upgrade<'_> {
        fn stage(&self, name: &str, _: usize) {
            if name == "Hashing files" {
                install(self.0, "2.0");
                fs::remove_file(self.0.join("dropped")).unwrap();
            }
        }
        fn step(&self) {}
        fn notice(&self, _: &str) {}
    }

    #[test]
    fn a_package_that_is_upgraded_during_the_walk_holds_no_file_to_one_version() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir_all(root.join("var/lib/dpkg/info")).unwrap();
        for name in ["steady", "upgraded"] {
            fs::write(
                root.join(format!("var/lib/dpkg/info/{name}.list")),
                format!("/{name}\n"),
            )
            .unwrap();
        }
        ["steady", "dropped"]
            .iter()
            .for_each(|name| fs::write(root.join(name), "").unwrap());
        install(root, "1");

        let observation = crate::collect::root(root, &Upgrade(root)).unwrap();
        let claims = |path: &str| -> Option<Vec<_>> {
            let file = observation
                .files
                .iter()
                .find(|file| file.path.0 == path.as_bytes())?;
            let packages = file
                .claims
                .iter()
                .map(|claim| (&observation.packages[claim.package], claim.uncertain));
            Some(
                packages
                    .map(|(package, uncertain)| {
                        (&*package.identity.version, package.state, uncertain)
                    })
                    .collect(),
            )
        };
        assert_eq!(
            claims("/upgraded").unwrap(),
            [("1", State::Changing, true), ("2.0", State::Changing, true)]
        );
        assert_eq!(claims("/steady").unwrap(), [("1", State::Installed, false)]);
        assert_eq!(claims("/dropped"), None);
    }
}
