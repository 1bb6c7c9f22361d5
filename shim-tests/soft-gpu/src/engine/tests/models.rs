//! What sets the models of `SOFTGPU_PROCESSOR` apart.

use super::*;
use crate::engine::cursor::LAG_SLICES;

const MODELS: [&str; 5] = ["sampling", "bounded", "polling", "eager", "lagging"];

impl Bench {
    /// Makes the slots of `indices` valid, and tells nobody.
    fn fill(&self, indices: impl IntoIterator<Item = u64>) {
        for index in indices {
            self.write(index, &[BARRIER_AND]);
        }
    }

    fn announce(&self, write_index: u64, doorbell: u64) {
        self.store(self.ring.write_pointer, write_index);
        self.ring.doorbell.store(doorbell, Relaxed);
    }

    fn read_index(&self) -> u64 {
        self.load(self.ring.read_pointer)
    }
}

/// How many of three valid packets each of `MODELS` runs.
fn packets_run(write_index: u64, doorbell: u64) -> [usize; 5] {
    MODELS.map(|model| {
        let mut bench = Bench::with_processor(model);
        bench.fill(0..3);
        bench.announce(write_index, doorbell);
        bench.round();
        bench.round().len()
    })
}

#[test]
fn every_model_runs_what_is_properly_submitted() {
    assert_eq!(packets_run(3, 2), [3; 5]);
}

#[test]
fn a_low_doorbell_holds_back_only_the_bounded_model() {
    assert_eq!(packets_run(3, 0), [3, 1, 3, 3, 3]);
}

#[test]
fn a_high_doorbell_lets_the_bounded_model_pass_the_write_index() {
    assert_eq!(packets_run(1, 1), [1, 2, 1, 3, 1]);
}

#[test]
fn the_polling_and_eager_models_need_no_doorbell() {
    assert_eq!(packets_run(2, SILENT), [0, 0, 2, 3, 0]);
}

#[test]
fn only_the_eager_model_needs_no_write_index() {
    assert_eq!(packets_run(0, SILENT), [0, 0, 0, 3, 0]);
}

#[test]
fn every_model_waits_at_an_invalid_header() {
    for model in MODELS {
        let mut bench = Bench::with_processor(model);
        bench.fill([0, 2]);
        bench.announce(3, 2);
        assert_eq!(bench.round(), [0], "{model}");
        bench.fill([1]);
        assert_eq!(bench.round(), [0, 1, 2], "{model}");
    }
}

#[test]
fn the_bounded_model_keeps_the_highest_value() {
    let mut bench = Bench::with_processor("bounded");
    bench.fill([1]);
    bench.announce(2, 1);
    assert!(bench.round().is_empty());
    bench.fill([0]);
    bench.announce(2, 0);
    assert_eq!(bench.round(), [0, 1]);
}

#[test]
fn the_bounded_model_allows_for_values_that_other_threads_overwrote() {
    let mut bench = Bench::with_processor("bounded");
    bench.device.program_has_threads.store(true, Relaxed);
    bench.fill([0, 1]);
    bench.announce(2, 1);
    bench.announce(2, 0);
    assert_eq!(bench.round(), [0, 1]);
}

#[test]
fn only_the_lagging_model_completes_a_packet_ahead_of_the_read_index() {
    let read_indices = MODELS.map(|model| {
        let mut bench = Bench::with_processor(model);
        bench.dispatch(0, EMPTY);
        assert_eq!(bench.round(), [0]);
        bench.read_index()
    });
    assert_eq!(read_indices, [1, 1, 1, 1, 0]);
}

#[test]
fn the_lagging_model_catches_up_when_idle_or_blocked() {
    for dependency in [0, signal(5)] {
        let mut bench = Bench::with_processor("lagging");
        bench.submit(&[BARRIER_AND, dependency]);
        for _ in 0..=LAG_SLICES {
            bench.round();
            assert_eq!(bench.read_index(), 0);
        }
        bench.round();
        assert_eq!(bench.read_index(), 1);
    }
}

#[test]
fn the_lagging_model_catches_up_when_it_is_paused_or_reports_an_error() {
    let mut bench = Bench::with_processor("lagging");
    bench.dispatch(0, EMPTY);
    bench.round();
    bench.machine.pause_queue(0, true);
    bench.round();
    assert_eq!(bench.read_index(), 1);

    bench.machine.pause_queue(0, false);
    bench.dispatch(0, EMPTY);
    bench.submit(&[9]);
    bench.round();
    assert_eq!(bench.read_index(), 2);
}
