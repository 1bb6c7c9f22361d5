//! Stuck work in HIP's terms: its place in a graph, and other streams on its hardware queue.

use super::case::Case;
use super::cause::Cause;
use crate::Verdict;
use crate::waits::{list, recent_packets};
use hsatap_trace::units::duration;
use hsatap_trace::{Context, Packet};
use std::collections::BTreeMap;

const QUEUES_VARIABLE: &str = "GPU_MAX_HW_QUEUES";
const MAX_STREAMS: usize = 3;

/// Such as `the 27th block of launch 4 of graph 1 (node 54)`.
pub fn place_in_graph(case: &Case, queue: u32, kernel: &Packet) -> Option<String> {
    let trace = case.process.trace;
    let place = trace.graph_node(queue, kernel)?;
    let graph = match place.launch {
        Some(launch) => format!("launch {launch} of graph {}", place.id),
        None => format!("graph {}", place.id),
    };
    Some(match (place.node, occurrence(case, queue, kernel)) {
        (Some(node), Some(nth)) => {
            let name = case.process.kernel_name(kernel.argument);
            format!("the {} {name} of {graph} (node {node})", ordinal(nth))
        }
        (Some(node), None) => format!("node {node} of {graph}"),
        (None, _) => format!("a node of {graph}"),
    })
}

/// Which of its launch's kernels of that name it is, if all before it are at hand.
fn occurrence(case: &Case, queue: u32, kernel: &Packet) -> Option<u32> {
    let (process, trace) = (case.process, case.process.trace);
    let (own, name) = (
        trace.role(queue, kernel.index)?,
        process.kernel_name(kernel.argument),
    );
    let (mut nodes, mut namesakes) = (0, 0);
    for &queue in trace.queues.ids() {
        for (_, other) in recent_packets(trace, queue).filter(|(_, it)| it.is_kernel()) {
            let role = trace.role(queue, other.index);
            if role.is_some_and(|it| it.submission == own.submission && it.ordinal <= own.ordinal) {
                nodes += 1;
                namesakes += u32::from(process.kernel_name(other.argument) == name);
            }
        }
    }
    (nodes == own.ordinal).then_some(namesakes)
}

/// A stream that waits for a value whose write another stream has queued behind the wait.
pub fn value_wait_on_shared_queue(case: &Case, node: usize) -> Option<Cause> {
    let (process, wait) = (case.process, case.process.context(node)?);
    let is_call = |context: &Context, name| process.trace.text(context.function).starts_with(name);
    let (_, kernel, write) = queued_by_other_streams(case, node)
        .into_iter()
        .find(|(.., it)| {
            it.address == wait.address
                && is_call(&wait, "hipStreamWaitValue")
                && is_call(it, "hipStreamWriteValue")
        })?;
    let summary = format!(
        "deadlock: {} has waited for {}, and the {} that writes its value is queued behind it on the same hardware queue, {}",
        process.call_label(&wait),
        duration(process.age_ns(node)),
        process.call_label(&write),
        process.queue_of(node)?.label()
    );
    let mut details = vec![
        more_queues(case),
        format!("The wait, for the word at {:#x}:", wait.address),
    ];
    let indented = |context| {
        case.origin(context)
            .into_iter()
            .map(|line| format!("  {line}"))
    };
    details.extend(indented(process.packet(node)?.context));
    details.push("The write:".into());
    details.extend(indented(kernel.context));
    Some(case.cause(Verdict::Deadlock, summary, details, &[node]))
}

/// Lines on the work of other streams that a node holds up only by sharing their queue.
pub fn other_streams_behind(case: &Case, node: usize) -> Vec<String> {
    let mut firsts = BTreeMap::new();
    for (stream, kernel, _) in queued_by_other_streams(case, node) {
        firsts.entry(stream).or_insert(kernel);
    }
    let work = firsts.iter().map(|(stream, kernel)| {
        format!(
            "{} of stream {stream}",
            case.process.kernel_name(kernel.argument)
        )
    });
    if firsts.is_empty() {
        return Vec::new();
    }
    vec![
        format!(
            "Queued behind it from another stream on the same hardware queue: {}",
            list(work, MAX_STREAMS)
        ),
        format!(
            "  If that is what would end it, it never will. {}",
            more_queues(case,)
        ),
    ]
}

/// The first kernel of each context, in order, with its stream.
fn queued_by_other_streams(case: &Case, node: usize) -> Vec<(u32, Packet, Context)> {
    let process = case.process;
    let Some((queue, own)) = process
        .queue_of(node)
        .zip(process.context(node).and_then(|it| it.stream))
    else {
        return Vec::new();
    };
    let others = queue.backlog.by_context.values().filter_map(|kernel| {
        let context = process.trace.context(kernel.context)?;
        Some((context.stream.filter(|&it| it != own)?, *kernel, context))
    });
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|(_, kernel, _)| kernel.index);
    others
}

fn more_queues(case: &Case) -> String {
    let set = case
        .process
        .trace
        .process
        .environment()
        .find(|it| it.0 == QUEUES_VARIABLE);
    let now = set.map_or("4 by default".into(), |(_, value)| {
        format!("now {}", crate::waits::name(value))
    });
    format!(
        "Streams share hardware queues; raise {QUEUES_VARIABLE} ({now}) to their number, or keep fewer alive."
    )
}

fn ordinal(number: u32) -> String {
    let ending = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}
