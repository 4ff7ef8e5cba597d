//! A table of a draft that stands for many files at once.

use super::wording::{commented_out, explanation, list_item};

pub(super) struct Table {
    pub(super) explanation: String,
    /// What the reviewer has to run. It stands on a line of its own, to be copied.
    pub(super) command: Option<String>,
    /// Its TOML.
    pub(super) lines: Vec<String>,
    /// The name and the bytes of a file that it names, for the trial of the draft.
    pub(super) file: Option<(String, Vec<u8>)>,
}

impl Table {
    /// As it stands in a draft, after an empty line.
    pub(super) fn paragraph(&self) -> String {
        let mut lines = explanation(&self.explanation);
        lines.extend(self.command.as_deref().map(list_item));
        lines.extend(self.lines.iter().map(|line| commented_out(line)));
        format!("\n{}\n", lines.join("\n"))
    }
}
