//! What a trace holds after its process has died, and that processes keep out of each other's.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use hsatap_trace::format::EXTENSION;
use hsatap_trace::format::names::property;
use hsatap_trace::{Accounting, ProcessState, State, Trace};
use shim_tests::{
    Run, Scenario, Signal, Stack, WRITERS, all_packets, on_each_stack, scaled, wait_until,
};

on_each_stack!(
    every_death_leaves_what_was_submitted,
    exec_starts_a_second_trace_under_the_same_pid,
    a_kill_at_any_moment_loses_nothing_that_was_swept,
    a_kill_while_old_work_is_overwritten_leaves_a_sound_trace,
    sigint_ends_a_hung_job_and_leaves_its_kernel_unfinished,
    eight_processes_in_one_folder_keep_private_traces,
    a_library_may_use_hip_while_it_is_loaded,
);

fn die(stack: Stack, how: &str) -> Run {
    let running = Scenario::new(stack, "hsa", "dies")
        .arg(how)
        .env("HSATAP_WRITER", "mapped")
        .software_gpu()
        .spawn();
    running.wait_for_trace("8 kernels are timed", |trace| trace.accounting.timed == 8);
    assert_eq!(running.read_trace().process.state, ProcessState::Running);
    running.cue("die");
    running.wait()
}

#[track_caller]
fn assert_sound_and_cut_short(trace: &Trace) {
    assert_eq!(trace.process.state, ProcessState::CutShort);
    assert_eq!(trace.damage, []);
}

#[track_caller]
fn assert_died_with_three_in_flight(trace: &Trace) {
    assert_sound_and_cut_short(trace);
    let expected = Accounting {
        submitted: 11,
        timed: 8,
        unfinished: 3,
        ..Accounting::default()
    };
    assert_eq!(trace.accounting, expected);
}

fn every_death_leaves_what_was_submitted(stack: Stack) {
    for (how, signal) in [
        ("kill", Some(Signal::KILL)),
        ("abort", Some(Signal::ABORT)),
        ("segfault", Some(Signal::SEGV)),
        ("_exit", None),
    ] {
        let run = die(stack, how);
        match signal {
            Some(signal) => run.output.assert_killed_by(signal),
            None => assert_eq!(run.output.status.code(), Some(5), "{}", run.output),
        }
        assert_died_with_three_in_flight(&run.read_trace());
        run.assert_matches_log();
        assert_eq!(run.report().processes[0].state, "cut-short");
    }
}

fn exec_starts_a_second_trace_under_the_same_pid(stack: Stack) {
    let run = die(stack, "exec");
    run.output.assert_success();
    let traces = hsatap_trace::Run::open(run.trace()).unwrap().traces;
    let [before, after] = &traces[..] else {
        panic!("{traces:?}")
    };
    assert_eq!([before.process.pid, after.process.pid], [run.pid; 2]);
    assert_died_with_three_in_flight(before);
    assert_eq!(
        (after.process.state, after.accounting.timed),
        (ProcessState::Exited, 4)
    );
}

/// No seed could replay a kill, since the scheduler has a part in its moment.
fn sleep_up_to(microseconds: u64) {
    let random = RandomState::new().hash_one(());
    std::thread::sleep(Duration::from_micros(random % microseconds));
}

fn a_kill_at_any_moment_loses_nothing_that_was_swept(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "endless_load").software_gpu();
    for writer in WRITERS {
        kill_at_any_moment(&scenario.clone().env("HSATAP_WRITER", writer));
    }
}

/// The stacks of a run together make at least 30 kills, or 1,000.
fn kill_at_any_moment(scenario: &Scenario) {
    let (kills, mut checked) = (scaled(15, 200), 0);
    for kill in 0..kills {
        let running = scenario.spawn();
        running.process.wait_for_text("planted");
        if kill == 0 {
            running.wait_for_trace("work is under way", |trace| trace.accounting.timed > 1000);
        }
        sleep_up_to(60_000);
        checked += assert_swept_kernels_are_timed(&running.kill());
    }
    assert!(checked > 0);
    println!("{kills} kills; {checked} kernels had finished before the last sweep");

    for _ in 0..scaled(3, 30) {
        let running = scenario.spawn();
        wait_until("the trace appears", || {
            running
                .trace_files()
                .iter()
                .any(|file| file.extension().is_some_and(|end| end == EXTENSION))
        });
        assert_swept_kernels_are_timed(&running.kill());
    }
}

