//! What a report says of the policy's locks.

use crate::family;
use crate::messages::text::counted;
use crate::verify::verdict::{Chain, Lock, Status, Verdict};

/// Whether a chain begins at a signature. The others begin at a lock, or lack their lock.
pub(in crate::report) fn is_signed(chain: &Chain) -> bool {
    chain.lock.is_none()
        && family::named(&chain.family).is_none_or(|family| family.environments().is_none())
}

/// Whether that signature is a publisher's, and not a builder's.
pub(in crate::report) fn has_signed_text(chain: &Chain) -> bool {
    is_signed(chain) && chain.attestation.is_none()
}

/// For each lock, a line such as "uv.lock approves 412 files: reviewed in pull requests".
pub(in crate::report) fn describe(verdict: &Verdict) -> Vec<String> {
    let mut counts = vec![0_usize; verdict.locks.len()];
    for file in verdict
        .files
        .iter()
        .filter(|file| file.status == Status::Locked)
    {
        if let Some(count) = file.lock.and_then(|lock| counts.get_mut(lock)) {
            *count += 1;
        }
    }
    let line = |(lock, count): (&Lock, usize)| {
        let reason = lock.reason.as_ref().map(|reason| format!(": {reason}"));
        format!(
            "{} approves {}{}",
            lock.file,
            counted(count, "file"),
            reason.unwrap_or_default()
        )
    };
    verdict.locks.iter().zip(counts).map(line).collect()
}
