//! The rewrite of any packet, under any plan.

use super::services::{Origin, Services, Tag};
use super::state::{Entry, FastAction, State};
use crate::objects::kernels::LaunchInfo;
use crate::objects::signals::Interest;
use crate::steering::{Arrival, End, Gate, Until};
use hsa_abi::packet::Kind as PacketKind;
use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::ring::{Source, Staged};
use hsatap_protocol::tracker::{Ticket, Work};
use hsatap_protocol::{Signal, shuffle};
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::write::RecordRef;
use std::sync::atomic::Ordering::Release;

/// The most packets that one kernel can become: a drain, two gates of two, itself and a marker.
const MOST_PACKETS: usize = 7;
/// Light mode looks at the clock after this many host ticks: about 25 µs.
const TICKS_BETWEEN_CLOCK_READS: u64 = 1 << 14;

/// Records the program's packet `index`, and stages it with all that the plan puts around it.
pub fn rewrite(
    state: &mut State,
    services: &impl Services,
    packet: &Packet,
    index: u64,
    origin: Origin,
    out: &mut Staged,
) {
    let mut step = Step::begin(state, services, index, origin, out);
    let has_record = match packet.kind() {
        PacketKind::Dispatch | PacketKind::ExtendedDispatch => step.kernel(packet),
        PacketKind::BarrierAnd => step.barrier(packet, Kind::BarrierAnd),
        PacketKind::BarrierOr => step.barrier(packet, Kind::BarrierOr),
        PacketKind::BarrierValue => step.barrier(packet, Kind::BarrierValue),
        PacketKind::Opaque | PacketKind::Unknown => step.opaque(packet),
    };
    state.held_names.recorded_until.store(index, Release);
    let (is_backlog, plan) = (state.was_recording_at(index).is_some(), &state.plan);
    state.fast = match plan.recording {
        _ if is_backlog => FastAction::Decline,
        false if plan.follows_all => FastAction::Decline,
        false => FastAction::Count,
        // After a packet without a record, the next may need a position, which only this path writes.
        true if plan.injects() || plan.arguments || !has_record => FastAction::Decline,
        true if plan.light => FastAction::RecordUntimed,
        true => FastAction::Time,
    };
}

/// Records and stages a tag that goes before the program's packet `index`.
pub fn insert_tag(
    state: &mut State,
    services: &impl Services,
    tag: Tag,
    index: u64,
    out: &mut Staged,
) {
    let mut step = Step::begin(state, services, index, tag.origin, out);
    step.make_room(1);
    if !step.mark(Entry::new(Kind::Tag, tag.label), Some(tag.id)) {
        services.tag_lost(tag.id);
    }
}

/// The work on one packet or tag.
struct Step<'a, S> {
    state: &'a mut State,
    services: &'a S,
    index: u64,
    origin: Origin,
    recording: bool,
    out: &'a mut Staged,
}

/// What has become of one of the program's packets.
struct Sent {
    has_record: bool,
    /// How to tell that it has ended.
    end: Option<End>,
}

impl<'a, S: Services> Step<'a, S> {
    /// First holds the queue until the GPU has drained, if serialising has just been switched.
    fn begin(
        state: &'a mut State,
        services: &'a S,
        index: u64,
        origin: Origin,
        out: &'a mut Staged,
    ) -> Self {
        let recording = state
            .was_recording_at(index)
            .unwrap_or(state.plan.recording);
        let mut step = Self {
            recording,
            state,
            services,
            index,
            origin,
            out,
        };
        if std::mem::take(&mut step.state.may_drain) {
            services.join_drain(step.state.serial, |barrier| {
                step.make_room(1);
                step.inject(barrier, Entry::new(Kind::Drain, 0), None)
            });
        }
        step
    }

