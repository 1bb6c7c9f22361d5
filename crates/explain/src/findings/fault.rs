//! Memory faults, queue errors and hardware exceptions.

use super::{Case, Cause, MAX_CAUSES};
use crate::Verdict;
use crate::waits::{list, name};
use hsatap_trace::text::count;
use hsatap_trace::units::{bytes, duration};
use hsatap_trace::{Allocation, Fault, FaultKind};

/// The bits of `hsa_amd_memory_fault_reason_t`.
const MEMORY_REASONS: [(u64, &str); 8] = [
    (1 << 0, "page not present"),
    (1 << 1, "write to a read-only page"),
    (1 << 2, "execution of a page that forbids it"),
    (1 << 3, "access to a host-only page"),
    (1 << 4, "DRAM ECC error"),
    (1 << 5, "the address is imprecise"),
    (1 << 6, "SRAM ECC error"),
    (1 << 31, "GPU reset after a hang"),
];
/// The bits of `hsa_amd_hw_exception_reset_cause_t`.
const RESET_CAUSES: [(u64, &str); 2] = [(1 << 0, "GPU hang"), (1 << 1, "ECC error")];

impl Case<'_> {
    pub(super) fn fault(&self, fault: &Fault) -> Cause {
        let process = self.process;
        let in_flight = |&node: &usize| {
            let is_work = process.running(node).is_some()
                || process.copy(node).is_some() && process.nodes[node].on.is_empty();
            let queue = process.queue_of(node).map(|queue| queue.id);
            let there = fault.gpu.is_none() || fault.gpu == process.gpu_of(node);
            is_work && there && (fault.queue == 0 || queue == Some(fault.queue))
        };
        let nodes: Vec<usize> = (0..process.nodes.len())
            .filter(in_flight)
            .take(MAX_CAUSES)
            .collect();
        let mut summary = what_happened(fault);
        if !nodes.is_empty() {
            summary += &format!(
                ", while running {}",
                list(nodes.iter().map(|&node| process.subject_label(node)), 3)
            );
        }
        let mut details = vec![format!("Reason: {}", reason(fault))];
        if fault.kind == FaultKind::Memory {
            details.push(match fault.nearest {
                Some(nearest) => format!("The address is {}.", whereabouts(fault, nearest)),
                None => "No allocation of the program's is known near that address.".into(),
            });
        }
        for &node in &nodes {
            details.push(format!("In flight: {}", process.node_label(node)));
            if let Some((queue, running)) = process.queue_of(node).zip(process.running(node)) {
                details.extend(
                    self.running_details(queue, running, None)
                        .iter()
                        .map(|line| format!("  {line}")),
                );
            }
        }
        details.extend(self.untimed_tails(fault));
        if nodes.len() > 1 {
            details
                .push("To tell which kernel it was, run again with HSATAP_SERIALIZE=all.".into());
        }
        self.cause(Verdict::Fault, summary, details, &nodes)
    }

    /// Kernels that may have been in flight although nothing proves it.
    fn untimed_tails(&self, fault: &Fault) -> Vec<String> {
        let queues = self.process.queues.iter().filter(|queue| {
            queue.unknown.kernels > 0
                && fault.gpu.is_none_or(|gpu| gpu == queue.gpu)
                && [0, queue.id].contains(&fault.queue)
        });
        let lines = queues.map(|queue| {
            format!(
                "Untimed, and possibly in flight on {}: {}",
                queue.label(),
                self.process.kernel_names(&queue.unknown)
            )
        });
        lines.take(MAX_CAUSES).collect()
    }
}

fn what_happened(fault: &Fault) -> String {
    let gpu = fault.gpu.map_or("a GPU".into(), |gpu| format!("GPU {gpu}"));
    match fault.kind {
        FaultKind::Memory => format!("{gpu} had a memory fault at address {:#x}", fault.address),
        FaultKind::QueueError if fault.queue != 0 => {
            format!("{gpu} queue {} had an error", fault.queue)
        }
        FaultKind::QueueError => format!("a queue of {gpu} had an error"),
        FaultKind::HardwareException => format!("{gpu} had a hardware exception"),
    }
}

fn reason(fault: &Fault) -> String {
    let meanings: &[(u64, &str)] = match fault.kind {
        FaultKind::Memory => &MEMORY_REASONS,
        FaultKind::HardwareException => &RESET_CAUSES,
        FaultKind::QueueError => &[],
    };
    let known = meanings
        .iter()
        .filter(|(bit, _)| fault.reason & bit != 0)
        .map(|(_, meaning)| meaning.to_string());
    let mut parts: Vec<String> = known.collect();
    parts.extend((!fault.description.is_empty()).then(|| name(&fault.description)));
    let words = if parts.is_empty() {
        "not given".into()
    } else {
        parts.join("; ")
    };
    format!("{words} (code {:#x})", fault.reason)
}

/// Such as `64 bytes past the end of a 4.00 MiB buffer at 0x7f00`.
fn whereabouts(fault: &Fault, nearest: Allocation) -> String {
    let distance = |distance: u64| {
        if distance < 1 << 20 {
            count(distance, "byte")
        } else {
            bytes(distance)
        }
    };
    let place = match fault.address.checked_sub(nearest.address) {
        None => format!(
            "{} before the start of",
            distance(nearest.address - fault.address)
        ),
        Some(offset) if offset < nearest.bytes => format!("{} into", distance(offset)),
        Some(offset) if offset == nearest.bytes => "just past the end of".into(),
        Some(offset) => format!("{} past the end of", distance(offset - nearest.bytes)),
    };
    let freed = nearest.freed_ns.map(|ns| {
        format!(
            ", which was freed {} earlier",
            duration(fault.ns.saturating_sub(ns))
        )
    });
    let size = bytes(nearest.bytes)
        .replace(".00 ", " ")
        .replace(".0 ", " ");
    format!(
        "{place} a {size} buffer at {:#x}{}",
        nearest.address,
        freed.unwrap_or_default()
    )
}
