//! Every way in which the program's calls reach us.
//!
//! All HSA work is done in hooks in the runtime's API table, which every call passes through.
//! The [`exports`] of the same names only forward, so each call is handled exactly once.
//! A hook holds no lock while it forwards, and its own work runs under [`guarded`].

mod api;
mod code;
mod copies;
mod exports;
mod faults;
mod indices;
mod memory;
mod packets;
mod queues;
mod roctx;
mod signals;
mod waits;

use crate::failure::guarded;
use crate::session::Session;
use crate::sys::runtime::Runtime;
pub use exports::forget_runtime;
use hsa_abi::table::ApiTable;

/// Wraps the table of the runtime that `runtime` was attached to.
pub fn install(table: &mut ApiTable, runtime: Runtime) {
    exports::find_runtime(runtime.address());
    queues::install(table);
    indices::install(table);
    signals::install(table);
    waits::install(table);
    code::install(table);
    copies::install(table);
    memory::install(table);
    faults::install();
}

/// Does a hook's own work, if the runtime is being traced.
#[inline(always)]
fn traced<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    let session = Session::current()?;
    guarded(|| work(session))
}

/// # Safety
/// `first` must be null or point to `count` items that outlive the result.
unsafe fn items<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if first.is_null() || count == 0 {
        return &[];
    }
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(first, count as usize) }
}

/// Logs a call's passage through an export or a hook, for `HSATAP_LOG=hsatap::calls=trace`.
#[inline(always)]
fn log_call(line: &'static &'static str) {
    #[cold]
    extern "C" fn write(line: &'static &'static str) {
        guarded(|| log::trace!(target: "hsatap::calls", "{line}"));
    }
    if logs_calls() {
        write(line);
    }
}

#[inline(always)]
fn logs_calls() -> bool {
    log::max_level() == log::LevelFilter::Trace
}
