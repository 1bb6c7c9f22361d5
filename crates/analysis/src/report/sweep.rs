//! The one pass over a run's packets, which hands each to the analyses that need it.

use std::collections::BTreeMap;

use hsatap_trace::{Kind, Mode, State};

use super::collectives::Matcher;
use super::gaps::Gaps;
use super::kernels::KernelTotals;
use super::path::{NodeId, PathFinder};
use super::ranges::{self, Ranges};
use super::{IdleWatcher, Options, QueueRow, Report, TagRow};
use crate::Scope;
use crate::dependencies::Dependencies;
use crate::distribution::Distribution;
use crate::scope::{LaunchView, clock_of};
use crate::steps::StepFinder;
use crate::timeline::{Lane, Timeline, Work};

const LISTED_TAGS: usize = 10_000;
const LISTED_QUEUES: usize = 100_000;

/// Equal for two processes' names of one GPU: a host's clock and a PCI address.
pub(super) fn device<'a>(scope: &Scope<'a>, process: usize, gpu: u32) -> (&'a str, String) {
    let view = &scope.processes[process];
    let address = match view.trace.gpu(gpu) {
        Some(known) if !view.imported => known.pci_address.clone(),
        _ => format!("{process}/{gpu}"),
    };
    (clock_of(&view.trace.process), address)
}

/// Processes that share a GPU must be swept together. All others are swept one after another, so
/// that memory does not grow with the number of ranks.
fn groups(scope: &Scope) -> Vec<Vec<usize>> {
    let mut group_of: Vec<usize> = (0..scope.processes.len()).collect();
    let mut first_users = BTreeMap::new();
    for (process, view) in scope.processes.iter().enumerate() {
        for queue in view
            .trace
            .queues
            .values()
            .iter()
            .filter(|queue| queue.packets > 0)
        {
            let first = *first_users
                .entry(device(scope, process, queue.gpu))
                .or_insert(process);
            let (kept, joined) = (group_of[first], group_of[process]);
            if kept != joined {
                group_of
                    .iter_mut()
                    .filter(|group| **group == joined)
                    .for_each(|group| *group = kept);
            }
        }
    }
    let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (process, group) in group_of.into_iter().enumerate() {
        groups.entry(group).or_default().push(process);
    }
    groups.into_values().collect()
}

/// The process and GPU with the most timed kernels, whose steps and critical path are found.
pub fn focus(scope: &Scope) -> Option<(usize, u32)> {
    let mut timed: BTreeMap<(usize, u32), u64> = BTreeMap::new();
    for (process, view) in scope.processes.iter().enumerate() {
        for (id, gpu) in view.queues() {
            let kernels = view
                .trace
                .queues
                .get(id)
                .map_or(0, |queue| queue.accounting.timed);
            *timed.entry((process, gpu)).or_default() += kernels;
        }
    }
    let busiest = timed.into_iter().rev().max_by_key(|&(_, kernels)| kernels);
    busiest.map(|(place, _)| place)
}

#[derive(Default)]
struct QueueTotals {
    chosen_gpu: bool,
    total_ns: u64,
    latency: Distribution,
    previous_tag: Option<u64>,
}

/// What follows the timeline of one group of processes.
struct Group<'a> {
    lanes: Vec<Lane>,
    queues: Vec<QueueTotals>,
    dependencies: Dependencies<NodeId>,
    gaps: Gaps<'a>,
}

struct Sweep<'a> {
    scope: &'a Scope<'a>,
    watcher: IdleWatcher<'a>,
    report: &'a mut Report,
    /// None if its trace holds only a sample of times.
    focus: Option<(usize, u32)>,
    kernels: KernelTotals<'a>,
    ranges: Ranges<'a>,
    matcher: Matcher<'a>,
    steps: StepFinder,
    path: PathFinder,
    /// The first start and the last end, on the run's common clock.
    span: (u64, u64),
    tags: u64,
    out_of_order: u64,
}

