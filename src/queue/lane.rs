//! Our state for one queue.

use super::Submitter;
use super::meter::Meter;
use super::reservations::Reservations;
use crate::failure::lock;
use crate::session::{Gpu, Session};
use crate::sys::{HandlerState, QueueCell};
use hsa_abi::AmdSignal;
use hsatap_protocol::tracker::{Harvester, Pool, Work};
use hsatap_protocol::watch::Progress;
use hsatap_trace::format::record::outcome;
use hsatap_trace::write::{Live, Outcomes, RecordRef};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// A lane is never freed, so hooks and the collector need no lock to hold one. When its queue is
/// destroyed it waits, with its signals, for another queue of the same GPU and size.
pub struct Lane {
    pub session: &'static Session,
    pub gpu: &'static Gpu,
    pub size: u64,
    pub queue: QueueCell,
    pub submitter: HandlerState<Submitter>,
    pub pool: &'static Pool<AmdSignal>,
    /// Only where the runtime's intercept queue is not known to be sound.
    pub meter: Option<Meter>,
    pub(super) reservations: Reservations,
    pub(super) binding: Mutex<Option<Binding>>,
    /// The queue's id in the trace, or 0 while there is no queue.
    pub(super) id: AtomicU32,
    /// Whether the queue has a single producer, and then which thread last was it.
    pub(super) is_single: AtomicBool,
    pub(super) producer: AtomicU64,
    /// Whether the program stores the write index instead of adding to it. It then picks and fills
    /// slots before we hear of them, so a tag that it has not asked for could take one.
    pub(super) has_stored_index: AtomicBool,
    /// Whether kernels submit to the queue, as with OpenCL's device-side enqueue.
    pub(super) is_fed_by_device: AtomicBool,
}

/// The queue that a lane serves now.
#[derive(Clone, Copy)]
pub struct Binding {
    /// Rises with each queue of the session, even where the trace had no room for an id.
    pub serial: u32,
    pub id: u32,
    pub counters: Live,
    pub doorbell: u64,
    pub created_ns: u64,
    /// A tool loaded after us rewrites packets first, so one of the program's may arrive as several.
    pub behind_tool: bool,
}

impl Lane {
    pub(super) fn new(session: &'static Session, gpu: &'static Gpu, size: u64) -> Self {
        let pool = Box::leak(Box::default());
        Self {
            session,
            gpu,
            size,
            queue: QueueCell::default(),
            submitter: HandlerState::new(Submitter::new(session, pool, size)),
            pool,
            meter: (!session.layout.has_sound_intercept_queue()).then(|| Meter::new(size)),
            reservations: Reservations::new(size),
            binding: Mutex::new(None),
            id: AtomicU32::new(0),
            is_single: AtomicBool::new(false),
            producer: AtomicU64::new(0),
            has_stored_index: AtomicBool::new(false),
            is_fed_by_device: AtomicBool::new(false),
        }
    }

    pub fn queue_id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    pub fn binding(&self) -> Option<Binding> {
        *lock(&self.binding)
    }

    /// Rings the doorbell on behalf of a kernel that has written to it. If kernels ever do that
    /// on this queue, says whether one just did.
    pub fn relay_device_ring(&self) -> Option<bool> {
        let rung = self.queue.with(|queue| {
            let rung = queue.take_device_ring();
            match (rung, &self.meter) {
                (true, Some(meter)) => meter.ring_doorbell(queue),
                (true, None) => queue.ring(queue.write_index().wrapping_sub(1)),
                (false, _) => {}
            }
            rung
        })?;
        if rung {
            self.is_fed_by_device.store(true, Relaxed);
        }
        self.is_fed_by_device.load(Relaxed).then_some(rung)
    }

    /// Records all that has ended. Returns false if an outcome may still be missing.
    pub fn sweep(&self) -> bool {
        self.pool.sweep(&mut self.harvest())
    }

    pub(super) fn harvest(&self) -> Harvest<'_> {
        Harvest {
            lane: self,
            outcomes: self.session.recorder.file.outcomes(),
            last_end: 0,
        }
    }

    /// Gives up on what is in flight, once the GPU has let go of the queue.
    pub(super) fn abandon(&self) {
        let session = self.session;
        self.pool.abandon(|work| match work {
            Work::Watched { signal, turn } => {
                session.signals.of(signal).watch.abandon(turn, session)
            }
            Work::Timed { record } => session
                .recorder
                .file
                .resolve(RecordRef(record), outcome::ABANDONED),
            Work::Tag { record, tag } => {
                session
                    .recorder
                    .file
                    .resolve(RecordRef(record), outcome::ABANDONED);
                session.tags.ended(tag, 0);
            }
        });
    }
}

/// Writes what a harvest finds to the trace.
pub(super) struct Harvest<'a> {
    lane: &'a Lane,
    outcomes: Outcomes,
    last_end: u64,
}

impl Harvester for Harvest<'_> {
    #[inline]
    fn ended(&mut self, record: u64, start: u64, end: u64) {
        self.outcomes.complete(RecordRef(record), start, end);
        self.last_end = end;
    }

    fn tag_ended(&mut self, tag: u64, end: u64) {
        self.lane.session.tags.ended(tag, end);
    }

    fn poll(&mut self, signal: u64, turn: u64) -> Progress {
        let session = self.lane.session;
        session.signals.of(signal).watch.poll(turn, session)
    }
}

impl Drop for Harvest<'_> {
    fn drop(&mut self) {
        if self.last_end != 0 {
            self.lane.gpu.recent_tick.store(self.last_end, Relaxed);
        }
    }
}
