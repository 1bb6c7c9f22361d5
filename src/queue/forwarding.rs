//! Joins the ring's protocol to the rewrite, so that packets go on whatever becomes of that.

use super::reservations::Reservations;
use super::services::GpuServices;
use crate::failure::{Inside, contained, has_failed};
use crate::planted;
use crate::rewrite::{self, Services, Tag, fast, general};
use hsa_abi::{Packet, SignalHandle};
use hsatap_protocol::ring::{Forwarder, Rewrite, Rings, Staged, Status, Stop};
use hsatap_trace::format::names::queue;

/// All that only the holder of a queue's lock may touch.
pub struct Forwarding {
    /// Nothing once the queue has stopped.
    pub forwarder: Option<Forwarder<Tag>>,
    pub rewriter: Rewriter,
}

pub struct Rewriter {
    pub state: rewrite::State,
    services: &'static GpuServices,
    reservations: Reservations,
    /// The revision of the plan that the state follows, or 0.
    revision: u64,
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
        };
        Self {
            forwarder: None,
            rewriter,
        }
    }

    /// Answers the usual doorbell, or else changes nothing and returns false.
    #[inline(always)]
    pub fn ring_for_one(&mut self, rings: &impl Rings) -> bool {
        let rewriter = &mut self.rewriter;
        match &mut self.forwarder {
            Some(forwarder) if rewriter.is_current() => {
                forwarder.ring_for_one(rings, |packet, index| rewriter.fast(packet, index))
            }
            _ => false,
        }
    }

    pub fn note_doorbell(&mut self, rings: &impl Rings) {
        if let Some(forwarder) = &mut self.forwarder {
            forwarder.note_doorbell(rings);
        }
    }

    /// Forwards all that can go. If this thread may not take locks, or the shim has failed, the
    /// packets are only counted.
    pub fn forward(&mut self, rings: &impl Rings, status: &Status, locks: Option<&Inside>) -> Stop {
        let Some(forwarder) = &mut self.forwarder else {
            return Stop::CaughtUp;
        };
        let rewriter = &mut self.rewriter;
        if locks.is_some() && !has_failed() && !rewriter.is_current() {
            contained(|| rewriter.follow_plan());
        }
        let works = locks.is_some() && !has_failed();
        forwarder.forward(rings, status, &mut Contained { rewriter, works })
    }
}

impl Rewriter {
    #[inline(always)]
    fn is_current(&self) -> bool {
        self.revision == self.services.plan.revision() && !has_failed()
    }

    pub fn follow_plan(&mut self) {
        self.revision = self.services.plan.revision();
        self.state.follow(self.services.plan.get());
    }

    #[inline(always)]
    fn fast(&mut self, packet: &Packet, index: u64) -> Option<SignalHandle> {
        let reservations = self.reservations;
        fast::rewrite(&mut self.state, packet, index, || reservations.noted(index))
    }
}

/// A rewriter whose panics leave the packet to go on as it is.
struct Contained<'a> {
    rewriter: &'a mut Rewriter,
    works: bool,
}

impl Contained<'_> {
    /// Returns false if the work was left out, or cut short.
    fn attempt(&mut self, work: impl FnOnce(&mut Rewriter)) -> bool {
        self.works = self.works && contained(|| work(self.rewriter)).is_some();
        self.works
    }
}

impl Rewrite for Contained<'_> {
    type Insertion = Tag;

    #[inline(always)]
    fn fast(&mut self, packet: &Packet, index: u64) -> Option<SignalHandle> {
        self.works.then(|| self.rewriter.fast(packet, index))?
    }

    fn general(&mut self, packet: &Packet, index: u64, out: &mut Staged) {
        let is_done = self.attempt(|it| {
            planted::Site::here().reach();
            let origin = it.reservations.origin(index);
            general::rewrite(&mut it.state, it.services, packet, index, origin, out);
        });
        if !is_done {
            self.rewriter.state.count(queue::MISSED);
        }
    }

    fn insert(&mut self, tag: Tag, index: u64, out: &mut Staged) {
        let is_done = self.attempt(|it| {
            planted::Site::here().reach();
            general::insert_tag(&mut it.state, it.services, tag, index, out);
        });
        if !is_done {
            self.rewriter.state.count(queue::MARKERS_DROPPED);
            self.rewriter.services.tag_lost(tag.id);
        }
    }
}
