//! What `explain` says in HIP's terms.

use std::time::Duration;

use shim_tests::{Scenario, Stack};

use super::on_hip_stacks;

on_hip_stacks!(
    a_stuck_node_is_named_by_its_place,
    a_kernel_behind_its_waiter_points_to_the_shared_queue,
    a_write_behind_its_wait_is_a_deadlock,
    one_streams_own_backlog_is_not_blamed_on_the_queue,
);

/// Requires all `parts` of the explanation, live and after SIGKILL, and returns that.
#[track_caller]
fn explained(scenario: Scenario, parts: &[&str]) -> String {
    let running = scenario.software_gpu().spawn();
    running.process.wait_for_text("planted");
    running.wait_for_trace("a thread waits", |trace| !trace.open_calls.is_empty());
    running.let_time_pass(Duration::from_millis(700));
    let live = running.tool("explain", &["--stuck-after=300ms"]);
    let dead = running.kill().tool("explain", &["--stuck-after=300ms"]);
    for told in [&live, &dead] {
        assert!(
            parts.iter().all(|part| told.stdout.contains(part)),
            "{parts:?}: {told}"
        );
    }
    dead.stdout
}

fn a_stuck_node_is_named_by_its_place(stack: Stack) {
    let parts = [
        "Kernel wait_for has been running",
        "(stream 1), as the 27th wait_for of launch 4 of graph 1 (node 54).",
        "in hipGraphLaunch on stream 1",
        "in hipStreamSynchronize on stream 1",
    ];
    explained(Scenario::new(stack, "hip", "stuck_node"), &parts);
}

fn on_one_queue(stack: Stack, kind: &str) -> Scenario {
    Scenario::new(stack, "hip", "shared_queue")
        .arg(kind)
        .env("GPU_MAX_HW_QUEUES", "1")
}

fn a_kernel_behind_its_waiter_points_to_the_shared_queue(stack: Stack) {
    let parts = [
        "from another stream on the same hardware queue: post of stream 2",
        "GPU_MAX_HW_QUEUES (now 1)",
    ];
    explained(on_one_queue(stack, "kernels"), &parts);
}

/// The wait is a kernel, or with that variable a barrier.
fn a_write_behind_its_wait_is_a_deadlock(stack: Stack) {
    let parts = [
        "Deadlock: hipStreamWaitValue64 on stream 1",
        "hipStreamWriteValue64 on stream 2 that writes its value is queued behind it",
        "GPU_MAX_HW_QUEUES",
    ];
    for by_processor in ["0", "1"] {
        explained(
            on_one_queue(stack, "values").env("GPU_STREAMOPS_CP_WAIT", by_processor),
            &parts,
        );
    }
}

fn one_streams_own_backlog_is_not_blamed_on_the_queue(stack: Stack) {
    let text = explained(
        Scenario::new(stack, "hip", "stuck_kernel"),
        &["in hipStreamSynchronize on stream 2"],
    );
    assert!(!text.contains("GPU_MAX_HW_QUEUES"), "{text}");
}
