//! Who wrote a trace, and whether it is still writing.

use super::error::Error;
use super::listed::Listed;
use super::names::Names;
use super::source::Source;
use super::survey::holds_names;
use crate::format::chunk::StreamKind;
use crate::format::header;
use crate::format::names::property;
use crate::{Mode, Process, ProcessState, Text};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Where locks cannot tell, a process counts as dead once its heartbeat is this old.
const SILENCE: Duration = Duration::from_secs(10);
/// The properties that a file is created with lie within this many chunks.
const LEADING_CHUNKS: u32 = 32;

/// Whose trace a file is, learnt from its first pages.
#[derive(Clone, Debug)]
pub struct Identity {
    pub path: PathBuf,
    pub run: Text,
    pub host: Text,
    pub pid: u32,
    /// As its variables first said; see [`Process::rank`] for what holds.
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub command: Vec<String>,
    pub state: ProcessState,
    pub start_unix_ns: u64,
    pub last_seen_unix_ns: u64,
    /// These four are the [`property`]s of their names, or empty.
    pub inherited_run: Text,
    pub attempt: Text,
    pub attempt_slot: Text,
    pub attempt_stamp: Text,
}

impl Identity {
    /// Reads it, at a cost that does not depend on the trace's length.
    pub fn of(path: &Path) -> Result<Self, Error> {
        let source = Source::open(path).map_err(|cause| Error::new(path, cause))?;
        let process = glance(&source).map_err(|error| Error::new(path, error))?;
        let text = |key| process.properties.get(key).cloned().unwrap_or_default();
        Ok(Self {
            path: path.to_owned(),
            last_seen_unix_ns: process.unix_ns(process.heartbeat_ns.max(process.start_ns)),
            inherited_run: text(property::INHERITED_RUN),
            attempt: text(property::ATTEMPT),
            attempt_slot: text(property::ATTEMPT_SLOT),
            attempt_stamp: text(property::ATTEMPT_STAMP),
            run: process.run,
            host: process.host,
            pid: process.pid,
            rank: process.rank,
            world_size: process.world_size,
            command: process.command,
            state: process.state,
            start_unix_ns: process.start_unix_ns,
        })
    }
}

/// The process, with only the properties that the file was created with.
pub fn glance(source: &Source) -> io::Result<Process> {
    let mut chunks = Vec::new();
    for number in 0..LEADING_CHUNKS {
        match source.chunk(number)? {
            chunk if holds_names(&chunk) => chunks.push(chunk),
            _ => break,
        }
    }
    let mut listed = Listed::default();
    Names::new(source, &chunks)?.each(source, StreamKind::Names, |raw| {
        if let Some(property) = raw.decode() {
            listed.add_property(property);
        }
    })?;
    Ok(describe(source, listed.properties))
}

pub fn describe(source: &Source, properties: BTreeMap<Text, Text>) -> Process {
    let text = |key| properties.get(key).cloned().unwrap_or_default();
    let header = &source.header;
    let mut process = Process {
        state: ProcessState::CutShort,
        run: text(property::RUN),
        host: text(property::HOST),
        boot_id: text(property::BOOT_ID),
        pid: text(property::PID).parse().unwrap_or(0),
        rank: text(property::RANK).parse().ok(),
        world_size: text(property::WORLD_SIZE).parse().ok(),
        command: text(property::COMMAND)
            .split_terminator('\0')
            .map(String::from)
            .collect(),
        mode: if &*text(property::MODE) == "light" {
            Mode::Light
        } else {
            Mode::Full
        },
        clock_error_ns: text(property::CLOCK_ERROR_NS).parse().ok(),
        clock_offset_ns: text(property::CLOCK_OFFSET_NS).parse().unwrap_or(0),
        start_ns: header[header::START_NS],
        start_unix_ns: header[header::START_UNIX_NS],
        heartbeat_ns: header[header::HEARTBEAT_NS],
        swept_ns: header[header::SWEPT_NS],
        names_lost: header[header::NAMES_LOST],
        events_lost: header[header::EVENTS_LOST],
        chunks_overwritten: header[header::CHUNKS_OVERWRITTEN],
        properties,
    };
    process.state = match source.locked {
        _ if header[header::EXITED] == 1 => ProcessState::Exited,
        Some(true) => ProcessState::Running,
        // A network file system may not show another host's locks.
        Some(false) if !ran_elsewhere(&process) => ProcessState::CutShort,
        _ if beats(&process) => ProcessState::Running,
        _ => ProcessState::CutShort,
    };
    process
}

fn ran_elsewhere(process: &Process) -> bool {
    let here = || std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    !process.boot_id.is_empty() && here().is_ok_and(|here| here.trim() != process.boot_id.trim())
}

fn beats(process: &Process) -> bool {
    let heartbeat = Duration::from_nanos(process.unix_ns(process.heartbeat_ns));
    SystemTime::UNIX_EPOCH
        .elapsed()
        .is_ok_and(|now| now.abs_diff(heartbeat) < SILENCE)
}
