//! All that a rewrite needs from outside its queue.

use crate::objects::kernels::LaunchInfo;
use crate::objects::signals::Interest;
use crate::steering::{Arrival, Gate, Until};
use crate::sys::clock;
use hsa_abi::{AmdSignal, Packet, SignalHandle};
use hsatap_protocol::tracker::{BATCH, Harvester, Ticket};
use hsatap_settings::Serialize;
use hsatap_trace::write::RecordRef;
use std::sync::atomic::AtomicU32;

/// Who submitted a packet, and when.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub context: u32,
    pub host_tick: u64,
}

impl Origin {
    #[inline(always)]
    pub fn now(context: u32) -> Self {
        let host_tick = clock::tick();
        Self { context, host_tick }
    }
}

/// A marker that a thread has asked for.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    /// 0 at a range's edge, whose time nobody asks for.
    pub id: u64,
    pub label: u32,
    pub origin: Origin,
}

pub trait Services {
    fn now_ns(&self) -> u64;

    /// Looks a dispatch up, and writes its names to the trace if they are not there. The launch's id
    /// is put in `hold`.
    fn describe(&self, packet: &Packet, serialize: &Serialize, hold: &AtomicU32) -> LaunchInfo;

    /// Writes a dispatch's arguments to the trace. Their id, or 0, is put in `hold` too.
    fn arguments(&self, packet: &Packet, hold: &AtomicU32) -> u32;

    /// Signals of value 1, unless the runtime has no more.
    fn new_signals(&self) -> Option<[&'static AmdSignal; BATCH]>;

    /// What takes the outcomes of this queue's earlier packets.
    fn harvester(&self) -> impl Harvester;

    /// Starts to time a packet through the program's own signal, and returns its turn. If that
    /// cannot be done, the record gets the reason.
    fn watch(&self, signal: SignalHandle, record: RecordRef) -> Option<u64>;

    /// A packet waits for `signal`, so the trace should show its value.
    fn awaited(&self, signal: SignalHandle, interest: Interest);

    /// A signal of value 1 that no packet names, for a gate.
    fn gate_signal(&self) -> Option<&'static AmdSignal>;

    /// Leaves a gate of the queue with this serial number for the collector to open.
    fn hold(&self, queue: u32, gate: Gate, until: Until);

    /// Leaves a kernel's gate for the trials to open.
    fn hold_for_trials(&self, arrival: Arrival, packet: &Packet);

    /// Has `send` inject the queue's barrier, if the GPU is draining and it has not had one.
    fn join_drain(&self, queue: u32, send: impl FnOnce(Packet) -> Option<Ticket<AmdSignal>>);

    /// The tag will never get a time.
    fn tag_lost(&self, id: u64);
}
