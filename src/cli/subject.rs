//! The arguments that say what to observe.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::terminal::Terminal;
use crate::collect::image::{self, OpenImage, Platform, Pulling};
use crate::collect::{Footprint, Watch};
use crate::encoding::digest::Digest;
use crate::ledger::KeptOutput;
use crate::messages::error::{Error, Result};
use crate::messages::text;
use crate::store::Cache;
use crate::verify::observation::{Capture, Expected, Launch, Observation};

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
    /// An environment variable that the command depends on; only a digest is recorded (repeatable)
    #[arg(long = "env", value_name = "NAME", value_parser = variable_name)]
    variables: Vec<String>,
    /// Hash standard output and error, and list the files that it writes; with --ledger, also keep
    /// those two and the declared outputs there
    #[arg(long)]
    keep_outputs: bool,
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

/// What the command that observes wants, beyond what the subject's own flags say.
pub(super) struct Occasion<'a, 'cache> {
    /// The files that will hold the result.
    pub(super) written: &'a [&'a Path],
    pub(super) command_output: CommandOutput,
    /// It is watched if this subject allows it.
    pub(super) watch: Watch,
    pub(super) pulling: Pulling,
    pub(super) is_for_a_ledger: bool,
    /// The cache from which a run may be reused.
    pub(super) reuse: Option<&'cache Cache>,
}

/// Puts a run into the cache, given its launch and its observation's bytes, or says why not.
pub(super) type Keeper<'cache> = Box<dyn FnOnce(&Launch, &[u8]) -> Result<(), String> + 'cache>;

/// What is left to do with a launch once there is a verdict on it.
#[derive(Default)]
pub(super) struct Aftermath<'cache> {
    /// For the ledger.
    pub(super) outputs: Vec<KeptOutput>,
    /// Present if the run could be reused later.
    pub(super) keeper: Option<Keeper<'cache>>,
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
        let is_reused = self
            .observation
            .launch
            .as_ref()
            .is_some_and(|launch| launch.reused.is_some());
        match &self.image {
            // The original has its own.
            _ if is_reused => {}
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

fn variable_name(name: &str) -> Result<String, &'static str> {
    let name = name.trim();
    let is_a_name = !name.is_empty() && !name.contains('=');
    is_a_name
        .then(|| name.to_owned())
        .ok_or("give only the variable's name, such as CFLAGS")
}

fn capture(name: &str) -> Result<Capture, String> {
    let mut all = [Capture::Trace, Capture::Notify, Capture::Snapshot].into_iter();
    all.find(|capture| capture.name().eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| "choose trace, notify or snapshot".to_owned())
}

impl Subject {
    pub(super) fn observe<'cache>(
        &self,
        occasion: &Occasion<'_, 'cache>,
        terminal: &Terminal,
    ) -> Result<(Observed, Aftermath<'cache>)> {
        let (watch, pulling) = (self.watch(occasion)?, occasion.pulling);
        let labels = with_distinct_keys(&self.label, "--label")?;
        self.refuse_an_image_as_root()?;
        let ((mut observation, aftermath), image) = match &self.image {
            Some(reference) => {
                let request = image::Request {
                    reference,
                    platform: self.platform.as_ref(),
                    pulling,
                };
                let (observation, image) = image::observe(&request, watch, terminal)?;
                ((observation, Aftermath::default()), Some(image))
            }
            None => (self.collect(occasion, watch, terminal)?, None),
        };
        observation.labels = labels;
        Ok((Observed { observation, image }, aftermath))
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

    /// Why this subject's run cannot be reused, if it cannot.
    pub(super) fn obstacle_to_reuse(&self) -> Option<&'static str> {
        if self.launching.capture == Some(Capture::Snapshot) {
            Some("--capture snapshot does not see what a run depends on")
        } else if self.launching.user.is_some() {
            Some("with --user, root would restore files into folders that another user controls")
        } else {
            None
        }
    }

    fn footprint(&self, occasion: &Occasion<'_, '_>) -> Footprint {
        // Under `notify` a signal can make a stopped call fail, so no further call stops unasked.
        let is_traced = self.launching.capture.unwrap_or_default() == Capture::Trace;
        if occasion.reuse.is_some() {
            Footprint::Whole
        } else if self.launching.keep_outputs || (occasion.is_for_a_ledger && is_traced) {
            Footprint::Written
        } else {
            Footprint::Nothing
        }
    }

    fn watch(&self, occasion: &Occasion<'_, '_>) -> Result<Watch> {
        let (asked, footprint) = (occasion.watch, self.footprint(occasion));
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
                let writes = imports || asked.writes || footprint == Footprint::Whole;
                Ok(Watch {
                    imports,
                    writes,
                    footprint,
                })
            }
        }
    }

    #[cfg(target_os = "linux")]
    fn collect<'cache>(
        &self,
        occasion: &Occasion<'_, 'cache>,
        watch: Watch,
        terminal: &Terminal,
    ) -> Result<(Observation, Aftermath<'cache>)> {
        use crate::collect;
        let (sysroot, launching) = (self.sysroot.as_deref(), &self.launching);
        let alone = |observation: Observation| (observation, Aftermath::default());
        let (mut observation, aftermath) = match &self.root {
            Some(root) => collect::root(root, watch, terminal).map(alone),
            None if self.all => collect::host(terminal).map(alone),
            None if self.command.is_empty() => {
                collect::processes(&self.pid, sysroot, terminal).map(alone)
            }
            None => {
                let for_a_ledger = launching
                    .keep_outputs
                    .then_some(crate::resources::limits::KEPT_OUTPUT.most);
                let request = collect::launch::Request {
                    command: &self.command,
                    keep_arguments: launching.keep_arguments,
                    capture: launching.capture.unwrap_or_default(),
                    watch,
                    user: launching.user.as_deref(),
                    sysroot,
                    inputs: &launching.inputs,
                    outputs: &launching.outputs,
                    keep_stdout: occasion.command_output == CommandOutput::Stderr,
                    variables: &launching.variables,
                    most_of_a_stream: for_a_ledger.max(occasion.reuse.map(Cache::largest_entry)),
                };
                let launcher = super::launching::Launcher {
                    request,
                    cache: occasion.reuse,
                    written: occasion.written,
                    keeps_outputs: launching.keep_outputs && occasion.is_for_a_ledger,
                    terminal,
                };
                launcher.launch()
            }
        }?;
        collect::custody::record(&mut observation, occasion.written);
        collect::expectation::record(&mut observation, self.expecting.expected());
        Ok((observation, aftermath))
    }

    #[cfg(not(target_os = "linux"))]
    fn collect<'cache>(
        &self,
        _: &Occasion<'_, 'cache>,
        _: Watch,
        _: &Terminal,
    ) -> Result<(Observation, Aftermath<'cache>)> {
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
