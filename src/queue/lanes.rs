//! Which lane serves which queue, from the queue's creation to its destruction.

use super::lane::{Binding, Lane};
use crate::failure::lock;
use crate::record::thread::{revise_contexts, with_local};
use crate::session::{Gpu, HandleMap, Session};
use crate::sys::{Published, QueueRef, clock};
use hsa_abi::QUEUE_TYPE_SINGLE;
use hsatap_trace::format::names::{Kind, queue, queue_flags};
use hsatap_trace::write::Priority;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

#[derive(Default)]
pub struct Lanes {
    by_address: HandleMap<Published<Lane>, 256>,
    all: Mutex<Vec<&'static Lane>>,
    idle: Mutex<Vec<&'static Lane>>,
    opened: AtomicU32,
}

impl Lanes {
    /// The lane of the queue at `address`, if that queue is traced.
    #[inline]
    pub fn of(&self, address: u64) -> Option<&'static Lane> {
        self.by_address.get(address)?.get()
    }

    pub fn all(&self) -> Vec<&'static Lane> {
        lock(&self.all).clone()
    }

    /// A lane for a new queue. It must be given to [`Lanes::open`] or [`Lanes::put_back`].
    pub fn take(&self, session: &'static Session, gpu: &'static Gpu, size: u64) -> &'static Lane {
        let fits = |lane: &mut &Lane| lane.gpu.number == gpu.number && lane.size == size;
        let idle = lock(&self.idle).extract_if(.., fits).next();
        idle.unwrap_or_else(|| {
            let lane = Box::leak(Box::new(Lane::new(session, gpu, size)));
            lock(&self.all).push(lane);
            lane
        })
    }

    pub fn put_back(&self, lane: &'static Lane) {
        lock(&self.idle).push(lane);
    }

    /// Starts to trace a queue that the program has not seen yet. `kind` is the type that it
    /// asked for: the runtime labels every queue as having many producers.
    pub fn open(&self, lane: &'static Lane, queue: QueueRef<'_>, kind: u32, sharing: Sharing) {
        let session = lane.session;
        let flags = if sharing == Sharing::Alone {
            0
        } else {
            queue_flags::SHARED_WITH_TOOL
        };
        let created_ns = clock::boot_ns();
        let words = [
            lane.gpu.number.into(),
            lane.size,
            kind.into(),
            flags,
            created_ns,
        ];
        let (id, counters) = session.recorder.file.define_live(
            Kind::Queue,
            &words,
            queue::LIVE_WORDS,
            Priority::Vital,
        );
        let serial = self.opened.fetch_add(1, Relaxed) + 1;
        let (doorbell, behind_tool) = (queue.doorbell(), sharing == Sharing::BehindTool);
        *lock(&lane.binding) = Some(Binding {
            serial,
            id,
            counters,
            doorbell,
            created_ns,
            behind_tool,
        });
        lane.id.store(id, Relaxed);
        lane.is_single.store(kind == QUEUE_TYPE_SINGLE, Relaxed);
        lane.producer
            .store(with_local(|local| local.identity()), Relaxed);
        lane.has_stored_index.store(false, Relaxed);
        lane.is_fed_by_device.store(false, Relaxed);
        lane.queue.set(queue);
        if let Some(meter) = &lane.meter {
            meter.reset();
            session.signals.of(doorbell).metered_lane.set(Some(lane));
        }
        self.by_address
            .get_or_insert(queue.address(), Published::none)
            .set(Some(lane));
        super::revise_plans();
        revise_contexts();
    }

    /// Stops tracing a queue. `destroy` must make the GPU let go of it.
    pub fn close<T>(
        &self,
        session: &Session,
        lane: &'static Lane,
        destroy: impl FnOnce() -> T,
    ) -> T {
        let Some(binding) = lane.binding() else {
            return destroy();
        };
        // Both addresses may belong to another thread's new queue as soon as `destroy` has run.
        lane.queue.with(|queue| {
            self.by_address
                .get(queue.address())
                .map(|entry| entry.set(None))
        });
        session
            .signals
            .get(binding.doorbell)
            .inspect(|doorbell| doorbell.metered_lane.set(None));
        lane.queue.clear();
        lane.id.store(0, Relaxed);
        revise_contexts();
        let result = destroy();
        lock(&lane.gpu.holds).remove_queue(binding.serial);
        while !lane.sweep() {
            std::thread::yield_now();
        }
        lane.abandon();
        lane.reservations.clear();
        binding.counters[queue::DESTROYED_NS].store(clock::boot_ns(), Release);
        *lock(&lane.binding) = None;
        self.put_back(lane);
        result
    }
}

/// Whether another tool intercepts a queue too, and which of us sees its packets first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Alone,
    BeforeTool,
    BehindTool,
}
