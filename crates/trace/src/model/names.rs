//! What records refer to by id, apart from kernels.

use super::{Accounting, Comparison, HostCall, Text};
use crate::format::names::{self, FaultKind, NoteKind};
use std::path::Path;
use std::sync::Arc;

/// A GPU of the traced process.
#[derive(Clone, Debug, Default)]
pub struct Gpu {
    /// What all else calls it. In a [`crate::Run`], the processes of a host agree on it.
    pub number: u32,
    /// Its place in the list of this process's runtime, CPUs left out.
    pub own_number: u32,
    /// Such as `gfx942`.
    pub architecture: Text,
    /// The product name.
    pub name: Text,
    /// Such as `0000:c1:00.0`.
    pub pci_address: String,
    pub compute_units: u32,
    /// The nominal frequency of its clock.
    pub ticks_per_second: u64,
    /// How far its times may be off the host's. It is unknown if the two clocks were never
    /// compared, or if work seems to start before its submission or to end after it was seen to.
    pub clock_error_ns: Option<u64>,
    /// The sums of the counters of its queues that the trace has forgotten.
    pub former_queues: Queue,
}

/// A queue. Its counters cover its whole life; see [`crate::format::names::queue`].
#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// A GPU number.
    pub gpu: u32,
    pub slots: u32,
    /// The HSA queue type.
    pub queue_type: u32,
    /// Another tool rewrites its packets too.
    pub shared_with_tool: bool,
    pub created_ns: u64,
    pub destroyed_ns: Option<u64>,
    /// Its kernels. Only those that never found room count as overwritten here: the rest are
    /// known for the process as a whole.
    pub accounting: Accounting,
    /// Its kernels that ever had a record, overwritten or not.
    pub recorded_kernels: u64,
    /// How many packets of all kinds the file holds for it.
    pub packets: u64,
    pub unknown_packets: u64,
    pub markers: u64,
    pub barriers: u64,
    pub markers_dropped: u64,
    pub missed: u64,
}

/// A host thread.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Its id as the kernel knows it.
    pub tid: u64,
    pub name: Text,
    pub is_runtime_worker: bool,
    /// What it was blocked on when the trace was opened, or when the process ended.
    pub wait: Option<ThreadWait>,
    /// The HIP call that it was in then.
    pub call: Option<HostCall>,
}

/// A call of `hsa_signal_wait_*` that has not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadWait {
    /// The signal's handle.
    pub signal: u64,
    pub since_ns: u64,
    pub until: Comparison,
}

/// A label within its enclosing ranges.
#[derive(Clone, Debug)]
pub struct Range {
    pub label: Text,
    /// The enclosing range: an id, or 0.
    pub parent: u32,
    pub process_wide: bool,
}

/// A launch site.
#[derive(Clone, Debug)]
pub struct Site {
    /// Innermost first.
    pub return_addresses: Vec<u64>,
    /// Those that held the addresses at the time.
    pub modules: Vec<Module>,
}

/// An executable or library that launch sites may lie in.
#[derive(Clone, Debug)]
pub struct Module {
    pub path: Arc<Path>,
    pub load_bias: u64,
    pub addresses: std::ops::Range<u64>,
    /// Empty if it has none.
    pub build_id: Arc<[u8]>,
}

/// A signal that something has waited for.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub handle: u64,
    /// The last value seen, if it was ever looked at.
    pub value: Option<i64>,
    /// When that value was first seen.
    pub seen_ns: u64,
    /// The id of the thread that created it, or 0.
    pub creator: u32,
    pub destroyed: bool,
}

/// Something that went wrong on a GPU.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub ns: u64,
    pub gpu: Option<u32>,
    /// A queue id, or 0.
    pub queue: u32,
    pub address: u64,
    /// The runtime's reason mask, status or reset cause.
    pub reason: u64,
    pub description: Text,
    pub nearest: Option<Allocation>,
    /// How many older frees were forgotten, if one of them may have been at the address; or 0.
    pub forgotten_frees: u64,
}

impl Fault {
    /// The driver rounds a fault's address down to a page of this size.
    pub const PAGE_BYTES: u64 = 4096;

    /// As the file holds it.
    pub fn entry(&self) -> names::Fault {
        let buffer = self.nearest.unwrap_or_default();
        names::Fault {
            kind: self.kind as u32,
            gpu: self.gpu,
            queue: self.queue,
            ns: self.ns,
            address: self.address,
            reason: self.reason,
            buffer_address: buffer.address,
            buffer_bytes: buffer.bytes,
            buffer_is_managed: buffer.is_managed,
            buffer_is_freed: buffer.is_freed,
            buffer_freed_ns: buffer.freed_ns.unwrap_or(0),
            forgotten_frees: self.forgotten_frees,
            description: self.description.as_bytes().into(),
        }
    }
}

/// The allocation nearest to a faulting address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub is_managed: bool,
    pub is_freed: bool,
    /// Unknown for managed memory, which is freed without a call to the runtime.
    pub freed_ns: Option<u64>,
}

impl Allocation {
    /// How many bytes it is from the page of a fault at `address`; 0 if it reaches into that.
    pub fn distance_from_fault(&self, address: u64) -> u64 {
        let end = self.address.saturating_add(self.bytes);
        let before_it = self
            .address
            .saturating_sub(address | (Fault::PAGE_BYTES - 1));
        before_it.max(address.saturating_add(1).saturating_sub(end))
    }
}

/// A sentence that the shim left for the user.
#[derive(Clone, Debug)]
pub struct Note {
    pub kind: NoteKind,
    pub ns: u64,
    pub text: Text,
}
