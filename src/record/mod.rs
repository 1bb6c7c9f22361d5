//! The process's trace, and the host side of what goes into it: threads, ranges and launch sites.

mod interner;
mod properties;
pub mod ranges;
mod sites;
pub mod thread;

use crate::failure::lock;
use crate::lifecycle::{settings, start_folder};
use crate::sys::{Published, clock, process};
use hsatap_settings::Launcher;
use hsatap_trace::format::EXTENSION;
use hsatap_trace::format::names::{Kind, NoteKind};
use hsatap_trace::format::record;
use hsatap_trace::text::printable_path;
use hsatap_trace::write::{EventStream, Live, Origin, Priority, RecordRef, TraceFile};
pub use interner::Interner;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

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
    ranges: Interner<[u32; 3]>,
    contexts: Interner<[u32; 4]>,
    sites: sites::Sites,
    notes: Mutex<HashSet<String>>,
    closed: AtomicBool,
}

/// Lets go of the trace and of all that refers to it, without touching any of it.
pub fn forget() {
    CURRENT.set(None);
    ranges::forget_process_wide();
    thread::with_local(thread::Local::forget_queue);
    thread::revise_contexts();
}

impl Recorder {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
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
        let recorder = Box::leak(Box::new(Self::new(file)));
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
            closed: AtomicBool::new(false),
        }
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
            let text = self.file.define_text(text.as_bytes(), Priority::Vital);
            self.file.define(
                Kind::Note,
                &[kind as u64, clock::boot_ns(), text.into()],
                Priority::Vital,
            );
        }
        is_new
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

    /// Records a normal exit. Trimming takes a lock, so it is done only if all is `settled`.
    pub fn close(&self, settled: bool) {
        if settled {
            // The disk may have filled up since the collector last looked.
            self.maintain();
        }
        self.closed.store(true, Relaxed);
        self.file.heartbeat(clock::boot_ns());
        self.file.mark_exited();
        if settled {
            self.file.trim();
        }
    }
}
