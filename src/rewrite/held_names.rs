//! The names that a queue may yet put in a record, shown without the queue's lock.

use super::launches::ENTRIES;
use super::reservations::Reservations;
use super::services::Tag;
use crate::failure::lock;
use hsatap_trace::write::Holder;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

pub struct HeldNames {
    /// The id of the queue's entry, or 0.
    pub entry: AtomicU32,
    /// For each place in the cache of launches, the id of the one there.
    pub(super) launches: Box<[AtomicU32]>,
    /// Those of the latest kernel.
    pub(super) arguments: AtomicU32,
    reservations: Reservations,
    /// The packets before this index have their records. Only the general path moves it, but that
    /// runs at least once for each chunk of records.
    pub(super) recorded_until: AtomicU64,
    /// The label and context of each tag that waits for its turn.
    tags: Mutex<VecDeque<[u32; 2]>>,
}

impl HeldNames {
    pub fn new(reservations: Reservations) -> Self {
        Self {
            entry: AtomicU32::new(0),
            launches: (0..ENTRIES).map(|_| AtomicU32::new(0)).collect(),
            arguments: AtomicU32::new(0),
            reservations,
            recorded_until: AtomicU64::new(0),
            tags: Mutex::default(),
        }
    }

    /// The caller holds the tag's names until this returns.
    pub fn hold_tag(&self, tag: Tag) {
        lock(&self.tags).push_back([tag.label, tag.origin.context]);
    }

    /// The tag has its record, or will never get one.
    pub fn release_tag(&self, tag: Tag) {
        let (mut tags, names) = (lock(&self.tags), [tag.label, tag.origin.context]);
        // It is nearly always the oldest, or the newest that found no room.
        if tags.pop_front_if(|oldest| *oldest == names).is_none()
            && let Some(place) = tags.iter().rposition(|other| *other == names)
        {
            tags.remove(place);
        }
    }

    pub(super) fn release_tags(&self) {
        lock(&self.tags).clear();
    }

    pub(super) fn release_launches(&self) {
        self.launches.iter().for_each(|id| id.store(0, Release));
    }
}

impl Holder for HeldNames {
    fn show(&self, keep: &mut dyn FnMut(u32)) {
        let ids = self.launches.iter().chain([&self.entry, &self.arguments]);
        ids.for_each(|id| keep(id.load(Acquire)));
        let first = self.recorded_until.load(Acquire);
        self.reservations.contexts_from(first).for_each(&mut *keep);
        lock(&self.tags).iter().flatten().copied().for_each(keep);
    }
}
