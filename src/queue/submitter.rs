//! The packet handler's work: record each of the program's packets, and see that it is timed.
//!
//! A packet changes in one way only: if it has no completion signal, it gets one of ours. What is
//! put between packets is in [`super::inject`].

use super::lane::{Binding, Lane};
use super::launches::LaunchCache;
use super::meter::Checkpoints;
use super::reservations::Origin;
use super::shortcuts::Shortcuts;
use super::{CODE_REVISION, PLAN_REVISION, tags};
use crate::failure::{has_failed, has_failed_again, lock};
use crate::lifecycle::settings;
use crate::session::Session;
use crate::session::kernels::LaunchInfo;
use crate::session::signals::{Interest, Subject};
use crate::steering::{End, control};
use crate::sys::clock;
use hsa_abi::packet::Kind as PacketKind;
use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::Signal;
use hsatap_protocol::markers::Schedule;
use hsatap_protocol::ring::MOST_EXPANSION;
use hsatap_protocol::tracker::{Pool, Ticket, Tracker, Work};
use hsatap_settings::{Mode, Serialize};
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::write::{Live, PacketRecord, PacketStream, RecordRef};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// Light mode times at most one kernel of a queue in this many ns.
const LIGHT_PERIOD_NS: u64 = 1_000_000;

/// One of the program's packets, on its way through the general path.
#[derive(Clone, Copy)]
pub(super) struct Submission<'a> {
    pub lane: &'a Lane,
    pub packet: Packet,
    pub index: u64,
    pub origin: Origin,
}

/// What to record of a packet.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub kind: Kind,
    pub argument: u32,
    pub flags: u8,
}

pub struct Submitter {
    pub(super) revision: u64,
    pub(super) shortcuts: Shortcuts,
    pub(super) launches: LaunchCache,
    pub(super) stream: PacketStream,
    pub(super) tracker: Tracker<AmdSignal>,
    pub(super) checkpoints: Option<Checkpoints>,
    /// The result of a rewrite. It grows to the largest batch, and then stays.
    pub(super) out: Vec<Packet>,
    pub(super) serial: u32,
    counters: Live,
    /// How far the program's index moves from one packet of a batch to the next.
    stride: u64,
    code_revision: u64,
    pub(super) recording: bool,
    /// Even unrecorded kernels must be seen to end, for the drain when serialising resumes.
    pub(super) follows_all: bool,
    pub(super) serialize: Serialize,
    /// Serialising may have changed, so a drain barrier may be waiting for this queue.
    pub(super) may_drain: bool,
    pub(super) markers: Schedule,
    /// In light mode, which kernels are timed.
    pub(super) sampling: Option<Schedule>,
    pub(super) kernels: u64,
}

impl Submitter {
    pub(super) fn new(session: &Session, pool: &'static Pool<AmdSignal>, size: u64) -> Self {
        Self {
            revision: 0,
            shortcuts: Shortcuts::default(),
            launches: LaunchCache::default(),
            stream: PacketStream::new(session.recorder.file),
            // The ring holds `size`; as many again allow for kernels that have left it and still run.
            tracker: Tracker::new(pool, 2 * size as usize + 1024),
            checkpoints: None,
            out: Vec::with_capacity(256),
            serial: 0,
            counters: &[],
            stride: 1,
            code_revision: 0,
            recording: false,
            follows_all: false,
            serialize: Serialize::None,
            may_drain: false,
            markers: Schedule::new(None, None, 0),
            sampling: None,
            kernels: 0,
        }
    }

    /// Turns the program's packets into those for the GPU.
    #[inline(never)]
    pub fn rewrite(&mut self, lane: &Lane, packets: &[Packet], first_index: u64) {
        self.out.clear();
        if self.revision != PLAN_REVISION.load(Acquire) {
            self.replan(lane);
        }
        if has_failed() {
            return self.pass_through(lane, packets, first_index);
        }
        let mut index = first_index;
        // The handler has already offered a lone packet to the shortcuts.
        let is_batch = packets.len() > 1;
        for packet in packets {
            match is_batch
                .then(|| self.shortcut(lane, packet, index))
                .flatten()
            {
                Some(packet) => self.out.push(packet),
                None => self.submit(Submission {
                    lane,
                    packet: *packet,
                    index,
                    origin: lane.reservations.origin(index),
                }),
            }
            index += self.stride;
        }
    }

