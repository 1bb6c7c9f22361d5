//! Divides the change of a process's cost among what caused it, and among ranges.

use std::collections::BTreeMap;

use serde::Serialize;

use super::account::{Account, EXPOSED, FEWEST_CALLS, OVERLAPPED};
use super::ledger::{Key, Ledger};
use crate::model::Cause as IdleCause;

/// A launch shape is blamed if its mean has moved by this many standard errors. There are many.
const BLAME_CONFIDENCE: f64 = 4.0;
/// It must also have moved by this part, or by the greater one if it has too few calls.
const LEAST_MOVE: f64 = 0.02;
const LEAST_RARE_MOVE: f64 = 0.1;

/// A part of the change.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    #[serde(flatten)]
    pub what: What,
    /// Positive where B takes longer.
    pub change_ns: i64,
}

/// What a part of the change is put down to. Kernels go by their short names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum What {
    /// Its launches of the same shape take another time.
    Kernel {
        kernel: String,
    },
    /// It is launched more or less often, or in other shapes.
    Calls {
        kernel: String,
    },
    Added {
        kernel: String,
    },
    Lost {
        kernel: String,
    },
    Idle {
        cause: IdleCause,
    },
    /// Kernels run beside each other for more or less of their time.
    Overlap,
    /// The kernels submitted in this range and in none within it, and the gaps before them.
    Range {
        path: Vec<String>,
    },
    /// In A, another process was the slowest.
    OtherProcess,
    /// Kernels whose times moved by no more than their noise, and rounding.
    Noise,
}

/// One launch shape in one section, over all ranges.
#[derive(Default)]
struct Shape {
    calls: [f64; 2],
    timed: [u64; 2],
    ns: [f64; 2],
    variance: [f64; 2],
}

/// The time that an account adds to a run's cost.
pub(super) fn cost_ns(key: &Key, account: &Account, run: usize) -> f64 {
    let parts = account.parts(run);
    if key.shape.is_some() {
        parts[EXPOSED]
    } else {
        parts.iter().sum()
    }
}

pub(super) fn by_cause(ledger: &Ledger, names: &[String]) -> BTreeMap<What, f64> {
    let mut changes = BTreeMap::<What, f64>::new();
    let mut add = |what, ns| *changes.entry(what).or_default() += ns;
    let (mut shapes, mut is_in) = (
        BTreeMap::<_, Shape>::new(),
        BTreeMap::<u32, [bool; 2]>::new(),
    );
    for (key, account) in &ledger.accounts {
        let parts = [0, 1].map(|run| account.parts(run));
        if key.shape.is_none() {
            for (at, cause) in IdleCause::ALL.into_iter().enumerate() {
                add(What::Idle { cause }, parts[1][at] - parts[0][at]);
            }
            continue;
        }
        add(What::Overlap, parts[0][OVERLAPPED] - parts[1][OVERLAPPED]);
        let shape = shapes
            .entry((key.name, key.section, key.shape))
            .or_default();
        for (run, parts) in parts.iter().enumerate() {
            shape.calls[run] += account.calls(run);
            shape.timed[run] += account.runs[run].times.count();
            shape.ns[run] += parts.iter().sum::<f64>();
            shape.variance[run] += account.variance(run);
            is_in.entry(key.name).or_default()[run] |= shape.timed[run] > 0;
        }
    }
    for ((name, ..), shape) in shapes {
        let (kernel, change_ns) = (names[name as usize].clone(), shape.ns[1] - shape.ns[0]);
        match is_in[&name] {
            [false, _] => add(What::Added { kernel }, change_ns),
            [_, false] => add(What::Lost { kernel }, change_ns),
            _ if shape.calls.contains(&0.0) => add(What::Calls { kernel }, change_ns),
            _ => {
                let by_calls = (shape.calls[1] - shape.calls[0]) * shape.mean_ns(0);
                add(
                    What::Calls {
                        kernel: kernel.clone(),
                    },
                    by_calls,
                );
                add(
                    if shape.has_moved() {
                        What::Kernel { kernel }
                    } else {
                        What::Noise
                    },
                    change_ns - by_calls,
                );
            }
        }
    }
    changes
}

/// Empty if no kernel is in a range.
pub(super) fn by_range(ledger: &Ledger) -> BTreeMap<What, f64> {
    let mut changes = BTreeMap::new();
    for (key, account) in ledger
        .accounts
        .iter()
        .filter(|_| ledger.ranges.values.len() > 1)
    {
        let path = ledger.ranges.values[key.range as usize].clone();
        *changes.entry(What::Range { path }).or_default() +=
            cost_ns(key, account, 1) - cost_ns(key, account, 0);
    }
    changes
}

/// The largest first, and adding up to `total_ns` exactly.
pub(super) fn listed(mut changes: BTreeMap<What, f64>, total_ns: i64) -> Vec<Cause> {
    changes.remove(&What::Noise);
    let cause = |(what, ns): (What, f64)| Cause {
        what,
        change_ns: ns.round() as i64,
    };
    let mut causes = Vec::from_iter(changes.into_iter().map(cause));
    let change_ns = causes
        .iter()
        .fold(total_ns, |left, it| left.saturating_sub(it.change_ns));
    causes.push(Cause {
        what: What::Noise,
        change_ns,
    });
    causes.retain(|it| it.change_ns != 0);
    causes.sort_by_key(|it| std::cmp::Reverse(it.change_ns.unsigned_abs()));
    causes
}

impl Shape {
    fn mean_ns(&self, run: usize) -> f64 {
        self.ns[run] / self.calls[run]
    }

    fn has_moved(&self) -> bool {
        let variance: f64 = (0..2)
            .map(|run| self.variance[run] / self.calls[run].powi(2))
            .sum();
        let least = if self.timed.iter().any(|&it| it < FEWEST_CALLS) {
            LEAST_RARE_MOVE
        } else {
            LEAST_MOVE
        };
        let moved_ns = (self.mean_ns(1) - self.mean_ns(0)).abs();
        moved_ns > (BLAME_CONFIDENCE * variance.sqrt()).max(least * self.mean_ns(0))
    }
}

impl What {
    /// In words.
    pub fn describe(&self) -> String {
        match self {
            Self::Kernel { kernel } => format!("the time of {kernel}"),
            Self::Calls { kernel } => format!("other numbers or shapes of calls of {kernel}"),
            Self::Added { kernel } => format!("the new kernel {kernel}"),
            Self::Lost { kernel } => format!("the lost kernel {kernel}"),
            Self::Idle {
                cause: IdleCause::Unknown,
            } => "idle time of unknown cause".into(),
            Self::Idle { cause } => format!("idle time ({})", cause.describe()),
            Self::Overlap => "the overlap of kernels".into(),
            Self::Range { path } if path.is_empty() => "(no range)".into(),
            Self::Range { path } => path.join(" > "),
            Self::OtherProcess => "another process being the slowest in A".into(),
            Self::Noise => "noise".into(),
        }
    }
}
