//! A thread as a producer: the queue that it submitted to last, and the tags that it asks for.

use super::forwarding::TagRefusal;
use super::traced::TracedQueue;
use crate::failure::Inside;
use crate::record::calls::Detail;
use crate::record::thread::{self, Local, with_local};
use crate::record::{Recorder, context};
use crate::rewrite::{Origin, Tag};
use crate::sys::clock;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::event::CallPart;
use hsatap_trace::write::Naming;
use std::cell::Cell;

/// A queue as it is now. Its [`TracedQueue`] goes on to serve others.
#[derive(Clone, Copy)]
pub struct Target {
    queue: &'static TracedQueue,
    serial: u32,
}

thread_local!(static LAST_TARGET: Cell<Option<Target>> = const { Cell::new(None) });

/// The queue that this thread submitted to last.
pub fn last_target() -> Option<Target> {
    LAST_TARGET.get()
}

/// This thread submits to a queue that is not traced, or is in a forked child.
pub fn forget_target() {
    LAST_TARGET.set(None);
    with_local(|local| local.set_producer(0, 0, None));
}

/// The context to note in the slots that this thread is about to reserve, unless the queue is not
/// being recorded. It is kept until the thread changes its queue or its ranges.
pub fn look_up(local: &Local, queue: &'static TracedQueue, inside: &Inside) -> Option<u32> {
    let (revision, target) = (thread::revision(), Target::of(queue));
    LAST_TARGET.set(Some(target));
    queue.note_producer();
    let context = queue.services.is_recorded().then(|| {
        let current = || context::current(local, queue.services.recorder);
        // Working out the context may have added edges, of ranges that began unseen. Their tags
        // take contexts too, and the thread holds only its last.
        let context = current();
        match target.mark_waiting_edges(local, inside) {
            0 => context,
            _ => current(),
        }
    });
    local.set_producer(queue.handle(), revision, context);
    if let Some(context) = context
        && let Some(part) = local.call.next_part()
    {
        record_part(local, queue, context, part);
    }
    context
}

/// Says that the kernels to come on this queue are those of a graph's launch, or run a copy.
fn record_part(
    local: &Local,
    queue: &TracedQueue,
    context: u32,
    (detail, continues): (Detail, bool),
) {
    let services = queue.services;
    let gpu_at = |end: Option<u64>| match end {
        Some(address) => Some(
            services
                .gpus
                .of(services.runtime.owner_of(address)?)?
                .number,
        ),
        None => Some(services.gpu.number),
    };
    let (amount, source, destination) = match detail {
        Detail::GraphLaunch(number) => (number, None, None),
        Detail::Copy {
            bytes,
            source,
            destination,
        } => (bytes, gpu_at(source), gpu_at(destination)),
    };
    let part = CallPart {
        host_tick: clock::tick(),
        context,
        queue: queue.number(),
        continues,
        amount,
        source,
        destination,
    };
    services
        .recorder
        .call(local.thread(services.recorder).lane, &part);
}

/// Puts a tag on this thread's last queue. Before there is one, it waits for the first.
pub fn mark_range_edge(recorder: &Recorder, label: &[u8], inside: &Inside) {
    let name = |naming: &Naming| recorder.label(naming, label);
    with_local(|local| match last_target() {
        Some(target) if target.queue.serial() == target.serial => {
            target.mark_waiting_edges(local, inside);
            target.mark_edge(local, |naming| Some(name(naming).id()), inside);
        }
        _ => local.add_waiting_edge(name(&recorder.naming())),
    });
}

impl Target {
    pub fn of(queue: &'static TracedQueue) -> Self {
        let serial = queue.serial();
        Self { queue, serial }
    }

    /// Submits a tag whose time the program may ask for, and returns its id.
    pub fn tag(self, label: &[u8], inside: &Inside) -> Result<u64, &'static str> {
        let services = self.queue.services;
        if !self.queue.admits_this_thread() {
            return Err(
                "that queue has a single producer, which is another thread; call from that thread",
            );
        }
        let id = services.tag_times.add(services.gpu.number);
        let label = |naming: &Naming| Some(services.recorder.label(naming, label).id());
        let try_tag = || with_local(|local| self.try_tag(local, id, label, inside));
        // Like any producer, wait for room.
        loop {
            match try_tag() {
                Ok(()) => return Ok(id),
                Err(TagRefusal::NoRoom) => std::thread::yield_now(),
                Err(TagRefusal::QueueGone) => return Err("the queue has been destroyed"),
                Err(TagRefusal::NoLabel) => return Err("the trace has no room for the label"),
            }
        }
    }

    /// Submits the edges that came before this thread had a queue, ahead of its first packet, and
    /// returns their number. One that is older than all that the trace holds has lost its label.
    fn mark_waiting_edges(self, local: &Local, inside: &Inside) -> usize {
        let mark = |label: Weak| self.mark_edge(local, |naming| naming.revive(label), inside);
        local.take_waiting_edges().map(mark).count()
    }

    /// The program did not ask for this tag, so it must not wait for room: that could be for ever.
    fn mark_edge(self, local: &Local, label: impl Label, inside: &Inside) {
        if self.queue.services.is_recorded() {
            let _ = self.try_tag(local, 0, label, inside);
        }
    }

    fn try_tag(
        self,
        local: &Local,
        id: u64,
        label: impl Label,
        inside: &Inside,
    ) -> Result<(), TagRefusal> {
        let (recorder, held_names) = (self.queue.services.recorder, self.queue.held_names);
        let origin = Origin::now(context::current(local, recorder));
        let naming = recorder.naming();
        let label = label(&naming).ok_or(TagRefusal::NoLabel)?;
        let tag = Tag { id, label, origin };
        held_names.hold_tag(tag);
        drop(naming);
        let answer = self.queue.try_tag(self.serial, tag, inside);
        answer.inspect_err(|_| held_names.release_tag(tag))
    }
}

/// Gives the id of a tag's text.
trait Label: Fn(&Naming) -> Option<u32> {}

impl<F: Fn(&Naming) -> Option<u32>> Label for F {}
