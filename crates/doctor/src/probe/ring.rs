//! What the shim assumes of the hardware ring that it forwards packets to.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::Reporter;
use super::chance::Chance;
use super::hsa::{Barrier, Gpu, Queue, Route, now_ns, wait_until};
use super::tally::{each_ran_once_in_order, markers};
use crate::Finding;

pub(super) const SLOTS: u64 = 256;
const LAPS: u64 = 8;
/// Ample time for the GPU to come to a barrier that holds it.
const SETTLING: Duration = Duration::from_millis(2);

/// A queue that is not traced, and where its ring lies.
pub(super) struct Ring<'g> {
    pub gpu: &'g Gpu<'g>,
    pub queue: Queue<'g>,
    /// "host memory" or "device memory".
    pub memory: &'static str,
}

impl Ring<'_> {
    pub fn check(&mut self, reporter: &Reporter) -> Result<()> {
        type Check<'g> = fn(&mut Ring<'g>) -> Result<Finding>;
        let checks: [(&str, Check); _] = [
            ("waiting for a batch with one doorbell", Self::one_doorbell),
            ("waiting for an idle queue's read index", Self::idle),
            ("waiting for a blocked queue's read index", Self::blocked),
            ("publishing packets in the shim's order", Self::write_order),
            ("overwriting slots behind the read index", Self::slot_reuse),
        ];
        for (doing, check) in checks {
            reporter.step(format!("{doing} in {} on {}", self.memory, self.gpu))?;
            reporter.found(check(self)?)?;
        }
        Ok(())
    }

    fn publish(&mut self, packets: &[Barrier]) -> Result<()> {
        self.queue.publish(Route::Api, packets, || ())
    }

    /// Each batch must end before the next doorbell. Their odd lengths take them across the end.
    fn one_doorbell(&mut self) -> Result<Finding> {
        let signals = self.gpu.signals(LAPS * SLOTS)?;
        for batch in Chance::new(0).batches(&signals, SLOTS * 3 / 4) {
            self.publish(&markers(batch))?;
            batch[batch.len() - 1].wait();
        }
        let how = format!("in {}, with one doorbell for each batch", self.memory);
        Ok(each_ran_once_in_order("batches", &signals, how))
    }

    /// A backlog is forwarded only when the read index shows room, and nothing else prompts the GPU.
    fn idle(&mut self) -> Result<Finding> {
        let mut longest_ns = 0;
        for length in 1..=32 {
            let signals = self.gpu.signals(length)?;
            self.publish(&markers(&signals))?;
            signals[signals.len() - 1].wait();
            let ended_ns = now_ns();
            wait_until(|| self.queue.read_index() == self.queue.write_index());
            longest_ns = longest_ns.max(now_ns() - ended_ns);
        }
        let (memory, microseconds) = (self.memory, longest_ns / 1000);
        let text =
            format!("in {memory}, the read index reached the write index within {microseconds} us");
        Ok(Finding::good("idle queue", text))
    }

    /// A program may have to submit more before it releases the barrier that its queue waits at.
    fn blocked(&mut self) -> Result<Finding> {
        const AHEAD: u64 = SLOTS - 2;
        let (gate, first) = (self.gpu.signal(1)?, self.queue.write_index());
        let mut packets = vec![Barrier::bare(); AHEAD as usize];
        packets.extend([Barrier::waiting_for(gate), Barrier::bare()]);
        self.publish(&packets)?;
        wait_until(|| self.queue.read_index() >= first + SLOTS / 2);
        sleep(SETTLING);
        let freed = AHEAD.min(self.queue.read_index() - first);
        gate.set(0);
        self.queue.finish()?;
        let memory = self.memory;
        let text = format!("in {memory}, {freed} of the {AHEAD} slots before a barrier were freed");
        Ok(Finding::good("blocked queue", text))
    }

    /// The GPU is still busy with earlier batches, so it may look at a slot after any step.
    fn write_order(&mut self) -> Result<Finding> {
        let (signals, mut chance) = (self.gpu.signals(LAPS * SLOTS)?, Chance::new(1));
        for batch in chance.batches(&signals, 16) {
            self.queue
                .publish(Route::Api, &markers(batch), || chance.stall())?;
        }
        self.queue.finish()?;
        let how = format!("in {}, as bodies, index, headers, doorbell", self.memory);
        Ok(each_ran_once_in_order("write order", &signals, how))
    }

    /// Fills the ring behind a gate, then puts a new packet into each slot as soon as it is free,
    /// the waiting gate's too. A late read takes the wrong signal; a late write loses the header.
    fn slot_reuse(&mut self) -> Result<Finding> {
        let signals = self.gpu.signals(LAPS * SLOTS)?;
        for two_laps in signals.chunks(2 * SLOTS as usize) {
            let (gate, mut packets) = (self.gpu.signal(1)?, markers(two_laps));
            packets[0] = Barrier::waiting_for(gate).completing(two_laps[0]);
            let (filling, overwriting) = packets.split_at(SLOTS as usize);
            self.publish(filling)?;
            sleep(SETTLING);
            for &packet in overwriting {
                if self.queue.write_index() >= self.queue.read_index() + SLOTS {
                    gate.set(0);
                }
                self.publish(&[packet])?;
            }
            gate.set(0);
        }
        self.queue.finish()?;
        let how = format!("in {}, overwritten behind the read index", self.memory);
        Ok(each_ran_once_in_order("slot reuse", &signals, how))
    }
}

/// The shim keeps one copy of the cooperative queue's record for all who ask for that queue.
pub(super) fn cooperative_queue_is_shared(gpu: &Gpu) -> Result<Finding> {
    const TOPIC: &str = "cooperative";
    if !gpu.has_cooperative_queue {
        return Ok(Finding::note(TOPIC, format!("{gpu} has no such queue")));
    }
    let (first, second) = (gpu.cooperative_queue()?, gpu.cooperative_queue()?);
    let holds = first.is_same_as(&second);
    let given = if holds { "the same" } else { "another" };
    let text = format!("a second request gave {given} queue");
    Ok(Finding::assumption(holds, TOPIC, text))
}
