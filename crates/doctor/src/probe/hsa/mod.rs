//! The runtime behind safe types, reached through its exports as a program reaches it.

mod barrier;
mod gpu;
mod queue;
mod runtime;
mod signal;

pub(super) use barrier::Barrier;
pub(super) use gpu::Gpu;
pub(super) use queue::{Queue, Route};
pub(super) use runtime::{Runtime, now_ns};
pub(super) use signal::Signal;

use std::thread::{sleep, yield_now};
use std::time::Duration;

/// Waits without a limit, since the doctor has one. It sleeps only once the wait has become long.
pub(super) fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..1000 {
        if condition() {
            return;
        }
        yield_now();
    }
    while !condition() {
        sleep(Duration::from_micros(100));
    }
}
