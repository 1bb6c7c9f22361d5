//! The times that a program measures itself are the same with the shim as without.

use shim_tests::{Run, Scenario, Stack, assert_close, on_each_stack, on_opencl_stacks};

on_each_stack!(hsa_signals_keep_their_stamps, hip_events_keep_their_times);

on_opencl_stacks!(opencl_profiling_keeps_its_times);

/// The runtimes translate ticks along a line through two samples, which may lie close together.
const SLACK_NS: u64 = 20_000;

/// The untraced run shows that the check is fair.
fn check_both(scenario: Scenario, check: impl Fn(&Run)) {
    let (untraced, traced) = scenario.software_gpu().run_both();
    check(&untraced);
    check(&traced);
    traced.assert_complete();
}

fn hsa_signals_keep_their_stamps(stack: Stack) {
    check_both(Scenario::new(stack, "hsa", "signal_times"), |run| {
        let (log, starts, ends) = (
            run.log(),
            run.measurements("start_ns"),
            run.measurements("end_ns"),
        );
        assert_eq!((log.kernels().len(), starts.len()), (8, 8));
        for (i, kernel) in log.kernels().into_iter().enumerate() {
            assert_close(starts[i], kernel.start_ns, SLACK_NS, "start");
            assert_close(ends[i], kernel.end_ns, SLACK_NS, "end");
        }
    });
}

fn hip_events_keep_their_times(stack: Stack) {
    check_both(Scenario::new(stack, "hip", "event_times"), |run| {
        let (log, elapsed) = (run.log(), run.measurements("elapsed_ns"));
        let packets = log.only_queue();
        let is_timed = |&at: &usize| packets[at].demangled().starts_with("stage_a");
        let timed: Vec<_> = (0..packets.len()).filter(is_timed).collect();
        assert_eq!((timed.len(), elapsed.len()), (8, 8));
        for (i, (at, elapsed)) in timed.into_iter().zip(elapsed).enumerate() {
            // The start event is the barrier before the kernel. The first four stop events are
            // the barrier after it; the others are the kernel's own signal.
            let (start, kernel) = (packets[at - 1], packets[at]);
            let stop = if i < 4 { packets[at + 1] } else { kernel };
            let allowed = kernel.duration_ns() - SLACK_NS..stop.end_ns - start.start_ns + SLACK_NS;
            assert!(
                allowed.contains(&elapsed),
                "launch {i}: {elapsed} is outside {allowed:?}"
            );
        }
    });
}

fn opencl_profiling_keeps_its_times(stack: Stack) {
    check_both(Scenario::new(stack, "opencl", "profiling_times"), |run| {
        let (log, elapsed) = (run.log(), run.measurements("elapsed_ns"));
        assert_eq!((log.kernels().len(), elapsed.len()), (4, 4));
        for (kernel, elapsed) in log.kernels().into_iter().zip(elapsed) {
            assert_close(elapsed, kernel.duration_ns(), SLACK_NS, "duration");
        }
    });
}
