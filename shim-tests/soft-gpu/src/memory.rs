//! The GPU's view of memory. Every address that a packet or kernel names is checked here, which
//! turns a wild pointer into a [`Fault`] instead of a crash of the host.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// Start of the addresses through which flat instructions reach the workgroup's memory.
pub const LDS_APERTURE: u64 = 1 << 48;
/// Start of the addresses through which flat instructions reach a work-item's own memory.
pub const PRIVATE_APERTURE: u64 = 2 << 48;
pub const PAGE_BYTES: u64 = 4096;

const CACHED_PAGES: usize = 256;

/// An access to an address that lies in no live allocation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault(pub u64);

#[derive(Clone, Copy, Default)]
struct Mapping {
    start: u64,
    bytes: u64,
    /// Differs from `start` for pinned application memory.
    host: u64,
}

impl Mapping {
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}

/// All live allocations of the process. The GPUs share one address space.
pub struct Memory {
    mappings: BTreeMap<u64, Mapping>,
    recent: Box<[Cell<Mapping>; CACHED_PAGES]>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            mappings: BTreeMap::new(),
            recent: Box::new(std::array::from_fn(|_| Cell::default())),
        }
    }
}

impl Memory {
    /// Makes `bytes` at `host` visible at the GPU address `start`, in place of whatever an
    /// unloaded runtime left there.
    ///
    /// # Safety
    /// The host range must stay mapped until it is unmapped here, and all three numbers must be
    /// multiples of 8.
    pub unsafe fn map(&mut self, start: u64, bytes: u64, host: u64) {
        while let Some((&stale, mapping)) = self.mappings.range(..start + bytes).next_back()
            && stale + mapping.bytes > start
        {
            self.unmap(stale);
        }
        self.mappings.insert(start, Mapping { start, bytes, host });
    }

    /// Forgets the allocation at `start` and returns the addresses it had.
    pub fn unmap(&mut self, start: u64) -> Option<Range<u64>> {
        let mapping = self.mappings.remove(&start)?;
        self.recent.fill(Cell::default());
        Some(start..start + mapping.bytes)
    }

    /// The first address of the allocation that holds `address`.
    pub fn allocation_start(&self, address: u64) -> Result<u64, Fault> {
        Ok(self.find(address)?.start)
    }

    #[inline]
    fn find(&self, address: u64) -> Result<Mapping, Fault> {
        let slot = &self.recent[(address / PAGE_BYTES) as usize % CACHED_PAGES];
        if !slot.get().holds(address) {
            slot.set(self.search(address)?);
        }
        Ok(slot.get())
    }

    #[cold]
    fn search(&self, address: u64) -> Result<Mapping, Fault> {
        let below = self.mappings.range(..=address).next_back();
        below
            .map(|(_, mapping)| *mapping)
            .filter(|mapping| mapping.holds(address))
            .ok_or(Fault(address))
    }

    /// The host's pointer to `address`, and how many bytes of the allocation follow it.
    #[inline]
    fn translate(&self, address: u64) -> Result<(*mut u8, u64), Fault> {
        let mapping = self.find(address)?;
        let offset = address - mapping.start;
        Ok(((mapping.host + offset) as *mut u8, mapping.bytes - offset))
    }

    /// The aligned cell at `address`. A misaligned one faults.
    #[inline]
    pub fn cell<T: SharedCell>(&self, address: u64) -> Result<&T, Fault> {
        let (host, left) = self.translate(address)?;
        if left < size_of::<T>() as u64 || !host.cast::<T>().is_aligned() {
            return Err(Fault(address));
        }
        // SAFETY: the cell is aligned and inside a live mapping, which cannot be unmapped while
        // `self` is borrowed. A `SharedCell` allows any bits and concurrent writers.
        Ok(unsafe { &*host.cast() })
    }

    /// Reads `width` bytes (1, 2, 4 or 8); in one piece if they are aligned.
    #[inline]
    pub fn load(&self, address: u64, width: u64) -> Result<u64, Fault> {
        Ok(match width {
            _ if address & (width - 1) != 0 => return self.load_unaligned(address, width),
            1 => self.cell::<AtomicU8>(address)?.load(Acquire).into(),
            2 => self.cell::<AtomicU16>(address)?.load(Acquire).into(),
            4 => self.cell::<AtomicU32>(address)?.load(Acquire).into(),
            _ => self.cell::<AtomicU64>(address)?.load(Acquire),
        })
    }

    fn load_unaligned(&self, address: u64, width: u64) -> Result<u64, Fault> {
        (0..width).try_fold(0, |value, i| {
            Ok(value | self.load(address.wrapping_add(i), 1)? << (8 * i))
        })
    }

