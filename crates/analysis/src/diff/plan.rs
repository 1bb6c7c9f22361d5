//! Which stretches of two processes do the same work, and how much more of it one of them does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hsatap_trace::Mode;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::{Evidence, PhaseKind};
use crate::numbering::Numbering;
use crate::options::Options;
use crate::report::follow;
use crate::scope::Scope;
use crate::steps::StepFinder;

/// The section of all that is in no matched phase.
pub(super) const OUTSIDE: usize = 0;
/// Phases of one run that share this part of their kernels do the same work.
const SAME_WORK: f64 = 0.75;
/// Phases of two runs must share this part, unless each is its run's largest.
const CHANGED_WORK: f64 = 0.3;
/// Without steps, kernels with at least this part of the most launches show how much work was done.
const FREQUENT: u64 = 20;

/// What is added up to give a run's cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// As many steps as A has, and the GPU time outside steps.
    Steps,
    /// From the first kernel's start to the last one's end.
    Run,
    /// The durations of the kernels alone.
    Kernels,
}

/// One run's process.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub scope: &'a Scope<'a>,
    pub process: usize,
    /// For each of the scope's names, its number among those of both runs.
    pub names: &'a [u32],
}

/// The steady phases of one process that have the same step.
struct Work {
    stretches: Vec<Range<u64>>,
    /// When the first steps of each of those begin.
    step_starts: Vec<u64>,
    steps: u64,
    /// The launches of each kernel in a step.
    contents: BTreeMap<u32, u32>,
    evidence: Evidence,
}

pub(super) struct Plan {
    pub basis: Basis,
    /// A section's work in each run. The first is section 1.
    matched: Vec<[Work; 2]>,
    /// For each run, the stretches of all sections, in order.
    stretches: [Vec<(Range<u64>, usize)>; 2],
    /// Whether both runs begin at their beginning.
    pub is_whole: bool,
    is_sampled: bool,
}

/// How often each kernel was launched in each section of each run.
pub(super) type Launches = FxHashMap<(usize, u32), [u64; 2]>;

/// Numbers the short names of both runs.
pub(super) fn shared_names(scopes: &[Scope; 2]) -> ([Vec<u32>; 2], Vec<String>) {
    let mut all = Numbering::new();
    let numbers = scopes.each_ref().map(|scope| {
        let names = 0..scope.names.values.len() as u32;
        names
            .map(|it| all.number(scope.short_name(it).to_owned()))
            .collect()
    });
    (numbers, all.values)
}

impl Plan {
    pub fn new(sides: [Side; 2], options: &Options) -> Self {
        let is_sampled = sides
            .iter()
            .any(|it| it.scope.processes[it.process].trace.process.mode == Mode::Light);
        let matched = match is_sampled {
            true => Vec::new(),
            false => pair_up(sides.map(|it| kinds_of_work(it, options))),
        };
        let stretches = [0, 1].map(|run| {
            let sections = matched.iter().zip(1..);
            let all = sections.flat_map(|(work, section)| {
                work[run]
                    .stretches
                    .iter()
                    .map(move |it| (it.clone(), section))
            });
            let mut all = Vec::from_iter(all);
            all.sort_by_key(|it| it.0.start);
            all
        });
        let basis = if is_sampled || sides[0].scope.filter.chooses_kernels() {
            Basis::Kernels
        } else if matched.is_empty() {
            Basis::Run
        } else {
            Basis::Steps
        };
        Self {
            basis,
            matched,
            stretches,
            is_whole: sides.iter().all(|it| it.scope.complete_from_ns.is_none()),
            is_sampled,
        }
    }

    /// How many steps of A are compared.
    pub fn steps(&self) -> u64 {
        self.matched.iter().map(|it| it[0].steps).sum()
    }

    /// The section of a kernel that starts at `ns`, and when that stretch of it began.
    pub fn section(&self, run: usize, ns: u64) -> (usize, u64) {
        let all = &self.stretches[run];
        let found = all[..all.partition_point(|it| it.0.start <= ns)].last();
        found
            .filter(|it| ns < it.0.end)
            .map_or((OUTSIDE, 0), |it| (it.1, it.0.start))
    }

    /// Whether `ns` is in a section's very first step, in whose gaps the program still loads code.
    pub fn is_cold(&self, run: usize, section: usize, ns: u64) -> bool {
        section != OUTSIDE
            && self.matched[section - 1][run]
                .step_starts
                .get(1)
                .is_some_and(|&it| ns < it)
    }

    /// In order. Empty if there are too many to be known.
    pub fn step_starts(&self, run: usize) -> Vec<u64> {
        let all = self.matched.iter().map(|it| &it[run]);
        let are_known = all
            .clone()
            .all(|it| it.step_starts.len() as u64 == it.steps);
        let mut starts = Vec::from_iter(
            all.filter(|_| are_known)
                .flat_map(|it| it.step_starts.iter().copied()),
        );
        starts.sort_unstable();
        starts
    }

    /// For each section, what B's times are multiplied by to stand for as much work as A did.
    pub fn scales(&self, launches: &Launches) -> Vec<f64> {
        let outside = if self.is_sampled {
            common_factor(launches)
        } else {
            1.0
        };
        let is_marked = self
            .matched
            .iter()
            .flatten()
            .all(|it| it.evidence <= Evidence::Range);
        let are_equally_many =
            self.steps() == self.matched.iter().map(|it| it[1].steps).sum::<u64>();
        let scale = |(work, section)| match is_marked && are_equally_many {
            true => 1.0,
            false => self.scale(work, section, launches),
        };
        let steady = self.matched.iter().zip(1..).map(scale);
        std::iter::once(outside).chain(steady).collect()
    }

