//! The queue that the program sees: a copy of a real queue's record, with our own ring, indices
//! and doorbell. It is one allocation that the GPUs can reach, since kernels read the record and
//! may submit to the queue.

use super::runtime::{GpuAgent, NEXT, call};
use hsa_abi::functions::{
    LOAD_READ_INDEX_SCACQUIRE, SIGNAL_STORE_SCRELEASE, STORE_WRITE_INDEX_SCRELEASE,
};
use hsa_abi::packet::INVALID;
use hsa_abi::*;
use hsatap_protocol::ring::Rings;
use std::cell::UnsafeCell;
use std::mem::{MaybeUninit, offset_of};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

const PAGE: usize = 4096;
/// The runtime's whole block behind a signal's handle.
const SIGNAL_BYTES: usize = 128;
const NOT_RUNG: u64 = u64::MAX;

/// Bytes that we copy for the runtime, and never read.
type Opaque<const BYTES: usize> = UnsafeCell<MaybeUninit<[u8; BYTES]>>;

/// The start of the allocation. The program's ring follows it.
#[repr(C, align(4096))]
pub struct Proxy<Owner: 'static> {
    record: AmdQueue,
    /// The runtime finds its object through a pointer somewhere in here, so a call that we do not
    /// hook reaches the real queue.
    rest_of_page: Opaque<{ PAGE - size_of::<AmdQueue>() }>,
    /// A copy of the real doorbell's block: the runtime aborts on a signal that fails its check.
    doorbell: AmdSignal,
    rest_of_doorbell: Opaque<{ SIGNAL_BYTES - size_of::<AmdSignal>() }>,
    /// Where the doorbell points. Producers that make no call, such as kernels, ring here.
    direct_ring: AtomicU64,
    rest_of_line: Opaque<56>,
    real: *mut Queue,
    real_ring: *mut Packet,
    real_doorbell: SignalHandle,
    /// The size less one, where the program cannot change it.
    mask: u64,
    pub owner: &'static Owner,
}

// SAFETY: what changes is atomic, or a slot that the AQL protocol gives to one side at a time.
unsafe impl<Owner: Sync> Sync for Proxy<Owner> {}

/// Owns a [`Proxy`].
pub struct ProxyBox<Owner: 'static>(NonNull<Proxy<Owner>>);

// SAFETY: the runtime frees memory on any thread.
unsafe impl<Owner: Sync> Send for ProxyBox<Owner> {}

impl<Owner> ProxyBox<Owner> {
    /// A proxy for `real`, unless there is no memory for it.
    ///
    /// # Safety
    /// `real` must be an empty AQL queue that nobody else submits to. The result may only be
    /// dropped once that queue is destroyed, and only forgotten once the runtime has shut down.
    pub unsafe fn new(real: NonNull<Queue>, gpu: GpuAgent, owner: &'static Owner) -> Option<Self> {
        let real = real.as_ptr();
        // SAFETY: the queue exists. The new memory is page-aligned, and holds a proxy and its ring.
        // Pages are mapped whole, so the record's can be read to its end.
        unsafe {
            let (size, real_ring, real_doorbell) = ((*real).size, (*real).ring, (*real).doorbell);
            let bytes = size_of::<Proxy<Owner>>() + size as usize * size_of::<Packet>();
            let memory = gpu.allocate_shared(bytes)?.cast::<Proxy<Owner>>();
            let proxy = memory.as_ptr();
            proxy.cast::<u8>().write_bytes(0, bytes);
            let copy = |from: *const u8, to: *mut u8, bytes| from.copy_to_nonoverlapping(to, bytes);
            copy(real.cast(), proxy.cast(), PAGE - real.addr() % PAGE);
            let doorbell = &raw mut (*proxy).doorbell;
            copy(real_doorbell as *const u8, doorbell.cast(), SIGNAL_BYTES);

            let ring = proxy.add(1).cast::<Packet>();
            (0..size as usize).for_each(|slot| (*ring.add(slot)).0[0] = INVALID.into());
            (*proxy).record.queue.ring = ring;
            (*proxy).record.queue.doorbell = doorbell as SignalHandle;
            // AMD's profiler SDK knows a doorbell by this kind, and so does device code.
            (*doorbell).kind = SIGNAL_KIND_DOORBELL.into();
            (*doorbell).value = (&raw const (*proxy).direct_ring as i64).into();
            (*doorbell).queue = (proxy as u64).into();
            (*proxy).direct_ring = NOT_RUNG.into();
            (*proxy).real = real;
            (*proxy).real_ring = real_ring;
            (*proxy).real_doorbell = real_doorbell;
            (*proxy).mask = u64::from(size) - 1;
            (&raw mut (*proxy).owner).write(owner);
            Some(Self(memory))
        }
    }
}

