//! Facts about this process and its threads, and starting threads of our own.

use super::sanitizers::RACE_CHECKS;
use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

pub fn thread_id() -> u64 {
    // SAFETY: the call has no arguments. Its wrapper is missing before glibc 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// Whether this process still has a thread with this id. In doubt it has.
pub fn has_thread(id: u64) -> bool {
    // SAFETY: plain integers are passed, and signal 0 is not sent.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) };
    result == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// Whether anything is mapped at the page that begins at this address. In doubt it is.
pub fn is_mapped(page: u64) -> bool {
    let mut is_resident = 0u8;
    // SAFETY: the call only looks at the address, and writes one byte for one page.
    let result = unsafe { libc::mincore(page as *mut c_void, 1, &mut is_resident) };
    result == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM)
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

pub fn thread_name() -> Vec<u8> {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name takes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    until_nul(&name).to_vec()
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length is the buffer's.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(until_nul(&name)).into_owned()
}

/// Differs between all threads that are alive, and is aligned to a word.
#[inline(always)]
pub fn this_thread() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe {
        let pointer;
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, readonly, nostack, preserves_flags));
        pointer
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the call has no arguments.
    unsafe {
        libc::pthread_self()
    }
}

/// Gives `errno` its earlier value back when it is dropped.
pub struct KeptErrno(*mut c_int, c_int);

impl KeptErrno {
    pub fn new() -> Self {
        // SAFETY: the place is this thread's own.
        unsafe { Self(libc::__errno_location(), *libc::__errno_location()) }
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: the place lasts as long as the thread, which this value cannot leave.
        unsafe { *self.0 = self.1 };
    }
}

/// Lets this thread's short sleeps be short: by default the kernel adds up to 50 µs to each.
pub fn sharpen_timers() {
    // SAFETY: plain integers are passed.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 2_000 as libc::c_ulong) };
}

/// Starts a detached thread that blocks all signals, so that the program's own threads receive them.
///
/// A thread of the standard library's takes the loader's lock as it starts, so it would stand still
/// for as long as a library's constructor uses the GPU inside `dlopen`.
pub fn spawn<F: FnOnce() + Send + 'static>(name: &'static CStr, body: F) -> io::Result<()> {
    extern "C" fn start<F: FnOnce()>(task: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave up this box for this thread, and the name ends with a NUL.
        let body = unsafe {
            let (name, body) = *Box::from_raw(task.cast::<(&CStr, F)>());
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            body
        };
        let _ = RACE_CHECKS.suspended(|| catch_unwind(AssertUnwindSafe(body)));
        null_mut()
    }
    let task = Box::into_raw(Box::new((name, body)));
    let (mut all, mut before, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` then `before`. The task stays
    // ours unless the thread starts.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let error = libc::pthread_create(&mut thread, null(), start::<F>, task.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        if error != 0 {
            drop(Box::from_raw(task));
            return Err(io::Error::from_raw_os_error(error));
        }
        libc::pthread_detach(thread);
    }
    Ok(())
}
