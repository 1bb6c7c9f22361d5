//! Who reserved each slot of a queue, and when.
//!
//! A packet is rewritten by whichever thread rings the doorbell, which need not be the one that
//! wrote it. So the write-index hooks leave the context here.

use super::services::Origin;
use hsatap_trace::format::record::MAX_ID;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const UNUSED: u64 = u64::MAX;
/// The bits below a tick, which count the slots from this one on that were reserved with it.
const COUNT_BITS: u32 = 8;
const MOST_COUNTED: usize = (1 << COUNT_BITS) - 1;

/// For each slot: its index and context, and the host tick with a count. The packet's own header, released by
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

    /// Notes that `count` slots from `first` on have been reserved.
    #[inline(always)]
    pub fn note(self, first: u64, count: u64, origin: Origin) {
        let now = origin.host_tick << COUNT_BITS;
        let mut word = stamp(first) | u64::from(origin.context);
        let mut write = |[owner, tick]: &[AtomicU64; 2], alike: usize| {
            owner.store(word, Relaxed);
            tick.store(now + alike as u64, Relaxed);
            word = word.wrapping_add(stamp(1));
        };
        if count == 1 {
            return self.slot(first).map_or((), |slot| write(slot, 1));
        }
        let (wrapped, straight) = self.0.split_at(first as usize % self.0.len());
        let count = count.min(self.0.len() as u64) as usize;
        let straight = &straight[..count.min(straight.len())];
        for part in [straight, &wrapped[..count - straight.len()]] {
            for slots in part.chunks(MOST_COUNTED) {
                for (nth, slot) in slots.iter().enumerate() {
                    write(slot, slots.len() - nth);
                }
            }
        }
    }

    /// The origin of a slot, and how many from it on are known to have the same.
    #[inline(always)]
    pub(super) fn noted(self, index: u64) -> Option<(Origin, usize)> {
        let [owner, tick] = self.slot(index)?;
        let (context, tick) = (owner.load(Relaxed) ^ stamp(index), tick.load(Relaxed));
        let origin = Origin {
            context: context as u32,
            host_tick: tick >> COUNT_BITS,
        };
        (context <= MAX_ID.into()).then_some((origin, tick as usize & MOST_COUNTED))
    }

    /// The contexts that are noted for the slots from the index `first` on.
    pub(super) fn contexts_from(self, first: u64) -> impl Iterator<Item = u32> {
        let owners = self.0.iter().map(|[owner, _]| owner.load(Acquire));
        let is_ahead = move |owner: u64| owner.wrapping_sub(stamp(first)) as i64 >= 0;
        let ahead = owners.filter(move |&owner| owner != UNUSED && is_ahead(owner));
        ahead.map(|owner| owner as u32 & MAX_ID)
    }

    /// A program may move the write index without a call; such a packet's context is unknown.
    pub fn origin(self, index: u64) -> Origin {
        let noted = self.noted(index).map(|(origin, _)| origin);
        noted.unwrap_or_else(|| Origin::now(0))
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
            Vec::from_iter(noted.map(|origin| origin.map_or(0, |(origin, _)| origin.context)))
        };
        reservations.note(6, 3, Origin::now(7));
        reservations.note(9, 1, Origin::now(8));
        assert_eq!(contexts(5..11), [0, 7, 7, 7, 8, 0]);
        assert_eq!(reservations.noted(6).map(|(_, alike)| alike), Some(2));
        reservations.note(10, u64::MAX, Origin::now(9));
        assert_eq!(contexts(9..19), [0, 9, 9, 9, 9, 9, 9, 9, 9, 0]);
    }
}
