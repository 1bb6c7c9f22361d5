//! A run seen through a filter, with kernels and shapes numbered across its processes.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hsatap_trace::units::duration;
use hsatap_trace::{HostCall, MemoryCopy, Packet, Process, Run, State, Trace};
use rustc_hash::FxHashMap;

use crate::filter::Filter;
use crate::names::KernelNames;
use crate::numbering::Numbering;

/// How many contexts are remembered as chosen or not.
const JUDGED_CONTEXTS: usize = 1 << 14;

/// The chosen part of a run.
pub struct Scope<'a> {
    pub run: &'a Run,
    pub filter: &'a Filter,
    /// The chosen processes.
    pub processes: Vec<ProcessView<'a>>,
    /// When the run's first process started, on the run's common clock.
    pub start_ns: u64,
    /// If a chosen trace has wrapped, from when on they all lack nothing, on that clock. Nothing
    /// that ended earlier is chosen.
    pub complete_from_ns: Option<u64>,
    pub(crate) names: KernelNames,
    pub(crate) shapes: Numbering<Shape>,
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
    /// The time that the user chose, and the part of it in which nothing is overwritten.
    chosen: Range<u64>,
    window: Range<u64>,
    /// The parts of that which are left out, in order.
    holes: Vec<Range<u64>>,
    launches: Vec<LaunchView>,
    unknown_launch: LaunchView,
    /// Ids of contexts, each above a bit that says whether its range and stream are chosen.
    judged: Box<[AtomicU32]>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct LaunchView {
    pub name: u32,
    pub shape: u32,
    pub chosen: bool,
    pub collective: bool,
    pub is_runtime: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub name: u32,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
}

impl<'a> Scope<'a> {
    pub fn new(run: &'a Run, filter: &'a Filter) -> Self {
        let mut scope = Self {
            run,
            filter,
            processes: Vec::new(),
            start_ns: 0,
            complete_from_ns: None,
            names: KernelNames::new(),
            shapes: Numbering::new(),
            short_names: Vec::new(),
        };
        let offsets = clock_offsets(run);
        let starts = run.traces.iter().zip(&offsets);
        let run_start = starts.map(|(trace, &by)| trace.process.start_ns.saturating_add_signed(by));
        scope.start_ns = run_start.min().unwrap_or(0);
        let traces = run.traces.iter().zip(offsets);
        let chosen = traces.filter(|(trace, _)| filter.keeps_process(&trace.process));
        let wrapped = chosen.clone().filter(|(it, _)| it.complete_from_ns != 0);
        let complete = wrapped.map(|(it, by)| it.complete_from_ns.saturating_add_signed(by));
        scope.complete_from_ns = complete.max();
        for (trace, offset) in chosen {
            let view = scope.view(trace, offset);
            scope.processes.push(view);
        }
        scope.short_names = scope.names.short_names();
        scope
    }

    /// Gives the kernels that correspond in two runs the same short names.
    pub(crate) fn share_names(&mut self, other: &mut Scope) {
        [self.short_names, other.short_names] = self.names.shared_short_names(&other.names);
    }

    fn view(&mut self, trace: &'a Trace, clock_offset: i64) -> ProcessView<'a> {
        let own = |ns: u64| ns.saturating_sub_signed(clock_offset);
        let at = |time: Duration| {
            own(self.start_ns).saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let chosen = self.filter.from.map_or(0, at)..self.filter.to.map_or(u64::MAX, at);
        let window = chosen.start.max(self.complete_from_ns.map_or(0, own))..chosen.end;
        let chooses_contexts = self.filter.range.is_some() || !self.filter.streams.is_all();
        let judged = 0..if chooses_contexts { JUDGED_CONTEXTS } else { 0 };
        let mut kernels = FxHashMap::default();
        let ids = trace.launches.ids().iter();
        ProcessView {
            trace,
            clock_offset,
            imported: trace.process.is_imported(),
            filter: self.filter,
            chosen,
            window,
            holes: Vec::new(),
            judged: judged.map(|_| AtomicU32::new(0)).collect(),
            launches: ids
                .map(|&id| self.launch(trace, id, &mut kernels))
                .collect(),
            unknown_launch: self.launch(trace, 0, &mut kernels),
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
                    name: self.names.number(trace, id),
                    shape: 0,
                    chosen: kernel
                        .map_or(self.filter.name.is_none(), |k| self.filter.keeps_kernel(k)),
                    collective: kernel.is_some_and(|kernel| kernel.is_collective),
                    is_runtime: kernel.is_some_and(|kernel| kernel.is_runtime),
                }
            });
        let shape = self.shapes.number(Shape {
            name: common.name,
            grid: launch.map_or([0; 3], |launch| launch.grid),
            workgroup: launch.map_or([0; 3], |launch| launch.workgroup),
        });
        LaunchView { shape, ..common }
    }

