//! Handles, constants and structures of `hsa.h`, `hsa_ext_amd.h` and `amd_hsa_*.h`.

use crate::Packet;
use std::ffi::c_void;
use std::mem::offset_of;
use std::sync::atomic::{AtomicI64, AtomicU64};

pub type Status = u32;
pub const SUCCESS: Status = 0;
/// A CU mask was set, but narrowed by the process's own.
pub const CU_MASK_REDUCED: Status = 44;
pub const ERROR: Status = 0x1000;
pub const ERROR_INVALID_ARGUMENT: Status = 0x1001;
pub const ERROR_NOT_INITIALIZED: Status = 0x100B;

// These are structures of one `u64` in C, which are passed like the integer.
pub type Agent = u64;
pub type Executable = u64;
pub type Region = u64;
pub type Symbol = u64;
/// The address of an [`AmdSignal`], or 0.
pub type SignalHandle = u64;

pub const QUEUE_TYPE_SINGLE: u32 = 1;
pub const QUEUE_TYPE_COOPERATIVE: u32 = 2;
pub const PRIORITY_NORMAL: u32 = 1;
pub const PRIORITY_HIGH: u32 = 2;
/// A signal that takes none of the driver's 4,096 events and raises no interrupt.
pub const SIGNAL_GPU_ONLY: u64 = 1;
/// The [`AmdSignal::kind`] of an ordinary signal, which an intercept queue's doorbell is too.
pub const SIGNAL_KIND_USER: i64 = 1;
/// That of a hardware doorbell, whose value is the address to ring at.
pub const SIGNAL_KIND_DOORBELL: i64 = -1;
pub const EXTENSION_AMD_LOADER: u16 = 0x201;

/// Attributes of `hsa_agent_get_info`.
pub mod agent_info {
    pub const NAME: u32 = 0;
    pub const DEVICE: u32 = 17;
    pub const DEVICE_GPU: u32 = 1;
    pub const COMPUTE_UNITS: u32 = 0xA002;
    pub const PCI_BDF: u32 = 0xA006;
    pub const PRODUCT_NAME: u32 = 0xA009;
    pub const PCI_DOMAIN: u32 = 0xA00F;
    /// Absent in 5.2.
    pub const TICKS_PER_SECOND: u32 = 0xA016;
}

/// Attributes of `hsa_region_get_info`.
pub mod region_info {
    /// Has a value only for regions of the global segment.
    pub const GLOBAL_FLAGS: u32 = 1;
    pub const FLAG_KERNARG: u32 = 1;
}

/// Attributes of `hsa_amd_queue_get_info`.
pub mod queue_info {
    /// The doorbell's address.
    pub const DOORBELL_ID: u32 = 1;
    /// The second ring of gfx1250, whose slots go with those of the packets, and its versions.
    pub const METADATA_RING: std::ops::RangeInclusive<u32> = 4..=8;
}

/// Attributes of `hsa_executable_symbol_get_info`.
pub mod symbol_info {
    pub const TYPE: u32 = 0;
    pub const TYPE_KERNEL: u32 = 1;
    pub const NAME_LENGTH: u32 = 1;
    pub const NAME: u32 = 2;
    pub const KERNEL_OBJECT: u32 = 22;
}

/// `hsa_queue_t`.
#[repr(C)]
pub struct Queue {
    pub kind: u32,
    pub features: u32,
    pub ring: *mut Packet,
    pub doorbell: SignalHandle,
    pub size: u32,
    reserved: u32,
    pub id: u64,
}

/// The start of `amd_queue_t`, whose layout the GPU's firmware fixes. Every AQL queue is one.
#[repr(C)]
pub struct AmdQueue {
    pub queue: Queue,
    unused: [AtomicU64; 2],
    pub write_index: AtomicU64,
    also_unused: [AtomicU64; 8],
    pub read_index: AtomicU64,
}

/// `amd_signal_t`, followed by the runtime's private fields for copy engines.
#[repr(C)]
#[derive(Default)]
pub struct AmdSignal {
    pub kind: AtomicI64,
    pub value: AtomicI64,
    event: [AtomicU64; 2],
    pub start_tick: AtomicU64,
    pub end_tick: AtomicU64,
    /// A doorbell's queue.
    pub queue: AtomicU64,
    unused: [AtomicU64; 5],
    /// Cleared by the runtime before each copy, and written only by an SDMA engine.
    pub copy_end_tick: AtomicU64,
}

/// The 64 bytes at a kernel object's address.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelDescriptor {
    pub group_bytes: u32,
    pub private_bytes: u32,
    pub argument_bytes: u32,
    unused: [u32; 8],
    pub rsrc3: u32,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub properties: u16,
    reserved: [u16; 3],
}

/// `hsa_amd_event_t`. Its variants all begin with the agent.
#[repr(C)]
pub struct SystemEvent {
    pub kind: u32,
    pub agent: Agent,
    /// A fault's address; for a hardware exception, the reset cause is the high half.
    pub detail: u64,
    /// A fault's reason mask.
    pub reason: u32,
}

