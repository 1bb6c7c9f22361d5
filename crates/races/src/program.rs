//! From one process's trace to its suspects.

use crate::finder::{Finder, Step};
use crate::graph::{self, Graph};
use crate::order::{Stream, TooWide};
use crate::work::{Kind, Touch, Work};
use hsatap_analysis::sites::{Location, Sites};
use hsatap_trace::{Ask, Kernel, Launched, Request, Text, Trace};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// With this many sets of arguments worked out, all are forgotten.
const KNOWN_ARGUMENTS: usize = 1 << 16;

pub struct Program {
    /// Its name in the exchange with the reruns.
    pub(crate) name: String,
    pub(crate) trace: Trace,
    pub(crate) finder: Finder,
    /// Kernels whose arguments or stream are unknown.
    pub(crate) unseen_kernels: u64,
    /// Launches of graphs with branches that could not be told apart.
    pub(crate) unseen_graphs: u64,
    sites: RefCell<Sites>,
}

/// A kernel's symbol, a function's name, a line and a node.
type Signature = (Option<Text>, u32, Option<Arc<Location>>, Option<u32>);

struct Reader<'a> {
    trace: &'a Trace,
    sites: Sites,
    signatures: FxHashMap<Signature, u32>,
    /// By context, kernel and node.
    known_signatures: FxHashMap<(u32, u32, Option<u32>), u32>,
    touches: FxHashMap<u32, Rc<[Touch]>>,
    /// By the handle of the executable graph, and that of the latest.
    graphs: FxHashMap<u64, Graph>,
    last_graph: u64,
    seen_kernels: u64,
    unseen_graphs: u64,
}

impl Program {
    pub fn read(name: String, trace: Trace) -> Result<Self, TooWide> {
        let mut finder = Finder::default();
        let mut reader = Reader {
            trace: &trace,
            sites: Sites::default(),
            signatures: FxHashMap::default(),
            known_signatures: FxHashMap::default(),
            touches: FxHashMap::default(),
            graphs: FxHashMap::default(),
            last_graph: 0,
            seen_kernels: 0,
            unseen_graphs: 0,
        };
        for request in trace.requests() {
            let stream = Stream {
                number: trace.stream(request.context).unwrap_or(0),
                device: request.device,
                is_blocking: request.is_blocking,
            };
            if let Some(step) = reader.step(&request) {
                let ns = if request.ask.is_work() {
                    request.begin_ns
                } else {
                    request.end_ns
                };
                finder.add(stream, ns, step)?;
            }
        }
        let (unseen_graphs, sites) = (reader.unseen_graphs, reader.sites.into());
        let unseen_kernels = trace
            .accounting
            .submitted
            .saturating_sub(reader.seen_kernels);
        Ok(Self {
            name,
            trace,
            finder,
            unseen_kernels,
            unseen_graphs,
            sites,
        })
    }

    /// The user's own line.
    pub(crate) fn site(&self, context: u32) -> Option<Arc<Location>> {
        self.sites
            .borrow_mut()
            .of(0, &self.trace, &self.trace.context(context)?)
    }
}

