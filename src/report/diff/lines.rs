//! A difference as text.

use std::collections::BTreeSet;

use super::{Change, Difference, Input, Named, Placed, Program, State};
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
        let [before, after] = [&self.before.findings, &self.after.findings];
        if before != after {
            lines.extend([String::new(), "Findings".to_owned()]);
            for (change, codes) in [
                ("new", after.difference(before)),
                ("gone", before.difference(after)),
            ] {
                lines.extend(codes.map(|code| format!("  {change:<11}{code}")));
            }
        }
        let package = |package: &Named<'_>| format!("{} ({})", package.name, package.architecture);
        let path = |place: &Placed| place.path.clone();
        let program = |key: &Program| {
            key.program
                .clone()
                .unwrap_or_else(|| "the command".to_owned())
        };
        section(
            &mut lines,
            "Arguments",
            &self.arguments,
            program,
            |digest| short(*digest),
        );
        section(&mut lines, "Inputs", &self.inputs, path, Input::describe);
        section(&mut lines, "Outputs", &self.outputs, path, |output| {
            content(output.sha256)
        });
        section(
            &mut lines,
            "Packages",
            &self.packages,
            package,
            ToString::to_string,
        );
        section(
            &mut lines,
            "Signers",
            &self.signers,
            package,
            ToString::to_string,
        );
        section(&mut lines, "Files", &self.files, path, State::describe);
        section(&mut lines, "Links", &self.links, path, ToString::to_string);
        section(
            &mut lines,
            "Missing files",
            &self.missing,
            path,
            ToString::to_string,
        );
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
            (self.links.len(), "link"),
            (self.missing.len(), "missing file"),
        ];
        let others = others
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(count, noun));
        match text::some_of(others, usize::MAX).as_str() {
            "" => headline,
            others => format!("{headline}; also in {others}"),
        }
    }
}

fn short(digest: Digest) -> String {
    format!("{:.12}", digest.to_string())
}

fn content(sha256: Option<Digest>) -> String {
    sha256.map_or_else(|| "absent".to_owned(), short)
}

impl Input {
    fn describe(&self) -> String {
        if self.sha256 == self.sha256_after_run {
            return content(self.sha256);
        }
        format!(
            "{} ({} after the run)",
            content(self.sha256),
            content(self.sha256_after_run)
        )
    }
}

impl State<'_> {
    fn describe(&self) -> String {
        let parts = [
            Some(self.status.to_owned()),
            self.reason.map(|reason| format!(" ({reason})")),
            (self.blocking && self.status != "mismatch").then(|| ", blocking".to_owned()),
            self.sha256.map(|sha256| format!(" {}", short(sha256))),
            self.kind.map(|kind| format!(" {kind}")),
            self.link_target.map(|target| format!(" to {target}")),
            self.mode.map(|mode| format!(" mode {mode:04o}")),
        ];
        parts.into_iter().flatten().collect()
    }
}

fn section<K, V>(
    lines: &mut Vec<String>,
    heading: &str,
    changes: &[Change<K, V>],
    key: impl Fn(&K) -> String,
    value: impl Fn(&V) -> String,
) {
    if !changes.is_empty() {
        lines.extend([String::new(), heading.to_owned()]);
    }
    let side = |values: &BTreeSet<V>| {
        if values.is_empty() {
            "none".to_owned()
        } else {
            text::some_of(values.iter().map(&value), usize::MAX)
        }
    };
    lines.extend(changes.iter().map(
        |Change {
             change,
             what,
             before,
             after,
         }| {
            let values = match *change {
                _ if before.is_empty() && after.is_empty() => String::new(),
                "added" => format!(": {}", side(after)),
                "removed" => format!(": {}", side(before)),
                _ => format!(": {} -> {}", side(before), side(after)),
            };
            format!("  {change:<11}{}{values}", key(what))
        },
    ));
}
