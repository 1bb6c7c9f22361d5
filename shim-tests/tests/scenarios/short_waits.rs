//! How long `explain` says that a thread has been blocked, when it waits in slices.

use std::time::Duration;

use serde_json::Value;
use shim_tests::{Running, Scenario, Stack, on_each_stack, tool, wait_until};

on_each_stack!(
    a_hip_thread_is_blocked_for_the_whole_hang,
    repeated_short_waits_count_as_one,
    time_spent_polling_does_not_count,
    a_wait_for_earlier_work_does_not_count,
);

/// The runtime's functions for one signal and for several, as the programs call them.
const FUNCTIONS: [&str; 2] = ["one", "several"];

/// The ages in an explanation that has a thread behind a kernel.
struct Hang {
    now_ns: u64,
    kernel_age_ns: u64,
    thread_age_ns: u64,
}

impl Hang {
    fn of(job: &Running) -> Option<Self> {
        let output = job.tool("explain", &["--stuck-after=50ms", "--json"]);
        let told: Value = tool::parse(&output.stdout);
        let nodes = told["graph"]["nodes"].as_array()?;
        let age_ns = |kind| nodes.iter().find(|node| node["kind"] == kind)?["age_ns"].as_u64();
        Some(Self {
            now_ns: told["processes"][0]["now_ns"].as_u64()?,
            kernel_age_ns: age_ns("kernel")?,
            thread_age_ns: age_ns("thread")?,
        })
    }
}

fn plant(scenario: Scenario) -> Running {
    let job = scenario.software_gpu().spawn();
    job.process.wait_for_text("planted");
    job
}

/// On a busy machine a thread may lose the processor between its first slices, and start anew.
/// That stays a fixed loss while the hang grows.
fn assert_blocked_all_along(scenario: Scenario) {
    let job = plant(scenario);
    job.let_time_pass(Duration::from_millis(300));
    wait_until("the thread has been blocked as long as the kernel", || {
        Hang::of(&job).is_some_and(|hang| hang.thread_age_ns >= hang.kernel_age_ns / 10 * 9)
    });
    job.kill();
}

/// Requires that the wait is dated no earlier than the program began its last run of slices.
fn assert_only_the_last_wait_counts(scenario: Scenario) {
    const CLOCK_SLACK_NS: u64 = 1_000_000;
    let job = plant(scenario);
    job.let_time_pass(Duration::from_millis(100));
    let mut hang = None;
    wait_until("the thread is behind the kernel", || {
        hang = Hang::of(&job);
        hang.is_some()
    });
    let (hang, began_ns) = (hang.expect("a hang"), job.measurements("began_ns")[0]);
    let early_ns = began_ns.saturating_sub(hang.now_ns - hang.thread_age_ns);
    assert!(early_ns < CLOCK_SLACK_NS, "dated {early_ns} ns early");
    job.kill();
}

fn a_hip_thread_is_blocked_for_the_whole_hang(stack: Stack) {
    assert_blocked_all_along(Scenario::new(stack, "hip", "stuck_kernel"));
}

fn repeated_short_waits_count_as_one(stack: Stack) {
    for function in FUNCTIONS {
        assert_blocked_all_along(Scenario::new(stack, "hsa", "waits_in_slices").arg(function));
    }
}

fn time_spent_polling_does_not_count(stack: Stack) {
    for function in FUNCTIONS {
        assert_only_the_last_wait_counts(Scenario::new(stack, "hsa", "polls_first").arg(function));
    }
}

fn a_wait_for_earlier_work_does_not_count(stack: Stack) {
    for function in FUNCTIONS {
        assert_only_the_last_wait_counts(Scenario::new(stack, "hsa", "waits_anew").arg(function));
    }
}
