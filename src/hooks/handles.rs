//! The calls that take a queue and are meant for the real one behind our proxy.

use super::common::proxy_of;
use crate::sys::runtime::call;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::{ERROR_INVALID_ARGUMENT, Queue, SUCCESS, Status, queue_info};
use std::ffi::c_void;

pub fn install(table: &mut ApiTable) {
    macro_rules! translate {
        ($($function:ident($queue:ty $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {$({
            unsafe extern "C" fn hook(queue: $queue $(, $argument: $type)*) $(-> $result)? {
                // SAFETY: the arguments are the program's.
                unsafe {
                    let real = proxy_of(queue).map_or(queue, |proxy| proxy.real());
                    call!($function(real $(, $argument)*))
                }
            }
            table.replace($function, hook);
        })*};
    }
    translate! {
        STORE_READ_INDEX_RELAXED(*const Queue, index: u64);
        STORE_READ_INDEX_SCRELEASE(*const Queue, index: u64);
        QUEUE_CU_SET_MASK(*const Queue, bits: u32, mask: *const u32) -> Status;
        QUEUE_CU_GET_MASK(*const Queue, bits: u32, mask: *mut u32) -> Status;
        QUEUE_SET_PRIORITY(*mut Queue, priority: u32) -> Status;
        INTERCEPT_REGISTER(*mut Queue, handler: *mut c_void, data: *mut c_void) -> Status;
        COUNTED_QUEUE_RELEASE(*mut Queue) -> Status;
        QUEUE_SIGNAL_SEMAPHORE(*mut Queue, semaphore: u64, value: u64) -> Status;
        QUEUE_WAIT_SEMAPHORE(*mut Queue, semaphore: u64, value: u64) -> Status;
    }
    table.replace(SET_PROFILER_ENABLED, set_profiler_enabled);
    table.replace(QUEUE_GET_INFO, get_info);
}

/// Without stamps a traced queue's packets could not be timed, nor even seen to end.
unsafe extern "C" fn set_profiler_enabled(queue: *mut Queue, enable: i32) -> Status {
    // SAFETY: the queue is the program's.
    unsafe {
        let (queue, enable) = proxy_of(queue).map_or((queue, enable), |proxy| (proxy.real(), 1));
        call!(SET_PROFILER_ENABLED(queue, enable))
    }
}

/// Gives out nothing through which the program could write to the real queue.
unsafe extern "C" fn get_info(queue: *mut Queue, attribute: u32, value: *mut c_void) -> Status {
    // SAFETY: the arguments are the program's, and the doorbell's attribute is one word.
    unsafe {
        let Some(proxy) = proxy_of(queue) else {
            return call!(QUEUE_GET_INFO(queue, attribute, value));
        };
        if queue_info::METADATA_RING.contains(&attribute) {
            return ERROR_INVALID_ARGUMENT;
        }
        let status = call!(QUEUE_GET_INFO(proxy.real(), attribute, value));
        if status == SUCCESS && attribute == queue_info::DOORBELL_ID {
            let place = value.cast::<u64>();
            place.write_unaligned(proxy.direct_ring_address());
        }
        status
    }
}
