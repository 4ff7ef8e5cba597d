//! Rendering verdicts. Each format has its own module, and `facts` has the wording that they share.
//!
//! Every format accounts for every file, and says what is not covered.

mod branch;
mod builders;
mod csv;
pub(crate) mod cyclonedx;
pub(crate) mod diff;
pub(crate) mod draft;
pub(crate) mod explain;
mod facts;
pub(crate) mod fleet;
mod html;
mod json;
mod junit;
mod links;
mod markdown;
pub(crate) mod policy;
#[cfg(test)]
mod sample;
mod sarif;
mod text;

use std::io::{self, Write};
use std::str::FromStr;

pub(crate) use self::csv::cell as csv_cell;
pub(crate) use self::facts::file::state as file_state;
pub(crate) use self::facts::record::{of_launch as launch_facts, what};
pub(crate) use self::facts::tally::of_summary as counts;
use self::fleet::Fleet;
pub(crate) use self::html::fleet_page;
pub(crate) use self::json::line as json_line;
pub(crate) use self::markdown::inert as inert_markdown;
use crate::messages::error::Error;
use crate::verify::verdict::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
    Markdown,
    Html,
    Junit,
    Sarif,
    CycloneDx,
    Csv,
}

pub(crate) const FORMATS: [(&str, Format); 8] = [
    ("text", Format::Text),
    ("json", Format::Json),
    ("markdown", Format::Markdown),
    ("html", Format::Html),
    ("junit", Format::Junit),
    ("sarif", Format::Sarif),
    ("cyclonedx", Format::CycloneDx),
    ("csv", Format::Csv),
];

/// A bundle of a batch that gave no verdict. A report that left it out would look better than the
/// batch was.
pub(crate) struct Unread {
    pub(crate) path: String,
    pub(crate) error: Error,
}

pub(crate) type Replayed = Result<Verdict, Unread>;

/// What a report is about: one verdict, or a batch.
#[derive(Clone, Copy)]
pub(crate) struct Results<'a> {
    /// A large batch keeps these only if some format needs them.
    pub(crate) whole: &'a [Replayed],
    /// Present for a batch.
    pub(crate) fleet: Option<&'a Fleet>,
    /// Whether a format with an overview goes on to give each bundle's own report.
    pub(crate) has_pages: bool,
}

impl<'a> Results<'a> {
    pub(crate) fn without_overview(whole: &'a [Replayed]) -> Self {
        Self {
            whole,
            fleet: None,
            has_pages: true,
        }
    }

    /// A batch of one verdict is reported as that verdict.
    fn overview(self) -> Option<&'a Fleet> {
        self.fleet.filter(|_| !matches!(self.whole, [Ok(_)]))
    }
}

/// Choices that only the formats meant for people make use of.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) columns: usize,
    pub(crate) detail: Detail,
    pub(crate) batch: BatchStyle,
}

/// How much text and Markdown say about what does not block. What blocks is always listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Count all of it.
    Brief,
    /// List the code that is not verified, and count the rest unless there is little of it.
    Usual,
    /// List all of it.
    Full,
}

/// How text shows the bundles of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BatchStyle {
    LinePerBundle,
    PagePerBundle,
}

impl Format {
    /// Text carries ANSI styles; the caller strips them unless it writes to a terminal.
    pub(crate) fn render(
        self,
        all: Results<'_>,
        layout: Layout,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let results = all.whole;
        match self {
            Self::Text => results
                .iter()
                .try_for_each(|result| text::render(result, layout, out)),
            Self::Json => results
                .iter()
                .try_for_each(|result| json::render(result, out)),
            Self::Markdown => markdown::render(all, layout.detail, out),
            Self::CycloneDx => results
                .iter()
                .try_for_each(|result| cyclonedx::render(result, None, out)),
            Self::Html => html::render(all, out),
            Self::Junit => junit::render(results, out),
            Self::Sarif => sarif::render(results, out),
            Self::Csv => csv::render(results, out),
        }
    }

    /// Whether a batch's results can be written as they come.
    pub(crate) fn is_streamed(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::CycloneDx)
    }

    /// Whether a batch begins with a summary of its [`Fleet`], which can stand alone.
    pub(crate) fn has_overview(self) -> bool {
        matches!(self, Self::Html | Self::Markdown)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = FORMATS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        found.map(|(_, format)| *format).ok_or_else(|| {
            format!(
                "the formats are {}, not \"{name}\"",
                crate::messages::text::some_of(FORMATS.map(|(name, _)| name), usize::MAX)
            )
        })
    }
}
