//! `distproof replay` with many bundles: one line for each, and then a summary.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Exit;
use super::ledger::Recording;
use super::reporting::Reporting;
use super::terminal::Terminal;
use crate::messages::error::Result;
use crate::messages::progress::Progress;
use crate::messages::text::{self, counted};
use crate::report::fleet::Fleet;
use crate::report::{Replayed, Results, Unread};
use crate::store::Batch;
use crate::verify::verdict::Verdict;

/// Bundles in hand for each thread. More would hold more verdicts in memory, and fewer leave
/// threads idle.
const AT_ONCE: usize = 8;

pub(super) fn run(
    batch: &Batch,
    judge: &(dyn Fn(&Path) -> Result<Verdict> + Sync),
    reporting: &Reporting,
    recording: &Recording,
    terminal: &Terminal,
) -> Result<Exit> {
    batch.check_has_bundles()?;
    terminal.stage("Replaying bundles", batch.bundles.len());
    let (mut exits, mut kept, mut fleet) = (Vec::new(), Vec::new(), Fleet::default());
    let (is_streamed, mut errors) = (reporting.format().is_streamed(), Vec::new());
    for paths in batch.bundles.chunks(AT_ONCE * rayon::current_num_threads()) {
        let judged = |path: &PathBuf| {
            let (result, path) = (
                judge(path),
                text::lossless(path.as_os_str().as_encoded_bytes()),
            );
            terminal.step();
            match result {
                Ok(mut verdict) => {
                    verdict.bundle.path = Some(path);
                    Ok(verdict)
                }
                Err(error) => Err(Unread { path, error }),
            }
        };
        let results: Vec<Replayed> = paths.par_iter().with_max_len(1).map(judged).collect();
        for result in &results {
            exits.push(result.as_ref().map_or(Exit::CouldNotRun, Exit::from));
            if let Err(unread) = result {
                terminal.error(&unread.error);
            }
            if reporting.needs_overview() {
                fleet.add_result(result);
            }
        }
        errors.extend(recording.record_all(&results, terminal));
        if is_streamed {
            errors.extend(
                reporting
                    .print(Results::without_overview(&results), terminal)
                    .err(),
            );
        }
        if reporting.needs_verdicts(batch.bundles.len()) {
            kept.extend(results);
        }
    }
    terminal.clear();
    if batch.left_to_others > 0 {
        let others = counted(batch.left_to_others, "bundle");
        fleet.remarks.push(format!(
            "Other shards have {others}, so a day may only seem to be missed."
        ));
    }
    let results = Results {
        whole: &kept,
        fleet: Some(&fleet),
        has_pages: reporting.has_pages(batch.bundles.len()),
    };
    if !is_streamed {
        errors.extend(reporting.print(results, terminal).err());
    }
    batch.report_others(terminal);
    let state = |exit: &Exit| match exit {
        Exit::Fail => "failed",
        Exit::CouldNotRun => "could not be replayed",
        Exit::Incomplete => "incomplete",
        Exit::CommandFailed => "passed with a failed command",
        Exit::Success => "passed",
    };
    exits.sort_by_key(|exit| Reverse(exit.severity()));
    let counts = exits
        .chunk_by(|one, next| one == next)
        .map(|alike| format!("{} {}", alike.len(), state(&alike[0])));
    let mut summary = counted(batch.bundles.len(), "bundle");
    if !exits.is_empty() {
        summary += &format!(": {}", text::some_of(counts, usize::MAX));
    }
    if batch.left_to_others > 0 {
        summary += &format!("; {} in other shards", batch.left_to_others);
    }
    terminal.say(&format!("{summary}."));
    // Only a shard can be empty, and the others then hold the bundles.
    let worst = exits.first().copied().unwrap_or(Exit::Success);
    // A ledger that takes no record gives the same error for each bundle.
    errors.dedup_by(|later, earlier| later.cause() == earlier.cause());
    errors.extend(reporting.write_reports(results, terminal));
    Ok(worst.despite(errors, terminal))
}
