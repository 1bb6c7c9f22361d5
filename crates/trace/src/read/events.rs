//! Copies, ranges and marks, streamed. They come stream by stream, and so not in order of time.

use super::Trace;
use super::index::EventChunk;
use super::progress::Outcome;
use super::source::Cursor;
use crate::format::event::{self, Event};
use crate::format::record::Kind;
use crate::{Mark, MemoryCopy, RangeInstance};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// How many of each stream's last chunks hold the recent copies.
const RECENT_CHUNKS: usize = 8;

impl Trace {
    /// Every copy, in no particular order.
    pub fn copies(&self) -> impl Iterator<Item = MemoryCopy> {
        let chunks = self.index.events.iter().flatten();
        self.events(chunks).map(|copy| self.copy(copy))
    }

    /// For each stream of the file that has any, its copies, nearly in the order of submission.
    pub fn copies_by_stream(&self) -> impl Iterator<Item = impl Iterator<Item = MemoryCopy>> {
        let streams = self.index.events.iter();
        let streams = streams.filter(|it| it.iter().any(EventChunk::has::<event::MemoryCopy>));
        streams.map(|stream| self.events(stream.iter()).map(|copy| self.copy(copy)))
    }

    /// The unfinished copies, and some thousands of the latest of each stream.
    pub fn recent_copies(&self) -> impl Iterator<Item = MemoryCopy> {
        let chunks = self.index.events.iter().flat_map(|stream| {
            let with_copies =
                Vec::from_iter(stream.iter().filter(|it| it.has::<event::MemoryCopy>()));
            let first = with_copies.len().saturating_sub(RECENT_CHUNKS);
            let numbered = with_copies.into_iter().enumerate();
            numbered.filter_map(move |(at, it)| (at >= first || it.has_pending).then_some(it))
        });
        self.events(chunks).map(|copy| self.copy(copy))
    }

    /// Every mark, in no particular order.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        let marks = self.events::<event::Mark>(self.index.events.iter().flatten());
        marks.map(|mark| Mark {
            text: mark.text,
            thread: mark.thread,
            ns: self.host_clock.ns(mark.host_tick),
        })
    }

    /// For each stream, the beginnings of ranges, which have no end, and their ends, which have
    /// both times. They come as they were written, which is nearly in order of time.
    pub fn range_edges(&self) -> impl Iterator<Item = impl Iterator<Item = RangeInstance>> {
        let streams = self.index.events.iter();
        let streams = streams.filter(|it| it.iter().any(EventChunk::has::<event::RangeEdge>));
        streams.map(|stream| {
            self.events(stream.iter()).map(|edge: event::RangeEdge| {
                let begin_ns = self.host_clock.ns(edge.begin_tick);
                let end_ns = edge.end_tick.map(|tick| self.host_clock.ns(tick));
                RangeInstance {
                    range: edge.range,
                    thread: edge.thread,
                    begin_ns,
                    end_ns: end_ns.map(|ns| ns.max(begin_ns)),
                }
            })
        })
    }

    /// Every pass through a range: first those that ended, each thread's in the order of their
    /// ends, then those still open.
    pub fn range_instances(&self) -> impl Iterator<Item = RangeInstance> {
        let mut edges = self.range_edges().flatten().fuse();
        // Beginnings less ends. An end comes first if its beginning has moved to a later stream.
        let mut unmatched = BTreeMap::<(u64, u32, u32), i64>::new();
        std::iter::from_fn(move || {
            for edge in edges.by_ref() {
                let change = if edge.end_ns.is_some() { -1 } else { 1 };
                match unmatched.entry((edge.begin_ns, edge.range, edge.thread)) {
                    Entry::Occupied(entry) if *entry.get() == -change => drop(entry.remove()),
                    entry => *entry.or_default() += change,
                }
                if edge.end_ns.is_some() {
                    return Some(edge);
                }
            }
            let (key, open) =
                std::iter::from_fn(|| unmatched.pop_first()).find(|&(_, open)| open > 0)?;
            unmatched.insert(key, open - 1);
            let (begin_ns, range, thread) = key;
            Some(RangeInstance {
                range,
                thread,
                begin_ns,
                end_ns: None,
            })
        })
    }

    pub(super) fn copy(&self, copy: event::MemoryCopy) -> MemoryCopy {
        let outcome = Outcome::of([0, 0, copy.outcome, copy.start_ns]);
        let time = |ns: u64| match outcome {
            Outcome::Timed => ns.min(i64::MAX as u64),
            _ => 0,
        };
        let (submit_ns, inference) = (self.host_clock.ns(copy.host_tick), self.range_inference());
        MemoryCopy {
            context: inference.map_or(copy.context, |mut it| it.context(copy.context, submit_ns)),
            submit_ns,
            state: outcome.state(),
            bytes: copy.bytes,
            source: copy.source.map(|gpu| self.shown_gpu(gpu)),
            destination: copy.destination.map(|gpu| self.shown_gpu(gpu)),
            signal: copy.signal,
            dependencies: copy.dependencies,
            start_ns: time(copy.start_ns),
            end_ns: time(copy.outcome),
        }
    }

    /// The events of one kind in these chunks.
    pub(super) fn events<'a, E: Event>(
        &self,
        chunks: impl Iterator<Item = &'a EventChunk>,
    ) -> impl Iterator<Item = E> {
        let mut chunks = chunks.filter(|chunk| chunk.has::<E>());
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || {
            loop {
                match cursor.record().and_then(|first| cursor.operands(first)) {
                    Some((operands, record)) => {
                        if Kind::of(record[0]).is_some_and(|kind| E::KINDS.contains(&kind)) {
                            return Some(E::decode(record, operands));
                        }
                    }
                    None => cursor.load(&self.source, &chunks.next()?.stretch),
                }
            }
        })
    }
}

impl EventChunk {
    pub(super) fn has<E: Event>(&self) -> bool {
        let is_here = |&kind: &Kind| self.kinds >> kind as u32 & 1 == 1;
        E::KINDS.iter().any(is_here)
    }
}
