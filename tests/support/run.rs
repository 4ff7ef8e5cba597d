//! Running the command, and the processes that it observes.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// A finished command. Each assertion shows all of its output when it fails.
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// `Null` unless standard output is one JSON value.
    pub(crate) json: Value,
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self {
            code: output.status.code(),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    fn require(&self, holds: bool, what: impl std::fmt::Display) -> &Self {
        assert!(
            holds,
            "expected {what}\nexit {:?}\n{:.6000}\n{:.3000}",
            self.code, self.stdout, self.stderr
        );
        self
    }

    /// Also holds a verdict's outcome against the status.
    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        let outcome = self.json["outcome"]
            .as_str()
            .filter(|_| self.json["ledger"].is_null());
        let fits = outcome.is_none_or(|outcome| {
            [(0, "pass"), (1, "fail"), (3, "incomplete"), (4, "pass")].contains(&(code, outcome))
        });
        self.require(self.code == Some(code) && fits, format_args!("exit {code}"))
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) -> &Self {
        self.require(
            self.stdout.contains(words) || self.stderr.contains(words),
            format_args!("the words {words:?}"),
        )
    }

    #[track_caller]
    pub(crate) fn finds(&self, code: &str) -> &Self {
        self.require(self.has_finding(code), format_args!("the finding {code}"))
    }

    pub(crate) fn has_finding(&self, code: &str) -> bool {
        self.json["findings"]
            .as_array()
            .is_some_and(|findings| findings.iter().any(|finding| finding["code"] == code))
    }

    /// Standard output, if it has one JSON value on each line.
    pub(crate) fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub(crate) fn files(&self) -> &[Value] {
        self.json["files"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The file whose path ends so.
    #[track_caller]
    pub(crate) fn file(&self, path: &str) -> &Value {
        let file = self
            .files()
            .iter()
            .find(|file| file["path"].as_str().unwrap().ends_with(path));
        self.require(file.is_some(), format_args!("the file {path}"));
        file.unwrap()
    }

    /// `state` is a status, or the reason of an unverified file.
    #[track_caller]
    pub(crate) fn has(&self, path: &str, state: &str) -> &Self {
        let file = self.file(path);
        let found = &file[if file["status"] == "unverified" {
            "reason"
        } else {
            "status"
        }];
        self.require(
            found == state,
            format_args!("{path} to be {state}, not {found}"),
        )
    }
}

/// Runs a script that must succeed, and gives its output.
#[track_caller]
pub(crate) fn shell(folder: &Path, script: &str) -> String {
    Run::of(
        Command::new("sh")
            .args(["-euc", script])
            .current_dir(folder),
    )
    .exits(0)
    .stdout
    .clone()
}

pub(super) fn compile(name: &str, source: &str, flags: &str) -> PathBuf {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    super::write(folder.path().join("source.c"), source);
    shell(
        folder.path(),
        &format!("cc -o {name} source.c {flags} && mv {name} .."),
    );
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A process that a test started. It ends with the test.
pub(crate) struct Subject(pub(crate) Child);

impl Subject {
    /// `subject.c`, compiled once.
    pub(crate) fn program() -> &'static Path {
        static PROGRAM: LazyLock<PathBuf> =
            LazyLock::new(|| compile("subject", include_str!("subject.c"), "-pthread -ldl"));
        &PROGRAM
    }

    /// Starts a command and waits for its first line.
    pub(crate) fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // While another test forks, a program that was just written can still be open for writing.
        let mut attempts = (0..200).map(|_| {
            command
                .spawn()
                .inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(10)))
        });
        let mut subject = Self(attempts.find_map(Result::ok).expect("the subject starts"));
        let mut line = String::new();
        BufReader::new(subject.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "ready\n");
        subject
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Waits until the main thread has exited.
    pub(crate) fn until_zombie(&self) {
        let is_zombie = || {
            std::fs::read_to_string(format!("/proc/{}/status", self.pid()))
                .unwrap()
                .contains("State:\tZ")
        };
        assert!((0..2000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            is_zombie()
        }));
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
