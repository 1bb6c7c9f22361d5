//! A queue's indices: who reserves each slot, and how far the GPU is said to have read.

use super::traced;
use crate::queue::Producer;
use crate::record::thread::with_local;
use crate::sys::QueueRef;
use crate::sys::runtime::{NEXT, call};
use hsa_abi::Queue;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;

pub fn install(table: &mut ApiTable) {
    macro_rules! wrap {
        (add: $($function:ident),*) => {$({
            unsafe extern "C" fn add_write_index(queue: *const Queue, count: u64) -> u64 {
                // SAFETY: the arguments are the program's.
                unsafe {
                    let index = with_local(|local| {
                        (count == 1 && local.is_producer_of(queue as u64)).then(|| {
                            let index = call!($function(queue, 1));
                            local.producer().reserved_one(index);
                            index
                        })
                    });
                    index.unwrap_or_else(|| add_generally(queue, count, NEXT.get($function)))
                }
            }
            table.replace($function, add_write_index);
        })*};
        (compare: $($function:ident),*) => {$({
            unsafe extern "C" fn cas_write_index(queue: *const Queue, expected: u64, new: u64) -> u64 {
                let producer = Producer::of(queue as u64);
                // SAFETY: the arguments are the program's.
                let found = unsafe { call!($function(queue, expected, new)) };
                producer.reserved(found, if found == expected { new.saturating_sub(found) } else { 0 });
                found
            }
            table.replace($function, cas_write_index);
        })*};
        (store: $($function:ident),*) => {$({
            unsafe extern "C" fn store_write_index(queue: *const Queue, new: u64) {
                // SAFETY: the arguments are the program's.
                unsafe {
                    let producer = Producer::storing_index_of(queue as u64);
                    let old = call!(LOAD_WRITE_INDEX_SCACQUIRE(queue));
                    producer.reserved(old, new.saturating_sub(old));
                    call!($function(queue, new));
                }
            }
            table.replace($function, store_write_index);
        })*};
        (read: $($function:ident),*) => {$({
            unsafe extern "C" fn load_read_index(queue: *const Queue) -> u64 {
                // SAFETY: the queue is the program's, which keeps it during the call.
                unsafe { metered_read_index(queue).unwrap_or_else(|| call!($function(queue))) }
            }
            table.replace($function, load_read_index);
        })*};
    }
    wrap!(add: ADD_WRITE_INDEX_SCACQ_SCREL, ADD_WRITE_INDEX_SCACQUIRE, ADD_WRITE_INDEX_RELAXED, ADD_WRITE_INDEX_SCRELEASE);
    wrap!(compare: CAS_WRITE_INDEX_SCACQ_SCREL, CAS_WRITE_INDEX_SCACQUIRE, CAS_WRITE_INDEX_RELAXED, CAS_WRITE_INDEX_SCRELEASE);
    wrap!(store: STORE_WRITE_INDEX_RELAXED, STORE_WRITE_INDEX_SCRELEASE);
    if !table.layout().has_sound_intercept_queue() {
        wrap!(read: LOAD_READ_INDEX_SCACQUIRE, LOAD_READ_INDEX_RELAXED);
    }
}

/// # Safety
/// The arguments must be those of the program's call, and `next` the function that it replaced.
#[inline(never)]
unsafe extern "C" fn add_generally(
    queue: *const Queue,
    count: u64,
    next: unsafe extern "C" fn(*const Queue, u64) -> u64,
) -> u64 {
    let producer = Producer::of(queue as u64);
    // SAFETY: as the caller promises.
    let first = unsafe { next(queue, count) };
    producer.reserved(first, count);
    first
}

/// # Safety
/// The queue must exist during the call.
#[inline]
unsafe fn metered_read_index(queue: *const Queue) -> Option<u64> {
    traced(|session| {
        let meter = session.lanes.of(queue as u64)?.meter.as_ref()?;
        // SAFETY: as the caller promises; having a lane, it is an AQL queue.
        Some(meter.read_index(unsafe { QueueRef::new(queue) }))
    })?
}
