//! OpenCL programs, whose runtime is loaded privately and submits from worker threads.

use shim_tests::{Scenario, Stack, on_opencl_stacks};

on_opencl_stacks!(
    two_queues_take_turns,
    a_program_that_releases_nothing_leaves_a_complete_trace
);

fn two_queues_take_turns(stack: Stack) {
    let run = Scenario::new(stack, "opencl", "two_queues").check();
    assert_eq!(run.names(), ["produce", "consume"].repeat(5));
    let order = run.order();
    let queue_of = |name| {
        order
            .iter()
            .find(|row| row.name == name)
            .map(|row| row.queue)
    };
    assert_ne!(queue_of("produce"), queue_of("consume"));
}

fn a_program_that_releases_nothing_leaves_a_complete_trace(stack: Stack) {
    let run = Scenario::new(stack, "opencl", "no_release").check();
    assert_eq!(run.names(), ["pause"; 50]);
}
