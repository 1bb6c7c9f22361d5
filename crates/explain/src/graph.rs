//! The processes' wait-for graphs as one, joined where their collectives meet.

use crate::findings::Crossing;
use crate::waits::{Process, Subject};
use crate::{Edge, Graph, Node, NodeKind};
use std::collections::HashMap;

/// `first_nodes` says where each process's nodes begin.
pub fn add_crossings(graph: &mut Graph, first_nodes: &[usize], crossings: &[Crossing]) {
    let place = |&(process, node): &(usize, usize)| first_nodes[process] + node;
    let mut ranks = HashMap::new();
    for crossing in crossings {
        let mut add = |kind, process, gpu, label: &str, is_cause| {
            graph.nodes.push(Node {
                process,
                kind,
                label: label.into(),
                gpu,
                queue: None,
                stream: None,
                graph: None,
                call: None,
                age_ns: crossing.age_ns,
                waits_for_any: false,
                is_cause,
            });
            graph.nodes.len() - 1
        };
        let own = add(
            NodeKind::Collective,
            crossing.process,
            None,
            &crossing.label,
            crossing.is_cause,
        );
        let absent = crossing
            .absent
            .iter()
            .map(|(process, gpu, label, is_suspect)| {
                *ranks
                    .entry((*process, *gpu))
                    .or_insert_with(|| add(NodeKind::Rank, *process, *gpu, label, *is_suspect))
            });
        let awaited = absent.chain(crossing.awaited.iter().map(place));
        graph.edges.extend(awaited.map(|to| Edge { from: own, to }));
        for from in crossing.waiters.iter().map(place) {
            graph.nodes[from].is_cause = false;
            graph.edges.push(Edge { from, to: own });
        }
    }
}

pub fn add_process(graph: &mut Graph, position: usize, process: &Process, blamed: &[usize]) {
    let first = graph.nodes.len();
    for (node, wait) in process.nodes.iter().enumerate() {
        let (context, queue) = (
            process.context(node),
            process.queue_of(node).map(|queue| queue.id),
        );
        let kernel = process.packet(node).filter(|packet| packet.is_kernel());
        graph.nodes.push(Node {
            process: position,
            kind: match wait.subject {
                Subject::Running(_)
                    if process
                        .running(node)
                        .is_some_and(|running| !running.suspects.is_empty()) =>
                {
                    NodeKind::Kernel
                }
                Subject::Running(_) | Subject::Barrier(_) => NodeKind::Barrier,
                Subject::Backlog(_) => NodeKind::Backlog,
                Subject::Copy(_) => NodeKind::Copy,
                Subject::Signal(_) => NodeKind::Signal,
                Subject::Thread(_) => NodeKind::Thread,
            },
            label: process.node_label(node),
            gpu: process.gpu_of(node),
            queue,
            stream: context.and_then(|it| it.stream),
            graph: queue
                .zip(kernel)
                .and_then(|(queue, kernel)| process.trace.graph_node(queue, &kernel)),
            call: context
                .filter(|it| it.function != 0)
                .map(|it| process.trace.text(it.function)),
            age_ns: process.age_ns(node),
            waits_for_any: wait.any,
            is_cause: false,
        });
        graph.edges.extend(wait.on.iter().map(|to| Edge {
            from: first + node,
            to: first + to,
        }));
    }
    blamed
        .iter()
        .for_each(|node| graph.nodes[first + node].is_cause = true);
}
