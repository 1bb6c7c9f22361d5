//! Kernels by the ranges that were open when they were submitted.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{RangeInstance, RangeRow};
use crate::Scope;
use crate::busy::Busy;
use crate::distribution::Distribution;
use crate::scope::ContextView;
use crate::timeline::{Call, Lane};

/// How many instances are followed in processes that share GPUs.
pub(super) const MAX_INSTANCES: usize = 1_000_000;
/// How many instances a row lists, and how many ranges have a row.
const LISTED_INSTANCES: usize = 1_000;
pub(super) const MAX_ROWS: usize = 10_000;

/// A process, a range and the thread that opened it. Process-wide ranges need not nest, so one
/// may change its parent while it is open: they go by their label alone, and have thread 0.
type Owner = (u32, u32, u32);

/// The innermost range of a thread, and the innermost process-wide one.
type Innermost = [Option<u32>; 2];

struct Instance {
    owner: Owner,
    /// The range under which its kernels were last counted.
    range: u32,
    begin: u64,
    end: u64,
    calls: u64,
    busy: Busy,
}

#[derive(Default)]
struct Totals {
    busy_ns: u64,
    /// For each process and GPU of the current sweep.
    busy: Vec<((usize, u32), Busy)>,
    spans: Distribution,
    listed: Vec<RangeInstance>,
    /// Where in `instances` the last search ended.
    recent_instance: usize,
}

pub(super) struct Ranges<'a> {
    scope: &'a Scope<'a>,
    totals: Vec<Totals>,
    /// For each process-wide range, the first with its label.
    namesakes: Vec<Option<u32>>,
    /// Calls and time, by innermost ranges and kernel name.
    kernels: FxHashMap<(Innermost, u32), (u64, u64)>,
    /// Those of the current sweep, by owner and beginning.
    instances: Vec<Instance>,
    pub instances_left_out: bool,
}

