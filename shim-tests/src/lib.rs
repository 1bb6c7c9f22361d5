//! The harness of the scenario tests, which `docs/testing.md` introduces.
//!
//! A [`Scenario`] is a test program on a [`Stack`]. Running it gives a [`Run`], which holds the
//! program's output, the trace, and the software GPU's [`Log`] to compare the trace with.
//! Everything here panics on failure, with what the program printed.

#![forbid(unsafe_code)]

mod built;
mod compare;
pub mod log;
mod on_stacks;
mod process;
mod run;
mod scenario;
mod stack;
pub mod tool;

pub use built::{in_checkout, planted_shim_path, prepared, shim_path, tool_path};
pub use compare::assert_close;
pub use log::Log;
pub use process::{Output, Process, wait_until};
pub use run::{Folder, Run, Running};
pub use rustix::process::Signal;
pub use scenario::{PROCESSORS, Scenario};
pub use stack::Stack;

/// The values of `HSATAP_WRITER` that leave it no choice.
pub const WRITERS: [&str; 2] = ["mapped", "buffered"];

/// Chooses a repeat count: `full` when `SCENARIOS_FULL=1`, else `quick`.
pub fn scaled(quick: u64, full: u64) -> u64 {
    match std::env::var("SCENARIOS_FULL").as_deref() {
        Ok("1") => full,
        _ => quick,
    }
}

/// The packets of all a trace's queues, queue by queue, in submission order.
pub fn all_packets(trace: &hsatap_trace::Trace) -> Vec<hsatap_trace::Packet> {
    trace
        .queues
        .iter()
        .flat_map(|(id, _)| trace.packets(id))
        .collect()
}
