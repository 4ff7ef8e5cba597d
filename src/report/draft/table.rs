//! A table of a draft that stands for many files at once.

use super::wording::{commented_out, explanation};

pub(super) struct Table {
    pub(super) explanation: String,
    /// Its TOML.
    pub(super) lines: Vec<String>,
    /// The name and the bytes of a file that it names, for the trial of the draft.
    pub(super) file: Option<(String, Vec<u8>)>,
}

impl Table {
    /// As it stands in a draft, after an empty line.
    pub(super) fn paragraph(&self) -> String {
        let mut lines = explanation(&self.explanation);
        lines.extend(self.lines.iter().map(|line| commented_out(line)));
        format!("\n{}\n", lines.join("\n"))
    }
}
