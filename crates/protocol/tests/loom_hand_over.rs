//! Every interleaving of the submitter, the GPU, the signal hooks and the collector, up to a few
//! preemptions. `scripts/test` runs these with `--cfg loom`.
#![cfg(loom)]

mod common;
#[path = "common/ledger.rs"]
mod ledger;
#[path = "common/model.rs"]
mod model;

use common::FakeSignal;
use hsatap_protocol::Signal;
use hsatap_protocol::tracker::{BATCH, Pool, Ticket, Tracker, Work};
use hsatap_protocol::watch::{Outcome, Progress, Reporter};
use ledger::{Ledger, run, timed};
use loom::thread::spawn;
use model::model;

struct Queue {
    pool: &'static Pool<FakeSignal>,
    tracker: Tracker<FakeSignal>,
    ledger: &'static Ledger,
}

impl Queue {
    /// Its pool cannot grow past one batch, so that signals are reused.
    fn new(ledger: &'static Ledger) -> Self {
        Self::with_batches(ledger, 1)
    }

    fn with_batches(ledger: &'static Ledger, batches: usize) -> Self {
        let pool = Box::leak(Box::default());
        let tracker = Tracker::new(pool, Box::leak(Box::default()), batches * BATCH);
        Self {
            pool,
            tracker,
            ledger,
        }
    }

    fn submit(&mut self, work: Work) -> Option<Ticket<FakeSignal>> {
        if !self.tracker.has_room(1) {
            let new_signals = || Some([(); BATCH].map(|()| FakeSignal::new(1)));
            self.tracker.next_batch(&mut self.ledger, new_signals);
        }
        self.tracker.track(work, true)
    }

    fn submit_timed(&mut self, record: u64) -> Option<&'static FakeSignal> {
        let signal = self.submit(Work::Timed { record })?.signal();
        assert_eq!(signal.value(), 1, "the signal is not armed");
        Some(signal)
    }

    fn sweeper(&self) -> impl FnOnce() -> bool + use<> {
        let (pool, mut ledger) = (self.pool, self.ledger);
        move || pool.sweep(&mut ledger)
    }
}

fn new_queue() -> Queue {
    Queue::new(Box::leak(Box::default()))
}

#[test]
fn a_signal_is_reused_only_after_its_stamps_are_taken() {
    model(|| {
        let mut queue = new_queue();
        let signals = [0, 1].map(|record| queue.submit_timed(record).unwrap());
        let gpu = spawn(move || (0..2).for_each(|record| run(signals[record], record as u64)));
        let collector = spawn(queue.sweeper());
        let third = queue.submit_timed(2).map(|signal| run(signal, 2));
        gpu.join().unwrap();
        collector.join().unwrap();
        assert!(queue.sweeper()());
        let outcomes = [0, 1, 2].map(|record| queue.ledger.outcome(record));
        assert_eq!(outcomes, [timed(0), timed(1), third.and(timed(2))]);
    });
}

#[test]
fn a_sweep_that_the_gpu_overtakes_leaves_out_no_earlier_packet() {
    model(|| {
        let mut queue = Queue::with_batches(Box::leak(Box::default()), 2);
        let signals = [0, 1, 2, 3].map(|record| queue.submit_timed(record).unwrap());
        let gpu = spawn(move || (0..4).for_each(|record| run(signals[record], record as u64)));
        assert!(spawn(queue.sweeper()).join().unwrap());
        let recorded = [0, 1, 2, 3].map(|record| queue.ledger.outcome(record).is_some());
        assert!(recorded.is_sorted_by(|a, b| a >= b), "{recorded:?}");
        gpu.join().unwrap();
    });
}

#[test]
fn a_complete_sweep_holds_all_that_ended_before_it() {
    model(|| {
        let mut queue = new_queue();
        (0..2).for_each(|record| run(queue.submit_timed(record).unwrap(), record));
        let (sweep, ledger) = (queue.sweeper(), queue.ledger);
        let collector = spawn(move || {
            if sweep() {
                assert_eq!([ledger.outcome(0), ledger.outcome(1)], [timed(0), timed(1)]);
            }
        });
        queue.submit_timed(2);
        collector.join().unwrap();
        assert_eq!(ledger.outcome(2), None);
    });
}

