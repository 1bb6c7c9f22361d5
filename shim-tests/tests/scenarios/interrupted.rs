//! `exit` from a signal handler, just after each lock that the shim takes and at seeded ones of its
//! instructions. An exit handler then destroys the queue and shuts the runtime down.

use std::time::Duration;

use shim_tests::{Scenario, Stack, on_stacks, scaled};

on_stacks!([rocm_7_2], all adds [system, rocm_6_1, rocm_6_3, rocm_6_4]:
    while_submitting,
    while_submitting_with_markers_and_gates,
    while_launching_new_shapes,
    while_pushing_ranges,
    while_creating_signals,
    while_copying,
);

fn interrupted(stack: Stack, activity: &str) -> Scenario {
    Scenario::new(stack, "hsa", "exits_in_a_handler")
        .arg(activity)
        .without_log()
        .time_limit(Duration::from_secs(60))
}

/// Returns how many moments of this kind one round of the activity has.
fn assert_exits(scenario: &Scenario, kind: &str, number: u64) -> u64 {
    let run = scenario.clone().arg(kind).arg(number).run_to_any_end();
    let output = &run.output;
    assert_eq!(output.status.code(), Some(7), "{output}");
    assert_eq!(output.stdout, "shut down\n", "{output}");
    assert!(!output.stderr.contains("hsatap"), "{output}");
    let trace = run.read_trace();
    assert_eq!(trace.process.state.as_str(), "exited", "{output}");
    assert_eq!(trace.damage, [], "{output}");
    run.measurements("steps")[0]
}

fn assert_always_exits(scenario: Scenario) {
    let locks = assert_exits(&scenario, "lock", 0);
    for lock in 1..locks {
        assert_exits(&scenario, "lock", lock);
    }
    for seed in 1..=scaled(1, 50) {
        assert_exits(&scenario, "seed", seed);
    }
}

fn while_submitting(stack: Stack) {
    assert_always_exits(interrupted(stack, "submit"));
}

fn while_submitting_with_markers_and_gates(stack: Stack) {
    let scenario = interrupted(stack, "submit").serialised("all");
    assert_always_exits(scenario.env("HSATAP_MARKERS", "kernel"));
}

fn while_launching_new_shapes(stack: Stack) {
    assert_always_exits(interrupted(stack, "shapes"));
}

fn while_pushing_ranges(stack: Stack) {
    assert_always_exits(interrupted(stack, "ranges").env("HSATAP_MARKERS", "ranges"));
}

fn while_creating_signals(stack: Stack) {
    assert_always_exits(interrupted(stack, "signals"));
}

fn while_copying(stack: Stack) {
    assert_always_exits(interrupted(stack, "copies"));
}
