//! A panic at any site of the shim costs the trace's remainder and one line, and nothing else.
//! `src/planted.rs` explains the sites.

mod sites;

use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use hsatap_trace::Trace;
use shim_tests::{Run, Scenario, Stack, on_each_stack, on_stacks, planted_shim_path, wait_until};

on_stacks!([rocm_7_2], all adds []: the_program_outlives_a_panic_at_any_site);
on_each_stack!(packets_after_a_panic_are_counted);

/// Enough for the collector to do each of its chores, and to ask the watchdog's thread.
const ALL_CHORES: Duration = Duration::from_millis(70);

/// `request` is a variable of `src/planted.rs` with its value. The scripts that start the program
/// load the shim too, and must not get it.
fn with_planted_shim(stack: Stack, name: &str, request: &str) -> Scenario {
    Scenario::command(stack, "env")
        .arg(request)
        .arg(stack.program("hsa").display())
        .arg(name)
        .without_log()
        .env("LD_PRELOAD", planted_shim_path())
}

fn every_hook(stack: Stack, request: &str) -> Scenario {
    with_planted_shim(stack, "every_hook", request)
        .env("HSATAP_MARKERS", "kernel,ranges")
        .serialised("all")
        .time_limit(Duration::from_secs(60))
}

/// It is off in most runs, since it would rightly explain the program's pause on stderr.
fn with_watchdog(scenario: Scenario) -> Scenario {
    scenario.env("HSATAP_WATCHDOG", "10ms")
}

/// Holds the program at its cue until the collector has done all its chores, or the panic has come.
fn run_past_cue(scenario: &Scenario) -> Run {
    let running = scenario.spawn();
    running.process.wait_for_text("go on");
    let mut since_ns = None;
    let mut has_time_passed = |run: hsatap_trace::Run| {
        let now_ns = run.traces[0].process.heartbeat_ns;
        Duration::from_nanos(now_ns - *since_ns.get_or_insert(now_ns)) > ALL_CHORES
    };
    wait_until("the collector has done its chores", || {
        running.process.stderr().contains("planted at")
            || hsatap_trace::Run::open(running.trace()).is_ok_and(&mut has_time_passed)
    });
    running.cue("go on");
    running.wait()
}

fn reached_sites(stack: Stack) -> BTreeSet<String> {
    let run = run_past_cue(&with_watchdog(every_hook(stack, "PLANTED_SITES=sites")));
    run.output.assert_success();
    assert_eq!(internal_errors(&run.read_trace()), 0);
    let list = fs::read_to_string(run.path().join("sites")).expect("the list of sites");
    list.lines().map(str::to_owned).collect()
}

fn internal_errors(trace: &Trace) -> usize {
    let notes = trace.notes.iter();
    notes
        .filter(|note| note.text.contains("internal error"))
        .count()
}

/// Some locks are reached only in some runs, so only a `required` site must panic.
fn check_site(stack: Stack, site: &str, is_required: bool, untraced: &Run) {
    let mut scenario = every_hook(stack, &format!("PLANTED_PANIC={site}"));
    let is_watchdogs = site.starts_with("src/watchdog.rs");
    if is_watchdogs {
        scenario = with_watchdog(scenario);
    }
    let run = run_past_cue(&scenario);
    let output = &run.output;
    output.assert_success();
    assert_eq!(output.stdout, untraced.output.stdout);
    // After a panic the shim's signals are in no known state, and may be left to the runtime.
    let lines = output.stderr.lines();
    let added = Vec::from_iter(lines.filter(|line| !line.ends_with("Signals leaked.")));
    match added[..] {
        [] => assert!(!is_required, "no panic: {output}"),
        [line] if is_watchdogs => {
            assert!(line.contains("the recording goes on"), "{output}");
            let kernels = format!("\n{} kernels ran", run.read_trace().accounting.submitted);
            assert!(output.stdout.contains(&kernels), "{output}");
        }
        [line] => assert!(line.starts_with("hsatap: internal error"), "{output}"),
        _ => panic!("more than one line: {output}"),
    }
    if !run.trace_files().is_empty() {
        let trace = run.read_trace();
        assert_eq!(trace.damage, []);
        assert_eq!(internal_errors(&trace), added.len(), "notes of the error");
    }
}

fn the_program_outlives_a_panic_at_any_site(stack: Stack) {
    let (required, reached) = (sites::required(), reached_sites(stack));
    let unreached = required.iter().filter(|call| !reached.contains(&call.site));
    let unreached = Vec::from_iter(unreached.map(|call| (&call.site, &call.text)));
    assert!(unreached.is_empty(), "every_hook misses {unreached:#?}");

    let untraced = Scenario::new(stack, "hsa", "every_hook").without_log();
    let untraced = untraced.untraced().spawn();
    untraced.cue("go on");
    let untraced = untraced.wait();
    untraced.output.assert_success();

    println!("{} sites", reached.len());
    let fails = |site: &&String| {
        let is_required = required.iter().any(|call| call.site == **site);
        let check = || check_site(stack, site, is_required, &untraced);
        let outcome = catch_unwind(AssertUnwindSafe(check));
        outcome
            .inspect_err(|_| println!("that was {site}"))
            .is_err()
    };
    let failing = Vec::from_iter(reached.iter().filter(fails));
    assert!(failing.is_empty(), "{failing:#?}");
}

fn packets_after_a_panic_are_counted(stack: Stack) {
    let mut calls = sites::required().into_iter();
    let mark = calls.find(|call| call.text.starts_with("roctxMarkA:"));
    let request = format!("PLANTED_PANIC={}", mark.expect("a site for marks").site);
    let running = with_planted_shim(stack, "marks_halfway", &request)
        .arg(5000)
        .spawn();
    running.wait_for_trace("the error is noted", |trace| internal_errors(trace) == 1);
    running.cue("go on");
    let run = running.wait();
    run.assert_one_warning(&["internal error"]);
    let trace = run.read_trace();
    let missed: u64 = trace.queues.iter().map(|(_, queue)| queue.missed).sum();
    // Two barriers and a long kernel go with the short ones.
    assert_eq!((trace.accounting.timed, missed), (8, 5003));
}
