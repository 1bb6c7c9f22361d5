//! Perfetto's protobuf: a process for each trace, with its threads, GPUs, queues and copies.

mod host;
mod proto;
mod writer;

use crate::lanes::Lanes;
use crate::source::{Source, direction, state_name};
use host::Host;
use hsatap_analysis::listing::{self, WorkId};
use hsatap_trace::format::record::Kind;
use hsatap_trace::{MemoryCopy, Packet, State};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{Result, Write};
use writer::Value::{Label, Number, Sizes, Text};
use writer::{Event, Writer};

pub fn write(sources: &[Source], out: impl Write) -> Result<()> {
    let mut writer = Writer::new(out)?;
    for source in sources {
        let mut process = Process::new(source, &mut writer)?;
        process.write_queues()?;
        process.write_copies()?;
        process.host.write_ranges(process.writer)?;
        process.host.write_marks(process.writer)?;
    }
    writer.finish()
}

/// What the viewer shows as one row: as many tracks of one name as overlaps need.
struct Row {
    parent: u64,
    name: String,
    lanes: Lanes,
    has_open_slice: bool,
}

impl Row {
    fn new(parent: u64, name: String) -> Self {
        Self {
            parent,
            name,
            lanes: Lanes::default(),
            has_open_slice: false,
        }
    }

    /// Adds a slice, which stays open if it has no end.
    fn slice<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        (start, end): (u64, Option<u64>),
        event: Event,
    ) -> Result<()> {
        let new_lane = |_| writer.track(self.parent, &self.name);
        let track = self.lanes.place(start, end.unwrap_or(u64::MAX), new_lane)?;
        writer.begin(track, start, event)?;
        end.map_or(Ok(()), |end| writer.end(track, end))
    }

    /// Adds work that never finished. What waits behind the first of it takes no time.
    fn unfinished<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        at: u64,
        event: Event,
    ) -> Result<()> {
        let end = std::mem::replace(&mut self.has_open_slice, true).then_some(at);
        let category = "unfinished";
        self.slice(writer, (at, end), Event { category, ..event })
    }
}

struct Process<'a, W> {
    source: &'a Source<'a>,
    writer: &'a mut Writer<W>,
    host: Host<'a>,
    flows_out: FxHashMap<WorkId, Vec<u64>>,
    flows_in: FxHashMap<WorkId, Vec<u64>>,
}

impl<'a, W: Write> Process<'a, W> {
    fn new(source: &'a Source, writer: &'a mut Writer<W>) -> Result<Self> {
        let mut process = Self {
            source,
            host: Host::new(source, writer)?,
            writer,
            flows_out: FxHashMap::default(),
            flows_in: FxHashMap::default(),
        };
        for (from, to) in listing::links(source.scope, source.number as usize) {
            let flow = process.writer.new_id();
            process.flows_out.entry(from).or_default().push(flow);
            process.flows_in.entry(to).or_default().push(flow);
        }
        Ok(process)
    }

    fn write_queues(&mut self) -> Result<()> {
        let mut by_gpu: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for (queue, gpu) in self.source.queues() {
            by_gpu.entry(gpu).or_default().push(queue);
        }
        for (gpu, queues) in by_gpu {
            let track = self
                .writer
                .track(self.host.track, &self.source.gpu_name(gpu))?;
            for queue in queues {
                self.write_queue(track, queue)?;
            }
        }
        Ok(())
    }

    fn write_queue(&mut self, gpu_track: u64, queue: u32) -> Result<()> {
        let mut kernels = Row::new(gpu_track, format!("queue {queue}"));
        let mut barriers = Row::new(gpu_track, format!("queue {queue} barriers"));
        // Unfinished work has no stamps, but cannot have begun before this.
        let mut reached = 0;
        for packet in self.source.packets(queue) {
            let (row, event) = match packet.kind {
                Kind::Opaque | Kind::Progress => continue,
                Kind::Kernel => (&mut kernels, self.kernel(queue, &packet)?),
                _ => (&mut barriers, barrier(&packet)),
            };
            let label = (packet.kind == Kind::Tag).then(|| self.source.trace.text(packet.argument));
            let name = label.as_deref().unwrap_or(event.name);
            let event = Event { name, ..event };
            if packet.state == State::Timed {
                let times = self.source.aligned_span(packet.start_ns, packet.end_ns);
                row.slice(self.writer, (times.0, Some(times.1)), event)?;
                reached = reached.max(packet.end_ns);
            } else if packet.state.is_unfinished() {
                let at = self.source.aligned(reached.max(packet.submit_ns));
                row.unfinished(self.writer, at, event)?;
                (kernels.has_open_slice, barriers.has_open_slice) = (true, true);
            }
        }
        Ok(())
    }

