//! Whether a set of durations has changed.
//!
//! Load on a machine adds outliers, nearly all of them slow, so means are never compared. A time
//! has changed only if the confidence intervals of the two medians lie apart and the fastest tenth
//! has moved the same way. Load that holds up nearly every call does so unevenly, so the move of
//! the fastest tenth is discounted by what the times have widened, though never below that of the
//! very fastest call. The smaller of the two moves is the change that is certain.

use std::cmp::Reverse;

use serde::Serialize;

use crate::report::Times;

/// Fewer timed calls or steps than this, in either run, say too little about the noise.
const MIN_CALLS: u64 = 5;
/// Smaller changes are within what two runs of the same program differ by.
const MIN_CHANGE_NS: u64 = 500;
const MIN_CHANGE_SHARE: f64 = 0.01;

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
    /// Only of two whole runs.
    Incomparable,
}

impl Change {
    /// Compares durations. `timed` says how many each summary covers, `calls` how many there were.
    pub fn between([a, b]: [&Times; 2], timed: [u64; 2], calls: [u64; 2]) -> Self {
        let share = |ns: f64, of: u64| 100.0 * ns / of.max(1) as f64;
        let least = MIN_CHANGE_NS.max((a.p50_ns as f64 * MIN_CHANGE_SHARE) as u64);
        let certain_rise = |low: &Times, high: &Times| {
            let median = high.p50_low_ns.saturating_sub(low.p50_high_ns);
            let tenth = high.p10_ns.saturating_sub(low.p10_ns);
            let even = tenth.saturating_sub(widening(low, high) / 2);
            let fastest = even.max(high.min_ns.saturating_sub(low.p10_ns));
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

    pub(super) fn importance(&self) -> Reverse<(bool, u64)> {
        let effect = self.p50_ns[0]
            .abs_diff(self.p50_ns[1])
            .saturating_mul(self.calls[1]);
        Reverse((self.is_clear(), effect))
    }
}

/// How much further the median lies from the fastest tenth than scaling all times would put it.
fn widening(low: &Times, high: &Times) -> u64 {
    let scaled_median = low.p50_ns as f64 * high.p10_ns as f64 / low.p10_ns.max(1) as f64;
    high.p50_ns.saturating_sub(scaled_median as u64)
}
