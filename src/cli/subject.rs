//! The arguments that say what to observe.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::terminal::Terminal;
use crate::collect::Watch;
use crate::collect::image::{self, OpenImage, Platform, Pulling};
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::verify::observation::{Capture, Expected, Observation};

#[derive(clap::Args)]
#[command(next_help_heading = "Subject", group = clap::ArgGroup::new("what").required(true))]
pub(super) struct Subject {
    /// A command to run and watch, with all that it starts
    #[arg(value_name = "COMMAND", last = true, group = "what")]
    command: Vec<OsString>,
    /// A running process (repeatable)
    #[arg(long, value_name = "PID", group = "what")]
    pid: Vec<u32>,
    /// Every running process
    #[arg(long, group = "what")]
    all: bool,
    /// Every regular file of a root file system at rest
    #[arg(long, value_name = "DIR", group = "what")]
    root: Option<PathBuf>,
    /// Every regular file of a container image: the PATH or PATH:TAG of a layout or an archive, or
    /// docker://HOST/NAME:TAG in a registry
    #[arg(long, value_name = "IMAGE", group = "what")]
    image: Option<OsString>,
    /// Which image of several to take, such as linux/arm64; by default, that for this machine
    #[arg(long, value_name = "OS/ARCH", conflicts_with_all = ["command", "pid", "all", "root"])]
    platform: Option<Platform>,
    /// Files below DIR belong to the system installed there, though the process did not enter it
    #[arg(long, value_name = "DIR", conflicts_with_all = ["all", "root", "image"])]
    sysroot: Option<PathBuf>,
    /// Also cover the code that interpreters read, such as Python modules; with a command, --root
    /// or --image
    #[arg(long)]
    imports: bool,
    /// Something to say about the subject, kept apart from what was observed (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    launching: Launching,
    #[command(flatten)]
    expecting: Expecting,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With a command")]
#[group(conflicts_with_all = ["pid", "all", "root", "image"])]
struct Launching {
    /// How to watch: "trace" (the default); "notify" for debuggers and sanitizers; "snapshot"
    /// where both are refused
    #[arg(long, value_name = "METHOD", value_parser = capture)]
    capture: Option<Capture>,
    /// Record the command's arguments in clear; otherwise only its first word is
    #[arg(long)]
    keep_arguments: bool,
    /// As root: run the command as this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A file or folder that the command reads, hashed before and after the run (repeatable)
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<PathBuf>,
    /// A file or folder that the command makes, hashed before and after the run (repeatable)
    #[arg(long = "output", value_name = "PATH")]
    outputs: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --pid, the verdict fails unless the process has")]
#[group(conflicts_with_all = ["command", "all", "root", "image"])]
struct Expecting {
    /// This executable
    #[arg(long, value_name = "PATH")]
    expect_exe: Option<PathBuf>,
    /// This real user, by name or uid
    #[arg(long, value_name = "USER")]
    expect_user: Option<String>,
    /// This start time in clock ticks after boot: field 22 of /proc/PID/stat
    #[arg(long, value_name = "TICKS")]
    expect_start_time: Option<u64>,
    /// These arguments: what `sha256sum /proc/PID/cmdline` gives
    #[arg(long, value_name = "sha256:HEX")]
    expect_args_digest: Option<Digest>,
}

/// Where a launched command's standard output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommandOutput {
    Stdout,
    /// To standard error, because a program is going to read our own standard output.
    Stderr,
}

/// An observation, and what is needed to read its files once more.
pub(super) struct Observed {
    pub(super) observation: Observation,
    image: Option<OpenImage>,
}

impl Observed {
    /// Completes the observation: these files are compared with their package manager's checksums.
    pub(super) fn with_database_sums(
        mut self,
        files: impl IntoIterator<Item = usize>,
    ) -> Result<Observation> {
        match &self.image {
            Some(image) => image.compare_with_database(&mut self.observation, files)?,
            #[cfg(target_os = "linux")]
            None => crate::collect::compare_with_database(&mut self.observation, files),
            #[cfg(not(target_os = "linux"))]
            None => {}
        }
        Ok(self.observation)
    }
}

pub(super) fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("give a key and a value, such as ticket=1234")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// Refuses a key that comes twice, since one of its values would be lost.
pub(super) fn with_distinct_keys(
    pairs: &[(String, String)],
    flag: &str,
) -> Result<BTreeMap<String, String>> {
    let mut map = BTreeMap::new();
    for (key, value) in pairs {
        if map.insert(key.clone(), value.clone()).is_some() {
            return Err(Error::new(
                format!("{flag} {key} is given twice"),
                "Give each key once.",
            ));
        }
    }
    Ok(map)
}

fn capture(name: &str) -> Result<Capture, String> {
    let mut all = [Capture::Trace, Capture::Notify, Capture::Snapshot].into_iter();
    all.find(|capture| capture.name().eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| "choose trace, notify or snapshot".to_owned())
}

impl Subject {
    /// `written` are the files that will hold the result. What is `asked` for is watched if this
    /// subject allows it.
    pub(super) fn observe(
        &self,
        written: &[&Path],
        command_output: CommandOutput,
        asked: Watch,
        pulling: Pulling,
        terminal: &Terminal,
    ) -> Result<Observed> {
        let watch = self.watch(asked)?;
        let labels = with_distinct_keys(&self.label, "--label")?;
        self.refuse_an_image_as_root()?;
        let (mut observation, image) = match &self.image {
            Some(reference) => {
                let request = image::Request {
                    reference,
                    platform: self.platform.as_ref(),
                    pulling,
                };
                let (observation, image) = image::observe(&request, watch, terminal)?;
                (observation, Some(image))
            }
            None => (
                self.collect(written, command_output, watch, terminal)?,
                None,
            ),
        };
        observation.labels = labels;
        Ok(Observed { observation, image })
    }

