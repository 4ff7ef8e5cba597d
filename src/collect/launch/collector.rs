//! The collector's side of a launch: it starts the supervisor, and makes the launch record.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rustix::io::FdFlags;

use super::declared::{self, Hashed};
use super::footprint::Recorded;
use super::protocol::{Instructions, Message, Report, send};
use super::streams::{Stream, Tap};
use super::user::User;
use super::{scratch, signals, supervisor, written};
use crate::collect::rootfs::RootFs;
use crate::collect::{Footprint, Watch};
use crate::encoding::digest::Digest;
use crate::encoding::hasher::Sha256;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::{
    Account, Capture, Content, Declared, IMPORTS, Launch, Observation, Variables,
};

/// What to launch, and how.
pub(crate) struct Request<'a> {
    pub(crate) command: &'a [OsString],
    /// Whether the words after the first are recorded in clear.
    pub(crate) keep_arguments: bool,
    pub(crate) capture: Capture,
    pub(crate) watch: Watch,
    pub(crate) user: Option<&'a str>,
    pub(crate) sysroot: Option<&'a Path>,
    pub(crate) inputs: &'a [PathBuf],
    pub(crate) outputs: &'a [PathBuf],
    /// Standard output is for a program to read, so the command gets standard error in its place.
    pub(crate) keep_stdout: bool,
    /// The names of the environment variables that the run is said to depend on.
    pub(crate) variables: &'a [String],
    /// If it is set, standard output and standard error are hashed, and this many bytes of each kept.
    pub(crate) most_of_a_stream: Option<u64>,
}

/// What a launch gives beside its observation.
#[derive(Default)]
pub(crate) struct Results {
    /// Standard output and standard error, if they were hashed.
    pub(crate) streams: [Option<Stream>; 2],
    pub(crate) footprint: Recorded,
}

impl Request<'_> {
    pub(crate) fn arguments_sha256(&self) -> Digest {
        let hash = |hash: Sha256, word: &OsString| hash.and(word.as_bytes()).and([0]);
        self.command.iter().fold(Sha256::new(), hash).finish()
    }

    /// Arguments often hold secrets, so they are left out unless they are asked for.
    pub(crate) fn recorded_words(&self) -> Vec<String> {
        let count = if self.keep_arguments { usize::MAX } else { 1 };
        let words = self.command.iter().take(count);
        words.map(|word| text::lossless(word.as_bytes())).collect()
    }

    fn recorded_variables(&self) -> Option<Variables> {
        let names = Vec::from_iter(BTreeSet::from_iter(self.variables.iter().cloned()));
        let hash = |hash: Sha256, name: &String| match std::env::var_os(name) {
            Some(value) => hash.and(name).and("=").and(value.as_bytes()).and([0]),
            None => hash.and(name).and([0]),
        };
        let sha256 = names.iter().fold(Sha256::new(), hash).finish();
        (!names.is_empty()).then_some(Variables { names, sha256 })
    }

    /// Hashes the declared inputs, each of which must exist.
    pub(crate) fn hash_inputs(&self) -> Result<Vec<Content>> {
        let hash = |path: &PathBuf| {
            let absent = || {
                Error::new(
                    format!("the input {} does not exist", path.display()),
                    "Check the path. Declare what the command is to make with --output.",
                )
            };
            Ok(declared::hash(path)?.ok_or_else(absent)?.content)
        };
        self.inputs.iter().map(hash).collect()
    }
}

