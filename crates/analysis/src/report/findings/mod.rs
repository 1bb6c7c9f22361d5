//! The few sentences with which a report opens.

mod host;
mod ranks;

use hsatap_trace::Trace;
use hsatap_trace::text::count;

use super::{Cause, PartKind, Report};
use crate::Scope;
use hsatap_explain::{Options, Verdict, explain};
use hsatap_trace::units::{self, duration, percent};

/// A step this many times as long as the median is worth a mention.
const SLOW_STEP: f64 = 1.5;

/// The most faults that are told of.
const MAX_FAULTS: usize = 3;

pub(super) fn write(scope: &Scope, report: &Report) -> Vec<String> {
    let traces = scope.processes.iter().map(|view| view.trace);
    let mut sentences = faults(traces, scope.run.traces.len() > 1);
    if let Some(reason) = &report.empty_reason {
        let reason = reason.trim_end_matches('.');
        sentences.push(format!("Nothing to report: {reason}."));
        return sentences;
    }
    sentences.extend(scope.span_note());
    let findings = [
        incomplete,
        sampling,
        top_kernel,
        host::top_line,
        idle,
        host::activities,
        host::idle_at_calls,
        host::longest_wait,
        steps,
        host::graphs,
        host::rebuilt_graph,
        host::ranges,
        ranks::straggler,
        ranks::waiting,
        critical_path,
        unnatural_order,
        not_alone,
    ];
    sentences.extend(findings.iter().filter_map(|finding| finding(report)));
    sentences
}

/// A sentence for each of the first faults in these traces, safe for a terminal.
pub fn faults<'a>(traces: impl Iterator<Item = &'a Trace>, names_process: bool) -> Vec<String> {
    let sentences = traces.filter(|it| !it.faults.is_empty()).flat_map(|trace| {
        let explanation = explain(std::slice::from_ref(trace), &Options::default());
        let place = match names_process {
            true => format!(" in {}", explanation.processes[0].label),
            false => String::new(),
        };
        let faults = explanation.findings.into_iter();
        faults
            .filter(|it| it.verdict == Verdict::Fault)
            .map(move |fault| {
                let summary = fault.summary.strip_suffix('.').unwrap_or(&fault.summary);
                format!("{summary}{place}; `hsatap explain` tells more.")
            })
    });
    sentences.take(MAX_FAULTS).collect()
}

fn incomplete(report: &Report) -> Option<String> {
    let (kernels, seen) = (&report.kernels, &report.disturbance);
    let untimed = if seen.sampled { 0 } else { kernels.untimed };
    let reasons = report.untimed.iter().map(|row| match report.untimed.len() {
        1 => row.reason.describe().into(),
        _ => format!("{} {}", units::count(row.kernels), row.reason.describe()),
    });
    let why_untimed = match Vec::from_iter(reasons).join("; ") {
        reasons if reasons.is_empty() => reasons,
        reasons => format!(" ({reasons})"),
    };
    let parts = [
        (
            kernels.unfinished,
            "unfinished kernel",
            " (`hsatap explain` says why)",
        ),
        (kernels.overwritten, "overwritten kernel", ""),
        (kernels.filtered, "unrecorded kernel", ""),
        (untimed, "untimed kernel", &why_untimed),
        (seen.unknown_packets, "unknown packet", ""),
        (seen.missed_packets, "missed packet", ""),
        (seen.untraced_queues, "untraced queue", ""),
    ];
    let present = parts.iter().filter(|part| part.0 > 0);
    let parts: Vec<String> = present
        .map(|&(n, noun, hint)| format!("{}{hint}", count(n, noun)))
        .collect();
    (!parts.is_empty()).then(|| format!("The times leave out {}.", parts.join(", ")))
}

