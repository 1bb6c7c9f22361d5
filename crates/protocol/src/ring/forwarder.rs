//! The one producer of the GPU's ring.

use super::rewrite::{Rewrite, Source, Staged};
use super::rings::{GpuSlot, Rings, Slot};
use super::runs::{Many, One};
use super::status::Status;
use std::collections::VecDeque;

/// The most packets behind one doorbell, so that the GPU starts on a long batch early.
const BATCH: usize = if cfg!(loom) { 2 } else { 128 };

/// Why forwarding stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// All that the program has rung for has gone on.
    CaughtUp,
    /// A reserved slot has no packet yet. Its producer usually rings again, but need not.
    Unwritten,
    /// Injected packets have used up the GPU's ring. Nobody may ring again.
    NoRoom,
}

/// Its callers share it behind a lock.
pub struct Forwarder<Insertion> {
    /// The index of the next packet to take.
    next: u64,
    /// The program's write index at its last doorbell. Only a doorbell hands packets over: a
    /// program may write a whole packet, header first, and ring afterwards.
    rung: u64,
    /// The position of the next packet for the GPU.
    written: u64,
    /// Positions before this one are known to be free.
    room_until: u64,
    /// The same, but 0 while something must go before the program's next packet.
    fast_until: u64,
    staged: Staged,
    /// Each with the index of the packet that it goes before.
    insertions: VecDeque<(u64, Insertion)>,
    /// The positions of the injected packets that the GPU has not read, and how many it has.
    unread_injected: VecDeque<u64>,
    read_injected: u64,
    /// Slots that stay free. Only the program itself may fill a ring to the brim.
    spare_slots: u64,
    /// The headers for the bodies that have been written since the GPU's last doorbell.
    headers: [u32; BATCH],
    unpublished: usize,
}

impl<Insertion> Forwarder<Insertion> {
    /// For two empty rings whose indices are all `start`.
    pub fn new(start: u64, status: &Status) -> Self {
        status.set_lead(Some(0));
        status.set_backlog(false);
        Self {
            next: start,
            rung: start,
            written: start,
            room_until: start,
            fast_until: 0,
            staged: Staged::default(),
            insertions: VecDeque::new(),
            unread_injected: VecDeque::new(),
            read_injected: 0,
            spare_slots: 0,
            headers: [0; BATCH],
            unpublished: 0,
        }
    }

    /// The insertions that will never be made, once the queue has stopped.
    pub fn take_insertions(&mut self) -> impl Iterator<Item = Insertion> {
        self.insertions.drain(..).map(|(_, insertion)| insertion)
    }

    /// The index after the packets that the program has rung for.
    pub fn rung_until(&self) -> u64 {
        self.rung
    }

    /// The index of the first packet that has not been taken.
    pub fn next_index(&self) -> u64 {
        self.next
    }

    /// Answers a doorbell that is for exactly one packet, if the fast path takes that. Otherwise it
    /// changes nothing and returns false.
    #[inline(always)]
    pub fn ring_for_one<R: Rings>(&mut self, rings: R, rewrite: &mut impl Rewrite) -> bool {
        if rings.write_index() != self.next + 1 || self.written >= self.fast_until {
            return false;
        }
        let (to, mut header) = (rings.gpu_slot(self.written), 0);
        let run = One::<R> {
            from: rings.slot(self.next),
            to: &to,
            header: &mut header,
        };
        if rewrite.fast(self.next, run) == 0 {
            return false;
        }
        self.next += 1;
        self.written += 1;
        publish(rings, self.written, || to.write_header(header));
        true
    }

    /// Notes a doorbell, for [`Forwarder::forward`]. Its value says nothing: HIP has rung with
    /// a batch's first index. At most one lap can have been written.
    pub fn note_doorbell(&mut self, rings: impl Rings) {
        self.rung = rings.write_index().min(self.next + rings.size());
    }

    /// Asks for an insertion after all slots that are reserved now, unless a ring's worth waits.
    pub fn ask(&mut self, rings: impl Rings, insertion: Insertion) -> Result<(), Insertion> {
        if self.insertions.len() as u64 >= rings.size() {
            return Err(insertion);
        }
        self.insertions.push_back((rings.write_index(), insertion));
        self.fast_until = 0;
        Ok(())
    }

