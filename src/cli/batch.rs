//! `distproof replay` with many bundles: one line for each, and then a summary.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Exit;
use super::judging::Reporting;
use super::terminal::Terminal;
use crate::bundle::{Batch, Bundle};
use crate::chain::Derived;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::report::{self, Format};
use crate::text::{self, counted, printable};
use crate::verdict::Verdict;

/// Bundles in hand for each thread. More would hold more verdicts in memory, and fewer leave threads idle.
const AT_ONCE: usize = 8;

/// Notes which packages the bundles name, so that each index is read once for them all.
pub(super) fn foresee(batch: &Batch, derived: &mut Derived<'_>) {
    let names = |path: &PathBuf| {
        Vec::from_iter(Bundle::open(path).iter().flat_map(Bundle::package_names).map(str::to_owned))
    };
    for some in batch.bundles.chunks(256) {
        derived.foreseen.extend(some.par_iter().flat_map_iter(names).collect::<Vec<_>>());
    }
    derived.copies = true;
}

pub(super) fn run(
    batch: &Batch,
    judge: &(dyn Fn(&Path) -> Result<Verdict> + Sync),
    reporting: &Reporting,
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
    for paths in batch.bundles.chunks(AT_ONCE * rayon::current_num_threads()) {
        let judged = |path: &PathBuf| {
            let (name, mut result) = (text::lossless(path.as_os_str().as_encoded_bytes()), judge(path));
            result.iter_mut().for_each(|verdict| verdict.bundle.path = Some(name.clone()));
            terminal.step();
            (name, result)
        };
        let results: Vec<(String, Result<Verdict>)> = paths.par_iter().with_max_len(1).map(judged).collect();
        terminal.output_beside_progress(|out| {
            results.iter().try_for_each(|(name, result)| line(name, result, reporting.format(), out))
        })?;
        for (_, result) in results {
            *exits.entry(result.as_ref().map_or(Exit::CouldNotRun, Exit::from)).or_default() += 1;
            match result {
                Ok(verdict) => kept.extend(reporting.has_reports().then_some(verdict)),
                Err(error) => terminal.error(&error),
            }
        }
    }
    terminal.clear();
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
    let counts = exits.iter().map(|(exit, count)| format!("{count} {}", state(exit)));
    terminal.say(&format!(
        "{}: {}.",
        counted(batch.bundles.len(), "bundle"),
        text::some_of(counts, usize::MAX)
    ));
    let worst = exits.into_keys().next().unwrap_or(Exit::CouldNotRun);
    Ok(reporting.write_reports(&kept).map_or_else(|error| worst.despite(&error, terminal), |()| worst))
}

fn line(name: &str, result: &Result<Verdict>, format: Format, out: &mut dyn Write) -> io::Result<()> {
    match (format, result) {
        (Format::Json, Ok(verdict)) => report::json_line(verdict, out),
        (Format::Json, Err(error)) => {
            let error = serde_json::json!({ "cause": error.cause(), "next_step": error.next_step() });
            let line = serde_json::json!({ "format_version": crate::json::FORMAT_VERSION, "outcome": null, "bundle": { "path": name }, "error": error });
            report::json_line(&line, out)
        }
        (Format::Text, Ok(verdict)) => report::text_line(verdict, out),
        (Format::Text, Err(error)) => {
            writeln!(out, "{:<10}  {}  {}", "ERROR", printable(name), printable(error.cause()))
        }
    }
}
