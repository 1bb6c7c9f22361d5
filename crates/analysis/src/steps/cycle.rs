//! Finds the cycle in a stretch of kernels.
//!
//! A step has a *sign*: something that occurs once in it, and so recurs at an even distance, counted
//! in kernels. Where cycles nest, as layers do in a step, the outermost of the best evidence counts.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::evidence::Marks;
use super::launch::Launch;
use super::likeness::{Runs, Vocabulary, is_beyond_chance};
use crate::model::Evidence;

/// The lengths of the runs of names that are tried as signs.
const RUN_LENGTHS: [usize; 4] = [1, 2, 4, 16];
/// The most times that the kernel of `--step` may run in a step.
const MOST_STRIDES: usize = 256;
/// How many candidates, and how many of their steps, are looked at closely.
const MOST_CHECKED: usize = 32;
/// Of the kernels submitted before one, so many may still be running.
const OVERLAPPING: usize = 16;

/// Kernels in the order of their submission, with what else is known of them.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub launches: &'a [Launch],
    pub marks: &'a Marks,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sign {
    /// The kernel that the user named, and how often it runs in a step.
    Named(u32, usize),
    Graph(u32),
    /// The first kernel after the host has waited.
    Synchronized(u64),
    Range(u64),
    Names(Vec<u64>),
}

pub(super) struct Cycle {
    pub sign: Sign,
    pub evidence: Evidence,
    /// How many kernels of a step come before its sign.
    pub lead: usize,
    /// The usual number of kernels in a step, and which they are.
    pub length: usize,
    pub vocabulary: Vocabulary,
    pub runs: Runs,
}

struct Candidate {
    sign: Sign,
    length: usize,
    /// The beginnings of its pieces of about that length.
    even: Vec<usize>,
}

