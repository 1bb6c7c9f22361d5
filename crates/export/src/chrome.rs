//! Chrome's JSON in the dialect of PyTorch's Kineto, which HolisticTraceAnalysis reads.

use crate::lanes::Lanes;
use crate::source::{Source, direction, state_name};
use hsatap_trace::{MemoryCopy, Packet, State};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::collections::BTreeSet;
use std::fmt::{self, Arguments, Display};
use std::io::{Result, Write};

/// The rows of GPUs are processes too. In a file with several traces they are numbered from here,
/// above every real pid; with one, as in Kineto, from 0.
const SHARED_GPU_PIDS: u64 = 1 << 30;
const GPUS_PER_TRACE: u64 = 4096;

/// Writes `sources` with times that count from the run's start, so that its files line up.
pub fn write(sources: &[Source], mut out: impl Write) -> Result<()> {
    let origin = sources[0].scope.start_ns;
    write_head(sources, &mut out)?;
    let mut events = Events {
        out,
        origin,
        separator: "\n",
        correlation: 0,
    };
    for (number, source) in sources.iter().enumerate() {
        let crowded = sources.len() > 1 || u64::from(source.viewer_pid) < GPUS_PER_TRACE;
        let shared = SHARED_GPU_PIDS + number as u64 * GPUS_PER_TRACE;
        let mut process = Process {
            source,
            events: &mut events,
            first_gpu_pid: if crowded { shared } else { 0 },
            last_tid: source.trace.queues.ids().last().map_or(0, |&id| id.into()),
            named_gpus: BTreeSet::new(),
        };
        process.write_host()?;
        for (queue, gpu) in source.queues() {
            process.write_queue(queue, gpu)?;
        }
        process.write_copies()?;
    }
    events.out.write_all(b"\n]}\n")?;
    events.out.flush()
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
        let rank = process.rank.unwrap_or(source.number);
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

struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}

