//! Asynchronous copies. They never enter the program's queues, so their calls are recorded.

use super::gpu::Gpus;
use super::signals::{Interest, ProgramSignal, Signals, Subject};
use crate::failure::lock;
use crate::record::thread::with_local;
use crate::record::{Recorder, context};
use crate::sys::clock;
use crate::sys::runtime::Runtime;
use hsa_abi::{Agent, AmdSignal};
use hsatap_protocol::Signal;
use hsatap_protocol::watch::Progress;
use hsatap_trace::format::event::{MAX_DEPENDENCIES, MemoryCopy};
use hsatap_trace::format::record::outcome;
use hsatap_trace::write::RecordRef;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Where a copy reads or writes.
#[derive(Clone, Copy)]
pub struct End {
    /// 0 if the call does not give it plainly.
    pub address: u64,
    /// The agent that the call names, which may only choose the engine: OpenMP names a GPU for both.
    pub agent: Agent,
}

/// A copy as the program asks for it.
pub struct Request {
    pub source: End,
    pub destination: End,
    pub bytes: u64,
    pub dependencies: [Option<&'static AmdSignal>; MAX_DEPENDENCIES],
    pub signal: Option<&'static AmdSignal>,
}

/// A copy that has not been seen to end.
#[derive(Clone, Copy)]
pub struct InFlight {
    signal: &'static ProgramSignal,
    turn: u64,
}

pub struct Copies {
    recorder: &'static Recorder,
    runtime: Runtime,
    gpus: Gpus,
    signals: &'static Signals,
    /// New copies, in lists that threads spread over so that they share no lock.
    submitted: [Mutex<Vec<InFlight>>; 8],
    /// Those that the collector has taken over.
    polled: Mutex<Vec<InFlight>>,
}

impl Copies {
    pub fn new(
        recorder: &'static Recorder,
        runtime: Runtime,
        gpus: Gpus,
        signals: &'static Signals,
    ) -> Self {
        Self {
            recorder,
            runtime,
            gpus,
            signals,
            submitted: Default::default(),
            polled: Mutex::default(),
        }
    }

    /// Records a copy that is about to be submitted.
    pub fn submit(&self, copy: &Request) -> Option<InFlight> {
        // The runtime ignores an empty copy, and refuses one without a signal.
        let signal = self.signals.adopt(copy.signal.filter(|_| copy.bytes != 0)?);
        let (lane, context) = with_local(|local| {
            let thread = local.thread(self.recorder);
            (thread.lane, context::current(local, self.recorder))
        });
        let record = self.write(copy, lane, context).unwrap_or(RecordRef::NONE);
        // The runtime is about to clear this stamp, which must not look like the copy's end.
        let clear_stamp = |signal: &AmdSignal| signal.copy_end_tick.store(0, Relaxed);
        let turn = signal.watch.arm(
            Subject { record, gpu: None }.pack(),
            self.signals,
            clear_stamp,
        )?;
        let in_flight = InFlight { signal, turn };
        if record != RecordRef::NONE {
            lock(&self.submitted[lane % self.submitted.len()]).push(in_flight);
        }
        Some(in_flight)
    }

    /// Records the copies that have ended. Returns false if an outcome may still be missing.
    pub fn sweep(&self) -> bool {
        let mut polled = lock(&self.polled);
        self.submitted
            .iter()
            .for_each(|list| polled.append(&mut lock(list)));
        let mut complete = true;
        polled.retain(|copy| {
            let progress = copy.signal.watch.poll(copy.turn, self.signals);
            complete &= progress != Progress::Busy;
            progress != Progress::Done
        });
        complete
    }

    /// The copy will never run.
    pub fn abandon(&self, copy: InFlight) {
        copy.signal.watch.abandon(copy.turn, self.signals);
    }

    pub fn abandon_all(&self) {
        self.sweep();
        let unfinished = std::mem::take(&mut *lock(&self.polled));
        unfinished.into_iter().for_each(|copy| self.abandon(copy));
    }

    fn write(&self, copy: &Request, lane: usize, context: u32) -> Option<RecordRef> {
        let recorded = Some(self.recorder.recorded_gpus()).filter(|&mask| mask != 0)?;
        let ends = [copy.source, copy.destination].map(|end| {
            let owner = (end.address != 0).then(|| self.runtime.owner_of(end.address));
            self.gpus.of(owner.flatten().unwrap_or(end.agent))
        });
        let mut gpus = ends.iter().flatten().peekable();
        let is_wanted = gpus.peek().is_none() || gpus.any(|gpu| gpu.is_in(recorded));
        is_wanted.then(|| {
            let [source, destination] = ends.map(|gpu| gpu.map(|gpu| gpu.number));
            let awaited = |dependency: &'static AmdSignal| {
                let known = self.signals.adopt(dependency);
                self.signals.awaited(known, Interest::UntilZero);
                dependency.handle()
            };
            let event = MemoryCopy {
                host_tick: clock::tick(),
                context,
                outcome: outcome::PENDING,
                start_ns: 0,
                signal: copy.signal.map_or(0, Signal::handle),
                bytes: copy.bytes,
                source,
                destination,
                dependencies: copy.dependencies.map(|it| it.map_or(0, awaited)),
            };
            self.recorder.copy(lane, &event)
        })
    }
}
