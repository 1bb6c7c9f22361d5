//! Times the steps of one phase, and each position in them.

use std::cmp::Reverse;

use super::cut::Piece;
use super::cycle;
use super::launch::Launch;
use super::likeness::Vocabulary;
use crate::busy::Busy;
use crate::model::{Evidence, Phase, PhaseKind, Position, Step, Steps};
use crate::scope::Scope;
use hsatap_trace::distribution::{Distribution, Times};

const LISTED_STEPS: usize = 10_000;
const PLACED_STEPS: usize = 1_000;
const SLOWEST_STEPS: usize = 5;
const MAX_POSITIONS: usize = 10_000;
/// A first step is a warm-up if it takes this many times the median.
const WARM_UP: u64 = 3;
/// The usual step is chosen among this many.
const FIRST_STEPS: usize = 5;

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
    pub evidence: Evidence,
    /// That of its first step.
    pub vocabulary: Vocabulary,
    anchor: (Vec<u32>, usize),
    /// The kernels of the first few steps, one of which stands for all.
    firsts: Vec<Vec<Launch>>,
    start_ns: u64,
    /// The latest start and the latest end of its kernels.
    reached_ns: u64,
    end_ns: u64,
    /// The step under way, which lasts until the next begins.
    open: Option<Step>,
    submitted_ns: u64,
    begun: u64,
    durations: Distribution,
    pub each: Vec<Step>,
    lists_all: bool,
    slowest: Vec<Step>,
    by_name: Vec<Occurrences>,
    positions: usize,
    /// The times of kernels that may reach into the step under way, or into a later one.
    intervals: Vec<(u64, u64)>,
}

impl Meter {
    /// Nothing of it begins before `from_ns`.
    pub fn new(piece: &Piece, kernels: &[Launch], from_ns: u64, lists_all: bool) -> Self {
        let start_ns = kernels[0].start.max(from_ns);
        Self {
            evidence: piece.evidence,
            vocabulary: Vocabulary::of(kernels),
            anchor: piece.anchor(&kernels[0]),
            firsts: Vec::new(),
            start_ns,
            reached_ns: start_ns,
            end_ns: start_ns,
            open: None,
            submitted_ns: 0,
            begun: 0,
            durations: Distribution::default(),
            each: Vec::new(),
            lists_all,
            slowest: Vec::new(),
            by_name: Vec::new(),
            positions: 0,
            intervals: Vec::new(),
        }
    }

    pub fn count(&self) -> u64 {
        self.durations.count() + u64::from(self.open.is_some())
    }

    /// Begins a step, and leaves out the one before if recording was switched since that began.
    pub fn add_step(&mut self, kernels: &[Launch], switches: &[u64]) {
        // A queue that runs ahead does not begin a step while the last is still being started.
        let start_ns = kernels[0].start.max(self.reached_ns);
        let switches_by = |ns| switches.partition_point(|&switch| switch <= ns);
        if switches_by(self.submitted_ns) != switches_by(kernels[0].submit) {
            self.open = None;
        }
        // Its kernels may have begun during the step before.
        self.intervals
            .extend(kernels.iter().map(|it| (it.start, it.end)));
        self.close(start_ns);
        (self.submitted_ns, self.begun) = (kernels[0].submit, self.begun + 1);
        self.open = Some(Step {
            start_ns,
            ..Step::default()
        });
        if self.firsts.len() < FIRST_STEPS {
            self.firsts.push(kernels.into());
        }
        self.count_kernels(kernels);
    }

    /// Adds kernels to the step under way.
    pub fn extend_step(&mut self, kernels: &[Launch]) {
        self.intervals
            .extend(kernels.iter().map(|it| (it.start, it.end)));
        self.count_kernels(kernels);
    }

