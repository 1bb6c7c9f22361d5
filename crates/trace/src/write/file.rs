//! One process's trace file: its creation, its header and the completion of records.

use super::chunks::{Chunks, Record};
use super::mapping::{Mapping, Presence};
use super::names::Names;
use crate::format::record::{self, outcome};
use crate::format::{CHUNK_BYTES, HEADER_BYTES, VERSION, chunk, header};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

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
    pub(super) chunks: Chunks,
    pub(super) names: Mutex<Names>,
    words: &'static [AtomicU64],
    path: PathBuf,
    last_stream: AtomicU32,
    presence: Mutex<Option<Presence>>,
}

impl TraceFile {
    /// Creates a trace of at most `max_bytes` that starts with the given properties.
    /// It appears under `path` only when it is whole enough to be opened, and replaces nothing.
    pub fn create<K: AsRef<str>, V: AsRef<[u8]>>(
        path: &Path,
        max_bytes: u64,
        origin: Origin,
        properties: &[(K, V)],
    ) -> io::Result<&'static Self> {
        if path.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let draft = path.with_extension("draft");
        let mapping = Mapping::create(&draft, max_bytes as usize)?;
        let publish = || {
            mapping.grow(0..HEADER_BYTES + CHUNK_BYTES)?;
            // Without locks, as on some network file systems, readers go by the heartbeat.
            let file = Self::new(mapping, path, Presence::announce(&draft).ok(), origin);
            for (key, value) in properties {
                file.set_property(key.as_ref(), value.as_ref());
            }
            fs::rename(&draft, path).map(|()| file)
        };
        publish().inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn new(mapping: Mapping, path: &Path, presence: Option<Presence>, at: Origin) -> &'static Self {
        let words = mapping.words();
        for (position, value) in [
            (header::VERSION, VERSION),
            (header::START_TICK, at.host_tick),
            (header::START_NS, at.boot_ns),
            (header::START_UNIX_NS, at.unix_ns),
            (header::HEARTBEAT_NS, at.boot_ns),
            (header::MAGIC, header::MAGIC_VALUE),
        ] {
            words[position].store(value, Relaxed);
        }
        Box::leak(Box::new(Self {
            chunks: Chunks::new(mapping),
            names: Mutex::default(),
            words,
            path: path.to_owned(),
            last_stream: AtomicU32::new(0),
            presence: Mutex::new(presence),
        }))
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

    /// Prepares room ahead of the appenders. Returns the error that stopped the file's growth,
    /// once; from then on the oldest finished work is overwritten.
    pub fn maintain(&self) -> Option<io::Error> {
        self.chunks.maintain()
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
        self.presence
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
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
            for (word, value) in text.iter().zip(super::names::pack(reason.as_bytes())) {
                word.store(value, Relaxed);
            }
            length.store(reason.len().min(header::CONTROL_TEXT_BYTES) as u64, Relaxed);
        }
        self.words[header::CONTROL_REFUSED].store(result.is_err().into(), Relaxed);
        self.words[header::CONTROL_ANSWERED].store(request, Release);
    }

    pub(super) fn count(&self, header_word: usize) {
        self.words[header_word].fetch_add(1, Relaxed);
    }

    pub(super) fn new_stream_tag(&self, kind: chunk::StreamKind) -> u64 {
        chunk::tag(kind, self.last_stream.fetch_add(1, Relaxed) + 1)
    }
}
