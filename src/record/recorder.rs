//! The process's trace file, and the names that are known to be in it.

use super::interner::{self, Interner};
use super::{properties, sites};
use crate::config::environment::start_folder;
use crate::config::settings;
use crate::failure::{has_failed, lock};
use crate::sys::{Published, clock, leak, process};
use hsatap_settings::Launcher;
use hsatap_trace::format::EXTENSION;
use hsatap_trace::format::names::{Kind, NoteKind};
use hsatap_trace::format::record;
use hsatap_trace::text::printable_path;
use hsatap_trace::write::{EventStream, Live, Origin, Priority, RecordRef, TraceFile};
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Threads spread over this many event streams, so they rarely meet at a lock.
const EVENT_STREAMS: usize = 8;
/// The most distinct notes and warnings of one process.
const MOST_NOTES: usize = 1000;

static CURRENT: Published<Recorder> = Published::none();

/// One trace. It spans all starts of the runtime in this process.
pub struct Recorder {
    pub file: &'static TraceFile,
    /// Clock pairs, which all times depend on.
    pub clocks: Mutex<EventStream>,
    /// The live words of each GPU's entry, by GPU number.
    pub gpus: Mutex<HashMap<u32, Live>>,
    events: [Mutex<EventStream>; EVENT_STREAMS],
    labels: Interner<u64>,
    pub(super) ranges: Interner<[u32; 3]>,
    pub(super) contexts: Interner<[u32; 4]>,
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
        let properties = properties::of_process(&host, pid, &launcher);
        let created = std::fs::create_dir_all(&folder)
            .and_then(|()| TraceFile::create(&path, settings().max_size, origin, &properties));
        let shown = printable_path(&folder);
        let file = created
            .inspect_err(|error| {
                log::warn!("cannot write a trace in {shown}: {error}. The program runs untraced; set HSATAP_OUTPUT to a writable folder with free space");
            })
            .ok()?;
        let recorder = leak(Self::new(file));
        if let Some(kind) = hsatap_settings::network_file_system(&folder) {
            recorder.warn(
                NoteKind::Warning,
                &hsatap_settings::network_warning(&folder, kind),
            );
        }
        Some(recorder)
    }

    fn new(file: &'static TraceFile) -> Self {
        Self {
            file,
            clocks: Mutex::new(EventStream::lasting(file)),
            gpus: Mutex::default(),
            events: std::array::from_fn(|_| Mutex::new(EventStream::new(file))),
            labels: Interner::default(),
            ranges: Interner::default(),
            contexts: Interner::default(),
            sites: sites::Sites::default(),
            notes: Mutex::default(),
            recorded_gpus: AtomicU64::new(0),
            has_noted_failure: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        }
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

    /// Appends an event. Those of one `thread` entry stay in order; 0 stands for the process.
    pub fn event(
        &self,
        thread: u32,
        kind: record::Kind,
        tick: u64,
        words: [u64; 3],
        operands: &[u64],
    ) -> RecordRef {
        lock(&self.events[thread as usize % EVENT_STREAMS]).append(kind, tick, words, operands)
    }

    /// The text id of a label of the program's.
    pub fn label(&self, label: &[u8]) -> u32 {
        self.labels.id(interner::hash(label), || {
            self.file.define_text(label, Priority::Detail)
        })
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
        let text = self.file.define_text(text.as_bytes(), Priority::Vital);
        let words = [kind as u64, clock::boot_ns(), text.into()];
        self.file.define(Kind::Note, &words, Priority::Vital);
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
            && let Some(error) = self.file.maintain()
        {
            let path = printable_path(self.file.path());
            let text = format!(
                "the trace {path} cannot grow: {error}. Its oldest finished work is overwritten, and counted; free some space or set HSATAP_OUTPUT"
            );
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
