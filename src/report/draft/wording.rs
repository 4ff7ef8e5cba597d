//! The two kinds of line in a draft: `#` comments out what a reviewer may accept, and `##`
//! explains.

use crate::messages::text::printable;

pub(super) fn commented_out(line: &str) -> String {
    format!("# {}", printable(line))
}

/// The text as the wrapped lines of an explanation.
pub(super) fn explanation(text: &str) -> Vec<String> {
    let options = textwrap::Options::new(100)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .initial_indent("## ")
        .subsequent_indent("## ");
    let text = printable(text);
    textwrap::wrap(&text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

/// One item of a list below an explanation.
pub(super) fn list_item(text: &str) -> String {
    format!("##   {}", printable(text))
}
