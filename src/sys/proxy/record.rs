//! Making a proxy, and knowing one.

use super::rings::{Indices, RealQueue, RingWriter};
use crate::sys::runtime::{GpuAgent, Runtime, call};
use hsa_abi::packet::INVALID;
use hsa_abi::*;
use hsatap_protocol::ring::ReadIndices;
use std::cell::UnsafeCell;
use std::mem::{MaybeUninit, offset_of};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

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
    real: RealQueue,
    pub owner: &'static Owner,
}

// SAFETY: all that changes is atomic.
unsafe impl<Owner: Sync> Sync for Proxy<Owner> {}

/// Owns a [`Proxy`].
pub struct ProxyBox<Owner: 'static>(NonNull<Proxy<Owner>>);

// SAFETY: the runtime frees memory on any thread.
unsafe impl<Owner: Sync> Send for ProxyBox<Owner> {}

impl<Owner> ProxyBox<Owner> {
    /// A proxy for `real` with its writer, unless there is no memory for it.
    ///
    /// # Safety
    /// `real` must be an empty AQL queue that nobody else submits to. Neither result may be used
    /// once that queue is destroyed or the runtime has shut down, except for [`Self::free`].
    pub unsafe fn new(
        real: NonNull<Queue>,
        runtime: Runtime,
        gpu: GpuAgent,
        owner: &'static Owner,
    ) -> Option<(Self, RingWriter)> {
        let real = real.as_ptr();
        // SAFETY: the queue exists. The new memory is page-aligned, and holds a proxy and its ring.
        // Pages are mapped whole, so the record's can be read to its end.
        unsafe {
            let (size, real_doorbell) = ((*real).size, (*real).doorbell);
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
            (*proxy).real = RealQueue::new(real, runtime.are_indices_hooked);
            (&raw mut (*proxy).owner).write(owner);
            Some((
                Self(memory),
                RingWriter::new(memory.cast(), ring, (*proxy).real),
            ))
        }
    }

    /// # Safety
    /// The program, the GPU and the writer must have let go of it, and the runtime must still run.
    pub unsafe fn free(self) {
        // SAFETY: as the caller promises; the runtime allocated it for us.
        unsafe { call!(MEMORY_FREE(self.0.as_ptr().cast())) };
    }
}

impl<Owner> Deref for ProxyBox<Owner> {
    type Target = Proxy<Owner>;

    fn deref(&self) -> &Proxy<Owner> {
        // SAFETY: it was filled in by `new`, and lives until it is freed.
        unsafe { self.0.as_ref() }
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
            let is_ours = doorbell == (queue.addr() + offset_of!(Self, doorbell)) as u64
                && points_behind_itself(&*(doorbell as *const AmdSignal));
            is_ours.then(|| &*queue.cast())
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
            let is_ours =
                signal.kind.load(Relaxed) == SIGNAL_KIND_DOORBELL && points_behind_itself(signal);
            is_ours.then(|| &*(handle as *const Self).byte_sub(offset_of!(Self, doorbell)))
        }
    }

    #[inline(always)]
    pub fn read_indices(&self) -> impl ReadIndices {
        Indices {
            record: &self.record,
            real: &self.real,
        }
    }

    /// What the program knows it by.
    #[inline(always)]
    pub fn handle(&self) -> *mut Queue {
        ptr::from_ref(self).cast_mut().cast()
    }

    pub fn real(&self) -> *mut Queue {
        self.real.handle()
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
        self.real.is_intercept_queue()
    }

    #[inline(always)]
    pub fn has_unhooked_indices(&self) -> bool {
        self.real.has_unhooked_indices()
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
}

#[inline(always)]
fn points_behind_itself(doorbell: &AmdSignal) -> bool {
    doorbell.value.load(Relaxed) as usize == ptr::from_ref(doorbell).addr() + SIGNAL_BYTES
}
