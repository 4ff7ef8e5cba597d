//! An explanation as lines for a terminal.

use super::{Entry, Explanation, observed_as};
use crate::report::facts::file;
use crate::report::links::Link;
use crate::verify::reason::Reason;
use crate::verify::verdict::{File, Missing};

const ABOUT_COMMANDS: &str = "These commands repeat the checks without \
    distproof, and stop at the first that fails.";

impl Explanation<'_> {
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = match self.entry {
            Entry::Observed(file) => about_observed(file),
            Entry::Missing(missing) => about_missing(missing),
        };
        for finding in &self.bundle_failures {
            lines.push(format!(
                "The bundle fails ({}): {}",
                finding.code, finding.message
            ));
        }
        lines.push(String::new());
        for (number, link) in (1..).zip(&self.links) {
            lines.extend(about_link(number, link));
        }
        if self.links.is_empty() {
            lines.push(match self.list {
                Some(list) => format!(
                    "It was held against the list {}, sha256:{}.",
                    list.file, list.sha256
                ),
                None => format!("There is no chain: {}.", why_no_chain(self.entry)),
            });
            let observed = self.entry.observed().map(observed_as);
            lines.extend(observed.map(|observed| format!("It was {observed}.")));
        }
        if let Some(commands) = &self.commands {
            let introduction = ["", ABOUT_COMMANDS, ""].into_iter();
            lines.extend(introduction.chain(commands.lines()).map(str::to_owned));
        }
        lines
    }
}

fn about_observed(file: &File) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", file.path, file::state(file))];
    let why = file::why(file);
    if !why.is_empty() {
        lines.push(format!("why:  {why}."));
    }
    if file.blocking {
        lines.push(format!("next: {}", file.advice()));
    }
    lines
}

fn about_missing(missing: &Missing) -> Vec<String> {
    let (path, cause) = (&missing.path, Reason::Missing.meaning());
    match &missing.excuse {
        _ if missing.blocking => vec![
            format!("{path}: missing"),
            format!("why:  {cause}."),
            format!("next: {}", Reason::Missing.next_step()),
        ],
        Some(excuse) => vec![
            format!("{path}: missing, excused"),
            format!("why:  {cause}; excused by the policy: {excuse}."),
        ],
        None => vec![
            format!("{path}: missing, not required"),
            format!("why:  {cause}. That blocks only under [require] no_missing."),
        ],
    }
}

/// The link's first fact stands beside its number and state, and the others below that.
fn about_link(number: usize, link: &Link) -> Vec<String> {
    let margin = format!("{number}. {:<9} {}", link.role.name(), link.state.words());
    let Some((first, others)) = link.facts.split_first() else {
        return vec![margin];
    };
    let others = others.iter().map(|fact| format!("{:<26}{fact}", ""));
    [format!("{margin:<26}{first}")]
        .into_iter()
        .chain(others)
        .collect()
}

fn why_no_chain(entry: Entry<'_>) -> String {
    match (entry.package(), entry) {
        (Some(package), _) => format!("the bundle has no archive of {package}"),
        (None, Entry::Missing(_)) => "only the package database names the path".to_owned(),
        (None, Entry::Observed(_)) => {
            "no package claims the file, and no retained archive has its bytes".to_owned()
        }
    }
}
