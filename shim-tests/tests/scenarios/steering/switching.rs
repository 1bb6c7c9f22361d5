//! Switching recording and serialising while the GPU is busy.

use super::{ctl, lengthy, ran, rows, succeeded};
use hsatap_trace::{Kind, control};
use shim_tests::{Run, Running, Scenario, Stack, all_packets, on_each_stack, scaled};
use std::time::Duration;

on_each_stack!(
    all_that_is_submitted_while_recording_is_timed,
    switching_serialising_under_load_never_hangs,
    switching_from_outside_under_load_never_hangs,
    the_gpu_drains_on_the_way_in,
    the_gpu_drains_on_the_way_out,
    a_drain_that_cannot_end_is_given_up,
);

/// The program starts paused, and first resumes when its queues are busy.
fn toggle(stack: Stack, kernels: &str, count: u64) -> Run {
    let toggling = lengthy(Scenario::new(stack, "hsa", "toggling")).arg(count);
    let run = toggling
        .serialised(kernels)
        .env("HSATAP_START", "paused")
        .run();
    assert!(run.warnings().is_empty(), "{}", run.output);
    let report = run.report();
    assert_eq!(
        [report.calls("stage_a"), report.calls("stage_b")],
        [count, 0]
    );
    let kernels = report.kernels;
    assert_eq!(kernels.timed + kernels.filtered, kernels.submitted);
    assert_eq!(
        kernels.submitted,
        2 * count + 12 * run.measurements("queues")[0]
    );
    run
}

fn all_that_is_submitted_while_recording_is_timed(stack: Stack) {
    toggle(stack, "none", scaled(500, 10_000));
}

fn switching_serialising_under_load_never_hangs(stack: Stack) {
    let count = scaled(200, 1000);
    let run = toggle(stack, "all", count);
    let changes = run.read_trace().recording_changes;
    let switched_on = changes.iter().filter(|change| change.serializing);
    assert_eq!(switched_on.count() as u64, count);
}

fn switching_from_outside_under_load_never_hangs(stack: Stack) {
    let job = lengthy(Scenario::new(stack, "hsa", "under_load"))
        .serialised("none")
        .spawn();
    job.process.wait_for_text("loaded");
    let file = &job.trace_files()[0];
    for _ in 0..scaled(20, 1000) {
        for command in ["serialize all", "serialize none"] {
            match control::send(file, command, Duration::from_secs(60)) {
                Err(control::ControlError::NotRunning) => panic!("{}", job.wait().output),
                answer => answer.expect(command),
            }
        }
    }
    job.cue("loaded");
    let run = job.wait();
    run.output.assert_success();
    run.assert_complete();
}

fn switch_on_while_running(scenario: Scenario, command: &[&str]) -> Running {
    let job = scenario.software_gpu().spawn();
    job.process.wait_for_text("running");
    ctl(&job, command);
    job.cue("running");
    job
}

/// Lets the running kernel end, once the work behind the drain has had its chance to start too early.
fn end_once_draining(job: Running) -> Run {
    job.wait_for_trace("a queue waits for the drain", |trace| {
        all_packets(trace)
            .iter()
            .any(|it| it.kind == Kind::Drain && it.state.is_unfinished())
    });
    job.let_time_pass(Duration::from_millis(30));
    job.cue("draining");
    succeeded(job)
}

fn the_gpu_drains_on_the_way_in(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "switched_while_running");
    let paused = scenario
        .clone()
        .serialised("all")
        .env("HSATAP_START", "paused");
    for (scenario, command) in [
        (scenario.serialised("none"), &["serialize", "all"][..]),
        (paused, &["resume"]),
    ] {
        let run = end_once_draining(switch_on_while_running(scenario, command));
        assert!(ran(&run, "rendezvous").end_tick <= ran(&run, "post").start_tick);
        assert_eq!(run.full_report()["disturbance"]["serialized"], 1);
    }
}

fn the_gpu_drains_on_the_way_out(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "pause_at_a_gate").software_gpu();
    let run = end_once_draining(scenario.serialised("all").spawn());
    let [first, gated, later] = ["rendezvous", "stage_a", "stage_b"].map(|name| ran(&run, name));
    assert!(first.end_tick <= gated.start_tick && gated.end_tick <= later.start_tick);
    assert_eq!(run.names(), ["rendezvous", "stage_a"]);
}

fn a_drain_that_cannot_end_is_given_up(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "switched_while_running").arg(1);
    let run = succeeded(switch_on_while_running(
        scenario.env("HSATAP_SERIALIZE_TIMEOUT", "300ms"),
        &["serialize", "all"],
    ));
    assert!(
        run.output.stderr.contains("did not drain"),
        "{}",
        run.output
    );
    let report = run.full_report();
    assert_eq!(
        rows(&report["disturbance"]["not_alone"])[0]["kernel"],
        "post"
    );
}
