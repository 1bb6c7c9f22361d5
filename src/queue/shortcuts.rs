//! The short ways for what nearly all packets are: a kernel that we have seen before, with no
//! signal of its own and nothing to put around it. Each does the same as the general path in
//! [`super::submitter`], or else nothing at all.

use super::meter::Checkpoints;
use super::reservations::Origin;
use super::submitter::{Entry, Submitter};
use super::{Lane, PLAN_REVISION};
use crate::lifecycle::settings;
use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::Signal;
use hsatap_protocol::tracker::{Ticket, Work};
use hsatap_settings::Serialize;
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{Kind, outcome};

use std::sync::atomic::Ordering::Acquire;

/// In light mode the general path looks at the clock after this many host ticks: about 25 µs.
const SAMPLING_CHECK_TICKS: u64 = 1 << 14;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Action {
    #[default]
    None,
    Time,
    /// Light mode, between two samples.
    Record,
    /// Kernels are chosen by name.
    Filter,
    /// Recording is paused.
    Count,
}

/// What the current plan allows.
#[derive(Default)]
pub struct Shortcuts {
    /// The plan's revision if it is to time every kernel; or 0.
    quickest: u64,
    /// The same, if the plan is only to count them.
    paused: u64,
    action: Action,
    /// The host tick at which the general path last looked at the clock, in light mode.
    pub(super) last_sampling_check: u64,
}

impl Shortcuts {
    /// Whether no markers or gates go with the program's packets.
    pub fn adds_nothing(&self) -> bool {
        self.action != Action::None
    }
}

impl Submitter {
    /// Allows what the plan permits. Any drain barrier must have been sent.
    pub(super) fn allow_shortcuts(&mut self) {
        let injects = self.markers.is_set()
            || settings().shuffle.is_some()
            || self.serialize != Serialize::None;
        // Skipped indices need position records, which only the general path writes.
        let filters = settings().include.is_some() || settings().exclude.is_some();
        let action = match self.recording {
            false if self.follows_all => Action::None,
            false => Action::Count,
            true if injects => Action::None,
            true if filters => Action::Filter,
            true if self.sampling.is_some() => Action::Record,
            true => Action::Time,
        };
        let revision_if = |wanted| if action == wanted { self.revision } else { 0 };
        self.shortcuts.quickest = revision_if(Action::Time);
        self.shortcuts.paused = revision_if(Action::Count);
        self.shortcuts.action = action;
    }

    /// The packet to send on, under default settings and in the fewest instructions. It makes no
    /// call and cannot panic.
    #[inline(always)]
    pub fn quickest<const METERED: bool>(
        &mut self,
        lane: &Lane,
        packet: &Packet,
        index: u64,
    ) -> Option<Packet> {
        if self.shortcuts.quickest != PLAN_REVISION.load(Acquire)
            || packet.signal() != 0
            || METERED && self.checkpoints.as_ref()?.is_checkpoint_next()
        {
            return None;
        }
        let launch = self.launches.peek_plain(packet)?;
        let ticket = self.record_timed(packet, index, launch, lane.reservations.noted(index)?)?;
        if METERED && let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.count(lane, true);
        }
        Some(packet.with_signal(ticket.signal().handle()))
    }

    /// Whether the packet goes on as it is, counted, because recording is paused.
    #[inline(always)]
    pub fn passes_while_paused<const METERED: bool>(
        &mut self,
        lane: &Lane,
        packet: &Packet,
    ) -> bool {
        let passes = self.shortcuts.paused == PLAN_REVISION.load(Acquire)
            && packet.is_dispatch()
            && packet.signal() == 0
            && !(METERED && self.needs_signal());
        self.count(queue::FILTERED, passes.into());
        if METERED
            && passes
            && let Some(checkpoints) = &mut self.checkpoints
        {
            checkpoints.count(lane, false);
        }
        passes
    }

    /// The packet to send on, in the other simple cases.
    #[inline(always)]
    pub fn shortcut(&mut self, lane: &Lane, packet: &Packet, index: u64) -> Option<Packet> {
        if self.revision != PLAN_REVISION.load(Acquire)
            || !packet.is_dispatch()
            || packet.signal() != 0
        {
            return None;
        }
        let ticket = match self.shortcuts.action {
            Action::Time => Some(self.time(lane, packet, index)?),
            Action::None => return None,
            _ if self.needs_signal() => return None,
            Action::Filter if self.launches.get(packet)?.selected => return None,
            Action::Record => self.record_untimed(lane, packet, index).map(|()| None)?,
            Action::Count | Action::Filter => {
                self.count(queue::FILTERED, 1);
                None
            }
        };
        Some(self.finish(lane, *packet, index, ticket))
    }

    /// Whether the next packet must carry a signal of ours, to show a metered ring's progress.
    #[inline(always)]
    pub(super) fn needs_signal(&self) -> bool {
        self.checkpoints
            .as_ref()
            .is_some_and(Checkpoints::is_due_next)
    }

    #[inline(always)]
    fn time(&mut self, lane: &Lane, packet: &Packet, index: u64) -> Option<Ticket<AmdSignal>> {
        let launch = self.launch(packet)?;
        if !self.tracker.has_room(1) && !self.make_room(lane, 1) {
            return None;
        }
        self.record_timed(packet, index, launch, lane.reservations.origin(index))
    }

    #[inline(always)]
    fn record_timed(
        &mut self,
        packet: &Packet,
        index: u64,
        launch: u32,
        origin: Origin,
    ) -> Option<Ticket<AmdSignal>> {
        let entry = kernel(launch).record(packet, index, origin, outcome::PENDING);
        self.tracker.track_with(
            packet.is_ordered(),
            #[inline(always)]
            || {
                self.stream
                    .append_next(entry)
                    .map(|record| Work::Timed { record: record.0 })
            },
        )
    }

    #[inline(always)]
    fn record_untimed(&mut self, lane: &Lane, packet: &Packet, index: u64) -> Option<()> {
        let origin = lane.reservations.origin(index);
        if origin
            .host_tick
            .wrapping_sub(self.shortcuts.last_sampling_check)
            > SAMPLING_CHECK_TICKS
        {
            return None;
        }
        let entry = kernel(self.launch(packet)?).record(packet, index, origin, outcome::NO_SIGNAL);
        self.stream.append_next(entry).map(drop)
    }

    #[inline(always)]
    fn launch(&self, packet: &Packet) -> Option<u32> {
        let elsewhere = || self.launches.get(packet).map(|info| info.launch);
        self.launches.peek_plain(packet).or_else(elsewhere)
    }
}

#[inline(always)]
fn kernel(launch: u32) -> Entry {
    Entry {
        kind: Kind::Kernel,
        argument: launch,
        flags: 0,
    }
}
