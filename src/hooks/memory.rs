//! Allocations and mappings, so that a fault's address can be related to a buffer, and an argument too.

use super::common::traced;
use crate::objects::buffers::Source;
use crate::record::calls;
use crate::record::thread::with_local;
use crate::session::Session;
use crate::sys::runtime::call;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::{Agent, SUCCESS, Status};
use std::ffi::c_void;

pub fn install(table: &mut ApiTable) {
    table.replace(MEMORY_ALLOCATE, allocate);
    table.replace(MEMORY_POOL_ALLOCATE, pool_allocate);
    table.replace(MEMORY_FREE, free);
    table.replace(MEMORY_POOL_FREE, pool_free);
    table.replace(IPC_MEMORY_ATTACH, attach);
    table.replace(IPC_MEMORY_DETACH, detach);
    table.replace(INTEROP_MAP_BUFFER, map_foreign);
    table.replace(INTEROP_UNMAP_BUFFER, unmap_foreign);
    table.replace(SVM_ATTRIBUTES_SET, set_attributes);
    table.replace(MEMORY_LOCK, lock);
    table.replace(MEMORY_LOCK_TO_POOL, lock_to_pool);
    table.replace(MEMORY_UNLOCK, unlock);
    table.replace(VMEM_MAP, map);
    table.replace(VMEM_UNMAP, unmap);
}

fn note_allocation(address: u64, bytes: u64) {
    traced(|session| {
        session.allocations.allocated(address, bytes);
        name_buffer(session, Source::Runtime, address, bytes);
    });
}

fn name_buffer(session: &Session, source: Source, address: u64, bytes: u64) {
    if let Some(arguments) = session.arguments {
        arguments.buffers.allocated(source, address, bytes);
    }
}

/// Returns the buffer's size, if buffers are being named.
fn name_freed(session: &Session, source: Source, address: u64) -> Option<u64> {
    session.arguments?.buffers.freed(source, address)
}

/// # Safety
/// On success, `buffer` must point to the new buffer's address.
unsafe fn allocated(status: Status, buffer: *mut *mut c_void, bytes: usize) -> Status {
    if status == SUCCESS {
        // SAFETY: as the caller promises.
        let address = unsafe { *buffer } as u64;
        note_allocation(address, bytes as u64);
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

unsafe extern "C" fn attach(
    handle: *mut c_void,
    bytes: usize,
    count: u32,
    agents: *const Agent,
    buffer: *mut *mut c_void,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        let status = call!(IPC_MEMORY_ATTACH(handle, bytes, count, agents, buffer));
        allocated(status, buffer, bytes)
    }
}

unsafe extern "C" fn map_foreign(
    count: u32,
    agents: *mut Agent,
    handle: i32,
    flags: u32,
    bytes: *mut usize,
    buffer: *mut *mut c_void,
    metadata_bytes: *mut usize,
    metadata: *mut *mut c_void,
) -> Status {
    // SAFETY: the arguments are the program's, and on success the runtime has written the size.
    unsafe {
        let status = call!(INTEROP_MAP_BUFFER(
            count,
            agents,
            handle,
            flags,
            bytes,
            buffer,
            metadata_bytes,
            metadata
        ));
        allocated(status, buffer, if status == SUCCESS { *bytes } else { 0 })
    }
}

/// This is the only call that the runtime gets about managed memory.
unsafe extern "C" fn set_attributes(
    start: *mut c_void,
    bytes: usize,
    attributes: *mut c_void,
    count: usize,
) -> Status {
    // SAFETY: the arguments are the program's.
    let status = unsafe { call!(SVM_ATTRIBUTES_SET(start, bytes, attributes, count)) };
    if status == SUCCESS {
        traced(|session| {
            session.allocations.managed(start as u64, bytes as u64);
            name_buffer(session, Source::Host, start as u64, bytes as u64);
        });
    }
    status
}

/// # Safety
/// On success, `on_gpu` must point to the address at which GPUs see the memory.
unsafe fn locked(
    status: Status,
    host: *mut c_void,
    bytes: usize,
    on_gpu: *mut *mut c_void,
) -> Status {
    if status == SUCCESS {
        // SAFETY: as the caller promises.
        let address = unsafe { *on_gpu } as u64;
        traced(|session| {
            session
                .allocations
                .locked(host as u64, address, bytes as u64);
            // What HIP pins for a copy stays ordinary memory to the program.
            if !with_local(calls::is_copying) {
                name_buffer(session, Source::Host, address, bytes as u64);
            }
        });
    }
    status
}

unsafe extern "C" fn lock(
    host: *mut c_void,
    bytes: usize,
    agents: *mut Agent,
    count: i32,
    on_gpu: *mut *mut c_void,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        let status = call!(MEMORY_LOCK(host, bytes, agents, count, on_gpu));
        locked(status, host, bytes, on_gpu)
    }
}

