//! A packet or copy for a made-up trace.

use crate::Comparison;
use crate::format::event::{Event, MemoryCopy};
use crate::format::record::{self, Kind, outcome};

/// A packet or copy. It starts out pending, with the barrier bit, in no context.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub(super) kind: Kind,
    pub(super) argument: u32,
    pub(super) flags: u8,
    pub(super) context: u32,
    pub(super) submit_ns: Option<u64>,
    pub(super) times: Option<(u64, u64)>,
    pub(super) outcome: u64,
    operands: [u64; 12],
    operand_count: usize,
}

impl Work {
    /// A packet of any kind; see [`Kind`] for its argument.
    pub fn new(kind: Kind, argument: u32) -> Self {
        Self {
            kind,
            argument,
            flags: record::BARRIER_BIT,
            context: 0,
            submit_ns: None,
            times: None,
            outcome: outcome::PENDING,
            operands: [0; 12],
            operand_count: 0,
        }
    }

    /// A kernel with this launch id.
    pub fn kernel(launch: u32) -> Self {
        Self::new(Kind::Kernel, launch)
    }

    /// A barrier that waits for all of up to five signals.
    pub fn barrier_and(signals: &[u64]) -> Self {
        Self::new(Kind::BarrierAnd, 0).with_operands(1, signals)
    }

    /// A barrier that waits for one of up to five signals.
    pub fn barrier_or(signals: &[u64]) -> Self {
        Self::new(Kind::BarrierOr, 0).with_operands(1, signals)
    }

    /// A barrier that waits for a signal's value.
    pub fn barrier_value(signal: u64, until: Comparison) -> Self {
        let operands = [
            signal,
            until.value as u64,
            until.mask as u64,
            until.condition as u64,
        ];
        Self::new(Kind::BarrierValue, 0).with_operands(1, &operands)
    }

    /// A copy between GPUs or the host (`None`) after up to nine signals, for
    /// [`super::Synthetic::copy`].
    pub fn copy(source: Option<u32>, destination: Option<u32>, bytes: u64, after: &[u64]) -> Self {
        let mut copy = MemoryCopy {
            bytes,
            source,
            destination,
            ..MemoryCopy::default()
        };
        copy.dependencies[..after.len()].copy_from_slice(after);
        Self::new(Kind::Copy, 0).with_operands(0, &copy.encode().1)
    }

    /// When it was submitted. The default is its start, or else the latest time in the trace.
    pub fn at(self, submit_ns: u64) -> Self {
        Self {
            submit_ns: Some(submit_ns),
            ..self
        }
    }

    /// It finished with these stamps.
    pub fn ran(self, start_ns: u64, end_ns: u64) -> Self {
        Self {
            times: Some((start_ns, end_ns)),
            ..self
        }
    }

    /// It has one of the [`outcome`] codes.
    pub fn outcome(self, outcome: u64) -> Self {
        Self { outcome, ..self }
    }

    /// It was given no signal, as in light mode.
    pub fn untracked(self) -> Self {
        self.outcome(outcome::NO_SIGNAL)
    }

    /// It has this completion signal of the program's.
    pub fn signal(self, handle: u64) -> Self {
        self.with_operands(0, &[handle])
    }

    /// A kernel's own packet waits for this signal, as an extended dispatch can.
    pub fn after(self, handle: u64) -> Self {
        self.with_operands(1, &[handle])
    }

    /// It was submitted in this context.
    pub fn context(self, context: u32) -> Self {
        Self { context, ..self }
    }

    /// It lacks the barrier bit.
    pub fn unordered(self) -> Self {
        Self {
            flags: self.flags & !record::BARRIER_BIT,
            ..self
        }
    }

    /// It was meant to run alone.
    pub fn serialized(self) -> Self {
        Self {
            flags: self.flags | record::SERIALIZED,
            ..self
        }
    }

    pub(super) fn operands(&self) -> &[u64] {
        &self.operands[..self.operand_count]
    }

    fn with_operands(mut self, first: usize, operands: &[u64]) -> Self {
        self.operands[first..][..operands.len()].copy_from_slice(operands);
        self.operand_count = self.operand_count.max(first + operands.len());
        self
    }
}
