//! The variables that get the shim into a program and its children.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn variables(library: &Path) -> [(&'static str, OsString); 2] {
    [
        ("LD_PRELOAD", libraries(library)),
        ("ASAN_OPTIONS", address_sanitizer_options()),
    ]
}

/// The user's `LD_PRELOAD` with the shim in it, once.
fn libraries(library: &Path) -> OsString {
    let given = env::var_os("LD_PRELOAD").unwrap_or_default();
    let mut entries: Vec<_> = (given.as_bytes().split(|byte| b": ".contains(byte)))
        .map(OsStr::from_bytes)
        .filter(|entry| !entry.is_empty() && Path::new(entry).file_name() != library.file_name())
        .collect();
    // The shim comes before libraries that export the same functions, but AddressSanitizer
    // keeps the first place if it has it.
    let after_sanitizer = entries.first().is_some_and(|first| {
        let name = Path::new(first)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        name.starts_with("libasan") || name.starts_with("libclang_rt.asan")
    });
    entries.insert(after_sanitizer.into(), library.as_os_str());
    entries.join(":".as_ref())
}

/// The user's options, and one that lets AddressSanitizer start behind the shim. The shim offers
/// that as a default too, but a program's own `__asan_default_options` hides it.
fn address_sanitizer_options() -> OsString {
    let mut options = env::var_os("ASAN_OPTIONS").unwrap_or_default();
    if !options.is_empty() {
        options.push(":");
    }
    options.push("verify_asan_link_order=0");
    options
}
