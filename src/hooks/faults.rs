//! GPU faults and queue errors. We record them, and the runtime then does what it would have done.

use super::common::traced;
use crate::failure::contained;
use crate::lifecycle;
use crate::objects::faults;
use crate::session::Session;
use crate::sys::runtime::call;
use hsa_abi::{ERROR, Queue, QueueErrorCallback, Status, SystemEvent};
use hsatap_trace::{Fault, FaultKind};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

/// # Safety
/// A runtime must be attached.
pub unsafe fn install() {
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
    let event = unsafe { &*event };
    record(|session| faults::of_event(event, session.gpus, &session.allocations));
    // Success would tell the runtime not to abort, and the program would hang.
    ERROR
}

fn record(fault: impl FnOnce(&Session) -> Option<Fault>) {
    let write = |session: &Session| {
        fault(session).map(|fault| _ = session.recorder.naming().define(&fault.entry()))
    };
    if traced(write) != Some(None) {
        // What has finished by now must not be taken for a suspect.
        lifecycle::flush();
        lifecycle::write_out();
    }
}

/// Where a queue's errors are reported.
#[derive(Clone, Copy)]
pub struct ErrorTarget {
    pub callback: QueueErrorCallback,
    pub data: *mut c_void,
}

/// The one address of our callback.
static ON_QUEUE_ERROR: unsafe extern "C" fn(Status, *mut Queue, *mut c_void) = on_queue_error;

impl ErrorTarget {
    /// A target that records the error and then reports it to this one, with the program's handle.
    pub fn recorded(self) -> Self {
        // An error may come at any time, so targets are kept for good: one for each that differs.
        static KEPT: Mutex<BTreeMap<(usize, usize), usize>> = Mutex::new(BTreeMap::new());
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        let keep = || Box::into_raw(Box::new(self)) as usize;
        let key = (self.address(), self.data as usize);
        Self {
            callback: Some(ON_QUEUE_ERROR),
            data: *kept.entry(key).or_insert_with(keep) as *mut c_void,
        }
    }

    /// Whether it is a result of [`Self::recorded`].
    pub fn is_recorded(self) -> bool {
        self.address() == ON_QUEUE_ERROR as usize
    }

    fn address(self) -> usize {
        self.callback.map_or(0, |callback| callback as usize)
    }
}

unsafe extern "C" fn on_queue_error(status: Status, real: *mut Queue, target: *mut c_void) {
    let session = Session::current();
    let traced = session.and_then(|session| session.queues.of_real(real as u64));
    let description = || session.map(|session| session.runtime.status_text(status));
    let queue = traced.map(|queue| queue.handle() as *mut Queue);
    let queue = queue.filter(|handle| !handle.is_null()).unwrap_or(real);
    record(|_| {
        Some(Fault {
            gpu: traced.map(|queue| queue.services.gpu.number),
            queue: traced.map_or(0, |queue| queue.number()),
            reason: status.into(),
            description: description()?.into(),
            ..faults::bare(FaultKind::QueueError)
        })
    });
    // SAFETY: the data is a target that `recorded` keeps, and the callback is the program's.
    unsafe {
        let ErrorTarget { callback, data } = *target.cast::<ErrorTarget>();
        match callback {
            Some(callback) => callback(status, queue, data),
            None => {
                _ = contained(|| fail_like_the_runtime(queue, &description().unwrap_or_default()))
            }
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
