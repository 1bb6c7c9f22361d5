//! The one pass over a run's packets, which hands each to the analyses that need it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hsatap_trace::{Kind, Mode, State, WhyUntimed};

use super::gaps::{Gaps, Idle, IdleWatcher};
use super::host_late::HostLate;
use super::path::{NodeId, PathFinder};
use super::tally::{Feed, Tally};
use crate::dependencies::{Dependencies, Release};
use crate::model::{Report, TagRow, UntimedRow};
use crate::options::Options;
use crate::scope::{ProcessView, Scope};
use crate::sites::Sites;
use crate::timeline::{Call, Lane, Timeline, Work};

const LISTED_TAGS: usize = 10_000;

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
                .entry(scope.device(process, queue.gpu))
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

struct Queue<'a> {
    lane: Lane,
    view: &'a ProcessView<'a>,
    chosen_gpu: bool,
    /// Whether its process is the one whose critical path is found.
    has_path: bool,
    previous_tag: Option<u64>,
}

/// What follows the timeline of one group of processes.
struct Group<'a> {
    queues: Vec<Queue<'a>>,
    dependencies: Dependencies<NodeId>,
    gaps: Gaps<'a>,
    latest_start: u64,
}

struct Sweep<'a> {
    scope: &'a Scope<'a>,
    watcher: IdleWatcher<'a>,
    report: &'a mut Report,
    /// None if its trace holds only a sample of times.
    focus: Option<(usize, u32)>,
    path: PathFinder,
    late: HostLate<'a>,
    tags: u64,
    out_of_order: u64,
    untimed: BTreeMap<WhyUntimed, u64>,
}

/// Fills in everything that takes reading the packets. Without options no steps are looked for.
pub(super) fn run<'a>(
    scope: &'a Scope<'a>,
    options: Option<&Options>,
    watcher: IdleWatcher<'a>,
    report: &'a mut Report,
) {
    let is_full =
        |&(process, _): &(usize, u32)| scope.processes[process].trace.process.mode == Mode::Full;
    let focus = focus(scope).filter(is_full);
    let mut tally = Tally::new(scope, options.zip(focus));
    let mut sweep = Sweep {
        scope,
        watcher,
        focus,
        path: PathFinder::default(),
        late: HostLate::new(scope),
        tags: 0,
        out_of_order: 0,
        untimed: BTreeMap::new(),
        report,
    };
    for processes in groups(scope) {
        let timeline = Timeline::new(scope, processes.iter().copied());
        let lanes = timeline.lanes.clone();
        tally.beside(&lanes, |feed| sweep.sweep_group(timeline, feed));
    }
    let mut sites = Sites::default();
    tally.finish(&mut sites, sweep.report);
    sweep.finish(&mut sites);
}

impl<'a> Sweep<'a> {
    fn sweep_group(&mut self, mut timeline: Timeline, feed: &mut Feed) {
        let queue = |&lane: &Lane| {
            let view = &self.scope.processes[lane.process];
            Queue {
                lane,
                view,
                chosen_gpu: lane.queue == 0 || self.scope.filter.gpus.contains(lane.gpu),
                has_path: !view.imported && self.focus.is_some_and(|it| it.0 == lane.process),
                previous_tag: None,
            }
        };
        let mut group = Group {
            queues: timeline.lanes.iter().map(queue).collect(),
            dependencies: Dependencies::new(self.scope, &timeline.lanes),
            gaps: Gaps::new(self.scope, &timeline.lanes, self.watcher),
            latest_start: 0,
        };
        let mut add = |work: &Work| match work.packet.is_kernel() {
            true => self.add_kernel(&mut group, work, feed),
            false => self.add_other(&mut group, work),
        };
        while timeline.with_next(&mut add).is_some() {}
        group.gaps.finish(self.report);
    }

    /// Notes what the work waited for, and returns that.
    #[inline(always)]
    fn link(&mut self, group: &mut Group, work: &Work, name: u32) -> Release<NodeId> {
        let (queue, dependencies) = (&group.queues[work.lane], &mut group.dependencies);
        let release = dependencies.release(work);
        let node = match queue.has_path && queue.chosen_gpu && queue.view.covers(work.at) {
            true => self
                .path
                .add(work, name, dependencies.in_queue(work), &release),
            false => 0,
        };
        dependencies.record(work, node);
        release
    }

