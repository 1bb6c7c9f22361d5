//! Memory faults, queue errors and hardware exceptions.

use super::case::Case;
use super::cause::{Cause, MAX_CAUSES, capitalized, identity};
use super::kernel;
use crate::waits::{list, name};
use crate::{Verdict, calls};
use hsatap_trace::text::count;
use hsatap_trace::units::{self, bytes, duration};
use hsatap_trace::{Allocation, Buffer, Fault, FaultKind};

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
/// The bits of `hsa_amd_memory_error_reason_t`.
const ERROR_REASONS: [(u64, &str); 1] = [(1 << 0, "the memory is in use")];
/// The bits of `hsa_amd_hw_exception_reset_cause_t`.
const RESET_CAUSES: [(u64, &str); 2] = [(1 << 0, "GPU hang"), (1 << 1, "ECC error")];

pub fn fault(case: &Case, fault: &Fault) -> Cause {
    let process = case.process;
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
    details.extend(match fault.kind {
        FaultKind::Memory => Some(whereabouts(fault)),
        FaultKind::MemoryError => (fault.nearest)
            .filter(|it| it.address == fault.address)
            .map(|it| format!("The program was freeing {}.", buffer(it))),
        _ => None,
    });
    if fault.kind == FaultKind::Memory {
        details.extend(pointers_near(case, fault, &nodes));
    }
    for &node in &nodes {
        details.push(format!("In flight: {}", process.node_label(node)));
        if let Some((queue, running)) = process.queue_of(node).zip(process.running(node)) {
            details.extend(
                kernel::running_details(case, queue, running, None)
                    .iter()
                    .map(|line| format!("  {line}")),
            );
        }
    }
    details.extend(untimed_tails(case, fault));
    if nodes.len() > 1 {
        details.push("To tell which kernel it was, run again with HSATAP_SERIALIZE=all.".into());
    }
    Cause {
        identity: identity(&(fault.ns, fault.address)),
        suspects: vec![case.suspect(fault.gpu)],
        ..case.cause(Verdict::Fault, summary, details, &nodes)
    }
}

/// Sentences on the arguments in flight whose buffer is the nearest to the fault.
fn pointers_near(case: &Case, fault: &Fault, nodes: &[usize]) -> Vec<String> {
    let process = case.process;
    let running = nodes.iter().filter_map(|&node| process.running(node));
    let kernels = running
        .flat_map(|it| [&it.suspects, &it.alongside])
        .flat_map(|it| it.launches());
    let mut found = Vec::new();
    for (kernel, _) in kernels {
        let Some(arguments) = process.trace.arguments(kernel.kernel_arguments) else {
            continue;
        };
        for (argument, pointer) in arguments.pointers() {
            let Some(buffer) = pointer.buffer else {
                continue;
            };
            let distance = Allocation {
                address: buffer.address,
                bytes: buffer.bytes,
                ..Allocation::default()
            }
            .distance_from_fault(fault.address);
            if distance <= buffer.bytes.max(Fault::PAGE_BYTES) {
                let subject = format!(
                    "{} of {}",
                    name(&argument.label(Some(pointer))),
                    process.kernel_name(kernel.argument)
                );
                found.push((
                    distance,
                    format!(
                        "{} {}.",
                        capitalized(&subject),
                        target(case, pointer.address, buffer)
                    ),
                ));
            }
        }
    }
    let least = found.iter().map(|it| it.0).min();
    found
        .into_iter()
        .filter(|it| Some(it.0) == least)
        .map(|it| it.1)
        .take(MAX_CAUSES)
        .collect()
}

/// Such as `points at a 4 MiB buffer at 0x7f00, allocated in main at a.cpp:7`.
fn target(case: &Case, address: u64, target: Buffer) -> String {
    let place = match address.saturating_sub(target.address) {
        0 => "at".into(),
        offset if offset < target.bytes => format!("{} into", count(offset, "byte")),
        offset => format!("{} past the end of", count(offset - target.bytes, "byte")),
    };
    let line = |context| {
        Some(
            calls::locate(
                case.process,
                &case.process.trace.context(context)?,
                case.options,
            )?
            .0,
        )
    };
    let allocated = line(target.allocated_in).map(|it| format!(", allocated in {it}"));
    let freed = target.is_freed.then(|| match line(target.freed_in) {
        Some(line) => format!(", and freed before the launch in {line}"),
        None => ", and freed before the launch".into(),
    });
    let described = buffer(Allocation {
        address: target.address,
        bytes: target.bytes,
        ..Allocation::default()
    });
    format!(
        "points {place} {described}{}{}",
        allocated.unwrap_or_default(),
        freed.unwrap_or_default()
    )
}

