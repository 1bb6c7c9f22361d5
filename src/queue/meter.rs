//! Keeps a runtime's intercept queue away from a full hardware ring and from wrapping batches.
//!
//! The program is shown a read index that follows real progress, so it rarely submits more than
//! fits. Where it does, or our own packets use up the room, the doorbell lets through only what
//! fits. The rest waits in the program's ring until it next rings or reads the index, or the
//! collector comes by. The ring's size stays what the program asked for.

use super::Lane;
use crate::failure::{has_failed_again, lock};
use crate::sys::{QueueRef, clock};
use hsa_abi::AmdSignal;
use hsatap_protocol::ring::{HardwareRing, Spacing, allowance};
use hsatap_protocol::tracker::Ticket;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Every this many polls look past a long-running kernel too.
const THOROUGH_EVERY: u32 = 256;
/// A producer that has written nothing for this long is not in the middle of a batch.
const STALL_NS: u64 = 1_000_000;

pub struct Meter {
    size: u64,
    /// With the number of polls so far.
    ring: Mutex<(HardwareRing<Ticket<AmdSignal>>, u32)>,
    /// Packets sent to the hardware ring, and how many of them are known to have left it.
    written: AtomicU64,
    consumed: AtomicU64,
    read_index: AtomicU64,
    /// Rings that have been asked for. The thread that raises this from 0 serves them all.
    rings: AtomicU32,
    holds_packets: AtomicBool,
    /// The index of a last written packet that stays behind, and since when.
    kept_back: Mutex<Option<(u64, u64)>>,
}

impl Meter {
    pub fn new(size: u64) -> Self {
        Self {
            size,
            ring: Mutex::new((HardwareRing::new(size), 0)),
            written: AtomicU64::new(0),
            consumed: AtomicU64::new(0),
            read_index: AtomicU64::new(0),
            rings: AtomicU32::new(0),
            holds_packets: AtomicBool::new(false),
            kept_back: Mutex::new(None),
        }
    }

    /// Starts again for a new queue.
    pub fn reset(&self) {
        lock(&self.ring).0 = HardwareRing::new(self.size);
        [&self.written, &self.consumed, &self.read_index]
            .iter()
            .for_each(|index| index.store(0, Relaxed));
        self.holds_packets.store(false, Relaxed);
        *lock(&self.kept_back) = None;
    }

    /// Whether packets are waiting for room.
    #[inline]
    pub fn holds_packets(&self) -> bool {
        self.holds_packets.load(Relaxed)
    }

    /// The read index to show to the program.
    #[inline]
    pub fn read_index(&self, queue: QueueRef<'_>) -> u64 {
        let (known, reserved) = (self.read_index.load(Acquire), queue.write_index());
        // A producer asks after reserving, and only to see whether there is room.
        let has_room = queue.forwarded() < reserved && reserved.wrapping_sub(known) < self.size / 2;
        if has_room && !self.holds_packets() {
            known
        } else {
            self.fresh_read_index(queue)
        }
    }

    #[inline(never)]
    fn fresh_read_index(&self, queue: QueueRef<'_>) -> u64 {
        if self.holds_packets() {
            self.ring_doorbell(queue);
        }
        self.poll(queue.forwarded(), false)
    }

    /// Lets through what has been waiting, as far as there is room now. Says whether any went.
    pub fn resume(&self, queue: QueueRef<'_>) -> bool {
        let forwarded = queue.forwarded();
        self.poll(forwarded, true);
        self.ring_doorbell(queue);
        queue.forwarded() != forwarded
    }

    #[inline]
    pub fn ring_doorbell(&self, queue: QueueRef<'_>) {
        // Hiding a packet is safe only while no other thread rings.
        if self.rings.fetch_add(1, AcqRel) != 0 {
            return self.wait_while_crowded(queue);
        }
        let mut serving = 1;
        while serving != 0 {
            let all_went = self.forward_all(queue).is_ok() || self.forward_what_fits(queue);
            self.holds_packets.store(!all_went, Relaxed);
            serving = self.rings.fetch_sub(serving, AcqRel) - serving;
        }
    }

    /// While another thread rings, the runtime takes whatever is written meanwhile. So a producer
    /// may go on only as long as all that would fit. The ringing thread never waits for the GPU.
    #[cold]
    fn wait_while_crowded(&self, queue: QueueRef<'_>) {
        while self.rings.load(Acquire) != 0 {
            let forwarded = queue.forwarded();
            if queue.write_index().wrapping_sub(forwarded) <= self.allowance(forwarded) {
                return;
            }
            std::thread::yield_now();
        }
    }

    /// Rings if all reserved slots fit. Otherwise returns the indices that would.
    #[inline(always)]
    fn forward_all(&self, queue: QueueRef<'_>) -> Result<(), Range<u64>> {
        let (forwarded, reserved) = (queue.forwarded(), queue.write_index());
        let allowed = self.allowance(forwarded);
        // After a second failure no checkpoints come, so the count would hold the queue for ever.
        if reserved.wrapping_sub(forwarded) > allowed && !has_failed_again() {
            return Err(forwarded..forwarded + allowed);
        }
        queue.ring(reserved.wrapping_sub(1));
        Ok(())
    }

