//! The runtime behind safe types, reached through its exports as a program reaches it.

use std::ffi::{CStr, OsStr, c_void};
use std::fmt;
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::thread::yield_now;

use anyhow::{Result, bail, ensure};
use hsa_abi::table::Function;
use hsa_abi::{
    Agent, AmdSignal, Packet, QueueDescriptor, SIGNAL_GPU_ONLY, SUCCESS, SignalHandle, Status,
    agent_info, functions,
};
use libloading::Library;
use rustix::time::{ClockId, clock_gettime};

pub(super) const QUEUE_SLOTS: u64 = 1024;

/// The clock of the runtime's timestamps.
pub(super) fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A loaded runtime. It is never unloaded.
#[derive(Clone, Copy)]
pub(super) struct Runtime(&'static Library);

impl Runtime {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: loading runs the library's constructors, which is why the probe is a process of its own.
        Ok(Self(Box::leak(Box::new(unsafe { Library::new(path) }?))))
    }

    /// # Safety
    /// `F` must be the type of the export `name`.
    unsafe fn export<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        Ok(*unsafe { self.0.get(name) }?)
    }

    /// An export that every release has, with the type of its slot in the API table.
    ///
    /// # Safety
    /// `name` must be the name of that function.
    unsafe fn function<F: Copy>(self, name: &str, _: Function<F>) -> F {
        // SAFETY: exports and slots have the same types.
        unsafe { self.export(name) }.unwrap_or_else(|_| panic!("the runtime lacks {name}"))
    }

    fn check(self, call: &str, status: Status) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        let mut text = c"no description".as_ptr();
        // SAFETY: the runtime either leaves the pointer alone or sets it to a static string.
        let text = unsafe {
            self.function("hsa_status_string", functions::STATUS_STRING)(status, &mut text);
            CStr::from_ptr(text)
        };
        bail!(
            "{call} failed with {status:#x} ({})",
            text.to_string_lossy()
        )
    }

    /// The file, with links resolved, since its name then holds the version.
    pub fn path(self) -> Result<PathBuf> {
        // SAFETY: the export is only used as an address, and `dladdr` fills in the name if it succeeds.
        let name = unsafe {
            let mut found: libc::Dl_info = zeroed();
            ensure!(
                libc::dladdr(self.export("hsa_init")?, &mut found) != 0,
                "the runtime has no file"
            );
            CStr::from_ptr(found.dli_fname)
        };
        Ok(Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize()?)
    }

    pub fn start(self) -> Result<()> {
        self.call_without_arguments("hsa_init")
    }

    /// Nothing of the runtime's may be used after this.
    pub fn shut_down(self) -> Result<()> {
        self.call_without_arguments("hsa_shut_down")
    }

    fn call_without_arguments(self, name: &str) -> Result<()> {
        // SAFETY: both callers name functions of this type.
        self.check(name, unsafe {
            self.export::<unsafe extern "C" fn() -> Status>(name)?()
        })
    }

    pub fn gpus(self) -> Result<Vec<Gpu>> {
        unsafe extern "C" fn collect(agent: Agent, all: *mut c_void) -> Status {
            // SAFETY: `all` is the vector below.
            unsafe { (*all.cast::<Vec<Agent>>()).push(agent) };
            SUCCESS
        }
        let mut agents: Vec<Agent> = Vec::new();
        // SAFETY: the vector outlives the call.
        let status = unsafe {
            self.function("hsa_iterate_agents", functions::ITERATE_AGENTS)(
                collect,
                (&raw mut agents).cast(),
            )
        };
        self.check("hsa_iterate_agents", status)?;
        agents.retain(|&agent| {
            self.attribute(agent, agent_info::DEVICE)
                .starts_with(&agent_info::DEVICE_GPU.to_ne_bytes())
        });
        let text = |agent, attribute| {
            let bytes = self.attribute(agent, attribute);
            CStr::from_bytes_until_nul(&bytes)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let describe = |(number, agent)| Gpu {
            runtime: self,
            agent,
            number,
            architecture: text(agent, agent_info::NAME),
            product: text(agent, agent_info::PRODUCT_NAME),
        };
        Ok(agents.into_iter().enumerate().map(describe).collect())
    }

    /// An attribute of at most 64 bytes; zeroes if the runtime does not know it.
    fn attribute(self, agent: Agent, attribute: u32) -> Vec<u8> {
        let mut value = [0u64; 9];
        // SAFETY: the buffer is large and aligned enough.
        unsafe {
            self.function("hsa_agent_get_info", functions::AGENT_GET_INFO)(
                agent,
                attribute,
                value.as_mut_ptr().cast(),
            )
        };
        value.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    fn store(self, signal: SignalHandle, value: i64) {
        // SAFETY: callers pass the handles of live signals.
        unsafe {
            self.function(
                "hsa_signal_store_screlease",
                functions::SIGNAL_STORE_SCRELEASE,
            )(signal, value)
        }
    }
}

/// It displays as `GPU 0`.
pub(super) struct Gpu {
    runtime: Runtime,
    agent: Agent,
    number: usize,
    pub architecture: String,
    pub product: String,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GPU {}", self.number)
    }
}

