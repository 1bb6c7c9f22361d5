//! Perfetto's protobuf: a process for each trace, with its threads, GPUs, streams and queues.

mod host;
mod nest;
mod proto;
mod row;
mod writer;

use crate::facts::Facts;
use crate::facts::Value::{self, Number, Text};
use crate::source::{Source, direction, state_name};
use crate::work::{self, Item, Work, stream_name};
use host::Host;
use hsatap_analysis::listing::{self, WorkId};
use hsatap_trace::format::record::Kind;
use hsatap_trace::{MemoryCopy, Packet, State, text};
use row::Row;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{Result, Write};
use writer::{Event, Writer};

pub fn write(sources: &[Source], out: impl Write) -> Result<()> {
    let (mut writer, mut facts) = (Writer::new(out)?, Facts::new(sources[0].scope));
    for source in sources {
        let mut process = Process::new(source, &mut writer)?;
        for work in work::in_order(source) {
            match &work.item {
                Item::Packet { queue, packet } => {
                    process.write_packet(&mut facts, &work, *queue, packet)?
                }
                Item::Copy(copy) => process.write_copy(&mut facts, &work, copy)?,
            }
        }
        process.host.write_slices(process.writer, &mut facts)?;
        process.host.write_marks(process.writer)?;
    }
    writer.finish()
}

/// What a row holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Content {
    Stream(u32),
    Queue(u32),
    Barriers(u32),
    /// By source and destination.
    Copies(Option<u32>, Option<u32>),
}

struct Process<'a, W> {
    source: &'a Source<'a>,
    writer: &'a mut Writer<W>,
    host: Host<'a>,
    gpu_tracks: FxHashMap<u32, u64>,
    /// By GPU.
    rows: FxHashMap<(Option<u32>, Content), Row>,
    /// The queues and directions of copies in which some work never finished.
    stalled: FxHashSet<Content>,
    flows_out: FxHashMap<WorkId, Vec<u64>>,
    flows_in: FxHashMap<WorkId, Vec<u64>>,
}

impl<'a, W: Write> Process<'a, W> {
    fn new(source: &'a Source, writer: &'a mut Writer<W>) -> Result<Self> {
        let mut process = Self {
            source,
            host: Host::new(source, writer)?,
            writer,
            gpu_tracks: FxHashMap::default(),
            rows: FxHashMap::default(),
            stalled: FxHashSet::default(),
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

    fn write_packet(
        &mut self,
        facts: &mut Facts,
        work: &Work,
        queue: u32,
        packet: &Packet,
    ) -> Result<()> {
        let label = (packet.kind == Kind::Tag).then(|| self.source.trace.text(packet.argument));
        let (content, event) = match packet.kind {
            Kind::Opaque | Kind::Progress => return Ok(()),
            Kind::Kernel => (Content::Queue(queue), self.kernel(facts, queue, packet)?),
            _ => (Content::Barriers(queue), barrier(packet)),
        };
        let name = label.as_deref().unwrap_or(event.name);
        let (ending, event) = ((packet.state, packet.end_ns), Event { name, ..event });
        self.slice(work, content, ending, event)
    }

    fn kernel(&mut self, facts: &mut Facts, queue: u32, packet: &Packet) -> Result<Event<'a>> {
        let (kernel, index) = (self.source.kernel(packet), packet.index);
        let mut event = self.linked(WorkId::Kernel { queue, index }, "kernel", kernel.name);
        event.arguments = facts.of_kernel(self.source, (queue, packet), &kernel);
        event.arguments.extend([
            ("dispatch", Number(index)),
            ("grid", sizes(kernel.launch.grid)),
            ("workgroup", sizes(kernel.launch.workgroup)),
        ]);
        if let Some(submit_ns) = kernel.submit_ns {
            self.submit(packet.context, submit_ns, packet.state, &mut event)?;
        }
        Ok(event)
    }

    fn write_copy(&mut self, facts: &mut Facts, work: &Work, copy: &MemoryCopy) -> Result<()> {
        let (submit_ns, name) = (copy.submit_ns, direction(copy).kineto_name);
        let mut event = self.linked(WorkId::Copy { submit_ns }, "copy", name);
        event.arguments = facts.of_copy(self.source, copy);
        if let Some(submit_ns) = self.source.submitted(copy.context, submit_ns) {
            self.submit(copy.context, submit_ns, copy.state, &mut event)?;
        }
        let content = Content::Copies(copy.source, copy.destination);
        self.slice(work, content, (copy.state, copy.end_ns), event)
    }

    /// Draws work on its stream's row, or else on that of `hardware`.
    fn slice(
        &mut self,
        work: &Work,
        hardware: Content,
        (state, end_ns): (State, u64),
        mut event: Event,
    ) -> Result<()> {
        let (start, end) = self.source.aligned_span(work.from_ns, end_ns);
        let end = if state == State::Timed {
            Some(end)
        } else if state.is_unfinished() {
            event.category = "unfinished";
            // The first stays open, and what waits behind it takes no time.
            let is_first = self.stalled.insert(match hardware {
                Content::Barriers(queue) => Content::Queue(queue),
                other => other,
            });
            (!is_first).then_some(start)
        } else {
            return Ok(());
        };
        let key = (work.gpu, work.stream.map_or(hardware, Content::Stream));
        if let Some(row) = self.rows.get_mut(&key) {
            return row.slice(self.writer, (start, end), event);
        }
        let row = self.new_row(key)?;
        let row = self.rows.entry(key).or_insert(row);
        row.slice(self.writer, (start, end), event)
    }

    fn new_row(&mut self, (gpu, content): (Option<u32>, Content)) -> Result<Row> {
        let name = match content {
            Content::Stream(stream) => stream_name(stream),
            Content::Queue(queue) => format!("queue {queue}"),
            Content::Barriers(queue) => format!("queue {queue} barriers"),
            Content::Copies(from, to) => {
                let name = format!("copies from {}", text::direction(from, to));
                return Ok(Row::new(self.host.track, name));
            }
        };
        let gpu = gpu.unwrap_or(0);
        if !self.gpu_tracks.contains_key(&gpu) {
            let title = self.source.gpu_name(gpu);
            let track = self.writer.track(self.host.track, &title)?;
            self.gpu_tracks.insert(gpu, track);
        }
        Ok(Row::new(self.gpu_tracks[&gpu], name))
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
            arguments: vec![("work", Text(work.name.into()))],
            ..Default::default()
        };
        if state != State::Timed {
            event
                .arguments
                .push(("state", Text(state_name(state).into())));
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

fn sizes([x, y, z]: [u32; 3]) -> Value<'static> {
    Text(format!("{x} × {y} × {z}").into())
}
