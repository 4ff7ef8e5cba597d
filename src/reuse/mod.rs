//! Giving an earlier run's results in place of a new run, when nothing that it depended on has
//! changed. `docs/reuse.md` has the user's view.
//!
//! A [`key`] finds the [`entry`] in the cache. Its [`dependencies`] must hold, and then its
//! [`outputs`] are [restored](restore).

mod dependencies;
mod entry;
mod key;
mod outputs;
mod restore;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use self::dependencies::Exemptions;
#[cfg(any(test, fuzzing))]
pub(crate) use self::entry::Entry as StoredRun;
use self::entry::{Blobs, Entry, Plan};
use self::key::Key;
use self::outputs::Output;
use crate::collect::launch::footprint::as_path;
use crate::collect::launch::{Request, Results, Stream, declared};
use crate::encoding::digest::Digest;
use crate::messages::error::Result;
use crate::store::{Cache, RunEntry};
use crate::verify::observation::{Content, Launch, Observation, REUSED, Reused, SubjectPath};

/// One launch's dealings with the cache.
pub(crate) struct Reuse<'a> {
    cache: &'a Cache,
    key: Key,
    /// The declared outputs, as they were typed.
    outputs: Vec<PathBuf>,
    /// Where distproof itself writes, by real paths.
    own_places: Vec<PathBuf>,
    began: Instant,
}

/// An earlier run whose outputs have been restored.
pub(crate) struct Hit {
    /// The original's, marked as reused.
    pub(crate) observation: Observation,
    pub(crate) streams: [Option<Stream>; 2],
}

/// Why a run is not reused or not kept, as a clause.
type Refusal = String;

/// The path with every link resolved but a last one. What does not exist yet stays as it is named.
fn real_place(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) => folder
            .canonicalize()
            .unwrap_or_else(|_| real_place(folder))
            .join(name),
        None => path.canonicalize().unwrap_or(path),
    }
}

impl<'a> Reuse<'a> {
    pub(crate) fn new(
        cache: &'a Cache,
        request: &Request<'_>,
        own_places: &[&Path],
    ) -> Result<Self> {
        Ok(Self {
            began: Instant::now(),
            key: Key::of(request)?,
            outputs: request.outputs.to_vec(),
            own_places: own_places
                .iter()
                .copied()
                .chain([cache.folder()])
                .map(real_place)
                .collect(),
            cache,
        })
    }

    /// Restores the outputs of an earlier run, or says why the command has to be run.
    pub(crate) fn look_up(&self) -> Result<Hit, Refusal> {
        self.restore().inspect_err(|_| self.cache.count_run_miss())
    }

    fn restore(&self) -> Result<Hit, Refusal> {
        let key = self.key.digest();
        let Some(stored) = self.cache.run_entry(key, RunEntry::Run) else {
            let latest = self
                .cache
                .run_entry(self.key.of_command(), RunEntry::LatestKey);
            return Err(self
                .key
                .difference_from(latest.and_then(|latest| serde_json::from_slice(&latest).ok())));
        };
        let read = Entry::parse(&stored).and_then(|entry| {
            let observation = Observation::from_json(entry.blob(entry.plan.observation)?).ok()?;
            let launch = observation.launch.as_ref()?;
            let stream = |content: Option<Content>| {
                let (content, bytes) = (content?, Some(entry.blob(content?.sha256)?.to_vec()));
                Some(Some(Stream { content, bytes }))
            };
            let streams = [stream(launch.stdout)?, stream(launch.stderr)?];
            Some((entry, observation, streams))
        });
        let Some((entry, mut observation, streams)) = read else {
            self.cache.drop_run(key);
            return Err("the earlier run's entry was damaged".to_owned());
        };
        let Plan {
            outputs,
            dependencies,
            changed,
            ..
        } = &entry.plan;
        let places = Vec::from_iter(self.outputs.iter().map(|path| real_place(path)));
        if !places
            .iter()
            .eq(outputs.iter().map(|output| as_path(&output.place)))
        {
            return Err("a declared output lies in another place now".to_owned());
        }
        dependencies::check(dependencies, changed, &self.own_places)?;
        let declared = observation.launch.iter().flat_map(|launch| &launch.outputs);
        for ((output, place), declared) in outputs.iter().zip(&places).zip(declared) {
            let now = || declared::hash(place).map(|now| now.map(|now| now.content));
            output.check_what_lies_there(&self.own_places, || {
                now().is_ok_and(|now| now == declared.before)
            })?;
        }
        restore::all(outputs, |digest| entry.blob(digest))
            .map_err(|error| format!("the outputs could not be restored: {error}"))?;

        let now = Timestamp::now();
        (observation.started_at, observation.ended_at) = (now, now);
        observation.requires.push(REUSED.to_owned());
        if let Some(launch) = &mut observation.launch {
            launch.reused = Some(Reused {
                observation: entry.plan.observation,
                at: now,
            });
            let took = Duration::try_from(launch.ended_at.duration_since(launch.started_at));
            self.cache.count_reuse(
                key,
                took.unwrap_or_default()
                    .saturating_sub(self.began.elapsed()),
            );
        }
        Ok(Hit {
            observation,
            streams,
        })
    }

