//! The members of a job: each GPU that a process drives, and the rank that users know it by.

use crate::Trace;
use std::collections::{BTreeMap, BTreeSet};

/// The members' ranks, by a trace's place and a GPU's number.
#[derive(Default)]
pub struct Ranks {
    /// The size of its largest communicator, and its rank there.
    largest: BTreeMap<(usize, u32), (u32, u32)>,
    launched: BTreeMap<usize, Option<u32>>,
}

impl Ranks {
    /// `gpus` has the GPU of each of the trace's communicators.
    pub fn add(&mut self, process: usize, trace: &Trace, gpus: &[Option<u32>]) {
        self.launched.insert(process, trace.process.rank);
        for (communicator, gpu) in trace.communicators.iter().zip(gpus) {
            let new = (communicator.size.unwrap_or(0), communicator.rank);
            if let Some(gpu) = *gpu {
                // Of equals the first counts, which is the one that others are split from.
                let known = self.largest.entry((process, gpu)).or_insert(new);
                *known = if new.0 > known.0 { new } else { *known };
            }
        }
    }

    /// Whether RCCL's ranks tell the members apart, and the launcher's do not.
    fn takes_rccls(&self) -> bool {
        let are_distinct = |ranks: BTreeSet<u32>| ranks.len() == self.largest.len();
        let launched = self.largest.keys().filter_map(|it| self.launched[&it.0]);
        !are_distinct(launched.collect())
            && are_distinct(self.largest.values().map(|it| it.1).collect())
    }

    pub fn settle(self) -> impl Fn(usize, u32) -> Option<u32> {
        let takes_rccls = self.takes_rccls();
        move |process, gpu| match takes_rccls {
            true => Some(self.largest.get(&(process, gpu))?.1),
            false => *self.launched.get(&process)?,
        }
    }
}

/// Gives RCCL's ranks to processes of one GPU each that no launcher has numbered, as vLLM's workers.
pub(crate) fn number_workers(traces: &mut [Trace]) {
    let mut ranks = Ranks::default();
    for (place, trace) in traces.iter().enumerate() {
        let gpus = trace
            .communicators
            .iter()
            .map(|it| trace.gpu_at(&it.pci_address));
        ranks.add(place, trace, &Vec::from_iter(gpus));
    }
    let places = BTreeMap::from_iter(
        ranks
            .largest
            .iter()
            .map(|(member, &place)| (member.0, place)),
    );
    if ranks.takes_rccls() && places.len() == ranks.largest.len() {
        for (place, trace) in traces.iter_mut().enumerate() {
            let (size, rank) = places.get(&place).copied().unzip();
            (trace.process.rank, trace.process.world_size) = (rank, size.filter(|&size| size != 0));
        }
    }
}
