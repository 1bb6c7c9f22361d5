//! Writes a process as a trace whose clocks count the file's own nanoseconds.

use crate::process::{Kernel, Process};
use anyhow::{Context, Result, ensure};
use hsatap_trace::format::event::{GpuClock, HostClock};
use hsatap_trace::format::names::{self, property};
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::format::{CHUNK_BYTES, HEADER_BYTES};
use hsatap_trace::write::{
    self, DiskTrouble, EventStream, Naming, Origin, PacketStream, TraceFile,
};
use std::collections::{BTreeSet, HashMap};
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
    let writing = (room_for(process), write::Writer::Mapped);
    let file = TraceFile::create(path, writing, origin, &properties)?;
    // It lasts to the end, so no name is collected before its records are written.
    let naming = file.naming(0);
    let mut writer = Writer {
        file,
        first,
        launches: define_launches(&naming, process),
        contexts: define_contexts(&naming, process),
        naming,
        packets: PacketStream::new(file),
    };
    writer.define_gpus(process, last);
    for (&(id, gpu), kernels) in &process.queues {
        writer.write_queue(id as u32, gpu, kernels)?;
    }
    drop(writer);
    if let Some(DiskTrouble::CannotGrow(error)) = file.maintain() {
        return Err(error.into());
    }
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
    let entries = process.launches.len() + process.contexts.len() + process.queues.len();
    let bytes = 3 * kernels * record::WORDS * 8 + 4 * (texts + 256 * entries);
    (HEADER_BYTES + (bytes / CHUNK_BYTES + 1024) * CHUNK_BYTES) as u64
}

fn narrow(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

fn define_launches(naming: &Naming, process: &Process) -> Vec<u32> {
    let texts = Vec::from_iter(process.names.iter().map(|name| naming.text(name).id()));
    let kernels = process.symbols.iter().map(|symbol| {
        let kernel = names::Kernel {
            symbol: texts[symbol.name],
            gpu: narrow(symbol.gpu),
            has_registers: true,
            registers: symbol.registers.map(narrow),
            ..Default::default()
        };
        naming.define(&kernel).id
    });
    let kernels = Vec::from_iter(kernels);
    let launches = process.launches.iter().map(|launch| {
        let [x, y, z, width, height, depth, private_bytes, group_bytes] = launch.sizes.map(narrow);
        let launch = names::Launch {
            kernel: kernels[launch.symbol],
            dimensions: [x, y, z].iter().rposition(|&size| size > 1).unwrap_or(0) as u32 + 1,
            grid: [x, y, z],
            workgroup: [width, height, depth],
            private_bytes,
            group_bytes,
        };
        naming.define(&launch).id
    });
    launches.collect()
}

fn define_contexts(naming: &Naming, process: &Process) -> Vec<u32> {
    let thread = |tid| names::Thread {
        tid,
        ..Default::default()
    };
    let call = |stream| names::Call {
        stream: Some(stream),
        ..Default::default()
    };
    let (mut threads, knows_streams) = (HashMap::new(), process.knows_streams());
    let contexts = process.contexts.iter().map(|it| {
        let stream = it.stream.filter(|_| knows_streams);
        let context = names::Context {
            thread: it.tid.map_or(0, |tid| {
                let define = || naming.define(&thread(tid)).id;
                *threads.entry(tid).or_insert_with(define)
            }),
            call: stream.map_or(0, |stream| naming.define(&call(stream)).id),
            ..Default::default()
        };
        match context == names::Context::default() {
            true => 0,
            false => naming.define(&context).id,
        }
    });
    contexts.collect()
}

struct Writer {
    file: &'static TraceFile,
    naming: Naming<'static>,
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
        let gpus = BTreeSet::from_iter(process.queues.keys().map(|&(_, gpu)| narrow(gpu)));
        for &number in &gpus {
            let gpu = self.naming.define(&names::Gpu {
                number,
                ..Default::default()
            });
            let rate = &gpu.live[names::gpu::TICKS_PER_SECOND];
            rate.store(TICKS_PER_SECOND, std::sync::atomic::Ordering::Relaxed);
        }
        for ns in [self.first, last.max(self.first + 1)] {
            let (host_tick, tick) = (self.tick(ns), self.tick(ns));
            clocks.append(&HostClock { host_tick, ns });
            for &gpu in &gpus {
                clocks.append(&GpuClock {
                    host_tick,
                    gpu,
                    tick,
                    ns,
                });
            }
        }
    }

    fn write_queue(&mut self, number: u32, gpu: u64, kernels: &[Kernel]) -> Result<()> {
        let file = self.file;
        let queue = self.naming.define(&names::Queue {
            number,
            gpu: narrow(gpu),
            created_ns: self.first,
            ..Default::default()
        });
        ensure!(queue.id != 0, "no room for queue {number}");
        self.packets.begin_queue(number, queue.id, 0);
        for kernel in kernels {
            let packet = record::Packet {
                kind: Kind::Kernel,
                flags: 0,
                // Only the order of submissions is known, and readers show no such time.
                host_tick: FIRST_TICK + kernel.call,
                argument: self.launches[kernel.launch as usize],
                context: self.contexts[kernel.context as usize],
                index: kernel.dispatch,
                outcome: outcome::PENDING,
            };
            let record = self.packets.append(packet, &[]).context("no room")?;
            file.complete(record, self.tick(kernel.start), self.tick(kernel.end));
        }
        Ok(())
    }
}