impl Window<'_> {
    /// Where a sign occurs within a stretch.
    pub fn places(&self, sign: &Sign, within: Range<usize>) -> Vec<usize> {
        let all = self.launches;
        let those =
            |is_it: &dyn Fn(usize) -> bool| Vec::from_iter(within.clone().filter(|&at| is_it(at)));
        match sign {
            Sign::Named(name, stride) => those(&|at| all[at].name == *name)
                .into_iter()
                .step_by(*stride)
                .collect(),
            Sign::Graph(graph) => those(&|at| all[at].graph == *graph),
            Sign::Synchronized(token) => self
                .synchronized(&within)
                .filter(|&at| all[at].token() == *token)
                .collect(),
            Sign::Range(label) => self
                .range_begins(&within)
                .filter(|it| it.1 == *label)
                .map(|it| it.0)
                .collect(),
            Sign::Names(run) => {
                let firsts = within.clone().filter(|&at| all[at].token() == run[0]);
                firsts
                    .filter(|&at| {
                        all[at..within.end]
                            .iter()
                            .take(run.len())
                            .map(Launch::token)
                            .eq(run.iter().copied())
                    })
                    .collect()
            }
        }
    }

    fn synchronized(&self, within: &Range<usize>) -> impl Iterator<Item = usize> {
        let (all, end) = (&self.marks.synchronized, within.end);
        all[all.partition_point(|&at| at < within.start)..]
            .iter()
            .copied()
            .take_while(move |&at| at < end)
    }

    fn range_begins(&self, within: &Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        let (all, end) = (&self.marks.range_begins, within.end);
        all[all.partition_point(|it| it.0 < within.start)..]
            .iter()
            .copied()
            .take_while(move |it| it.0 < end)
    }

    /// The cycle in a stretch that has at least `fewest` steps, of at least `shortest` kernels.
    pub fn find(&self, within: Range<usize>, fewest: usize, shortest: usize) -> Option<Cycle> {
        let all = self.launches;
        let candidates = |signs: &mut dyn Iterator<Item = (u64, usize)>,
                          sign: &dyn Fn(u64, usize) -> Sign,
                          is_strict| {
            let places = group(signs, within.len());
            let candidate = |(key, places): (u64, Vec<usize>)| {
                Candidate::new(
                    sign(key, places[0]),
                    &places,
                    within.len(),
                    fewest,
                    is_strict,
                )
            };
            Vec::from_iter(
                places
                    .into_iter()
                    .filter_map(candidate)
                    .filter(|it| it.length >= shortest),
            )
        };
        let mut graphs = within
            .clone()
            .filter(|&at| all[at].graph != 0)
            .map(|at| (all[at].graph.into(), at));
        let graphs = candidates(&mut graphs, &|graph, _| Sign::Graph(graph as u32), false);
        let mut waits = self.synchronized(&within).map(|at| (all[at].token(), at));
        let waits = candidates(&mut waits, &|token, _| Sign::Synchronized(token), false);
        let mut others = candidates(
            &mut self.range_begins(&within).map(|it| (it.1, it.0)),
            &|label, _| Sign::Range(label),
            false,
        );
        // A pass through a model may have no kernel that its layers lack, only a run of them.
        for length in RUN_LENGTHS {
            let sign = |_, at: usize| {
                Sign::Names(all[at..at + length].iter().map(Launch::token).collect())
            };
            let mut runs = hashes(&all[within.clone()], length).zip(within.clone());
            others.extend(candidates(&mut runs, &sign, length > 1));
        }
        let widest = [&graphs, &waits, &others]
            .into_iter()
            .flatten()
            .map(Candidate::coverage)
            .max()?;
        [graphs, waits, others]
            .into_iter()
            .find_map(|it| self.outermost(it, widest / 2, &within))
    }

    fn outermost(
        &self,
        mut candidates: Vec<Candidate>,
        least_coverage: usize,
        within: &Range<usize>,
    ) -> Option<Cycle> {
        candidates.retain(|it| it.coverage() >= least_coverage);
        for _ in 0..MOST_CHECKED {
            let longest = candidates.iter().map(|it| it.length).max()?;
            let mut best =
                Vec::from_iter(candidates.extract_if(.., |it| it.length * 10 >= longest * 9));
            best.sort_by_cached_key(|it| {
                let run = if let Sign::Names(run) = &it.sign {
                    run.len()
                } else {
                    0
                };
                (run, std::cmp::Reverse(it.even.len()), it.even[0])
            });
            if let Some(cycle) = best
                .iter()
                .take(MOST_CHECKED)
                .find_map(|it| self.check(it, within))
            {
                return Some(cycle);
            }
        }
        None
    }

    /// The cycle, if a candidate's pieces are alike and are more than the runtime's copies.
    fn check(&self, candidate: &Candidate, within: &Range<usize>) -> Option<Cycle> {
        let piece = |at: usize| &self.launches[at..within.end.min(at + candidate.length)];
        let usual = piece(candidate.even[candidate.even.len() / 2]);
        let (runs, vocabulary) = (Runs::of(usual), Vocabulary::of(usual));
        let mut pieces = Vec::from_iter(
            candidate
                .even
                .iter()
                .copied()
                .step_by(candidate.even.len().div_ceil(MOST_CHECKED)),
        );
        // With one whole piece, only what follows it can bear it out.
        pieces.extend((pieces.len() == 1).then(|| candidate.even[0] + candidate.length));
        let alike = Vec::from_iter(pieces.iter().copied().filter(|&at| {
            vocabulary.is_like(&Vocabulary::of(piece(at)))
                && runs.found_in(piece(at)) >= 0.5
                && (!matches!(candidate.sign, Sign::Names(_)) || is_beyond_chance(usual, piece(at)))
        }));
        if alike.len() * 3 <= pieces.len() * 2 || usual.iter().all(|it| it.is_runtime) {
            return None;
        }
        let (evidence, lead) = match candidate.sign {
            Sign::Named(..) => (Evidence::User, 0),
            Sign::Graph(_) => (Evidence::Graph, 0),
            Sign::Synchronized(_) => (Evidence::Synchronization, 0),
            Sign::Range(_) => (Evidence::Range, 0),
            Sign::Names(_) => (
                Evidence::Names,
                self.lead(&alike, candidate.length, within.start),
            ),
        };
        let begin = candidate.even[candidate.even.len() / 2];
        let usual = piece(
            begin
                .checked_sub(lead)
                .filter(|&it| it >= within.start)
                .unwrap_or(begin + candidate.length - lead),
        );
        Some(Cycle {
            sign: candidate.sign.clone(),
            evidence,
            lead,
            length: candidate.length,
            vocabulary,
            runs: Runs::of(usual),
        })
    }

    /// Names do not show where a step begins. That is taken to be at a pause that stands out, or
    /// else where the first step does.
    fn lead(&self, places: &[usize], length: usize, first: usize) -> usize {
        let all = self.launches;
        let busy_until = |at: usize| {
            all[at.saturating_sub(OVERLAPPING)..at]
                .iter()
                .map(|it| it.end)
                .max()
                .unwrap_or(0)
        };
        let pause = |offset: usize| {
            let later = places
                .iter()
                .map(|at| at + length - offset)
                .filter(|&at| at < all.len());
            median(&mut Vec::from_iter(
                later.map(|at| all[at].start.saturating_sub(busy_until(at))),
            ))
            .unwrap_or(0)
        };
        let follows_copy = |offset: usize| {
            let before = all.get(places[0] + length - offset - 1);
            before.is_some_and(|it| it.is_runtime)
        };
        if let Some(offset) = outstanding(&Vec::from_iter((0..length).map(pause)), follows_copy) {
            return offset;
        }
        let agrees = |back: &usize| {
            let equal = places
                .iter()
                .filter(|&at| all[at - back].token() == all[places[0] - back].token());
            equal.count() * 5 >= places.len() * 4
        };
        (1..=(length - 1).min(places[0] - first))
            .take_while(agrees)
            .count()
    }

    /// The cycle that begins with a kernel of the user's choice, at each or at every Nth launch.
    pub fn beginning_with(&self, name: u32) -> Option<Cycle> {
        let all = self.launches;
        let places = self.places(&Sign::Named(name, 1), 0..all.len());
        let pieces = |stride: usize| {
            let edges = Vec::from_iter(
                places
                    .iter()
                    .copied()
                    .step_by(stride)
                    .take(4 * MOST_CHECKED),
            );
            Vec::from_iter(edges.windows(2).map(|it| &all[it[0]..it[1]]))
        };
        let repeats = |&stride: &usize| {
            let pieces = pieces(stride);
            let is_alike = |it: &&[&[Launch]]| {
                it[0].len().abs_diff(it[1].len()) * 10 <= it[0].len()
                    && Runs::of(it[0]).found_in(it[1]) >= 0.6
            };
            pieces.len() > 1
                && pieces.windows(2).filter(is_alike).count() * 4 >= (pieces.len() - 1) * 3
        };
        let stride = (1..=MOST_STRIDES).find(repeats).unwrap_or(1);
        let mut pieces = pieces(stride);
        pieces.sort_by_key(|it| it.len());
        let usual = pieces.get(pieces.len() / 2)?;
        Some(Cycle {
            sign: Sign::Named(name, stride),
            evidence: Evidence::User,
            lead: 0,
            length: usual.len(),
            vocabulary: Vocabulary::of(usual),
            runs: Runs::of(usual),
        })
    }
}