pub const EVENT_MEMORY_FAULT: u32 = 0;
pub const EVENT_HARDWARE_EXCEPTION: u32 = 1;
pub const EVENT_MEMORY_ERROR: u32 = 2;

/// The part of `hsa_amd_pointer_info_t` that every runtime fills in.
#[derive(Default)]
#[repr(C)]
pub struct PointerInfo {
    /// This structure's size, which the caller sets.
    pub size: u32,
    /// 0 for memory that the runtime does not know.
    pub kind: u32,
    pub unused: [u64; 4],
    /// A CPU for the host's memory, locked or not; 0 if the process does not have that agent.
    pub owner: Agent,
}

/// One queue in a call of `hsa_amd_queue_create`.
#[repr(C)]
pub struct QueueDescriptor {
    pub version: u16,
    pub flags: u16,
    /// 0 is a compute queue; the fields from `kind` on hold only for that.
    pub engine: u8,
    reserved_header: [u8; 3],
    pub ring_bytes: u32,
    pub priority: u32,
    pub callback: QueueErrorCallback,
    pub data: *mut c_void,
    pub queue: *mut Queue,
    pub cu_mask: *const u32,
    pub kind: u32,
    pub private_bytes: u32,
    pub cu_mask_bits: u32,
    reserved: [u32; 9],
}

impl QueueDescriptor {
    /// The flags that put the ring and the queue's record into device memory.
    pub const IN_DEVICE_MEMORY: u16 = 3;

    /// Whether it asks for a compute queue, in the layout that we know.
    pub fn is_compute(&self) -> bool {
        (self.version, self.engine) == (1, 0)
    }
}

/// One signal in a call of `hsa_amd_signal_create_v2`.
#[repr(C)]
pub struct SignalDescriptor {
    /// The other fields hold for version 1.
    pub version: u16,
    request: [u64; 4],
    pub signal: SignalHandle,
    reserved: [u64; 2],
}

/// One copy in a call of `hsa_amd_memory_async_batch_copy`.
#[repr(C)]
pub struct CopyOperation {
    /// The other fields hold for version 1.
    pub version: u16,
    pub kind: u16,
    /// If not 0, `destination` points to this many agents, and `bytes` of a linear copy to as many
    /// sizes. The addresses are then lists too.
    pub entries: u16,
    traffic_class: u16,
    pub signal: SignalHandle,
    pub from: *mut c_void,
    pub source: Agent,
    pub destination: u64,
    pub to: *mut c_void,
    pub bytes: u64,
    unused: [u64; 9],
}

/// Kinds of [`CopyOperation`].
pub const COPY_LINEAR: u16 = 0;
pub const COPY_BROADCAST: u16 = 1;

pub type QueueErrorCallback = Option<unsafe extern "C" fn(Status, *mut Queue, *mut c_void)>;
pub type EventHandler = unsafe extern "C" fn(*const SystemEvent, *mut c_void) -> Status;

/// The start of `hsa_ven_amd_loader_1_01_pfn_t`.
#[repr(C)]
#[derive(Default)]
pub struct LoaderTable {
    pub host_address: Option<unsafe extern "C" fn(u64, *mut *const c_void) -> Status>,
    unused: [usize; 2],
    pub iterate_code_objects:
        Option<unsafe extern "C" fn(Executable, VisitCodeObject, *mut c_void) -> Status>,
    pub code_object_info: Option<unsafe extern "C" fn(u64, u32, *mut u64) -> Status>,
}
pub type VisitCodeObject = unsafe extern "C" fn(Executable, u64, *mut c_void) -> Status;

pub mod code_object_info {
    pub const LOAD_BASE: u32 = 9;
    pub const LOAD_SIZE: u32 = 10;
}

const _: () = {
    assert!(offset_of!(AmdQueue, write_index) == 56 && offset_of!(AmdQueue, read_index) == 128);
    assert!(offset_of!(Queue, doorbell) == 16 && offset_of!(Queue, size) == 24);
    assert!(offset_of!(AmdSignal, start_tick) == 32 && offset_of!(AmdSignal, copy_end_tick) == 96);
    assert!(offset_of!(KernelDescriptor, rsrc3) == 44 && size_of::<KernelDescriptor>() == 64);
    assert!(offset_of!(SystemEvent, detail) == 16 && offset_of!(SystemEvent, reason) == 24);
    assert!(
        offset_of!(QueueDescriptor, ring_bytes) == 8 && offset_of!(QueueDescriptor, queue) == 32
    );
    assert!(offset_of!(SignalDescriptor, signal) == 40 && size_of::<SignalDescriptor>() == 64);
    assert!(offset_of!(CopyOperation, bytes) == 48 && size_of::<CopyOperation>() == 128);
    assert!(offset_of!(QueueDescriptor, cu_mask_bits) == 56 && size_of::<QueueDescriptor>() == 96);
};
