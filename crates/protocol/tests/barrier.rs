//! The cross-queue barrier against a plain model, over seeded sequences of calls.
#![cfg(not(loom))]

mod common;

use common::FakeSignal;
use fastrand::Rng;
use hsatap_protocol::Signal;
use hsatap_protocol::barrier::CrossQueueBarrier;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

const QUEUES: usize = 4;

/// A barrier, and how often its callback has run.
fn set(
    signal: &'static FakeSignal,
    in_flight: &[usize],
) -> (CrossQueueBarrier<FakeSignal>, Arc<AtomicU32>) {
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let counts = (0..).zip(in_flight.iter().copied());
    (
        CrossQueueBarrier::set(signal, counts, move || _ = counter.fetch_add(1, Relaxed)),
        calls,
    )
}

#[test]
fn any_sequence_of_calls_agrees_with_the_model() {
    // One signal serves all barriers in turn, as in the shim.
    let signal = FakeSignal::new(0);
    for seed in 0..5000 {
        let mut random = Rng::with_seed(seed);
        let mut left: [usize; QUEUES] =
            std::array::from_fn(|_| random.usize(..5).saturating_sub(1));
        let mut served = [false; QUEUES];
        let (barrier, calls) = set(signal, &left);
        for _ in 0..random.usize(..40) {
            let is_drained = left == [0; QUEUES];
            assert_eq!(barrier.is_complete(), is_drained, "seed {seed}");
            assert_eq!(signal.value(), i64::from(!is_drained), "seed {seed}");
            assert_eq!(calls.load(Relaxed), u32::from(is_drained), "seed {seed}");
            let queue = random.usize(..QUEUES);
            match random.u32(..40) {
                0 => {
                    barrier.lift();
                    left = [0; QUEUES];
                }
                1..5 => {
                    barrier.remove_queue(queue as u32);
                    left[queue] = 0;
                }
                5..20 => {
                    let awaited = barrier
                        .blocking_packet(queue as u32)
                        .map(|packet| packet.dependencies()[0]);
                    let blocks = !is_drained && !std::mem::replace(&mut served[queue], true);
                    assert_eq!(awaited, blocks.then(|| signal.handle()), "seed {seed}");
                }
                _ => {
                    assert_eq!(
                        barrier.packet_completed(queue as u32),
                        left[queue] > 0,
                        "seed {seed}"
                    );
                    left[queue] = left[queue].saturating_sub(1);
                }
            }
        }
        drop(barrier);
        assert_eq!((calls.load(Relaxed), signal.value()), (1, 0), "seed {seed}");
    }
}

#[test]
fn a_barrier_with_nothing_in_flight_holds_no_queue() {
    let (barrier, calls) = set(FakeSignal::new(1), &[0, 0]);
    assert!(barrier.is_complete() && barrier.blocking_packet(0).is_none());
    assert_eq!(calls.load(Relaxed), 1);
}

#[test]
fn dropping_a_finished_barrier_leaves_its_signals_next_user_alone() {
    let signal = FakeSignal::new(0);
    let (finished, _) = set(signal, &[0]);
    let (next, _) = set(signal, &[1]);
    drop(finished);
    assert!(!next.is_complete());
}

#[test]
fn each_step_is_logged() {
    static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    struct Keeper;
    impl log::Log for Keeper {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            if record.level() == log::Level::Trace {
                LINES.lock().unwrap().push(record.args().to_string());
            }
        }
        fn flush(&self) {}
    }
    log::set_logger(&Keeper).unwrap();
    log::set_max_level(log::LevelFilter::Trace);

    let signal = FakeSignal::new(0);
    let (barrier, _) = set(signal, &[1, 1]);
    barrier.blocking_packet(0);
    barrier.packet_completed(0);
    barrier.remove_queue(1);
    log::set_max_level(log::LevelFilter::Off);
    let (lines, prefix) = (
        LINES.lock().unwrap().clone(),
        format!("barrier {:#x}: ", signal.handle()),
    );
    let own = Vec::from_iter(lines.iter().filter(|line| line.starts_with(&prefix)));
    let steps = ["set", "its packet", "completed", "removed", "lifted"];
    assert_eq!(own.len(), steps.len(), "{own:?}");
    assert!(
        own.iter()
            .zip(steps)
            .all(|(line, step)| line.contains(step)),
        "{own:?}"
    );
}
