//! `distproof replay` with many bundles: one line for each, and then a summary.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Exit;
use super::judging::Reporting;
use super::ledger::Recording;
use super::terminal::Terminal;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::messages::text::{self, counted};
use crate::report::{Replayed, Unread};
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
    if batch.bundles.is_empty() {
        return Err(Error::new(
            "the folder is not a bundle, and holds none",
            "Name a bundle, or a folder of bundle folders or .tar files.",
        ));
    }
    terminal.stage("Replaying bundles", batch.bundles.len());
    let (mut exits, mut kept) = (BTreeMap::<Exit, usize>::new(), Vec::new());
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
            *exits
                .entry(result.as_ref().map_or(Exit::CouldNotRun, Exit::from))
                .or_default() += 1;
            if let Err(unread) = result {
                terminal.error(&unread.error);
            }
        }
        errors.extend(recording.record_all(&results, terminal));
        if is_streamed {
            errors.extend(reporting.print(&results, terminal).err());
        }
        kept.extend(
            results
                .into_iter()
                .filter(|_| !is_streamed || reporting.has_reports()),
        );
    }
    terminal.clear();
    if !is_streamed {
        errors.extend(reporting.print(&kept, terminal).err());
    }
    if !batch.others.is_empty() {
        let names = text::some_of(batch.others.iter().map(|path| path.to_string_lossy()), 3);
        terminal.notice(&format!("passed over what is no bundle: {names}"));
    }
    let state = |exit: &Exit| match exit {
        Exit::Fail => "failed",
        Exit::CouldNotRun => "could not be replayed",
        Exit::Incomplete => "incomplete",
        Exit::CommandFailed => "passed with a failed command",
        Exit::Success => "passed",
    };
    let counts = exits
        .iter()
        .map(|(exit, count)| format!("{count} {}", state(exit)));
    terminal.say(&format!(
        "{}: {}.",
        counted(batch.bundles.len(), "bundle"),
        text::some_of(counts, usize::MAX)
    ));
    let worst = exits.into_keys().next().unwrap_or(Exit::CouldNotRun);
    // A ledger that takes no record gives the same error for each bundle.
    errors.dedup_by(|later, earlier| later.cause() == earlier.cause());
    errors.extend(reporting.write_reports(&kept));
    Ok(worst.despite(errors, terminal))
}
