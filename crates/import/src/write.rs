//! Writes a process as a trace whose clocks count the file's own nanoseconds.

use crate::process::{Kernel, Process};
use anyhow::{Context, Result, ensure};
use hsatap_trace::format::names::{Kind as Name, property, queue};
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::format::{CHUNK_BYTES, HEADER_BYTES};
use hsatap_trace::write::{EventStream, Origin, PacketRecord, PacketStream, Priority, TraceFile};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const TICKS_PER_SECOND: u64 = 1_000_000_000;
/// The tick of the first start. The lowest ticks are outcome codes, so ticks are not plain times.
const FIRST_TICK: u64 = outcome::FIRST_TIME;

pub fn trace(process: &Process, source: &Path, path: &Path) -> Result<()> {
    let (first, last) = process.span();
    let origin = Origin {
        host_tick: FIRST_TICK,
        boot_ns: first,
        unix_ns: 0,
    };
    let source = source.file_name().unwrap_or_default().as_bytes();
    let properties = [(property::IMPORTED, source), (property::RUN, source)];
    let file = TraceFile::create(path, room_for(process), origin, &properties)?;
    let mut writer = Writer {
        file,
        first,
        launches: define_launches(file, process),
        contexts: define_contexts(file, process),
        packets: PacketStream::new(file),
    };
    writer.define_gpus(process, last);
    for (&(id, gpu), kernels) in &process.queues {
        writer.write_queue(id as u32, gpu, kernels)?;
    }
    file.maintain().map_or(Ok(()), Err)?;
    file.heartbeat(last);
    file.swept(last);
    file.mark_exited();
    file.trim();
    file.abandon();
    Ok(())
}

/// More than the trace can need, so that nothing is overwritten. Only what is used takes disk.
fn room_for(process: &Process) -> u64 {
    let kernels: usize = process.queues.values().map(Vec::len).sum();
    let texts: usize = process.names.iter().map(Vec::len).sum();
    let entries = process.launches.len() + process.threads.len() + process.queues.len();
    let bytes = 3 * kernels * record::WORDS * 8 + 4 * (texts + 256 * entries);
    (HEADER_BYTES + (bytes / CHUNK_BYTES + 1024) * CHUNK_BYTES) as u64
}

fn define_launches(file: &TraceFile, process: &Process) -> Vec<u32> {
    let define = |kind, words: &[u64]| file.define(kind, words, Priority::Normal);
    let text = |name: &Vec<u8>| file.define_text(name, Priority::Normal).into();
    let texts: Vec<u64> = process.names.iter().map(text).collect();
    let mut kernels = Vec::new();
    for symbol in &process.symbols {
        let words = [texts[symbol.name], 0, symbol.gpu, 0, 0, 0, 0, 0, 0];
        let id = u64::from(define(Name::Kernel, &words));
        define(Name::Registers, &[&[id], &symbol.registers[..]].concat());
        kernels.push(id);
    }
    let launches = process.launches.iter().map(|launch| {
        let last_axis = launch.sizes[..3].iter().rposition(|&size| size > 1);
        let head = [kernels[launch.symbol], last_axis.unwrap_or(0) as u64 + 1];
        define(Name::Launch, &[&head[..], &launch.sizes].concat())
    });
    launches.collect()
}

fn define_contexts(file: &TraceFile, process: &Process) -> Vec<u32> {
    let context = |tid| {
        let live = hsatap_trace::format::names::thread::LIVE_WORDS;
        let (thread, _) = file.define_live(Name::Thread, &[tid, 0, 0], live, Priority::Normal);
        file.define(Name::Context, &[thread.into(), 0, 0, 0], Priority::Normal)
    };
    let threads = process.threads.iter();
    threads.map(|tid| tid.map_or(0, context)).collect()
}

struct Writer {
    file: &'static TraceFile,
    first: u64,
    launches: Vec<u32>,
    contexts: Vec<u32>,
    packets: PacketStream,
}

impl Writer {
    fn tick(&self, ns: u64) -> u64 {
        ns - self.first + FIRST_TICK
    }

    fn define_gpus(&self, process: &Process, last: u64) {
        let mut clocks = EventStream::lasting(self.file);
        let gpus: BTreeSet<u64> = process.queues.keys().map(|&(_, gpu)| gpu).collect();
        for &gpu in &gpus {
            let words = [gpu, 0, 0, 0, 0, 0];
            let (_, rate) = self.file.define_live(Name::Gpu, &words, 1, Priority::Vital);
            rate[0].store(TICKS_PER_SECOND, std::sync::atomic::Ordering::Relaxed);
        }
        for ns in [self.first, last.max(self.first + 1)] {
            let tick = self.tick(ns);
            clocks.append(Kind::HostClock, tick, [0, 0, ns], &[]);
            for &gpu in &gpus {
                clocks.append(Kind::GpuClock, tick, [gpu, tick, ns], &[]);
            }
        }
    }

    fn write_queue(&mut self, id: u32, gpu: u64, kernels: &[Kernel]) -> Result<()> {
        let (file, words) = (self.file, [gpu, 0, 0, 0, self.first]);
        file.skip_ids(Name::Queue, id);
        let (defined, _) =
            file.define_live(Name::Queue, &words, queue::LIVE_WORDS, Priority::Vital);
        ensure!(defined == id, "no room for queue {id}");
        self.packets.begin_queue(id, 0);
        for kernel in kernels {
            let packet = PacketRecord {
                kind: Kind::Kernel,
                flags: 0,
                // Only the order of submissions is known, and readers show no such time.
                host_tick: FIRST_TICK + kernel.call,
                argument: self.launches[kernel.launch as usize],
                context: self.contexts[kernel.thread as usize],
                index: kernel.dispatch,
                outcome: outcome::PENDING,
            };
            let record = self.packets.append(packet, &[]).context("no room")?;
            file.complete(record, self.tick(kernel.start), self.tick(kernel.end));
        }
        Ok(())
    }
}