    /// After a failure packets are only counted, but a ring that needs metering still gets it.
    #[cold]
    fn pass_through(&mut self, lane: &Lane, packets: &[Packet], mut index: u64) {
        if has_failed_again() {
            self.out.extend(packets);
        } else {
            self.recording = false;
            for &packet in packets {
                self.send(lane, packet, index, None);
                self.show_progress(Submission {
                    lane,
                    packet,
                    index,
                    origin: lane.reservations.origin(index),
                });
                index += self.stride;
            }
        }
        self.missed(packets.len());
    }

    /// The packets from the last [`Self::rewrite`].
    pub fn result(&self) -> &[Packet] {
        &self.out
    }

    /// Counts packets that were passed on unchanged because their rewrite failed.
    pub fn missed(&self, packets: usize) {
        self.count(queue::MISSED, packets as u64);
    }

    #[cold]
    fn replan(&mut self, lane: &Lane) {
        self.revision = PLAN_REVISION.load(Acquire);
        if let Some(binding) = lane
            .binding()
            .filter(|binding| binding.serial != self.serial)
        {
            self.begin_queue(lane, binding);
        }
        let serialize = lock(&lane.gpu.holds).serialize().clone();
        let code_revision = CODE_REVISION.load(Acquire);
        if code_revision != self.code_revision || serialize != self.serialize {
            self.launches.clear();
        }
        (self.code_revision, self.serialize, self.may_drain) = (code_revision, serialize, true);
        self.recording = lane.gpu.is_in(control::recorded_gpus());
        self.follows_all = control::wants_serializing();
        self.shortcuts = Shortcuts::default();
    }

    fn begin_queue(&mut self, lane: &Lane, binding: Binding) {
        let (settings, is_light) = (settings(), settings().mode == Mode::Light);
        // In light mode most packets in the ring are untracked, and must not be overwritten either.
        self.stream.begin_queue(
            binding.id,
            if is_light { 2 * lane.size as usize } else { 0 },
        );
        (self.serial, self.counters, self.kernels) = (binding.serial, binding.counters, 0);
        self.stride = (!binding.behind_tool || lane.session.layout.batches_packets()).into();
        self.checkpoints = lane.meter.as_ref().map(|_| Checkpoints::new(lane.size));
        let every_ns = settings
            .markers
            .every
            .map(|period| period.as_nanos() as u64);
        self.markers = Schedule::new(settings.markers.every_kernels, every_ns, binding.created_ns);
        self.sampling = is_light.then(|| Schedule::new(None, Some(LIGHT_PERIOD_NS), 0));
    }

    fn submit(&mut self, from: Submission<'_>) {
        let Submission { lane, packet, .. } = from;
        let entry = |kind, argument| {
            self.recording.then_some(Entry {
                kind,
                argument,
                flags: 0,
            })
        };
        let barrier = match packet.kind() {
            PacketKind::Dispatch | PacketKind::ExtendedDispatch => return self.submit_kernel(from),
            PacketKind::BarrierAnd => match tags::recognise(&packet) {
                Some(tag) => return self.send_tag(from, tag),
                None => entry(Kind::BarrierAnd, 0),
            },
            PacketKind::BarrierOr => entry(Kind::BarrierOr, 0),
            PacketKind::BarrierValue => entry(Kind::BarrierValue, 0),
            kind @ (PacketKind::Opaque | PacketKind::Unknown) => {
                let entry = entry(Kind::Opaque, packet.type_and_format());
                self.count(queue::UNKNOWN_PACKETS, (kind == PacketKind::Unknown).into());
                self.begin(from, false);
                self.write(from, entry, outcome::NO_SIGNAL);
                self.send(lane, packet, from.index, None);
                return self.show_progress(from);
            }
        };
        let timed = self.recording && self.sampling.is_none();
        self.begin(from, timed);
        self.forward(from, barrier, timed);
        self.show_progress(from);
    }