    /// Equal for two processes' names of one GPU: a host's clock and a PCI address.
    pub(crate) fn device(&self, process: usize, gpu: u32) -> (ClockId<'a>, String) {
        let view = &self.processes[process];
        let address = match view.trace.gpu(gpu) {
            Some(known) if !view.imported => known.pci_address.clone(),
            _ => format!("{process}/{gpu}"),
        };
        (clock_of(&view.trace.process), address)
    }

    /// The same, with only the work in some stretches of the run's common clock, given in order.
    pub(crate) fn during(&self, stretches: &[Range<u64>]) -> Self {
        let mut scope = Self::new(self.run, self.filter);
        scope.short_names = self.short_names.clone();
        for view in &mut scope.processes {
            let own = |ns: u64| ns.saturating_sub_signed(view.clock_offset);
            if let Some((first, last)) = stretches.first().zip(stretches.last()) {
                view.window =
                    view.window.start.max(own(first.start))..view.window.end.min(own(last.end));
            }
            view.holes = stretches
                .windows(2)
                .map(|it| own(it[0].end)..own(it[1].start))
                .collect();
        }
        scope
    }

    pub(crate) fn name(&self, name: u32) -> &str {
        &self.names.values[name as usize].name
    }

    pub(crate) fn short_name(&self, name: u32) -> &str {
        &self.short_names[name as usize]
    }

    /// The short name of the kernel of a process's launch.
    pub fn short_name_of(&self, view: &ProcessView, launch: u32) -> &str {
        self.short_name(view.launch(launch).name)
    }

    /// The span that is covered, as times since the run's start, if a wrapped trace limits it.
    pub fn complete_span(&self) -> Option<Range<u64>> {
        let ends = self.processes.iter();
        let ends = ends.map(|it| it.trace.end_ns().saturating_add_signed(it.clock_offset));
        let [from, to] =
            [self.complete_from_ns?, ends.max()?].map(|it| it.saturating_sub(self.start_ns));
        Some(from..to.max(from))
    }

    /// A sentence that says which span is covered, if a wrapped trace limits it.
    pub fn span_note(&self) -> Option<String> {
        let span = self.complete_span()?;
        Some(format!(
            "The trace has wrapped, so this covers only the span in which every queue is complete: the last {}, from {} after the start.",
            duration(span.end - span.start),
            duration(span.start)
        ))
    }

    /// Sentences on all that is missing from what has been read. Ask after reading.
    pub fn losses(&self) -> Vec<String> {
        let mut losses = Vec::from_iter(self.run.overtaken());
        for loss in self.processes.iter().flat_map(|view| view.trace.losses()) {
            if !losses.contains(&loss) {
                losses.push(loss);
            }
        }
        losses
    }

    /// The span's sentence and the losses, for a command that has no findings to put them among.
    pub fn limits(&self) -> impl Iterator<Item = String> + use<> {
        self.span_note().into_iter().chain(self.losses())
    }

    /// Whether the chosen processes differ in their host's name, so that they may share a pid.
    pub fn has_several_hosts(&self) -> bool {
        let mut hosts = self.processes.iter().map(|view| &view.trace.process.host);
        hosts
            .next()
            .is_some_and(|first| hosts.any(|host| host != first))
    }

