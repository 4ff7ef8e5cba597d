//! A difference as text.

use std::collections::BTreeSet;

use super::change::{Change, ChangeKind};
use super::files::FileState;
use super::packages::PackageKey;
use super::run::{Input, Output, ProgramKey};
use super::{Difference, PathKey};
use crate::encoding::digest::Digest;
use crate::messages::text::{self, counted};

impl Difference<'_> {
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline()];
        if self.before.records_links != self.after.records_links {
            let side = if self.before.records_links {
                "later"
            } else {
                "earlier"
            };
            lines.push(format!(
                "Links were not compared: the {side} bundle has no record of them."
            ));
        }
        let sections = [
            ("Findings", self.finding_rows()),
            ("Arguments", rows(&self.arguments)),
            ("Inputs", rows(&self.inputs)),
            ("Outputs", rows(&self.outputs)),
            ("Standard output and error", rows(&self.streams)),
            ("Packages", rows(&self.packages)),
            ("Signers", rows(&self.signers)),
            ("Files", rows(&self.files)),
            ("Links", rows(&self.links)),
            ("Missing files", rows(&self.missing)),
        ];
        for (heading, rows) in sections {
            if !rows.is_empty() {
                lines.extend([String::new(), heading.to_owned()]);
                lines.extend(rows);
            }
        }
        lines
    }

    fn headline(&self) -> String {
        let headline = format!(
            "{} -> {}: changes in {} and {}, and in the signers of {}",
            self.before.outcome.name().to_uppercase(),
            self.after.outcome.name().to_uppercase(),
            counted(self.packages.len(), "package"),
            counted(self.files.len(), "file"),
            counted(self.signers.len(), "package"),
        );
        let others = [
            (self.arguments.len(), "argument list"),
            (self.inputs.len(), "input"),
            (self.outputs.len(), "output"),
            (self.streams.len(), "output stream"),
            (self.links.len(), "link"),
            (self.missing.len(), "missing file"),
        ];
        let others: Vec<String> = (others.into_iter())
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(count, noun))
            .collect();
        if others.is_empty() {
            headline
        } else {
            format!("{headline}; also in {}", others.join(", "))
        }
    }

    fn finding_rows(&self) -> Vec<String> {
        let (before, after) = (&self.before.findings, &self.after.findings);
        let new = after.difference(before).map(|code| row("new", code));
        let gone = before.difference(after).map(|code| row("gone", code));
        new.chain(gone).collect()
    }
}

fn row(change: &str, what: &str) -> String {
    format!("  {change:<11}{what}")
}

fn rows<K: Describe, V: Describe>(changes: &[Change<K, V>]) -> Vec<String> {
    let describe = |change: &Change<K, V>| {
        let key = change.key.describe();
        let (before, after) = (change.before.describe(), change.after.describe());
        let what = match change.kind {
            _ if change.before.is_empty() && change.after.is_empty() => key,
            ChangeKind::Added => format!("{key}: {after}"),
            ChangeKind::Removed => format!("{key}: {before}"),
            _ => format!("{key}: {before} -> {after}"),
        };
        row(change.kind.name(), &what)
    };
    changes.iter().map(describe).collect()
}

/// How a key or a value appears in a row.
trait Describe {
    fn describe(&self) -> String;
}

impl<V: Describe> Describe for BTreeSet<V> {
    fn describe(&self) -> String {
        if self.is_empty() {
            return "none".to_owned();
        }
        text::some_of(self.iter().map(V::describe), usize::MAX)
    }
}

impl Describe for &str {
    fn describe(&self) -> String {
        (*self).to_owned()
    }
}

impl Describe for Digest {
    fn describe(&self) -> String {
        format!("{:.12}", self.to_string())
    }
}

impl Describe for Option<Digest> {
    fn describe(&self) -> String {
        self.as_ref()
            .map_or_else(|| "absent".to_owned(), Digest::describe)
    }
}

impl Describe for PathKey {
    fn describe(&self) -> String {
        self.path.clone()
    }
}

impl Describe for PackageKey<'_> {
    fn describe(&self) -> String {
        format!("{} ({})", self.name, self.architecture)
    }
}

impl Describe for ProgramKey {
    fn describe(&self) -> String {
        self.program.as_deref().unwrap_or("the command").to_owned()
    }
}

impl Describe for Input {
    fn describe(&self) -> String {
        let (before, after) = (self.sha256.describe(), self.sha256_after_run.describe());
        if self.sha256 == self.sha256_after_run {
            before
        } else {
            format!("{before} ({after} after the run)")
        }
    }
}

impl Describe for Output {
    fn describe(&self) -> String {
        self.sha256.describe()
    }
}

impl Describe for FileState<'_> {
    fn describe(&self) -> String {
        let parts = [
            Some(self.status.to_owned()),
            self.reason.map(|reason| format!(" ({reason})")),
            // A mismatch always blocks.
            (self.blocking && !self.is_mismatch).then(|| ", blocking".to_owned()),
            self.sha256.map(|sha256| format!(" {}", sha256.describe())),
            self.kind.map(|kind| format!(" {kind}")),
            self.link_target.map(|target| format!(" to {target}")),
            self.mode.map(|mode| format!(" mode {mode:04o}")),
        ];
        parts.into_iter().flatten().collect()
    }
}
