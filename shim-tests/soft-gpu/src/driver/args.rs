//! An ioctl's argument structure, addressed by the byte offsets of `kfd_ioctl.h`.

use super::Errno;
use crate::memory::Memory;
use crate::os;

/// The structures only ever grow at the end, so offsets hold for every version.
pub struct Args<'a>(&'a mut [u8]);

impl<'a> Args<'a> {
    /// # Safety
    /// `start` must point to `bytes` bytes, and every address inside them must be what
    /// `kfd_ioctl.h` asks for in its place.
    pub unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        if start.is_null() {
            return Self(&mut []);
        }
        // SAFETY: promised by the caller.
        Self(unsafe { std::slice::from_raw_parts_mut(start, bytes) })
    }

    pub fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|i| self.0[at + i]))
    }

    pub fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|i| self.0[at + i]))
    }

    pub fn set_u32(&mut self, at: usize, value: u32) {
        self.0[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn set_u64(&mut self, at: usize, value: u64) {
        self.0[at..at + 8].copy_from_slice(&value.to_le_bytes());
    }

    /// The `count` elements of `bytes` each that the pointer field at `at` refers to.
    pub fn array(&self, at: usize, count: usize, bytes: usize) -> Vec<Args<'a>> {
        // SAFETY: `new` was promised that pointer fields are valid.
        let whole = unsafe { Self::new(self.u64(at) as *mut u8, count * bytes) };
        whole.0.chunks_exact_mut(bytes).map(Args).collect()
    }

    /// Maps the range that an allocation request describes: onto the caller's own memory if
    /// `pinned`, else onto new memory.
    pub fn map_allocation(&self, memory: &mut Memory, pinned: bool) -> Result<(), Errno> {
        let (start, bytes) = (
            self.u64(0),
            self.u64(8).next_multiple_of(crate::memory::PAGE_BYTES),
        );
        let host = if pinned { self.u64(24) } else { start };
        if !pinned {
            // SAFETY: the runtime reserves the range before it asks.
            unsafe { os::back_with_memory(start, bytes) }.map_err(|_| libc::ENOMEM)?;
        }
        // SAFETY: the runtime passes whole pages, and frees an allocation before unmapping it.
        unsafe { memory.map(start, bytes, host) };
        Ok(())
    }
}
