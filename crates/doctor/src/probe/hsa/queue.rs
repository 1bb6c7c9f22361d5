//! A queue, and the ways in which producers put packets into it.

use std::ffi::c_char;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use anyhow::{Result, bail};
use hsa_abi::table::Function;
use hsa_abi::{
    AmdQueue, AmdSignal, CU_MASK_REDUCED, PRIORITY_HIGH, QUEUE_TYPE_COOPERATIVE, Status, functions,
};
use libloading::os::unix::Library;

use super::{Barrier, Gpu, wait_until};

/// Kinds of signal that a doorbell can be.
const ORDINARY_SIGNAL: i64 = 1;
const POINTER_TO_DOORBELL: i64 = -1;

/// One bit for each compute unit; more than any GPU has.
type CuMask = [u32; 32];

/// How a queue's only producer gets at the indices and the doorbell.
#[derive(Clone, Copy)]
pub enum Route {
    /// By the runtime's functions.
    Api,
    /// By its own loads and stores, which no hook sees.
    Direct,
    /// The same, but the GPU does the storing. Its copies may go byte by byte, so indices must
    /// stay below 256.
    Gpu,
}

/// A queue that stamps its packets.
pub struct Queue<'g> {
    gpu: &'g Gpu<'g>,
    raw: *mut hsa_abi::Queue,
}

// SAFETY: the runtime's functions may be called from any thread, and the rest is atomic or constant.
unsafe impl Sync for Queue<'_> {}

impl<'g> Queue<'g> {
    /// # Safety
    /// `raw` must be a queue of this GPU that takes several producers, and ours to destroy.
    pub(super) unsafe fn adopt(gpu: &'g Gpu, raw: *mut hsa_abi::Queue) -> Result<Self> {
        const NAME: &str = "hsa_amd_profiling_set_profiler_enabled";
        let queue = Self { gpu, raw };
        // SAFETY: as the caller promises.
        let status = unsafe { queue.function(NAME, functions::SET_PROFILER_ENABLED)(raw, 1) };
        gpu.runtime.check(NAME, status).map(|()| queue)
    }

    /// # Safety
    /// `name` must be the name of that function.
    unsafe fn function<F: Copy>(&self, name: &str, function: Function<F>) -> F {
        // SAFETY: as the caller promises.
        unsafe { self.gpu.runtime.function(name, function) }
    }

    fn record(&self) -> &AmdQueue {
        // SAFETY: every queue begins with this record. It lives until we drop it, and the fields
        // that change are atomic.
        unsafe { &*self.raw.cast() }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.raw == other.raw
    }

    pub fn slots(&self) -> u64 {
        self.record().queue.size.into()
    }

    pub(super) fn ring_address(&self) -> usize {
        self.record().queue.ring as usize
    }

    pub fn read_index(&self) -> u64 {
        const NAME: &str = "hsa_queue_load_read_index_scacquire";
        // SAFETY: the queue lives.
        unsafe { self.function(NAME, functions::LOAD_READ_INDEX_SCACQUIRE)(self.raw) }
    }

    pub fn write_index(&self) -> u64 {
        self.record().write_index.load(Acquire)
    }

    /// Submits packets as one of several producers, and returns the first one's index.
    /// `stall` is called between reserving, writing and ringing.
    pub fn submit_batch(&self, packets: &[Barrier], mut stall: impl FnMut()) -> u64 {
        const NAME: &str = "hsa_queue_add_write_index_screlease";
        let count = packets.len() as u64;
        // SAFETY: the queue lives.
        let first =
            unsafe { self.function(NAME, functions::ADD_WRITE_INDEX_SCRELEASE)(self.raw, count) };
        stall();
        wait_until(|| first + count <= self.read_index() + self.slots());
        // SAFETY: we have reserved the slots, and they are free.
        unsafe {
            self.write_bodies(first, packets);
            stall();
            self.write_headers(first, packets);
        }
        stall();
        self.ring(first + count - 1);
        first
    }

    pub fn submit(&self, packet: Barrier) {
        self.submit_batch(&[packet], || ());
    }

    /// Submits packets as the only producer, in the order in which the shim forwards them: bodies,
    /// write index, headers, one doorbell. `stall` is called between those steps.
    pub fn publish(
        &mut self,
        route: Route,
        packets: &[Barrier],
        mut stall: impl FnMut(),
    ) -> Result<()> {
        // Otherwise `&mut self` would not rule out other producers.
        assert_ne!(self.record().queue.kind, QUEUE_TYPE_COOPERATIVE);
        let first = self.write_index();
        let end = first + packets.len() as u64;
        let read_index = || match route {
            Route::Api => self.read_index(),
            Route::Direct | Route::Gpu => self.record().read_index.load(Acquire),
        };
        wait_until(|| end <= read_index() + self.slots());
        // SAFETY: the slots are free, and there is no other producer.
        unsafe { self.write_bodies(first, packets) };
        stall();
        self.store_write_index(route, end)?;
        stall();
        // SAFETY: as above.
        unsafe { self.write_headers(first, packets) };
        stall();
        match route {
            Route::Api => self.ring(end - 1),
            Route::Direct => self.doorbell_word()?.store(end - 1, Release),
            // SAFETY: the runtime and the shim keep doorbells where kernels can ring them.
            Route::Gpu => unsafe { self.gpu.write(self.doorbell_word()?, end - 1) }?,
        }
        Ok(())
    }

