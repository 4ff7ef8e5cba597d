//! A map whose values are each worked out once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Past this many keys, all are forgotten.
const MOST_KEYS: usize = 20_000;

/// A value for each key, which one thread works out while any others wait. That work must not use
/// the thread pool, which could run a task that waits for it.
pub(super) struct Slots<K, V>(Mutex<HashMap<K, Slot<V>>>);

type Slot<V> = Arc<Mutex<Option<V>>>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Slots<K, V> {
    pub(super) fn clear(&self) {
        lock(&self.0).clear();
    }

    pub(super) fn with<T>(&self, key: K, work: impl FnOnce(&mut Option<V>) -> T) -> T {
        let slot = {
            let mut slots = lock(&self.0);
            if slots.len() > MOST_KEYS {
                slots.clear();
            }
            Arc::clone(slots.entry(key).or_default())
        };
        work(&mut lock(&slot))
    }
}