fn sampling(report: &Report) -> Option<String> {
    report.disturbance.sampled.then(|| {
        let mut missed = report.top.iter().filter(|row| row.timed == 0);
        let unsampled = missed.next().map_or(String::new(), |first| {
            let others = match missed.count() as u64 {
                0 => String::new(),
                number => format!(" or {}", count(number, "other name")),
            };
            let name = &first.name.short_name;
            format!(", and none of {name}{others}, whose time is missing from the shares")
        });
        format!(
            "Light mode timed {} of {}{unsampled}. Calls are exact and totals marked ~ are estimates; busy time covers only the sample, and gaps and steps are unknown.",
            report.kernels.timed,
            count(report.kernels.submitted, "kernel")
        )
    })
}

fn top_kernel(report: &Report) -> Option<String> {
    let top = report.top.first()?;
    let totals = report.top.iter().map(|row| row.likely_total_ns());
    Some(format!(
        "{} takes {}{} of the kernel time: {} of {} on average.",
        top.name.short_name,
        if report.disturbance.sampled {
            "about "
        } else {
            ""
        },
        percent(top.likely_total_ns(), totals.fold(0, u64::saturating_add)),
        count(top.calls, "call"),
        duration(top.times.mean_ns)
    ))
}

fn idle(report: &Report) -> Option<String> {
    let main = report
        .gaps
        .first()
        .filter(|_| !report.disturbance.sampled)?;
    let spans = report
        .gpus
        .iter()
        .flat_map(|gpu| [gpu.busy_ns, gpu.hidden_ns, gpu.idle_ns]);
    let used = report.gpus.iter().filter(|gpu| gpu.calls > 0).count();
    let idle = format!(
        "The {} ran no timed kernel for {} of the time ({})",
        if used > 1 { "GPUs" } else { "GPU" },
        percent(report.idle_ns, spans.fold(0, u64::saturating_add)),
        duration(report.idle_ns)
    );
    Some(match main.cause {
        Cause::Unknown => format!("{idle}; the trace does not tell why."),
        _ => format!(
            "{idle}. The main cause, with {}: {}.",
            percent(main.total_ns, report.idle_ns),
            main.cause.describe_with(main.waited_for)
        ),
    })
}

fn steps(report: &Report) -> Option<String> {
    let steps = report.steps.as_ref()?;
    let mut text = format!(
        "A step of {} repeats {} and typically takes {}.",
        count(steps.kernels_per_step, "kernel"),
        count(steps.count, "time"),
        duration(steps.times.p50_ns)
    );
    let slowest = steps.slowest.first()?;
    if slowest.duration_ns as f64 > SLOW_STEP * steps.times.p50_ns as f64 {
        text += &format!(
            " Step {} took {}.",
            slowest.number,
            duration(slowest.duration_ns)
        );
    }
    Some(text)
}

/// Worth a sentence only if it points elsewhere than the kernel with the most time does.
fn critical_path(report: &Report) -> Option<String> {
    let path = report.critical_path.as_ref()?;
    let part = path
        .parts
        .iter()
        .find(|part| matches!(part.kind, PartKind::Kernel | PartKind::Copy))?;
    let name = part.kernel.as_deref().unwrap_or("copying");
    (name != report.top.first()?.name.short_name && part.total_ns >= path.total_ns / 10).then(
        || {
            format!(
                "On the critical path, {name} matters most, with {} of it.",
                percent(part.total_ns, path.total_ns)
            )
        },
    )
}

fn unnatural_order(report: &Report) -> Option<String> {
    let reasons = &report.disturbance.unnatural_order;
    if reasons == &["marked"] {
        return Some(format!(
            "The kernels of a queue could not overlap across its markers and tags ({} in all).",
            units::count(report.injected.markers)
        ));
    }
    (!reasons.is_empty()).then(|| {
        format!(
            "This run was {}, so its order and overlap are not the natural ones.",
            reasons.join(" and ")
        )
    })
}

fn not_alone(report: &Report) -> Option<String> {
    let rows = &report.disturbance.not_alone;
    let worst = rows.iter().max_by_key(|row| row.times)?;
    Some(format!(
        "Serialised kernels did not run alone {}; most often {} overlapped {}.",
        count(rows.iter().map(|row| row.times).sum(), "time"),
        worst.kernel,
        worst.overlapped
    ))
}
