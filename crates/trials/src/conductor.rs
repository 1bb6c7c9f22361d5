//! Decides when each kernel may run. While trials are left, every kernel waits at a gate.
//!
//! Other kernels pass until both sides of the current trial stand at their gates. Then none does, so
//! that all changes to the memory are the two sides' own. Each wait has a deadline, after which the
//! trial is given up and its kernels pass too.

use crate::trial::Outcome;
use std::collections::{BTreeMap, VecDeque};

/// How long one copy of a trial's memory may take.
const COPYING_NS: u64 = 30_000_000_000;

/// A kernel behind a gate.
pub trait Held {
    /// Whether its queue stands at the gate.
    fn has_arrived(&self) -> bool;
    fn open(&mut self);
    /// Asked only after [`Held::open`].
    fn has_ended(&self) -> bool;
}

/// One side of one trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    pub trial: usize,
    pub side: usize,
}

/// The part of a trial that needs the program's memory.
pub trait Stage {
    /// Copies the trial's memory before, between or after its sides, as `nth` says. It is called
    /// until it returns true, and after the third copy the trial has run.
    fn copy(&mut self, trial: usize, nth: usize) -> bool;
    fn give_up(&mut self, trial: usize, outcome: Outcome);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Gathering,
    /// The other kernels that were let in are ending.
    Settling,
    Copying(usize),
    Running(usize),
}

#[derive(Clone, Copy, Default)]
struct Side {
    /// That of its first kernel.
    queue: Option<u32>,
    /// Its kernels that have not been let in.
    waiting: usize,
    /// No further kernel will come.
    is_whole: bool,
}

pub struct Conductor<K> {
    patience_ns: Vec<u64>,
    sides: Vec<[Side; 2]>,
    trial: usize,
    phase: Phase,
    deadline_ns: Option<u64>,
    /// Trials whose other side never came. Only if it comes later was it blocked.
    doubtful: Vec<usize>,
    waiting: BTreeMap<u32, VecDeque<(K, Option<Role>)>>,
    running: Vec<K>,
}

impl<K: Held> Conductor<K> {
    /// With each trial's patience.
    pub fn new(patience_ns: Vec<u64>) -> Self {
        Self {
            sides: vec![Default::default(); patience_ns.len()],
            patience_ns,
            trial: 0,
            phase: Phase::Gathering,
            deadline_ns: None,
            doubtful: Vec::new(),
            waiting: BTreeMap::new(),
            running: Vec::new(),
        }
    }

    /// Takes the next kernel of a queue.
    pub fn add(&mut self, queue: u32, kernel: K, role: Option<Role>) {
        if let Some(Role { trial, side }) = role {
            let side = &mut self.sides[trial][side];
            side.queue.get_or_insert(queue);
            side.waiting += 1;
        }
        self.waiting
            .entry(queue)
            .or_default()
            .push_back((kernel, role));
    }

    /// All kernels of this side have been added.
    pub fn complete(&mut self, role: Role) {
        self.sides[role.trial][role.side].is_whole = true;
    }

    /// The trial whose memory must be left alone.
    pub fn comparing(&self) -> Option<usize> {
        (self.phase != Phase::Gathering).then_some(self.trial)
    }

    /// Whether further kernels need no gate.
    pub fn is_done(&self) -> bool {
        self.trial == self.sides.len() && self.doubtful.is_empty()
    }

    pub fn holds_kernels(&self) -> bool {
        !self.waiting.is_empty() || self.comparing().is_some()
    }

    /// Opens the gates whose time has come. Says whether anything moved.
    pub fn poll(&mut self, now_ns: u64, stage: &mut impl Stage) -> bool {
        let before = (self.trial, self.phase);
        self.running.retain(|kernel| !kernel.has_ended());
        let has_come = |side: &Side| side.queue.is_some() || side.is_whole;
        let sides = &self.sides;
        for trial in self
            .doubtful
            .extract_if(.., |&mut trial| sides[trial].iter().all(has_come))
        {
            stage.give_up(trial, Outcome::Blocked);
        }
        if self.trial < self.sides.len() {
            self.advance(now_ns, stage);
        }
        self.admit() || before != (self.trial, self.phase)
    }

    fn advance(&mut self, now_ns: u64, stage: &mut impl Stage) {
        let (trial, sides) = (self.trial, self.sides[self.trial]);
        let heads = self.waiting.values().filter_map(VecDeque::front);
        let arrived = Vec::from_iter(heads.filter(|it| it.0.has_arrived()).filter_map(|it| it.1));
        let has_arrived = |side| arrived.contains(&Role { trial, side });
        let is_late = self.deadline_ns.is_some_and(|it| now_ns >= it);
        let has_run = |side: Side| side.is_whole && side.waiting == 0 && self.running.is_empty();
        let (next, failure) = match self.phase {
            Phase::Gathering if sides.iter().any(|it| it.is_whole && it.queue.is_none()) => {
                (None, Some(Outcome::Unheld))
            }
            Phase::Gathering if sides[0].queue.is_some() && sides[0].queue == sides[1].queue => {
                (None, Some(Outcome::SharedQueue))
            }
            Phase::Gathering if has_arrived(0) && has_arrived(1) => (Some(Phase::Settling), None),
            Phase::Gathering if is_late => {
                self.doubtful
                    .extend((has_arrived(0) || has_arrived(1)).then_some(trial));
                (None, None)
            }
            Phase::Gathering => {
                // A later trial's kernel may be what the program waits for.
                if arrived.iter().any(|it| it.trial >= trial) {
                    self.deadline_ns
                        .get_or_insert(now_ns + self.patience_ns[trial]);
                }
                return;
            }
            Phase::Settling if self.running.is_empty() => (Some(Phase::Copying(0)), None),
            Phase::Copying(nth) if stage.copy(trial, nth) => {
                ((nth < 2).then_some(Phase::Running(nth)), None)
            }
            Phase::Running(side) if has_run(sides[side]) => (Some(Phase::Copying(side + 1)), None),
            Phase::Running(0) if is_late => (None, Some(Outcome::Blocked)),
            _ if is_late => (None, Some(Outcome::Disturbed)),
            _ => return,
        };
        if let Some(outcome) = failure {
            stage.give_up(trial, outcome);
        }
        self.deadline_ns = next.map(|phase| match phase {
            Phase::Copying(_) => now_ns + COPYING_NS,
            _ => now_ns + self.patience_ns[trial],
        });
        self.phase = next.unwrap_or(Phase::Gathering);
        self.trial += usize::from(next.is_none());
    }

    fn admit(&mut self) -> bool {
        let (trial, phase, before) = (self.trial, self.phase, self.running.len());
        let may_run = |role: Option<Role>| match phase {
            Phase::Gathering => role.is_none_or(|it| it.trial < trial),
            Phase::Running(side) => role == Some(Role { trial, side }),
            _ => false,
        };
        self.waiting.retain(|_, kernels| {
            while let Some((mut kernel, role)) =
                kernels.pop_front_if(|it| may_run(it.1) && it.0.has_arrived())
            {
                if let Some(Role { trial, side }) = role {
                    self.sides[trial][side].waiting -= 1;
                }
                kernel.open();
                self.running.push(kernel);
            }
            !kernels.is_empty()
        });
        self.running.len() != before
    }
}
