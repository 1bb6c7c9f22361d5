//! What changed between two runs, and whether by more than noise.
//!
//! Load on a machine adds outliers, nearly all of them slow, so means are never compared. A time
//! has changed only if the confidence intervals of the two medians lie apart and the fastest tenth
//! has moved the same way. The smaller of those two moves is the change that is certain.

use std::cmp::Reverse;

use hsatap_trace::Run;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::names::short_names;
use crate::order::{Completion, Completions, Reason};
use crate::report::{self, KernelRow, Name, Options, Report, ShapeRow, Times};
use crate::{Filter, Scope};

/// Fewer timed calls or steps than this, in either run, say too little about the noise.
pub const MIN_CALLS: u64 = 5;
/// Smaller changes are within what two runs of the same program differ by.
const MIN_CHANGE_NS: u64 = 500;
const MIN_CHANGE_SHARE: f64 = 0.01;

/// How run B differs from run A. Its serialised form is `hsatap diff --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    /// The kernels of both runs: the clear changes first, each group by its effect on the total.
    pub kernels: Vec<KernelChange>,
    /// Single launch shapes of kernels that have several, where they changed beyond noise.
    pub shapes: Vec<ShapeChange>,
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

/// One set of durations in both runs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    /// Pairs hold A's figure, then B's.
    pub calls: [u64; 2],
    pub p50_ns: [u64; 2],
    pub total_ns: [u64; 2],
    /// The change of the median.
    pub percent: f64,
    /// How much of it noise could account for.
    pub noise_percent: f64,
    /// The part of it that is beyond noise; 0 unless the verdict is `slower` or `faster`.
    pub certain_percent: f64,
    pub verdict: Verdict,
}

/// Whether a time has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Slower,
    Faster,
    WithinNoise,
    TooFewCalls,
}

/// A kernel of both runs.
#[derive(Clone, Debug, Serialize)]
pub struct KernelChange {
    #[serde(flatten)]
    pub name: Name,
    #[serde(flatten)]
    pub change: Change,
}

/// A launch shape of both runs.
#[derive(Clone, Debug, Serialize)]
pub struct ShapeChange {
    pub kernel: String,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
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
    pub rank: Option<u32>,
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

impl Change {
    /// Compares durations. `timed` says how many each summary covers, `calls` how many there were.
    pub fn between([a, b]: [&Times; 2], timed: [u64; 2], calls: [u64; 2]) -> Self {
        let share = |ns: f64, of: u64| 100.0 * ns / of.max(1) as f64;
        let least = MIN_CHANGE_NS.max((a.p50_ns as f64 * MIN_CHANGE_SHARE) as u64);
        let certain_rise = |low: &Times, high: &Times| {
            let median = high.p50_low_ns.saturating_sub(low.p50_high_ns);
            let fastest = high.p10_ns.saturating_sub(low.p10_ns);
            let rise = share(median as f64, a.p50_ns).min(share(fastest as f64, a.p10_ns));
            (median.min(fastest) >= least).then_some(rise)
        };
        let (verdict, certain_percent) = match (certain_rise(a, b), certain_rise(b, a)) {
            _ if timed.iter().any(|&count| count < MIN_CALLS) => (Verdict::TooFewCalls, 0.0),
            (Some(rise), _) => (Verdict::Slower, rise),
            (_, Some(fall)) => (Verdict::Faster, -fall),
            _ => (Verdict::WithinNoise, 0.0),
        };
        let percent = share(b.p50_ns as f64 - a.p50_ns as f64, a.p50_ns);
        let (low, high) = if percent < 0.0 { (b, a) } else { (a, b) };
        let intervals =
            (low.p50_high_ns - low.p50_ns) as f64 + (high.p50_ns - high.p50_low_ns) as f64;
        Self {
            calls,
            p50_ns: [a.p50_ns, b.p50_ns],
            total_ns: [a.total_ns, b.total_ns],
            percent,
            noise_percent: share(intervals, a.p50_ns).max((percent - certain_percent).abs()),
            certain_percent,
            verdict,
        }
    }

    /// Whether the change is beyond noise.
    pub fn is_clear(&self) -> bool {
        matches!(self.verdict, Verdict::Slower | Verdict::Faster)
    }

    fn importance(&self) -> Reverse<(bool, u64)> {
        let effect = self.p50_ns[0]
            .abs_diff(self.p50_ns[1])
            .saturating_mul(self.calls[1]);
        Reverse((self.is_clear(), effect))
    }
}

impl Diff {
    /// What is certainly more than `percent` slower in B, with its change.
    pub fn slower_than(&self, percent: f64) -> Vec<(String, &Change)> {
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
        let all = step.chain(kernels).chain(shapes);
        all.filter(|(_, change)| {
            change.verdict == Verdict::Slower && change.certain_percent > percent
        })
        .collect()
    }
}

/// Gives the kernels of both runs one set of short names.
struct Names<'a>(FxHashMap<&'a str, String>);

