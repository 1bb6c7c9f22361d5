//! The members of a job: each GPU that a process drives, and the rank that users know it by.

use crate::{Collectives, Trace};
use std::collections::{BTreeMap, BTreeSet};

/// The members' ranks, by a trace's place and a GPU's number.
#[derive(Default)]
pub struct Ranks {
    /// The size of its largest communicator, and its rank there.
    largest: BTreeMap<(usize, u32), (u32, u32)>,
    launched: BTreeMap<usize, Option<u32>>,
}

impl Ranks {
    pub fn add(&mut self, process: usize, trace: &Trace, collectives: &Collectives) {
        self.launched.insert(process, trace.process.rank);
        for (communicator, gpu) in trace.communicators.iter().zip(collectives.gpus()) {
            let new = (communicator.size.unwrap_or(0), communicator.rank);
            if let Some(gpu) = *gpu {
                // Of equals the first counts, which is the one that others are split from.
                let known = self.largest.entry((process, gpu)).or_insert(new);
                *known = if new.0 > known.0 { new } else { *known };
            }
        }
    }

    /// The launcher's ranks if those tell the members apart, and otherwise RCCL's if those do.
    pub fn settle(self) -> impl Fn(usize, u32) -> Option<u32> {
        let are_distinct = |ranks: BTreeSet<u32>| ranks.len() == self.largest.len();
        let launched = self.largest.keys().filter_map(|it| self.launched[&it.0]);
        let own = self.largest.values().map(|it| it.1);
        let takes_own = !are_distinct(launched.collect()) && are_distinct(own.collect());
        move |process, gpu| match takes_own {
            true => Some(self.largest.get(&(process, gpu))?.1),
            false => *self.launched.get(&process)?,
        }
    }
}
