//! Recording GPU faults and queue errors, just before the runtime aborts the process.

use super::Session;
use crate::queue::Lane;
use crate::sys::clock;
use hsa_abi::{EVENT_HARDWARE_EXCEPTION, EVENT_MEMORY_FAULT, Status, SystemEvent};
use hsatap_trace::format::names::{FaultKind, Kind};
use hsatap_trace::write::Priority;

struct Fault {
    kind: FaultKind,
    gpu: Option<u32>,
    queue: u32,
    address: u64,
    reason: u64,
    description: String,
}

pub fn system_event(session: &'static Session, event: &SystemEvent) {
    let (kind, address, reason) = match event.kind {
        EVENT_MEMORY_FAULT => (FaultKind::Memory, event.detail, event.reason.into()),
        EVENT_HARDWARE_EXCEPTION => (FaultKind::HardwareException, 0, event.detail >> 32),
        _ => return,
    };
    let gpu = session.gpu_of(event.agent).map(|gpu| gpu.number);
    record(
        session,
        Fault {
            kind,
            gpu,
            queue: 0,
            address,
            reason,
            description: String::new(),
        },
    );
}

pub fn queue_error(session: &'static Session, lane: Option<&Lane>, status: Status) {
    let fault = Fault {
        kind: FaultKind::QueueError,
        gpu: lane.map(|lane| lane.gpu.number),
        queue: lane.map_or(0, Lane::queue_id),
        address: 0,
        reason: status.into(),
        description: session.runtime.status_text(status),
    };
    record(session, fault);
}

fn record(session: &'static Session, fault: Fault) {
    let file = session.recorder.file;
    let nearest =
        (fault.kind == FaultKind::Memory).then(|| session.allocations.nearest(fault.address));
    let nearest = nearest.flatten().unwrap_or_default();
    let words = [
        fault.kind as u64,
        clock::boot_ns(),
        fault.gpu.map_or(0, |gpu| u64::from(gpu) + 1),
        fault.queue.into(),
        fault.address,
        fault.reason,
        file.define_text(fault.description.as_bytes(), Priority::Vital)
            .into(),
        nearest.address,
        nearest.bytes,
        nearest.freed_ns,
    ];
    file.define(Kind::Fault, &words, Priority::Vital);
    // What has finished by now must not be taken for a suspect.
    session.collector.flush(session);
}
