//! Graphs: the time of each launch and node, and whether a graph is replayed or rebuilt.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hsatap_trace::Trace;
use rustc_hash::FxHashMap;

use crate::model::{GraphLaunch, GraphRow, NodeRow, Report};
use crate::scope::Scope;
use crate::timeline::{Call, Lane};
use hsatap_trace::distribution::Distribution;

/// A graph with no more launches than this was hardly replayed.
const FEW_LAUNCHES: u64 = 2;
/// Fewer builds than this are a program's start.
const MANY_BUILDS: u64 = 4;
const MAX_NODES: usize = 50_000;
const LISTED_GRAPHS: usize = 1_000;
const LISTED_LAUNCHES: usize = 1_000;

/// The timed kernels of one launch.
#[derive(Clone, Copy, Default)]
struct Pass {
    start_ns: u64,
    end_ns: u64,
    kernel_ns: u64,
    kernels: u32,
}

struct OfProcess {
    /// For a graph that was built anew for the kernels of an earlier one, the first of those.
    originals: FxHashMap<u32, u32>,
    /// By submission.
    passes: Vec<Pass>,
}

#[derive(Default)]
pub(super) struct Graphs {
    processes: BTreeMap<usize, OfProcess>,
    /// By process, graph, node and kernel.
    nodes: FxHashMap<(usize, u32, u32, u32), Distribution>,
    /// Timed kernels of graphs that count for no node.
    without_node: u64,
}

impl Graphs {
    /// Takes a timed kernel that a graph's launch submitted.
    pub fn add(&mut self, trace: &Trace, lane: &Lane, call: &Call) {
        let Some(role) = trace.role(lane.queue, call.index) else {
            return;
        };
        let process = self
            .processes
            .entry(lane.process)
            .or_insert_with(|| OfProcess {
                originals: originals(trace),
                passes: vec![Pass::default(); trace.submissions().len()],
            });
        let (launch, pass) = (
            &trace.submissions()[role.submission],
            &mut process.passes[role.submission],
        );
        *pass = Pass {
            start_ns: if pass.kernels == 0 {
                call.start_ns
            } else {
                pass.start_ns.min(call.start_ns)
            },
            end_ns: pass.end_ns.max(call.end_ns),
            kernel_ns: pass.kernel_ns.saturating_add(call.duration_ns()),
            kernels: pass.kernels + 1,
        };
        let key = (
            lane.process,
            process.original(launch.graph),
            role.ordinal,
            call.launch.name,
        );
        match launch.is_whole && (self.nodes.len() < MAX_NODES || self.nodes.contains_key(&key)) {
            true => self.nodes.entry(key).or_default().add(call.duration_ns()),
            false => self.without_node += 1,
        }
    }

    /// `updates` has their number for each process and graph.
    pub fn finish(
        self,
        scope: &Scope,
        updates: &FxHashMap<(usize, u32), u64>,
        report: &mut Report,
    ) {
        let mut rows = BTreeMap::new();
        for (&place, process) in &self.processes {
            let of_process = process.rows(place, scope.processes[place].trace);
            rows.extend(of_process.into_iter().map(|(id, row)| ((place, id), row)));
        }
        for (&(place, graph), count) in updates {
            let id = self
                .processes
                .get(&place)
                .map_or(graph, |it| it.original(graph));
            rows.entry((place, id))
                .and_modify(|row: &mut GraphRow| row.updates += count);
        }
        for ((place, id, node, name), durations) in self.nodes {
            rows.entry((place, id)).and_modify(|row| {
                row.nodes.push(NodeRow {
                    node,
                    kernel: scope.short_name(name).into(),
                    calls: durations.count(),
                    times: durations.times(),
                })
            });
        }
        report.graphs = rows.into_values().collect();
        for row in &mut report.graphs {
            let builds = row.builds + row.updates;
            row.rebuilt = builds >= MANY_BUILDS && builds * FEW_LAUNCHES >= row.launches;
            row.nodes
                .sort_by(|a, b| (a.node, &a.kernel).cmp(&(b.node, &b.kernel)));
        }
        report.graphs.sort_by_key(|row| Reverse(row.kernel_ns));
        if report.graphs.len() > LISTED_GRAPHS {
            report.notes.push(format!(
                "Only the {LISTED_GRAPHS} longest of {} graphs are listed.",
                report.graphs.len()
            ));
            report.graphs.truncate(LISTED_GRAPHS);
        }
        if self.without_node > 0 {
            report.notes.push(format!(
                "{} kernels of graphs count for no node, since their launch was not recorded whole or there are over {MAX_NODES} nodes.",
                self.without_node
            ));
        }
    }
}

