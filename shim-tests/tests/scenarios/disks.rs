//! A buffered trace, on a disk that blocks or has no room.

use hsatap_trace::ProcessState;
use shim_tests::{Run, Scenario, Stack, on_each_stack, scaled};

on_each_stack!(
    the_job_goes_on_while_writes_are_blocked,
    the_job_goes_on_while_writes_fail,
    a_blocked_disk_does_not_keep_the_job_from_ending,
    a_buffered_trace_is_complete_and_can_be_steered,
);

fn buffered(stack: Stack, program: &str, scenario: &str) -> Scenario {
    Scenario::new(stack, program, scenario).env("HSATAP_WRITER", "buffered")
}

/// The program mends the disk only after its kernels have run, so one that waited would hang.
fn with_trouble(stack: Stack, trouble: &str) -> Run {
    let running = buffered(stack, "odd_system", "disk_trouble")
        .arg(trouble)
        .arg(scaled(500, 30_000))
        .env("HSATAP_MAX_SIZE", "16MiB")
        .without_log()
        .spawn();
    running.process.wait_for_text("mend the disk");
    assert_eq!(running.read_trace().damage, []);
    running
        .tool("explain", &["--stuck-after=400ms"])
        .assert_success();
    running.cue("mend the disk");
    let run = running.wait();
    let (trace, rounds) = (run.read_trace(), run.measurements("rounds"));
    for name in ["rounds", "longest_round_ns", "anonymous_kib"] {
        println!("{name}: {:?}", run.measurements(name));
    }
    let counts = trace.accounting;
    assert_eq!(
        counts.timed + counts.overwritten,
        rounds.iter().sum::<u64>() * 100
    );
    for kernel in trace.packets(1).filter(|packet| packet.is_kernel()) {
        let label = trace.range_label(kernel.context).unwrap();
        assert_eq!(*label, format!("step {}", kernel.index / 101));
    }
    assert_eq!(
        (trace.process.state, &*trace.damage),
        (ProcessState::Exited, &[][..])
    );
    run
}

fn the_job_goes_on_while_writes_are_blocked(stack: Stack) {
    let run = with_trouble(stack, "blocked");
    run.output.assert_success();
    assert_eq!(run.warnings(), [""; 0]);
}

fn the_job_goes_on_while_writes_fail(stack: Stack) {
    with_trouble(stack, "full").assert_one_warning(&["No space left", "HSATAP_OUTPUT"]);
}

fn a_blocked_disk_does_not_keep_the_job_from_ending(stack: Stack) {
    let run = buffered(stack, "odd_system", "exits_with_a_blocked_disk")
        .without_log()
        .run();
    assert_eq!(run.read_trace().damage, []);
}

fn a_buffered_trace_is_complete_and_can_be_steered(stack: Stack) {
    buffered(stack, "hip", "streams").check();
    let running = buffered(stack, "hsa", "one_long_kernel").spawn();
    running.process.wait_for_text("go on");
    running.tool("ctl", &["pause"]).assert_success();
    running.wait_for_trace("it has paused", |trace| {
        trace
            .recording_changes
            .last()
            .is_some_and(|it| it.gpu_mask == 0)
    });
    running.cue("go on");
    running.wait().output.assert_success();
}
