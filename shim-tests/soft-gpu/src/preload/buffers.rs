//! libdrm's buffer objects, through which the runtime maps the memory of the virtual memory API.
//! An `amdgpu_bo_handle` is one of our handles, widened to a pointer's size.
#![allow(non_snake_case)]

use std::ffi::{c_int, c_ulong, c_void};

use crate::driver::{Device, Errno, buffers};

// Values of `amdgpu_bo_handle_type`.
const KERNEL_HANDLE: c_int = 1;
const DESCRIPTOR: c_int = 2;
// Operations of `amdgpu_bo_va_op`.
const MAP: u32 = 1;
const UNMAP: u32 = 2;
/// The command that gives a buffer's `mmap` offset.
const GEM_MMAP: c_ulong = 1;

/// libdrm reports failure as a negated `errno`.
fn status(call: impl FnOnce() -> Result<(), Errno>) -> c_int {
    call().map_or_else(|errno| -errno, |()| 0)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn amdgpu_bo_import(
    _device: *mut c_void,
    kind: c_int,
    fd: c_int,
    handle_and_size: *mut [u64; 2],
) -> c_int {
    if kind != DESCRIPTOR {
        return -libc::EINVAL;
    }
    status(|| {
        let mut buffers = Device::get().buffers.lock();
        let buffer = buffers.exported_as(fd)?;
        let bytes = buffer.bytes();
        let handle = buffers.add_handle(buffer);
        // SAFETY: the caller passes an `amdgpu_bo_import_result`.
        unsafe { handle_and_size.write([handle.into(), bytes]) };
        Ok(())
    })
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn amdgpu_bo_export(handle: usize, kind: c_int, shared: *mut u32) -> c_int {
    if kind != KERNEL_HANDLE {
        return -libc::EINVAL;
    }
    // SAFETY: the caller passes a place for the result.
    unsafe { shared.write(handle as u32) };
    0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn amdgpu_bo_free(handle: usize) -> c_int {
    Device::get().close_buffer(handle as u32);
    0
}

/// Like libdrm's, it gives full access whatever the flags ask for.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn amdgpu_bo_va_op(
    handle: usize,
    offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    let (device, handle) = (Device::get(), handle as u32);
    let mut buffers = device.buffers.lock();
    let machine = &mut device.machine.lock();
    status(|| match operation {
        MAP => buffers.map(handle, address, (offset, bytes), machine),
        UNMAP => buffers.unmap(handle, address, machine),
        _ => Err(libc::EINVAL),
    })
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn drmCommandWriteRead(
    _fd: c_int,
    command: c_ulong,
    data: *mut u64,
    _bytes: c_ulong,
) -> c_int {
    if command != GEM_MMAP {
        return -libc::EINVAL;
    }
    // SAFETY: this command's data is one word: the handle going in, and the offset coming out.
    unsafe { data.write(buffers::host_offset(data.read() as u32)) };
    0
}
