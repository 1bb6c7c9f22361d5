//! One queue's cache of the launches that it has seen, so that a known one costs a comparison.

use crate::session::kernels::LaunchInfo;

/// A few times the distinct launches in a large model's step.
const ENTRIES: usize = 4096;
/// How many places a launch may be in.
const PROBES: usize = 4;

type Key = [u64; 5];

#[derive(Clone, Copy, Default)]
struct Entry {
    /// No dispatch has a key of all zeroes.
    key: Key,
    info: LaunchInfo,
}

pub struct LaunchCache(Box<[Entry; ENTRIES]>);

impl Default for LaunchCache {
    fn default() -> Self {
        let entries = vec![Entry::default(); ENTRIES].try_into();
        Self(entries.unwrap_or_else(|_| unreachable!("the length is ENTRIES")))
    }
}

impl LaunchCache {
    /// Looks only at the likeliest place.
    #[inline(always)]
    pub fn peek(&self, key: &Key) -> Option<&LaunchInfo> {
        let entry = &self.0[home(key)];
        // Word by word, since the key is in registers.
        (0..key.len())
            .all(|word| entry.key[word] == key[word])
            .then_some(&entry.info)
    }

    #[inline]
    pub fn get(&self, key: &Key) -> Option<&LaunchInfo> {
        places(key)
            .map(|place| &self.0[place])
            .find(|entry| entry.key == *key)
            .map(|entry| &entry.info)
    }

    pub fn insert(&mut self, key: Key, info: LaunchInfo) {
        let unused = places(&key).find(|&place| self.0[place].key == Key::default());
        self.0[unused.unwrap_or(home(&key))] = Entry { key, info };
    }

    pub fn clear(&mut self) {
        self.0.fill(Entry::default());
    }
}

#[inline]
fn places(key: &Key) -> impl Iterator<Item = usize> + use<> {
    (home(key)..home(key) + PROBES).map(|place| place % ENTRIES)
}

/// From the kernel object and the grid, which are what mostly differs.
#[inline(always)]
fn home(key: &Key) -> usize {
    let mixed = key[4].wrapping_add(key[1] >> 12).wrapping_add(key[2]);
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - ENTRIES.ilog2())) as usize
}
