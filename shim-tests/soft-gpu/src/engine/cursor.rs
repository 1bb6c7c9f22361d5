//! A packet processor's place in its ring: how far it may fetch, and how far it says it has.
//! This is all that the models of `SOFTGPU_PROCESSOR` differ in.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Ring, SILENT};
use crate::config::ProcessorModel;
use crate::driver::Device;
use crate::memory::{Fault, Memory};

/// How many slices a lagging processor keeps its read index back. That is long enough for the
/// host to see a packet finish first, and ends before an idle engine starts to sleep.
pub const LAG_SLICES: u32 = 128;

pub struct Cursor {
    ring: Ring,
    model: ProcessorModel,
    /// The index of the next packet.
    next: u64,
    /// The index of the first packet that may not be fetched yet.
    limit: u64,
    /// The slices left until a lagging processor publishes its read index, if that is behind.
    lag: Option<u32>,
}

impl Cursor {
    pub fn new(ring: Ring, model: ProcessorModel) -> Self {
        Self {
            ring,
            model,
            next: 0,
            limit: 0,
            lag: None,
        }
    }

    /// Looks for new packets and publishes an overdue read index. Called once in every slice.
    pub fn poll(&mut self, device: &Device, memory: &Memory) -> Result<(), Fault> {
        match self.model {
            ProcessorModel::Sampling => self.sample_write_index(memory)?,
            ProcessorModel::Bounded => self.follow_doorbell(device, memory)?,
            ProcessorModel::Polling => self.limit = self.write_index(memory)?,
            ProcessorModel::Eager => self.limit = u64::MAX,
            ProcessorModel::Lagging => {
                self.sample_write_index(memory)?;
                match &mut self.lag {
                    Some(0) => self.catch_up(memory)?,
                    Some(slices) => *slices -= 1,
                    None => {}
                }
            }
        }
        Ok(())
    }

    /// The index of the next packet, if it may be fetched.
    #[inline]
    pub fn fetchable(&self) -> Option<u64> {
        (self.next < self.limit).then_some(self.next)
    }

    /// Moves past a packet whose slot the producers may have back.
    #[inline]
    pub fn advance(&mut self, memory: &Memory) -> Result<(), Fault> {
        self.next += 1;
        if self.model == ProcessorModel::Lagging {
            self.lag.get_or_insert(LAG_SLICES);
            return Ok(());
        }
        memory.store(self.ring.read_pointer, 8, self.next)
    }

    /// Publishes the read index now if it is behind.
    pub fn catch_up(&mut self, memory: &Memory) -> Result<(), Fault> {
        match self.lag.take() {
            Some(_) => memory.store(self.ring.read_pointer, 8, self.next),
            None => Ok(()),
        }
    }

    fn sample_write_index(&mut self, memory: &Memory) -> Result<(), Fault> {
        if self.next >= self.limit && self.take_doorbell().is_some() {
            self.limit = self.write_index(memory)?;
        }
        Ok(())
    }

    /// Hardware sees every store to a doorbell and keeps the highest. Polling sees only the last,
    /// and a slow producer's low value can hide another's high one. So once the program has
    /// threads, the write index stands in for what may have been missed.
    fn follow_doorbell(&mut self, device: &Device, memory: &Memory) -> Result<(), Fault> {
        let Some(rung) = self.take_doorbell() else {
            return Ok(());
        };
        self.limit = self.limit.max(rung + 1);
        if device.program_has_threads.load(Relaxed) {
            self.limit = self.limit.max(self.write_index(memory)?);
        }
        Ok(())
    }

    /// The doorbell's value, if it has been rung since the last call.
    fn take_doorbell(&self) -> Option<u64> {
        let doorbell = self.ring.doorbell;
        // The swap pairs with the submitter's release of the doorbell, which follows the write index.
        (doorbell.load(Relaxed) != SILENT)
            .then(|| doorbell.swap(SILENT, Acquire))
            .filter(|&rung| rung != SILENT)
    }

    fn write_index(&self, memory: &Memory) -> Result<u64, Fault> {
        memory.load(self.ring.write_pointer, 8)
    }
}
