//! The union of intervals.

/// Measures the time covered by intervals that are added in the order of their starts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Busy {
    /// The first start.
    pub from: u64,
    /// The latest end; 0 until something is added.
    pub until: u64,
    pub total_ns: u64,
}

impl Busy {
    #[inline]
    pub fn add(&mut self, start: u64, end: u64) {
        if self.until == 0 {
            self.from = start;
        }
        self.total_ns += end.saturating_sub(start.max(self.until));
        self.until = self.until.max(end);
    }

    /// From the first start to the latest end.
    pub fn span_ns(&self) -> u64 {
        self.until.saturating_sub(self.from)
    }
}
