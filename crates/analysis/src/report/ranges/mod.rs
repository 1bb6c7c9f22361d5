//! Kernels by the ranges that were open when they were submitted.

mod instances;
mod labels;

use std::cmp::Reverse;

use hsatap_trace::{Range, Text};
use rustc_hash::FxHashMap;

use crate::busy::Busy;
use crate::model::{RangeInstance, RangeRow, Report};
use crate::numbering::Numbering;
use crate::scope::Scope;
use crate::timeline::{Call, Lane};
use hsatap_trace::distribution::Distribution;
use instances::{Instance, Instances, Owner};
pub use labels::RangeLabels;
use labels::{Labels, Recurring};

/// How many instances a row lists, and all rows together.
const LISTED_INSTANCES: usize = 1_000;
const ALL_LISTED_INSTANCES: usize = 250_000;
/// How many rows are listed, and how many are summed. Further labels are counted as [`OTHERS`].
const LISTED_ROWS: usize = 10_000;
const MAX_ROWS: usize = 40_000;
const OTHERS: &str = "(other labels)";
/// With this many contexts worked out, all are forgotten.
const KNOWN_CONTEXTS: usize = 1 << 13;

/// What tells a row from the others.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    label: Text,
    parent: Option<u32>,
    process_wide: bool,
}

/// The rows of a thread's innermost range and of the innermost process-wide one.
type Innermost = [Option<u32>; 2];

/// The ranges of one context.
#[derive(Default)]
struct Enclosing {
    innermost: Innermost,
    all: Vec<(u32, Owner)>,
    is_inferred: bool,
}

struct Row {
    labels: Labels,
    busy_ns: u64,
    inferred_ns: u64,
    /// For each process and GPU of the current sweep.
    busy: Vec<((usize, u32), Busy)>,
    spans: Distribution,
    /// Each with its process and its thread's id in the system.
    listed: Vec<(usize, u64, RangeInstance)>,
    recent_instance: usize,
}

struct Rows<'a> {
    scope: &'a Scope<'a>,
    recurring: Recurring,
    keys: Numbering<Key>,
    rows: Vec<Row>,
    listed: usize,
}

pub(super) struct Ranges<'a> {
    rows: Rows<'a>,
    contexts: FxHashMap<(usize, u32), Enclosing>,
    /// Calls and time, by innermost ranges and kernel name.
    kernels: FxHashMap<(Innermost, u32), (u64, u64)>,
    /// By process, for those of the current sweep.
    instances: FxHashMap<usize, Instances<'a>>,
    kernels_too_late: u64,
}

impl<'a> Ranges<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            rows: Rows {
                scope,
                recurring: Recurring::find(scope),
                keys: Numbering::new(),
                rows: Vec::new(),
                listed: 0,
            },
            contexts: FxHashMap::default(),
            kernels: FxHashMap::default(),
            instances: FxHashMap::default(),
            kernels_too_late: 0,
        }
    }

    /// Takes a timed kernel that was submitted in some range.
    pub fn add(&mut self, lane: &Lane, call: &Call) {
        let (rows, process) = (&mut self.rows, lane.process);
        if self.contexts.len() == KNOWN_CONTEXTS {
            self.contexts.clear();
        }
        let context = self.contexts.entry((process, call.context));
        let ranges = context.or_insert_with(|| rows.enclosing(process, call.context));
        let key = (ranges.innermost, call.launch.name);
        let (calls, total) = self.kernels.entry(key).or_default();
        (*calls, *total) = (*calls + 1, total.saturating_add(call.duration_ns()));

        let trace = rows.scope.processes[process].trace;
        let instances = self
            .instances
            .entry(process)
            .or_insert_with(|| Instances::new(trace));
        instances.advance(call.submit_ns, |instance| {
            rows.add_instance(process, instance)
        });
        let mut lacks_one = false;
        for &(number, owner) in &ranges.all {
            let row = &mut rows.rows[number as usize];
            row.add_busy((process, lane.gpu), call);
            if ranges.is_inferred && matches!(owner, Owner::Thread { .. }) {
                row.inferred_ns = row.inferred_ns.saturating_add(call.duration_ns());
            }
            match instances.open_at(owner, call.submit_ns, &mut row.recent_instance) {
                Some(instance) => {
                    (instance.row, instance.calls) = (number, instance.calls + 1);
                    instance.busy.add(call.start_ns, call.end_ns);
                }
                None => lacks_one = true,
            }
        }
        self.kernels_too_late +=
            u64::from(lacks_one && call.submit_ns <= instances.dropped_until_ns);
    }

    pub fn end_sweep(&mut self) {
        for row in &mut self.rows.rows {
            let gpus = std::mem::take(&mut row.busy).into_iter();
            row.busy_ns = gpus.fold(row.busy_ns, |sum, (_, it)| sum.saturating_add(it.total_ns));
        }
        for (process, instances) in self.instances.drain() {
            for instance in instances.into_held() {
                self.rows.add_instance(process, instance);
            }
        }
    }

    /// Lists the ranges with a timed kernel, by falling total.
    pub fn finish(mut self, report: &mut Report) {
        let (scope, rows) = (self.rows.scope, &mut self.rows);
        let mut by_kernel: FxHashMap<(u32, u32), u64> = FxHashMap::default();
        let mut sums = vec![(0u64, 0u64, None); rows.rows.len()];
        for (&(innermost, name), &(calls, ns)) in &self.kernels {
            for row in innermost.into_iter().flat_map(|row| rows.outwards(row)) {
                let kernel_ns = by_kernel.entry((row, name)).or_default();
                *kernel_ns = kernel_ns.saturating_add(ns);
                let (all_calls, total_ns, top) = &mut sums[row as usize];
                (*all_calls, *total_ns) = (*all_calls + calls, total_ns.saturating_add(ns));
                *top = (*top).max(Some((*kernel_ns, name)));
            }
        }
        let mut sums = Vec::from_iter((0u32..).zip(sums));
        sums.sort_by_key(|(_, sum)| Reverse(sum.1));
        for &(number, (calls, total_ns, top)) in sums.iter().take(LISTED_ROWS) {
            let shown = |row: u32| rows.rows[row as usize].labels.shown();
            let mut path = Vec::from_iter(rows.outwards(Some(number)).map(shown));
            path.reverse();
            let row = &mut rows.rows[number as usize];
            row.keep_first_instances();
            row.listed.sort_by_key(|&(process, tid, _)| (process, tid));
            report.ranges.push(RangeRow {
                path,
                calls,
                total_ns,
                busy_ns: row.busy_ns,
                inferred_ns: row.inferred_ns,
                top_kernel: top.map(|(_, name)| scope.short_name(name).to_owned()),
                instance_count: row.spans.count(),
                gpu_span: row.spans.times(),
                instances: row.listed.drain(..).map(|(.., it)| it).collect(),
            });
        }
        let notes = [
            (self.kernels_too_late > 0).then(|| format!(
                "{} kernels started more than {} ranges after they were submitted, and count in their ranges' totals but in no instance.",
                self.kernels_too_late, instances::HELD
            )),
            (sums.len() >= MAX_ROWS).then(|| format!(
                "Only the first {MAX_ROWS} ranges are told apart, and later ones are summed as {OTHERS}; choose some with --range or --from."
            )),
            (sums.len() > LISTED_ROWS).then(|| format!(
                "Only the {LISTED_ROWS} longest of {} ranges are listed.", sums.len()
            )),
        ];
        report.notes.extend(notes.into_iter().flatten());
    }
}

