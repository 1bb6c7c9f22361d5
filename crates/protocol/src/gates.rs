//! Decides which of the kernels that wait at their gates may run on one GPU.
//!
//! It is a fair readers-writer lock with a way out. A kernel asks only once its queue has reached
//! it, so nothing that it depends on through signals can be behind it. What remains are kernels
//! that need each other while they run: for those the gates open after a timeout.

use std::collections::{HashSet, VecDeque};

/// A kernel at its gate.
pub struct Request<T> {
    /// Equal for launches of the same kernel.
    pub kernel: u32,
    /// Whether it must run alone. Other kernels only keep out of the way of those.
    pub alone: bool,
    pub token: T,
}

struct Entry<T> {
    request: Request<T>,
    /// When it arrived or, once running, was let in.
    since: u64,
    /// It has kept others waiting past the timeout, so the gates are open while it runs.
    overdue: bool,
}

/// The gates opened because `running` did not end while the `waiting` kernels were held.
#[derive(Debug, PartialEq, Eq)]
pub struct Opening {
    pub running: Vec<u32>,
    pub waiting: Vec<u32>,
}

pub struct Gates<T> {
    timeout: u64,
    waiting: VecDeque<Entry<T>>,
    running: Vec<Entry<T>>,
    /// Pairs whose first kernel has stalled while the second waited. They are not stalled again.
    companions: HashSet<(u32, u32)>,
}

impl<T> Gates<T> {
    /// `timeout` is in the unit of the times passed to the other functions.
    pub fn new(timeout: u64) -> Self {
        Self {
            timeout,
            waiting: VecDeque::new(),
            running: Vec::new(),
            companions: HashSet::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// A queue has reached a kernel's gate.
    pub fn arrive(&mut self, request: Request<T>, now: u64) {
        self.waiting.push_back(Entry {
            request,
            since: now,
            overdue: false,
        });
    }

    /// Forgets the running kernels that have ended.
    pub fn finish(&mut self, mut has_ended: impl FnMut(&T) -> bool) {
        self.running
            .retain(|entry| !has_ended(&entry.request.token));
    }

    /// Forgets kernels whose queue is gone, and tells `never_admitted` of those that were waiting.
    pub fn cancel(&mut self, is_gone: impl Fn(&T) -> bool, mut never_admitted: impl FnMut(&T)) {
        let tokens = self.waiting.iter().map(|entry| &entry.request.token);
        tokens
            .filter(|token| is_gone(token))
            .for_each(&mut never_admitted);
        self.waiting.retain(|entry| !is_gone(&entry.request.token));
        self.finish(is_gone);
    }

    /// Calls `open` for each kernel that may start now. Says so if that is due to the timeout.
    pub fn admit(&mut self, now: u64, mut open: impl FnMut(&mut T)) -> Option<Opening> {
        self.admit_in_turn(now, &mut open);
        let opening = self.time_out(now)?;
        self.admit_in_turn(now, &mut open);
        Some(opening)
    }

    fn admit_in_turn(&mut self, now: u64, open: &mut impl FnMut(&mut T)) {
        let mut position = 0;
        while position < self.waiting.len() {
            if !self.may_start(position) {
                position += 1;
            } else if let Some(mut entry) = self.waiting.remove(position) {
                let overdue = self.running.iter().filter(|running| running.overdue);
                self.companions
                    .extend(overdue.map(|running| (running.request.kernel, entry.request.kernel)));
                open(&mut entry.request.token);
                self.running.push(Entry {
                    since: now,
                    ..entry
                });
            }
        }
    }

    fn may_start(&self, position: usize) -> bool {
        let request = &self.waiting[position].request;
        let excludes = |other: &Entry<T>| other.request.alone || request.alone;
        let needs_it = |other: &Entry<T>| {
            self.companions
                .contains(&(other.request.kernel, request.kernel))
        };
        self.running
            .iter()
            .any(|running| running.overdue || needs_it(running))
            || !self
                .running
                .iter()
                .chain(self.waiting.range(..position))
                .any(excludes)
    }

    fn time_out(&mut self, now: u64) -> Option<Opening> {
        let waiting_since = self.waiting.front()?.since;
        let mut running = Vec::new();
        for entry in &mut self.running {
            if now.saturating_sub(entry.since.max(waiting_since)) >= self.timeout {
                entry.overdue = true;
                running.push(entry.request.kernel);
            }
        }
        let waiting = || {
            self.waiting
                .iter()
                .map(|entry| entry.request.kernel)
                .collect()
        };
        (!running.is_empty()).then(|| Opening {
            running,
            waiting: waiting(),
        })
    }
}
