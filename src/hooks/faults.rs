//! GPU faults and queue errors. We record them, and the runtime then does what it would have done.

use super::traced;
use crate::failure::{guarded, lock};
use crate::session::faults;
use crate::sys::runtime::call;
use hsa_abi::{ERROR, Queue, QueueErrorCallback, Status, SystemEvent};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io::Write;
use std::sync::Mutex;

pub fn install() {
    // SAFETY: the handler uses no data, and this library is never unloaded.
    unsafe {
        call!(REGISTER_SYSTEM_EVENT_HANDLER(
            on_system_event,
            std::ptr::null_mut()
        ))
    };
}

unsafe extern "C" fn on_system_event(event: *const SystemEvent, _: *mut c_void) -> Status {
    // SAFETY: the runtime passes a valid event.
    traced(|session| faults::system_event(session, unsafe { &*event }));
    // Success would tell the runtime not to abort, and the program would hang.
    ERROR
}

/// Where a queue's errors are reported.
#[derive(Clone, Copy)]
pub struct ErrorTarget {
    pub callback: QueueErrorCallback,
    pub data: usize,
}

impl ErrorTarget {
    /// A target that records the error and then reports it to this one.
    pub fn recorded(self) -> Self {
        // An error may come at any time, so targets are kept for good: one for each that differs.
        static KEPT: Mutex<BTreeMap<(usize, usize), &ErrorTarget>> = Mutex::new(BTreeMap::new());
        let key = (
            self.callback.map_or(0, |callback| callback as usize),
            self.data,
        );
        let kept = *lock(&KEPT)
            .entry(key)
            .or_insert_with(|| Box::leak(Box::new(self)));
        Self {
            callback: Some(on_queue_error),
            data: std::ptr::from_ref(kept) as usize,
        }
    }
}

unsafe extern "C" fn on_queue_error(status: Status, queue: *mut Queue, target: *mut c_void) {
    let description = traced(|session| {
        faults::queue_error(session, session.lanes.of(queue as u64), status);
        session.runtime.status_text(status)
    });
    // SAFETY: the data is a target that `recorded` keeps, and the callback is the program's.
    unsafe {
        let ErrorTarget { callback, data } = *target.cast::<ErrorTarget>();
        match callback {
            Some(callback) => callback(status, queue, data as *mut c_void),
            None => _ = guarded(|| fail_like_the_runtime(queue, &description.unwrap_or_default())),
        }
    }
}

/// What ROCr's `Queue::DefaultErrorHandler` does for a queue without a callback.
fn fail_like_the_runtime(queue: *mut Queue, description: &str) {
    if std::env::var_os("HSA_ENABLE_QUEUE_FAULT_MESSAGE").is_none_or(|value| value != "0") {
        let _ = writeln!(
            std::io::stderr(),
            "Queue at {queue:p} inactivated due to async error:\n\t{description}"
        );
        std::process::abort();
    }
}
