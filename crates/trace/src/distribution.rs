//! Durations summarised in bounded memory.

/// Up to this many values are kept as they are.
const EXACT_VALUES: u64 = 512;
/// Beyond that they are counted in bins, of which each doubling has 2 to this power.
const BIN_BITS: u32 = 7;
/// The half width of the median's interval, in standard errors.
const MEDIAN_CONFIDENCE: f64 = 3.0;

/// Collects durations. Percentiles are exact for a few hundred values, and within 1% beyond.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    count: u64,
    total: u64,
    min: u64,
    max: u64,
    exact: Vec<u64>,
    /// Empty while `exact` is in use. A kernel feeds four of these, so this has to be quick.
    bins: Vec<u32>,
    /// The number of the first bin. Those below would only crowd the cache.
    first_bin: usize,
}

/// What is reported of a set of durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Times {
    pub total_ns: u64,
    pub mean_ns: u64,
    pub min_ns: u64,
    pub p10_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// The bounds of a confidence interval of the median that assumes no particular distribution.
    pub p50_low_ns: u64,
    pub p50_high_ns: u64,
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.min = if self.count == 0 {
            ns
        } else {
            self.min.min(ns)
        };
        self.max = self.max.max(ns);
        self.count += 1;
        self.total = self.total.saturating_add(ns);
        match self.bins.get_mut(bin_of(ns).wrapping_sub(self.first_bin)) {
            Some(count) => *count = count.saturating_add(1),
            None => self.add_outside_bins(ns),
        }
    }

    fn add_outside_bins(&mut self, ns: u64) {
        self.exact.push(ns);
        if self.count > EXACT_VALUES {
            let first = bin_of(self.min);
            if !self.bins.is_empty() {
                let lower = std::iter::repeat_n(0, self.first_bin - first);
                self.bins.splice(..0, lower);
            }
            self.first_bin = first;
            self.bins.resize(bin_of(self.max) + 1 - first, 0);
            for ns in std::mem::take(&mut self.exact) {
                self.bins[bin_of(ns) - first] += 1;
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total_ns(&self) -> u64 {
        self.total
    }

    /// The mean, or 0 if nothing was added.
    pub fn mean_ns(&self) -> u64 {
        self.total / self.count.max(1)
    }

    /// The mean, with no value counting for more than `limit`.
    pub fn mean_up_to(&self, limit: f64) -> f64 {
        let binned = (self.first_bin..)
            .zip(&self.bins)
            .map(|(bin, &count)| (middle_of(bin), count));
        let all = self.exact.iter().map(|&ns| (ns, 1)).chain(binned);
        all.map(|(ns, count)| limit.min(ns as f64) * f64::from(count))
            .sum::<f64>()
            / self.count.max(1) as f64
    }

    /// The value of this rank, counted from 1 for the least, or 0 if nothing was added.
    pub fn ranked(&self, rank: u64) -> u64 {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        self.value(&sorted, rank)
    }

    fn value(&self, sorted: &[u64], rank: u64) -> u64 {
        let rank = rank.min(self.count).max(1);
        let exact = sorted.get(rank as usize - 1).copied();
        exact.unwrap_or_else(|| self.binned_value(rank))
    }

    /// The summary, which is all zeros if nothing was added.
    pub fn times(&self) -> Times {
        if self.count == 0 {
            return Times::default();
        }
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        let at = |share: f64| self.value(&sorted, (share * self.count as f64).ceil() as u64);
        let margin = MEDIAN_CONFIDENCE * 0.5 / (self.count as f64).sqrt();
        Times {
            total_ns: self.total,
            mean_ns: self.mean_ns(),
            min_ns: self.min,
            p10_ns: at(0.1),
            p50_ns: at(0.5),
            p99_ns: at(0.99),
            max_ns: self.max,
            p50_low_ns: at(0.5 - margin),
            p50_high_ns: at(0.5 + margin),
        }
    }

    /// The middle of the bin that holds the value of this rank, counted from 1.
    fn binned_value(&self, rank: u64) -> u64 {
        let mut seen = 0;
        let bin = self.bins.iter().position(|&count| {
            seen += u64::from(count);
            seen >= rank
        });
        bin.map_or(self.max, |bin| middle_of(self.first_bin + bin))
            .clamp(self.min, self.max)
    }
}

/// Bins are numbered like floating-point numbers: an exponent, then the leading bits.
#[inline]
fn bin_of(ns: u64) -> usize {
    let dropped_bits = (ns | 1 << BIN_BITS).ilog2() - BIN_BITS;
    ((dropped_bits as usize) << BIN_BITS) + (ns >> dropped_bits) as usize
}

fn middle_of(bin: usize) -> u64 {
    let dropped_bits = (bin >> BIN_BITS).saturating_sub(1);
    let leading = (bin - (dropped_bits << BIN_BITS)) as u64;
    (leading << dropped_bits) + (1 << dropped_bits) / 2
}

impl FromIterator<u64> for Distribution {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut distribution = Self::default();
        values.into_iter().for_each(|ns| distribution.add(ns));
        distribution
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_values_give_exact_percentiles() {
        let times = (1..=100).rev().collect::<Distribution>().times();
        assert_eq!((times.p10_ns, times.p50_ns, times.p99_ns), (10, 50, 99));
        assert_eq!((times.min_ns, times.max_ns, times.total_ns), (1, 100, 5050));
    }

    #[test]
    fn every_value_is_close_to_the_middle_of_its_bin() {
        for ns in (0..64)
            .flat_map(|bits| [u64::MAX >> bits, 1 << bits])
            .chain(0..2_000)
        {
            assert!(middle_of(bin_of(ns)).abs_diff(ns) <= ns / 256, "{ns}");
        }
    }

    #[test]
    fn many_values_keep_an_exact_total_and_close_percentiles() {
        let times = (1..=100_000).collect::<Distribution>().times();
        assert_eq!(times.total_ns, 5_000_050_000);
        assert!(times.p50_ns.abs_diff(50_000) < 500, "{times:?}");
        assert!(times.p99_ns.abs_diff(99_000) < 990, "{times:?}");
        assert_eq!((1..=100_000).rev().collect::<Distribution>().times(), times);
    }
}
