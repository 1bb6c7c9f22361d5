//! What the kernel driver offers a process: topology, memory, events and queues.

mod args;
pub mod buffers;
pub mod events;
mod exit;
mod ioctl;
pub mod topology;

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use parking_lot::Mutex;

pub use args::Args;
pub use ioctl::ioctl;

use crate::clock::Clock;
use crate::config::Config;
use crate::engine::Machine;
use crate::fatal;
use crate::log::Log;
use crate::memory::PAGE_BYTES;
use crate::os::{self, SharedPages};
use buffers::Buffers;
use events::Events;

/// Why an ioctl failed.
pub type Errno = i32;

/// The `mmap` offset of every allocation that already has its memory. No real file is this long.
pub const BACKED_OFFSET: u64 = 0x50f7_6900_0000_0000;
/// One 8-byte doorbell per queue, for all GPUs together, at the start of the device file.
const DOORBELLS: usize = 1024;
/// The page of registers that follows them. Writes to it do nothing.
const REGISTERS_OFFSET: u64 = DOORBELLS as u64 * 8;

static CURRENT: AtomicPtr<Device> = AtomicPtr::new(ptr::null_mut());

/// The driver's state for this process. Like the real one it outlives `hsa_shut_down`.
pub struct Device {
    pub config: Config,
    pub log: Log,
    pub events: Events,
    /// Whether the program has started a thread. Only kept for the bounded command processor.
    pub program_has_threads: AtomicBool,
    /// Locked before `machine`, if both are needed.
    pub buffers: Mutex<Buffers>,
    /// The engine holds this while it works, so memory and queues never change under it.
    pub machine: Mutex<Machine>,
    file: &'static File,
    doorbells: &'static [AtomicU64],
}

impl Device {
    /// The process's device, made on first use. A forked child gets a new one, since it has no
    /// engine thread and the old locks may be held.
    pub fn get() -> &'static Self {
        extern "C" fn forget() {
            CURRENT.store(ptr::null_mut(), Relaxed);
        }
        extern "C" fn before_exit() {
            // SAFETY: the pointer is null, or to a device that is never freed.
            if let Some(device) = unsafe { CURRENT.load(Acquire).as_ref() } {
                exit::await_handlers(device);
            }
        }
        if CURRENT.load(Acquire).is_null() {
            let config = Config::parse(|name| std::env::var(name).ok(), std::process::id());
            let device = Self::leak(config.unwrap_or_else(|message| os::refuse(&message)));
            // SAFETY: the handler only stores to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(forget)) };
            // SAFETY: a preloaded library is never unloaded.
            unsafe { libc::atexit(before_exit) };
            // Of two racing threads, the loser's device stays unused.
            let _ = CURRENT.compare_exchange(
                ptr::null_mut(),
                ptr::from_ref(device).cast_mut(),
                AcqRel,
                Acquire,
            );
        }
        // SAFETY: the pointer was set above or earlier, to a device that is never freed.
        unsafe { &*CURRENT.load(Acquire) }
    }

    /// A device that lives as long as the process.
    pub fn leak(config: Config) -> &'static Self {
        let pages = SharedPages::new(c"softgpu-kfd", REGISTERS_OFFSET + PAGE_BYTES)
            .unwrap_or_else(|error| fatal(format_args!("cannot make the device file: {error}")));
        let pages = Box::leak(Box::new(pages));
        Box::leak(Box::new(Self {
            log: Log::new(config.log_path.clone()),
            events: Events::default(),
            program_has_threads: AtomicBool::new(false),
            buffers: Mutex::default(),
            machine: Mutex::new(Machine::new(&config)),
            config,
            file: pages.file(),
            doorbells: &pages.words()[..DOORBELLS],
        }))
    }

    /// Opens `/dev/kfd`. Mapping the result gives the doorbells.
    pub fn open(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Whether a descriptor is one that [`Self::open`] gave.
    pub fn is_named_by(&self, descriptor: RawFd) -> bool {
        os::identity(descriptor).is_some_and(|it| Some(it) == os::identity(self.file.as_raw_fd()))
    }

    pub fn close_buffer(&self, handle: u32) {
        self.buffers.lock().close(handle, &mut self.machine.lock());
    }

    pub fn clock(&self, gpu: usize) -> Clock {
        Clock::new(gpu, self.config.drift_ppm)
    }

    /// The index of the GPU with the driver's id `id`.
    fn gpu_index(&self, id: u32) -> Result<usize, Errno> {
        (0..self.config.gpus)
            .find(|&gpu| topology::gpu_id(gpu) == id)
            .ok_or(libc::EINVAL)
    }
}
