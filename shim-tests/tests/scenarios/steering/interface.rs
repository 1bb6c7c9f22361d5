//! What programs compile and link against: `hsatap.h` and the roctx functions.

use shim_tests::{Process, Scenario, Stack, on_each_stack};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

on_each_stack!(
    the_header_serves_c_and_cpp_with_and_without_the_shim,
    every_roctx_call_is_recorded_and_reaches_the_real_library,
    roctx_calls_succeed_without_a_real_library,
    the_real_roctx_library_outlives_its_dlclose,
);

/// Compiles a file of `programs/standalone` into `folder`, with no warning allowed.
fn compile(
    folder: &TempDir,
    command: &str,
    source: &str,
    result: &str,
    libraries: &[&Path],
) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut words, result) = (command.split(' '), folder.path().join(result));
    let mut compiler = Command::new(words.next().expect("a compiler"));
    compiler
        .args(words)
        .args(["-Wall", "-Wextra", "-pedantic", "-Werror", "-I"]);
    compiler
        .arg(tests.join("../include"))
        .arg(tests.join("programs/standalone").join(source));
    compiler.args(libraries).args(["-ldl", "-o"]).arg(&result);
    Process::start(&mut compiler, Duration::from_secs(600))
        .wait()
        .assert_success();
    result
}

fn the_header_serves_c_and_cpp_with_and_without_the_shim(stack: Stack) {
    let folder = TempDir::new().expect("a folder");
    for compiler in ["gcc -std=c99", "g++ -O2 -std=c++11 -x c++"] {
        let program = compile(&folder, compiler, "header.c", "program", &[]);
        let scenario = Scenario::command(stack, program);
        assert_eq!(
            scenario.clone().untraced().run().output.stdout,
            "start 0\nagain 0\nstop 0\ntag -1\ntime -1\nthe program is not running under hsatap\n"
        );
        let traced = scenario.run().output;
        let expected = "start 0\nagain -1\nstop 0\ntag -1\ntime -1\nno HSA runtime is being traced";
        assert!(traced.stdout.starts_with(expected), "{traced}");
    }
}

const LIBRARY: &str = "gcc -shared -fPIC";

fn every_roctx_call_is_recorded_and_reaches_the_real_library(stack: Stack) {
    let folder = TempDir::new().expect("a folder");
    for name in ["libroctx64.so.4", "librocprofiler-sdk-roctx.so.1"] {
        let real = compile(&folder, LIBRARY, "roctx.c", name, &[]);
        let user = compile(&folder, LIBRARY, "roctx_user.c", "user.so", &[&real]);
        let scenario = Scenario::new(stack, "hsa", "private_library").arg(user.display());
        // The library prints each call and its caller each result, so equal output is the proof.
        let run = scenario.check();
        assert_eq!(
            run.output.stdout.matches("roctx").count(),
            14,
            "{}",
            run.output
        );
        let trace = run.read_trace();
        let ranges = trace.range_instances().flat_map(|it| trace.range(it.range));
        let mut labels = Vec::from_iter(ranges.map(|range| range.label.to_string()));
        labels.extend(trace.marks().map(|mark| trace.text(mark.text).to_string()));
        labels.sort();
        assert_eq!(labels, ["marked", "pushed", "started"]);
        let masks = trace
            .recording_changes
            .iter()
            .map(|change| change.gpu_mask != 0);
        assert_eq!(Vec::from_iter(masks), [true, false, true]);
    }
}

fn roctx_calls_succeed_without_a_real_library(stack: Stack) {
    let folder = TempDir::new().expect("a folder");
    let user = compile(&folder, LIBRARY, "roctx_user.c", "user.so", &[]);
    let scenario = Scenario::new(stack, "hsa", "private_library").arg(user.display());
    for mode in ["full", "off"] {
        let output = scenario.clone().env("HSATAP_MODE", mode).run().output;
        let results = output
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("= "));
        assert_eq!(Vec::from_iter(results).join(" "), "0 0 1 0 0 0 0 0 0 0 4 1");
    }
}

fn the_real_roctx_library_outlives_its_dlclose(stack: Stack) {
    let folder = TempDir::new().expect("a folder");
    let real = compile(&folder, LIBRARY, "roctx.c", "libroctx64.so.4", &[]);
    let scenario = Scenario::new(stack, "hsa", "unloads_roctx").arg(real.display());
    assert_eq!(
        scenario.run().output.stdout,
        "roctxRangePushA loaded\nroctxRangePushA closed\nunloads_roctx: done\n"
    );
}
