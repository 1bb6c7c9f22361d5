//! `hsatap doctor`, on sound set-ups and on each kind of broken one.

use std::fs;

use shim_tests::{Run, Scenario, Signal, Stack, on_each_stack, tool_path, wait_until};

use crate::stand_in::{built, on};

on_each_stack!(
    a_sound_set_up_has_no_problem,
    each_command_processor_meets_the_assumptions,
    the_cooperative_queue_is_shared_and_traced,
    a_commands_runtime_is_found_by_running_it,
);

fn doctor(stack: Stack, arguments: &[&str]) -> Scenario {
    let tool = Scenario::command(stack, tool_path())
        .untraced()
        .arg("doctor");
    arguments.iter().fold(tool, Scenario::arg)
}

fn on_stand_in(release: &str, arguments: &[&str]) -> Scenario {
    on(release, doctor(Stack::System, arguments))
}

/// Requires a line that has all these words.
#[track_caller]
fn assert_line(run: &Run, words: &[&str]) {
    let mut lines = run.output.stdout.lines();
    let found = lines.any(|line| words.iter().all(|word| line.contains(word)));
    assert!(found, "no line has {words:?}: {}", run.output);
}

/// Requires a finding of this level and topic whose text has these words.
#[track_caller]
fn assert_found(run: &Run, level: &str, topic: &str, words: &str) {
    assert_line(run, &[&format!("{level:8} {topic:14} "), words]);
}

/// Requires status 1, and a problem with these words that is followed by its fix.
#[track_caller]
fn assert_problem(scenario: Scenario, problem: &str, fix: &str) -> Run {
    let run = scenario.run_to_any_end();
    assert_eq!(run.output.status.code(), Some(1), "{}", run.output);
    let lines: Vec<_> = run.output.stdout.lines().collect();
    let is_it = |pair: &[&str]| {
        pair[0].starts_with("PROBLEM")
            && pair[0].contains(problem)
            && pair[1].contains("fix: ")
            && pair[1].contains(fix)
    };
    assert!(lines.windows(2).any(is_it), "{}", run.output);
    run
}

fn a_sound_set_up_has_no_problem(stack: Stack) {
    let run = doctor(stack, &[]).gpus(2).run();
    assert_line(&run, &["ok", "runtime", "libhsa-runtime64.so.1."]);
    assert_line(&run, &["ok", "API table", "1016 bytes"]);
    for gpu in ["GPU 0", "GPU 1"] {
        assert_line(&run, &["ok", gpu, "gfx906"]);
        assert_line(&run, &["ok", "marker", gpu]);
    }
    assert_line(&run, &["ok", "trace", "marker"]);
    assert!(!run.trace().exists());
}

const RING_TOPICS: [&str; 5] = [
    "batches",
    "idle queue",
    "blocked queue",
    "write order",
    "slot reuse",
];
const FORWARDING_TOPICS: [&str; 5] = [
    "producers",
    "tags",
    "queue settings",
    "direct stores",
    "device enqueue",
];

fn hardware_doctor(stack: Stack) -> Scenario {
    doctor(stack, &["--hardware"]).without_log()
}

fn each_command_processor_meets_the_assumptions(stack: Stack) {
    for processor in ["sampling", "bounded", "polling", "eager", "lagging"] {
        let run = hardware_doctor(stack)
            .env("SOFTGPU_PROCESSOR", processor)
            .run();
        for topic in ["stamps", "barrier", "tick order", "clock", "CU mask"] {
            assert_found(&run, "ok", topic, "");
        }
        for topic in RING_TOPICS {
            assert_found(&run, "ok", topic, "host memory");
        }
        for topic in FORWARDING_TOPICS {
            assert_found(&run, "ok", topic, "each ran once");
            assert_found(&run, "ok", "trace", topic);
        }
        assert_found(&run, "note", "GPU cost", "host memory");
        assert_found(&run, "note", "not checked", "");
    }
}

fn the_cooperative_queue_is_shared_and_traced(stack: Stack) {
    let run = hardware_doctor(stack).run();
    assert_found(&run, "ok", "cooperative", "the same queue");
    assert_found(&run, "ok", "shared queue", "each ran once");
    assert_found(&run, "ok", "trace", "shared queue");
}

fn assert_a_device_ring_is_checked(scenario: Scenario) {
    let run = scenario.run_to_any_end();
    for topic in RING_TOPICS {
        assert_found(&run, "ok", topic, "device memory");
    }
    assert_found(&run, "note", "GPU cost", "device memory");
}

#[test]
fn a_ring_in_device_memory_is_made_by_a_variable_on_rocm_6_3() {
    assert_a_device_ring_is_checked(hardware_doctor(Stack::Rocm63));
}

