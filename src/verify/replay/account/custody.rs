//! Whether the subject was able to interfere with the evidence about it.

use crate::verify::observation::{self, Observation, Place};
use crate::verify::verdict::Custody;

const STICKY: u32 = 0o1000;

pub(in crate::verify::replay) fn judge(observation: &Observation) -> Option<Custody> {
    let (seen, collector_uid) = (observation.custody.as_ref()?, observation.collector.uid);
    let privileged = match collector_uid {
        _ if seen.subject_uids.contains(&0) => Some("it ran as root"),
        Some(uid) if seen.subject_uids.contains(&uid) => Some("it ran as the collector's own user"),
        _ if seen.subject_capable => Some("it held capabilities"),
        None => Some("the collector's user is not known"),
        _ if seen.subject_uids.is_empty() => Some("its user is not known"),
        Some(_) => None,
    };
    let weakest = |places: &[Place]| {
        privileged
            .map(str::to_owned)
            .or_else(|| way_in(places, seen))
    };
    let (report, collector) = (weakest(&seen.output), weakest(&seen.collector));
    let only_on_stdout = seen.shares_stdout && seen.output.is_empty();
    let report = report.or_else(|| {
        only_on_stdout.then(|| "it shared standard output with the only report".to_owned())
    });
    let collector = collector.or_else(|| {
        seen.collector
            .is_empty()
            .then(|| "the collector's path is not known".to_owned())
    });
    let mut reasons: Vec<String> = report.iter().chain(&collector).cloned().collect();
    reasons.dedup();
    Some(Custody {
        collector_uid,
        subject_uids: seen.subject_uids.clone(),
        subject_could_replace_report: report.is_some(),
        subject_could_replace_collector: collector.is_some(),
        reasons,
    })
}

/// In a sticky folder such as `/tmp` only an entry's owner can replace it, and the collector puts
/// each output in place by renaming a file of its own.
fn way_in(places: &[Place], seen: &observation::Custody) -> Option<String> {
    places.iter().find_map(|place| {
        if seen.subject_uids.contains(&place.uid) {
            return Some(format!("its user owns {}", place.path));
        }
        let by_group =
            place.mode & 0o020 != 0 && (place.acl || seen.subject_gids.contains(&place.gid));
        let open = (by_group || place.mode & 0o002 != 0) && place.mode & STICKY == 0;
        open.then(|| format!("it can write {} (mode {:o})", place.path, place.mode))
    })
}
