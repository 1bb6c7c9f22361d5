//! Remembers which ids the trace has given to names.

use dashmap::DashMap;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::write::Naming;
use once_cell::sync::Lazy;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Past `MOST` keys all are forgotten, and get new ids when they come again. That bounds the
/// memory of a program that invents names without end.
pub struct Interner<const MOST: usize = 12_000> {
    /// By the [`hash`] of their keys.
    names: DashMap<u64, Weak>,
    keys: AtomicUsize,
}

impl<const MOST: usize> Default for Interner<MOST> {
    fn default() -> Self {
        Self {
            names: DashMap::with_shard_amount(16),
            keys: AtomicUsize::new(0),
        }
    }
}

impl<const MOST: usize> Interner<MOST> {
    /// The name for `key`, from `define` if it has none or the trace has let it go.
    pub fn name(
        &self,
        naming: &Naming,
        key: &(impl Hash + ?Sized),
        define: impl FnOnce() -> Weak,
    ) -> Weak {
        let key = hash(key);
        let known = self.names.get(&key).map(|name| *name);
        if let Some(name) = known.filter(|&name| naming.revive(name).is_some()) {
            return name;
        }
        if known.is_none() && self.keys.fetch_add(1, Relaxed) % MOST == MOST - 1 {
            self.names.clear();
        }
        let name = define();
        self.names.insert(key, name);
        name
    }
}

/// A keyed 64-bit hash. It stands in for a key, which saves copying texts and stacks.
pub fn hash(value: &(impl Hash + ?Sized)) -> u64 {
    static KEYS: Lazy<RandomState> = Lazy::new(RandomState::new);
    KEYS.hash_one(value)
}
