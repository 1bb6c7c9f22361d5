//! Lets the runtime's handler thread catch up before the process's libraries are torn down.
//!
//! HIP 7.2 frees its devices at exit, while that thread may still be releasing the commands of the
//! last synchronisation, which point to them. The race is HIP's own, but an engine that competes
//! for the cores makes it common enough to fail tests.

use std::time::{Duration, Instant};

use super::Device;

/// A handler may never return, and the thread does not sleep if it has to poll a signal.
const PATIENCE: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

pub fn await_handlers(device: &Device) {
    let deadline = Instant::now() + PATIENCE;
    // The engine changes a signal and then sets its event, both under this lock.
    drop(device.machine.try_lock_until(deadline));
    while device.events.has_busy_handler(deadline) && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
}
