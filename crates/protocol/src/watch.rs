//! Timing a packet or copy through the program's own signal, which we never write.
//!
//! The work has ended when the signal's end stamp differs from the one seen at submission; its
//! value proves nothing, since the host changes that too. The stamps must be read before the
//! signal is used again or destroyed, so the hooks and the collector race to read them, and one
//! compare-and-swap decides who reports. Work that shares a signal while in flight has no times.

use crate::Signal;
use crate::sync::OnDrop;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU32, AtomicU64};

/// How far a piece of work has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    /// Another thread is reporting its outcome.
    Busy,
    Done,
}

/// How the watch over a piece of work ended. Each is reported exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ended {
        start: u64,
        end: u64,
    },
    /// Other work was in flight on the same signal.
    Shared,
    /// The signal was destroyed before the work ended.
    SignalDestroyed,
    /// The work will never end.
    Abandoned,
}

/// Reads and receives the times of watched work, which it knows by an opaque `subject`.
pub trait Reporter<S> {
    /// The start and end of work that has ended. The result is dropped if another thread wins.
    fn times(&self, subject: u64, signal: &S) -> (u64, u64);
    fn report(&self, subject: u64, outcome: Outcome);
}

// The state word: one of these phases, and above it a turn that rises with each use of the signal.
const IDLE: u64 = 0;
const ARMING: u64 = 1;
const ARMED: u64 = 2;
const REPORTING: u64 = 3;
const SHARED: u64 = 4;
const PHASE: u64 = 7;
const TURN_SHIFT: u32 = 3;

/// The bit of `visitors` that says that the signal's memory may be gone.
const DESTROYED: u32 = 1 << 31;

/// The watch over one signal handle. It outlives the signal, since handles are reused.
pub struct Watch<S: Signal> {
    signal: &'static S,
    /// The change to `ARMED` releases the next two fields, for the acquire in [`Watch::settle`].
    state: AtomicU64,
    subject: AtomicU64,
    mark_at_submission: AtomicU64,
    /// Threads that read the signal without the program's guarantee that it exists.
    visitors: AtomicU32,
}

impl<S: Signal> Watch<S> {
    pub fn new(signal: &'static S) -> Self {
        let zero = || AtomicU64::new(0);
        Self {
            signal,
            state: zero(),
            subject: zero(),
            mark_at_submission: zero(),
            visitors: AtomicU32::new(0),
        }
    }

    /// Starts to watch work that is about to be submitted, and returns its turn. If the signal is
    /// shared, `subject` is reported as such at once and there is no turn.
    ///
    /// `prepare` runs after the previous use has been read, and may clear stamps.
    pub fn arm(
        &self,
        subject: u64,
        reporter: &impl Reporter<S>,
        prepare: impl FnOnce(&S),
    ) -> Option<u64> {
        self.named_by_program();
        self.settle(reporter);
        let is_free = |state| match state & PHASE {
            IDLE | REPORTING => true,
            // Only this much proves that all sharers have ended and none but we will subtract.
            SHARED => self.signal.value() == 1 && self.has_new_mark(),
            _ => false,
        };
        let mut state = self.state.load(Acquire);
        let next = loop {
            let earlier = self.subject.load(Relaxed);
            let next = ((state | PHASE) + 1) | if is_free(state) { ARMING } else { SHARED };
            match self.state.compare_exchange(state, next, AcqRel, Acquire) {
                Ok(_) if state & PHASE == ARMED => {
                    reporter.report(earlier, Outcome::Shared);
                    break next;
                }
                Ok(_) => break next,
                Err(changed) => state = changed,
            }
        };
        prepare(self.signal);
        self.mark_at_submission
            .store(self.signal.end_mark(), Relaxed);
        if next & PHASE == ARMING {
            self.subject.store(subject, Relaxed);
            // This fails if another thread has submitted on the same signal meanwhile.
            if self
                .state
                .compare_exchange(next, next & !PHASE | ARMED, AcqRel, Acquire)
                .is_ok()
            {
                return Some(next >> TURN_SHIFT);
            }
        }
        reporter.report(subject, Outcome::Shared);
        None
    }