impl<'a> Ranges<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let mut firsts = FxHashMap::default();
        let namesakes = (0..).zip(&scope.ranges.values).map(|(number, range)| {
            range
                .process_wide
                .then(|| *firsts.entry(&range.label).or_insert(number))
        });
        Self {
            scope,
            namesakes: namesakes.collect(),
            totals: scope
                .ranges
                .values
                .iter()
                .map(|_| Totals::default())
                .collect(),
            kernels: FxHashMap::default(),
            instances: Vec::new(),
            instances_left_out: false,
        }
    }

    fn owner(&self, process: usize, range: u32, thread: u32) -> Owner {
        match self.namesakes[range as usize] {
            Some(first) => (process as u32, first, 0),
            None => (process as u32, range, thread),
        }
    }

    pub fn begin_sweep(&mut self, processes: &[usize]) {
        for &process in processes {
            let view = &self.scope.processes[process];
            if view.trace.ranges.is_empty() {
                continue;
            }
            let mut instances = view.trace.range_instances();
            for instance in instances.by_ref().take(MAX_INSTANCES / processes.len()) {
                if let Some(range) = view.range_number(instance.range) {
                    self.instances.push(Instance {
                        owner: self.owner(process, range, instance.thread),
                        range,
                        begin: instance.begin_ns,
                        end: instance.end_ns.unwrap_or(u64::MAX),
                        calls: 0,
                        busy: Busy::default(),
                    });
                }
            }
            self.instances_left_out |= instances.next().is_some();
        }
        self.instances
            .sort_unstable_by_key(|instance| (instance.owner, instance.begin));
    }

    #[inline]
    pub fn add(&mut self, lane: &Lane, call: &Call, context: &ContextView) {
        if context.ranges == [None, None] {
            return;
        }
        let (calls, total) = self
            .kernels
            .entry((context.ranges, call.launch.name))
            .or_default();
        (*calls, *total) = (*calls + 1, total.saturating_add(call.duration_ns()));
        let scope = self.scope;
        for innermost in context.ranges {
            for range in scope.enclosing(innermost) {
                self.add_to(range, lane, call, context.thread);
            }
        }
    }

    fn add_to(&mut self, range: u32, lane: &Lane, call: &Call, thread: u32) {
        let owner = self.owner(lane.process, range, thread);
        let totals = &mut self.totals[range as usize];
        let gpu = (lane.process, lane.gpu);
        let place = totals
            .busy
            .iter()
            .position(|known| known.0 == gpu)
            .unwrap_or_else(|| {
                totals.busy.push((gpu, Busy::default()));
                totals.busy.len() - 1
            });
        totals.busy[place].1.add(call.start_ns, call.end_ns);

        let begun =
            |instance: &Instance| (instance.owner, instance.begin) <= (owner, call.submit_ns);
        let has_begun = |place: usize| self.instances.get(place).is_some_and(begun);
        let recent = totals.recent_instance;
        if !has_begun(recent) || has_begun(recent + 1) {
            totals.recent_instance = self.instances.partition_point(begun).saturating_sub(1);
        }
        let found = self.instances.get_mut(totals.recent_instance);
        // The context already says that the range was open, unless its record was left out.
        let open = |instance: &Instance| !self.instances_left_out || call.submit_ns <= instance.end;
        if let Some(instance) = found.filter(|i| i.owner == owner && begun(i) && open(i)) {
            instance.range = range;
            instance.calls += 1;
            instance.busy.add(call.start_ns, call.end_ns);
        }
    }

    pub fn end_sweep(&mut self) {
        for totals in &mut self.totals {
            let gpus = std::mem::take(&mut totals.busy).into_iter();
            totals.busy_ns = gpus.fold(totals.busy_ns, |sum, (_, busy)| {
                sum.saturating_add(busy.total_ns)
            });
        }
        for instance in self
            .instances
            .drain(..)
            .filter(|instance| instance.calls > 0)
        {
            let (process, range) = (instance.owner.0, instance.range);
            let totals = &mut self.totals[range as usize];
            totals.spans.add(instance.busy.span_ns());
            if totals.listed.len() < LISTED_INSTANCES {
                totals.listed.push(RangeInstance {
                    pid: self.scope.processes[process as usize].trace.process.pid,
                    host_begin_ns: instance.begin,
                    calls: instance.calls,
                    start_ns: instance.busy.from,
                    end_ns: instance.busy.until,
                    busy_ns: instance.busy.total_ns,
                });
            }
        }
    }

    /// The ranges with a timed kernel, by falling total, and how many there were in all.
    pub fn finish(mut self) -> (Vec<RangeRow>, usize) {
        let scope = self.scope;
        let mut by_kernel: FxHashMap<(u32, u32), u64> = FxHashMap::default();
        let mut sums = vec![(0u64, 0u64, None); self.totals.len()];
        for (&(innermost, name), &(calls, ns)) in &self.kernels {
            for range in innermost
                .into_iter()
                .flat_map(|range| scope.enclosing(range))
            {
                let kernel_ns = by_kernel.entry((range, name)).or_default();
                *kernel_ns = kernel_ns.saturating_add(ns);
                let sum = &mut sums[range as usize];
                *sum = (
                    sum.0 + calls,
                    sum.1.saturating_add(ns),
                    sum.2.max(Some((*kernel_ns, name))),
                );
            }
        }
        let mut used: Vec<_> = (0u32..).zip(sums).filter(|(_, sum)| sum.0 > 0).collect();
        used.sort_by_key(|(_, sum)| Reverse(sum.1));
        let count = used.len();
        let rows = used
            .into_iter()
            .take(MAX_ROWS)
            .map(|(range, (calls, total_ns, top))| {
                let totals = std::mem::take(&mut self.totals[range as usize]);
                let label = |range: u32| scope.ranges.values[range as usize].label.to_string();
                let mut path: Vec<String> = scope.enclosing(Some(range)).map(label).collect();
                path.reverse();
                RangeRow {
                    path,
                    calls,
                    total_ns,
                    busy_ns: totals.busy_ns,
                    top_kernel: top.map(|(_, name)| scope.short_name(name).to_owned()),
                    instance_count: totals.spans.count(),
                    gpu_span: totals.spans.times(),
                    instances: totals.listed,
                }
            });
        (rows.collect(), count)
    }
}
