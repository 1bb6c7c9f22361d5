//! What `hsatap races` says and does, beside finding races.

use super::{grades, line_of, program, races};
use shim_tests::{Scenario, Signal, Stack};

const STACK: Stack = Stack::Rocm72;

#[test]
fn it_says_beforehand_what_it_will_do_and_afterwards_what_it_could_not_see() {
    let run = program(STACK, "missing_wait")
        .through("races", &[])
        .run_to_any_end();
    let (output, line) = (
        &run.output,
        line_of("racy.cpp", "missing_wait", "second").unwrap(),
    );
    assert!(
        output
            .stderr
            .lines()
            .next()
            .unwrap()
            .contains("up to 10 times"),
        "{output}"
    );
    assert_eq!(
        output.stderr.matches("missing_wait: done").count(),
        1,
        "{output}"
    );
    let second = format!("`consume` on stream 2 at racy.cpp:{line}, which reads it in argument 1");
    for part in [
        "Confirmed: nothing orders",
        &second,
        "in 4 runs",
        "stored in device memory",
        "host's own accesses",
        "64 MiB",
    ] {
        assert!(output.stdout.contains(part), "{part} in {output}");
    }
    assert_eq!(run.trace_files().len(), 0);

    let output = program(STACK, "integer_atomics")
        .through("races", &[])
        .run()
        .output;
    assert!(
        output.stdout.starts_with("Among")
            && output.stdout.contains("1 possible (--possible shows them)"),
        "{output}"
    );
    assert!(
        !output.stdout.to_lowercase().contains("no race"),
        "{output}"
    );
}

#[test]
fn it_keeps_to_its_runs_and_then_says_less() {
    for (name, runs, grade) in [
        ("fill_then_kernel", 1, "likely"),
        ("missing_wait", 1, "possible"),
        ("missing_wait", 3, "likely"),
    ] {
        let command =
            program(STACK, name).wrapped_in(&["sh", "-c", r#"echo >> runs; exec "$@""#, "sh"]);
        let run = command
            .through(
                "races",
                &["--json", "--possible", &format!("--runs={runs}")],
            )
            .run();
        assert_eq!(
            grades(&shim_tests::tool::parse(&run.output.stdout)),
            [grade],
            "{}",
            run.output
        );
        assert_eq!(std::fs::read(run.path().join("runs")).unwrap().len(), runs);
    }
}

#[test]
fn each_process_of_a_command_is_checked() {
    let script = r#""$1" stream_wait && "$@" && "$1" two_writers"#;
    let command = program(STACK, "halves_by_index").wrapped_in(&["sh", "-c", script, "sh"]);
    let report = races(
        command
            .env("HSATAP_MODE", "off")
            .env("HIP_LAUNCH_BLOCKING", "1"),
        &[],
    );
    assert_eq!(grades(&report), ["confirmed"], "{report:#}");
    assert_eq!(report["dropped"]["disjoint"], 1, "{report:#}");
}

#[test]
#[ignore = "runs with --all"]
fn a_rerun_that_loops_on_its_wrong_result_is_ended() {
    let command =
        program(STACK, "loops_when_wrong").wrapped_in(&["sh", "-c", r#""$@"; true"#, "sh"]);
    assert_eq!(grades(&races(command, &[])), ["confirmed"]);
}

#[test]
fn a_signal_ends_it_and_leaves_no_file() {
    let running = program(STACK, "flag_polled_by_the_host")
        .env("TMPDIR", ".")
        .through("races", &[])
        .spawn();
    running.process.wait_for_text("run 2");
    running.process.signal(Signal::TERM);
    let run = running.wait();
    run.output.assert_killed_by(Signal::TERM);
    let left = Vec::from_iter(
        run.path()
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().file_name()),
    );
    assert!(!format!("{left:?}").contains("hsatap-races"), "{left:?}");
}

#[test]
fn a_program_without_hip_6_is_refused() {
    for scenario in [
        program(Stack::Rocm61, "missing_wait"),
        Scenario::command(STACK, "true").software_gpu(),
    ] {
        let output = scenario.through("races", &[]).run_to_any_end().output;
        assert!(
            output.status.code() == Some(2)
                && output.stderr.contains("HIP 6 or later")
                && output.stdout.is_empty(),
            "{output}"
        );
    }
}

#[test]
fn shuffling_gives_streams_queues_of_their_own_unless_the_user_has_chosen() {
    let queues = |scenario: Scenario| scenario.run().read_trace().queues.values().len();
    let plain = program(STACK, "pipelined_chunks").env("DEBUG_HIP_DYNAMIC_QUEUES", "0");
    let shuffled = plain.clone().env("HSATAP_SHUFFLE", "1");
    assert_eq!(
        [
            plain,
            shuffled.clone(),
            shuffled.env("GPU_MAX_HW_QUEUES", "2")
        ]
        .map(queues),
        [4, 7, 2]
    );
}