impl Gpu {
    pub fn to_host_ns(&self, tick: u64) -> Result<u64> {
        const NAME: &str = "hsa_amd_profiling_convert_tick_to_system_domain";
        let mut ns = 0;
        // SAFETY: the agent is the runtime's.
        let status = unsafe {
            self.runtime.function(NAME, functions::CONVERT_TICK)(self.agent, tick, &mut ns)
        };
        self.runtime.check(NAME, status).map(|()| ns)
    }

    /// A signal of the kind that the shim uses. It is never destroyed.
    pub fn signal(&self, value: i64) -> Result<Signal> {
        const NAME: &str = "hsa_amd_signal_create";
        let (runtime, mut handle) = (self.runtime, 0);
        // SAFETY: after success the handle is the address of the signal's shared memory.
        unsafe {
            let create = runtime.function(NAME, functions::AMD_SIGNAL_CREATE);
            runtime.check(NAME, create(value, 0, null(), SIGNAL_GPU_ONLY, &mut handle))?;
            Ok(Signal {
                runtime,
                shared: &*(handle as *const AmdSignal),
            })
        }
    }

    /// A queue that stamps its packets.
    pub fn queue(&self) -> Result<Queue<'_>> {
        let mut raw = null_mut();
        // SAFETY: the agent is the runtime's.
        let status = unsafe {
            let create = self
                .runtime
                .function("hsa_queue_create", functions::QUEUE_CREATE);
            create(
                self.agent,
                QUEUE_SLOTS as u32,
                0,
                None,
                null_mut(),
                u32::MAX,
                u32::MAX,
                &mut raw,
            )
        };
        self.runtime.check("hsa_queue_create", status)?;
        self.adopt(raw)
    }

    /// The same with its ring in device memory, where the runtime and the GPU offer that.
    pub fn queue_in_device_memory(&self) -> Option<Queue<'_>> {
        type Create = unsafe extern "C" fn(Agent, *mut QueueDescriptor, u32) -> Status;
        // SAFETY: that is the export's type, and zeroes are valid in every field of a descriptor.
        let (status, wish) = unsafe {
            let create: Create = self.runtime.export("hsa_amd_queue_create").ok()?;
            let mut wish: QueueDescriptor = zeroed();
            (wish.version, wish.flags, wish.priority) = (1, 1, 1);
            wish.ring_bytes = QUEUE_SLOTS as u32 * size_of::<Packet>() as u32;
            (create(self.agent, &mut wish, 1), wish)
        };
        (status == SUCCESS).then(|| self.adopt(wish.queue).ok())?
    }

    fn adopt(&self, raw: *mut hsa_abi::Queue) -> Result<Queue<'_>> {
        const NAME: &str = "hsa_amd_profiling_set_profiler_enabled";
        // SAFETY: callers pass a queue that was just made, and only the result destroys it.
        let (queue, status) = unsafe {
            let enable = self.runtime.function(NAME, functions::SET_PROFILER_ENABLED);
            (Queue { gpu: self, raw }, enable(raw, 1))
        };
        self.runtime.check(NAME, status).map(|()| queue)
    }
}

