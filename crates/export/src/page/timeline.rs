//! The timeline's rows: for each GPU of each process its steps, queues and idle time.

use super::origins::Origins;
use super::track::Track;
use crate::source::Source;
use hsatap_analysis::names::clip;
use hsatap_analysis::report::{Cause, Idle, Report, Step, Steps};
use hsatap_trace::State;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Only the busiest queues are drawn, since a canvas has a greatest height.
const MAX_QUEUES: usize = 128;
const TITLE_CHARACTERS: usize = 200;

/// The labels of idle bars are places in this list.
pub const CAUSES: [Cause; 7] = [
    Cause::HostLate,
    Cause::OtherQueue,
    Cause::Copy,
    Cause::HostSignal,
    Cause::Hsatap,
    Cause::Dispatch,
    Cause::Unknown,
];

/// The rows of a GPU, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    Steps,
    Queue(u32),
    Copies,
    Idle,
}

struct Row {
    track: Track,
    /// Its part of the page's bars.
    share: f64,
    unfinished: Option<Unfinished>,
}

/// The first kernel of a queue that never finished.
#[derive(Clone, Copy)]
struct Unfinished {
    label: u32,
    origin: u32,
    /// The earliest time at which it can have begun.
    since: u64,
}

pub struct Timeline<'a> {
    sources: &'a [Source<'a>],
    bars: usize,
    /// By process and GPU.
    rows: BTreeMap<(u32, u32, Content), Row>,
    hidden_queues: usize,
}

