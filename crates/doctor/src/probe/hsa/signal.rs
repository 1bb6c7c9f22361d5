//! Signals of the kind that the shim uses.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::Result;
use hsa_abi::{AmdSignal, SIGNAL_GPU_ONLY, SignalHandle, functions};

use super::{Runtime, wait_until};

/// It lasts as long as the runtime, so no packet can outlive it and no handle is used twice.
#[derive(Clone, Copy)]
pub struct Signal<'r> {
    runtime: &'r Runtime,
    shared: &'r AmdSignal,
}

impl<'r> Signal<'r> {
    pub(super) fn new(runtime: &'r Runtime, value: i64) -> Result<Self> {
        const NAME: &str = "hsa_amd_signal_create";
        let mut handle = 0;
        // SAFETY: after success the handle is the address of the signal's shared memory.
        let shared = unsafe {
            let create = runtime.function(NAME, functions::AMD_SIGNAL_CREATE);
            runtime.check(NAME, create(value, 0, null(), SIGNAL_GPU_ONLY, &mut handle))?;
            &*(handle as *const AmdSignal)
        };
        Ok(Self { runtime, shared })
    }

    pub fn handle(self) -> SignalHandle {
        std::ptr::from_ref(self.shared) as SignalHandle
    }

    /// Every GPU can read the value there.
    pub(super) fn value_address(self) -> *mut c_void {
        self.shared.value.as_ptr().cast()
    }

    pub fn set(self, value: i64) {
        const NAME: &str = "hsa_signal_store_screlease";
        // SAFETY: the signal lives.
        unsafe {
            let store = self
                .runtime
                .function(NAME, functions::SIGNAL_STORE_SCRELEASE);
            store(self.handle(), value);
        }
    }

    /// Sets it to 1 and clears its stamps.
    pub fn rearm(self) {
        self.set(1);
        self.shared.start_tick.store(0, Relaxed);
        self.shared.end_tick.store(0, Relaxed);
    }

    pub fn value(self) -> i64 {
        self.shared.value.load(Acquire)
    }

    /// A packet that ran twice takes the value below 0.
    pub fn has_ended(self) -> bool {
        self.value() <= 0
    }

    pub fn wait(self) {
        wait_until(|| self.has_ended());
    }

    pub fn start_tick(self) -> u64 {
        self.shared.start_tick.load(Acquire)
    }

    pub fn end_tick(self) -> u64 {
        self.shared.end_tick.load(Acquire)
    }
}
