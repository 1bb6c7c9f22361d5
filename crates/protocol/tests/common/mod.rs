//! A signal without a runtime, on the standard atomics or on loom's.
#![allow(dead_code, reason = "each test target uses another part")]

use hsatap_protocol::Signal;
#[cfg(loom)]
use loom::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicI64, AtomicU64};

pub struct FakeSignal {
    value: AtomicI64,
    start: AtomicU64,
    end: AtomicU64,
    /// Hidden from loom, so that checking it orders nothing.
    freed: AtomicBool,
}

impl FakeSignal {
    pub fn new(value: i64) -> &'static Self {
        Box::leak(Box::new(Self {
            value: AtomicI64::new(value),
            start: AtomicU64::new(0),
            end: AtomicU64::new(0),
            freed: AtomicBool::new(false),
        }))
    }

    /// Completes a packet as the GPU does.
    pub fn complete(&self, start: u64, end: u64) {
        self.start.store(start, Relaxed);
        self.end.store(end, Release);
        self.value.fetch_sub(1, Release);
    }

    /// While it is freed, any read fails the test.
    pub fn set_freed(&self, freed: bool) {
        self.freed.store(freed, Relaxed);
    }

    fn checked<T>(&self, read: T) -> T {
        assert!(!self.freed.load(Relaxed), "a destroyed signal was read");
        read
    }
}

impl Signal for FakeSignal {
    fn handle(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    fn value(&self) -> i64 {
        self.checked(self.value.load(Acquire))
    }

    fn set_value(&self, value: i64) {
        self.value.store(value, Release);
    }

    fn stamps(&self) -> (u64, u64) {
        self.checked((self.start.load(Relaxed), self.end.load(Relaxed)))
    }

    fn clear_stamps(&self) {
        self.end.store(0, Relaxed);
    }

    fn end_mark(&self) -> u64 {
        self.checked(self.end.load(Acquire))
    }
}
