//! Full rings, and slots that are published late.

use shim_tests::{Scenario, Stack, core_on_each_stack, on_each_stack};

on_each_stack!(
    a_flood_into_a_blocked_queue_is_all_timed,
    a_hip_flood_is_all_timed,
    a_thread_can_fill_the_ring_and_release_it_itself,
    markers_leave_the_rings_room_to_the_program,
    a_doorbell_past_an_unwritten_slot_runs_nothing_early,
);

core_on_each_stack!(a_flood_with_markers_is_all_timed);

fn assert_all_timed(scenario: Scenario, kernels: u64) {
    assert_eq!(scenario.check().report().kernels.timed, kernels);
}

fn with_markers(scenario: Scenario) -> Scenario {
    scenario.env("HSATAP_MARKERS", "kernel")
}

fn a_flood_into_a_blocked_queue_is_all_timed(stack: Stack) {
    assert_all_timed(Scenario::new(stack, "hsa", "flood"), 20_000);
}

fn a_flood_with_markers_is_all_timed(stack: Stack) {
    assert_all_timed(with_markers(Scenario::new(stack, "hsa", "flood")), 20_000);
}

fn a_hip_flood_is_all_timed(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "flood").arg(40_000);
    for scenario in [scenario.clone(), with_markers(scenario)] {
        assert_eq!(scenario.check().report().calls("empty"), 40_000);
    }
}

fn a_thread_can_fill_the_ring_and_release_it_itself(stack: Stack) {
    assert_all_timed(Scenario::new(stack, "hsa", "self_release"), 1000);
}

fn markers_leave_the_rings_room_to_the_program(stack: Stack) {
    assert_all_timed(
        with_markers(Scenario::new(stack, "hsa", "self_release")),
        1000,
    );
}

fn a_doorbell_past_an_unwritten_slot_runs_nothing_early(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "late_slot").check();
    assert_eq!(run.names(), ["store", "post"]);
}
