//! What changed between two runs, and whether by more than noise.

mod change;
mod parts;

use hsatap_trace::Run;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::order::{Completion, Completions, Reason};
use crate::report::{self, KernelRow, Name, Options, Report};
use crate::{Filter, Scope};
pub use change::{Change, MIN_CALLS, Verdict};
pub use parts::{PositionChange, ShapeChange};

/// How run B differs from run A. Its serialised form is `hsatap diff --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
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

/// The first place at which two corresponding processes completed different kernels.
#[derive(Clone, Debug, Serialize)]
pub struct OrderDifference {
    /// These three are those of the process in A.
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Whether A has other processes with kernels.
    #[serde(skip)]
    pub is_one_of_many: bool,
    /// Counted from 1 among the process's completions.
    pub position: u64,
    /// What completed there, or `None` if the run had ended.
    pub a: Option<Completed>,
    pub b: Option<Completed>,
}

/// A kernel at the place where the order differs.
#[derive(Clone, Debug, Serialize)]
pub struct Completed {
    #[serde(flatten)]
    pub name: Name,
    pub queue: u32,
    pub dispatch: u64,
    pub end_ns: u64,
    /// Why the run's next kernel completed after this one.
    pub next_order: Option<Reason>,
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

    /// What is certainly more than `percent` slower in B, with its change.
    pub fn slower_than(&self, percent: f64) -> Vec<(String, &Change)> {
        let fails =
            |change: &Change| change.verdict == Verdict::Slower && change.certain_percent > percent;
        let step = self.step.iter().map(|step| ("the step".to_owned(), step));
        let kernels = self
            .kernels
            .iter()
            .map(|row| (row.name.short_name.clone(), &row.change));
        let shapes = self.shapes.iter();
        let shapes = shapes.map(|row| {
            (
                format!("{} with grid {:?}", row.kernel, row.grid),
                &row.change,
            )
        });
        let wholes = self
            .kernels
            .iter()
            .map(|row| (&row.name.short_name, &row.change));
        let named = wholes.chain(self.shapes.iter().map(|row| (&row.kernel, &row.change)));
        // A kernel that fails as a whole would be named again for each of its positions.
        let failed: FxHashSet<_> = named.filter(|row| fails(row.1)).map(|row| row.0).collect();
        let positions = self
            .positions
            .iter()
            .filter(|row| !failed.contains(&row.kernel));
        let positions = positions.map(|row| (row.describe(), &row.change));
        let all = step.chain(kernels).chain(shapes).chain(positions);
        all.filter(|row| fails(row.1)).collect()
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
    let common = a
        .top
        .iter()
        .filter_map(|a| Some((a, *in_b.get(a.name.short_name.as_str())?)));
    let mut kernels: Vec<KernelChange> = common
        .map(|(a, b)| KernelChange {
            name: a.name.clone(),
            change: Change::between([&a.times, &b.times], [a.timed, b.timed], [a.calls, b.calls]),
        })
        .collect();
    kernels.sort_by_key(|row| row.change.importance());
    let steps = a.steps.as_ref().zip(b.steps.as_ref());
    let limits = ["A", "B"]
        .iter()
        .zip(&scopes)
        .flat_map(|(run, scope)| scope.limits().map(move |note| format!("{run}: {note}")));
    Diff {
        kernels,
        shapes: parts::changed_shapes(&reports),
        positions: parts::changed_positions(&reports),
        step: steps.map(|(a, b)| {
            Change::between([&a.times, &b.times], [a.count, b.count], [a.count, b.count])
        }),
        kernels_per_step: steps.map(|(a, b)| [a.kernels_per_step, b.kernels_per_step]),
        added: only_in(b, &in_a),
        lost: only_in(a, &in_b),
        first_order_difference: order_difference(&scopes),
        empty_reasons: [a.empty_reason.clone(), b.empty_reason.clone()],
        notes: notes(a, b).into_iter().chain(limits).collect(),
    }
}

/// Processes correspond by their place in the order of rank, host, GPU and start. Workers without
/// a rank start in any order.
fn order_difference([a, b]: &[Scope; 2]) -> Option<OrderDifference> {
    let with_kernels = |scope: &Scope| -> Vec<usize> {
        let has_kernels = |&at: &usize| scope.processes[at].trace.accounting.timed > 0;
        let mut places = Vec::from_iter((0..scope.processes.len()).filter(has_kernels));
        places.sort_by_cached_key(|&at| {
            let trace = scope.processes[at].trace;
            let used = trace.all_queues().filter(|it| it.accounting.timed > 0);
            let (rank, gpu) = (trace.process.rank, used.map(|queue| queue.gpu).min());
            (rank.is_none(), rank, &trace.process.host, gpu)
        });
        places
    };
    let completed = |kernel: Option<Completion>, rest: &mut Completions| {
        kernel.map(|kernel| Completed {
            name: Name {
                name: kernel.name.into(),
                short_name: kernel.short_name.into(),
            },
            queue: kernel.queue,
            dispatch: kernel.dispatch,
            end_ns: kernel.end_ns,
            next_order: rest.next().and_then(|next| next.order),
        })
    };
    let in_a = with_kernels(a);
    let is_one_of_many = in_a.len() > 1;
    in_a.into_iter()
        .zip(with_kernels(b))
        .find_map(|(process_a, process_b)| {
            let mut rest_a = Completions::of_processes(a, [process_a]);
            let mut rest_b = Completions::of_processes(b, [process_b]);
            let pairs = std::iter::repeat_with(|| (rest_a.next(), rest_b.next()));
            let mut pairs = (1..).zip(pairs.take_while(|(a, b)| a.is_some() || b.is_some()));
            let (position, (in_a, in_b)) = pairs.find(|(_, (a, b))| {
                a.as_ref().map(|a| a.short_name) != b.as_ref().map(|b| b.short_name)
            })?;
            let process = &a.processes[process_a].trace.process;
            Some(OrderDifference {
                host: process.host.to_string(),
                pid: process.pid,
                rank: process.rank,
                is_one_of_many,
                position,
                a: completed(in_a, &mut rest_a),
                b: completed(in_b, &mut rest_b),
            })
        })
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