impl<'a> Timeline<'a> {
    /// Shares `bars` out: two thirds to the queues by their packets, the rest to gaps and copies.
    pub fn new(sources: &'a [Source<'a>], bars: usize) -> Self {
        let of_source = |source: &'a Source| {
            let queue = move |(id, gpu)| (source.packet_count(id) as f64, source.number, gpu, id);
            source.queues().map(queue)
        };
        let mut queues: Vec<_> = sources.iter().flat_map(of_source).collect();
        queues.sort_by_key(|&(packets, ..)| Reverse(packets as u64));
        let hidden_queues = queues.drain(MAX_QUEUES.min(queues.len())..).len();
        let all_packets: f64 = queues.iter().map(|queue| queue.0).sum();
        let mut shares: BTreeMap<_, f64> = BTreeMap::new();
        for &(packets, process, gpu, id) in &queues {
            let share = 0.9 * packets / all_packets + 0.1 / queues.len() as f64;
            for (content, part) in [
                (Content::Queue(id), 0.66),
                (Content::Idle, 0.27),
                (Content::Copies, 0.07),
            ] {
                *shares.entry((process, gpu, content)).or_default() += share * part;
            }
        }
        let rows = shares
            .into_iter()
            .map(|(key, share)| (key, Row::new(share, bars)));
        Self {
            sources,
            bars,
            rows: rows.collect(),
            hidden_queues,
        }
    }

    pub fn add_idle(&mut self, idle: Idle) {
        if let Some(row) = self
            .rows
            .get_mut(&(idle.process as u32, idle.gpu, Content::Idle))
        {
            let (start, end) = self.sources[idle.process].aligned_span(idle.start_ns, idle.end_ns);
            let label = CAUSES.iter().position(|&cause| cause == idle.cause);
            row.track
                .add(start, end, label.unwrap_or(CAUSES.len() - 1) as u32);
        }
    }

    /// Adds kernels, labelled by their places in the report, and then copies and steps.
    pub fn add_work(&mut self, report: &Report, origins: &mut Origins) {
        let places: FxHashMap<&str, u32> = report
            .top
            .iter()
            .map(|row| &*row.name.short_name)
            .zip(0..)
            .collect();
        for (&(process, _, content), row) in &mut self.rows {
            if let Content::Queue(queue) = content {
                row.add_kernels(&self.sources[process as usize], queue, &places, origins);
            }
        }
        for source in self.sources {
            for copy in source.copies().filter(|copy| copy.state == State::Timed) {
                let gpu = copy.destination.or(copy.source).unwrap_or(0);
                if let Some(row) = self.rows.get_mut(&(source.number, gpu, Content::Copies)) {
                    let (start, end) = source.aligned_span(copy.start_ns, copy.end_ns);
                    row.track.add(start, end, 0);
                }
            }
        }
        if let Some((steps, source)) = report.steps.as_ref().zip(self.stepping_source()) {
            let mut row = Row::new(0.05, self.bars);
            for step in &steps.each {
                let start = source.aligned(step.start_ns);
                row.track.add(
                    start,
                    start.saturating_add(step.duration_ns),
                    step.number as u32,
                );
            }
            self.rows
                .insert((source.number, steps.gpu, Content::Steps), row);
        }
    }

    fn stepping_source(&self) -> Option<&'a Source<'a>> {
        let (process, _) = hsatap_analysis::report::focus(self.sources.first()?.scope)?;
        self.sources.get(process)
    }

    /// The steps, with starts that count from the run's start as all of the timeline does.
    pub fn steps_from_start(&self, steps: &Steps) -> Vec<Step> {
        let shift = |ns| {
            self.stepping_source()
                .map_or(ns, |it| it.aligned(ns).saturating_sub(it.scope.start_ns))
        };
        let mut each = steps.each.clone();
        each.iter_mut()
            .for_each(|step| step.start_ns = shift(step.start_ns));
        each
    }

    pub fn left_out(&self) -> Option<String> {
        let hidden = self.hidden_queues;
        (hidden > 0).then(|| {
            format!(
                "The timeline shows the {MAX_QUEUES} busiest queues and leaves out {hidden}; \
                 choose others with --rank, --pid or --gpu."
            )
        })
    }

    /// The rows as the page reads them, with about `bars` bars in all.
    pub fn rows(&mut self, bars: usize) -> Value {
        let (mut rows, mut last_gpu) = (Vec::new(), None);
        let filled = self
            .rows
            .iter_mut()
            .filter(|(_, row)| !row.track.is_empty() || row.unfinished.is_some());
        for (&(process, gpu, content), row) in filled {
            let source = &self.sources[process as usize];
            if last_gpu.replace((process, gpu)) != Some((process, gpu)) {
                let mut title = source.gpu_name(gpu);
                if self.sources.len() > 1 {
                    title = format!("{}, {title}", source.title());
                }
                rows.push(json!({"kind": "heading", "title": clip(&title, TITLE_CHARACTERS)}));
            }
            let (kind, title) = match content {
                Content::Steps => ("steps", "steps".into()),
                Content::Queue(id) => ("kernels", format!("queue {id}")),
                Content::Copies => ("copies", "copies".into()),
                Content::Idle => ("idle", "idle, by cause".into()),
            };
            let zero = source.scope.start_ns;
            let unfinished = row.unfinished.map(|it| {
                let since = it.since.saturating_sub(zero);
                json!({"label": it.label, "origin": it.origin, "since": since})
            });
            row.track.shrink_to((row.share * bars as f64) as usize);
            rows.push(json!({"kind": kind, "title": title, "bars": row.track.encode(zero), "unfinished": unfinished}));
        }
        rows.into()
    }
}

impl Row {
    fn new(share: f64, bars: usize) -> Self {
        Self {
            track: Track::new((share * bars as f64) as usize),
            share,
            unfinished: None,
        }
    }

    fn add_kernels(
        &mut self,
        source: &Source,
        queue: u32,
        places: &FxHashMap<&str, u32>,
        origins: &mut Origins,
    ) {
        let (mut labels, mut reached) = (FxHashMap::default(), 0);
        for packet in source.kernels(queue) {
            let place = || places.get(source.short_name(packet.argument)).copied();
            let label = *labels
                .entry(packet.argument)
                .or_insert_with(|| place().unwrap_or(u32::MAX));
            if packet.state == State::Timed {
                let (start, end) = source.aligned_span(packet.start_ns, packet.end_ns);
                let origin = origins.number(source, queue, &packet);
                self.track.add_from(origin, start, end, label);
                reached = reached.max(end);
            } else if packet.state.is_unfinished() {
                self.unfinished.get_or_insert_with(|| Unfinished {
                    label,
                    origin: origins.number(source, queue, &packet),
                    since: reached.max(source.aligned(packet.submit_ns)),
                });
            }
        }
    }
}