    /// Returns false if packets that may be ready had to stay behind.
    #[cold]
    fn forward_what_fits(&self, queue: QueueRef<'_>) -> bool {
        loop {
            self.poll(queue.forwarded(), false);
            let Err(fitting) = self.forward_all(queue) else {
                return true;
            };
            if fitting.is_empty() {
                return false;
            }
            let Some(end) = self.stopping_place(queue, fitting.start, fitting.end) else {
                // If no packet is ready, its producer will ring.
                return !queue.is_ready(fitting.start);
            };
            queue.with_packet_hidden(end, || queue.ring(end - 1));
            if queue.forwarded() < end {
                // A slot is not written yet. Its producer will ring.
                return true;
            }
        }
    }

    /// Where to stop the runtime, at `limit` or before. Only a written packet can be hidden, and
    /// without that the runtime would follow a producer that is still writing to the end of its
    /// batch. So the last written packet stays behind, until that producer has rung or stalled.
    fn stopping_place(&self, queue: QueueRef<'_>, forwarded: u64, limit: u64) -> Option<u64> {
        if queue.is_ready(limit) {
            return Some(limit);
        }
        let ready = (forwarded..limit).take_while(|&index| queue.is_ready(index));
        match ready.last()? {
            last if last > forwarded => Some(last),
            _ => {
                let (now_ns, mut kept) = (clock::boot_ns(), lock(&self.kept_back));
                let kept = kept
                    .filter(|(index, _)| *index == forwarded)
                    .unwrap_or_else(|| *kept.insert((forwarded, now_ns)));
                (now_ns - kept.1 > STALL_NS).then_some(limit)
            }
        }
    }

    fn allowance(&self, forwarded: u64) -> u64 {
        let consumed = self.consumed.load(Acquire);
        allowance(
            self.size,
            self.written.load(Acquire).saturating_sub(consumed),
            forwarded,
        )
    }

    /// Notes the checkpoints that have ended, unless another thread is at it.
    fn poll(&self, forwarded: u64, thorough: bool) -> u64 {
        let Ok(mut state) = self.ring.try_lock() else {
            return self.read_index.load(Acquire);
        };
        let (ring, polls) = &mut *state;
        *polls = polls.wrapping_add(1);
        let consumed = ring.poll(thorough || *polls % THOROUGH_EVERY == 0, Ticket::has_ended);
        self.consumed.store(consumed, Release);
        let read_index = ring
            .read_index(forwarded)
            .max(self.read_index.load(Relaxed));
        self.read_index.store(read_index, Release);
        read_index
    }
}

/// The submitter's side: counts the packets for the hardware ring, and notes checkpoints.
pub struct Checkpoints {
    spacing: Spacing,
    written: u64,
    /// What `written` was after the last signal of ours, and after the last checkpoint.
    at_signal: u64,
    at_checkpoint: u64,
}

impl Checkpoints {
    pub fn new(size: u64) -> Self {
        Self {
            spacing: Spacing::for_ring(size),
            written: 0,
            at_signal: 0,
            at_checkpoint: 0,
        }
    }

    /// Counts a packet that goes with the program's packet `index`, and carries `ticket`'s signal.
    #[inline]
    pub fn pass(&mut self, lane: &Lane, index: u64, ticket: Option<Ticket<AmdSignal>>) {
        let checkpoint = ticket.filter(|_| self.is_checkpoint_next());
        self.count(lane, ticket.is_some());
        if let Some((meter, ticket)) = lane.meter.as_ref().zip(checkpoint) {
            self.add(meter, index, ticket);
        }
    }

    /// Counts a packet without making it a checkpoint.
    #[inline(always)]
    pub fn count(&mut self, lane: &Lane, has_our_signal: bool) {
        self.written += 1;
        if has_our_signal {
            self.at_signal = self.written;
        }
        if let Some(meter) = &lane.meter {
            meter.written.store(self.written, Release);
        }
    }

    /// Whether the next packet becomes a checkpoint if it has a signal of ours.
    #[inline(always)]
    pub fn is_checkpoint_next(&self) -> bool {
        self.written + 1 - self.at_checkpoint >= self.spacing.least
    }

    #[inline(never)]
    fn add(&mut self, meter: &Meter, index: u64, ticket: Ticket<AmdSignal>) {
        self.at_checkpoint = self.written;
        lock(&meter.ring)
            .0
            .add_checkpoint(index, self.written - 1, ticket);
    }

    /// Whether too many packets have gone without a signal of ours.
    pub fn is_due(&self) -> bool {
        self.written - self.at_signal >= self.spacing.most
    }

    /// Whether one more would be too many.
    pub fn is_due_next(&self) -> bool {
        self.written + 1 - self.at_signal >= self.spacing.most
    }
}
