//! Parallel work in which the order of starting matters.

use rayon::prelude::*;

/// As a parallel `map`, but each free thread takes the next item, so long ones can be put first.
pub(crate) fn in_order<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results: Vec<(usize, R)> = items
        .iter()
        .enumerate()
        .par_bridge()
        .map(|(position, item)| (position, work(item)))
        .collect();
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