/// Whether a fault can be why this stands still. A queue's error stops that queue, and any other
/// fault its GPU; the host may then fail to set a signal.
pub fn follows_a_fault(case: &Case, cause: &Cause) -> bool {
    let process = case.process;
    let stops = |fault: &Fault, node: usize| match (process.queue_of(node), fault.queue) {
        (Some(queue), number @ 1..) => queue.id == number,
        _ => (fault.gpu.zip(process.gpu_of(node))).is_none_or(|(one, other)| one == other),
    };
    let mut faults = process.trace.faults.iter().take(MAX_CAUSES);
    faults.any(|fault| cause.nodes.iter().any(|&(_, node)| stops(fault, node)))
}

/// Kernels that may have been in flight although nothing proves it.
fn untimed_tails(case: &Case, fault: &Fault) -> Vec<String> {
    let queues = case.process.queues.iter().filter(|queue| {
        queue.unknown.kernels > 0
            && fault.gpu.is_none_or(|gpu| gpu == queue.gpu)
            && [0, queue.id].contains(&fault.queue)
    });
    let lines = queues.map(|queue| {
        format!(
            "Untimed, and possibly in flight on {}: {}",
            queue.label(),
            case.process.kernel_names(&queue.unknown)
        )
    });
    lines.take(MAX_CAUSES).collect()
}

fn what_happened(fault: &Fault) -> String {
    let gpu = fault.gpu.map_or("a GPU".into(), |gpu| format!("GPU {gpu}"));
    match fault.kind {
        FaultKind::Memory => format!("{gpu} had a memory fault at address {:#x}", fault.address),
        FaultKind::MemoryError => format!(
            "the runtime had a fatal memory error: it could not free the memory at {:#x}",
            fault.address
        ),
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
        FaultKind::MemoryError => &ERROR_REASONS,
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

/// A sentence on where in the faulting page's surroundings the access was. A buffer is named only
/// if the page touches it, or if it is nearer than it is long and no forgotten one can have been there.
fn whereabouts(fault: &Fault) -> String {
    let first = fault.address;
    let last = first | (Fault::PAGE_BYTES - 1);
    let is_related = |it: &Allocation| match it.distance_from_fault(first) {
        0 => true,
        gap => fault.forgotten_frees == 0 && gap <= it.bytes.max(Fault::PAGE_BYTES),
    };
    let Some(nearest) = fault.nearest.filter(is_related) else {
        return match fault.forgotten_frees {
            0 => "No allocation of the program's is known near that address.".into(),
            frees => format!(
                "No live or recently freed buffer is at that address. hsatap has forgotten {}, of which one may have been there.",
                count(frees, "older free")
            ),
        };
    };
    let (start, end) = (
        nearest.address,
        nearest.address.saturating_add(nearest.bytes),
    );
    let place = if last < start {
        format!(
            "{} before the start of",
            between(start - last, start - first)
        )
    } else if first >= end {
        format!("{} past the end of", between(first - end, last - end))
    } else if first >= start && last < end {
        format!("{} into", between(first - start, last - start))
    } else {
        "in a page that holds an end of".into()
    };
    let freed = match nearest.freed_ns {
        Some(ns) => format!(
            ", which was freed {} earlier",
            duration(fault.ns.saturating_sub(ns))
        ),
        None if nearest.is_freed => ", which has been freed".into(),
        None => String::new(),
    };
    format!("The access was {place} {}{freed}.", buffer(nearest))
}

/// Such as `0 to 4,095 bytes`.
fn between(least: u64, most: u64) -> String {
    match least == most {
        true => count(most, "byte"),
        false => format!("{} to {}", units::count(least), count(most, "byte")),
    }
}

/// Such as `a 4 MiB buffer at 0x7f00`.
fn buffer(buffer: Allocation) -> String {
    let size = bytes(buffer.bytes).replace(".00 ", " ").replace(".0 ", " ");
    let kind = if buffer.is_managed { "managed " } else { "" };
    format!("a {size} {kind}buffer at {:#x}", buffer.address)
}