impl OfProcess {
    fn original(&self, graph: u32) -> u32 {
        self.originals.get(&graph).copied().unwrap_or(graph)
    }

    fn rows(&self, process: usize, trace: &Trace) -> BTreeMap<u32, GraphRow> {
        let passes = trace.submissions().iter().zip(&self.passes);
        let mut passes = Vec::from_iter(passes.filter(|(_, pass)| pass.kernels > 0));
        passes
            .sort_by_key(|(launch, _)| (self.original(launch.graph), launch.graph, launch.amount));
        let rows = passes.chunk_by(|a, b| self.original(a.0.graph) == self.original(b.0.graph));
        let row = rows.map(|passes| {
            let id = self.original(passes[0].0.graph);
            let each = passes.iter().map(|(launch, pass)| GraphLaunch {
                id: launch.graph,
                launch: launch.amount,
                start_ns: pass.start_ns,
                duration_ns: pass.end_ns.saturating_sub(pass.start_ns),
                kernel_ns: pass.kernel_ns,
            });
            let row = GraphRow {
                process,
                pid: trace.process.pid,
                id,
                builds: passes.chunk_by(|a, b| a.0.graph == b.0.graph).count() as u64,
                updates: 0,
                rebuilt: false,
                launches: passes.len() as u64,
                calls: passes.iter().map(|(_, pass)| u64::from(pass.kernels)).sum(),
                kernel_ns: each
                    .clone()
                    .map(|it| it.kernel_ns)
                    .fold(0, u64::saturating_add),
                times: Distribution::from_iter(each.clone().map(|it| it.duration_ns)).times(),
                each: each.take(LISTED_LAUNCHES).collect(),
                nodes: Vec::new(),
            };
            (id, row)
        });
        row.collect()
    }
}

/// Finds the graphs that are one graph built again and again: many that are hardly replayed, and
/// that together make most launches of their kernels. A server that builds one for each batch size
/// and warms each up is not rebuilding.
fn originals(trace: &Trace) -> FxHashMap<u32, u32> {
    let mut graphs = BTreeMap::<u32, (u64, u64)>::new();
    for launch in trace
        .submissions()
        .iter()
        .filter(|it| it.graph != 0 && it.kernels > 0)
    {
        let (_, launches) = graphs.entry(launch.graph).or_insert((launch.signature, 0));
        *launches = launch.amount.max(*launches);
    }
    // By signature: the graphs that were hardly replayed, and their launches less all others'.
    let mut alike = FxHashMap::<u64, (Vec<u32>, i128)>::default();
    for (id, (signature, launches)) in graphs {
        let (ids, lead) = alike.entry(signature).or_default();
        ids.extend((launches <= FEW_LAUNCHES).then_some(id));
        *lead += i128::from(launches) * if launches <= FEW_LAUNCHES { 1 } else { -1 };
    }
    let rebuilt = alike
        .values()
        .filter(|(ids, lead)| ids.len() as u64 >= MANY_BUILDS && *lead > 0);
    rebuilt
        .flat_map(|(ids, _)| ids.iter().map(|&id| (id, ids[0])))
        .collect()
}
