//! Which keys a TOML file sets, judged line by line, so that a damaged lock is still recognised.

use std::collections::HashSet;

/// Pairs of a table's name and a key in it. The top of the file is the table with the empty name.
pub(super) struct Outline<'a>(HashSet<(&'a str, &'a str)>);

/// The tables that tell the formats apart.
const TELLING_TABLES: [&str; 3] = ["", "package", "metadata"];

impl<'a> Outline<'a> {
    /// The outline is empty if the text does not start as TOML does.
    pub(super) fn of(text: &'a str) -> Self {
        let is_content = |line: &&str| {
            !line.is_empty() && !line.starts_with('#') && !line.starts_with("<<<<<<<")
        };
        let mut keys = HashSet::new();
        let mut table = "";
        for (position, line) in text.lines().map(str::trim).filter(is_content).enumerate() {
            if let Some(name) = table_name(line) {
                table = name;
            } else if let Some(key) = key(line) {
                if TELLING_TABLES.contains(&table) {
                    keys.insert((table, key));
                }
            } else if position == 0 {
                break;
            }
        }
        Self(keys)
    }

    pub(super) fn has(&self, table: &str, key: &str) -> bool {
        self.0.contains(&(table, key))
    }
}

fn table_name(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix('[')?.split_once(']')?;
    Some(name.trim_start_matches('[').trim())
}

fn key(line: &str) -> Option<&str> {
    let key = line.split_once('=')?.0.trim().trim_matches(['"', '\'']);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    key.bytes().all(is_plain).then_some(key)
}
