//! One process's trace file: its creation, its header and the completion of records.

use super::behind::Copier;
use super::chunks::{Backing, Chunks};
use super::collection::{Collection, Holder};
use super::disk::{Disk, DiskTrouble, Presence};
use super::heap::Heap;
use super::memory::Memory;
use super::naming::Naming;
use super::passes::Passes;
use super::slots::Record;
use crate::format::names::Property;
use crate::format::record::{self, outcome};
use crate::format::{VERSION, header, offset};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io};

/// How long the start of a buffered trace waits to learn that its first writes have failed.
const START_PATIENCE: Duration = Duration::from_millis(250);
/// How long a flush waits for any one write.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);
/// How long one round of maintenance may collect names.
const COLLECTING: Duration = Duration::from_millis(2);

/// How a trace reaches its file.
#[derive(Clone, Copy)]
pub enum Writer {
    /// The file is mapped, so all that is recorded is in it at once.
    Mapped,
    /// A thread, which this function starts, copies it from memory.
    Buffered(fn(Box<dyn FnOnce() + Send>) -> io::Result<()>),
}

/// One instant on the three clocks that a trace relates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub host_tick: u64,
    pub boot_ns: u64,
    pub unix_ns: u64,
}

/// A record's number in its file, in at most 48 bits. It stays valid while the record is pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordRef(pub u64);

impl RecordRef {
    /// Stands for work that has no record. Completing it does nothing.
    pub const NONE: Self = Self((1 << 48) - 1);
}

