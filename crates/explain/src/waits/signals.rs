//! What is known of each signal: its value, and the work that sets it.

use super::recent_packets;
use hsatap_trace::{Comparison, MemoryCopy, Packet, Signal, State, Trace, Waits};
use std::collections::{BTreeMap, HashMap, VecDeque};

/// How many of a signal's latest ends are remembered.
const ENDS: usize = 64;
/// The collector looks at a signal within this time of its being waited for.
const FIRST_LOOK_NS: u64 = 200_000_000;

/// Where unfinished work with a completion signal stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueueOrCopy {
    Queue(u32),
    /// A position among the unfinished copies.
    Copy(usize),
}

/// The packets of one source that complete a signal, by their places among its recent ones.
#[derive(Clone, Copy, Debug)]
pub struct Setters {
    pub first: usize,
    pub last: usize,
    pub count: u64,
}

#[derive(Default)]
pub struct Facts {
    pub entry: Option<Signal>,
    pub setters: BTreeMap<QueueOrCopy, Setters>,
    /// Something waits for it: its value says so, or is unknown while the waiter is not.
    pub awaited: bool,
    ends: VecDeque<u64>,
    last_end_ns: u64,
    last_submit_ns: u64,
}

impl Facts {
    pub fn value(&self) -> Option<i64> {
        self.entry?.value
    }

    /// When it is last known to have changed.
    pub fn changed_ns(&self) -> u64 {
        self.entry
            .map_or(0, |entry| entry.seen_ns)
            .max(self.last_end_ns)
    }

    fn holds(&self, until: Comparison) -> Option<bool> {
        self.value().map(|value| until.holds_for(value))
    }

    /// Whether a wait that began at `submit_ns` may have ended unseen, whatever the value is now.
    fn may_have_passed(&self, submit_ns: u64, until: Comparison) -> bool {
        let rearmed = self
            .ends
            .iter()
            .any(|end| (submit_ns..=self.last_submit_ns).contains(end));
        let moved = until != Comparison::ZERO
            && self.changed_ns() > submit_ns.saturating_add(FIRST_LOOK_NS);
        rearmed || moved || self.entry.is_some_and(|entry| entry.destroyed)
    }

    fn note_use(
        &mut self,
        source: QueueOrCopy,
        place: usize,
        state: State,
        submit_ns: u64,
        end_ns: u64,
    ) {
        self.last_submit_ns = self.last_submit_ns.max(submit_ns);
        if !state.is_finished() {
            let setters = self.setters.entry(source).or_insert(Setters {
                first: place,
                last: place,
                count: 0,
            });
            (setters.last, setters.count) = (place, setters.count + 1);
        } else if state == State::Timed {
            self.last_end_ns = self.last_end_ns.max(end_ns);
            self.ends.push_front(end_ns);
            self.ends.truncate(ENDS);
        }
    }
}

/// The signals that anything recent waits for.
#[derive(Default)]
pub struct Signals {
    facts: HashMap<u64, Facts>,
    nothing: Facts,
    /// In the order of submission.
    pub unfinished_copies: Vec<MemoryCopy>,
    pub last_copy_end_ns: u64,
}

impl Signals {
    pub fn gather(trace: &Trace) -> Self {
        let mut signals = Self::default();
        for entry in &trace.signals {
            signals.facts.entry(entry.handle).or_default().entry = Some(*entry);
        }
        signals.unfinished_copies = trace
            .recent_copies()
            .filter(|copy| copy.state == State::Unfinished)
            .collect();
        signals.unfinished_copies.sort_by_key(|copy| copy.submit_ns);
        signals.note_waiters(trace);
        signals.note_setters(trace);
        signals
    }

    pub fn of(&self, handle: u64) -> &Facts {
        self.facts.get(&handle).unwrap_or(&self.nothing)
    }