    #[inline]
    fn add_kernel(&mut self, group: &mut Group, work: &Work, feed: &mut Feed) {
        let queue = &group.queues[work.lane];
        let (call, chosen_gpu) = (Call::of(work, queue.view), queue.chosen_gpu);
        let release = self.link(group, work, call.launch.name);
        if work.is_timed() {
            self.out_of_order += u64::from(call.start_ns < group.latest_start);
            group.latest_start = group.latest_start.max(call.start_ns);
            group.gaps.add_kernel(work, &call, Some(&mut self.late));
        } else {
            group.gaps.add_other(work, &release);
        }
        if chosen_gpu {
            feed.add(call);
        }
        if chosen_gpu && call.chosen {
            let disturbance = &mut self.report.disturbance;
            disturbance.serialized += u64::from(work.packet.serialized);
            disturbance.invalid_times += u64::from(call.state == State::InvalidTimes);
            if let Some(reason) = work.packet.why_untimed {
                *self.untimed.entry(reason).or_default() += 1;
            }
        }
    }

    #[inline(never)]
    fn add_other(&mut self, group: &mut Group, work: &Work) {
        let release = self.link(group, work, 0);
        if !work.is_copy() {
            group.gaps.add_other(work, &release);
        }
        let queue = &mut group.queues[work.lane];
        match work.packet.kind {
            _ if !queue.chosen_gpu => {}
            Kind::Tag if work.is_timed() && queue.view.keeps(&work.packet) => {
                self.add_tag(queue, work)
            }
            Kind::Delay => self.report.disturbance.note_order("shuffled"),
            _ => {}
        }
    }

    fn add_tag(&mut self, queue: &mut Queue, work: &Work) {
        let (lane, trace, time_ns) = (queue.lane, queue.view.trace, work.packet.end_ns);
        let previous = queue.previous_tag.replace(time_ns);
        self.tags += 1;
        if self.report.tags.len() < LISTED_TAGS {
            self.report.tags.push(TagRow {
                label: trace.text(work.packet.argument).to_string(),
                process: lane.process,
                pid: trace.process.pid,
                gpu: lane.gpu,
                queue: lane.queue.into(),
                time_ns,
                since_previous_ns: previous.map(|previous| time_ns.saturating_sub(previous)),
            });
        }
    }

    fn finish(self, sites: &mut Sites) {
        let (scope, report) = (self.scope, self.report);
        report.host_late = self.late.finish(sites);
        if let Some((process, _)) = self.focus {
            report.critical_path = self.path.finish(scope, process);
        }
        let row = |(reason, kernels)| UntimedRow { reason, kernels };
        report.untimed = self.untimed.into_iter().map(row).collect();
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

/// Shows `visit` each kernel of one process in the chosen time, in the order of their starts, with
/// the parts of its GPU's gap before it.
pub(crate) fn follow(scope: &Scope, process: usize, mut visit: impl FnMut(&Lane, &Call, &[Idle])) {
    let (view, idle) = (&scope.processes[process], RefCell::new(Vec::new()));
    let watcher = |part: Idle| idle.borrow_mut().push(part);
    let timeline = Timeline::new(scope, [process]);
    let lanes = timeline.lanes.clone();
    let mut dependencies = Dependencies::<()>::new(scope, &lanes);
    let mut gaps = Gaps::new(scope, &lanes, Some(&watcher));
    for work in timeline {
        let release = dependencies.release(&work);
        dependencies.record(&work, ());
        let call = work.packet.is_kernel().then(|| Call::of(&work, view));
        match &call {
            Some(call) if work.is_timed() => gaps.add_kernel(&work, call, None),
            _ if work.is_copy() => {}
            _ => gaps.add_other(&work, &release),
        }
        let lane = &lanes[work.lane];
        if let Some(call) = call.filter(|it| it.covered && scope.filter.gpus.contains(lane.gpu)) {
            visit(lane, &call, &idle.borrow());
        }
        idle.borrow_mut().clear();
    }
}
