//! The two system calls that the standard library lacks.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The magic number of the file system that holds `path`, if the path exists.
pub(crate) fn file_system_magic(path: &Path) -> Option<u32> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    let mut status = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the path is terminated, and the buffer is read only after the call has filled it.
    unsafe {
        (libc::statfs(path.as_ptr(), status.as_mut_ptr()) == 0)
            .then(|| status.assume_init().f_type as u32)
    }
}

/// The process at the other end of a local socket.
pub(crate) fn peer_process(socket: RawFd) -> Option<libc::pid_t> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let buffer = (&raw mut peer).cast();
    // SAFETY: the buffer has the stated size, and any other kind of descriptor only fails the call.
    let result = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            buffer,
            &mut size,
        )
    };
    (result == 0 && peer.pid > 0).then_some(peer.pid)
}
