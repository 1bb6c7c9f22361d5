//! Made-up traces for tests and benchmarks, written by the real writer.
//!
//! Ticks are nanoseconds on every clock, and the process starts at 0. A start of 0 is an invalid
//! stamp, so let work begin later. Methods panic on ids that were not handed out.
//!
//! ```
//! use hsatap_trace::synthetic::{Synthetic, Work};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("made-up.hsatap");
//! let mut job = Synthetic::create(&path, &[("rank", "3")])?;
//! let gpu = job.gpu();
//! let (queue, scale) = (job.queue(gpu), job.kernel("scale"));
//! job.submit(queue, Work::kernel(scale).at(100).ran(150, 400));
//! job.exit(1_000);
//! assert_eq!(hsatap_trace::Trace::open(&path)?.accounting.timed, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collectives;
pub mod job;
mod work;

pub use collectives::Member;
pub use work::Work;

use crate::format::entry::Entry;
use crate::format::event;
use crate::format::names::{self, property};
use crate::format::record::{self, Kind};
use crate::write::{
    Defined, EventStream, Holder, Live, Origin, PacketStream, RecordRef, TraceFile, Writer,
};
use crate::{Comparison, Context, Fault, NoteKind};
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: u32 = 1024;

struct Queue {
    stream: PacketStream,
    live: Live,
    next_index: u64,
}

/// The names that have been handed out, which the caller may use at any time.
#[derive(Default)]
struct Held(Mutex<Vec<u32>>);

impl Held {
    fn ids(&self) -> std::sync::MutexGuard<'_, Vec<u32>> {
        self.0.lock().expect("no panic")
    }
}

impl Holder for Held {
    fn show(&self, keep: &mut dyn FnMut(u32)) {
        self.ids().iter().copied().for_each(keep);
    }
}

/// A trace being made up. It reads as running until [`Synthetic::exit`] or [`Synthetic::kill`].
pub struct Synthetic {
    file: &'static TraceFile,
    held: &'static Held,
    events: EventStream,
    copies: EventStream,
    calls: EventStream,
    clocks: EventStream,
    /// The ids of their entries.
    gpus: Vec<u32>,
    queues: Vec<Queue>,
    threads: HashMap<u32, Live>,
    latest_ns: u64,
}

impl Synthetic {
    /// Creates a trace that may grow to 16 GiB. `properties` add to or replace the defaults: one
    /// run, one host, full mode, and a pid of 1000 plus the rank.
    pub fn create(path: impl AsRef<Path>, properties: &[(&str, &str)]) -> io::Result<Self> {
        Self::create_with(path, properties, 16 << 30, Origin::default())
    }

    /// Like [`Synthetic::create`], with a size limit and a start.
    pub fn create_with(
        path: impl AsRef<Path>,
        properties: &[(&str, &str)],
        max_bytes: u64,
        origin: Origin,
    ) -> io::Result<Self> {
        Self::written_by(Writer::Mapped, path, properties, max_bytes, origin)
    }

    /// Like [`Synthetic::create_with`], in either way of writing.
    pub fn written_by(
        writer: Writer,
        path: impl AsRef<Path>,
        properties: &[(&str, &str)],
        max_bytes: u64,
        origin: Origin,
    ) -> io::Result<Self> {
        let rank = properties.iter().find(|(key, _)| *key == property::RANK);
        let pid = (1000 + rank.and_then(|(_, rank)| rank.parse().ok()).unwrap_or(0u64)).to_string();
        let defaults = [
            (property::RUN, "synthetic"),
            (property::HOST, "node0"),
            (property::BOOT_ID, "synthetic"),
            (property::PID, &pid),
            (property::COMMAND, "synthetic\0"),
            (property::MODE, "full"),
        ];
        let file = TraceFile::create(
            path.as_ref(),
            (max_bytes, writer),
            origin,
            &[&defaults, properties].concat(),
        )?;
        let held: &Held = Box::leak(Box::default());
        file.add_holder(held);
        Ok(Self {
            file,
            held,
            events: EventStream::new(file),
            copies: EventStream::new(file),
            calls: EventStream::new(file),
            clocks: EventStream::lasting(file),
            gpus: Vec::new(),
            queues: Vec::new(),
            threads: HashMap::new(),
            latest_ns: origin.boot_ns,
        })
    }

