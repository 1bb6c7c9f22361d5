//! The timeline's rows: for each process its phases, steps, streams, idle time and host calls.

use super::origins::Origins;
use super::row::{Content, Row};
use super::track::Piece;
use crate::source::Source;
use hsatap_analysis::names::clip;
use hsatap_analysis::report::{Cause, Idle, Report};
use hsatap_trace::State;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Only the busiest are drawn, since a canvas has a greatest height.
const MAX_QUEUES: usize = 128;
const MAX_STREAMS: usize = 128;
const MAX_THREADS: usize = 64;
const TITLE_CHARACTERS: usize = 200;
/// The shares of all bars that go to kernels, gaps, copies, host calls and steps.
const SHARES: [f64; 5] = [0.6, 0.2, 0.05, 0.1, 0.05];
/// Stands for the GPU of the host's rows.
const HOST: u32 = u32::MAX;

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

/// A process, a GPU, and a row there.
type Place = (u32, u32, Content);

struct Queue {
    process: u32,
    gpu: u32,
    id: u32,
    share: f64,
}

pub struct Timeline<'a> {
    sources: &'a [Source<'a>],
    bars: usize,
    queues: Vec<Queue>,
    rows: BTreeMap<Place, Row>,
    /// For each row of idle time, the gap whose parts are coming, and its longest part so far.
    gaps: BTreeMap<Place, (Piece, u64)>,
    /// By a kernel's place in the report: how many of its calls are unfinished, and its slowest.
    pub unfinished: BTreeMap<u32, u64>,
    slowest: Vec<Option<(Place, Piece)>>,
    hidden_queues: usize,
    has_hidden_threads: bool,
}

