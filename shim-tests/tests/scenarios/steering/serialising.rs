//! Kernels that run alone, and programs that must not hang on that account.

use super::{is_called, lengthy, number, rows, succeeded};
use hsatap_trace::{Kind, NoteKind};
use shim_tests::log::Packet;
use shim_tests::{
    Run, Scenario, Stack, all_packets, core_on_each_stack, on_each_stack, on_opencl_stacks, scaled,
};

on_each_stack!(
    only_matching_kernels_run_alone,
    two_gpus_still_overlap,
    the_programs_own_signals_cause_no_stall,
    a_user_event_causes_no_stall,
    a_full_queue_causes_no_stall,
    a_queue_may_be_destroyed_at_a_gate,
    a_program_may_exit_with_kernels_at_their_gates,
    the_semaphore_pair_finishes_in_every_mode,
    the_gates_open_once_for_the_semaphore_pair,
);

core_on_each_stack!(
    no_two_kernels_overlap,
    hip_events_and_callbacks_cause_no_stall
);

on_opencl_stacks!(an_opencl_user_event_causes_no_stall);

/// The pairs of kernels that ran at the same time.
fn overlaps(run: &Run) -> Vec<[Packet; 2]> {
    let log = run.log();
    let mut kernels = log.kernels();
    kernels.sort_by_key(|kernel| kernel.start_tick);
    let mut pairs = Vec::new();
    for (at, &first) in kernels.iter().enumerate() {
        let later = kernels[at + 1..].iter();
        let during = later.take_while(|second| second.start_tick < first.end_tick);
        pairs.extend(during.map(|&second| [first.clone(), second.clone()]));
    }
    pairs
}

fn no_two_kernels_overlap(stack: Stack) {
    let count = scaled(400, 10_000);
    let crowd = lengthy(Scenario::new(stack, "hsa", "crowd")).arg(count);
    let (untraced, run) = crowd.software_gpu().serialised("all").run_both();
    assert!(!overlaps(&untraced).is_empty());
    assert!(overlaps(&run).is_empty(), "{:?}", overlaps(&run)[0]);
    run.assert_complete();
    let disturbance = &run.full_report()["disturbance"];
    assert_eq!(disturbance["serialized"], count);
    assert_eq!(rows(&disturbance["unnatural_order"]), ["serialised"]);
    assert!(rows(&disturbance["not_alone"]).is_empty());
}

fn only_matching_kernels_run_alone(stack: Stack) {
    let crowd = Scenario::new(stack, "hsa", "crowd").arg(400);
    let run = crowd.software_gpu().serialised("stage_[a]").check();
    let pairs = overlaps(&run);
    assert!(!pairs.is_empty(), "the other kernels should still overlap");
    let mut overlapped = pairs.iter().flatten();
    assert!(!overlapped.any(|kernel| is_called(kernel, "stage_a")));
    assert_eq!(run.full_report()["disturbance"]["serialized"], 100);
}

fn two_gpus_still_overlap(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "two_gpus_meet")
        .gpus(2)
        .serialised("all")
        .check();
    let order = run.order();
    assert_ne!(order[0].gpu, order[1].gpu);
    assert_eq!(run.full_report()["disturbance"]["serialized"], 2);
}

fn the_programs_own_signals_cause_no_stall(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "short_lived_signals");
    let run = scenario.software_gpu().serialised("all").run();
    assert_eq!(run.log().kernels().len(), 210);
    assert!(overlaps(&run).is_empty());
}

fn a_user_event_causes_no_stall(stack: Stack) {
    for kernels in ["none", "all"] {
        let run = Scenario::new(stack, "hsa", "user_event")
            .serialised(kernels)
            .check();
        assert_eq!(run.names(), ["stage_a", "stage_b", "stage_c"]);
    }
}

fn hip_events_and_callbacks_cause_no_stall(stack: Stack) {
    for name in ["relay", "callbacks"] {
        let run = Scenario::new(stack, "hip", name)
            .software_gpu()
            .serialised("all")
            .run();
        run.assert_complete();
        assert!(overlaps(&run).is_empty());
    }
}

fn a_full_queue_causes_no_stall(stack: Stack) {
    let flood = Scenario::new(stack, "hip", "flood").arg(600);
    let scenario = flood.serialised("all").env("ROC_AQL_QUEUE_SIZE", "128");
    scenario.run().assert_complete();
}

fn a_queue_may_be_destroyed_at_a_gate(stack: Stack) {
    let job = Scenario::new(stack, "hsa", "destroyed_at_a_gate")
        .serialised("all")
        .spawn();
    job.wait_for_trace("both queues have reached a gate", |trace| {
        all_packets(trace)
            .iter()
            .filter(|it| it.kind == Kind::Arrival && it.state.is_finished())
            .count()
            == 2
    });
    job.cue("submitted");
    let run = succeeded(job);
    assert_eq!(run.names()[1..], ["stage_b"; 5]);
    assert_eq!(run.report().kernels.unfinished, 5);
}

fn a_program_may_exit_with_kernels_at_their_gates(stack: Stack) {
    let run = Scenario::new(stack, "hip", "exit_in_flight")
        .serialised("all")
        .run();
    assert_eq!(run.read_trace().process.state.as_str(), "exited");
}

fn the_semaphore_pair_finishes_in_every_mode(stack: Stack) {
    let pair = Scenario::new(stack, "hip", "semaphore_pair").arg(5);
    for (name, value) in [
        ("HSATAP_MODE", "full"),
        ("HSATAP_MODE", "light"),
        ("HSATAP_MARKERS", "kernel"),
        ("HSATAP_SHUFFLE", "1"),
        ("HSATAP_SERIALIZE", "neither_of_them"),
    ] {
        let run = pair.clone().env(name, value).run();
        let notes = run.read_trace().notes;
        assert!(
            notes.iter().all(|it| it.kind != NoteKind::GatesOpened),
            "{notes:?}"
        );
    }
    for kernels in ["post", "rendezvous"] {
        let scenario = pair.clone().env("HSATAP_SERIALIZE", kernels);
        let run = scenario.env("HSATAP_SERIALIZE_TIMEOUT", "100ms").run();
        assert!(run.output.stderr.contains("opened the gates"));
    }
}

fn the_gates_open_once_for_the_semaphore_pair(stack: Stack) {
    let run = Scenario::new(stack, "hip", "semaphore_pair")
        .arg(100)
        .env("HSATAP_SERIALIZE", "all")
        .env("HSATAP_LOG", "warn,hsatap::steering=debug")
        .run();
    run.assert_complete();
    let lines_with = |text| {
        let lines = run.output.stderr.lines();
        Vec::from_iter(lines.filter(|line| line.contains(text)))
    };
    assert_eq!(lines_with("the gates open").len(), 1, "{}", run.output);
    let [warning] = lines_with("opened the gates")[..] else {
        panic!("not one warning: {}", run.output)
    };
    assert!(warning.contains("rendezvous") && warning.contains("post"));

    let report = run.full_report();
    let not_alone = rows(&report["disturbance"]["not_alone"]);
    for name in ["rendezvous", "post"] {
        let row = not_alone.iter().find(|row| row["kernel"] == name);
        assert_eq!(number(&row.expect(name)["times"]), 100);
    }
    let text = run.tool("report", &[]).stdout;
    assert!(text.contains("alone") && text.contains("natural"), "{text}");
}

fn an_opencl_user_event_causes_no_stall(stack: Stack) {
    let scenario = Scenario::new(stack, "opencl", "late_user_event");
    let run = scenario.serialised("all").run();
    run.assert_complete();
    assert_eq!(run.names(), ["add", "twice"]);
}