#[test]
fn a_ring_in_device_memory_is_checked_where_there_is_one() {
    assert_a_device_ring_is_checked(on_stand_in("newest", &["--hardware"]));
    let without = hardware_doctor(Stack::Rocm61).run_to_any_end();
    assert_found(&without, "note", "device ring", "makes none");
    // This stand-in aborts when it is asked for one.
    let crashing = on_stand_in("7.0", &["--hardware"]).run();
    assert_found(&crashing, "note", "device ring", "makes none");
}

/// The shell would go on for ever, and the runtime starts only in its child.
fn a_commands_runtime_is_found_by_running_it(stack: Stack) {
    let script = format!("'{}' stages; sleep 1000", stack.program("hsa").display());
    let run = doctor(stack, &["--", "sh", "-c", &script]).run();
    assert_line(&run, &["ok", "command", "libhsa-runtime64"]);
}

#[test]
fn a_commands_private_runtime_is_the_one_checked() {
    let (folder, program) = (built(""), built("program"));
    let private = format!("LD_LIBRARY_PATH={}", folder.display());
    let run = doctor(Stack::System, &["--", "env", &private])
        .arg(program.display())
        .arg("unknown_packet")
        .env("STANDIN_ROCM", "7.0")
        .run();
    assert_line(&run, &["ok", "runtime", "stand-in/libhsa-runtime64"]);
    assert_line(&run, &["ok", "API table", "608 bytes"]);
    assert_line(&run, &["0 problems, 0 warnings"]);
}

#[test]
fn a_command_that_starts_no_runtime_is_a_problem() {
    let failing = on_stand_in(
        "7.0",
        &["--", "sh", "-c", "echo no such module >&2; exit 3"],
    );
    assert_problem(failing, "no such module", "GPU");
    let slow = on_stand_in("7.0", &["--timeout", "1s", "--", "sleep", "1000"]);
    assert_problem(slow, "no HSA runtime within 1s", "--timeout");
}

#[test]
fn a_missing_command_is_an_error_of_use() {
    let run = on_stand_in("7.0", &["--", "no-such-program"]).run_to_any_end();
    assert_eq!(run.output.status.code(), Some(2));
    assert!(
        run.output.stderr.contains("no-such-program"),
        "{}",
        run.output
    );
}

#[test]
fn an_interrupted_doctor_takes_the_command_along() {
    let running = on_stand_in("7.0", &["--", "sh", "-c", "echo $$ >pid; exec sleep 1000"]).spawn();
    let pid = || fs::read_to_string(running.path().join("pid")).unwrap_or_default();
    wait_until("the command runs", || pid().ends_with('\n'));
    running.process.signal(Signal::INT);
    let command_line = format!("/proc/{}/cmdline", pid().trim());
    wait_until("the command has ended", || {
        fs::read(&command_line).unwrap_or_default().is_empty()
    });
}

#[test]
fn a_broken_runtime_or_gpu_is_named_with_a_fix() {
    for (fault, problem, fix) in [
        ("no-driver", "hsa_init failed", "/dev/"),
        ("no-gpu", "finds none", "/dev/"),
        ("crash-at-start", "while starting the runtime", "rocminfo"),
        ("no-stamps", "without a timestamp", "bug report"),
    ] {
        assert_problem(
            on_stand_in("7.0", &[]).env("STANDIN_FAULT", fault),
            problem,
            fix,
        );
    }
}

#[test]
fn a_gpu_that_never_answers_does_not_hang_the_doctor() {
    let stuck = on_stand_in("7.0", &["--timeout", "10s"]).env("STANDIN_FAULT", "stuck-gpu");
    assert_problem(stuck, "while waiting for a marker on GPU 0", "dmesg");
}

/// Runs the hardware check on a GPU with a planted fault, and requires a problem of each topic.
#[track_caller]
fn assert_fault_is_found(fault: &str, topics: &[&str], words: &str) {
    let scenario = on_stand_in("newest", &["--hardware", "--timeout", "10s"]);
    let run = assert_problem(scenario.env("STANDIN_FAULT", fault), words, "bug report");
    for topic in topics {
        assert_found(&run, "PROBLEM", topic, words);
    }
}

#[test]
fn wrong_stamps_fail_the_hardware_check() {
    assert_fault_is_found("no-stamps", &["stamps"], "600 of 600");
    assert_fault_is_found("early-stamps", &["marker", "barrier", "clock"], "");
    assert_fault_is_found("clock-per-queue", &["tick order"], "ended before");
}

