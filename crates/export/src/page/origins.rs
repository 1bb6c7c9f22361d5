//! Where in the program the timeline's kernels come from, for their tooltips.

use crate::source::Source;
use hsatap_analysis::Scope;
use hsatap_analysis::labels::Labeller;
use hsatap_analysis::names::clip;
use hsatap_analysis::sites::Location;
use hsatap_trace::{GraphNode, Packet};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::sync::Arc;

/// Graphs that are built anew for each launch must leave room for the lines of other kernels.
const MAX_WITH_GRAPH: usize = 8000;
pub const MAX_ORIGINS: usize = 10_000;
const PLACE_CHARACTERS: usize = 100;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Origin {
    stream: Option<u32>,
    /// With the node, but not the launch, so that replays share an origin.
    graph: Option<(u32, Option<u32>)>,
    site: Option<Arc<Location>>,
}

/// Numbers origins from 1.
pub struct Origins<'a> {
    labeller: Labeller<'a>,
    numbers: FxHashMap<Origin, u32>,
    /// The last kernel outside a graph: its process and context, and its number.
    last: Option<((u32, u32), u32)>,
    is_cut: bool,
}

impl<'a> Origins<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self {
            labeller: Labeller::new(scope),
            numbers: FxHashMap::default(),
            last: None,
            is_cut: false,
        }
    }

    /// 0 if nothing is known, or if there are too many.
    pub fn number(&mut self, source: &Source, queue: u32, kernel: &Packet) -> u32 {
        let key = (source.number, kernel.context);
        if let Some((_, number)) = self.last.filter(|last| last.0 == key) {
            return number;
        }
        let labels = self.labeller.labels(source.number as usize, queue, kernel);
        let mut origin = Origin {
            stream: labels.stream,
            graph: labels.graph.map(|GraphNode { id, node, .. }| (id, node)),
            site: labels.site,
        };
        if labels.graph.is_some() {
            if let Some(number) = self.find(&origin, MAX_WITH_GRAPH) {
                return number;
            }
            origin.graph = None;
        }
        let is_known = origin != Origin::default();
        let number = is_known.then(|| self.find(&origin, MAX_ORIGINS));
        let number = number.flatten().unwrap_or(0);
        self.last = labels.graph.is_none().then_some((key, number));
        number
    }

    fn find(&mut self, origin: &Origin, limit: usize) -> Option<u32> {
        if let Some(&number) = self.numbers.get(origin) {
            return Some(number);
        }
        let count = self.numbers.len();
        self.is_cut |= count >= limit;
        (count < limit).then(|| {
            *self
                .numbers
                .entry(origin.clone())
                .or_insert(count as u32 + 1)
        })
    }

    pub fn left_out(&self, limit: usize) -> Option<String> {
        (self.is_cut || self.numbers.len() > limit).then(|| {
            "Some kernels in the timeline lack their stream, node or line; \
             choose a shorter time with --from and --to."
                .into()
        })
    }

    /// Stream, graph, node and place of the first `limit`, in the order of their numbers.
    pub fn list(&self, limit: usize) -> Value {
        let mut all = Vec::from_iter(&self.numbers);
        all.sort_unstable_by_key(|&(_, number)| number);
        let entries = all.into_iter().take(limit).map(|(it, _)| {
            let (graph, node) = it.graph.unzip();
            let place = it.site.as_ref().map(|it| it.place());
            let place = place.map(|it| clip(&it, PLACE_CHARACTERS));
            json!([it.stream, graph, node.flatten(), place])
        });
        entries.collect()
    }
}
