//! Finding, among many patterns, the few that can match a path.

use std::collections::HashMap;

use super::pattern::{PathPattern, Spellings};

/// The positions of the patterns, by the folder that each spells out before its first wildcard.
#[derive(Debug, Clone, Default)]
pub(super) struct PatternIndex(HashMap<Vec<u8>, Vec<usize>>);

impl PatternIndex {
    pub(super) fn of<'a>(patterns: impl Iterator<Item = Option<&'a PathPattern>>) -> Self {
        let mut index = Self::default();
        for (position, pattern) in patterns.enumerate() {
            let Some(text) = pattern.map(|pattern| pattern.0.text.as_str()) else {
                continue;
            };
            let start = match text.find(['*', '?', '[', '{', '\\']) {
                Some(wildcard) => &text[..text[..wildcard].rfind('/').unwrap_or(0)],
                None => text,
            };
            index.0.entry(start.into()).or_default().push(position);
        }
        index
    }

    /// In the order of the policy.
    pub(super) fn candidates(&self, path: &Spellings) -> Vec<usize> {
        let mut positions = Vec::new();
        for path in path.all().filter(|_| !self.0.is_empty()) {
            let ends = memchr::memchr_iter(b'/', path).chain([0, path.len()]);
            positions.extend(ends.filter_map(|end| self.0.get(&path[..end])).flatten());
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_that_matches_is_a_candidate() {
        let texts = [
            "/opt/a",
            "/opt/a/**",
            "/opt/*/b",
            "**/b",
            "/*",
            "./a/**",
            "./{a,c}/b",
            "/opt/\\[",
            "/lib/x*",
            "/srv/**",
        ];
        let patterns: Vec<PathPattern> = texts.iter().map(|text| text.parse().unwrap()).collect();
        let index = PatternIndex::of(patterns.iter().map(Some));
        for path in ["/opt", "/opt/a", "/opt/a/b", "/opt/[", "/usr/lib/x1"] {
            let path = Spellings {
                relative: Some(b"./a/b".to_vec()),
                ..Spellings::of(path.as_bytes())
            };
            let candidates = index.candidates(&path);
            for (position, pattern) in patterns.iter().enumerate() {
                assert!(
                    !pattern.matches(&path) || candidates.contains(&position),
                    "{pattern}"
                );
            }
            assert!(!candidates.contains(&(texts.len() - 1)));
        }
    }
}
