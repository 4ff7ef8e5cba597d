//! The collector's side of a launch: it starts the supervisor, and makes the launch record.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rustix::io::FdFlags;

use super::protocol::{Instructions, Message, Report, send};
use super::user::User;
use super::{declared, signals, supervisor};
use crate::collect::Watch;
use crate::collect::rootfs::RootFs;
use crate::encoding::digest::Digest;
use crate::messages::error::{During, Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text;
use crate::resources::limits;
use crate::verify::observation::{
    Account, Capture, Content, Declared, IMPORTS, Launch, Observation,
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
}

pub(in crate::collect) fn observe(
    request: &Request<'_>,
    progress: &dyn Progress,
) -> Result<Observation> {
    limits::LIST.check(recorded_words(request).len())?;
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
    let before = |paths: &[PathBuf]| {
        paths
            .iter()
            .map(|path| declared::content(path))
            .collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) = (before(request.inputs)?, before(request.outputs)?);
    if let Some((path, _)) = request
        .inputs
        .iter()
        .zip(&inputs)
        .find(|(_, content)| content.is_none())
    {
        return Err(Error::new(
            format!("the input {} does not exist", path.display()),
            "Check the path. Declare what the command is to make with --output.",
        ));
    }

    let instructions = Instructions {
        command: request.command.to_vec(),
        capture: request.capture,
        watch: request.watch,
        user,
        sysroot: request.sysroot.map(|path| path.as_os_str().to_owned()),
    };
    let report = run_supervisor(&instructions, request.keep_stdout, progress)?;
    let (mut observation, status) = (report.observation, ExitStatus::from_raw(report.wait_status));
    let mut after = |paths: &[PathBuf], contents: Vec<Option<Content>>| {
        let declare = |(path, before): (&PathBuf, Option<Content>)| Declared {
            path: text::lossless(path.as_os_str().as_bytes()),
            before,
            after: declared::content(path).unwrap_or_else(|error| {
                observation.losses.push(error.to_string());
                None
            }),
        };
        paths.iter().zip(contents).map(declare).collect::<Vec<_>>()
    };
    let (inputs, outputs) = (
        after(request.inputs, inputs),
        after(request.outputs, outputs),
    );
    let arguments: Vec<u8> = request
        .command
        .iter()
        .flat_map(|word| word.as_bytes().iter().copied().chain([0]))
        .collect();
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
        command: recorded_words(request),
        arguments_sha256: Digest::of(&arguments),
        exit_code: status.code(),
        signal: status.signal(),
        survivors: report.survivors,
        inputs,
        outputs,
        no_new_privileges: report.no_new_privileges,
        tried_tracing: report.tried_tracing,
        unlisted_processes: report.unlisted_processes,
    });
    Ok(observation)
}

/// Arguments often hold secrets, so they are left out unless they are asked for.
fn recorded_words(request: &Request<'_>) -> Vec<String> {
    let count = if request.keep_arguments {
        usize::MAX
    } else {
        1
    };
    let words = request.command.iter().take(count);
    words.map(|word| text::lossless(word.as_bytes())).collect()
}

/// Starts the supervisor, and listens to it until the command has ended.
fn run_supervisor(
    instructions: &Instructions,
    keep_stdout: bool,
    progress: &dyn Progress,
) -> Result<Report> {
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut supervisor = Command::new("/proc/self/exe");
        supervisor
            .arg0(env!("CARGO_PKG_NAME"))
            .arg(supervisor::ARGUMENT)
            .arg(theirs.as_raw_fd().to_string());
        if keep_stdout {
            supervisor.stdout(io::stderr().as_fd().try_clone_to_owned()?);
        }
        let supervisor = supervisor.spawn()?;
        send(&ours, instructions)?;
        Ok::<_, io::Error>((ours, supervisor))
    };
    let (channel, mut supervisor) = start().map_err(|error| {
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
                return Ok(*report);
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
