//! `hsa_shut_down`. Debian's ROCr counts leaked signals on stderr, so equal stderr shows that the
//! shim has given back all of its own.

use shim_tests::tool::Accounting;
use shim_tests::{Scenario, Stack, assert_close, core_on_each_stack, on_each_stack, scaled};

core_on_each_stack!(
    a_short_program_has_the_logs_times,
    a_last_copy_is_reported_with_its_times,
);

on_each_stack!(
    kernels_in_flight_leak_no_signal,
    serialising_leaks_no_signal,
    only_the_last_of_nested_shut_downs_ends_the_trace,
    starts_that_race_are_all_counted,
);

fn scenario(stack: Stack, name: &str) -> Scenario {
    Scenario::new(stack, "hsa", name).software_gpu()
}

/// The program usually ends before the collector has paired the clocks, which leaves that to the
/// shut-down.
fn a_short_program_has_the_logs_times(stack: Stack) {
    for _ in 0..scaled(3, 30) {
        scenario(stack, "shuts_down_at_once")
            .run()
            .assert_complete();
    }
}

fn a_last_copy_is_reported_with_its_times(stack: Stack) {
    let (untraced, run) = scenario(stack, "shuts_down_after_a_copy").run_both();
    assert_eq!(run.output.stderr, untraced.output.stderr);
    let row = &run.full_report()["copies"][0];
    assert_eq!([&row["calls"], &row["bytes"]], [1, 1 << 16], "{row}");

    // The copy's stamps enclose the time in the log.
    let copy = run.read_trace().copies().next().expect("a copy");
    let log = run.log();
    let [start, end] = ["start_ns", "end_ns"].map(|key| log.events("copy")[0][key].as_u64());
    let (start, end) = start.zip(end).expect("two times");
    assert_close(copy.start_ns.max(start), start, 20_000, "a late start");
    assert_close(copy.end_ns.min(end), end, 20_000, "an early end");
    assert_eq!(row["total_ns"], copy.end_ns - copy.start_ns);
}

fn kernels_in_flight_leak_no_signal(stack: Stack) {
    let expected = Accounting {
        submitted: 104,
        unfinished: 100,
        ..Accounting::all_timed(4)
    };
    for destroys_queue in [0, 1] {
        let scenario = scenario(stack, "shuts_down_in_flight").arg(destroys_queue);
        let untraced = scenario.clone().untraced().run();
        for kernels in ["none", "all"] {
            let run = scenario.clone().serialised(kernels).run();
            assert_eq!(run.output.stderr, untraced.output.stderr);
            assert_eq!(run.report().kernels, expected);
            run.assert_matches_log();
        }
    }
}

fn serialising_leaks_no_signal(stack: Stack) {
    let scenario = scenario(stack, "stages").arg(100).serialised("all");
    scenario.env("HSATAP_MARKERS", "kernel").check();
}

fn only_the_last_of_nested_shut_downs_ends_the_trace(stack: Stack) {
    let run = scenario(stack, "nested_starts").check();
    assert_eq!(run.names().len(), 16);
}

fn starts_that_race_are_all_counted(stack: Stack) {
    let scenario = scenario(stack, "racing_starts");
    let untraced = scenario.clone().untraced().run();
    for _ in 0..scaled(3, 100) {
        assert_eq!(scenario.check_against(&untraced).names().len(), 16);
    }
}
