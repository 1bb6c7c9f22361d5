//! The program's read index, as far as it can be had without a lock.

use super::rings::ReadIndices;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};

/// What a forwarder tells those who do not hold its lock.
pub struct Status {
    /// How many packets have been injected, if the GPU has read them all and nothing waits for room.
    lead: AtomicU64,
    has_backlog: AtomicBool,
}

const UNSETTLED: u64 = u64::MAX;

impl Default for Status {
    fn default() -> Self {
        Self {
            lead: AtomicU64::new(0),
            has_backlog: AtomicBool::new(false),
        }
    }
}

impl Status {
    /// Brings the program's read index up to date and returns it, unless that takes a call of
    /// `Forwarder::forward`.
    #[inline(always)]
    pub fn read_index(&self, rings: impl ReadIndices) -> Option<u64> {
        // In this order the lead counts at least the injected packets before the position.
        let position = rings.gpu_read_index();
        let index = position.checked_sub(self.lead.load(Acquire))?;
        Some(rings.raise_read_index(index))
    }

    /// Whether something was left behind that a call of `Forwarder::forward` may move.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog.load(Relaxed)
    }

    /// With nothing, the read index cannot be had without the forwarder.
    pub(super) fn set_lead(&self, lead: Option<u64>) {
        self.lead.store(lead.unwrap_or(UNSETTLED), Release);
    }

    pub fn set_backlog(&self, has_backlog: bool) {
        self.has_backlog.store(has_backlog, Relaxed);
    }
}