/// Returns how many kernels had to have times.
fn assert_swept_kernels_are_timed(run: &Run) -> usize {
    let (trace, log) = (run.read_trace(), run.log());
    assert_sound_and_cut_short(&trace);
    let mut kernels = all_packets(&trace);
    kernels.retain(|packet| packet.is_kernel());
    let timed: HashSet<_> = kernels
        .iter()
        .filter(|kernel| kernel.state == State::Timed)
        .map(|kernel| (kernel.start_tick, kernel.end_tick))
        .collect();
    // A kill between two harvests leaves kernels without times that a later one shows to have ended.
    let finished = kernels
        .iter()
        .filter(|kernel| kernel.state.is_finished())
        .count();
    let expected = Accounting {
        submitted: kernels.len() as u64,
        timed: timed.len() as u64,
        untimed: (finished - timed.len()) as u64,
        unfinished: (kernels.len() - finished) as u64,
        ..Accounting::default()
    };
    assert_eq!(trace.accounting, expected);

    let ticks = |kernel: &shim_tests::log::Packet| (kernel.start_tick, kernel.end_tick);
    let ran: HashSet<_> = log.kernels().into_iter().map(ticks).collect();
    let is_mapped = &*trace.process.properties[property::WRITER] == "mapped";
    assert!(
        !is_mapped || ran.len() <= kernels.len(),
        "a kernel ran unrecorded"
    );
    assert!(timed.is_subset(&ran), "the trace has invented times");

    // The GPU logs a kernel before it completes it, and takes the next end stamp afterwards.
    let swept = log
        .packets
        .windows(2)
        .filter(|pair| pair[0].name.is_some() && pair[1].end_ns < trace.process.swept_ns);
    swept
        .inspect(|pair| assert!(timed.contains(&ticks(&pair[0])), "{:?} is lost", pair[0]))
        .count()
}

fn a_kill_while_old_work_is_overwritten_leaves_a_sound_trace(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "endless_load")
        .without_log()
        .env("HSATAP_MAX_SIZE", "4MiB");
    for kill in 0..scaled(4, 60) {
        let writer = WRITERS[kill as usize % 2];
        let running = scenario.clone().env("HSATAP_WRITER", writer).spawn();
        running.wait_for_trace("the file is full", |trace| trace.accounting.overwritten > 0);
        sleep_up_to(20_000);
        let trace = running.kill().read_trace();
        assert_sound_and_cut_short(&trace);
        // Every packet is a kernel, so each queue's last index says how many it was given.
        let last_indices = trace
            .queues
            .iter()
            .filter_map(|(id, _)| trace.packets(id).filter(|packet| packet.is_kernel()).last());
        let submitted: u64 = last_indices.map(|last| last.index + 1).sum();
        assert_eq!(trace.accounting.submitted, submitted);
    }
}

fn sigint_ends_a_hung_job_and_leaves_its_kernel_unfinished(stack: Stack) {
    let running = Scenario::new(stack, "hip", "stuck_kernel")
        .software_gpu()
        .spawn();
    running.process.wait_for_text("planted");
    running.wait_for_trace("6 kernels are timed", |trace| trace.accounting.timed >= 6);
    running.process.signal(Signal::INT);
    let run = running.wait();
    run.output.assert_killed_by(Signal::INT);
    let trace = run.read_trace();
    assert_sound_and_cut_short(&trace);
    let unfinished: Vec<_> = all_packets(&trace)
        .iter()
        .filter(|packet| packet.is_kernel() && packet.state == State::Unfinished)
        .map(|kernel| trace.kernel_name(kernel.argument))
        .collect();
    assert!(unfinished[0].starts_with("wait_for("), "{unfinished:?}");
}

fn eight_processes_in_one_folder_keep_private_traces(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "siblings").check();
    let mut counts = Vec::new();
    for file in run.trace_files() {
        let mode = file.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{file:?}");
        counts.push(Trace::open(file).unwrap().accounting.timed);
    }
    counts.sort();
    assert_eq!(counts, [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(run.report().processes.len(), 8);
}

fn a_library_may_use_hip_while_it_is_loaded(stack: Stack) {
    let library = stack.program("../libearly.so");
    for scenario in [
        Scenario::new(stack, "early", "linked_library"),
        Scenario::new(stack, "dynamic", "opens_library").arg(library.display()),
    ] {
        let run = scenario.check();
        assert!(run.output.stdout.starts_with("launched: 0, finished: 0"));
        assert_eq!(run.names(), ["empty"]);
    }
}
