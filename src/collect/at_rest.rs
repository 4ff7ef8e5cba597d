//! The record of a root at rest, on disk or in an image: every entry, every package, and how it was
//! installed.

use super::claims::{self, Applies};
use super::database::{PackageIds, Reading, Unchanged};
use super::root_tree::RootTree;
use super::{Watch, environments};
use crate::family::Family;
use crate::verify::observation::{
    self, File, Kind, Observation, Package, Root, State, SubjectPath, Unchecked,
};

/// An observation at rest has one root.
const ROOT_ID: usize = 0;

pub(super) const ELF_MAGIC: [u8; 4] = *b"\x7fELF";

/// Whether a regular file with this mode and these first bytes is code, even without imports.
pub(super) fn is_program(mode: u32, start: [u8; 4]) -> bool {
    mode & 0o111 != 0 || start == ELF_MAGIC
}

/// Records the root and all that was `found` in it, sorted by path. [`DatabasesBefore::annotate`]
/// completes the record.
pub(super) fn record(
    root: Root,
    mut found: Vec<File>,
    mounts: Vec<SubjectPath>,
    watch: Watch,
    observation: &mut Observation,
) {
    let count = |kinds: &[Kind]| {
        let of_kind = found.iter().filter(|entry| kinds.contains(&entry.kind));
        of_kind.count() as u64
    };
    let unchecked = Unchecked {
        symlinks: count(&[Kind::Symlink]),
        special_files: count(&[Kind::Device, Kind::Fifo, Kind::Socket]),
        missing: Vec::new(),
        mounts,
    };
    observation.roots.push(Root {
        id: ROOT_ID,
        unchecked: Some(unchecked),
        ..root
    });
    observation.requires.push(observation::ENTRIES.to_owned());
    if watch.imports {
        observation.imports = Some(observation::Imports::default());
        observation.requires.push(observation::IMPORTS.to_owned());
    }

    // Entries get their claims as files do, and then go into a list of their own.
    let entries: Vec<File> = (found.extract_if(.., |file| file.kind != Kind::Regular)).collect();
    found.extend(entries);
    for (id, file) in found.iter_mut().enumerate() {
        file.id = id;
    }
    observation.files = found;
}

/// Every family's database as it was before the walk. An upgrade may run meanwhile.
pub(super) struct DatabasesBefore(Vec<Reading>);

impl DatabasesBefore {
    pub(super) fn read(root: &dyn RootTree) -> Self {
        Self(Reading::of_every_family(root))
    }

    pub(super) fn annotate(self, root: &dyn RootTree, observation: &mut Observation) {
        for before in &self.0 {
            add_family(before, root, observation);
            mark_install_scripts(before.family, root, observation);
        }
        environments::annotate(root, ROOT_ID, observation);
        // Both readings of a database can fail in the same way.
        observation.losses.dedup();
        let regular = (observation.files).partition_point(|file| file.kind == Kind::Regular);
        observation.entries = observation.files.split_off(regular);
    }
}

/// A package that changed during the walk is recorded as it was and as it is, and no file is bound
/// to either version.
fn add_family(before: &Reading, root: &dyn RootTree, observation: &mut Observation) {
    let after = (!before.is_current(root)).then(|| Reading::new(before.family, root));
    let unchanged = after
        .as_ref()
        .map(|after| Unchanged::between(before, after));
    let has_changed =
        |package: &Package| (unchanged.as_ref()).is_some_and(|known| !known.contains(package));
    let applies = |package: &Package| {
        if has_changed(package) {
            Applies::Perhaps
        } else {
            Applies::Yes
        }
    };
    let readings = || [before].into_iter().chain(&after);

    let mut missing = Vec::new();
    for reading in readings() {
        let listed_and_absent = claims::add(
            reading,
            Some(root),
            ROOT_ID,
            observation,
            |_, _, package| applies(package),
        );
        if reading.database().is_some() {
            missing = listed_and_absent;
        }
    }
    if let Some(unchecked) = &mut observation.roots[ROOT_ID].unchecked {
        unchecked.missing.extend(missing);
    }

    let mut ids = PackageIds::of(observation, ROOT_ID, before.family);
    for package in readings().flat_map(Reading::packages) {
        let id = ids.record(package, observation);
        if has_changed(package) {
            observation.packages[id].state = State::Changing;
        }
    }

    let latest = after.as_ref().unwrap_or(before);
    if let Some(database) = latest.database() {
        observation.losses.extend(database.contradictions());
        let recorded_root = &mut observation.roots[ROOT_ID];
        if latest.describes(recorded_root) {
            recorded_root.diversions = Some(database.diversions());
            recorded_root.path_filters = database.path_filters(root);
        }
        recorded_root.left_out.extend(database.left_out());
    }
}

/// What a package manager would run is code, even if it is a link or has no execute bit.
fn mark_install_scripts(family: &dyn Family, root: &dyn RootTree, observation: &mut Observation) {
    for file in &mut observation.files {
        if file.kind != Kind::Folder
            && !file.is_code()
            && family.is_install_script(root, &file.path.0)
        {
            file.code = Some(true);
        }
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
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

        let observation = crate::collect::root(root, Default::default(), &Upgrade(root)).unwrap();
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
