//! The memory that a forwarder works on.

use hsa_abi::{Packet, SignalHandle};

/// The read indices of both rings, which any thread may use.
pub trait ReadIndices: Copy {
    /// Acquires the GPU's read index.
    fn gpu_read_index(self) -> u64;
    /// Raises the program's read index to `index`, with a release, and returns what it is then.
    fn raise_read_index(self, index: u64) -> u64;
}

/// The program's ring and the GPU's.
pub trait Rings: ReadIndices {
    type Slot: Slot;
    type GpuSlot: GpuSlot;

    /// The slots of each, a power of two.
    fn size(self) -> u64;

    fn slot(self, index: u64) -> Self::Slot;
    /// The slots from this one to the ring's end.
    fn slots(self, index: u64) -> impl Iterator<Item = Self::Slot>;
    /// Acquires the program's write index.
    fn write_index(self) -> u64;

    fn gpu_slot(self, position: u64) -> Self::GpuSlot;
    fn gpu_slots(self, position: u64) -> impl Iterator<Item = Self::GpuSlot>;
    /// Releases the bodies, and stores the GPU's write index.
    fn set_gpu_write_index(self, position: u64);
    /// Releases the headers, and rings the GPU's doorbell.
    fn ring_gpu(self, last_position: u64);
}

/// A slot of the program's ring.
pub trait Slot {
    /// Its packet, if the header is valid. It acquires the header.
    fn packet(&self) -> Option<Packet>;
    /// Makes the header invalid, and leaves the rest: HIP reads a packet's signal back.
    fn invalidate(&self);
}

/// A slot of the GPU's ring. It cannot be read, since it may be in device memory.
pub trait GpuSlot {
    /// Writes all of a packet but its [`Packet::header`] and its signal.
    fn write_body(&self, packet: &Packet);
    fn write_signal(&self, signal: SignalHandle);
    /// Hands the packet to the GPU, in one store with a release.
    fn write_header(&self, header: u32);
}
