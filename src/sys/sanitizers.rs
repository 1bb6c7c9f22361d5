//! Suspending a sanitizer's checks, where they would report what only we have caused.

use std::arch::global_asm;

/// A sanitizer's functions that suspend and resume its checks on the calling thread. Both are
/// null in a program without that sanitizer.
#[repr(C)]
pub struct Checks {
    suspend: Option<extern "C" fn()>,
    resume: Option<extern "C" fn()>,
}

// Stable Rust has no weak references, and `dlsym` could wait for the loader's lock.
global_asm!(
    ".weak __lsan_disable, __lsan_enable, __tsan_ignore_thread_begin, __tsan_ignore_thread_end",
    ".globl hsatap_leak_checks, hsatap_race_checks",
    ".hidden hsatap_leak_checks, hsatap_race_checks",
    ".pushsection .data.rel.ro, \"aw\"",
    ".balign 8",
    "hsatap_leak_checks: .quad __lsan_disable, __lsan_enable",
    "hsatap_race_checks: .quad __tsan_ignore_thread_begin, __tsan_ignore_thread_end",
    ".popsection",
);

// SAFETY: both are defined above, as two addresses of functions of that type or two nulls.
unsafe extern "C" {
    /// To suspend while the runtime makes something for us. It keeps the only pointer to a signal's
    /// object in memory that LeakSanitizer does not search.
    #[link_name = "hsatap_leak_checks"]
    pub safe static LEAK_CHECKS: Checks;
    /// To suspend on our threads, which use objects of the runtime's that our atomics hand over.
    #[link_name = "hsatap_race_checks"]
    pub safe static RACE_CHECKS: Checks;
}

impl Checks {
    /// Runs `body` with the checks suspended. It must not unwind.
    pub fn suspended<T>(&self, body: impl FnOnce() -> T) -> T {
        let (Some(suspend), Some(resume)) = (self.suspend, self.resume) else {
            return body();
        };
        suspend();
        let result = body();
        resume();
        result
    }
}
