//! Ties each kernel and copy to the call that submitted it, and so to a thread, ranges and a graph.
//!
//! Every packet of a trace has a time of submission. Where the file has no launch, the kernel gets
//! a stand-in that only keeps the order, and a context without an activity, which tells readers so.

use crate::calls::CallKind;
use crate::process::{
    About, Call, Caller, Collective, Group, Kernel, Launch, Origin, Process, Queues, Reach, Set,
    Symbol, Times, Transfer, place_in,
};
use crate::queues;
use crate::ranges::{Instance, Ranges};
use anyhow::{Result, ensure};
use hsatap_trace::Activity;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

/// A trace keeps submission times as 56-bit offsets from its start.
const MAX_SPAN_NS: u64 = 1 << 56;

/// Ranges are places in [`Ranges::all`], and the function is a place among the texts.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Context {
    pub tid: Option<u64>,
    pub stream: Option<u32>,
    pub range: Option<u32>,
    pub process_range: Option<u32>,
    pub function: Option<u32>,
    pub activity: Option<Activity>,
    pub graph: u32,
}

pub struct GraphLaunch {
    pub ns: u64,
    pub context: u32,
    /// Among the launches of its graph, from 1.
    pub number: u64,
    pub queues: BTreeSet<u32>,
}

/// A collective whose launch is known.
pub struct Operation {
    pub collective: Collective,
    pub launch_ns: u64,
    pub context: u32,
    /// Those of its kernel.
    pub times: Times,
}

/// A process that is ready to be written.
#[derive(Default)]
pub struct Linked {
    pub source: PathBuf,
    pub about: About,
    /// The first and the last time of anything.
    pub span: Times,
    pub texts: Set<Vec<u8>>,
    pub symbols: Set<Symbol>,
    pub launches: Set<Launch>,
    pub contexts: Set<Context>,
    pub groups: Set<Group>,
    pub ranges: Ranges,
    pub queues: Queues,
    pub copies: Vec<Transfer>,
    /// The calls that blocked, each with its context, in the order of their ends.
    pub host_calls: Vec<(Times, u32)>,
    /// By their calls' correlation ids.
    pub graph_launches: BTreeMap<u64, GraphLaunch>,
    /// In the order of their launches.
    pub operations: Vec<Operation>,
}

/// `process` must have kernels, in the order of their queues.
pub fn link(mut process: Process, source: &Path) -> Result<Linked> {
    let span = process.times().map(|ns| *ns).minmax().into_option();
    let (first, last) = span.unwrap_or_default();
    ensure!(
        last < 1 << 63,
        "it has the negative time {} ns",
        last as i64
    );
    ensure!(
        last - first < MAX_SPAN_NS,
        "its timestamps run from {first} to {last} ns, which is more than two years"
    );
    process
        .calls
        .sort_unstable_by_key(|it| (it.correlation, it.times));
    let mut queues = std::mem::take(&mut process.queues);
    let mut copies = std::mem::take(&mut process.copies);
    let ranges = Ranges::of(std::mem::take(&mut process.annotations))?;
    let mut linker = Linker {
        knows_streams: process.knows_streams(),
        process: &process,
        linked: Linked {
            ranges,
            ..Linked::default()
        },
        graphs: FxHashMap::default(),
        next_ns: first,
    };
    linker.tell_graphs_apart(&queues);
    for (queue, kernel) in queues::in_submission_order(&mut queues) {
        linker.link_kernel(queue, kernel)?;
    }
    copies.iter_mut().try_for_each(|it| linker.link_copy(it))?;
    copies.sort_by_key(|it| it.call);
    linker.keep_blocking_calls()?;
    let mut linked = linker.linked;
    linked.operations.sort_by_key(|it| it.launch_ns);
    Ok(Linked {
        source: source.into(),
        about: process.about,
        span: (first, last),
        texts: process.texts,
        symbols: process.symbols,
        groups: process.groups,
        queues,
        copies,
        ..linked
    })
}

struct Linker<'a> {
    process: &'a Process,
    linked: Linked,
    knows_streams: bool,
    /// By a graph launch's correlation id: the numbers of the graph and of the launch.
    graphs: FxHashMap<u64, (u32, u64)>,
    /// The stand-in for the next kernel without a launch.
    next_ns: u64,
}

impl<'a> Linker<'a> {
    fn call(&self, correlation: u64) -> Option<(&'a Call, &'a Caller)> {
        let calls = &self.process.calls;
        let call = calls.get(calls.partition_point(|it| it.correlation < correlation))?;
        let caller = &self.process.callers[call.caller as usize];
        (correlation != 0 && call.correlation == correlation).then_some((call, caller))
    }

    /// The files do not name graphs, so launches of the same kernels count as those of one graph.
    fn tell_graphs_apart(&mut self, queues: &Queues) {
        let mut signatures = BTreeMap::<u64, u64>::new();
        for kernel in queues.values().flatten() {
            if (self.call(kernel.call)).is_some_and(|(_, it)| it.kind == CallKind::GraphLaunch) {
                let symbol = self.process.launches[kernel.launch as usize].symbol;
                let name = &self.process.texts[self.process.symbols[symbol as usize].name as usize];
                let sum = signatures.entry(kernel.call).or_default();
                *sum = sum.wrapping_add(FxBuildHasher.hash_one(name));
            }
        }
        let mut latest = FxHashMap::default();
        for (correlation, signature) in signatures {
            let new = (latest.len() as u32 + 1, 0);
            let numbers = latest.entry(signature).or_insert(new);
            numbers.1 += 1;
            self.graphs.insert(correlation, *numbers);
        }
    }