impl<Owner> Deref for ProxyBox<Owner> {
    type Target = Proxy<Owner>;

    fn deref(&self) -> &Proxy<Owner> {
        // SAFETY: it was filled in by `new`, and lives until the drop.
        unsafe { self.0.as_ref() }
    }
}

impl<Owner> Drop for ProxyBox<Owner> {
    fn drop(&mut self) {
        // SAFETY: the runtime allocated it for us, and still runs.
        unsafe { call!(MEMORY_FREE(self.0.as_ptr().cast())) };
    }
}

impl<Owner> Proxy<Owner> {
    /// The proxy that a queue is, if it is one. It takes no table: only a proxy has its doorbell
    /// at this distance, pointing at the word behind itself.
    ///
    /// # Safety
    /// `queue` must be a queue that outlives the result, and all proxies must have this `Owner`.
    #[inline(always)]
    pub unsafe fn of_queue<'a>(queue: *const Queue) -> Option<&'a Self> {
        // SAFETY: as the caller promises. A queue's doorbell lives as long as it does.
        unsafe {
            let doorbell = (*queue).doorbell;
            if doorbell != (queue.addr() + offset_of!(Self, doorbell)) as u64 {
                return None;
            }
            Self::of_doorbell(doorbell)
        }
    }

    /// The proxy whose doorbell a signal is, if any.
    ///
    /// # Safety
    /// `handle` must be a signal that outlives the result, and all proxies must have this `Owner`.
    #[inline(always)]
    pub unsafe fn of_doorbell<'a>(handle: SignalHandle) -> Option<&'a Self> {
        // SAFETY: as the caller promises; a signal's handle is its address.
        unsafe {
            let signal = &*(handle as *const AmdSignal);
            let is_ours = signal.kind.load(Relaxed) == SIGNAL_KIND_DOORBELL
                && signal.value.load(Relaxed) as u64 == handle + SIGNAL_BYTES as u64;
            is_ours.then(|| &*((handle as usize - offset_of!(Self, doorbell)) as *const Self))
        }
    }

    /// What the program knows it by.
    #[inline(always)]
    pub fn handle(&self) -> *mut Queue {
        ptr::from_ref(self).cast_mut().cast()
    }

    pub fn real(&self) -> *mut Queue {
        self.real
    }

    /// The program's write index, for its producers.
    #[inline(always)]
    pub fn reservations(&self) -> &AtomicU64 {
        &self.record.write_index
    }

    /// The program's read index as it was last raised.
    pub fn shown_read_index(&self) -> u64 {
        self.record.read_index.load(Acquire)
    }

    /// Whether the real queue is an intercept queue, which only another tool would have made.
    pub fn is_shared_with_tool(&self) -> bool {
        // SAFETY: the real queue exists, and so does its doorbell.
        let doorbell = unsafe { &*(self.real_doorbell as *const AmdSignal) };
        doorbell.kind.load(Relaxed) == SIGNAL_KIND_USER
    }

    /// The word that stands in for the hardware's doorbell.
    pub fn direct_ring_address(&self) -> u64 {
        self.direct_ring.as_ptr() as u64
    }

    /// Rings as a kernel would, for the collector to find.
    pub fn ring_directly(&self) {
        self.direct_ring.store(0, Release);
    }

