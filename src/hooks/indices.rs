//! A queue's indices: who reserves each slot, and how far the GPU is said to have read.

use super::traced;
use crate::queue::reserved;
use crate::sys::QueueRef;
use crate::sys::runtime::call;
use hsa_abi::Queue;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;

pub fn install(table: &mut ApiTable) {
    macro_rules! wrap {
        (add: $($function:ident),*) => {$({
            unsafe extern "C" fn add_write_index(queue: *const Queue, count: u64) -> u64 {
                reserved(queue as u64, || {
                    // SAFETY: the arguments are the program's.
                    let first = unsafe { call!($function(queue, count)) };
                    (first, first, count)
                })
            }
            table.replace($function, add_write_index);
        })*};
        (compare: $($function:ident),*) => {$({
            unsafe extern "C" fn cas_write_index(queue: *const Queue, expected: u64, new: u64) -> u64 {
                reserved(queue as u64, || {
                    // SAFETY: the arguments are the program's.
                    let found = unsafe { call!($function(queue, expected, new)) };
                    (found, found, if found == expected { new.saturating_sub(found) } else { 0 })
                })
            }
            table.replace($function, cas_write_index);
        })*};
        (store: $($function:ident),*) => {$({
            unsafe extern "C" fn store_write_index(queue: *const Queue, new: u64) {
                // SAFETY: the arguments are the program's.
                reserved(queue as u64, || unsafe {
                    let old = call!(LOAD_WRITE_INDEX_SCACQUIRE(queue));
                    (call!($function(queue, new)), old, new.saturating_sub(old))
                })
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
/// The queue must exist during the call.
#[inline]
unsafe fn metered_read_index(queue: *const Queue) -> Option<u64> {
    traced(|session| {
        let meter = session.lanes.of(queue as u64)?.meter.as_ref()?;
        // SAFETY: as the caller promises; having a lane, it is an AQL queue.
        Some(meter.read_index(unsafe { QueueRef::new(queue) }))
    })?
}
