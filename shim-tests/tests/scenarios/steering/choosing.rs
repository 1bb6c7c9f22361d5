//! Which GPUs and kernels are recorded, and when.

use super::{ctl, rows};
use shim_tests::{Run, Scenario, Stack, all_packets, on_each_stack, wait_until};

on_each_stack!(
    only_the_chosen_gpu_is_recorded,
    patterns_choose_kernels,
    a_paused_shim_adds_no_packet,
    start_and_stop_claim_gpus,
    ctl_steers_a_running_job,
    windows_open_as_often_as_asked,
    a_bad_value_gets_one_line_and_the_default,
);

/// The recorded kernels in completion order, each as its stage's letter and its GPU.
fn recorded(run: &Run) -> String {
    let stages = run.order().into_iter();
    let short = stages.map(|row| {
        format!(
            "{}{}",
            row.bare_name().trim_start_matches("stage_"),
            row.gpu
        )
    });
    Vec::from_iter(short).join(" ")
}

fn only_the_chosen_gpu_is_recorded(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "stages_on_two_gpus").gpus(2);
    let run = scenario.clone().env("HSATAP_DEVICES", "1").run();
    assert_eq!(recorded(&run), "a1 b1");
    assert_eq!(run.report().kernels.filtered, 2);
    let report = run.full_report();
    let gpu = rows(&report["gpus"])
        .iter()
        .find(|row| row["gpu"] == 1)
        .expect("GPU 1");
    assert_eq!(gpu["pci"], "0000:20:00.0");
    assert_ne!(gpu["name"], "");

    let run = scenario.env("HSATAP_DEVICES", "0, 2").run();
    assert_eq!(recorded(&run), "a0 b0");
    assert!(
        run.output.stderr.contains("does not exist"),
        "{}",
        run.output
    );
}

fn patterns_choose_kernels(stack: Stack) {
    let stages = Scenario::new(stack, "hsa", "stages").arg(8);
    for (include, exclude, expected) in [
        ("stage_[bc]", "", "b0 c0 b0 c0"),
        ("", "*_a(*", "b0 c0 d0 b0 c0 d0"),
        ("stage_[bc]", "stage_c(unsigned long)", "b0 b0"),
    ] {
        let run = stages
            .clone()
            .env("HSATAP_INCLUDE", include)
            .env("HSATAP_EXCLUDE", exclude)
            .run();
        assert_eq!(recorded(&run), expected);
        let kernels = run.report().kernels;
        assert_eq!(
            [kernels.submitted, kernels.timed + kernels.filtered],
            [8, 8]
        );
    }
}

fn a_paused_shim_adds_no_packet(stack: Stack) {
    let (untraced, paused) = Scenario::new(stack, "hsa", "stages")
        .arg(500)
        .software_gpu()
        .env("HSATAP_START", "paused")
        .env("HSATAP_MARKERS", "kernel")
        .env("HSATAP_SERIALIZE", "all")
        .env("HSATAP_SHUFFLE", "1")
        .run_both();
    assert_eq!(
        paused.log().only_queue().len(),
        untraced.log().only_queue().len()
    );
    let trace = paused.read_trace();
    assert_eq!(
        (all_packets(&trace).len(), trace.accounting.filtered),
        (0, 500)
    );
}

fn start_and_stop_claim_gpus(stack: Stack) {
    let claims = Scenario::new(stack, "hsa", "claims").gpus(2);
    assert_eq!(
        recorded(&claims.clone().env("HSATAP_START", "paused").run()),
        "a1 b0 b1 c0"
    );
    // GPU 0 is recorded from the start, and can be claimed all the same.
    assert_eq!(
        recorded(&claims.env("HSATAP_DEVICES", "0").run()),
        "a0 a1 b0 b1 c0"
    );
}

fn ctl_steers_a_running_job(stack: Stack) {
    let job = Scenario::new(stack, "hsa", "stages_when_told")
        .gpus(2)
        .spawn();
    let before = |stage, commands: &[&[&str]]| {
        job.process.wait_for_text(stage);
        commands.iter().for_each(|words| ctl(&job, words));
        job.cue(stage);
    };
    before("stage_a", &[&["pause"]]);
    before("stage_b", &[&["start", "--devices", "1"]]);
    job.process.wait_for_text("stage_c");
    let refusal = job.tool("ctl", &["start"]);
    assert!(refusal.stderr.contains("GPU 1 is still held"), "{refusal}");
    before("stage_c", &[&["stop", "--devices", "1"]]);
    before("stage_d", &[&["resume"], &["serialize", "*stage_d*"]]);
    let run = job.wait();
    run.output.assert_success();
    assert_eq!(recorded(&run), "b1 d0 d1");
    assert_eq!(run.full_report()["disturbance"]["serialized"], 2);
}

fn windows_open_as_often_as_asked(stack: Stack) {
    const HALF_PERIOD_NS: u64 = 700_000_000;
    let job = Scenario::new(stack, "hsa", "steady")
        .env("HSATAP_START", "700ms:700ms:2")
        .spawn();
    job.process.wait_for_text("started");
    let edges = |trace: &hsatap_trace::Trace| {
        let mut changes = trace.recording_changes.clone();
        changes.dedup_by_key(|change| change.gpu_mask);
        Vec::from_iter(changes.iter().skip(1).map(|change| change.ns))
    };
    wait_until("the second window has closed", || {
        edges(&job.read_trace()).len() >= 4
    });
    job.cue("enough");
    let trace = job.wait().read_trace();
    let edges = edges(&trace);
    assert_eq!(edges.len(), 4);
    for (halves, edge) in (1..).zip(&edges) {
        assert!(edge - trace.process.start_ns >= halves * HALF_PERIOD_NS - 1_000_000);
    }
    let packets = all_packets(&trace);
    let in_window = |edges: &[u64]| {
        packets
            .iter()
            .any(|packet| (edges[0]..edges[1]).contains(&packet.submit_ns))
    };
    assert!(edges.chunks(2).all(in_window));
    // Only a launch that is under way at an edge can fall on its other side.
    let between = packets
        .iter()
        .filter(|packet| (edges[1]..edges[2] - 100_000_000).contains(&packet.submit_ns));
    assert!(between.count() <= 1 && trace.accounting.filtered > 0);
}

fn a_bad_value_gets_one_line_and_the_default(stack: Stack) {
    let bad = [
        ("HSATAP_SERIALIZE", "stage_("),
        ("HSATAP_SERIALIZE_TIMEOUT", "2"),
        ("HSATAP_SHUFFLE", "often"),
        ("HSATAP_MARKERS", "edges"),
        ("HSATAP_DEVICES", "first"),
        ("HSATAP_INCLUDE", "[a"),
        ("HSATAP_EXCLUDE", "+"),
        ("HSATAP_START", "later"),
        ("HSATAP_STACKS", "2"),
        ("HSATAP_SERIALISED", "all"),
    ];
    let stages = Scenario::new(stack, "hsa", "stages").arg(4);
    let run = bad
        .iter()
        .fold(stages, |scenario, (name, value)| scenario.env(name, value))
        .run();
    run.assert_complete();
    assert_eq!(
        run.report().injected.markers + run.report().injected.barriers,
        0
    );
    let lines = run.warnings();
    assert_eq!(lines.len(), bad.len(), "{}", run.output);
    for (name, _) in bad {
        assert!(
            lines.iter().any(|line| line.contains(name)),
            "{name}: {}",
            run.output
        );
    }
}
