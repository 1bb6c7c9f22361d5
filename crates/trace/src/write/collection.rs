//! Takes back the room of names that nothing needs any more: mark and sweep, in short steps.
//!
//! A name is needed if a record in the file has its id, if a [`Holder`] shows it, or if a needed
//! name has it. An id may be nowhere but in a thread's registers only while that thread is in a
//! [`Section`], and phases begin only while no thread is. Nothing happens until the file has
//! wrapped, nor after that unless new names keep coming.

use super::chunks::Chunks;
use super::heap::{self, Heap};
use super::lock;
use crate::format::{CHUNK_SLOTS, header};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

/// A collection is due when new names have taken this part of the room.
const GROWTH: usize = 32;
/// The chunks that one step goes through, in some tenths of a millisecond.
const STEP_CHUNKS: u32 = 16;
/// All the slots that ids can reach.
const ID_SLOTS: usize = heap::PLACES * CHUNK_SLOTS;

/// Has ids outside the file, which it may yet write to a record.
pub trait Holder: Sync {
    /// Shows them to `keep`. It may take no lock that is held while a section is entered.
    ///
    /// Holders are asked in the order in which they were added, and before the records are read.
    /// An id may only be passed on in that direction.
    fn show(&self, keep: &mut dyn FnMut(u32));
}

/// What a section must do with the names that it uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Idle,
    /// Mark them.
    Marking,
    /// Leave unmarked ones alone, and mark new ones.
    Sweeping,
}

/// Keeps a collection from entering its next phase.
pub struct Section<'a> {
    pub phase: Phase,
    _gate: RwLockReadGuard<'a, ()>,
}

/// On a cache line of its own, so that threads in different lanes share nothing.
#[derive(Default)]
#[repr(align(128))]
struct Gate(RwLock<()>);

pub struct Collection {
    chunks: &'static Chunks,
    heap: &'static Heap,
    gates: [Gate; 8],
    phase: AtomicU8,
    /// The next chunk to mark from, or place to sweep.
    next: Mutex<u32>,
    holders: Mutex<Vec<&'static dyn Holder>>,
}

impl Collection {
    pub fn new(chunks: &'static Chunks, heap: &'static Heap) -> Self {
        Self {
            chunks,
            heap,
            gates: Default::default(),
            phase: AtomicU8::new(Phase::Idle as u8),
            next: Mutex::new(0),
            holders: Mutex::default(),
        }
    }

    pub fn add_holder(&self, holder: &'static dyn Holder) {
        lock(&self.holders).push(holder);
    }

    /// Begins a section. If names come faster than they are collected, it first does a step itself.
    pub fn enter(&self, lane: usize) -> Section<'_> {
        if self.is_due(if self.phase() == Phase::Idle { 2 } else { 1 }) {
            self.step();
        }
        let gate = self.gates[lane % self.gates.len()].0.read();
        Section {
            _gate: gate.unwrap_or_else(PoisonError::into_inner),
            phase: self.phase(),
        }
    }

    /// Does a little of a collection, and returns false if none is due or under way.
    pub fn step(&self) -> bool {
        let mut next = lock(&self.next);
        match self.phase() {
            Phase::Idle if !self.is_due(1) => return false,
            Phase::Idle => *next = self.begin(),
            Phase::Marking => *next = self.mark_from(*next),
            Phase::Sweeping => *next = self.sweep_from(*next),
        }
        true
    }

    fn phase(&self) -> Phase {
        [Phase::Idle, Phase::Marking, Phase::Sweeping][usize::from(self.phase.load(Relaxed))]
    }

    fn is_due(&self, times: usize) -> bool {
        let room = ID_SLOTS.min(self.chunks.limit() as usize * CHUNK_SLOTS);
        self.heap.new_slots.load(Relaxed) >= times * (room / GROWTH).max(CHUNK_SLOTS / 2)
            && (self.chunks.has_wrapped() || self.ids_run_short())
    }

    fn ids_run_short(&self) -> bool {
        self.heap.used_slots.load(Relaxed) > ID_SLOTS / 8 * 6
    }

    /// Changes the phase, and does `meanwhile`, while no thread is in a section.
    fn enter_phase(&self, phase: Phase, meanwhile: impl FnOnce()) {
        let _closed = self.gates.each_ref().map(|gate| gate.0.write());
        meanwhile();
        self.phase.store(phase as u8, Relaxed);
    }

    fn begin(&self) -> u32 {
        if self.ids_run_short() {
            self.chunks.overwrite_oldest();
        }
        self.enter_phase(Phase::Marking, || {
            self.heap.clear_marks();
            self.heap.new_slots.store(0, Relaxed);
        });
        let keep = &mut |id| self.heap.mark(id);
        self.heap.permanent().into_iter().for_each(&mut *keep);
        let holders = lock(&self.holders).clone();
        holders.iter().for_each(|holder| holder.show(keep));
        0
    }

    fn mark_from(&self, first: u32) -> u32 {
        let (all, keep) = (self.chunks.in_use(), |id| self.heap.mark(id));
        let end = all.min(first + STEP_CHUNKS);
        self.chunks.show_names(first..end, keep);
        if end < all {
            return end;
        }
        // Last, since records move there from chunks that may not have been read yet.
        self.chunks.show_names_of_open_ranges(keep);
        self.enter_phase(Phase::Sweeping, || {
            self.chunks.words[header::COLLECTIONS].fetch_add(1, Release);
        });
        0
    }

    fn sweep_from(&self, first: u32) -> u32 {
        let all = self.heap.places() as u32;
        let end = all.min(first + STEP_CHUNKS);
        (first..end).for_each(|place| self.heap.sweep(place as usize));
        if end == all {
            self.enter_phase(Phase::Idle, || ());
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use crate::Trace;
    use crate::synthetic::{Synthetic, Work};

    #[test]
    fn a_file_with_more_room_than_ids_gives_up_its_oldest_work() {
        let folder = tempfile::tempdir().unwrap();
        let mut job = Synthetic::create(folder.path().join("job.hsatap"), &[]).unwrap();
        let (gpu, symbol) = (job.gpu(), job.symbol("k"));
        let queue = job.queue(gpu);
        for size in 100..4 * super::ID_SLOTS as u32 {
            job.with_passing_names(|job| {
                let launch = job.launch(symbol, [size, 1, 1], [1; 3]);
                job.submit(queue, Work::kernel(launch).ran(size.into(), size.into()));
            });
            if size % 1000 == 0 {
                job.file().maintain();
            }
        }
        let trace = Trace::open(job.file().path()).unwrap();
        for packet in trace.packets(queue) {
            let launch = trace.launches.get(packet.argument).unwrap();
            assert_eq!(u64::from(launch.grid[0]), packet.start_ns);
        }
        assert!(trace.accounting.timed > 10_000 && trace.losses().is_empty());
    }
}
