//! Profiling tags: markers that a thread submits to a queue as any producer would.

use super::Lane;
use crate::record::thread::{LastQueue, Local, with_local};
use crate::session::Session;
use crate::steering::control;
use crate::sys::QueueRef;
use hsa_abi::Packet;
use hsatap_trace::format::names::queue;
use once_cell::sync::OnceCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The time of this many of the latest tags can be asked for.
const KEPT: u64 = 65_536;
/// Marks a request in a barrier's reserved word, where programs must put 0.
const REQUEST: u64 = 0x7A67_5EA1 << 32;
/// In place of a tick: the tag will never get one.
const NO_TIME: u64 = u64::MAX;

/// Ids go on across starts of the runtime, so an old one is never taken for a new one.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// A tag on its way from the producer to the packet handler. Those at a range's edge have id 0.
#[derive(Clone, Copy)]
pub struct TagRequest {
    pub id: u64,
    pub label: u32,
}

impl TagRequest {
    /// An empty barrier, with the request in its reserved fields.
    fn packet(self) -> Packet {
        let mut packet = Packet::barrier(true, 0);
        packet.0[0] |= self.id << 16;
        packet.0[6] = REQUEST | u64::from(self.label);
        packet
    }
}

#[derive(Default)]
struct Kept {
    /// Released last by [`Tags::add`], for the acquire in [`Tags::kept`].
    id: AtomicU64,
    gpu: AtomicU32,
    /// 0 while the GPU has not come to it. [`Tags::ended`] releases it, and [`time`] acquires it.
    tick: AtomicU64,
}

#[derive(Default)]
pub struct Tags(OnceCell<Box<[Kept]>>);

impl Tags {
    /// The GPU has stamped the tag; with a `tick` of 0, it never will.
    pub fn ended(&self, id: u64, tick: u64) {
        if let Some(kept) = self.kept(id) {
            kept.tick
                .store(if tick == 0 { NO_TIME } else { tick }, Release);
        }
    }

    fn add(&self, gpu: u32) -> u64 {
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let kept = &self
            .0
            .get_or_init(|| (0..KEPT).map(|_| Kept::default()).collect())[(id % KEPT) as usize];
        kept.tick.store(0, Relaxed);
        kept.gpu.store(gpu, Relaxed);
        kept.id.store(id, Release);
        id
    }

    fn kept(&self, id: u64) -> Option<&Kept> {
        self.0
            .get()?
            .get((id % KEPT) as usize)
            .filter(|kept| id != 0 && kept.id.load(Acquire) == id)
    }
}

/// Submits a tag to the queue at `address`, or to this thread's last one, and returns its id.
pub fn tag(session: &Session, address: Option<u64>, label: &[u8]) -> Result<u64, &'static str> {
    with_local(|local| {
        let queue = match address {
            Some(address) => named_queue(session, address)?,
            None => own_queue(session, local)?,
        };
        if !is_producer(local, queue.lane) {
            return Err(
                "that queue has a single producer, which is another thread; call from that thread",
            );
        }
        let request = TagRequest {
            id: session.tags.add(queue.lane.gpu.number),
            label: session.recorder.label(label),
        };
        // Like any producer, wait for room.
        while !try_submit(local, queue, request).ok_or("the queue has been destroyed")? {
            std::thread::yield_now();
        }
        Ok(request.id)
    })
}

fn named_queue(session: &Session, address: u64) -> Result<LastQueue, &'static str> {
    let queue = session.lanes.of(address).map(LastQueue::of);
    queue.ok_or("that queue is not traced: it is cooperative, destroyed, or not a GPU's")
}

fn own_queue(session: &Session, local: &Local) -> Result<LastQueue, &'static str> {
    let is_worker = local.thread(session.recorder).is_worker;
    local.last_queue().filter(|_| !is_worker).ok_or(
        "this thread has not submitted to a queue; launch a kernel first. Under OpenCL or AMD_DIRECT_DISPATCH=0 a runtime thread submits, so a queue must be named",
    )
}

