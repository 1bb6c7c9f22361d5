//! Who reserved each slot of a queue, and when.
//!
//! The packet handler runs on whichever thread rings the doorbell, which need not be the one that
//! wrote the packet. So the write-index hooks leave the context here for the handler to find.

use super::tags;
use crate::failure::guarded;
use crate::record::thread::{self, LastQueue, Local, with_local};
use crate::session::Session;
use crate::steering::control;
use crate::sys::clock;
use hsatap_trace::format::record::MAX_ID;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const UNUSED: u64 = u64::MAX;

/// Where a packet came from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub context: u32,
    pub host_tick: u64,
}

/// For each slot: its index and context, and the host tick. The packet's own header, released by
/// the producer and acquired by the runtime, orders these accesses.
#[derive(Clone, Copy)]
pub struct Reservations(&'static [[AtomicU64; 2]]);

impl Reservations {
    /// Takes no notes.
    pub const NONE: Self = Self(&[]);

    /// Producers reserve ahead of a full ring and then wait, so there is room for a second lap.
    pub fn new(ring_size: u64) -> Self {
        Self(Box::leak(
            (0..2 * ring_size)
                .map(|_| [UNUSED, 0].map(AtomicU64::new))
                .collect(),
        ))
    }

    pub fn clear(self) {
        self.0
            .iter()
            .for_each(|[owner, _]| owner.store(UNUSED, Relaxed));
    }

    /// Notes that this thread has reserved the slot `index`, just now.
    #[inline(always)]
    pub fn note(self, index: u64, context: u32) {
        if let Some([owner, tick]) = self.slot(index) {
            owner.store(stamp(index) | u64::from(context), Relaxed);
            tick.store(clock::tick(), Relaxed);
        }
    }

    #[inline(always)]
    pub fn noted(self, index: u64) -> Option<Origin> {
        let [owner, tick] = self.slot(index)?;
        let context = owner.load(Relaxed) ^ stamp(index);
        (context <= MAX_ID.into()).then_some(Origin {
            context: context as u32,
            host_tick: tick.load(Relaxed),
        })
    }

    /// A program may move the write index without a call; such a packet's context is unknown.
    #[inline(always)]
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

/// Where and with which context a thread notes the slots that it reserves in one queue.
#[derive(Clone, Copy)]
pub struct Producer {
    reservations: Reservations,
    context: u32,
}

impl Producer {
    /// For a queue that is not being recorded.
    pub const UNSEEN: Self = Self {
        reservations: Reservations::NONE,
        context: 0,
    };

    /// The calling thread as a producer of the queue at `address`. Call it before reserving.
    pub fn of(address: u64) -> Self {
        let find = |local: &Local| match local.is_producer_of(address) {
            true => Some(local.producer()),
            false => guarded(|| look_up(local, address))?,
        };
        with_local(find).unwrap_or(Self::UNSEEN)
    }

    /// The same, for a thread that is about to store the write index.
    pub fn storing_index_of(address: u64) -> Self {
        if !with_local(|local| local.is_producer_of(address))
            && let Some(lane) = Session::current().and_then(|session| session.lanes.of(address))
        {
            lane.has_stored_index.store(true, Relaxed);
        }
        Self::of(address)
    }

    #[inline(always)]
    pub fn reserved_one(self, index: u64) {
        self.reservations.note(index, self.context);
    }

    pub fn reserved(self, first: u64, count: u64) {
        let slots = 0..count.min(self.reservations.0.len() as u64);
        slots.for_each(|slot| self.reserved_one(first.wrapping_add(slot)));
    }
}

/// The thread has changed its queue or its ranges.
#[inline(never)]
fn look_up(local: &Local, address: u64) -> Option<Producer> {
    let (session, revision) = (Session::current()?, thread::revision());
    let queue = session.lanes.of(address).map(LastQueue::of);
    local.set_last_queue(queue);
    let mut producer = Producer::UNSEEN;
    if let Some(queue @ LastQueue { lane, .. }) = queue {
        // The thread that was the single producer must come this way too if it takes over again.
        if lane.is_single.load(Relaxed)
            && lane.producer.swap(local.identity(), Relaxed) != local.identity()
        {
            thread::revise_contexts();
        }
        if lane.gpu.is_in(control::recorded_gpus()) {
            producer = Producer {
                reservations: lane.reservations,
                context: local.context(session.recorder),
            };
            // Working out the context may have added edges, of ranges that began unseen.
            tags::mark_waiting_edges(local, queue);
        }
    }
    local.set_producer(address, revision, producer);
    Some(producer)
}
