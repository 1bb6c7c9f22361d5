//! Queues that a plain `hsa_queue_create` does not make. The program checks their settings itself.

use shim_tests::{Scenario, Stack, on_each_stack};

use crate::stand_in::{assert_reported, scenario};

on_each_stack!(the_cooperative_queue_is_traced_and_outlives_its_users);

#[test]
fn described_queues_are_traced_and_keep_priority_and_cu_mask() {
    for release in ["newest", "larger-table"] {
        let run = scenario(release, "described_queues").check();
        assert_eq!(run.names(), ["stage_a"; 3]);
    }
}

#[test]
fn a_partly_failing_batch_keeps_its_good_queues_and_its_status() {
    let run = scenario("newest", "partly_failing_batch").check();
    assert_eq!(run.names(), ["stage_a", "stage_b"]);
}

#[test]
fn a_copy_engines_queue_is_left_alone() {
    let (_, run) = scenario("newest", "copy_engine_queue").run_both();
    run.assert_complete();
}

/// The shared queue runs the first three, an ordinary one the last.
const SHARED_THEN_ORDINARY: [&str; 4] = ["stage_b", "stage_c", "stage_d", "stage_a"];

fn the_cooperative_queue_is_traced_and_outlives_its_users(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "cooperative_users").check();
    assert_eq!(run.names(), SHARED_THEN_ORDINARY);
}

#[test]
fn a_described_cooperative_queue_is_traced_and_outlives_its_users() {
    let run = scenario("newest", "described_cooperative_queue").check();
    assert_eq!(run.names(), SHARED_THEN_ORDINARY);
}

#[test]
fn counted_queues_work_and_are_named_as_untraced() {
    let (_, run) = scenario("newest", "counted_queue").run_both();
    assert_eq!(run.log().kernels().len(), 4);
    assert_eq!(run.names(), ["stage_a"]);
    assert_reported(&run, "counted");
}
