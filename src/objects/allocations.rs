//! The program's buffers, live and recently freed, to say what a faulting address is near to.

use crate::failure::lock;
use crate::sys::{clock, process};
use dashmap::DashMap;
use hsatap_trace::{Allocation, Fault};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

/// Freed buffers that are remembered, and stretches of addresses for those that are not.
const MOST_FREED: usize = 4096;

#[derive(Default)]
pub struct Allocations {
    live: DashMap<u64, u64>,
    /// By host address. Memory may be locked several times, and may also be in `live`.
    locks: DashMap<u64, Vec<Allocation>>,
    managed: Mutex<Managed>,
    freed: Mutex<Freed>,
}

/// Managed memory is the system's, made known to the driver. It is freed without a call.
#[derive(Default)]
struct Managed {
    /// Each buffer's end, by its start. They do not overlap.
    buffers: BTreeMap<u64, u64>,
    /// How many were still there when that was last checked.
    survivors: usize,
}

#[derive(Default)]
struct Freed {
    /// The latest first.
    remembered: VecDeque<Allocation>,
    forgotten: u64,
    /// Stretches of addresses that cover all forgotten ones: each one's end, by its start.
    forgotten_at: BTreeMap<u64, u64>,
}

fn buffer(address: u64, bytes: u64) -> Allocation {
    Allocation {
        address,
        bytes,
        ..Allocation::default()
    }
}

/// Takes the stretches that meet `start..end` out of `stretches`, and returns them.
fn take_overlapping(stretches: &mut BTreeMap<u64, u64>, start: u64, end: u64) -> Vec<(u64, u64)> {
    let before_end = stretches.range(..end).rev().map(|(&from, &to)| (from, to));
    let met = Vec::from_iter(before_end.take_while(|&(_, to)| to > start));
    met.iter().for_each(|(from, _)| _ = stretches.remove(from));
    met
}

impl Allocations {
    pub fn allocated(&self, address: u64, bytes: u64) {
        self.live.insert(address, bytes);
    }

    /// Returns the buffer's size, if it was known.
    pub fn freed(&self, address: u64) -> Option<u64> {
        let (_, bytes) = self.live.remove(&address)?;
        self.remember(buffer(address, bytes));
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
        let mut locks = self.locks.entry(host).or_default();
        locks.push(buffer(address, bytes));
    }

    /// Returns the address at which GPUs saw it.
    pub fn unlocked(&self, host: u64) -> Option<u64> {
        let mut last = None;
        self.locks.remove_if_mut(&host, |_, locks| {
            last = locks.pop();
            locks.is_empty()
        });
        self.remember(last?);
        last.map(|buffer| buffer.address)
    }

    /// The program has told the driver of this memory: it is a managed buffer, or part of one.
    pub fn managed(&self, start: u64, bytes: u64) {
        let (managed, end) = (&mut *lock(&self.managed), start.saturating_add(bytes));
        let around = managed.buffers.range(..=start).next_back();
        if bytes == 0 || around.is_some_and(|(_, &known_end)| known_end >= end) {
            return;
        }
        let mut gone = take_overlapping(&mut managed.buffers, start, end);
        managed.buffers.insert(start, end);
        if managed.buffers.len() > 2 * managed.survivors + MOST_FREED {
            let buffers = &mut managed.buffers;
            gone.extend(buffers.extract_if(.., |&start, _| !is_mapped(start)));
            managed.survivors = buffers.len();
        }
        let mut freed = lock(&self.freed);
        gone.iter().for_each(|&(from, to)| freed.forget(from, to));
    }

    fn remember(&self, buffer: Allocation) {
        let mut freed = lock(&self.freed);
        if freed.remembered.len() == MOST_FREED
            && let Some(oldest) = freed.remembered.pop_back()
        {
            freed.forget(oldest.address, oldest.address.saturating_add(oldest.bytes));
        }
        freed.remembered.push_front(Allocation {
            is_freed: true,
            freed_ns: Some(clock::boot_ns()),
            ..buffer
        });
    }

    /// The buffer nearest to a fault. Of equally near ones: a live one, then the last freed.
    pub fn nearest(&self, address: u64) -> Option<Allocation> {
        let live = self.live.iter().map(|it| buffer(*it.key(), *it.value()));
        let locked = self.locks.iter().flat_map(|entry| entry.value().clone());
        let (managed, freed) = (lock(&self.managed), lock(&self.freed));
        let before = managed.buffers.range(..=address).next_back();
        let after = managed.buffers.range(address..).next();
        let managed = before
            .into_iter()
            .chain(after)
            .map(|(&start, &end)| Allocation {
                is_managed: true,
                is_freed: !is_mapped(address.clamp(start, end - 1)),
                ..buffer(start, end - start)
            });
        let all = live.chain(locked).chain(freed.remembered.iter().copied());
        all.chain(managed)
            .min_by_key(|it| (it.distance_from_fault(address), it.is_freed))
    }

    /// How many frees have been forgotten, if one of them may have been in this page; otherwise 0.
    pub fn forgotten_at(&self, page: u64) -> u64 {
        let freed = lock(&self.freed);
        let mut before_end = freed
            .forgotten_at
            .range(..page.saturating_add(Fault::PAGE_BYTES));
        let is_there = before_end.next_back().is_some_and(|(_, &end)| end > page);
        freed.forgotten * u64::from(is_there)
    }
}

fn is_mapped(address: u64) -> bool {
    process::is_mapped(address - address % Fault::PAGE_BYTES)
}

impl Freed {
    fn forget(&mut self, mut start: u64, mut end: u64) {
        let stretches = &mut self.forgotten_at;
        let met = match stretches.len() < MOST_FREED {
            true => take_overlapping(stretches, start.saturating_sub(1), end.saturating_add(1)),
            false => take_overlapping(stretches, 0, u64::MAX),
        };
        for (from, to) in met {
            (start, end) = (start.min(from), end.max(to));
        }
        stretches.insert(start, end);
        self.forgotten += 1;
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
        let nearest =
            |address| Some(allocations.nearest(address)?).map(|it| (it.address, it.is_freed));
        assert_eq!(nearest(0x10_1000), Some((0x10_0000, false)));
        assert_eq!(nearest(0x20_0000), Some((0x20_0000, true)));
    }

    #[test]
    fn a_forgotten_free_is_admitted_only_where_it_may_have_been() {
        let allocations = Allocations::default();
        for address in [0x10_0000].into_iter().chain([0x50_0000; MOST_FREED + 9]) {
            allocations.allocated(address, 0x2000);
            allocations.freed(address);
        }
        let forgotten = [0xF_F000, 0x10_1000, 0x10_2000].map(|it| allocations.forgotten_at(it));
        assert_eq!(forgotten, [0, 10, 0]);
    }

    #[test]
    fn advice_on_part_of_a_managed_buffer_leaves_it_whole() {
        let (allocations, memory) = (Allocations::default(), vec![0u8; 1 << 16]);
        let start = memory.as_ptr() as u64;
        allocations.managed(start, 1 << 16);
        allocations.managed(start, 100);
        let found = allocations.nearest(start + (1 << 16)).unwrap();
        assert_eq!(
            (found.bytes, found.is_managed, found.is_freed),
            (1 << 16, true, false)
        );
    }
}
