//! `/dev/kfd` and the render nodes: `open`, `ioctl` and `mmap`.

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{fail, text};
use crate::driver::{self, Args, BACKED_OFFSET, Device, buffers};
use crate::os;

/// Whether `/dev/kfd` has been opened, as it may be any number of times.
static IS_OPEN: AtomicBool = AtomicBool::new(false);

pub(super) fn into_descriptor(file: io::Result<File>) -> c_int {
    match file {
        Ok(file) => file.into_raw_fd(),
        Err(error) => fail(error.raw_os_error().unwrap_or(libc::EIO), -1),
    }
}

/// A new descriptor for a render node. Nothing is ever done with it but `mmap` and `close`.
pub(super) fn open_render_node() -> c_int {
    into_descriptor(os::memory_file(c"softgpu-render"))
}

fn open_device(path: &str) -> Option<c_int> {
    if path == "/dev/kfd" {
        let fd = into_descriptor(Device::get().open());
        IS_OPEN.store(true, Relaxed);
        return Some(fd);
    }
    path.starts_with("/dev/dri/renderD").then(open_render_node)
}

macro_rules! export_open {
    ($name:ident) => {
        #[cfg_attr(not(test), unsafe(no_mangle))]
        pub unsafe extern "C" fn $name(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
            // SAFETY: the arguments are the caller's, and the type is that of `open`.
            unsafe {
                open_device(text(path)).unwrap_or_else(|| {
                    next!($name: fn(*const c_char, c_int, c_int) -> c_int)(path, flags, mode)
                })
            }
        }
    };
}
export_open!(open);
export_open!(open64);

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let (number, kind, bytes) = (
        request as u8,
        (request >> 8) as u8,
        (request >> 16) & 0x3fff,
    );
    if kind != b'K' || !IS_OPEN.load(Relaxed) || !Device::get().is_named_by(fd) {
        // SAFETY: the arguments are the caller's, and the type is that of `ioctl`.
        return unsafe {
            next!(ioctl: fn(c_int, c_ulong, *mut c_void) -> c_int)(fd, request, argument)
        };
    }
    // SAFETY: the request encodes the size of the structure that the runtime passes.
    let args = unsafe { Args::new(argument.cast(), bytes as usize) };
    match driver::ioctl(Device::get(), number, args) {
        Ok(()) => 0,
        Err(errno) => fail(errno, -1),
    }
}

macro_rules! export_mmap {
    ($name:ident) => {
        #[cfg_attr(not(test), unsafe(no_mangle))]
        pub unsafe extern "C" fn $name(
            address: *mut c_void,
            bytes: usize,
            access: c_int,
            flags: c_int,
            fd: c_int,
            offset: i64,
        ) -> *mut c_void {
            // The memory has been there since it was allocated. Obeying the `PROT_NONE` that
            // comes with device memory would lock out the engine too.
            if offset as u64 == BACKED_OFFSET && flags & libc::MAP_FIXED != 0 {
                return address;
            }
            if let Some(handle) = buffers::handle_at_offset(offset as u64) {
                return match Device::get().buffers.lock().export(handle) {
                    // SAFETY: the arguments are the caller's, with the file that it means.
                    Ok(file) => unsafe { $name(address, bytes, access, flags, file.as_raw_fd(), 0) },
                    Err(errno) => fail(errno, libc::MAP_FAILED),
                };
            }
            // SAFETY: the arguments are the caller's, and the type is that of `mmap`.
            unsafe {
                next!($name: fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void)(
                    address, bytes, access, flags, fd, offset,
                )
            }
        }
    };
}
export_mmap!(mmap);
export_mmap!(mmap64);