    /// Whether [`Watch::settle`] could have anything to do.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.state.load(Relaxed) & PHASE == ARMED
    }

    /// Reports the watched work if it has ended. For callers that know the signal to exist.
    pub fn settle(&self, reporter: &impl Reporter<S>) {
        let state = self.state.load(Acquire);
        if state & PHASE == ARMED && self.has_new_mark() {
            let subject = self.subject.load(Relaxed);
            let (start, end) = reporter.times(subject, self.signal);
            self.conclude(state, subject, Outcome::Ended { start, end }, reporter);
        }
    }

    /// Like [`Watch::settle`], from any thread. Says how far the work of `turn` has come.
    pub fn poll(&self, turn: u64, reporter: &impl Reporter<S>) -> Progress {
        if self.progress(turn) == Progress::Pending {
            self.visit(|_| self.settle(reporter));
        }
        self.progress(turn)
    }

    /// Gives up on the work of `turn`, unless its outcome is already reported.
    pub fn abandon(&self, turn: u64, reporter: &impl Reporter<S>) {
        self.give_up(turn << TURN_SHIFT | ARMED, Outcome::Abandoned, reporter);
    }

    /// The turn of the latest use.
    pub fn turn(&self) -> u64 {
        self.state.load(Acquire) >> TURN_SHIFT
    }

    /// Reads the signal from any thread, unless the program has destroyed it.
    pub fn visit<T>(&self, read: impl FnOnce(&S) -> T) -> Option<T> {
        let exists = self.visitors.fetch_add(1, Acquire) & DESTROYED == 0;
        // Pairs with the acquire in `before_destroy`: our reads come before the memory is freed.
        let _leave = OnDrop(|| _ = self.visitors.fetch_sub(1, Release));
        exists.then(|| read(self.signal))
    }

    /// Takes the last stamps. After this nobody reads the signal until [`Watch::after_create`].
    pub fn before_destroy(&self, reporter: &impl Reporter<S>) {
        self.visit(|_| self.settle(reporter));
        self.give_up(self.state.load(Acquire), Outcome::SignalDestroyed, reporter);
        self.visitors.fetch_or(DESTROYED, AcqRel);
        while self.visitors.load(Acquire) != DESTROYED {
            crate::sync::yield_now();
        }
    }

    /// A new signal has been created with this handle.
    pub fn after_create(&self) {
        let unshared = |state: u64| (state & PHASE == SHARED).then_some(state & !PHASE);
        let _ = self.state.fetch_update(AcqRel, Acquire, unshared);
        self.visitors.fetch_and(!DESTROYED, Release);
    }

    /// The program uses this handle, so a signal has it, even if we did not see that being created.
    #[inline]
    pub fn named_by_program(&self) {
        if self.visitors.load(Relaxed) & DESTROYED != 0 {
            self.after_create();
        }
    }

    fn has_new_mark(&self) -> bool {
        self.signal.end_mark() != self.mark_at_submission.load(Relaxed)
    }

    fn progress(&self, turn: u64) -> Progress {
        let state = self.state.load(Acquire);
        match (state >> TURN_SHIFT == turn, state & PHASE) {
            (true, ARMED) => Progress::Pending,
            (true, REPORTING) => Progress::Busy,
            _ => Progress::Done,
        }
    }

    fn give_up(&self, state: u64, outcome: Outcome, reporter: &impl Reporter<S>) {
        if state & PHASE == ARMED && self.state.load(Acquire) == state {
            self.conclude(state, self.subject.load(Relaxed), outcome, reporter);
        }
    }

    /// Reports if the state is still `armed`, which proves that all that was read belongs to it.
    fn conclude(&self, armed: u64, subject: u64, outcome: Outcome, reporter: &impl Reporter<S>) {
        let reporting = armed & !PHASE | REPORTING;
        if self
            .state
            .compare_exchange(armed, reporting, AcqRel, Acquire)
            .is_ok()
        {
            let idle = armed & !PHASE | IDLE;
            let _done = OnDrop(|| {
                _ = self
                    .state
                    .compare_exchange(reporting, idle, AcqRel, Acquire)
            });
            reporter.report(subject, outcome);
        }
    }
}
