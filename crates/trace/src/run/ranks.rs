//! Which process of a run is which rank.
//!
//! A process claims the rank that its variables name, and children inherit those. Of several that
//! claim a rank, one keeps it only if all others are plainly its helpers.
//!
//! | Processes that claim one rank | Who keeps it |
//! |---|---|
//! | Only one launched kernels. | that one |
//! | One started the others, which ran no collectives. | the parent |
//! | Only one ran collectives, and the others are its ancestors or descendants, kept to its GPUs, or ran at another time. | that one |
//! | They ran in turn, on the same GPUs or with collectives. | the last |
//! | Workers side by side on different GPUs, as vLLM's are under `srun` | None, and no other process of the run has a rank either. |
//! | Any other case | none |
//!
//! A process that calls `exec` leaves two traces, which both have its rank. A trace file that is opened alone, and the watchdog
//! inside a process, know of no other process and give the rank that it claims.

use crate::format::names::property;
use crate::{Process, ProcessState, Trace};

use std::collections::{BTreeMap, BTreeSet};

/// Leaves each rank, with its `world_size`, to one process at most.
pub fn settle(traces: &mut [Trace]) {
    let claimants = claimants(traces);
    let world_size = main_world_size(&claimants);
    let mut by_rank = BTreeMap::<u32, Vec<&Claimant>>::new();
    for claimant in &claimants {
        let is_in_world = claimant.world_size.is_none() || claimant.world_size == world_size;
        if let Some(rank) = claimant.rank.filter(|_| is_in_world) {
            by_rank.entry(rank).or_default().push(claimant);
        }
    }
    let mut holders = Vec::new();
    for mut rivals in by_rank.into_values() {
        if rivals.iter().any(|it| it.has_worked) {
            rivals.retain(|it| it.has_worked);
        }
        let holds = |it: &&&Claimant| {
            let mut others = rivals.iter().filter(|other| other.traces != it.traces);
            others.all(|other| other.is_helper_of(it))
        };
        match rivals.iter().find(holds) {
            Some(holder) => holders.push((holder.traces.clone(), holder.rank, holder.world_size)),
            // These are workers, so their launcher numbered those who started them, on every host.
            None if rivals.iter().any(|it| it.gpus != rivals[0].gpus) => {
                holders.clear();
                break;
            }
            None => {}
        }
    }
    for trace in traces.iter_mut() {
        (trace.process.rank, trace.process.world_size) = (None, None);
    }
    for (places, rank, world_size) in holders {
        for at in places {
            (traces[at].process.rank, traces[at].process.world_size) = (rank, world_size);
        }
    }
}

/// A process, which leaves one more trace each time that it calls `exec`.
#[derive(Default)]
struct Claimant<'a> {
    traces: Vec<usize>,
    host: &'a str,
    pid: u32,
    ancestors: Vec<u32>,
    rank: Option<u32>,
    world_size: Option<u32>,
    began_ns: u64,
    ended_ns: u64,
    has_worked: bool,
    has_collectives: bool,
    /// The PCI addresses of those that it has given kernels.
    gpus: BTreeSet<&'a str>,
}

impl<'a> Claimant<'a> {
    fn add(&mut self, place: usize, trace: &'a Trace) {
        let process = &trace.process;
        if self.traces.is_empty() {
            let ancestors = process.properties.get(property::ANCESTORS);
            let ancestors = ancestors.into_iter().flat_map(|list| list.split(' '));
            self.ancestors = ancestors.flat_map(str::parse).collect();
            (self.host, self.pid) = (&process.host, process.pid);
            self.rank = claimed(process, property::RANK);
            self.world_size = claimed(process, property::WORLD_SIZE);
            self.began_ns = process.start_unix_ns;
        }
        self.traces.push(place);
        self.began_ns = self.began_ns.min(process.start_unix_ns);
        self.ended_ns = self.ended_ns.max(match process.state {
            ProcessState::Running => u64::MAX,
            _ => process.unix_ns(trace.end_ns()),
        });
        self.has_worked |= trace.accounting.submitted > 0;
        self.has_collectives |= trace.kernels.values().iter().any(|it| it.is_collective);
        let used = trace.all_queues().filter(|it| it.accounting.submitted > 0);
        let used = used.filter_map(|queue| trace.gpu(queue.gpu));
        self.gpus.extend(used.map(|gpu| gpu.pci_address.as_str()));
    }

    fn descends_from(&self, other: &Self) -> bool {
        self.host == other.host && self.ancestors.contains(&other.pid)
    }

    fn is_helper_of(&self, other: &Self) -> bool {
        let came_before = self.ended_ns < other.began_ns;
        let shares_gpus = self.host == other.host && self.gpus.is_subset(&other.gpus);
        match (self.has_collectives, other.has_collectives) {
            (true, false) => false,
            (true, true) => came_before,
            (false, false) => self.descends_from(other) || (came_before && shares_gpus),
            (false, true) => {
                let is_related = self.descends_from(other) || other.descends_from(self);
                is_related || shares_gpus || came_before || other.ended_ns < self.began_ns
            }
        }
    }
}

/// As the file has it, whatever an earlier look at the run has made of it.
fn claimed(process: &Process, key: &str) -> Option<u32> {
    process.properties.get(key)?.parse().ok()
}

fn claimants(traces: &[Trace]) -> Vec<Claimant<'_>> {
    let mut claimants = BTreeMap::<_, Claimant>::new();
    for (place, trace) in traces.iter().enumerate() {
        let process = &trace.process;
        let key = (&process.host, process.pid, claimed(process, property::RANK));
        claimants.entry(key).or_default().add(place, trace);
    }
    claimants.into_values().collect()
}

/// Launchers nest, and each numbers its own. The ranks are those of the one with the most workers.
fn main_world_size(claimants: &[Claimant]) -> Option<u32> {
    let mut workers = BTreeMap::<u32, usize>::new();
    for claimant in claimants {
        if let Some(size) = claimant.world_size {
            *workers.entry(size).or_default() += usize::from(claimant.has_worked);
        }
    }
    let main = workers
        .into_iter()
        .max_by_key(|&(size, workers)| (workers, size));
    main.map(|(size, _)| size)
}