    /// Waits for all that was submitted.
    pub fn finish(&self) -> Result<()> {
        let done = self.gpu.signal(1)?;
        self.submit(Barrier::marker(done));
        done.wait();
        Ok(())
    }

    /// A slot as 32-bit words, of which the first is the header.
    fn slot(&self, index: u64) -> &[AtomicU32; 16] {
        let position = (index % self.slots()) as usize;
        // SAFETY: the slot lies within the ring, which lives as long as the queue.
        unsafe { &*self.record().queue.ring.add(position).cast() }
    }

    /// # Safety
    /// The slots from `first` must be free and ours.
    unsafe fn write_bodies(&self, first: u64, packets: &[Barrier]) {
        for (index, Barrier(packet)) in (first..).zip(packets) {
            let halves = packet.0.map(|word| [word as u32, (word >> 32) as u32]);
            for (cell, &half) in self.slot(index).iter().zip(halves.as_flattened()).skip(1) {
                cell.store(half, Relaxed);
            }
        }
        flush_combined_writes();
    }

    /// # Safety
    /// The slots from `first` must hold these packets' bodies, since the GPU will follow them.
    unsafe fn write_headers(&self, first: u64, packets: &[Barrier]) {
        for (index, Barrier(packet)) in (first..).zip(packets) {
            self.slot(index)[0].store(packet.0[0] as u32, Release);
        }
        flush_combined_writes();
    }

    fn store_write_index(&self, route: Route, index: u64) -> Result<()> {
        const NAME: &str = "hsa_queue_store_write_index_screlease";
        let word = &self.record().write_index;
        match route {
            // SAFETY: the queue lives.
            Route::Api => unsafe {
                self.function(NAME, functions::STORE_WRITE_INDEX_SCRELEASE)(self.raw, index);
            },
            Route::Direct => word.store(index, Release),
            // SAFETY: the runtime and the shim keep a queue's record where kernels can use it.
            Route::Gpu => unsafe { self.gpu.write(word, index) }?,
        }
        Ok(())
    }

    fn ring(&self, index: u64) {
        const NAME: &str = "hsa_signal_store_screlease";
        let doorbell = self.record().queue.doorbell;
        // SAFETY: a doorbell is a signal, and lives as long as its queue.
        unsafe { self.function(NAME, functions::SIGNAL_STORE_SCRELEASE)(doorbell, index as i64) }
    }

    /// The word that device code stores to when it rings.
    fn doorbell_word(&self) -> Result<&AtomicU64> {
        // SAFETY: a doorbell is a signal whose kind says what its value is. It and the word that
        // it may point at live as long as the queue.
        unsafe {
            let doorbell = &*(self.record().queue.doorbell as *const AmdSignal);
            Ok(AtomicU64::from_ptr(match doorbell.kind.load(Relaxed) {
                POINTER_TO_DOORBELL => doorbell.value.load(Relaxed) as *mut u64,
                // Another tool's intercept queue has such a doorbell.
                ORDINARY_SIGNAL => doorbell.value.as_ptr().cast(),
                kind => bail!("the doorbell is of the unknown kind {kind}"),
            }))
        }
    }

    /// Has the shim inject a tag, and says whether it did. It does not if the queue is untraced.
    pub fn tag(&self) -> bool {
        type Tag = unsafe extern "C" fn(*const hsa_abi::Queue, *const c_char) -> i64;
        // SAFETY: that is the type of the shim's export, and the queue lives.
        unsafe {
            let process = Library::this();
            let tag = process.get::<Tag>(b"hsatap_tag");
            tag.is_ok_and(|tag| tag(self.raw, c"doctor".as_ptr()) > 0)
        }
    }

    pub fn raise_priority(&self) -> Result<()> {
        const NAME: &str = "hsa_amd_queue_set_priority";
        // SAFETY: the queue lives.
        let status =
            unsafe { self.function(NAME, functions::QUEUE_SET_PRIORITY)(self.raw, PRIORITY_HIGH) };
        self.gpu.runtime.check(NAME, status)
    }

    pub fn cu_mask(&self) -> Result<CuMask> {
        const NAME: &str = "hsa_amd_queue_cu_get_mask";
        type Get = unsafe extern "C" fn(*const hsa_abi::Queue, u32, *mut u32) -> Status;
        let mut mask = CuMask::default();
        // SAFETY: that is the export's type, the queue lives, and the mask has that many bits.
        let status = unsafe {
            let get: Get = self.gpu.runtime.export(NAME)?;
            get(self.raw, 32 * mask.len() as u32, mask.as_mut_ptr())
        };
        self.gpu.runtime.check(NAME, status).map(|()| mask)
    }

    pub fn set_cu_mask(&self, mask: &CuMask) -> Result<()> {
        const NAME: &str = "hsa_amd_queue_cu_set_mask";
        let words = mask.iter().rposition(|&word| word != 0).unwrap_or(0) + 1;
        // SAFETY: the queue lives, and the mask has that many bits.
        let status = unsafe {
            let set = self.function(NAME, functions::QUEUE_CU_SET_MASK);
            set(self.raw, 32 * words as u32, mask.as_ptr())
        };
        match status {
            CU_MASK_REDUCED => Ok(()),
            status => self.gpu.runtime.check(NAME, status),
        }
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is not used again.
        unsafe { self.function("hsa_queue_destroy", functions::QUEUE_DESTROY)(self.raw) };
    }
}

/// A ring in device memory is write-combining, so a release does not order the writes to it.
fn flush_combined_writes() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}
