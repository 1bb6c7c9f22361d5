//! Puts kernels back into the order of their submission, which overlapping queues scramble.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use super::launch::Launch;

/// How many kernels one queue may run ahead of another.
const MAX_HELD: usize = 1 << 14;
/// An empty queue keeps room for this many, since a program may go through thousands of queues.
const SPARE: usize = 16;

#[derive(Default)]
pub(super) struct SubmissionOrder {
    /// By lane.
    queues: Vec<VecDeque<Launch>>,
    /// The submission, start and lane of each queue's first kernel.
    heads: BinaryHeap<Reverse<(u64, u64, usize)>>,
    held: usize,
}

impl SubmissionOrder {
    /// Takes a kernel of a lane, and gives out the earliest once enough are held.
    #[inline]
    pub fn push(&mut self, lane: usize, launch: Launch) -> Option<Launch> {
        if lane >= self.queues.len() {
            self.queues.resize_with(lane + 1, VecDeque::new);
        }
        let queue = &mut self.queues[lane];
        if queue.is_empty() {
            self.heads
                .push(Reverse((launch.submit, launch.start, lane)));
        }
        queue.push_back(launch);
        self.held += 1;
        if self.held > MAX_HELD {
            self.pop()
        } else {
            None
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Launch> {
        let mut head = self.heads.peek_mut()?;
        let lane = head.0.2;
        let queue = &mut self.queues[lane];
        let launch = queue.pop_front();
        if let Some(next) = queue.front() {
            *head = Reverse((next.submit, next.start, lane));
        } else {
            PeekMut::pop(head);
            queue.shrink_to(SPARE);
        }
        self.held -= 1;
        launch
    }
}
