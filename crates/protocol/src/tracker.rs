//! The packets that one queue has in flight, and the pool of signals that times them.
//!
//! Signals come in [`Batch`]es. The submitter fills one batch at a time through its [`Tracker`].
//! Whoever holds a batch's try-lock may harvest it: the collector on its rounds, or the submitter
//! when it needs an empty batch. So neither ever waits for the other, and a signal is re-armed
//! only after its packet has completed it. A queue that has gone quiet leaves its surplus batches
//! to the other queues of its GPU, through [`Spares`].

use crate::Signal;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use crate::sync::{Mutex, OnDrop, lock};
use crate::watch::Progress;
use std::collections::VecDeque;

/// Signals in a batch.
pub const BATCH: usize = if cfg!(loom) { 2 } else { 64 };

/// Batches that a queue keeps for itself, however long it is quiet.
const KEPT_BATCHES: usize = 16;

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

pub struct Batch<S: Signal> {
    slots: [Slot<S>; BATCH],
    /// Slots in use. The submitter's release pairs with a harvester's acquire.
    published: AtomicUsize,
    /// One bit for each slot that has been harvested. Its release, like that of the epoch, pairs
    /// with the acquire in [`Ticket::has_ended`].
    done: AtomicU64,
    /// Rises with every batch that the submitter begins, so it orders batches and dates tickets.
    epoch: AtomicU64,
    locked: AtomicBool,
}

