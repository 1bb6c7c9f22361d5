//! Cuts a window of kernels into steps: by the best cycle first, then by others in what is left.

use std::ops::Range;
use std::sync::Arc;

use super::cycle::{Cycle, Sign, Window};
use super::launch::Launch;
use super::likeness::Vocabulary;
use crate::model::Evidence;

/// A cycle is sought among at most this many kernels at a time, unless none is found there.
const SAMPLE: usize = 1 << 17;
/// The most searches in one window, and the most cycles that are remembered.
const MOST_SEARCHES: usize = 24;
const MOST_CYCLES: usize = 8;
/// The steps of another phase have at least this part of the kernels of the first cycle's. Shorter
/// ones are the layers of a single pass, or a loop of start-up.
const SHORTEST: usize = 4;

/// The kernels of one step.
#[derive(Clone)]
pub(super) struct Piece {
    pub kernels: Range<usize>,
    pub evidence: Evidence,
    pub cycle: Option<Arc<Cycle>>,
}

#[derive(Default)]
pub(super) struct Cutter {
    /// For each name, whether the user said that it begins a step. Empty if they did not say.
    anchors: Vec<bool>,
    cycles: Vec<Arc<Cycle>>,
    searches: usize,
    /// Ever rarer searches keep a long trace without a cycle cheap.
    fruitless_windows: u64,
}

impl Cutter {
    pub fn new(anchors: Vec<bool>) -> Self {
        Self {
            anchors,
            ..Self::default()
        }
    }

    /// The steps, in order. A window's last one may be unfinished.
    pub fn cut(&mut self, window: Window) -> Vec<Piece> {
        let all = 0..window.launches.len();
        if !self.anchors.is_empty() {
            let named = window
                .launches
                .iter()
                .find(|it| self.anchors[it.name as usize]);
            let is_new = self.cycles.is_empty();
            self.cycles.extend(
                named
                    .filter(|_| is_new)
                    .and_then(|it| window.beginning_with(it.name))
                    .map(Arc::new),
            );
            return self
                .cycles
                .first()
                .map_or(Vec::new(), |cycle| at_each_sign(window, cycle, all));
        }
        if let Some(pieces) = by_step_ranges(window).or_else(|| only_graph_launch(window.launches))
        {
            return pieces;
        }
        self.fruitless_windows += 1;
        self.searches = if self.fruitless_windows.is_power_of_two() {
            MOST_SEARCHES
        } else {
            0
        };
        let (known, mut pieces) = (self.cycles.len(), Vec::new());
        self.cut_stretch(window, all, 0, &mut pieces);
        if self.cycles.len() > known || self.searches == MOST_SEARCHES {
            self.fruitless_windows = 0;
        }

        pieces
    }

    /// Tries the known cycles from this place among them on, and then looks for a new one.
    fn cut_stretch(
        &mut self,
        window: Window,
        within: Range<usize>,
        tried: usize,
        pieces: &mut Vec<Piece>,
    ) {
        let shortest = self.cycles.first().map_or(0, |it| it.length / SHORTEST);
        if within.len() < 2 * shortest.max(1) {
            return;
        }
        if tried == self.cycles.len() {
            let is_worth_it = within.len() * 16 >= shortest * SHORTEST * 3
                && self.searches > 0
                && tried < MOST_CYCLES;
            self.searches -= usize::from(is_worth_it);
            let (middle, fewest) = (
                within.start.midpoint(within.end),
                if tried == 0 { 3 } else { 2 },
            );
            let sample = middle.saturating_sub(SAMPLE / 2).max(within.start)
                ..within.end.min(middle + SAMPLE / 2);
            let find = |within| window.find(within, fewest, shortest);
            let is_sure = |it: &Cycle| {
                sample == within || it.evidence != Evidence::Names || it.length >= SAMPLE / 1024
            };
            let found = is_worth_it.then(|| {
                find(sample.clone())
                    .filter(is_sure)
                    .or_else(|| find(within.clone()).filter(|_| sample != within))
            });
            let Some(cycle) = found.flatten() else { return };
            self.cycles.push(Arc::new(cycle));
        }
        let mut done = within.start;
        let found = by_cycle(window, &self.cycles[tried].clone(), within.clone());
        for piece in found.into_iter().map(Some).chain([None]) {
            let rest = done..piece.as_ref().map_or(within.end, |it| it.kernels.start);
            let before = pieces.len();
            self.cut_stretch(window, rest.clone(), tried + 1, pieces);
            // Between two steps, pieces that are like no other are steps all the same.
            if let Some(cycle) = piece
                .as_ref()
                .and_then(|it| it.cycle.as_ref())
                .filter(|_| pieces.len() == before && done > within.start && !rest.is_empty())
            {
                pieces.extend(
                    at_each_sign(window, cycle, rest)
                        .into_iter()
                        .filter(|it| it.kernels.len() * 2 > cycle.length),
                );
            }
            done = piece.as_ref().map_or(done, |it| it.kernels.end);
            pieces.extend(piece);
        }
    }
}

fn piece(cycle: &Arc<Cycle>, kernels: Range<usize>) -> Piece {
    Piece {
        kernels,
        evidence: cycle.evidence,
        cycle: Some(cycle.clone()),
    }
}