pub(in crate::collect) fn observe(
    request: &Request<'_>,
    progress: &dyn Progress,
) -> Result<(Observation, Results)> {
    limits::LIST.check(request.recorded_words().len())?;
    let user = request.user.map(User::named).transpose()?;
    let uid = rustix::process::getuid().as_raw();
    let operator = Account {
        uid,
        name: RootFs::at(Path::new("/"))?.user_name(uid),
    };
    let account = user.as_ref().map(|user| Account {
        uid: user.uid,
        name: Some(user.name.clone()),
    });
    let folder = std::env::current_dir().during("find", "the working folder".as_ref())?;
    let inputs = request.hash_inputs()?;
    let outputs = request.outputs.iter().map(|path| declared::hash(path));
    let outputs_before = outputs.collect::<Result<Vec<_>>>()?;

    let scratch = scratch::make(request)?;
    let instructions = Instructions {
        scratch: scratch.clone().map(PathBuf::into_os_string),
        command: request.command.to_vec(),
        capture: request.capture,
        watch: request.watch,
        user,
        sysroot: request.sysroot.map(|path| path.as_os_str().to_owned()),
    };
    let ended = run_supervisor(&instructions, request, progress);
    if let Some(scratch) = &scratch {
        let is_clean =
            |(report, _): &(Report, _)| report.wait_status == 0 && report.survivors.is_empty();
        scratch::remove(scratch, ended.as_ref().is_ok_and(is_clean));
    }
    let (mut report, streams) = ended?;
    if let Some(scratch) = &scratch {
        report.footprint.leave_out(scratch);
    }
    let (mut observation, status) = (report.observation, ExitStatus::from_raw(report.wait_status));
    let [inputs_after, outputs_after] = [request.inputs, request.outputs].map(|paths| {
        let hash = |path: &PathBuf| {
            declared::hash(path).unwrap_or_else(|error| {
                observation.losses.push(error.to_string());
                None
            })
        };
        Vec::from_iter(paths.iter().map(hash))
    });
    let is_watched = request.watch.footprint != Footprint::Nothing;
    let written = (is_watched || !request.outputs.is_empty()).then(|| {
        written::list(&written::Sources {
            working_folder: &folder,
            seen: is_watched.then_some(&report.footprint.written),
            outputs_before: &outputs_before,
            outputs_after: &outputs_after,
            has_gaps: report.footprint.has_gaps,
            processes: &observation.processes,
        })
    });
    let content = |hashed: &Option<Hashed>| hashed.as_ref().map(|hashed| hashed.content);
    let declare =
        |((path, before), after): ((&PathBuf, Option<Content>), &Option<Hashed>)| Declared {
            path: text::lossless(path.as_os_str().as_bytes()),
            before,
            after: content(after),
        };
    let inputs = request
        .inputs
        .iter()
        .zip(inputs.into_iter().map(Some))
        .zip(&inputs_after);
    let outputs = request
        .outputs
        .iter()
        .zip(outputs_before.iter().map(content))
        .zip(&outputs_after);
    let [stdout, stderr] = streams
        .each_ref()
        .map(|stream| stream.as_ref().map(|stream| stream.content));
    observation
        .custody
        .iter_mut()
        .for_each(|custody| custody.shares_stdout = !request.keep_stdout);
    observation.requires.push("launch".to_owned());
    if observation.imports.is_some() {
        observation.requires.push(IMPORTS.to_owned());
    }
    observation.launch = Some(Launch {
        attempt_id: uuid::Uuid::new_v4().to_string(),
        capture: request.capture,
        user: account.unwrap_or_else(|| operator.clone()),
        operator,
        started_at: report.times[0],
        ended_at: report.times[1],
        working_folder: text::lossless(folder.as_os_str().as_bytes()),
        pid: report.pid,
        command: request.recorded_words(),
        arguments_sha256: request.arguments_sha256(),
        exit_code: status.code(),
        signal: status.signal(),
        survivors: report.survivors,
        inputs: inputs.map(declare).collect(),
        outputs: outputs.map(declare).collect(),
        no_new_privileges: report.no_new_privileges,
        tried_tracing: report.tried_tracing,
        unlisted_processes: report.unlisted_processes,
        variables: request.recorded_variables(),
        stdout,
        stderr,
        written,
        reused: None,
    });
    let footprint = report.footprint;
    Ok((observation, Results { streams, footprint }))
}

/// Starts the supervisor, and listens to it until the command has ended.
fn run_supervisor(
    instructions: &Instructions,
    request: &Request<'_>,
    progress: &dyn Progress,
) -> Result<(Report, [Option<Stream>; 2])> {
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut supervisor = Command::new("/proc/self/exe");
        supervisor
            .arg0(env!("CARGO_PKG_NAME"))
            .arg(supervisor::ARGUMENT)
            .arg(theirs.as_raw_fd().to_string());
        let (own_stdout, own_stderr) = (io::stdout(), io::stderr());
        let stdout = if request.keep_stdout {
            own_stderr.as_fd()
        } else {
            own_stdout.as_fd()
        };
        let mut taps = [None, None];
        if let Some(most_kept) = request.most_of_a_stream {
            let [(first, stdout), (second, stderr)] = [
                Tap::start(stdout, most_kept)?,
                Tap::start(own_stderr.as_fd(), most_kept)?,
            ];
            supervisor.stdout(stdout).stderr(stderr);
            taps = [Some(first), Some(second)];
        } else if request.keep_stdout {
            supervisor.stdout(stdout.try_clone_to_owned()?);
        }
        let supervisor = supervisor.spawn()?;
        send(&ours, instructions)?;
        Ok::<_, io::Error>((ours, supervisor, taps))
    };
    let (channel, mut supervisor, taps) = start().map_err(|error| {
        Error::new(
            format!("cannot start the watching process: {error}"),
            "Check that /proc is mounted.",
        )
    })?;
    let mut _forwarding = None;
    let mut lines = BufReader::new(channel).lines().map_while(io::Result::ok);
    loop {
        match lines
            .next()
            .and_then(|line| serde_json::from_str(&line).ok())
        {
            Some(Message::Started(pid)) => _forwarding = signals::Forwarding::to(pid),
            Some(Message::Notice(notice)) => progress.notice(&notice),
            Some(Message::Failed { cause, next_step }) => return Err(Error::new(cause, next_step)),
            Some(Message::Ended(report)) => {
                if report.survivors.is_empty() {
                    // It is about to exit, and where no init reaps orphans it would stay a zombie.
                    std::thread::spawn(move || supervisor.wait());
                }
                return Ok((*report, taps.map(|tap| tap?.finish())));
            }
            None => {
                return Err(Error::new(
                    "the watching process was killed, so what the command mapped and how it ended \
                     are lost",
                    "Run the command again, and keep it from killing processes named distproof.",
                ));
            }
        }
    }
}
