//! Steering a program that counts its queue's slots for itself, and stores the write index.

use super::rows;
use shim_tests::{Run, Scenario, Stack, on_each_stack};

on_each_stack!(
    markers_go_where_they_belong,
    tags_go_before_a_packet_that_is_only_written,
    its_kernels_can_be_serialised,
    its_kernels_can_be_delayed,
);

/// More than its ring holds.
const ROUNDS: usize = 80;

fn storing(stack: Stack) -> Scenario {
    Scenario::new(stack, "hsa", "stores_its_index")
        .arg(ROUNDS)
        .software_gpu()
}

#[track_caller]
fn run_whole(scenario: Scenario) -> Run {
    let run = scenario.run();
    run.assert_complete();
    assert_eq!(run.names(), ["stage_a"; ROUNDS]);
    assert_eq!(run.full_report()["disturbance"]["markers_dropped"], 0);
    run
}

fn markers_go_where_they_belong(stack: Stack) {
    for (markers, round) in [("ranges", "BkB"), ("kernel", "kB")] {
        let run = run_whole(storing(stack).env("HSATAP_MARKERS", markers));
        assert_eq!(run.log().layout(), round.repeat(ROUNDS) + "B");
    }
}

fn tags_go_before_a_packet_that_is_only_written(stack: Stack) {
    let run = run_whole(storing(stack).arg(1));
    assert_eq!(run.log().layout(), "Bk".repeat(ROUNDS) + "B");
    assert_eq!(rows(&run.full_report()["tags"]).len(), ROUNDS);
}

fn its_kernels_can_be_serialised(stack: Stack) {
    let run = run_whole(storing(stack).serialised("all"));
    assert_eq!(run.full_report()["disturbance"]["serialized"], ROUNDS);
}

fn its_kernels_can_be_delayed(stack: Stack) {
    let run = run_whole(storing(stack).env("HSATAP_SHUFFLE", "7"));
    assert!(super::shuffling::delays(&run).len() > 5);
}
