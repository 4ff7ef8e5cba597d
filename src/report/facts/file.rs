//! What a report says of one file.

use super::tally::Standing;
use crate::messages::text;
use crate::verify::verdict::{File, Status, Verdict};

/// "unverified (not-packaged), excused".
pub(crate) fn state(file: &File) -> String {
    let reason = file.reason.as_ref().map(|reason| format!(" ({reason})"));
    let standing = match Standing::of(file) {
        Standing::Blocking if file.status == Status::Verified => ", not current",
        Standing::Excused => ", excused",
        Standing::NotRequired => ", not required",
        Standing::Blocking | Standing::Verified | Standing::Locked | Standing::Pinned => "",
    };
    format!(
        "{}{}{standing}",
        file.status.name(),
        reason.unwrap_or_default()
    )
}

/// Why a file has its status. It is empty for a file that is simply verified.
pub(in crate::report) fn why(file: &File) -> String {
    let parts = [
        file.cause().map(str::to_owned),
        file.pin
            .as_ref()
            .map(|reason| format!("pinned by the policy: {reason}")),
        file.excuse
            .as_ref()
            .map(|reason| format!("excused by the policy: {reason}")),
        writers(file),
        (file.layer)
            .filter(|_| file.blocking || !Standing::of(file).is_proved())
            .map(|layer| format!("it came with {layer}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

/// "written in this run by /usr/bin/ld", for a file that the launched command created.
pub(in crate::report) fn writers(file: &File) -> Option<String> {
    let programs = text::some_of(&file.written_by, 5);
    (!programs.is_empty()).then(|| format!("written in this run by {programs}"))
}

/// The code under which a report for a CI system files it.
pub(in crate::report) fn code(file: &File) -> &str {
    match Standing::of(file) {
        Standing::Verified | Standing::Locked | Standing::Pinned => file.status.name(),
        Standing::Blocking | Standing::Excused | Standing::NotRequired => file.finding_code(),
    }
}

/// Mismatches come first, then the other blocking files, then the rest that are not verified.
/// Within each group, code comes before data, and then the path decides.
pub(in crate::report) fn worst_first(verdict: &Verdict) -> Vec<&File> {
    let mut files: Vec<&File> = verdict.files.iter().collect();
    files.sort_by_key(|file| {
        (
            file.status != Status::Mismatch,
            !file.blocking,
            file.status == Status::Verified,
            file.status == Status::Locked,
            !file.code,
            &file.path,
        )
    });
    files
}
