//! The packets that we put between the program's: all are barrier-AND packets with a signal of ours.

use super::Lane;
use super::submitter::{Entry, Submission, Submitter};
use super::tags::TagRequest;
use crate::failure::lock;
use crate::lifecycle::settings;
use crate::session::kernels::LaunchInfo;
use crate::session::signals::Interest;
use crate::steering::{End, Gate, Until};
use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::tracker::{Ticket, Work};
use hsatap_protocol::{Signal, shuffle};
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{Kind, outcome};
use hsatap_trace::write::RecordRef;

impl Submitter {
    /// A timestamp marker: it waits for all earlier packets and holds all later ones.
    pub(super) fn mark(&mut self, from: Submission<'_>) {
        if self
            .inject(from, Packet::barrier(true, 0), Kind::Marker, 0, None)
            .is_none()
        {
            self.count_shared(queue::MARKERS_DROPPED);
        }
    }

    /// Turns the request that [`super::tags`] has submitted into a marker.
    pub(super) fn send_tag(&mut self, from: Submission<'_>, tag: TagRequest) {
        self.begin(from, true);
        if self
            .inject(
                from,
                Packet::barrier(true, 0),
                Kind::Tag,
                tag.label,
                Some(tag.id),
            )
            .is_none()
        {
            self.count_shared(queue::MARKERS_DROPPED);
            from.lane.session.tags.ended(tag.id, 0);
        }
    }

    /// Adds a signal that holds nothing back, if a metered ring has gone too long without one.
    pub(super) fn show_progress(&mut self, from: Submission<'_>) {
        if self
            .checkpoints
            .as_ref()
            .is_some_and(|checkpoints| checkpoints.is_due())
        {
            self.make_room(from.lane, 1);
            self.inject(from, Packet::barrier(false, 0), Kind::Progress, 0, None);
        }
    }

    /// Holds the queue until the GPU has drained, if serialising has just been switched.
    pub(super) fn drain(&mut self, from: Submission<'_>) {
        let mut holds = lock(&from.lane.gpu.holds);
        if holds.is_draining()
            && self.make_room(from.lane, hsatap_protocol::ring::MOST_EXPANSION as usize)
        {
            holds.join_drain(self.serial, |barrier| {
                self.inject(from, barrier, Kind::Drain, 0, None)
            });
        }
        self.may_drain = false;
        self.allow_shortcuts();
    }

    /// Holds a kernel back for a while, if shuffling picks it.
    pub(super) fn delay(&mut self, from: Submission<'_>) {
        self.kernels += 1;
        if let Some(seed) = settings().shuffle
            && let Some(microseconds) = shuffle::delay_microseconds(seed, self.serial, self.kernels)
            && let Some(gate) = self.gate(from, Kind::Delay, microseconds)
        {
            self.hold(
                from.lane,
                gate,
                Until::Delayed {
                    ns: u64::from(microseconds) * 1000,
                },
            );
        }
    }

    /// Sends two packets: one that shows that the queue has come this far, and one that waits for
    /// the collector. The first has the barrier bit only if the kernel has: a kernel that may
    /// overlap its predecessor may also be what that one is waiting for. It also takes
    /// on an extended dispatch's dependency, or the kernel could be let in ahead of what it needs.
    pub(super) fn gate(&mut self, from: Submission<'_>, kind: Kind, argument: u32) -> Option<Gate> {
        let lane = from.lane;
        // The third slot is the kernel's, whose end must be seen.
        let signal = self
            .tracker
            .has_room(3)
            .then(|| lock(&lane.gpu.holds).take_signal(lane.session.runtime))??;
        let dependency = from.packet.dependencies().first().copied().unwrap_or(0);
        if dependency != 0 {
            // The kernel itself may be filtered out, and then does not ask for this.
            lane.session
                .signals
                .awaited(dependency, Interest::UntilZero);
        }
        let arrival = self.inject(
            from,
            Packet::barrier(from.packet.is_ordered(), dependency),
            Kind::Arrival,
            0,
            None,
        )?;
        let passage = self.inject(
            from,
            Packet::barrier(false, signal.handle()),
            kind,
            argument,
            None,
        )?;
        Some(Gate {
            arrival,
            signal,
            passage,
        })
    }

    pub(super) fn hold_until_admitted(
        &self,
        lane: &Lane,
        gate: Gate,
        info: LaunchInfo,
        end: Option<End>,
    ) {
        let admitted = |end| Until::Admitted {
            kernel: info.kernel,
            alone: info.alone,
            end,
        };
        self.hold(lane, gate, end.map_or(Until::Delayed { ns: 0 }, admitted));
    }

    fn hold(&self, lane: &Lane, gate: Gate, until: Until) {
        lock(&lane.gpu.holds).add(self.serial, gate, until);
        lane.session.collector.wake();
    }

    /// Records and sends a barrier of ours, unless there is no signal for it.
    fn inject(
        &mut self,
        from: Submission<'_>,
        barrier: Packet,
        kind: Kind,
        argument: u32,
        tag: Option<u64>,
    ) -> Option<Ticket<AmdSignal>> {
        if !self.tracker.has_room(1) {
            return None;
        }
        let entry = Entry {
            kind,
            argument,
            flags: 0,
        }
        .record(&barrier, from.index, from.origin, outcome::PENDING);
        // While paused, progress barriers would be all that fills the file.
        let is_recorded = self.recording || kind != Kind::Progress;
        // Only an arrival can wait for a signal of the program's.
        let operands: &[u64] = match kind {
            Kind::Arrival => &[0, barrier.dependencies()[0]],
            _ => &[],
        };
        let record = is_recorded
            .then(|| self.stream.append(entry, operands))
            .flatten()
            .unwrap_or(RecordRef::NONE)
            .0;
        let work = tag.map_or(Work::Timed { record }, |tag| Work::Tag { record, tag });
        let ticket = self.tracker.track(work, barrier.is_ordered());
        self.send(from.lane, barrier, from.index, ticket);
        self.count(
            if matches!(kind, Kind::Marker | Kind::Tag) {
                queue::MARKERS
            } else {
                queue::BARRIERS
            },
            1,
        );
        ticket
    }
}
