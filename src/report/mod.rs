//! Rendering a verdict, one file for each format. Every format lists every file.

mod facts;
mod json;
mod text;

use std::io::{self, Write};
use std::str::FromStr;

pub(crate) use self::json::line as json_line;
pub(crate) use self::text::line as text_line;
use crate::verdict::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

/// Choices that only the formats meant for people make use of.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) columns: usize,
    /// Count the files that do not block, instead of listing them.
    pub(crate) brief: bool,
}

impl Format {
    /// Text carries ANSI styles; the caller strips them unless it writes to a terminal.
    pub(crate) fn render(self, verdict: &Verdict, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Text => text::render(verdict, layout, out),
            Self::Json => json::line(verdict, out),
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(format!("the formats are text and json, not \"{name}\"")),
        }
    }
}
