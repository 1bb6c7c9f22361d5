//! A kernel that does not end.

use super::case::Case;
use super::cause::Cause;
use super::streams;
use crate::Verdict;
use crate::waits::{Running, Standing, name};
use hsatap_trace::text::{count, direction};
use hsatap_trace::units::{self, duration};
use hsatap_trace::{Mode, Packet};

/// The most suspects that are described one by one.
const MAX_SUSPECTS: usize = 6;

pub fn stuck_kernel(case: &Case, node: usize) -> Option<Cause> {
    let (process, age_ns) = (case.process, case.process.age_ns(node));
    let (queue, running) = process.queue_of(node).zip(process.running(node))?;
    if running.suspects.kernels == 0 || !case.is_overdue(age_ns) {
        return None;
    }
    let own_ns = age_ns.saturating_sub(allowance_ns(case, running));
    if !case.is_overdue(own_ns) || own_ns <= patience_ns(case, running) {
        return None;
    }
    if let Some(deadlock) = streams::value_wait_on_shared_queue(case, node) {
        return Some(deadlock);
    }
    let (what, age) = (process.running_label(running), duration(age_ns));
    let place = process.place_label(queue, node);
    let summary = match running.suspects.kernels {
        1 => {
            let in_graph = process
                .packet(node)
                .and_then(|it| streams::place_in_graph(case, queue.id, &it));
            let in_graph = in_graph.map(|it| format!(", as {it}")).unwrap_or_default();
            format!("{what} has been running for {age} on {place}{in_graph}")
        }
        _ => format!("{what} is stuck: nothing has been seen to finish for {age} on {place}"),
    };
    let mut details = running_details(case, queue, running, Some(age_ns));
    details.extend(streams::other_streams_behind(case, node));
    Some(case.cause(Verdict::StuckKernel, summary, details, &[node]))
}

/// For how long the slowest suspect may usually run.
fn patience_ns(case: &Case, running: &Running) -> u64 {
    let (history, suspects) = (case.history(), running.suspects.launches());
    let of = |(first, _): &(Packet, u64)| history.patience_ns(case.process.trace, first.argument);
    suspects.iter().map(of).max().unwrap_or(0)
}

/// Twice what all suspects but the slowest usually take. A long row of untimed kernels may keep
/// a queue busy without any of them being stuck.
fn allowance_ns(case: &Case, running: &Running) -> u64 {
    let (mut total, mut slowest) = (0u64, 0);
    for (first, count) in running.suspects.launches() {
        let usual_ns = case
            .history()
            .usual(case.process.trace, first.argument)
            .map_or(0, |usual| usual.median_ns);
        (total, slowest) = (
            total.saturating_add(usual_ns.saturating_mul(count)),
            slowest.max(usual_ns),
        );
    }
    (total - slowest).saturating_mul(2)
}

/// Lines on what a queue is running, compared with `age_ns` if that is given.
pub fn running_details(
    case: &Case,
    queue: &Standing,
    running: &Running,
    age_ns: Option<u64>,
) -> Vec<String> {
    let process = case.process;
    let (suspects, mut lines) = (running.suspects.launches(), Vec::new());
    if let [(only, 1)] = &suspects[..] {
        lines = kernel_details(case, queue.id, only, age_ns);
    } else if !suspects.is_empty() {
        lines.push(match process.trace.process.mode {
            Mode::Light => "Light mode times only a sample, so it could be any of these; HSATAP_MODE=full tells which.",
            Mode::Full => "These kernels were not timed one by one, so it could be any of them.",
        }.into());
        for (first, times) in suspects.iter().take(MAX_SUSPECTS) {
            lines.push(format!(
                "{} ({}):",
                process.kernel_name(first.argument),
                count(*times, "call")
            ));
            let which = if *times == 1 { "It" } else { "The first" };
            let in_graph = streams::place_in_graph(case, queue.id, first);
            lines.extend(in_graph.map(|it| format!("  {which} is {it}")));
            lines.extend(
                kernel_details(case, queue.id, first, None)
                    .iter()
                    .map(|line| format!("  {line}")),
            );
        }
    }
    if running.alongside.kernels > 0 {
        lines.push(format!(
            "Also in flight on that queue: {}",
            process.kernel_names(&running.alongside)
        ));
    }
    if let Some(launch) = queue.last_finished {
        lines.push(format!(
            "Last finished on that queue: {}",
            process.kernel_name(launch)
        ));
    }
    lines.extend(case.unrecorded_kernels(queue));
    lines.extend(case.gpu_line(queue.gpu));
    lines
}

fn kernel_details(case: &Case, queue: u32, kernel: &Packet, age_ns: Option<u64>) -> Vec<String> {
    let trace = case.process.trace;
    let whole_name = name(trace.kernel_name(kernel.argument));
    let is_shortened = whole_name != case.process.kernel_name(kernel.argument);
    let copy = trace.copy_run_by(queue, kernel).map(|copy| {
        format!(
            "It copies {} from {}",
            units::bytes(copy.amount),
            direction(copy.source, copy.destination)
        )
    });
    let shape = case
        .process
        .trace
        .launches
        .get(kernel.argument)
        .map(|launch| {
            let size = |[x, y, z]: [u32; 3]| format!("{x}×{y}×{z}");
            format!(
                "Launch: grid {} work-items, workgroup {}, dispatch {}",
                size(launch.grid),
                size(launch.workgroup),
                kernel.index
            )
        });
    let whole_name = is_shortened.then(|| format!("Name: {whole_name}"));
    [whole_name, copy, shape]
        .into_iter()
        .flatten()
        .chain([usual_line(case, kernel, age_ns)])
        .chain(case.origin(kernel.context))
        .collect()
}

fn usual_line(case: &Case, kernel: &Packet, age_ns: Option<u64>) -> String {
    let Some(usual) = case.history().usual(case.process.trace, kernel.argument) else {
        return "Usual duration: unknown, since no earlier call was timed".into();
    };
    let comparison = match age_ns.map(|age_ns| (age_ns, age_ns / usual.median_ns.max(1))) {
        Some((age_ns, _)) if age_ns <= usual.longest_ns => {
            "; it may only be slow, so try a longer --stuck-after".into()
        }
        Some((_, times @ 2..)) => format!(
            "; this call has taken {} times as long",
            units::count(times)
        ),
        _ => String::new(),
    };
    let (median, longest) = (duration(usual.median_ns), duration(usual.longest_ns));
    format!(
        "Usual duration: {median} (at most {longest} in {}){comparison}",
        count(usual.calls, "timed call")
    )
}
