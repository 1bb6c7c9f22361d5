//! What the outcomes of some packets of a queue prove about the others.
//!
//! Once a packet at or after one with the barrier bit has finished, all before that one have. A barrier has finished once anything
//! after it has.

use crate::State;
use crate::format::record::{self, Words, outcome};

/// What a record says of its own end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Timed,
    InvalidTimes,
    NoStamps,
    Pending,
    Untracked,
    Abandoned,
}

impl Outcome {
    #[inline]
    pub fn of(record: Words) -> Self {
        let (start, end) = (record[record::START], record[record::OUTCOME]);
        match end {
            outcome::FIRST_TIME.. if start != 0 && start <= end => Self::Timed,
            outcome::FIRST_TIME.. => Self::InvalidTimes,
            outcome::PENDING => Self::Pending,
            outcome::NO_STAMPS => Self::NoStamps,
            outcome::ABANDONED => Self::Abandoned,
            _ => Self::Untracked,
        }
    }

    #[inline]
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Timed | Self::InvalidTimes | Self::NoStamps)
    }

    /// The state, if no other record has a bearing on it.
    #[inline]
    pub fn state(self) -> State {
        match self {
            Self::Timed => State::Timed,
            Self::InvalidTimes => State::InvalidTimes,
            Self::NoStamps => State::Untimed,
            Self::Pending => State::Unfinished,
            Self::Untracked => State::Unknown,
            Self::Abandoned => State::Abandoned,
        }
    }
}

/// How far a queue is known to have come. Places count its packets in the file, from 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub packets: u64,
    /// The place of the latest packet with the barrier bit.
    last_barrier_bit: u64,
    /// All before this place have finished, since a packet with the barrier bit has started there.
    pub finished_before: u64,
    /// All before this place have started, and so the barriers among them have finished.
    started_before: u64,
}

impl Progress {
    /// Takes in the queue's next packet.
    #[inline]
    pub fn add(&mut self, barrier_bit: bool, outcome: Outcome) {
        if barrier_bit {
            self.last_barrier_bit = self.packets;
        }
        if outcome.is_finished() {
            (self.finished_before, self.started_before) = (self.last_barrier_bit, self.packets);
        }
        self.packets += 1;
    }

    /// Takes in the queue's next packets. `later` began at nothing, and `has_finished` says whether
    /// any of them has.
    pub fn append(&mut self, later: Self, has_finished: bool, begins_with_barrier_bit: bool) {
        let earlier = *self;
        let barrier_bit_at = |place: u64| match place {
            0 if !begins_with_barrier_bit => earlier.last_barrier_bit,
            _ => earlier.packets + place,
        };
        self.last_barrier_bit = barrier_bit_at(later.last_barrier_bit);
        if has_finished {
            self.finished_before = barrier_bit_at(later.finished_before);
            self.started_before = earlier.packets + later.started_before;
        }
        self.packets += later.packets;
    }

    /// The state of a packet whose own outcome does not say that it finished.
    pub fn infer(
        &self,
        place: u64,
        own: Outcome,
        is_barrier: bool,
        behind_unfinished: bool,
    ) -> State {
        let overtaken = place < self.started_before;
        if place < self.finished_before || is_barrier && overtaken {
            State::Untimed
        } else if own == Outcome::Untracked && behind_unfinished && !overtaken {
            State::Unfinished
        } else {
            own.state()
        }
    }
}
