//! The scripts that installers write, byte for byte. The only part of one that no wheel gives is
//! the interpreter's path, and that is restricted so that it cannot carry code.

use std::collections::HashMap;

use super::layout::is_interpreter;
use crate::verify::proof::is_plain_path;

/// Where a first line cannot name the interpreter, a line that both `sh` and Python accept does.
const THROUGH_SHELL: [&str; 2] = ["#!/bin/sh\n'''exec' ", " \"$0\" \"$@\"\n' '''\n"];
/// How uv names the script's own folder in a relocatable environment.
const OWN_FOLDER: &str = "\"$(dirname -- \"$(realpath -- \"$0\")\")\"/";

const CODING: &str = "# -*- coding: utf-8 -*-\n";

/// Each known form of a console script: what comes before `import sys`, the quotation mark, and the
/// lines that tidy the script's own name. Those have `'` for the quotation mark.
const FORMS: [(&[&str], &str, &str); 5] = [
    // pip up to 25.1.
    (&[CODING, "import re\n"], "'", BY_PATTERN),
    // The `installer` library, which Poetry and PDM use, and early releases of uv.
    (&[CODING, "import re\n"], "\"", BY_PATTERN),
    // pip 25.2 and 25.3.
    (
        &[],
        "'",
        "    if sys.argv[0].endswith('.exe'):\n        sys.argv[0] = sys.argv[0][:-4]\n",
    ),
    // pip 26.
    (
        &[],
        "'",
        "    sys.argv[0] = sys.argv[0].removesuffix('.exe')\n",
    ),
    // uv.
    (&[CODING], "\"", BY_TWO_SUFFIXES),
];
const BY_PATTERN: &str = "    sys.argv[0] = re.sub(r'(-script\\.pyw|\\.exe)?$', '', sys.argv[0])\n";
const BY_TWO_SUFFIXES: &str = concat!(
    "    if sys.argv[0].endswith('-script.pyw'):\n",
    "        sys.argv[0] = sys.argv[0][:-11]\n",
    "    elif sys.argv[0].endswith('.exe'):\n",
    "        sys.argv[0] = sys.argv[0][:-4]\n",
);

/// The function that a console script calls.
pub(super) struct EntryPoint<'a> {
    module: &'a str,
    function: &'a str,
}

impl EntryPoint<'_> {
    /// Every script that a known installer writes for it. If the interpreter is not acceptable,
    /// these are the scripts for `python`, which no observed file with that hint equals.
    pub(super) fn scripts(&self, interpreter: &str) -> Vec<String> {
        let Self { module, function } = self;
        let imported = function.split('.').next().unwrap_or(function);
        let headers = Some(headers(interpreter)).filter(|headers| !headers.is_empty());
        let mut scripts = Vec::new();
        for header in headers.unwrap_or_else(|| vec!["#!python\n".to_owned()]) {
            for (first, quote, tidying) in FORMS {
                let (first, tidying) = (first.concat(), tidying.replace('\'', quote));
                scripts.push(format!(
                    "{header}{first}import sys\nfrom {module} import {imported}\n\
                     if __name__ == {quote}__main__{quote}:\n{tidying}    sys.exit({function}())\n"
                ));
            }
        }
        scripts
    }
}

/// The scripts that `entry_points.txt` declares, by name.
pub(super) fn entry_points(text: &str) -> HashMap<&str, EntryPoint<'_>> {
    let (mut declared, mut in_scripts) = (HashMap::new(), false);
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            in_scripts = matches!(line, "[console_scripts]" | "[gui_scripts]");
        } else if let Some((name, target)) = line.split_once('=').filter(|_| in_scripts)
            && let Some((module, rest)) = target.split_once(':')
        {
            // Extras can follow, in brackets.
            let function = rest.split('[').next().unwrap_or(rest).trim();
            declared.insert(
                name.trim(),
                EntryPoint {
                    module: module.trim(),
                    function,
                },
            );
        }
    }
    declared
}

/// pip also installs its own script under names with the interpreter's version.
pub(super) fn find<'s, 'a>(
    declared: &'s HashMap<&str, EntryPoint<'a>>,
    name: &[u8],
) -> Option<&'s EntryPoint<'a>> {
    let name = str::from_utf8(name).ok()?;
    let without_version = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    declared
        .get(name)
        .or_else(|| declared.get("pip").filter(|_| without_version == "pip"))
}

/// A space would let the kernel or the shell take part of the path as an argument.
pub(super) fn has_simple_header(interpreter: &str) -> bool {
    interpreter.starts_with('/')
        && is_plain_path(interpreter, &[])
        && is_interpreter(interpreter.as_bytes())
}

/// Each way in which installers begin a script for this interpreter.
pub(super) fn headers(interpreter: &str) -> Vec<String> {
    if !is_plain_path(interpreter, &[' ']) || !is_interpreter(interpreter.as_bytes()) {
        return Vec::new();
    }
    let through_shell = |word: String| THROUGH_SHELL.join(&word);
    if !interpreter.contains('/') {
        return vec![through_shell(format!("{OWN_FOLDER}'{interpreter}'"))];
    } else if !interpreter.starts_with('/') {
        return Vec::new();
    }
    let mut headers = vec![
        through_shell(format!("'{interpreter}'")),
        through_shell(format!("\"{interpreter}\"")),
    ];
    if has_simple_header(interpreter) {
        headers.extend([
            through_shell(interpreter.to_owned()),
            format!("#!{interpreter}\n"),
        ]);
    }
    headers
}

/// The interpreter that a script's header names. This is a hint, for [`headers`] to judge.
pub(crate) fn interpreter_of(script: &str) -> Option<&str> {
    let word = match script.strip_prefix(THROUGH_SHELL[0]) {
        Some(rest) => rest.split_once(THROUGH_SHELL[1])?.0,
        None => script.strip_prefix("#!")?.split('\n').next()?,
    };
    Some(
        word.strip_prefix(OWN_FOLDER)
            .unwrap_or(word)
            .trim_matches(['\'', '"']),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_header_gives_its_interpreter_back() {
        for (interpreter, forms) in [
            ("/v/bin/python3", 4),
            ("/my env/bin/python", 2),
            ("python", 1),
        ] {
            let headers = headers(interpreter);
            let found: Vec<_> = headers
                .iter()
                .map(|header| interpreter_of(header))
                .collect();
            assert_eq!(found, vec![Some(interpreter); forms]);
        }
    }

    #[test]
    fn an_interpreter_carries_no_code() {
        for path in [
            "/v/python\rimport evil",
            "/coding=utf-7/python",
            "/$(evil)/python",
            "/a'/python",
            "/bin/perl",
            "../python",
        ] {
            assert_eq!(headers(path), [""; 0], "{path}");
        }
        let with_arguments = headers("/usr/bin/env -S evil /python");
        assert!(
            with_arguments
                .iter()
                .all(|header| header.starts_with("#!/bin/sh\n"))
        );
    }
}
