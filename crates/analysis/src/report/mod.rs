//! Where the GPU time went. `docs/finding-slowness.md` describes each method and its limits.

mod collectives;
mod copies;
mod findings;
mod gaps;
mod graphs;
mod host_calls;
mod host_late;
mod kernels;
mod model;
mod overview;
mod path;
mod ranges;
mod streams;
mod sweep;
mod tally;

use hsatap_settings::Pattern;
use hsatap_trace::Run;

use crate::{Filter, Scope};
pub use findings::faults;
pub use model::*;
pub use ranges::RangeLabels;
pub use sweep::focus;

/// Choices that change how a run is read, and not which part of it.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The kernel with which a step begins, in place of the cycle that would be found.
    pub step: Option<Pattern>,
}

impl Options {
    /// For each of the scope's names, whether it begins a step. Empty if the user did not say.
    pub(crate) fn anchors(&self, scope: &Scope) -> Vec<bool> {
        let step = self.step.as_ref();
        step.map_or(Vec::new(), |step| scope.names.named_by(step))
    }
}

/// A part of a gap that has one cause.
#[derive(Clone, Copy, Debug)]
pub struct Idle {
    /// The place in [`Scope::processes`] of the process whose kernel ended the gap.
    pub process: usize,
    pub gpu: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub cause: Cause,
}

/// Sees all idle time, in order for each GPU.
pub type IdleWatcher<'a> = Option<&'a dyn Fn(Idle)>;

/// Reads the run once and reports on the part that `filter` chooses.
pub fn build(run: &Run, filter: &Filter, options: &Options) -> Report {
    build_watching(&Scope::new(run, filter), options, None)
}

/// Like [`build`], for a caller that draws the gaps.
pub fn build_watching(scope: &Scope, options: &Options, watcher: IdleWatcher) -> Report {
    let mut report = overview::describe(scope);
    sweep::run(scope, options, watcher, &mut report);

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
    report.findings = findings::write(scope, &report);
    report.notes.extend(scope.losses());
    report
}
