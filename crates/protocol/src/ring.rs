//! Forwarding packets from the ring that the program fills to the one that the GPU reads.
//!
//! The program has a ring of ours, with its own indices and doorbell. The GPU has an ordinary
//! queue of the same size, whose only producer is the [`Forwarder`]. Packets are counted by
//! *index* in the program's ring, and by *position* in the GPU's. The two differ by the packets
//! that have been injected.

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use hsa_abi::{Packet, SignalHandle};
use std::collections::VecDeque;

/// The most packets behind one doorbell, so that the GPU starts on a long batch early.
const BATCH: usize = if cfg!(loom) { 2 } else { 128 };

/// The program's ring and the GPU's.
pub trait Rings {
    /// The slots of each, a power of two.
    fn size(&self) -> u64;

    /// Acquires the program's write index.
    fn write_index(&self) -> u64;
    /// The program's packet, if its header is valid. It acquires the header.
    fn packet(&self, index: u64) -> Option<Packet>;
    /// Makes the header of a slot invalid, and leaves the rest: HIP reads a packet's signal back.
    fn invalidate(&self, index: u64);
    /// Raises the program's read index to `index`, with a release, and returns what it is then.
    fn raise_read_index(&self, index: u64) -> u64;

    /// Acquires the GPU's read index.
    fn gpu_read_index(&self) -> u64;
    /// Writes all of a packet but its [`Packet::header`].
    fn write_body(&self, position: u64, packet: &Packet);
    /// Releases the bodies, and stores the GPU's write index.
    fn set_gpu_write_index(&self, position: u64);
    /// Hands a packet to the GPU, in one store with a release.
    fn write_header(&self, position: u64, header: u32);
    /// Releases the headers, and rings the GPU's doorbell.
    fn ring_gpu(&self, last_position: u64);
}

/// Decides what the GPU gets for each of the program's packets.
pub trait Rewrite {
    /// What can be asked for between two packets.
    type Insertion;

    /// The completion signal with which a packet without one goes on, if that is all there is to do.
    fn fast(&mut self, packet: &Packet, index: u64) -> Option<SignalHandle>;
    /// Stages the packet with all that goes around it. If it is left out, it goes on unchanged.
    fn general(&mut self, packet: &Packet, index: u64, out: &mut Staged);
    /// Stages what was asked for before the packet `index`.
    fn insert(&mut self, insertion: Self::Insertion, index: u64, out: &mut Staged);
}

/// Whose packet it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Program,
    Injected,
}

/// The result of one rewrite, until there is room for it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Staged(pub VecDeque<(Packet, Source)>);

impl Staged {
    pub fn push(&mut self, packet: Packet, source: Source) {
        self.0.push_back((packet, source));
    }

    pub fn has(&self, wanted: Source) -> bool {
        self.0.iter().any(|&(_, source)| source == wanted)
    }
}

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

/// What a [`Forwarder`] tells those who do not hold its lock.
pub struct Status {
    /// How many packets have been injected, if the GPU has read them all and nothing waits for room.
    lead: AtomicU64,
    has_backlog: AtomicBool,
}

const UNSETTLED: u64 = u64::MAX;

impl Default for Status {
    fn default() -> Self {
        Self {
            lead: AtomicU64::new(0),
            has_backlog: AtomicBool::new(false),
        }
    }
}

impl Status {
    /// Brings the program's read index up to date and returns it, unless that takes a call of
    /// [`Forwarder::forward`].
    #[inline(always)]
    pub fn read_index(&self, rings: &impl Rings) -> Option<u64> {
        // In this order the lead counts at least the injected packets before the position.
        let position = rings.gpu_read_index();
        let index = position.checked_sub(self.lead.load(Acquire))?;
        Some(rings.raise_read_index(index))
    }

    /// Whether something was left behind that a call of [`Forwarder::forward`] may move.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog.load(Relaxed)
    }
}

