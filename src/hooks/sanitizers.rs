//! Keeping a program that was built with a sanitizer from failing because we are in it.
//!
//! The sanitizers' libraries have weak definitions of these functions, and a preloaded library
//! comes before them. A program's own definition comes before ours. They are called before any
//! library is initialised, so they may only return a constant.

use std::ffi::c_char;

/// AddressSanitizer refuses to start behind another library, which might replace `malloc` or
/// another function that it has to see. We replace none.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// ThreadSanitizer sees our calls of `malloc` and `memcpy`, but not the atomics that order them.
#[unsafe(no_mangle)]
pub extern "C" fn __tsan_default_suppressions() -> *const c_char {
    c"race:libhsatap\n".as_ptr()
}
