//! The cross-queue barrier and the gates, under every interleaving of a few threads.
#![cfg(loom)]

mod common;

use common::FakeSignal;
use hsatap_protocol::Signal;
use hsatap_protocol::barrier::CrossQueueBarrier;
use hsatap_protocol::gates::{Gates, Request};
use loom::sync::atomic::AtomicU32;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::{Arc, Mutex};
use loom::thread;

/// A barrier that awaits one packet on each of `queues` queues, and how often its callback has run.
fn barrier(queues: u32) -> (Arc<CrossQueueBarrier<FakeSignal>>, Arc<AtomicU32>) {
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let on_complete = move || _ = counter.fetch_add(1, Relaxed);
    let barrier = CrossQueueBarrier::set(
        FakeSignal::new(0),
        (0..queues).map(|queue| (queue, 1)),
        on_complete,
    );
    (Arc::new(barrier), calls)
}

fn spawn_with<T: 'static, R: 'static>(
    shared: &Arc<T>,
    action: impl FnOnce(&T) -> R + 'static,
) -> thread::JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || action(&shared))
}

#[test]
fn a_completion_and_a_removal_lift_the_barrier_once() {
    loom::model(|| {
        let (barrier, calls) = barrier(2);
        let completion = spawn_with(&barrier, |barrier| barrier.packet_completed(0));
        let removal = spawn_with(&barrier, |barrier| barrier.remove_queue(1));
        if barrier.is_complete() {
            assert_eq!(
                calls.load(Relaxed),
                1,
                "the callback comes before the signal"
            );
        }
        assert!(completion.join().unwrap());
        removal.join().unwrap();
        assert!(barrier.is_complete());
        drop(barrier);
        assert_eq!(calls.load(Relaxed), 1);
    });
}

#[test]
fn a_timeout_may_race_with_the_last_completion() {
    loom::model(|| {
        let (barrier, calls) = barrier(1);
        let completion = spawn_with(&barrier, |barrier| barrier.packet_completed(0));
        barrier.lift();
        assert!(barrier.is_complete());
        completion.join().unwrap();
        assert_eq!(calls.load(Relaxed), 1);
    });
}

#[test]
fn a_queue_gets_one_packet_at_most_and_none_after_the_callback() {
    loom::model(|| {
        let (barrier, calls) = barrier(1);
        let completion = spawn_with(&barrier, |barrier| barrier.packet_completed(0));
        let rival = spawn_with(&barrier, |barrier| barrier.blocking_packet(1).is_some());
        let has_lifted = calls.load(Relaxed) == 1;
        let got_packet = barrier.blocking_packet(1).is_some();
        let rival_got_packet = rival.join().unwrap();
        assert!(!(got_packet && (has_lifted || rival_got_packet)));
        completion.join().unwrap();
    });
}

/// A kernel's gate and its completion signal.
type Signals = [&'static FakeSignal; 2];

struct Gpu {
    gates: Mutex<Gates<Signals>>,
    /// Raised without any ordering of its own, so only the gates keep an increase from being lost.
    result: AtomicU32,
}

impl Gpu {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            gates: Mutex::new(Gates::new(10)),
            result: AtomicU32::new(0),
        })
    }

    /// The collector's step. Says whether the gates timed out.
    fn poll(&self, now: u64) -> bool {
        let mut gates = self.gates.lock().unwrap();
        gates.finish(|[_, end]| end.value() == 0);
        gates.admit(now, |[gate, _]| gate.set_value(0)).is_some()
    }

    fn arrive(&self, kernel: u32, alone: bool) -> Signals {
        let token = [FakeSignal::new(1), FakeSignal::new(1)];
        self.gates.lock().unwrap().arrive(
            Request {
                kernel,
                alone,
                token,
            },
            0,
        );
        self.poll(0);
        token
    }

    fn run(&self, [gate, end]: Signals) {
        while gate.value() != 0 {
            thread::yield_now();
        }
        self.result.store(self.result.load(Relaxed) + 1, Relaxed);
        end.complete(1, 2);
        self.poll(0);
    }
}

#[test]
fn a_serialised_kernel_runs_alone_and_no_gate_stays_shut() {
    for other_is_alone in [false, true] {
        loom::model(move || {
            let gpu = Gpu::new();
            let other = spawn_with(&gpu, move |gpu| gpu.run(gpu.arrive(1, other_is_alone)));
            gpu.run(gpu.arrive(2, true));
            other.join().unwrap();
            assert_eq!(gpu.result.load(Relaxed), 2);
            assert!(gpu.gates.lock().unwrap().is_empty());
        });
    }
}

#[test]
fn a_cancelled_kernel_makes_way() {
    loom::model(|| {
        let gpu = Gpu::new();
        let destroyer = spawn_with(&gpu, |gpu| {
            let [doomed, _] = gpu.arrive(1, true);
            gpu.gates
                .lock()
                .unwrap()
                .cancel(|[gate, _]| std::ptr::eq(*gate, doomed), |_| ());
            gpu.poll(0);
        });
        gpu.run(gpu.arrive(2, true));
        destroyer.join().unwrap();
        assert!(gpu.gates.lock().unwrap().is_empty());
    });
}

#[test]
fn the_gates_open_once_whenever_the_needed_kernel_arrives() {
    loom::model(|| {
        let gpu = Gpu::new();
        gpu.arrive(1, true);
        let poster = spawn_with(&gpu, |gpu| (gpu.arrive(2, true), gpu.poll(10)));
        let opened_here = gpu.poll(10);
        let ([gate, _], opened_there) = poster.join().unwrap();
        assert!(opened_here != opened_there && gate.value() == 0);
    });
}
