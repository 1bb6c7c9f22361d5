//! The memory of a proxy's ring and of its real queue's, for the forwarder.

use crate::sys::runtime::call;
use hsa_abi::packet::INVALID;
use hsa_abi::{AmdQueue, AmdSignal, Packet, Queue, SIGNAL_KIND_USER, SignalHandle};
use hsatap_protocol::ring::{GpuSlot, ReadIndices, Rings, Slot};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

/// The runtime's queue behind a proxy.
#[derive(Clone, Copy)]
pub struct RealQueue {
    handle: *mut Queue,
    /// Its record, unless a tool below us has hooked the calls for its indices.
    unhooked: *const AmdQueue,
    ring: *mut Packet,
    doorbell: SignalHandle,
    /// The size less one.
    mask: u32,
}

impl RealQueue {
    /// # Safety
    /// `handle` must be an AQL queue that exists whenever the result is used.
    pub unsafe fn new(handle: *mut Queue, are_indices_hooked: bool) -> Self {
        // SAFETY: as the caller promises.
        let Queue {
            ring,
            doorbell,
            size,
            ..
        } = unsafe { handle.read() };
        let unhooked = if are_indices_hooked {
            std::ptr::null()
        } else {
            handle.cast_const().cast()
        };
        Self {
            handle,
            unhooked,
            ring,
            doorbell,
            mask: size - 1,
        }
    }

    pub fn handle(&self) -> *mut Queue {
        self.handle
    }

    #[inline(always)]
    pub fn has_unhooked_indices(&self) -> bool {
        !self.unhooked.is_null()
    }

    pub fn is_intercept_queue(&self) -> bool {
        // SAFETY: the queue exists, and so does its doorbell.
        let doorbell = unsafe { &*(self.doorbell as *const AmdSignal) };
        doorbell.kind.load(Relaxed) == SIGNAL_KIND_USER
    }
}

/// The right to take packets from a proxy's ring and to write its real queue's. Each has one.
pub struct RingWriter {
    record: NonNull<AmdQueue>,
    ring: *mut Packet,
    real: RealQueue,
}

// SAFETY: the rings belong to no thread, and the writer cannot be shared.
unsafe impl Send for RingWriter {}

impl RingWriter {
    /// # Safety
    /// `ring` must have as many slots as the real queue's. It, the record and that queue must exist
    /// whenever the result is used, and must have no other writer.
    pub(super) unsafe fn new(
        record: NonNull<AmdQueue>,
        ring: *mut Packet,
        real: RealQueue,
    ) -> Self {
        Self { record, ring, real }
    }

    #[inline(always)]
    pub fn rings(&mut self) -> impl Rings {
        // SAFETY: the record exists, and those of its fields that we use are atomic.
        let record = unsafe { self.record.as_ref() };
        ProxyRings {
            indices: Indices {
                record,
                real: &self.real,
            },
            ring: self.ring,
            real_ring: self.real.ring,
            mask: self.real.mask as usize,
        }
    }
}

/// A proxy's record, and its real queue.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    pub record: &'a AmdQueue,
    pub real: &'a RealQueue,
}

impl ReadIndices for Indices<'_> {
    #[inline(always)]
    fn gpu_read_index(self) -> u64 {
        // SAFETY: the real queue exists.
        unsafe {
            match self.real.unhooked.as_ref() {
                Some(record) => record.read_index.load(Acquire),
                None => {
                    std::hint::cold_path();
                    call!(LOAD_READ_INDEX_SCACQUIRE(self.real.handle))
                }
            }
        }
    }

    #[inline(always)]
    fn raise_read_index(self, index: u64) -> u64 {
        let raise = |old| (old < index).then_some(index);
        let raised = self.record.read_index.fetch_update(Release, Acquire, raise);
        raised.map_or_else(|higher| higher, |_| index)
    }
}

/// Both rings, with what finds their slots at hand.
#[derive(Clone, Copy)]
struct ProxyRings<'a> {
    indices: Indices<'a>,
    ring: *mut Packet,
    real_ring: *mut Packet,
    mask: usize,
}

impl ReadIndices for ProxyRings<'_> {
    fn gpu_read_index(self) -> u64 {
        self.indices.gpu_read_index()
    }

    fn raise_read_index(self, index: u64) -> u64 {
        self.indices.raise_read_index(index)
    }
}

