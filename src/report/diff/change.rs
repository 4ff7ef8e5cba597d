//! Comparing two sides that each give values for some keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// The sides are lists, since one observation can have two versions of a thing.
#[derive(Serialize)]
pub(super) struct Change<K, V> {
    pub(super) change: &'static str,
    #[serde(flatten)]
    pub(super) what: K,
    pub(super) before: BTreeSet<V>,
    pub(super) after: BTreeSet<V>,
}

/// A key may come several times on a side. `name` words a change of which both sides have the key.
pub(super) fn changes<K: Ord, V: Ord>(
    sides: [impl Iterator<Item = (K, Vec<V>)>; 2],
    name: impl Fn(&BTreeSet<V>, &BTreeSet<V>) -> &'static str,
) -> Vec<Change<K, V>> {
    let mut by_key: BTreeMap<K, [Option<BTreeSet<V>>; 2]> = BTreeMap::new();
    for (side, entries) in sides.into_iter().enumerate() {
        for (key, values) in entries {
            by_key.entry(key).or_default()[side]
                .get_or_insert_default()
                .extend(values);
        }
    }
    let change = |(what, [before, after]): (K, [Option<BTreeSet<V>>; 2])| {
        let change = match (&before, &after) {
            (Some(before), Some(after)) => (before != after).then(|| name(before, after))?,
            (None, _) => "added",
            (_, None) => "removed",
        };
        Some(Change {
            change,
            what,
            before: before.unwrap_or_default(),
            after: after.unwrap_or_default(),
        })
    };
    by_key.into_iter().filter_map(change).collect()
}
