//! Chrome's JSON in the dialect of PyTorch's Kineto, which HolisticTraceAnalysis reads.

mod events;
mod rows;

use crate::facts::{Fact, Facts, Members, Quoted, STREAM};
use crate::lanes::Lanes;
use crate::source::{Source, direction, state_name};
use crate::work::{self, Item};
use events::{Events, Place};
use hsatap_trace::format::names::property;
use hsatap_trace::{MemoryCopy, Packet, State, Trace};
use rows::{Content, Rows};
use serde_json::json;
use std::fmt::Arguments;
use std::io::{Result, Write};

/// The rows of GPUs are processes too. In a file with several traces they are numbered from here,
/// above every real pid; with one, as in Kineto, from 0.
const SHARED_GPU_PIDS: u64 = 1 << 30;
const GPUS_PER_TRACE: u64 = 4096;
/// Above every real rank.
const UNKNOWN_RANKS: u32 = 1_000_000;

/// Writes `sources` with times that count from the run's start, so that its files line up.
pub fn write(sources: &[Source], mut out: impl Write) -> Result<()> {
    write_head(sources, &mut out)?;
    let mut events = Events::new(out, sources[0].scope.start_ns);
    let mut facts = Facts::new(sources[0].scope);
    for (number, source) in sources.iter().enumerate() {
        let crowded = sources.len() > 1 || u64::from(source.viewer_pid) < GPUS_PER_TRACE;
        let shared = SHARED_GPU_PIDS + number as u64 * GPUS_PER_TRACE;
        let mut process = Process {
            source,
            events: &mut events,
            rows: Rows::new(source, if crowded { shared } else { 0 }),
        };
        process.write_host()?;
        process.write_calls(&mut facts)?;
        for work in work::in_order(source) {
            let gpu = work.gpu.unwrap_or(0);
            let row = |hardware| (gpu, work.stream.map_or(hardware, Content::Stream));
            match &work.item {
                Item::Packet { queue, packet } if packet.is_kernel() => {
                    let row = row(Content::Queue(*queue));
                    process.write_kernel(&mut facts, row, *queue, packet)?
                }
                Item::Packet { .. } => {}
                Item::Copy(copy) => process.write_copy(&mut facts, row(Content::Copies), copy)?,
            }
        }
    }
    events.finish()
}

fn write_head(sources: &[Source], out: &mut impl Write) -> Result<()> {
    let process = &sources[0].trace.process;
    let gpus = sources[0].trace.gpus.iter();
    let devices: Vec<_> = gpus
        .map(|gpu| json!({"id": gpu.number, "name": *gpu.name, "numSms": gpu.compute_units}))
        .collect();
    writeln!(out, "{{\"schemaVersion\": 1,")?;
    if let [source] = sources {
        // HolisticTraceAnalysis finds the rank by a pattern that needs the space after the colon.
        let rank = process.rank.unwrap_or_else(|| stand_in_for_rank(source));
        let size = process
            .world_size
            .map(|size| format!(", \"world_size\": {size}"));
        let size = size.unwrap_or_default();
        writeln!(out, "\"distributedInfo\": {{\"rank\": {rank}{size}}},")?;
    }
    let origin = sources[0].scope.start_ns;
    let since_origin = sources[0].aligned(process.start_ns).saturating_sub(origin);
    write!(
        out,
        "\"deviceProperties\": {},\n\"traceName\": {},\n\"displayTimeUnit\": \"ms\",\n\
         \"baseTimeNanoseconds\": {},\n\"bootTimeNanoseconds\": {},\n\"traceEvents\": [",
        json!(devices),
        Quoted(&process.run),
        process.start_unix_ns.saturating_sub(since_origin),
        origin,
    )
}

/// HolisticTraceAnalysis needs a different rank in each file. In a job that has ranks, it must not
/// pass for one of those.
fn stand_in_for_rank(source: &Source) -> u32 {
    let traces = &source.scope.run.traces;
    let claims_rank = |trace: &Trace| trace.process.properties.contains_key(property::RANK);
    match traces.iter().any(claims_rank) {
        true => UNKNOWN_RANKS + source.number,
        false => source.number,
    }
}

/// Kineto's `stream` is the number of a row, and marks an event as a GPU's.
fn with_hip_stream(mut facts: Vec<Fact>) -> Vec<Fact> {
    for (name, _) in facts.iter_mut().filter(|(name, _)| *name == STREAM) {
        *name = "hip_stream";
    }
    facts
}

/// What kernels and copies have in common.
struct Work<'a> {
    /// The GPU, and the row there.
    row: (u32, Content),
    facts: Vec<Fact<'a>>,
    call: &'static str,
    category: &'static str,
    name: &'a str,
    context: u32,
    state: State,
    submit_ns: Option<u64>,
    times: (u64, u64),
}

struct Process<'a, W> {
    source: &'a Source<'a>,
    events: &'a mut Events<W>,
    rows: Rows<'a>,
}

