//! The memory of the trials: where it is in this run, its copies, and the answers made of those.

use crate::objects::arguments::Values;
use crate::sys::process;
use crate::sys::runtime::Runtime;
use hsatap_trials::{Contents, Exchange, Outcome, Role, Stage, Trial};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// Each region's bytes.
type Snapshot = Vec<Option<Vec<u8>>>;

pub struct Memory {
    runtime: Runtime,
    exchange: Exchange,
    pub trials: Vec<Trial>,
    /// Those of each side's call, or else of its first kernel.
    values: Vec<[Option<Values>; 2]>,
    /// The trial that was copied last, and its copies.
    copied: usize,
    snapshots: Vec<Arc<OnceLock<Snapshot>>>,
}

impl Memory {
    pub fn new(runtime: Runtime, exchange: Exchange) -> Self {
        let trials = exchange.trials();
        Self {
            runtime,
            exchange,
            values: trials.iter().map(|_| [None, None]).collect(),
            trials,
            copied: 0,
            snapshots: Vec::new(),
        }
    }

    pub fn locate(&mut self, role: Role, values: Option<Values>) {
        let known = &mut self.values[role.trial][role.side];
        *known = known.take().or(values);
    }

    pub fn regions(&self, trial: usize) -> impl Iterator<Item = Option<Range<u64>>> {
        self.trials[trial].regions.iter().map(move |region| {
            let pointer = self.values[trial][region.side]
                .as_ref()?
                .word(region.position as usize)?;
            let start = pointer.checked_sub(region.before)?;
            Some(start..start.checked_add(region.bytes)?)
        })
    }

    fn answer(&self, trial: usize, outcome: &Outcome) {
        if let Err(error) = self.exchange.answer(trial, outcome) {
            log::warn!("cannot write the outcome of a trial: {error}");
        }
    }
}

impl Stage for Memory {
    /// The copy is made on a thread of its own, since it could have to wait for a held kernel.
    fn copy(&mut self, trial: usize, nth: usize) -> bool {
        if std::mem::replace(&mut self.copied, trial) != trial {
            self.snapshots.clear();
        }
        if self.snapshots.len() == nth {
            let (runtime, regions) = (self.runtime, Vec::from_iter(self.regions(trial)));
            let read = move |it: Range<u64>| runtime.read(it.start, (it.end - it.start) as usize);
            let snapshot = Arc::<OnceLock<Snapshot>>::default();
            self.snapshots.push(Arc::clone(&snapshot));
            // Without a thread, the trial is given up at its deadline.
            let _ = process::spawn(c"hsatap-copy", move || {
                snapshot.get_or_init(|| regions.into_iter().map(|it| read(it?)).collect());
            });
        }
        let is_made = self.snapshots[nth].get().is_some();
        let made = Vec::from_iter(self.snapshots.iter().filter_map(|it| it.get()));
        if let [before, between, after] = made[..] {
            let contents = |at: usize| {
                Some(Contents::new(
                    before[at].as_ref()?,
                    between[at].as_ref()?,
                    after[at].clone()?,
                ))
            };
            self.answer(
                trial,
                &Outcome::Ran((0..after.len()).map(contents).collect()),
            );
            self.snapshots.clear();
        }
        is_made
    }

    fn give_up(&mut self, trial: usize, outcome: Outcome) {
        self.answer(trial, &outcome);
    }
}
