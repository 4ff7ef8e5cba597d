//! Writing a lineage as text, Markdown, JSON or an in-toto statement.

use std::io::{self, Write};

use serde_json::json;

use super::Lineage;
use super::sections::Section;
use crate::attest::{Statement, resource};
use crate::encoding::names::named_enum;
use crate::ledger::RECORDS;
use crate::messages::text::printable;
use crate::report::{self, inert_markdown};

const PREDICATE_TYPE: &str = "urn:distproof:lineage:v1";

named_enum! {
    pub(crate) enum Format {
        Text = "text",
        Json = "json",
        Markdown = "markdown",
        InToto = "in-toto",
    }
}

impl Lineage {
    pub(crate) fn render(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => self.write_text(out),
            Format::Json => report::json_line(self, out),
            Format::Markdown => self.write_markdown(out),
            Format::InToto => report::json_line(&self.statement(), out),
        }
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.answer))?;
        for Section { heading, lines } in self.sections() {
            writeln!(out, "\n{}", printable(&heading))?;
            for line in lines {
                writeln!(out, "  {}", printable(&line))?;
            }
        }
        Ok(())
    }

    fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "## Lineage of {}\n", inert_markdown(&self.target))?;
        writeln!(out, "{}", inert_markdown(&self.answer))?;
        for Section { heading, lines } in self.sections() {
            writeln!(out, "\n### {}\n", inert_markdown(&heading))?;
            for line in lines {
                let indent = if line.starts_with(' ') { "  " } else { "" };
                writeln!(out, "{indent}- {}", inert_markdown(line.trim_start()))?;
            }
        }
        Ok(())
    }

    /// Its subjects are the starts and the ledger's last line.
    fn statement(&self) -> Statement {
        let starts = (self.records.iter())
            .filter(|record| self.starts.contains(&record.id))
            .map(|record| resource(&record.id, record.sha256));
        let head = self
            .head
            .map(|head| resource(&format!("{RECORDS}#head"), head));
        Statement::new(starts.chain(head).collect(), PREDICATE_TYPE, json!(self))
    }
}