impl<'a> Timeline<'a> {
    /// Shares `bars` out among the queues by their packets.
    pub fn new(sources: &'a [Source<'a>], bars: usize) -> Self {
        let of_source = |source: &'a Source| {
            let queue = move |(id, gpu)| Queue {
                process: source.number,
                gpu,
                id,
                share: source.packet_count(id) as f64,
            };
            source.queues().map(queue)
        };
        let mut queues: Vec<_> = sources.iter().flat_map(of_source).collect();
        queues.sort_by_key(|it| Reverse(it.share as u64));
        let hidden_queues = queues.drain(MAX_QUEUES.min(queues.len())..).len();
        let (count, all_packets) = (
            queues.len() as f64,
            queues.iter().map(|it| it.share).sum::<f64>(),
        );
        let mut shares: BTreeMap<_, f64> = BTreeMap::new();
        for queue in &mut queues {
            queue.share = 0.9 * queue.share / all_packets.max(1.0) + 0.1 / count;
            for (content, part) in [(Content::Idle, SHARES[1]), (Content::Copies, SHARES[2])] {
                *shares
                    .entry((queue.process, queue.gpu, content))
                    .or_default() += queue.share * part;
            }
        }
        Self {
            sources,
            bars,
            queues,
            rows: shares
                .into_iter()
                .map(|(place, share)| (place, Row::new(share, bars)))
                .collect(),
            gaps: BTreeMap::new(),
            unfinished: BTreeMap::new(),
            slowest: Vec::new(),
            hidden_queues,
            has_hidden_threads: false,
        }
    }

    /// A gap is one bar with the cause of its longest part, as in the list of the longest gaps.
    pub fn add_idle(&mut self, idle: Idle) {
        let place = (idle.process as u32, idle.gpu, Content::Idle);
        let Some(row) = self.rows.get_mut(&place) else {
            return;
        };
        let label = CAUSES
            .iter()
            .position(|&cause| cause == idle.cause)
            .unwrap_or(CAUSES.len() - 1);
        let part = Piece::new(
            self.sources[idle.process].aligned_span(idle.start_ns, idle.end_ns),
            label as u32,
        );
        let (gap, longest) = self.gaps.entry(place).or_insert((
            Piece {
                end: part.start,
                ..part
            },
            0,
        ));
        if gap.end != part.start {
            row.track.add(*gap);
            (*gap, *longest) = (part, 0);
        }
        gap.end = part.end;
        if part.duration() > *longest {
            (gap.label, *longest) = (part.label, part.duration());
        }
    }

    /// Adds all else. Kernels and calls are labelled by their places in the report.
    pub fn add_work(&mut self, report: &Report, origins: &mut Origins) {
        for (place, (gap, _)) in std::mem::take(&mut self.gaps) {
            self.row(place, 0.0).track.add(gap);
        }
        self.add_kernels(report, origins);
        self.add_calls(report, origins);
        for source in self.sources {
            for copy in source.copies().filter(|copy| copy.state == State::Timed) {
                let gpu = copy.destination.or(copy.source).unwrap_or(0);
                if let Some(row) = self.rows.get_mut(&(source.number, gpu, Content::Copies)) {
                    row.track.add(Piece::new(
                        source.aligned_span(copy.start_ns, copy.end_ns),
                        0,
                    ));
                }
            }
        }
        let Some(steps) = &report.steps else { return };
        let source = &self.sources[steps.process];
        let row = self.row((source.number, steps.gpu, Content::Steps), SHARES[4]);
        for step in &steps.each {
            row.track.add(Piece::new(
                source.aligned_span(
                    step.start_ns,
                    step.start_ns.saturating_add(step.duration_ns),
                ),
                step.number as u32,
            ));
        }
        let row = self.row((source.number, steps.gpu, Content::Phases), SHARES[4] / 4.0);
        for (label, phase) in (0..).zip(&report.phases) {
            row.track.add(Piece::new(
                source.aligned_span(phase.start_ns, phase.end_ns),
                label,
            ));
        }
    }

    fn row(&mut self, place: Place, share: f64) -> &mut Row {
        self.rows
            .entry(place)
            .or_insert_with(|| Row::new(share, self.bars))
    }

    fn add_kernels(&mut self, report: &Report, origins: &mut Origins) {
        let mut streams = Vec::from_iter(&report.streams);
        streams.sort_by_key(|it| Reverse(it.calls));
        let calls = report
            .top
            .iter()
            .map(|it| it.timed as f64)
            .sum::<f64>()
            .max(1.0);
        for it in streams.iter().take(MAX_STREAMS) {
            let share = 0.9 * it.calls as f64 / calls + 0.1 / streams.len().min(MAX_STREAMS) as f64;
            self.row(
                (it.process as u32, it.gpu, Content::Stream(it.stream)),
                share * SHARES[0],
            );
        }
        let labels = report
            .top
            .iter()
            .map(|row| &*row.name.short_name)
            .zip(0..)
            .collect();
        self.slowest.resize(report.top.len(), None);
        for queue in std::mem::take(&mut self.queues) {
            self.add_queue(&queue, &labels, origins);
        }
        for (place, piece) in std::mem::take(&mut self.slowest).into_iter().flatten() {
            self.row(place, 0.0).slowest.push(piece);
        }
    }

    fn add_queue(&mut self, queue: &Queue, labels: &FxHashMap<&str, u32>, origins: &mut Origins) {
        let source = &self.sources[queue.process as usize];
        let (mut launches, mut reached, mut is_held) = (FxHashMap::default(), 0, false);
        for packet in source.packets(queue.id) {
            let is_first_unfinished =
                packet.state.is_unfinished() && !std::mem::replace(&mut is_held, true);
            if packet.state == State::Timed {
                reached = reached.max(packet.end_ns);
            }
            if !packet.is_kernel() || packet.state != State::Timed && !packet.state.is_unfinished()
            {
                continue;
            }
            let (label, shape) = *launches.entry(packet.argument).or_insert_with(|| {
                let label = labels.get(source.short_name(packet.argument));
                (
                    label.copied().unwrap_or(u32::MAX),
                    origins.shape(source, packet.argument),
                )
            });
            let origin = origins.of_kernel(source, queue.id, &packet);
            let piece = |start, end| Piece {
                origin,
                shape,
                ..Piece::new(source.aligned_span(start, end), label)
            };
            let at = |content| (queue.process, queue.gpu, content);
            let stream = source
                .trace
                .stream(packet.context)
                .map(|it| at(Content::Stream(it)));
            let place = stream
                .filter(|it| self.rows.contains_key(it))
                .unwrap_or(at(Content::Queue(queue.id)));
            let share = queue.share * SHARES[0];
            if packet.state == State::Timed {
                let piece = piece(packet.start_ns, packet.end_ns);
                self.row(place, share).track.add(piece);
                let slowest = self.slowest.get_mut(label as usize);
                if let Some(slowest) =
                    slowest.filter(|it| it.is_none_or(|it| it.1.duration() < piece.duration()))
                {
                    *slowest = Some((place, piece));
                }
                continue;
            }
            *self.unfinished.entry(label).or_default() += 1;
            let piece = piece(reached.max(packet.submit_ns), source.trace.end_ns());
            let open = match is_first_unfinished {
                true => &mut self.row(place, share).unfinished,
                false => &mut self.row(at(Content::Waiting(queue.id)), 0.0).unfinished,
            };
            match open.last_mut().filter(|_| !is_first_unfinished) {
                Some((_, count)) => *count += 1,
                None => open.push((piece, 1)),
            }
        }
    }

    fn add_calls(&mut self, report: &Report, origins: &mut Origins) {
        let labels: FxHashMap<&str, u32> = report
            .host_calls
            .iter()
            .map(|row| &*row.name)
            .zip(0..)
            .collect();
        let with_rows = Vec::from_iter(self.sources.iter().filter(|it| {
            self.rows
                .range((it.number, 0, Content::Phases)..(it.number, HOST, Content::Phases))
                .next()
                .is_some()
        }));
        let (share, mut threads) = (SHARES[3] / (2 * with_rows.len()) as f64, 0);
        for source in with_rows {
            for it in source.host_calls() {
                let place = (
                    source.number,
                    HOST,
                    Content::Thread(source.tid(it.context.thread).unwrap_or(0)),
                );
                threads += usize::from(!self.rows.contains_key(&place));
                if threads > MAX_THREADS && !self.rows.contains_key(&place) {
                    self.has_hidden_threads = true;
                    continue;
                }
                let label = labels.get(&*it.name).copied().unwrap_or(u32::MAX);
                let piece = Piece {
                    origin: origins.of_call(source, it.call.context),
                    ..Piece::new(source.aligned_span(it.call.begin_ns, it.call.end_ns), label)
                };
                match it.call.has_returned {
                    true => self.row(place, share).track.add(piece),
                    false => self.row(place, share).unfinished.push((piece, 1)),
                }
            }
        }
    }

    pub fn left_out(&self) -> impl Iterator<Item = String> {
        let hidden = self.hidden_queues;
        let queues = (hidden > 0)
            .then(|| format!("the {MAX_QUEUES} busiest queues and leaves out {hidden}"));
        let threads = self
            .has_hidden_threads
            .then(|| format!("the calls of only {MAX_THREADS} threads"));
        let parts = queues.into_iter().chain(threads);
        parts.map(|it| {
            format!("The timeline shows {it}; choose others with --rank, --pid or --gpu.")
        })
    }

    /// The rows as the page reads them, with about `bars` bars in all.
    pub fn rows(&mut self, bars: usize) -> Value {
        let (mut rows, mut last_gpu) = (Vec::new(), None);
        for (&(process, gpu, content), row) in self.rows.iter_mut().filter(|it| !it.1.is_empty()) {
            let source = &self.sources[process as usize];
            if last_gpu.replace((process, gpu)) != Some((process, gpu)) {
                let mut title = if gpu == HOST {
                    "Host calls".into()
                } else {
                    source.gpu_name(gpu)
                };
                if self.sources.len() > 1 {
                    title = format!("{}, {title}", source.title());
                }
                rows.push(json!({"kind": "heading", "title": clip(&title, TITLE_CHARACTERS)}));
            }
            let mut row = row.encode(content, source.scope.start_ns, bars);
            (row["process"], row["gpu"]) = (process.into(), gpu.into());
            rows.push(row);
        }
        rows.into()
    }
}
