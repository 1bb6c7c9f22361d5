//! A batch of signals, each with the work that it stands for.

use crate::Signal;
use crate::sync::OnDrop;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use crate::watch::Progress;

/// Signals in a batch.
pub const BATCH: usize = if cfg!(loom) { 2 } else { 64 };

/// What a slot stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// A packet that carries the slot's signal.
    Timed { record: u64 },
    /// The same, for a tag whose time the program may ask for.
    Tag { record: u64, tag: u64 },
    /// A packet that carries a signal of the program's; see [`crate::watch`].
    Watched { signal: u64, turn: u64 },
}

// A slot's detail: the kind of work, the packet's barrier bit (where its header has it, which saves
// a shift), and above them the tag or the turn.
const TAG: u64 = 1;
const WATCHED: u64 = 2;
const ORDERED: u64 = 1 << 8;
const DETAIL_SHIFT: u32 = 9;

/// Receives what a harvest finds.
pub trait Harvester {
    /// A packet has ended. The stamps are those that the GPU wrote, or an end of 0.
    fn ended(&mut self, record: u64, start: u64, end: u64);
    /// Follows [`Harvester::ended`] for a tag.
    fn tag_ended(&mut self, tag: u64, end: u64);
    /// Looks after a packet that carries the program's signal.
    fn poll(&mut self, signal: u64, turn: u64) -> Progress;
}

struct Slot<S: Signal> {
    signal: &'static S,
    subject: AtomicU64,
    detail: AtomicU64,
}

pub(super) struct Batch<S: Signal> {
    slots: [Slot<S>; BATCH],
    /// Slots in use. The submitter's release pairs with a harvester's acquire.
    pub(super) published: AtomicUsize,
    /// One bit for each slot that has been harvested. Its release, like that of the epoch, pairs
    /// with the acquire in [`Ticket::has_ended`].
    done: AtomicU64,
    /// Rises with every batch that the submitter begins, so it orders batches and dates tickets.
    pub(super) epoch: AtomicU64,
    locked: AtomicBool,
}

/// What a harvest left in a batch.
#[derive(Clone, Copy)]
pub(super) struct Remainder {
    pub(super) pending: u64,
    /// The position of the last slot that it found ended.
    pub(super) last_ended: Option<usize>,
    /// Someone else is in the middle of recording an outcome.
    pub(super) busy: bool,
}

impl Remainder {
    /// The pending slots before the last that ended.
    pub(super) fn overtaken(self) -> u64 {
        self.pending & low_bits(self.last_ended.unwrap_or(0))
    }
}

#[inline(always)]
fn rearm(signal: &impl Signal) {
    signal.clear_stamps();
    signal.set_value(1);
}

fn low_bits(count: usize) -> u64 {
    u64::MAX.checked_shr(64 - count as u32).unwrap_or(0)
}

fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize % BATCH)?;
        mask &= mask - 1;
        Some(bit)
    })
}

impl<S: Signal> Batch<S> {
    pub(super) fn new(signals: [&'static S; BATCH]) -> &'static Self {
        let slot = |signal| Slot {
            signal,
            subject: AtomicU64::new(0),
            detail: AtomicU64::new(0),
        };
        Box::leak(Box::new(Self {
            slots: signals.map(slot),
            published: AtomicUsize::new(0),
            done: AtomicU64::new(0),
            epoch: AtomicU64::new(0),
            locked: AtomicBool::new(false),
        }))
    }

    pub(super) fn pending(&self) -> u64 {
        low_bits(self.published.load(Acquire)) & !self.done.load(Acquire)
    }

    pub(super) fn try_locked<T>(&self, action: impl FnOnce() -> T) -> Option<T> {
        self.locked
            .compare_exchange(false, true, Acquire, Relaxed)
            .ok()?;
        let _unlock = OnDrop(|| self.locked.store(false, Release));
        Some(action())
    }

    /// Harvests the slots that have ended. The caller holds the lock.
    pub(super) fn harvest(&self, harvester: &mut impl Harvester) -> Remainder {
        let (published, done) = (self.published.load(Acquire), self.done.load(Relaxed));
        // Mostly a whole batch of plain kernels has ended, and this loop is all there is to do.
        let untouched = if done == 0 {
            &self.slots[..published]
        } else {
            &[]
        };
        let mut ended = 0;
        for slot in untouched {
            if !slot.is_plain() || slot.harvest_own(harvester).is_none() {
                break;
            }
            ended += 1;
        }
        self.harvest_among(low_bits(published) & !done, ended, harvester)
    }

    /// Harvests only these slots, as far as they are still pending. The caller holds the lock.
    pub(super) fn harvest_again(&self, slots: u64, harvester: &mut impl Harvester) -> Remainder {
        self.harvest_among(slots & self.pending(), 0, harvester)
    }

    /// The caller has just harvested the batch's first `ended` slots, which are among `slots`.
    #[inline(always)]
    fn harvest_among(&self, slots: u64, ended: usize, harvester: &mut impl Harvester) -> Remainder {
        let mut left = Remainder {
            pending: 0,
            last_ended: ended.checked_sub(1),
            busy: false,
        };
        for position in set_bits(slots & !low_bits(ended)) {
            match self.slots[position].harvest(harvester) {
                Progress::Done => left.last_ended = Some(position),
                progress => {
                    left.pending |= 1 << position;
                    left.busy |= progress == Progress::Busy;
                }
            }
        }
        let done = self.done.load(Relaxed) | slots & !left.pending;
        self.done.store(done, Release);
        left
    }

    /// Whether no later batch can have started: nothing here has ended, and a packet after the
    /// first has the barrier bit.
    pub(super) fn blocks_later_ones(&self, left: Remainder) -> bool {
        let is_ordered = |position: usize| self.slots[position].detail.load(Relaxed) & ORDERED != 0;
        self.done.load(Relaxed) == 0 && set_bits(left.pending & !1).any(is_ordered)
    }

    pub(super) fn signals(&self) -> impl Iterator<Item = &'static S> {
        self.slots.iter().map(|slot| slot.signal)
    }

    pub(super) fn ticket(&'static self, epoch: u64, position: usize) -> Ticket<S> {
        Ticket {
            batch: self,
            epoch,
            position,
        }
    }

    /// The tickets of the slots that have not been harvested.
    pub(super) fn in_flight(&'static self, epoch: u64) -> impl Iterator<Item = Ticket<S>> {
        set_bits(self.pending()).map(move |position| self.ticket(epoch, position))
    }

    /// Gives up on the slots that have not been harvested. The caller holds the lock.
    pub(super) fn abandon(&self, abandoned: &mut impl FnMut(Work)) {
        for slot in set_bits(self.pending()).map(|position| &self.slots[position]) {
            abandoned(slot.work());
            rearm(slot.signal);
        }
        self.done
            .store(low_bits(self.published.load(Acquire)), Release);
    }

    /// Empties the batch for a new epoch if all of it has ended.
    pub(super) fn try_recycle(&self, epoch: u64, harvester: &mut impl Harvester) -> bool {
        let recycle = || {
            let finished = self.harvest(harvester).pending == 0;
            if finished {
                self.epoch.store(epoch, Release);
                self.published.store(0, Release);
                self.done.store(0, Release);
            }
            finished
        };
        self.try_locked(recycle) == Some(true)
    }
}

impl<S: Signal> Slot<S> {
    fn harvest(&self, harvester: &mut impl Harvester) -> Progress {
        match self.work() {
            Work::Watched { signal, turn } => harvester.poll(signal, turn),
            work => self
                .harvest_own(harvester)
                .map_or(Progress::Pending, |end| {
                    if let Work::Tag { tag, .. } = work {
                        harvester.tag_ended(tag, end);
                    }
                    Progress::Done
                }),
        }
    }

