//! Forwarding packets from the ring that the program fills to the one that the GPU reads.
//!
//! The program has a ring of ours, with its own indices and doorbell. The GPU has an ordinary
//! queue of the same size, whose only producer is the [`Forwarder`]. Packets are counted by
//! *index* in the program's ring, and by *position* in the GPU's. The two differ by the packets
//! that have been injected.

mod forwarder;
mod rewrite;
mod rings;
mod runs;
mod status;

pub use forwarder::{Forwarder, Stop};
pub use rewrite::{Rewrite, Run, Source, Staged};
pub use rings::{GpuSlot, ReadIndices, Rings, Slot};
pub use status::Status;
