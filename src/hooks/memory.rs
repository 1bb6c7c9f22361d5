//! Allocations, so that a fault's address can be related to a buffer.

use super::traced;
use crate::sys::runtime::call;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::{SUCCESS, Status};
use std::ffi::c_void;

pub fn install(table: &mut ApiTable) {
    table.replace(MEMORY_ALLOCATE, allocate);
    table.replace(MEMORY_POOL_ALLOCATE, pool_allocate);
    table.replace(MEMORY_FREE, free);
    table.replace(MEMORY_POOL_FREE, pool_free);
}

/// # Safety
/// On success, `buffer` must point to the new buffer's address.
unsafe fn allocated(status: Status, buffer: *mut *mut c_void, bytes: usize) -> Status {
    if status == SUCCESS {
        // SAFETY: as the caller promises.
        let address = unsafe { *buffer } as u64;
        traced(|session| session.allocations.allocated(address, bytes as u64));
    }
    status
}

unsafe extern "C" fn allocate(region: u64, bytes: usize, buffer: *mut *mut c_void) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe { allocated(call!(MEMORY_ALLOCATE(region, bytes, buffer)), buffer, bytes) }
}

unsafe extern "C" fn pool_allocate(
    pool: u64,
    bytes: usize,
    flags: u32,
    buffer: *mut *mut c_void,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        allocated(
            call!(MEMORY_POOL_ALLOCATE(pool, bytes, flags, buffer)),
            buffer,
            bytes,
        )
    }
}

// Both note the release first: afterwards another thread may already have the address.

unsafe extern "C" fn free(buffer: *mut c_void) -> Status {
    traced(|session| session.allocations.freed(buffer as u64));
    // SAFETY: the argument is the program's.
    unsafe { call!(MEMORY_FREE(buffer)) }
}

unsafe extern "C" fn pool_free(buffer: *mut c_void) -> Status {
    traced(|session| session.allocations.freed(buffer as u64));
    // SAFETY: the argument is the program's.
    unsafe { call!(MEMORY_POOL_FREE(buffer)) }
}
