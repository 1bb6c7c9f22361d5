//! A child that is forked while the shim walks the loader's list must be able to load libraries.

use shim_tests::{Scenario, Stack, on_each_stack};

on_each_stack!(
    a_child_loads_libraries_during_roctx_calls,
    a_child_loads_libraries_during_first_calls,
    a_child_loads_libraries_while_stacks_are_taken,
    a_child_loads_libraries_while_queues_are_created,
);

fn forking(stack: Stack, activity: &str) -> Scenario {
    Scenario::new(stack, "slow_loader", activity)
}

/// The program forks at each walk, and fails if a child hangs.
#[track_caller]
fn assert_no_child_hangs(scenario: Scenario) {
    let run = scenario.run();
    let forks = run.measurements("forks")[0];
    assert!(forks > 0, "the shim made no walk, so nothing was tested");
}

fn a_child_loads_libraries_during_roctx_calls(stack: Stack) {
    assert_no_child_hangs(forking(stack, "roctx_calls"));
}

fn a_child_loads_libraries_during_first_calls(stack: Stack) {
    assert_no_child_hangs(forking(stack, "first_start"));
    assert_no_child_hangs(forking(stack, "first_call_of_a_thread"));
}

fn a_child_loads_libraries_while_stacks_are_taken(stack: Stack) {
    assert_no_child_hangs(forking(stack, "launches").env("HSATAP_STACKS", "1"));
}

fn a_child_loads_libraries_while_queues_are_created(stack: Stack) {
    assert_no_child_hangs(forking(stack, "new_queues"));
}
