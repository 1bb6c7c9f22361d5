//! Many packets behind one doorbell, as graph replays submit them.

use shim_tests::{Run, Scenario, Stack, on_each_stack};

on_each_stack!(
    large_batches_cross_the_rings_end,
    a_backlog_behind_a_blocked_gpu_crosses_the_rings_end,
    a_backlog_moves_while_nothing_is_timed,
    batches_of_competing_threads_each_run_once,
    the_written_half_of_a_batch_runs_without_the_other,
    a_batch_that_is_rung_with_its_first_index_runs_to_its_end,
    a_reservation_may_be_larger_than_the_ring,
);

/// Checks it without markers and with them, and returns the second run.
#[track_caller]
fn assert_each_ran_once(scenario: Scenario, kernels: u64) -> Run {
    let untraced = scenario.clone().untraced().run();
    let [_, marked] = ["none", "kernel"].map(|markers| {
        let traced = scenario.clone().env("HSATAP_MARKERS", markers);
        let run = traced.check_against(&untraced);
        assert_eq!(run.report().kernels.timed, kernels);
        run
    });
    marked
}

/// ROCr 7.2's intercept queue corrupts the heap from 257 packets on.
fn large_batches_cross_the_rings_end(stack: Stack) {
    const BEFORE: u64 = 8192 - 25;
    for count in [257, 4096] {
        let batch = Scenario::new(stack, "hsa", "wrapping_batch").arg(count);
        assert_each_ran_once(batch, BEFORE + count);
    }
}

fn a_backlog_behind_a_blocked_gpu_crosses_the_rings_end(stack: Stack) {
    assert_each_ran_once(Scenario::new(stack, "hsa", "wrapping_backlog"), 20_000);
}

fn a_backlog_moves_while_nothing_is_timed(stack: Stack) {
    let backlog = Scenario::new(stack, "hsa", "wrapping_backlog").software_gpu();
    for (name, value) in [("HSATAP_MODE", "light"), ("HSATAP_START", "paused")] {
        let run = backlog.clone().env(name, value).run();
        assert_eq!(run.log().kernels().len(), 20_000);
    }
}

fn batches_of_competing_threads_each_run_once(stack: Stack) {
    assert_each_ran_once(Scenario::new(stack, "hsa", "competing_batches"), 20_000);
}

fn the_written_half_of_a_batch_runs_without_the_other(stack: Stack) {
    assert_each_ran_once(Scenario::new(stack, "hsa", "batch_in_halves"), 999);
}

fn a_batch_that_is_rung_with_its_first_index_runs_to_its_end(stack: Stack) {
    let batches = Scenario::new(stack, "hsa", "batches_rung_with_first_index");
    assert_each_ran_once(batches, 3000);
}

fn a_reservation_may_be_larger_than_the_ring(stack: Stack) {
    let batch = Scenario::new(stack, "hsa", "batch_larger_than_the_ring");
    let pieces = [["stage_a"; 250], ["stage_b"; 250]].concat();
    assert_eq!(assert_each_ran_once(batch, 3500).names(), pieces.repeat(7));
}
