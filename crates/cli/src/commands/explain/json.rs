//! An explanation as JSON. `docs/json.md` lists the fields.

use hsatap_explain::{Explanation, Finding, Node, ProcessStatus, QueueStatus, Suspect};
use serde_json::{Value, json};

pub fn object(explanation: &Explanation) -> Value {
    let (processes, graph) = (&explanation.processes, &explanation.graph);
    json!({
        "verdict": explanation.verdict.as_str(),
        "headline": explanation.headline,
        "findings": Value::from_iter(explanation.findings.iter().map(finding)),
        "notes": explanation.notes,
        "processes": Value::from_iter(processes.iter().map(process)),
        "queues": Value::from_iter(explanation.queues.iter().map(|status| queue(status, processes))),
        "graph": {
            "nodes": Value::from_iter(graph.nodes.iter().map(node)),
            "edges": Value::from_iter(graph.edges.iter().map(|edge| json!({"from": edge.from, "to": edge.to}))),
        },
    })
}

fn finding(finding: &Finding) -> Value {
    json!({
        "verdict": finding.verdict.as_str(),
        "summary": finding.summary,
        "details": finding.details,
        "nodes": finding.nodes,
        "suspects": Value::from_iter(finding.suspects.iter().map(suspect)),
    })
}

fn suspect(it: &Suspect) -> Value {
    json!({"rank": it.rank, "pid": it.pid, "host": it.host.as_deref(), "gpu": it.gpu})
}

fn process(process: &ProcessStatus) -> Value {
    json!({
        "pid": process.pid,
        "host": &*process.host,
        "rank": process.rank,
        "label": process.label,
        "state": process.state.as_str(),
        "verdict": process.verdict.as_str(),
        "now_ns": process.now_ns,
    })
}

fn queue(queue: &QueueStatus, processes: &[ProcessStatus]) -> Value {
    json!({
        "process": queue.process,
        "pid": processes[queue.process].pid,
        "gpu": queue.gpu,
        "queue": queue.queue,
        "last_finished": queue.last_finished.as_deref(),
        "first_unfinished": queue.first_unfinished.as_deref(),
        "unfinished": queue.unfinished,
        "unknown": queue.unknown,
        "kernels_per_second": queue.kernels_per_second,
        "activity": queue.activity,
        "age_ns": queue.age_ns,
        "stuck": queue.stuck,
    })
}

fn node(node: &Node) -> Value {
    json!({
        "process": node.process,
        "kind": node.kind.as_str(),
        "label": node.label,
        "gpu": node.gpu,
        "queue": node.queue,
        "stream": node.stream,
        "graph": node.graph,
        "call": node.call.as_deref(),
        "age_ns": node.age_ns,
        "waits_for_any": node.waits_for_any,
        "is_cause": node.is_cause,
    })
}
