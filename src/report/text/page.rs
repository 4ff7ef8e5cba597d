//! Writing lines, paragraphs and headings.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::messages::text::printable;
use crate::report::{Detail, Layout};
use crate::verify::verdict::{Outcome, Verdict};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const OPEN: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();

pub(super) fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Pass => GOOD,
        Outcome::Incomplete => OPEN,
        Outcome::Fail => BAD,
    }
}

/// One verdict's text. Only [`Page::line`] writes to it, and that makes every string printable.
pub(super) struct Page<'a> {
    pub(super) verdict: &'a Verdict,
    pub(super) layout: Layout,
    out: &'a mut dyn Write,
    lines_written: usize,
}

impl<'a> Page<'a> {
    pub(super) fn new(verdict: &'a Verdict, layout: Layout, out: &'a mut dyn Write) -> Self {
        Self {
            verdict,
            layout,
            out,
            lines_written: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.layout.detail == Detail::Full
    }

    pub(super) fn lines_written(&self) -> usize {
        self.lines_written
    }

    pub(super) fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        self.lines_written += 1;
        for (style, part) in parts {
            write!(self.out, "{style}{}{style:#}", printable(part))?;
        }
        writeln!(self.out)
    }

    pub(super) fn blank_line(&mut self) -> io::Result<()> {
        self.line(&[])
    }

    pub(super) fn heading(&mut self, title: &str) -> io::Result<()> {
        self.blank_line()?;
        self.line(&[(BOLD, title)])
    }

    /// Wraps the text beside a margin such as `"  - "`. Later lines are indented as far.
    pub(super) fn paragraph(&mut self, margin: &str, style: Style, text: &str) -> io::Result<()> {
        self.wrapped(margin, &" ".repeat(margin.len()), style, text)
    }

    /// Wraps an item that has no bullet. Its later lines are indented further.
    pub(super) fn item(&mut self, indent: &str, style: Style, text: &str) -> io::Result<()> {
        self.wrapped(indent, &format!("{indent}    "), style, text)
    }

    fn wrapped(&mut self, first: &str, later: &str, style: Style, text: &str) -> io::Result<()> {
        // Paths, digests and flags stay whole, so that they can be copied.
        let options = textwrap::Options::new(self.layout.columns)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .initial_indent(first)
            .subsequent_indent(later);
        let text = printable(text);
        let lines = textwrap::wrap(&text, options);
        lines
            .iter()
            .try_for_each(|line| self.line(&[(style, line)]))
    }
}
