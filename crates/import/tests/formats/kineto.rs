//! The JSON of PyTorch's profiler. The helpers' times are in microseconds.

use crate::{copies, grids, gzip, host_calls, import, kernels, launches};
use hsatap_trace::Trace;
use serde_json::{Value, json};

pub fn on_host(category: &str, name: &str, tid: u32, (ts, dur): (u64, u64), args: Value) -> Value {
    json!({"ph": "X", "cat": category, "name": name, "pid": 7, "tid": tid, "ts": ts, "dur": dur, "args": args})
}

pub fn range(label: &str, tid: u32, times: (u64, u64)) -> Value {
    on_host("user_annotation", label, tid, times, json!({}))
}

pub fn call(name: &str, tid: u32, ts: u64, correlation: u64) -> Value {
    on_host(
        "cuda_runtime",
        name,
        tid,
        (ts, 1),
        json!({"correlation": correlation}),
    )
}

pub fn kernel(name: &str, stream: u32, ts: u64, correlation: u64) -> Value {
    let args = json!({"device": 2, "stream": stream, "correlation": correlation});
    json!({"ph": "X", "cat": "kernel", "name": name, "pid": 2, "tid": stream, "ts": ts, "dur": 2, "args": args})
}

pub fn with_args(mut event: Value, more: Value) -> Value {
    let args = event["args"].as_object_mut().unwrap();
    args.extend(more.as_object().unwrap().clone());
    event
}

fn trace(events: &[Value]) -> Trace {
    let file = json!({"traceEvents": events}).to_string();
    import(file).unwrap().run.traces.remove(0)
}

