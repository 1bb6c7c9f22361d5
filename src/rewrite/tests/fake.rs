//! A queue without a runtime: its services are fakes, and its GPU runs when a test says so.

use crate::objects::kernels::LaunchInfo;
use crate::objects::signals::Interest;
use crate::rewrite::{HeldNames, Origin, Reservations, Services, State, Tag, fast, general};
use crate::steering::{Gate, Plan, Until};
use hsa_abi::{AmdSignal, Packet, SignalHandle};
use hsatap_protocol::Signal;
use hsatap_protocol::ring::{Run, Source, Staged};
use hsatap_protocol::tracker::{BATCH, Harvester, Pool, Ticket};
use hsatap_protocol::watch::Progress;
use hsatap_settings::Serialize;
use hsatap_trace::Trace;
use hsatap_trace::format::names::{self, queue};
use hsatap_trace::format::record::outcome;
use hsatap_trace::write::{self, RecordRef, TraceFile};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tempfile::TempDir;

pub const SLOTS: u64 = 256;
/// The kernel that `HSATAP_EXCLUDE` leaves out.
pub const EXCLUDED: u64 = 13;
/// One that is RCCL's.
pub const COLLECTIVE: u64 = 14;

/// A dispatch of the kernel with this number, with the barrier bit.
pub fn kernel(number: u64) -> Packet {
    Packet([2 | 1 << 8, 1 << 32, 1, 0, number, 0xA000, 0, 0])
}

pub struct Fake {
    file: &'static TraceFile,
    pub now_ns: Cell<u64>,
    pub has_signals: Cell<bool>,
    pub is_draining: Cell<bool>,
    /// Our signals by handle, each with its place in the order of creation.
    signals: RefCell<HashMap<SignalHandle, (u64, &'static AmdSignal)>>,
    /// What the rewrite has told the rest of the shim.
    pub told: RefCell<Vec<String>>,
}

impl Fake {
    fn new_signal(&self) -> &'static AmdSignal {
        let (signal, mut all) = (
            Box::leak(Box::<AmdSignal>::default()),
            self.signals.borrow_mut(),
        );
        signal.set_value(1);
        let place = all.len() as u64 + 1;
        all.insert(signal.handle(), (place, signal));
        signal
    }

    fn tell(&self, what: String) {
        self.told.borrow_mut().push(what);
    }

    /// The same word in every run, for one that is a signal of ours.
    fn stable(&self, word: u64) -> u64 {
        self.signals
            .borrow()
            .get(&word)
            .map_or(word, |(place, _)| *place)
    }
}

impl Harvester for &Fake {
    fn ended(&mut self, record: u64, start: u64, end: u64) {
        self.file.complete(RecordRef(record), start, end);
    }

    fn tag_ended(&mut self, tag: u64, end: u64) {
        self.tell(format!("tag {tag} ended at {end}"));
    }

    fn poll(&mut self, _: u64, _: u64) -> Progress {
        Progress::Done
    }
}

impl Services for Fake {
    fn now_ns(&self) -> u64 {
        self.now_ns.get()
    }

    fn describe(&self, packet: &Packet, serialize: &Serialize, _: &AtomicU32) -> LaunchInfo {
        let shape = packet.launch();
        LaunchInfo {
            launch: (shape.kernel_object * 10_000 + shape.grid[0]) as u32,
            kernel: shape.kernel_object as u32,
            selected: shape.kernel_object != EXCLUDED,
            alone: *serialize == Serialize::All,
            always_timed: shape.kernel_object == COLLECTIVE,
        }
    }

    fn arguments(&self, _: &Packet, _: &AtomicU32) -> u32 {
        0
    }

    fn hold_for_trials(&self, arrival: crate::steering::Arrival, _: &Packet) {
        self.tell(format!("try {}", arrival.queue));
    }

    fn new_signals(&self) -> Option<[&'static AmdSignal; BATCH]> {
        let make = || [(); BATCH].map(|()| self.new_signal());
        self.has_signals.get().then(make)
    }

    fn harvester(&self) -> impl Harvester {
        self
    }

    fn watch(&self, signal: SignalHandle, record: RecordRef) -> Option<u64> {
        self.tell(format!("watch {signal:#x}"));
        self.file.resolve(record, outcome::NO_STAMPS);
        Some(1)
    }

    fn awaited(&self, signal: SignalHandle, interest: Interest) {
        self.tell(format!("await {signal:#x} {interest:?}"));
    }

    fn gate_signal(&self) -> Option<&'static AmdSignal> {
        Some(self.new_signal())
    }

    fn hold(&self, _: u32, _: Gate, until: Until) {
        self.tell(match until {
            Until::Delayed { ns } => format!("delay {ns}"),
            Until::Admitted { kernel, alone, .. } => format!("admit {kernel} {alone}"),
        });
    }

    fn join_drain(&self, _: u32, send: impl FnOnce(Packet) -> Option<Ticket<AmdSignal>>) {
        if self.is_draining.take() {
            send(Packet::barrier(false, 0xD000));
        }
    }

    fn tag_lost(&self, id: u64) {
        self.tell(format!("tag {id} lost"));
    }
}

/// The program's packets, as the ring offers them to the fast path.
struct Offered<'a>(&'a [Packet], &'a mut Staged);

