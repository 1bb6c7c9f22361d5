//! Our state for one queue.

use super::forwarding::{Cause, Forwarding, TagRefusal};
use super::services::GpuServices;
use crate::failure::{Inside, lock, wait_for};
use crate::record::thread::revise_contexts;
use crate::rewrite::{self, HeldNames, Reservations, Services, Tag};
use crate::sys::proxy::RingWriter;
use crate::sys::{self, OwnedLock, OwnedLockGuard, Published, clock, process};
use hsa_abi::{AmdSignal, QUEUE_TYPE_SINGLE};
use hsatap_protocol::ring::{Status, Stop};
use hsatap_protocol::tracker::{Pool, Ticket};
use hsatap_trace::format::names;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

pub type Proxy = sys::proxy::Proxy<TracedQueue>;
pub type ProxyBox = sys::proxy::ProxyBox<TracedQueue>;

/// It is never freed, so hooks and the collector need no lock to hold one. When its queue is
/// destroyed it waits, with its signals, for another queue of the same GPU and size.
pub struct TracedQueue {
    forwarding: OwnedLock<Forwarding>,
    status: Status,
    pub reservations: Reservations,
    pub(super) held_names: &'static HeldNames,
    pub services: &'static GpuServices,
    pub(super) size: u64,
    pool: &'static Pool<AmdSignal>,
    /// For the collector, which has no promise from the program that the queue exists.
    proxy: OwnedLock<Option<ProxyBox>>,
    /// The addresses of the proxy and of the real queue, or 0 while there are none.
    handle: AtomicU64,
    real: AtomicU64,
    /// Creations that have returned this queue, less its destructions. Only a cooperative queue
    /// gets above 1.
    users: AtomicU32,
    /// The queue's number in the trace, and one that no other queue of this runtime has had.
    number: AtomicU32,
    serial: AtomicU32,
    /// The thread that last submitted, if the queue has a single producer; otherwise 0.
    single_producer: AtomicU64,
    /// Whether it has ever been rung without a call, as by OpenCL's device-side enqueue.
    is_rung_directly: AtomicBool,
    /// Whether it serves a queue, or is about to.
    pub(super) is_taken: AtomicBool,
    pub(super) next: Published<TracedQueue>,
}

/// How much a queue needs the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Independent,
    Waiting,
    Moved,
}

impl Activity {
    pub fn of(has_moved: bool, is_awaited: bool) -> Self {
        match (has_moved, is_awaited) {
            (_, false) => Self::Independent,
            (false, true) => Self::Waiting,
            (true, true) => Self::Moved,
        }
    }
}

impl TracedQueue {
    /// A taken one, without a queue.
    pub(super) fn new(services: &'static GpuServices, size: u64) -> Self {
        let (pool, reservations) = (Box::leak(Box::default()), Reservations::new(size));
        let (file, held_names) = (
            services.recorder.file,
            sys::leak(HeldNames::new(reservations)),
        );
        let state = rewrite::State::new(file, held_names, pool, &services.spares, size);
        Self {
            forwarding: OwnedLock::new(Forwarding::new(state, services, reservations)),
            status: Status::default(),
            reservations,
            held_names,
            services,
            size,
            pool,
            proxy: OwnedLock::new(None),
            handle: AtomicU64::new(0),
            real: AtomicU64::new(0),
            users: AtomicU32::new(0),
            number: AtomicU32::new(0),
            serial: AtomicU32::new(0),
            single_producer: AtomicU64::new(0),
            is_rung_directly: AtomicBool::new(false),
            is_taken: AtomicBool::new(true),
            next: Published::none(),
        }
    }

