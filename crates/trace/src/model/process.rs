//! The traced process, and what became of its kernels and its file.

use super::Text;
use std::collections::BTreeMap;
use std::fmt;

/// The traced process. Texts that the file lacks are empty.
#[derive(Clone, Debug)]
pub struct Process {
    pub state: ProcessState,
    pub run: Text,
    pub host: Text,
    /// Equal for processes whose times are on one clock.
    pub boot_id: Text,
    pub pid: u32,
    /// In a [`crate::Run`], no other process has it, and one that was only inherited is unknown.
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub command: Vec<String>,
    pub mode: Mode,
    /// Every property; see [`crate::format::names::property`].
    pub properties: BTreeMap<Text, Text>,
    pub start_ns: u64,
    /// `CLOCK_REALTIME` at `start_ns`.
    pub start_unix_ns: u64,
    /// The bound on the error of `start_unix_ns`, if the host's clock was synchronised.
    pub clock_error_ns: Option<u64>,
    /// How far its times are ahead of those of a process outside its time namespace.
    pub clock_offset_ns: i64,
    /// The collector's last sign of life.
    pub heartbeat_ns: u64,
    /// Every tracked packet that ended before this has its outcome in the file.
    pub swept_ns: u64,
    /// Names that found no room in the file.
    pub names_lost: u64,
    /// Copies, ranges and marks that found no room in the file.
    pub events_lost: u64,
    /// How often the size limit made room by overwriting.
    pub chunks_overwritten: u64,
}

impl Process {
    /// The recorded environment variables that were set, with their values.
    pub fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        let prefix = crate::format::names::property::ENV_PREFIX;
        let properties = self.properties.iter();
        properties.filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, &**value)))
    }

    /// Equal for the processes of one host, even in containers that each have a name of their own.
    pub fn machine(&self) -> &Text {
        match self.boot_id.is_empty() {
            true => &self.host,
            false => &self.boot_id,
        }
    }

    /// Whether the trace was made from another tool's file.
    pub fn is_imported(&self) -> bool {
        let key = crate::format::names::property::IMPORTED;
        self.properties.contains_key(key)
    }

    /// A time of this process on `CLOCK_REALTIME`, to compare it with another host's.
    pub fn unix_ns(&self, ns: u64) -> u64 {
        self.start_unix_ns
            .saturating_add(ns)
            .saturating_sub(self.start_ns)
    }
}

/// Whether the process lives, and if not, how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    Running,
    Exited,
    /// It was killed, crashed, or called `_exit` or `exec`.
    CutShort,
}

impl ProcessState {
    /// `running`, `exited` or `cut-short`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::CutShort => "cut-short",
        }
    }
}

/// Which kernels were given a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Full,
    Light,
}

/// What became of kernels. `submitted` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Accounting {
    pub submitted: u64,
    pub timed: u64,
    pub untimed: u64,
    pub filtered: u64,
    pub unfinished: u64,
    /// Includes kernels lost to [`Damage`], as far as the file can tell.
    pub overwritten: u64,
}

impl Accounting {
    /// The parts of `submitted`, each with its name. The timed come first.
    pub fn fates(&self) -> [(u64, &'static str); 5] {
        [
            (self.timed, "timed"),
            (self.untimed, "untimed"),
            (self.filtered, "filtered"),
            (self.unfinished, "unfinished"),
            (self.overwritten, "overwritten"),
        ]
    }

    /// Sets `submitted` from the rest.
    pub(crate) fn totalled(self) -> Self {
        let parts = self.fates().map(|(number, _)| number);
        Self {
            submitted: parts.into_iter().fold(0, u64::saturating_add),
            ..self
        }
    }
}

impl std::iter::Sum for Accounting {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            submitted: sum.submitted.saturating_add(part.submitted),
            timed: sum.timed.saturating_add(part.timed),
            untimed: sum.untimed.saturating_add(part.untimed),
            filtered: sum.filtered.saturating_add(part.filtered),
            unfinished: sum.unfinished.saturating_add(part.unfinished),
            overwritten: sum.overwritten.saturating_add(part.overwritten),
        })
    }
}

/// A part of the file that is not intact. It displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Truncated {
        bytes: u64,
        expected_bytes: u64,
    },
    /// Chunks that fail their checks, and are left out.
    BadChunks(u64),
    /// Chunks that a stream lacks although nothing was overwritten.
    MissingChunks(u64),
    /// Records that make no sense where they stand, and are left out.
    BadRecords(u64),
    /// Stretches of names that fail their checks.
    BadNames(u64),
    /// Queues that have packets but no description. They are shown on GPU 0.
    UndescribedQueues(u64),
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use crate::text::count;
        match *self {
            Self::Truncated {
                bytes,
                expected_bytes,
            } => write!(
                f,
                "the file is truncated to {bytes} of {expected_bytes} bytes; copy it again if the original exists"
            ),
            Self::BadChunks(n) => write!(f, "left out {} of 64 KiB", count(n, "damaged chunk")),
            Self::MissingChunks(n) => write!(f, "the file lacks {} of 64 KiB", count(n, "chunk")),
            Self::BadRecords(n) => write!(f, "left out {}", count(n, "damaged record")),
            Self::BadNames(n) => {
                write!(
                    f,
                    "names are damaged in {}, so some show as unknown",
                    count(n, "place")
                )
            }
            Self::UndescribedQueues(n) => {
                write!(
                    f,
                    "the GPU of {} is unknown, and shown as GPU 0",
                    count(n, "queue")
                )
            }
        }
    }
}
