//! The few sentences with which a report opens.

mod host;
mod phases;
mod ranked;
mod ranks;
mod time;

use hsatap_trace::Trace;
use hsatap_trace::text::count;

use crate::model::{PhaseKind, Report, Subject};
use crate::scope::Scope;
use hsatap_explain::{Options, Verdict, explain};
use hsatap_trace::units;

/// The most faults that are told of.
const MAX_FAULTS: usize = 3;

/// `steady` has the sums over the steady phases, where those differ from the whole run's.
pub(super) fn write(
    scope: &Scope,
    report: &Report,
    steady: Option<&Report>,
) -> Vec<(String, Subject)> {
    let about = |text: Option<String>, subject| text.map(|text| (text, subject));
    let traces = scope.processes.iter().map(|view| view.trace);
    let faults = faults(traces, scope.run.traces.len() > 1).into_iter();
    let mut findings = Vec::from_iter(faults.map(|it| (it, Subject::Unfinished)));
    if let Some(reason) = &report.empty_reason {
        let reason = reason.trim_end_matches('.');
        findings.push((format!("Nothing to report: {reason}."), Subject::Run));
        return findings;
    }
    let setting = [
        about(scope.span_note(), Subject::Run),
        about(incomplete(report), Subject::Unfinished),
        about(sampling(report), Subject::Run),
        about(phases::structure(report), Subject::Phase(PhaseKind::Steady)),
    ];
    findings.extend(setting.into_iter().flatten());
    let part = steady.filter(|it| !it.top.is_empty()).unwrap_or(report);
    let savings = [
        time::kernels(part),
        time::idle(part),
        ranks::waiting(part),
        phases::slow_steps(report, part.span_ns),
        ranks::straggler(report),
        host::rebuilt_graph(report),
    ];
    let mut savings = Vec::from_iter(savings.into_iter().flatten());
    savings.sort_by_key(|it| std::cmp::Reverse(it.ns));
    findings.extend(savings.into_iter().map(|it| (it.text, it.subject)));
    let remarks = [
        host::longest_wait(part),
        about(
            host::graphs(report),
            report
                .graphs
                .first()
                .map_or(Subject::Run, |it| Subject::Graph(it.id)),
        ),
        about(host::ranges(part), Subject::Run),
        phases::start_up(report),
        about(unnatural_order(report), Subject::Run),
        about(not_alone(report), Subject::Run),
    ];
    findings.extend(remarks.into_iter().flatten());
    findings
}

/// A sentence for each of the first faults in these traces, safe for a terminal.
pub fn faults<'a>(traces: impl Iterator<Item = &'a Trace>, names_process: bool) -> Vec<String> {
    let sentences = traces.filter(|it| !it.faults.is_empty()).flat_map(|trace| {
        let explanation = explain(
            std::slice::from_ref(trace),
            &Options {
                whole_run: false,
                ..Options::default()
            },
        );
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
            "Light mode timed {} of {}{unsampled}. Calls are exact and totals marked ~ are estimates; means, percentiles and busy time cover only the sample, and gaps and steps are unknown.",
            report.kernels.timed,
            count(report.kernels.submitted, "kernel")
        )
    })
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
