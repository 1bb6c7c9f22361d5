//! A run seen through a filter, with kernels, shapes and ranges numbered across its processes.

use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

use hsatap_trace::{MemoryCopy, Packet, Process, Run, Text, Trace};
use rustc_hash::FxHashMap;

use crate::Filter;
use crate::names::short_names;

/// The chosen part of a run.
pub struct Scope<'a> {
    pub run: &'a Run,
    pub filter: &'a Filter,
    /// The chosen processes.
    pub processes: Vec<ProcessView<'a>>,
    /// When the run's first process started, on the run's common clock.
    pub start_ns: u64,
    pub(crate) names: Numbering<Text>,
    pub(crate) shapes: Numbering<Shape>,
    pub(crate) ranges: Numbering<RangeNode>,
    short_names: Vec<String>,
}

/// One process, with the filter's answers worked out for each of its ids.
pub struct ProcessView<'a> {
    pub trace: &'a Trace,
    /// What to add to its times to compare them with those of the run's other hosts.
    pub clock_offset: i64,
    /// Whether it came from another profiler's file, which tells only what ran when.
    pub imported: bool,
    filter: &'a Filter,
    window: Range<u64>,
    launches: Vec<LaunchView>,
    unknown_launch: LaunchView,
    contexts: Vec<ContextView>,
    range_numbers: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct LaunchView {
    pub name: u32,
    pub shape: u32,
    pub chosen: bool,
    pub collective: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ContextView {
    /// The innermost range of the thread, and the innermost process-wide one.
    pub ranges: [Option<u32>; 2],
    pub thread: u32,
    pub site: u32,
    in_chosen_range: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub name: u32,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct RangeNode {
    pub label: Text,
    pub parent: Option<u32>,
    pub process_wide: bool,
}

/// Numbers distinct values from 0.
pub(crate) struct Numbering<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self {
            values: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }

    fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

impl<'a> Scope<'a> {
    pub fn new(run: &'a Run, filter: &'a Filter) -> Self {
        let mut scope = Self {
            run,
            filter,
            processes: Vec::new(),
            start_ns: 0,
            names: Numbering::new(),
            shapes: Numbering::new(),
            ranges: Numbering::new(),
            short_names: Vec::new(),
        };
        let offsets = clock_offsets(run);
        let starts = run.traces.iter().zip(&offsets);
        let run_start = starts.map(|(trace, &by)| trace.process.start_ns.saturating_add_signed(by));
        scope.start_ns = run_start.min().unwrap_or(0);
        for (trace, offset) in run.traces.iter().zip(offsets) {
            if filter.keeps_process(&trace.process) {
                let view = scope.view(trace, offset, scope.start_ns.saturating_sub_signed(offset));
                scope.processes.push(view);
            }
        }
        scope.short_names = short_names(&scope.names.values);
        scope
    }

    fn view(&mut self, trace: &'a Trace, clock_offset: i64, run_start: u64) -> ProcessView<'a> {
        let at = |time: Duration| {
            run_start.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let (range_numbers, chosen_ranges) = self.number_ranges(trace);
        let context = |context: &hsatap_trace::Context| {
            let places = [context.range, context.process_range].map(|id| trace.ranges.position(id));
            ContextView {
                ranges: places.map(|place| place.map(|place| range_numbers[place])),
                thread: context.thread,
                site: context.site,
                in_chosen_range: places.iter().flatten().any(|&place| chosen_ranges[place]),
            }
        };
        let mut kernels = FxHashMap::default();
        let ids = trace.launches.ids().iter();
        ProcessView {
            trace,
            clock_offset,
            imported: trace.process.is_imported(),
            filter: self.filter,
            window: self.filter.from.map_or(0, at)..self.filter.to.map_or(u64::MAX, at),
            launches: ids
                .map(|&id| self.launch(trace, id, &mut kernels))
                .collect(),
            unknown_launch: self.launch(trace, 0, &mut kernels),
            contexts: trace.contexts.values().iter().map(context).collect(),
            range_numbers,
        }
    }

    /// `kernels` remembers what is common to a kernel's launches, since names can be long.
    fn launch(
        &mut self,
        trace: &Trace,
        id: u32,
        kernels: &mut FxHashMap<u32, LaunchView>,
    ) -> LaunchView {
        let launch = trace.launches.get(id);
        let common = *kernels
            .entry(launch.map_or(0, |launch| launch.kernel))
            .or_insert_with(|| {
                let kernel = trace.kernel_of(id);
                LaunchView {
                    name: self.names.number(trace.kernel_name(id).into()),
                    shape: 0,
                    chosen: kernel
                        .map_or(self.filter.name.is_none(), |k| self.filter.keeps_kernel(k)),
                    collective: kernel.is_some_and(|kernel| kernel.is_collective),
                }
            });
        let shape = self.shapes.number(Shape {
            name: common.name,
            grid: launch.map_or([0; 3], |launch| launch.grid),
            workgroup: launch.map_or([0; 3], |launch| launch.workgroup),
        });
        LaunchView { shape, ..common }
    }

    /// For each of the trace's ranges, its number and whether the filter matches it or a parent.
    fn number_ranges(&mut self, trace: &Trace) -> (Vec<u32>, Vec<bool>) {
        let (mut numbers, mut chosen) = (Vec::new(), Vec::new());
        for range in trace.ranges.values() {
            let parent = trace
                .ranges
                .position(range.parent)
                .filter(|&at| at < numbers.len());
            numbers.push(self.ranges.number(RangeNode {
                label: range.label.clone(),
                parent: parent.map(|at| numbers[at]),
                process_wide: range.process_wide,
            }));
            let matches = self
                .filter
                .range
                .as_ref()
                .is_some_and(|p| p.is_match(&range.label));
            chosen.push(matches || parent.is_some_and(|at| chosen[at]));
        }
        (numbers, chosen)
    }

    pub(crate) fn name(&self, name: u32) -> &str {
        &self.names.values[name as usize]
    }

    pub(crate) fn short_name(&self, name: u32) -> &str {
        &self.short_names[name as usize]
    }

    /// The range and those around it, innermost first.
    pub(crate) fn enclosing(&self, range: Option<u32>) -> impl Iterator<Item = u32> {
        std::iter::successors(range, |&range| self.ranges.values[range as usize].parent)
    }

    /// Why the scope holds no timed kernel, for a caller that has found none.
    pub fn empty_reason(&self) -> String {
        let kernels = self.run.accounting();
        if let Some(reason) = self.run.why_empty() {
            reason
        } else if kernels.timed == 0 {
            format!(
                "no kernel was timed: of {} submitted, {} are unfinished, {} untimed, {} filtered \
                 out while recording and {} overwritten",
                kernels.submitted,
                kernels.unfinished,
                kernels.untimed,
                kernels.filtered,
                kernels.overwritten
            )
        } else {
            format!(
                "the filters match none of the {} timed kernels; loosen them",
                kernels.timed
            )
        }
    }
}

/// Processes of one boot share an offset, so that their times stay exactly comparable.
fn clock_offsets(run: &Run) -> Vec<i64> {
    let boot_time = |process: &Process| process.start_unix_ns.wrapping_sub(process.start_ns);
    let mut boots = FxHashMap::default();
    let processes = run.traces.iter().map(|trace| &trace.process);
    let boot_times: Vec<u64> = processes
        .map(|process| match process.start_unix_ns {
            0 => 0,
            _ => *boots.entry(clock_of(process)).or_insert(boot_time(process)),
        })
        .collect();
    let earliest = boot_times.iter().map(|&ns| ns as i64).min().unwrap_or(0);
    boot_times
        .iter()
        .map(|&ns| (ns as i64).saturating_sub(earliest))
        .collect()
}

/// Equal for processes whose times are on one clock.
pub(crate) fn clock_of(process: &Process) -> &str {
    if process.boot_id.is_empty() {
        &process.host
    } else {
        &process.boot_id
    }
}

impl ProcessView<'_> {
    /// The ids of its queues on the chosen GPUs, each with its GPU.
    pub fn queues(&self) -> impl Iterator<Item = (u32, u32)> {
        let queues = self.trace.queues.iter().map(|(id, queue)| (id, queue.gpu));
        queues.filter(|&(_, gpu)| self.filter.gpus.contains(gpu))
    }

    /// Whether an instant on its own clock is in the chosen time.
    #[inline]
    pub fn covers(&self, ns: u64) -> bool {
        self.window.contains(&ns)
    }

    /// Whether any of the time from `begin` to `end` is in the chosen time.
    pub fn overlaps(&self, begin: u64, end: u64) -> bool {
        begin < self.window.end && end >= self.window.start
    }

    /// Whether a packet of one of [`Self::queues`] is chosen. Names choose among kernels only.
    #[inline]
    pub fn keeps(&self, packet: &Packet) -> bool {
        self.keeps_work(packet.context, packet.start_ns, packet.submit_ns)
            && (!packet.is_kernel() || self.launch(packet.argument).chosen)
    }

    /// Whether a copy is chosen.
    pub fn keeps_copy(&self, copy: &MemoryCopy) -> bool {
        let mut gpus = [copy.source, copy.destination].into_iter().flatten();
        self.keeps_work(copy.context, copy.start_ns, copy.submit_ns)
            && (self.filter.gpus.is_all() || gpus.any(|gpu| self.filter.gpus.contains(gpu)))
    }

    #[inline]
    fn keeps_work(&self, context: u32, start_ns: u64, submit_ns: u64) -> bool {
        self.covers(if start_ns == 0 { submit_ns } else { start_ns })
            && (self.filter.range.is_none() || self.context(context).in_chosen_range)
    }

    #[inline]
    pub(crate) fn launch(&self, id: u32) -> LaunchView {
        let place = self.trace.launches.position(id);
        place.map_or(self.unknown_launch, |place| self.launches[place])
    }

    #[inline]
    pub(crate) fn context(&self, id: u32) -> ContextView {
        let place = self.trace.contexts.position(id);
        place.map_or_else(ContextView::default, |place| self.contexts[place])
    }

    pub(crate) fn range_number(&self, id: u32) -> Option<u32> {
        Some(self.range_numbers[self.trace.ranges.position(id)?])
    }
}
