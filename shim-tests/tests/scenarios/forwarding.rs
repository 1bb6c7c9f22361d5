//! When packets go from the program's ring to the GPU's, and when they do not.

use std::time::Duration;

use shim_tests::{Run, Scenario, Stack, on_each_stack};

on_each_stack!(
    a_header_written_after_the_doorbell_still_runs,
    a_packet_waits_for_its_doorbell,
    the_read_index_in_the_record_moves_by_itself,
    a_backlog_of_markers_moves_while_the_program_only_waits,
    ranges_on_a_blocked_queue_get_their_markers,
    more_edges_than_a_blocked_queue_can_keep_are_counted,
    nothing_runs_on_an_inactivated_queue,
    an_invalid_packet_reaches_the_error_callback,
);

/// Without and with a difference between the two rings' indices.
const MARKERS: [&str; 2] = ["none", "kernel"];

fn with_markers(stack: Stack, name: &str, markers: &str) -> Scenario {
    Scenario::new(stack, "hsa", name)
        .software_gpu()
        .env("HSATAP_MARKERS", markers)
}

/// Holds the program at its cue for several of the collector's rounds.
#[track_caller]
fn run_with_a_pause(scenario: &Scenario) -> Run {
    let running = scenario.spawn();
    running.process.wait_for_text("go on");
    running.let_time_pass(Duration::from_millis(50));
    running.cue("go on");
    let run = running.wait();
    run.output.assert_success();
    run
}

fn a_header_written_after_the_doorbell_still_runs(stack: Stack) {
    let run = run_with_a_pause(&with_markers(stack, "header_after_doorbell", "none"));
    run.assert_complete();
    assert_eq!(run.names(), ["stage_a"]);
}

fn a_packet_waits_for_its_doorbell(stack: Stack) {
    for markers in MARKERS {
        let run = run_with_a_pause(&with_markers(stack, "late_doorbell", markers));
        run.assert_complete();
        assert_eq!(run.names(), ["stage_a", "post"]);
    }
}

fn the_read_index_in_the_record_moves_by_itself(stack: Stack) {
    for markers in MARKERS {
        let scenario = with_markers(stack, "reads_the_record", markers).arg(400);
        assert_eq!(scenario.check().report().calls("post"), 400);
    }
}

fn a_backlog_of_markers_moves_while_the_program_only_waits(stack: Stack) {
    let run = with_markers(stack, "only_waits", "kernel").check();
    assert_eq!(run.log().layout(), format!("B{}B", "kB".repeat(63)));
}

fn ranges_while_blocked(stack: Stack, kernels: u64, empty_ranges: u64) -> Run {
    let scenario = with_markers(stack, "ranges_while_blocked", "ranges");
    let run = scenario.arg(kernels).arg(empty_ranges).run();
    run.assert_complete();
    run
}

/// With their markers the kernels are half as many again as the GPU's ring holds.
fn ranges_on_a_blocked_queue_get_their_markers(stack: Stack) {
    let run = ranges_while_blocked(stack, 32, 0);
    assert_eq!(run.log().layout(), format!("B{}B", "BkB".repeat(32)));
}

/// The thread that is to unblock the queue must not wait for room.
fn more_edges_than_a_blocked_queue_can_keep_are_counted(stack: Stack) {
    let run = ranges_while_blocked(stack, 1, 499);
    let placed = run.report().injected.markers;
    assert!((64..1000).contains(&placed), "{placed}");
    assert_eq!(
        run.full_report()["disturbance"]["markers_dropped"],
        1000 - placed
    );
}

fn nothing_runs_on_an_inactivated_queue(stack: Stack) {
    let [plain, marked] =
        MARKERS.map(|markers| run_with_a_pause(&with_markers(stack, "inactivated", markers)));
    for run in [&plain, &marked] {
        run.assert_matches_log();
        assert_eq!(run.report().kernels.timed, 8);
    }
    assert_eq!(plain.report().kernels.unfinished, 50);
}

fn an_invalid_packet_reaches_the_error_callback(stack: Stack) {
    let (_, run) = with_markers(stack, "invalid_packets", "none").run_both();
    assert_eq!(run.output.stdout.matches("status 0x").count(), 4);
    assert_eq!(run.read_trace().faults.len(), 4);
}