/// The time of a tag in `CLOCK_BOOTTIME` ns, or nothing if the GPU has not come to it yet.
pub fn time(session: &Session, id: u64) -> Result<Option<u64>, &'static str> {
    let kept = session
        .tags
        .kept(id)
        .ok_or("no such tag: only the latest 65536 of the running runtime are kept")?;
    let gpu = &session.gpus[kept.gpu.load(Relaxed) as usize];
    // The program may know that the tag has ended, so an outcome in another thread's hands counts.
    let sweep = || {
        session
            .lanes
            .all()
            .iter()
            .all(|lane| lane.gpu.number != gpu.number || lane.sweep())
    };
    while kept.tick.load(Acquire) == 0 && !sweep() {
        std::thread::yield_now();
    }
    match kept.tick.load(Acquire) {
        0 => Ok(None),
        NO_TIME => {
            Err("the tag got no time: its queue was destroyed first, or no signal could be had")
        }
        tick => session
            .runtime
            .tick_to_ns(gpu.agent, tick)
            .map(Some)
            .ok_or("the runtime could not translate the time"),
    }
}

/// Puts a tag on this thread's last queue. Before there is one, it waits for the first.
pub fn mark_range_edge(label: &[u8]) {
    let Some(session) = Session::current().filter(|_| control::is_recording()) else {
        return;
    };
    let label = session.recorder.label(label);
    with_local(|local| match local.last_queue() {
        Some(queue) if queue.lane.queue_id() == queue.id => {
            mark_waiting_edges(local, queue);
            submit_edge(local, queue, label);
        }
        _ => local.add_waiting_edge(label),
    });
}

/// Submits the edges that came before this thread had a queue, ahead of its first packet.
pub(super) fn mark_waiting_edges(local: &Local, queue: LastQueue) {
    local
        .take_waiting_edges()
        .for_each(|label| submit_edge(local, queue, label));
}

/// The request in a packet, if it is one. All of the packet must match: a program that leaves
/// reserved words alone sends an old request's along when it reuses that slot.
#[inline]
pub(super) fn recognise(packet: &Packet) -> Option<TagRequest> {
    let request = TagRequest {
        id: packet.0[0] >> 16,
        label: packet.0[6] as u32,
    };
    (*packet == request.packet()).then_some(request)
}

/// The program did not ask for this tag, so it must not wait for room: that could be for ever.
fn submit_edge(local: &Local, queue: LastQueue, label: u32) {
    let lane = queue.lane;
    if !lane.gpu.is_in(control::recorded_gpus()) {
        return;
    }
    let may_submit = is_producer(local, lane) && !lane.has_stored_index.load(Relaxed);
    if !may_submit || try_submit(local, queue, TagRequest { id: 0, label }) != Some(true) {
        lane.binding()
            .inspect(|binding| _ = binding.counters[queue::MARKERS_DROPPED].fetch_add(1, Relaxed));
    }
}

fn is_producer(local: &Local, lane: &Lane) -> bool {
    !lane.is_single.load(Relaxed) || lane.producer.load(Relaxed) == local.identity()
}

/// Says whether there was room, or nothing if the queue is gone.
fn try_submit(local: &Local, queue: LastQueue, request: TagRequest) -> Option<bool> {
    let lane = queue.lane;
    let context = local.context(lane.session.recorder);
    let submit = |ring: QueueRef<'_>| loop {
        let read_index = lane
            .meter
            .as_ref()
            .map_or_else(|| ring.forwarded(), |meter| meter.read_index(ring));
        let index = ring.write_index();
        if index.wrapping_sub(read_index) >= lane.size {
            return false;
        }
        if ring.try_reserve(index) {
            lane.reservations.note(index, context);
            ring.publish(index, request.packet());
            lane.meter
                .as_ref()
                .map_or_else(|| ring.ring(index), |meter| meter.ring_doorbell(ring));
            return true;
        }
    };
    lane.queue
        .with(|ring| (lane.queue_id() == queue.id).then(|| submit(ring)))?
}
