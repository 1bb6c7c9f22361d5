//! Cuts a stream of kernels into steps, and times the steps and each position in them.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::Launch;
use super::pattern::Pattern;
use crate::Scope;
use crate::busy::Busy;
use crate::distribution::Distribution;
use crate::report::{Position, Step, Steps};

const LISTED_STEPS: usize = 10_000;
const SLOWEST_STEPS: usize = 5;
const MAX_INTERVALS: usize = 1 << 20;
const MAX_POSITIONS: usize = 10_000;

/// A kernel's launches within steps.
#[derive(Default)]
struct Occurrences {
    /// The step in which it last ran, and how often it has run in that step.
    step: u64,
    seen: usize,
    /// For each occurrence, its durations and the sum of its places in their steps.
    costs: Vec<(Distribution, u64)>,
}

pub(super) struct Meter {
    pattern: Pattern,
    /// The latest kernels, held back until it is known whether a step begins with the first.
    held: VecDeque<Launch>,
    /// The number of the step under way, or 0 before the first.
    number: u64,
    kernels: u64,
    /// When the step under way began.
    began: u64,
    /// When its first kernel was submitted, and the times at which recording was switched.
    submitted: u64,
    switches: Vec<u64>,
    /// The start and end of each of its kernels, up to [`MAX_INTERVALS`].
    intervals: Vec<(u64, u64)>,
    durations: Distribution,
    each: Vec<Step>,
    lists_all: bool,
    slowest: Vec<Step>,
    by_name: Vec<Occurrences>,
    positions: usize,
}

impl Meter {
    pub fn new(pattern: Pattern, lists_all: bool, switches: Vec<u64>) -> Self {
        Self {
            pattern,
            lists_all,
            held: VecDeque::new(),
            number: 0,
            kernels: 0,
            began: 0,
            submitted: 0,
            switches,
            intervals: Vec::new(),
            durations: Distribution::default(),
            each: Vec::new(),
            slowest: Vec::new(),
            by_name: Vec::new(),
            positions: 0,
        }
    }

    #[inline]
    pub fn add(&mut self, launch: Launch) {
        if self.held.len() > self.pattern.lead
            && let Some(oldest) = self.held.pop_front()
        {
            self.count(oldest);
        }
        self.held.push_back(launch);
        if self.pattern.anchor.last() != Some(&launch.name) {
            return;
        }
        let anchor = self.pattern.anchor.iter().rev().copied();
        let latest = self.held.iter().rev().map(|launch| launch.name);
        if latest.take(self.pattern.anchor.len()).eq(anchor) {
            // A queue that runs ahead does not begin a step while the last is still being started.
            let starts = self.intervals.iter().map(|interval| interval.0);
            let boundary = starts.fold(self.held[0].start.max(self.began), u64::max);
            let switches_by = |ns| self.switches.partition_point(|&switch| switch <= ns);
            if switches_by(self.submitted) != switches_by(self.held[0].submit) {
                self.kernels = 0;
            }
            self.close(boundary);
            self.submitted = self.held[0].submit;
            self.began = boundary;
            self.number += 1;
        }
    }

    #[inline]
    fn count(&mut self, launch: Launch) {
        if self.number == 0 {
            return;
        }
        if self.intervals.len() < MAX_INTERVALS {
            self.intervals.push((launch.start, launch.end));
        }
        self.kernels += 1;
        let name = launch.name as usize;
        if name >= self.by_name.len() {
            self.by_name.resize_with(name + 1, Occurrences::default);
        }
        let kernel = &mut self.by_name[name];
        if kernel.step != self.number {
            (kernel.step, kernel.seen) = (self.number, 0);
        }
        if kernel.seen == kernel.costs.len() && self.positions < MAX_POSITIONS {
            self.positions += 1;
            kernel.costs.push(Default::default());
        }
        if let Some((durations, places)) = kernel.costs.get_mut(kernel.seen) {
            durations.add(launch.end - launch.start);
            *places += self.kernels;
        }
        kernel.seen += 1;
    }

    fn close(&mut self, end: u64) {
        let (mut busy, kernels) = (Busy::default(), std::mem::take(&mut self.kernels));
        self.intervals.sort_unstable();
        for (start, end) in self.intervals.drain(..) {
            busy.add(start, end);
        }
        if kernels == 0 {
            return;
        }
        let step = Step {
            number: self.durations.count() + 1,
            start_ns: self.began,
            duration_ns: end.saturating_sub(self.began),
            busy_ns: busy.total_ns,
            kernels,
        };
        self.durations.add(step.duration_ns);
        if self.lists_all || self.each.len() < LISTED_STEPS {
            self.each.push(step);
        }
        let place = self
            .slowest
            .partition_point(|slow| slow.duration_ns >= step.duration_ns);
        if place < SLOWEST_STEPS {
            self.slowest.insert(place, step);
            self.slowest.truncate(SLOWEST_STEPS);
        }
    }

    /// The last step has no successor to end it, so it ends with its usual number of kernels.
    fn close_last(&mut self) {
        while let Some(launch) = self.held.pop_front() {
            self.count(launch);
        }
        self.intervals.truncate(self.pattern.length);
        self.kernels = self.intervals.len() as u64;
        if self.kernels * 2 > self.pattern.length as u64 {
            let ends = self.intervals.iter().map(|interval| interval.1);
            self.close(ends.max().unwrap_or(0));
        }
    }

    /// How many kernels have come since the last step should have ended, if more than its own.
    pub fn kernels_after_the_cycle(&self) -> usize {
        let beyond = (self.kernels as usize).saturating_sub(self.pattern.length);
        if beyond > self.pattern.length {
            beyond
        } else {
            0
        }
    }

    /// The duration of the last step that another has followed.
    pub fn latest_ns(&self) -> Option<u64> {
        Some(self.each.last()?.duration_ns)
    }

    pub fn finish(mut self, scope: &Scope, process: usize, gpu: u32) -> Steps {
        // The last step lacks the gap before a next one, so it would pass for the fastest.
        let times = self.durations.times();
        self.close_last();
        let anchor = self.pattern.anchor.iter();
        Steps {
            count: self.durations.count(),
            process,
            pid: scope.processes[process].trace.process.pid,
            gpu,
            kernels_per_step: self.pattern.length as u64,
            anchor: anchor.map(|&name| scope.name(name).to_owned()).collect(),
            anchor_position: self.pattern.lead as u64,
            times,
            positions: self.usual_positions(scope),
            each: self.each,
            slowest: self.slowest,
        }
    }

    /// The positions that at least half of the steps have, in their mean order.
    fn usual_positions(&self, scope: &Scope) -> Vec<Position> {
        let mut usual = Vec::new();
        for (name, kernel) in (0..).zip(&self.by_name) {
            for (occurrence, (durations, places)) in (1..).zip(&kernel.costs) {
                if durations.count() * 2 >= self.durations.count() {
                    let place = u128::from(*places) * 1024 / u128::from(durations.count());
                    usual.push((place, name, occurrence, durations));
                }
            }
        }
        usual.sort_by_key(|&(place, .., durations)| (place, Reverse(durations.count())));
        let rows = (1..)
            .zip(usual)
            .map(|(position, (_, name, occurrence, durations))| Position {
                position,
                kernel: scope.short_name(name).to_owned(),
                occurrence,
                calls: durations.count(),
                times: durations.times(),
            });
        rows.collect()
    }
}
