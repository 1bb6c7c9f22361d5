//! Asynchronous copies.

use super::common::{items, signal_at, traced};
use crate::objects::copies::{End, Request};
use crate::sys::runtime::call;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::{Agent, COPY_BROADCAST, COPY_LINEAR, CopyOperation, SUCCESS, SignalHandle, Status};
use hsatap_trace::NoteKind;
use std::ffi::c_void;
use std::ptr::null_mut;

type Pointer = *mut c_void;

// Values of `hsa_amd_copy_direction_t`.
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;

pub fn install(table: &mut ApiTable) {
    table.replace(ASYNC_COPY, copy);
    table.replace(ASYNC_COPY_ON_ENGINE, copy_on_engine);
    table.replace(ASYNC_COPY_RECT, copy_rectangle);
    table.replace(ASYNC_BATCH_COPY, copy_batch);
    table.replace(ASYNC_COPY_ENABLE, enable_times);
}

/// A copy as a call describes it.
struct Call<'a> {
    source: End,
    destination: End,
    bytes: u64,
    dependencies: &'a [SignalHandle],
    signal: SignalHandle,
}

fn end(address: Pointer, agent: Agent) -> End {
    let address = address as u64;
    End { address, agent }
}

/// # Safety
/// The signals must be those of the program's call.
unsafe fn record(call: &Call<'_>, submit: impl FnOnce() -> Status) -> Status {
    // SAFETY: as the caller promises.
    let named = |&handle| unsafe { signal_at(handle) };
    let mut dependencies = call.dependencies.iter().filter_map(named);
    let request = Request {
        source: call.source,
        destination: call.destination,
        bytes: call.bytes,
        dependencies: std::array::from_fn(|_| dependencies.next()),
        signal: named(&call.signal),
    };
    let in_flight = traced(|session| session.copies.submit(&request)).flatten();
    let status = submit();
    if let Some(copy) = in_flight.filter(|_| status != SUCCESS) {
        traced(|session| session.copies.abandon(copy));
    }
    status
}

/// Defines the hook of a function that copies one block, and may have further arguments.
macro_rules! linear_copy {
    ($hook:ident, $function:ident $(, $further:ident: $type:ty)*) => {
        unsafe extern "C" fn $hook(
            to: Pointer,
            destination: Agent,
            from: Pointer,
            source: Agent,
            bytes: usize,
            count: u32,
            signals: *const SignalHandle,
            signal: SignalHandle,
            $($further: $type),*
        ) -> Status {
            // SAFETY: the arguments are the program's.
            unsafe {
                let dependencies = items(signals, count);
                let ends = (end(from, source), end(to, destination));
                let request = Call { source: ends.0, destination: ends.1, bytes: bytes as u64, dependencies, signal };
                record(&request, || {
                    call!($function(to, destination, from, source, bytes, count, signals, signal $(, $further)*))
                })
            }
        }
    };
}

linear_copy!(copy, ASYNC_COPY);
linear_copy!(copy_on_engine, ASYNC_COPY_ON_ENGINE, engine: u32, force: bool);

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
    // SAFETY: the arguments are the program's. A pitched pointer begins with its address.
    unsafe {
        let base = |pitched: Pointer| {
            pitched
                .cast::<Pointer>()
                .as_ref()
                .map_or(null_mut(), |it| *it)
        };
        let source = end(base(from), on_device([DEVICE_TO_HOST, DEVICE_TO_DEVICE]));
        let destination = end(base(to), on_device([HOST_TO_DEVICE, DEVICE_TO_DEVICE]));
        let bytes = extent.as_ref().map_or(0, |sides| {
            sides
                .iter()
                .fold(1u64, |bytes, &side| bytes.saturating_mul(side.into()))
        });
        let request = Call {
            source,
            destination,
            bytes,
            dependencies: items(signals, count),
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

/// The batch's copies share one signal, so it is recorded as one copy of all their bytes, in the
/// direction of the first.
unsafe extern "C" fn copy_batch(
    operations: *const CopyOperation,
    operation_count: u32,
    count: u32,
    signals: *const SignalHandle,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        let submit = || {
            call!(ASYNC_BATCH_COPY(
                operations,
                operation_count,
                count,
                signals
            ))
        };
        let batch = items(operations, operation_count);
        let Some(first) = batch.first() else {
            return submit();
        };
        let Some(bytes) = batch
            .iter()
            .try_fold(0u64, |sum, copy| sum.checked_add(bytes_of(copy)?))
        else {
            let text = "the program made batched copies of a kind that is not recorded";
            traced(|session| session.recorder.note(NoteKind::Warning, text));
            return submit();
        };
        let destinations = items(first.destination as *const Agent, first.entries.into());
        let plain = |address| {
            if first.entries == 0 {
                address
            } else {
                null_mut()
            }
        };
        let destination = destinations.first().copied().unwrap_or(first.destination);
        let request = Call {
            source: end(plain(first.from), first.source),
            destination: end(plain(first.to), destination),
            bytes,
            dependencies: items(signals, count),
            signal: first.signal,
        };
        record(&request, submit)
    }
}

/// # Safety
/// The operation's lists must be null or as long as it says.
unsafe fn bytes_of(copy: &CopyOperation) -> Option<u64> {
    match (copy.version, copy.kind, copy.entries) {
        (1, COPY_LINEAR, 0) => Some(copy.bytes),
        (1, COPY_LINEAR, entries) => {
            // SAFETY: as the caller promises.
            let sizes = unsafe { items(copy.bytes as *const u64, entries.into()) };
            sizes
                .iter()
                .try_fold(0u64, |sum, &size| sum.checked_add(size))
        }
        (1, COPY_BROADCAST, entries) => copy.bytes.checked_mul(entries.into()),
        _ => None,
    }
}

/// With this off, a reused signal would give the times of an earlier copy.
unsafe extern "C" fn enable_times(enable: bool) -> Status {
    // SAFETY: a plain flag is passed.
    unsafe { call!(ASYNC_COPY_ENABLE(enable || traced(|_| ()).is_some())) }
}
