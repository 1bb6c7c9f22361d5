//! Ticks of the host and of GPUs, as nanoseconds. Later ticks never give earlier times.
//!
//! A GPU's ticks follow one straight line at its nominal frequency if all its clock pairs lie within 2 µs of such a line, so
//! durations are exact. An estimated frequency within 0.1% of whole megahertz is rounded. Otherwise the reader follows the drift
//! through knots 200 ms or more apart, and ignores steps (changes faster than 500 ppm), so a step alters neither durations nor
//! order. The greatest distance of a pair from the result is the GPU's *clock error*. It is stated only if no recent packet
//! seems to start before its submission, and no pair lies in the future. With no pair at all, the clock is placed so that no packet starts
//! before it was submitted, and the error is unknown.

/// Fraction bits of a slope.
const FRACTION: u32 = 40;
/// How far off a reading of two clocks can be without meaning anything.
const NOISE_NS: i64 = 2_000;
/// Clocks drift apart by at most one part in this many; anything faster is a step.
const DRIFT: i64 = 2_000;
/// Knots lie at least this far apart, so that noise cannot bend durations.
const KNOT_SPACING_NS: i64 = 200_000_000;
/// The frequency of most GPUs' clocks, for a trace that ended before it learnt better.
const USUAL_HZ: u64 = 100_000_000;
/// Differences are cut to this, which keeps sums of a few of them from overflowing.
const FAR: i64 = 1 << 60;

/// One instant on two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub tick: u64,
    pub ns: u64,
}

/// A straight piece of a clock, for the ticks `first..=last`.
#[derive(Clone, Copy, Debug)]
struct Line {
    through: Pair,
    slope: i64,
    first: u64,
    last: u64,
}

impl Line {
    fn new(through: Pair, slope: i64) -> Self {
        Self {
            through,
            slope,
            first: 0,
            last: u64::MAX,
        }
    }

    fn ns(&self, tick: u64) -> u64 {
        let beyond = if tick < self.through.tick {
            i64::MIN
        } else {
            i64::MAX
        };
        let ticks = tick
            .checked_signed_diff(self.through.tick)
            .unwrap_or(beyond);
        let ns = (i128::from(ticks) * i128::from(self.slope) + (1 << (FRACTION - 1))) >> FRACTION;
        (i128::from(self.through.ns) + ns).clamp(0, i64::MAX.into()) as u64
    }
}

/// The part of a line on which translating needs no lookup and cannot overflow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortcut {
    from: u64,
    ticks: u64,
    ns: u64,
    slope: u64,
}

impl Shortcut {
    fn along(line: &Line) -> Self {
        let Pair { tick, ns } = line.through;
        let room = u128::from((FAR as u64 * 4).saturating_sub(ns)) << FRACTION;
        let safe = (room / line.slope.max(1) as u128).min(FAR as u128) as u64;
        Self {
            from: tick,
            ticks: line.last.saturating_sub(tick).min(safe),
            ns,
            slope: line.slope as u64,
        }
    }
}

fn difference(a: u64, b: u64) -> i64 {
    let distance = a.abs_diff(b).min(FAR as u64) as i64;
    if a < b { -distance } else { distance }
}

fn slope(ns: u64, ticks: u64) -> i64 {
    ((u128::from(ns) << FRACTION) / u128::from(ticks.max(1))).min(FAR as u128) as i64
}

fn slope_between(from: Pair, to: Pair) -> i64 {
    slope(
        to.ns.saturating_sub(from.ns),
        to.tick.saturating_sub(from.tick),
    )
}