    /// Writes the low `width` bytes (1, 2, 4 or 8) of `value`; in one piece if they are aligned.
    #[inline]
    pub fn store(&self, address: u64, width: u64, value: u64) -> Result<(), Fault> {
        match width {
            _ if address & (width - 1) != 0 => self.store_unaligned(address, width, value)?,
            1 => self.cell::<AtomicU8>(address)?.store(value as u8, Release),
            2 => self
                .cell::<AtomicU16>(address)?
                .store(value as u16, Release),
            4 => self
                .cell::<AtomicU32>(address)?
                .store(value as u32, Release),
            _ => self.cell::<AtomicU64>(address)?.store(value, Release),
        }
        Ok(())
    }

    fn store_unaligned(&self, address: u64, width: u64, value: u64) -> Result<(), Fault> {
        (0..width).try_for_each(|i| self.store(address.wrapping_add(i), 1, value >> (8 * i)))
    }

    /// Atomically replaces `width` bytes (4 or 8) and returns what they were.
    pub fn update(
        &self,
        address: u64,
        width: u64,
        change: impl Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        Ok(if width == 4 {
            let cell = self.cell::<AtomicU32>(address)?;
            cell.update(SeqCst, SeqCst, |old| change(old.into()) as u32)
                .into()
        } else {
            self.cell::<AtomicU64>(address)?
                .update(SeqCst, SeqCst, change)
        })
    }

    /// Copies between ranges that may each span adjacent allocations.
    pub fn copy(&self, from: u64, to: u64, bytes: u64) -> Result<(), Fault> {
        let mut done = 0;
        while done < bytes {
            let (source, readable) = self.translate(from + done)?;
            let (target, writable) = self.translate(to + done)?;
            let piece = (bytes - done).min(readable).min(writable);
            // SAFETY: both pieces lie inside live mappings, and `copy` allows overlap.
            unsafe { std::ptr::copy(source, target, piece as usize) };
            done += piece;
        }
        Ok(())
    }

    /// Maps zeroed memory that is never freed at the GPU address `start`.
    #[cfg(test)]
    pub fn map_zeroed(&mut self, start: u64, bytes: u64) {
        let words = vec![0u64; bytes as usize / 8].leak();
        // SAFETY: the words are aligned and leaked.
        unsafe { self.map(start, bytes, words.as_mut_ptr() as u64) };
    }

    /// Maps words that others may map too at the GPU address `start`.
    #[cfg(test)]
    pub fn map_shared(&mut self, start: u64, words: &'static [AtomicU64]) {
        // SAFETY: the words are aligned, atomic and never freed.
        unsafe { self.map(start, size_of_val(words) as u64, words.as_ptr() as u64) };
    }
}

/// A type that can be laid over memory which the host also uses.
///
/// # Safety
/// It must consist of atomic integers only.
pub unsafe trait SharedCell {}
// SAFETY: an atomic integer.
unsafe impl SharedCell for AtomicU8 {}
// SAFETY: an atomic integer.
unsafe impl SharedCell for AtomicU16 {}
// SAFETY: an atomic integer.
unsafe impl SharedCell for AtomicU32 {}
// SAFETY: an atomic integer.
unsafe impl SharedCell for AtomicU64 {}
// SAFETY: an array adds nothing to its elements.
unsafe impl<T: SharedCell, const N: usize> SharedCell for [T; N] {}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_adjacent_pages() -> Memory {
        let mut memory = Memory::default();
        memory.map_zeroed(0x1000, PAGE_BYTES);
        memory.map_zeroed(0x2000, PAGE_BYTES);
        memory
    }

    #[test]
    fn accesses_may_span_adjacent_allocations() {
        let memory = two_adjacent_pages();
        memory.store(0x1ffd, 8, 0x0807_0605_0403_0201).unwrap();
        memory.copy(0x1ffd, 0x2100, 8).unwrap();
        assert_eq!(memory.load(0x2000, 4), Ok(0x0706_0504));
        assert_eq!(memory.load(0x2100, 8), Ok(0x0807_0605_0403_0201));
    }

    #[test]
    fn the_first_byte_outside_faults() {
        let memory = two_adjacent_pages();
        assert_eq!(memory.load(0, 4), Err(Fault(0)));
        assert_eq!(memory.load(u64::MAX, 8), Err(Fault(u64::MAX)));
        assert_eq!(memory.store(0x2ffe, 4, 0), Err(Fault(0x3000)));
        assert_eq!(memory.copy(0x1000, 0x2f00, 0x200), Err(Fault(0x3000)));
    }

    #[test]
    fn freed_memory_faults_even_if_just_used() {
        let mut memory = two_adjacent_pages();
        assert_eq!(memory.load(0x1000, 4), Ok(0));
        memory.unmap(0x1000);
        assert_eq!(memory.load(0x1000, 4), Err(Fault(0x1000)));
    }

    #[test]
    fn a_new_mapping_evicts_those_it_overlaps() {
        let mut memory = two_adjacent_pages();
        memory.store(0x2000, 4, 7).unwrap();
        memory.map_zeroed(0, 4 * PAGE_BYTES);
        assert_eq!(memory.load(0x2000, 4), Ok(0));
    }
}
