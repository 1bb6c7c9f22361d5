//! An interpreter for gfx906 (Vega 7 nm) machine code.
//!
//! A [`Dispatch`] owns workgroups, a workgroup owns waves, and a wave runs its 64 lanes in step.
//! Opcodes appear as the numbers of the instruction set's manual, with their mnemonics beside them.
#![forbid(unsafe_code)]

mod access;
mod bus;
mod control;
mod dispatch;
mod scalar;
mod shared;
#[cfg(test)]
mod tests;
mod vector;
mod wave;
mod wave_sync;

use std::fmt;

pub use dispatch::{Descriptor, Dispatch, Launch};
pub use wave_sync::{WAVE_SYNC_BARRIERS, WaveSync};

use crate::clock::Clock;
use crate::memory::{Fault, Memory};

/// What a kernel can reach outside itself.
pub struct Environment<'a> {
    pub memory: &'a Memory,
    pub clock: Clock,
    /// Sets the driver event with the given id.
    pub interrupt: &'a dyn Fn(u32),
    /// Only a cooperative queue has these.
    pub wave_sync: Option<&'a WaveSync>,
}

/// Why a kernel handed back control, from least to most work left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    Finished,
    /// It sleeps, presumably until the clock or memory changes.
    Waiting,
    OutOfBudget,
}

/// Why a kernel cannot go on.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Fault(Fault),
    /// It ran `s_trap`, as `abort` and a failed `assert` do.
    Trap,
    Unknown(UnknownInstruction),
}

/// An instruction, or a form of one, that the interpreter lacks.
#[derive(Debug, PartialEq)]
pub struct UnknownInstruction {
    pc: u64,
    /// Distance from the kernel's first instruction.
    offset: i64,
    encoding: &'static str,
    opcode: u32,
    word: u32,
}

impl fmt::Display for UnknownInstruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            pc,
            offset,
            encoding,
            opcode,
            word,
        } = self;
        write!(
            f,
            "unknown instruction at pc {pc:#x} (entry{offset:+}): {encoding} opcode {opcode}, \
             first word {word:#010x}; compile for gfx906 with -O2, or add it to the interpreter"
        )
    }
}

/// Why one instruction failed.
enum Failure {
    Fault(Fault),
    Trap,
    Unknown,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

type Outcome<T = ()> = Result<T, Failure>;

/// `count` bits of `word`, from bit `low` up.
fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

fn bit(word: u32, index: u32) -> bool {
    word >> index & 1 != 0
}

/// The low `count` bits of `value` (0 to 64), widened with zeros or with their sign.
fn extend(value: u64, count: u32, signed: bool) -> u64 {
    match (64 - count, signed) {
        (64, _) => 0,
        (spare, true) => ((value << spare) as i64 >> spare) as u64,
        (spare, false) => value << spare >> spare,
    }
}
