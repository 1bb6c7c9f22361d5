//! The packets that the probe submits. Barriers need no code, so they suit every GPU.

use hsa_abi::Packet;

use super::Signal;

/// A barrier that starts after all earlier packets. It can only name live signals.
#[derive(Clone, Copy)]
pub struct Barrier(pub(super) Packet);

impl Barrier {
    pub fn bare() -> Self {
        Self(Packet::barrier(true, 0))
    }

    /// The packet that the shim injects as a marker.
    pub fn marker(done: Signal) -> Self {
        Self::bare().completing(done)
    }

    /// It holds its queue until the gate is 0.
    pub fn waiting_for(gate: Signal) -> Self {
        Self(Packet::barrier(true, gate.handle()))
    }

    /// The same as a barrier-value packet, which only some GPUs know.
    pub fn waiting_by_value_for(gate: Signal) -> Self {
        const ORDERED_BARRIER_VALUE: u64 = 1 << 8 | 2 << 16;
        let (header, mask) = (ORDERED_BARRIER_VALUE, u64::MAX);
        Self(Packet([header, gate.handle(), 0, mask, 0, 0, 0, 0]))
    }

    pub fn completing(self, done: Signal) -> Self {
        Self(self.0.with_signal(done.handle()))
    }

    /// With acquire and release fences of scope 0 (none), 1 (agent) or 2 (system).
    pub fn fenced(mut self, scope: u64) -> Self {
        assert!(scope <= 2);
        self.0.0[0] |= scope << 9 | scope << 11;
        self
    }
}
