//! The parts of the text verdict that say what was observed, and by what.

use std::collections::BTreeMap;
use std::io;

use super::{DIM, PLAIN, Page, style_of};
use crate::messages::text::{self, counted};
use crate::report::facts;
use crate::verify::verdict::Outcome;

impl Page<'_> {
    pub(super) fn run(&mut self) -> io::Result<()> {
        let facts = facts::of_run(&self.verdict.subject);
        if self.verdict.subject.launch.is_none() {
            return Ok(());
        }
        self.heading("Run")?;
        facts.iter().try_for_each(|(name, fact)| {
            self.paragraph(&format!("  {name:<9}"), "           ", PLAIN, fact)
        })
    }

    pub(super) fn collector(&mut self) -> io::Result<()> {
        let subject = &self.verdict.subject;
        if let Some(sha256) = subject.collector.sha256 {
            self.line(&[(DIM, &format!("collector   sha256:{sha256}"))])?;
            self.line(&[(
                DIM,
                &format!("            {}", facts::release(&subject.collector)),
            )])?;
        }
        let custody = subject.custody.as_ref().map(facts::custody);
        custody
            .iter()
            .try_for_each(|custody| self.paragraph("custody     ", "            ", DIM, custody))
    }

    /// A job runs one compiler a thousand times, so its processes are counted by program.
    fn programs(&mut self) -> io::Result<()> {
        let mut programs: BTreeMap<(u8, &str), (Outcome, usize)> = BTreeMap::new();
        for process in &self.verdict.subject.processes {
            let rank = u8::from(process.outcome != Outcome::Fail)
                + u8::from(process.outcome == Outcome::Pass);
            programs
                .entry((rank, &process.executable))
                .or_insert((process.outcome, 0))
                .1 += 1;
        }
        programs.retain(|_, (outcome, _)| !self.layout.brief || *outcome != Outcome::Pass);
        if !programs.is_empty() {
            self.heading("Programs")?;
        }
        programs
            .iter()
            .try_for_each(|((_, program), (outcome, count))| {
                let rest = format!("{:>15}  {program}", counted(*count, "process"));
                self.line(&[
                    (style_of(*outcome), &format!("  {:<10}", outcome.name())),
                    (PLAIN, &rest),
                ])
            })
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
        for process in &subject.processes {
            let root = subject
                .roots
                .get(process.root)
                .filter(|root| root.kind == "container");
            let root = root.map(|root| {
                format!(
                    "  [root {}: {}]",
                    process.root,
                    root.distribution.as_deref().unwrap_or("no release named")
                )
            });
            let counts = format!("{}/{}", process.summary.verified, process.summary.files);
            let rest = format!(
                "{:>8} {counts:>7} verified  {}{}",
                process.pid,
                process.executable,
                root.unwrap_or_default()
            );
            self.line(&[
                (
                    style_of(process.outcome),
                    &format!("  {:<10}", process.outcome.name()),
                ),
                (PLAIN, &rest),
            ])?;
        }
        let mut skipped: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        subject.skipped.iter().for_each(|process| {
            skipped
                .entry(&process.reason)
                .or_default()
                .push(process.pid.to_string())
        });
        skipped.iter().try_for_each(|(reason, pids)| {
            self.paragraph(
                "  ",
                "    ",
                PLAIN,
                &format!("skipped ({reason}): {}", text::some_of(pids, 10)),
            )
        })
    }
}
