//! The rows of a process's GPUs, and the numbers that Kineto's `stream` and `tid` give them.
//!
//! HolisticTraceAnalysis takes only a positive `stream` for work on a GPU, and all work with one
//! number for one sequence. So a stream keeps its number, and other rows lie above all of those.

use super::events::{Events, Place};
use crate::lanes::Lanes;
use crate::source::Source;
use crate::work::stream_name;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use std::io::{Result, Write};

const LEAST_BASE: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Content {
    Stream(u32),
    Queue(u32),
    Copies,
}

impl Content {
    fn name(self) -> String {
        match self {
            Self::Stream(stream) => stream_name(stream),
            Self::Queue(queue) => format!("queue {queue}"),
            Self::Copies => "copies".into(),
        }
    }
}

pub struct Rows<'a> {
    source: &'a Source<'a>,
    first_gpu_pid: u64,
    /// The default stream's number, from which queues count. It is 0 if no stream is known.
    base: u64,
    last_number: u64,
    named_gpus: FxHashSet<u32>,
    /// By GPU: each row's number, and its lanes, of which only the first has that as its `tid`.
    rows: FxHashMap<(u32, Content), (u64, Lanes)>,
}

impl<'a> Rows<'a> {
    pub fn new(source: &'a Source, first_gpu_pid: u64) -> Self {
        let above = |stream: u32| 10u64.pow(stream.max(1).ilog10() + 1).max(LEAST_BASE);
        let base = highest_stream(source).map_or(0, above);
        let last_queue = source.trace.queues.ids().last().copied().unwrap_or(0);
        Self {
            source,
            first_gpu_pid,
            base,
            last_number: base + u64::from(last_queue),
            named_gpus: FxHashSet::default(),
            rows: FxHashMap::default(),
        }
    }

    /// A row's number, and the place on it of work with these times, or of an instant.
    pub fn place<W: Write>(
        &mut self,
        events: &mut Events<W>,
        (gpu, content): (u32, Content),
        times: Option<(u64, u64)>,
    ) -> Result<(u64, Place)> {
        let pid = self.first_gpu_pid + u64::from(gpu);
        let mut spare_number = || {
            self.last_number += 1;
            self.last_number
        };
        let (number, lanes) = match self.rows.entry((gpu, content)) {
            Entry::Occupied(row) => row.into_mut(),
            Entry::Vacant(row) => {
                let number = match content {
                    Content::Stream(0) => self.base,
                    Content::Stream(stream) => stream.into(),
                    Content::Queue(queue) => self.base + u64::from(queue),
                    Content::Copies => spare_number(),
                };
                if self.named_gpus.insert(gpu) {
                    let title = format!("{}, {}", self.source.title(), self.source.gpu_name(gpu));
                    events.label((pid, number), "process_name", &title)?;
                }
                events.label((pid, number), "thread_name", &content.name())?;
                row.insert((number, Lanes::default()))
            }
        };
        let Some((start, end)) = times else {
            return Ok((*number, (pid, *number)));
        };
        let tid = lanes.place(start, end, |lanes| {
            if lanes == 0 {
                return Ok(*number);
            }
            let (tid, name) = (spare_number(), content.name() + " (overlapping)");
            events.label((pid, tid), "thread_name", &name).map(|()| tid)
        })?;
        Ok((*number, (pid, tid)))
    }
}

/// Of all the process's work, so that filters change no row's number.
fn highest_stream(source: &Source) -> Option<u32> {
    let trace = source.trace;
    let packets = trace.queues.ids().iter().flat_map(|&id| trace.packets(id));
    let contexts = packets.map(|it| it.context);
    let contexts = contexts.chain(trace.copies().map(|it| it.context));
    contexts.dedup().filter_map(|it| trace.stream(it)).max()
}
