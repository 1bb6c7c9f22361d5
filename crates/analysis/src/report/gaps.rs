//! Busy and idle time of each GPU, and the cause of every gap.
//!
//! A gap is explained by the kernel that ends it. Until that kernel was submitted, the host was
//! late. From then on, each barrier ahead of it in its queue takes the time up to its own end.
//! What is left is the time that the GPU needed to start it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use hsatap_trace::{Kind, Mode, Waits};
use rustc_hash::FxHashMap;

use super::host_late::HostLate;
use crate::busy::Busy;
use crate::dependencies::Release;
use crate::model::{Cause, Gap, GapRow, GpuRow, NotAlone, QueueRef, Report};
use crate::scope::Scope;
use crate::timeline::{Call, Lane, Work};

const LONGEST_GAPS: usize = 10;
/// Past this many barriers between two kernels, the oldest give their time to the next.
const MAX_HOLDS: usize = 1024;

/// A part of a gap that has one cause.
#[derive(Clone, Copy, Debug)]
pub struct Idle {
    /// The place in [`Scope::processes`] of the process whose kernel ended the gap.
    pub process: usize,
    pub gpu: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub cause: Cause,
}

/// Sees all idle time, in order for each GPU.
pub type IdleWatcher<'a> = Option<&'a dyn Fn(Idle)>;

/// A cause, and the queue that was waited for if that is the cause.
type Blame = (Cause, Option<QueueRef>);

/// The count and the time of each cause. A program may go through thousands of queues.
#[derive(Default)]
struct Causes {
    plain: Vec<(Cause, (u64, u64))>,
    by_queue: FxHashMap<QueueRef, (u64, u64)>,
}

struct Queue {
    process: usize,
    id: QueueRef,
    /// A place in [`Gaps::gpus`]; none for copies and for GPUs that were not chosen.
    gpu: Option<usize>,
    is_copies: bool,
    /// Whether its process's trace can explain gaps at all.
    explains: bool,
    /// The first instant of the chosen time.
    first_ns: u64,
    /// Whether some of its packets have no record, which shows as a jump in the index.
    has_unrecorded: bool,
    next_index: u64,
    /// Since when kernels without times may have been running.
    unseen_since: Option<u64>,
    /// What held it up since its last kernel, and until when.
    holds: VecDeque<(u64, Blame)>,
}

#[derive(Default)]
struct Gpu {
    row: GpuRow,
    all: Busy,
    chosen: Busy,
    /// The time in holes of the scope, which is neither busy nor idle.
    skipped_ns: u64,
    /// The kernel that ends last so far, and whether it was meant to run alone.
    last: (u32, bool),
    causes: Causes,
}

/// Follows the timeline of processes that share GPUs.
pub(super) struct Gaps<'a> {
    scope: &'a Scope<'a>,
    watcher: IdleWatcher<'a>,
    queues: Vec<Queue>,
    gpus: Vec<Gpu>,
    longest: Vec<Gap>,
    not_alone: BTreeMap<(u32, u32), u64>,
}

impl<'a> Gaps<'a> {
    pub fn new(scope: &'a Scope<'a>, lanes: &[Lane], watcher: IdleWatcher<'a>) -> Self {
        let mut gpus: Vec<Gpu> = Vec::new();
        let mut places = BTreeMap::new();
        let mut queue = |lane: &Lane| {
            let view = &scope.processes[lane.process];
            let (trace, pid) = (view.trace, view.trace.process.pid);
            let gpu = (lane.queue != 0 && scope.filter.gpus.contains(lane.gpu)).then(|| {
                let device = scope.device(lane.process, lane.gpu);
                let place = *places.entry(device).or_insert_with(|| {
                    gpus.push(Gpu {
                        row: describe(trace, lane.gpu),
                        ..Gpu::default()
                    });
                    gpus.len() - 1
                });
                let pids = &mut gpus[place].row.pids;
                pids.extend((pids.last() != Some(&pid)).then_some(pid));
                place
            });
            Queue {
                process: lane.process,
                id: QueueRef {
                    process: lane.process,
                    pid,
                    gpu: lane.gpu,
                    queue: lane.queue.into(),
                },
                gpu,
                is_copies: lane.queue == 0,
                explains: !view.imported && trace.process.mode == Mode::Full,
                first_ns: view.first_ns(),
                has_unrecorded: trace.queues.get(lane.queue).is_some_and(|q| {
                    q.accounting.filtered > 0 || q.accounting.overwritten > 0 || q.missed > 0
                }),
                next_index: 0,
                unseen_since: None,
                holds: VecDeque::new(),
            }
        };
        let queues = lanes.iter().map(&mut queue).collect();
        Self {
            scope,
            watcher,
            queues,
            gpus,
            longest: Vec::new(),
            not_alone: BTreeMap::new(),
        }
    }

