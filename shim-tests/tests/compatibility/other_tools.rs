//! Beside another profiler that also intercepts queues, whichever the runtime loads first.

use std::ffi::OsString;

use shim_tests::{Run, Scenario, Stack, core_on_each_stack, on_each_stack, shim_path};

use crate::stand_in::{assert_reported, assert_said_once, built, scenario};

core_on_each_stack!(
    a_tool_loaded_before_us_sees_every_kernel_too,
    a_tool_loaded_after_us_sees_every_kernel_too,
);
on_each_stack!(
    a_queue_without_a_ring_of_ours_runs_untraced,
    all_users_of_a_cooperative_queue_without_a_ring_get_the_real_one,
    a_handler_may_ring_its_own_queue,
    tracing_goes_on_when_a_tool_keeps_the_runtime_running,
    work_may_outlive_a_shut_down_that_is_not_the_runtimes,
);

const V1_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";

/// Both `LD_PRELOAD` and `HSA_TOOLS_LIB` take such a list.
fn shim_then(tool: &str) -> OsString {
    [shim_path().into_os_string(), built(tool).into()].join(" ".as_ref())
}

fn after_other_tool(scenario: Scenario) -> Scenario {
    scenario.env("HSA_TOOLS_LIB", built("libnamed-tool.so"))
}

fn before_other_tool(scenario: Scenario) -> Scenario {
    scenario.env("HSA_TOOLS_LIB", shim_then("libnamed-tool.so"))
}

fn in_both_orders(scenario: Scenario) -> [Scenario; 2] {
    [
        after_other_tool(scenario.clone()),
        before_other_tool(scenario),
    ]
}

#[track_caller]
fn assert_other_tool(run: &Run, words: &str) {
    let mut lines = run.output.stderr.lines();
    let has_said = lines.any(|line| line.starts_with("the other tool") && line.contains(words));
    assert!(has_said, "no {words:?} in {}", run.output);
}

#[track_caller]
fn assert_other_tool_saw(run: &Run, kernels: usize) {
    assert_other_tool(run, &format!("saw {kernels} kernels"));
}

#[track_caller]
fn assert_both_see_every_kernel(scenario: Scenario) -> Run {
    let run = scenario.run();
    run.assert_complete();
    assert_other_tool_saw(&run, run.order().len());
    assert_reported(&run, "Another tool");
    run
}

/// Each stays below its ring's size, markers included. The other tool's intercept queue does not
/// survive a full ring on ROCm 5, nor a large batch across the ring's end on 7.2.
fn assert_shared_with_and_without_markers(stack: Stack, in_order: fn(Scenario) -> Scenario) {
    for (program, name) in [("hsa", "stages"), ("hip", "flood")] {
        let shared = in_order(Scenario::new(stack, program, name).arg(300));
        assert_both_see_every_kernel(shared.clone());
        let marked = assert_both_see_every_kernel(shared.env("HSATAP_MARKERS", "kernel"));
        let queues = marked.read_trace().queues;
        let markers: u64 = queues.values().iter().map(|queue| queue.markers).sum();
        assert!(markers >= 300, "{markers} markers");
    }
}

fn a_tool_loaded_before_us_sees_every_kernel_too(stack: Stack) {
    assert_shared_with_and_without_markers(stack, after_other_tool);
}

fn a_tool_loaded_after_us_sees_every_kernel_too(stack: Stack) {
    assert_shared_with_and_without_markers(stack, before_other_tool);
}

/// The program makes an ordinary queue, then takes the cooperative one, and the other tool refuses
/// us the memory for one of the two. The program itself checks that its users share a ring.
#[track_caller]
fn assert_only_traced(stack: Stack, refused_queue: &str, names: &[&str]) {
    const NO_RING: &str = "no ring could be set up";
    let users = Scenario::new(stack, "hsa", "cooperative_users").software_gpu();
    let run = after_other_tool(users)
        .env("OTHER_TOOL_REFUSES", refused_queue)
        .run();
    assert_eq!(run.log().kernels().len(), 4);
    assert_eq!(run.names(), names);
    assert_said_once(&run, "");
    assert_said_once(&run, NO_RING);
    assert_reported(&run, NO_RING);
}

fn a_queue_without_a_ring_of_ours_runs_untraced(stack: Stack) {
    assert_only_traced(stack, "1", &["stage_b", "stage_c", "stage_d"]);
}

