//! Writes a process as a trace whose clocks count the file's own nanoseconds.

use crate::collectives;
use crate::link::Linked;
use crate::process::{About, Kernel};
use anyhow::{Context, Result, ensure};
use hsatap_trace::format::event::{self, GpuClock, HostClock};
use hsatap_trace::format::names::{self, property};
use hsatap_trace::format::operation::{Operation, Tie};
use hsatap_trace::format::record::{self, Kind, outcome};
use hsatap_trace::format::{CHUNK_BYTES, HEADER_BYTES};
use hsatap_trace::write::{
    self, DiskTrouble, EventStream, Naming, Origin, PacketStream, TraceFile,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

const TICKS_PER_SECOND: u64 = 1_000_000_000;
/// The tick of the first time. The lowest ticks are outcome codes, so ticks are not plain times.
const FIRST_TICK: u64 = outcome::FIRST_TIME;

pub fn trace(mut process: Linked, run: &[u8], path: &Path) -> Result<()> {
    let (first, last) = process.span;
    let origin = Origin {
        host_tick: FIRST_TICK,
        boot_ns: first,
        unix_ns: (process.about.epoch_ns).map_or(0, |epoch| epoch.wrapping_add(first)),
    };
    let source = process.source.file_name().unwrap_or_default();
    let mut properties = vec![
        (property::IMPORTED, source.as_encoded_bytes()),
        (property::RUN, run),
    ];
    let known = properties_of(&process.about);
    properties.extend(known.iter().map(|(key, value)| (*key, value.as_bytes())));
    let writing = (room_for(&process), write::Writer::Mapped);
    let file = TraceFile::create(path, writing, origin, &properties)?;
    let mut writer = Writer::new(file, &process);
    writer.write_clocks(&process);
    writer.write_ranges(&process);
    writer.write_calls(&process);
    writer.write_operations(&process);
    writer.write_copies(&process);
    let mut packets = PacketStream::new(file);
    for ((id, gpu), kernels) in std::mem::take(&mut process.queues) {
        writer.write_queue(&mut packets, id as u32, gpu, kernels)?;
    }
    drop((writer, packets));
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

fn properties_of(about: &About) -> Vec<(&'static str, String)> {
    let number = |it: Option<u64>| it.map(|it| it.to_string());
    let command = String::from_iter(about.command.iter().map(|it| format!("{it}\0")));
    let host = about.host.as_deref().unwrap_or_default();
    // Files that count from different instants are not on one clock.
    let clock = about.epoch_ns.map(|epoch| format!("{host}@{epoch}"));
    let all = [
        (property::HOST, about.host.clone()),
        (property::BOOT_ID, clock),
        (property::PID, number(about.pid)),
        (property::RANK, number(about.rank)),
        (property::WORLD_SIZE, number(about.world_size)),
        (property::COMMAND, Some(command).filter(|it| !it.is_empty())),
    ];
    let known = all.into_iter().filter_map(|(key, it)| Some((key, it?)));
    known.collect()
}

/// More than the trace can need, so that nothing is overwritten. Only what is used takes disk.
fn room_for(it: &Linked) -> u64 {
    let kernels: usize = it.queues.values().map(Vec::len).sum();
    let parts: usize = it.graph_launches.values().map(|it| it.queues.len()).sum();
    let events = it.ranges.edges.len() + it.ranges.marks.len() + it.host_calls.len();
    let records = kernels + parts + events + it.copies.len() + it.operations.len();
    let texts: usize = it.texts.iter().map(Vec::len).sum();
    let entries = it.launches.len() + it.contexts.len() + it.queues.len() + it.ranges.all.len();
    let bytes = 3 * records * record::WORDS * 8 + 4 * (texts + 256 * (entries + it.texts.len()));
    (HEADER_BYTES + (bytes / CHUNK_BYTES + 1024) * CHUNK_BYTES) as u64
}

fn narrow(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

/// The trace's id for a place in one of the process's sets.
fn id(ids: &[u32], place: Option<u32>) -> u32 {
    place.map_or(0, |place| ids[place as usize])
}

struct Writer {
    file: &'static TraceFile,
    /// It lasts to the end, so no name is collected before its records are written.
    naming: Naming<'static>,
    first: u64,
    texts: Vec<u32>,
    launches: Vec<u32>,
    ranges: Vec<u32>,
    contexts: Vec<u32>,
    threads: FxHashMap<u64, u32>,
}

impl Writer {
    fn new(file: &'static TraceFile, process: &Linked) -> Self {
        let naming = file.naming(0);
        let mut writer = Self {
            file,
            first: process.span.0,
            texts: process
                .texts
                .iter()
                .map(|it| naming.text(it).id())
                .collect(),
            naming,
            launches: Vec::new(),
            ranges: Vec::new(),
            contexts: Vec::new(),
            threads: FxHashMap::default(),
        };
        writer.define_launches(process);
        for it in &process.ranges.all {
            let range = writer.naming.define(&names::Range {
                label: writer.texts[it.label as usize],
                parent: id(&writer.ranges, it.parent),
                process_wide: it.is_process_wide,
            });
            writer.ranges.push(range.id);
        }
        writer.define_contexts(process);
        writer
    }

    fn tick(&self, ns: u64) -> u64 {
        ns - self.first + FIRST_TICK
    }

    fn thread(&mut self, tid: Option<u64>) -> u32 {
        let Some(tid) = tid else { return 0 };
        *self.threads.entry(tid).or_insert_with(|| {
            let thread = names::Thread {
                tid,
                ..Default::default()
            };
            self.naming.define(&thread).id
        })
    }

    fn define_launches(&mut self, process: &Linked) {
        let kernels = process.symbols.iter().map(|symbol| {
            let kernel = names::Kernel {
                symbol: self.texts[symbol.name as usize],
                gpu: symbol.gpu,
                has_registers: symbol.registers.is_some(),
                registers: symbol.registers.unwrap_or_default().map(narrow),
                ..Default::default()
            };
            self.naming.define(&kernel).id
        });
        let kernels = Vec::from_iter(kernels);
        for it in &process.launches {
            let grid = it.sizes.grid.map(narrow);
            let launch = names::Launch {
                kernel: kernels[it.symbol as usize],
                dimensions: grid.iter().rposition(|&size| size > 1).unwrap_or(0) as u32 + 1,
                grid,
                workgroup: it.sizes.workgroup.map(narrow),
                private_bytes: narrow(it.sizes.private_bytes),
                group_bytes: narrow(it.sizes.group_bytes),
            };
            self.launches.push(self.naming.define(&launch).id);
        }
    }

    fn define_contexts(&mut self, process: &Linked) {
        for it in &process.contexts {
            let call = names::Call {
                function: id(&self.texts, it.function),
                activity: it.activity.map_or(0, |it| it as u32),
                stream: it.stream,
                graph: it.graph,
                ..Default::default()
            };
            let context = names::Context {
                thread: self.thread(it.tid),
                range: id(&self.ranges, it.range),
                process_range: id(&self.ranges, it.process_range),
                site: 0,
                call: match call == names::Call::default() {
                    true => 0,
                    false => self.naming.define(&call).id,
                },
            };
            self.contexts
                .push(match context == names::Context::default() {
                    true => 0,
                    false => self.naming.define(&context).id,
                });
        }
    }

    fn write_clocks(&self, process: &Linked) {
        let mut clocks = EventStream::lasting(self.file);
        let mut gpus = BTreeSet::from_iter(process.queues.keys().map(|&(_, gpu)| gpu));
        gpus.extend(process.copies.iter().flat_map(|it| it.ends).flatten());
        for &number in &gpus {
            let gpu = self.naming.define(&names::Gpu {
                number,
                ..Default::default()
            });
            gpu.live[names::gpu::TICKS_PER_SECOND].store(TICKS_PER_SECOND, Relaxed);
        }
        for ns in [self.first, process.span.1.max(self.first + 1)] {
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

    fn write_ranges(&mut self, process: &Linked) {
        let mut events = EventStream::new(self.file);
        for edge in &process.ranges.edges {
            let it = process.ranges.instances[edge.instance as usize];
            events.append(&event::RangeEdge {
                range: self.ranges[it.range as usize],
                thread: self.thread(it.tid),
                begin_tick: self.tick(it.begin),
                end_tick: edge.is_end.then(|| self.tick(it.end)),
            });
        }
        for mark in &process.ranges.marks {
            events.append(&event::Mark {
                host_tick: self.tick(mark.times.0),
                text: self.texts[mark.label as usize],
                thread: self.thread(mark.tid),
            });
        }
    }

    fn write_calls(&self, process: &Linked) {
        let mut events = EventStream::new(self.file);
        for &((begin, end), context) in &process.host_calls {
            events.append(&event::HostCall {
                host_tick: self.tick(end),
                context: self.contexts[context as usize],
                begin_tick: self.tick(begin),
                loaded_code: 0,
            });
        }
        for launch in process.graph_launches.values() {
            for (place, &queue) in launch.queues.iter().enumerate() {
                events.append(&event::CallPart {
                    host_tick: self.tick(launch.ns),
                    context: self.contexts[launch.context as usize],
                    queue,
                    continues: place > 0,
                    amount: launch.number,
                    ..Default::default()
                });
            }
        }
    }

    fn write_operations(&mut self, process: &Linked) {
        let (mut events, mut members) = (EventStream::new(self.file), FxHashMap::default());
        for it in &process.operations {
            let (entry, sequence) = members.entry(it.collective.group).or_insert_with(|| {
                let group = &process.groups[it.collective.group as usize];
                let communicator = names::Communicator {
                    hash: FxBuildHasher.hash_one(collectives::identity(group)),
                    rank: collectives::rank_in(group, &process.about).unwrap_or(0),
                    size: narrow(group.size),
                    pci_address: Vec::new(),
                    name: group.description.clone().into(),
                };
                (self.naming.define(&communicator), 0)
            });
            *sequence += 1;
            entry.live[names::communicator::SUBMITTED].store(*sequence, Relaxed);
            events.append(&Operation {
                host_tick: self.tick(it.launch_ns),
                communicator: entry.id,
                thread: self.thread(process.contexts[it.context as usize].tid),
                tie: Tie::Last,
                function: it.collective.function,
                element: it.collective.element,
                sequence: *sequence,
                peer: 0,
                count: it.collective.count,
            });
        }
    }

    fn write_copies(&self, process: &Linked) {
        let mut events = EventStream::new(self.file);
        for it in &process.copies {
            let record = events.append(&event::MemoryCopy {
                host_tick: self.tick(it.call),
                context: self.contexts[it.context as usize],
                bytes: it.bytes,
                source: it.ends[0],
                destination: it.ends[1],
                ..Default::default()
            });
            self.file.complete(record, it.times.0, it.times.1);
        }
    }

    fn write_queue(
        &self,
        packets: &mut PacketStream,
        number: u32,
        gpu: u32,
        kernels: Vec<Kernel>,
    ) -> Result<()> {
        let queue = self.naming.define(&names::Queue {
            number,
            gpu,
            created_ns: self.first,
            ..Default::default()
        });
        ensure!(queue.id != 0, "no room for queue {number}");
        packets.begin_queue(number, queue.id, 0);
        for kernel in kernels {
            let packet = record::Packet {
                kind: Kind::Kernel,
                flags: 0,
                host_tick: self.tick(kernel.call),
                argument: self.launches[kernel.launch as usize],
                context: self.contexts[kernel.context as usize],
                index: kernel.dispatch,
                outcome: outcome::PENDING,
            };
            let record = packets.append(packet, &[]).context("no room")?;
            (self.file).complete(record, self.tick(kernel.start), self.tick(kernel.end));
        }
        Ok(())
    }
}
