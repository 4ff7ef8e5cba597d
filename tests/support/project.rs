//! A working folder in which shell scripts run under a policy that lets them pass.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Run, World, sha256, shell, write};

pub(crate) struct Project {
    pub(crate) world: World,
}

impl Project {
    /// The policy pins the shell, since a pass needs one approved file, and excuses all else.
    pub(crate) fn new() -> Self {
        let world = World::with(&[]);
        let shell = fs::canonicalize("/bin/sh").unwrap();
        let (sha256, path) = (sha256(fs::read(&shell).unwrap()), shell.display());
        let pin =
            format!("[[pin]]\nsha256 = \"{sha256}\"\npath = \"{path}\"\nreason = \"the shell\"");
        world.policy(
            "",
            &format!("{pin}\n[[excuse]]\npath = \"/**\"\nwhen = [\"*\"]\nreason = \"a test\""),
        );
        fs::create_dir(world.path("project")).unwrap();
        Self { world }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.world.path("project").join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        write(self.path(name), text);
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Unwatched. git has a name and an address.
    pub(crate) fn shell(&self, script: &str) -> String {
        let git = "git() { command git -c user.name=test -c user.email=test@example.org \"$@\"; }";
        shell(&self.path(""), &format!("{git}\n{script}"))
            .trim_end()
            .to_owned()
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.world.command(arguments);
        command
            .current_dir(self.path(""))
            .env("PATH", "/usr/bin:/bin");
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// The script also adds a line to `../count`, by which [`Self::runs`] tells that it really ran.
    pub(crate) fn launch(&self, flags: &str, script: &str) -> Command {
        let mut command = self.command(&format!(
            "check --offline --policy ../policy.toml {flags} -- /bin/sh -ec"
        ));
        command.arg(format!("echo >>../count; {script}"));
        command
    }

    pub(crate) fn check(&self, flags: &str, script: &str) -> Run {
        Run::of(&mut self.launch(flags, script))
    }

    pub(crate) fn runs(&self) -> usize {
        fs::read(self.world.path("count")).map_or(0, |count| count.len())
    }
}
