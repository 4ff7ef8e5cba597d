//! Which files a shell sources.
//!
//! A shell opens a file for `. FILE` just as it does for `< FILE`. So the text of its scripts is
//! searched for the names that follow `.` and `source`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::Glob;

use crate::collect::imports::file_name;

/// The files that shells source unasked.
const STARTUP_FILES: [&str; 10] = [
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "bash.bashrc",
    "profile",
];
/// Words after which a command begins.
const BEFORE_COMMAND: [&str; 11] = [
    "!", "{", "builtin", "command", "do", "elif", "else", "if", "then", "until", "while",
];

#[derive(Clone, Default)]
pub(super) struct Sourced {
    /// Without their folders, which are often computed. Each can have wildcards.
    names: HashSet<Vec<u8>>,
    /// The variables that are sourced, as in `. "$settings"`.
    variables: HashSet<Vec<u8>>,
    /// The names that each variable is given anywhere.
    values: HashMap<Vec<u8>, HashSet<Vec<u8>>>,
}

impl Sourced {
    pub(super) fn includes(&self, path: &[u8]) -> bool {
        let name = file_name(path);
        let is_startup_file = STARTUP_FILES.iter().any(|known| known.as_bytes() == name)
            && (name.starts_with(b".") || path.starts_with(b"/etc/"));
        let values = (self.variables.iter()).filter_map(|variable| self.values.get(variable));
        let mut patterns = self.names.iter().chain(values.flatten());
        is_startup_file || patterns.any(|pattern| matches(pattern, name))
    }

    pub(super) fn add_name(&mut self, path: &[u8]) {
        self.names.insert(file_name(path).to_vec());
    }

    /// Takes in the text of a script.
    pub(super) fn search(&mut self, text: &[u8]) {
        let mut line = Vec::new();
        for part in text.split(|byte| *byte == b'\n') {
            if part.trim_ascii_start().starts_with(b"#") && line.is_empty() {
                continue;
            }
            line.extend(part.strip_suffix(b"\\").unwrap_or(part));
            if !part.ends_with(b"\\") {
                self.search_line(&std::mem::take(&mut line));
            }
        }
    }

    fn search_line(&mut self, line: &[u8]) {
        for list in command_lists(line) {
            list.split(|byte| b";&|()`".contains(byte))
                .for_each(|command| self.search_command(command));
        }
    }

    fn search_command(&mut self, command: &[u8]) {
        let words = command.split(u8::is_ascii_whitespace);
        let words: Vec<&[u8]> = words.filter(|word| !word.is_empty()).collect();
        for word in &words {
            if let Some(equals) = memchr::memchr(b'=', word) {
                self.assign(&word[..equals], &word[equals + 1..]);
            }
        }
        let is_prefix = |word: &&&[u8]| {
            word.contains(&b'=') || BEFORE_COMMAND.iter().any(|it| it.as_bytes() == **word)
        };
        match words[words.iter().take_while(is_prefix).count()..] {
            [b"." | b"source", b"--", path, ..] | [b"." | b"source", path, ..] => self.source(path),
            [b"for", variable, b"in", ref paths @ ..] => {
                paths.iter().for_each(|path| self.assign(variable, path));
            }
            _ => {}
        }
    }

    fn source(&mut self, word: &[u8]) {
        let (variable, name) = variable_and_name(word);
        self.variables.extend(variable.map(<[u8]>::to_vec));
        self.names.extend(name.map(<[u8]>::to_vec));
    }

    fn assign(&mut self, variable: &[u8], word: &[u8]) {
        let values = self.values.entry(variable.to_vec()).or_default();
        values.extend(variable_and_name(word).1.map(<[u8]>::to_vec));
    }
}

/// What gives a word its last name: a variable, plain text, or both as in `${variable:-text}`.
fn variable_and_name(word: &[u8]) -> (Option<&[u8]>, Option<&[u8]>) {
    let braces = memchr::memmem::rfind(word, b"${").zip(word.strip_suffix(b"}"));
    match (braces, file_name(word)) {
        (Some((start, word)), _) => {
            let mut halves = word[start + 2..].splitn(2, |byte| b"-=".contains(byte));
            let variable = halves.next().map(|it| it.strip_suffix(b":").unwrap_or(it));
            (variable, halves.next().map(file_name))
        }
        (None, [b'$', variable @ ..]) => (Some(variable), None),
        (None, name) => (None, Some(name)),
    }
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let glob = || Glob::new(str::from_utf8(pattern).ok()?).ok();
    pattern == name
        || (pattern.iter().any(|byte| b"*?[".contains(byte))
            && glob().is_some_and(|glob| glob.compile_matcher().is_match(OsStr::from_bytes(name))))
}

/// The line and what each `$(...)` in it holds, apart and without quotes. Only a `$` is left of a
/// substitution, so that a path is one word.
fn command_lists(line: &[u8]) -> Vec<Vec<u8>> {
    let (mut closed, mut outer, mut list) = (Vec::new(), Vec::new(), Vec::new());
    for byte in line {
        match byte {
            b'(' if !outer.is_empty() || list.ends_with(b"$") => {
                outer.push(std::mem::take(&mut list));
            }
            b')' if !outer.is_empty() => {
                closed.push(std::mem::replace(
                    &mut list,
                    outer.pop().unwrap_or_default(),
                ));
            }
            b'"' | b'\'' | b'\\' => {}
            _ => list.push(*byte),
        }
    }
    [closed, outer, vec![list]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_names_the_sourced_file_and_no_other() {
        for script in [
            "x=$(. lib/funcs); cat <data",
            "x=`. lib/funcs`",
            "X=1 . lib/funcs",
            "source -- lib/funcs",
            ". \\\n  lib/funcs data",
            ". \"${X:-lib/funcs}\"",
            "f=${X:-lib/funcs}; g=data; . ${f}",
            ". \"${0%/*}/funcs\"",
            ". \"$(dirname \"$(realpath \"$0\")\")/funcs\"",
            "for f in lib/fun*; do . \"$f\"; done",
        ] {
            let mut sourced = Sourced::default();
            sourced.search(script.as_bytes());
            let found = [&b"lib/funcs"[..], b"data"].map(|path| sourced.includes(path));
            assert_eq!(found, [true, false], "{script}");
        }
    }
}