    /// The signals that hold a barrier up. An untracked barrier needs firm evidence, since it may
    /// have finished long ago.
    pub fn blocking(&self, barrier: &Packet, known_unfinished: bool) -> Vec<u64> {
        let (until, handles) = (until(barrier), barrier.waits.signals());
        if known_unfinished {
            return self.outstanding(handles, until, matches!(barrier.waits, Waits::Any(_)));
        }
        let blocks = |&handle: &u64| {
            let facts = self.of(handle);
            is_outstanding(facts, until) && !facts.may_have_passed(barrier.submit_ns, until)
        };
        let blocking: Vec<u64> = handles.filter(blocks).collect();
        match barrier.waits {
            Waits::Any(_) if blocking.len() < barrier.waits.signals().count() => Vec::new(),
            _ => blocking,
        }
    }

    /// The signals that hold up work which is known not to have finished. Values are looked at
    /// only now and then, so weaker evidence counts where there is no stronger.
    pub fn outstanding(
        &self,
        handles: impl Iterator<Item = u64>,
        until: Comparison,
        any: bool,
    ) -> Vec<u64> {
        let evidence = |handle: u64| match self.of(handle) {
            facts if is_outstanding(facts, until) => 3,
            facts if !facts.setters.is_empty() => 2,
            facts => u8::from(facts.value().is_none()),
        };
        let mut handles: Vec<u64> = handles.filter(|&handle| handle != 0).collect();
        let levels = handles.iter().map(|&handle| evidence(handle));
        let level = if any { levels.min() } else { levels.max() }.unwrap_or(0);
        handles.retain(|&handle| level > 0 && evidence(handle) >= level);
        handles
    }

    /// The earliest time at which all of `handles` can have let their waiter go.
    pub fn released_ns(&self, handles: impl Iterator<Item = u64>) -> u64 {
        handles
            .map(|handle| self.of(handle).changed_ns())
            .max()
            .unwrap_or(0)
    }

    fn note_waiters(&mut self, trace: &Trace) {
        let mut note = |handle: u64, until: Comparison, certain: bool| {
            let facts = self.facts.entry(handle).or_default();
            facts.awaited |= facts.holds(until).map_or(certain, |holds| !holds);
        };
        for (_, wait) in &trace.waits {
            note(wait.signal, wait.until, true);
        }
        for packet in trace
            .queues
            .ids()
            .iter()
            .flat_map(|&queue| trace.tail(queue))
        {
            packet
                .waits
                .signals()
                .for_each(|handle| note(handle, until(&packet), packet.tracked));
        }
        let dependencies = self
            .unfinished_copies
            .iter()
            .flat_map(|copy| copy.dependencies);
        dependencies
            .filter(|&handle| handle != 0)
            .for_each(|handle| note(handle, Comparison::ZERO, true));
    }

    fn note_setters(&mut self, trace: &Trace) {
        self.facts.remove(&0);
        for &queue in trace.queues.ids() {
            for (place, packet) in
                recent_packets(trace, queue).filter(|(_, packet)| packet.signal != 0)
            {
                if let Some(facts) = self.facts.get_mut(&packet.signal) {
                    facts.note_use(
                        QueueOrCopy::Queue(queue),
                        place,
                        packet.state,
                        packet.submit_ns,
                        packet.end_ns,
                    );
                }
            }
        }
        let timed = trace
            .recent_copies()
            .filter(|copy| copy.state == State::Timed);
        for (position, copy) in self
            .unfinished_copies
            .iter()
            .copied()
            .chain(timed)
            .enumerate()
        {
            self.last_copy_end_ns = self.last_copy_end_ns.max(copy.end_ns);
            if let Some(facts) = self.facts.get_mut(&copy.signal) {
                facts.note_use(
                    QueueOrCopy::Copy(position),
                    0,
                    copy.state,
                    copy.submit_ns,
                    copy.end_ns,
                );
            }
        }
    }
}

fn is_outstanding(facts: &Facts, until: Comparison) -> bool {
    facts
        .holds(until)
        .map_or(!facts.setters.is_empty(), |holds| !holds)
}

/// What a barrier wants of its signals.
pub fn until(barrier: &Packet) -> Comparison {
    match barrier.waits {
        Waits::Value { until, .. } => until,
        _ => Comparison::ZERO,
    }
}
