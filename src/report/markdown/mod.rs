//! A verdict or a batch for a job summary or a pull request, in GitHub's Markdown.

mod files;
mod page;

use std::io::{self, Write};

use self::page::Page;
pub(crate) use self::page::inert;
use super::facts::{findings, headline, locks, provenance, record, signature, trust};
use super::fleet::{Fleet, State};
use super::{Detail, Results};
use crate::messages::text::counted;
use crate::verify::verdict::{Effect, Finding, Verdict};

/// GitHub drops a job summary over 1 MiB. This leaves a little for the rest of the step.
const ROOM: usize = 1_000_000;
/// In less than this, a verdict's lists would be cut to nothing.
const LEAST_ROOM: usize = 150_000;

pub(super) fn render(results: Results<'_>, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let mut all = Page::with_room(if detail == Detail::Full {
        usize::MAX
    } else {
        ROOM
    });
    let mut verdicts = Vec::from_iter(results.whole.iter().flatten().filter(|_| results.has_pages));
    if let Some(fleet) = results.overview() {
        overview(&mut all, fleet);
        if !results.has_pages {
            all.list(
                "Not covered in some or all runs",
                fleet.not_covered.iter().map(|limit| inert(limit)),
            );
            all.heading(
                "Each bundle's own report, with its files, is left out. `--verbose` adds them.",
            );
        }
    }
    verdicts.sort_by_key(|verdict| {
        std::cmp::Reverse(State::of(verdict.outcome, verdict.command_failed()))
    });
    for (position, verdict) in verdicts.iter().enumerate() {
        let (room, left) = (all.room_left(), verdicts.len() - position);
        if room < LEAST_ROOM {
            all.heading(&format!(
                "There is no room for the reports of {}.",
                counted(left, "more bundle")
            ));
            break;
        }
        all.text += &report(verdict, detail, (room / left).max(LEAST_ROOM));
    }
    out.write_all(all.text.as_bytes())
}

fn overview(page: &mut Page, fleet: &Fleet) {
    let counts = fleet
        .counts()
        .into_iter()
        .map(|(state, count)| format!("{count} {}", state.words()));
    let unread = (!fleet.unread.is_empty()).then(|| format!("{} not replayed", fleet.unread.len()));
    let counts = Vec::from_iter(unread.into_iter().chain(counts)).join("; ");
    page.heading(&format!(
        "## distproof, {}: {counts}",
        counted(fleet.len(), "bundle")
    ));
    if let Some(warning) = fleet.custody_warning() {
        page.paragraph(format!("> **{warning}**"));
    }
    let errors = fleet.unread.iter().map(|(path, error)| {
        [
            "**ERROR**".to_owned(),
            inert(path),
            String::new(),
            format!("Could not be replayed: {}", inert(error)),
        ]
    });
    let runs = fleet.worst_first().into_iter().map(|(_, run)| {
        let outcome = run.state.words().to_uppercase();
        let words = Vec::from_iter(
            [&*run.what, &run.counts, &run.remarks]
                .into_iter()
                .filter(|part| !part.is_empty()),
        );
        [
            outcome,
            inert(&run.name),
            format!("sha256:{}", run.observation),
            inert(&words.join("; ")),
        ]
    });
    page.table(
        ["outcome", "bundle", "observation", "result"],
        errors.chain(runs),
    );
}

/// The digests come first, so that they survive whatever cuts the text. The files get the room that
/// all the rest leaves.
fn report(verdict: &Verdict, detail: Detail, room: usize) -> String {
    let mut page = Page::with_room(room);
    page.paragraph(format!(
        "## distproof: {}",
        inert(&headline::plain(verdict))
    ));
    if let Some(warning) = trust::custody_warning(verdict) {
        page.paragraph(format!("> **{}**", inert(&warning)));
    }
    if let Some(path) = &verdict.bundle.path {
        page.paragraph(format!("Bundle: {}", inert(path)));
    }
    let digests = Vec::from_iter(record::digests(verdict).into_iter().map(|(name, _)| name));
    let mut fields = record::fields(verdict);
    fields.sort_by_key(|(name, _)| !digests.contains(name));
    page.list(
        "Record",
        fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", inert(value))),
    );
    page.heading("### Scope");
    page.paragraph(inert(&verdict.scope));
    for (heading, problems) in findings::problems(verdict) {
        page.list(heading, problems.into_iter().map(finding));
    }

    let mut end = Page::with_room(room);
    chains(&mut end, verdict);
    end.list(
        "Not covered",
        verdict.not_covered.iter().map(|limit| inert(limit)),
    );
    end.list(
        "Notes",
        findings::with_effect(verdict, Effect::Note)
            .into_iter()
            .map(finding),
    );
    let labels = verdict.labels.iter();
    end.list(
        "Supplied labels",
        labels.map(|(key, value)| inert(&format!("label {key}={value}"))),
    );
    end.list(
        "Taken on trust",
        trust::assumptions(verdict).iter().map(|text| inert(text)),
    );

    page.room -= end.text.len();
    files::write(&mut page, verdict, detail);
    page.text + &end.text
}

fn finding(finding: &Finding) -> String {
    format!("**{}**: {}", inert(&finding.code), inert(&finding.message))
}

fn chains(page: &mut Page, verdict: &Verdict) {
    let nested = |title: &String, facts: &[String]| {
        Vec::from_iter([title].into_iter().chain(facts).map(|line| inert(line))).join("\n  - ")
    };
    let chains = signature::alike(verdict)
        .into_iter()
        .filter(|alike| locks::has_signed_text(alike.first));
    let chains = chains.map(|alike| {
        let signers = Vec::from_iter(alike.first.signers.iter().map(signature::describe));
        nested(&signature::of_chains(&alike), &signers)
    });
    page.list("Signed metadata", chains);
    let attestations = provenance::describe(verdict);
    page.list(
        "Provenance",
        attestations
            .iter()
            .map(|(title, facts)| nested(title, facts)),
    );
    page.list(
        "Locks",
        locks::describe(verdict).iter().map(|lock| inert(lock)),
    );
}
