//! A GPU, and the signals and queues that can be had of it.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use hsa_abi::{
    Agent, PRIORITY_NORMAL, Packet, QUEUE_TYPE_COOPERATIVE, QueueDescriptor, SUCCESS, Status,
    agent_info, functions,
};

use super::{Queue, Runtime, Signal};

const QUEUE_TYPE_MULTI: u32 = 0;
/// An attribute of an agent.
const HAS_COOPERATIVE_QUEUES: u32 = 0xA010;
/// A flag of a [`QueueDescriptor`].
const RING_IN_DEVICE_MEMORY: u16 = 1;

/// It displays as `GPU 0`.
pub struct Gpu<'r> {
    pub(super) runtime: &'r Runtime,
    agent: Agent,
    cpu: Agent,
    number: usize,
    pub architecture: String,
    pub product: String,
    pub has_cooperative_queue: bool,
}

impl fmt::Display for Gpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GPU {}", self.number)
    }
}

impl<'r> Gpu<'r> {
    /// # Safety
    /// Both agents must be the runtime's.
    pub(super) unsafe fn new(
        runtime: &'r Runtime,
        agent: Agent,
        cpu: Agent,
        number: usize,
    ) -> Self {
        // SAFETY: as the caller promises; names take 64 bytes, and the flag one.
        let attribute = |attribute| unsafe { runtime.attribute(agent, attribute) };
        let text = |bytes: Vec<u8>| {
            let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
            text.to_string_lossy().into_owned()
        };
        Self {
            runtime,
            agent,
            cpu,
            number,
            architecture: text(attribute(agent_info::NAME)),
            product: text(attribute(agent_info::PRODUCT_NAME)),
            has_cooperative_queue: attribute(HAS_COOPERATIVE_QUEUES)[0] != 0,
        }
    }

    pub fn to_host_ns(&self, tick: u64) -> Result<u64> {
        const NAME: &str = "hsa_amd_profiling_convert_tick_to_system_domain";
        let mut ns = 0;
        // SAFETY: the agent is the runtime's.
        let status = unsafe {
            self.runtime.function(NAME, functions::CONVERT_TICK)(self.agent, tick, &mut ns)
        };
        self.runtime.check(NAME, status).map(|()| ns)
    }

    pub fn signal(&self, value: i64) -> Result<Signal<'r>> {
        Signal::new(self.runtime, value)
    }

    /// This many signals of value 1.
    pub fn signals(&self, count: u64) -> Result<Vec<Signal<'r>>> {
        (0..count).map(|_| self.signal(1)).collect()
    }

    /// Has the GPU write a word of host memory, by a copy, and waits until it has.
    ///
    /// # Safety
    /// The word must be mapped for this GPU.
    pub(super) unsafe fn write(&self, word: &AtomicU64, value: u64) -> Result<()> {
        const NAME: &str = "hsa_amd_memory_async_copy";
        let (source, done) = (self.signal(value as i64)?, self.signal(1)?);
        let (to, from) = (word.as_ptr().cast(), source.value_address());
        // SAFETY: the GPU can reach both words, and they outlive the copy.
        let status = unsafe {
            let copy = self.runtime.function(NAME, functions::ASYNC_COPY);
            copy(to, self.cpu, from, self.agent, 8, 0, null(), done.handle())
        };
        self.runtime.check(NAME, status).map(|()| done.wait())
    }

    pub fn queue(&self, slots: u64) -> Result<Queue<'_>> {
        self.create_queue(slots, QUEUE_TYPE_MULTI)
    }

    /// The runtime chooses its size.
    pub fn cooperative_queue(&self) -> Result<Queue<'_>> {
        self.create_queue(64, QUEUE_TYPE_COOPERATIVE)
    }

    fn create_queue(&self, slots: u64, kind: u32) -> Result<Queue<'_>> {
        const NAME: &str = "hsa_queue_create";
        let (mut raw, slots, any) = (null_mut(), slots as u32, u32::MAX);
        // SAFETY: the agent is the runtime's, and after success the queue is ours to destroy.
        unsafe {
            let create = self.runtime.function(NAME, functions::QUEUE_CREATE);
            let status = create(
                self.agent,
                slots,
                kind,
                None,
                null_mut(),
                any,
                any,
                &mut raw,
            );
            self.runtime.check(NAME, status)?;
            Queue::adopt(self, raw)
        }
    }

    /// A queue with its ring in device memory, where the runtime and the GPU offer that. The
    /// newest runtimes take a request; others put all rings there if a variable says so.
    pub fn queue_in_device_memory(&self, slots: u64) -> Option<Queue<'_>> {
        let ordinary = || self.queue(slots).ok();
        self.request_device_ring(slots)
            .or_else(|| ordinary().filter(|queue| self.owns(queue.ring_address())))
    }

    fn request_device_ring(&self, slots: u64) -> Option<Queue<'_>> {
        type Create = unsafe extern "C" fn(Agent, *mut QueueDescriptor, u32) -> Status;
        // SAFETY: that is the export's type, zeroes are valid in every field of a descriptor, and
        // after success the queue is ours to destroy.
        unsafe {
            let create: Create = self.runtime.export("hsa_amd_queue_create").ok()?;
            let mut request: QueueDescriptor = zeroed();
            request.version = 1;
            request.flags = RING_IN_DEVICE_MEMORY;
            request.priority = PRIORITY_NORMAL;
            request.ring_bytes = slots as u32 * size_of::<Packet>() as u32;
            let status = create(self.agent, &mut request, 1);
            (status == SUCCESS).then(|| Queue::adopt(self, request.queue).ok())?
        }
    }

    /// Whether the address lies in this GPU's memory.
    fn owns(&self, address: usize) -> bool {
        /// The start of `hsa_amd_pointer_info_t`.
        #[repr(C)]
        #[derive(Default)]
        struct PointerInfo {
            bytes: u32,
            unused: [u32; 9],
            owner: Agent,
        }
        type Unused = *const c_void;
        type Query =
            unsafe extern "C" fn(usize, *mut PointerInfo, Unused, Unused, Unused) -> Status;
        let mut info = PointerInfo {
            bytes: size_of::<PointerInfo>() as u32,
            ..PointerInfo::default()
        };
        // SAFETY: that is the export's type. It only looks the address up, and fills in `bytes`.
        let status = unsafe {
            let query = self.runtime.export::<Query>("hsa_amd_pointer_info");
            query.map(|query| query(address, &mut info, null(), null(), null()))
        };
        matches!(status, Ok(SUCCESS)) && info.owner == self.agent
    }
}