fn median(values: impl IntoIterator<Item = i64>) -> Option<i64> {
    let mut values: Vec<i64> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

/// A piecewise linear translation.
#[derive(Clone, Debug)]
pub struct Clock {
    lines: Vec<Line>,
}

impl Clock {
    /// Joins `knots`, of which there is at least one, rising in both ticks and time. Outside them
    /// the slope is their mean, or `lone_slope` if there is only one.
    fn through(knots: &[Pair], lone_slope: i64) -> Self {
        let (first, last) = (knots[0], knots[knots.len() - 1]);
        if knots.len() == 1 {
            return Self {
                lines: vec![Line::new(first, lone_slope)],
            };
        }
        let outer = slope_between(first, last);
        let inner = knots.windows(2).map(|ends| Line {
            first: ends[0].tick,
            last: ends[1].tick - 1,
            ..Line::new(ends[0], slope_between(ends[0], ends[1]))
        });
        let before = Line {
            last: first.tick.saturating_sub(1),
            ..Line::new(first, outer)
        };
        let after = Line {
            first: last.tick,
            ..Line::new(last, outer)
        };
        Self {
            lines: [before].into_iter().chain(inner).chain([after]).collect(),
        }
    }

    /// A clock of `hz` ticks a second, on which `pair` is one instant.
    pub fn nominal(pair: Pair, hz: u64) -> Self {
        Self::through(&[pair], slope(1_000_000_000, hz))
    }

    /// Fits a GPU's clock to at least one pair, in the order of their ticks. Returns it with its
    /// greatest distance from them.
    pub fn of_gpu(pairs: &[Pair], hz: u64) -> (Self, u64) {
        let nominal = Line::new(pairs[0], slope(1_000_000_000, hz));
        let mut clock = Self::through(&drift_knots(pairs, nominal), nominal.slope);
        let residual = |clock: &Self, pair: &Pair| difference(pair.ns, clock.ns(pair.tick));
        let shift = median(pairs.iter().map(|pair| residual(&clock, pair))).unwrap_or(0);
        // Knots that fell below 0 would lose their order.
        let shift = shift.max(difference(0, pairs[0].ns));
        for line in &mut clock.lines {
            line.through.ns = line.through.ns.saturating_add_signed(shift);
        }
        let error = pairs
            .iter()
            .map(|pair| residual(&clock, pair).unsigned_abs())
            .max();
        (clock, error.unwrap_or(0))
    }

    pub fn ns(&self, tick: u64) -> u64 {
        self.line(tick).ns(tick)
    }

    /// Like [`Clock::ns`], and fast while ticks stay on the line that `recent` was left at.
    #[inline]
    pub fn ns_near(&self, recent: &mut Shortcut, tick: u64) -> u64 {
        let ticks = tick.wrapping_sub(recent.from);
        if ticks >= recent.ticks {
            return self.ns_afresh(recent, tick);
        }
        let fractions = u128::from(ticks) * u128::from(recent.slope) + (1 << (FRACTION - 1));
        recent.ns + (fractions >> FRACTION) as u64
    }

    #[cold]
    fn ns_afresh(&self, recent: &mut Shortcut, tick: u64) -> u64 {
        let line = self.line(tick);
        if tick >= line.through.tick {
            *recent = Shortcut::along(&line);
        }
        line.ns(tick)
    }

    fn line(&self, tick: u64) -> Line {
        self.lines[self.lines.partition_point(|line| line.first <= tick) - 1]
    }
}

/// Knots that follow the pairs' drift from the nominal line but none of their steps. If there is
/// no drift to speak of, there is one knot.
fn drift_knots(pairs: &[Pair], nominal: Line) -> Vec<Pair> {
    let off = |pair: Pair| difference(pair.ns, nominal.ns(pair.tick));
    let elapsed = |from: Pair, to: Pair| difference(nominal.ns(to.tick), nominal.ns(from.tick));
    let mut knots = vec![pairs[0]];
    let (mut drift, mut least, mut most, mut drift_at_knot) = (0, 0, 0, 0);
    for ends in pairs.windows(2) {
        let (change, pair) = (off(ends[1]) - off(ends[0]), ends[1]);
        if change.abs() <= elapsed(ends[0], pair) / DRIFT + 2 * NOISE_NS {
            drift += change;
            (least, most) = (least.min(drift), most.max(drift));
        }
        let span = elapsed(knots[knots.len() - 1], pair);
        let ends_a_short_trace = knots.len() == 1 && span > 0 && Some(&pair) == pairs.last();
        if span >= KNOT_SPACING_NS || ends_a_short_trace {
            drift_at_knot += (drift - drift_at_knot).clamp(-span / DRIFT, span / DRIFT);
            let ns = nominal.ns(pair.tick).saturating_add_signed(drift_at_knot);
            knots.push(Pair { ns, ..pair });
        }
    }
    if most - least <= 2 * NOISE_NS {
        knots.truncate(1);
    }
    knots
}

/// The frequency of a GPU's clock, given what the runtime said (0 for nothing) and the pairs in
/// the order of their ticks. Old runtimes only estimate it, while real ones are round.
pub fn frequency(reported: u64, pairs: &[Pair]) -> u64 {
    let round = |hz: u64| {
        let whole_mhz = hz.saturating_add(500_000) / 1_000_000 * 1_000_000;
        if whole_mhz.abs_diff(hz) <= hz / 1_000 {
            whole_mhz
        } else {
            hz
        }
    };
    let measurements: Vec<i64> = pairs
        .windows(2)
        .filter_map(|ends| {
            let ns = ends[1]
                .ns
                .checked_sub(ends[0].ns)
                .filter(|&ns| ns >= 10_000_000)?;
            let ticks = u128::from(ends[1].tick - ends[0].tick);
            i64::try_from(ticks * 1_000_000_000 / u128::from(ns))
                .ok()
                .filter(|&hz| hz > 0)
        })
        .collect();
    // It takes three to outvote a step.
    let trusted = reported == 0 || measurements.len() >= 3;
    let Some(measured) = median(measurements).filter(|_| trusted).map(|hz| hz as u64) else {
        return if reported == 0 {
            USUAL_HZ
        } else {
            round(reported)
        };
    };
    let fits = |hz: &u64| hz.abs_diff(measured) <= measured / DRIFT as u64;
    [round(reported), reported, round(measured)]
        .into_iter()
        .find(fits)
        .unwrap_or(measured)
}

/// The host's clock. Records keep 56 bits of a tick, which a cycle counter outgrows within a
/// year of uptime, so ticks count from the process's start.
#[derive(Clone, Debug)]
pub struct HostClock {
    start_tick: u64,
    clock: Clock,
}

impl HostClock {
    pub fn new(start: Pair, pairs: &[Pair]) -> Self {
        let rebase = |pair: &Pair| Pair {
            tick: since(start.tick, pair.tick),
            ns: pair.ns,
        };
        let mut sorted: Vec<Pair> = pairs.iter().map(rebase).collect();
        sorted.sort_unstable();
        let mut knots = vec![rebase(&start)];
        knots.extend(sorted);
        knots.dedup_by(|next, kept| next.tick <= kept.tick || next.ns < kept.ns);
        Self {
            start_tick: start.tick,
            clock: Clock::through(&knots, 1 << FRACTION),
        }
    }

    pub fn ns(&self, tick: u64) -> u64 {
        self.clock.ns(since(self.start_tick, tick))
    }

    /// See [`Clock::ns_near`].
    #[inline]
    pub fn ns_near(&self, recent: &mut Shortcut, tick: u64) -> u64 {
        self.clock.ns_near(recent, since(self.start_tick, tick))
    }
}

/// The low 56 bits of the ticks since shortly before `start`.
#[inline]
fn since(start: u64, tick: u64) -> u64 {
    const LEAD: u64 = 1 << 48;
    tick.wrapping_sub(start).wrapping_add(LEAD) & (u64::MAX >> 8)
}