    pub fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }

    /// 0 while there is no queue.
    pub fn serial(&self) -> u32 {
        self.serial.load(Relaxed)
    }

    /// The address by which the program knows it.
    pub fn handle(&self) -> u64 {
        self.handle.load(Acquire)
    }

    pub(super) fn real(&self) -> u64 {
        self.real.load(Acquire)
    }

    /// Starts to trace a queue that the program has not seen yet. `kind` is the type that it
    /// asked for: the runtime labels most queues as having many producers.
    pub(super) fn open(
        &self,
        (proxy, writer): (ProxyBox, RingWriter),
        kind: u32,
        serial: u32,
        inside: &Inside,
    ) -> Option<()> {
        let (services, created_ns) = (self.services, clock::boot_ns());
        services.recorder.update_rank();
        let (naming, number) = (
            services.recorder.naming(),
            services.recorder.next_queue_number(),
        );
        let entry = naming.define(&names::Queue {
            gpu_entry: services.gpu.entry,
            number,
            gpu: services.gpu.number,
            slots: self.size as u32,
            queue_type: kind,
            shared_with_tool: proxy.is_shared_with_tool(),
            created_ns,
        });
        self.held_names.entry.store(entry.id, Release);
        drop(naming);

        let mut place = wait_for(&self.proxy, Some(inside))?;
        let mut forwarding = wait_for(&self.forwarding, Some(inside))?;
        forwarding.rewriter.follow_plan(0);
        let state = &mut forwarding.rewriter.state;
        state.begin_queue((number, entry), serial, self.size, created_ns);
        forwarding.start(writer, &self.status);

        // Nothing fails from here on, so the program gets either a whole proxy or none.
        let producer = u64::from(kind == QUEUE_TYPE_SINGLE) * process::this_thread();
        self.single_producer.store(producer, Relaxed);
        self.is_rung_directly.store(false, Relaxed);
        self.number.store(number, Relaxed);
        self.serial.store(serial, Relaxed);
        self.handle.store(proxy.handle() as u64, Release);
        self.users.store(1, Release);
        self.real.store(proxy.real() as u64, Release);
        *place = Some(proxy);
        revise_contexts();
        Some(())
    }

    /// Counts a further creation that returned this queue.
    pub fn add_user(&self) {
        self.users.fetch_add(1, AcqRel);
    }

    /// Counts a destruction, and says whether it is the last.
    pub fn remove_user(&self) -> bool {
        self.users.fetch_sub(1, AcqRel) == 1
    }

    /// Ends the forwarding, before the real queue loses its place in the driver.
    pub fn stop(&self, locks: Option<&Inside>) {
        if let Some(mut forwarding) = wait_for(&self.forwarding, locks) {
            forwarding.stop(&self.status);
        }
    }

    /// Stops, and keeps all other threads away from the real queue, which may then be destroyed.
    pub fn detach(&self, locks: Option<&Inside>) -> Option<ProxyBox> {
        self.stop(locks);
        wait_for(&self.proxy, locks)?.take()
    }

    /// The real queue is gone, and no error of its will come. Both addresses may be used again.
    pub fn forget_addresses(&self) {
        self.real.store(0, Release);
        self.handle.store(0, Release);
        revise_contexts();
    }

    /// Records the end of a detached queue that the GPU has let go of, and frees it for another.
    pub fn close(&self, inside: &Inside) {
        let Some(mut forwarding) = wait_for(&self.forwarding, Some(inside)) else {
            return;
        };
        self.give_up_work();
        self.reservations.clear();
        forwarding.rewriter.state.end_queue(clock::boot_ns());
        self.serial.store(0, Relaxed);
        drop(forwarding);
        self.is_taken.store(false, Release);
    }

    /// Gives up on what is in flight, and hands over every signal for the caller to destroy.
    pub fn dissolve(&self, inside: &Inside) -> Vec<&'static AmdSignal> {
        let Some(mut forwarding) = wait_for(&self.forwarding, Some(inside)) else {
            return Vec::new();
        };
        self.give_up_work();
        forwarding.rewriter.state.tracker.dissolve().collect()
    }

    fn give_up_work(&self) {
        lock(self.services.gates).remove_queue(self.serial());
        while !self.sweep() {
            std::thread::yield_now();
        }
        self.pool.abandon(|work| self.services.abandon(work));
    }

    /// Answers the program's doorbell.
    #[inline(always)]
    pub fn ring(&self, proxy: &Proxy) {
        let Some(mut forwarding) = self.forwarding.try_lock() else {
            return self.ring_in_turn(proxy);
        };
        if !forwarding.ring_for_one() {
            self.ring_for_all(forwarding);
        }
    }

    #[cold]
    #[inline(never)]
    fn ring_in_turn(&self, proxy: &Proxy) {
        match self.forwarding.lock() {
            Ok(forwarding) => self.ring_for_all(forwarding),
            // Another tool's handler runs inside our doorbell call, and may ring any queue.
            Err(_) => {
                proxy.ring_directly();
                self.services.collector.wake();
            }
        }
    }

    #[inline(never)]
    fn ring_for_all(&self, mut forwarding: OwnedLockGuard<'_, Forwarding>) {
        self.forward(&mut forwarding, Cause::Doorbell, Inside::enter().as_ref());
    }

    fn forward(&self, forwarding: &mut Forwarding, cause: Cause, locks: Option<&Inside>) {
        let had_backlog = self.status.has_backlog();
        if forwarding.forward(cause, &self.status, locks) == Some(Stop::NoRoom) && !had_backlog {
            self.services.collector.wake();
        }
    }

    /// The read index for the program. A producer that waits for room keeps a backlog moving.
    #[inline(always)]
    pub fn read_index(&self, proxy: &Proxy) -> u64 {
        // Without a call in it, this needs no stack frame.
        let index = proxy
            .has_unhooked_indices()
            .then(|| self.status.read_index(proxy.read_indices()));
        index
            .flatten()
            .unwrap_or_else(|| self.read_index_slowly(proxy))
    }

    #[cold]
    #[inline(never)]
    extern "C" fn read_index_slowly(&self, proxy: &Proxy) -> u64 {
        if let Some(index) = self.status.read_index(proxy.read_indices()) {
            return index;
        }
        if let Some(inside) = Inside::enter()
            && let Some(mut forwarding) = self.forwarding.try_lock()
        {
            self.forward(&mut forwarding, Cause::Other, Some(&inside));
        }
        proxy.shown_read_index()
    }

    /// The collector's part: forwards for producers that make no call, moves a backlog on, and
    /// keeps the read index in the record fresh. It stays out of the way of all other queues.
    pub fn serve(&self, inside: &Inside) -> Activity {
        let Some(place) = self.proxy.try_lock() else {
            return Activity::Waiting;
        };
        let Some(proxy) = place.as_deref() else {
            return Activity::Independent;
        };
        let is_settled = self.status.read_index(proxy.read_indices()).is_some();
        if (proxy.is_rung_directly() || self.status.has_backlog() || !is_settled)
            && let Some(mut forwarding) = self.forwarding.try_lock()
        {
            let (before, mut cause) = (forwarding.next_index(), Cause::Other);
            if proxy.take_direct_ring() {
                self.is_rung_directly.store(true, Relaxed);
                cause = Cause::Doorbell;
            }
            forwarding.forward(cause, &self.status, Some(inside));
            if forwarding.next_index() != before {
                return Activity::Moved;
            }
        }
        let is_polled = self.is_rung_directly.load(Relaxed) || proxy.is_rung_directly();
        if is_polled || self.status.has_backlog() {
            Activity::Waiting
        } else {
            Activity::Independent
        }
    }

    /// Adds a tag, if this is still the queue with that serial number.
    pub(super) fn try_tag(&self, serial: u32, tag: Tag, inside: &Inside) -> Result<(), TagRefusal> {
        let mut forwarding = wait_for(&self.forwarding, Some(inside))
            .filter(|_| self.serial() == serial)
            .ok_or(TagRefusal::QueueGone)?;
        let answer = forwarding.ask(tag);
        if answer != Err(TagRefusal::QueueGone) {
            self.forward(&mut forwarding, Cause::Other, Some(inside));
        }
        answer
    }

    /// Whether the calling thread may submit: a single producer's queue has no place for others.
    pub(super) fn admits_this_thread(&self) -> bool {
        [0, process::this_thread()].contains(&self.single_producer.load(Relaxed))
    }

    /// The calling thread submits, and so is the single producer if there is only one.
    pub(super) fn note_producer(&self) {
        if !self.admits_this_thread() {
            self.single_producer.store(process::this_thread(), Relaxed);
            // The thread that was it must come this way too if it takes over again.
            revise_contexts();
        }
    }

    /// Records all that has ended. Returns false if an outcome may still be missing.
    pub fn sweep(&self) -> bool {
        self.pool.sweep(&mut self.services.harvester())
    }

    /// The tracked packets that have not been seen to end, oldest first.
    pub fn in_flight(&self) -> impl Iterator<Item = Ticket<AmdSignal>> + use<> {
        self.pool.in_flight()
    }

    /// Leaves its surplus signals to another queue that wants some, if it is idle itself.
    pub fn share_signals(&self) {
        if self.services.spares.are_wanted_beside(self.pool)
            && self.pool.has_surplus()
            && self.in_flight().next().is_none()
            && let Some(mut forwarding) = self.forwarding.try_lock()
        {
            let tracker = &mut forwarding.rewriter.state.tracker;
            tracker.share_surplus(&mut self.services.harvester());
        }
    }
}