    /// These three return whether the packet has a record.
    fn kernel(&mut self, packet: &Packet) -> bool {
        let plan = &self.state.plan;
        if !self.recording {
            self.state.count(queue::FILTERED);
            return self.send(packet, None, plan.follows_all).has_record;
        }
        let (has_trials, has_arguments) = (plan.has_trials, plan.arguments);
        let (is_gated, injects) = (plan.serializes() || has_trials, plan.injects());
        let info = self.describe(packet);
        let is_timed = is_gated || info.selected && (info.always_timed || self.is_sampled(packet));
        let entry = info.selected.then_some(Entry {
            flags: if info.alone { record::SERIALIZED } else { 0 },
            arguments: match has_arguments && info.selected {
                true => self
                    .services
                    .arguments(packet, &self.state.held_names.arguments),
                false => 0,
            },
            ..Entry::new(Kind::Kernel, info.launch)
        });
        if !info.selected {
            self.state.count(queue::FILTERED);
        }
        if !injects {
            return self.send(packet, entry, is_timed).has_record;
        }
        self.make_room(MOST_PACKETS);
        self.delay(packet);
        let gate = is_gated.then(|| self.gate(packet, Entry::new(Kind::Gate, 0)));
        let sent = self.send(packet, entry, is_timed);
        if let Some((gate, end)) = gate.flatten().zip(sent.end).filter(|_| has_trials) {
            let (queue, Origin { context, host_tick }) = (self.state.serial, self.origin);
            self.services.hold_for_trials(
                Arrival {
                    queue,
                    gate,
                    end,
                    context,
                    host_tick,
                },
                packet,
            );
        } else if let Some(gate) = gate.flatten() {
            let admitted = |end| Until::Admitted {
                kernel: info.kernel,
                alone: info.alone,
                end,
            };
            let until = sent.end.map_or(Until::Delayed { ns: 0 }, admitted);
            self.services.hold(self.state.serial, gate, until);
        }
        if info.selected && self.state.markers.count_kernel(|| self.services.now_ns()) {
            self.mark(Entry::new(Kind::Marker, 0), None);
        }
        sent.has_record
    }

    fn barrier(&mut self, packet: &Packet, kind: Kind) -> bool {
        let plan = &self.state.plan;
        let entry = self.recording.then_some(Entry::new(kind, 0));
        let is_timed = self.recording && !plan.light;
        self.send(packet, entry, is_timed).has_record
    }

    /// Its last word need not be a signal, so it goes on untouched and untimed.
    fn opaque(&mut self, packet: &Packet) -> bool {
        if packet.kind() == PacketKind::Unknown {
            self.state.count(queue::UNKNOWN_PACKETS);
        }
        let entry = Entry::new(Kind::Opaque, packet.type_and_format());
        let record = entry.record(packet, self.index, self.origin, outcome::NO_SIGNAL);
        let has_record = self.recording && self.state.stream.append(record, &[]).is_some();
        self.out.push(*packet, Source::Program);
        has_record
    }

    fn describe(&mut self, packet: &Packet) -> LaunchInfo {
        self.state.launches.get(packet).unwrap_or_else(|| {
            let (place, state) = (self.state.launches.place_for(packet), &mut *self.state);
            let hold = &state.held_names.launches[place];
            let info = self.services.describe(packet, &state.plan.serialize, hold);
            state.launches.insert(place, packet, info);
            info
        })
    }

    /// Whether a kernel is to get a signal of ours, as far as light mode decides that.
    fn is_sampled(&mut self, packet: &Packet) -> bool {
        let (state, tick) = (&mut *self.state, self.origin.host_tick);
        if !state.plan.light {
            return true;
        }
        if packet.signal() != 0 || tick < state.untimed_until {
            return false;
        }
        state.untimed_until = tick + TICKS_BETWEEN_CLOCK_READS;
        state.samples.count_kernel(|| self.services.now_ns())
    }

    /// Sees to it that this many packets can be tracked, if signals can be had.
    fn make_room(&mut self, slots: usize) {
        let tracker = &mut self.state.tracker;
        if !tracker.has_room(slots) {
            tracker.next_batch(&mut self.services.harvester(), || {
                self.services.new_signals()
            });
        }
    }

    /// Records and stages one of the program's packets.
    fn send(&mut self, packet: &Packet, entry: Option<Entry>, is_timed: bool) -> Sent {
        if packet.signal() != 0 {
            return self.send_with_own_signal(packet, entry);
        }
        if is_timed {
            self.make_room(1);
        }
        let outcome = match is_timed {
            true if self.state.tracker.has_room(1) => outcome::PENDING,
            true => outcome::SIGNAL_LOST,
            false => outcome::NO_SIGNAL,
        };
        let record = self.write(packet, entry, outcome);
        let work = Work::Timed { record: record.0 };
        let ticket = is_timed.then(|| self.state.tracker.track(work, packet.is_ordered()));
        let ticket = ticket.flatten();
        let signal = ticket.map_or(0, |ticket| ticket.signal().handle());
        self.out.push(packet.with_signal(signal), Source::Program);
        Sent {
            has_record: record != RecordRef::NONE,
            end: ticket.map(End::Tracked),
        }
    }

    /// Even unrecorded, the packet is about to overwrite stamps that we may not have read yet.
    fn send_with_own_signal(&mut self, packet: &Packet, entry: Option<Entry>) -> Sent {
        let (signal, record) = (packet.signal(), self.write(packet, entry, outcome::PENDING));
        if let Some(turn) = self.services.watch(signal, record)
            && (self.recording || self.state.plan.follows_all)
        {
            // Without a slot it is still timed, when the signal is next used or destroyed.
            self.make_room(1);
            let work = Work::Watched { signal, turn };
            self.state.tracker.track(work, packet.is_ordered());
        }
        self.out.push(*packet, Source::Program);
        Sent {
            has_record: record != RecordRef::NONE,
            end: Some(End::Stamped(signal)),
        }
    }

