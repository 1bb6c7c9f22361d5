//! `hsa_amd_signal_wait_all`, which came with ROCm 6.4.

use hsatap_trace::Trace;
use shim_tests::{Scenario, Stack, on_stacks};

on_stacks!([rocm_7_2], all adds [rocm_6_4]: a_wait_for_all_shows_a_signal_that_is_still_unmet);

fn awaited(trace: &Trace) -> Vec<u64> {
    Vec::from_iter(trace.waits.iter().map(|(_, wait)| wait.signal))
}

fn a_wait_for_all_shows_a_signal_that_is_still_unmet(stack: Stack) {
    // The fourth is null, on which 6.4 aborts.
    let signals = if stack == Stack::Rocm64 { 3 } else { 4 };
    let job = Scenario::new(stack, "hsa", "wait_all").arg(signals).spawn();
    job.process.wait_for_text("planted");
    for (signal, cue) in job.measurements("signal").iter().zip(["first", "second"]) {
        job.wait_for_trace(cue, |trace| awaited(trace) == [*signal]);
        job.cue(cue);
    }
    let run = job.wait();
    run.output.assert_success();
    assert_eq!(awaited(&run.read_trace()), [0; 0]);
}