    fn count_kernels(&mut self, kernels: &[Launch]) {
        let Some(step) = &mut self.open else { return };
        for launch in kernels {
            self.reached_ns = self.reached_ns.max(launch.start);
            self.end_ns = self.end_ns.max(launch.end);
            step.kernels += 1;
            let name = launch.name as usize;
            if name >= self.by_name.len() {
                self.by_name.resize_with(name + 1, Occurrences::default);
            }
            let kernel = &mut self.by_name[name];
            if kernel.step != self.begun {
                (kernel.step, kernel.seen) = (self.begun, 0);
            }
            if kernel.seen == kernel.costs.len() && self.positions < MAX_POSITIONS {
                self.positions += 1;
                kernel.costs.push(Default::default());
            }
            if let Some((durations, places)) = kernel.costs.get_mut(kernel.seen) {
                durations.add(launch.end - launch.start);
                *places += step.kernels;
            }
            kernel.seen += 1;
        }
    }

    /// The time in a stretch during which any kernel ran. What has ended by then is forgotten.
    fn take_busy_ns(&mut self, from_ns: u64, until_ns: u64) -> u64 {
        let mut busy = Busy::default();
        self.intervals.sort();
        for &(start, end) in self.intervals.iter().take_while(|it| it.0 < until_ns) {
            busy.add(start.max(from_ns), end.min(until_ns));
        }
        self.intervals.retain(|it| it.1 > until_ns);
        busy.total_ns
    }

    fn close(&mut self, end_ns: u64) {
        let busy_ns = self.take_busy_ns(self.open.map_or(end_ns, |it| it.start_ns), end_ns);
        let Some(step) = self.open.take() else { return };
        let step = Step {
            number: self.durations.count() + 1,
            duration_ns: end_ns.saturating_sub(step.start_ns),
            busy_ns,
            ..step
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

    /// The duration of the last step that another has followed.
    pub fn latest_ns(&self) -> Option<u64> {
        Some(self.each.last()?.duration_ns)
    }

    /// Ends the phase, and gives the times of its steps.
    pub fn finish(&mut self) -> (Phase, Times) {
        // The last step lacks the gap before a next one, so it would pass for the fastest.
        let whole = Some(self.durations.times()).filter(|_| self.durations.count() > 0);
        self.close(self.end_ns);
        let times = whole.unwrap_or(self.durations.times());
        self.firsts.sort_by_key(Vec::len);
        let usual = &self.firsts[(self.firsts.len() - 1) / 2];
        let mut names = Vec::from_iter(usual.iter().map(|it| it.name));
        names.sort_unstable();
        let mut lengths = Vec::from_iter(self.each.iter().map(|it| it.duration_ns));
        lengths.sort_unstable();
        let limit_ns = lengths[(lengths.len() - 1) / 2].saturating_mul(WARM_UP);
        let warm_up = self.each.iter().take_while(|it| it.duration_ns > limit_ns);
        let phase = Phase {
            kind: PhaseKind::Steady,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            steps: self.count(),
            kernels_per_step: Some(usual.len() as u64),
            layers: cycle::layers(usual),
            evidence: Some(self.evidence),
            step_ns: Some(times.p50_ns),
            warm_up_ns: warm_up.map(|it| it.duration_ns).sum(),
            step_starts: self
                .each
                .iter()
                .take(PLACED_STEPS)
                .map(|it| it.start_ns)
                .collect(),
            contents: names
                .chunk_by(u32::eq)
                .map(|it| (it[0], it.len() as u32))
                .collect(),
        };
        (phase, times)
    }

    /// Only after [`Self::finish`].
    pub fn into_steps(
        self,
        (phase, times): (&Phase, Times),
        scope: &Scope,
        (process, gpu): (usize, u32),
    ) -> Steps {
        Steps {
            count: phase.steps,
            process,
            pid: scope.processes[process].trace.process.pid,
            gpu,
            evidence: self.evidence,
            layers: phase.layers,
            kernels_per_step: phase.kernels_per_step.unwrap_or(0),
            anchor: self
                .anchor
                .0
                .iter()
                .map(|&name| scope.name(name).to_owned())
                .collect(),
            anchor_position: self.anchor.1 as u64,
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