#[test]
fn times_keep_every_digit_in_each_spelling() {
    let event = r#"{"ph": "X", "cat": "kernel", "name": "k", "pid": 2, "tid": 0, "ts": 1735632360123456.789, "dur": 6.88}"#;
    let old = event
        .replace("kernel", "Kernel")
        .replace("\"tid\": 0", "\"tid\": \"stream 0\"");
    let file = |event: &str| format!(r#"{{"traceEvents": [{event}], "schemaVersion": 1}}"#);
    let quoted = event.replace("6.88", "\"6.88\"");
    let expected = [(
        2,
        1,
        1,
        "k".into(),
        1_735_632_360_123_456_789,
        1_735_632_360_123_463_669,
    )];
    let texts = [
        file(event),
        file(&old),
        file(&quoted),
        format!("\u{FEFF}[{event}]"),
    ];
    for bytes in texts.map(Vec::from).into_iter().chain([gzip(file(event))]) {
        assert_eq!(kernels(&import(bytes).unwrap()), expected);
    }
}

#[test]
fn a_kernel_lies_in_the_ranges_of_its_launch() {
    let trace = trace(&[
        // The GPU lags: this one was launched before the profile, and runs in the first step.
        kernel("earlier", 0, 110, 5),
        kernel("forward", 0, 210, 10),
        kernel("backward", 0, 220, 11),
        kernel("unseen", 0, 230, 12),
        kernel("update", 0, 240, 13),
        kernel("either", 0, 250, 14),
        kernel("next", 0, 260, 15),
        range("ProfilerStep#2", 7, (200, 100)),
        range("inner", 7, (101, 5)),
        range("ProfilerStep#1", 7, (100, 100)),
        range("outer", 7, (101, 10)),
        call("hipLaunchKernel", 7, 102, 10),
        call("hipLaunchKernel", 8, 103, 11),
        call("hipLaunchKernel", 7, 107, 13),
        call("hipLaunchKernel", 7, 201, 15),
    ]);
    let expected = [
        "earlier in [] at ?",
        "forward in [ProfilerStep#1/outer/inner] at 102000",
        "backward in [ProfilerStep#1] at 103000",
        "unseen in [ProfilerStep#1] at ?",
        "update in [ProfilerStep#1/outer] at 107000",
        "either in [] at ?",
        "next in [ProfilerStep#2] at 201000",
    ];
    assert_eq!(launches(&trace), expected);
    let ends = trace.range_instances().map(|it| it.end_ns.unwrap() / 1000);
    assert_eq!(Vec::from_iter(ends), [106, 111, 200, 300]);
}

#[test]
fn without_launches_a_step_is_told_by_its_times_on_the_gpu() {
    let on_gpu = |label, ts| json!({"ph": "X", "cat": "gpu_user_annotation", "name": label, "pid": 2, "tid": 0, "ts": ts, "dur": 5});
    let trace = trace(&[
        range("ProfilerStep#1", 7, (10, 10)),
        on_gpu("ProfilerStep#1", 100),
        on_gpu("ProfilerStep#2", 200),
        kernel("a", 0, 100, 1),
        kernel("b", 0, 150, 2),
        kernel("c", 0, 202, 3),
    ]);
    let expected = [
        "a in [ProfilerStep#1] at ?",
        "b in [] at ?",
        "c in [ProfilerStep#2] at ?",
    ];
    assert_eq!(launches(&trace), expected);
    let begins = trace.range_instances().map(|it| it.begin_ns);
    assert_eq!(Vec::from_iter(begins), [10_000, 200_000]);
}

#[test]
fn launches_of_the_same_kernels_are_those_of_one_graph() {
    let mut events = Vec::new();
    for (id, second) in [(1, "b"), (2, "c"), (3, "b")] {
        events.push(call("hipGraphLaunch", 7, id, id));
        events.push(kernel("a", 3, id * 100, id));
        events.push(kernel(second, 4, id * 100 + 10, id));
    }
    let trace = trace(&events);
    let nodes = |queue| {
        let nodes = trace
            .packets(queue)
            .map(|it| trace.graph_node(queue, &it).unwrap());
        Vec::from_iter(nodes.map(|it| (it.id, it.launch.unwrap(), it.node.unwrap())))
    };
    assert_eq!(nodes(1), [(1, 1, 1), (2, 1, 1), (1, 2, 1)]);
    assert_eq!(nodes(2), [(1, 1, 2), (2, 1, 2), (1, 2, 2)]);
}

#[test]
fn grids_count_work_items_whichever_call_launched_them() {
    let sizes = || json!({"grid": [512, 2, 1], "block": [256, 1, 1]});
    let trace = trace(&[
        call("hipLaunchKernel", 7, 1, 1),
        with_args(kernel("a", 0, 10, 1), sizes()),
        with_args(call("hipExtModuleLaunchKernel", 7, 2, 2), sizes()),
        kernel("b", 0, 20, 2),
    ]);
    assert_eq!(grids(&trace, 1), [[131_072, 2, 1], [512, 2, 1]]);
    assert!(
        trace
            .kernels
            .values()
            .iter()
            .all(|it| it.registers.is_none())
    );
}

#[test]
fn copies_streams_and_blocking_calls_are_kept() {
    let mut copy = kernel("Memcpy DtoH (Device -> Host)", 4, 20, 2);
    copy["cat"] = "gpu_memcpy".into();
    let trace = trace(&[
        kernel("a", 4, 10, 1),
        call("hipLaunchKernel", 7, 1, 1),
        with_args(
            call("hipMemcpyWithStream", 7, 3, 2),
            json!({"size": "2560"}),
        ),
        copy,
        call("hipGetDevice", 7, 5, 3),
        call("hipDeviceSynchronize", 7, 7, 4),
    ]);
    assert_eq!(copies(&trace), [(Some(2), None, 2560, 20_000, 22_000)]);
    let expected = [
        ("hipMemcpyWithStream".into(), 3000, 4000),
        ("hipDeviceSynchronize".into(), 7000, 8000),
    ];
    assert_eq!(host_calls(&trace), expected);
    assert_eq!(
        trace.stream(trace.packets(1).next().unwrap().context),
        Some(4)
    );
}