    fn link_kernel(&mut self, queue: u32, kernel: &mut Kernel) -> Result<()> {
        let (correlation, origin) = (kernel.call, self.origin(kernel.context));
        let launch = self.process.launches[kernel.launch as usize];
        let call = self.call(correlation);
        let sized = self.with_sizes(launch, call.map(|(_, caller)| caller));
        kernel.launch = place_in(&mut self.linked.launches, sized)?;
        let Some((call, caller)) = call else {
            let gpu = self.process.symbols[launch.symbol as usize].gpu;
            let step = self.step_without_launch(correlation, gpu, kernel.start);
            kernel.context = self.context_without_call(origin, step)?;
            let begin = step.map_or(0, |it| it.begin.min(kernel.start));
            kernel.call = self.next_ns.max(begin);
            self.next_ns = kernel.call + 1;
            return Ok(());
        };
        kernel.call = call.times.0;
        self.next_ns = self.next_ns.max(kernel.call + 1);
        let context = self.context_of(call, caller, origin);
        if let Some(&(graph, number)) = self.graphs.get(&correlation) {
            let context = place_in(&mut self.linked.contexts, Context { graph, ..context })?;
            // The kernels of one launch have one context, whichever stream a branch runs on.
            let launches = self.linked.graph_launches.entry(correlation);
            let launch = launches.or_insert_with(|| GraphLaunch {
                ns: kernel.call,
                context,
                number,
                queues: BTreeSet::new(),
            });
            launch.queues.insert(queue);
            kernel.context = launch.context;
            return Ok(());
        }
        kernel.context = place_in(&mut self.linked.contexts, context)?;
        let collective = self.process.collectives.get(&correlation);
        self.linked
            .operations
            .extend(collective.map(|&collective| Operation {
                collective,
                launch_ns: kernel.call,
                context: kernel.context,
                times: (kernel.start, kernel.end),
            }));
        Ok(())
    }

    fn link_copy(&mut self, copy: &mut Transfer) -> Result<()> {
        let origin = self.origin(copy.context);
        let Some((call, caller)) = self.call(copy.call) else {
            let gpu = copy.ends[0].or(copy.ends[1]).unwrap_or(0);
            let step = self.step_without_launch(copy.call, gpu, copy.times.0);
            (copy.call, copy.context) = (copy.times.0, self.context_without_call(origin, step)?);
            return Ok(());
        };
        let context = self.context_of(call, caller, origin);
        (copy.call, copy.context) = (call.times.0, place_in(&mut self.linked.contexts, context)?);
        if copy.bytes == 0 {
            copy.bytes = call.bytes;
        }
        Ok(())
    }

    fn keep_blocking_calls(&mut self) -> Result<()> {
        for call in &self.process.calls {
            let caller = &self.process.callers[call.caller as usize];
            if caller.kind.blocks(call.times.1 - call.times.0) {
                let context = self.context_of(call, caller, Origin::default());
                let context = place_in(&mut self.linked.contexts, context)?;
                self.linked.host_calls.push((call.times, context));
            }
        }
        self.linked.host_calls.sort_by_key(|&((_, end), _)| end);
        Ok(())
    }

    fn origin(&self, place: u32) -> Origin {
        let Origin { tid, stream } = self.process.origins[place as usize];
        let stream = stream.filter(|_| self.knows_streams);
        Origin { tid, stream }
    }

    /// The launch with its grid in work-items, taken from the call if the kernel's row has none.
    fn with_sizes(&self, mut launch: Launch, caller: Option<&Caller>) -> Launch {
        if !self.process.dialect.has_grids_of_calls {
            return launch;
        }
        let sizes = &mut launch.sizes;
        if let Some(caller) = caller.filter(|_| sizes.grid == [0; 3]) {
            *sizes = caller.sizes;
        }
        if caller.is_none_or(|it| it.kind != CallKind::LaunchOfItems) {
            sizes.grid = [0, 1, 2].map(|it| sizes.grid[it].saturating_mul(sizes.workgroup[it]));
        }
        launch
    }

    fn context_of(&self, call: &Call, caller: &Caller, origin: Origin) -> Context {
        let tid = origin.tid.or(caller.tid);
        let range = |reach| Some(self.linked.ranges.at(reach, tid, call.times.0)?.range);
        Context {
            tid,
            stream: origin.stream,
            range: range(Reach::Thread),
            process_range: range(Reach::Process),
            function: caller.name,
            activity: Some(caller.kind.activity()),
            graph: 0,
        }
    }

    fn context_without_call(&mut self, origin: Origin, step: Option<Instance>) -> Result<u32> {
        let context = Context {
            tid: origin.tid,
            stream: origin.stream,
            process_range: step.map(|it| it.range),
            ..Context::default()
        };
        place_in(&mut self.linked.contexts, context)
    }

    /// The step that holds the calls before and after the missing one, or else the one that the
    /// GPU was in. The host's time at the start says nothing: it may be several steps ahead.
    fn step_without_launch(&self, correlation: u64, gpu: u32, start: u64) -> Option<Instance> {
        let (calls, ranges) = (&self.process.calls, &self.linked.ranges);
        let around = || {
            let next = calls.partition_point(|it| it.correlation < correlation);
            let before = calls[..next].last().filter(|it| it.correlation != 0)?;
            let step = ranges.at(Reach::Process, None, before.times.0)?;
            (calls.get(next)?.times.0 < step.end).then_some(step)
        };
        around().or_else(|| ranges.at(Reach::Gpu(gpu), None, start))
    }
}
