//! GPU faults and queue errors, which the runtime may answer by aborting the process.

use super::allocations::Allocations;
use super::gpu::Gpus;
use crate::sys::clock;
use hsa_abi::{EVENT_HARDWARE_EXCEPTION, EVENT_MEMORY_FAULT, SystemEvent};
use hsatap_trace::format::names::{FaultKind, Kind};
use hsatap_trace::write::{Priority, TraceFile};

pub struct Fault {
    pub kind: FaultKind,
    pub gpu: Option<u32>,
    pub queue: u32,
    pub address: u64,
    pub reason: u64,
    pub description: String,
}

impl Fault {
    /// The fault that an event tells of, if any.
    pub fn of_event(event: &SystemEvent, gpus: Gpus) -> Option<Self> {
        let (kind, address, reason) = match event.kind {
            EVENT_MEMORY_FAULT => (FaultKind::Memory, event.detail, event.reason.into()),
            EVENT_HARDWARE_EXCEPTION => (FaultKind::HardwareException, 0, event.detail >> 32),
            _ => return None,
        };
        Some(Self {
            kind,
            gpu: gpus.of(event.agent).map(|gpu| gpu.number),
            queue: 0,
            address,
            reason,
            description: String::new(),
        })
    }

    pub fn record(&self, file: &TraceFile, allocations: &Allocations) {
        let nearest = (self.kind == FaultKind::Memory).then(|| allocations.nearest(self.address));
        let nearest = nearest.flatten().unwrap_or_default();
        let description = file.define_text(self.description.as_bytes(), Priority::Vital);
        let words = [
            self.kind as u64,
            clock::boot_ns(),
            self.gpu.map_or(0, |gpu| u64::from(gpu) + 1),
            self.queue.into(),
            self.address,
            self.reason,
            description.into(),
            nearest.address,
            nearest.bytes,
            nearest.freed_ns,
        ];
        file.define(Kind::Fault, &words, Priority::Vital);
    }
}
