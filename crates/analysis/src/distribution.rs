//! Durations summarised in bounded memory.

use hdrhistogram::Histogram;
use serde::Serialize;

/// Up to this many values are kept as they are.
const EXACT_VALUES: usize = 512;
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
    binned: Option<Box<Histogram<u32>>>,
}

/// What is reported of a set of durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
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
        match &mut self.binned {
            Some(bins) => record(bins, ns),
            None => {
                self.exact.push(ns);
                if self.exact.len() > EXACT_VALUES {
                    self.start_binning();
                }
            }
        }
    }

    fn start_binning(&mut self) {
        let mut bins = Histogram::new(2).expect("two significant digits are supported");
        for ns in std::mem::take(&mut self.exact) {
            record(&mut bins, ns);
        }
        self.binned = Some(Box::new(bins));
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The summary, which is all zeros if nothing was added.
    pub fn times(&self) -> Times {
        if self.count == 0 {
            return Times::default();
        }
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        let at = |share: f64| match &self.binned {
            Some(bins) => bins
                .median_equivalent(bins.value_at_quantile(share.clamp(0.0, 1.0)))
                .clamp(self.min, self.max),
            None => {
                let rank = (share * sorted.len() as f64).ceil() as usize;
                sorted[rank.clamp(1, sorted.len()) - 1]
            }
        };
        let margin = MEDIAN_CONFIDENCE * 0.5 / (self.count as f64).sqrt();
        Times {
            total_ns: self.total,
            mean_ns: self.total / self.count,
            min_ns: self.min,
            p10_ns: at(0.1),
            p50_ns: at(0.5),
            p99_ns: at(0.99),
            max_ns: self.max,
            p50_low_ns: at(0.5 - margin),
            p50_high_ns: at(0.5 + margin),
        }
    }
}

#[inline]
fn record(bins: &mut Histogram<u32>, ns: u64) {
    // Recording grows the histogram, and fails only for a value that it cannot grow to.
    if bins.record(ns).is_err() {
        bins.saturating_record(ns);
    }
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
    fn many_values_keep_an_exact_total_and_close_percentiles() {
        let times = (1..=100_000).collect::<Distribution>().times();
        assert_eq!(times.total_ns, 5_000_050_000);
        assert!(times.p50_ns.abs_diff(50_000) < 500, "{times:?}");
        assert!(times.p99_ns.abs_diff(99_000) < 990, "{times:?}");
    }
}
