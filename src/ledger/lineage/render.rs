//! A lineage as text, Markdown, JSON or an in-toto statement.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Entry, Lineage, Standing};
use crate::attest::{Statement, resource};
use crate::ledger::run::{RunFacts, VerdictFacts};
use crate::messages::text::{self, counted, printable};
use crate::report::{self, inert_markdown};

const PREDICATE: &str = "urn:distproof:lineage:v1";
/// Of an attached text; JSON has it whole.
const MOST_LINES: usize = 12;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Form {
    Text,
    Json,
    Markdown,
    InToto,
}

/// A heading and its lines.
type Section = (String, Vec<String>);

impl Lineage {
    pub(crate) fn render(&self, form: Form, out: &mut dyn Write) -> io::Result<()> {
        match form {
            Form::Json => report::json_line(self, out),
            Form::InToto => {
                let starts = self
                    .records
                    .iter()
                    .filter(|record| self.starts.contains(&record.id))
                    .map(|record| resource(&record.id, record.sha256));
                let subjects = starts
                    .chain(self.head.map(|head| resource("records.jsonl#head", head)))
                    .collect();
                report::json_line(&Statement::new(subjects, PREDICATE, json!(self)), out)
            }
            Form::Text => {
                writeln!(out, "{}", printable(&self.answer))?;
                self.sections().iter().try_for_each(|(heading, lines)| {
                    writeln!(out, "\n{}", printable(heading))?;
                    lines
                        .iter()
                        .try_for_each(|line| writeln!(out, "  {}", printable(line)))
                })
            }
            Form::Markdown => {
                writeln!(
                    out,
                    "## Lineage of {}\n\n{}",
                    inert_markdown(&self.target),
                    inert_markdown(&self.answer)
                )?;
                self.sections().iter().try_for_each(|(heading, lines)| {
                    writeln!(out, "\n### {}\n", inert_markdown(heading))?;
                    lines.iter().try_for_each(|line| {
                        writeln!(
                            out,
                            "{}- {}",
                            if line.starts_with(' ') { "  " } else { "" },
                            inert_markdown(line.trim_start())
                        )
                    })
                })
            }
        }
    }

    fn sections(&self) -> Vec<Section> {
        let blamed = self.lines.iter().map(|run| {
            let lines = if run.first == run.last {
                format!("line {}", run.first)
            } else {
                format!("lines {}-{}", run.first, run.last)
            };
            match (&run.commit, run.recorded) {
                (None, _) => format!("{lines}: not committed, so there is no record"),
                (Some(commit), false) => format!("{lines}: no record of the commit {commit}"),
                (Some(commit), true) => format!("{lines}: commit {commit}"),
            }
        });
        let mut sections = vec![
            (
                "The ledger does not verify, so none of this can be relied on".to_owned(),
                self.faults.iter().take(20).cloned().collect(),
            ),
            ("Lines".to_owned(), blamed.collect()),
            (
                "Verdicts and approvals".to_owned(),
                self.verdicts.iter().map(standing).collect(),
            ),
        ];
        sections.retain(|(_, lines): &Section| !lines.is_empty());
        match &self.steps {
            Some(steps) => sections.push((
                "Steps".to_owned(),
                (1..).zip(steps).flat_map(step).collect(),
            )),
            None => sections.extend(self.records.iter().map(record)),
        }
        sections
    }
}

fn standing(standing: &Standing) -> String {
    let by = standing
        .by
        .as_ref()
        .map(|by| format!(" by {by:?}"))
        .unwrap_or_default();
    let approval = match &standing.decision {
        Some(decision) => format!("{}{by}, as the decision {decision} says", standing.approval),
        None => "no decision".to_owned(),
    };
    let failed = if standing.command_failed {
        ", and the command failed"
    } else {
        ""
    };
    format!(
        "{}, for {}: {}{failed}; {approval}",
        standing.verdict,
        text::some_of(&standing.backs, 3),
        standing.outcome.name().to_uppercase()
    )
}

