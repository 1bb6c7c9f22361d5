//! The part of libdrm that the runtimes call.
#![allow(non_snake_case)]

use std::ffi::{c_char, c_int, c_void};

use super::descriptors::open_render_node;

/// `AMDGPU_FAMILY_AI`, to which gfx906 belongs.
const VEGA_FAMILY: u32 = 141;
/// The size of `amdgpu_gpu_info`, in 32-bit words.
const GPU_INFO_WORDS: usize = 104;
const FAMILY_WORD: usize = 3;

#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn drmOpenRender(_minor: c_int) -> c_int {
    open_render_node()
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn drmClose(fd: c_int) -> c_int {
    // SAFETY: the caller gives up the descriptor.
    unsafe { libc::close(fd) }
}

/// The device is a descriptor of its own, since the runtime closes the one that it passes.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn amdgpu_device_initialize(
    _fd: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut *mut c_int,
) -> c_int {
    let fd = open_render_node();
    if fd < 0 {
        return -libc::EMFILE;
    }
    // SAFETY: the caller passes places for the three results.
    unsafe {
        major.write(3);
        minor.write(49);
        device.write(Box::into_raw(Box::new(fd)));
    }
    0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn amdgpu_device_deinitialize(device: *mut c_int) -> c_int {
    // SAFETY: the caller gives up a device that `amdgpu_device_initialize` made.
    unsafe { libc::close(*Box::from_raw(device)) };
    0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn amdgpu_device_get_fd(device: *const c_int) -> c_int {
    // SAFETY: the caller passes a device that `amdgpu_device_initialize` made.
    unsafe { device.read() }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub extern "C" fn amdgpu_get_marketing_name(_device: *mut c_void) -> *const c_char {
    c"Software GPU".as_ptr()
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn amdgpu_query_gpu_info(
    _device: *mut c_void,
    info: *mut [u32; GPU_INFO_WORDS],
) -> c_int {
    let mut words = [0; GPU_INFO_WORDS];
    words[FAMILY_WORD] = VEGA_FAMILY;
    // SAFETY: the caller passes an `amdgpu_gpu_info`.
    unsafe { info.write(words) };
    0
}
