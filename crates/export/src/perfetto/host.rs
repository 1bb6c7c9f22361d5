//! The host's side of a process: its threads, ranges and marks.

use super::Row;
use super::proto::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::writer::{Event, Writer};
use crate::source::Source;
use hsatap_trace::RangeInstance;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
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

    /// A thread's ranges nest on its track. Process-wide ones may cross, and have their own row.
    pub fn write_ranges<W: Write>(&mut self, writer: &mut Writer<W>) -> Result<()> {
        let end_of = |range: &RangeInstance| range.end_ns.unwrap_or(u64::MAX);
        let mut ranges: Vec<_> = self.source.ranges().collect();
        ranges.sort_unstable_by_key(|it| (it.begin_ns, Reverse(end_of(it)), it.range));
        let mut crossing = Row::new(self.track, "process-wide ranges".into());
        let mut open: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
        for instance in ranges {
            let range = self.source.trace.range(instance.range);
            let event = Event {
                category: "range",
                name: &self.source.label(&instance),
                ..Default::default()
            };
            let begin = self.source.aligned(instance.begin_ns);
            let end = instance.end_ns.map(|end| self.source.aligned(end));
            let track = self.thread_track(writer, instance.thread)?;
            let ends = open.entry(track).or_default();
            while let Some(end) = ends.pop_if(|end| *end <= begin) {
                writer.end(track, end)?;
            }
            let nests = ends
                .last()
                .is_none_or(|&outer| end.unwrap_or(u64::MAX) <= outer);
            if nests && range.is_some_and(|range| !range.process_wide) {
                writer.begin(track, begin, event)?;
                ends.push(end.unwrap_or(u64::MAX));
            } else {
                crossing.slice(writer, (begin, end), event)?;
            }
        }
        for (track, ends) in open {
            let mut ended = ends.into_iter().rev().filter(|&end| end != u64::MAX);
            ended.try_for_each(|end| writer.end(track, end))?;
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
