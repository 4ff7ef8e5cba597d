//! Launching a job with `--imports`, and reading its observation.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::run::compile;
use super::{Run, World, shell};

pub(crate) const CAPTURES: [&str; 2] = ["trace", "notify"];

/// A working folder with `opens.c` in it as `./opens`, and a way of watching.
pub(crate) struct Job {
    pub(crate) world: World,
    capture: &'static str,
}

impl Job {
    /// One for each capture. The script prepares the folder.
    pub(crate) fn each(script: &str) -> [Self; 2] {
        static PROGRAM: LazyLock<PathBuf> =
            LazyLock::new(|| compile("opens", include_str!("opens.c"), ""));
        CAPTURES.map(|capture| {
            let world = World::new();
            let copy = format!("cp '{}' opens", PROGRAM.display());
            shell(&world.path(""), &format!("{copy}\n{script}"));
            Self { world, capture }
        })
    }

    pub(crate) fn arguments(&self) -> String {
        let capture = self.capture;
        format!("observe -o seen.json --force --imports --capture {capture} --")
    }

    /// Runs a command of plain words, which must succeed with nothing lost.
    #[track_caller]
    pub(crate) fn run(&self, command: &str) -> Seen {
        self.observe(
            &mut self
                .world
                .command(&format!("{} {command}", self.arguments())),
        )
    }

    /// As [`Self::run`], for a command line of the shell's.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> Seen {
        let mut command = self.world.command(&self.arguments());
        self.observe(command.args(["/bin/sh", "-ec", script]))
    }

    #[track_caller]
    pub(crate) fn observe(&self, command: &mut Command) -> Seen {
        Run::of(command.env("PATH", "/usr/bin:/bin")).exits(0);
        let seen = self.seen();
        assert_eq!(seen.list("losses"), [Value::Null; 0], "{}", self.capture);
        seen
    }

    pub(crate) fn seen(&self) -> Seen {
        let folder = self.world.path("").canonicalize().unwrap();
        let json = fs::read(self.world.path("seen.json")).unwrap();
        Seen {
            json: serde_json::from_slice(&json).unwrap(),
            folder: format!("{}/", folder.display()),
            capture: self.capture,
        }
    }
}

/// An observation. Its methods name files from the job's folder on, and leave out all others.
pub(crate) struct Seen {
    pub(crate) json: Value,
    folder: String,
    pub(crate) capture: &'static str,
}

impl Seen {
    pub(crate) fn list(&self, key: &str) -> &[Value] {
        self.json[key].as_array().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn name<'a>(&self, path: &'a Value) -> Option<&'a str> {
        path.as_str()?.strip_prefix(&self.folder)
    }

    pub(crate) fn entries(&self, name: &str) -> Vec<&Value> {
        let files = self.list("files").iter();
        files
            .filter(|file| self.name(&file["path"]) == Some(name))
            .collect()
    }

    /// The only entry with this name.
    #[track_caller]
    pub(crate) fn file(&self, name: &str) -> &Value {
        let entries = self.entries(name);
        assert_eq!(entries.len(), 1, "{name}, {}: {entries:?}", self.capture);
        entries[0]
    }

    /// The sorted names of the files that pass a test, with spaces between them.
    pub(crate) fn names_where(&self, test: impl Fn(&Value) -> bool) -> String {
        let files = self.list("files").iter().filter(|file| test(file));
        let mut names: Vec<&str> = files.filter_map(|file| self.name(&file["path"])).collect();
        names.sort_unstable();
        names.join(" ")
    }

    #[track_caller]
    pub(crate) fn imports_code(&self, names: &str) -> &Self {
        let found = self.names_where(|file| file["imported"] == true && file["code"] == true);
        assert_eq!(found, names, "{}", self.capture);
        self
    }

    /// Each as "LINK -> TARGET".
    pub(crate) fn links(&self) -> Vec<String> {
        let arrow = |link: &Value| {
            let target = self.name(&link["target"]).or(link["target"].as_str())?;
            Some(format!("{} -> {target}", self.name(&link["path"])?))
        };
        let links = self.list("followed_links").iter();
        links.filter_map(arrow).collect()
    }

    pub(crate) fn steered(&self) -> String {
        self.json["imports"]["steered"].to_string()
    }
}
