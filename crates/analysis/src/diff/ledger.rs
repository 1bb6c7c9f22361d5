//! Books every nanosecond of two processes' time to a kernel or to the gap before one.

use hsatap_trace::Trace;
use rustc_hash::{FxHashMap, FxHashSet};

use super::account::{Account, EXPOSED, Excess, FEWEST_CALLS, OVERLAPPED, Parts};
use super::plan::{Basis, Launches, OUTSIDE, Plan, Side};
use crate::model::Cause;
use crate::numbering::Numbering;
use crate::report::{Idle, RangeLabels, follow};

/// Past this many accounts, further launch shapes and ranges are not told apart.
const MOST_ACCOUNTS: usize = 20_000;
const KNOWN_CONTEXTS: usize = 1 << 14;
/// A run's noise shows between this many consecutive parts of it.
const BATCHES: usize = 20;
/// The standard deviation of a kernel and of a gap that are too rare to show their own.
const RARE_KERNEL: f64 = 0.01;
const RARE_GAP: f64 = 0.25;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub section: usize,
    pub name: u32,
    pub is_collective: bool,
    /// A place in [`Ledger::ranges`].
    pub range: u32,
    /// The grid and the workgroup, or none for the gap before the kernel.
    pub shape: Option<[[u32; 3]; 2]>,
}

pub(super) struct Ledger {
    pub basis: Basis,
    pub accounts: FxHashMap<Key, Account>,
    /// Paths of labels. The first is empty.
    pub ranges: Numbering<Vec<String>>,
    /// That of the difference of the two runs' costs.
    pub variance: f64,
    /// The excess that does not count.
    pub stalls_ns: [f64; 2],
    /// Whether any kernel is launched in both.
    pub shares_kernels: bool,
}

impl Ledger {
    pub fn new(sides: [Side; 2], labels: &[RangeLabels; 2], plan: &Plan) -> Self {
        let mut ledger = Self {
            basis: plan.basis,
            accounts: FxHashMap::default(),
            ranges: Numbering::new(),
            variance: 0.0,
            stalls_ns: [0.0; 2],
            shares_kernels: false,
        };
        ledger.ranges.number(Vec::new());
        let (mut launches, mut booked) = (Launches::default(), [0; 2]);
        for run in 0..2 {
            let count = |section, name| launches.entry((section, name)).or_default()[run] += 1;
            ledger.read(
                (sides[run], &labels[run], run),
                plan,
                count,
                |account, parts, exposed_ns, _| {
                    let entry = &mut account.runs[run];
                    match parts {
                        Some(parts) => entry.times.add(parts.iter().sum::<f64>() as u64),
                        None => entry.unknown += 1,
                    }
                    entry.exposed_ns += exposed_ns;
                    booked[run] += usize::from(parts.is_some());
                },
            );
        }
        let [of_a, of_b] = [0, 1].map(|run| {
            FxHashSet::from_iter(launches.iter().filter(|it| it.1[run] > 0).map(|it| it.0.1))
        });
        ledger.shares_kernels = !of_a.is_disjoint(&of_b);
        let scales = plan.scales(&launches);
        for (key, account) in &mut ledger.accounts {
            account.set_limits(scales[key.section]);
        }
        let [in_a, in_b] = [0, 1].map(|run| {
            let (mut residuals, mut seen) = (Vec::<f64>::new(), 0);
            ledger.read(
                (sides[run], &labels[run], run),
                plan,
                |_, _| (),
                |account, parts, exposed_ns, begins_step| {
                    // A batch holds whole steps, whose parts may differ much and always in the same way.
                    if residuals.is_empty()
                        || begins_step && seen * BATCHES >= residuals.len() * booked[run]
                    {
                        residuals.push(0.0);
                    }
                    let (weight, Some(parts), Some(batch)) =
                        (account.weight(run), parts, residuals.last_mut())
                    else {
                        return;
                    };
                    let entry = &mut account.runs[run];
                    entry.book(parts);
                    *batch += (entry.usual_share(parts) * exposed_ns - entry.expected_ns) * weight;
                    seen += 1;
                },
            );
            variance_of_sum(&residuals) + ledger.variance_of_rare(run)
        });
        // Unevenness that only B has is a change, and no noise.
        ledger.variance = in_a + in_b.min(in_a * 2.0 * scales.into_iter().fold(1.0, f64::max));
        ledger.judge_excess();
        ledger
    }

