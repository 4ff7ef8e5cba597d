//! The only way from bytes to an observation, and back: every id in the result is in range.

use super::Observation;
use crate::encoding::json;
use crate::messages::error::{Error, Result};
use crate::resources::limits;

/// The features named in `requires` that this release understands.
const FEATURES: &[&str] = &[
    "launch",
    "expected",
    super::ENTRIES,
    super::IMPORTS,
    super::REUSED,
    super::ENVIRONMENTS,
];

impl Observation {
    pub(crate) fn from_json(bytes: &[u8]) -> Result<Self> {
        let mut observation: Self = json::read(bytes, "observation", FEATURES)?;
        // Nothing in the document refers to an entry, so their ids only have to differ from the
        // files'.
        let entries = observation.entries.iter_mut();
        let entries = entries.chain(&mut observation.followed_links);
        for (entry, id) in entries.zip(observation.files.len()..) {
            entry.id = id;
        }
        observation.check_ids().map_err(|cause| {
            Error::new(
                format!("not a valid observation: {cause}"),
                "The file is damaged; get it again from whoever made it.",
            )
        })?;
        Ok(observation)
    }

    /// Refuses to write what no reader would accept.
    pub(crate) fn to_json(&self) -> Result<Vec<u8>> {
        for files in [&self.files, &self.entries, &self.followed_links] {
            limits::FILES.check(files.len())?;
        }
        limits::LIST.check(
            self.processes
                .len()
                .max(self.packages.len())
                .max(self.losses.len()),
        )?;
        let bytes = json::write(self)?;
        limits::OBSERVATION.check(bytes.len())?;
        json::check_shape(&bytes)?;
        Ok(bytes)
    }

    fn check_ids(&self) -> Result<(), String> {
        numbered("root", self.roots.iter().map(|root| root.id))?;
        numbered("package", self.packages.iter().map(|package| package.id))?;
        let files = || {
            self.files
                .iter()
                .chain(&self.entries)
                .chain(&self.followed_links)
        };
        numbered("file", files().map(|file| file.id))?;
        let roots = self.packages.iter().map(|package| package.root);
        let roots = roots.chain(files().map(|file| file.root));
        known(
            "root",
            roots.chain(self.processes.iter().map(|process| process.root)),
            self.roots.len(),
        )?;
        if let Some(image) = &self.image {
            let layers = files().filter_map(|file| file.layer);
            known("layer", layers, image.layers.len())?;
        }
        let claims = files().flat_map(|file| &file.claims);
        known(
            "package",
            claims.map(|claim| claim.package),
            self.packages.len(),
        )?;
        let mappings = self.processes.iter().flat_map(|process| &process.mappings);
        known(
            "file",
            mappings.map(|mapping| mapping.file),
            self.files.len(),
        )
    }
}

fn numbered(what: &str, ids: impl Iterator<Item = usize>) -> Result<(), String> {
    match ids.enumerate().find(|(position, id)| position != id) {
        Some((position, id)) => Err(format!("the {what} at position {position} has the id {id}")),
        None => Ok(()),
    }
}

fn known(what: &str, mut ids: impl Iterator<Item = usize>, count: usize) -> Result<(), String> {
    match ids.find(|id| *id >= count) {
        Some(id) => Err(format!("it refers to {what} {id}, which it does not list")),
        None => Ok(()),
    }
}
