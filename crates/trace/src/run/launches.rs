//! Which of a folder's traces make up one run.
//!
//! Files of one run have one id, but so may several launches: the attempts of a launcher that
//! restarts its ranks, or all that one traced script starts. The files of each start of ranks name
//! their slots in the job, and a start that fills a slot again belongs to the next launch.

use crate::{Identity, Text};
use std::collections::{BTreeMap, BTreeSet};

/// Sorts files into runs. The oldest comes first, and in each its earliest file.
///
/// Each file's `run` becomes its run's id. Of launches that share an id, the second is `ID#2`.
pub fn into_runs(mut files: Vec<Identity>) -> Vec<Vec<Identity>> {
    files.sort_by_key(|file| file.start_unix_ns);
    let mut replaced = BTreeMap::<Text, Text>::new();
    for file in files.iter().filter(|file| !file.inherited_run.is_empty()) {
        let entry = replaced.entry(file.inherited_run.clone());
        entry.or_insert_with(|| file.run.clone());
    }
    let (mut runs, mut by_id) = (Vec::new(), BTreeMap::<Text, Vec<_>>::new());
    for file in files {
        // Nothing says that files without a run belong together.
        if file.run.is_empty() {
            runs.push(vec![file]);
        } else {
            let id = replaced.get(&file.run).unwrap_or(&file.run);
            by_id.entry(id.clone()).or_default().push(file);
        }
    }
    for (id, files) in by_id {
        for (mut files, number) in launches(files).into_iter().zip(1..) {
            let id = match number {
                1 => id.clone(),
                _ => format!("{id}#{number}").into(),
            };
            files.iter_mut().for_each(|file| file.run = id.clone());
            runs.push(files);
        }
    }
    runs.sort_by_key(|files| files[0].start_unix_ns);
    runs
}

/// The processes that a launcher started together, on one host or on all.
#[derive(Default)]
struct Start {
    /// At least one, the earliest first.
    files: Vec<Identity>,
    slots: BTreeSet<Text>,
    stamp: Text,
    last_seen_ns: u64,
}

impl Start {
    fn began_ns(&self) -> u64 {
        self.files[0].start_unix_ns
    }

    /// Whether a later file with the same attempt's id is of this start. A launcher stops its
    /// ranks before it starts them again, though it may miss a child of theirs.
    fn includes(&self, file: &Identity) -> bool {
        let is_alive = |it: &&Identity| it.last_seen_unix_ns >= file.start_unix_ns;
        let stamps = [&self.stamp, &file.attempt_stamp];
        stamps[0] == stamps[1]
            || stamps.iter().any(|stamp| stamp.is_empty())
            || self.files.iter().filter(is_alive).count() * 2 > self.files.len()
    }

    fn add(&mut self, file: Identity) {
        if self.stamp.is_empty() {
            self.stamp = file.attempt_stamp.clone();
        }
        self.slots.insert(file.attempt_slot.clone());
        self.last_seen_ns = self.last_seen_ns.max(file.last_seen_unix_ns);
        self.files.push(file);
    }

    fn competes_with(&self, other: &Self) -> bool {
        self.files[0].attempt == other.files[0].attempt || !self.slots.is_disjoint(&other.slots)
    }
}

/// Splits files that have one id, and are in the order of their starts.
fn launches(files: Vec<Identity>) -> Vec<Vec<Identity>> {
    let (unlaunched, launched): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.attempt.is_empty());
    let (mut launches, mut current) = (Vec::new(), Vec::<Start>::new());
    for start in starts(launched) {
        let rivals = current.iter().filter(|it| it.competes_with(&start));
        if let Some(ended_ns) = rivals.map(|rival| rival.last_seen_ns).max() {
            // A host that left no trace in the last attempt may have been the first in this one.
            let is_early =
                |it: &mut Start| it.began_ns() > ended_ns && it.last_seen_ns >= start.began_ns();
            let early = current.extract_if(.., is_early).collect();
            launches.push(std::mem::replace(&mut current, early));
        }
        current.push(start);
    }
    launches.push(current);
    let files_of = |starts: Vec<Start>| Vec::from_iter(starts.into_iter().flat_map(|it| it.files));
    let mut launches = Vec::from_iter(launches.into_iter().map(files_of));
    for file in unlaunched {
        let has_begun = |files: &Vec<Identity>| {
            (files.first()).is_some_and(|it| it.start_unix_ns <= file.start_unix_ns)
        };
        let latest = launches.iter().rposition(has_begun).unwrap_or(0);
        launches[latest].push(file);
    }
    for files in &mut launches {
        files.sort_by_key(|file| file.start_unix_ns);
    }
    launches
}

fn starts(files: Vec<Identity>) -> Vec<Start> {
    let (mut starts, mut latest) = (Vec::<Start>::new(), BTreeMap::<Text, usize>::new());
    for file in files {
        let known = latest.get(&file.attempt).copied();
        let known = known.filter(|&at| starts[at].includes(&file));
        let at = known.unwrap_or_else(|| {
            latest.insert(file.attempt.clone(), starts.len());
            starts.push(Start::default());
            starts.len() - 1
        });
        starts[at].add(file);
    }
    starts
}
