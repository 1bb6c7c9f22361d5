//! The software GPU's own account of what it ran: the tests' ground truth.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::tool::parse;

/// A finished kernel or barrier. Fields that its kind lacks are empty.
#[derive(Clone, Debug, Deserialize)]
pub struct Packet {
    /// `kernel` or `barrier`.
    pub event: String,
    pub pid: u32,
    pub gpu: u32,
    /// The software GPU's number, which is not the trace's.
    pub queue: u64,
    /// The position in the hardware queue.
    pub index: u64,
    pub header: u16,
    /// The completion signal's handle, or 0.
    pub signal: u64,
    pub start_tick: u64,
    pub end_tick: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    /// A kernel's mangled name. ROCr's own copy kernels have none.
    pub name: Option<String>,
    pub grid: Option<[u32; 3]>,
    pub workgroup: Option<[u32; 3]>,
    /// A barrier's kind: `and`, `or` or `value`.
    pub kind: Option<String>,
    /// The signals that a barrier waited for.
    #[serde(default)]
    pub deps: Vec<u64>,
}

impl Packet {
    pub fn is_kernel(&self) -> bool {
        self.event == "kernel"
    }

    pub fn is_barrier(&self) -> bool {
        self.event == "barrier"
    }

    pub fn has_barrier_bit(&self) -> bool {
        self.header & 1 << 8 != 0
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// The kernel's name as the tool should print it; empty if it has none.
    pub fn demangled(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        let symbol = name
            .starts_with("_Z")
            .then(|| cpp_demangle::Symbol::new(name).ok());
        let demangled = symbol.flatten().and_then(|symbol| symbol.demangle().ok());
        demangled.unwrap_or_else(|| name.to_owned())
    }
}

/// The events of a run's processes, each process's in completion order.
pub struct Log {
    /// The kernels and barriers of all queues, the runtime's own included.
    pub packets: Vec<Packet>,
    others: Vec<Value>,
}

impl Log {
    /// Reads files named `gpu-PID.jsonl`. A last line that is still being written is left out.
    pub(crate) fn read(files: impl Iterator<Item = PathBuf>) -> Self {
        let mut log = Log {
            packets: Vec::new(),
            others: Vec::new(),
        };
        for path in files {
            let stem = path.file_stem().and_then(|stem| stem.to_str());
            let Some(pid) = stem.and_then(|stem| stem.strip_prefix("gpu-")?.parse::<u32>().ok())
            else {
                continue;
            };
            let text = fs::read_to_string(&path).expect("the software GPU's log");
            for line in text
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'))
            {
                log.add(pid, parse(line));
            }
        }
        log
    }

    fn add(&mut self, pid: u32, mut event: Value) {
        event["pid"] = pid.into();
        match event["event"].as_str() {
            Some("kernel" | "barrier") => {
                self.packets
                    .push(Packet::deserialize(&event).expect("a packet's fields"));
            }
            _ => self.others.push(event),
        }
    }

    /// The kernels that have a name, which leaves out those on ROCr's own queues.
    pub fn kernels(&self) -> Vec<&Packet> {
        self.packets
            .iter()
            .filter(|packet| packet.name.is_some())
            .collect()
    }

    /// The packets of the one queue that ran named kernels, in ring order.
    #[track_caller]
    pub fn only_queue(&self) -> Vec<&Packet> {
        let kernels = self.kernels();
        let queue = kernels.first().expect("a kernel has run").queue;
        assert!(
            kernels.iter().all(|kernel| kernel.queue == queue),
            "several queues ran kernels"
        );
        let mut packets: Vec<_> = self
            .packets
            .iter()
            .filter(|packet| packet.queue == queue)
            .collect();
        packets.sort_by_key(|packet| packet.index);
        packets
    }

    /// [`Self::only_queue`] as letters: `k` for a kernel and `B` for a barrier.
    #[track_caller]
    pub fn layout(&self) -> String {
        let letter = |packet: &Packet| if packet.is_kernel() { 'k' } else { 'B' };
        self.only_queue().into_iter().map(letter).collect()
    }

    /// The events of any other kind, such as `queue`, `vendor`, `copy`, `fault` or `signal_event`.
    pub fn events(&self, kind: &str) -> Vec<&Value> {
        self.others
            .iter()
            .filter(|event| event["event"] == kind)
            .collect()
    }
}
