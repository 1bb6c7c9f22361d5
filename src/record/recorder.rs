//! The process's trace file, and the names that are known to be in it.

use super::interner::{self, Interner};
use super::threads::Threads;
use super::{properties, sites};
use crate::config::environment::start_folder;
use crate::config::settings;
use crate::failure::{has_failed, lock};
use crate::sys::{Published, clock, leak, process};
use hsatap_settings::Launcher;
use hsatap_settings::news::News;
use hsatap_trace::format::EXTENSION;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::event::{Event, MemoryCopy};
use hsatap_trace::format::names::{Note, NoteKind};
use hsatap_trace::format::operation::Operation;
use hsatap_trace::format::record::MAX_ID;
use hsatap_trace::format::request::Request;
use hsatap_trace::text::printable_path;
use hsatap_trace::write::{
    Defined, DiskTrouble, EventStream, Naming, Origin, RecordRef, TraceFile, Writer,
};
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Threads spread over this many event streams, so they rarely meet at a lock.
const EVENT_STREAMS: usize = 8;
/// The most distinct notes and warnings of one process.
const MOST_NOTES: usize = 1000;
/// A process with this many queues is taken to know its rank.
const QUEUES_BEFORE_RANK: u32 = 8;

static CURRENT: Published<Recorder> = Published::none();

/// One trace. It spans all starts of the runtime in this process.
pub struct Recorder {
    pub file: &'static TraceFile,
    /// Clock pairs, which all times depend on, and what else is told of time.
    clocks: Mutex<EventStream>,
    /// Each GPU's entry, by GPU number.
    pub gpus: Mutex<HashMap<u32, Defined>>,
    events: [Mutex<EventStream>; EVENT_STREAMS],
    /// Apart from ranges, since a copy that never ends would keep old ones in the trace.
    copies: [Mutex<EventStream>; EVENT_STREAMS / 2],
    call_events: [Mutex<EventStream>; EVENT_STREAMS / 2],
    /// Apart from calls, so that a hung rank that polls does not overwrite its last ones.
    operations: [Mutex<EventStream>; EVENT_STREAMS / 2],
    /// One stream, since their order is what counts.
    requests: Mutex<EventStream>,
    queues: AtomicU32,
    /// What the trace says of the process's rank.
    launcher: Mutex<Launcher>,
    pub(super) threads: &'static Threads,
    labels: Interner,
    pub(super) ranges: Interner,
    pub(super) contexts: Interner,
    pub(super) calls: Interner,
    pub(super) sites: sites::Sites,
    notes: Mutex<HashSet<String>>,
    /// A mask of the GPUs that are being recorded.
    recorded_gpus: AtomicU64,
    has_noted_failure: AtomicBool,
    closed: AtomicBool,
}

impl Recorder {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub(super) fn forget() {
        if let Some(parents) = Self::current() {
            parents.file.leave_to_parent();
        }
        CURRENT.set(None);
    }