impl Rows<'_> {
    fn enclosing(&mut self, process: usize, context: u32) -> Enclosing {
        let (trace, mut ranges) = (self.scope.processes[process].trace, Enclosing::default());
        let context = trace.context(context).unwrap_or_default();
        ranges.is_inferred = context.inferred_from != 0;
        for (id, row) in [context.range, context.process_range]
            .into_iter()
            .zip(&mut ranges.innermost)
        {
            for (id, range) in Vec::from_iter(trace.enclosing_ranges(id)).into_iter().rev() {
                let number = *row.insert(self.number(&range, *row));
                ranges
                    .all
                    .push((number, Owner::of(id, &range, context.range_thread())));
            }
        }
        ranges
    }

    fn number(&mut self, range: &Range, parent: Option<u32>) -> u32 {
        let mut label = range.label.clone();
        let mut key = Key {
            label: self.recurring.key(&label),
            parent,
            process_wide: range.process_wide,
        };
        if self.rows.len() >= MAX_ROWS && self.keys.get(&key).is_none() {
            (key.label, label) = (OTHERS.into(), OTHERS.into());
        }
        let number = self.keys.number(key);
        match self.rows.get_mut(number as usize) {
            Some(row) => row.labels.add(&label),
            None => self.rows.push(Row {
                labels: Labels::new(label),
                busy_ns: 0,
                inferred_ns: 0,
                busy: Vec::new(),
                spans: Distribution::default(),
                listed: Vec::new(),
                recent_instance: 0,
            }),
        }
        number
    }

    /// A row and those around it.
    fn outwards(&self, row: Option<u32>) -> impl Iterator<Item = u32> {
        std::iter::successors(row, |&row| self.keys.values[row as usize].parent)
    }

    fn add_instance(&mut self, process: usize, instance: Instance) {
        if instance.calls == 0 {
            return;
        }
        let (trace, row) = (
            self.scope.processes[process].trace,
            &mut self.rows[instance.row as usize],
        );
        row.spans.add(instance.busy.span_ns());
        let is_late = |last: &(usize, u64, RangeInstance)| {
            (last.0, last.2.host_begin_ns) < (process, instance.begin_ns)
        };
        let is_past_the_list = row.spans.count() > 2 * LISTED_INSTANCES as u64
            && row.listed.get(LISTED_INSTANCES - 1).is_some_and(is_late);
        if is_past_the_list || self.listed >= ALL_LISTED_INSTANCES {
            return;
        }
        let tid = match instance.owner {
            Owner::Thread { thread, .. } => trace.thread(thread).map_or(0, |it| it.tid),
            Owner::Process { .. } => 0,
        };
        let listed = RangeInstance {
            label: instance.label,
            process,
            pid: trace.process.pid,
            host_begin_ns: instance.begin_ns,
            calls: instance.calls,
            start_ns: instance.busy.from,
            end_ns: instance.busy.until,
            busy_ns: instance.busy.total_ns,
        };
        row.listed.push((process, tid, listed));
        self.listed += 1;
        if row.listed.len() == 2 * LISTED_INSTANCES {
            row.keep_first_instances();
            self.listed -= LISTED_INSTANCES;
        }
    }
}

impl Row {
    fn add_busy(&mut self, gpu: (usize, u32), call: &Call) {
        let busy = match self.busy.iter_mut().find(|known| known.0 == gpu) {
            Some(known) => known,
            None => self.busy.push_mut((gpu, Busy::default())),
        };
        busy.1.add(call.start_ns, call.end_ns);
    }

    fn keep_first_instances(&mut self) {
        self.listed
            .sort_by_key(|(process, _, it)| (*process, it.host_begin_ns));
        self.listed.truncate(LISTED_INSTANCES);
    }
}
