//! Serialising, shuffling, tags, ranges, and choosing what is recorded.

mod choosing;
mod interface;
mod ranges;
mod runtime_settings;
mod serialising;
mod shuffling;
mod stored_index;
mod switching;
mod tags;

use serde_json::Value;
use shim_tests::log::Packet;
use shim_tests::{Folder, Run, Running, Scenario, scaled};
use std::time::Duration;

/// Gives a scenario whose count is scaled the time for its full count on a busy machine.
fn lengthy(scenario: Scenario) -> Scenario {
    scenario.time_limit(Duration::from_secs(scaled(120, 1200)))
}

#[track_caller]
fn rows(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().expect("a number")
}

fn is_called(kernel: &Packet, name: &str) -> bool {
    kernel.name.as_ref().is_some_and(|own| own.contains(name))
}

/// The first kernel of this name that the GPU ran.
#[track_caller]
fn ran(run: &Folder, name: &str) -> Packet {
    let mut packets = run.log().packets.into_iter();
    packets.find(|kernel| is_called(kernel, name)).expect(name)
}

#[track_caller]
fn ctl(job: &Running, words: &[&str]) {
    job.tool("ctl", words).assert_success();
}

#[track_caller]
fn succeeded(job: Running) -> Run {
    let run = job.wait();
    run.output.assert_success();
    run
}