    /// Names may cut two runs at different places, and take several steps for one. So the work is
    /// counted by the launches of the kernels that both steps have equally often.
    fn scale(&self, [a, b]: &[Work; 2], section: usize, launches: &Launches) -> f64 {
        let by_steps = a.steps as f64 / b.steps as f64;
        if a.evidence.max(b.evidence) <= Evidence::Range {
            return by_steps;
        }
        let common = a
            .contents
            .iter()
            .filter_map(|(name, &in_a)| Some((*name, in_a, *b.contents.get(name)?)));
        let common = Vec::from_iter(common);
        let multiple = |part: fn(&(u32, u32, u32)) -> u32| {
            let least = common.iter().map(part).min().unwrap_or(1).max(1);
            if a.evidence.max(b.evidence) == Evidence::Names {
                least
            } else {
                1
            }
        };
        let (more_in_a, more_in_b) = (multiple(|it| it.1 / it.2), multiple(|it| it.2 / it.1));
        let even = common
            .iter()
            .filter(|it| it.1 * more_in_b == it.2 * more_in_a);
        let mut scales = Vec::from_iter(even.filter_map(|&(name, ..)| {
            let count = |section| {
                launches
                    .get(&(section, name))
                    .map_or([0.0; 2], |it| it.map(|it| it as f64))
            };
            let (inside, outside) = (count(section), count(OUTSIDE));
            let surplus = if self.is_whole {
                outside[0] - outside[1]
            } else {
                0.0
            };
            Some((inside[0] + surplus) / inside[1]).filter(|it| it.is_normal() && *it > 0.0)
        }));
        scales.sort_by(f64::total_cmp);
        let otherwise = by_steps * f64::from(more_in_a) / f64::from(more_in_b);
        scales.get(scales.len() / 2).copied().unwrap_or(otherwise)
    }
}

/// By how much A launches every frequent kernel more often than B, or every one less often.
fn common_factor(launches: &Launches) -> f64 {
    let most = launches
        .values()
        .map(|it| it[0].min(it[1]))
        .max()
        .unwrap_or(0);
    let frequent = launches
        .values()
        .filter(|it| it[0].min(it[1]) > (most / FREQUENT).max(2));
    let factors = Vec::from_iter(frequent.map(|it| it[0] as f64 / it[1] as f64));
    let least = factors.iter().copied().reduce(f64::min).unwrap_or(1.0);
    1f64.clamp(least, factors.into_iter().fold(least, f64::max))
}

/// Steps are found among all kernels, whichever a filter chooses.
fn kinds_of_work(
    Side {
        scope,
        process,
        names,
    }: Side,
    options: &Options,
) -> Vec<Work> {
    let view = &scope.processes[process];
    let gpu = view.queues().next().map_or(0, |it| it.1);
    let mut finder = StepFinder::new(view.trace, gpu, options.anchors(scope));
    follow(scope, process, |lane, call, _| {
        if call.is_timed() {
            finder.add(lane, call);
        }
    });
    let mut kinds = Vec::<Work>::new();
    let phases = finder.finish(scope, (process, gpu)).0;
    for phase in phases.into_iter().filter(|it| it.kind == PhaseKind::Steady) {
        let work = Work {
            stretches: Vec::from_iter(Some(phase.start_ns..phase.end_ns)),
            steps: phase.steps,
            step_starts: phase.step_starts,
            contents: phase
                .contents
                .iter()
                .map(|it| (names[it.0 as usize], it.1))
                .collect(),
            evidence: phase.evidence.unwrap_or(Evidence::Names),
        };
        let is_same = |it: &&mut Work| {
            it.likeness(&work) >= SAME_WORK
                && it.length().abs_diff(work.length()) * 4 <= it.length()
        };
        match kinds.iter_mut().find(is_same) {
            Some(known) => {
                known.stretches.extend(work.stretches);
                known.steps += work.steps;
                known.step_starts.extend(work.step_starts);
            }
            None => kinds.push(work),
        }
    }
    kinds.sort_by_key(|it| std::cmp::Reverse(it.steps * it.length()));
    kinds
}

/// The most alike first. Each list begins with its largest.
fn pair_up(kinds: [Vec<Work>; 2]) -> Vec<[Work; 2]> {
    let mut pairs = Vec::new();
    for (in_a, a) in kinds[0].iter().enumerate() {
        for (in_b, b) in kinds[1].iter().enumerate() {
            let likeness = a.likeness(b);
            pairs.extend(
                (likeness >= CHANGED_WORK || in_a + in_b == 0).then_some((likeness, in_a, in_b)),
            );
        }
    }
    pairs.sort_by(|one, other| other.0.total_cmp(&one.0));
    let [mut a, mut b] = kinds.map(|all| Vec::from_iter(all.into_iter().map(Some)));
    let take = |(_, in_a, in_b): (f64, usize, usize)| {
        b[in_b].as_ref()?;
        Some([a[in_a].take()?, b[in_b].take()?])
    };
    pairs.into_iter().filter_map(take).collect()
}

impl Work {
    fn length(&self) -> u64 {
        self.contents.values().copied().map(u64::from).sum()
    }

    /// The part of the kernels in either that are in both.
    fn likeness(&self, other: &Self) -> f64 {
        let all = BTreeSet::from_iter(self.contents.keys().chain(other.contents.keys())).len();
        (self.contents.len() + other.contents.len() - all) as f64 / all.max(1) as f64
    }
}
