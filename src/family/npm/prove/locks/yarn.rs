//! The `yarn.lock` of Yarn 1.
//!
//! An entry starts with a line of patterns such as `"a@^1", "b@npm:a@1":`. Its fields are indented
//! by two spaces. Deeper lines list its dependencies, which have entries of their own.

use std::collections::HashMap;

use super::tree::REPEATED_KEY;
use super::{addresses, at_line, content_lines, integrity, malformed, package, split_name};
use crate::messages::error::{Error, Result};
use crate::verify::trust::{LockedHash, LockedPackage, Origin};

const HEADER: &str = "# yarn lockfile v";

/// The first key in the lock of Yarn 2 and later.
const LATER_YARN: &str = "__metadata:";

pub(super) fn recognises(text: &str) -> bool {
    let mut lines = content_lines(text).map(|(_, line)| line);
    let starts_as_lock = match (lines.next(), lines.next()) {
        (Some(LATER_YARN), _) => true,
        (Some(first), Some(second)) => {
            first.contains('@') && first.ends_with(':') && second.starts_with("  version \"")
        }
        _ => false,
    };
    starts_as_lock || stated_format(text).is_some()
}

/// The format version in the comments at the top, and its line.
fn stated_format(text: &str) -> Option<(usize, u32)> {
    (1..)
        .zip(text.lines())
        .take_while(|(_, line)| line.is_empty() || line.starts_with('#'))
        .find_map(|(number, line)| Some((number, line.strip_prefix(HEADER)?.trim().parse().ok()?)))
}

pub(super) fn read(text: &str) -> Result<Vec<LockedPackage>> {
    check_format(text)?;
    entries(text)?.iter().map(Entry::to_package).collect()
}

fn check_format(text: &str) -> Result<()> {
    if let Some((line, LATER_YARN)) = content_lines(text).next() {
        let error = Error::new(
            "this is a lock of Yarn 2 or later, whose checksums are of Yarn's own zip files and \
             prove no published tarball",
            "Install with npm, pnpm or Yarn 1, and give that tool's lock.",
        );
        return Err(at_line(line, error));
    }
    match stated_format(text) {
        Some((line, version @ 2..)) => {
            let cause = format!("the lock has format version {version}, and this release reads 1");
            Err(at_line(line, Error::unsupported(cause)))
        }
        _ => Ok(()),
    }
}

struct Entry {
    line: usize,
    patterns: Vec<Pattern>,
    fields: HashMap<String, Field>,
}

/// A dependency as a `package.json` asked for it.
struct Pattern {
    folder_name: String,
    /// A range of versions, an alias such as `npm:NAME@RANGE`, or an address.
    request: String,
}

struct Field {
    line: usize,
    value: String,
}

fn entries(text: &str) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    for (line, content) in content_lines(text) {
        let broken = || malformed(line, "this is not a valid line of a yarn.lock");
        let unindented = content.trim_start_matches(' ');
        match (content.len() - unindented.len(), entries.last_mut()) {
            (0, _) => entries.push(Entry {
                line,
                patterns: patterns(content.trim_end()).ok_or_else(broken)?,
                fields: HashMap::new(),
            }),
            (2, Some(entry)) => {
                let (key, value) = field(unindented.trim_end()).ok_or_else(broken)?;
                if entry.fields.insert(key, Field { line, value }).is_some() {
                    return Err(malformed(line, REPEATED_KEY));
                }
            }
            (4.., Some(_)) => {}
            _ => return Err(broken()),
        }
    }
    Ok(entries)
}

fn patterns(heading: &str) -> Option<Vec<Pattern>> {
    let mut unread = heading.strip_suffix(':')?;
    let mut patterns = Vec::new();
    loop {
        let (pattern, rest) = token(unread)?;
        let (folder_name, request) = split_name(&pattern).unwrap_or((&pattern, ""));
        patterns.push(Pattern {
            folder_name: folder_name.to_owned(),
            request: request.to_owned(),
        });
        if rest.is_empty() {
            return Some(patterns);
        }
        unread = rest.strip_prefix(',')?.trim_start();
    }
}

/// Reads `KEY VALUE`. The value is empty for `KEY:`, which opens a deeper list.
fn field(text: &str) -> Option<(String, String)> {
    if let Some(key) = text.strip_suffix(':').filter(|key| !key.contains(' ')) {
        return Some((key.to_owned(), String::new()));
    }
    let (key, rest) = token(text)?;
    let (value, rest) = token(rest.trim_start())?;
    let key = key.trim_end_matches(':').to_owned();
    rest.is_empty().then_some((key, value))
}

/// A bare word or a JSON string, and the text after it.
fn token(text: &str) -> Option<(String, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let string = strings.next()?.ok()?;
        return Some((string, text.get(strings.byte_offset()..)?));
    }
    let (word, rest) = text.split_at(text.find([' ', ',']).unwrap_or(text.len()));
    (!word.is_empty()).then(|| (word.to_owned(), rest))
}

impl Entry {
    fn to_package(&self) -> Result<LockedPackage> {
        let version = self.value("version");
        let version = version.ok_or_else(|| malformed(self.line, "\"version\" is missing"))?;
        let folder_names = self.patterns.iter().map(|pattern| &*pattern.folder_name);
        Ok(package(
            self.name(),
            Some(version),
            folder_names,
            self.origin()?,
        ))
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(|field| field.value.as_str())
    }

    /// An alias tells the real name best, because Yarn can write the alias in the field `name`.
    fn name(&self) -> &str {
        let behind_alias = self.patterns.iter().find_map(|pattern| {
            let target = pattern.request.strip_prefix("npm:")?;
            Some(split_name(target).map_or(target, |(name, _)| name))
        });
        let first_folder = self.patterns.first().map(|pattern| &*pattern.folder_name);
        behind_alias
            .or(self.value("name"))
            .or(first_folder)
            .unwrap_or_default()
    }

    fn origin(&self) -> Result<Origin> {
        let mut hashes = match self.fields.get("integrity") {
            Some(field) => integrity::strongest(&field.value, field.line)?,
            None => Vec::new(),
        };
        let Some(resolved) = self.value("resolved") else {
            let mut requests = self.patterns.iter().map(|pattern| &*pattern.request);
            let folder = requests.find_map(folder_address);
            return Ok(addresses::origin(folder.as_deref(), hashes));
        };
        let (address, fragment) = resolved.split_once('#').unwrap_or((resolved, ""));
        if hashes.is_empty() && addresses::is_sha1(fragment) {
            hashes.push(LockedHash::Unusable("SHA-1"));
        }
        Ok(addresses::origin(Some(address), hashes))
    }
}

/// The address of the folder that a request names. Yarn also takes a path without `file:`.
fn folder_address(request: &str) -> Option<String> {
    let is_path = ["./", "../", "/"]
        .iter()
        .any(|start| request.starts_with(start));
    let address = if is_path {
        format!("file:{request}")
    } else {
        request.to_owned()
    };
    addresses::is_folder(&address).then_some(address)
}
