//! What the program's threads are blocked on.
//!
//! A thread's entry in the trace has room for one signal. Of several it shows one that still holds
//! the thread up, and the collector moves on to another when that no longer does.

use super::signals::{Interest, ProgramSignal, Signals};
use crate::failure::lock;
use crate::record::thread::with_local;
use crate::record::{Recorder, hash};
use crate::sys::clock;
use hsa_abi::{AmdSignal, SignalHandle};
use hsatap_protocol::Signal;
use hsatap_trace::Comparison;
use hsatap_trace::format::names::thread;
use hsatap_trace::write::Live;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// What a thread wants of one signal.
#[derive(Clone, Copy, Hash)]
pub struct WaitCondition {
    pub signal: SignalHandle,
    pub condition: u32,
    pub value: i64,
}

impl WaitCondition {
    pub fn is_met_by(self, value: i64) -> bool {
        Comparison::from_words(self.condition.into(), self.value as u64, u64::MAX).holds_for(value)
    }
}

/// The conditions of one call, each with its signal.
type Conditions = [(&'static ProgramSignal, WaitCondition)];

/// A call that waits, which [`Waits::end`] must be told of.
pub struct Wait {
    thread: Live,
    purpose: Purpose,
    /// Which list of [`Waits`] it is in, if it is for several signals.
    list: Option<usize>,
}

/// Equal for calls that wait for the same thing: the same conditions, on signals that have not
/// been used for other work in between.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    One([u64; 4]),
    Several(u64),
}

/// A thread's last wait, which ran out of time.
#[derive(Clone, Copy)]
struct TimedOut {
    purpose: Purpose,
    since_tick: u64,
    until_tick: u64,
}

thread_local!(static TIMED_OUT: Cell<Option<TimedOut>> = const { Cell::new(None) });

impl TimedOut {
    /// HIP 7 waits in slices of 4 ms, which are one wait to its user. A thread that does more
    /// between its calls than in them is polling, and is not blocked.
    fn goes_on_with(self, purpose: Purpose, now_tick: u64) -> bool {
        let waited = self.until_tick.saturating_sub(self.since_tick);
        self.purpose == purpose && now_tick.saturating_sub(self.until_tick) <= waited / 2
    }
}

/// A thread that waits for several signals, with the conditions that have not been seen to be met.
struct Several {
    thread: Live,
    unmet: Vec<(&'static ProgramSignal, WaitCondition)>,
}

pub struct Waits {
    recorder: &'static Recorder,
    signals: &'static Signals,
    /// Threads spread over these, so that they share no lock.
    lists: [Mutex<Vec<Several>>; 8],
}

impl Waits {
    pub fn new(recorder: &'static Recorder, signals: &'static Signals) -> Self {
        Self {
            recorder,
            signals,
            lists: Default::default(),
        }
    }

    /// Shows that the calling thread is about to wait for one signal.
    #[inline]
    pub fn begin_one(&self, signal: &'static AmdSignal, wanted: WaitCondition) -> Wait {
        let signal = self.signals.adopt(signal);
        self.signals.awaited(signal, Interest::Always);
        let (turn, value) = (signal.watch.turn(), wanted.value as u64);
        let purpose = Purpose::One([wanted.signal, turn, wanted.condition.into(), value]);
        let (_, wait) = self.begin(purpose);
        show(wait.thread, wanted);
        wait
    }

    /// Shows that the calling thread is about to wait for any, or all, of several signals.
    pub fn begin_several(&self, wanted: impl Iterator<Item = WaitCondition>) -> Option<Wait> {
        // The runtime skips null and destroyed signals here, so a handle proves nothing.
        let known = wanted.filter_map(|wanted| Some((self.signals.get(wanted.signal)?, wanted)));
        let mut unmet: Vec<_> = known.collect();
        let purpose = purpose_of_several(&unmet);
        unmet.retain(is_unmet);
        if unmet.is_empty() {
            return None;
        }
        for &(signal, _) in &unmet {
            self.signals.awaited(signal, Interest::Always);
        }
        let (lane, mut wait) = self.begin(purpose);
        let list = *wait.list.insert(lane % self.lists.len());
        let several = Several {
            thread: wait.thread,
            unmet,
        };
        several.show();
        lock(&self.lists[list]).push(several);
        Some(wait)
    }

    #[inline]
    pub fn end(&self, wait: &Wait, timed_out: bool) {
        if let Some(list) = wait.list {
            lock(&self.lists[list]).retain(|other| !std::ptr::eq(other.thread, wait.thread));
        }
        wait.thread[thread::WAIT_SIGNAL].store(0, Release);
        TIMED_OUT.set(timed_out.then(|| TimedOut {
            purpose: wait.purpose,
            since_tick: wait.thread[thread::WAIT_SINCE].load(Relaxed),
            until_tick: clock::tick(),
        }));
    }

    /// Drops the conditions that have been met. As in the runtime, they count as met from then on.
    pub fn follow(&self) {
        for list in &self.lists {
            for wait in lock(list).iter_mut() {
                wait.unmet.retain(is_unmet);
                wait.show();
            }
        }
    }

    /// Dates a wait of the calling thread, and returns that thread's lane too.
    #[inline]
    fn begin(&self, purpose: Purpose) -> (usize, Wait) {
        let (thread, now) = (
            with_local(|local| local.thread(self.recorder)),
            clock::tick(),
        );
        let earlier = TIMED_OUT
            .get()
            .filter(|last| last.goes_on_with(purpose, now));
        let since = earlier.map_or(now, |earlier| earlier.since_tick);
        thread.live[thread::WAIT_SINCE].store(since, Relaxed);
        let wait = Wait {
            thread: thread.live,
            purpose,
            list: None,
        };
        (thread.lane, wait)
    }
}

impl Several {
    /// Prefers a signal that work in flight is to set, since that puts the thread behind the work.
    fn show(&self) {
        let of_work = self
            .unmet
            .iter()
            .find(|(signal, _)| signal.watch.is_armed());
        if let Some(&(_, wanted)) = of_work.or(self.unmet.first()) {
            show(self.thread, wanted);
        }
    }
}

#[inline]
fn show(entry: Live, wanted: WaitCondition) {
    entry[thread::WAIT_CONDITION].store(wanted.condition.into(), Relaxed);
    entry[thread::WAIT_VALUE].store(wanted.value as u64, Relaxed);
    // Pairs with the acquire of a reader of the live file.
    entry[thread::WAIT_SIGNAL].store(wanted.signal, Release);
}

fn purpose_of_several(all: &Conditions) -> Purpose {
    let add =
        |sum, &(signal, wanted): &(&ProgramSignal, _)| hash(&(sum, wanted, signal.watch.turn()));
    Purpose::Several(all.iter().fold(0, add))
}

fn is_unmet((signal, wanted): &(&ProgramSignal, WaitCondition)) -> bool {
    let value = signal.watch.visit(Signal::value);
    value.is_some_and(|value| !wanted.is_met_by(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_prompt_call_for_the_same_thing_goes_on_with_a_wait() {
        let purpose = Purpose::One([0x1000, 3, 2, 1]);
        let last = TimedOut {
            purpose,
            since_tick: 1000,
            until_tick: 5000,
        };
        assert!(last.goes_on_with(purpose, 5010));
        assert!(!last.goes_on_with(purpose, 9000));
        assert!(!last.goes_on_with(Purpose::One([0x1000, 4, 2, 1]), 5010));
    }
}