/// Which of a step's pauses, listed backwards, is over twice as long as the others. Those around a
/// row of the runtime's copies are no rivals to each other, since the host waits for each copy.
fn outstanding(pauses: &[u64], follows_copy: impl Fn(usize) -> bool) -> Option<usize> {
    let count = pauses.len();
    let longest = (0..count).rev().max_by_key(|&at| pauses[at])?;
    let beside = |distance: usize| (longest + distance) % count;
    let is_linked = |distance: &usize| follows_copy(beside(*distance));
    let before = (0..count).take_while(is_linked).count();
    let after = (0..count).rev().take_while(is_linked).count();
    let longest_of = |distances: Range<usize>| distances.map(|it| pauses[beside(it)]).max();
    let rival = longest_of(before + 1..count - after).or_else(|| longest_of(1..count))?;
    (pauses[longest] > 2 * rival).then_some(longest)
}

/// How often the outermost cycle within one step repeats, on whichever GPUs, if it is at least half of the step.
pub(super) fn layers(step: &[Launch]) -> Option<u64> {
    let places = group(
        &mut step.iter().map(|it| it.name.into()).zip(0..),
        step.len(),
    );
    let even = places.values().filter_map(|it| {
        Some((
            Candidate::new(Sign::Graph(0), it, step.len(), 3, false)?,
            it.len(),
        ))
    });
    let repeats = |it: &Candidate| {
        let names = |at: usize| step[at..].iter().take(it.length).map(|it| it.name);
        let equal = it
            .even
            .windows(2)
            .filter(|pair| names(pair[0]).eq(names(pair[1])));
        equal.count() * 2 >= it.even.len() - 1
    };
    let even = Vec::from_iter(
        even.filter(|(it, _)| (it.coverage() + it.length) * 2 >= step.len() && repeats(it)),
    );
    let longest = even.iter().map(|it| it.0.length).max()?;
    let mut counts = Vec::from_iter(
        even.iter()
            .filter(|it| it.0.length * 10 >= longest * 9)
            .map(|it| it.1 as u64),
    );
    counts.sort_unstable();
    counts.get((counts.len() - 1) / 2).copied()
}

