//! Which interpreter a program is, and which scripts its arguments name.

use crate::collect::imports::file_name;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Language {
    Python,
    Node,
    Perl,
    Ruby,
    Php,
    Shell,
}

/// An interpreter's options, as far as it takes to find the script among them.
struct Syntax {
    /// Letters that give the program in another way, so that no argument is a script.
    inline: &'static str,
    /// Letters whose value is the rest of the argument, or else the next argument.
    with_value: &'static str,
    /// Letters whose value can only be the rest of the argument.
    with_attached_value: &'static str,
    /// Options whose value is a further script.
    with_script: &'static [&'static str],
    long_inline: &'static [&'static str],
    long_with_value: &'static [&'static str],
}

impl Language {
    /// By the name of the executable itself, which may end in a version.
    pub(super) fn of(executable: &[u8], first_argument: &[u8]) -> Option<Self> {
        let name = match file_name(executable) {
            b"busybox" => file_name(first_argument),
            name => name,
        };
        let stem = name.split(u8::is_ascii_digit).next().unwrap_or_default();
        match stem {
            b"python" | b"pypy" | b"platform-python" => Some(Self::Python),
            b"node" | b"nodejs" | b"node-" => Some(Self::Node),
            b"perl" => Some(Self::Perl),
            b"ruby" => Some(Self::Ruby),
            b"php" => Some(Self::Php),
            b"sh" | b"ash" | b"dash" | b"bash" | b"ksh" | b"mksh" | b"zsh" => Some(Self::Shell),
            _ => None,
        }
    }

    fn syntax(self) -> Syntax {
        let short = |inline, with_value, with_attached_value| Syntax {
            inline,
            with_value,
            with_attached_value,
            with_script: &[],
            long_inline: &[],
            long_with_value: &[],
        };
        match self {
            Self::Python => Syntax {
                long_with_value: &["--check-hash-based-pycs"],
                ..short("cm", "WX", "")
            },
            Self::Node => Syntax {
                with_script: &["-r", "--require", "--import", "--loader"],
                long_inline: &["--eval", "--print", "--run"],
                long_with_value: &[
                    "--conditions",
                    "--disable-warning",
                    "--env-file",
                    "--env-file-if-exists",
                    "--input-type",
                    "--openssl-config",
                    "--title",
                ],
                ..short("ep", "C", "")
            },
            Self::Perl => short("eE", "I", "CDFMVdimx"),
            Self::Ruby => short("e", "CEIr", "FKWix"),
            Self::Php => short("rBRE", "Scdtz", ""),
            // The text for `-c` stands where a script would, so it is no inline option here.
            Self::Shell => Syntax {
                with_script: &["--rcfile", "--init-file"],
                ..short("", "oO", "")
            },
        }
    }
}

#[derive(Default, PartialEq, Eq, Debug)]
pub(super) struct Invocation<'a> {
    pub(super) scripts: Vec<&'a [u8]>,
    /// What a shell was given with `-c`.
    pub(super) shell_text: Option<&'a [u8]>,
    /// The program comes from standard input.
    pub(super) runs_input: bool,
    /// The options that are single letters without a value.
    pub(super) letters: Vec<u8>,
}

impl<'a> Invocation<'a> {
    /// `arguments` are those after the program's own name.
    pub(super) fn parse(language: Language, arguments: &[&'a [u8]]) -> Self {
        let (syntax, is_shell) = (language.syntax(), language == Language::Shell);
        let is_among = |word: &[u8], list: &[&str]| list.iter().any(|it| it.as_bytes() == word);
        let mut parsed = Self::default();
        let mut words = arguments.iter().copied();
        let operand = loop {
            let Some(word) = words.next() else { break None };
            let mut halves = word.splitn(2, |byte| *byte == b'=');
            let (option, value) = (halves.next().unwrap_or_default(), halves.next());
            match word {
                b"--" => break words.next(),
                b"-" if is_shell => break words.next(),
                _ if is_among(option, syntax.with_script) => {
                    parsed.scripts.extend(value.or_else(|| words.next()));
                }
                _ if is_among(option, syntax.long_inline) => return parsed,
                _ if is_among(word, syntax.long_with_value) => _ = words.next(),
                [b'-', b'-', ..] => {}
                [b'-' | b'+', letters @ ..] if !letters.is_empty() => {
                    for (position, letter) in letters.iter().enumerate() {
                        let is_in = |letters: &str| letters.as_bytes().contains(letter);
                        if is_in(syntax.inline) {
                            return parsed;
                        }
                        if is_in(syntax.with_value) && position + 1 == letters.len() {
                            words.next();
                        }
                        if is_in(syntax.with_value) || is_in(syntax.with_attached_value) {
                            break;
                        }
                        parsed.letters.push(*letter);
                    }
                }
                _ => break Some(word),
            }
        };
        match operand {
            _ if is_shell && parsed.letters.contains(&b'c') => parsed.shell_text = operand,
            _ if is_shell && parsed.letters.contains(&b's') => parsed.runs_input = true,
            Some(b"-") => parsed.runs_input = true,
            Some(script) => parsed.scripts.push(script),
            None => {
                let only_prints = |word: &&[u8]| {
                    let is_verbose = is_shell || language == Language::Python;
                    is_among(word, &["--help", "--version"])
                        || (!is_shell && is_among(word, &["-h", "-V"]))
                        || (!is_verbose && *word == b"-v")
                };
                parsed.runs_input = !arguments.iter().any(only_prints);
            }
        }
        parsed
    }
}

#[cfg(test)]
mod tests {
    use super::Language::{Node, Perl, Php, Python, Ruby, Shell};
    use super::*;

    #[test]
    fn the_input_is_the_script_unless_an_option_only_prints() {
        for (language, option, runs_input) in [
            (Perl, "-w", true),
            (Perl, "-v", false),
            (Python, "-v", true),
            (Python, "-V", false),
            (Node, "--no-warnings", true),
            (Shell, "--norc", true),
            (Shell, "--version", false),
        ] {
            let parsed = Invocation::parse(language, &[option.as_bytes()]);
            assert_eq!(parsed.runs_input, runs_input, "{language:?} {option}");
        }
    }

    #[test]
    fn the_script_is_told_from_options_and_data() {
        for (language, line, scripts) in [
            (Python, "tool data", "tool"),
            (Python, "-IW error -Xutf8 tool data", "tool"),
            (Python, "-m json.tool data", ""),
            (Python, "-Bc pass data", ""),
            (Python, "- data", ""),
            (
                Node,
                "--env-file data -r one --import=two tool",
                "one two tool",
            ),
            (Node, "--eval 1 data", ""),
            (Perl, "-Mstrict -I lib -w tool data", "tool"),
            (Perl, "-i.old -lpe 1 data", ""),
            (Ruby, "-r json -- tool data", "tool"),
            (Php, "-d a=b -f tool data", "tool"),
            (Shell, "-euo pipefail +x tool data", "tool"),
            (Shell, "-ec true data", ""),
            (Shell, "-s data", ""),
        ] {
            let words: Vec<&[u8]> = line.split(' ').map(str::as_bytes).collect();
            let found = Invocation::parse(language, &words).scripts.join(&b' ');
            assert_eq!(found, scripts.as_bytes(), "{line}");
        }
    }
}