    fn kernel(&mut self, queue: u32, packet: &Packet) -> Result<Event<'a>> {
        let kernel = self.source.kernel(packet);
        let mut event = self.linked(
            WorkId::Kernel {
                queue,
                index: packet.index,
            },
            "kernel",
            kernel.name,
        );
        event.arguments = vec![
            ("dispatch", Number(packet.index)),
            ("grid", Sizes(kernel.launch.grid)),
            ("workgroup", Sizes(kernel.launch.workgroup)),
        ];
        let range = kernel.range.map(|label| ("range", Label(label)));
        event.arguments.extend(range);
        if let Some(submit_ns) = kernel.submit_ns {
            self.submit(packet.context, submit_ns, packet.state, &mut event)?;
        }
        Ok(event)
    }

    fn write_copies(&mut self) -> Result<()> {
        let mut rows = FxHashMap::default();
        for copy in self.source.copies() {
            let row = rows
                .entry((copy.source, copy.destination))
                .or_insert_with(|| Row::new(self.host.track, copy_row_name(&copy)));
            let (submit_ns, name) = (copy.submit_ns, direction(&copy).kineto_name);
            let mut event = self.linked(WorkId::Copy { submit_ns }, "copy", name);
            event.arguments.push(("bytes", Number(copy.bytes)));
            self.submit(copy.context, submit_ns, copy.state, &mut event)?;
            if copy.state == State::Timed {
                let times = self.source.aligned_span(copy.start_ns, copy.end_ns);
                row.slice(self.writer, (times.0, Some(times.1)), event)?;
            } else if copy.state.is_unfinished() {
                row.unfinished(self.writer, self.source.aligned(submit_ns), event)?;
            }
        }
        Ok(())
    }

    /// An event with the arrows of its dependencies.
    fn linked(&mut self, work: WorkId, category: &'static str, name: &'a str) -> Event<'a> {
        Event {
            category,
            name,
            arguments: Vec::new(),
            flows_out: self.flows_out.remove(&work).unwrap_or_default(),
            flows_in: self.flows_in.remove(&work).unwrap_or_default(),
        }
    }

    /// Writes an instant on the submitting thread, with an arrow to `work` if that gets a slice.
    fn submit(&mut self, context: u32, ns: u64, state: State, work: &mut Event) -> Result<()> {
        let mut event = Event {
            category: "submit",
            name: "submit",
            arguments: vec![("work", Text(work.name))],
            ..Default::default()
        };
        if state != State::Timed {
            event.arguments.push(("state", Text(state_name(state))));
        }
        if state == State::Timed || state.is_unfinished() {
            let flow = self.writer.new_id();
            event.flows_out.push(flow);
            work.flows_in.push(flow);
        }
        let track = self
            .host
            .thread_track(self.writer, self.source.thread_of(context))?;
        self.writer.instant(track, self.source.aligned(ns), event)
    }
}

fn barrier(packet: &Packet) -> Event<'static> {
    let (category, name) = match packet.kind {
        Kind::BarrierAnd => ("barrier", "barrier-AND"),
        Kind::BarrierOr => ("barrier", "barrier-OR"),
        Kind::BarrierValue => ("barrier", "barrier-value"),
        Kind::Tag => ("tag", ""),
        Kind::Marker => ("hsatap", "marker"),
        Kind::Delay => ("hsatap", "shuffling delay"),
        _ => ("hsatap", "serialising gate"),
    };
    Event {
        category,
        name,
        ..Default::default()
    }
}

fn copy_row_name(copy: &MemoryCopy) -> String {
    let place = |gpu: Option<u32>| gpu.map_or("host".into(), |gpu| format!("GPU {gpu}"));
    let (from, to) = (place(copy.source), place(copy.destination));
    format!("copies from {from} to {to}")
}
