//! The cost of the same work in both runs, on the slowest process.

use std::collections::BTreeMap;

use hsatap_trace::ProcessState;
use serde::Serialize;

use super::account::CONFIDENCE;
use super::causes::{self, Cause, What};
use super::change::Verdict;
use super::ledger::Ledger;
use super::order::{OrderDifference, with_kernels};
use super::plan::{Basis, Plan, Side, shared_names};
use crate::options::Options;
use crate::report::RangeLabels;
use crate::scope::Scope;

/// Two runs of one program differ by this part, however even each of them is.
const LEAST_NOISE: f64 = 0.01;
/// Processes within this part of the slowest keep pace with it, as ranks that wait for it do.
const SAME_PACE: f64 = 0.02;

/// Whether B is slower.
#[derive(Clone, Debug, Serialize)]
pub struct Overall {
    pub basis: Basis,
    /// How many steps both figures stand for; 0 without any.
    pub steps: u64,
    pub before_ns: u64,
    pub after_ns: u64,
    pub percent: f64,
    /// How much of it noise could account for.
    pub noise_percent: f64,
    pub verdict: Verdict,
    /// Why the verdict is `incomparable`.
    pub reason: Option<String>,
    /// The time of rare stalls in A and in B, which neither figure holds.
    pub stalls_ns: [u64; 2],
    /// These three are those of B's slowest process.
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Whether B has other processes with kernels.
    #[serde(skip)]
    pub is_one_of_many: bool,
}

/// What one process of B costs beside its counterpart in A.
struct Cost {
    process: usize,
    basis: Basis,
    steps: u64,
    ns: [f64; 2],
    /// What it has gained other than in collectives, where it may only be waiting.
    own_change_ns: f64,
    variance: f64,
    stalls_ns: [f64; 2],
    shares_kernels: bool,
    causes: BTreeMap<What, f64>,
    ranges: BTreeMap<What, f64>,
}

/// The figure, its causes and its division among ranges. None if a run has no timed kernel.
pub(super) fn judge(
    scopes: &[Scope; 2],
    options: &Options,
    order: Option<&OrderDifference>,
) -> Option<(Overall, Vec<Cause>, Vec<Cause>)> {
    let (processes, (numbers, names)) = (scopes.each_ref().map(with_kernels), shared_names(scopes));
    let (labels, last_of_a) = (
        scopes.each_ref().map(RangeLabels::new),
        *processes[0].last()?,
    );
    let (mut slowest_ns, mut costs) = ([0f64; 2], Vec::<Cost>::new());
    for (nth, &in_b) in processes[1].iter().enumerate() {
        let pair = [processes[0].get(nth).copied().unwrap_or(last_of_a), in_b];
        let sides = [0, 1].map(|run| Side {
            scope: &scopes[run],
            process: pair[run],
            names: &numbers[run],
        });
        let cost = Cost::new(sides, &labels, &names, options);
        slowest_ns = [0, 1].map(|run| slowest_ns[run].max(cost.ns[run]));
        // One that is neither slower nor more to blame than another can never be chosen.
        let outdoes = |one: &Cost, other: &Cost| {
            one.ns[1] >= other.ns[1] && one.own_change_ns >= other.own_change_ns
        };
        if !costs.iter().any(|it| outdoes(it, &cost)) {
            costs.retain(|it| !outdoes(&cost, it));
            costs.push(cost);
        }
        costs.retain(|it| it.ns[1] >= slowest_ns[1] * (1.0 - SAME_PACE));
    }
    let mut cost = costs
        .into_iter()
        .max_by(|one, other| one.own_change_ns.total_cmp(&other.own_change_ns))?;
    let before_ns = if cost.ns[0] >= slowest_ns[0] * (1.0 - SAME_PACE) {
        cost.ns[0]
    } else {
        slowest_ns[0]
    };
    cost.causes
        .insert(What::OtherProcess, cost.ns[0] - before_ns);
    let has_ranges = !cost.ranges.is_empty();
    cost.ranges
        .insert(What::OtherProcess, cost.ns[0] - before_ns);

    let share = |ns: f64| ns / before_ns.max(1.0);
    let (change, noise) = (
        share(cost.ns[1] - before_ns),
        share(CONFIDENCE * cost.variance.sqrt()).max(LEAST_NOISE),
    );
    let reason = why_incomparable(scopes, &processes, &cost, order);
    let process = &scopes[1].processes[cost.process].trace.process;
    let overall = Overall {
        basis: cost.basis,
        steps: cost.steps,
        before_ns: before_ns.round() as u64,
        after_ns: cost.ns[1].round() as u64,
        percent: 100.0 * change,
        noise_percent: 100.0 * noise,
        verdict: match change {
            _ if reason.is_some() => Verdict::Incomparable,
            _ if change > noise => Verdict::Slower,
            _ if change < -noise => Verdict::Faster,
            _ => Verdict::WithinNoise,
        },
        reason,
        stalls_ns: cost.stalls_ns.map(|it| it as u64),
        host: process.host.to_string(),
        pid: process.pid,
        rank: process.rank,
        is_one_of_many: processes[1].len() > 1,
    };
    let total_ns = overall.after_ns.wrapping_sub(overall.before_ns) as i64;
    let ranges = if has_ranges {
        causes::listed(cost.ranges, total_ns)
    } else {
        Vec::new()
    };
    Some((overall, causes::listed(cost.causes, total_ns), ranges))
}

