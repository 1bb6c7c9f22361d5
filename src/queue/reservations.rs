//! Who reserved each slot of a queue, and when.
//!
//! The packet handler runs on whichever thread rings the doorbell, which need not be the one that
//! wrote the packet. So the write-index hooks leave the context here for the handler to find.

use super::{Lane, tags};
use crate::failure::guarded;
use crate::record::thread::{LastQueue, Local, with_local};
use crate::session::Session;
use crate::sys::clock;
use hsatap_trace::format::record::MAX_ID;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Where a packet came from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub context: u32,
    pub host_tick: u64,
}

/// For each slot: its index and context, and the host tick. The packet's own header, released by
/// the producer and acquired by the runtime, orders these accesses.
pub struct Reservations {
    slots: Box<[[AtomicU64; 2]]>,
}

impl Reservations {
    /// Producers reserve ahead of a full ring and then wait, so there is room for a second lap.
    pub fn new(ring_size: u64) -> Self {
        Self {
            slots: (0..2 * ring_size).map(|_| Default::default()).collect(),
        }
    }

    pub fn clear(&self) {
        self.slots
            .iter()
            .for_each(|[owner, _]| owner.store(0, Relaxed));
    }

    #[inline(always)]
    pub fn note(&self, index: u64, origin: Origin) {
        if let Some([owner, tick]) = self.slot(index) {
            owner.store(stamp(index) | u64::from(origin.context), Relaxed);
            tick.store(origin.host_tick, Relaxed);
        }
    }

    /// A program may move the write index without a call; such a packet's context is unknown.
    #[inline(always)]
    pub fn origin(&self, index: u64) -> Origin {
        if let Some([owner, tick]) = self.slot(index)
            && let context = owner.load(Relaxed) ^ stamp(index)
            && context <= MAX_ID.into()
        {
            return Origin {
                context: context as u32,
                host_tick: tick.load(Relaxed),
            };
        }
        Origin {
            context: 0,
            host_tick: clock::tick(),
        }
    }

    #[inline(always)]
    fn slot(&self, index: u64) -> Option<&[AtomicU64; 2]> {
        self.slots
            .get(index as usize & self.slots.len().wrapping_sub(1))
    }
}

/// The bits above the context. They are not 0 in a slot that has been used.
#[inline(always)]
fn stamp(index: u64) -> u64 {
    !index << 24
}

/// Runs `reserve` for the calling thread, and notes the slots that it gets: a first one and a count.
#[inline(always)]
pub fn reserved<T>(queue_address: u64, reserve: impl FnOnce() -> (T, u64, u64)) -> T {
    with_local(|local| {
        let known = local
            .cached(queue_address)
            .or_else(|| look_up(local, queue_address));
        let (result, first, count) = reserve();
        if let Some((lane, context)) = known {
            let origin = Origin {
                context,
                host_tick: clock::tick(),
            };
            if count == 1 {
                lane.reservations.note(first, origin);
            } else {
                note_many(lane, first, count, origin);
            }
            if lane.is_single.load(Relaxed) {
                lane.producer.store(local.identity(), Relaxed);
            }
        }
        result
    })
}

#[inline(never)]
fn note_many(lane: &Lane, first: u64, count: u64, origin: Origin) {
    (0..count.min(2 * lane.size))
        .for_each(|slot| lane.reservations.note(first.wrapping_add(slot), origin));
}

/// The thread has changed its queue or its ranges.
#[inline(never)]
fn look_up(local: &Local, address: u64) -> Option<(&'static Lane, u32)> {
    guarded(|| {
        let session = Session::current()?;
        let context = local.context(session.recorder);
        let queue = session.lanes.of(address).map(|lane| LastQueue {
            address,
            lane,
            id: lane.queue_id(),
        });
        local.set_last_queue(queue);
        tags::mark_waiting_edges(local, queue?);
        Some((queue?.lane, context))
    })?
}
