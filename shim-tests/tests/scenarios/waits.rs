//! Threads that wait for several signals at once.

use shim_tests::{Scenario, Stack, on_each_stack, wait_until};

on_each_stack!(a_wait_for_any_is_shown_behind_the_work_that_would_end_it);

/// ROCr 5's event thread is in the same function all the while, and must not show.
fn a_wait_for_any_is_shown_behind_the_work_that_would_end_it(stack: Stack) {
    let job = Scenario::new(stack, "hsa", "wait_any")
        .software_gpu()
        .spawn();
    job.process.wait_for_text("planted");
    let expected = [(job.process.pid().into(), job.measurements("signal")[0])];
    job.wait_for_trace("the main thread alone is blocked", |trace| {
        let threads = trace.threads().map(|(_, thread)| thread);
        let blocked = threads.filter_map(|thread| Some((thread.tid, thread.wait?.signal)));
        blocked.eq(expected)
    });
    wait_until("explain puts it behind the kernel", || {
        let text = job.tool("explain", &["--stuck-after=100ms"]).stdout;
        let parts = text.split_once("Waiting behind it:");
        parts.is_some_and(|(cause, behind)| {
            cause.contains("wait_for") && behind.contains(", blocked for")
        })
    });
    job.kill();
}
