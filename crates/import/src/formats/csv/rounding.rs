//! Notices timestamps that a spreadsheet has rounded: it keeps 15 digits, and often shows only 6.

use anyhow::{Result, bail};

/// The smallest number that has more digits than a spreadsheet keeps.
const SIXTEEN_DIGITS: u64 = 10u64.pow(15);
/// Rounded to this or more, the times of short kernels mean nothing.
const USELESS_NS: u64 = 1000;
const ADVICE: &str = "use the file as the profiler wrote it, or load the columns of times into \
                      the spreadsheet as text";

pub struct Rounding {
    /// The largest power of ten that divides every timestamp.
    unit: u64,
    latest: u64,
    scientific: bool,
    kernels: u64,
    instantaneous: u64,
}

impl Default for Rounding {
    fn default() -> Self {
        Self {
            unit: 10u64.pow(19),
            latest: 0,
            scientific: false,
            kernels: 0,
            instantaneous: 0,
        }
    }
}

impl Rounding {
    pub fn add(&mut self, start: u64, end: u64, scientific: bool) {
        while !(start.is_multiple_of(self.unit) && end.is_multiple_of(self.unit)) {
            self.unit /= 10;
        }
        self.latest = self.latest.max(end);
        self.scientific |= scientific;
        self.kernels += 1;
        self.instantaneous += u64::from(start == end);
    }

    /// A warning if a little was lost, and an error if the times are useless.
    pub fn verdict(&self) -> Result<Option<String>> {
        let unit = self.unit;
        if unit >= USELESS_NS && (self.scientific || self.instantaneous * 2 > self.kernels) {
            bail!(
                "a spreadsheet has rounded the timestamps to {unit} ns, so the kernels' \
                 durations are lost; {ADVICE}"
            );
        }
        let digits_lost = self.latest >= SIXTEEN_DIGITS && self.latest / unit < SIXTEEN_DIGITS;
        Ok((digits_lost || self.scientific && unit > 1).then(|| {
            format!(
                "every timestamp is a multiple of {unit} ns: a spreadsheet seems to have rounded \
                 them, so durations and close orders may be wrong; {ADVICE}"
            )
        }))
    }
}
