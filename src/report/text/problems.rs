//! Everything that stands in the way of a pass. Only a crowd of unverified imports is ever counted
//! instead of listed.

use std::io;

use super::files::grouped;
use super::page::{BAD, OPEN, PLAIN, Page};
use crate::messages::text::counted;
use crate::report::facts::headline;
use crate::verify::verdict::{Effect, File, Status};

/// Up to this many imported files that block for one cause are listed unasked.
const FEW_BLOCKING_IMPORTS: usize = 20;

impl Page<'_> {
    pub(super) fn problems(&mut self) -> io::Result<()> {
        let findings = headline::other_problems(self.verdict);
        let files = self.files(|file| file.blocking);
        if findings.is_empty() && files.is_empty() {
            return Ok(());
        }
        self.heading("Problems")?;
        for finding in findings {
            let style = if finding.effect == Effect::Fail {
                BAD
            } else {
                OPEN
            };
            self.line(&[(PLAIN, "  "), (style, &finding.code)])?;
            self.paragraph("    ", PLAIN, &finding.message)?;
        }

        let (mismatched, others): (Vec<&File>, Vec<&File>) = files
            .into_iter()
            .partition(|file| file.status == Status::Mismatch);
        for (style, files) in [(BAD, mismatched), (OPEN, others)] {
            for (title, files) in grouped(files, title) {
                let count = format!(" ({})", counted(files.len(), "file"));
                self.line(&[(PLAIN, "  "), (style, &title), (PLAIN, &count)])?;
                self.files_with_causes(files)?;
            }
        }
        Ok(())
    }

    /// Each cause and each next step is said once, below the files that share it.
    fn files_with_causes(&mut self, files: Vec<&File>) -> io::Result<()> {
        for (next_step, files) in grouped(files, File::advice) {
            let by_cause = grouped(files, |file| (file.cause().unwrap_or_default(), file.layer));
            for ((cause, layer), files) in by_cause {
                let lists_all =
                    self.is_full() || files.iter().any(|file| file.status == Status::Mismatch);
                self.list_or_count_imported(
                    &files,
                    if lists_all {
                        usize::MAX
                    } else {
                        FEW_BLOCKING_IMPORTS
                    },
                )?;
                if let Some(layer) = layer {
                    self.line(&[(PLAIN, &format!("    from: {layer}"))])?;
                }
                self.paragraph("    why:  ", PLAIN, &format!("{cause}."))?;
            }
            self.paragraph("    next: ", PLAIN, next_step)?;
        }
        Ok(())
    }
}

fn title(file: &File) -> String {
    match (file.status, &file.reason) {
        (Status::Verified, _) => "verified, under metadata that is not current".to_owned(),
        (status, Some(reason)) => format!("{}: {reason}", status.name()),
        (status, None) => status.name().to_owned(),
    }
}
