//! The times of one thing that recurs in two runs, with the stalls among them set apart.
//!
//! A busy machine holds up a few calls for long. What the slowest twentieth of the calls take beyond
//! the rest is *excess*. It counts only if it differs by more than chance, or comes at even intervals.

use crate::model::Cause;
use hsatap_trace::distribution::Distribution;

/// How many standard errors a difference must exceed.
pub(super) const CONFIDENCE: f64 = 3.0;
/// With fewer calls, nothing tells what is usual.
pub(super) const FEWEST_CALLS: u64 = 4;
/// How many stalls are looked at for even intervals.
const PLACED_STALLS: usize = 64;

/// A time in parts. Idle time has one for each cause.
pub(super) type Parts = [f64; Cause::ALL.len()];
/// The parts of a kernel's time: that in which it was the last to end, and the rest.
pub(super) const EXPOSED: usize = 0;
pub(super) const OVERLAPPED: usize = 1;

/// What one run has of it.
#[derive(Default)]
pub(super) struct Entry {
    pub times: Distribution,
    /// The sum of `times` that was not overlapped.
    pub exposed_ns: f64,
    /// Calls whose time is not known, and is taken to be the mean.
    pub unknown: u64,
    median_ns: f64,
    /// The mean of `exposed_ns` without its own stalls.
    pub expected_ns: f64,
    /// Above this a call stands out in either run.
    stall_ns: f64,
    limit_ns: f64,
    /// The limit that this run would have by itself.
    own_limit_ns: f64,
    seen: u64,
    usual: Parts,
    usual_squares: f64,
    /// What is usual by its own limit.
    own_usual: Parts,
    excess: Parts,
    excess_squares: f64,
    /// Which of the calls stand out.
    stalls: Vec<u64>,
}

/// The excess of several accounts, or of one.
#[derive(Clone, Copy, Default)]
pub(super) struct Excess {
    pub ns: [f64; 2],
    squares: f64,
}

#[derive(Default)]
pub(super) struct Account {
    pub runs: [Entry; 2],
    /// What each run's times are multiplied by.
    weights: [f64; 2],
    pub counts_excess: bool,
    has_only_chance_stalls: [bool; 2],
}

impl Entry {
    /// Takes a call again once the limits are set.
    pub fn book(&mut self, parts: &Parts) {
        let ns: f64 = parts.iter().sum();
        let excess_ns = (ns - self.limit_ns).max(0.0);
        let usual = if excess_ns > 0.0 {
            self.limit_ns / ns
        } else {
            1.0
        };
        let own = self.usual_share(parts);
        for (at, part) in parts.iter().enumerate() {
            self.own_usual[at] += part * own;
            self.usual[at] += part * usual;
            self.excess[at] += part * (1.0 - usual);
        }
        self.usual_squares += (ns - excess_ns).powi(2);
        self.excess_squares += excess_ns.powi(2);
        if ns > self.stall_ns && self.stalls.len() < PLACED_STALLS {
            self.stalls.push(self.seen);
        }
        self.seen += 1;
    }

    /// The part of a call's time that is no stall by this run's own measure.
    pub fn usual_share(&self, parts: &Parts) -> f64 {
        (self.own_limit_ns / parts.iter().sum::<f64>().max(1.0)).min(1.0)
    }

    /// How far above the median the slowest call lies that is not among the very slowest.
    fn spread_ns(&self) -> f64 {
        let count = self.times.count();
        let slowest = (count / 20).max((count.saturating_sub(1) / (FEWEST_CALLS - 1)).min(2));
        self.times.ranked(count - slowest) as f64 - self.median_ns
    }

    /// Whether most of its stalls lie equally far apart.
    fn is_regular(&self) -> bool {
        let mut intervals = Vec::from_iter(self.stalls.windows(2).map(|it| it[1] - it[0]));
        intervals.sort_unstable();
        let mut equal = intervals.chunk_by(u64::eq);
        equal.any(|it| it[0] > 1 && it.len() >= 2 && it.len() * 2 > intervals.len())
    }
}

impl Account {
    /// Once all times are known. Both runs get the same room above their medians, so that equal
    /// runs lose equally much.
    pub fn set_limits(&mut self, scale_of_b: f64) {
        for entry in &mut self.runs {
            entry.median_ns = entry.times.ranked(entry.times.count().div_ceil(2)) as f64;
        }
        let rooms = self.runs.each_ref().map(|it| 2.0 * it.spread_ns());
        let is_unseen = self
            .runs
            .iter()
            .any(|it| it.times.count() == 0 && it.unknown > 0);
        for (run, entry) in self.runs.iter_mut().enumerate() {
            entry.own_limit_ns = entry.median_ns + rooms[run];
            entry.limit_ns = entry.median_ns + rooms[0].max(rooms[1]);
            entry.stall_ns = 2.0 * (entry.median_ns + rooms[0].min(rooms[1]));
            entry.expected_ns = entry.times.mean_up_to(entry.own_limit_ns) * entry.exposed_ns
                / entry.times.total_ns().max(1) as f64;
            let timed = entry.times.count().max(1) as f64;
            let weight = [1.0, scale_of_b][run] * (timed + entry.unknown as f64) / timed;
            self.weights[run] = if is_unseen { 0.0 } else { weight };
        }
    }

    pub fn weight(&self, run: usize) -> f64 {
        self.weights[run]
    }

    pub fn excess(&self) -> Excess {
        let squares = |run: usize| self.runs[run].excess_squares * self.weights[run].powi(2);
        Excess {
            ns: [0, 1].map(|run| self.runs[run].excess.iter().sum::<f64>() * self.weights[run]),
            squares: squares(0) + squares(1),
        }
    }

    /// Decides whether its excess counts, as far as it shows that by itself.
    pub fn judge_excess(&mut self) {
        let is_regular = self.runs.each_ref().map(Entry::is_regular);
        let stalls = [0, 1].map(|run| self.runs[run].stalls.len() as f64 * self.weights[run]);
        self.counts_excess = self.excess().is_beyond_chance() || is_regular.contains(&true);
        // A few stalls by chance do not make up for the other run's many regular ones.
        self.has_only_chance_stalls = [0, 1].map(|run| {
            is_regular[1 - run] && !is_regular[run] && stalls[run] * 2.0 < stalls[1 - run]
        });
    }

    pub fn calls(&self, run: usize) -> f64 {
        self.runs[run].times.count() as f64 * self.weights[run]
    }

    /// The time that counts.
    pub fn parts(&self, run: usize) -> Parts {
        let (entry, share) = (&self.runs[run], f64::from(u8::from(self.counts_excess)));
        let part = |at: usize| match self.has_only_chance_stalls[run] {
            true => entry.own_usual[at],
            false => entry.usual[at] + share * entry.excess[at],
        };
        std::array::from_fn(|at| part(at) * self.weights[run])
    }

    /// The variance of the sum of its usual times, if calls were independent.
    pub fn variance(&self, run: usize) -> f64 {
        let entry = &self.runs[run];
        let (count, sum) = (
            entry.times.count().max(1) as f64,
            entry.usual.iter().sum::<f64>(),
        );
        (entry.usual_squares - sum * sum / count).max(0.0) * self.weights[run].powi(2)
    }
}

impl Excess {
    pub fn add(self, other: Self) -> Self {
        Self {
            ns: [0, 1].map(|run| self.ns[run] + other.ns[run]),
            squares: self.squares + other.squares,
        }
    }

    pub fn is_beyond_chance(&self) -> bool {
        (self.ns[1] - self.ns[0]).abs() > CONFIDENCE * self.squares.sqrt()
    }
}
