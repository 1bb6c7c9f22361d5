//! Whether two stretches of kernels are the same work.

use rustc_hash::FxHashMap;

use super::launch::Launch;

/// Of each stretch, so many kernels are compared.
const MOST_COMPARED: usize = 1 << 16;

/// Which kernels a stretch has, as far as a few hundred bits tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Vocabulary([u64; 8]);

impl Vocabulary {
    #[inline]
    pub fn of(launches: &[Launch]) -> Self {
        let mut bits = [0; 8];
        for launch in launches {
            bits[launch.name as usize / 64 % 8] |= 1 << (launch.name % 64);
        }
        Self(bits)
    }

    /// Whether three quarters of the kernels in either are in both, or all but one.
    pub fn is_like(&self, other: &Self) -> bool {
        let count = |join: fn(u64, u64) -> u64| {
            (0..8)
                .map(|it| join(self.0[it], other.0[it]).count_ones())
                .sum::<u32>()
        };
        let (common, all) = (count(|a, b| a & b), count(|a, b| a | b));
        4 * common >= 3 * all || common > 1 && common + 1 == all
    }
}

/// The short runs of kernels in a stretch, each with its count. They tolerate kernels that another
/// stream puts in between, and tell a cycle from chance.
pub(super) struct Runs {
    counts: FxHashMap<u64, u32>,
    kernels: usize,
}

impl Runs {
    pub fn of(launches: &[Launch]) -> Self {
        let mut counts = FxHashMap::default();
        runs(launches).for_each(|run| *counts.entry(run).or_default() += 1);
        Self {
            counts,
            kernels: launches.len().min(MOST_COMPARED),
        }
    }

    /// The part of these runs that another stretch has too, from 0 to 1.
    pub fn found_in(&self, launches: &[Launch]) -> f64 {
        let mut left = self.counts.clone();
        let mut take = |run| left.get_mut(&run).filter(|it| **it > 0).map(|it| *it -= 1);
        runs(launches).filter_map(&mut take).count() as f64 / self.kernels.max(1) as f64
    }
}

/// Long stretches of a few names share many runs by chance, but then also when one is read backwards.
pub(super) fn is_beyond_chance(one: &[Launch], other: &[Launch]) -> bool {
    let in_place = one
        .iter()
        .zip(other)
        .filter(|(a, b)| a.token() == b.token());
    in_place.count() * 10 >= other.len() * 9 || {
        let (runs, backwards) = (
            Runs::of(one),
            Vec::from_iter(other.iter().take(MOST_COMPARED).rev().copied()),
        );
        2.0 * runs.found_in(other) > 1.0 + runs.found_in(&backwards)
    }
}

/// For each kernel, a hash of it and the two before it on its GPU.
fn runs(launches: &[Launch]) -> impl Iterator<Item = u64> {
    let mut latest = [0u64; 16];
    launches.iter().take(MOST_COMPARED).map(move |launch| {
        let run = &mut latest[usize::from(launch.gpu) % 16];
        *run = (*run << 21 | (u64::from(launch.name) + 1) & 0x1F_FFFF) & u64::MAX >> 1;
        *run ^ u64::from(launch.gpu) << 58
    })
}
