//! The supplied labels, and the findings that do not block.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::page::{DIM, PLAIN, Page};
use crate::report::Detail;
use crate::verify::reason::Reason;
use crate::verify::verdict::{Effect, Finding, Verdict};

/// Up to this many notes with one code are shown unasked.
const FEW_NOTES: usize = 3;

impl Page<'_> {
    pub(super) fn notes(&mut self) -> io::Result<()> {
        let (labels, notes) = (&self.verdict.labels, notes_by_code(self.verdict));
        if !notes.is_empty() || !labels.is_empty() {
            self.heading("Notes")?;
        }
        for (key, value) in labels {
            self.paragraph("  - ", PLAIN, &format!("Supplied label: {key}={value}"))?;
        }
        for (code, notes) in notes {
            let shown = match self.layout.detail {
                Detail::Full => notes.len(),
                Detail::Usual if notes.iter().any(|note| alone_names_files(note)) => notes.len(),
                Detail::Usual | Detail::Brief => FEW_NOTES,
            };
            for note in notes.iter().take(shown) {
                self.paragraph("  - ", PLAIN, &note.message)?;
            }
            if notes.len() > shown {
                let more = format!("    and {} more of the kind {code}", notes.len() - shown);
                self.line(&[(DIM, &more)])?;
            }
        }
        Ok(())
    }
}

/// Missing files and added set-uid or set-gid bits appear nowhere else on the page.
fn alone_names_files(note: &Finding) -> bool {
    note.is(Reason::Missing) || note.is(Reason::ModeChanged)
}

/// Leaves out the notes that were already given as the cause of a blocking file.
fn notes_by_code(verdict: &Verdict) -> BTreeMap<&str, Vec<&Finding>> {
    let blocking = verdict.files.iter().filter(|file| file.blocking);
    let causes: BTreeSet<&str> = blocking.filter_map(|file| file.detail.as_deref()).collect();
    let mut notes: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for finding in &verdict.findings {
        let was_given = causes.contains(finding.message.trim_end_matches('.'));
        if finding.effect == Effect::Note && !was_given {
            notes.entry(&finding.code).or_default().push(finding);
        }
    }
    notes
}
