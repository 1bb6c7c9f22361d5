//! Reading memory of the program's that the host may have no access to.

use super::process::KeptErrno;

const PAGE_BYTES: u64 = 4096;

/// A copy of the bytes, unless any cannot be read.
pub fn read(address: u64, bytes: usize) -> Option<Vec<u8>> {
    let pages = address / PAGE_BYTES..address.checked_add(bytes as u64)?.div_ceil(PAGE_BYTES);
    let mut copy = vec![0; bytes];
    if bytes != 0 {
        pages
            .into_iter()
            .all(|page| is_readable(page * PAGE_BYTES))
            .then_some(())?;
        // SAFETY: the pages are readable, and the program keeps what it has handed to the GPU.
        unsafe { libc::memcpy(copy.as_mut_ptr().cast(), address as *const _, bytes) };
    }
    Some(copy)
}

pub fn word(address: u64) -> Option<u64> {
    Some(u64::from_le_bytes(read(address, 8)?.try_into().ok()?))
}

/// Linux reads a new signal mask before it refuses the operation. Unlike `process_vm_readv`, that
/// also works on a GPU's memory that is mapped to the host.
fn is_readable(page: u64) -> bool {
    const NO_OPERATION: libc::c_long = -1;
    let _errno = KeptErrno::new();
    // SAFETY: the call fails either way, and changes nothing.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, NO_OPERATION, page, 0usize, 8usize) };
    page != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_page_without_access_is_not_read() {
        let (none, flags) = (libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, of which the first page is opened.
        let start = unsafe {
            let start = libc::mmap(std::ptr::null_mut(), 8192, none, flags, -1, 0);
            libc::mprotect(start, 4096, libc::PROT_READ);
            start as u64
        };
        assert_eq!(
            [4088, 4089].map(|at| super::word(start + at)),
            [Some(0), None]
        );
        assert_eq!(super::word(8), None);
    }
}
