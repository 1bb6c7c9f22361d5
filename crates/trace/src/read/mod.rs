//! Reading a trace, live or dead, whole or damaged.
//!
//! Opening checks every chunk once, and keeps an index and the names of queues and kernels. Records
//! are read again, a chunk at a time, by each iterator, and other names when they are asked for.
//! Of a live file the records are those that it held when it was opened or last refreshed.

mod arguments;
mod bookmark;
mod calls;
mod clock;
mod collectives;
mod empty;
mod entries;
mod error;
mod events;
mod format1;
mod host;
mod index;
mod inferred;
mod kernels;
mod listed;
mod names;
mod open;
mod packets;
mod process;
mod progress;
mod renumber;
mod requests;
mod source;
mod span;
mod submissions;
mod summary;
mod survey;
mod timing;

pub use bookmark::Bookmarks;
pub use collectives::{Collective, Collectives};
pub use error::{Cause, Error};
pub use packets::Packets;
pub use process::Identity;

use crate::format::header;
use crate::format::names::property;
use crate::model::*;
use crate::text::count;
use crate::write::TraceFile;
use clock::{Clock, HostClock};
use source::Source;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use survey::Extent;

/// One process's trace.
pub struct Trace {
    pub path: PathBuf,
    pub process: Process,
    /// In the order of their numbers. Every queue's GPU is here.
    pub gpus: Vec<Gpu>,
    /// By their numbers.
    pub queues: Table<Queue>,
    /// Those of the kernels on record.
    pub kernels: Table<Kernel>,
    pub launches: Table<Launch>,
    /// The ids of the blocked threads, rising, each with what it waits for.
    pub waits: Vec<(u32, ThreadWait)>,
    /// The ids of the threads that are in a HIP call, rising, each with that call.
    pub open_calls: Vec<(u32, HostCall)>,
    /// Oldest first. Handles get reused, so the last entry with a handle is the one that counts.
    pub signals: Vec<Signal>,
    pub communicators: Vec<Communicator>,
    pub faults: Vec<Fault>,
    pub notes: Vec<Note>,
    /// In order of time.
    pub recording_changes: Vec<RecordingChange>,
    /// The times in which the process did not run.
    pub stops: Vec<std::ops::Range<u64>>,
    /// What is not intact; empty for a sound file.
    pub damage: Vec<Damage>,
    pub accounting: Accounting,
    /// From this time on nothing has been overwritten; 0 unless the trace has wrapped.
    pub complete_from_ns: u64,
    names: names::Names,
    latest: host::Latest,
    thread_ids: Vec<u32>,

    submissions: OnceLock<submissions::Submissions>,
    inferred: inferred::Inferred,
    source: Source,
    survey: survey::Survey,
    index: index::Index,
    host_clock: HostClock,
    gpu_clocks: BTreeMap<u32, Clock>,
    /// The numbers of GPUs that are shown in place of the process's own.
    gpu_numbers: BTreeMap<u32, u32>,
    /// Stands in for the clock of a GPU that has none yet.
    unfitted_clock: Clock,
}

impl Trace {
    /// What stands for a kernel whose name the file lacks.
    pub const UNKNOWN_KERNEL: &str = "(unknown kernel)";

