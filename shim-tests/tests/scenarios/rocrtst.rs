//! rocrtst, AMD's test suite for ROCr: each of its tests that passes untraced must pass traced.

use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use shim_tests::{Run, Scenario, Stack, on_stacks, prepared};

on_stacks!([], all adds [rocm_7_2]: what_passes_untraced_passes_traced);

const SETTINGS: [Option<(&str, &str)>; 3] = [
    None,
    Some(("HSATAP_MARKERS", "kernel")),
    Some(("HSATAP_SERIALIZE", "all")),
];

/// Tests that need what the software GPU lacks are not here. They fail untraced within a second,
/// and count by themselves once it has learnt enough.
const LEFT_OUT: [&str; 5] = [
    // Racy: they expect that their kernels are still running after a wait of under a millisecond.
    "rocrtstFunc.DISABLED_Aql_Barrier_Bit_Set",
    "rocrtstFunc.DISABLED_Aql_Barrier_Bit_Not_Set",
    // Racy: its threads start and stop ROCr at once, which crashes untraced.
    "rocrtstFunc.Concurrent_Init_Shutdown_Test",
    // Too slow untraced.
    "rocrtstFunc.Max_Reference_Count",
    "rocrtstStress.Queue_CAS_Write_Index_ConcurrentTest",
];

/// Without a floor, a set-up in which nothing runs would pass.
const LEAST_PASSING_UNTRACED: usize = 45;
const USUAL_LIMIT: Duration = Duration::from_secs(60);

fn time_limit(name: &str) -> Duration {
    // These two submit 700,000 kernels each, which takes minutes when every kernel runs alone.
    if name.contains("AQL_Dispatch_Time_Multi") {
        15 * USUAL_LIMIT
    } else {
        USUAL_LIMIT
    }
}

/// `timeout` turns a hang into one more failure, so that the other tests still run.
fn rocrtst(stack: Stack, folder: &Path, limit: Duration) -> Scenario {
    Scenario::command(stack, "timeout")
        .time_limit(2 * limit)
        .arg("--kill-after=5")
        .arg(limit.as_secs())
        .arg(folder.join("rocrtst64").display())
        .arg("--gtest_also_run_disabled_tests")
        .env("ROCRTST_KERNELS_PATH", folder)
        .without_log()
}

fn test_names(stack: Stack, folder: &Path) -> Vec<String> {
    let rocrtst = rocrtst(stack, folder, USUAL_LIMIT);
    let listing = rocrtst.arg("--gtest_list_tests").untraced().run();
    let (mut suite, mut names) = ("", Vec::new());
    for line in listing.output.stdout.lines() {
        match line.strip_prefix("  ") {
            Some(test) => names.push(format!("{suite}{test}")),
            None => suite = line,
        }
    }
    for name in LEFT_OUT {
        assert!(names.contains(&name.into()), "rocrtst has no {name}");
    }
    names.retain(|name| !LEFT_OUT.contains(&name.as_str()));
    names
}

fn has_passed(run: &Run) -> bool {
    run.output.status.success() && run.output.stdout.contains("[  PASSED  ] 1 test.")
}

/// The settings under which the test fails, or `None` if it fails untraced.
fn traced_failures(stack: Stack, folder: &Path, name: &str) -> Option<Vec<String>> {
    let test = rocrtst(stack, folder, time_limit(name)).arg(format!("--gtest_filter={name}"));
    if !has_passed(&test.clone().untraced().run_to_any_end()) {
        println!("{name} fails untraced");
        return None;
    }
    let failure = |setting: Option<(&str, &str)>| {
        let set = |test: Scenario, &(variable, value): &(&str, &str)| test.env(variable, value);
        let run = setting.iter().fold(test.clone(), set).run_to_any_end();
        let what = match (has_passed(&run), run.trace_files().is_empty()) {
            (true, false) => return None,
            (true, true) => "left no trace",
            (false, _) => "failed",
        };
        println!("{}", run.output);
        Some(format!("{name} {what} with {setting:?}"))
    };
    Some(SETTINGS.into_iter().filter_map(failure).collect())
}

fn what_passes_untraced_passes_traced(stack: Stack) {
    let folder = prepared("rocrtst", &[]);
    let names = Mutex::new(test_names(stack, &folder));
    // From the end, where the long ones are.
    let next_name = || names.lock().unwrap().pop();
    let work = || {
        let names = std::iter::from_fn(next_name);
        Vec::from_iter(names.filter_map(|name| traced_failures(stack, &folder, &name)))
    };
    // Most tests sleep for longer than they compute.
    let results: Vec<Vec<String>> = thread::scope(|scope| {
        let workers = [(); 3].map(|()| scope.spawn(work));
        let results = workers.into_iter().map(|worker| worker.join().unwrap());
        results.flatten().collect()
    });

    let (passing, failures) = (results.len(), results.concat());
    println!("{passing} tests pass untraced");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(passing >= LEAST_PASSING_UNTRACED, "too few pass untraced");
}
