//! Remembers which ids the trace has given to names.

use dashmap::DashMap;
use once_cell::sync::Lazy;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Past this many keys all are forgotten, and get new ids when they come again. That bounds the
/// memory of a program that invents labels or launch shapes without end.
const MOST_KEYS: usize = 14_000;

pub struct Interner<K> {
    ids: DashMap<K, u32>,
    keys: AtomicUsize,
}

impl<K: Eq + Hash> Default for Interner<K> {
    fn default() -> Self {
        Self {
            ids: DashMap::with_shard_amount(16),
            keys: AtomicUsize::new(0),
        }
    }
}

impl<K: Eq + Hash> Interner<K> {
    /// The id of `key`, from `define` if it has none.
    pub fn id(&self, key: K, define: impl FnOnce() -> u32) -> u32 {
        if let Some(id) = self.ids.get(&key) {
            return *id;
        }
        if self.keys.fetch_add(1, Relaxed) % MOST_KEYS == MOST_KEYS - 1 {
            self.ids.clear();
        }
        *self.ids.entry(key).or_insert_with(define)
    }
}

/// A keyed 64-bit hash. It stands in for texts and stacks as a key, which saves copying them.
pub fn hash(value: &(impl Hash + ?Sized)) -> u64 {
    static KEYS: Lazy<RandomState> = Lazy::new(RandomState::new);
    KEYS.hash_one(value)
}
