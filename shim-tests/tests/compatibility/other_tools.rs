//! Beside another profiler that also intercepts queues, whichever the runtime loads first.

use std::ffi::OsString;

use shim_tests::{Run, Scenario, Stack, on_each_stack, shim_path};

use crate::stand_in::{assert_reported, assert_said_once, built, raw_scenario, scenario};

on_each_stack!(
    a_tool_loaded_before_us_sees_every_kernel_too,
    a_tool_loaded_after_us_sees_every_kernel_too,
);

const V1_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";

/// Both `LD_PRELOAD` and `HSA_TOOLS_LIB` take such a list.
fn shim_then(tool: &str) -> OsString {
    [shim_path().into_os_string(), built(tool).into()].join(" ".as_ref())
}

#[track_caller]
fn assert_other_tool_saw(run: &Run, kernels: usize) {
    let line = format!("the other tool saw {kernels} kernels");
    assert!(run.output.stderr.contains(&line), "{}", run.output);
}

#[track_caller]
fn assert_both_see_every_kernel(scenario: Scenario) {
    let run = scenario.run();
    run.assert_complete();
    assert_other_tool_saw(&run, run.order().len());
    assert_reported(&run, "Another tool");
}

/// Each stays below the 4,096 slots of the smallest ring, which the other tool might overflow.
fn raw_and_hip(stack: Stack) -> [Scenario; 2] {
    [
        Scenario::new(stack, "hsa", "stages").arg(500),
        Scenario::new(stack, "hip", "flood").arg(500),
    ]
}

fn a_tool_loaded_before_us_sees_every_kernel_too(stack: Stack) {
    for scenario in raw_and_hip(stack) {
        assert_both_see_every_kernel(scenario.env("HSA_TOOLS_LIB", built("libnamed-tool.so")));
    }
}

fn a_tool_loaded_after_us_sees_every_kernel_too(stack: Stack) {
    for scenario in raw_and_hip(stack) {
        assert_both_see_every_kernel(scenario.env("HSA_TOOLS_LIB", shim_then("libnamed-tool.so")));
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
    for release in ["6.1", "7.0", "7.2", "newest"] {
        assert_both_see_every_kernel(beside_sdk(raw_scenario(release, "stages")));
    }
}

#[test]
fn described_queues_are_shared_in_either_order() {
    let described = scenario("newest", "one_described_queue");
    assert_both_see_every_kernel(beside_sdk(described.clone()));
    assert_both_see_every_kernel(described.env("LD_PRELOAD", shim_then("libpriority-tool.so")));
}

#[test]
fn a_shared_queue_is_kept_from_the_fault_of_7_2() {
    for tool in ["libsdk-tool.so", "libpriority-tool.so"] {
        let batch = scenario("7.2", "wrapping_batch").arg(4096);
        assert_both_see_every_kernel(batch.env("LD_PRELOAD", shim_then(tool)));
    }
}

#[test]
fn the_users_refusal_of_older_tools_stands_and_is_explained() {
    for refusal in ["0", "Off"] {
        let run = beside_sdk(raw_scenario("7.0", "stages"))
            .env(V1_TOOLS, refusal)
            .run();
        assert_other_tool_saw(&run, 8);
        assert_said_once(&run, V1_TOOLS);
        assert_reported(&run, V1_TOOLS);
    }
}

#[test]
fn that_refusal_is_harmless_without_an_sdk_tool() {
    raw_scenario("7.0", "stages").env(V1_TOOLS, "0").check();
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
    let run = raw_scenario("7.0", "stages").arg(0).run();
    let report = run.full_report();
    assert_eq!(report["kernels"]["submitted"], 0);
    assert!(report["empty_reason"].is_string(), "{report}");
}