fn edges(window: Window, cycle: &Cycle, within: &Range<usize>) -> Vec<usize> {
    let places = window.places(&cycle.sign, within.clone()).into_iter();
    places
        .map(|at| at.saturating_sub(cycle.lead).max(within.start))
        .collect()
}

/// A step from each sign to the next, whatever it holds. The last has the usual length at most.
fn at_each_sign(window: Window, cycle: &Arc<Cycle>, within: Range<usize>) -> Vec<Piece> {
    let edges = edges(window, cycle, &within);
    let last = edges
        .last()
        .map(|&at| at..within.end.min(at + cycle.length))
        .filter(|it| it.len() * 2 > cycle.length);
    edges
        .windows(2)
        .map(|it| it[0]..it[1])
        .chain(last)
        .map(|it| piece(cycle, it))
        .collect()
}

/// The stretches that are like a cycle's step: at its signs, and beside those where a sign is missing,
/// as a graph's is from the first pass.
fn by_cycle(window: Window, cycle: &Arc<Cycle>, within: Range<usize>) -> Vec<Piece> {
    let (length, all) = (cycle.length, window.launches);
    let has_its_kernels = |kernels: &Range<usize>| {
        cycle
            .vocabulary
            .is_like(&Vocabulary::of(&all[kernels.clone()]))
    };
    let is_step = |kernels: &Range<usize>| {
        kernels.len() * 2 > length && cycle.runs.found_in(&all[kernels.clone()]) > 0.5
    };
    let is_unsigned_step = |kernels: &Range<usize>| is_step(kernels) && has_its_kernels(kernels);
    let (edges, mut steps) = (edges(window, cycle, &within), Vec::<Range<usize>>::new());
    for (nth, &start) in edges.iter().enumerate() {
        let done = steps.last().map_or(within.start, |it| it.end);
        let mut later = edges[nth + 1..].iter().copied().take(length);
        let next = later
            .find(|&at| (at - start) * 4 >= length * 3)
            .filter(|&at| (at - start) * 4 <= length * 5);
        let own = start..next.unwrap_or(within.end.min(start + length));
        let own = own.start
            ..edges
                .get(nth + 1)
                .filter(|&&at| next.is_none() && at > start + length / 2)
                .map_or(own.end, |&at| own.end.min(at));
        if start < done
            || !(next.is_some() && has_its_kernels(&own)
                || is_step(&own) && (next.is_none() && done == start || has_its_kernels(&own)))
        {
            continue;
        }
        let (first, mut end) = (steps.len(), start);
        while let Some(earlier) =
            Some(end.saturating_sub(length).max(done)..end).filter(is_unsigned_step)
        {
            end = earlier.start;
            steps.push(earlier);
        }
        steps[first..].reverse();
        steps.push(own);
    }
    while let Some(later) = steps
        .last()
        .map(|it| it.end..within.end.min(it.end + length))
        .filter(is_unsigned_step)
    {
        steps.push(later);
    }
    steps
        .into_iter()
        .map(|kernels| piece(cycle, kernels))
        .collect()
}

/// The steps that the program or a profiler has marked as such.
fn by_step_ranges(window: Window) -> Option<Vec<Piece>> {
    let (begins, all) = (&window.marks.step_begins, window.launches);
    let evidence = if window.marks.are_profilers {
        Evidence::StepMark
    } else {
        Evidence::Range
    };
    let ends = begins.iter().skip(1).copied().chain([all.len()]);
    let piece = |(&start, end): (&usize, usize)| {
        let last = all[start..end]
            .iter()
            .rposition(|it| it.step_range == all[start].step_range)
            .unwrap_or(0);
        Piece {
            kernels: start..start + last + 1,
            evidence,
            cycle: None,
        }
    };
    let pieces = Vec::from_iter(begins.iter().zip(ends).map(piece));
    let covered: usize = pieces.iter().map(|it| it.kernels.len()).sum();
    (window.marks.are_profilers || pieces.len() > 1 && covered * 2 >= all.len()).then_some(pieces)
}

/// A trace of one launch of a graph is one step, although its layers repeat.
fn only_graph_launch(launches: &[Launch]) -> Option<Vec<Piece>> {
    let mut firsts = (0..launches.len()).filter(|&at| launches[at].graph != 0);
    let first = firsts.next().filter(|_| firsts.next().is_none())?;
    let nodes = launches.iter().filter(|it| it.is_in_graph).count();
    let end = launches.iter().rposition(|it| it.is_in_graph)? + 1;
    (nodes * 2 > launches.len() && first < end).then(|| {
        vec![Piece {
            kernels: first..end,
            evidence: Evidence::Graph,
            cycle: None,
        }]
    })
}

impl Piece {
    /// The names by which such a step is known, and how many of its kernels come before their last.
    pub fn anchor(&self, first: &Launch) -> (Vec<u32>, usize) {
        match self.cycle.as_deref() {
            Some(Cycle {
                sign: Sign::Names(run),
                lead,
                ..
            }) => (
                run.iter().map(|&it| it as u32).collect(),
                lead + run.len() - 1,
            ),
            _ => (vec![first.name], 0),
        }
    }
}