#[test]
fn a_ticket_never_ends_before_its_packet() {
    model(|| {
        let mut queue = new_queue();
        (0..2).for_each(|record| run(queue.submit_timed(record).unwrap(), record));
        let collector = spawn(queue.sweeper());
        if let Some(ticket) = queue.submit(Work::Timed { record: 2 }) {
            assert!(!ticket.has_ended());
        }
        collector.join().unwrap();
    });
}

#[test]
fn destroying_a_queue_and_sweeping_it_report_each_packet_once() {
    model(|| {
        let mut queue = new_queue();
        run(queue.submit_timed(0).unwrap(), 0);
        queue.submit_timed(1);
        let collector = spawn(queue.sweeper());
        queue.pool.abandon(|work| match work {
            Work::Timed { record } => queue.ledger.report(record, Outcome::Abandoned),
            other => panic!("{other:?}"),
        });
        collector.join().unwrap();
        assert!(queue.ledger.outcome(0).is_some());
        assert_eq!(queue.ledger.outcome(1), Some(Outcome::Abandoned));
    });
}

#[test]
fn the_programs_signal_is_read_once_before_each_reuse() {
    model(|| {
        let signal = FakeSignal::new(1);
        let (ledger, watch) = Ledger::watching(signal);
        let mut queue = Queue::new(ledger);
        let mut submit = |record| {
            let turn = watch.arm(record, ledger, |_| ()).expect("not shared");
            queue.submit(Work::Watched { signal: 1, turn }).unwrap();
            queue.sweeper()
        };
        let collector = spawn(submit(0));
        run(signal, 0);
        if watch.is_armed() {
            watch.settle(ledger);
        }
        signal.set_value(1);
        let last_sweep = submit(1);
        run(signal, 1);
        collector.join().unwrap();
        assert!(last_sweep());
        assert_eq!([ledger.outcome(0), ledger.outcome(1)], [timed(0), timed(1)]);
    });
}

#[test]
fn work_is_done_only_once_a_hook_has_reported_it() {
    model(|| {
        let signal = FakeSignal::new(1);
        let (ledger, watch) = Ledger::watching(signal);
        let turn = watch.arm(0, ledger, |_| ()).unwrap();
        run(signal, 0);
        let hook = spawn(move || watch.settle(ledger));
        match watch.poll(turn, ledger) {
            Progress::Done => assert_eq!(ledger.outcome(0), timed(0)),
            progress => assert_eq!(progress, Progress::Busy),
        }
        hook.join().unwrap();
        assert_eq!(ledger.outcome(0), timed(0));
    });
}

#[test]
fn a_destroyed_signal_is_never_read() {
    fn destroy_while_polled(has_ended: bool) -> Option<Outcome> {
        let signal = FakeSignal::new(1);
        let (ledger, watch) = Ledger::watching(signal);
        let turn = watch.arm(0, ledger, |_| ()).unwrap();
        if has_ended {
            run(signal, 0);
        }
        let collector = spawn(move || {
            watch.poll(turn, ledger);
            watch.visit(Signal::value);
        });
        watch.before_destroy(ledger);
        signal.set_freed(true);
        collector.join().unwrap();
        ledger.outcome(0)
    }
    model(|| assert_eq!(destroy_while_polled(true), timed(0)));
    model(|| assert_eq!(destroy_while_polled(false), Some(Outcome::SignalDestroyed)));
}

#[test]
fn two_submitters_on_one_signal_both_go_untimed() {
    model(|| {
        let (ledger, watch) = Ledger::watching(FakeSignal::new(2));
        let other = spawn(move || watch.arm(0, ledger, |_| ()));
        watch.arm(1, ledger, |_| ());
        other.join().unwrap();
        assert_eq!(
            [ledger.outcome(0), ledger.outcome(1)],
            [Some(Outcome::Shared); 2]
        );
    });
}