/// What a harvest left in a batch.
#[derive(Clone, Copy)]
struct Remainder {
    pending: u64,
    /// Someone else is in the middle of recording an outcome.
    busy: bool,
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
    fn new(signals: [&'static S; BATCH]) -> &'static Self {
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

    fn pending(&self) -> u64 {
        low_bits(self.published.load(Acquire)) & !self.done.load(Acquire)
    }

    fn try_locked<T>(&self, action: impl FnOnce() -> T) -> Option<T> {
        self.locked
            .compare_exchange(false, true, Acquire, Relaxed)
            .ok()?;
        let _unlock = OnDrop(|| self.locked.store(false, Release));
        Some(action())
    }

    /// Harvests the slots that have ended. The caller holds the lock.
    fn harvest(&self, harvester: &mut impl Harvester) -> Remainder {
        let (published, done) = (self.published.load(Acquire), self.done.load(Relaxed));
        let mut left = Remainder {
            pending: 0,
            busy: false,
        };
        // Mostly a whole batch of plain kernels has ended, and this loop is all there is to do.
        let untouched = if done == 0 {
            &self.slots[..published]
        } else {
            &[]
        };
        let ended = untouched
            .iter()
            .take_while(|slot| slot.is_plain() && slot.harvest_own(harvester).is_some())
            .count();
        for position in set_bits(low_bits(published) & !done & !low_bits(ended)) {
            let progress = self.slots[position].harvest(harvester);
            if progress != Progress::Done {
                left.pending |= 1 << position;
                left.busy |= progress == Progress::Busy;
            }
        }
        self.done
            .store(low_bits(published) & !left.pending, Release);
        left
    }

    /// Whether no later batch can have started: nothing here has ended, and a packet after the
    /// first has the barrier bit.
    fn blocks_later_ones(&self, left: Remainder) -> bool {
        let is_ordered = |position: usize| self.slots[position].detail.load(Relaxed) & ORDERED != 0;
        self.done.load(Relaxed) == 0 && set_bits(left.pending & !1).any(is_ordered)
    }

    /// Empties the batch for a new epoch if all of it has ended.
    fn try_recycle(&self, epoch: u64, harvester: &mut impl Harvester) -> bool {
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

/// All batches of a queue: the side that any thread may use.
pub struct Pool<S: Signal>(Mutex<Vec<&'static Batch<S>>>);

impl<S: Signal> Default for Pool<S> {
    fn default() -> Self {
        Self(Mutex::new(Vec::new()))
    }
}

impl<S: Signal> Pool<S> {
    /// Harvests all that has ended. Returns false if another thread was in the way, so that an
    /// outcome may still be missing.
    pub fn sweep(&self, harvester: &mut impl Harvester) -> bool {
        let mut complete = true;
        for (seen_epoch, batch) in self.in_use() {
            let visit = || {
                let left = batch.harvest(harvester);
                (
                    left.busy,
                    batch.blocks_later_ones(left),
                    batch.epoch.load(Relaxed),
                )
            };
            match batch.try_locked(visit) {
                // A batch that was recycled meanwhile is no longer older than the rest.
                Some((false, true, epoch)) if epoch == seen_epoch => break,
                Some((false, ..)) => {}
                _ => complete = false,
            }
        }
        complete
    }

    /// The packets that have not been harvested, oldest first.
    pub fn in_flight(&self) -> impl Iterator<Item = Ticket<S>> {
        self.in_use().into_iter().flat_map(|(epoch, batch)| {
            set_bits(batch.pending()).map(move |position| Ticket {
                batch,
                epoch,
                position,
            })
        })
    }

    /// Gives up on all that is in flight. The GPU must have let go of the queue.
    pub fn abandon(&self, mut abandoned: impl FnMut(Work)) {
        for (_, batch) in self.in_use() {
            let mut clear = || {
                for slot in set_bits(batch.pending()).map(|position| &batch.slots[position]) {
                    abandoned(slot.work());
                    rearm(slot.signal);
                }
                batch
                    .done
                    .store(low_bits(batch.published.load(Acquire)), Release);
            };
            while batch.try_locked(&mut clear).is_none() {
                crate::sync::yield_now();
            }
        }
    }

    /// Whether it has more than it would keep if it were quiet.
    pub fn has_surplus(&self) -> bool {
        lock(&self.0).len() > KEPT_BATCHES
    }

    /// The batches with something in flight and their epochs, oldest first.
    fn in_use(&self) -> Vec<(u64, &'static Batch<S>)> {
        let dated = |&batch: &&'static Batch<S>| (batch.epoch.load(Acquire), batch);
        let mut batches: Vec<_> = lock(&self.0).iter().map(dated).collect();
        batches.retain(|(_, batch)| batch.pending() != 0);
        batches.sort_unstable_by_key(|&(epoch, _)| epoch);
        batches
    }
}

/// Finished batches that any queue of one GPU may take. So the signals follow the work that is
/// in flight on the GPU, and not the sum of each queue's greatest depth.
pub struct Spares<S: Signal> {
    batches: Mutex<Vec<&'static Batch<S>>>,
    /// The address of the pool that last had to grow, or 0.
    wanted_by: AtomicUsize,
}

impl<S: Signal> Default for Spares<S> {
    fn default() -> Self {
        Self {
            batches: Mutex::new(Vec::new()),
            wanted_by: AtomicUsize::new(0),
        }
    }
}

impl<S: Signal> Spares<S> {
    /// Whether the last pool that had to grow is another than `pool`.
    pub fn are_wanted_beside(&self, pool: &Pool<S>) -> bool {
        ![0, std::ptr::from_ref(pool).addr()].contains(&self.wanted_by.load(Relaxed))
    }

    /// Hands over every signal, for the caller to destroy.
    pub fn dissolve(&self) -> impl Iterator<Item = &'static S> + use<S> {
        signals_of(std::mem::take(&mut lock(&self.batches)))
    }

    /// It never waits, since submitters call it.
    fn take(&self, pool: &Pool<S>) -> Option<&'static Batch<S>> {
        self.wanted_by
            .store(std::ptr::from_ref(pool).addr(), Relaxed);
        self.batches.try_lock().ok()?.pop()
    }
}

fn signals_of<S: Signal>(batches: Vec<&'static Batch<S>>) -> impl Iterator<Item = &'static S> {
    let slots = batches.into_iter().flat_map(|batch| &batch.slots);
    slots.map(|slot| slot.signal)
}

/// The submitter's side of a [`Pool`].
pub struct Tracker<S: Signal> {
    pool: &'static Pool<S>,
    spares: &'static Spares<S>,
    current: Option<&'static Batch<S>>,
    /// Slots used of the current batch; all of them while there is none.
    used: usize,
    epoch: u64,
    /// The other batches, oldest first.
    earlier: VecDeque<&'static Batch<S>>,
    most_batches: usize,
}

impl<S: Signal> Tracker<S> {
    /// The pool grows with the packets in flight, up to `most_signals`.
    pub fn new(pool: &'static Pool<S>, spares: &'static Spares<S>, most_signals: usize) -> Self {
        let most_batches = most_signals.div_ceil(BATCH);
        let earlier = VecDeque::with_capacity(most_batches);
        Self {
            pool,
            spares,
            current: None,
            used: BATCH,
            epoch: 0,
            earlier,
            most_batches,
        }
    }

    /// Whether `count` packets can be tracked without a call of [`Tracker::next_batch`].
    #[inline]
    pub fn has_room(&self, count: usize) -> bool {
        self.used < (BATCH + 1).saturating_sub(count)
    }

    /// Moves on to an empty batch: a finished one, a spare one, or one of new signals of value 1.
    /// If there is none, there is no room until a later call succeeds.
    pub fn next_batch(
        &mut self,
        harvester: &mut impl Harvester,
        new_signals: impl FnOnce() -> Option<[&'static S; BATCH]>,
    ) {
        self.earlier.extend(self.current.take());
        self.epoch += 1;
        // Past the two oldest, a finished batch is unlikely: look only when the pool cannot grow.
        let may_grow = self.earlier.len() < self.most_batches;
        let mut candidates = self
            .earlier
            .iter()
            .take(if may_grow { 2 } else { usize::MAX });
        self.current = match candidates.position(|batch| batch.try_recycle(self.epoch, harvester)) {
            Some(position) => self.earlier.remove(position),
            None if may_grow => self.grow(new_signals),
            None => None,
        };
        self.used = if self.current.is_some() { 0 } else { BATCH };
    }

    /// Takes the next slot, if there is room.
    #[inline(always)]
    pub fn track(&mut self, work: Work, ordered: bool) -> Option<Ticket<S>> {
        self.track_with(ordered, || Some(work))
    }

    /// The same, but asks for the `work` only if there is room, and lets that fail.
    #[inline(always)]
    pub fn track_with(
        &mut self,
        ordered: bool,
        work: impl FnOnce() -> Option<Work>,
    ) -> Option<Ticket<S>> {
        let (batch, position) = (self.current?, self.used);
        let slot = batch.slots.get(position)?;
        let (subject, detail) = match work()? {
            Work::Timed { record } => (record, 0),
            Work::Tag { record, tag } => (record, tag << DETAIL_SHIFT | TAG),
            Work::Watched { signal, turn } => (signal, turn << DETAIL_SHIFT | WATCHED),
        };
        slot.subject.store(subject, Relaxed);
        slot.detail
            .store(detail | if ordered { ORDERED } else { 0 }, Relaxed);
        self.used = position + 1;
        batch.published.store(position + 1, Release);
        Some(Ticket {
            batch,
            epoch: self.epoch,
            position,
        })
    }

    /// Leaves the finished batches past [`KEPT_BATCHES`] to the other queues.
    pub fn share_surplus(&mut self, harvester: &mut impl Harvester) {
        let mut surplus = Vec::new();
        while self.earlier.len() >= KEPT_BATCHES
            && let Some(batch) = self
                .earlier
                .pop_front_if(|batch| batch.try_recycle(self.epoch + 1, harvester))
        {
            surplus.push(batch);
        }
        surplus.sort_unstable_by_key(|&batch| std::ptr::from_ref(batch));
        lock(&self.pool.0).retain(|&batch| {
            let place = surplus.binary_search_by_key(&std::ptr::from_ref(batch), |&other| other);
            place.is_err()
        });
        lock(&self.spares.batches).append(&mut surplus);
    }

    /// Hands over every signal, for the caller to destroy, and starts again with none. Nothing
    /// may be in flight.
    pub fn dissolve(&mut self) -> impl Iterator<Item = &'static S> + use<S> {
        (self.current, self.used) = (None, BATCH);
        self.earlier.clear();
        signals_of(std::mem::take(&mut lock(&self.pool.0)))
    }

    fn grow(
        &mut self,
        new_signals: impl FnOnce() -> Option<[&'static S; BATCH]>,
    ) -> Option<&'static Batch<S>> {
        let batch = match self.spares.take(self.pool) {
            Some(spare) => spare,
            None => Batch::new(new_signals()?),
        };
        // A batch's epoch never falls, or an old ticket for it could come to life again.
        self.epoch = self.epoch.max(batch.epoch.load(Relaxed));
        batch.epoch.store(self.epoch, Release);
        lock(&self.pool.0).push(batch);
        Some(batch)
    }
}
