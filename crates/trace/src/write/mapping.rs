//! The file's mapping and the system calls around it.

use crate::lock;
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicU64;

/// A file mapped at its greatest size, of which only the part that [`Mapping::grow`] has backed
/// with disk blocks may be touched. It is never unmapped, since hooks can run at any time.
pub struct Mapping {
    map: &'static MmapRaw,
    file: File,
    identity: (u64, u64),
}

/// Tells readers that the writer is alive, until it is dropped or the process dies or execs.
pub struct Presence {
    _holds_the_lock: MmapRaw,
}

impl Mapping {
    /// Creates `path`, which must not exist, for its owner only.
    pub fn create(path: &Path, bytes: usize) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true).mode(0o600);
        let file = options.open(path)?;
        let identity = identity(&file)?;
        let map = Box::leak(Box::new(map_unforked(&file, bytes)?));
        Ok(Self {
            map,
            file,
            identity,
        })
    }

    /// The whole mapping.
    pub fn words(&self) -> &'static [AtomicU64] {
        // SAFETY: the mapping is page-aligned and never unmapped, and every access to it in this
        // process is atomic. Callers stay within the part that has been grown.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) }
    }

    /// Reserves disk blocks, so that a full disk is an error here and not a SIGBUS later.
    pub fn grow(&self, bytes: Range<usize>) -> io::Result<()> {
        self.check_descriptor()?;
        if bytes.end as u64 > file_size_limit() {
            // Asking anyway would raise SIGXFSZ and kill the program.
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        loop {
            // SAFETY: plain integers are passed; the descriptor is ours.
            let error = unsafe {
                libc::posix_fallocate(
                    self.file.as_raw_fd(),
                    bytes.start as i64,
                    bytes.len() as i64,
                )
            };
            match error {
                0 => return Ok(()),
                libc::EINTR => {}
                _ => return Err(io::Error::from_raw_os_error(error)),
            }
        }
    }

    /// Cuts off reserved room that nobody can be using.
    pub fn shrink(&self, bytes: usize) -> io::Result<()> {
        self.check_descriptor()?;
        self.file.set_len(bytes as u64)
    }

    /// Takes the page faults of `bytes` now. Kernels before 5.14 refuse, which costs only time.
    pub fn prefault(&self, bytes: Range<usize>) {
        let _ = self
            .map
            .advise_range(Advice::PopulateWrite, bytes.start, bytes.len());
    }

    /// Takes `bytes` out of the process's resident set.
    pub fn release(&self, bytes: Range<usize>) {
        // SAFETY: the mapping is shared and backed by a file, so its contents stay as they are.
        let _ = unsafe {
            self.map
                .unchecked_advise_range(UncheckedAdvice::DontNeed, bytes.start, bytes.len())
        };
    }

    /// Some programs close every descriptor; the number may then name a file of theirs.
    fn check_descriptor(&self) -> io::Result<()> {
        if identity(&self.file)? == self.identity {
            Ok(())
        } else {
            Err(io::Error::from_raw_os_error(libc::EBADF))
        }
    }
}

impl Presence {
    /// Locks byte 0 of `path`. The lock is held by a mapping and not by a descriptor, so a forked
    /// child does not inherit it and a program that closes descriptors does not drop it.
    pub fn announce(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        lock::take(&file, lock::WRITER)?;
        Ok(Self {
            _holds_the_lock: map_unforked(&file, 1)?,
        })
    }
}

fn map_unforked(file: &File, bytes: usize) -> io::Result<MmapRaw> {
    let map = MmapOptions::new().len(bytes).map_raw(file)?;
    map.advise(Advice::DontFork)?;
    Ok(map)
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata()
        .map(|metadata| (metadata.dev(), metadata.ino()))
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
