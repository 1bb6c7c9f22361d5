//! Asynchronous copies.

use super::traced;
use crate::session::copies::Request;
use crate::sys::runtime::call;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::{Agent, SUCCESS, SignalHandle, Status};
use std::ffi::c_void;

type Pointer = *mut c_void;

// Values of `hsa_amd_copy_direction_t`.
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;

pub fn install(table: &mut ApiTable) {
    table.replace(ASYNC_COPY, copy);
    table.replace(ASYNC_COPY_ON_ENGINE, copy_on_engine);
    table.replace(ASYNC_COPY_RECT, copy_rectangle);
    table.replace(ASYNC_COPY_ENABLE, enable_times);
}

fn record(request: &Request<'_>, submit: impl FnOnce() -> Status) -> Status {
    let in_flight = traced(|session| session.copies.submit(session, request)).flatten();
    let status = submit();
    if status != SUCCESS {
        traced(|session| in_flight.map(|copy| copy.abandon(session)));
    }
    status
}

/// # Safety
/// `signals` must be null or point to `count` handles that outlive the result.
unsafe fn handles<'a>(signals: *const SignalHandle, count: u32) -> &'a [SignalHandle] {
    if signals.is_null() {
        &[]
    } else {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts(signals, count as usize) }
    }
}

unsafe extern "C" fn copy(
    to: Pointer,
    destination: Agent,
    from: Pointer,
    source: Agent,
    bytes: usize,
    count: u32,
    signals: *const SignalHandle,
    signal: SignalHandle,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        let request = Request {
            source,
            destination,
            bytes: bytes as u64,
            dependencies: handles(signals, count),
            signal,
        };
        record(&request, || {
            call!(ASYNC_COPY(
                to,
                destination,
                from,
                source,
                bytes,
                count,
                signals,
                signal
            ))
        })
    }
}

unsafe extern "C" fn copy_on_engine(
    to: Pointer,
    destination: Agent,
    from: Pointer,
    source: Agent,
    bytes: usize,
    count: u32,
    signals: *const SignalHandle,
    signal: SignalHandle,
    engine: u32,
    force: bool,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        let request = Request {
            source,
            destination,
            bytes: bytes as u64,
            dependencies: handles(signals, count),
            signal,
        };
        record(&request, || {
            call!(ASYNC_COPY_ON_ENGINE(
                to,
                destination,
                from,
                source,
                bytes,
                count,
                signals,
                signal,
                engine,
                force
            ))
        })
    }
}

unsafe extern "C" fn copy_rectangle(
    to: Pointer,
    to_offset: Pointer,
    from: Pointer,
    from_offset: Pointer,
    extent: *const [u32; 3],
    agent: Agent,
    direction: u32,
    count: u32,
    signals: *const SignalHandle,
    signal: SignalHandle,
) -> Status {
    let on_device = |directions: [u32; 2]| {
        if directions.contains(&direction) {
            agent
        } else {
            0
        }
    };
    let (source, destination) = (
        on_device([DEVICE_TO_HOST, DEVICE_TO_DEVICE]),
        on_device([HOST_TO_DEVICE, DEVICE_TO_DEVICE]),
    );
    // SAFETY: the arguments are the program's.
    unsafe {
        let bytes = extent.as_ref().map_or(0, |sides| {
            sides
                .iter()
                .fold(1u64, |bytes, &side| bytes.saturating_mul(side.into()))
        });
        let request = Request {
            source,
            destination,
            bytes,
            dependencies: handles(signals, count),
            signal,
        };
        record(&request, || {
            call!(ASYNC_COPY_RECT(
                to,
                to_offset,
                from,
                from_offset,
                extent,
                agent,
                direction,
                count,
                signals,
                signal
            ))
        })
    }
}

/// With this off, a reused signal would give the times of an earlier copy.
unsafe extern "C" fn enable_times(enable: bool) -> Status {
    // SAFETY: a plain flag is passed.
    unsafe { call!(ASYNC_COPY_ENABLE(enable || traced(|_| ()).is_some())) }
}
