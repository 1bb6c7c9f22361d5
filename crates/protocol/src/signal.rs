//! A signal's memory, as the GPU and the host share it.

use hsa_abi::{AmdSignal, SignalHandle};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// To complete a packet the GPU writes the start stamp, then the end stamp, then subtracts 1.
pub trait Signal: Sync + 'static {
    fn handle(&self) -> SignalHandle;
    /// Acquires what the GPU wrote before it changed the value.
    fn value(&self) -> i64;
    /// Releases earlier writes. It wakes nobody, so it suits only signals that the GPU polls.
    fn set_value(&self, value: i64);
    /// The start and the end tick.
    fn stamps(&self) -> (u64, u64);
    /// Zeroes the end tick, so that an old one cannot pass for a new one.
    fn clear_stamps(&self);
    /// Changes whenever a packet or copy ends on this signal, and acquires its stamps.
    fn end_mark(&self) -> u64;
}

impl Signal for AmdSignal {
    #[inline]
    fn handle(&self) -> SignalHandle {
        std::ptr::from_ref(self) as SignalHandle
    }

    #[inline]
    fn value(&self) -> i64 {
        self.value.load(Acquire)
    }

    #[inline]
    fn set_value(&self, value: i64) {
        self.value.store(value, Release);
    }

    #[inline]
    fn stamps(&self) -> (u64, u64) {
        (self.start_tick.load(Relaxed), self.end_tick.load(Relaxed))
    }

    #[inline]
    fn clear_stamps(&self) {
        self.end_tick.store(0, Relaxed);
    }

    #[inline]
    fn end_mark(&self) -> u64 {
        self.end_tick
            .load(Acquire)
            .wrapping_add(self.copy_end_tick.load(Acquire))
    }
}
