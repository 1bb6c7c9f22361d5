//! The program's signals: the work that is timed through them, and their values while awaited.

use super::gpu::Gpus;
use super::handles::HandleMap;
use crate::failure::lock;
use crate::sys::clock;
use crate::sys::runtime::Runtime;
use hsa_abi::{AmdSignal, SignalHandle};
use hsatap_protocol::Signal;
use hsatap_protocol::watch::{Outcome, Reporter, Watch};
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names::{self, signal};
use hsatap_trace::format::record::outcome;
use hsatap_trace::write::{Live, RecordRef, TraceFile};
use once_cell::sync::OnceCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

/// What we know of one handle, through all the signals that have had it.
pub struct ProgramSignal {
    pub watch: Watch<AmdSignal>,
    handle: SignalHandle,
    /// A [`Weak`] name of a thread.
    creator: AtomicU64,
    /// How many signals have been created with this handle.
    lives: AtomicU32,
    interest: AtomicU8,
    listed: AtomicBool,
    entry: OnceCell<Live>,
}

/// For how long a signal's value may explain a hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// It is a dependency, which is met at 0.
    UntilZero = 1,
    /// Something waits for it with a condition of its own.
    Always = 2,
}

pub struct Signals {
    file: &'static TraceFile,
    runtime: Runtime,
    gpus: Gpus,
    by_handle: HandleMap<ProgramSignal, 16384>,
    /// Signals that are awaited for the first time, for the collector to take over.
    newly_awaited: Mutex<Vec<&'static ProgramSignal>>,
}

impl Signals {
    pub fn new(file: &'static TraceFile, runtime: Runtime, gpus: Gpus) -> Self {
        Self {
            file,
            runtime,
            gpus,
            by_handle: HandleMap::default(),
            newly_awaited: Mutex::default(),
        }
    }

    /// The state for a handle that has passed through a call. One that only a packet names may be
    /// anything, and is never followed.
    #[inline]
    pub fn get(&self, handle: SignalHandle) -> Option<&'static ProgramSignal> {
        self.by_handle.get(handle)
    }

    /// The state for a signal that a call has just named. It is read only through its `Watch`,
    /// which stops when the program destroys it.
    #[inline]
    pub fn adopt(&self, signal: &'static AmdSignal) -> &'static ProgramSignal {
        let handle = signal.handle();
        self.by_handle.get_or_insert(handle, || ProgramSignal {
            watch: Watch::new(signal),
            handle,
            creator: AtomicU64::new(0),
            lives: AtomicU32::new(0),
            interest: AtomicU8::new(0),
            listed: AtomicBool::new(false),
            entry: OnceCell::new(),
        })
    }

    /// `creator` is a thread's entry in the trace.
    pub fn created(&self, signal: &'static AmdSignal, creator: Weak) {
        let signal = self.adopt(signal);
        signal.creator.store(creator.0, Relaxed);
        signal.lives.fetch_add(1, Relaxed);
        signal.watch.after_create();
    }

    /// Something now waits for `signal`, so the trace should show its value.
    #[inline]
    pub fn awaited(&self, signal: &'static ProgramSignal, interest: Interest) {
        signal.watch.named_by_program();
        signal.interest.fetch_or(interest as u8, Relaxed);
        if !signal.listed.load(Relaxed) && !signal.listed.swap(true, Relaxed) {
            lock(&self.newly_awaited).push(signal);
        }
    }

    pub fn take_newly_awaited(&self) -> Vec<&'static ProgramSignal> {
        std::mem::take(&mut lock(&self.newly_awaited))
    }
}

impl ProgramSignal {
    /// Changes when work ends on the signal, and never changes back: a new signal with this handle
    /// starts with the same stamps, but in another life. Nothing once it is destroyed.
    pub fn end_mark(&self) -> Option<(u32, u64)> {
        self.watch
            .visit(|signal| (self.lives.load(Relaxed), signal.end_mark()))
    }

    /// Brings the signal's entry in the trace up to date, if anything may be waiting for it.
    pub fn record_value(&self, file: &TraceFile) {
        if self.interest.load(Relaxed) == 0 {
            return;
        }
        // Taken before the value is read, so that a new waiter's interest is never dropped.
        let interest = self.interest.swap(0, Relaxed);
        let value = self.watch.visit(Signal::value);
        let kept = match value {
            None => 0,
            Some(0) => interest & Interest::Always as u8,
            Some(_) => interest,
        };
        self.interest.fetch_or(kept, Relaxed);
        let handle = self.handle;
        let define = || file.naming(0).define(&names::Signal { handle }).live;
        let live = self.entry.get_or_init(define);
        let old_value = live[signal::VALUE].load(Relaxed);
        let words = [
            (signal::VALUE, value.map_or(old_value, |value| value as u64)),
            (signal::CREATOR, self.creator.load(Relaxed)),
            (signal::DESTROYED, value.is_none().into()),
        ];
        if live[signal::SEEN_NS].load(Relaxed) == 0
            || words
                .iter()
                .any(|&(at, word)| live[at].load(Relaxed) != word)
        {
            words
                .iter()
                .for_each(|&(at, word)| live[at].store(word, Relaxed));
            // Pairs with the acquire of a reader of the live file.
            live[signal::SEEN_NS].store(clock::boot_ns(), Release);
        }
    }
}

/// Watched work, packed into the one word that a [`Watch`] keeps of it.
#[derive(Clone, Copy)]
pub struct Subject {
    pub record: RecordRef,
    /// The GPU that runs the packet; none for a copy.
    pub gpu: Option<u32>,
}

impl Subject {
    const RECORD_BITS: u32 = 48;

    pub fn pack(self) -> u64 {
        self.record.0 | self.gpu.map_or(0, |gpu| u64::from(gpu) + 1) << Self::RECORD_BITS
    }

    fn unpack(word: u64) -> Self {
        let record = RecordRef(word & ((1 << Self::RECORD_BITS) - 1));
        Self {
            record,
            gpu: ((word >> Self::RECORD_BITS) as u32).checked_sub(1),
        }
    }
}

impl Reporter<AmdSignal> for Signals {
    fn times(&self, subject: u64, signal: &AmdSignal) -> (u64, u64) {
        match Subject::unpack(subject) {
            Subject { gpu: Some(_), .. } => signal.stamps(),
            Subject {
                record: RecordRef::NONE,
                ..
            } => (0, 0),
            // Only the runtime knows which engine, and so which clock, a copy used.
            Subject { gpu: None, .. } => self.runtime.copy_times(signal),
        }
    }

    fn report(&self, subject: u64, outcome: Outcome) {
        let (Subject { record, gpu }, file) = (Subject::unpack(subject), self.file);
        match outcome {
            Outcome::Ended { start, end } => {
                file.complete(record, start, end);
                if let Some(gpu) = gpu {
                    self.gpus.0[gpu as usize].recent_tick.store(end, Relaxed);
                }
            }
            Outcome::Shared => file.resolve(record, outcome::SHARED_SIGNAL),
            Outcome::SignalDestroyed => file.resolve(record, outcome::SIGNAL_LOST),
            Outcome::Abandoned => file.resolve(record, outcome::ABANDONED),
        }
    }
}
