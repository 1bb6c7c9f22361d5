//! The exported functions. Each one serves the device's own files and descriptors, and passes
//! everything else on. Unit-test builds export nothing.
//!
//! # Safety
//! Every function has the contract of the C function that it is named after. Variadic ones are
//! declared with their optional argument, which the x86-64 calling convention allows.
#![allow(clippy::missing_safety_doc)]

/// The next definition of a C function in the loader's search order.
macro_rules! next {
    ($name:ident: fn($($argument:ty),*) -> $result:ty) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        // Not a `OnceLock`: a fork during the look-up would leave the child waiting for ever.
        static FOUND: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if FOUND.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            FOUND.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
        }
        std::mem::transmute::<*mut libc::c_void, unsafe extern "C" fn($($argument),*) -> $result>(
            FOUND.load(Relaxed),
        )
    }};
}

pub mod buffers;
pub mod descriptors;
pub mod drm;
pub mod files;
pub mod threads;

use std::ffi::{CStr, c_char};

/// A C string as text, or the empty string if it is null or not UTF-8.
unsafe fn text<'a>(string: *const c_char) -> &'a str {
    if string.is_null() {
        return "";
    }
    // SAFETY: the caller passes a C string.
    unsafe { CStr::from_ptr(string) }
        .to_str()
        .unwrap_or_default()
}

/// Sets `errno` and returns `result`.
fn fail<T>(errno: i32, result: T) -> T {
    // SAFETY: the location is this thread's own.
    unsafe { *libc::__errno_location() = errno };
    result
}
