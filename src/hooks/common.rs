//! What all hooks need.

use crate::failure::{contained, guarded};
use crate::queue::Proxy;
use crate::session::Session;
use hsa_abi::{AmdSignal, Queue, SignalHandle};
use std::ffi::{CStr, c_char};

/// Does a hook's own work, if the runtime is being traced.
#[inline(always)]
#[cfg_attr(feature = "planted-panics", track_caller)]
pub fn traced<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    let session = Session::current()?;
    guarded(|_| work(session))
}

/// The proxy that a queue is, if it is one. A forked child has none: it lacks their memory.
///
/// # Safety
/// `queue` must be null or a queue that outlives the result.
pub unsafe fn proxy_of<'a>(queue: *const Queue) -> Option<&'a Proxy> {
    Session::current().filter(|_| !queue.is_null())?;
    // SAFETY: as the caller promises; all proxies are of this one type.
    unsafe { Proxy::of_queue(queue) }
}

/// The memory of a signal, for a `Watch`, which stops reading when the program destroys it.
///
/// # Safety
/// `handle` must be 0, or a signal that the program has just named in a call.
#[inline(always)]
pub unsafe fn signal_at(handle: SignalHandle) -> Option<&'static AmdSignal> {
    // SAFETY: a signal's handle is its address, and all fields that we read are atomic.
    unsafe { (handle as *const AmdSignal).as_ref() }
}

/// # Safety
/// `first` must be null or point to `count` items that outlive the result.
pub unsafe fn items<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if first.is_null() || count == 0 {
        return &[];
    }
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(first, count as usize) }
}

/// # Safety
/// `string` must be null or a C string that outlives the result.
pub unsafe fn text<'a>(string: *const c_char) -> &'a [u8] {
    if string.is_null() {
        return b"";
    }
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(string) }.to_bytes()
}

/// Calls the C function at an address. Use it inside an `unsafe` block that justifies its type.
macro_rules! call_at {
    ($address:expr, ($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {
        std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) $(-> $result)?>($address)($($argument),*)
    };
}
pub(super) use call_at;

/// Logs a call's passage through an export or a hook, for `HSATAP_LOG=hsatap::calls=trace`.
#[inline(always)]
pub fn log_call(line: &'static &'static str) {
    #[cold]
    extern "C" fn write(line: &'static &'static str) {
        contained(|| log::trace!(target: "hsatap::calls", "{line}"));
    }
    if logs_calls() {
        write(line);
    }
}

#[inline(always)]
pub fn logs_calls() -> bool {
    log::max_level() == log::LevelFilter::Trace
}
