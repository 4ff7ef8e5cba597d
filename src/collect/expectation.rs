//! Recording what a launcher says of the process that it started, for a replay to check.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::verify::observation::{Expected, Observation, RootKind};

/// The feature in `requires`. A reader that ignored the expectation could pass the wrong process.
const FEATURE: &str = "expected";

/// Does nothing if nothing is expected.
pub(crate) fn record(observation: &mut Observation, mut expected: Expected) {
    if expected == Expected::default() {
        return;
    }
    // A launcher knows the name that it ran, while the kernel reports the file that this name led
    // to. A container's links cannot be followed from here.
    let is_on_host = observation
        .roots
        .iter()
        .all(|root| root.kind != RootKind::Container);
    if is_on_host
        && let Some(executable) = &mut expected.executable
        && let Ok(resolved) = std::fs::canonicalize(OsStr::from_bytes(&executable.0))
    {
        *executable = resolved.as_os_str().as_bytes().into();
    }
    observation.expected = Some(expected);
    observation.requires.push(FEATURE.to_owned());
}