impl<'a> ProxyRings<'a> {
    /// This and the next are for places up to the mask.
    #[inline(always)]
    fn nth_slot(self, nth: usize) -> ProxySlot<'a> {
        ProxySlot(self.ring.wrapping_add(nth), PhantomData)
    }

    #[inline(always)]
    fn nth_real_slot(self, nth: usize) -> RealSlot<'a> {
        RealSlot(self.real_ring.wrapping_add(nth), PhantomData)
    }
}

/// A tool below us sees an ordinary producer: the doorbell always goes through the saved table,
/// as WSL2 needs too, and the indices do if it has hooked them.
impl<'a> Rings for ProxyRings<'a> {
    type Slot = ProxySlot<'a>;
    type GpuSlot = RealSlot<'a>;

    #[inline(always)]
    fn size(self) -> u64 {
        self.mask as u64 + 1
    }

    #[inline(always)]
    fn slot(self, index: u64) -> ProxySlot<'a> {
        self.nth_slot(index as usize & self.mask)
    }

    #[inline(always)]
    fn slots(self, index: u64) -> impl Iterator<Item = ProxySlot<'a>> {
        (index as usize & self.mask..self.mask + 1).map(move |nth| self.nth_slot(nth))
    }

    #[inline(always)]
    fn write_index(self) -> u64 {
        self.indices.record.write_index.load(Acquire)
    }

    #[inline(always)]
    fn gpu_slot(self, position: u64) -> RealSlot<'a> {
        self.nth_real_slot(position as usize & self.mask)
    }

    #[inline(always)]
    fn gpu_slots(self, position: u64) -> impl Iterator<Item = RealSlot<'a>> {
        (position as usize & self.mask..self.mask + 1).map(move |nth| self.nth_real_slot(nth))
    }

    #[inline(always)]
    fn set_gpu_write_index(self, position: u64) {
        order_device_writes();
        // SAFETY: the real queue exists.
        unsafe {
            match self.indices.real.unhooked.as_ref() {
                Some(record) => record.write_index.store(position, Release),
                None => {
                    std::hint::cold_path();
                    call!(STORE_WRITE_INDEX_SCRELEASE(
                        self.indices.real.handle,
                        position
                    ))
                }
            }
        }
    }

    #[inline(always)]
    fn ring_gpu(self, last_position: u64) {
        order_device_writes();
        // SAFETY: the real queue exists, and so does its doorbell.
        unsafe {
            call!(SIGNAL_STORE_SCRELEASE(
                self.indices.real.doorbell,
                last_position as i64
            ))
        }
    }
}

struct ProxySlot<'a>(*mut Packet, PhantomData<&'a Packet>);

impl Slot for ProxySlot<'_> {
    #[inline(always)]
    fn packet(&self) -> Option<Packet> {
        // SAFETY: the slot lies in our ring, which is aligned to its packets. With a valid header,
        // its producer has given it up.
        unsafe {
            let first = AtomicU64::from_ptr(self.0.cast()).load(Acquire);
            (first as u8 != INVALID).then(|| {
                let [_, a, b, c, d, e, f, g] = (*self.0).0;
                Packet([first, a, b, c, d, e, f, g])
            })
        }
    }

    #[inline(always)]
    fn invalidate(&self) {
        // SAFETY: the slot lies in our ring, and all parties treat its header as atomic.
        unsafe { AtomicU16::from_ptr(self.0.cast()) }.store(INVALID.into(), Relaxed);
    }
}

/// A slot of the real ring, which only we write. The GPU may read it at any time, but makes nothing
/// of it without a header.
struct RealSlot<'a>(*mut Packet, PhantomData<&'a Packet>);

impl GpuSlot for RealSlot<'_> {
    #[inline(always)]
    fn write_body(&self, packet: &Packet) {
        let [first, a, b, c, d, e, f, _] = packet.0;
        // SAFETY: the slot lies in the real ring.
        unsafe {
            self.0.cast::<u32>().add(1).write((first >> 32) as u32);
            self.0
                .cast::<u64>()
                .add(1)
                .cast::<[u64; 6]>()
                .write([a, b, c, d, e, f]);
        }
    }

    #[inline(always)]
    fn write_signal(&self, signal: SignalHandle) {
        // SAFETY: the slot lies in the real ring.
        unsafe { (*self.0).0[7] = signal };
    }

    #[inline(always)]
    fn write_header(&self, header: u32) {
        // SAFETY: the slot lies in the real ring, and all parties treat its header as atomic.
        unsafe { AtomicU32::from_ptr(self.0.cast()) }.store(header, Release);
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