impl<W: Write> Process<'_, W> {
    fn thread(&self, thread: u32) -> Place {
        let tid = self
            .source
            .tid(thread)
            .map(|tid| self.source.viewer_tid(tid));
        (self.source.viewer_pid.into(), tid.unwrap_or(0))
    }

    fn write_host(&mut self) -> Result<()> {
        let (source, trace) = (self.source, self.source.trace);
        self.events
            .label(self.thread(0), "process_name", &source.title())?;
        for (id, thread) in trace.threads() {
            self.events
                .label(self.thread(id), "thread_name", &thread.name)?;
        }
        let mut crossing = Lanes::default();
        for range in source.ranges() {
            let end = range.end_ns.unwrap_or_else(|| trace.end_ns());
            let times = source.aligned_span(range.begin_ns, end);
            let mut at = self.thread(range.thread);
            if trace.range(range.range).is_some_and(|it| it.process_wide) {
                at.1 = crossing.place(times.0, times.1, |lane| {
                    let tid = SHARED_GPU_PIDS + lane as u64;
                    let named =
                        self.events
                            .label((at.0, tid), "thread_name", "process-wide ranges");
                    named.map(|()| tid)
                })?;
            }
            let kind = ("user_annotation", &*source.label(&range));
            self.events.slice(at, times, kind, format_args!(""))?;
        }
        for mark in source.marks() {
            let (at, ns) = (self.thread(mark.thread), source.aligned(mark.ns));
            let kind = ("mark", &*trace.text(mark.text));
            self.events.instant(at, ns, kind, format_args!(""))?;
        }
        Ok(())
    }

    /// One that has not returned ends with the trace, as do the ranges around it.
    fn write_calls(&mut self, facts: &mut Facts) -> Result<()> {
        for it in self.source.host_calls() {
            let at = self.thread(it.context.thread);
            let times = self.source.aligned_span(it.call.begin_ns, it.call.end_ns);
            let facts = with_hip_stream(facts.of_call(self.source, &it));
            let args = format_args!("{}", Members(&facts));
            self.events
                .slice(at, times, ("host_call", &it.name), args)?;
        }
        Ok(())
    }

    fn write_kernel(
        &mut self,
        facts: &mut Facts,
        row: (u32, Content),
        queue: u32,
        packet: &Packet,
    ) -> Result<()> {
        let kernel = self.source.kernel(packet);
        let work = Work {
            row,
            facts: facts.of_kernel(self.source, (queue, packet), &kernel),
            call: "hipLaunchKernel",
            category: "kernel",
            name: kernel.name,
            context: packet.context,
            state: packet.state,
            submit_ns: kernel.submit_ns,
            times: (packet.start_ns, packet.end_ns),
        };
        let (block, dispatch) = (kernel.launch.workgroup, packet.index);
        let grid = [0, 1, 2].map(|axis| kernel.launch.grid[axis].div_ceil(block[axis].max(1)));
        let args = format_args!(r#""dispatch":{dispatch},"grid":{grid:?},"block":{block:?}"#);
        self.write_work(work, args)
    }

    fn write_copy(
        &mut self,
        facts: &mut Facts,
        row: (u32, Content),
        copy: &MemoryCopy,
    ) -> Result<()> {
        let work = Work {
            row,
            facts: facts.of_copy(self.source, copy),
            call: "hipMemcpyAsync",
            category: "gpu_memcpy",
            name: direction(copy).kineto_name,
            context: copy.context,
            state: copy.state,
            submit_ns: self.source.submitted(copy.context, copy.submit_ns),
            times: (copy.start_ns, copy.end_ns),
        };
        let rate = copy.bytes as f64 / copy.end_ns.saturating_sub(copy.start_ns).max(1) as f64;
        self.write_work(work, format_args!(r#""memory bandwidth (GB/s)":{rate:.3}"#))
    }

    /// `details` are for timed work only.
    fn write_work(&mut self, work: Work, details: Arguments) -> Result<()> {
        self.events.correlation += 1;
        let id = self.events.correlation;
        let link = format_args!(r#""External id":{id},"correlation":{id}"#);
        let thread = self.thread(self.source.thread_of(work.context));
        let submit = work.submit_ns.map(|ns| self.source.aligned(ns));
        let times = self.source.aligned_span(work.times.0, work.times.1);
        let times = (work.state == State::Timed).then_some(times);
        let (number, at) = self.rows.place(self.events, work.row, times)?;
        let facts = with_hip_stream(work.facts);
        let (device, facts) = (work.row.0, Members(&facts));
        let Some(times) = times else {
            let (ns, kind) = (submit.unwrap_or(0), (state_name(work.state), work.name));
            return self.events.instant(at, ns, kind, format_args!("{facts}"));
        };
        let args = format_args!(r#"{link},"device":{device},"stream":{number},{details},{facts}"#);
        self.events
            .slice(at, times, (work.category, work.name), args)?;
        submit.map_or(Ok(()), |ns| {
            self.events
                .slice(thread, (ns, ns), ("cuda_runtime", work.call), link)?;
            self.events.arrow((thread, ns), (at, times.0))
        })
    }
}
