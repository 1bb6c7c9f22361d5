//! Profiling tags.

use super::{lengthy, number, ran, rows};
use shim_tests::{Scenario, Stack, assert_close, on_each_stack, on_opencl_stacks, scaled};
use std::collections::HashSet;

on_each_stack!(
    a_tag_parts_earlier_kernels_from_later_ones,
    wrong_calls_say_why,
    threads_flood_a_small_queue_with_tags,
    hip_tags_go_to_the_last_stream,
    tags_are_refused_where_a_worker_submits,
);

on_opencl_stacks!(tags_are_refused_under_opencl);

/// How far a time on the host's clock may be from the log's.
const CLOCK_SLACK_NS: u64 = 50_000;

fn a_tag_parts_earlier_kernels_from_later_ones(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "tags_out_of_order")
        .software_gpu()
        .run();
    run.assert_complete();
    let (log, report) = (run.log(), run.full_report());
    let packets = log.only_queue();
    assert_eq!(packets.len(), 5 * 5 + 2, "a tag is one packet");
    assert_eq!(rows(&report["tags"]).len(), 5);
    for (round, read_back_ns) in run.measurements("tag_ns").into_iter().enumerate() {
        let (earlier, [tag, later @ ..]) = packets.split_at(round * 5 + 3) else {
            unreachable!()
        };
        assert!(tag.is_barrier());
        assert!(earlier.iter().all(|packet| packet.end_tick < tag.end_tick));
        assert!(later.iter().all(|packet| packet.start_tick > tag.end_tick));
        let row = &report["tags"][round];
        assert_eq!(row["label"], format!("round {round}"));
        assert_close(
            number(&row["time_ns"]),
            tag.end_ns,
            CLOCK_SLACK_NS,
            "reported",
        );
        assert_close(read_back_ns, tag.end_ns, CLOCK_SLACK_NS, "read back");
    }
}

fn wrong_calls_say_why(stack: Stack) {
    Scenario::new(stack, "hsa", "tag_errors").run();
}

/// A signal that was released twice would lose a stamp; one never released would not be used again.
fn threads_flood_a_small_queue_with_tags(stack: Stack) {
    let count = scaled(500, 17_000);
    let run = lengthy(Scenario::new(stack, "hsa", "tag_flood"))
        .arg(count)
        .software_gpu()
        .run();
    run.assert_complete();
    assert_eq!(run.report().injected.markers, 4 * count);
    let signals: HashSet<_> = run
        .log()
        .packets
        .iter()
        .map(|packet| packet.signal)
        .collect();
    assert!(signals.len() < 1200, "{} signals", signals.len());
}

fn hip_tags_go_to_the_last_stream(stack: Stack) {
    for kernels in ["none", "all"] {
        let scenario = Scenario::new(stack, "hip", "tagged_stream").software_gpu();
        let run = scenario.serialised(kernels).run();
        let report = run.full_report();
        let [before, after] = [0, 1].map(|at| number(&report["tags"][at]["time_ns"]));
        let order = run.order();
        let [first, second, third] = &order[order.len() - 3..] else {
            unreachable!()
        };
        let times = [
            first.end_ns,
            before,
            second.start_ns,
            second.end_ns,
            after,
            third.start_ns,
        ];
        assert!(times.is_sorted(), "{times:?}");
        assert!(after - before + 100 >= ran(&run, "stage_b").duration_ns());
        assert_close(
            run.measurements("after_ns")[0],
            after,
            CLOCK_SLACK_NS,
            "read back",
        );
    }
}

fn tags_are_refused_where_a_worker_submits(stack: Stack) {
    let run = Scenario::new(stack, "hip", "tagged_stream")
        .env("AMD_DIRECT_DISPATCH", "0")
        .run();
    assert!(run.output.stdout.starts_with("refused"), "{}", run.output);
}

fn tags_are_refused_under_opencl(stack: Stack) {
    let run = Scenario::new(stack, "opencl", "late_user_event").run();
    assert_eq!(run.measurements("tag_refused"), [1]);
}
