//! Two rings without a runtime, on the standard atomics or on loom's, and those who use them.
//! The GPU's side fails the test at any breach of the rules by which it must be fed.
#![allow(dead_code, reason = "each test target uses another part")]

use hsa_abi::packet::INVALID;
use hsa_abi::{Packet, SignalHandle};
use hsatap_protocol::ring::{GpuSlot, ReadIndices, Rewrite, Rings, Run, Slot, Source, Staged};
#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const EMPTY: u64 = INVALID as u64;
const DISPATCH: u64 = 2;
/// The signal that the fake rewrite gives to a packet is its number plus this.
const FIRST_SIGNAL: u64 = 1 << 32;

/// A slot: of the body only one word is kept, which numbers the packet.
pub struct Cell {
    header: AtomicU64,
    number: AtomicU64,
    signal: AtomicU64,
}

pub struct Memory {
    program: Vec<Cell>,
    write_index: AtomicU64,
    read_index: AtomicU64,
    gpu: Vec<Cell>,
    gpu_write_index: AtomicU64,
    gpu_read_index: AtomicU64,
    /// One more than the doorbell's value.
    rung: AtomicU64,
}

/// What the GPU ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ran {
    Kernel(u64),
    Barrier(u64),
}

/// How far a command processor fetches.
#[derive(Clone, Copy, Debug)]
pub enum Processor {
    UpToDoorbell,
    UpToWriteIndex,
    AnyValidHeader,
}

impl Memory {
    pub fn new(size: u64, start: u64) -> &'static Self {
        let cell = |_| Cell {
            header: AtomicU64::new(EMPTY),
            number: AtomicU64::new(0),
            signal: AtomicU64::new(0),
        };
        let index = || AtomicU64::new(start);
        Box::leak(Box::new(Self {
            program: (0..size).map(cell).collect(),
            write_index: index(),
            read_index: index(),
            gpu: (0..size).map(cell).collect(),
            gpu_write_index: index(),
            gpu_read_index: index(),
            rung: index(),
        }))
    }

    pub fn reserve(&self, count: u64) -> u64 {
        self.write_index.fetch_add(count, AcqRel)
    }

    pub fn read_index(&self) -> u64 {
        self.read_index.load(Acquire)
    }

    /// Writes the kernel of this number into the slot of that index, if the slot is free.
    pub fn try_write(&'static self, index: u64) -> bool {
        let is_free = index < self.read_index() + self.size();
        if is_free {
            let cell = self.slot(index).0;
            assert_eq!(cell.header.load(Relaxed), EMPTY, "a free slot has a packet");
            cell.number.store(index, Relaxed);
            cell.header.store(DISPATCH, Release);
        }
        is_free
    }

    /// Runs the packet at `position`, if this processor would.
    pub fn fetch(&'static self, position: u64, processor: Processor) -> Option<Ran> {
        let bound = match processor {
            Processor::UpToDoorbell => self.rung.load(Acquire),
            Processor::UpToWriteIndex => self.gpu_write_index.load(Acquire),
            Processor::AnyValidHeader => u64::MAX,
        };
        let cell = self.gpu_slot(position).0;
        let header = (position < bound).then(|| cell.header.load(Acquire))?;
        if header == EMPTY {
            let ran_ahead = matches!(processor, Processor::UpToDoorbell);
            assert!(!ran_ahead, "the doorbell is ahead of the packets");
            return None;
        }
        let is_within = position < self.gpu_write_index.load(Relaxed);
        assert!(is_within, "a packet lies beyond the write index");
        let (number, signal) = (cell.number.load(Relaxed), cell.signal.load(Relaxed));
        cell.header.store(EMPTY, Relaxed);
        assert_eq!(signal, FIRST_SIGNAL + number, "a packet is torn");
        Some(match header {
            DISPATCH => Ran::Kernel(number),
            _ => Ran::Barrier(number),
        })
    }

    /// The GPU says that it has read all before `position`.
    pub fn free_until(&self, position: u64) {
        self.gpu_read_index.store(position, Release);
    }
}