    fn submit_kernel(&mut self, from: Submission<'_>) {
        let Submission { lane, packet, .. } = from;
        if !self.recording {
            self.count(queue::FILTERED, 1);
            // A signal on a kernel shows the ring's progress without an added packet.
            let shows_progress = self.needs_signal() && self.sampling.is_none();
            let timed = shows_progress || self.follows_all;
            self.begin(from, timed);
            self.forward(from, None, timed);
            return self.show_progress(from);
        }
        let info = self.describe(lane, &packet);
        let is_gated = self.serialize != Serialize::None;
        if packet.signal() == 0 {
            self.shortcuts.last_sampling_check = from.origin.host_tick;
        }
        let is_sampled =
            |sampling: &mut Schedule| packet.signal() == 0 && sampling.count_kernel(clock::boot_ns);
        let timed = is_gated || info.selected && self.sampling.as_mut().is_none_or(is_sampled);
        let flags = if info.alone { record::SERIALIZED } else { 0 };
        let entry = info.selected.then_some(Entry {
            kind: Kind::Kernel,
            argument: info.launch,
            flags,
        });
        self.count(queue::FILTERED, (!info.selected).into());

        self.begin(from, timed);
        self.delay(from);
        let gate = is_gated.then(|| self.gate(from, Kind::Gate, 0)).flatten();
        let end = self.forward(from, entry, timed);
        if let Some(gate) = gate {
            self.hold_until_admitted(lane, gate, info, end);
        }
        if info.selected && self.markers.count_kernel(clock::boot_ns) {
            self.mark(from);
        }
        self.show_progress(from);
    }

    fn describe(&mut self, lane: &Lane, packet: &Packet) -> LaunchInfo {
        self.launches.get(packet).unwrap_or_else(|| {
            let info =
                lane.session
                    .kernels
                    .describe(lane.session, lane.gpu, packet, &self.serialize);
            self.launches.insert(packet, info);
            info
        })
    }

    /// Does what comes before any packet, and makes room to track it and all that goes with it.
    pub(super) fn begin(&mut self, from: Submission<'_>, timed: bool) {
        if timed || self.recording {
            let is_plain = self.shortcuts.adds_nothing();
            self.make_room(
                from.lane,
                if is_plain { 1 } else { MOST_EXPANSION as usize },
            );
        }
        if self.may_drain {
            self.drain(from);
        }
    }

    pub(super) fn make_room(&mut self, lane: &Lane, slots: usize) -> bool {
        if !self.tracker.has_room(slots) {
            let runtime = lane.session.runtime;
            let new_signals = || {
                std::iter::from_fn(|| runtime.create_signal())
                    .take(hsatap_protocol::tracker::BATCH)
                    .collect::<Vec<_>>()
                    .try_into()
                    .ok()
            };
            self.tracker.next_batch(&mut lane.harvest(), new_signals);
        }
        self.tracker.has_room(slots)
    }

    /// Records and sends on one of the program's packets. Returns how to tell when it has ended.
    fn forward(&mut self, from: Submission<'_>, entry: Option<Entry>, timed: bool) -> Option<End> {
        let Submission {
            lane,
            packet,
            index,
            ..
        } = from;
        if packet.signal() != 0 {
            return Some(self.forward_with_own_signal(from, entry));
        }
        let tracked = timed && self.tracker.has_room(1);
        let untracked = if timed {
            outcome::SIGNAL_LOST
        } else {
            outcome::NO_SIGNAL
        };
        let record = self.write(
            from,
            entry,
            if tracked { outcome::PENDING } else { untracked },
        );
        let ticket = tracked
            .then(|| {
                self.tracker
                    .track(Work::Timed { record: record.0 }, packet.is_ordered())
            })
            .flatten();
        self.send(lane, packet, index, ticket);
        ticket.map(End::Tracked)
    }