fn record(entry: &Entry) -> Section {
    let mut lines = Vec::from_iter(
        (!entry.links.is_empty()).then(|| format!("links to {}", entry.links.join(", "))),
    );
    lines.extend(
        entry
            .supplied
            .iter()
            .map(|(key, value)| format!("supplied {key}: {}", text::shortened(value, 400))),
    );
    match (&entry.run, &entry.verdict) {
        (Some(facts), _) => lines.extend(run(facts)),
        (_, Some(facts)) => lines.extend(verdict(facts)),
        _ => lines.extend(
            entry
                .observed
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("observed {key}: {}", word(value))),
        ),
    }
    for attached in entry.files.iter().filter(|_| entry.run.is_none()) {
        lines.push(format!(
            "attached {} sha256:{}",
            attached.file.name, attached.file.sha256
        ));
        let text: Vec<&str> = attached
            .text
            .iter()
            .flat_map(|text| text.lines())
            .filter(|line| !line.trim().is_empty())
            .collect();
        lines.extend(
            text.iter()
                .take(MOST_LINES)
                .map(|line| format!("  > {}", text::shortened(line, 200))),
        );
        lines.extend(
            (text.len() > MOST_LINES)
                .then(|| format!("  and {} more", counted(text.len() - MOST_LINES, "line"))),
        );
    }
    let earlier = if entry.earlier {
        ", of an earlier attempt"
    } else {
        ""
    };
    (
        format!(
            "{} {}{earlier}, recorded {}",
            entry.kind,
            entry.id,
            entry.recorded_at.strftime("%Y-%m-%d %H:%M:%S UTC")
        ),
        lines,
    )
}

fn run(facts: &RunFacts) -> Vec<String> {
    let mut lines = facts.launch.as_ref().map_or_else(
        || {
            vec![format!(
                "subject: {}, until {}",
                facts.subject, facts.ended_at
            )]
        },
        |launch| {
            report::launch_facts(launch)
                .into_iter()
                .map(|(name, fact)| format!("{name} {fact}"))
                .collect()
        },
    );
    lines.extend([
        format!("observation sha256:{}", facts.observation),
        format!("all steps sha256:{}", facts.run_sha256),
    ]);
    lines
}

fn verdict(facts: &VerdictFacts) -> Vec<String> {
    let failed = if facts.command_failed {
        "; the command failed"
    } else {
        ""
    };
    let mut lines = vec![format!(
        "{}, {}{failed}",
        facts.outcome.name().to_uppercase(),
        report::counts(&facts.summary)
    )];
    lines.extend(facts.not_verified.iter().map(|file| {
        let reason = file
            .reason
            .as_ref()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        format!(
            "{}{reason}{}: {}",
            file.status.name(),
            if file.blocking { ", blocking" } else { "" },
            file.path
        )
    }));
    let more = facts
        .summary
        .files
        .saturating_sub(facts.summary.verified)
        .saturating_sub(facts.not_verified.len());
    lines.extend((more > 0).then(|| format!("and {more} more in the attached verdict")));
    lines.extend(
        facts
            .not_covered
            .iter()
            .map(|limit| format!("not covered: {limit}")),
    );
    lines.push(format!("bundle sha256:{}", facts.bundle));
    lines
}

fn word(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn step((number, step): (usize, &Value)) -> Vec<String> {
    let content = |file: &Value| {
        file["sha256"]
            .as_str()
            .map_or("(no hash)".to_owned(), |sha256| format!("sha256:{sha256}"))
    };
    let what = match step["step"].as_str().unwrap_or_default() {
        kind @ ("input" | "output") => format!("{kind} {} {}", word(&step["path"]), content(step)),
        "start" => format!("start at {}", word(&step["at"])),
        "program" if step["parent"].is_null() => {
            format!("process {} ran {}", step["pid"], word(&step["path"]))
        }
        "program" => {
            format!(
                "process {}, a child of {}, ran {}",
                step["pid"],
                step["parent"],
                word(&step["path"])
            )
        }
        "end" if step["signal"].is_null() => {
            format!(
                "end at {} with status {}",
                word(&step["at"]),
                step["exit_code"]
            )
        }
        "end" => format!("end at {} by signal {}", word(&step["at"]), step["signal"]),
        other => other.to_owned(),
    };
    let files = step["files"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|file| format!("  {} {}", word(&file["path"]), content(file)));
    [format!("step {number}: {what}")]
        .into_iter()
        .chain(files)
        .collect()
}
