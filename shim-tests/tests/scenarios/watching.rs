//! Following a live job: from inside with the watchdog, and from outside with `explain --watch`.

use std::time::Duration;

use shim_tests::{
    Process, Running, Scenario, Signal, Stack, WRITERS, on_each_stack, tool, wait_until,
};

on_each_stack!(
    the_watchdog_speaks_once_per_stall,
    a_persistent_kernel_does_not_hide_a_later_stall,
    the_watchdog_leaves_an_idle_job_alone,
    a_stopped_process_has_not_stalled,
    the_live_view_follows_a_job_to_its_end,
);

const ALARM: &str = "hsatap: watchdog:";
const FIVE_WATCHDOG_PERIODS: Duration = Duration::from_millis(1500);

fn spawn_watched(stack: Stack, scenario: &str, mode: &str) -> Running {
    Scenario::new(stack, "hsa", scenario)
        .software_gpu()
        .env("HSATAP_WATCHDOG", "300ms")
        .env("HSATAP_MODE", mode)
        .spawn()
}

fn the_watchdog_speaks_once_per_stall(stack: Stack) {
    for mode in ["full", "light"] {
        let running = spawn_watched(stack, "stalls_twice", mode);
        for (alarms, cause, cue) in [(1, "wait_for", "first"), (2, "host must set", "second")] {
            running.process.wait_for_text(cause);
            running.let_time_pass(FIVE_WATCHDOG_PERIODS);
            let said = running.process.stderr();
            assert_eq!(said.matches(ALARM).count(), alarms, "{mode}: {said}");
            running.cue(cue);
        }
        let run = running.wait();
        run.output.assert_success();
        println!("{}", run.output.stderr);
    }
}

fn a_persistent_kernel_does_not_hide_a_later_stall(stack: Stack) {
    for writer in WRITERS {
        let running = Scenario::new(stack, "hsa", "stalls_beside_a_persistent_kernel")
            .software_gpu()
            .env("HSATAP_WATCHDOG", "300ms")
            .env("HSATAP_WRITER", writer)
            .spawn();
        running.process.wait_for_text("Kernel rendezvous");
        running.cue("stall");
        running.process.wait_for_text("Kernel wait_for");
        running.cue("go on");
        running.let_time_pass(FIVE_WATCHDOG_PERIODS);
        let said = running.kill().output.stderr;
        let counts = [ALARM, "Kernel rendezvous"].map(|part| said.matches(part).count());
        assert_eq!(counts, [2, 1], "{said}");
    }
}

fn a_stopped_process_has_not_stalled(stack: Stack) {
    let running = Scenario::new(stack, "hsa", "one_long_kernel")
        .software_gpu()
        .spawn();
    running.process.wait_for_text("go on");
    running.process.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(2));
    running.process.signal(Signal::CONT);
    running.wait_for_trace("it runs again", |trace| {
        let stop = trace
            .stops
            .iter()
            .find(|it| it.end - it.start > 1_500_000_000);
        stop.is_some_and(|stop| stop.end <= trace.process.heartbeat_ns)
    });
    let run = running.kill();
    let trace = run.read_trace();
    let since_submission_ns = trace.end_ns() - trace.tail(1).next().unwrap().submit_ns;
    let limit = format!("--stuck-after={}ms", since_submission_ns / 1_000_000 - 1400);
    run.tool("explain", &[&limit]).assert_success();
}

fn the_watchdog_leaves_an_idle_job_alone(stack: Stack) {
    for mode in ["full", "light"] {
        let running = spawn_watched(stack, "goes_idle", mode);
        running.process.wait_for_text("planted");
        running.let_time_pass(FIVE_WATCHDOG_PERIODS);
        assert_eq!(running.kill().output.stderr, "");
    }
}

fn the_live_view_follows_a_job_to_its_end(stack: Stack) {
    let running = Scenario::new(stack, "hsa", "stalls_twice")
        .software_gpu()
        .spawn();
    running.wait_for_trace("work is submitted", |trace| trace.accounting.submitted > 0);
    let mut command = tool::command();
    command.args([
        "explain",
        "--watch",
        "--interval=50ms",
        "--stuck-after=300ms",
    ]);
    let view = Process::start(command.arg(running.trace()), Duration::from_secs(120));
    view.wait_for_text("STUCK: running kernel wait_for");
    running.cue("first");
    view.wait_for_text("STUCK: waiting at");
    running.cue("second");
    wait_until("the view ends", || view.has_ended());
    let shown = view.wait();
    shown.assert_success();
    assert!(
        shown.stdout.contains("Kernels/s") && shown.stdout.contains("The job finished"),
        "{shown}"
    );
    running.wait().output.assert_success();
}
