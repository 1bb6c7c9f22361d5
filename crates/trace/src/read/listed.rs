//! The names that are not looked up by id but gone through: the process's, and the live ones.

use super::clock::HostClock;
use super::entries::Raw;
use crate::format::entry::Weak;
use crate::format::names::{self, communicator, gpu, queue, signal, thread};
use crate::format::record::id;
use crate::model::*;
use crate::{FaultKind, NoteKind};
use std::collections::BTreeMap;

/// GPU numbers are cut to this, so that they are safe as positions in a vector.
const MAX_GPU: u32 = 1023;
/// Longer keys are none of ours, and would make lookups slow.
const MAX_KEY_BYTES: usize = 256;

pub fn gpu_number(number: u32) -> u32 {
    number.min(MAX_GPU)
}

pub fn text(bytes: &[u8]) -> Text {
    String::from_utf8_lossy(bytes).into()
}

fn nonzero(word: u64) -> Option<u64> {
    (word != 0).then_some(word)
}

#[derive(Default)]
pub struct Listed {
    pub properties: BTreeMap<Text, Text>,
    /// By number. A later entry for the same number replaces an earlier one.
    pub gpus: BTreeMap<u32, Gpu>,
    pub queues: BTreeMap<u32, Queue>,
    pub threads: Vec<u32>,
    pub waits: Vec<(u32, ThreadWait)>,
    /// The threads that are in a HIP call, each with that call's context and beginning.
    pub calls: Vec<(u32, u32, u64)>,

    /// Each with its creator, who may be gone.
    pub signals: Vec<(Signal, Weak)>,
    pub communicators: Vec<Communicator>,
    pub faults: Vec<Fault>,
    pub notes: Vec<Note>,
}

impl Listed {
    pub fn add(&mut self, raw: Raw, clock: &HostClock) {
        if let Some(entry) = raw.decode() {
            self.add_property(entry);
        } else if let Some(entry) = raw.decode() {
            let gpu = describe_gpu(entry, raw);
            self.gpus.insert(gpu.number, gpu);
        } else if let Some(entry) = raw.decode() {
            self.add_queue(entry, raw);
        } else if raw.decode::<names::Thread>().is_some() {
            self.threads.push(raw.id);
            self.waits.extend(wait(raw, clock).map(|it| (raw.id, it)));

            let call = nonzero(raw.live(thread::CALL)).map(id);
            let since_ns = || clock.ns(raw.live(thread::CALL_SINCE));
            self.calls.extend(call.map(|it| (raw.id, it, since_ns())));
        } else if let Some(names::Signal { handle }) = raw.decode() {
            let creator = Weak(raw.live(signal::CREATOR));
            self.signals.push((describe_signal(handle, raw), creator));
        } else if let Some(entry) = raw.decode() {
            self.communicators.push(describe_communicator(entry, raw));
        } else if let Some(entry) = raw.decode() {
            self.faults.push(fault(entry));
        } else if let Some(entry) = raw.decode() {
            self.notes.push(note(entry));
        }
    }

    pub fn add_property(&mut self, names::Property { key, value }: names::Property) {
        if (1..=MAX_KEY_BYTES).contains(&key.len()) {
            self.properties.insert(text(&key), text(&value));
        }
    }

    fn add_queue(&mut self, entry: names::Queue, raw: Raw) {
        let queue = Queue {
            gpu: gpu_number(entry.gpu),
            slots: entry.slots,
            queue_type: entry.queue_type,
            shared_with_tool: entry.shared_with_tool,
            created_ns: entry.created_ns,
            destroyed_ns: nonzero(raw.live(queue::DESTROYED_NS)),
            ..counted(|word| raw.live(word))
        };
        if id(entry.number.into()) != 0 {
            self.queues.insert(entry.number, queue);
        }
    }
}

/// A queue that has only its counters.
fn counted(word: impl Fn(usize) -> u64) -> Queue {
    let accounting = Accounting {
        filtered: word(queue::FILTERED),
        overwritten: word(queue::NO_ROOM),
        ..Accounting::default()
    };
    Queue {
        accounting: accounting.totalled(),
        recorded_kernels: word(queue::RECORDED),
        unknown_packets: word(queue::UNKNOWN_PACKETS),
        markers: word(queue::MARKERS),
        barriers: word(queue::BARRIERS),
        markers_dropped: word(queue::MARKERS_DROPPED),
        missed: word(queue::MISSED),
        ..Queue::default()
    }
}

fn describe_gpu(entry: names::Gpu, raw: Raw) -> Gpu {
    let (number, domain, at) = (
        gpu_number(entry.number),
        entry.pci_domain,
        entry.pci_location,
    );
    let (bus, device, function) = (at >> 8 & 0xFF, at >> 3 & 0x1F, at & 7);
    Gpu {
        number,
        own_number: number,
        architecture: text(&entry.architecture),
        name: text(&entry.product),
        pci_address: format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"),
        compute_units: entry.compute_units,
        ticks_per_second: raw.live(gpu::TICKS_PER_SECOND),
        clock_error_ns: None,
        former_queues: Queue {
            gpu: number,
            ..counted(|word| raw.live(gpu::FORMER_QUEUES + word))
        },
    }
}

fn wait(thread: Raw, clock: &HostClock) -> Option<ThreadWait> {
    let [condition, value] = [thread::WAIT_CONDITION, thread::WAIT_VALUE].map(|it| thread.live(it));
    Some(ThreadWait {
        signal: nonzero(thread.live(thread::WAIT_SIGNAL))?,
        since_ns: clock.ns(thread.live(thread::WAIT_SINCE)),
        until: Comparison::from_words(condition, value, u64::MAX),
    })
}

fn describe_signal(handle: u64, raw: Raw) -> Signal {
    let seen_ns = raw.live(signal::SEEN_NS);
    Signal {
        handle,
        value: nonzero(seen_ns).map(|_| raw.live(signal::VALUE) as i64),
        seen_ns,
        creator: 0,
        destroyed: raw.live(signal::DESTROYED) == 1,
    }
}

fn describe_communicator(entry: names::Communicator, raw: Raw) -> Communicator {
    Communicator {
        id: CommunicatorId(entry.hash),
        rank: entry.rank,
        size: (entry.size > entry.rank).then_some(entry.size),
        name: text(&entry.name),
        pci_address: text(&entry.pci_address),
        submitted: raw.live(communicator::SUBMITTED),
        destroyed: raw.live(communicator::DESTROYED) == 1,
        entry: raw.id,
    }
}

fn fault(entry: names::Fault) -> Fault {
    use FaultKind::*;
    let mut known = [Memory, QueueError, MemoryError].into_iter();
    let kind = known.find(|&known| known as u32 == entry.kind);
    Fault {
        kind: kind.unwrap_or(HardwareException),
        ns: entry.ns,
        gpu: entry.gpu.map(gpu_number),
        queue: entry.queue,
        address: entry.address,
        reason: entry.reason,
        description: text(&entry.description),
        nearest: nonzero(entry.buffer_bytes).map(|bytes| Allocation {
            address: entry.buffer_address,
            bytes,
            is_managed: entry.buffer_is_managed,
            is_freed: entry.buffer_is_freed,
            freed_ns: nonzero(entry.buffer_freed_ns),
        }),
        forgotten_frees: entry.forgotten_frees,
    }
}

fn note(entry: names::Note) -> Note {
    use NoteKind::*;
    let mut known = [NotAttached, UntracedQueue, GatesOpened].into_iter();
    Note {
        kind: known.find(|&it| it as u32 == entry.kind).unwrap_or(Warning),
        ns: entry.ns,
        text: text(&entry.text),
    }
}