    /// Appends the record of one of the program's packets, if it is to have one.
    fn write(&mut self, packet: &Packet, entry: Option<Entry>, outcome: u64) -> RecordRef {
        let Some(entry) = entry else {
            return RecordRef::NONE;
        };
        let (dependencies, mut operands) = (packet.dependencies(), [0; 6]);
        operands[0] = packet.signal();
        operands[1..=dependencies.len()].copy_from_slice(dependencies);
        let mut interest = Interest::UntilZero;
        if entry.kind == Kind::BarrierValue {
            operands[2..5].copy_from_slice(&packet.comparison());
            interest = Interest::Always;
        }
        for &dependency in dependencies.iter().filter(|&&handle| handle != 0) {
            self.services.awaited(dependency, interest);
        }
        let record = entry.record(packet, self.index, self.origin, outcome);
        let record = match entry.arguments {
            0 => self.state.stream.append(record, &operands),
            id => self
                .state
                .stream
                .append_with_arguments(record, id, &operands),
        };
        if record.is_none() && entry.kind == Kind::Kernel {
            self.state.count(queue::NO_ROOM);
        }
        record.unwrap_or(RecordRef::NONE)
    }

    /// Holds a kernel back for a while, if shuffling picks it.
    fn delay(&mut self, kernel: &Packet) {
        self.state.kernels += 1;
        let (queue, number) = (self.state.serial, self.state.kernels);
        if let Some(seed) = self.state.plan.shuffle
            && let Some(microseconds) = shuffle::delay_microseconds(seed, queue, number)
            && let Some(gate) = self.gate(kernel, Entry::new(Kind::Delay, microseconds))
        {
            let ns = u64::from(microseconds) * 1000;
            self.services.hold(queue, gate, Until::Delayed { ns });
        }
    }

    /// Sends two packets: one that shows that the queue has come this far, and one that waits for
    /// the collector. The first has the barrier bit only if the kernel has: a kernel that may
    /// overlap its predecessor may also be what that one is waiting for. It also takes
    /// on an extended dispatch's dependency, or the kernel could be let in ahead of what it needs.
    fn gate(&mut self, kernel: &Packet, entry: Entry) -> Option<Gate> {
        // The third slot is the kernel's, whose end must be seen.
        let has_room = self.state.tracker.has_room(3);
        let signal = has_room.then(|| self.services.gate_signal())??;
        let dependency = kernel.dependencies().first().copied().unwrap_or(0);
        if dependency != 0 {
            // The kernel itself may be filtered out, and then does not ask for this.
            self.services.awaited(dependency, Interest::UntilZero);
        }
        let arrival = Packet::barrier(kernel.is_ordered(), dependency);
        Some(Gate {
            arrival: self.inject(arrival, Entry::new(Kind::Arrival, 0), None)?,
            signal,
            passage: self.inject(Packet::barrier(false, signal.handle()), entry, None)?,
        })
    }

    /// Sends a timestamp marker, which waits for all earlier packets and holds all later ones.
    /// Returns false if it had to be dropped.
    fn mark(&mut self, entry: Entry, tag: Option<u64>) -> bool {
        let is_sent = self.inject(Packet::barrier(true, 0), entry, tag).is_some();
        if !is_sent {
            self.state.count(queue::MARKERS_DROPPED);
        }
        is_sent
    }

    /// Records and stages a barrier of ours, unless there is no signal for it.
    fn inject(
        &mut self,
        barrier: Packet,
        entry: Entry,
        tag: Option<u64>,
    ) -> Option<Ticket<AmdSignal>> {
        let state = &mut *self.state;
        if !state.tracker.has_room(1) {
            return None;
        }
        // Only an arrival can wait for a signal of the program's.
        let operands: &[u64] = match entry.kind {
            Kind::Arrival => &[0, barrier.dependencies()[0]],
            _ => &[],
        };
        let record = entry.record(&barrier, self.index, self.origin, outcome::PENDING);
        let appended = state.stream.append(record, operands);
        let RecordRef(record) = appended.unwrap_or(RecordRef::NONE);
        let work = tag.map_or(Work::Timed { record }, |tag| Work::Tag { record, tag });
        let ticket = state.tracker.track(work, barrier.is_ordered())?;
        let barrier = barrier.with_signal(ticket.signal().handle());
        self.out.push(barrier, Source::Injected);
        state.count(match entry.kind {
            Kind::Marker | Kind::Tag => queue::MARKERS,
            _ => queue::BARRIERS,
        });
        Some(ticket)
    }
}
