//! The program's buffers, live and recently freed, to say what a faulting address is near to.

use crate::failure::lock;
use crate::sys::clock;
use dashmap::DashMap;
use std::collections::VecDeque;
use std::sync::Mutex;

/// Freed buffers that are remembered.
const MOST_FREED: usize = 4096;
/// The driver reports a fault's address rounded down to its page.
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    /// 0 while it is live.
    pub freed_ns: u64,
}

impl Allocation {
    fn live(address: u64, bytes: u64) -> Self {
        Self {
            address,
            bytes,
            freed_ns: 0,
        }
    }
}

#[derive(Default)]
pub struct Allocations {
    live: DashMap<u64, u64>,
    /// By host address. Memory may be locked several times, and may also be in `live`.
    locks: DashMap<u64, Vec<Allocation>>,
    freed: Mutex<VecDeque<Allocation>>,
}

impl Allocations {
    pub fn allocated(&self, address: u64, bytes: u64) {
        self.live.insert(address, bytes);
    }

    /// Returns the buffer's size, if it was known.
    pub fn freed(&self, address: u64) -> Option<u64> {
        let (_, bytes) = self.live.remove(&address)?;
        self.remember(Allocation::live(address, bytes));
        Some(bytes)
    }

    /// One call may unmap several mappings that follow each other.
    pub fn unmapped(&self, start: u64, bytes: u64) {
        let mut done = 0;
        while done < bytes
            && let Some(mapping) = self.freed(start + done)
        {
            done += mapping;
        }
    }

    /// GPUs now see the memory at `host`, at an `address` that may differ.
    pub fn locked(&self, host: u64, address: u64, bytes: u64) {
        self.locks
            .entry(host)
            .or_default()
            .push(Allocation::live(address, bytes));
    }

    pub fn unlocked(&self, host: u64) {
        let mut last = None;
        self.locks.remove_if_mut(&host, |_, locks| {
            last = locks.pop();
            locks.is_empty()
        });
        if let Some(buffer) = last {
            self.remember(buffer);
        }
    }

    fn remember(&self, buffer: Allocation) {
        let mut freed = lock(&self.freed);
        freed.truncate(MOST_FREED - 1);
        freed.push_front(Allocation {
            freed_ns: clock::boot_ns(),
            ..buffer
        });
    }

    /// The buffer nearest to a fault. Of equally near ones: a live one, then the last freed.
    pub fn nearest(&self, address: u64) -> Option<Allocation> {
        let live = self
            .live
            .iter()
            .map(|entry| Allocation::live(*entry.key(), *entry.value()));
        let locked = self.locks.iter().flat_map(|entry| entry.value().clone());
        let freed = lock(&self.freed);
        live.chain(locked)
            .chain(freed.iter().copied())
            .min_by_key(|buffer| {
                let end = buffer.address.saturating_add(buffer.bytes);
                let is_in_page = buffer.address.wrapping_sub(address) < PAGE_BYTES;
                if is_in_page {
                    0
                } else {
                    buffer
                        .address
                        .saturating_sub(address)
                        .max(address.saturating_add(1).saturating_sub(end))
                }
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_buffer_may_be_live_or_freed() {
        let allocations = Allocations::default();
        allocations.allocated(0x10_0000, 0x1000);
        allocations.allocated(0x20_0000, 0x1000);
        allocations.freed(0x20_0000);
        let nearest = |address| {
            allocations
                .nearest(address)
                .map(|found| (found.address, found.freed_ns != 0))
        };
        assert_eq!(nearest(0x10_1000), Some((0x10_0000, false)));
        assert_eq!(nearest(0x20_0000), Some((0x20_0000, true)));
    }
}