/// Fills in everything that takes reading the packets.
pub(super) fn run<'a>(
    scope: &'a Scope<'a>,
    options: &Options,
    watcher: IdleWatcher<'a>,
    report: &'a mut Report,
) {
    let is_full =
        |&(process, _): &(usize, u32)| scope.processes[process].trace.process.mode == Mode::Full;
    let mut sweep = Sweep {
        scope,
        watcher,
        focus: focus(scope).filter(is_full),
        kernels: KernelTotals::new(scope),
        ranges: Ranges::new(scope),
        matcher: Matcher::new(scope, report.disturbance.hosts > 1),
        steps: StepFinder::new(options.anchors(scope)),
        path: PathFinder::default(),
        span: (u64::MAX, 0),
        tags: 0,
        out_of_order: 0,
        report,
    };
    for processes in groups(scope) {
        sweep.sweep_group(&processes);
    }
    sweep.finish();
}

impl<'a> Sweep<'a> {
    fn sweep_group(&mut self, processes: &[usize]) {
        let mut timeline = Timeline::new(self.scope, processes.iter().copied());
        let lanes = timeline.lanes.clone();
        let totals = |lane: &Lane| QueueTotals {
            chosen_gpu: lane.queue == 0 || self.scope.filter.gpus.contains(lane.gpu),
            ..QueueTotals::default()
        };
        let mut group = Group {
            queues: lanes.iter().map(totals).collect(),
            dependencies: Dependencies::new(&lanes),
            gaps: Gaps::new(self.scope, &lanes, self.watcher),
            lanes,
        };
        self.ranges.begin_sweep(processes);
        self.matcher.begin_sweep(&group.lanes);
        let mut latest_start = 0;
        let mut add = |work: &Work| {
            if work.packet.is_kernel() && work.is_timed() {
                self.out_of_order += u64::from(work.packet.start_ns < latest_start);
                latest_start = latest_start.max(work.packet.start_ns);
            }
            self.add(&mut group, work);
        };
        while timeline.with_next(&mut add).is_some() {}
        self.ranges.end_sweep();
        self.list_queues(&group);
        group.gaps.finish(self.report);
    }

    #[inline]
    fn add(&mut self, group: &mut Group, work: &Work) {
        let (lane, packet) = (group.lanes[work.lane], &work.packet);
        let view = &self.scope.processes[lane.process];
        let chosen_gpu = group.queues[work.lane].chosen_gpu;
        let covered = chosen_gpu && view.covers(work.at);
        let chosen = chosen_gpu && view.keeps(packet);
        let launch = if packet.is_kernel() {
            view.launch(packet.argument)
        } else {
            LaunchView::default()
        };

        let release = group.dependencies.release(work);
        let on_path =
            covered && !view.imported && self.focus.is_some_and(|focus| focus.0 == lane.process);
        let node = match on_path {
            true => self.path.add(
                work,
                launch.name,
                group.dependencies.in_queue(work),
                &release,
            ),
            false => 0,
        };
        group.dependencies.record(work, node);

        if packet.is_kernel() && work.is_timed() {
            group.gaps.add_kernel(work, launch.name, covered, chosen);
        } else if !work.is_copy() {
            group.gaps.add_other(work, &release);
        }
        if packet.is_kernel() && chosen_gpu && self.matcher.is_needed() {
            self.matcher.add(work, launch, covered);
        }
        match packet.kind {
            Kind::Kernel if chosen => {
                self.add_kernel(&lane, &mut group.queues[work.lane], work, launch)
            }
            Kind::Tag if chosen && work.is_timed() => {
                self.add_tag(&lane, &mut group.queues[work.lane], work)
            }
            Kind::Delay if chosen_gpu => self.report.disturbance.note_order("shuffled"),
            _ => {}
        }
    }

