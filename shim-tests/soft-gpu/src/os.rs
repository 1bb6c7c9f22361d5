//! Safe forms of the few system calls that the standard library lacks.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

/// `CLOCK_BOOTTIME` in nanoseconds, which is what the runtimes take as the system clock.
pub fn boottime_ns() -> u64 {
    now_ns(libc::CLOCK_BOOTTIME)
}

fn now_ns(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A word that another process may change, and the value last seen in it: a `futex_waitv`.
#[repr(C)]
pub struct Watch {
    value: u64,
    address: u64,
    flags: u32,
    reserved: u32,
}

impl Watch {
    pub fn new(word: &AtomicU32) -> Self {
        const FUTEX2_SIZE_U32: u32 = 2;
        Self {
            value: word.load(Acquire).into(),
            address: word.as_ptr() as u64,
            flags: FUTEX2_SIZE_U32,
            reserved: 0,
        }
    }

    pub fn value(&self) -> u32 {
        self.value as u32
    }
}

/// Changes a word and wakes those who watch it.
pub fn announce(word: &AtomicU32, value: u32) {
    word.store(value, Release);
    // SAFETY: waking neither reads nor writes memory.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Sleeps for `time`, or until one of the words changes. Before Linux 5.16 it sleeps all the time.
pub fn sleep_watching(watched: &[Watch], time: Duration) {
    let end = Duration::from_nanos(now_ns(libc::CLOCK_MONOTONIC)) + time;
    let end = libc::timespec {
        tv_sec: end.as_secs() as i64,
        tv_nsec: end.subsec_nanos().into(),
    };
    let (list, count) = (watched.as_ptr(), watched.len());
    // SAFETY: the kernel only reads the list and the words, and fails on one that was unmapped.
    let woken = unsafe {
        libc::syscall(
            libc::SYS_futex_waitv,
            list,
            count,
            0,
            &end,
            libc::CLOCK_MONOTONIC,
        )
    } >= 0;
    let error = io::Error::last_os_error().raw_os_error();
    if !woken && !matches!(error, Some(libc::EAGAIN | libc::ETIMEDOUT)) {
        std::thread::sleep(time);
    }
}

pub fn thread_id() -> i32 {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::gettid() }
}

pub fn thread_exists(id: i32) -> bool {
    // SAFETY: signal 0 is not sent; only the thread is looked up.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) == 0 }
}

/// An empty file that lives in memory.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: `name` is a C string.
    let fd = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// The number that tells the file behind `fd` from others on its file system.
pub fn inode(fd: RawFd) -> Option<u64> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is a valid place for the result, and is filled if the call succeeds.
    unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init().st_ino) }
}

/// Memory in a file, through which others can map it too.
pub struct SharedPages {
    file: File,
    address: u64,
    bytes: u64,
}

impl SharedPages {
    pub fn new(name: &CStr, bytes: u64) -> io::Result<Self> {
        let file = memory_file(name)?;
        file.set_len(bytes)?;
        Self::of(file)
    }

    /// Maps the whole of `file`.
    pub fn of(file: File) -> io::Result<Self> {
        let bytes = file.metadata()?.len();
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: the kernel picks the address, so no existing memory is affected.
        let base = unsafe {
            libc::mmap(
                ptr::null_mut(),
                bytes as usize,
                access,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let address = base as u64;
        Ok(Self {
            file,
            address,
            bytes,
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn words(&self) -> &[AtomicU64] {
        let count = self.bytes as usize / size_of::<u64>();
        // SAFETY: the mapping is page-aligned, `bytes` long and stays while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(self.address as *const _, count) }
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and nothing borrows it any more.
        unsafe { libc::munmap(self.address as *mut _, self.bytes as usize) };
    }
}

/// Puts zeroed, writable memory at `address`.
///
/// # Safety
/// The range must be reserved for this purpose: whatever was there is lost.
pub unsafe fn back_with_memory(address: u64, bytes: u64) -> io::Result<()> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    // SAFETY: the caller gives up the range.
    let base = unsafe { libc::mmap(address as *mut _, bytes as usize, access, flags, -1, 0) };
    if base == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Starts a thread that never runs the program's signal handlers, as a GPU never would.
pub fn spawn_without_signals(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: the first call fills `all` and the second fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(body);
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned.map(drop)
}

/// Reports a wrong setting and ends with status 2. Exit handlers are skipped, because the runtime
/// is in the middle of a call and holds its locks.
pub fn refuse(message: &str) -> ! {
    eprintln!("softgpu: {message}");
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(2) }
}

/// The device and inode of an open file.
pub fn identity(descriptor: std::os::fd::RawFd) -> Option<(u64, u64)> {
    let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the buffer is read only after the call has filled it.
    let status = unsafe {
        (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    }?;
    Some((status.st_dev, status.st_ino))
}
