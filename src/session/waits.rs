//! What the program's threads are blocked on.
//!
//! A thread's entry in the trace has room for one signal. Of several it shows one that still holds
//! the thread up, and the collector moves on to another when that no longer does.

use super::Session;
use super::signals::{Interest, ProgramSignal};
use crate::failure::lock;
use crate::record::thread::with_local;
use crate::sys::clock;
use hsa_abi::SignalHandle;
use hsatap_protocol::Signal;
use hsatap_trace::Comparison;
use hsatap_trace::format::names::thread;
use hsatap_trace::write::Live;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// What a thread wants of one signal.
#[derive(Clone, Copy)]
pub struct Wish {
    pub signal: SignalHandle,
    pub condition: u32,
    pub value: i64,
}

/// The entry of a thread that is shown as blocked.
#[derive(Clone, Copy)]
pub struct Blocked(Live);

/// A thread that waits for several signals, with the wishes that have not been seen to come true.
struct Several {
    thread: Blocked,
    unmet: Vec<(&'static ProgramSignal, Wish)>,
}

/// The waits for several signals, in lists that threads spread over so that they share no lock.
#[derive(Default)]
pub struct Waits([Mutex<Vec<Several>>; 8]);

impl Blocked {
    /// Shows that the calling thread is about to wait for one signal.
    #[inline]
    pub fn on(session: &Session, wish: Wish) -> Option<Self> {
        (wish.signal != 0).then(|| {
            session.signals.awaited(wish.signal, Interest::Always);
            let (_, thread) = Self::begin(session);
            thread.show(wish);
            thread
        })
    }

    #[inline]
    pub fn end(self) {
        self.0[thread::WAIT_SIGNAL].store(0, Release);
    }

    /// The calling thread, with its id.
    #[inline]
    fn begin(session: &Session) -> (u32, Self) {
        let (thread, last_queue) =
            with_local(|local| (local.thread(session.recorder), local.last_queue()));
        // This thread will no longer ring for the packets that a full ring has kept back.
        let meter = last_queue.and_then(|queue| queue.lane.meter.as_ref());
        if meter.is_some_and(|meter| meter.holds_packets()) {
            session.collector.wake();
        }
        thread.live[thread::WAIT_SINCE].store(clock::tick(), Relaxed);
        (thread.id, Self(thread.live))
    }

    #[inline]
    fn show(self, wish: Wish) {
        self.0[thread::WAIT_CONDITION].store(wish.condition.into(), Relaxed);
        self.0[thread::WAIT_VALUE].store(wish.value as u64, Relaxed);
        // Pairs with the acquire of a reader of the live file.
        self.0[thread::WAIT_SIGNAL].store(wish.signal, Release);
    }
}

/// A wait that [`Waits::end`] must be told of.
pub struct Listed {
    list: usize,
    thread: Blocked,
}

impl Waits {
    /// Shows that the calling thread is about to wait for any, or all, of several signals.
    pub fn begin(&self, session: &Session, wishes: impl Iterator<Item = Wish>) -> Option<Listed> {
        // The runtime skips null and destroyed signals here, so a handle proves nothing.
        let known = wishes.filter_map(|wish| Some((session.signals.get(wish.signal)?, wish)));
        let unmet: Vec<_> = known.filter(is_unmet).collect();
        if unmet.is_empty() {
            return None;
        }
        for (_, wish) in &unmet {
            session.signals.awaited(wish.signal, Interest::Always);
        }
        let (id, thread) = Blocked::begin(session);
        let (wait, list) = (Several { thread, unmet }, id as usize % self.0.len());
        wait.show();
        lock(&self.0[list]).push(wait);
        Some(Listed { list, thread })
    }

    pub fn end(&self, Listed { list, thread }: Listed) {
        lock(&self.0[list]).retain(|wait| !std::ptr::eq(wait.thread.0, thread.0));
        thread.end();
    }

    /// Drops the wishes that have come true. As in the runtime, they count as met from then on.
    pub fn follow(&self) {
        for list in &self.0 {
            for wait in lock(list).iter_mut() {
                wait.unmet.retain(is_unmet);
                wait.show();
            }
        }
    }
}

impl Several {
    /// Prefers a signal that work in flight is to set, since that puts the thread behind the work.
    fn show(&self) {
        let of_work = self
            .unmet
            .iter()
            .find(|(signal, _)| signal.watch.is_armed());
        if let Some(&(_, wish)) = of_work.or(self.unmet.first()) {
            self.thread.show(wish);
        }
    }
}

fn is_unmet((signal, wish): &(&ProgramSignal, Wish)) -> bool {
    let value = signal.watch.visit(Signal::value);
    let until = Comparison::from_words(wish.condition.into(), wish.value as u64, u64::MAX);
    value.is_some_and(|value| !until.holds_for(value))
}
