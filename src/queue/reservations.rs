//! Who reserved each slot of a queue, and when.
//!
//! A packet is rewritten by whichever thread rings the doorbell, which need not be the one that
//! wrote it. So the write-index hooks leave the context here.

use crate::rewrite::Origin;
use crate::sys::clock;
use hsatap_trace::format::record::MAX_ID;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const UNUSED: u64 = u64::MAX;

/// For each slot: its index and context, and the host tick. The packet's own header, released by
/// the producer and acquired by the forwarder, orders these accesses.
#[derive(Clone, Copy)]
pub struct Reservations(&'static [[AtomicU64; 2]]);

impl Reservations {
    /// Producers reserve ahead of a full ring and then wait, so there is room for a second lap.
    pub fn new(ring_size: u64) -> Self {
        let unused = |_| [UNUSED, 0].map(AtomicU64::new);
        Self(Box::leak((0..2 * ring_size).map(unused).collect()))
    }

    pub fn clear(self) {
        for [owner, _] in self.0 {
            owner.store(UNUSED, Relaxed);
        }
    }

    /// Notes that this thread has reserved `count` slots from `first` on, just now.
    #[inline(always)]
    pub fn note(self, first: u64, count: u64, context: u32) {
        let (now, mut word) = (clock::tick(), stamp(first) | u64::from(context));
        let mut write = |[owner, tick]: &[AtomicU64; 2]| {
            owner.store(word, Relaxed);
            tick.store(now, Relaxed);
            word = word.wrapping_add(stamp(1));
        };
        if count == 1 {
            return self.slot(first).into_iter().for_each(write);
        }
        let (wrapped, straight) = self.0.split_at(first as usize % self.0.len());
        let count = count.min(self.0.len() as u64) as usize;
        let straight = &straight[..count.min(straight.len())];
        straight.iter().for_each(&mut write);
        wrapped[..count - straight.len()].iter().for_each(write);
    }

    #[inline(always)]
    pub fn noted(self, index: u64) -> Option<Origin> {
        let [owner, tick] = self.slot(index)?;
        let context = owner.load(Relaxed) ^ stamp(index);
        (context <= MAX_ID.into()).then(|| Origin {
            context: context as u32,
            host_tick: tick.load(Relaxed),
        })
    }

    /// A program may move the write index without a call; such a packet's context is unknown.
    pub fn origin(self, index: u64) -> Origin {
        self.noted(index).unwrap_or_else(|| Origin {
            context: 0,
            host_tick: clock::tick(),
        })
    }

    #[inline(always)]
    fn slot(self, index: u64) -> Option<&'static [AtomicU64; 2]> {
        self.0.get(index as usize & self.0.len().wrapping_sub(1))
    }
}

/// The bits above the context.
#[inline(always)]
fn stamp(index: u64) -> u64 {
    index << 24
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_noted_across_the_end_and_for_at_most_two_laps() {
        let reservations = Reservations::new(4);
        let contexts = |indices: std::ops::Range<u64>| {
            let noted = indices.map(|index| reservations.noted(index));
            Vec::from_iter(noted.map(|origin| origin.map_or(0, |origin| origin.context)))
        };
        reservations.note(6, 3, 7);
        reservations.note(9, 1, 8);
        assert_eq!(contexts(5..11), [0, 7, 7, 7, 8, 0]);
        reservations.note(10, u64::MAX, 9);
        assert_eq!(contexts(9..19), [0, 9, 9, 9, 9, 9, 9, 9, 9, 0]);
    }
}
