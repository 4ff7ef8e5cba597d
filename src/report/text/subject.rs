//! What was observed, and by what.

use std::collections::BTreeMap;
use std::io;

use super::page::{DIM, PLAIN, Page, style_of};
use crate::messages::text::{self, counted};
use crate::report::facts::record;
use crate::verify::observation::RootKind;
use crate::verify::verdict::{Outcome, Process};

/// Up to this many running processes are listed unasked, even if they pass.
const FEW_PROCESSES: usize = 6;

impl Page<'_> {
    /// The scope has already said how the command ended. What a run adds to that is mostly its
    /// declared inputs and outputs, so a run without any is shown only on request.
    pub(super) fn run(&mut self) -> io::Result<()> {
        let Some(launch) = &self.verdict.subject.launch else {
            return Ok(());
        };
        if launch.inputs.is_empty() && launch.outputs.is_empty() && !self.is_full() {
            return Ok(());
        }
        self.heading("Run")?;
        for (name, value) in record::of_launch(launch) {
            self.paragraph(&format!("  {name:<9}"), PLAIN, &value)?;
        }
        Ok(())
    }

    pub(super) fn collector(&mut self) -> io::Result<()> {
        let collector = &self.verdict.subject.collector;
        let Some(sha256) = collector.sha256 else {
            return Ok(());
        };
        self.line(&[(DIM, &format!("collector   sha256:{sha256}"))])?;
        self.line(&[(DIM, &format!("            {}", record::release(collector)))])
    }

    pub(super) fn processes(&mut self) -> io::Result<()> {
        let subject = &self.verdict.subject;
        if subject.processes.len() < 2 && subject.skipped.is_empty() {
            return Ok(());
        }
        if subject.launch.is_some() {
            return self.programs();
        }
        self.heading("Processes")?;
        let lists_all = self.is_full() || subject.processes.len() <= FEW_PROCESSES;
        let (listed, passing): (Vec<&Process>, Vec<&Process>) = (subject.processes.iter())
            .partition(|process| lists_all || process.outcome != Outcome::Pass);
        listed
            .iter()
            .try_for_each(|process| self.process(process))?;
        if !passing.is_empty() {
            self.outcome_line(Outcome::Pass, &counted(passing.len(), "process"))?;
        }
        self.skipped_processes()
    }

    /// A job can run one compiler a thousand times, so its processes are counted by program.
    fn programs(&mut self) -> io::Result<()> {
        let mut lines = Vec::new();
        for outcome in [Outcome::Fail, Outcome::Incomplete, Outcome::Pass] {
            if outcome == Outcome::Pass && !self.is_full() {
                continue;
            }
            let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
            let processes = self.verdict.subject.processes.iter();
            for process in processes.filter(|process| process.outcome == outcome) {
                *counts.entry(&process.executable).or_default() += 1;
            }
            lines.extend(counts.into_iter().map(|(program, count)| {
                (
                    outcome,
                    format!("{:>15}  {program}", counted(count, "process")),
                )
            }));
        }
        if !lines.is_empty() {
            self.heading(if self.is_full() {
                "Programs"
            } else {
                "Programs that did not pass"
            })?;
        }
        lines
            .iter()
            .try_for_each(|(outcome, rest)| self.outcome_line(*outcome, rest))
    }

    fn process(&mut self, process: &Process) -> io::Result<()> {
        let Process {
            pid,
            executable,
            summary,
            ..
        } = process;
        let counts = format!("{}/{}", summary.verified, summary.files);
        let mut rest = format!("{pid:>8} {counts:>7} verified  {executable}");
        let root = self.verdict.subject.roots.get(process.root);
        if let Some(root) = root.filter(|root| root.is(RootKind::Container)) {
            let release = root.distribution.as_deref().unwrap_or("no release named");
            rest += &format!("  [root {}: {release}]", process.root);
        }
        self.outcome_line(process.outcome, &rest)
    }

    fn skipped_processes(&mut self) -> io::Result<()> {
        let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for process in &self.verdict.subject.skipped {
            by_reason
                .entry(&process.reason)
                .or_default()
                .push(process.pid.to_string());
        }
        let most = if self.is_full() { usize::MAX } else { 10 };
        by_reason.iter().try_for_each(|(reason, pids)| {
            self.item(
                "  ",
                PLAIN,
                &format!("skipped ({reason}): {}", text::some_of(pids, most)),
            )
        })
    }

    fn outcome_line(&mut self, outcome: Outcome, rest: &str) -> io::Result<()> {
        let name = format!("  {:<11}", outcome.name());
        self.line(&[(style_of(outcome), &name), (PLAIN, rest)])
    }
}
