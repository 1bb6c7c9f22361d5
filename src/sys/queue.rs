//! An intercept queue, as its producers see it.

use super::runtime::{call, signal_at};
use hsa_abi::packet::INVALID;
use hsa_abi::{AmdQueue, Packet, Queue, SignalHandle};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU16, AtomicU64};
use std::sync::{PoisonError, RwLock};

/// An invalid header that the runtime never writes itself, so we can tell that it is still ours.
const HIDDEN: u16 = 0xE000 | INVALID as u16;

/// A queue that exists for the lifetime `'a`.
#[derive(Clone, Copy)]
pub struct QueueRef<'a>(*mut Queue, PhantomData<&'a Queue>);

impl QueueRef<'_> {
    /// # Safety
    /// `queue` must be an AQL queue of the attached runtime, and outlive the result.
    #[inline]
    pub unsafe fn new(queue: *const Queue) -> Self {
        Self(queue.cast_mut(), PhantomData)
    }

    #[inline]
    fn record(&self) -> &AmdQueue {
        // SAFETY: the queue exists, and those of these fields that change are atomic.
        unsafe { &*self.0.cast() }
    }

    #[inline]
    fn fields(&self) -> &Queue {
        &self.record().queue
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn size(self) -> u64 {
        self.fields().size.into()
    }

    pub fn doorbell(self) -> SignalHandle {
        self.fields().doorbell
    }

    /// How many packets the runtime has taken, which is its idea of the read index. It releases that
    /// after it has invalidated their slots.
    #[inline]
    pub fn forwarded(self) -> u64 {
        self.record().read_index.load(Acquire)
    }

    #[inline]
    pub fn write_index(self) -> u64 {
        self.record().write_index.load(Acquire)
    }

    /// Makes the runtime take all packets that are ready, whatever `index` is.
    #[inline]
    pub fn ring(self, index: u64) {
        // SAFETY: the queue exists, and so does its doorbell.
        unsafe { call!(SIGNAL_STORE_SCRELEASE(self.doorbell(), index as i64)) }
    }

    /// Whether a kernel has written to the doorbell since the last call. The runtime never
    /// notices that: it watches another signal, of which the doorbell is a copy. A ring through
    /// the API leaves the value alone.
    pub fn take_device_ring(self) -> bool {
        const NOT_RUNG: i64 = -1;
        let value = &signal_at(self.doorbell()).value;
        value.load(Relaxed) != NOT_RUNG && value.swap(NOT_RUNG, Acquire) != NOT_RUNG
    }

    /// Whether the slot `index`, which the runtime has not taken yet, holds its packet.
    pub fn is_ready(self, index: u64) -> bool {
        self.header(index).load(Acquire) as u8 != INVALID
    }

    /// Reserves the slot `index`, unless another producer was quicker.
    pub fn try_reserve(self, index: u64) -> bool {
        // SAFETY: the queue exists.
        unsafe { call!(CAS_WRITE_INDEX_SCACQ_SCREL(self.0, index, index + 1)) == index }
    }

    /// Writes a packet into a slot that the caller has reserved and the runtime has freed.
    pub fn publish(self, index: u64, packet: Packet) {
        // SAFETY: the slot lies in the ring, which is aligned to its 64-byte packets.
        let words = unsafe { &*self.slot(index).cast::<[AtomicU64; 8]>() };
        words
            .iter()
            .zip(packet.0)
            .skip(1)
            .for_each(|(word, value)| word.store(value, Relaxed));
        // Pairs with the runtime's acquire of the header, and with that in `is_ready`.
        words[0].store(packet.0[0], Release);
    }

    /// Runs `action` while the packet at `index`, if it is ready, looks as if it were not.
    /// The runtime stops there, so it takes only the packets before it.
    pub fn with_packet_hidden(self, index: u64, action: impl FnOnce()) {
        let header = self.header(index);
        let hide = |header: u16| (header as u8 != INVALID).then_some(HIDDEN);
        let hidden = header.fetch_update(AcqRel, Acquire, hide);
        action();
        if let Ok(original) = hidden {
            let _ = header.compare_exchange(HIDDEN, original, AcqRel, Acquire);
        }
    }

    fn header(&self, index: u64) -> &AtomicU16 {
        // SAFETY: the slot lies in the ring, and all parties treat its header as atomic.
        unsafe { &*self.slot(index).cast::<AtomicU16>() }
    }

    fn slot(self, index: u64) -> *mut Packet {
        self.fields()
            .ring
            .wrapping_add((index & (self.size() - 1)) as usize)
    }
}

/// Holds a queue for threads that have no promise from the program that it still exists.
#[derive(Default)]
pub struct QueueCell {
    /// [`QueueCell::set`] releases the new queue's fields, and [`QueueCell::get`] acquires them.
    queue: AtomicPtr<Queue>,
    users: RwLock<()>,
}

impl QueueCell {
    /// The holder must call [`QueueCell::clear`] before the queue is destroyed.
    pub fn set(&self, queue: QueueRef<'_>) {
        self.queue.store(queue.0, Release);
    }

    /// Waits for current users, and keeps out later ones.
    pub fn clear(&self) {
        let _alone = self.users.write().unwrap_or_else(PoisonError::into_inner);
        self.queue.store(std::ptr::null_mut(), Release);
    }

    /// Runs `action` unless the queue is gone. It must not block, since destruction waits for it.
    pub fn with<T>(&self, action: impl FnOnce(QueueRef<'_>) -> T) -> Option<T> {
        let _user = self.users.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock holds `clear` off, and so the queue's destruction.
        unsafe { self.get() }.map(action)
    }

    /// # Safety
    /// The queue must not be destroyed while the result is in use.
    #[inline]
    pub unsafe fn get(&self) -> Option<QueueRef<'_>> {
        let queue = self.queue.load(Acquire);
        (!queue.is_null()).then_some(QueueRef(queue, PhantomData))
    }
}