    /// The writer, for whatever this builder lacks.
    pub fn file(&self) -> &'static TraceFile {
        self.file
    }

    /// Adds a text and returns its id.
    pub fn text(&self, text: impl AsRef<[u8]>) -> u32 {
        let naming = self.file.naming(0);
        let id = naming.text(text.as_ref()).id();
        self.held.ids().push(id);
        id
    }

    /// Adds any name.
    pub fn define(&self, entry: &impl Entry) -> Defined {
        let naming = self.file.naming(0);
        let defined = naming.define(entry);
        self.held.ids().push(defined.id);
        defined
    }

    /// Runs `pass`, and promises not to use the names that it adds again. They then stay in the
    /// trace only as long as their records do.
    pub fn with_passing_names<T>(&mut self, pass: impl FnOnce(&mut Self) -> T) -> T {
        let held = self.held.ids().len();
        let result = pass(self);
        self.held.ids().truncate(held);
        result
    }

    /// Adds a GPU and returns its number.
    pub fn gpu(&mut self) -> u32 {
        self.gpu_on_bus(self.gpus.len() as u32 + 1)
    }

    /// Adds the GPU on this PCI bus. The others are on the bus after their number.
    pub fn gpu_on_bus(&mut self, bus: u32) -> u32 {
        let number = self.add_gpu(bus, 1_000_000_000);
        self.gpu_clock(number, 0, 0);
        number
    }

    /// Adds a GPU whose stamps are ticks of this frequency, with no clock pair yet.
    pub fn gpu_with_clock(&mut self, ticks_per_second: u64) -> u32 {
        self.add_gpu(self.gpus.len() as u32 + 1, ticks_per_second)
    }

    fn add_gpu(&mut self, bus: u32, ticks_per_second: u64) -> u32 {
        let number = self.gpus.len() as u32;
        let gpu = self.define(&names::Gpu {
            number,
            pci_domain: 0,
            pci_location: bus << 8,
            compute_units: 104,
            architecture: "gfx90a".into(),
            product: "Synthetic GPU".into(),
        });
        gpu.live[names::gpu::TICKS_PER_SECOND].store(ticks_per_second, Relaxed);
        self.gpus.push(gpu.id);
        number
    }

    /// Records one instant on a GPU's clock and the host's.
    pub fn gpu_clock(&mut self, gpu: u32, tick: u64, ns: u64) {
        self.clocks.append(&event::GpuClock {
            host_tick: ns,
            gpu,
            tick,
            ns,
        });
    }

    /// Records the time at a host tick.
    pub fn host_clock(&mut self, host_tick: u64, ns: u64) {
        self.clocks.append(&event::HostClock { host_tick, ns });
    }

    /// Records that the process did not run for a while.
    pub fn stop(&mut self, from_ns: u64, until_ns: u64) {
        self.clocks.append(&event::Stop {
            host_tick: until_ns,
            from_ns,
            until_ns,
        });
    }

    /// Adds a queue and returns its number.
    pub fn queue(&mut self, gpu: u32) -> u32 {
        let number = self.queues.len() as u32 + 1;
        let Defined { id, live, .. } = self.define(&names::Queue {
            gpu_entry: self.gpus.get(gpu as usize).copied().unwrap_or(0),
            number,
            gpu,
            slots: SLOTS,
            created_ns: self.latest_ns,
            ..Default::default()
        });
        let mut stream = PacketStream::new(self.file);
        stream.begin_queue(number, id, SLOTS as usize);
        self.queues.push(Queue {
            stream,
            live,
            next_index: 0,
        });
        number
    }

    /// Adds to one of a queue's [`names::queue`] words.
    pub fn count(&self, queue: u32, word: usize, amount: u64) {
        self.queues[queue as usize - 1].live[word].fetch_add(amount, Relaxed);
    }

    /// Adds a kernel with one launch shape, and returns the launch's id.
    pub fn kernel(&self, symbol: impl AsRef<[u8]>) -> u32 {
        self.launch(self.symbol(symbol), [1024, 1, 1], [256, 1, 1])
    }

    /// Adds a kernel and returns its id, for [`Synthetic::launch`].
    pub fn symbol(&self, symbol: impl AsRef<[u8]>) -> u32 {
        self.symbol_with_code(symbol, 0)
    }

    /// The same, in a module whose code has this hash.
    pub fn symbol_with_code(&self, symbol: impl AsRef<[u8]>, code: u64) -> u32 {
        let symbol = self.text(symbol);
        let kernel = names::Kernel {
            symbol,
            address: 0x1000 + u64::from(symbol) * 64,
            argument_bytes: 16,
            descriptor: [0x41, 1, 0],
            code,
            place: symbol,
            ..Default::default()
        };
        self.define(&kernel).id
    }

    /// Adds a launch shape of a kernel and returns its id.
    pub fn launch(&self, kernel: u32, grid: [u32; 3], workgroup: [u32; 3]) -> u32 {
        let launch = names::Launch {
            kernel,
            dimensions: grid.iter().rposition(|&size| size > 1).unwrap_or(0) as u32 + 1,
            grid,
            workgroup,
            ..Default::default()
        };
        self.define(&launch).id
    }

    /// Adds a thread of the program and returns its id.
    pub fn thread(&mut self, tid: u32, name: &str) -> u32 {
        let thread = self.define(&names::Thread {
            tid: tid.into(),
            is_runtime_worker: false,
            name: name.into(),
        });
        self.threads.insert(thread.id, thread.live);
        thread.id
    }

    /// Blocks a thread on a signal.
    pub fn wait(&self, thread: u32, signal: u64, until: Comparison, since_ns: u64) {
        let live = self.threads[&thread];
        live[names::thread::WAIT_SINCE].store(since_ns, Relaxed);
        live[names::thread::WAIT_CONDITION].store(until.condition as u64, Relaxed);
        live[names::thread::WAIT_VALUE].store(until.value as u64, Relaxed);
        live[names::thread::WAIT_SIGNAL].store(signal, Relaxed);
    }

    /// Records a signal's value since `seen_ns` (not 0), and the thread that created it (or 0).
    pub fn signal(&self, handle: u64, value: i64, seen_ns: u64, creator: u32) -> Live {
        let live = self.define(&names::Signal { handle }).live;
        live[names::signal::VALUE].store(value as u64, Relaxed);
        live[names::signal::CREATOR].store(creator.into(), Relaxed);
        live[names::signal::SEEN_NS].store(seen_ns, Relaxed);
        live
    }

    /// Adds a thread's range inside `parent` (or 0), and returns its id.
    pub fn range(&self, label: impl AsRef<[u8]>, parent: u32) -> u32 {
        let range = names::Range {
            label: self.text(label),
            parent,
            process_wide: false,
        };
        self.define(&range).id
    }

    /// Records one pass through a range; without an end it stays open.
    pub fn range_instance(&mut self, range: u32, thread: u32, begin_ns: u64, end_ns: Option<u64>) {
        self.range_edge(range, thread, begin_ns, None);
        if end_ns.is_some() {
            self.range_edge(range, thread, begin_ns, end_ns);
        }
    }

    /// Records the beginning of a pass through a range, or with `end_ns` its end.
    pub fn range_edge(&mut self, range: u32, thread: u32, begin_ns: u64, end_ns: Option<u64>) {
        self.events.append(&event::RangeEdge {
            range,
            thread,
            begin_tick: begin_ns,
            end_tick: end_ns,
        });
    }

    /// Adds a launch site in these modules, and returns its id.
    pub fn site(&self, return_addresses: &[u64], modules: &[names::Module]) -> u32 {
        let site = names::Site {
            modules: modules.iter().map(|it| self.define(it).id).collect(),
            return_addresses: return_addresses.into(),
        };
        self.define(&site).id
    }

    /// Adds a context and returns its id.
    pub fn context(&self, context: Context) -> u32 {
        let call = names::Call {
            function: context.function,
            frame: context.frame,
            activity: context.activity.map_or(0, |it| it as u32),
            stream: context.stream,
            graph: context.graph,
            address: context.address,
        };
        let entry = names::Context {
            thread: context.thread,
            range: context.range,
            process_range: context.process_range,
            site: context.site,
            call: match call == names::Call::default() {
                true => 0,
                false => self.define(&call).id,
            },
        };
        self.define(&entry).id
    }

    /// Adds a Python stack of functions, files and lines, the outermost first, and returns its id.
    pub fn frames(&self, stack: &[(&str, &str, u32)]) -> u32 {
        stack.iter().fold(0, |caller, &(function, file, line)| {
            let frame = names::Frame {
                caller,
                function: self.text(function),
                file: self.text(file),
                line,
            };
            self.define(&frame).id
        })
    }

    /// Records a HIP call that has returned.
    pub fn host_call(&mut self, context: u32, begin_ns: u64, end_ns: u64) {
        self.call_event(&event::HostCall {
            host_tick: end_ns,
            context,
            begin_tick: begin_ns,
            loaded_code: 0,
        });
    }

    /// Records any event about calls.
    pub fn call_event(&mut self, event: &impl event::Event) {
        self.calls.append(event);
    }

    /// Leaves a thread in a HIP call.
    pub fn enter_call(&self, thread: u32, context: u32, since_ns: u64) {
        let live = self.threads[&thread];
        live[names::thread::CALL_SINCE].store(since_ns, Relaxed);
        live[names::thread::CALL].store(context.into(), Relaxed);
    }

    /// Records a mark.
    pub fn mark(&mut self, label: impl AsRef<[u8]>, thread: u32, ns: u64) {
        let text = self.text(label);
        self.events.append(&event::Mark {
            host_tick: ns,
            text,
            thread,
        });
    }

    /// Records a change of what is recorded.
    pub fn recording(&mut self, ns: u64, gpu_mask: u64, serializing: bool) {
        self.clocks.append(&event::Recording {
            host_tick: ns,
            gpu_mask,
            serializing: serializing.into(),
        });
    }

    /// Adds a note.
    pub fn note(&self, kind: NoteKind, ns: u64, text: &str) {
        let (kind, text) = (kind as u32, text.into());
        self.define(&names::Note { kind, ns, text });
    }

    /// Records a fault.
    pub fn fault(&self, fault: &Fault) {
        self.define(&fault.entry());
    }

    /// Submits a packet. If it is pending, [`TraceFile::complete`] can finish it later.
    #[inline]
    pub fn submit(&mut self, queue: u32, work: Work) -> RecordRef {
        let host_tick = self.submit_time(&work);
        let queue = &mut self.queues[queue as usize - 1];
        let Work {
            kind,
            flags,
            argument,
            context,
            outcome,
            ..
        } = work;
        let packet = record::Packet {
            kind,
            flags,
            host_tick,
            argument,
            context,
            index: queue.next_index,
            outcome,
        };
        match kind {
            Kind::Marker | Kind::Tag => _ = queue.live[names::queue::MARKERS].fetch_add(1, Relaxed),
            _ if kind as u8 > Kind::Tag as u8 => {
                _ = queue.live[names::queue::BARRIERS].fetch_add(1, Relaxed)
            }
            _ => queue.next_index += 1,
        }
        let at = queue.stream.append(packet, work.operands());
        if at.is_none() && kind == Kind::Kernel {
            queue.live[names::queue::NO_ROOM].fetch_add(1, Relaxed);
        }
        self.finish(at.unwrap_or(RecordRef::NONE), &work)
    }

    /// Submits a [`Work::copy`].
    pub fn copy(&mut self, work: Work) -> RecordRef {
        let mut operands = <event::MemoryCopy as event::Event>::Operands::default();
        operands[..work.operands().len()].copy_from_slice(work.operands());
        let copy = event::MemoryCopy {
            host_tick: self.submit_time(&work),
            context: work.context,
            outcome: work.outcome,
            ..event::Event::decode([0; 4], operands)
        };
        let at = self.copies.append(&copy);
        self.finish(at, &work)
    }

    /// Lets time pass: the process is alive at `ns`, and all outcomes up to then are in the file.
    pub fn heartbeat(&self, ns: u64) {
        self.file.swept(ns);
        self.file.heartbeat(ns);
    }

    /// The process exits normally at `ns`, or after its last work if that is later.
    pub fn exit(self, ns: u64) {
        self.file.trim();
        self.file.mark_exited();
        self.kill(ns);
    }

    /// The process is killed at `ns`, or after its last work if that is later.
    pub fn kill(self, ns: u64) {
        self.heartbeat(ns.max(self.latest_ns));
        self.file.flush();
        self.file.abandon();
    }

    #[inline]
    fn submit_time(&mut self, work: &Work) -> u64 {
        let ns = work
            .submit_ns
            .or(work.times.map(|(start, _)| start))
            .unwrap_or(self.latest_ns);
        self.latest_ns = self
            .latest_ns
            .max(ns)
            .max(work.times.map_or(0, |(_, end)| end));
        ns
    }

    #[inline]
    fn finish(&self, at: RecordRef, work: &Work) -> RecordRef {
        if let Some((start, end)) = work.times {
            self.file.complete(at, start, end);
        }
        at
    }
}

/// The most memory that this process has held, for the benchmarks that read made-up traces.
pub fn peak_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("the process's status");
    let mut words = status.split_whitespace().skip_while(|&it| it != "VmHWM:");
    let kib = words.nth(1).and_then(|it| it.parse::<u64>().ok());
    kib.expect("a peak in the status") / 1024
}
