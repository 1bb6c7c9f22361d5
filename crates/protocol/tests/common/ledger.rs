//! Stands in for the trace: it takes each record's outcome, and only once.
#![allow(dead_code, reason = "each test target uses another part")]

use crate::common::FakeSignal;
use hsatap_protocol::Signal;
use hsatap_protocol::tracker::Harvester;
use hsatap_protocol::watch::{Outcome, Progress, Reporter, Watch};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// Its lock is hidden from loom, so it adds no ordering to the code under test.
#[derive(Default)]
pub struct Ledger {
    outcomes: Mutex<BTreeMap<u64, Outcome>>,
    pub tags: Mutex<Vec<(u64, u64)>>,
    /// The watch that watched work goes through.
    pub watch: Option<Watch<FakeSignal>>,
}

/// Runs the packet of `record`, with stamps that no other record has.
pub fn run(signal: &FakeSignal, record: u64) {
    signal.complete(10 * record + 1, 10 * record + 2);
}

/// The outcome that belongs to [`run`].
pub fn timed(record: u64) -> Option<Outcome> {
    Some(Outcome::Ended {
        start: 10 * record + 1,
        end: 10 * record + 2,
    })
}

impl Ledger {
    pub fn watching(signal: &'static FakeSignal) -> (&'static Self, &'static Watch<FakeSignal>) {
        let ledger = Box::leak(Box::new(Self {
            watch: Some(Watch::new(signal)),
            ..Self::default()
        }));
        (ledger, ledger.watch.as_ref().unwrap())
    }

    pub fn outcome(&self, record: u64) -> Option<Outcome> {
        self.outcomes.lock().unwrap().get(&record).copied()
    }
}

impl Reporter<FakeSignal> for Ledger {
    fn times(&self, _: u64, signal: &FakeSignal) -> (u64, u64) {
        signal.stamps()
    }

    fn report(&self, record: u64, outcome: Outcome) {
        let earlier = self.outcomes.lock().unwrap().insert(record, outcome);
        assert_eq!(earlier, None, "record {record} also got {outcome:?}");
    }
}

impl Harvester for &Ledger {
    fn ended(&mut self, record: u64, start: u64, end: u64) {
        self.report(record, Outcome::Ended { start, end });
    }

    fn tag_ended(&mut self, tag: u64, end: u64) {
        self.tags.lock().unwrap().push((tag, end));
    }

    fn poll(&mut self, _: u64, turn: u64) -> Progress {
        self.watch.as_ref().expect("a watch").poll(turn, *self)
    }
}