    #[inline]
    fn add_kernel(
        &mut self,
        lane: &Lane,
        queue: &mut QueueTotals,
        work: &Work,
        launch: LaunchView,
    ) {
        let (view, packet) = (&self.scope.processes[lane.process], &work.packet);
        let (context, ns) = (view.context(packet.context), packet.duration_ns());
        self.report.disturbance.serialized += u64::from(packet.serialized);
        if context.site != 0 {
            self.kernels
                .add_site(lane.process, context.site, launch.name, ns);
        }
        if !work.is_timed() {
            self.report.disturbance.invalid_times += u64::from(packet.state == State::InvalidTimes);
            return self.kernels.add_untimed(launch);
        }
        self.kernels.add(launch, ns);
        self.ranges.add(lane, packet, launch.name, &context);
        queue.total_ns = queue.total_ns.saturating_add(ns);
        queue
            .latency
            .add(packet.start_ns.saturating_sub(packet.submit_ns));
        let common = |ns: u64| ns.saturating_add_signed(view.clock_offset);
        self.span = (
            self.span.0.min(common(packet.start_ns)),
            self.span.1.max(common(packet.end_ns)),
        );
        if self.focus == Some((lane.process, lane.gpu)) {
            self.steps.add(lane.queue, packet, launch.name);
        }
    }

    fn add_tag(&mut self, lane: &Lane, queue: &mut QueueTotals, work: &Work) {
        let (trace, time_ns) = (self.scope.processes[lane.process].trace, work.packet.end_ns);
        let previous = queue.previous_tag.replace(time_ns);
        self.tags += 1;
        if self.report.tags.len() < LISTED_TAGS {
            self.report.tags.push(TagRow {
                label: trace.text(work.packet.argument).to_string(),
                pid: trace.process.pid,
                gpu: lane.gpu,
                queue: lane.queue.into(),
                time_ns,
                since_previous_ns: previous.map(|previous| time_ns.saturating_sub(previous)),
            });
        }
    }

    fn list_queues(&mut self, group: &Group) {
        let used = group
            .lanes
            .iter()
            .zip(&group.queues)
            .filter(|(_, queue)| queue.latency.count() > 0);
        for (lane, queue) in used.take(LISTED_QUEUES - self.report.queues.len()) {
            let view = &self.scope.processes[lane.process];
            self.report.queues.push(QueueRow {
                pid: view.trace.process.pid,
                gpu: lane.gpu,
                queue: lane.queue.into(),
                calls: queue.latency.count(),
                total_ns: queue.total_ns,
                latency: (!view.imported).then(|| queue.latency.times()),
            });
        }
    }

    fn finish(self) {
        let (scope, report) = (self.scope, self.report);
        report.span_ns = self.span.1.saturating_sub(self.span.0);
        self.kernels.finish(report);
        if let Some((process, gpu)) = self.focus {
            let pid = scope.processes[process].trace.process.pid;
            report.steps = self.steps.finish(scope, pid, gpu);
            report.critical_path = self.path.finish(scope, pid);
        }
        report.collectives = self.matcher.finish(&mut report.notes);
        if self.ranges.instances_left_out {
            let limit = ranges::MAX_INSTANCES;
            report.notes.push(format!(
                "Only {limit} range instances have a GPU start and end; the totals cover all."
            ));
        }
        let range_count;
        (report.ranges, range_count) = self.ranges.finish();
        if range_count > ranges::MAX_ROWS {
            report.notes.push(format!(
                "Only the {} longest of {range_count} ranges are listed.",
                ranges::MAX_ROWS
            ));
        }
        if self.tags > LISTED_TAGS as u64 {
            report.notes.push(format!(
                "Only the first {LISTED_TAGS} of {} tags are listed; choose a time with --from.",
                self.tags
            ));
        }
        if self.out_of_order > 0 {
            report.notes.push(format!(
                "{} kernels started long before those ahead of them in their queue, so busy times and the order are inexact.",
                self.out_of_order
            ));
        }
    }
}
