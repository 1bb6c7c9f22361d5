//! A buffered trace, on a disk that blocks or has no room.

use hsatap_trace::ProcessState;
use shim_tests::{Run, Scenario, Stack, on_each_stack, on_stacks, scaled};

on_each_stack!(
    the_job_goes_on_while_writes_are_blocked,
    the_job_goes_on_while_writes_fail,
    what_the_disk_never_takes_is_admitted,
    a_blocked_disk_does_not_keep_the_job_from_ending,
    a_buffered_trace_is_complete_and_can_be_steered,
);

// It needs the right to mount, which containers lack.
on_stacks!([], all adds [system, rocm_7_2]: a_job_on_an_overlay_lives_exactly_as_long_as_its_process);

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

fn what_the_disk_never_takes_is_admitted(stack: Stack) {
    let kernels = 600_000;
    let scenario = buffered(stack, "hsa", "disk_fills").without_log();
    let running = scenario.arg("during").arg(1 << 20).arg(kernels).spawn();
    running.cue("end");
    let run = running.wait();
    run.assert_one_warning(&["cannot grow"]);
    let trace = run.read_trace();
    let is_admitted = trace.losses().iter().any(|it| it.contains("did not take"));
    assert!(
        trace.accounting.submitted == kernels || is_admitted,
        "{trace:?}"
    );
}

/// Containers have one. Only the job's own mount namespace sees it, so the tool is asked from there.
fn a_job_on_an_overlay_lives_exactly_as_long_as_its_process(stack: Stack) {
    let script = r#"mkdir lower upper work top &&
        mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work top &&
        cd top && "$0" asks_about_itself "$1" | cat"#;
    let run = Scenario::command(stack, "unshare")
        .without_log()
        .arg("--map-root-user")
        .arg("--mount")
        .arg("sh")
        .arg("-c")
        .arg(script)
        .arg(stack.program("hsa").display())
        .arg(shim_tests::tool_path().display())
        .run();
    let states = ["running", "cut-short"].map(|it| run.output.stdout.matches(it).count());
    assert_eq!(states, [2, 1], "{}", run.output);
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
