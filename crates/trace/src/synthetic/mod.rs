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

mod work;

pub use work::Work;

use crate::format::names::{self, Kind as Name, property};
use crate::format::record::{self, Kind};
use crate::write::{
    EventStream, Live, Origin, PacketRecord, PacketStream, Priority, RecordRef, TraceFile,
};
use crate::{Comparison, Context, Fault, NoteKind};
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: u64 = 1024;

struct Queue {
    stream: PacketStream,
    live: Live,
    next_index: u64,
}

/// A trace being made up. It reads as running until [`Synthetic::exit`] or [`Synthetic::kill`].
pub struct Synthetic {
    file: &'static TraceFile,
    events: EventStream,
    clocks: EventStream,
    gpus: u32,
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
            max_bytes,
            origin,
            &[&defaults, properties].concat(),
        )?;
        Ok(Self {
            file,
            events: EventStream::new(file),
            clocks: EventStream::lasting(file),
            gpus: 0,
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
        self.file.define_text(text.as_ref(), Priority::Normal)
    }

    /// Adds a GPU and returns its number.
    pub fn gpu(&mut self) -> u32 {
        let number = self.gpu_with_clock(1_000_000_000);
        self.gpu_clock(number, 0, 0);
        number
    }

    /// Adds a GPU whose stamps are ticks of this frequency, with no clock pair yet.
    pub fn gpu_with_clock(&mut self, ticks_per_second: u64) -> u32 {
        let number = self.gpus;
        let fixed = [
            number,
            self.text("gfx90a"),
            self.text("Synthetic GPU"),
            0,
            (number + 1) << 8,
            104,
        ];
        self.file
            .define_live(Name::Gpu, &fixed.map(u64::from), 1, Priority::Normal)
            .1[0]
            .store(ticks_per_second, Relaxed);
        self.gpus += 1;
        number
    }

    /// Records one instant on a GPU's clock and the host's.
    pub fn gpu_clock(&mut self, gpu: u32, tick: u64, ns: u64) {
        self.clocks
            .append(Kind::GpuClock, ns, [gpu.into(), tick, ns], &[]);
    }

    /// Records the time at a host tick.
    pub fn host_clock(&mut self, tick: u64, ns: u64) {
        self.clocks.append(Kind::HostClock, tick, [0, 0, ns], &[]);
    }

    /// Adds a queue and returns its id.
    pub fn queue(&mut self, gpu: u32) -> u32 {
        let fixed = [gpu.into(), SLOTS, 0, 0, self.latest_ns];
        let (id, live) = self.file.define_live(
            Name::Queue,
            &fixed,
            names::queue::LIVE_WORDS,
            Priority::Normal,
        );
        let mut stream = PacketStream::new(self.file);
        stream.begin_queue(id, SLOTS as usize);
        self.queues.push(Queue {
            stream,
            live,
            next_index: 0,
        });
        id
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
        let text = self.text(symbol);
        self.define(
            Name::Kernel,
            [text, 0x1000 + text * 64, 0, 0, 0, 16, 0x41, 1, 0],
        )
    }

    /// Adds a launch shape of a kernel and returns its id.
    pub fn launch(&self, kernel: u32, grid: [u32; 3], workgroup: [u32; 3]) -> u32 {
        let ([gx, gy, gz], [wx, wy, wz]) = (grid, workgroup);
        let dimensions = grid.iter().rposition(|&size| size > 1).unwrap_or(0) as u32 + 1;
        self.define(
            Name::Launch,
            [kernel, dimensions, gx, gy, gz, wx, wy, wz, 0, 0],
        )
    }

    /// Adds a thread of the program and returns its id.
    pub fn thread(&mut self, tid: u32, name: &str) -> u32 {
        let fixed = [tid, self.text(name), 0].map(u64::from);
        let (id, live) = self.file.define_live(
            Name::Thread,
            &fixed,
            names::thread::LIVE_WORDS,
            Priority::Normal,
        );
        self.threads.insert(id, live);
        id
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
        let (_, live) = self.file.define_live(
            Name::Signal,
            &[handle],
            names::signal::LIVE_WORDS,
            Priority::Normal,
        );
        live[names::signal::VALUE].store(value as u64, Relaxed);
        live[names::signal::CREATOR].store(creator.into(), Relaxed);
        live[names::signal::SEEN_NS].store(seen_ns, Relaxed);
        live
    }

    /// Adds a thread's range inside `parent` (or 0), and returns its id.
    pub fn range(&self, label: impl AsRef<[u8]>, parent: u32) -> u32 {
        self.define(Name::Range, [self.text(label), parent, 0])
    }

    /// Records one pass through a range; without an end it stays open.
    pub fn range_instance(&mut self, range: u32, thread: u32, begin_ns: u64, end_ns: Option<u64>) {
        let words = [range.into(), thread.into(), begin_ns];
        self.events.append(Kind::RangeBegin, begin_ns, words, &[]);
        if let Some(end_ns) = end_ns {
            self.events.append(Kind::RangeEnd, end_ns, words, &[]);
        }
    }

    /// Adds a launch site and returns its id.
    pub fn site(&self, return_addresses: &[u64]) -> u32 {
        self.file
            .define(Name::Site, return_addresses, Priority::Normal)
    }

    /// Adds a context and returns its id.
    pub fn context(&self, context: Context) -> u32 {
        let Context {
            thread,
            range,
            process_range,
            site,
        } = context;
        self.define(Name::Context, [thread, range, process_range, site])
    }

    /// Records a mark.
    pub fn mark(&mut self, label: impl AsRef<[u8]>, thread: u32, ns: u64) {
        let words = [self.text(label), thread, 0].map(u64::from);
        self.events.append(Kind::Mark, ns, words, &[]);
    }

    /// Records a change of what is recorded.
    pub fn recording(&mut self, ns: u64, gpu_mask: u64, serializing: bool) {
        self.clocks
            .append(Kind::Recording, ns, [gpu_mask, serializing.into(), 0], &[]);
    }

    /// Adds a note.
    pub fn note(&self, kind: NoteKind, ns: u64, text: &str) {
        self.file.define(
            Name::Note,
            &[kind as u64, ns, self.text(text).into()],
            Priority::Vital,
        );
    }

    /// Records a fault.
    pub fn fault(&self, fault: &Fault) {
        let nearest = fault.nearest.map_or([0; 3], |near| {
            [near.address, near.bytes, near.freed_ns.unwrap_or(0)]
        });
        let gpu = fault.gpu.map_or(0, |gpu| u64::from(gpu) + 1);
        let description = self.text(&*fault.description).into();
        let fixed = [
            fault.kind as u64,
            fault.ns,
            gpu,
            fault.queue.into(),
            fault.address,
            fault.reason,
            description,
        ];
        self.file.define(
            Name::Fault,
            &[&fixed[..], &nearest].concat(),
            Priority::Vital,
        );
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
        let packet = PacketRecord {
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
        let (ns, subject) = (self.submit_time(&work), record::subject(0, work.context, 0));
        let at = self
            .events
            .append(Kind::Copy, ns, [subject, work.outcome, 0], work.operands());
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
        self.file.abandon();
    }

    fn define<const N: usize>(&self, kind: Name, fixed: [u32; N]) -> u32 {
        self.file
            .define(kind, &fixed.map(u64::from), Priority::Normal)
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
