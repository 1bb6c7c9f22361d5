//! The contexts that one thread has used, so that a known one costs a comparison.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

#[derive(Default)]
struct Entry {
    key: AtomicU64,
    context: AtomicU32,
}

/// Only its thread changes it. It holds its contexts in the trace.
#[derive(Clone, Copy)]
pub struct ContextCache(&'static [[Entry; 2]]);

impl ContextCache {
    /// One that has room for nothing.
    pub const NONE: Self = Self(&[]);

    /// `pairs` is a power of two, up to 4,096.
    pub fn new(pairs: usize) -> Self {
        Self(Box::leak((0..pairs).map(|_| Default::default()).collect()))
    }

    pub fn has_room(self) -> bool {
        !self.0.is_empty()
    }

    #[inline(always)]
    pub fn get(self, key: u64) -> Option<u32> {
        let found = self
            .pair(key)?
            .iter()
            .find(|entry| entry.key.load(Relaxed) == key);
        Some(found?.context.load(Relaxed))
    }

    /// Whoever sees that a context has made way also sees what that one was put in.
    pub fn insert(self, key: u64, context: u32) {
        if let Some([first, second]) = self.pair(key) {
            let is_second =
                first.key.load(Relaxed) != 0 && (second.key.load(Relaxed) == 0 || context % 2 == 1);
            let entry = if is_second { second } else { first };
            entry.key.store(key, Relaxed);
            entry.context.store(context, Release);
        }
    }

    pub fn contexts(self) -> impl Iterator<Item = u32> {
        self.0
            .as_flattened()
            .iter()
            .map(|entry| entry.context.load(Acquire))
    }

    pub fn clear(self) {
        for entry in self.0.as_flattened() {
            entry.key.store(0, Relaxed);
            entry.context.store(0, Release);
        }
    }

    #[inline(always)]
    fn pair(self, key: u64) -> Option<&'static [Entry; 2]> {
        let hash = key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 52;
        self.0.get(hash as usize & self.0.len().wrapping_sub(1))
    }
}