pub struct ProgramCell(&'static Cell);

impl Slot for ProgramCell {
    fn packet(&self) -> Option<Packet> {
        let header = self.0.header.load(Acquire);
        (header != EMPTY).then(|| Packet([header, self.0.number.load(Relaxed), 0, 0, 0, 0, 0, 0]))
    }

    fn invalidate(&self) {
        self.0.header.store(EMPTY, Relaxed);
    }
}

pub struct GpuCell(&'static Cell);

impl GpuCell {
    fn assert_unpublished(&self) {
        let header = self.0.header.load(Relaxed);
        assert_eq!(
            header, EMPTY,
            "a slot is written that the GPU may be reading"
        );
    }
}

impl GpuSlot for GpuCell {
    fn write_body(&self, packet: &Packet) {
        self.assert_unpublished();
        self.0.number.store(packet.0[1], Relaxed);
    }

    fn write_signal(&self, signal: SignalHandle) {
        self.assert_unpublished();
        self.0.signal.store(signal, Relaxed);
    }

    fn write_header(&self, header: u32) {
        self.assert_unpublished();
        self.0.header.store(header.into(), Release);
    }
}

impl ReadIndices for &'static Memory {
    fn gpu_read_index(self) -> u64 {
        self.gpu_read_index.load(Acquire)
    }

    fn raise_read_index(self, index: u64) -> u64 {
        self.read_index.fetch_max(index, AcqRel).max(index)
    }
}

impl Rings for &'static Memory {
    type Slot = ProgramCell;
    type GpuSlot = GpuCell;

    fn size(self) -> u64 {
        self.program.len() as u64
    }

    fn slot(self, index: u64) -> ProgramCell {
        ProgramCell(&self.program[(index % self.size()) as usize])
    }

    fn slots(self, index: u64) -> impl Iterator<Item = ProgramCell> {
        self.program[(index % self.size()) as usize..]
            .iter()
            .map(ProgramCell)
    }

    fn write_index(self) -> u64 {
        self.write_index.load(Acquire)
    }

    fn gpu_slot(self, position: u64) -> GpuCell {
        GpuCell(&self.gpu[(position % self.size()) as usize])
    }

    fn gpu_slots(self, position: u64) -> impl Iterator<Item = GpuCell> {
        self.gpu[(position % self.size()) as usize..]
            .iter()
            .map(GpuCell)
    }

    fn set_gpu_write_index(self, position: u64) {
        let first = self.gpu_write_index.load(Relaxed);
        (first..position).for_each(|new| self.gpu_slot(new).assert_unpublished());
        let held = position - self.gpu_read_index.load(Relaxed);
        assert!(
            first < position && held <= self.size(),
            "the ring overflows"
        );
        self.gpu_write_index.store(position, Release);
    }

    fn ring_gpu(self, last_position: u64) {
        self.rung.store(last_position + 1, Release);
    }
}

/// Puts as many barriers around each kernel as `around` says of its number: before it and after.
pub struct Injecting<F>(pub F);

pub fn barrier(number: u64) -> Packet {
    Packet::barrier(true, number).with_signal(FIRST_SIGNAL + number)
}

impl<F: Fn(u64) -> (u64, u64)> Rewrite for Injecting<F> {
    type Insertion = u64;

    fn fast(&mut self, first: u64, run: impl Run) -> usize {
        run.pass(usize::MAX, |packet, nth| {
            let index = first + nth as u64;
            assert_eq!(packet.0[1], index);
            ((self.0)(index) == (0, 0)).then_some(FIRST_SIGNAL + index)
        })
    }

    fn general(&mut self, packet: &Packet, index: u64, out: &mut Staged) {
        let (before, after) = (self.0)(index);
        (0..before).for_each(|_| out.push(barrier(index), Source::Injected));
        out.push(
            packet.with_signal(FIRST_SIGNAL + packet.0[1]),
            Source::Program,
        );
        (0..after).for_each(|_| out.push(barrier(index), Source::Injected));
    }

    fn insert(&mut self, tag: u64, _: u64, out: &mut Staged) {
        out.push(barrier(tag), Source::Injected);
    }
}