impl<'a> Names<'a> {
    fn new(reports: &'a [Report; 2]) -> Self {
        let rows = reports.iter().flat_map(|report| &report.top);
        let mut names: Vec<&str> = rows.map(|row| row.name.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        Self(names.iter().copied().zip(short_names(&names)).collect())
    }

    fn of(&self, name: &str) -> Name {
        Name {
            name: name.into(),
            short_name: self.0.get(name).map_or(name, String::as_str).into(),
        }
    }
}

/// Compares the parts of two runs that `filter` chooses.
pub fn compare(runs: [&Run; 2], filter: &Filter, options: &Options) -> Diff {
    let reports = runs.map(|run| report::build(run, filter, options));
    let names = Names::new(&reports);
    let [a, b] = &reports;
    let [in_a, in_b] = [a, b].map(|report| -> FxHashMap<&str, &KernelRow> {
        report
            .top
            .iter()
            .map(|row| (row.name.name.as_str(), row))
            .collect()
    });
    let only_in = |report: &Report, other: &FxHashMap<&str, &KernelRow>| {
        let rows = report
            .top
            .iter()
            .filter(|row| !other.contains_key(row.name.name.as_str()));
        rows.map(|row| Unmatched {
            name: names.of(&row.name.name),
            calls: row.calls,
            total_ns: row.times.total_ns,
        })
        .collect()
    };
    let common = a
        .top
        .iter()
        .filter_map(|a| Some((a, *in_b.get(a.name.name.as_str())?)));
    let mut kernels: Vec<KernelChange> = common
        .map(|(a, b)| KernelChange {
            name: names.of(&a.name.name),
            change: Change::between([&a.times, &b.times], [a.timed, b.timed], [a.calls, b.calls]),
        })
        .collect();
    kernels.sort_by_key(|row| row.change.importance());
    let steps = a.steps.as_ref().zip(b.steps.as_ref());
    Diff {
        kernels,
        shapes: changed_shapes(&reports, &names),
        step: steps.map(|(a, b)| {
            Change::between([&a.times, &b.times], [a.count, b.count], [a.count, b.count])
        }),
        kernels_per_step: steps.map(|(a, b)| [a.kernels_per_step, b.kernels_per_step]),
        added: only_in(b, &in_a),
        lost: only_in(a, &in_b),
        first_order_difference: order_difference(&runs.map(|run| Scope::new(run, filter)), &names),
        empty_reasons: [a.empty_reason.clone(), b.empty_reason.clone()],
        notes: notes(a, b),
    }
}

type ShapeKey<'a> = (&'a str, [u32; 3], [u32; 3]);

/// The shapes of the kernels that have several, keyed by the kernel's whole name.
fn partial_shapes(report: &Report) -> impl Iterator<Item = (ShapeKey<'_>, &ShapeRow)> {
    let kernels: FxHashMap<_, _> = report
        .top
        .iter()
        .map(|row| (&row.name.short_name, row))
        .collect();
    report.shapes.iter().filter_map(move |row| {
        let kernel = kernels
            .get(&row.kernel)
            .filter(|kernel| kernel.timed > row.calls)?;
        Some(((kernel.name.name.as_str(), row.grid, row.workgroup), row))
    })
}

/// A kernel's median hides what happens to its rarer shapes.
fn changed_shapes([a, b]: &[Report; 2], names: &Names) -> Vec<ShapeChange> {
    let in_b: FxHashMap<_, _> = partial_shapes(b).collect();
    let changes = partial_shapes(a).filter_map(|(key @ (name, grid, workgroup), a)| {
        let b = in_b.get(&key)?;
        let change = Change::between([&a.times, &b.times], [a.calls, b.calls], [a.calls, b.calls]);
        change.is_clear().then(|| ShapeChange {
            kernel: names.of(name).short_name,
            grid,
            workgroup,
            change,
        })
    });
    let mut changes: Vec<ShapeChange> = changes.collect();
    changes.sort_by_key(|row| row.change.importance());
    changes
}

/// Processes correspond by their place in the order of rank, host and start.
fn order_difference([a, b]: &[Scope; 2], names: &Names) -> Option<OrderDifference> {
    let with_kernels = |scope: &Scope| -> Vec<usize> {
        (0..scope.processes.len())
            .filter(|&at| scope.processes[at].trace.accounting.timed > 0)
            .collect()
    };
    let completed = |kernel: Option<Completion>, rest: &mut Completions| {
        kernel.map(|kernel| Completed {
            name: names.of(kernel.name),
            queue: kernel.queue,
            dispatch: kernel.dispatch,
            end_ns: kernel.end_ns,
            next_order: rest.next().and_then(|next| next.order),
        })
    };
    with_kernels(a)
        .into_iter()
        .zip(with_kernels(b))
        .find_map(|(process_a, process_b)| {
            let mut rest_a = Completions::of_processes(a, [process_a]);
            let mut rest_b = Completions::of_processes(b, [process_b]);
            let pairs = std::iter::repeat_with(|| (rest_a.next(), rest_b.next()));
            let mut pairs = (1..).zip(pairs.take_while(|(a, b)| a.is_some() || b.is_some()));
            let (position, (in_a, in_b)) =
                pairs.find(|(_, (a, b))| a.map(|a| a.name) != b.map(|b| b.name))?;
            Some(OrderDifference {
                rank: a.processes[process_a].trace.process.rank,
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
