//! Splits a requirements file into statements as pip does: lines are joined first, and comments
//! are removed after that.

/// One requirement or one line of options, split into words.
pub(super) struct Statement {
    pub(super) words: Vec<Word>,
}

pub(super) struct Word {
    pub(super) text: String,
    /// The line on which it starts.
    pub(super) line: usize,
}

impl Statement {
    pub(super) fn line(&self) -> usize {
        self.words.first().map_or(1, |word| word.line)
    }

    /// The text before the first option, and the words from that option on.
    pub(super) fn subject_and_options(&self) -> (String, &[Word]) {
        let is_subject = |word: &&Word| !word.text.starts_with('-');
        let length = self.words.iter().take_while(is_subject).count();
        let (subject, options) = self.words.split_at(length);
        (joined(subject), options)
    }
}

pub(super) fn joined(words: &[Word]) -> String {
    let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
    texts.join(" ")
}

/// The statements of a file. Each has at least one word.
pub(super) fn statements(text: &str) -> impl Iterator<Item = Statement> {
    let mut lines = (1..).zip(text.lines()).peekable();
    let possibly_empty = std::iter::from_fn(move || {
        lines.peek()?;
        let mut words = words_to_end_of_statement(&mut lines);
        let comment = words.iter().position(|word| word.text.starts_with('#'));
        words.truncate(comment.unwrap_or(words.len()));
        Some(Statement { words })
    });
    possibly_empty.filter(|statement| !statement.words.is_empty())
}

fn words_to_end_of_statement<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    let mut is_inside_word = false;
    for (line, text) in lines {
        // A line that is all comment ends the statement, even if it ends with a backslash.
        if text.trim_start().starts_with('#') {
            break;
        }
        for character in text.trim_end_matches('\\').chars() {
            match words.last_mut() {
                _ if character.is_whitespace() => {}
                Some(word) if is_inside_word => word.text.push(character),
                _ => words.push(Word {
                    text: character.to_string(),
                    line,
                }),
            }
            is_inside_word = !character.is_whitespace();
        }
        if !text.ends_with('\\') {
            break;
        }
    }
    words
}
