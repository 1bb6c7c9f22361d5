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

/// Empty until it is first needed: many queues never run a kernel.
#[derive(Default)]
pub struct LaunchCache(Option<Box<[Entry; ENTRIES]>>);

impl LaunchCache {
    /// Looks only at the likeliest place.
    #[inline(always)]
    pub fn peek(&self, key: &Key) -> Option<LaunchInfo> {
        let entry = &self.0.as_ref()?[home(key)];
        let difference = entry
            .key
            .iter()
            .zip(key)
            .fold(0, |all, (kept, new)| all | kept ^ new);
        (difference == 0).then_some(entry.info)
    }

    pub fn get_or_insert(&mut self, key: Key, describe: impl FnOnce() -> LaunchInfo) -> LaunchInfo {
        let entries = self.0.get_or_insert_with(|| {
            let entries = vec![Entry::default(); ENTRIES].try_into();
            entries.unwrap_or_else(|_| unreachable!("the length is ENTRIES"))
        });
        let mut places = (0..PROBES).map(|probe| (home(&key) + probe) % ENTRIES);
        let place = places.find(|&place| [key, Key::default()].contains(&entries[place].key));
        let entry = &mut entries[place.unwrap_or(home(&key))];
        if entry.key != key {
            *entry = Entry {
                key,
                info: describe(),
            };
        }
        entry.info
    }

    pub fn clear(&mut self) {
        self.0
            .iter_mut()
            .for_each(|entries| entries.fill(Entry::default()));
    }
}

/// From the kernel object and the grid, which are what mostly differs.
#[inline(always)]
fn home(key: &Key) -> usize {
    let mixed = key[4].wrapping_add(key[1] >> 12).wrapping_add(key[2]);
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - ENTRIES.ilog2())) as usize
}
