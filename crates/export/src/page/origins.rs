//! Where in the program the timeline's kernels and calls come from, and how kernels were launched.

use crate::source::Source;
use hsatap_analysis::Scope;
use hsatap_analysis::labels::Labeller;
use hsatap_analysis::sites::Location;
use hsatap_trace::{GraphNode, Packet, Text};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::hash::Hash;
use std::sync::Arc;

/// Graphs that are built anew for each launch must leave room for the lines of other kernels.
const MAX_WITH_GRAPH: usize = 8000;
pub const MAX_ORIGINS: usize = 10_000;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Origin {
    queue: Option<u32>,
    stream: Option<u32>,
    /// With the node, but not the launch, so that replays share an origin.
    graph: Option<(u32, Option<u32>)>,
    call: Option<Text>,
    /// A number among the sites, or 0.
    site: u32,
}

/// Numbers values from 1, as far as a limit allows.
struct Numbers<T> {
    known: FxHashMap<T, u32>,
    is_cut: bool,
}

pub struct Origins<'a> {
    labeller: Labeller<'a>,
    origins: Numbers<Origin>,
    sites: Numbers<Arc<Location>>,
    /// Grid, workgroup, and bytes of LDS and scratch.
    shapes: Numbers<([u32; 3], [u32; 3], u32, u32)>,
    /// The last kernel outside a graph: its process, queue and context, and its number.
    last: Option<([u32; 3], u32)>,
}

impl<T: Clone + Eq + Hash> Numbers<T> {
    fn new() -> Self {
        Self {
            known: FxHashMap::default(),
            is_cut: false,
        }
    }

    fn find(&mut self, value: &T, limit: usize) -> Option<u32> {
        let count = self.known.len();
        self.known.get(value).copied().or_else(|| {
            self.is_cut |= count >= limit;
            (count < limit).then(|| *self.known.entry(value.clone()).or_insert(count as u32 + 1))
        })
    }

    fn list(&self, limit: usize, entry: impl Fn(&T) -> Value) -> Value {
        let mut all = Vec::from_iter(&self.known);
        all.sort_unstable_by_key(|&(_, number)| number);
        all.into_iter().take(limit).map(|it| entry(it.0)).collect()
    }

    fn exceeds(&self, limit: usize) -> bool {
        self.is_cut || self.known.len() > limit
    }
}

impl<'a> Origins<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self {
            labeller: Labeller::new(scope),
            origins: Numbers::new(),
            sites: Numbers::new(),
            shapes: Numbers::new(),
            last: None,
        }
    }

    /// These three give 0 if there are too many.
    pub fn of_kernel(&mut self, source: &Source, queue: u32, kernel: &Packet) -> u32 {
        let key = [source.number, queue, kernel.context];
        if let Some((_, number)) = self.last.filter(|last| last.0 == key) {
            return number;
        }
        let labels = self.labeller.labels(source.number as usize, queue, kernel);
        let mut origin = Origin {
            queue: Some(queue),
            stream: labels.stream,
            graph: labels.graph.map(|GraphNode { id, node, .. }| (id, node)),
            call: labels.call,
            site: self.site_number(labels.site),
        };
        if labels.graph.is_some() {
            if let Some(number) = self.origins.find(&origin, MAX_WITH_GRAPH) {
                return number;
            }
            origin.graph = None;
        }
        let number = self.origins.find(&origin, MAX_ORIGINS).unwrap_or(0);
        self.last = labels.graph.is_none().then_some((key, number));
        number
    }

    pub fn of_call(&mut self, source: &Source, context: u32) -> u32 {
        let site = self.labeller.site(source.number as usize, context);
        let origin = Origin {
            stream: source.trace.stream(context),
            site: self.site_number(site),
            ..Origin::default()
        };
        self.origins.find(&origin, MAX_ORIGINS).unwrap_or(0)
    }

    pub fn shape(&mut self, source: &Source, launch: u32) -> u32 {
        let shape = source
            .trace
            .launches
            .get(launch)
            .map(|it| (it.grid, it.workgroup, it.group_bytes, it.private_bytes));
        shape
            .and_then(|it| self.shapes.find(&it, MAX_ORIGINS))
            .unwrap_or(0)
    }

    fn site_number(&mut self, site: Option<Arc<Location>>) -> u32 {
        site.and_then(|it| self.sites.find(&it, MAX_ORIGINS))
            .unwrap_or(0)
    }

    pub fn left_out(&self, limit: usize) -> Option<String> {
        (self.origins.exceeds(limit) || self.sites.exceeds(limit / 4) || self.shapes.exceeds(limit))
            .then(|| {
                "Some kernels in the timeline lack their node, line or shape; \
             choose a shorter time with --from and --to."
                    .into()
            })
    }

    /// The lists, each in the order of its numbers.
    pub fn lists(&self, limit: usize) -> Value {
        let origin = |it: &Origin| {
            let (graph, node) = it.graph.unzip();
            json!([it.queue, it.stream, graph, node.flatten(), it.call, it.site])
        };
        json!({
            "origins": self.origins.list(limit, origin),
            "sites": self.sites.list(limit / 4, |it| json!(it)),
            "shapes": self.shapes.list(limit, |it| json!(it)),
        })
    }
}
