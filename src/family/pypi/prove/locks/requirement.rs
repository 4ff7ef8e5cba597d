//! The syntax of one requirement without its options: PEP 508, or an address alone.

use super::addresses;

/// Extras and markers are dropped. They select among the locked packages, and approve nothing.
pub(super) enum Requirement<'a> {
    /// A name and nothing else.
    Bare(&'a str),
    /// A name with a range of versions.
    Range(&'a str),
    Pinned {
        name: &'a str,
        version: &'a str,
    },
    /// A URL or a path.
    Direct {
        name: Option<&'a str>,
        address: &'a str,
    },
}

const OPERATORS: [&str; 8] = ["===", "==", "~=", "!=", "<=", ">=", "<", ">"];

impl<'a> Requirement<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        Self::with_name(text).or_else(|| {
            let address = address_before_marker(text);
            let is_address = address.starts_with(['.', '/'])
                || addresses::is_url(address)
                || (is_one_word(address) && (address.contains('/') || is_archive(address)));
            is_address.then(|| Self::at_address(address))
        })
    }

    /// Reads the value of `--editable`, where a plain word is a folder and not a package's name.
    pub(super) fn parse_editable(text: &'a str) -> Self {
        match Self::with_name(text) {
            Some(direct @ Self::Direct { .. }) => direct,
            _ => Self::at_address(address_before_marker(text).trim_matches(['"', '\''])),
        }
    }

    fn with_name(text: &'a str) -> Option<Self> {
        let (name, rest) = split_name(text)?;
        let rest = match rest.trim_start().strip_prefix('[') {
            Some(extras) => extras.split_once(']')?.1.trim_start(),
            None => rest.trim_start(),
        };
        if let Some(target) = rest.strip_prefix('@') {
            let address = address_before_marker(target.trim_start());
            let is_address = addresses::is_url(address) || address.contains('/');
            let name = Some(name);
            return (is_address || is_archive(address)).then_some(Self::Direct { name, address });
        }
        match rest.split(';').next()?.trim() {
            "" if is_archive(name) => None,
            "" => Some(Self::Bare(name)),
            specifiers => Self::with_specifiers(name, specifiers),
        }
    }

    fn with_specifiers(name: &'a str, specifiers: &'a str) -> Option<Self> {
        let in_brackets = specifiers
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'));
        let mut requirement = Self::Range(name);
        for specifier in in_brackets.unwrap_or(specifiers).split(',').map(str::trim) {
            let (operator, version) = OPERATORS
                .iter()
                .find_map(|operator| Some((*operator, specifier.strip_prefix(operator)?.trim())))?;
            let is_in_version =
                |byte: u8| byte.is_ascii_alphanumeric() || b".-_+!*".contains(&byte);
            if version.is_empty() || !version.bytes().all(is_in_version) {
                return None;
            }
            if operator.starts_with("==") && !version.contains('*') {
                requirement = Self::Pinned { name, version };
            }
        }
        Some(requirement)
    }

    /// An address without a name before it. A URL can give the name as `#egg=NAME`.
    fn at_address(address: &'a str) -> Self {
        let without_extras = address
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['));
        let address = without_extras.map_or(address, |(address, _)| address);
        let egg = addresses::fragment(address).find(|(key, _)| *key == "egg");
        let name = egg
            .and_then(|(_, value)| split_name(value))
            .map(|(name, _)| name);
        Self::Direct { name, address }
    }
}

/// The name with which a text starts, and the rest.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
    starts_well.then(|| text.split_at(text.bytes().take_while(is_in_name).count()))
}

/// A URL can hold a semicolon, so a marker after one is set off by a space.
fn address_before_marker(text: &str) -> &str {
    let separators: &[&str] = if addresses::is_url(text) {
        &[" ;", "; "]
    } else {
        &[";"]
    };
    let end = separators
        .iter()
        .filter_map(|separator| text.find(separator))
        .min();
    text[..end.unwrap_or(text.len())].trim_end()
}

fn is_one_word(text: &str) -> bool {
    !text.contains(' ')
}

fn is_archive(file_name: &str) -> bool {
    addresses::name_and_version(file_name).is_some()
}
