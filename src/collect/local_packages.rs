//! Using the package databases of this machine without observing any file.

use std::path::Path;

use jiff::Timestamp;

use super::claims;
use super::database::{PackageIds, Reading};
use super::rootfs::RootFs;
use crate::messages::error::{During, Result};
use crate::verify::layout;
use crate::verify::observation::{Claim, Observation, Package, RootKind, State, SubjectKind};

/// Lists the packages that are installed in a root, and no files.
pub(crate) fn installed(folder: &Path) -> Result<Observation> {
    let root = RootFs::at(folder)?;
    let kind = if root.path.0 == b"/" {
        RootKind::Host
    } else {
        RootKind::Folder
    };
    let mut observation = Observation::empty(SubjectKind::Root, Timestamp::now());
    observation.roots.push(root.describe(0, kind));
    for reading in Reading::of_every_family(&root) {
        reading.describe_root(&mut observation.roots[0]);
        let mut ids = PackageIds::of(&observation, 0, reading.family);
        for package in reading.packages() {
            if package.state != State::Removed {
                ids.record(&as_wanted(package), &mut observation);
            }
        }
        (reading.result).during("read the package database in", folder)?;
    }
    Ok(observation)
}

/// Keeps only what says which archive a package came from, and where that was unpacked.
fn as_wanted(package: &Package) -> Package {
    Package {
        prefix: package.prefix.clone(),
        variant: package.variant.clone(),
        ..Package::new(0, 0, package.identity.clone())
    }
}

/// Adds this machine's package claims to the unclaimed files of a supplied list. The list may be
/// from another machine, so they only say where to look.
pub(crate) fn guess_packages(list: &mut Observation) -> Result<()> {
    let mut local = list.clone();
    local.packages.clear();
    local.roots[0].family = None;
    for file in &mut local.files {
        file.path.0 = layout::canonical(&file.path.0);
        file.claims.clear();
    }
    claims::annotate(&RootFs::at(Path::new("/"))?, 0, &mut local, |_, _| false);

    let first_id = list.packages.len();
    let as_guess = |claim: Claim| Claim {
        package: first_id + claim.package,
        uncertain: true,
        configuration: false,
        ..claim
    };
    for (file, local) in list.files.iter_mut().zip(local.files) {
        if file.claims.is_empty() {
            file.claims.extend(local.claims.into_iter().map(as_guess));
        }
    }
    let renumbered = |package: Package| Package {
        id: first_id + package.id,
        unlisted: false,
        ..package
    };
    list.packages
        .extend(local.packages.into_iter().map(renumbered));
    list.roots[0].architecture = local.roots[0].architecture.take();
    Ok(())
}
