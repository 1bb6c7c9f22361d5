//! GPU faults and queue errors, which the runtime may answer by aborting the process.

use super::allocations::Allocations;
use super::gpu::Gpus;
use crate::sys::clock;
use hsa_abi::{EVENT_HARDWARE_EXCEPTION, EVENT_MEMORY_ERROR, EVENT_MEMORY_FAULT, SystemEvent};
use hsatap_trace::{Fault, FaultKind};

/// A fault of this kind, now, of which nothing else is known yet.
pub fn bare(kind: FaultKind) -> Fault {
    Fault {
        kind,
        ns: clock::boot_ns(),
        gpu: None,
        queue: 0,
        address: 0,
        reason: 0,
        description: "".into(),
        nearest: None,
        forgotten_frees: 0,
    }
}

/// The fault that an event tells of, if any.
pub fn of_event(event: &SystemEvent, gpus: Gpus, allocations: &Allocations) -> Option<Fault> {
    let (kind, address, reason) = match event.kind {
        EVENT_MEMORY_FAULT => (FaultKind::Memory, event.detail, event.reason.into()),
        EVENT_MEMORY_ERROR => (FaultKind::MemoryError, event.detail, event.reason.into()),
        EVENT_HARDWARE_EXCEPTION => (FaultKind::HardwareException, 0, event.detail >> 32),
        _ => return None,
    };
    let mut fault = Fault {
        gpu: gpus.of(event.agent).map(|gpu| gpu.number),
        address,
        reason,
        ..bare(kind)
    };
    if kind != FaultKind::HardwareException {
        fault.nearest = allocations.nearest(address);
        fault.forgotten_frees = allocations.forgotten_at(address);
    }
    Some(fault)
}