    /// A hit deletes nothing. Among the outputs, a file that is back makes a miss.
    fn check_removals(&self, removed: &[SubjectPath]) -> Result<(), Refusal> {
        let outputs = Vec::from_iter(self.outputs.iter().map(|path| real_place(path)));
        let is_undeclared = |path: &&Path| !outputs.iter().any(|output| path.starts_with(output));
        match removed.iter().map(as_path).find(is_undeclared) {
            Some(path) => Err(format!(
                "it removed {}, which a hit would leave",
                path.display()
            )),
            None => Ok(()),
        }
    }

    /// Keeps a run that succeeded and passed. `observation` is the JSON that has `launch` in it.
    pub(crate) fn keep(
        &self,
        launch: &Launch,
        observation: &[u8],
        results: Results,
    ) -> Result<(), Refusal> {
        let Results { streams, footprint } = results;
        if let Some(obstacle) = footprint.obstacle {
            return Err(obstacle);
        }
        if !self.key.has_inputs_of(launch) {
            return Err("an input changed just as it began".to_owned());
        }
        let mut blobs = Blobs::with_room(self.cache.largest_entry());
        let observation: Digest = blobs.add(observation.to_vec())?;
        for stream in streams {
            let stream = stream.ok_or("its output was not read to the end")?;
            blobs.add(stream.bytes.ok_or_else(Blobs::too_large)?)?;
        }
        self.check_removals(&footprint.removed)?;
        let [changed, looked_at_first] = [&footprint.changed, &footprint.looked_at_first]
            .map(|paths| paths.iter().map(as_path).collect());
        let (mut outputs, mut dependencies) = (Vec::new(), Vec::new());
        for (path, declared) in self.outputs.iter().zip(&launch.outputs) {
            let place = real_place(path);
            outputs.push(Output::read(
                &place,
                [&changed, &looked_at_first],
                &self.own_places,
                (&mut blobs, &mut dependencies),
            )?);
            if declared::hash(path)
                .ok()
                .map(|now| now.map(|now| now.content))
                != Some(declared.after)
            {
                return Err(format!(
                    "the output {} changed after its end",
                    declared.path
                ));
            }
        }
        let exemptions = Exemptions {
            outputs: outputs
                .iter()
                .map(|output| as_path(&output.place))
                .collect(),
            own_places: &self.own_places,
            changed: &changed,
        };
        dependencies.extend(
            footprint
                .dependencies
                .into_iter()
                .filter_map(|dependency| exemptions.apply(dependency)),
        );
        let plan = Plan {
            observation,
            dependencies,
            outputs,
            changed: footprint.changed,
        };
        self.cache
            .keep_run_entry(self.key.digest(), RunEntry::Run, &blobs.into_entry(&plan)?);
        let latest = serde_json::to_vec(&self.key).unwrap_or_default();
        self.cache
            .keep_run_entry(self.key.of_command(), RunEntry::LatestKey, &latest);
        Ok(())
    }
}