    /// The process's trace. If it cannot be created, the user is told why.
    pub fn get_or_create() -> Option<&'static Self> {
        // The runtime may start many times, and the user is told once.
        static REFUSED: AtomicBool = AtomicBool::new(false);
        if Self::current().is_none() && !REFUSED.load(Relaxed) {
            match Self::create() {
                Some(recorder) => _ = CURRENT.get_or_set(recorder),
                None => REFUSED.store(true, Relaxed),
            }
        }
        Self::current()
    }

    fn create() -> Option<&'static Self> {
        let (host, pid, launcher) = (
            process::host_name(),
            std::process::id(),
            Launcher::from_env(),
        );
        let folder = start_folder().join(hsatap_settings::expand_output(
            &settings().output,
            &host,
            pid,
            &launcher,
        ));
        let (host_tick, boot_ns) = clock::pair();
        let origin = Origin {
            host_tick,
            boot_ns,
            unix_ns: clock::unix_ns(),
        };
        // Containers can share a host name and a pid, and `exec` keeps both.
        let unique = interner::hash(&origin.unix_ns) >> 16;
        let path = folder.join(format!(
            "{}-{pid}-{unique:012x}.{EXTENSION}",
            host.replace('/', "_")
        ));
        let is_mapped = settings().writer.maps_in(&folder);
        let writer = match is_mapped {
            true => Writer::Mapped,
            false => Writer::Buffered(|copy| process::spawn(c"hsatap-writer", copy)),
        };
        let properties = properties::of_process(&host, pid, &launcher, is_mapped);
        let create =
            || TraceFile::create(&path, (settings().max_size, writer), origin, &properties);
        match std::fs::create_dir_all(&folder).and_then(|()| create()) {
            Ok(file) => {
                News::Trace(path).tell();
                Some(leak(Self::new(file, launcher)))
            }
            Err(error) => {
                let cause = format!(
                    "cannot write a trace in {}: {error}",
                    printable_path(&folder)
                );
                let fix = "set HSATAP_OUTPUT to a writable folder with free space";
                log::warn!("{cause}. The program runs untraced; {fix}");
                News::NoTrace(format!("{cause}; {fix}")).tell();
                None
            }
        }
    }

    fn new(file: &'static TraceFile, launcher: Launcher) -> Self {
        let threads: &Threads = leak(Threads::default());
        file.add_holder(threads);
        Self {
            file,
            clocks: Mutex::new(EventStream::lasting(file)),
            gpus: Mutex::default(),
            events: std::array::from_fn(|_| Mutex::new(EventStream::new(file))),
            copies: std::array::from_fn(|_| Mutex::new(EventStream::new(file))),
            call_events: std::array::from_fn(|_| Mutex::new(EventStream::new(file))),
            operations: std::array::from_fn(|_| Mutex::new(EventStream::new(file))),
            requests: Mutex::new(EventStream::new(file)),
            queues: AtomicU32::new(0),
            launcher: Mutex::new(launcher),
            threads,
            labels: Interner::default(),
            ranges: Interner::default(),
            contexts: Interner::default(),
            calls: Interner::default(),
            sites: sites::Sites::default(),
            notes: Mutex::default(),
            recorded_gpus: AtomicU64::new(0),
            has_noted_failure: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        }
    }

    /// Begins to define or use names. See [`Naming`] for what may not be done meanwhile.
    pub fn naming(&self) -> Naming<'static> {
        let lane = process::this_thread().wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56;
        self.file.naming(lane as usize)
    }

    /// To be called before a queue is numbered. A worker may start the runtime to count the GPUs,
    /// and set its rank only then, but it does so before it uses one.
    pub fn update_rank(&self) {
        if self.queues.load(Relaxed) < QUEUES_BEFORE_RANK {
            properties::update_rank(self.file, &mut lock(&self.launcher));
        }
    }

    /// The number by which users will know a new queue.
    pub fn next_queue_number(&self) -> u32 {
        self.queues.fetch_add(1, Relaxed) % MAX_ID + 1
    }

    pub fn recorded_gpus(&self) -> u64 {
        self.recorded_gpus.load(Acquire)
    }

    pub fn set_recorded_gpus(&self, mask: u64) {
        self.recorded_gpus.store(mask, Release);
    }

    /// Whether any GPU is being recorded.
    pub fn is_recording(&self) -> bool {
        self.recorded_gpus() != 0
    }

    /// Appends a range's edge or a mark. Those of one lane stay in order.
    pub fn event(&self, lane: usize, event: &impl Event) {
        lock(&self.events[lane % self.events.len()]).append(event);
    }

    pub fn copy(&self, lane: usize, copy: &MemoryCopy) -> RecordRef {
        lock(&self.copies[lane % self.copies.len()]).append(copy)
    }

    /// Appends what is told of a HIP call. Those of one lane stay in order.
    pub fn call(&self, lane: usize, event: &impl Event) {
        lock(&self.call_events[lane % self.call_events.len()]).append(event);
    }

    /// Appends RCCL's operations, with nothing between them.
    pub fn operations(&self, lane: usize, operations: impl Iterator<Item = Operation>) {
        let mut stream = lock(&self.operations[lane % self.operations.len()]);
        operations.for_each(|it| _ = stream.append(&it));
    }

    /// Appends requests, with nothing between them.
    pub fn requests(&self, requests: &[Request]) {
        let mut stream = lock(&self.requests);
        requests.iter().for_each(|it| _ = stream.append(it));
    }

    /// Appends an event that the reading of older records depends on.
    pub fn lasting_event(&self, event: &impl Event) {
        lock(&self.clocks).append(event);
    }

    /// The text of a label of the program's.
    pub fn label(&self, naming: &Naming, label: &[u8]) -> Weak {
        self.labels.name(naming, label, || naming.text(label))
    }

    /// Puts a sentence for the user into the trace. Returns false if it is there already.
    pub fn note(&self, kind: NoteKind, text: &str) -> bool {
        let mut notes = lock(&self.notes);
        let is_new = notes.len() < MOST_NOTES && notes.insert(text.to_owned());
        if is_new {
            self.write_note(kind, text);
        }
        is_new
    }

    /// Says in the trace that the shim has failed, once it has.
    pub fn note_any_failure(&self) {
        if has_failed() && !self.has_noted_failure.swap(true, Relaxed) {
            let text = "an internal error stopped the tracing; later packets are only counted";
            self.write_note(NoteKind::UntracedQueue, text);
        }
    }

    fn write_note(&self, kind: NoteKind, text: &str) {
        self.naming().define(&Note {
            kind: kind as u32,
            ns: clock::boot_ns(),
            text: text.into(),
        });
    }

    /// Notes a sentence and says it on stderr, once.
    pub fn warn(&self, kind: NoteKind, text: &str) {
        if self.note(kind, text) {
            log::warn!("{text}");
        }
    }

    /// Keeps room ready in the file.
    pub fn maintain(&self) {
        if !self.closed.load(Relaxed)
            && let Some(trouble) = self.file.maintain()
        {
            let path = printable_path(self.file.path());
            let text = match trouble {
                DiskTrouble::CannotGrow(error) => format!(
                    "the trace {path} cannot grow: {error}. Its oldest finished work is overwritten, and counted; free some space or set HSATAP_OUTPUT"
                ),
                DiskTrouble::CannotWrite(error) => format!(
                    "the trace {path} cannot be written: {error}. It stays in memory until its disk works again"
                ),
            };
            self.warn(NoteKind::Warning, &text);
        }
    }

    /// Records a normal exit. It takes no lock.
    pub fn mark_exited(&self) {
        self.file.heartbeat(clock::boot_ns());
        self.file.mark_exited();
    }

    /// Seals the file, and gives back the room that it holds in reserve.
    pub fn trim(&self) {
        // The disk may have filled up since the collector last looked.
        self.maintain();
        self.closed.store(true, Relaxed);
        self.file.trim();
    }
}
