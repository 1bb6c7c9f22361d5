//! The host's side of a process: its threads, ranges, calls and marks.

use super::nest::{Nest, OPEN, aside, of_range, order, span_of};
use super::proto::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::row::Row;
use super::writer::{Event, Writer};
use crate::facts::Facts;
use crate::source::Source;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{Result, Write};

pub struct Host<'a> {
    source: &'a Source<'a>,
    /// The process's own track.
    pub track: u64,
    threads: FxHashMap<u32, u64>,
}

impl<'a> Host<'a> {
    pub fn new<W: Write>(source: &'a Source, writer: &mut Writer<W>) -> Result<Self> {
        let process = ProcessDescriptor {
            pid: source.viewer_pid as i32,
            cmdline: source.trace.process.command.clone(),
            process_name: source.title(),
        };
        let track = writer.describe(TrackDescriptor {
            process: Some(process),
            ..Default::default()
        })?;
        Ok(Self {
            source,
            track,
            threads: FxHashMap::default(),
        })
    }

    pub fn thread_track<W: Write>(&mut self, writer: &mut Writer<W>, thread: u32) -> Result<u64> {
        if let Some(&track) = self.threads.get(&thread) {
            return Ok(track);
        }
        let track = match self.source.trace.thread(thread) {
            None => writer.track(self.track, "unknown thread")?,
            Some(known) => writer.describe(TrackDescriptor {
                thread: Some(ThreadDescriptor {
                    pid: self.source.viewer_pid as i32,
                    tid: self.source.viewer_tid(known.tid) as i32,
                    thread_name: known.name.to_string(),
                }),
                ..Default::default()
            })?,
        };
        self.threads.insert(thread, track);
        Ok(track)
    }

    /// A thread's ranges and calls nest on its track. Process-wide ranges may cross, and have their
    /// own row, as has any call that would.
    pub fn write_slices<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        facts: &mut Facts,
    ) -> Result<()> {
        let source = self.source;
        let mut wide = Row::new(self.track, "process-wide ranges".into());
        let mut crossing = Row::new(self.track, "overlapping calls".into());
        let mut nests: BTreeMap<u64, Nest> = BTreeMap::new();
        let mut ranges: Vec<_> = source.ranges().collect();
        ranges.sort_unstable_by_key(|it| (order(span_of(source, it)), it.range));
        for range in ranges {
            let track = self.thread_track(writer, range.thread)?;
            let nest = nests.entry(track).or_insert_with(|| Nest::new(track));
            if (source.trace.range(range.range)).is_some_and(|it| !it.process_wide) {
                nest.ranges.push_back(range);
            } else {
                let label = source.label(&range);
                aside(&mut wide, writer, span_of(source, &range), of_range(&label))?;
            }
        }
        for it in source.host_calls() {
            let track = self.thread_track(writer, it.context.thread)?;
            let nest = nests.entry(track).or_insert_with(|| Nest::new(track));
            let (begin, end) = source.aligned_span(it.call.begin_ns, it.call.end_ns);
            let span = (begin, if it.call.has_returned { end } else { OPEN });
            nest.write_ranges(source, writer, &mut wide, span)?;
            let event = Event {
                category: "host_call",
                name: &it.name,
                arguments: facts.of_call(source, &it),
                ..Default::default()
            };
            // No range begins during a call, unless the trace is damaged.
            let next_range = nest.ranges.front().map(|it| span_of(source, it));
            if next_range.is_none_or(|next| next.0 >= span.1) && nest.make_room(writer, span)? {
                nest.begin(writer, span, event)?;
            } else {
                aside(&mut crossing, writer, span, event)?;
            }
        }
        for nest in nests.values_mut() {
            nest.write_ranges(source, writer, &mut wide, (OPEN, 0))?;
            nest.end_until(writer, OPEN - 1)?;
        }
        Ok(())
    }

    pub fn write_marks<W: Write>(&mut self, writer: &mut Writer<W>) -> Result<()> {
        for mark in self.source.marks() {
            let event = Event {
                category: "mark",
                name: &self.source.trace.text(mark.text),
                ..Default::default()
            };
            let track = self.thread_track(writer, mark.thread)?;
            writer.instant(track, self.source.aligned(mark.ns), event)?;
        }
        Ok(())
    }
}
