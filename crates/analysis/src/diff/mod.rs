//! What changed between two runs, and whether by more than noise.

mod account;
mod causes;
mod change;
mod ledger;
mod order;
mod overall;
mod parts;
mod plan;

use hsatap_trace::Run;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::filter::Filter;
use crate::report::{self, KernelRow, Name, Options, Report};
use crate::scope::Scope;
pub use causes::{Cause, What};
pub use change::{Change, Verdict};
pub use order::{Completed, OrderDifference};
pub use overall::Overall;
pub use parts::{PositionChange, ShapeChange};
pub use plan::Basis;

/// How run B differs from run A. Its serialised form is `hsatap diff --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    /// None only if a run has no timed kernel.
    pub overall: Option<Overall>,
    /// Each of these two adds up to the overall change.
    pub causes: Vec<Cause>,
    pub ranges: Vec<Cause>,
    /// The kernels of both runs: the clear changes first, each group by its effect on the total.
    pub kernels: Vec<KernelChange>,
    /// Single launch shapes of kernels that have several, where they changed beyond noise.
    pub shapes: Vec<ShapeChange>,
    /// Single positions in the step of kernels that have several, where they changed beyond noise.
    pub positions: Vec<PositionChange>,
    /// Present if both runs have a repeating step.
    pub step: Option<Change>,
    pub kernels_per_step: Option<[u64; 2]>,
    pub added: Vec<Unmatched>,
    pub lost: Vec<Unmatched>,
    pub first_order_difference: Option<OrderDifference>,
    /// Why a run holds no timed kernel, for A and for B.
    pub empty_reasons: [Option<String>; 2],
    /// What makes the two runs hard to compare.
    pub notes: Vec<String>,
}

/// A kernel of both runs.
#[derive(Clone, Debug, Serialize)]
pub struct KernelChange {
    #[serde(flatten)]
    pub name: Name,
    #[serde(flatten)]
    pub change: Change,
}

/// A kernel of one run only.
#[derive(Clone, Debug, Serialize)]
pub struct Unmatched {
    #[serde(flatten)]
    pub name: Name,
    pub calls: u64,
    pub total_ns: u64,
}

impl Diff {
    /// Whether a position has changed at least twice as much as its kernel as a whole.
    pub fn stands_out(&self, position: &PositionChange) -> bool {
        let whole = self
            .kernels
            .iter()
            .find(|row| row.name.short_name == position.kernel);
        let whole = whole.map_or(0.0, |row| row.change.certain_percent);
        position.change.certain_percent.abs() >= 2.0 * whole.abs()
    }

    /// Whether B is more than `percent` slower, and slower beyond noise.
    pub fn is_slower_than(&self, percent: f64) -> bool {
        self.overall
            .as_ref()
            .is_some_and(|it| it.verdict == Verdict::Slower && it.percent > percent)
    }
}

/// Compares the parts of two runs that `filter` chooses.
pub fn compare(runs: [&Run; 2], filter: &Filter, options: &Options) -> Diff {
    let mut scopes = runs.map(|run| Scope::new(run, filter));
    let [before, after] = &mut scopes;
    before.share_names(after);
    let reports = scopes
        .each_ref()
        .map(|scope| report::build_watching(scope, options, None));

    let [a, b] = &reports;
    let [in_a, in_b] = [a, b].map(|report| -> FxHashMap<&str, &KernelRow> {
        report
            .top
            .iter()
            .map(|row| (row.name.short_name.as_str(), row))
            .collect()
    });
    let only_in = |report: &Report, other: &FxHashMap<&str, &KernelRow>| {
        let rows = report
            .top
            .iter()
            .filter(|row| !other.contains_key(row.name.short_name.as_str()));
        rows.map(|row| Unmatched {
            name: row.name.clone(),
            calls: row.calls,
            total_ns: row.times.total_ns,
        })
        .collect()
    };
    let shapes = parts::Shapes::new(&reports);
    let common = a
        .top
        .iter()
        .filter_map(|a| Some((a, *in_b.get(a.name.short_name.as_str())?)));
    let mut kernels: Vec<KernelChange> = common
        .map(|(a, b)| KernelChange {
            name: a.name.clone(),
            change: shapes.whole(a, b),
        })
        .collect();
    kernels.sort_by_key(|row| row.change.importance());
    let steps = a.steps.as_ref().zip(b.steps.as_ref());
    let limits = ["A", "B"]
        .iter()
        .zip(&scopes)
        .flat_map(|(run, scope)| scope.limits().map(move |note| format!("{run}: {note}")));
    let first_order_difference = order::first_difference(&scopes);
    let judged = overall::judge(&scopes, options, first_order_difference.as_ref());
    let (overall, causes, ranges) =
        judged.map_or(Default::default(), |it| (Some(it.0), it.1, it.2));
    Diff {
        overall,
        causes,
        ranges,
        kernels,
        shapes: shapes.changed(),
        positions: parts::changed_positions(&reports),
        step: steps.map(|(a, b)| {
            Change::between([&a.times, &b.times], [a.count, b.count], [a.count, b.count])
        }),
        kernels_per_step: steps.map(|(a, b)| [a.kernels_per_step, b.kernels_per_step]),
        added: only_in(b, &in_a),
        lost: only_in(a, &in_b),
        first_order_difference,
        empty_reasons: [a.empty_reason.clone(), b.empty_reason.clone()],
        notes: notes(a, b).into_iter().chain(limits).collect(),
    }
}

fn notes(a: &Report, b: &Report) -> Vec<String> {
    let (seen_a, seen_b) = (&a.disturbance, &b.disturbance);
    let models = |report: &Report| -> Option<String> {
        Some(report.gpus.first()?.name.clone()).filter(|name| !name.is_empty())
    };
    let notes = [
        (
            a.processes.len() != b.processes.len(),
            "The runs have different numbers of processes.",
        ),
        (
            models(a).zip(models(b)).is_some_and(|(a, b)| a != b),
            "The runs used different models of GPU.",
        ),
        (
            seen_a.unnatural_order != seen_b.unnatural_order,
            "The runs were not serialised, shuffled or marked alike, which changes times and order.",
        ),
        (
            seen_a.sampled || seen_b.sampled,
            "Light mode timed only a sample, so the order is that of the sample.",
        ),
        (
            a.kernels.overwritten > 0 || b.kernels.overwritten > 0,
            "Some kernels were overwritten, so the runs may begin at different places.",
        ),
        (
            a.steps.is_some() != b.steps.is_some(),
            "Only one run has a repeating step; --step names the kernel that begins one.",
        ),
    ];
    notes
        .into_iter()
        .filter(|note| note.0)
        .map(|note| note.1.into())
        .collect()
}