    /// Forwards all that it can, and brings the program's read index up to date. It never waits.
    pub fn forward(
        &mut self,
        rings: impl Rings,
        status: &Status,
        rewrite: &mut impl Rewrite<Insertion = Insertion>,
    ) -> Stop {
        let stop = loop {
            let first = self.written;
            let stop = self.fill(rings, status, rewrite);
            if self.unpublished != 0 {
                let headers = &self.headers[..std::mem::take(&mut self.unpublished)];
                publish(rings, self.written, || write_headers(rings, first, headers));
            }
            if let Some(stop) = stop {
                break stop;
            }
        };
        if self.spare_slots != 0 {
            self.follow_gpu(rings);
            let is_settled = self.unread_injected.is_empty() && stop != Stop::NoRoom;
            status.set_lead(is_settled.then_some(self.read_injected));
        }
        status.set_backlog(stop != Stop::CaughtUp);
        let is_clear = self.staged.0.is_empty() && self.insertions.is_empty();
        self.fast_until = if is_clear { self.room_until } else { 0 };
        stop
    }

    /// Writes bodies until the batch is full, or until it has to stop.
    fn fill(
        &mut self,
        rings: impl Rings,
        status: &Status,
        rewrite: &mut impl Rewrite<Insertion = Insertion>,
    ) -> Option<Stop> {
        while self.unpublished < BATCH {
            let insertion_at = self.insertions.front().map_or(u64::MAX, |&(at, _)| at);
            if self.staged.0.is_empty() && self.next < insertion_at && self.next >= self.rung {
                return Some(Stop::CaughtUp);
            }
            if self.written >= self.room_until {
                self.follow_gpu(rings);
                if self.written >= self.room_until {
                    return Some(Stop::NoRoom);
                }
            }
            if let Some((packet, source)) = self.staged.0.pop_front() {
                if source == Source::Injected {
                    status.set_lead(None);
                    self.unread_injected.push_back(self.written);
                }
                let slot = rings.gpu_slot(self.written);
                slot.write_body(&packet);
                slot.write_signal(packet.signal());
                self.headers[self.unpublished] = packet.header();
                self.unpublished += 1;
                self.written += 1;
            } else if let Some((_, insertion)) =
                self.insertions.pop_front_if(|(at, _)| *at <= self.next)
            {
                rewrite.insert(insertion, self.next, &mut self.staged);
                self.keep_a_slot_if_injecting();
            } else if !self.pass_run(rings, rewrite, insertion_at) {
                let slot = rings.slot(self.next);
                let Some(packet) = slot.packet() else {
                    return Some(Stop::Unwritten);
                };
                rewrite.general(&packet, self.next, &mut self.staged);
                if !self.staged.has(Source::Program) {
                    self.staged.push(packet, Source::Program);
                }
                slot.invalidate();
                self.next += 1;
                self.keep_a_slot_if_injecting();
            }
        }
        None
    }

    /// Offers the packets before `until` to the fast path, and says whether it took any.
    #[inline(never)]
    fn pass_run(&mut self, rings: impl Rings, rewrite: &mut impl Rewrite, until: u64) -> bool {
        let (index, position) = (self.next, self.written);
        let most = (self.rung.min(until) - index).min(self.room_until - position);
        let headers = &mut self.headers[self.unpublished..];
        let most = headers.len().min(most as usize);
        let run = Many {
            rings,
            index,
            position,
            headers: &mut headers[..most],
        };
        let passed = rewrite.fast(index, run);
        self.unpublished += passed;
        (self.next, self.written) = (index + passed as u64, position + passed as u64);
        passed != 0
    }

    fn keep_a_slot_if_injecting(&mut self) {
        if self.spare_slots == 0 && self.staged.has(Source::Injected) {
            self.spare_slots = 1;
            self.room_until -= 1;
        }
    }

    /// Takes in how far the GPU has read, and shows the program how many of its packets that is.
    fn follow_gpu(&mut self, rings: impl Rings) {
        let position = rings.gpu_read_index();
        let read = self.unread_injected.partition_point(|&at| at < position);
        self.unread_injected.drain(..read);
        self.read_injected += read as u64;
        self.room_until = position.saturating_add(rings.size() - self.spare_slots);
        rings.raise_read_index(position.saturating_sub(self.read_injected));
    }
}

/// Hands written bodies to the GPU, in the only order that suits all who read its ring. Some
/// command processors take any valid header, so the bodies came first. The debugger aborts at
/// a dispatch beyond the write index. Others fetch no further than the doorbell's value, and run
/// ahead if it is too high.
#[inline(always)]
fn publish(rings: impl Rings, end: u64, write_headers: impl FnOnce()) {
    rings.set_gpu_write_index(end);
    write_headers();
    rings.ring_gpu(end - 1);
}

fn write_headers(rings: impl Rings, first: u64, headers: &[u32]) {
    let before_wrap = (rings.size() - (first & (rings.size() - 1))) as usize;
    let (straight, wrapped) = headers.split_at(before_wrap.min(headers.len()));
    for (start, part) in [(first, straight), (0, wrapped)] {
        for (slot, &header) in rings.gpu_slots(start).zip(part) {
            slot.write_header(header);
        }
    }
}
