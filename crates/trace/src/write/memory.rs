//! The trace's image in memory.

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// Room for a trace at its greatest size. It is never unmapped, since hooks can run at any time,
/// and a forked child does not have it.
#[derive(Clone, Copy)]
pub struct Memory(&'static MmapRaw);

impl Memory {
    /// Only the part that has disk blocks may be touched.
    pub fn of_file(file: &File, bytes: usize) -> io::Result<Self> {
        Ok(Self(Box::leak(Box::new(map_unforked(file, bytes)?))))
    }

    /// Only the part that is touched takes memory.
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
        map.advise(Advice::DontFork)?;
        // A huge page could not be given back chunk by chunk. Some kernels have none.
        let _ = map.advise(Advice::NoHugePage);
        Ok(Self(Box::leak(Box::new(map.into()))))
    }

    pub fn words(self) -> &'static [AtomicU64] {
        // SAFETY: the mapping is page-aligned and never unmapped, and every access to it in this
        // process is atomic. Callers stay within the part that may be touched.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }

    /// Takes the page faults of `bytes` now. Kernels before 5.14 refuse, which costs only time.
    pub fn prefault(self, bytes: Range<usize>) {
        let _ = self
            .0
            .advise_range(Advice::PopulateWrite, bytes.start, bytes.len());
    }

    /// Takes `bytes` out of the resident set. A file keeps them; anonymous memory becomes zero.
    pub fn release(self, bytes: Range<usize>) {
        // SAFETY: the memory is only seen as atomic words, which may change at any time.
        let _ = unsafe {
            self.0
                .unchecked_advise_range(UncheckedAdvice::DontNeed, bytes.start, bytes.len())
        };
    }
}

pub fn map_unforked(file: &File, bytes: usize) -> io::Result<MmapRaw> {
    let map = MmapOptions::new().len(bytes).map_raw(file)?;
    map.advise(Advice::DontFork)?;
    Ok(map)
}
