//! Runtimes that give a handler many packets at once, and their faults at the ring's end.

use shim_tests::{Scenario, Signal};

use crate::stand_in::{assert_kills_a_plain_tool, scenario};

/// The kernels that lead up to the batch.
const BEFORE: u64 = 8192 - 25;

fn wrapping_batch(release: &str, count: u64) -> Scenario {
    scenario(release, "wrapping_batch").arg(count)
}

fn assert_each_ran_once(scenario: Scenario, kernels: u64) {
    for markers in ["none", "kernel"] {
        let run = scenario.clone().env("HSATAP_MARKERS", markers).check();
        assert_eq!(run.report().kernels.timed, kernels);
    }
}

#[test]
fn the_fault_of_7_2_begins_above_256_packets() {
    let tool = crate::stand_in::built("libnamed-tool.so");
    let plain = wrapping_batch("7.2", 256).untraced();
    plain.env("HSA_TOOLS_LIB", tool).run();
    assert_kills_a_plain_tool(&wrapping_batch("7.2", 257), Signal::SEGV);
}

#[test]
fn large_batches_across_the_rings_end_survive_7_2() {
    for count in [255, 256, 257, 4096] {
        assert_each_ran_once(wrapping_batch("7.2", count), BEFORE + count);
    }
}

#[test]
fn a_batch_is_never_read_past_the_rings_end() {
    let scenario = wrapping_batch("first-batching", 50);
    assert_kills_a_plain_tool(&scenario, Signal::SEGV);
    assert_each_ran_once(scenario, BEFORE + 50);
}

#[test]
fn a_backlog_behind_a_blocked_gpu_survives_7_2() {
    let scenario = scenario("7.2", "wrapping_backlog");
    assert_kills_a_plain_tool(&scenario, Signal::SEGV);
    assert_each_ran_once(scenario, 20_000);
}

#[test]
fn batches_of_competing_threads_survive_7_2() {
    assert_each_ran_once(scenario("7.2", "competing_batches"), 20_000);
}

#[test]
fn batches_survive_7_2_while_nothing_is_timed() {
    for (name, value) in [("HSATAP_MODE", "light"), ("HSATAP_START", "paused")] {
        let (_, run) = scenario("7.2", "wrapping_backlog")
            .env(name, value)
            .run_both();
        assert_eq!(run.log().kernels().len(), 20_000);
    }
}

#[test]
fn large_batches_are_traced_before_and_after_7_2() {
    for release in ["5.7", "7.0", "newest"] {
        assert_each_ran_once(wrapping_batch(release, 4096), BEFORE + 4096);
    }
}

#[test]
fn the_written_half_of_a_batch_runs_without_the_other() {
    assert_each_ran_once(scenario("7.2", "batch_in_halves"), 999);
}
