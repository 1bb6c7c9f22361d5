//! Threads that share one hardware queue.

use std::time::Duration;

use shim_tests::{PROCESSORS, Run, Scenario, Stack, on_each_stack, scaled};

on_each_stack!(
    two_threads_replay_graphs_on_one_queue,
    stalling_producers_lose_nothing,
    stalling_producers_lose_nothing_under_any_processor,
    stalling_producers_get_their_markers,
    stalling_producers_can_be_serialised,
    stalling_producers_go_on_while_paused,
);

/// The long counts are for 7.2, whose intercept queue fails these tests only now and then.
fn scaled_on_7_2(stack: Stack, quick: u64, full: u64) -> u64 {
    match stack {
        Stack::Rocm72 => scaled(quick, full),
        _ => quick,
    }
}

fn two_threads_replay_graphs_on_one_queue(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "graphs_on_two_threads")
        .arg(scaled_on_7_2(stack, 2, 60))
        .env("GPU_MAX_HW_QUEUES", "1")
        .env("HSATAP_MAX_SIZE", "16MiB")
        .without_log()
        .time_limit(Duration::from_secs(300));
    for _ in 0..scaled_on_7_2(stack, 1, 10) {
        let run = scenario.run();
        let launched = run.measurements("kernels")[0];
        let trace = run.read_trace();
        assert_eq!(trace.damage, []);
        let queues = trace.queues.values().iter();
        let busy = queues.filter(|queue| queue.accounting.submitted > 0);
        assert_eq!(busy.count(), 1);
        let counts = trace.accounting;
        assert_eq!(
            [counts.submitted, counts.timed + counts.overwritten],
            [launched; 2],
            "{counts:?}"
        );
    }
}

const THREADS: u64 = 4;

/// The program itself checks that each kernel runs once.
fn stalling(stack: Stack, slots: u64, kernels: u64, seed: u64) -> Scenario {
    println!("{slots} slots, seed {seed}");
    Scenario::new(stack, "hsa", "stalling_producers")
        .arg(slots)
        .arg(kernels / THREADS)
        .arg(seed)
        .software_gpu()
}

#[track_caller]
fn check_stalling(scenario: Scenario, kernels: u64) -> Run {
    let run = scenario.check();
    assert_eq!(run.report().calls("post"), kernels);
    run
}

/// The larger ring has batches of more than 256 packets across its end.
fn stalling_producers_lose_nothing(stack: Stack) {
    for seed in 1..=scaled_on_7_2(stack, 1, 30) {
        for (slots, kernels) in [(64, 2000), (1024, 12_000)] {
            check_stalling(stalling(stack, slots, kernels, seed), kernels);
        }
    }
}

fn stalling_producers_lose_nothing_under_any_processor(stack: Stack) {
    for (seed, processor) in (100..).zip(PROCESSORS) {
        let scenario = stalling(stack, 64, 1000, seed).processor(processor);
        let untraced = scenario.clone().untraced().run();
        for markers in ["none", "3"] {
            let scenario = scenario.clone().env("HSATAP_MARKERS", markers);
            scenario.check_against(&untraced);
        }
    }
}

fn stalling_producers_get_their_markers(stack: Stack) {
    for seed in 1..=scaled_on_7_2(stack, 1, 30) {
        let scenario = stalling(stack, 64, 2000, seed).env("HSATAP_MARKERS", "kernel");
        let layout = check_stalling(scenario, 2000).log().layout();
        assert_eq!(layout, "kB".repeat(2000) + "BB");
    }
}

fn stalling_producers_can_be_serialised(stack: Stack) {
    for seed in 1..=scaled_on_7_2(stack, 1, 30) {
        let run = check_stalling(stalling(stack, 64, 400, seed).serialised("all"), 400);
        assert_eq!(run.full_report()["disturbance"]["serialized"], 400);
    }
}

fn stalling_producers_go_on_while_paused(stack: Stack) {
    let scenario = stalling(stack, 64, 2000, 1).env("HSATAP_START", "paused");
    let run = scenario.run();
    assert_eq!(run.read_trace().accounting.timed, 0);
    let log = run.log();
    assert_eq!(log.layout(), "k".repeat(2000) + "BB");
    assert!(log.kernels().iter().all(|kernel| kernel.signal == 0));
}