    /// Whether any of the latest packets has a stream.
    pub fn knows_streams(&self) -> bool {
        self.processes.iter().map(|view| view.trace).any(|trace| {
            let mut packets = trace
                .queues
                .ids()
                .iter()
                .flat_map(|&queue| trace.packets(queue).recent(1));
            packets.any(|packet| trace.stream(packet.context).is_some())
        })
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
        } else if !self.filter.streams.is_all() && !self.knows_streams() {
            "the trace knows no streams, which take HIP 6 or later, or OpenCL; leave --stream out"
                .into()
        } else if *self.filter == Filter::default() && self.complete_from_ns.is_some() {
            "no kernel was timed since the last that was overwritten; raise HSATAP_MAX_SIZE".into()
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
pub(crate) type ClockId<'a> = (&'a str, i64);

/// The measured offsets of one time namespace differ by far less than a millisecond.
pub(crate) fn clock_of(process: &Process) -> ClockId<'_> {
    (
        process.machine(),
        process
            .clock_offset_ns
            .saturating_add(500_000)
            .div_euclid(1_000_000),
    )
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
        self.window.contains(&ns) && self.covered_since(ns) <= ns
    }

    /// The end of the last hole that begins by an instant, or 0.
    #[inline]
    pub(crate) fn covered_since(&self, ns: u64) -> u64 {
        let begun = &self.holes[..self.holes.partition_point(|hole| hole.start <= ns)];
        begun.last().map_or(0, |hole| hole.end)
    }

    /// The first instant of the chosen time; 0 if that begins with the trace.
    pub fn first_ns(&self) -> u64 {
        self.window.start
    }

    /// Whether any of the time from `begin` to `end` is in the chosen time.
    pub fn overlaps(&self, begin: u64, end: u64) -> bool {
        begin < self.window.end && end >= self.window.start
    }

    /// Whether a packet of one of [`Self::queues`] is chosen. Names choose among kernels only.
    #[inline]
    pub fn keeps(&self, packet: &Packet) -> bool {
        self.keeps_work(
            packet.context,
            packet.state,
            packet.start_ns,
            packet.submit_ns,
        ) && (!packet.is_kernel() || self.launch(packet.argument).chosen)
    }

    /// Whether a copy is chosen.
    pub fn keeps_copy(&self, copy: &MemoryCopy) -> bool {
        let mut gpus = [copy.source, copy.destination].into_iter().flatten();
        self.keeps_work(copy.context, copy.state, copy.start_ns, copy.submit_ns)
            && (self.filter.gpus.is_all() || gpus.any(|gpu| self.filter.gpus.contains(gpu)))
    }

    /// Unfinished work is never overwritten, and reaches into the span that is complete.
    #[inline]
    fn keeps_work(&self, context: u32, state: State, start_ns: u64, submit_ns: u64) -> bool {
        let ns = if start_ns == 0 { submit_ns } else { start_ns };
        (self.covers(ns) || !state.is_finished() && self.chosen.contains(&ns))
            && self.keeps_context(context)
    }

    /// The HIP calls that reach into the chosen time, in a chosen range and about a chosen stream.
    pub fn host_calls(&self) -> impl Iterator<Item = HostCall> {
        let calls = self.trace.host_calls(self.window.clone());
        calls.filter(|call| {
            self.keeps_context(call.context) && self.covered_since(call.begin_ns) <= call.end_ns
        })
    }

    #[inline]
    fn keeps_context(&self, id: u32) -> bool {
        self.judged.is_empty() || self.judge(id)
    }

    fn judge(&self, id: u32) -> bool {
        let place = &self.judged[(id.wrapping_mul(0x9E37_79B9) >> 16) as usize % JUDGED_CONTEXTS];
        let known = place.load(Relaxed);
        if known >> 1 == id {
            return known & 1 == 1;
        }
        let context = self.trace.context(id).unwrap_or_default();
        let innermost = [context.range, context.process_range].into_iter();
        let mut ranges = innermost.flat_map(|it| self.trace.enclosing_ranges(it));
        let (pattern, streams) = (self.filter.range.as_ref(), &self.filter.streams);
        let is_chosen = (streams.is_all() || context.stream.is_some_and(|it| streams.contains(it)))
            && pattern.is_none_or(|pattern| ranges.any(|(_, it)| pattern.is_match(&it.label)));
        place.store(id << 1 | u32::from(is_chosen), Relaxed);
        is_chosen
    }

    #[inline]
    pub(crate) fn launch(&self, id: u32) -> LaunchView {
        let place = self.trace.launches.position(id);
        place.map_or(self.unknown_launch, |place| self.launches[place])
    }
}
