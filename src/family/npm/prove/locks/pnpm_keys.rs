//! How each format of `pnpm-lock.yaml` spells the key of a package.

use super::split_name;

#[derive(Clone, Copy)]
pub(super) enum KeyStyle {
    /// `/NAME/VERSION_PEERS`.
    Format5,
    /// `/NAME@VERSION(PEERS)`.
    Format6,
    /// `NAME@VERSION`, to which a reference adds `(PEERS)`. An address can replace the version.
    Format9,
}

impl KeyStyle {
    pub(super) fn of_format(format_version: u32) -> Self {
        match format_version {
            5 => Self::Format5,
            6 => Self::Format6,
            _ => Self::Format9,
        }
    }

    /// The name and version in a key, as far as it has them.
    pub(super) fn name_and_version(self, key: &str) -> (Option<&str>, Option<&str>) {
        let Some((name, rest)) = self.split(key) else {
            return (None, None);
        };
        let is_version = rest.starts_with(|first: char| first.is_ascii_digit());
        (
            Some(name),
            rest.split(['_', '(']).next().filter(|_| is_version),
        )
    }

    fn split(self, key: &str) -> Option<(&str, &str)> {
        match self {
            Self::Format5 => key.strip_prefix('/')?.rsplit_once('/'),
            Self::Format6 => split_name(key.strip_prefix('/')?),
            Self::Format9 => split_name(key),
        }
    }

    /// The key to look up for a dependency. A dependency under a package's own name often has
    /// only a version, which is no key. One under another name always has the whole key.
    pub(super) fn key_in_reference(self, reference: &str) -> &str {
        match self {
            Self::Format5 | Self::Format6 => reference,
            Self::Format9 => without_peers(reference),
        }
    }
}

/// Removes the groups in brackets from the end. They can be nested.
fn without_peers(reference: &str) -> &str {
    let mut depth = 0_usize;
    for (position, byte) in reference.bytes().enumerate().rev() {
        match byte {
            b')' => depth += 1,
            b'(' if depth > 0 => depth -= 1,
            _ if depth == 0 => return reference.get(..=position).unwrap_or(reference),
            _ => {}
        }
    }
    reference
}
