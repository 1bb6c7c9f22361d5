//! The trace's file, and the system calls on it.

use super::memory::map_unforked;
use crate::lock;
use memmap2::MmapRaw;
use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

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
/// theirs, so it is checked before each use, and dropping this does not close it.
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

/// Tells readers that the writer is alive, by a lock on byte 0, until the process dies or execs.
///
/// Where it can be, the lock is held by a mapping, so a forked child does not inherit it and closing
/// descriptors does not drop it. An overlay maps the file below it, so there it takes a descriptor.
#[derive(Default)]
pub struct Presence {
    mapping: Mutex<Option<MmapRaw>>,
    /// 0 if there is none, or else its number plus 1.
    descriptor: AtomicI32,
}

impl Presence {
    pub fn announce(&self, path: &Path) -> io::Result<()> {
        let file = options().open(path)?;
        lock::take(&file, lock::WRITER)?;
        *super::lock(&self.mapping) = map_unforked(&file, 1).ok();
        drop(file);
        match lock::is_held(&options().open(path)?, lock::WRITER)? {
            true => Ok(()),
            false => self.hold(&Disk::open(path)?),
        }
    }

    /// Takes the lock again, in case the program has closed the descriptor that held it.
    pub fn renew(&self, path: &Path) -> io::Result<()> {
        match Self::disk(self.descriptor.load(Relaxed)) {
            None => Ok(()),
            Some(disk) if disk.file().is_ok() => self.hold(&disk),
            Some(_) => self.hold(&Disk::open(path)?),
        }
    }

    /// For a forked child, which must not keep its parent looking alive. It takes no lock.
    pub fn close_descriptor(&self) {
        let disk = Self::disk(self.descriptor.swap(0, Relaxed));
        if let Some(disk) = disk.filter(|disk| disk.file().is_ok()) {
            drop(ManuallyDrop::into_inner(disk.0));
        }
    }

    pub fn withdraw(&self) {
        super::lock(&self.mapping).take();
        self.close_descriptor();
    }

    fn hold(&self, disk: &Disk) -> io::Result<()> {
        self.descriptor.store(disk.0.as_raw_fd() + 1, Relaxed);
        lock::take(&disk.0, lock::WRITER)
    }

    fn disk(stored: i32) -> Option<Disk> {
        // SAFETY: a `Disk` uses its descriptor only after checking that it is still ours.
        (stored != 0).then(|| Disk(ManuallyDrop::new(unsafe { File::from_raw_fd(stored - 1) })))
    }
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
