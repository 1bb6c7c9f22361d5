//! Facts about this process and its threads, and starting threads of our own.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

pub fn thread_id() -> u64 {
    // SAFETY: the call has no arguments. Its wrapper is missing before glibc 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

pub fn thread_name() -> Vec<u8> {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name takes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    super::runtime::until_nul(&name).to_vec()
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length is the buffer's.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(super::runtime::until_nul(&name)).into_owned()
}

/// Lets this thread's short sleeps be short: by default the kernel adds up to 50 µs to each.
pub fn sharpen_timers() {
    // SAFETY: plain integers are passed.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 2_000 as libc::c_ulong) };
}

/// Starts a thread that blocks all signals, so that the program's own threads receive them.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` then `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new().name(name.into()).spawn(body);
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    thread
}