    /// Notes a packet that is not a timed kernel.
    pub fn add_other<T>(&mut self, work: &Work, release: &Release<T>) {
        self.queues[work.lane].follow_index(work);
        let end = if work.is_timed() {
            work.packet.end_ns
        } else {
            u64::MAX
        };
        if !work.packet.is_barrier() {
            self.queues[work.lane]
                .unseen_since
                .get_or_insert(work.packet.submit_ns);
        } else if !work.is_timed() && !can_block(work) {
            // Without an end it would take all the time of the barriers behind it.
        } else if work.is_ours() {
            self.hold(work.lane, end, (Cause::Hsatap, None));
        } else {
            if let Some(producer) = &release.producer {
                let blame = match &self.queues[producer.lane] {
                    other if other.is_copies => (Cause::Copy, None),
                    _ if producer.lane == work.lane => (Cause::Dispatch, None),
                    other => (Cause::OtherQueue, Some(other.id)),
                };
                let waited = !release.by_host && producer.end >= work.packet.submit_ns;
                self.hold(work.lane, if waited { end } else { producer.end }, blame);
            }
            let cause = if release.by_host {
                Cause::HostSignal
            } else {
                Cause::Dispatch
            };
            self.hold(work.lane, end, (cause, None));
        }
    }

    fn hold(&mut self, lane: usize, until: u64, blame: Blame) {
        let holds = &mut self.queues[lane].holds;
        if holds.len() == MAX_HOLDS {
            holds.pop_front();
        }
        holds.push_back((until, blame));
    }

    /// Notes a timed kernel.
    #[inline]
    pub fn add_kernel(&mut self, work: &Work, call: &Call, late: Option<&mut HostLate>) {
        let name = call.launch.name;
        let packet = &work.packet;
        self.queues[work.lane].follow_index(work);
        if let Some(place) = self.queues[work.lane].gpu.filter(|_| call.covered) {
            let resumed_ns =
                self.scope.processes[self.queues[work.lane].process].covered_since(packet.start_ns);
            let gpu = &mut self.gpus[place];
            if (1..resumed_ns).contains(&gpu.all.until) {
                gpu.skipped_ns += resumed_ns - gpu.all.until;
                gpu.all.until = resumed_ns;
            }
            let idle_since = gpu.all.until;
            if idle_since != 0 && idle_since < packet.start_ns {
                self.explain(place, work, name, late);
            }
            let gpu = &mut self.gpus[place];
            if idle_since > packet.start_ns {
                let (other, other_serialized) = gpu.last;
                let pairs = [
                    (packet.serialized, (name, other)),
                    (other_serialized, (other, name)),
                ];
                for (_, pair) in pairs.into_iter().filter(|&(serialized, _)| serialized) {
                    *self.not_alone.entry(pair).or_default() += 1;
                }
            }
            if packet.end_ns >= idle_since {
                gpu.last = (name, packet.serialized);
            }
            gpu.all.add(packet.start_ns, packet.end_ns);
            if call.chosen {
                gpu.chosen.add(packet.start_ns, packet.end_ns);
                gpu.row.calls += 1;
            }
        }
        let queue = &mut self.queues[work.lane];
        let reaches_in = (packet.start_ns + 1..packet.end_ns).contains(&queue.first_ns);
        if let Some(place) = queue.gpu.filter(|_| reaches_in) {
            // It is not chosen, but the GPU is not idle while it runs.
            self.gpus[place].all.add(queue.first_ns, packet.end_ns);
        }
        queue.holds.clear();
        queue.unseen_since = None;
    }

    fn explain(&mut self, place: usize, work: &Work, name: u32, late: Option<&mut HostLate>) {
        let (queue, gpu) = (&self.queues[work.lane], &mut self.gpus[place]);
        let (from, to) = (gpu.all.until, work.packet.start_ns);
        let mut cursor = from;
        let mut largest = (0, (Cause::Unknown, None));
        let mut charge = |until: u64, blame: Blame| {
            let ns = until.min(to).saturating_sub(cursor);
            if ns > 0 {
                if let Some(watcher) = self.watcher {
                    watcher(Idle {
                        process: queue.process,
                        gpu: queue.id.gpu,
                        start_ns: cursor,
                        end_ns: cursor + ns,
                        cause: blame.0,
                    });
                }
                cursor += ns;
                if ns > largest.0 {
                    largest = (ns, blame);
                }
                gpu.causes.add(blame, 1, ns);
            }
        };
        if queue.explains {
            let submitted = queue.unseen_since.unwrap_or(work.packet.submit_ns);
            if submitted > from {
                charge(submitted, (Cause::HostLate, None));
                if let Some(late) = late {
                    late.add(
                        queue.process,
                        queue.id.gpu,
                        work.packet.context,
                        from..submitted.min(to),
                    );
                }
            }
        }
        if queue.explains && queue.unseen_since.is_none() {
            for &(until, blame) in &queue.holds {
                charge(until, blame);
            }
            charge(to, (Cause::Dispatch, None));
        } else {
            charge(to, (Cause::Unknown, None));
        }
        if self
            .longest
            .get(LONGEST_GAPS - 1)
            .is_none_or(|gap| gap.duration_ns < to - from)
        {
            let (cause, waited_for) = largest.1;
            self.longest.push(Gap {
                start_ns: from,
                duration_ns: to - from,
                cause,
                waited_for,
                next_kernel: self.scope.short_name(name).to_owned(),
                queue: queue.id,
            });
            keep_longest(&mut self.longest);
        }
    }

