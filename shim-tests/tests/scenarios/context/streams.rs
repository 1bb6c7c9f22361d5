//! Every kernel and copy has its stream, and every node its place.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use shim_tests::{Run, Scenario, Stack, on_opencl_stacks, on_stacks, scaled};

use super::{number, on_hip_stacks, rows};

on_stacks!([rocm_6_3, rocm_6_4, rocm_7_2], all adds []:
    eight_streams_on_two_queues_are_told_apart,
    nodes_keep_their_places_across_branches,
);
on_hip_stacks!(
    default_own_and_reused_streams_have_their_numbers,
    copies_have_their_stream_size_and_direction,
    a_worker_that_submits_leaves_the_stream_unknown,
    labels_outlast_a_wrapping_trace,
);
on_stacks!([rocm_6_1], all adds []: hip_5_has_no_streams_and_says_so);
on_opencl_stacks!(a_command_queue_is_a_stream);

const NODES: u64 = 20;

/// Each kernel in the order of submission, with its stream and node as the program gave them.
fn with_truth(run: &Run) -> Vec<(Value, u64, u64)> {
    let (trace, mut truth) = (run.read_trace(), BTreeMap::new());
    for &queue in trace.queues.ids() {
        for kernel in trace.packets(queue).filter(|it| it.is_kernel()) {
            let [stream, node, _] = trace.launches.get(kernel.argument).unwrap().workgroup;
            truth.insert(
                (queue.into(), kernel.index),
                (stream.into(), u64::from(node) - 1),
            );
        }
    }
    let mut kernels = run.full_order(&["--hide-runtime"]);
    kernels.sort_by_key(|it| (number(&it["submit_ns"]), number(&it["dispatch"])));
    let join = |kernel: Value| {
        let (stream, node) = truth[&(number(&kernel["queue"]), number(&kernel["dispatch"]))];
        (kernel, stream, node)
    };
    kernels.into_iter().map(join).collect()
}

/// Checks streams, graphs and launches, and returns the places that each graph's nodes were given.
fn check(run: &Run, rounds: u64) -> BTreeMap<(u64, u64), BTreeSet<u64>> {
    let kernels = with_truth(run);
    assert_eq!(kernels.len() as u64, 8 * rounds * (5 + NODES));
    let (mut launches, mut places) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (kernel, stream, node) in kernels {
        let (graph, call) = (&kernel["graph"], &kernel["call"]);
        assert_eq!(kernel["stream"], stream, "{kernel}");
        if node == 0 {
            assert!(
                graph.is_null() && call == "hipModuleLaunchKernel",
                "{kernel}"
            );
            continue;
        }
        let launch = launches.entry((stream, node)).or_insert(0);
        *launch += 1;
        assert!(
            graph["id"] == stream && graph["launch"] == *launch && call == "hipGraphLaunch",
            "{kernel}"
        );
        places
            .entry((stream, node))
            .or_default()
            .insert(number(&graph["node"]));
    }
    places
}

fn eight_streams(stack: Stack, route: &str, rounds: u64) -> Scenario {
    Scenario::new(stack, "dynamic", "eight_streams")
        .arg(route)
        .arg(rounds)
        .without_log()
}

fn eight_streams_on_two_queues_are_told_apart(stack: Stack) {
    let rounds = scaled(15, 200);
    for route in ["global", "local", "proc-address"] {
        let run = eight_streams(stack, route, rounds)
            .env("GPU_MAX_HW_QUEUES", "2")
            .run();
        for ((_, node), places) in check(&run, rounds) {
            assert_eq!(places, BTreeSet::from([node]));
        }
        let report = run.full_report();
        let streams = rows(&report["streams"]);
        let queues = BTreeSet::from_iter(
            streams
                .iter()
                .flat_map(|it| rows(&it["queues"]))
                .map(number),
        );
        assert_eq!((streams.len(), queues.len()), (8, 2), "{streams:?}");
        let chosen = run.full_order(&["--stream", "2,5-6"]);
        assert_eq!(chosen.len() as u64, 3 * rounds * (5 + NODES));
    }
}

/// HIP chooses the order of the branches, but keeps it from launch to launch.
fn nodes_keep_their_places_across_branches(stack: Stack) {
    // With fewer queues than branches, HIP 6.4 crashes, also untraced.
    let queues = if stack == Stack::Rocm64 { "4" } else { "2" };
    let run = eight_streams(stack, "local", 10)
        .arg(3)
        .env("GPU_MAX_HW_QUEUES", queues)
        .run();
    let places = check(&run, 10);
    assert!(
        places.values().all(|places| places.len() == 1),
        "{places:?}"
    );
    for stream in 1..=8 {
        let mut all = Vec::from_iter(
            (1..=NODES)
                .flat_map(|node| &places[&(stream, node)])
                .copied(),
        );
        assert_eq!(all[0], 1);
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(1..=NODES));
    }
}

