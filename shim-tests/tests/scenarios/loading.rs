//! The ways in: exports for linked programs, the API table for those that use `dlsym`.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use shim_tests::{Process, Scenario, Stack, on_each_stack, shim_path};

on_each_stack!(
    linked_calls_pass_through_the_exports_once_each,
    a_restarted_runtime_is_traced_both_times,
    python_is_traced_through_ctypes,
    a_private_copy_of_the_runtime_is_the_one_traced,
    the_end_of_a_second_runtime_leaves_the_first_alone,
    a_process_that_never_starts_hsa_is_left_alone,
    mode_off_records_nothing,
    a_bad_setting_gets_one_line_and_the_default,
);

fn inspect_shim(tool: &str, flags: &[&str]) -> String {
    let output = Process::output(Command::new(tool).args(flags).arg(shim_path()));
    output.assert_success();
    output.stdout
}

#[test]
fn the_entry_points_are_exported() {
    let symbols = inspect_shim("nm", &["-D", "--defined-only"]);
    let names: HashSet<_> = symbols.split_whitespace().collect();
    for name in [
        "OnLoad",
        "OnUnload",
        "hsa_init",
        "hsa_queue_create",
        "hsa_queue_destroy",
        "hsa_signal_create",
        "hsa_signal_destroy",
        "hsa_signal_store_relaxed",
        "hsa_signal_store_screlease",
        "hsa_signal_wait_relaxed",
        "hsa_signal_wait_scacquire",
    ] {
        assert!(names.contains(name), "{name} is not among:\n{symbols}");
    }
}

#[test]
fn the_shim_links_no_rocm_library() {
    let section = inspect_shim("readelf", &["--dynamic"]);
    let needed: Vec<_> = section
        .lines()
        .filter(|line| line.contains("NEEDED"))
        .collect();
    assert!(
        needed.iter().any(|line| line.contains("libc.so")),
        "{section}"
    );
    assert!(
        !needed
            .iter()
            .any(|line| line.contains("hsa") || line.contains("amd")),
        "{section}"
    );
}

/// The contents of the library that comes first in the scenario's `LD_PRELOAD`.
fn preloaded(scenario: Scenario) -> Vec<u8> {
    let list = scenario.arg("LD_PRELOAD").run().output.stdout;
    fs::read(list.trim_end().split(':').next().unwrap()).unwrap()
}

#[test]
fn the_tool_and_a_bare_preload_test_the_same_library() {
    let printenv = Scenario::command(Stack::System, "printenv");
    assert!(preloaded(printenv.clone().through_tool(&[])) == preloaded(printenv));
}

#[test]
fn the_tool_can_be_given_another_library() {
    let mut other = fs::read(shim_path()).unwrap();
    other.push(0);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &other).unwrap();
    let printenv = Scenario::command(Stack::System, "printenv").through_tool(&[]);
    assert!(preloaded(printenv.env("LIBHSATAP_PATH", file.path())) == other);
}

fn linked_calls_pass_through_the_exports_once_each(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "counted_calls");
    let output = scenario
        .env("HSATAP_LOG", "hsatap::calls=trace")
        .run()
        .output;
    let words: Vec<_> = output.stderr.split_whitespace().collect();
    let logged = |way, function| {
        words
            .windows(2)
            .filter(|pair| pair == &[way, function])
            .count()
    };
    let made: Vec<_> = output
        .stdout
        .lines()
        .filter(|line| line.starts_with("hsa_"))
        .collect();
    assert_eq!(made.len(), 8);
    for line in made {
        let (function, calls) = line.split_once(' ').unwrap();
        let calls: usize = calls.parse().unwrap();
        let seen = (logged("export", function), logged("hook", function));
        assert_eq!(seen, (calls, calls), "{function}: {}", output.stderr);
    }
}

fn a_restarted_runtime_is_traced_both_times(stack: Stack) {
    let run = Scenario::new(stack, "dynamic", "restart").check();
    assert_eq!(run.names(), [&["stage_a"; 3][..], &["stage_b"; 5]].concat());
}

fn python_is_traced_through_ctypes(stack: Stack) {
    let code_objects = stack.program("..");
    let run = Scenario::python(stack, "hip_by_ctypes.py")
        .arg(code_objects.display())
        .check();
    assert_eq!(run.output.stdout, "counted 5\n");
    assert_eq!(run.names(), ["post"; 5]);
}

/// The program itself checks that the machine's runtime was not loaded too.
fn a_private_copy_of_the_runtime_is_the_one_traced(stack: Stack) {
    const SONAME: &[u8] = b"libhsa-runtime64.so.1";
    let finder = Scenario::new(stack, "dynamic", "runtime_path")
        .untraced()
        .run();
    let original = fs::read(finder.output.stdout.lines().next().unwrap()).unwrap();
    let places = original
        .windows(SONAME.len())
        .enumerate()
        .filter(|(_, text)| *text == SONAME);
    let places: Vec<_> = places.map(|(at, _)| at).collect();
    for name in ["libhsa-runtime64-x.so", "libvendored-rocr.so.1"] {
        let mut copy = original.clone();
        for &at in &places {
            copy[at..][..SONAME.len()].copy_from_slice(name.as_bytes());
        }
        let path = finder.path().join(name);
        fs::write(&path, copy).unwrap();
        let run = Scenario::new(stack, "dynamic", "private_runtime")
            .arg(path.display())
            .check();
        assert_eq!(run.names().len(), 8);
    }
}

fn the_end_of_a_second_runtime_leaves_the_first_alone(stack: Stack) {
    let run = Scenario::new(stack, "dynamic", "second_runtime").run();
    run.assert_complete();
    assert_eq!(run.names().len(), 8);
    run.assert_one_warning(&["a second copy"]);
}

fn a_process_that_never_starts_hsa_is_left_alone(stack: Stack) {
    let run = Scenario::new(stack, "dynamic", "no_gpu_work").run();
    assert!(!run.trace().exists());
    assert_eq!(run.output.stderr, "");
}

fn mode_off_records_nothing(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "stages").software_gpu();
    let run = scenario.env("HSATAP_MODE", "off").run();
    assert!(run.trace_files().is_empty());
    let signals: Vec<_> = run
        .log()
        .kernels()
        .iter()
        .map(|kernel| kernel.signal)
        .collect();
    assert_eq!(signals, [0; 8]);
}

fn a_bad_setting_gets_one_line_and_the_default(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "stages")
        .env("HSATAP_MODE", "fast")
        .run();
    run.assert_complete();
    let lines: Vec<_> = run
        .output
        .stderr
        .lines()
        .filter(|line| line.contains("HSATAP_MODE"))
        .collect();
    assert!(
        matches!(lines[..], [line] if line.contains("fast") && line.contains("full")),
        "{}",
        run.output
    );
}
