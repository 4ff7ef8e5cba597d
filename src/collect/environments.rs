//! Hints from environments: which wheel or npm package owns each file that no system package does.

use super::database::PackageIds;
use super::root_tree::RootTree;
use crate::family;
use crate::verify::observation::{
    Claim, ENVIRONMENTS, File, InstallFolder, Kind, Observation, SubjectPath,
};

/// To be called once the root's databases have made their claims.
pub(super) fn annotate(root: &dyn RootTree, root_id: usize, observation: &mut Observation) {
    let is_unclaimed =
        |file: &&File| file.root == root_id && file.kind == Kind::Regular && file.claims.is_empty();
    let unclaimed = observation.files.iter().filter(is_unclaimed);
    let (ids, paths): (Vec<usize>, Vec<Vec<u8>>) = unclaimed
        .map(|file| (file.id, observation.path_in_root(file).to_vec()))
        .unzip();
    let paths: Vec<&[u8]> = paths.iter().map(Vec::as_slice).collect();

    for family in family::ALL {
        let found = family.packages_around(root, &paths);
        let mut package_ids = PackageIds::of(observation, root_id, *family);
        for (package, owned) in found.packages {
            if !observation
                .requires
                .iter()
                .any(|feature| feature == ENVIRONMENTS)
            {
                observation.requires.push(ENVIRONMENTS.to_owned());
            }
            let package = package_ids.record(&package, observation);
            for position in owned {
                let file = &mut observation.files[ids[position]];
                // The hints were read after the file was, so they may be about its successor.
                let inode = file.device.zip(file.inode);
                let uncertain =
                    inode.is_some_and(|inode| !root.has_mapped_file_at(paths[position], inode));
                file.claims.push(Claim {
                    package,
                    uncertain,
                    ..Claim::default()
                });
            }
        }
        // A project that has packages installed among its own files is no environment as a whole.
        let working_folder = observation
            .launch
            .as_ref()
            .map(|launch| launch.working_folder.as_bytes());
        let holds_the_project = |folder: &Vec<u8>| {
            working_folder.is_some_and(|own| {
                [own, b"/"]
                    .concat()
                    .starts_with(&[folder, &b"/"[..]].concat())
            })
        };
        let folders = found
            .install_folders
            .into_iter()
            .filter(|folder| !holds_the_project(folder));
        let folders = folders.map(|path| InstallFolder {
            family: family.name().to_owned(),
            path: SubjectPath(path),
        });
        let folders: Vec<InstallFolder> = folders.collect();
        observation.roots[root_id].install_folders.extend(folders);
    }
}

/// For a launch that has ended. A root that the job made for itself may be gone by now, or show
/// other files from outside. Hints that do not fit leave a file unverified.
#[cfg(target_os = "linux")]
pub(super) fn annotate_after_launch(observation: &mut Observation) {
    use std::os::unix::ffi::OsStrExt;
    for id in 0..observation.roots.len() {
        let path = std::path::Path::new(std::ffi::OsStr::from_bytes(&observation.roots[id].path.0));
        if let Ok(root) = super::rootfs::RootFs::at(path) {
            annotate(&root, id, observation);
        }
    }
}
