//! The lock files of npm, pnpm and Yarn. Each is recognised by its content.
//!
//! An address can hold a credential, so no error repeats one.

mod addresses;
mod integrity;
mod json;
mod package_lock;
mod pnpm;
mod pnpm_keys;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;
mod yarn;

use crate::messages::error::{Error, Result};
use crate::verify::trust::{LockedPackage, LockedPackages, Origin};

/// The name of the one format that says nothing of workspaces.
pub(super) const YARN: &str = "yarn.lock";

/// Reads a lock, or gives `None` if the text is in none of this family's formats.
pub(crate) fn read(text: &str) -> Option<Result<LockedPackages>> {
    let (format, packages) = if package_lock::recognises(text) {
        ("package-lock.json", package_lock::read(text))
    } else if pnpm::recognises(text) {
        ("pnpm-lock.yaml", pnpm::read(text))
    } else if yarn::recognises(text) {
        (YARN, yarn::read(text))
    } else {
        return None;
    };
    Some(packages.map(|packages| LockedPackages { format, packages }))
}

/// A package. Those of the names of its folders that are not its own name become its aliases.
fn package<'a>(
    name: &str,
    version: Option<&str>,
    folder_names: impl IntoIterator<Item = &'a str>,
    origin: Origin,
) -> LockedPackage {
    let mut aliases: Vec<&str> = folder_names.into_iter().collect();
    aliases.retain(|alias| *alias != name);
    aliases.sort_unstable();
    aliases.dedup();
    LockedPackage {
        name: name.to_owned(),
        version: version.map(str::to_owned),
        aliases: aliases.into_iter().map(str::to_owned).collect(),
        origin,
    }
}

/// Splits `NAME@REST`, where the name can start with the `@` of a scope.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let (at, _) = text.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The lines that are neither blank nor a comment.
fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_content = |line: &str| !line.is_empty() && !line.starts_with('#');
    (1..)
        .zip(text.lines())
        .filter(move |(_, line)| is_content(line.trim()))
}

fn malformed(line: usize, cause: impl Into<String>) -> Error {
    at_line(
        line,
        Error::new(cause, "Write the lock again with the tool that made it."),
    )
}

fn at_line(line: usize, error: Error) -> Error {
    error.about(format_args!("line {line}"))
}