pub(super) struct Signal {
    runtime: Runtime,
    shared: &'static AmdSignal,
}

impl Signal {
    pub fn handle(&self) -> SignalHandle {
        std::ptr::from_ref(self.shared) as SignalHandle
    }

    /// The packet that the shim injects as a marker, completing on this signal.
    pub fn marker(&self) -> Packet {
        Packet::barrier(true, 0).with_signal(self.handle())
    }

    pub fn set(&self, value: i64) {
        self.runtime.store(self.handle(), value);
    }

    /// Sets it to 1 and clears its stamps.
    pub fn rearm(&self) {
        self.set(1);
        self.shared.start_tick.store(0, Relaxed);
        self.shared.end_tick.store(0, Relaxed);
    }

    pub fn is_zero(&self) -> bool {
        self.shared.value.load(Acquire) == 0
    }

    pub fn wait(&self) {
        while !self.is_zero() {
            yield_now();
        }
    }

    pub fn start_tick(&self) -> u64 {
        self.shared.start_tick.load(Acquire)
    }

    pub fn end_tick(&self) -> u64 {
        self.shared.end_tick.load(Acquire)
    }
}

pub(super) struct Queue<'a> {
    gpu: &'a Gpu,
    raw: *mut hsa_abi::Queue,
}

impl Queue<'_> {
    fn fields(&self) -> &hsa_abi::Queue {
        // SAFETY: the queue lives until this is dropped, and these fields never change.
        unsafe { &*self.raw }
    }

    pub fn read_index(&self) -> u64 {
        const NAME: &str = "hsa_queue_load_read_index_scacquire";
        // SAFETY: the queue lives.
        unsafe {
            self.gpu
                .runtime
                .function(NAME, functions::LOAD_READ_INDEX_SCACQUIRE)(self.raw)
        }
    }

    pub fn doorbell(&self) -> SignalHandle {
        self.fields().doorbell
    }

    /// Whether its doorbell is an ordinary signal, as an intercept queue's is.
    pub fn has_software_doorbell(&self) -> bool {
        // SAFETY: a doorbell is a signal, and lives as long as its queue.
        unsafe { (*(self.doorbell() as *const AmdSignal)).kind.load(Relaxed) == 1 }
    }

    /// Puts the packet into the ring without ringing the doorbell, and returns its index.
    pub fn write(&self, packet: Packet) -> u64 {
        const NAME: &str = "hsa_queue_add_write_index_screlease";
        let slots = u64::from(self.fields().size);
        // SAFETY: the queue lives.
        let index = unsafe {
            self.gpu
                .runtime
                .function(NAME, functions::ADD_WRITE_INDEX_SCRELEASE)(self.raw, 1)
        };
        while index >= self.read_index() + slots {
            yield_now();
        }
        // SAFETY: the slot lies within the ring, and is ours until it has a header.
        let slot = unsafe {
            &*self
                .fields()
                .ring
                .add((index % slots) as usize)
                .cast::<[AtomicU64; 8]>()
        };
        for (cell, word) in slot.iter().zip(packet.0).skip(1) {
            cell.store(word, Relaxed);
        }
        // Only a full fence orders the writes to a ring in device memory.
        fence(SeqCst);
        slot[0].store(packet.0[0], Release);
        fence(SeqCst);
        index
    }

    /// Submits the packet, and returns its index.
    pub fn submit(&self, packet: Packet) -> u64 {
        let index = self.write(packet);
        self.gpu.runtime.store(self.doorbell(), index as i64);
        index
    }

    /// Waits for all that was submitted.
    pub fn finish(&self) -> Result<()> {
        let done = self.gpu.signal(1)?;
        self.submit(done.marker());
        done.wait();
        Ok(())
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is not used again.
        unsafe {
            self.gpu
                .runtime
                .function("hsa_queue_destroy", functions::QUEUE_DESTROY)(self.raw)
        };
    }
}