    /// Adds these GPUs to the report.
    pub fn finish(self, report: &mut Report) {
        let mut causes = Causes::default();
        causes.add_rows(&report.gaps);
        for Gpu {
            mut row,
            all,
            chosen,
            causes: own,
            skipped_ns,
            ..
        } in self.gpus
        {
            row.busy_ns = chosen.total_ns;
            row.hidden_ns = all.total_ns.saturating_sub(chosen.total_ns);
            row.idle_ns = all
                .span_ns()
                .saturating_sub(all.total_ns.saturating_add(skipped_ns));
            row.gaps = own.into_rows();
            causes.add_rows(&row.gaps);
            report.busy_ns = report.busy_ns.saturating_add(row.busy_ns);
            report.idle_ns = report.idle_ns.saturating_add(row.idle_ns);
            report.gpus.push(row);
        }
        report.gaps = causes.into_rows();
        report.longest_gaps.extend(self.longest);
        keep_longest(&mut report.longest_gaps);
        let not_alone = &mut report.disturbance.not_alone;
        for ((kernel, other), times) in self.not_alone {
            let [kernel, other] = [kernel, other].map(|name| self.scope.short_name(name));
            match not_alone
                .iter_mut()
                .find(|row| row.kernel == kernel && row.overlapped == other)
            {
                Some(row) => row.times += times,
                None => not_alone.push(NotAlone {
                    kernel: kernel.into(),
                    overlapped: other.into(),
                    times,
                }),
            }
        }
    }
}

impl Queue {
    #[inline]
    fn follow_index(&mut self, work: &Work) {
        if self.has_unrecorded && !work.is_ours() {
            if work.packet.index > self.next_index {
                self.unseen_since = Some(0);
            }
            self.next_index = work.packet.index.saturating_add(1);
        }
    }
}

fn can_block(work: &Work) -> bool {
    let is_gate = matches!(work.packet.kind, Kind::Gate | Kind::Delay | Kind::Drain);
    is_gate || work.packet.waits != Waits::Nothing
}

fn describe(trace: &hsatap_trace::Trace, number: u32) -> GpuRow {
    let gpu = trace.gpu(number);
    let names = gpu
        .into_iter()
        .flat_map(|gpu| [&*gpu.name, &*gpu.architecture]);
    let mut names: Vec<&str> = names.filter(|name| !name.is_empty()).collect();
    names.dedup();
    GpuRow {
        host: trace.process.host.to_string(),
        gpu: number,
        name: names.join(", "),
        pci: gpu
            .filter(|_| !names.is_empty())
            .map(|gpu| gpu.pci_address.clone()),
        ..GpuRow::default()
    }
}

impl Causes {
    #[inline]
    fn add(&mut self, (cause, queue): Blame, count: u64, ns: u64) {
        let sum = match queue {
            Some(queue) => self.by_queue.entry(queue).or_default(),
            None => match self.plain.iter_mut().find(|known| known.0 == cause) {
                Some(known) => &mut known.1,
                None => return self.plain.push((cause, (count, ns))),
            },
        };
        *sum = (sum.0 + count, sum.1.saturating_add(ns));
    }

    fn add_rows(&mut self, rows: &[GapRow]) {
        for row in rows {
            self.add((row.cause, row.waited_for), row.count, row.total_ns);
        }
    }

    fn into_rows(self) -> Vec<GapRow> {
        let row = |cause, waited_for, (count, total_ns)| GapRow {
            cause,
            waited_for,
            count,
            total_ns,
        };
        let plain = self.plain.into_iter();
        let by_queue = self.by_queue.into_iter();
        let mut rows: Vec<_> = plain
            .map(|(cause, sum)| row(cause, None, sum))
            .chain(by_queue.map(|(queue, sum)| row(Cause::OtherQueue, Some(queue), sum)))
            .collect();
        rows.sort_by_key(|row| (Reverse(row.total_ns), row.cause, row.waited_for));
        rows
    }
}

fn keep_longest(gaps: &mut Vec<Gap>) {
    gaps.sort_by_key(|gap| Reverse(gap.duration_ns));
    gaps.truncate(LONGEST_GAPS);
}
