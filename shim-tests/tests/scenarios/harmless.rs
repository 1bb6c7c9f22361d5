//! Unusual habits of programs, which ranges and tags must not turn into failures.

use shim_tests::{Scenario, Stack, on_each_stack};

on_each_stack!(
    range_edges_leave_a_stored_write_index_alone,
    a_barrier_in_a_tags_old_slot_stays_the_programs,
    a_child_may_pause_whatever_its_parent_was_doing,
    roctx_calls_leave_errno_alone,
);

fn range_edges_leave_a_stored_write_index_alone(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "stores_its_index")
        .env("HSATAP_MARKERS", "ranges")
        .run();
    assert_eq!(run.names(), ["stage_a"; 3]);
    let report = run.full_report();
    assert_eq!(report["disturbance"]["markers_dropped"], 6);
}

fn a_barrier_in_a_tags_old_slot_stays_the_programs(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "reuses_a_tags_slot").run();
    assert_eq!(run.report().injected.markers, 1);
}

fn a_child_may_pause_whatever_its_parent_was_doing(stack: Stack) {
    Scenario::new(stack, "hsa", "forks_while_pausing").run();
}

fn roctx_calls_leave_errno_alone(stack: Stack) {
    Scenario::new(stack, "hsa", "keeps_errno").run();
}
