//! Spends the reruns on the suspects, as many at a time as do not overlap.

use crate::case::{self, Case, Verdict};
use crate::program::Program;
use hsatap_trials::Exchange;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What one rerun may try, and so leave on the disk.
const MOST_TRIALS: usize = 64;
const MOST_BYTES: u64 = 512 << 20;
/// Whether each rerun of a batch reverses its pairs.
const ORDERS: [bool; 3] = [true, false, false];

pub struct Search {
    pub(crate) programs: Vec<Program>,
    /// Each with the place of its program. The likeliest come first.
    pub(crate) cases: Vec<(usize, Case)>,
    pub(crate) runs: u32,
}

/// Equal for the cases of one finding: a program, and two signatures in either order.
pub(crate) type Subject = (usize, [u32; 2]);

pub(crate) fn subject((program, case): &(usize, Case)) -> Subject {
    let [first, second] = &case.pair.sides;
    let mut signatures =
        [first, case.pair.free.as_ref().unwrap_or(second)].map(|it| it.work.signature);
    signatures.sort_unstable();
    (*program, signatures)
}

impl Search {
    pub fn new(programs: Vec<Program>) -> Self {
        let mut cases = Vec::new();
        for (place, program) in programs.iter().enumerate() {
            let mut seen = FxHashSet::default();
            let pairs = program.finder.pairs().into_iter();
            let distinct = pairs
                .filter(|it| seen.insert(it.sides.each_ref().map(|it| (it.number, it.work.node))));
            cases.extend(distinct.map(|pair| (place, Case::new(program, pair))));
        }
        Self {
            programs,
            cases,
            runs: 1,
        }
    }

    /// How many pairs of kernels or calls are suspects.
    pub fn suspects(&self) -> usize {
        FxHashSet::from_iter(self.cases.iter().map(subject)).len()
    }

    /// Has `rerun` run the program until it has run `most_runs` times, or nothing is left to learn.
    /// That gets a new folder in `scratch` to talk through, and the longest that kernels may be held.
    pub fn settle<E: From<io::Error>>(
        &mut self,
        scratch: &Path,
        most_runs: u32,
        mut rerun: impl FnMut(&Path, Duration) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.runs < most_runs
            && let batch = self.next_batch()
            && !batch.is_empty()
        {
            // For each case, the folder of each rerun and its place among the trials there.
            let mut answers = FxHashMap::<usize, Vec<(PathBuf, usize)>>::default();
            let (mut open, mut doubtful) = (batch.clone(), FxHashSet::default());
            let folder = scratch.join(format!("batch-{}", self.runs));
            for is_reversed in ORDERS {
                if open.is_empty() || self.runs == most_runs {
                    break;
                }
                self.runs += 1;
                let own = folder.join(self.runs.to_string());
                self.ask(&own, &open, is_reversed, &mut answers)?;
                rerun(
                    &own,
                    Duration::from_nanos(open.iter().map(|&it| self.cases[it].1.patience_ns).sum()),
                )?;
                open.retain(|&at| {
                    let (program, case) = &mut self.cases[at];
                    let name = &self.programs[*program].name;
                    let outcomes =
                        Vec::from_iter(answers[&at].iter().map(|(folder, nth)| {
                            Exchange::new(folder, name.clone()).outcome(*nth)
                        }));
                    if outcomes.iter().any(Option::is_none) || !case::began_alike(&outcomes) {
                        doubtful.insert(at);
                    }
                    let verdict = case.judge(&outcomes);
                    case.verdict =
                        verdict.unwrap_or(Verdict::Untold("--runs allowed no further run"));
                    verdict.is_none()
                });
            }
            self.reopen_tainted(&batch, &doubtful);
            std::fs::remove_dir_all(folder)?;
        }
        Ok(())
    }

    /// In the order in which the program comes to them.
    fn next_batch(&self) -> Vec<usize> {
        let is_confirmed = |it: &&(usize, Case)| matches!(it.1.verdict, Verdict::Changed { .. });
        let confirmed = FxHashSet::from_iter(self.cases.iter().filter(is_confirmed).map(subject));
        let steps = |at: usize| {
            (
                self.cases[at].0,
                self.cases[at].1.pair.sides.each_ref().map(|it| it.number),
            )
        };
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (at, entry @ (_, case)) in self.cases.iter().enumerate() {
            let (program, [from, to]) = steps(at);
            let overlaps = |&other: &usize| matches!(steps(other), (same, [start, end]) if same == program && start <= to && from <= end);
            let is_open = case.verdict == Verdict::Untried && !confirmed.contains(&subject(entry));
            if is_open
                && batch.len() < MOST_TRIALS
                && bytes + case.bytes() <= MOST_BYTES
                && !batch.iter().any(overlaps)
            {
                bytes += case.bytes();
                batch.push(at);
            }
        }
        batch.sort_by_key(|&it| steps(it));
        batch
    }

    fn ask(
        &self,
        folder: &Path,
        cases: &[usize],
        is_reversed: bool,
        answers: &mut FxHashMap<usize, Vec<(PathBuf, usize)>>,
    ) -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        for own in cases.chunk_by(|&one, &other| self.cases[one].0 == self.cases[other].0) {
            let program = &self.programs[self.cases[own[0]].0];
            let trials = Vec::from_iter(
                own.iter()
                    .map(|&it| self.cases[it].1.trial(program, is_reversed)),
            );
            Exchange::new(folder, program.name.clone()).ask(&trials)?;
            for (nth, &at) in own.iter().enumerate() {
                answers.entry(at).or_default().push((folder.into(), nth));
            }
        }
        Ok(())
    }

    /// A reversed pair may change all that follows it. So a later pair that did not begin with the
    /// same bytes in each run, or was not reached, has shown nothing yet.
    fn reopen_tainted(&mut self, batch: &[usize], doubtful: &FxHashSet<usize>) {
        let mut changed = FxHashSet::default();
        for at in batch {
            let (program, case) = &mut self.cases[*at];
            let may_have_changed =
                matches!(case.verdict, Verdict::Changed { .. } | Verdict::Untold(_));
            if changed.contains(program) && doubtful.contains(at) {
                case.verdict = Verdict::Untried;
            }
            changed.extend(may_have_changed.then_some(*program));
        }
    }
}