unsafe extern "C" fn lock_to_pool(
    host: *mut c_void,
    bytes: usize,
    agents: *mut Agent,
    count: i32,
    pool: u64,
    flags: u32,
    on_gpu: *mut *mut c_void,
) -> Status {
    // SAFETY: the arguments are the program's.
    unsafe {
        let status = call!(MEMORY_LOCK_TO_POOL(
            host, bytes, agents, count, pool, flags, on_gpu
        ));
        locked(status, host, bytes, on_gpu)
    }
}

unsafe extern "C" fn map(
    start: *mut c_void,
    bytes: usize,
    offset: usize,
    memory: u64,
    flags: u64,
) -> Status {
    // SAFETY: the arguments are the program's.
    let status = unsafe { call!(VMEM_MAP(start, bytes, offset, memory, flags)) };
    if status == SUCCESS {
        note_allocation(start as u64, bytes as u64);
    }
    status
}

/// The addresses stay reserved for the program, so this can wait to see whether the call succeeds.
unsafe extern "C" fn unmap(start: *mut c_void, bytes: usize) -> Status {
    traced(|session| {
        session
            .arguments
            .map(|_| session.trials.wait_to_free(start as u64, bytes as u64))
    });
    // SAFETY: the arguments are the program's.
    let status = unsafe { call!(VMEM_UNMAP(start, bytes)) };
    if status == SUCCESS {
        traced(|session| {
            let (mut next, end) = (start as u64, start as u64 + bytes as u64);
            session.allocations.unmapped(next, bytes as u64);
            while next < end
                && let Some(mapping) = name_freed(session, Source::Runtime, next)
            {
                next += mapping;
            }
        });
    }
    status
}

/// The release is noted first: afterwards another thread may already have the address.
fn freed(buffer: *mut c_void) {
    traced(|session| {
        session.allocations.freed(buffer as u64);
        let bytes = name_freed(session, Source::Runtime, buffer as u64)?;
        session.trials.wait_to_free(buffer as u64, bytes);
        Some(())
    });
}

unsafe extern "C" fn free(buffer: *mut c_void) -> Status {
    freed(buffer);
    // SAFETY: the argument is the program's.
    unsafe { call!(MEMORY_FREE(buffer)) }
}

unsafe extern "C" fn pool_free(buffer: *mut c_void) -> Status {
    freed(buffer);
    // SAFETY: the argument is the program's.
    unsafe { call!(MEMORY_POOL_FREE(buffer)) }
}

unsafe extern "C" fn detach(buffer: *mut c_void) -> Status {
    freed(buffer);
    // SAFETY: the argument is the program's.
    unsafe { call!(IPC_MEMORY_DETACH(buffer)) }
}

unsafe extern "C" fn unmap_foreign(buffer: *mut c_void) -> Status {
    freed(buffer);
    // SAFETY: the argument is the program's.
    unsafe { call!(INTEROP_UNMAP_BUFFER(buffer)) }
}

unsafe extern "C" fn unlock(host: *mut c_void) -> Status {
    traced(|session| {
        name_freed(
            session,
            Source::Host,
            session.allocations.unlocked(host as u64)?,
        )
    });
    // SAFETY: the argument is the program's.
    unsafe { call!(MEMORY_UNLOCK(host)) }
}
