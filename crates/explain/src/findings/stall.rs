//! Work that waits: in a cycle, for the host, or for no visible reason.

use super::case::Case;
use super::cause::Cause;
use super::streams;
use crate::Verdict;
use crate::waits::{Subject, list};
use hsatap_trace::text::count;
use hsatap_trace::units::duration;

/// The most steps of a cycle that are spelt out.
const MAX_STEPS: usize = 96;

/// A young cycle may be an illusion of signals that are being reused, so it must be overdue.
pub fn deadlock(case: &Case, cycle: &[usize]) -> Option<Cause> {
    let process = case.process;
    let age_ns = cycle
        .iter()
        .map(|&node| process.age_ns(node))
        .min()
        .filter(|&age| case.is_overdue(age))?;
    let mut queues: Vec<String> = cycle
        .iter()
        .filter_map(|&node| Some(process.queue_of(node)?.label()))
        .collect();
    queues.dedup();
    if queues.len() > 1 && queues.first() == queues.last() {
        queues.pop();
    }
    let summary = match queues.len() {
        0 => format!(
            "deadlock: copies have waited for each other for {}",
            duration(age_ns)
        ),
        1 => format!(
            "deadlock: {} has waited in a cycle for {}",
            queues[0],
            duration(age_ns)
        ),
        _ => format!(
            "deadlock: {} have waited for each other in a cycle for {}",
            list(queues.into_iter(), 8),
            duration(age_ns)
        ),
    };
    let mut details = vec![
        "The cycle:".to_owned(),
        format!("  {}", process.node_label(cycle[0])),
    ];
    for (&from, &to) in cycle
        .iter()
        .zip(cycle.iter().cycle().skip(1))
        .take(MAX_STEPS)
    {
        let verb = match (process.nodes[from].subject, process.nodes[to].subject) {
            (Subject::Signal(_), _) => "is set by",
            (_, Subject::Signal(_)) => "waits for",
            _ => "held back by",
        };
        let back = if to == cycle[0] {
            ", where the cycle began"
        } else {
            ""
        };
        details.push(format!("  → {verb} {}{back}", process.node_label(to)));
    }
    details.extend(
        (cycle.len() > MAX_STEPS)
            .then(|| format!("  → and {} more steps", cycle.len() - MAX_STEPS)),
    );
    Some(case.cause(Verdict::Deadlock, summary, details, cycle))
}

/// Only work on the GPU counts as waiting here: a thread may wait for another as long as it likes.
pub fn wait_for_host(case: &Case, node: usize) -> Option<Cause> {
    let process = case.process;
    let Subject::Signal(handle) = process.nodes[node].subject else {
        return None;
    };
    let needs_it = |&waiter: &usize| {
        process.needs_help[waiter] && !matches!(process.nodes[waiter].subject, Subject::Thread(_))
    };
    let waiters = process.nodes[node].waiters.iter().copied().filter(needs_it);
    let waiter = waiters.max_by_key(|&waiter| process.age_ns(waiter))?;
    let age_ns = process.age_ns(waiter).min(process.age_ns(node));
    if !case.is_overdue(age_ns) {
        return None;
    }
    if let Some(deadlock) = streams::value_wait_on_shared_queue(case, waiter) {
        return Some(deadlock);
    }
    let summary = format!(
        "the host must set signal {handle:#x}, since no submitted work will: {} has waited for it for {}",
        process.node_label(waiter),
        duration(age_ns),
    );
    let mut details = signal_details(case, handle);
    if let Some(queue) = process.queue_of(waiter) {
        details.extend(
            queue
                .blocked
                .iter()
                .flat_map(|blocked| case.origin(blocked.packet.context)),
        );
        if queue.unknown.kernels > 0 {
            let names = process.kernel_names(&queue.unknown);
            details.push(format!(
                "Before the barrier, untimed and not known to have finished: {names}"
            ));
        }
    }
    details.extend(
        process
            .copy(waiter)
            .iter()
            .flat_map(|copy| case.origin(copy.context)),
    );
    details.extend(streams::other_streams_behind(case, waiter));
    Some(case.cause(Verdict::WaitsForHost, summary, details, &[node]))
}

fn signal_details(case: &Case, handle: u64) -> Vec<String> {
    let (process, mut lines) = (case.process, Vec::new());
    let entry = process.signals.of(handle).entry;
    lines.extend(
        entry
            .and_then(|entry| entry.value)
            .map(|value| format!("Its value: {value}")),
    );
    if let Some((id, creator)) =
        entry.and_then(|entry| Some((entry.creator, process.trace.thread(entry.creator)?)))
    {
        let blocked = creator
            .wait
            .map(|wait| format!(", which is itself blocked on signal {:#x}", wait.signal));
        lines.push(format!(
            "Created by: {}{}",
            process.thread_label(id),
            blocked.unwrap_or_default()
        ));
    }
    lines.push(if entry.is_some_and(|entry| entry.destroyed) {
        "The program has destroyed this signal, so nothing can set it any more.".into()
    } else {
        "Look for a stream callback that blocks, a user event that is never completed, or work that was never submitted.".into()
    });
    if process.trace.accounting.filtered > 0 {
        let filtered = count(process.trace.accounting.filtered, "kernel");
        lines.push(format!(
            "{filtered} went unrecorded by choice; one of them may be what sets it."
        ));
    }
    lines
}

/// Something that is free to finish and does not.
pub fn unexplained_stall(case: &Case, node: usize) -> Option<Cause> {
    let (process, age_ns) = (case.process, case.process.age_ns(node));
    let queue = process.queue_of(node);
    let (verdict, advice) = match process.nodes[node].subject {
        _ if !case.is_overdue(age_ns) => return None,
        Subject::Running(_) if process.running(node)?.suspects.kernels == 0 => (
            Verdict::StuckKernel,
            "It waits for nothing that the trace shows. The GPU may be hung or taken by another process; see the kernel log (dmesg).",
        ),
        Subject::Copy(_) => (
            Verdict::StuckKernel,
            "It waits for nothing that the trace shows. The copy engine may be hung; see the kernel log (dmesg), or try HSA_ENABLE_SDMA=0.",
        ),
        Subject::Barrier(_) if !is_at_work(case, node) => (
            Verdict::WaitsForHost,
            "It is hsatap that holds this queue. Shorten HSATAP_SERIALIZE_TIMEOUT, or run without serialising and shuffling.",
        ),
        _ => return None,
    };
    let summary = format!(
        "{} has not finished in {}",
        process.node_label(node),
        duration(age_ns)
    );
    let mut details = vec![advice.to_owned()];
    details.extend(queue.and_then(|queue| case.unrecorded_kernels(queue)));
    details.extend(process.gpu_of(node).and_then(|gpu| case.gpu_line(gpu)));
    Some(case.cause(verdict, summary, details, &[node]))
}

/// Whether another queue of a gate's GPU has work of its own, which the gate may be shut for.
fn is_at_work(case: &Case, gate: usize) -> bool {
    let gpu = case.process.gpu_of(gate);
    let mut queues = case.process.queues.iter().filter(|it| Some(it.gpu) == gpu);
    queues.any(|queue| {
        let blocked = queue.blocked.as_ref();
        queue.running.is_some() || blocked.is_some_and(|it| !it.signals.is_empty())
    })
}