/// Nanoseconds, shown as exact microseconds.
struct Micros(i64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        write!(f, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}

/// A pid and a tid.
type Place = (u64, u64);

struct Events<W> {
    out: W,
    origin: u64,
    separator: &'static str,
    correlation: u64,
}

impl<W: Write> Events<W> {
    fn add(&mut self, phase: char, (pid, tid): Place, ns: u64, rest: Arguments) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        let ts = Micros(ns.wrapping_sub(self.origin) as i64);
        let head = format_args!(r#""ph":"{phase}","pid":{pid},"tid":{tid},"ts":{ts}"#);
        write!(self.out, "{separator}{{{head},{rest}}}")
    }

    fn slice(
        &mut self,
        at: Place,
        times: (u64, u64),
        kind: (&str, &str),
        args: Arguments,
    ) -> Result<()> {
        let duration = Micros(times.1.saturating_sub(times.0) as i64);
        let (category, name) = (kind.0, Quoted(kind.1));
        let rest =
            format_args!(r#""dur":{duration},"cat":"{category}","name":{name},"args":{{{args}}}"#);
        self.add('X', at, times.0, rest)
    }

    fn instant(&mut self, at: Place, ns: u64, category: &str, name: &str) -> Result<()> {
        let name = Quoted(name);
        self.add(
            'i',
            at,
            ns,
            format_args!(r#""s":"t","cat":"{category}","name":{name}"#),
        )
    }

    fn arrow(&mut self, from: (Place, u64), to: (Place, u64)) -> Result<()> {
        let id = self.correlation;
        let flow = format_args!(r#""id":{id},"cat":"ac2g","name":"ac2g""#);
        self.add('s', from.0, from.1, flow)?;
        self.add('f', to.0, to.1, format_args!(r#"{flow},"bp":"e""#))
    }

    fn label(&mut self, at: Place, kind: &str, name: &str) -> Result<()> {
        let name = Quoted(name);
        let rest = format_args!(r#""name":"{kind}","args":{{"name":{name}}}"#);
        self.add('M', at, self.origin, rest)
    }
}

/// The rows of one stream: more than one only where its work overlaps.
struct Stream {
    gpu: u32,
    id: u64,
    name: String,
    lanes: Lanes,
}

/// What kernels and copies have in common.
struct Work<'a> {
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
    first_gpu_pid: u64,
    last_tid: u64,
    named_gpus: BTreeSet<u32>,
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
            self.events
                .instant(at, ns, "mark", &trace.text(mark.text))?;
        }
        Ok(())
    }

    fn write_queue(&mut self, queue: u32, gpu: u32) -> Result<()> {
        let mut stream = self.stream(gpu, queue.into(), format!("queue {queue}"))?;
        let mut kernels = self.source.kernels(queue);
        kernels.try_for_each(|packet| self.write_kernel(&mut stream, &packet))
    }

    fn write_kernel(&mut self, stream: &mut Stream, packet: &Packet) -> Result<()> {
        let kernel = self.source.kernel(packet);
        let work = Work {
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
        self.write_work(stream, work, args)
    }

    fn write_copies(&mut self) -> Result<()> {
        let mut streams = FxHashMap::default();
        for copy in self.source.copies() {
            let gpu = copy.source.or(copy.destination).unwrap_or(0);
            let mut stream = match streams.remove(&gpu) {
                Some(stream) => stream,
                None => {
                    self.last_tid += 1;
                    self.stream(gpu, self.last_tid, "copies".into())?
                }
            };
            self.write_copy(&mut stream, &copy)?;
            streams.insert(gpu, stream);
        }
        Ok(())
    }

    fn write_copy(&mut self, stream: &mut Stream, copy: &MemoryCopy) -> Result<()> {
        let work = Work {
            call: "hipMemcpyAsync",
            category: "gpu_memcpy",
            name: direction(copy).kineto_name,
            context: copy.context,
            state: copy.state,
            submit_ns: Some(copy.submit_ns),
            times: (copy.start_ns, copy.end_ns),
        };
        let bytes = copy.bytes;
        let rate = bytes as f64 / copy.end_ns.saturating_sub(copy.start_ns).max(1) as f64;
        let args = format_args!(r#""bytes":{bytes},"memory bandwidth (GB/s)":{rate:.3}"#);
        self.write_work(stream, work, args)
    }

    fn stream(&mut self, gpu: u32, id: u64, name: String) -> Result<Stream> {
        let at = (self.first_gpu_pid + u64::from(gpu), id);
        if self.named_gpus.insert(gpu) {
            let title = format!("{}, {}", self.source.title(), self.source.gpu_name(gpu));
            self.events.label(at, "process_name", &title)?;
        }
        self.events.label(at, "thread_name", &name)?;
        Ok(Stream {
            gpu,
            id,
            name,
            lanes: Lanes::default(),
        })
    }

    fn write_work(&mut self, stream: &mut Stream, work: Work, details: Arguments) -> Result<()> {
        self.events.correlation += 1;
        let id = self.events.correlation;
        let link = format_args!(r#""External id":{id},"correlation":{id}"#);
        let thread = self.thread(self.source.thread_of(work.context));
        let submit = work.submit_ns.map(|ns| self.source.aligned(ns));
        let pid = self.first_gpu_pid + u64::from(stream.gpu);
        if work.state != State::Timed {
            let (ns, category) = (submit.unwrap_or(0), state_name(work.state));
            return self
                .events
                .instant((pid, stream.id), ns, category, work.name);
        }
        let times = self.source.aligned_span(work.times.0, work.times.1);
        let at = (pid, self.lane(stream, pid, times)?);
        let (device, number) = (stream.gpu, stream.id);
        let args = format_args!(r#"{link},"device":{device},"stream":{number},{details}"#);
        self.events
            .slice(at, times, (work.category, work.name), args)?;
        submit.map_or(Ok(()), |ns| {
            self.events
                .slice(thread, (ns, ns), ("cuda_runtime", work.call), link)?;
            self.events.arrow((thread, ns), (at, times.0))
        })
    }

    fn lane(&mut self, stream: &mut Stream, pid: u64, (start, end): (u64, u64)) -> Result<u64> {
        stream.lanes.place(start, end, |lanes| {
            if lanes == 0 {
                return Ok(stream.id);
            }
            self.last_tid += 1;
            let name = format!("{} (overlapping)", stream.name);
            self.events
                .label((pid, self.last_tid), "thread_name", &name)?;
            Ok(self.last_tid)
        })
    }
}
