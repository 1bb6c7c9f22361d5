//! Keeps the beginning of a range in the file for as long as its end is there or still to come.
//!
//! A range around a whole job began in the first chunk to be overwritten. Such a record moves to a
//! chunk that is never overwritten, and is made void there when the chunk with its end goes too.

use super::slots::{self, Record};
use crate::format::event::{Event, RangeEdge};
use crate::format::record::{self, Kind, Words};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Release;

/// The range, thread and tick that an end has in common with its beginning.
type Key = (u32, u32, u64);

#[derive(Default)]
pub struct OpenRanges {
    /// The chunks that the records move to.
    pub chunks: Vec<u32>,
    moved: HashMap<Key, &'static Record>,
    /// The last is the next to be used, so no empty slot lies before one in use.
    free: Vec<&'static Record>,
}

/// The ends among `records` whose beginning is not, and the beginnings whose end is not.
pub fn loose_edges(records: &[Record]) -> Vec<RangeEdge> {
    let is_edge =
        |record: &Words| Kind::of(record[0]).is_some_and(|it| RangeEdge::KINDS.contains(&it));
    let mut loose: Vec<RangeEdge> = Vec::new();
    for record in slots::written(records).filter(is_edge) {
        let edge = RangeEdge::decode(record, []);
        let begins_it = |other: &RangeEdge| other.end_tick.is_none() && key(other) == key(&edge);
        match edge
            .end_tick
            .and_then(|_| loose.iter().rposition(begins_it))
        {
            Some(beginning) => _ = loose.remove(beginning),
            None => loose.push(edge),
        }
    }
    loose
}

fn key(edge: &RangeEdge) -> Key {
    (edge.range, edge.thread, edge.begin_tick)
}

impl OpenRanges {
    /// Whether there is room for the beginnings among `edges`.
    pub fn has_room_for(&self, edges: &[RangeEdge]) -> bool {
        edges.iter().filter(|edge| edge.end_tick.is_none()).count() <= self.free.len()
    }

    pub fn add_chunk(&mut self, chunk: u32, records: &'static [Record]) {
        self.chunks.push(chunk);
        self.free.splice(..0, records.iter().rev());
    }

    /// Takes in the [`loose_edges`] of an overwritten chunk. Returns how many found no room.
    pub fn take_in(&mut self, edges: &[RangeEdge]) -> u64 {
        let mut lost = 0;
        for edge in edges {
            if let Some(slot) = self.moved.remove(&key(edge)) {
                slot[0].store(record::head(Kind::Void, 0, 0), Release);
                self.free.push(slot);
            }
            if edge.end_tick.is_some() {
                continue;
            }
            let Some(slot) = self.free.pop() else {
                lost += 1;
                continue;
            };
            for (word, value) in slot.iter().zip(edge.encode().0).rev() {
                word.store(value, Release);
            }
            self.moved.insert(key(edge), slot);
        }
        lost
    }
}
