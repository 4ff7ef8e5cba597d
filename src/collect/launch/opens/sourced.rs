//! Which files a shell sources.
//!
//! A shell opens a file for `. FILE` just as it does for `< FILE`. So the text of its scripts is
//! searched for the names that follow `.` and `source`.

use std::collections::{HashMap, HashSet};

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
    /// Without their folders, which are often computed.
    names: HashSet<Vec<u8>>,
    /// The variables that are sourced, as in `. "$settings"`.
    variables: HashSet<Vec<u8>>,
    /// The names that each variable is given anywhere.
    values: HashMap<Vec<u8>, HashSet<Vec<u8>>>,
}

impl Sourced {
    pub(super) fn includes(&self, path: &[u8]) -> bool {
        let name = file_name(path);
        let is_value_of = |variable| {
            self.values
                .get(variable)
                .is_some_and(|it| it.contains(name))
        };
        let is_startup_file = STARTUP_FILES.iter().any(|known| known.as_bytes() == name)
            && (name.starts_with(b".") || path.starts_with(b"/etc/"));
        self.names.contains(name) || self.variables.iter().any(is_value_of) || is_startup_file
    }

    pub(super) fn add_name(&mut self, path: &[u8]) {
        self.names.insert(file_name(path).to_vec());
    }

    /// Takes in the text of a script.
    pub(super) fn search(&mut self, text: &[u8]) {
        let lines = text.split(|byte| *byte == b'\n');
        for line in lines.filter(|line| !line.trim_ascii_start().starts_with(b"#")) {
            let line = without_substitutions(line);
            line.split(|byte| b";&|()".contains(byte))
                .for_each(|command| self.search_command(command));
        }
    }

    fn search_command(&mut self, command: &[u8]) {
        let words = command.split(u8::is_ascii_whitespace);
        let words: Vec<&[u8]> = words
            .filter(|word| !word.is_empty())
            .skip_while(|word| BEFORE_COMMAND.iter().any(|it| it.as_bytes() == *word))
            .collect();
        match words[..] {
            [b"." | b"source", path, ..] => match file_name(path) {
                [b'$', variable @ ..] => {
                    let bare = variable.iter().filter(|byte| !b"{}".contains(byte));
                    self.variables.insert(bare.copied().collect());
                }
                _ => self.add_name(path),
            },
            [b"for", variable, b"in", ref paths @ ..] => {
                paths.iter().for_each(|path| self.assign(variable, path));
            }
            _ => {
                for word in words {
                    if let Some(equals) = memchr::memchr(b'=', word) {
                        self.assign(&word[..equals], &word[equals + 1..]);
                    }
                }
            }
        }
    }

    fn assign(&mut self, variable: &[u8], path: &[u8]) {
        let values = self.values.entry(variable.to_vec()).or_default();
        values.insert(file_name(path).to_vec());
    }
}

/// The line without quotes, and with each `$(...)` cut down to `$`, so that a path is one word.
fn without_substitutions(line: &[u8]) -> Vec<u8> {
    let (mut plain, mut depth) = (Vec::new(), 0_usize);
    for byte in line {
        match byte {
            b'(' if depth > 0 || plain.ends_with(b"$") => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b'"' | b'\'' | b'\\' => {}
            _ if depth > 0 => {}
            _ => plain.push(*byte),
        }
    }
    plain
}
