//! When a queue is due for something that happens every so many kernels or so much time.

use std::num::NonZeroU64;

/// Counts one queue's kernels. Either limit makes it due, and both then start again.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    every_kernels: Option<NonZeroU64>,
    every_ns: Option<u64>,
    kernels: u64,
    since_ns: u64,
}

impl Schedule {
    pub fn new(every_kernels: Option<NonZeroU64>, every_ns: Option<u64>, since_ns: u64) -> Self {
        Self {
            every_kernels,
            every_ns,
            kernels: 0,
            since_ns,
        }
    }

    /// Whether it can ever be due.
    pub fn is_set(&self) -> bool {
        self.every_kernels.is_some() || self.every_ns.is_some()
    }

    /// Counts a kernel and says whether it is due. The clock is read only if time matters.
    pub fn count_kernel(&mut self, now_ns: impl FnOnce() -> u64) -> bool {
        self.kernels += 1;
        let now = self.every_ns.map_or(0, |_| now_ns());
        let due = self
            .every_kernels
            .is_some_and(|count| self.kernels >= count.get())
            || self
                .every_ns
                .is_some_and(|period| now.saturating_sub(self.since_ns) >= period);
        if due {
            (self.kernels, self.since_ns) = (0, now);
        }
        due
    }
}
