//! Puts kernels back into the order of their submission, which overlapping queues scramble.

use std::collections::VecDeque;

use super::Launch;

/// How many kernels one queue may run ahead of another.
const MAX_HELD: usize = 1 << 14;

#[derive(Default)]
pub(super) struct SubmissionOrder {
    /// Only queues that hold something, since a program may go through thousands.
    queues: Vec<(u32, VecDeque<Launch>)>,
    held: usize,
}

impl SubmissionOrder {
    /// Takes a kernel of `queue`, and gives out the earliest once enough are held.
    #[inline]
    pub fn push(&mut self, queue: u32, launch: Launch) -> Option<Launch> {
        match self.queues.iter_mut().find(|known| known.0 == queue) {
            Some((_, launches)) => launches.push_back(launch),
            None => self.queues.push((queue, [launch].into())),
        }
        self.held += 1;
        if self.held > MAX_HELD {
            self.pop()
        } else {
            None
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Launch> {
        let first = |&place: &usize| {
            (
                self.queues[place].1[0].submit,
                self.queues[place].1[0].start,
            )
        };
        let place = (0..self.queues.len()).min_by_key(first)?;
        let launch = self.queues[place].1.pop_front();
        if self.queues[place].1.is_empty() {
            self.queues.remove(place);
        }
        self.held -= 1;
        launch
    }
}
