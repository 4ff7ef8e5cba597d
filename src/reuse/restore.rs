//! Putting a kept run's outputs back: all of them, or none.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::outputs::{Item, Output};
use crate::collect::launch::footprint::as_path;
use crate::encoding::digest::Digest;
use crate::resources::disk;

/// What is to be done at one path.
struct Step<'a> {
    path: PathBuf,
    item: &'a Item,
    /// Where the file or link waits.
    aside: PathBuf,
    /// A second name for the file or link that lies at the path now.
    earlier: Option<PathBuf>,
}

/// Everything is written aside first, so that a full disk changes nothing. Each file then takes its
/// place by one rename, which never writes through a link. If one cannot, the others are taken back.
pub(super) fn all<'a>(
    outputs: &[Output],
    blob: impl Fn(Digest) -> Option<&'a [u8]>,
) -> io::Result<()> {
    // With one time for all, `make` finds none of them out of date.
    let now = SystemTime::now();
    let (mut staging, mut steps) = (Vec::new(), Vec::new());
    for output in outputs.iter().filter(|output| !output.items.is_empty()) {
        let folder = disk::temporary(0o700).tempdir_in(staging_place(output))?;
        // What seems to lie below a link lies elsewhere.
        let mut links: Vec<PathBuf> = Vec::new();
        for (position, (path, item)) in output.items.iter().enumerate() {
            let (path, aside) = (
                output.path_of(path),
                folder.path().join(position.to_string()),
            );
            let there = path
                .symlink_metadata()
                .ok()
                .filter(|_| !links.iter().any(|link| path.starts_with(link)));
            match item {
                Item::File { mode, sha256, .. } => {
                    let mut file = File::create_new(&aside)?;
                    file.write_all(blob(*sha256).ok_or(io::ErrorKind::NotFound)?)?;
                    file.set_permissions(Permissions::from_mode(*mode))?;
                    file.set_modified(now)?;
                }
                Item::Link(target) => symlink(as_path(target), &aside)?,
                Item::Folder { .. } if there.as_ref().is_none_or(|there| !there.is_dir()) => {
                    links.extend(there.is_some().then(|| path.clone()));
                }
                Item::Folder { .. } | Item::LeftAlone => continue,
            }
            let earlier = there.map(|_| aside.with_extension("earlier"));
            earlier
                .iter()
                .try_for_each(|earlier| fs::hard_link(&path, earlier))?;
            steps.push(Step {
                path,
                item,
                aside,
                earlier,
            });
        }
        staging.push(folder);
    }
    for (position, step) in steps.iter().enumerate() {
        step.take()
            .inspect_err(|_| steps[..=position].iter().rev().for_each(Step::take_back))?;
    }
    // These come last, since a mode can forbid writing.
    steps.iter().rev().try_for_each(|step| match step.item {
        Item::Folder { mode } => fs::set_permissions(&step.path, Permissions::from_mode(*mode)),
        _ => Ok(()),
    })
}

/// The nearest folder that exists and is no link. It is on the same file system as the output.
fn staging_place(output: &Output) -> &Path {
    let is_folder = |path: &&Path| path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
    as_path(&output.place)
        .ancestors()
        .find(is_folder)
        .unwrap_or(Path::new("/"))
}

impl Step<'_> {
    fn take(&self) -> io::Result<()> {
        if !matches!(self.item, Item::Folder { .. }) {
            fs::create_dir_all(disk::folder_of(&self.path))?;
            return fs::rename(&self.aside, &self.path);
        }
        if self.earlier.is_some() {
            fs::remove_file(&self.path)?;
        }
        fs::create_dir_all(&self.path)
    }

    /// As far as it can be. The error that led here is the one to report.
    fn take_back(&self) {
        let _ = match (self.item, &self.earlier) {
            (Item::Folder { .. }, _) => fs::remove_dir(&self.path),
            (_, None) => fs::remove_file(&self.path),
            (_, Some(_)) => Ok(()),
        };
        if let Some(earlier) = &self.earlier {
            let _ = fs::rename(earlier, &self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_restore_that_fails_midway_leaves_everything_as_it_was() {
        let place = tempfile::tempdir().unwrap();
        fs::write(place.path().join("replaced"), "mine").unwrap();
        symlink("elsewhere", place.path().join("linked")).unwrap();
        let file = || Item::File {
            mode: 0o644,
            sha256: Digest::of(b"kept"),
            looked_first: false,
        };
        let (folder, too_long) = (|| Item::Folder { mode: 0o755 }, "x".repeat(300));
        let items = [
            ("", folder()),
            ("replaced", file()),
            ("new", file()),
            ("linked", folder()),
            ("linked/new", file()),
            (&too_long, file()),
        ];
        let output = Output {
            place: place.path().as_os_str().as_bytes().into(),
            items: items
                .map(|(path, item)| (path.as_bytes().into(), item))
                .into(),
        };
        all(&[output], |_| Some(b"kept")).unwrap_err();
        assert_eq!(fs::read_dir(&place).unwrap().count(), 2);
        assert_eq!(fs::read(place.path().join("replaced")).unwrap(), b"mine");
        assert!(place.path().join("linked").is_symlink());
    }
}
