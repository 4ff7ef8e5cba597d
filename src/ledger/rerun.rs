//! Comparing a run with earlier ones that should have given the same outputs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Kind;
use super::facts::RunFacts;
use super::index::{Index, Term};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::messages::text;
use crate::verify::verdict::Launch;

/// Only this many of the latest runs with the same key are compared.
const MOST_COMPARED: usize = 50;

/// An earlier run with the same key, whose outputs differ.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Divergence {
    run: String,
    outputs: Vec<String>,
}

/// Of the arguments, the working folder, the declared inputs and the named variables.
pub(super) fn key_of(launch: &Launch) -> Digest {
    let inputs = launch
        .inputs
        .iter()
        .map(|input| (&input.path, input.before.map(|content| content.sha256)));
    let parts = (
        launch.arguments_sha256,
        &launch.working_folder,
        BTreeMap::from_iter(inputs),
        &launch.variables,
    );
    Digest::of(&serde_json::to_vec(&parts).unwrap_or_default())
}

fn outputs_of(launch: &Launch) -> BTreeMap<String, Option<Digest>> {
    let declared = launch.outputs.iter().map(|output| {
        (
            output.path.clone(),
            output.after.map(|content| content.sha256),
        )
    });
    let streams = launch
        .streams()
        .map(|(name, stream)| (format!("its {name}"), Some(stream.sha256)));
    declared.chain(streams).collect()
}

impl Divergence {
    pub(super) fn find(launch: &Launch, index: &mut Index<'_>) -> Result<Option<Self>> {
        let own = outputs_of(launch);
        if own.is_empty() {
            return Ok(None);
        }
        let earlier = index.latest_of(&Term::Key(key_of(launch)), MOST_COMPARED)?;
        Ok(earlier.into_iter().find_map(|record| {
            let theirs = outputs_of(&record.facts::<RunFacts>(Kind::Run)?.launch?);
            let differing = own
                .iter()
                .filter(|(name, sha256)| theirs.get(*name).is_some_and(|other| other != *sha256));
            let outputs = Vec::from_iter(differing.map(|(name, _)| name.clone()));
            (!outputs.is_empty()).then_some(Self {
                run: record.id,
                outputs,
            })
        }))
    }

    pub(super) fn sentence(&self, run: &str) -> String {
        format!(
            "the run {run} has the same arguments, folder, inputs and variables as the run {}, and differs in {}",
            self.run,
            text::some_of(&self.outputs, 5)
        )
    }
}