impl Candidate {
    /// There are many different runs of names, so that some would look roughly even by chance.
    fn new(
        sign: Sign,
        places: &[usize],
        total: usize,
        fewest: usize,
        is_strict: bool,
    ) -> Option<Self> {
        let distances = || places.windows(2).map(|pair| pair[1] - pair[0]);
        let is_named = matches!(sign, Sign::Names(_));
        let length =
            median(&mut Vec::from_iter(distances())).filter(|&it| it > usize::from(is_named))?;
        let is_even = Vec::from_iter(
            distances().map(|it| it.abs_diff(length) <= if is_strict { 0 } else { length / 4 }),
        );
        let even = Vec::from_iter(
            places
                .iter()
                .zip(&is_even)
                .filter(|it| *it.1)
                .map(|it| *it.0),
        );
        // Another phase may have the sign at another distance, but not between these.
        let span = is_even.iter().position(|&it| it)?..=is_even.iter().rposition(|&it| it)?;
        let is_steady = even.len() * 4 >= span.count() * 3 && even.len() + 1 >= fewest;
        (is_steady && (even.len() + 1) * length * 4 >= total).then_some(Self { sign, length, even })
    }

    fn coverage(&self) -> usize {
        self.even.len() * self.length
    }
}

/// The places of each key. Nothing if there are so many keys that there can be no cycle.
fn group(keys: &mut dyn Iterator<Item = (u64, usize)>, total: usize) -> FxHashMap<u64, Vec<usize>> {
    let mut places = FxHashMap::<u64, Vec<usize>>::default();
    for (key, at) in keys {
        places.entry(key).or_default().push(at);
        if places.len() > total / 8 + 1024 {
            return FxHashMap::default();
        }
    }
    places
}

/// A hash of each run of this many kernels.
fn hashes(launches: &[Launch], length: usize) -> impl Iterator<Item = u64> {
    let mix = |hash: u64, it: &Launch| {
        (hash.rotate_left(23) ^ it.token()).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    };
    launches
        .windows(length)
        .map(move |run| run.iter().fold(1, mix))
}

fn median<T: Ord + Copy>(values: &mut [T]) -> Option<T> {
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable(middle).1)
}
