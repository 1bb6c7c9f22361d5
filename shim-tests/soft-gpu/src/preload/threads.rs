//! Tells the bounded command processor whether several threads may be ringing its doorbells.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use super::text;
use crate::config::ProcessorModel;
use crate::driver::Device;

/// How the names of ROCr, the tracer and this library start. Their threads ring in order, if at all.
const ORDERLY_LIBRARIES: [&str; 3] = ["libhsa-runtime", "libhsatap", "libsoftgpu"];

fn is_in_orderly_library(code: *const c_void) -> bool {
    let mut found = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `found` with C strings if it succeeds.
    let path = unsafe {
        if libc::dladdr(code, found.as_mut_ptr()) == 0 {
            return false;
        }
        text(found.assume_init().dli_fname)
    };
    let name = path.rsplit('/').next().unwrap_or(path);
    ORDERLY_LIBRARIES
        .iter()
        .any(|start| name.starts_with(start))
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    body: *const c_void,
    argument: *mut c_void,
) -> c_int {
    // The variable is read first, so that no other model makes a device or takes the loader's lock.
    let model = std::env::var("SOFTGPU_PROCESSOR").map(|value| ProcessorModel::parse(&value));
    if model == Ok(Ok(ProcessorModel::Bounded)) && !is_in_orderly_library(body) {
        Device::get().program_has_threads.store(true, Relaxed);
    }
    // SAFETY: the arguments are the caller's, and the type is that of `pthread_create`.
    unsafe {
        next!(pthread_create: fn(*mut c_void, *const c_void, *const c_void, *mut c_void) -> c_int)(
            thread, attributes, body, argument,
        )
    }
}