/// There would be memory for the second user's ring.
fn all_users_of_a_cooperative_queue_without_a_ring_get_the_real_one(stack: Stack) {
    assert_only_traced(stack, "2", &["stage_a"]);
}

fn a_handler_may_ring_its_own_queue(stack: Stack) {
    for stages in in_both_orders(Scenario::new(stack, "hsa", "stages").arg(300)) {
        let run = assert_both_see_every_kernel(stages.env("OTHER_TOOL_RINGS", "1"));
        assert_other_tool(&run, "rang 300 times");
    }
}

/// A tool that is loaded before us takes its reference where we cannot count it.
fn held_in_both_orders(stack: Stack, name: &str) -> [Scenario; 2] {
    in_both_orders(Scenario::new(stack, "hsa", name).env("OTHER_TOOL_HOLDS", "1"))
}

fn tracing_goes_on_when_a_tool_keeps_the_runtime_running(stack: Stack) {
    for sessions in held_in_both_orders(stack, "two_sessions") {
        let run = assert_both_see_every_kernel(sessions);
        assert_eq!(run.order().len(), 8);
        assert_other_tool(&run, "started 1 times");
    }
}

fn work_may_outlive_a_shut_down_that_is_not_the_runtimes(stack: Stack) {
    for scenario in held_in_both_orders(stack, "work_outlives_shut_down") {
        let run = scenario.run();
        assert_other_tool_saw(&run, 200);
        let mut names = run.names();
        names.retain(|name| name != "empty");
        assert_eq!(
            names,
            ["stage_a", "stage_b", "stage_c", "stage_d"].repeat(25)
        );
    }
}

#[test]
fn a_tool_found_by_its_priority_shares_a_flood_on_rocm_6_3() {
    let flood = Scenario::new(Stack::Rocm63, "hsa", "flood");
    assert_both_see_every_kernel(flood.env("LD_PRELOAD", shim_then("libpriority-tool.so")));
}

#[test]
fn a_tool_that_calls_through_the_live_table_does_not_double_our_records() {
    let stages = Scenario::new(Stack::System, "hsa", "stages");
    assert_both_see_every_kernel(stages.env("HSA_TOOLS_LIB", built("liblive-tool.so")));
}

fn beside_sdk(scenario: Scenario) -> Scenario {
    scenario.env("LD_PRELOAD", shim_then("libsdk-tool.so"))
}

#[test]
fn an_sdk_tool_that_registers_first_does_not_keep_us_out() {
    for release in ["6.2", "7.0", "newest"] {
        assert_both_see_every_kernel(beside_sdk(scenario(release, "stages")));
    }
}

#[test]
fn described_queues_are_shared_in_either_order() {
    let described = scenario("newest", "one_described_queue");
    assert_both_see_every_kernel(beside_sdk(described.clone()));
    assert_both_see_every_kernel(described.env("LD_PRELOAD", shim_then("libpriority-tool.so")));
}

#[test]
fn the_users_refusal_of_older_tools_stands_and_is_explained() {
    for refusal in ["0", "Off"] {
        let run = beside_sdk(scenario("7.0", "stages"))
            .env(V1_TOOLS, refusal)
            .run();
        assert_other_tool_saw(&run, 8);
        assert_said_once(&run, V1_TOOLS);
        assert_reported(&run, V1_TOOLS);
    }
}

#[test]
fn that_refusal_is_harmless_without_an_sdk_tool() {
    scenario("7.0", "stages").env(V1_TOOLS, "0").check();
}

/// Distributions build their runtimes without rocprofiler-register, so no SDK tool is activated.
#[test]
fn a_runtime_without_registration_is_traced_despite_an_sdk_tool_on_rocm_6_3() {
    let stages = Scenario::new(Stack::Rocm63, "hsa", "stages");
    let run = beside_sdk(stages).env(V1_TOOLS, "0").run();
    run.assert_complete();
    assert_eq!(run.output.stderr, "");
}

#[test]
fn a_trace_without_kernels_comes_with_a_reason() {
    let run = scenario("7.0", "stages").arg(0).run();
    let report = run.full_report();
    assert_eq!(report["kernels"]["submitted"], 0);
    assert!(report["empty_reason"].is_string(), "{report}");
}
