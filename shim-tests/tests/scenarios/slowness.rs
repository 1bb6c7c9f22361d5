//! `report` finds what a program planted.

use serde_json::Value;
use shim_tests::{Scenario, Stack, on_each_stack};

on_each_stack!(
    a_late_host_is_the_cause_of_its_gap,
    a_host_signal_is_the_cause_of_its_gap,
    a_copy_is_the_cause_of_its_gap,
    another_queue_is_the_cause_of_its_gap,
    a_planted_critical_path_is_found,
);

/// `GAP_MS` of the program.
const PLANTED_GAP_NS: u64 = 1_500_000_000;

/// Requires that the causes add up, and that `cause` leads with 95% or more of the planted gap.
/// Returns its row. A busy machine adds gaps of its own, so the share of all idle time can be lower.
#[track_caller]
fn main_cause(scenario: Scenario, cause: &str) -> Value {
    let run = scenario.run();
    let report = run.full_report();
    let gaps = report["gaps"].as_array().unwrap();
    let ns = |row: &Value| row["total_ns"].as_u64().unwrap();
    let idle_ns: u64 = gaps.iter().map(ns).sum();
    assert_eq!(report["idle_ns"], idle_ns);
    assert_eq!(gaps[0]["cause"], cause, "{gaps:?}");
    assert!(ns(&gaps[0]) * 100 >= PLANTED_GAP_NS * 95, "{gaps:?}");
    gaps[0].clone()
}

fn a_late_host_is_the_cause_of_its_gap(stack: Stack) {
    main_cause(
        Scenario::new(stack, "hsa", "gap_for_late_host"),
        "host-late",
    );
}

fn a_host_signal_is_the_cause_of_its_gap(stack: Stack) {
    main_cause(
        Scenario::new(stack, "hsa", "gap_for_host_signal"),
        "host-signal",
    );
}

fn a_copy_is_the_cause_of_its_gap(stack: Stack) {
    main_cause(Scenario::new(stack, "hsa", "gap_for_copy"), "copy");
}

fn another_queue_is_the_cause_of_its_gap(stack: Stack) {
    let row = main_cause(
        Scenario::new(stack, "hsa", "gap_for_other_queue").gpus(2),
        "other-queue",
    );
    assert_eq!(row["waited_for"]["gpu"], 1);
}

fn a_planted_critical_path_is_found(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "chain_across_queues").run();
    let report = run.full_report();
    let chain = serde_json::json!(["stage_a", "stage_b", "post", "stage_c"]);
    assert_eq!(report["critical_path"]["ending"], chain);
}
