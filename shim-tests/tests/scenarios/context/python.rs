//! Recorded stacks against Python's own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;

use hsatap_trace::Trace;
use serde_json::{Value, json};
use shim_tests::{Run, Scenario, Stack, all_packets, in_checkout, on_stacks, prepared, tool};

use super::rows;

// HIP 5 has no table, so there the stack is taken when the packet is.
on_stacks!([system, rocm_7_2], all adds []: the_machines_python_is_read);
on_stacks!([rocm_7_2], all adds []: without_its_source_python_is_left_alone);

macro_rules! versions {
    ($($name:ident $version:literal),*) => {$(
        #[test]
        #[ignore = "runs with --all"]
        fn $name() {
            stacks_are_pythons_own(&launching(Stack::Rocm72, prepared("python", &[$version])).run());
        }
    )*};
}
versions!(python_3_9 "3.9", python_3_10 "3.10", python_3_11 "3.11", python_3_12 "3.12", python_3_13 "3.13", python_3_14 "3.14");

fn launching(stack: Stack, python: impl AsRef<OsStr>) -> Scenario {
    Scenario::command(stack, python)
        .arg(in_checkout("shim-tests/programs/python/stacks.py").display())
        .arg(stack.program("../kernels-gfx906.co").display())
        .without_log()
}

/// Each process's pid, and the stack of each of its launches by number.
fn recorded(run: &Run) -> Vec<(u32, BTreeMap<u64, Value>)> {
    let of_process = |trace: Trace| {
        let kernels = all_packets(&trace)
            .into_iter()
            .filter(|it| it.is_kernel() && trace.kernel_name(it.argument) == "empty()");
        let stacks = kernels.map(|kernel| {
            let frames = trace.frames(trace.context(kernel.context).unwrap().frame);
            let frames = frames
                .iter()
                .map(|it| json!([&*it.function, &*it.file, it.line]));
            (
                trace.launches.get(kernel.argument).unwrap().grid[0].into(),
                Value::from_iter(frames),
            )
        });
        (trace.process.pid, stacks.collect())
    };
    run.trace_files()
        .iter()
        .map(|file| of_process(Trace::open(file).unwrap()))
        .collect()
}

fn stacks_are_pythons_own(run: &Run) {
    let (processes, mut compared) = (recorded(run), 0);
    assert_eq!(processes.len(), 2);
    for (pid, mut stacks) in processes {
        for line in fs::read_to_string(run.path().join(format!("stacks-{pid}")))
            .unwrap()
            .lines()
        {
            let (number, expected): (u64, Value) = tool::parse(line);
            assert_eq!(stacks.remove(&number), Some(expected), "launch {number}");
            compared += 1;
        }
        assert!(stacks.is_empty(), "{stacks:?}");
    }
    assert!(compared > 1100, "{compared}");
}

fn the_machines_python_is_read(stack: Stack) {
    let run = launching(stack, "python3").run();
    stacks_are_pythons_own(&run);
    let kernel = &run.full_order(&["--stack", "--hide-runtime"])[0];
    assert!(
        kernel["site"]["function"] == "launch" && kernel["site"] == kernel["stack"][0],
        "{kernel}"
    );
}

fn assert_no_stacks(run: &Run) {
    let stacks = Vec::from_iter(recorded(run).into_iter().flat_map(|it| it.1.into_values()));
    assert!(stacks.len() > 1100 && stacks.iter().all(|it| rows(it).is_empty()));
}

fn without_its_source_python_is_left_alone(stack: Stack) {
    assert_no_stacks(
        &launching(stack, "python3")
            .env("HSATAP_CONTEXT", "hip")
            .run(),
    );
    let script = "import ctypes, types
slots = lambda: ctypes.string_at(id(types.CodeType) + 24, 64)
before = slots()
ctypes.CDLL('libamdhip64.so.5').hipInit(0)
print(slots() == before)";
    for (sources, is_untouched) in [("none", "True\n"), ("all", "False\n")] {
        let run = Scenario::command(stack, "python3")
            .arg("-c")
            .arg(script)
            .env("HSATAP_CONTEXT", sources)
            .run();
        assert_eq!(run.output.stdout, is_untouched);
    }
}

#[test]
#[ignore = "runs with --all"]
fn unknown_and_free_threaded_builds_are_left_alone() {
    for version in ["3.8", "3.14t"] {
        let run = launching(Stack::Rocm72, prepared("python", &[version])).run();
        assert_no_stacks(&run);
        let notes = run.full_report()["notes"].to_string();
        assert!(notes.contains("Python's lines are unknown"), "{notes}");
    }
}
