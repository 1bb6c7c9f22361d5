//! The analyses that need only kernels. They run on a second thread, beside the sweep.

use std::sync::mpsc::{SyncSender, sync_channel};

use hsatap_trace::{Activity, Context};

use super::collectives::Matcher;
use super::copies::Copies;
use super::graphs::Graphs;
use super::host_calls;
use super::kernels::KernelTotals;
use super::ranges::Ranges;
use super::streams::Streams;
use crate::model::{QueueRow, Report};
use crate::options::Options;
use crate::scope::Scope;
use crate::sites::Sites;
use crate::steps::StepFinder;
use crate::timeline::{Call, Lane};
use hsatap_trace::distribution::Distribution;

const LISTED_QUEUES: usize = 100_000;
/// Enough that waking the other thread costs little, and few enough to stay in the cache.
const BATCH: usize = 4096;
const WAITING_BATCHES: usize = 16;

/// Sums over kernels by name, range, stream, graph, queue, step and collective.
pub(super) struct Tally<'a> {
    scope: &'a Scope<'a>,
    /// The process whose steps are found, and its main GPU.
    focus: Option<(usize, u32)>,
    kernels: KernelTotals<'a>,
    ranges: Ranges<'a>,
    no_range_ns: u64,
    streams: Streams,
    graphs: Graphs,
    copies: Copies,
    matcher: Matcher<'a>,
    steps: Option<StepFinder<'a>>,
    queues: Vec<QueueRow>,
    /// The first start and the last end, on the run's common clock.
    span: (u64, u64),
}

#[derive(Clone, Default)]
struct QueueTotals {
    total_ns: u64,
    latency: Distribution,
    /// That of its last kernel, with its id.
    context: (u32, Context),
}

/// Takes the kernels of the chosen GPUs, in the order of their starts.
pub(super) struct Feed {
    batch: Vec<Call>,
    sender: SyncSender<Vec<Call>>,
}

impl Feed {
    #[inline]
    pub fn add(&mut self, call: Call) {
        self.batch.push(call);
        if self.batch.len() == BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH));
        // It fails only if the thread has panicked, which its scope passes on.
        let _ = self.sender.send(batch);
    }
}

impl<'a> Tally<'a> {
    pub fn new(scope: &'a Scope<'a>, steps_of: Option<(&Options, (usize, u32))>) -> Self {
        let focus = steps_of.map(|it| it.1);
        let steps = steps_of.map(|(options, (process, gpu))| {
            StepFinder::new(scope.processes[process].trace, gpu, options.anchors(scope))
        });
        Self {
            scope,
            focus,
            kernels: KernelTotals::new(scope),
            ranges: Ranges::new(scope),
            no_range_ns: 0,
            streams: Streams::default(),
            graphs: Graphs::default(),
            copies: Copies::default(),
            matcher: Matcher::new(scope),
            steps,
            queues: Vec::new(),
            span: (u64::MAX, 0),
        }
    }

    /// Counts what `sweep` feeds it of a group of processes, while `sweep` goes on.
    pub fn beside(&mut self, lanes: &[Lane], sweep: impl FnOnce(&mut Feed)) {
        let (sender, batches) = sync_channel(WAITING_BATCHES);
        std::thread::scope(|threads| {
            threads.spawn(|| self.add_group(lanes, batches));
            let batch = Vec::new();
            let mut feed = Feed { batch, sender };
            sweep(&mut feed);
            feed.flush();
        });
    }

    fn add_group(&mut self, lanes: &[Lane], batches: impl IntoIterator<Item = Vec<Call>>) {
        let mut queues = vec![QueueTotals::default(); lanes.len()];
        self.matcher.begin_sweep(lanes);
        for batch in batches {
            for call in &batch {
                let lane = call.lane as usize;
                self.add(&lanes[lane], &mut queues[lane], call);
            }
        }
        self.ranges.end_sweep();
        self.list_queues(lanes, &queues);
    }

    #[inline]
    fn add(&mut self, lane: &Lane, queue: &mut QueueTotals, call: &Call) {
        if self.matcher.is_needed() {
            self.matcher.add(call);
        }
        if !call.chosen {
            return;
        }
        let view = &self.scope.processes[lane.process];
        if queue.context.0 != call.context {
            queue.context = (
                call.context,
                view.trace.context(call.context).unwrap_or_default(),
            );
        }
        let (context, ns) = (&queue.context.1, call.duration_ns());
        if context.has_stack() {
            self.kernels
                .add_site(lane.process, context, call.launch.name, ns);
        }
        if context.activity == Some(Activity::Copying) {
            self.copies.add_kernel(view.trace, lane, call);
        }
        if !call.is_timed() {
            return self.kernels.add_untimed(call.launch, call.state);
        }
        self.kernels.add(call.launch, ns);
        if context.range != 0 || context.process_range != 0 {
            self.ranges.add(lane, call);
        } else {
            self.no_range_ns = self.no_range_ns.saturating_add(ns);
        }
        if let Some(stream) = context.stream {
            self.streams.add_kernel(lane, stream, ns);
        }
        if context.graph != 0 {
            self.graphs.add(view.trace, lane, call);
        }
        queue.total_ns = queue.total_ns.saturating_add(ns);
        queue
            .latency
            .add(call.start_ns.saturating_sub(call.submit_ns));
        let common = |ns: u64| ns.saturating_add_signed(view.clock_offset);
        self.span = (
            self.span.0.min(common(call.start_ns)),
            self.span.1.max(common(call.end_ns)),
        );
        if let Some(((process, _), steps)) = self.focus.zip(self.steps.as_mut())
            && process == lane.process
        {
            steps.add(lane, call);
        }
    }

    fn list_queues(&mut self, lanes: &[Lane], queues: &[QueueTotals]) {
        let all = lanes.iter().zip(queues);
        let used = all.filter(|(_, queue)| queue.latency.count() > 0);
        for (lane, queue) in used.take(LISTED_QUEUES - self.queues.len()) {
            let view = &self.scope.processes[lane.process];
            self.queues.push(QueueRow {
                process: lane.process,
                pid: view.trace.process.pid,
                gpu: lane.gpu,
                queue: lane.queue.into(),
                calls: queue.latency.count(),
                total_ns: queue.total_ns,
                latency: (!view.imported).then(|| queue.latency.times()),
            });
        }
    }

    pub fn finish(mut self, sites: &mut Sites, report: &mut Report) {
        report.span_ns = self.span.1.saturating_sub(self.span.0);
        report.queues = self.queues;
        report.no_range_ns = self.no_range_ns;
        self.kernels.finish(sites, report);
        report.copies = self.copies.finish(self.scope, &mut self.streams);
        self.streams.finish(self.scope, report);
        let calls = host_calls::sum(self.scope, sites);
        report.host_calls = calls.rows;
        self.graphs.finish(self.scope, &calls.graph_updates, report);
        if let Some((focus, steps)) = self.focus.zip(self.steps) {
            (report.phases, report.steps) = steps.finish(self.scope, focus);
        }
        self.matcher.finish(report);
        self.ranges.finish(report);
    }
}
