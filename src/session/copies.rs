//! Asynchronous copies. They never enter the program's queues, so their calls are recorded.

use super::Session;
use super::signals::{Interest, ProgramSignal, Subject};
use crate::failure::lock;
use crate::record::thread::with_local;
use crate::steering::control;
use crate::sys::clock;
use hsa_abi::{Agent, AmdSignal, SignalHandle};
use hsatap_protocol::watch::Progress;
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::write::RecordRef;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Dependencies kept of one copy.
const MOST_DEPENDENCIES: usize = 9;

/// A copy as the program asks for it.
pub struct Request<'a> {
    pub source: Agent,
    pub destination: Agent,
    pub bytes: u64,
    pub dependencies: &'a [SignalHandle],
    pub signal: SignalHandle,
}

/// A copy that has not been seen to end.
#[derive(Clone, Copy)]
pub struct InFlight {
    signal: &'static ProgramSignal,
    turn: u64,
}

#[derive(Default)]
pub struct Copies {
    /// New copies, in lists that threads spread over so that they share no lock.
    submitted: [Mutex<Vec<InFlight>>; 8],
    /// Those that the collector has taken over.
    polled: Mutex<Vec<InFlight>>,
}

impl Copies {
    /// Records a copy that is about to be submitted.
    pub fn submit(&self, session: &Session, copy: &Request<'_>) -> Option<InFlight> {
        // The runtime ignores an empty copy, and refuses one without a signal.
        if copy.bytes == 0 || copy.signal == 0 {
            return None;
        }
        let (thread, context) = with_local(|local| {
            (
                local.thread(session.recorder).id,
                local.context(session.recorder),
            )
        });
        let record = write(session, copy, thread, context).unwrap_or(RecordRef::NONE);
        let signal = session.signals.of(copy.signal);
        // The runtime is about to clear this stamp, which must not look like the copy's end.
        let clear_stamp = |signal: &AmdSignal| signal.copy_end_tick.store(0, Relaxed);
        let turn = signal
            .watch
            .arm(Subject { record, gpu: None }.pack(), session, clear_stamp)?;
        let in_flight = InFlight { signal, turn };
        if record != RecordRef::NONE {
            lock(&self.submitted[thread as usize % self.submitted.len()]).push(in_flight);
        }
        Some(in_flight)
    }

    /// Records the copies that have ended. Returns false if an outcome may still be missing.
    pub fn sweep(&self, session: &Session) -> bool {
        let mut polled = lock(&self.polled);
        self.submitted
            .iter()
            .for_each(|list| polled.append(&mut lock(list)));
        let mut complete = true;
        polled.retain(|copy| {
            let progress = copy.signal.watch.poll(copy.turn, session);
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

    pub fn abandon(&self, session: &Session) {
        self.sweep(session);
        lock(&self.polled)
            .drain(..)
            .for_each(|copy| copy.abandon(session));
    }
}

impl InFlight {
    /// The copy will never run.
    pub fn abandon(self, session: &Session) {
        self.signal.watch.abandon(self.turn, session);
    }
}

fn write(session: &Session, copy: &Request<'_>, thread: u32, context: u32) -> Option<RecordRef> {
    let ends = [copy.source, copy.destination].map(|agent| session.gpu_of(agent));
    let recorded = control::recorded_gpus();
    let is_wanted = match ends {
        [None, None] => control::is_recording(),
        _ => ends.iter().flatten().any(|gpu| gpu.is_in(recorded)),
    };
    is_wanted.then(|| {
        let [source, destination] = ends.map(|gpu| gpu.map(|gpu| gpu.number));
        let mut operands = [0; 3 + MOST_DEPENDENCIES];
        operands[..3].copy_from_slice(&[
            copy.signal,
            copy.bytes,
            record::copy_ends(source, destination),
        ]);
        for (operand, &dependency) in operands[3..]
            .iter_mut()
            .zip(copy.dependencies.iter().filter(|&&handle| handle != 0))
        {
            session.signals.awaited(dependency, Interest::UntilZero);
            *operand = dependency;
        }
        let words = [record::subject(0, context, 0), outcome::PENDING, 0];
        session
            .recorder
            .event(thread, Kind::Copy, clock::tick(), words, &operands)
    })
}