    pub fn is_rung_directly(&self) -> bool {
        self.direct_ring.load(Relaxed) != NOT_RUNG
    }

    /// Whether it has been rung without a call since the last time. It acquires that ring.
    pub fn take_direct_ring(&self) -> bool {
        self.direct_ring.swap(NOT_RUNG, Acquire) != NOT_RUNG
    }

    #[inline(always)]
    fn slot(&self, index: u64) -> *mut Packet {
        let ring = ptr::from_ref(self).addr() + size_of::<Self>();
        (ring as *mut Packet).wrapping_add((index & self.mask) as usize)
    }

    #[inline(always)]
    fn real_slot(&self, position: u64) -> *mut Packet {
        self.real_ring.wrapping_add((position & self.mask) as usize)
    }
}

/// The GPU's side goes through the saved table, so that a tool below us sees an ordinary producer.
/// WSL2 has no doorbell to write to, either. Its ring is never read: that may be in device memory.
impl<Owner> Rings for Proxy<Owner> {
    #[inline(always)]
    fn size(&self) -> u64 {
        self.mask + 1
    }

    #[inline(always)]
    fn write_index(&self) -> u64 {
        self.record.write_index.load(Acquire)
    }

    #[inline(always)]
    fn packet(&self, index: u64) -> Option<Packet> {
        // SAFETY: the slot lies in our ring, which is aligned to its packets.
        let words = unsafe { &*self.slot(index).cast::<[AtomicU64; 8]>() };
        let mut packet = Packet::default();
        packet.0[0] = words[0].load(Acquire);
        if !packet.is_valid() {
            return None;
        }
        // SAFETY: as above. With a valid header, its producer has given the slot up.
        packet.0[1..].copy_from_slice(unsafe { &(&*self.slot(index)).0[1..] });
        Some(packet)
    }

    #[inline(always)]
    fn invalidate(&self, index: u64) {
        // SAFETY: the slot lies in our ring, and is ours until the read index has passed it.
        unsafe { self.slot(index).cast::<u16>().write(INVALID.into()) };
    }

    #[inline(always)]
    fn raise_read_index(&self, index: u64) -> u64 {
        let shown = &self.record.read_index;
        let raise = |old| (old < index).then_some(index);
        let raised = shown.fetch_update(Release, Acquire, raise);
        raised.map_or_else(|higher| higher, |_| index)
    }

    #[inline(always)]
    fn gpu_read_index(&self) -> u64 {
        // SAFETY: the real queue exists.
        unsafe { NEXT.get(LOAD_READ_INDEX_SCACQUIRE)(self.real) }
    }

    #[inline(always)]
    fn write_body(&self, position: u64, packet: &Packet) {
        let slot = self.real_slot(position);
        // SAFETY: the slot lies in the real ring, which only we write. The GPU may read it at any
        // time, but makes nothing of it without the header.
        unsafe {
            slot.cast::<u32>().add(1).write((packet.0[0] >> 32) as u32);
            let (to, from) = (slot.cast::<u64>().add(1), &packet.0[1..]);
            to.copy_from_nonoverlapping(from.as_ptr(), from.len());
        }
    }

    #[inline(always)]
    fn set_gpu_write_index(&self, position: u64) {
        order_device_writes();
        // SAFETY: the real queue exists.
        unsafe { NEXT.get(STORE_WRITE_INDEX_SCRELEASE)(self.real, position) }
    }

    #[inline(always)]
    fn write_header(&self, position: u64, header: u32) {
        // SAFETY: the slot lies in the real ring, and all parties treat its header as atomic.
        unsafe { AtomicU32::from_ptr(self.real_slot(position).cast()) }.store(header, Release);
    }

    #[inline(always)]
    fn ring_gpu(&self, last_position: u64) {
        order_device_writes();
        // SAFETY: the real queue exists, and so does its doorbell.
        unsafe { NEXT.get(SIGNAL_STORE_SCRELEASE)(self.real_doorbell, last_position as i64) }
    }
}

/// A ring in device memory is write-combining, and a release does not order such writes.
#[inline(always)]
fn order_device_writes() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}
