//! Joins the ring's protocol to the rewrite, so that packets go on whatever becomes of that.

use super::services::GpuServices;
use crate::failure::{Inside, contained, has_failed};
use crate::planted;
use crate::rewrite::{self, Reservations, Services, Tag, fast, general};
use hsa_abi::Packet;
use hsatap_protocol::ring::{Forwarder, Rewrite, Rings, Run, Staged, Status, Stop};
use hsatap_trace::format::names::queue;

/// All that only the holder of a queue's lock may touch.
pub struct Forwarding {
    pub forwarder: Forwarder<Tag>,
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
            forwarder: Forwarder::new(0, &Status::default()),
            rewriter,
        }
    }

    /// Answers the usual doorbell, or else changes nothing and returns false.
    #[inline(always)]
    pub fn ring_for_one(&mut self, rings: impl Rings) -> bool {
        self.rewriter.is_current() && self.forwarder.ring_for_one(rings, &mut self.rewriter)
    }

    /// Forwards all that can go. If this thread may not take locks, or the shim has failed, the
    /// packets are only counted.
    pub fn forward(&mut self, rings: impl Rings, status: &Status, locks: Option<&Inside>) -> Stop {
        let rewriter = &mut self.rewriter;
        if locks.is_some() && !has_failed() && !rewriter.is_current() {
            contained(|| rewriter.follow_plan());
        }
        rewriter.works = locks.is_some() && !has_failed();
        if !rewriter.works {
            rewriter.state.pause_fast_path();
        }
        self.forwarder.forward(rings, status, rewriter)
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
    }
}