/// A file's records, small enough to stay in registers while many are completed.
#[derive(Clone, Copy)]
pub struct Outcomes(&'static [Record]);

impl Outcomes {
    /// Gives a pending record its times. It must be completed or resolved only once.
    #[inline(always)]
    pub fn complete(self, at: RecordRef, start: u64, end: u64) {
        if let Some(record) = self.0.get(at.0 as usize) {
            let end = if end < outcome::FIRST_TIME {
                outcome::NO_STAMPS
            } else {
                end
            };
            record[record::START].store(start, Relaxed);
            record[record::OUTCOME].store(end, Release);
        }
    }
}

/// A trace being written. It lives as long as the process.
pub struct TraceFile {
    pub(super) chunks: &'static Chunks,
    heap: &'static Heap,
    collection: Collection,
    words: &'static [AtomicU64],
    path: PathBuf,
    /// Nothing if the file is mapped.
    copier: Option<Passes>,
    presence: Presence,
}

impl TraceFile {
    /// Creates a trace of at most `max_bytes` that starts with the given properties.
    /// It appears under `path` only when it is whole enough to be opened, and replaces nothing.
    pub fn create<K: AsRef<str>, V: AsRef<[u8]>>(
        path: &Path,
        (max_bytes, writer): (u64, Writer),
        origin: Origin,
        properties: &[(K, V)],
    ) -> io::Result<&'static Self> {
        if path.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let (draft, bytes) = (path.with_extension("draft"), max_bytes as usize);
        let disk = Disk::create(&draft)?;
        let new = |memory, backing| {
            let file = Self::new(Chunks::new(memory, backing), writer, path, origin);
            // Without locks, as on some network file systems, readers go by the heartbeat.
            let _ = file.presence.announce(&draft);
            for (key, value) in properties {
                file.set_property(key.as_ref(), value.as_ref());
            }
            file
        };
        let publish = || match writer {
            Writer::Mapped => {
                disk.reserve(0..offset(1))?;
                let file = new(Memory::of_file(disk.file()?, bytes)?, Backing::File(disk));
                fs::rename(&draft, path).map(|()| file)
            }
            Writer::Buffered(spawn) => {
                let file = new(Memory::anonymous(bytes)?, Backing::buffer(bytes));
                file.start_copying(disk, draft.clone(), spawn)
                    .map(|()| file)
            }
        };
        publish().inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn new(chunks: Chunks, writer: Writer, path: &Path, at: Origin) -> &'static Self {
        let chunks: &Chunks = Box::leak(Box::new(chunks));
        let heap: &Heap = Box::leak(Box::new(Heap::new(chunks)));
        for (position, value) in [
            (header::VERSION, VERSION),
            (header::START_TICK, at.host_tick),
            (header::START_NS, at.boot_ns),
            (header::START_UNIX_NS, at.unix_ns),
            (header::HEARTBEAT_NS, at.boot_ns),
            (header::MAGIC, header::MAGIC_VALUE),
        ] {
            chunks.words[position].store(value, Relaxed);
        }
        Box::leak(Box::new(Self {
            chunks,
            heap,
            collection: Collection::new(chunks, heap),
            words: chunks.words,
            path: path.to_owned(),
            copier: matches!(writer, Writer::Buffered(_)).then(Passes::default),
            presence: Presence::default(),
        }))
    }

    fn start_copying(
        &'static self,
        disk: Disk,
        draft: PathBuf,
        spawn: fn(Box<dyn FnOnce() + Send>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(passes) = &self.copier else {
            return Ok(());
        };
        let mut copier = Copier::new((self.chunks, self.heap), passes, disk, self.path.clone());
        let (tell, told) = mpsc::sync_channel(1);
        spawn(Box::new(move || {
            let started = copier.start().and_then(|()| fs::rename(&draft, &self.path));
            let has_started = started.is_ok();
            if let Err(mpsc::SendError(Err(error))) = tell.send(started) {
                let _ = fs::remove_file(&draft);
                self.chunks.stop_growing(0, error);
            }
            if has_started {
                copier.run();
            }
        }))?;
        // Waiting in the channel would register a destructor, and so take the loader's lock.
        let began = Instant::now();
        loop {
            match told.try_recv() {
                Ok(started) => return started,
                Err(_) if began.elapsed() >= START_PATIENCE => return Ok(()),
                Err(_) => std::thread::sleep(Duration::from_micros(50)),
            }
        }
    }

    /// Begins to define names, or to use earlier ones. Threads in different lanes share no lock.
    pub fn naming(&self, lane: usize) -> Naming<'_> {
        Naming {
            heap: self.heap,
            section: self.collection.enter(lane),
        }
    }

    /// Keeps the names that `holder` shows, from now on.
    pub fn add_holder(&self, holder: &'static dyn Holder) {
        self.collection.add_holder(holder);
    }

    /// Adds a fact about the process; see [`crate::format::names::property`].
    pub fn set_property(&self, key: &str, value: &[u8]) {
        let (key, value) = (key.into(), value.into());
        self.naming(0).define(&Property { key, value });
    }

    /// The trace in memory, unless the file is that. It lacks the older finished records.
    pub fn buffer(&self) -> Option<&'static [AtomicU64]> {
        self.copier.as_ref().map(|_| self.words)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The means to finish pending records.
    #[inline]
    pub fn outcomes(&self) -> Outcomes {
        Outcomes(self.records())
    }

    /// See [`Outcomes::complete`].
    #[inline]
    pub fn complete(&self, at: RecordRef, start: u64, end: u64) {
        self.outcomes().complete(at, start, end);
    }

    /// Gives a pending record one of the [`outcome`] codes.
    pub fn resolve(&self, at: RecordRef, code: u64) {
        if let Some(record) = self.records().get(at.0 as usize) {
            record[record::OUTCOME].store(code, Release);
        }
    }

    /// The whole file as records; headers take the room of a whole number of them.
    #[inline]
    pub(super) fn records(&self) -> &'static [Record] {
        self.words.as_chunks().0
    }

    /// Records a sign of life.
    pub fn heartbeat(&self, ns: u64) {
        self.words[header::HEARTBEAT_NS].fetch_max(ns, Release);
    }

    /// Records that all packets that ended before `ns` have their outcome.
    pub fn swept(&self, ns: u64) {
        self.words[header::SWEPT_NS].fetch_max(ns, Release);
    }

    /// Prepares room ahead of the appenders, and has a buffer copied. Returns any trouble, once.
    pub fn maintain(&self) -> Option<DiskTrouble> {
        let (trouble, began) = (self.chunks.maintain(), Instant::now());
        if let Some(copier) = &self.copier {
            copier.wake();
        }
        let _ = self.presence.renew(&self.path);
        while self.collection.step() && began.elapsed() < COLLECTING {}
        trouble
    }

    /// Waits until all that has been recorded is in the file, unless the disk is blocked. It takes
    /// no lock.
    pub fn flush(&self) -> bool {
        let copier = self.copier.as_ref();
        copier.is_none_or(|copier| copier.flush(FLUSH_PATIENCE))
    }

    /// Records that the process is exiting normally.
    pub fn mark_exited(&self) {
        self.words[header::EXITED].store(1, Release);
    }

    /// Seals every chunk and gives back the disk room held in reserve. Appending stays possible.
    pub fn trim(&self) {
        self.chunks.trim();
    }

    /// Makes the trace look as it would after its process died. For generated traces.
    pub fn abandon(&self) {
        self.presence.withdraw();
    }

    /// All that a forked child may do with its parent's trace, and must. It takes no lock.
    pub fn leave_to_parent(&self) {
        self.presence.close_descriptor();
    }

    /// Carries out a controller's command, if one is waiting, and answers it.
    pub fn serve_control(&self, carry_out: impl FnOnce(&str) -> Result<(), String>) {
        let request = self.words[header::CONTROL_REQUEST].load(Acquire);
        if request == self.words[header::CONTROL_ANSWERED].load(Relaxed) {
            return;
        }
        let text = &self.words[header::CONTROL_TEXT..][..header::CONTROL_TEXT_BYTES / 8];
        let length = &self.words[header::CONTROL_LENGTH];
        let bytes = text
            .iter()
            .flat_map(|word| word.load(Relaxed).to_le_bytes());
        let command: Vec<u8> = bytes.take(length.load(Relaxed) as usize).collect();
        let result = carry_out(&String::from_utf8_lossy(&command));
        if let Err(reason) = &result {
            for (word, piece) in text.iter().zip(reason.as_bytes().chunks(8)) {
                let mut bytes = [0; 8];
                bytes[..piece.len()].copy_from_slice(piece);
                word.store(u64::from_le_bytes(bytes), Relaxed);
            }
            length.store(reason.len().min(header::CONTROL_TEXT_BYTES) as u64, Relaxed);
        }
        self.words[header::CONTROL_REFUSED].store(result.is_err().into(), Relaxed);
        self.words[header::CONTROL_ANSWERED].store(request, Release);
    }
}
