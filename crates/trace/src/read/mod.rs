//! Reading a trace, live or dead, whole or damaged.
//!
//! Opening checks every chunk once and keeps the names and an index. Records are read again, a
//! chunk at a time, by each iterator. Of a live file they are those that it held when opened.

mod clock;
mod empty;
mod entries;
mod error;
mod events;
mod index;
mod open;
mod packets;
mod process;
mod progress;
mod source;
mod tables;

pub use error::{Cause, Error};
pub use packets::Packets;
pub use process::Identity;

use crate::model::*;
use clock::{Clock, HostClock};
use source::Source;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// One process's trace.
pub struct Trace {
    pub path: PathBuf,
    pub process: Process,
    /// In the order of their numbers. Every queue's GPU is here.
    pub gpus: Vec<Gpu>,
    pub queues: Table<Queue>,
    pub kernels: Table<Kernel>,
    pub launches: Table<Launch>,
    pub contexts: Table<Context>,
    pub threads: Table<Thread>,
    pub ranges: Table<Range>,
    pub sites: Table<Site>,
    pub modules: Vec<Module>,
    /// Oldest first. Handles get reused, so the last entry with a handle is the one that counts.
    pub signals: Vec<Signal>,
    pub faults: Vec<Fault>,
    pub notes: Vec<Note>,
    /// In order of time.
    pub recording_changes: Vec<RecordingChange>,
    /// What is not intact; empty for a sound file.
    pub damage: Vec<Damage>,
    pub accounting: Accounting,
    texts: Table<Arc<[u8]>>,
    source: Source,
    index: index::Index,
    host_clock: HostClock,
    gpu_clocks: BTreeMap<u32, Clock>,
    /// Stands in for the clock of a GPU that has none yet.
    unfitted_clock: Clock,
}

impl Trace {
    /// What stands for a kernel whose name the file lacks.
    pub const UNKNOWN_KERNEL: &str = "(unknown kernel)";

    /// Opens one trace file. See [`crate::Run::open`] for folders.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), Source::open(path.as_ref()))
    }

    /// Reads a trace that is already in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::read(Path::new("the input"), Source::from_bytes(bytes))
    }

    fn read(path: &Path, source: Result<Source, Cause>) -> Result<Self, Error> {
        let trace = source.and_then(|source| Ok(open::open(path, source)?));
        trace.map_err(|cause| Error::new(path, cause))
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

    /// The id of a context's innermost range: its thread's, or else the process's.
    pub fn range_of(&self, context: u32) -> Option<u32> {
        let context = self.contexts.get(context)?;
        [context.range, context.process_range]
            .into_iter()
            .find(|&id| self.ranges.get(id).is_some())
    }

    /// The label of a context's innermost range.
    pub fn range_label(&self, context: u32) -> Option<&str> {
        Some(&self.ranges.get(self.range_of(context)?)?.label)
    }

    /// A range and those around it, innermost first.
    pub fn enclosing_ranges(&self, range: u32) -> impl Iterator<Item = (u32, &Range)> {
        let with_id = |id| Some((id, self.ranges.get(id)?));
        std::iter::successors(with_id(range), move |(_, range)| with_id(range.parent))
    }

    /// The text with this id, such as a mark's or a tag's; empty if there is none.
    pub fn text(&self, id: u32) -> Cow<'_, str> {
        self.texts
            .get(id)
            .map(|bytes| String::from_utf8_lossy(bytes))
            .unwrap_or_default()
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
