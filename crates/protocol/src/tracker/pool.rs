//! The batches of one queue, and those that no queue has.

use super::batch::{Batch, Harvester, Ticket, Work};
use crate::Signal;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::sync::{Mutex, lock};

/// Batches that a queue keeps for itself, however long it is quiet.
pub(super) const KEPT_BATCHES: usize = 16;

/// All batches of a queue: the side that any thread may use.
pub struct Pool<S: Signal>(pub(super) Mutex<Vec<&'static Batch<S>>>);

impl<S: Signal> Default for Pool<S> {
    fn default() -> Self {
        Self(Mutex::new(Vec::new()))
    }
}

impl<S: Signal> Pool<S> {
    /// Harvests all that has ended. Returns false if another thread was in the way, so that an
    /// outcome may still be missing.
    ///
    /// The GPU runs on meanwhile, and no other sweep may follow this one. So packets that were
    /// pending get a second look if a later one has ended, lest they alone lack their times.
    pub fn sweep(&self, harvester: &mut impl Harvester) -> bool {
        let mut complete = true;
        let (mut pending, mut overtaken) = (Vec::new(), Vec::new());
        for (seen_epoch, batch) in self.in_use() {
            let visit = || {
                let left = batch.harvest(harvester);
                // A batch that was recycled meanwhile is no longer older than the rest.
                let is_last =
                    batch.blocks_later_ones(left) && batch.epoch.load(Relaxed) == seen_epoch;
                (left, is_last && !left.busy)
            };
            let Some((left, is_last)) = batch.try_locked(visit) else {
                complete = false;
                continue;
            };
            complete &= !left.busy;
            if is_last {
                break;
            }
            if left.last_ended.is_some() {
                overtaken.append(&mut pending);
            }
            let of_batch = |slots| (slots != 0).then_some((batch, slots));
            overtaken.extend(of_batch(left.overtaken()));
            pending.extend(of_batch(left.pending & !left.overtaken()));
        }
        for (batch, slots) in overtaken {
            complete &=
                batch.try_locked(|| batch.harvest_again(slots, harvester).busy) == Some(false);
        }
        complete
    }

    /// The packets that have not been harvested, oldest first.
    pub fn in_flight(&self) -> impl Iterator<Item = Ticket<S>> {
        let batches = self.in_use().into_iter();
        batches.flat_map(|(epoch, batch)| batch.in_flight(epoch))
    }

    /// Gives up on all that is in flight. The GPU must have let go of the queue.
    pub fn abandon(&self, mut abandoned: impl FnMut(Work)) {
        for (_, batch) in self.in_use() {
            while batch.try_locked(|| batch.abandon(&mut abandoned)).is_none() {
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
    pub(super) batches: Mutex<Vec<&'static Batch<S>>>,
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
    pub(super) fn take(&self, pool: &Pool<S>) -> Option<&'static Batch<S>> {
        self.wanted_by
            .store(std::ptr::from_ref(pool).addr(), Relaxed);
        self.batches.try_lock().ok()?.pop()
    }
}

pub(super) fn signals_of<S: Signal>(
    batches: Vec<&'static Batch<S>>,
) -> impl Iterator<Item = &'static S> {
    batches.into_iter().flat_map(Batch::signals)
}