impl Run for Offered<'_> {
    fn pass(
        self,
        limit: usize,
        mut choose: impl FnMut(&Packet, usize) -> Option<SignalHandle>,
    ) -> usize {
        let packets = self.0.iter().take(limit).enumerate();
        let passed =
            packets.map_while(|(nth, packet)| Some(packet.with_signal(choose(packet, nth)?)));
        passed
            .map(|packet| self.1.push(packet, Source::Program))
            .count()
    }
}

/// Which paths a queue's packets may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paths {
    GeneralOnly,
    FastFirst,
}

pub struct Queue {
    pub fake: Fake,
    state: State,
    paths: Paths,
    pool: &'static Pool<AmdSignal>,
    reservations: Reservations,
    next_index: u64,
    out: Staged,
    /// How many of the packets in `out` have run.
    ran: usize,
    pub passed_fast: usize,
    _folder: TempDir,
}

impl Queue {
    pub fn new(plan: Plan, paths: Paths) -> Self {
        let folder = TempDir::new().unwrap();
        let (path, properties) = (folder.path().join("test.hsatap"), [("pid", "1")]);
        let (writing, origin) = ((8 << 20, write::Writer::Mapped), write::Origin::default());
        let file = TraceFile::create(&path, writing, origin, &properties).unwrap();
        let entry = file.naming(0).define(&names::Queue {
            number: 1,
            ..Default::default()
        });
        let (pool, reservations) = (Box::leak(Box::default()), Reservations::new(SLOTS));
        let held_names = Box::leak(Box::new(HeldNames::new(reservations)));
        let mut state = State::new(file, held_names, pool, Box::leak(Box::default()), SLOTS);
        state.follow(Arc::new(plan), 0);
        state.begin_queue((1, entry), 1, SLOTS, 0);
        let fake = Fake {
            file,
            now_ns: Cell::new(0),
            has_signals: Cell::new(true),
            is_draining: Cell::new(false),
            signals: RefCell::default(),
            told: RefCell::default(),
        };
        Self {
            fake,
            state,
            paths,
            pool,
            reservations,
            next_index: 0,
            out: Staged::default(),
            ran: 0,
            passed_fast: 0,
            _folder: folder,
        }
    }

    /// Submits at most [`SLOTS`] packets with one reservation. A host tick takes one ns.
    pub fn submit(&mut self, mut packets: &[Packet], context: u32) {
        let origin = self.origin(context);
        let count = packets.len() as u64;
        self.reservations.note(self.next_index, count, origin);
        while let [packet, ..] = packets {
            let (state, index, mut passed) = (&mut self.state, self.next_index, 0);
            if self.paths == Paths::FastFirst {
                let run = Offered(packets, &mut self.out);
                passed = fast::rewrite(state, &self.reservations, index, run);
                self.passed_fast += passed;
            }
            if passed == 0 {
                let origin = self.reservations.origin(index);
                general::rewrite(state, &self.fake, packet, index, origin, &mut self.out);
                passed = 1;
            }
            (packets, self.next_index) = (&packets[passed..], index + passed as u64);
        }
    }

    /// Switches plans while the next `backlog` packets have been rung for already.
    pub fn follow(&mut self, plan: &Plan, backlog: u64) {
        self.state
            .follow(Arc::new(plan.clone()), self.next_index + backlog);
    }

    pub fn tag(&mut self, id: u64) {
        let (label, origin) = (0, self.origin(0));
        let (tag, index) = (Tag { id, label, origin }, self.next_index);
        general::insert_tag(&mut self.state, &self.fake, tag, index, &mut self.out);
    }

    /// Runs all that has been sent, and stamps each packet with its place.
    pub fn run(&mut self) {
        for (place, (packet, _)) in self.out.0.iter().enumerate().skip(self.ran) {
            if let Some((_, signal)) = self.fake.signals.borrow().get(&packet.signal()) {
                assert_eq!(signal.value(), 1, "a signal is in use twice");
                signal.start_tick.store(100 + 2 * place as u64, Relaxed);
                signal.end_tick.store(101 + 2 * place as u64, Relaxed);
                signal.set_value(0);
            }
        }
        self.ran = self.out.0.len();
    }

    /// What the GPU got, with our signals as small numbers.
    pub fn sent(&self) -> Vec<(Packet, Source)> {
        let stable = |packet: &Packet| Packet(packet.0.map(|word| self.fake.stable(word)));
        let all = self.out.0.iter();
        all.map(|(packet, source)| (stable(packet), *source))
            .collect()
    }

    pub fn counters(&self) -> [u64; queue::LIVE_WORDS] {
        self.state
            .counters()
            .each_ref()
            .map(|word| word.load(Relaxed))
    }

    /// Runs the rest, and reads the records back.
    pub fn records(&mut self) -> Vec<hsatap_trace::Packet> {
        self.run();
        assert!(self.pool.sweep(&mut &self.fake));
        let trace = Trace::open(self.fake.file.path()).unwrap();
        assert_eq!(trace.damage, []);
        trace.packets(1).collect()
    }

    fn origin(&self, context: u32) -> Origin {
        let host_tick = self.fake.now_ns.get();
        Origin { context, host_tick }
    }
}