    /// Harvests a packet that carries the slot's signal, and returns its end if it has one.
    #[inline(always)]
    fn harvest_own(&self, harvester: &mut impl Harvester) -> Option<u64> {
        let signal = self.signal;
        (signal.value() <= 0).then(|| {
            let (start, end) = signal.stamps();
            rearm(signal);
            harvester.ended(self.subject.load(Relaxed), start, end);
            end
        })
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.detail.load(Relaxed) & (TAG | WATCHED) == 0
    }

    fn work(&self) -> Work {
        let (subject, detail) = (self.subject.load(Relaxed), self.detail.load(Relaxed));
        match detail & (TAG | WATCHED) {
            0 => Work::Timed { record: subject },
            TAG => Work::Tag {
                record: subject,
                tag: detail >> DETAIL_SHIFT,
            },
            _ => Work::Watched {
                signal: subject,
                turn: detail >> DETAIL_SHIFT,
            },
        }
    }
}

/// Lets anyone ask whether one tracked packet has ended, however much later.
pub struct Ticket<S: Signal> {
    batch: &'static Batch<S>,
    epoch: u64,
    position: usize,
}

impl<S: Signal> Clone for Ticket<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Signal> Copy for Ticket<S> {}

impl<S: Signal> Ticket<S> {
    /// The signal that the packet must carry, unless it is [`Work::Watched`].
    #[inline]
    pub fn signal(&self) -> &'static S {
        self.batch.slots[self.position % BATCH].signal
    }

    /// Never true too early. It can be false for a moment while the slot is being harvested.
    pub fn has_ended(&self) -> bool {
        self.signal().value() <= 0
            || self.batch.done.load(Acquire) >> self.position & 1 != 0
            || self.batch.epoch.load(Acquire) != self.epoch
    }

    /// Differs for every packet of a queue.
    pub fn serial(&self) -> u64 {
        self.epoch * BATCH as u64 + self.position as u64
    }
}

/// The free slots of a batch.
pub struct Room<S: Signal> {
    pub(super) batch: &'static Batch<S>,
    pub(super) first: usize,
}

impl<S: Signal> Room<S> {
    #[inline(always)]
    pub fn get(&self, nth: usize) -> Option<FreeSlot<S>> {
        self.batch.slots.get(self.first + nth).map(FreeSlot)
    }
}

/// A slot that the submitter may fill.
pub struct FreeSlot<S: Signal>(&'static Slot<S>);

impl<S: Signal> FreeSlot<S> {
    /// Returns the signal that the packet must carry, unless it is [`Work::Watched`].
    #[inline(always)]
    pub fn fill(self, work: Work, ordered: bool) -> &'static S {
        let (subject, detail) = match work {
            Work::Timed { record } => (record, 0),
            Work::Tag { record, tag } => (record, tag << DETAIL_SHIFT | TAG),
            Work::Watched { signal, turn } => (signal, turn << DETAIL_SHIFT | WATCHED),
        };
        self.0.subject.store(subject, Relaxed);
        let ordered = if ordered { ORDERED } else { 0 };
        self.0.detail.store(detail | ordered, Relaxed);
        self.0.signal
    }
}