fn labels_outlast_a_wrapping_trace(stack: Stack) {
    let run = eight_streams(stack, "local", 1000)
        .env("HSATAP_MAX_SIZE", "4MiB")
        .run();
    assert!(run.report().kernels.overwritten > 0);
    let kernels = with_truth(&run);
    assert!(kernels.len() > 10_000, "{}", kernels.len());
    // A launch from before the span may have lost kernels on another queue.
    let (all, mut unknown) = (kernels.len(), 0);
    for (kernel, stream, node) in kernels {
        let place = kernel["graph"]["node"].as_u64();
        assert!(
            kernel["stream"] == stream && place.is_none_or(|it| it == node),
            "{kernel}"
        );
        unknown += usize::from(place.is_none() && node != 0);
    }
    assert!(unknown < all / 2, "{unknown} of {all}");
}

fn streams_by_name(run: &Run) -> Value {
    let kernels = run.full_order(&["--hide-runtime"]);
    Value::from_iter(
        kernels
            .iter()
            .map(|it| (it["short_name"].as_str().unwrap(), it["stream"].clone())),
    )
}

fn default_own_and_reused_streams_have_their_numbers(stack: Stack) {
    let run = Scenario::new(stack, "hip", "kinds_of_streams").check();
    let expected = json!({"stage_a": 0, "stage_b": 1, "empty": 2, "stage_c": 3, "stage_d": 4});
    assert_eq!(streams_by_name(&run), expected);
}

fn a_worker_that_submits_leaves_the_stream_unknown(stack: Stack) {
    let run = Scenario::new(stack, "hip", "kinds_of_streams")
        .env("AMD_DIRECT_DISPATCH", "0")
        .run();
    let unknown =
        json!({"stage_a": null, "stage_b": null, "empty": null, "stage_c": null, "stage_d": null});
    assert_eq!(streams_by_name(&run), unknown);
}

fn hip_5_has_no_streams_and_says_so(stack: Stack) {
    let run = Scenario::new(stack, "hip", "graph_use")
        .arg("replay")
        .check();
    let report = run.full_report();
    for key in ["streams", "graphs", "host_calls", "host_late"] {
        assert_eq!(report[key], json!([]), "{key}");
    }
    assert!(
        matches!(rows(&report["notes"]), [note] if note.to_string().contains("no dispatch table"))
    );
    assert!(
        run.full_order(&[])
            .iter()
            .all(|it| it["stream"].is_null() && it["graph"].is_null())
    );
    assert!(
        run.tool("order", &["--stream", "1"])
            .stderr
            .contains("knows no streams")
    );
}

fn copies_have_their_stream_size_and_direction(stack: Stack) {
    let run = Scenario::new(stack, "hip", "copies_of_all_sizes")
        .software_gpu()
        .check();
    let report = run.full_report();
    let row = |it: &Value| json!([it["source"], it["destination"], it["calls"], it["bytes"]]);
    let expected = json!([
        [null, 0, 2, 100 + (1 << 22)],
        [0, null, 1, 24],
        [0, 0, 1, 4096]
    ]);
    assert_eq!(
        Value::from_iter(rows(&report["copies"]).iter().map(row)),
        expected
    );
    let [stream] = rows(&report["streams"]) else {
        panic!("{}", report["streams"])
    };
    assert_eq!(
        (
            number(&stream["stream"]),
            number(&stream["calls"]) + number(&stream["copies"])
        ),
        (1, 4)
    );
    let on_device = json!({"bytes": 4096, "source": 0, "destination": 0});
    assert!(run.full_order(&[]).iter().any(|it| it["copy"] == on_device));
}

fn a_command_queue_is_a_stream(stack: Stack) {
    let run = Scenario::new(stack, "opencl", "two_queues")
        .env("GPU_MAX_HW_QUEUES", "1")
        .run();
    let mut streams = BTreeMap::<_, BTreeSet<_>>::new();
    for kernel in run.full_order(&["--hide-runtime"]) {
        streams
            .entry(number(&kernel["stream"]))
            .or_default()
            .insert(kernel["name"].to_string());
    }
    assert!(
        streams.len() == 2 && streams.values().all(|names| names.len() == 1),
        "{streams:?}"
    );
}
