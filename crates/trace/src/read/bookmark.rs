//! Following a live trace's kernels from one look to the next.

use super::Trace;
use crate::{Packet, State};
use std::collections::{BTreeMap, BTreeSet};

/// Which kernels of a process have been seen to finish.
#[derive(Default)]
pub struct Bookmarks(BTreeMap<u32, Bookmark>);

#[derive(Default)]
struct Bookmark {
    /// The index after the last kernel that had finished.
    next: u64,
    /// The earlier ones that were still running.
    running: BTreeSet<u64>,
}

impl Trace {
    /// For each queue, its number and the kernels that have finished since the last call, in the
    /// order of submission. Only the chunks that may hold them are read.
    pub fn newly_finished<'a>(
        &'a self,
        bookmarks: &'a mut Bookmarks,
    ) -> impl Iterator<Item = (u32, impl Iterator<Item = Packet> + 'a)> {
        let bookmarks = &mut bookmarks.0;
        bookmarks.retain(|&queue, _| self.queues.get(queue).is_some());
        for &queue in self.queues.ids() {
            bookmarks.entry(queue).or_default();
        }
        let queues = bookmarks.iter_mut();
        queues.map(|(&queue, bookmark)| (queue, bookmark.advance(self, queue)))
    }
}

impl Bookmark {
    fn advance<'a>(&'a mut self, trace: &'a Trace, queue: u32) -> impl Iterator<Item = Packet> {
        let (first, was_running) = (self.next, std::mem::take(&mut self.running));
        let wanted = was_running.clone();
        let packets = trace.packets(queue).with_indices(move |indices| {
            indices.end > first || wanted.range(indices).next().is_some()
        });
        let mut overtaken = Vec::new();
        packets.filter(move |packet| {
            let is_new = packet.index >= first;
            if !packet.is_kernel() || !is_new && !was_running.contains(&packet.index) {
                return false;
            }
            if packet.state.is_finished() {
                self.next = self.next.max(packet.index.saturating_add(1));
                if !overtaken.is_empty() {
                    self.running.extend(overtaken.drain(..));
                }
            } else if !is_new {
                self.running.insert(packet.index);
            } else if packet.tracked && packet.state == State::Unfinished {
                overtaken.push(packet.index);
            }
            packet.state.is_finished()
        })
    }
}
