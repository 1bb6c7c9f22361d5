//! What the rewrite keeps of one queue.

use super::held_names::HeldNames;
use super::launches::LaunchCache;
use super::services::Origin;
use crate::steering::Plan;
use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::markers::Schedule;
use hsatap_protocol::tracker::{Pool, Spares, Tracker};
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{self, Kind};
use hsatap_trace::write::{Defined, PacketStream, TraceFile};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Light mode times at most one kernel of a queue in this many ns.
const LIGHT_PERIOD_NS: u64 = 1_000_000;

/// The live words of a queue's entry in the trace.
pub type Counters = &'static [AtomicU64; queue::LIVE_WORDS];

/// The counters while there is no queue.
static NO_QUEUE: [AtomicU64; queue::LIVE_WORDS] = [const { AtomicU64::new(0) }; _];

/// What the fast path does with a dispatch that has no signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FastAction {
    /// The general path must see the next packet.
    Decline,
    Count,
    Time,
    /// Light mode, between two samples.
    RecordUntimed,
}

pub struct State {
    pub(super) fast: FastAction,
    pub(super) plan: Arc<Plan>,
    /// For a backlog from before a pause or a resume: until which index it was submitted while
    /// recording was on, or off.
    earlier_recording: VecDeque<(u64, bool)>,
    pub(super) launches: LaunchCache,
    pub held_names: &'static HeldNames,
    pub(super) stream: PacketStream,
    pub tracker: Tracker<AmdSignal>,
    counters: Counters,
    /// Differs for each queue of a runtime, even where the trace had no room for an id.
    pub(super) serial: u32,
    /// Serialising may have changed, so a drain barrier may be waiting for this queue.
    pub(super) may_drain: bool,
    pub(super) markers: Schedule,
    pub(super) samples: Schedule,
    /// Light mode does not look at the clock before this host tick.
    pub(super) untimed_until: u64,
    /// The recorded kernels so far, which number the delays of shuffling.
    pub(super) kernels: u64,
}

impl State {
    /// The state for queues of `size` slots, of which it has none yet.
    pub fn new(
        file: &'static TraceFile,
        held_names: &'static HeldNames,
        pool: &'static Pool<AmdSignal>,
        spares: &'static Spares<AmdSignal>,
        size: u64,
    ) -> Self {
        file.add_holder(held_names);
        Self {
            held_names,
            fast: FastAction::Decline,
            plan: Arc::default(),
            earlier_recording: VecDeque::new(),
            launches: LaunchCache::default(),
            stream: PacketStream::new(file),
            // The ring holds `size`; as many again allow for kernels that have left it and still run.
            tracker: Tracker::new(pool, spares, 2 * size as usize + 1024),
            counters: &NO_QUEUE,
            serial: 0,
            may_drain: false,
            markers: Schedule::new(None, None, 0),
            samples: Schedule::new(None, None, 0),
            untimed_until: 0,
            kernels: 0,
        }
    }

    /// Goes on to a new queue, whose entry in the trace is held already.
    pub fn begin_queue(
        &mut self,
        (number, entry): (u32, Defined),
        serial: u32,
        size: u64,
        ns: u64,
    ) {
        let counters = entry.live.try_into().unwrap_or(&NO_QUEUE);
        self.held_names.recorded_until.store(0, Release);
        // In light mode most packets in the ring are untracked, and must not be overwritten either.
        let kept_records = if self.plan.light { 2 * size } else { 0 };
        self.stream
            .begin_queue(number, entry.id, kept_records as usize);
        (self.serial, self.counters, self.kernels) = (serial, counters, 0);
        let markers = self.plan.markers;
        let every_ns = markers.every.map(|period| period.as_nanos() as u64);
        self.markers = Schedule::new(markers.every_kernels, every_ns, ns);
        self.samples = Schedule::new(None, Some(LIGHT_PERIOD_NS), 0);
        self.earlier_recording.clear();
        (self.fast, self.untimed_until) = (FastAction::Decline, 0);
    }

    /// Writes the last of the queue's entry, and lets go of its names.
    pub fn end_queue(&mut self, ns: u64) {
        let counters = std::mem::replace(&mut self.counters, &NO_QUEUE);
        counters[queue::RECORDED].store(self.stream.kernels(), Relaxed);
        counters[queue::DESTROYED_NS].store(ns, Release);
        self.held_names.entry.store(0, Release);
        self.held_names.release_tags();
        self.forget_launches();
    }

    fn forget_launches(&mut self) {
        self.launches.clear();
        self.held_names.release_launches();
    }

    /// Whether the packets before the index `submitted_until` are recorded stays as it was.
    pub fn follow(&mut self, plan: Arc<Plan>, submitted_until: u64) {
        let noted_until = self.earlier_recording.back().map_or(0, |&(until, _)| until);
        if plan.recording != self.plan.recording && submitted_until > noted_until {
            self.earlier_recording
                .push_back((submitted_until, self.plan.recording));
        }
        if plan.code_generation != self.plan.code_generation
            || plan.serialize != self.plan.serialize
        {
            self.forget_launches();
        }
        (self.plan, self.fast, self.may_drain) = (plan, FastAction::Decline, true);
    }

    pub fn is_closing(&self) -> bool {
        self.plan.is_closing
    }

    /// Whether recording was on for a packet that was submitted under an earlier plan.
    pub(super) fn was_recording_at(&mut self, index: u64) -> Option<bool> {
        let earlier = &mut self.earlier_recording;
        while earlier.pop_front_if(|(until, _)| *until <= index).is_some() {}
        earlier.front().map(|&(_, was_on)| was_on)
    }

    /// Leaves the next packet to the general path.
    pub fn pause_fast_path(&mut self) {
        self.fast = FastAction::Decline;
    }

    #[cfg(test)]
    pub fn counters(&self) -> Counters {
        self.counters
    }

    pub fn count(&self, counter: usize) {
        self.count_many(counter, 1);
    }

    /// Only the holder of the state writes these counters, so no atomic addition is needed.
    #[inline(always)]
    pub(super) fn count_many(&self, counter: usize, amount: u64) {
        let word = &self.counters[counter];
        word.store(word.load(Relaxed) + amount, Relaxed);
    }
}

/// What to record of a packet.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub kind: Kind,
    pub argument: u32,
    pub flags: u8,
    /// The id of a kernel's arguments, or 0.
    pub arguments: u32,
}

impl Entry {
    #[inline(always)]
    pub fn new(kind: Kind, argument: u32) -> Self {
        Self {
            kind,
            argument,
            flags: 0,
            arguments: 0,
        }
    }

    #[inline(always)]
    pub fn record(
        self,
        packet: &Packet,
        index: u64,
        origin: Origin,
        outcome: u64,
    ) -> record::Packet {
        record::Packet {
            kind: self.kind,
            flags: self.flags | (u8::from(packet.is_ordered()) * record::BARRIER_BIT),
            host_tick: origin.host_tick,
            argument: self.argument,
            context: origin.context,
            index,
            outcome,
        }
    }
}
