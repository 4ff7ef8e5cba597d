//! Launching a command for `check` or `observe`: from the cache if that is asked for and possible,
//! and with the outputs that a ledger is to keep.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::subject::{Aftermath, Keeper};
use super::terminal::Terminal;
use crate::collect;
use crate::collect::launch::{Request, Stream, declared};
use crate::encoding::digest::Digest;
use crate::ledger::KeptOutput;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text::{self, counted};
use crate::resources::{disk, limits};
use crate::reuse::{Hit, Reuse};
use crate::store::{Cache, Store};
use crate::verify::observation::{Launch, Observation};

pub(super) struct Launcher<'a, 'cache> {
    pub(super) request: Request<'a>,
    /// Present under `--reuse`.
    pub(super) cache: Option<&'cache Cache>,
    /// The files that will hold the result.
    pub(super) written: &'a [&'a Path],
    pub(super) keeps_outputs: bool,
    pub(super) terminal: &'a Terminal,
}

impl<'cache> Launcher<'_, 'cache> {
    pub(super) fn launch(&self) -> Result<(Observation, Aftermath<'cache>)> {
        let store = Store::default_folder().ok();
        let own_places = Vec::from_iter(self.written.iter().copied().chain(store.as_deref()));
        let reuse = self
            .cache
            .map(|cache| Reuse::new(cache, &self.request, &own_places))
            .transpose()?;
        match reuse.as_ref().map(Reuse::look_up) {
            Some(Ok(hit)) => return self.present(hit),
            Some(Err(why)) => self.terminal.say(&format!("Not reused: {why}.")),
            None => {}
        }
        let (observation, results) = collect::command(&self.request, self.terminal)?;
        let outputs = self.outputs_to_keep(&observation, &results.streams);
        let keeper = reuse.map(|reuse| -> Keeper<'cache> {
            Box::new(move |launch, observation| reuse.keep(launch, observation, results))
        });
        Ok((observation, Aftermath { outputs, keeper }))
    }

    fn present(
        &self,
        Hit {
            mut observation,
            streams,
        }: Hit,
    ) -> Result<(Observation, Aftermath<'cache>)> {
        if let Some(launch) = &mut observation.launch {
            launch.command = self.request.recorded_words();
            self.terminal.say(&what_was_reused(launch));
        }
        observation
            .custody
            .iter_mut()
            .for_each(|custody| custody.shares_stdout = !self.request.keep_stdout);
        let [stdout, stderr] = streams.each_ref().map(|stream| {
            stream
                .as_ref()
                .and_then(|stream| stream.bytes.as_deref())
                .unwrap_or_default()
        });
        // As for all else on standard error, a failure to write is no error.
        if self.request.keep_stdout {
            let _ = std::io::stderr().write_all(stdout);
        } else {
            self.terminal.raw(stdout)?;
        }
        let _ = std::io::stderr().write_all(stderr);
        let outputs = self.outputs_to_keep(&observation, &streams);
        Ok((
            observation,
            Aftermath {
                outputs,
                keeper: None,
            },
        ))
    }

    /// Whatever does not fit keeps only its digest, and a notice says so.
    fn outputs_to_keep(
        &self,
        observation: &Observation,
        streams: &[Option<Stream>; 2],
    ) -> Vec<KeptOutput> {
        let Some(launch) = observation.launch.as_ref().filter(|_| self.keeps_outputs) else {
            return Vec::new();
        };
        let (mut kept, mut left_out, mut room) = (Vec::new(), Vec::new(), limits::KEPT_OUTPUT.most);
        let mut offer = |name: String, size: u64, read: &dyn Fn() -> Option<Vec<u8>>| {
            let fits = size <= room && limits::KEPT_FILES.check(kept.len() + 1).is_ok();
            match fits.then(read).flatten() {
                Some(bytes) => {
                    room = room.saturating_sub(size);
                    kept.push(KeptOutput { name, bytes });
                }
                None => left_out.push(name),
            }
        };
        for (name, stream) in ["stdout", "stderr"].into_iter().zip(streams) {
            let size = stream.as_ref().map_or(0, |stream| stream.content.size);
            offer(name.to_owned(), size, &|| stream.as_ref()?.bytes.clone());
        }
        for (name, path, sha256) in self.files_of_outputs(launch) {
            let size = path.metadata().map_or(0, |file| file.len());
            offer(name, size, &|| {
                disk::read(&path, limits::KEPT_OUTPUT)
                    .ok()
                    .filter(|bytes| Digest::of(bytes) == sha256)
            });
        }
        if !left_out.is_empty() {
            self.terminal.notice(&format!(
                "the ledger keeps {} MiB in {} files of a run, so it has only the digest of {}",
                limits::KEPT_OUTPUT.most >> 20,
                limits::KEPT_FILES.most,
                text::some_of(left_out, 3)
            ));
        }
        kept
    }

    /// Each with the name of its attachment. An output that has changed since the run is left out.
    fn files_of_outputs(&self, launch: &Launch) -> Vec<(String, PathBuf, Digest)> {
        let mut files = Vec::new();
        for (typed, declared) in self.request.outputs.iter().zip(&launch.outputs) {
            let hashed = declared::hash(typed)
                .ok()
                .flatten()
                .filter(|now| Some(now.content) == declared.after);
            let top = typed.canonicalize().unwrap_or_default();
            for (path, sha256) in hashed.into_iter().flat_map(|hashed| hashed.files) {
                let name: PathBuf = typed
                    .join(path.strip_prefix(&top).unwrap_or(&path))
                    .components()
                    .collect();
                files.push((
                    format!("output/{}", text::lossless(name.as_os_str().as_bytes())),
                    path,
                    sha256,
                ));
            }
        }
        files
    }
}

fn what_was_reused(launch: &Launch) -> String {
    let took = launch
        .ended_at
        .duration_since(launch.started_at)
        .as_secs_f64();
    let began = launch.started_at.strftime("%Y-%m-%d %H:%M:%S UTC");
    let mut line =
        format!("Reused the run of {began}, which took {took:.1} s; the command was not run.");
    let written = launch.written.iter().flat_map(|written| &written.files);
    let others = Vec::from_iter(written.filter(|file| !file.declared).map(|file| &file.path));
    if !others.is_empty() {
        line += &format!(
            " It also wrote {}, not restored: {}.",
            counted(others.len(), "file"),
            text::some_of(&others, 10)
        );
    }
    line
}