    /// Even unrecorded, the packet is about to overwrite stamps that we may not have read yet.
    fn forward_with_own_signal(&mut self, from: Submission<'_>, entry: Option<Entry>) -> End {
        let Submission {
            lane,
            packet,
            index,
            ..
        } = from;
        let record = self.write(from, entry, outcome::PENDING);
        let signal = lane.session.signals.of(packet.signal());
        let subject = Subject {
            record,
            gpu: Some(lane.gpu.number),
        }
        .pack();
        if let Some(turn) = signal.watch.arm(subject, lane.session, |_| ())
            && (self.recording || self.follows_all)
        {
            // Without a slot it is still timed, when the signal is next used or destroyed.
            self.tracker.track(
                Work::Watched {
                    signal: packet.signal(),
                    turn,
                },
                packet.is_ordered(),
            );
        }
        self.send(lane, packet, index, None);
        End::Stamped(signal)
    }

    /// Appends the record of one of the program's packets, if it is to have one.
    fn write(&mut self, from: Submission<'_>, entry: Option<Entry>, outcome: u64) -> RecordRef {
        let (Some(entry), Submission { lane, packet, .. }) = (entry, from) else {
            return RecordRef::NONE;
        };
        let mut operands = [0; 6];
        if entry.kind != Kind::Opaque {
            let (dependencies, is_comparison) =
                (packet.dependencies(), entry.kind == Kind::BarrierValue);
            operands[0] = packet.signal();
            operands[1..=dependencies.len()].copy_from_slice(dependencies);
            if is_comparison {
                operands[2..5].copy_from_slice(&packet.comparison());
            }
            let interest = if is_comparison {
                Interest::Always
            } else {
                Interest::UntilZero
            };
            dependencies
                .iter()
                .filter(|&&handle| handle != 0)
                .for_each(|&handle| lane.session.signals.awaited(handle, interest));
        }
        let record = self.stream.append(
            entry.record(&packet, from.index, from.origin, outcome),
            &operands,
        );
        self.count(
            queue::NO_ROOM,
            (record.is_none() && entry.kind == Kind::Kernel).into(),
        );
        record.unwrap_or(RecordRef::NONE)
    }

    /// Puts a packet into the result, with the signal of `ticket` if there is one.
    pub(super) fn send(
        &mut self,
        lane: &Lane,
        packet: Packet,
        index: u64,
        ticket: Option<Ticket<AmdSignal>>,
    ) {
        let packet = self.finish(lane, packet, index, ticket);
        self.out.push(packet);
    }

    /// The packet as it goes to the hardware ring, where it is counted.
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        lane: &Lane,
        packet: Packet,
        index: u64,
        ticket: Option<Ticket<AmdSignal>>,
    ) -> Packet {
        if let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.pass(lane, index, ticket);
        }
        ticket.map_or(packet, |ticket| {
            packet.with_signal(ticket.signal().handle())
        })
    }

    /// Only the handler writes the counters that are counted here, so no atomic addition is needed.
    #[inline(always)]
    pub(super) fn count(&self, counter: usize, amount: u64) {
        if let Some(word) = self.counters.get(counter).filter(|_| amount != 0) {
            word.store(word.load(Relaxed) + amount, Relaxed);
        }
    }

    /// For a counter that other threads raise too.
    pub(super) fn count_shared(&self, counter: usize) {
        self.counters
            .get(counter)
            .inspect(|word| _ = word.fetch_add(1, Relaxed));
    }
}

impl Entry {
    #[inline(always)]
    pub(super) fn record(
        self,
        packet: &Packet,
        index: u64,
        origin: Origin,
        outcome: u64,
    ) -> PacketRecord {
        let flags = self.flags
            | if packet.is_ordered() {
                record::BARRIER_BIT
            } else {
                0
            };
        let Origin { context, host_tick } = origin;
        PacketRecord {
            kind: self.kind,
            flags,
            host_tick,
            argument: self.argument,
            context,
            index,
            outcome,
        }
    }
}
