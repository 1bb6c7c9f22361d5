//! One suspect pair: the trial that would prove it, and what its outcomes show.

use crate::finder::{Evidence, Pair};
use crate::program::Program;
use crate::work::{Kind, Touch};
use hsatap_trace::Access;
use hsatap_trials::{Choice, Contents, Outcome, Region, Trial};
use std::ops::Range;

/// A larger buffer is compared only this far from each pointer on.
pub const MOST_BUFFER_BYTES: u64 = 64 << 20;
const MOST_TRIAL_BYTES: u64 = 4 * MOST_BUFFER_BYTES;
/// One side is held this long for the other, and some times what both took in the first run.
const LEAST_PATIENCE_NS: u64 = 2_000_000_000;
const SLOWER_WHEN_GATED: u64 = 4;

pub struct Case {
    pub pair: Pair,
    /// The buffer that both may touch comes first.
    pub areas: Vec<Area>,
    /// Whether those cover all that the two may write.
    is_whole: bool,
    pub patience_ns: u64,
    pub verdict: Verdict,
    /// Whether a rerun saw one write what the other touches.
    has_seen_conflict: bool,
}

/// Memory to compare, as it lay in the first run.
pub struct Area {
    side: usize,
    pub touch: Touch,
    pub span: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Untried,
    /// The order changed this many bytes of that area.
    Changed {
        area: usize,
        bytes: u64,
    },
    /// Both orders gave the same bytes.
    Same,
    /// The program orders the two in a way that HIP's calls do not show.
    Blocked,
    Disjoint,
    /// With the reason why the reruns cannot tell.
    Untold(&'static str),
}

impl Case {
    pub fn new(program: &Program, pair: Pair) -> Self {
        let shared = pair.touches.into_iter().enumerate();
        let own = pair
            .sides
            .iter()
            .enumerate()
            .flat_map(|(side, it)| it.work.touches.iter().map(move |&touch| (side, touch)));
        let (mut areas, mut is_whole, mut total) = (Vec::<Area>::new(), true, 0);
        for (side, touch) in shared.chain(own.filter(|it| it.1.access != Access::Read)) {
            let whole = touch.buffer.map_or(touch.span(), |it| it.address..it.end());
            let mut span = whole.clone();
            if whole.end - whole.start > MOST_BUFFER_BYTES {
                span = touch.address..whole.end.min(touch.address + MOST_BUFFER_BYTES);
                is_whole &= touch.bytes.is_some_and(|it| it <= MOST_BUFFER_BYTES);
            }
            if areas.iter().all(|it| it.span.start != span.start) {
                total += span.end - span.start;
                is_whole &= total <= MOST_TRIAL_BYTES;
                areas.extend((total <= MOST_TRIAL_BYTES).then_some(Area { side, touch, span }));
            }
        }
        let ends = pair
            .sides
            .iter()
            .map(|it| program.finder.order.known_ns(it.mark).unwrap_or(u64::MAX));
        let end_ns = ends.max().unwrap_or(0).min(program.trace.end_ns());
        let patience_ns =
            LEAST_PATIENCE_NS + SLOWER_WHEN_GATED * end_ns.saturating_sub(pair.sides[0].ns);
        Self {
            pair,
            areas,
            is_whole,
            patience_ns,
            verdict: Verdict::Untried,
            has_seen_conflict: false,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.areas
            .iter()
            .map(|it| it.span.end - it.span.start)
            .sum()
    }

    /// Whether one is known to write what the other touches.
    pub fn is_known(&self) -> bool {
        self.pair.evidence == Evidence::KnownWrite || self.has_seen_conflict
    }

    pub fn trial(&self, program: &Program, is_reversed: bool) -> Trial {
        let turn = usize::from(is_reversed);
        let choice = |side: usize| {
            let (stream, work) = (self.pair.sides[side].stream, &self.pair.sides[side].work);
            let kernel = program
                .trace
                .kernel_of(work.launch)
                .filter(|_| work.kind == Kind::Kernel);
            Choice {
                stream: stream.number,
                call: work.ordinal,
                node: work.node,
                symbol: kernel.map(|it| it.raw_name.to_string()),
            }
        };
        let region = |it: &Area| Region {
            side: it.side ^ turn,
            position: it.touch.position,
            before: it.touch.address - it.span.start,
            bytes: it.span.end - it.span.start,
        };
        Trial {
            sides: [choice(turn), choice(1 ^ turn)],
            regions: self.areas.iter().map(region).collect(),
            patience_ns: self.patience_ns,
        }
    }

    /// Takes the outcomes so far: reversed, natural, and natural again. Nothing if it needs the next.
    pub fn judge(&mut self, outcomes: &[Option<Outcome>]) -> Option<Verdict> {
        let mut runs = Vec::new();
        for outcome in outcomes {
            let why = match outcome {
                Some(Outcome::Ran(areas)) if areas.len() == self.areas.len() => {
                    runs.push(areas);
                    continue;
                }
                Some(Outcome::Blocked) => return Some(Verdict::Blocked),
                Some(Outcome::Unheld)
                    if self.pair.sides.iter().any(|it| it.work.kind == Kind::Free) =>
                {
                    "a free changes no bytes by itself"
                }
                Some(Outcome::Unheld) => {
                    "HIP ran one of the two without a kernel, so it could not be held"
                }
                Some(Outcome::SharedQueue) => "HIP put both in one hardware queue",
                Some(Outcome::Disturbed) => "other kernels kept running beside them",
                _ => "the rerun did not get through this pair",
            };
            return Some(Verdict::Untold(why));
        }
        let [reversed, natural, ref again @ ..] = runs[..] else {
            return None;
        };
        self.has_seen_conflict = natural[0]
            .as_ref()
            .is_some_and(|it| self.shows_conflict(it));
        let pairs = || {
            natural
                .iter()
                .zip(reversed)
                .map(|(one, other)| one.as_ref().zip(other.as_ref()))
        };
        if pairs()
            .flatten()
            .all(|(one, other)| differences(one, other).next().is_none())
        {
            return Some(match self.is_whole && pairs().all(|it| it.is_some()) {
                false => Verdict::Untold("not all of their memory could be compared"),
                true if self.is_known() => Verdict::Same,
                true => Verdict::Disjoint,
            });
        }
        let again = again.first()?;
        let changed = pairs()
            .zip(again.iter())
            .enumerate()
            .find_map(|(area, (pair, again))| {
                let ((natural, reversed), again) = (pair?, again.as_ref()?);
                let repeats = differences(natural, again).next().is_none();
                let bytes = differences(natural, reversed)
                    .filter(|&at| natural.after.get(at) == again.after.get(at))
                    .count() as u64;
                (repeats && bytes != 0).then_some(Verdict::Changed { area, bytes })
            });
        Some(changed.unwrap_or(Verdict::Untold(
            "they write other bytes in each run, also in one order",
        )))
    }

    /// Whether, in the shared buffer, both wrote the same byte or one wrote what the other reads.
    fn shows_conflict(&self, shared: &Contents) -> bool {
        [[0, 1], [1, 0]].into_iter().any(|[writer, other]| {
            let (touch, start) = (&self.pair.touches[other], self.areas[0].span.start);
            let is_reader = !touch.is_guessed && shared.changes(other).next().is_none();
            // The writer may have left the first bytes of the first element as they were.
            let read = touch.address..touch.address + touch.bytes.unwrap_or(8);
            shared.changes(writer).any(|at| {
                shared.has_changed(other, at) || is_reader && read.contains(&(start + at as u64))
            })
        })
    }
}

/// The offsets that a side changed in either run, and at which the runs ended with different bytes.
/// All others may hold anything, since memory is not cleared.
fn differences<'a>(one: &'a Contents, other: &'a Contents) -> impl Iterator<Item = usize> + 'a {
    let was_changed = move |at| {
        [one, other]
            .iter()
            .any(|it| it.has_changed(0, at) || it.has_changed(1, at))
    };
    let bytes = one.after.iter().zip(&other.after).enumerate();
    bytes
        .filter(move |&(at, (a, b))| a != b && was_changed(at))
        .map(|it| it.0)
}

/// Whether all runs began with the same bytes.
pub fn began_alike(outcomes: &[Option<Outcome>]) -> bool {
    let hashes = |outcome: &Option<Outcome>| match outcome {
        Some(Outcome::Ran(areas)) => Some(Vec::from_iter(
            areas.iter().map(|it| it.as_ref().map(|it| it.hash_before)),
        )),
        _ => None,
    };
    outcomes
        .windows(2)
        .all(|it| hashes(&it[0]) == hashes(&it[1]))
}
