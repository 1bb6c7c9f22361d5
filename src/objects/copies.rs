//! Asynchronous copies. They never enter the program's queues, so their calls are recorded.

use super::gpu::Gpus;
use super::signals::{Interest, ProgramSignal, Signals, Subject};
use crate::failure::lock;
use crate::record::thread::with_local;
use crate::record::{Recorder, context};
use crate::sys::clock;
use hsa_abi::{Agent, AmdSignal};
use hsatap_protocol::Signal;
use hsatap_protocol::watch::Progress;
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::write::RecordRef;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Dependencies kept of one copy.
pub const MOST_DEPENDENCIES: usize = 9;

/// A copy as the program asks for it.
pub struct Request {
    pub source: Agent,
    pub destination: Agent,
    pub bytes: u64,
    pub dependencies: [Option<&'static AmdSignal>; MOST_DEPENDENCIES],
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
    gpus: Gpus,
    signals: &'static Signals,
    /// New copies, in lists that threads spread over so that they share no lock.
    submitted: [Mutex<Vec<InFlight>>; 8],
    /// Those that the collector has taken over.
    polled: Mutex<Vec<InFlight>>,
}

impl Copies {
    pub fn new(recorder: &'static Recorder, gpus: Gpus, signals: &'static Signals) -> Self {
        Self {
            recorder,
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
        let (thread, context) = with_local(|local| {
            let thread = local.thread(self.recorder);
            (thread.id, context::current(local, self.recorder))
        });
        let record = self.write(copy, thread, context).unwrap_or(RecordRef::NONE);
        // The runtime is about to clear this stamp, which must not look like the copy's end.
        let clear_stamp = |signal: &AmdSignal| signal.copy_end_tick.store(0, Relaxed);
        let turn = signal.watch.arm(
            Subject { record, gpu: None }.pack(),
            self.signals,
            clear_stamp,
        )?;
        let in_flight = InFlight { signal, turn };
        if record != RecordRef::NONE {
            lock(&self.submitted[thread as usize % self.submitted.len()]).push(in_flight);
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

    /// Identifies the oldest copy in flight, to tell whether copies make progress.
    pub fn oldest(&self) -> Option<u64> {
        lock(&self.polled)
            .first()
            .map(|copy| (std::ptr::from_ref(copy.signal) as u64).wrapping_add(copy.turn))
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

    fn write(&self, copy: &Request, thread: u32, context: u32) -> Option<RecordRef> {
        let ends = [copy.source, copy.destination].map(|agent| self.gpus.of(agent));
        let recorded = self.recorder.recorded_gpus();
        let is_wanted = match ends {
            [None, None] => recorded != 0,
            _ => ends.iter().flatten().any(|gpu| gpu.is_in(recorded)),
        };
        is_wanted.then(|| {
            let [source, destination] = ends.map(|gpu| gpu.map(|gpu| gpu.number));
            let mut operands = [0; 3 + MOST_DEPENDENCIES];
            operands[..3].copy_from_slice(&[
                copy.signal.map_or(0, Signal::handle),
                copy.bytes,
                record::copy_ends(source, destination),
            ]);
            let dependencies = copy.dependencies.into_iter().flatten();
            for (operand, dependency) in operands[3..].iter_mut().zip(dependencies) {
                let known = self.signals.adopt(dependency);
                self.signals.awaited(known, Interest::UntilZero);
                *operand = dependency.handle();
            }
            let words = [record::subject(0, context, 0), outcome::PENDING, 0];
            self.recorder
                .event(thread, Kind::Copy, clock::tick(), words, &operands)
        })
    }
}
