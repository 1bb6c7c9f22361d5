//! Joins the ring's protocol to the rewrite, so that packets go on whatever becomes of that.

use super::services::GpuServices;
use crate::failure::{Inside, contained, has_failed};
use crate::planted;
use crate::rewrite::{self, Reservations, Services, Tag, fast, general};
use crate::sys::proxy::RingWriter;
use hsa_abi::Packet;
use hsatap_protocol::ring::{Forwarder, Rewrite, Rings, Run, Staged, Status, Stop};
use hsatap_trace::format::names::queue;

/// All that only the holder of a queue's lock may touch.
pub struct Forwarding {
    /// Nothing while there is no queue, or once it has stopped.
    writer: Option<RingWriter>,
    forwarder: Forwarder<Tag>,
    pub rewriter: Rewriter,
}

pub struct Rewriter {
    pub state: rewrite::State,
    services: &'static GpuServices,
    reservations: Reservations,
    /// The revision of the plan that the state follows, or 0.
    revision: u64,
    /// Whether the general path may run. Otherwise packets go on as they are.
    works: bool,
}

impl Forwarding {
    pub fn new(
        state: rewrite::State,
        services: &'static GpuServices,
        reservations: Reservations,
    ) -> Self {
        let rewriter = Rewriter {
            state,
            services,
            reservations,
            revision: 0,
            works: false,
        };
        Self {
            writer: None,
            forwarder: Forwarder::new(0, &Status::default()),
            rewriter,
        }
    }

    pub fn start(&mut self, mut writer: RingWriter, status: &Status) {
        self.forwarder = Forwarder::new(writer.rings().write_index(), status);
        self.writer = Some(writer);
    }

    pub fn stop(&mut self, status: &Status) {
        self.writer = None;
        status.set_backlog(false);
        for tag in self.forwarder.take_insertions() {
            self.rewriter.services.tag_lost(tag.id);
        }
    }

    pub fn next_index(&self) -> u64 {
        self.forwarder.next_index()
    }

    /// Answers the usual doorbell, or else changes nothing and returns false.
    #[inline(always)]
    pub fn ring_for_one(&mut self) -> bool {
        match &mut self.writer {
            Some(writer) if self.rewriter.is_current() => self
                .forwarder
                .ring_for_one(writer.rings(), &mut self.rewriter),
            _ => false,
        }
    }

    /// Puts a tag behind all slots that are reserved now.
    pub fn ask(&mut self, tag: Tag) -> Result<(), TagRefusal> {
        let rings = self.writer.as_mut().ok_or(TagRefusal::QueueGone)?.rings();
        let answer = self.forwarder.ask(rings, tag);
        if answer.is_err() && tag.id == 0 {
            self.rewriter.state.count(queue::MARKERS_DROPPED);
        }
        answer.map_err(|_| TagRefusal::NoRoom)
    }

    /// Forwards all that can go. If this thread may not take locks, or the shim has failed, the
    /// packets are only counted.
    pub fn forward(
        &mut self,
        cause: Cause,
        status: &Status,
        locks: Option<&Inside>,
    ) -> Option<Stop> {
        let (rings, rewriter) = (self.writer.as_mut()?.rings(), &mut self.rewriter);
        if locks.is_some() && !has_failed() && !rewriter.is_current() {
            contained(|| rewriter.follow_plan(self.forwarder.rung_until()));
        }
        if cause == Cause::Doorbell {
            self.forwarder.note_doorbell(rings);
        }
        rewriter.works = locks.is_some() && !has_failed();
        if !rewriter.works {
            rewriter.state.pause_fast_path();
        } else if rewriter.state.is_closing() {
            status.set_backlog(true);
            return None;
        }
        contained(|| self.forwarder.forward(rings, status, rewriter))
    }
}

/// Why packets are being forwarded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Doorbell,
    /// Only what the program has rung for earlier may go.
    Other,
}

impl Rewriter {
    #[inline(always)]
    fn is_current(&self) -> bool {
        self.revision == self.services.plan.revision() && !has_failed()
    }

    /// The packets before the index `submitted_until` were submitted under the old plan.
    pub fn follow_plan(&mut self, submitted_until: u64) {
        self.revision = self.services.plan.revision();
        self.state.follow(self.services.plan.get(), submitted_until);
    }

    /// Returns false if the work was left out, or cut short by a panic.
    fn attempt(&mut self, work: impl FnOnce(&mut Self)) -> bool {
        self.works = self.works && contained(|| work(self)).is_some();
        if !self.works {
            self.state.pause_fast_path();
        }
        self.works
    }
}

impl Rewrite for Rewriter {
    type Insertion = Tag;

    #[inline(always)]
    fn fast(&mut self, index: u64, run: impl Run) -> usize {
        fast::rewrite(&mut self.state, &self.reservations, index, run)
    }

    fn general(&mut self, packet: &Packet, index: u64, out: &mut Staged) {
        let is_done = self.attempt(|it| {
            planted::Site::here().reach();
            let origin = it.reservations.origin(index);
            general::rewrite(&mut it.state, it.services, packet, index, origin, out);
        });
        if !is_done {
            self.state.count(queue::MISSED);
        }
    }

    fn insert(&mut self, tag: Tag, index: u64, out: &mut Staged) {
        let is_done = self.attempt(|it| {
            planted::Site::here().reach();
            general::insert_tag(&mut it.state, it.services, tag, index, out);
        });
        if !is_done {
            self.state.count(queue::MARKERS_DROPPED);
            self.services.tag_lost(tag.id);
        }
        if is_done {
            self.attempt(|it| it.state.held_names.release_tag(tag));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum TagRefusal {
    /// A ring's worth of tags waits already.
    NoRoom,
    QueueGone,
    /// The trace has no room for the label, or has overwritten it.
    NoLabel,
}