    fn refuse_an_image_as_root(&self) -> Result<()> {
        let Some(root) = &self.root else {
            return Ok(());
        };
        let name = root.to_string_lossy();
        if !image::looks_like_an_image(root) && !name.starts_with("docker://") {
            return Ok(());
        }
        let name = text::shell_word(&text::without_credentials(&name));
        Err(Error::new(
            format!(
                "{name} is an image or a tar file, and --root takes the folder of a root file system"
            ),
            format!("Use --image {name}."),
        ))
    }

    fn watch(&self, asked: Watch) -> Result<Watch> {
        let obstacle = if self.all || !self.pid.is_empty() {
            Some((
                "--imports cannot tell what a running process has read before",
                "Launch the program with `--imports -- COMMAND`, or check its files with \
                 `--imports --root DIR`.",
            ))
        } else if self.launching.capture == Some(Capture::Snapshot) {
            Some((
                "--imports has to see each file being opened, and --capture snapshot does not",
                "Use --capture trace or notify.",
            ))
        } else {
            None
        };
        match obstacle {
            Some((cause, next_step)) if self.imports => Err(Error::new(cause, next_step)),
            Some(_) => Ok(Watch::default()),
            None => {
                let imports = self.imports || asked.imports;
                let writes = imports || asked.writes;
                Ok(Watch { imports, writes })
            }
        }
    }

    #[cfg(target_os = "linux")]
    fn collect(
        &self,
        written: &[&Path],
        command_output: CommandOutput,
        watch: Watch,
        terminal: &Terminal,
    ) -> Result<Observation> {
        use crate::collect;
        let (sysroot, launching) = (self.sysroot.as_deref(), &self.launching);
        let mut observation = match &self.root {
            Some(root) => collect::root(root, watch, terminal),
            None if self.all => collect::host(terminal),
            None if self.command.is_empty() => collect::processes(&self.pid, sysroot, terminal),
            None => {
                let request = collect::launch::Request {
                    command: &self.command,
                    keep_arguments: launching.keep_arguments,
                    capture: launching.capture.unwrap_or_default(),
                    watch,
                    user: launching.user.as_deref(),
                    sysroot,
                    inputs: &launching.inputs,
                    outputs: &launching.outputs,
                    keep_stdout: command_output == CommandOutput::Stderr,
                };
                collect::command(&request, terminal)
            }
        }?;
        collect::custody::record(&mut observation, written);
        collect::expectation::record(&mut observation, self.expecting.expected());
        Ok(observation)
    }

    #[cfg(not(target_os = "linux"))]
    fn collect(
        &self,
        _: &[&Path],
        _: CommandOutput,
        _: Watch,
        _: &Terminal,
    ) -> Result<Observation> {
        Err(Error::new(
            "processes and roots can only be observed on Linux",
            "Run this command on the subject's machine; --image, `retain` and `replay` work anywhere.",
        ))
    }
}

impl Expecting {
    fn expected(&self) -> Expected {
        let executable = self.expect_exe.as_ref();
        Expected {
            executable: executable.map(|path| path.as_os_str().as_encoded_bytes().into()),
            user: self.expect_user.as_ref().map(|user| user.trim().to_owned()),
            start_time: self.expect_start_time,
            arguments_sha256: self.expect_args_digest,
        }
    }
}
