//! The tracker and the watch under seeded random histories. A failure prints its seed.
#![cfg(not(loom))]

mod common;
#[path = "common/ledger.rs"]
mod ledger;
#[path = "common/seeds.rs"]
mod seeds;

use common::FakeSignal;
use fastrand::Rng;
use hsatap_protocol::Signal;
use hsatap_protocol::tracker::{BATCH, Pool, Spares, Ticket, Tracker, Work};
use hsatap_protocol::watch::{Outcome, Progress, Reporter};
use ledger::{Ledger, run, timed};
use seeds::for_each_seed;
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

struct Submitted {
    record: u64,
    ordered: bool,
    ticket: Ticket<FakeSignal>,
}

/// A queue with its GPU.
struct Queue {
    pool: &'static Pool<FakeSignal>,
    tracker: Tracker<FakeSignal>,
    ledger: Ledger,
    in_flight: Vec<Submitted>,
    ended: Vec<Submitted>,
    records: u64,
    signals_made: usize,
}

const MOST_SIGNALS: usize = 4 * BATCH;

fn is_tag(record: u64) -> bool {
    record.is_multiple_of(7)
}

fn work_of(record: u64) -> Work {
    match is_tag(record) {
        true => Work::Tag {
            record,
            tag: record + 1,
        },
        false => Work::Timed { record },
    }
}

impl Queue {
    fn new() -> Self {
        let pool = Box::leak(Box::default());
        Self {
            pool,
            tracker: Tracker::new(pool, Box::leak(Box::default()), MOST_SIGNALS),
            ledger: Ledger::default(),
            in_flight: Vec::new(),
            ended: Vec::new(),
            records: 0,
            signals_made: 0,
        }
    }

    fn submit(&mut self, ordered: bool, can_make_signals: bool) {
        if !self.tracker.has_room(1) {
            let make = || {
                self.signals_made += BATCH;
                [(); BATCH].map(|()| FakeSignal::new(1))
            };
            self.tracker
                .next_batch(&mut &self.ledger, || can_make_signals.then(make));
        }
        let record = self.records;
        let Some(ticket) = self.tracker.track(work_of(record), ordered) else {
            let is_exhausted =
                self.signals_made == MOST_SIGNALS && self.in_flight.len() >= MOST_SIGNALS / BATCH;
            return assert!(is_exhausted || !can_make_signals, "room was refused");
        };
        let signal = ticket.signal();
        assert_eq!((signal.value(), signal.end_mark()), (1, 0));
        assert!(
            self.in_flight
                .iter()
                .all(|other| other.ticket.signal().handle() != signal.handle())
        );
        self.records += 1;
        self.in_flight.push(Submitted {
            record,
            ordered,
            ticket,
        });
    }

    /// Ends any packet that no barrier bit holds back.
    fn end_one(&mut self, rng: &mut Rng) {
        if self.in_flight.is_empty() {
            return;
        }
        let alongside = self.in_flight[1..]
            .iter()
            .take_while(|packet| !packet.ordered);
        let packet = self.in_flight.remove(rng.usize(..=alongside.count()));
        assert!(!packet.ticket.has_ended());
        run(packet.ticket.signal(), packet.record);
        assert!(packet.ticket.has_ended());
        self.ended.push(packet);
    }

    fn sweep(&self) {
        assert!(self.pool.sweep(&mut &self.ledger));
        for packet in &self.ended {
            assert_eq!(self.ledger.outcome(packet.record), timed(packet.record));
            assert!(packet.ticket.has_ended());
        }
        let expected = self.in_flight.iter().map(|packet| packet.ticket.serial());
        assert!(
            self.pool
                .in_flight()
                .map(|ticket| ticket.serial())
                .eq(expected)
        );
    }
}

#[test]
fn every_tracked_packet_is_reported_once_with_its_own_stamps() {
    for_each_seed(100, |rng| {
        let (mut queue, ordered_percent) = (Queue::new(), [0, 2, 50, 100][rng.usize(..4)]);
        for _ in 0..40 {
            match rng.u8(..5) {
                0 => queue.sweep(),
                1 | 2 => (0..rng.usize(..150)).for_each(|_| queue.end_one(rng)),
                _ => (0..rng.usize(..150))
                    .for_each(|_| queue.submit(rng.u8(..100) < ordered_percent, rng.u8(..8) > 0)),
            }
        }
        queue.sweep();

        let mut tags = queue.ledger.tags.lock().unwrap().clone();
        let records = queue
            .ended
            .iter()
            .map(|packet| packet.record)
            .filter(|&record| is_tag(record));
        let mut expected: Vec<_> = records
            .map(|record| (record + 1, 10 * record + 2))
            .collect();
        tags.sort();
        expected.sort();
        assert_eq!(tags, expected);

        let mut abandoned = Vec::new();
        queue.pool.abandon(|work| abandoned.push(work));
        assert!(
            abandoned
                .into_iter()
                .eq(queue.in_flight.iter().map(|packet| work_of(packet.record)))
        );
        assert_eq!(queue.pool.in_flight().count(), 0);
        let signals: HashSet<_> = queue.tracker.dissolve().map(Signal::handle).collect();
        assert!(signals.len() == queue.signals_made && signals.len() <= MOST_SIGNALS);
    });
}

