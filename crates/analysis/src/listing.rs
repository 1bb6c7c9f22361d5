//! Whole lists for exports, where a report has only summaries. `process` is a place in
//! [`Scope::processes`].

use std::collections::BTreeMap;

use hsatap_trace::{Mode, Packet, Waits};

use crate::dependencies::Dependencies;
use crate::model::Step;
use crate::options::Options;
use crate::scope::Scope;
use crate::steps::StepFinder;
use crate::timeline::{Call, Timeline};

/// A kernel or a copy of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkId {
    Kernel { queue: u32, index: u64 },
    Copy { submit_ns: u64 },
}

/// Every kernel, chosen or not, with its GPU and queue, in the order of the starts.
pub fn kernels<'a>(
    scope: &Scope<'a>,
    process: usize,
) -> impl Iterator<Item = (u32, u32, Packet)> + use<'a> {
    let timeline = Timeline::new(scope, [process]);
    let lanes = timeline.lanes.clone();
    let kernels = timeline.filter(|work| work.packet.is_kernel());
    kernels.map(move |work| (lanes[work.lane].gpu, lanes[work.lane].queue, work.packet))
}

/// A steady phase on one GPU.
pub struct SteadyPhase {
    pub gpu: u32,
    /// Counted from 1.
    pub number: u32,
    /// Whether it is the one with the most steps, which a report shows.
    pub is_reported: bool,
    pub steps: Vec<Step>,
}

/// The steady phases of each chosen GPU, with all their steps.
pub fn steps(scope: &Scope, process: usize, options: &Options) -> Vec<SteadyPhase> {
    let view = &scope.processes[process];
    if view.trace.process.mode != Mode::Full {
        return Vec::new();
    }
    let mut finders = BTreeMap::new();
    let timeline = Timeline::new(scope, [process]);
    let lanes = timeline.lanes.clone();
    for work in timeline.filter(|work| work.packet.is_kernel() && work.is_timed()) {
        let (gpu, call) = (lanes[work.lane].gpu, Call::of(&work, view));
        if scope.filter.gpus.contains(gpu) && call.chosen {
            let new_finder =
                || StepFinder::new(view.trace, gpu, options.anchors(scope)).listing_all();
            finders
                .entry(gpu)
                .or_insert_with(new_finder)
                .add(&lanes[work.lane], &call);
        }
    }
    let phases = |(gpu, finder): (u32, StepFinder)| {
        let (lists, reported) = finder.into_lists().unwrap_or_default();
        let phase = move |(at, steps)| SteadyPhase {
            gpu,
            number: at as u32 + 1,
            is_reported: at == reported,
            steps,
        };
        lists.into_iter().enumerate().map(phase)
    };
    finders.into_iter().flat_map(phases).collect()
}

/// Pairs of work that set a signal and work that waited for it. A barrier that sets one stands for
/// the kernel before it, and a barrier that waits for the kernel after it.
pub fn links(scope: &Scope, process: usize) -> Vec<(WorkId, WorkId)> {
    let timeline = Timeline::new(scope, [process]);
    let lanes = timeline.lanes.clone();
    let mut dependencies = Dependencies::<Option<WorkId>>::new(scope, &lanes);
    // For each lane, its last kernel or copy and what its barriers have waited for since.
    let mut queues = vec![(None, Vec::new()); lanes.len()];
    let mut links = Vec::new();
    for work in timeline {
        let (packet, (last, awaited)) = (&work.packet, &mut queues[work.lane]);
        let release = dependencies.release(&work);
        if matches!(packet.waits, Waits::Any(_)) || release.by_host {
            let producer = release
                .producer
                .filter(|it| !release.by_host || it.end >= packet.submit_ns);
            awaited.extend(producer.and_then(|it| it.note));
        } else {
            awaited.extend(dependencies.producers(&work).filter_map(|it| it?.note));
        }
        let (queue, index, submit_ns) = (lanes[work.lane].queue, packet.index, packet.submit_ns);
        let kernel = packet
            .is_kernel()
            .then_some(WorkId::Kernel { queue, index });
        if let Some(id) = kernel.or(work.is_copy().then_some(WorkId::Copy { submit_ns })) {
            links.extend(awaited.drain(..).map(|from| (from, id)));
            *last = Some(id);
        }
        dependencies.record(&work, *last);
    }
    links
}
