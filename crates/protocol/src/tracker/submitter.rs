//! Handing a queue's signals out.

use super::batch::{BATCH, Batch, Harvester, Room, Ticket, Work};
use super::pool::{KEPT_BATCHES, Pool, Spares, signals_of};
use crate::Signal;
use crate::sync::atomic::Ordering::{Relaxed, Release};
use crate::sync::lock;
use std::collections::VecDeque;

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
    pub fn track(&mut self, work: Work, ordered: bool) -> Option<Ticket<S>> {
        let ticket = self.current?.ticket(self.epoch, self.used);
        let room = self.room()?;
        room.get(0)?.fill(work, ordered);
        self.take_slots(room, 1);
        Some(ticket)
    }

    /// The rest of the current batch. What is filled in counts only after [`Tracker::take_slots`].
    #[inline(always)]
    pub fn room(&self) -> Option<Room<S>> {
        let (batch, first) = (self.current?, self.used);
        Some(Room { batch, first })
    }

    /// Takes the first `count` slots of the room, which have been filled.
    #[inline(always)]
    pub fn take_slots(&mut self, room: Room<S>, count: usize) {
        self.used = room.first + count;
        room.batch.published.store(self.used, Release);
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
