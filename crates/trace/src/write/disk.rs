//! The trace's file, and the system calls on it.

use super::memory::map_unforked;
use crate::lock;
use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Where our descriptor's position stands, which no read or write of ours moves. Asking for it,
/// unlike for the file's status, never reaches a file server.
const OUR_POSITION: u64 = 0x6873_6174;

/// What the user must be told of the disk.
pub enum DiskTrouble {
    /// From now on the oldest finished work is overwritten.
    CannotGrow(io::Error),
    /// A buffered trace's writes keep failing, and are tried again.
    CannotWrite(io::Error),
}

/// An open trace. Some programs close every descriptor, and the number may then name a file of
/// theirs, so it is checked before each use and never closed.
pub struct Disk(ManuallyDrop<File>);

impl Disk {
    /// Creates `path`, which must not exist, for its owner only.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::new(options().create_new(true).mode(0o600).open(path)?)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(options().open(path)?)
    }

    fn new(mut file: File) -> io::Result<Self> {
        file.seek(SeekFrom::Start(OUR_POSITION))?;
        Ok(Self(ManuallyDrop::new(file)))
    }

    /// The file, if the descriptor is still ours.
    pub fn file(&self) -> io::Result<&File> {
        match (&*self.0).stream_position()? {
            OUR_POSITION => Ok(&self.0),
            _ => Err(io::Error::from_raw_os_error(libc::EBADF)),
        }
    }

    /// Reserves disk blocks, so that a full disk is an error here and not a SIGBUS later.
    pub fn reserve(&self, bytes: Range<usize>) -> io::Result<()> {
        let descriptor = self.file()?.as_raw_fd();
        if bytes.end as u64 > file_size_limit() {
            // Asking anyway would raise SIGXFSZ and kill the program.
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let (start, length) = (bytes.start as i64, bytes.len() as i64);
        loop {
            // SAFETY: plain integers are passed; the descriptor is ours.
            match unsafe { libc::posix_fallocate(descriptor, start, length) } {
                0 => return Ok(()),
                libc::EINTR => {}
                error => return Err(io::Error::from_raw_os_error(error)),
            }
        }
    }
}

/// Tells readers that the writer is alive, until it is dropped or the process dies or execs.
pub struct Presence {
    _holds_the_lock: Box<dyn Send>,
}

impl Presence {
    /// Locks byte 0 of `path`. Where it can be, the lock is held by a mapping and not by a
    /// descriptor, so a forked child does not inherit it and closing descriptors does not drop it.
    pub fn announce(path: &Path) -> io::Result<Self> {
        let file = options().open(path)?;
        lock::take(&file, lock::WRITER)?;
        let _holds_the_lock: Box<dyn Send> = match map_unforked(&file, 1) {
            Ok(map) => Box::new(map),
            Err(_) => Box::new(file),
        };
        Ok(Self { _holds_the_lock })
    }
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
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