    /// Shows `count` every launch, and `book` each time that counts, with its part that no other
    /// kernel overlaps and whether a step may begin with it.
    fn read(
        &mut self,
        (side, labels, run): (Side, &RangeLabels, usize),
        plan: &Plan,
        mut count: impl FnMut(usize, u32),
        mut book: impl FnMut(&mut Account, Option<&Parts>, f64, bool),
    ) {
        let (trace, is_elapsed) = (
            side.scope.processes[side.process].trace,
            plan.basis != Basis::Kernels,
        );
        let has_steps = plan.steps() > 0;
        let mut ranges = FxHashMap::default();
        let (mut edges, mut begins_step) = (plan.step_starts(run).into_iter().peekable(), true);
        let (mut busy_until, mut chosen_until, mut previous) = (0, 0, None);
        follow(side.scope, side.process, |_, call, idle| {
            let at = if call.is_timed() {
                call.start_ns
            } else {
                call.submit_ns
            };
            let place @ (section, _) = plan.section(run, at);
            let name = side.names[call.launch.name as usize];
            count(section, name);
            begins_step |= section == OUTSIDE || edges.peek().is_none();
            while edges.next_if(|&edge| edge <= at).is_some() {
                begins_step = true;
            }
            let mut book = |account: &mut Account, parts: Option<&Parts>, ns| {
                book(account, parts, ns, std::mem::take(&mut begins_step))
            };
            let is_one_off = has_steps && section == OUTSIDE;
            // Outside steps, a collective mostly waits for other ranks to start.
            let counts = call.chosen && !(is_one_off && (call.launch.collective || !plan.is_whole));
            if ranges.len() == KNOWN_CONTEXTS {
                ranges.clear();
            }
            let range = *ranges
                .entry(call.context)
                .or_insert_with(|| self.range_of(trace, labels, call.context));
            let shape = side.scope.shapes.values[call.launch.shape as usize];
            let kernel = Key {
                section,
                name,
                is_collective: call.launch.collective,
                range,
                shape: Some([shape.grid, shape.workgroup]),
            };
            if !call.is_timed() {
                if counts && !is_elapsed {
                    book(self.account(kernel), None, 0.0);
                }
                return;
            }
            if counts && is_elapsed && !is_one_off {
                let gap = Key {
                    shape: None,
                    ..kernel
                };
                match previous {
                    Some((before, true)) if before == place && plan.is_cold(run, section, at) => {
                        book(self.account(gap), None, 0.0)
                    }
                    Some((before, true)) if before == place => {
                        let ns = call.start_ns.saturating_sub(busy_until);
                        book(
                            self.account(gap),
                            Some(&by_cause(idle, busy_until, ns)),
                            ns as f64,
                        );
                    }
                    Some((before, false)) if before == place => {}
                    // The first step lacks the gap that every other begins with.
                    _ if has_steps && side.scope.filter.range.is_none() => {
                        book(self.account(gap), None, 0.0)
                    }
                    _ => {}
                }
            }
            if counts {
                let hidden_ns = chosen_until.clamp(call.start_ns, call.end_ns.max(call.start_ns))
                    - call.start_ns;
                let mut parts = Parts::default();
                parts[OVERLAPPED] = if is_elapsed { hidden_ns as f64 } else { 0.0 };
                parts[EXPOSED] = call.duration_ns() as f64 - parts[OVERLAPPED];
                book(self.account(kernel), Some(&parts), parts[EXPOSED]);
                chosen_until = chosen_until.max(call.end_ns);
            }
            (busy_until, previous) = (busy_until.max(call.end_ns), Some((place, call.chosen)));
        });
    }

    fn account(&mut self, mut key: Key) -> &mut Account {
        if self.accounts.len() >= MOST_ACCOUNTS && !self.accounts.contains_key(&key) {
            (key.range, key.shape) = (0, key.shape.map(|_| Default::default()));
        }
        self.accounts.entry(key).or_default()
    }

    fn range_of(&mut self, trace: &Trace, labels: &RangeLabels, context: u32) -> u32 {
        let context = trace.context(context).unwrap_or_default();
        let ranges = [context.range, context.process_range]
            .into_iter()
            .flat_map(|it| trace.enclosing_ranges(it));
        let mut path = Vec::from_iter(ranges.map(|it| labels.shown(&it.1.label)));
        path.reverse();
        match self.ranges.values.len() < MOST_ACCOUNTS {
            true => self.ranges.number(path),
            false => self.ranges.get(&path).unwrap_or(0),
        }
    }

    fn variance_of_rare(&self, run: usize) -> f64 {
        let rare = self
            .accounts
            .iter()
            .filter(|it| it.1.runs[run].times.count() < FEWEST_CALLS);
        let variance = |(key, account): (&Key, &Account)| {
            let share = if key.shape.is_some() {
                RARE_KERNEL
            } else {
                RARE_GAP
            };
            (account.runs[run].exposed_ns * account.weight(run) * share).powi(2)
        };
        rare.map(variance).sum()
    }

    /// Each account by itself, then those that are left together.
    fn judge_excess(&mut self) {
        self.accounts.values_mut().for_each(Account::judge_excess);
        let left = self.accounts.values().filter(|it| !it.counts_excess);
        let left = left
            .map(Account::excess)
            .fold(Excess::default(), Excess::add);
        match left.is_beyond_chance() {
            true => self
                .accounts
                .values_mut()
                .for_each(|it| it.counts_excess = true),
            false => self.stalls_ns = left.ns,
        }
    }
}

/// The `ns` from `since` on, in which no GPU of the process ran a kernel.
fn by_cause(idle: &[Idle], since: u64, ns: u64) -> Parts {
    let (mut parts, mut left) = (Parts::default(), ns);
    for part in idle {
        let own = part
            .end_ns
            .saturating_sub(part.start_ns.max(since))
            .min(left);
        parts[part.cause as usize] += own as f64;
        left -= own;
    }
    parts[Cause::Unknown as usize] += left as f64;
    parts
}

/// From the differences between neighbours, which a trend leaves small. Work that recurs every few
/// steps may fall unevenly into the batches, so they are also taken in pairs.
fn variance_of_sum(batches: &[f64]) -> f64 {
    let estimate = |size| {
        let sums = Vec::from_iter(batches.chunks(size).map(|it| it.iter().sum::<f64>()));
        let squares: f64 = sums.windows(2).map(|it| (it[1] - it[0]).powi(2)).sum();
        squares / 2.0 * sums.len() as f64 / (sums.len().max(2) - 1) as f64
    };
    estimate(1).min(estimate(if batches.len() > BATCHES / 2 { 2 } else { 1 }))
}
