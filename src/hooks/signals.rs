//! The program's signals, whose stamps are read before they can be lost, and its doorbells.

use super::common::{items, log_call, logs_calls, signal_at, traced};
use crate::failure::has_failed;
use crate::queue::Proxy;
use crate::record::thread::with_local;
use crate::session::Session;
use crate::sys::runtime::{NEXT, call};
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::{Agent, SUCCESS, SignalDescriptor, SignalHandle, Status};
use std::ffi::c_void;

type Store = unsafe extern "C" fn(SignalHandle, i64);

pub fn install(table: &mut ApiTable) {
    macro_rules! wrap {
        ($($function:ident $name:literal),*) => {$({
            unsafe extern "C" fn store<const LOGGED: bool>(signal: SignalHandle, value: i64) {
                if LOGGED {
                    log_call(&concat!("hook ", $name));
                }
                // SAFETY: the arguments are the program's, which keeps a queue while it rings.
                unsafe {
                    match Proxy::of_doorbell(signal) {
                        Some(proxy) => proxy.owner.ring(proxy),
                        None => store_value(signal, value, NEXT.get($function)),
                    }
                }
            }
            table.replace($function, if logs_calls() { store::<true> } else { store::<false> });
        })*};
    }
    wrap!(
        SIGNAL_STORE_RELAXED "hsa_signal_store_relaxed",
        SIGNAL_STORE_SCRELEASE "hsa_signal_store_screlease",
        SIGNAL_SILENT_STORE_RELAXED "hsa_signal_silent_store_relaxed",
        SIGNAL_SILENT_STORE_SCRELEASE "hsa_signal_silent_store_screlease");
    table.replace(SIGNAL_CREATE, create);
    table.replace(AMD_SIGNAL_CREATE, amd_create);
    table.replace(AMD_SIGNAL_CREATE_V2, create_batch);
    table.replace(IPC_SIGNAL_ATTACH, attach);
    table.replace(SIGNAL_DESTROY, destroy);
}

/// # Safety
/// The arguments must be those of the program's store.
#[inline(never)]
unsafe extern "C" fn store_value(handle: SignalHandle, value: i64, next: Store) {
    // Re-arming comes before reuse, also on a queue that we do not see.
    if let Some(signal) = Session::current().and_then(|session| session.signals.get(handle))
        && signal.watch.is_armed()
    {
        traced(|session| signal.watch.settle(session.signals));
    }
    // SAFETY: as the caller promises.
    unsafe { next(handle, value) }
}

/// # Safety
/// On success, `signal` must point to the new handle.
unsafe fn created(status: Status, signal: *const SignalHandle) -> Status {
    // SAFETY: as the caller promises.
    if let Some(Some(signal)) = (status == SUCCESS).then(|| unsafe { signal_at(*signal) }) {
        traced(|session| {
            let creator = with_local(|local| local.thread(session.recorder).name);
            session.signals.created(signal, creator);
        });
    }
    status
}

unsafe extern "C" fn create(
    value: i64,
    count: u32,
    consumers: *const Agent,
    signal: *mut SignalHandle,
) -> Status {
    log_call(&"hook hsa_signal_create");
    // SAFETY: the arguments are the program's.
    unsafe {
        created(
            call!(SIGNAL_CREATE(value, count, consumers, signal)),
            signal,
        )
    }
}

unsafe extern "C" fn amd_create(
    value: i64,
    count: u32,
    consumers: *const Agent,
    attributes: u64,
    signal: *mut SignalHandle,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        created(
            call!(AMD_SIGNAL_CREATE(
                value, count, consumers, attributes, signal
            )),
            signal,
        )
    }
}

/// After a failure the handles may be unwritten, so those signals become known when a call names them.
unsafe extern "C" fn create_batch(descriptors: *mut SignalDescriptor, count: u32) -> Status {
    // SAFETY: the arguments are the program's, so on success there are `count` descriptors.
    unsafe {
        let status = call!(AMD_SIGNAL_CREATE_V2(descriptors, count));
        let made = items(descriptors, if status == SUCCESS { count } else { 0 });
        for descriptor in made.iter().take_while(|descriptor| descriptor.version == 1) {
            created(status, &descriptor.signal);
        }
        status
    }
}

unsafe extern "C" fn attach(shared: *mut c_void, signal: *mut SignalHandle) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe { created(call!(IPC_SIGNAL_ATTACH(shared, signal)), signal) }
}

unsafe extern "C" fn destroy(signal: SignalHandle) -> Status {
    log_call(&"hook hsa_signal_destroy");
    let released = traced(|session| {
        if let Some(known) = session.signals.get(signal) {
            known.watch.before_destroy(session.signals);
        }
    });
    // After a panic in that, the collector may still read the signal, so it must stay.
    if released.is_none() && has_failed() && Session::current().is_some() {
        return SUCCESS;
    }
    // SAFETY: the argument is the program's.
    unsafe { call!(SIGNAL_DESTROY(signal)) }
}
