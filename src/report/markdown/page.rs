//! Markdown that stays within a size, and in which foreign text stays text.

use crate::messages::text::printable;

/// What headings and the words "and N more" can take, which are written whatever the room.
const RESERVE: usize = 4 << 10;

pub(super) struct Page {
    pub(super) text: String,
    /// In bytes.
    pub(super) room: usize,
}

impl Page {
    pub(super) fn with_room(room: usize) -> Self {
        Self {
            text: String::new(),
            room,
        }
    }

    pub(super) fn room_left(&self) -> usize {
        self.room.saturating_sub(self.text.len() + RESERVE)
    }

    /// For a few words of the program's own.
    pub(super) fn heading(&mut self, words: &str) {
        self.text += &format!("{words}\n\n");
    }

    pub(super) fn paragraph(&mut self, line: String) {
        self.block("", [line].into_iter(), self.share());
    }

    /// Writes nothing if there is no item.
    pub(super) fn list(&mut self, heading: &str, items: impl Iterator<Item = String>) {
        let items = items.map(|item| format!("- {item}"));
        self.block(&format!("### {heading}\n\n"), items, self.share());
    }

    /// It may take half of the room that is left, so that the next table has some too.
    pub(super) fn table(&mut self, headings: [&str; 4], rows: impl Iterator<Item = [String; 4]>) {
        let top = format!("| {} |\n| --- | --- | --- | --- |\n", headings.join(" | "));
        let rows = rows.map(|cells| format!("| {} |", cells.join(" | ")));
        self.block(&top, rows, self.room_left() / 2);
    }

    /// The room for one paragraph or list. A report has fewer than twenty of those.
    fn share(&self) -> usize {
        self.room / 24
    }

    /// Writes as many lines as fit, and counts the others.
    fn block(&mut self, top: &str, lines: impl Iterator<Item = String>, share: usize) {
        let mut lines = lines.peekable();
        if lines.peek().is_none() {
            return;
        }
        let end = self.text.len().saturating_add(share.min(self.room_left()));
        let mut lines = lines.map(|line| cut(line, share / 2)).peekable();
        self.text += top;
        while let Some(line) = lines.next_if(|line| self.text.len() + line.len() < end) {
            self.text += &line;
            self.text.push('\n');
        }
        if let more @ 1.. = lines.count() {
            self.text += &format!(
                "\nAnd {more} more, for which there is no room. The other formats have all.\n"
            );
        }
        self.text.push('\n');
    }
}

fn cut(mut line: String, most_bytes: usize) -> String {
    if line.len() > most_bytes {
        line.truncate(line.floor_char_boundary(most_bytes));
        line.push('…');
    }
    line
}

/// Text that no renderer takes for markup, a link or the end of a table's cell.
pub(crate) fn inert(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let mut inert = String::with_capacity(text.len());
    for (position, character) in characters.iter().enumerate() {
        let (before, after) = (&characters[..position], &characters[position + 1..]);
        let in_a_word = before
            .last()
            .zip(after.first())
            .is_some_and(|(left, right)| left.is_alphanumeric() && right.is_alphanumeric());
        match character {
            '<' => inert += "&lt;",
            '>' => inert += "&gt;",
            '&' => inert += "&amp;",
            '|' => inert += "&#124;",
            '_' if in_a_word => inert.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '#' | '~' | '$' | '@' => {
                inert.extend(['\\', *character])
            }
            ':' if after.starts_with(&['/', '/']) => inert += "\\:",
            '.' if before.ends_with(&['w'; 3]) => inert += "\\.",
            _ => inert.push(*character),
        }
    }
    inert
}