impl Cost {
    fn new(
        sides: [Side; 2],
        labels: &[RangeLabels; 2],
        names: &[String],
        options: &Options,
    ) -> Self {
        let plan = Plan::new(sides, options);
        let ledger = Ledger::new(sides, labels, &plan);
        let (mut ns, mut own_change_ns) = ([0.0; 2], 0.0);
        for (key, account) in &ledger.accounts {
            let [before, after] = [0, 1].map(|run| causes::cost_ns(key, account, run));
            ns = [ns[0] + before, ns[1] + after];
            own_change_ns += if key.is_collective && key.shape.is_some() {
                0.0
            } else {
                after - before
            };
        }
        Self {
            process: sides[1].process,
            basis: ledger.basis,
            steps: plan.steps(),
            ns,
            own_change_ns,
            variance: ledger.variance,
            stalls_ns: ledger.stalls_ns,
            shares_kernels: ledger.shares_kernels,
            causes: causes::by_cause(&ledger, names),
            ranges: causes::by_range(&ledger),
        }
    }
}

fn why_incomparable(
    scopes: &[Scope; 2],
    processes: &[Vec<usize>; 2],
    cost: &Cost,
    order: Option<&OrderDifference>,
) -> Option<String> {
    let traces = |run: usize| {
        processes[run]
            .iter()
            .map(move |&it| scopes[run].processes[it].trace)
    };
    // Workers that end with `_exit` look cut short in every run.
    let in_state = |run, state| {
        traces(run)
            .filter(|it| it.process.state == state && !it.process.is_imported())
            .count()
    };
    for (run, name) in [(1, "B"), (0, "A")] {
        let more = |state| {
            in_state(run, state) > in_state(1 - run, state)
                && !traces(1 - run).any(|it| it.process.is_imported())
        };
        let is_broken_off = traces(run)
            .any(|it| it.process.state == ProcessState::CutShort && it.accounting.unfinished > 0);
        if traces(run).any(|it| !it.faults.is_empty()) {
            return Some(format!(
                "a kernel of {name} faulted; `hsatap explain` tells more"
            ));
        } else if is_broken_off || more(ProcessState::CutShort) {
            return Some(format!("{name} was cut short; run it to its end"));
        } else if more(ProcessState::Running) {
            return Some(format!("{name} is still running; wait for its end"));
        }
    }
    let [in_a, in_b] = processes.each_ref().map(Vec::len);
    let timed = |run| traces(run).map(|it| it.accounting.timed).sum::<u64>();
    let ends_early = order.is_some_and(|it| it.b.is_none()) && timed(1) * 10 < timed(0) * 9;
    if in_b < in_a {
        Some(format!(
            "A has {in_a} processes with kernels and B has {in_b}; choose one with --rank"
        ))
    } else if !cost.shares_kernels {
        Some("they have no kernel in common; check that both are runs of one program".into())
    } else if cost.steps > 0 {
        None
    } else if cost.basis == Basis::Run && ends_early {
        Some("B was cut short: it has only the first of A's kernels; run it to its end".into())
    } else if cost.basis == Basis::Run && scopes.iter().any(|it| it.complete_from_ns.is_some()) {
        Some("a trace has wrapped and no step repeats in both; raise HSATAP_MAX_SIZE".into())
    } else {
        None
    }
}