#[test]
fn watched_work_is_timed_unless_it_shares_or_loses_its_signal() {
    for_each_seed(300, |rng| {
        let signal = FakeSignal::new(0);
        let (ledger, watch) = Ledger::watching(signal);
        let mut expected = Vec::new();
        for _ in 0..50 {
            let (first, sharers) = (expected.len() as u64, [1, 1, 1, 2, 5][rng.usize(..5)]);
            // A direct write to the value goes past the hook.
            if rng.bool() {
                watch.settle(ledger);
            }
            signal.set_value(sharers as i64);
            let records = first..first + sharers;
            let turns: Vec<_> = records
                .clone()
                .filter_map(|record| watch.arm(record, ledger, |_| ()))
                .collect();
            if sharers > 1 {
                records.for_each(|record| run(signal, record));
                expected.extend((0..sharers).map(|_| Some(Outcome::Shared)));
                continue;
            }
            if rng.bool() {
                signal.set_value(0);
            }
            assert_eq!(watch.poll(turns[0], ledger), Progress::Pending);
            let fate = rng.u8(..6);
            expected.push(match fate {
                0 => Some(Outcome::Abandoned),
                1 => Some(Outcome::SignalDestroyed),
                _ => timed(first),
            });
            match fate {
                0 => watch.abandon(turns[0], ledger),
                1 => {}
                _ => run(signal, first),
            }
            if fate == 1 || rng.u8(..4) == 0 {
                watch.before_destroy(ledger);
                signal.set_freed(true);
                assert_eq!(watch.poll(turns[0], ledger), Progress::Done);
                assert_eq!(watch.visit(Signal::value), None);
                signal.set_freed(false);
                watch.after_create();
            } else if rng.bool() {
                assert_eq!(watch.poll(turns[0], ledger), Progress::Done);
            }
        }
        watch.before_destroy(ledger);
        let outcomes: Vec<_> = (0..expected.len() as u64)
            .map(|record| ledger.outcome(record))
            .collect();
        assert_eq!(outcomes, expected);
    });
}

#[test]
fn a_quiet_queue_leaves_its_surplus_signals_to_another() {
    const DEPTH: usize = 40 * BATCH;
    let (spares, ledger): (&Spares<_>, _) = (Box::leak(Box::default()), Ledger::default());
    let pools: [&Pool<_>; 2] = [(); 2].map(|()| &*Box::leak(Box::default()));
    let mut trackers = pools.map(|pool| Tracker::new(pool, spares, 2 * DEPTH));
    let (mut records, mut batches_made) = (0.., 0);
    let mut fill = |tracker: &mut Tracker<FakeSignal>| {
        let submit = |record| {
            if !tracker.has_room(1) {
                tracker.next_batch(&mut &ledger, || {
                    batches_made += 1;
                    Some([(); BATCH].map(|()| FakeSignal::new(1)))
                });
            }
            (record, tracker.track(Work::Timed { record }, true).unwrap())
        };
        Vec::from_iter(records.by_ref().take(DEPTH).map(submit))
    };

    let first = fill(&mut trackers[0]);
    assert!(!spares.are_wanted_beside(pools[0]) && spares.are_wanted_beside(pools[1]));
    trackers[0].share_surplus(&mut &ledger);
    assert!(pools[0].has_surplus(), "signals in flight were given away");
    for (record, ticket) in &first {
        run(ticket.signal(), *record);
    }
    trackers[0].share_surplus(&mut &ledger);
    assert!(!pools[0].has_surplus());

    let second = fill(&mut trackers[1]);
    assert_eq!(batches_made, 40 + 16);
    assert!(first.iter().all(|(_, ticket)| ticket.has_ended()));
    assert!(second.iter().all(|(_, ticket)| !ticket.has_ended()));
    assert!(pools[0].sweep(&mut &ledger));
    assert!(
        first
            .iter()
            .all(|&(record, _)| ledger.outcome(record) == timed(record))
    );
    assert_eq!(pools[1].in_flight().count(), DEPTH);
}

#[test]
fn a_panic_in_a_report_leaves_nothing_locked() {
    let fails = |action: &dyn Fn()| catch_unwind(AssertUnwindSafe(action)).is_err();
    // The ledger panics at a second outcome for one record.
    let signal = FakeSignal::new(1);
    let (ledger, watch) = Ledger::watching(signal);
    let mut queue = Queue::new();
    queue.submit(true, true);
    queue.end_one(&mut Rng::with_seed(0));
    queue.ledger.report(0, Outcome::Shared);
    assert!(fails(&|| _ = queue.pool.sweep(&mut &queue.ledger)));
    assert!(queue.pool.sweep(&mut &Ledger::default()));

    let turn = watch.arm(0, ledger, |_| ()).unwrap();
    run(signal, 0);
    ledger.report(0, Outcome::Shared);
    assert!(fails(&|| _ = watch.poll(turn, ledger)));
    assert_eq!(watch.poll(turn, ledger), Progress::Done);
    // This waits for all visitors.
    watch.before_destroy(ledger);
}
