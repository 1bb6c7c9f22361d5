//! The program's own completion signals, and the driver events behind signals.

use shim_tests::tool::Accounting;
use shim_tests::{Run, Scenario, Stack, on_each_stack, scaled};

on_each_stack!(
    stamps_are_read_before_a_signal_is_rearmed_or_destroyed,
    kernels_that_share_a_signal_count_as_untimed,
    a_large_backlog_leaves_the_drivers_events_to_the_program,
);

fn stamps_are_read_before_a_signal_is_rearmed_or_destroyed(stack: Stack) {
    let rounds = scaled(200, 20_000);
    let run = Scenario::new(stack, "hsa", "signal_reuse")
        .arg(rounds)
        .check();
    assert_eq!(
        run.names(),
        ["stage_a", "stage_b", "stage_c"].repeat(rounds as usize)
    );
}

fn kernels_that_share_a_signal_count_as_untimed(stack: Stack) {
    let (_, run) = Scenario::new(stack, "hsa", "shared_signal").run_both();
    let expected = Accounting {
        submitted: 10,
        untimed: 10,
        ..Accounting::default()
    };
    assert_eq!(run.report().kernels, expected);
}

fn a_large_backlog_leaves_the_drivers_events_to_the_program(stack: Stack) {
    let most_events = |run: &Run| {
        let log = run.log();
        let counts = log
            .events("signal_event")
            .into_iter()
            .filter_map(|event| event["live"].as_u64());
        counts.max().expect("the runtime creates events")
    };
    let (untraced, traced) = Scenario::new(stack, "hsa", "large_backlog")
        .software_gpu()
        .run_both();
    traced.assert_complete();
    let (without, with) = (most_events(&untraced), most_events(&traced));
    assert!(
        with <= without + 8,
        "{with} driver events traced, {without} untraced"
    );
}
