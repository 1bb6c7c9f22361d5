//! Seeded randomness for batch lengths and stalls.

use std::hash::{DefaultHasher, Hasher};
use std::thread::{sleep, yield_now};
use std::time::Duration;

pub(super) struct Chance(DefaultHasher);

impl Chance {
    pub fn new(seed: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(seed);
        Self(hasher)
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.0.write_u8(0);
        self.0.finish() % limit
    }

    /// Cuts `items` into batches of 1 to `longest`.
    pub fn batches<'a, T>(&mut self, mut items: &'a [T], longest: u64) -> Vec<&'a [T]> {
        let next = || {
            let length = items.len().min(1 + self.below(longest) as usize);
            items.split_off(..length).filter(|batch| !batch.is_empty())
        };
        std::iter::from_fn(next).collect()
    }

    /// Sometimes gives other threads and the GPU the time to overtake this thread.
    pub fn stall(&mut self) {
        match self.below(8) {
            0 => sleep(Duration::from_micros(self.below(300))),
            1 | 2 => yield_now(),
            _ => {}
        }
    }
}
