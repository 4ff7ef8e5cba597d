//! Which parts of a footprint a later run must find unchanged, and whether it does.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Refusal;
use crate::collect::launch::footprint::{Dependency, Need, State, as_path};
use crate::messages::text;
use crate::verify::observation::SubjectPath;

/// The places that are expected to differ once a run has been made.
pub(super) struct Exemptions<'a> {
    pub(super) outputs: Vec<&'a Path>,
    pub(super) own_places: &'a [PathBuf],
    /// Where the run changed anything.
    pub(super) changed: &'a HashSet<&'a Path>,
}

impl Exemptions<'_> {
    /// What lay at an output counts only if the run read it or added to it. [`super::outputs`] looks
    /// after the files there that the run left alone.
    pub(super) fn apply(&self, mut dependency: Dependency) -> Option<Dependency> {
        let path = as_path(&dependency.path).to_owned();
        let is_output = self.outputs.iter().any(|output| path.starts_with(output));
        let is_own = self.own_places.iter().any(|place| path.starts_with(place));
        let is_made_for_an_output = |folder: &Path| {
            self.changed.contains(folder)
                && self.outputs.iter().any(|output| output.starts_with(folder))
        };
        let counts = match dependency.need {
            Need::Bytes => true,
            Need::Nothing => is_output,
            Need::Kind => !is_output && !is_own && !is_made_for_an_output(&path),
        };
        let on_the_way = self.outputs.iter().flat_map(|output| {
            output
                .ancestors()
                .filter(move |folder| folder == output || is_made_for_an_output(folder))
        });
        ignore_in_listing(
            &mut dependency,
            on_the_way.chain(self.own_places.iter().map(PathBuf::as_path)),
        );
        counts.then_some(dependency)
    }
}

/// If the dependency is the listing of a folder, those of the paths that lie directly in it no longer count.
fn ignore_in_listing<'a>(dependency: &mut Dependency, paths: impl Iterator<Item = &'a Path>) {
    let State::Listed { names, ignored } = &mut dependency.state else {
        return;
    };
    let folder = as_path(&dependency.path);
    for name in paths
        .filter(|path| path.parent() == Some(folder))
        .filter_map(Path::file_name)
    {
        let name = text::lossless(name.as_bytes());
        names.remove(&name);
        ignored.push(name);
    }
}

/// The error names the first path that differs.
pub(super) fn check(
    dependencies: &[Dependency],
    changed: &[SubjectPath],
    own_places: &[PathBuf],
) -> Result<(), Refusal> {
    let difference = |dependency: &Dependency| {
        let mut dependency = dependency.clone();
        ignore_in_listing(&mut dependency, own_places.iter().map(PathBuf::as_path));
        dependency.difference()
    };
    let Some((path, how)) = dependencies.par_iter().find_map_first(difference) else {
        return Ok(());
    };
    let is_its_own_doing = changed.iter().any(|changed| as_path(changed) == path);
    let advice = if is_its_own_doing {
        ", by the earlier run's own doing"
    } else {
        ""
    };
    let shown = std::env::current_dir()
        .ok()
        .and_then(|folder| Some(Path::new(".").join(path.strip_prefix(folder).ok()?)));
    Err(format!("{} {how}{advice}", shown.unwrap_or(path).display()))
}
