//! The HSA functions that we export. They forward to the runtime's own, which call our hooks.
//!
//! They let us prepare the environment just before the runtime starts, and notice if it then
//! ignores us. They are unversioned, which satisfies references to `ROCR_1` too.

use super::common::{call_at, log_call, logs_calls};
use super::references;
use crate::config::environment::{self, Changes};
use crate::failure::{contained, guarded};
use crate::lifecycle;
use crate::sys::libraries::Provider;
use hsa_abi::*;
use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! exports {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $without_runtime:expr;)*) => {
        #[expect(non_camel_case_types)]
        enum Position { $($name),* }
        const NAMES: &[&str] = &["hsa_init", $(stringify!($name)),*];

        $(
            /// # Safety
            /// As for the runtime's function of this name.
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                #[cold]
                #[inline(never)]
                unsafe extern "C" fn slowly($($argument: $type),*) $(-> $result)? {
                    log_call(&concat!("export ", stringify!($name)));
                    match target(Position::$name as usize + 1) {
                        0 => $without_runtime,
                        // SAFETY: it is the runtime's function of this name, given our caller's arguments.
                        address => unsafe { call_at!(address, ($($argument: $type),*) $(-> $result)?) },
                    }
                }
                let address = SILENT_TARGETS[Position::$name as usize + 1].load(Relaxed);
                // SAFETY: as above.
                unsafe {
                    if address == 0 {
                        return slowly($($argument),*);
                    }
                    call_at!(address, ($($argument: $type),*) $(-> $result)?)
                }
            }
        )*
    };
}

exports! {
    hsa_queue_create(agent: Agent, size: u32, kind: u32, callback: QueueErrorCallback, data: *mut c_void,
        private_bytes: u32, group_bytes: u32, queue: *mut *mut Queue) -> Status = ERROR_NOT_INITIALIZED;
    hsa_queue_destroy(queue: *mut Queue) -> Status = ERROR_NOT_INITIALIZED;
    hsa_signal_create(value: i64, count: u32, consumers: *const Agent, signal: *mut SignalHandle) -> Status = ERROR_NOT_INITIALIZED;
    hsa_signal_destroy(signal: SignalHandle) -> Status = ERROR_NOT_INITIALIZED;
    hsa_signal_store_relaxed(signal: SignalHandle, value: i64) = ();
    hsa_signal_store_release(signal: SignalHandle, value: i64) = ();
    hsa_signal_store_screlease(signal: SignalHandle, value: i64) = ();
    hsa_signal_silent_store_relaxed(signal: SignalHandle, value: i64) = ();
    hsa_signal_silent_store_screlease(signal: SignalHandle, value: i64) = ();
    hsa_signal_wait_relaxed(signal: SignalHandle, condition: u32, value: i64, timeout: u64, state: u32) -> i64 = 0;
    hsa_signal_wait_acquire(signal: SignalHandle, condition: u32, value: i64, timeout: u64, state: u32) -> i64 = 0;
    hsa_signal_wait_scacquire(signal: SignalHandle, condition: u32, value: i64, timeout: u64, state: u32) -> i64 = 0;
}

/// The runtime's functions in the order of [`NAMES`], or 0 until it has been found.
static TARGETS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// The same, unless calls are to be logged.
static SILENT_TARGETS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// Starts the runtime that the program has loaded.
///
/// # Safety
/// A program that has removed one of our variables must not use its environment on another thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hsa_init() -> Status {
    if !references::is_runtime_running() {
        // The program may have unloaded the runtime, and loaded it somewhere else.
        contained(|| find_runtime(0));
        // SAFETY: as the caller promises; nothing is set unless it has changed.
        guarded(|_| unsafe { set_variables(environment::repairs()) });
    }
    let status = match target(0) {
        0 => ERROR,
        // SAFETY: it is the runtime's `hsa_init`.
        address => references::counting(|| unsafe { call_at!(address, () -> Status) }),
    };
    if status == SUCCESS && !references::is_runtime_running() {
        guarded(|_| lifecycle::explain_absence());
    } else if status != SUCCESS {
        contained(|| lifecycle::tell_of_failed_start(target(0) != 0, status));
    }
    status
}

/// # Safety
/// If there are any changes, no other thread may use the environment.
pub unsafe fn set_variables(changes: Changes) {
    for (name, value) in changes {
        // SAFETY: as the caller promises.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
}

/// Looks all functions up at once, on the thread that starts the runtime. On another thread that
/// could wait for the loader's lock, which a library constructor that uses HSA may be holding.
pub fn find_runtime(preferred_address: usize) {
    let runtime = Provider::find(NAMES[0], preferred_address);
    for (position, name) in NAMES.iter().enumerate() {
        let address = runtime.as_ref().map_or(0, |runtime| runtime.address(name));
        TARGETS[position].store(address, Relaxed);
        SILENT_TARGETS[position].store(if logs_calls() { 0 } else { address }, Relaxed);
    }
}

/// The runtime may be unloaded from now on.
pub fn forget_runtime() {
    TARGETS
        .iter()
        .chain(&SILENT_TARGETS)
        .for_each(|target| target.store(0, Relaxed));
}

fn target(position: usize) -> usize {
    if TARGETS[position].load(Relaxed) == 0 {
        contained(|| find_runtime(0));
    }
    TARGETS[position].load(Relaxed)
}
