//! Where the GPU time went. `docs/finding-slowness.md` describes each method and its limits.

mod collectives;
mod copies;
mod findings;
mod gaps;
mod graphs;
mod host_calls;
mod host_late;
mod kernels;

mod overview;
mod path;
mod ranges;
mod streams;
mod sweep;
mod tally;

use std::ops::Range;

use hsatap_trace::Run;

use crate::filter::Filter;
pub use crate::model::*;
pub use crate::options::Options;
use crate::scope::Scope;
pub use findings::faults;
pub use gaps::{Idle, IdleWatcher};
pub use ranges::RangeLabels;
pub use sweep::focus;
pub(crate) use sweep::follow;

/// The steady phases stand for the whole run if all else is under this part of it.
const NEARLY_ALL: u64 = 50;

/// Reports on the part that `filter` chooses.
pub fn build(run: &Run, filter: &Filter, options: &Options) -> Report {
    build_watching(&Scope::new(run, filter), options, None)
}

/// Like [`build`], for a caller that draws the gaps.
pub fn build_watching(scope: &Scope, options: &Options, watcher: IdleWatcher) -> Report {
    let mut report = overview::describe(scope);
    sweep::run(scope, Some(options), watcher, &mut report);

    if report.top.iter().all(|row| row.timed == 0) {
        report.empty_reason = Some(scope.empty_reason());
    }
    if options.step.is_some() && report.steps.is_none() {
        report.notes.push(
            "No timed kernel that matches --step ran more than once, so no step is shown.".into(),
        );
    }
    let disturbance = &mut report.disturbance;
    let ours = report.gaps.iter().find(|row| row.cause == Cause::Hsatap);
    disturbance.idle_ns = ours.map_or(0, |row| row.total_ns);
    if disturbance.serialized > 0 {
        disturbance.note_order("serialised");
    }
    if report.injected.markers > 0 {
        disturbance.note_order("marked");
    }
    let findings = findings::write(scope, &report, steady_part(scope, &report).as_ref());
    (report.findings, report.subjects) = findings.into_iter().unzip();
    report.notes.extend(scope.losses());
    report
}

/// The same sums over the steady phases alone, unless those are nearly all of the run or none.
fn steady_part(scope: &Scope, whole: &Report) -> Option<Report> {
    let offset = scope.processes[whole.steps.as_ref()?.process].clock_offset;
    let steady = whole
        .phases
        .iter()
        .filter(|it| it.kind == PhaseKind::Steady);
    let common = |it: &Phase| {
        [it.start_ns + it.warm_up_ns, it.end_ns].map(|ns| ns.saturating_add_signed(offset))
    };
    let stretches = Vec::from_iter(steady.map(common).map(|[start, end]| start..end));
    let steady_ns: u64 = stretches
        .iter()
        .map(|it: &Range<u64>| it.end.saturating_sub(it.start))
        .sum();
    (whole.span_ns.saturating_sub(steady_ns) > whole.span_ns / NEARLY_ALL).then(|| {
        let scope = scope.during(&stretches);
        let mut part = overview::describe(&scope);
        sweep::run(&scope, None, None, &mut part);
        Report {
            span_ns: steady_ns,
            ..part
        }
    })
}