#[test]
fn a_trace_without_a_checks_packets_is_a_problem() {
    assert_fault_is_found("reversed-stamps", &["trace"], "of 4096 packets");
}

#[test]
fn a_packet_that_runs_twice_or_early_fails_each_check_that_counts() {
    let topics = [
        &FORWARDING_TOPICS[..],
        &["batches", "write order", "slot reuse"],
    ]
    .concat();
    assert_fault_is_found("repeated-packets", &topics, ", 0 ran out of order");
    assert_fault_is_found("swapped-packets", &topics, ", 0 ran twice");
}

#[test]
fn a_lost_cu_mask_is_a_problem() {
    assert_fault_is_found("lost-cu-mask", &["CU mask"], "differs");
}

#[test]
fn a_doorbell_that_stops_at_the_rings_end_is_a_problem() {
    assert_fault_is_found("stop-at-ring-end", &["probe"], "batch with one doorbell");
}

#[test]
fn a_read_index_that_never_catches_up_is_a_problem() {
    assert_fault_is_found("late-read-index", &["probe"], "an idle queue's read index");
}

#[test]
fn a_blocked_queue_that_frees_no_slots_is_a_problem() {
    let words = "a blocked queue's read index";
    assert_fault_is_found("read-index-only-when-idle", &["probe"], words);
}

#[test]
fn a_gpu_that_needs_headers_before_the_write_index_is_a_problem() {
    assert_fault_is_found("skipped-invalid-headers", &["write order"], "never ran");
}

#[test]
fn a_gpu_that_reads_a_freed_slot_is_a_problem() {
    assert_fault_is_found("late-slot-read", &["slot reuse"], "never ran");
}

#[test]
fn a_file_that_is_no_runtime_is_a_problem() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libhsa-runtime64.so.1"), "text").unwrap();
    let scenario = doctor(Stack::System, &[]).env("LD_LIBRARY_PATH", folder.path());
    assert_problem(
        scenario.env("ROCM_PATH", folder.path()),
        "cannot load it",
        "LD_LIBRARY_PATH",
    );
}

#[test]
fn an_unknown_table_is_a_problem() {
    assert_problem(
        on_stand_in("unknown-root-major", &[]),
        "version 4",
        "hsatap",
    );
}

#[test]
fn only_a_table_larger_than_any_known_gets_a_note() {
    let has_note = |release| {
        let run = on_stand_in(release, &[]).run();
        assert_line(&run, &["0 problems, 0 warnings"]);
        run.output.stdout.contains("larger than any")
    };
    assert!(has_note("larger-table") && !has_note("newest"));
}

#[test]
fn other_tools_are_listed_and_a_lock_out_is_a_problem() {
    let named = on_stand_in("7.0", &[]).env("HSA_TOOLS_LIB", built("libnamed-tool.so"));
    assert_line(&named.run(), &["other tools", "libnamed-tool.so"]);

    let folder = tempfile::tempdir().unwrap();
    let sdk = folder.path().join("librocprofiler-sdk.so");
    fs::copy(built("libsdk-tool.so"), &sdk).unwrap();
    let beside_sdk = on_stand_in("7.0", &[]).env("LD_PRELOAD", sdk);
    assert_line(
        &beside_sdk.run(),
        &["other tools", "librocprofiler-sdk.so is loaded"],
    );
    let locked_out = beside_sdk.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0");
    assert_problem(locked_out, "API table", "HSA_TOOLS_ROCPROFILER_V1_TOOLS");
}

#[test]
fn harmful_settings_are_problems() {
    for (name, value, problem, fix) in [
        ("HSATAP_MODE", "fast", "HSATAP_MODE", "full"),
        (
            "HSATAP_OUTPUT",
            "/dev/null/traces",
            "/dev/null",
            "HSATAP_OUTPUT",
        ),
    ] {
        assert_problem(on_stand_in("7.0", &[]).env(name, value), problem, fix);
    }
}

#[test]
fn the_direct_doorbell_only_gets_a_note() {
    const VARIABLE: &str = "DEBUG_CLR_DIRECT_DOORBELL";
    let with = |value| on_stand_in("7.0", &[]).env(VARIABLE, value).run();
    assert_found(&with("1"), "note", "settings", VARIABLE);
    assert!(!with("0").output.stdout.contains(VARIABLE));
}

#[test]
fn an_output_folder_on_a_network_is_written_by_a_thread() {
    let run = on_stand_in("7.0", &[])
        .env("LD_PRELOAD", built("libnetwork-folder.so"))
        .env("HSATAP_OUTPUT", "nfs/traces")
        .run();
    assert_line(&run, &["output", "nfs/traces", "written by a thread"]);
}
