//! The topology in sysfs, and rocminfo's check for the kernel module.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::os::unix::fs::FileExt;
use std::ptr;

use libc::{DIR, FILE, dirent64};

use super::descriptors::into_descriptor;
use super::{fail, text};
use crate::driver::{Device, topology};
use crate::os;

/// Opens `path` if it is one of ours. C++ streams need a real descriptor behind the `FILE`.
fn open_stream(path: &str) -> Option<*mut FILE> {
    let contents = if path == "/sys/module/amdgpu/initstate" {
        Some("live\n".to_owned())
    } else {
        topology::file(topology::inside(path)?, Device::get().config.gpus)
    };
    let Some(contents) = contents else {
        return Some(fail(libc::ENOENT, ptr::null_mut()));
    };
    let file = os::memory_file(c"softgpu-sysfs")
        .and_then(|file| file.write_all_at(contents.as_bytes(), 0).map(|()| file));
    // SAFETY: the stream takes over a new descriptor, and fails on -1.
    Some(unsafe { libc::fdopen(into_descriptor(file), c"r".as_ptr()) })
}

macro_rules! export_fopen {
    ($name:ident) => {
        #[cfg_attr(not(test), unsafe(no_mangle))]
        pub unsafe extern "C" fn $name(path: *const c_char, mode: *const c_char) -> *mut FILE {
            // SAFETY: the arguments are the caller's, and the type is that of `fopen`.
            unsafe {
                open_stream(text(path)).unwrap_or_else(|| {
                    next!($name: fn(*const c_char, *const c_char) -> *mut FILE)(path, mode)
                })
            }
        }
    };
}
export_fopen!(fopen);
export_fopen!(fopen64);

/// RCCL opens only what it has seen to be a regular file.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn stat(path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: the caller passes a C string and a place for the result, which is all integers.
    unsafe {
        let contents = topology::inside(text(path))
            .and_then(|inside| topology::file(inside, Device::get().config.gpus));
        let Some(contents) = contents else {
            // Before 2.33, glibc has no `stat` to look up.
            return libc::fstatat(libc::AT_FDCWD, path, status, 0);
        };
        status.write_bytes(0, 1);
        (*status).st_mode = libc::S_IFREG | 0o444;
        (*status).st_size = contents.len() as i64;
    }
    0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the arguments are the caller's or a C string, and the type is that of `popen`.
    unsafe {
        let asks_for_module = text(command).contains("lsmod") && text(command).contains("amdgpu");
        let command = if asks_for_module {
            c"echo amdgpu".as_ptr()
        } else {
            command
        };
        next!(popen: fn(*const c_char, *const c_char) -> *mut FILE)(command, mode)
    }
}

// SAFETY: a `dirent64` is all integers.
const BLANK_ENTRY: dirent64 = unsafe { std::mem::zeroed() };

/// A folder of the topology that is being read. Its entries are numbered from 0.
#[derive(Clone, Copy)]
struct Listing {
    stream: *mut DIR,
    next: usize,
    entries: usize,
}

thread_local! {
    static LISTING: Cell<Option<Listing>> = const { Cell::new(None) };
    static ENTRY: Cell<dirent64> = const { Cell::new(BLANK_ENTRY) };
}

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: the argument is the caller's or a C string, and the type is that of `opendir`.
    unsafe {
        let real = next!(opendir: fn(*const c_char) -> *mut DIR);
        let entries = topology::inside(text(path))
            .and_then(|inside| topology::entries(inside, Device::get().config.gpus));
        let Some(entries) = entries else {
            return real(path);
        };
        // Any real stream will do as a handle.
        let stream = real(c"/".as_ptr());
        LISTING.set(Some(Listing {
            stream,
            next: 0,
            entries,
        }));
        stream
    }
}

/// The next entry if `stream` is ours: null at the end.
fn next_entry(stream: *mut DIR) -> Option<*mut dirent64> {
    let listing = LISTING.get().filter(|ours| ours.stream == stream)?;
    if listing.next == listing.entries {
        return Some(ptr::null_mut());
    }
    LISTING.set(Some(Listing {
        next: listing.next + 1,
        ..listing
    }));
    let mut entry = ENTRY.get();
    entry.d_type = libc::DT_DIR;
    entry.d_name[0] = (b'0' + listing.next as u8) as c_char;
    ENTRY.set(entry);
    Some(ENTRY.with(Cell::as_ptr))
}

macro_rules! export_readdir {
    ($name:ident) => {
        #[cfg_attr(not(test), unsafe(no_mangle))]
        pub unsafe extern "C" fn $name(stream: *mut DIR) -> *mut dirent64 {
            // SAFETY: the argument is the caller's, and the type is that of `readdir`.
            next_entry(stream).unwrap_or_else(|| unsafe { next!($name: fn(*mut DIR) -> *mut dirent64)(stream) })
        }
    };
}
export_readdir!(readdir);
export_readdir!(readdir64);

#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn closedir(stream: *mut DIR) -> c_int {
    LISTING.set(LISTING.get().filter(|ours| ours.stream != stream));
    // SAFETY: the argument is the caller's, and the type is that of `closedir`.
    unsafe { next!(closedir: fn(*mut DIR) -> c_int)(stream) }
}