    /// Opens one trace file. See [`crate::Run::open`] for folders.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), Source::open(path.as_ref()), Extent::Whole)
    }

    /// Reads a trace that is already in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        let source = Source::from_bytes(bytes);
        Self::read(Path::new("the input"), source, Extent::Whole)
    }

    /// Reads only the latest and the unfinished work of a trace that this process is writing, in
    /// memory that does not grow with the trace. The rest counts as overwritten.
    pub fn recent_of(file: &TraceFile) -> Result<Self, Error> {
        let source = match file.buffer() {
            Some(words) => Source::from_buffer(words),
            None => Source::open(file.path()),
        };
        Self::read(file.path(), source, Extent::Recent)
    }

    fn read(path: &Path, source: Result<Source, Cause>, extent: Extent) -> Result<Self, Error> {
        let trace = source.and_then(|source| Ok(Self::new(path, source, extent)?));
        trace.map_err(|cause| Error::new(path, cause))
    }

    /// Catches up with a live file. Of its records only those are read that are new or were
    /// unfinished. After an error the trace is of no further use.
    pub fn refresh(&mut self) -> Result<(), Error> {
        // What is read anew has the process's own numbers.
        self.renumber_gpus(BTreeMap::new());
        let looked = self.source.look_again();
        let caught_up = looked.and_then(|()| Ok(self.catch_up()?));
        caught_up.map(drop).map_err(|it| Error::new(&self.path, it))
    }

    /// The queues, and for each GPU one that sums up its forgotten queues.
    pub fn all_queues(&self) -> impl Iterator<Item = &Queue> {
        let former = self.gpus.iter().map(|gpu| &gpu.former_queues);
        self.queues.values().iter().chain(former)
    }

    /// Sentences on the names and events that are lost. Ask after reading all that is needed.
    pub fn losses(&self) -> Vec<String> {
        const FIX: &str = "raise HSATAP_MAX_SIZE, or free some disk space";
        let (names, events) = (self.process.names_lost, self.process.events_lost);
        let is_explained = names > 0 || !self.damage.is_empty();
        let missed = self.names.missed.load(Relaxed) > 0 && !is_explained;
        let losses = [
            (names > 0).then(|| {
                let names = count(names, "name");
                format!("The trace had no room for {names}, so some kernels, ranges or threads are unknown; {FIX}.")
            }),
            (events > 0).then(|| {
                let events = count(events, "record");
                format!("The trace had no room for {events} of copies, calls, ranges or marks; {FIX}.")
            }),
            missed.then(|| match self.process.state {
                ProcessState::Running => "The job overwrote some names while they were being read, so they are unknown here.".into(),
                _ => "Some names did not reach the file, so some kernels, ranges or threads are unknown.".into(),
            }),
            (self.source.header[header::UNWRITTEN] == 1).then(|| {
                "The disk did not take all of the trace, so its latest work and counts are missing; free some space.".into()
            }),
            self.may_lack_its_end().then(|| {
                "The trace was buffered, so it may lack the last moments before the process was cut short.".into()
            }),
        ];
        losses.into_iter().flatten().collect()
    }

    fn may_lack_its_end(&self) -> bool {
        let writer = self.process.properties.get(property::WRITER);
        self.process.state == ProcessState::CutShort && writer.is_some_and(|it| &**it == "buffered")
    }

    /// The time between two instants, less that in which the process was stopped.
    pub fn running_ns(&self, from_ns: u64, until_ns: u64) -> u64 {
        let stopped = self.stops.iter();
        let stopped = stopped.map(|it| it.end.min(until_ns).saturating_sub(it.start.max(from_ns)));
        stopped.fold(until_ns.saturating_sub(from_ns), u64::saturating_sub)
    }

    /// The packets of the queue with this id, in the order of submission.
    pub fn packets(&self, queue: u32) -> Packets<'_> {
        let clock = self
            .queues
            .get(queue)
            .and_then(|queue| self.gpu_clocks.get(&queue.gpu));
        let clock = clock.unwrap_or(&self.unfitted_clock);
        Packets::new(
            &self.source,
            self.index.queues.get(&queue),
            &self.host_clock,
            clock,
            self.range_inference(),
        )
    }

    /// The packets of a queue that are not known to have finished. Reads only their chunks.
    pub fn tail(&self, queue: u32) -> impl Iterator<Item = Packet> {
        self.packets(queue)
            .open_chunks()
            .filter(|packet| !packet.state.is_finished())
    }

    /// How often an iterator has had to skip records, because a running job overwrote them after
    /// the trace was opened or because the file could no longer be read.
    pub fn chunks_missed(&self) -> u64 {
        self.source.missed.load(Relaxed)
    }

    /// Whether a stretch of its kernels is missing, so that those on record cannot be numbered.
    /// Kernels that were left out by name or by GPU leave no such hole.
    pub fn has_holes(&self) -> bool {
        let mut masks = self.recording_changes.iter().map(|change| change.gpu_mask);
        let first = masks.next();
        let was_switched = masks.any(|mask| Some(mask) != first);
        self.accounting.overwritten > 0
            || (was_switched && self.accounting.filtered > 0)
            || self.chunks_missed() > 0
    }

    /// The last time at which the process is known to have lived.
    pub fn end_ns(&self) -> u64 {
        self.process
            .heartbeat_ns
            .max(self.process.swept_ns)
            .max(self.process.start_ns)
    }

    /// The GPU with this number.
    pub fn gpu(&self, number: u32) -> Option<&Gpu> {
        self.gpus.get(
            self.gpus
                .binary_search_by_key(&number, |gpu| gpu.number)
                .ok()?,
        )
    }

    /// The number of the GPU with this PCI address.
    pub fn gpu_at(&self, address: &str) -> Option<u32> {
        let mut gpus = self.gpus.iter().filter(|_| !address.is_empty());
        Some(
            gpus.find(|it| it.pci_address.eq_ignore_ascii_case(address))?
                .number,
        )
    }

    /// The kernel of a launch.
    #[inline]
    pub fn kernel_of(&self, launch: u32) -> Option<&Kernel> {
        self.kernels.get(self.launches.get(launch)?.kernel)
    }

    /// The demangled name of a launch's kernel, or [`Trace::UNKNOWN_KERNEL`].
    pub fn kernel_name(&self, launch: u32) -> &str {
        self.kernel_of(launch)
            .map_or(Self::UNKNOWN_KERNEL, |kernel| &kernel.name)
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace")
            .field("path", &self.path)
            .field("accounting", &self.accounting)
            .field("damage", &self.damage)
            .finish_non_exhaustive()
    }
}