impl Reader<'_> {
    fn step(&mut self, request: &Request) -> Option<Step> {
        let (trace, handle) = (self.trace, request.handle);
        self.seen_kernels += request
            .kernels
            .iter()
            .filter(|it| it.arguments != 0)
            .count() as u64;
        let mut kernels = request
            .kernels
            .iter()
            .copied()
            .filter(|it| trace.kernel_name(it.launch) != Kernel::HEAP_SET_UP);
        Some(match request.ask {
            Ask::Launch => Step::Work(self.work(request, Kind::Kernel, kernels.next_back(), None)),
            Ask::Copy => Step::Work(self.work(request, Kind::Copy, kernels.next(), None)),
            Ask::Free => Step::Work(self.work(request, Kind::Free, None, None)),
            Ask::GraphLaunch => self.graph_launch(request, kernels.collect()),
            Ask::Allocate => Step::Allocate(handle),
            Ask::Record => Step::Record(handle),
            Ask::WriteValue => Step::WriteValue(handle),
            Ask::Wait => Step::Wait(handle),
            Ask::StreamEnded => Step::StreamEnded,
            Ask::EventEnded => Step::EventEnded(handle),
            Ask::GpuEnded => Step::DeviceEnded,
            Ask::AllEnded => Step::AllEnded,
            Ask::Graph | Ask::Node | Ask::Edge | Ask::Unknown => {
                self.describe_graph(request);
                return None;
            }
        })
    }

    fn describe_graph(&mut self, request: &Request) {
        if request.ask == Ask::Graph {
            self.last_graph = request.handle;
            self.graphs.remove(&request.handle);
            return;
        }
        let graph = self.graphs.entry(self.last_graph).or_default();
        match request.ask {
            Ask::Node => graph.nodes.push(self.trace.arguments(request.arguments)),
            Ask::Edge => graph.edges.push([
                request.handle as u32 as usize,
                (request.handle >> 32) as usize,
            ]),
            _ => {}
        }
    }

    fn graph_launch(&mut self, request: &Request, kernels: Vec<Launched>) -> Step {
        let arguments =
            || Vec::from_iter(kernels.iter().map(|it| self.trace.arguments(it.arguments)));
        let plan = self
            .graphs
            .get(&request.handle)
            .map(|graph| graph.plan(&arguments()));
        self.unseen_graphs += u64::from(plan == Some(None));
        let plan = plan
            .flatten()
            .unwrap_or_else(|| graph::chain(kernels.len()));
        let mut work =
            |nth: usize| self.work(request, Kind::Kernel, Some(kernels[nth]), Some(nth as u32));
        Step::Graph(
            plan.into_iter()
                .map(|(kernel, earlier)| (kernel.map(&mut work), earlier))
                .collect(),
        )
    }

    fn work(
        &mut self,
        request: &Request,
        kind: Kind,
        kernel: Option<Launched>,
        node: Option<u32>,
    ) -> Work {
        let (trace, launch) = (self.trace, kernel.map_or(0, |it| it.launch));
        let arguments = Some(request.arguments)
            .filter(|&it| it != 0)
            .or(kernel.map(|it| it.arguments))
            .unwrap_or(0);
        if self.touches.len() == KNOWN_ARGUMENTS {
            self.touches.clear();
        }
        let touches = self.touches.entry(arguments).or_insert_with(|| {
            trace
                .arguments(arguments)
                .map(|it| Touch::all_of(&it))
                .unwrap_or_default()
        });
        let touches = Rc::clone(touches);
        let signature = self.signature(
            request.context,
            if kind == Kind::Kernel { launch } else { 0 },
            node,
        );
        Work {
            kind,
            signature,
            context: request.context,
            launch,
            ordinal: request.ordinal,
            node,
            touches,
        }
    }

    /// By the line, and not by the stack: a compiler may unroll a loop.
    fn signature(&mut self, context: u32, launch: u32, node: Option<u32>) -> u32 {
        let kernel = self.trace.launches.get(launch).map_or(0, |it| it.kernel);
        *self
            .known_signatures
            .entry((context, kernel, node))
            .or_insert_with(|| {
                let context = self.trace.context(context).unwrap_or_default();
                let line = self
                    .sites
                    .of(0, self.trace, &context)
                    .map(|site| match site.line {
                        Some(_) => Arc::new(Location {
                            address: None,
                            ..Location::clone(&site)
                        }),
                        None => site,
                    });
                let symbol = self.trace.kernel_of(launch).map(|it| it.raw_name.clone());
                let next = self.signatures.len() as u32;
                *self
                    .signatures
                    .entry((symbol, context.function, line, node))
                    .or_insert(next)
            })
    }
}