/// The only producer of the GPU's ring. Its callers share it behind a lock.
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
        status.lead.store(0, Release);
        status.has_backlog.store(false, Relaxed);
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

    /// The index of the first packet that has not been taken.
    pub fn next_index(&self) -> u64 {
        self.next
    }

    /// Answers a doorbell that is for exactly one packet, if `fast` accepts that. Otherwise it
    /// changes nothing and returns false.
    #[inline(always)]
    pub fn ring_for_one(
        &mut self,
        rings: &impl Rings,
        fast: impl FnOnce(&Packet, u64) -> Option<SignalHandle>,
    ) -> bool {
        let (index, position) = (self.next, self.written);
        if rings.write_index() != index + 1 || position >= self.fast_until {
            return false;
        }
        let Some(header) = pass(rings, index, position, fast) else {
            return false;
        };
        (self.next, self.written) = (index + 1, position + 1);
        publish(rings, position, &[header]);
        true
    }

    /// Notes a doorbell, for [`Forwarder::forward`]. Its value says nothing: HIP has rung with
    /// a batch's first index. At most one lap can have been written.
    pub fn note_doorbell(&mut self, rings: &impl Rings) {
        self.rung = rings.write_index().min(self.next + rings.size());
    }

    /// Asks for an insertion after all slots that are reserved now, unless a ring's worth waits.
    pub fn ask(&mut self, rings: &impl Rings, insertion: Insertion) -> Result<(), Insertion> {
        if self.insertions.len() as u64 >= rings.size() {
            return Err(insertion);
        }
        self.insertions.push_back((rings.write_index(), insertion));
        self.fast_until = 0;
        Ok(())
    }

    /// The insertions that will never be made, once the queue has stopped.
    pub fn take_insertions(&mut self) -> impl Iterator<Item = Insertion> {
        self.insertions.drain(..).map(|(_, insertion)| insertion)
    }

    /// Forwards all that it can, and brings the program's read index up to date. It never waits.
    pub fn forward(
        &mut self,
        rings: &impl Rings,
        status: &Status,
        rewrite: &mut impl Rewrite<Insertion = Insertion>,
    ) -> Stop {
        let stop = loop {
            let first = self.written;
            let stop = self.fill(rings, status, rewrite);
            if self.unpublished != 0 {
                publish(rings, first, &self.headers[..self.unpublished]);
                self.unpublished = 0;
            }
            if let Some(stop) = stop {
                break stop;
            }
        };
        if self.spare_slots != 0 {
            self.follow_gpu(rings);
            let is_settled = self.unread_injected.is_empty() && stop != Stop::NoRoom;
            let lead = if is_settled {
                self.read_injected
            } else {
                UNSETTLED
            };
            status.lead.store(lead, Release);
        }
        status.has_backlog.store(stop != Stop::CaughtUp, Relaxed);
        let is_clear = self.staged.0.is_empty() && self.insertions.is_empty();
        self.fast_until = if is_clear { self.room_until } else { 0 };
        stop
    }

    /// Writes bodies until the batch is full, or until it has to stop.
    fn fill(
        &mut self,
        rings: &impl Rings,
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
                    status.lead.store(UNSETTLED, Release);
                    self.unread_injected.push_back(self.written);
                }
                rings.write_body(self.written, &packet);
                self.headers[self.unpublished] = packet.header();
                self.unpublished += 1;
                self.written += 1;
            } else if let Some((_, insertion)) =
                self.insertions.pop_front_if(|(at, _)| *at <= self.next)
            {
                rewrite.insert(insertion, self.next, &mut self.staged);
                self.keep_a_slot_if_injecting();
            } else if !self.pass_run(rings, rewrite, insertion_at) {
                let Some(packet) = rings.packet(self.next) else {
                    return Some(Stop::Unwritten);
                };
                rewrite.general(&packet, self.next, &mut self.staged);
                if !self.staged.has(Source::Program) {
                    self.staged.push(packet, Source::Program);
                }
                rings.invalidate(self.next);
                self.next += 1;
                self.keep_a_slot_if_injecting();
            }
        }
        None
    }

    /// Passes the packets before `until` for as long as the fast path takes them. Returns false
    /// if it stopped at one that it does not take, or that is not written.
    #[inline(never)]
    fn pass_run(&mut self, rings: &impl Rings, rewrite: &mut impl Rewrite, until: u64) -> bool {
        let (first, lead) = (self.next, self.written - self.next);
        let most = (self.rung.min(until) - first)
            .min(self.room_until - self.written)
            .min((BATCH - self.unpublished) as u64);
        let mut index = first;
        for place in &mut self.headers[self.unpublished..][..most as usize] {
            let fast = |packet: &Packet, index| rewrite.fast(packet, index);
            let Some(header) = pass(rings, index, index + lead, fast) else {
                break;
            };
            *place = header;
            index += 1;
        }
        self.unpublished += (index - first) as usize;
        (self.next, self.written) = (index, index + lead);
        index - first == most
    }

    fn keep_a_slot_if_injecting(&mut self) {
        if self.spare_slots == 0 && self.staged.has(Source::Injected) {
            self.spare_slots = 1;
            self.room_until -= 1;
        }
    }

    /// Takes in how far the GPU has read, and shows the program how many of its packets that is.
    fn follow_gpu(&mut self, rings: &impl Rings) {
        let position = rings.gpu_read_index();
        let read = self.unread_injected.partition_point(|&at| at < position);
        self.unread_injected.drain(..read);
        self.read_injected += read as u64;
        self.room_until = position.saturating_add(rings.size() - self.spare_slots);
        rings.raise_read_index(position.saturating_sub(self.read_injected));
    }
}

/// Moves the body of a packet that the fast path takes, and returns its header.
#[inline(always)]
fn pass(
    rings: &impl Rings,
    index: u64,
    position: u64,
    fast: impl FnOnce(&Packet, u64) -> Option<SignalHandle>,
) -> Option<u32> {
    let packet = rings.packet(index)?;
    let signal = fast(&packet, index)?;
    rings.invalidate(index);
    rings.write_body(position, &packet.with_signal(signal));
    Some(packet.header())
}

/// Hands written bodies to the GPU, in the only order that suits all who read its ring. Some
/// command processors take any valid header, so the bodies came first. The debugger aborts at
/// a dispatch beyond the write index. Others fetch no further than the doorbell's value, and run
/// ahead if it is too high.
#[inline(always)]
fn publish(rings: &impl Rings, first: u64, headers: &[u32]) {
    let end = first + headers.len() as u64;
    rings.set_gpu_write_index(end);
    for (position, &header) in (first..end).zip(headers) {
        rings.write_header(position, header);
    }
    rings.ring_gpu(end - 1);
}
