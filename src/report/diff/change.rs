//! Comparing two sides that each give values for some keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use crate::encoding::names::named_enum;

named_enum! {
    pub(super) enum ChangeKind {
        Added = "added",
        Removed = "removed",
        /// Both sides have the key, and no more particular word applies.
        Changed = "changed",
        Upgraded = "upgraded",
        Downgraded = "downgraded",
        FileStatus = "status",
        FileKind = "kind",
        LinkTarget = "link",
        Content = "content",
        Mode = "mode",
    }
}

impl Serialize for ChangeKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Each side is a set, since one observation can have two versions of a thing.
#[derive(Serialize)]
pub(super) struct Change<K, V> {
    #[serde(rename = "change")]
    pub(super) kind: ChangeKind,
    #[serde(flatten)]
    pub(super) key: K,
    pub(super) before: BTreeSet<V>,
    pub(super) after: BTreeSet<V>,
}

/// One change for each key whose values differ, in the order of the keys. A key may come several
/// times on a side.
pub(super) fn changes<K: Ord, V: Ord>(
    sides: [impl Iterator<Item = (K, Vec<V>)>; 2],
) -> Vec<Change<K, V>> {
    let mut by_key: BTreeMap<K, [Option<BTreeSet<V>>; 2]> = BTreeMap::new();
    for (side, entries) in sides.into_iter().enumerate() {
        for (key, values) in entries {
            by_key.entry(key).or_default()[side]
                .get_or_insert_default()
                .extend(values);
        }
    }
    let mut changes = Vec::new();
    for (key, [before, after]) in by_key {
        let kind = match (&before, &after) {
            _ if before == after => continue,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        };
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        changes.push(Change {
            kind,
            key,
            before,
            after,
        });
    }
    changes
}

/// Gives each [`ChangeKind::Changed`] the more particular kind that `classify` finds.
pub(super) fn refined<K, V>(
    mut changes: Vec<Change<K, V>>,
    classify: impl Fn(&Change<K, V>) -> ChangeKind,
) -> Vec<Change<K, V>> {
    for change in changes
        .iter_mut()
        .filter(|change| change.kind == ChangeKind::Changed)
    {
        change.kind = classify(change);
    }
    changes
}
