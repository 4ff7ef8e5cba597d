//! What the collector and the supervisor tell each other, as one line of JSON each time.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::footprint::Recorded;
use super::user::User;
use crate::collect::Watch;
use crate::verify::observation::{Capture, Observation};

/// From the collector to the supervisor.
#[derive(Serialize, Deserialize)]
pub(super) struct Instructions {
    pub(super) command: Vec<OsString>,
    pub(super) capture: Capture,
    pub(super) watch: Watch,
    pub(super) user: Option<User>,
    pub(super) sysroot: Option<OsString>,
    /// An empty folder that is to be the command's `TMPDIR`.
    pub(super) scratch: Option<OsString>,
}

/// From the supervisor to the collector.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Started(u32),
    Notice(String),
    Failed { cause: String, next_step: String },
    Ended(Box<Report>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) observation: Observation,
    pub(super) footprint: Recorded,
    pub(super) pid: u32,
    pub(super) times: [Timestamp; 2],
    pub(super) wait_status: i32,
    pub(super) survivors: Vec<u32>,
    pub(super) no_new_privileges: bool,
    pub(super) tried_tracing: bool,
    pub(super) unlisted_processes: u64,
}

pub(super) fn send(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    channel.write_all(&[serde_json::to_vec(message)?, vec![b'\n']].concat())
}
