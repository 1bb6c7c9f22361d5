//! One-byte locks on a trace file, which belong to the open file and not to the process.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The byte that the writer locks while it lives.
pub const WRITER: i64 = 0;
/// The byte that a controller locks while it waits for an answer.
pub const CONTROLLER: i64 = 1;

/// Takes the lock, or fails with [`io::ErrorKind::WouldBlock`] if someone else has it.
pub fn take(file: &File, byte: i64) -> io::Result<()> {
    request(file, libc::F_OFD_SETLK, byte).map(drop)
}

/// Whether someone else has the lock.
pub fn is_held(file: &File, byte: i64) -> io::Result<bool> {
    request(file, libc::F_OFD_GETLK, byte).map(|lock| lock.l_type != libc::F_UNLCK as i16)
}

fn request(file: &File, command: i32, byte: i64) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: libc::F_WRLCK as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: byte,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: `lock` is a valid `flock` for the duration of the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock),
        _ => Err(io::Error::last_os_error()),
    }
}
