//! What is asked, and what comes of it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// In the order in which they are to run.
    pub sides: [Choice; 2],
    pub regions: Vec<Region>,
    /// How long one may be held for the other.
    pub patience_ns: u64,
}

/// An operation, in terms that are the same in every run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub stream: u32,
    /// The call's place among the stream's launches, copies and frees.
    pub call: u32,
    /// In a graph's launch, the kernel's place, from 0. Otherwise all the call's kernels are meant.
    pub node: Option<u32>,
    /// That of a kernel of the program's, to notice a run that goes another way.
    pub symbol: Option<String>,
}

/// Memory to compare, around a pointer among one side's arguments.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Region {
    pub side: usize,
    pub position: u32,
    /// How far before the pointer it begins.
    pub before: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// With each region that could be read.
    Ran(Vec<Option<Contents>>),
    /// One side came or ended only after the other was let go.
    Blocked,
    /// A side ran no kernel, and so could not be held.
    Unheld,
    /// Both sides are in one hardware queue.
    SharedQueue,
    /// Other kernels did not end, or the memory could not be read in time.
    Disturbed,
}

/// What became of a region.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub hash_before: u64,
    #[serde(with = "serde_bytes")]
    pub after: Vec<u8>,
    /// For each side, a bit for each byte that it changed.
    changed: [serde_bytes::ByteBuf; 2],
}

impl Contents {
    /// From the bytes before, between and after the two sides.
    pub fn new(before: &[u8], between: &[u8], after: Vec<u8>) -> Self {
        let changes = |old: &[u8], new: &[u8]| {
            let mask = |(old, new): (&[u8], &[u8])| {
                let pairs = old.iter().zip(new).enumerate();
                pairs.fold(0, |mask, (bit, (old, new))| {
                    mask | u8::from(old != new) << bit
                })
            };
            Vec::from_iter(old.chunks(8).zip(new.chunks(8)).map(mask)).into()
        };
        Self {
            hash_before: xxh3_64(before),
            changed: [changes(before, between), changes(between, &after)],
            after,
        }
    }

    /// The offsets of the bytes that a side changed.
    pub fn changes(&self, side: usize) -> impl Iterator<Item = usize> {
        let masks = self.changed[side]
            .iter()
            .enumerate()
            .filter(|it| *it.1 != 0);
        masks.flat_map(|(at, mask)| {
            (0..8)
                .filter(move |bit| mask >> bit & 1 == 1)
                .map(move |bit| at * 8 + bit)
        })
    }

    pub fn has_changed(&self, side: usize, offset: usize) -> bool {
        self.changed[side]
            .get(offset / 8)
            .is_some_and(|mask| mask >> (offset % 8) & 1 == 1)
    }
}
