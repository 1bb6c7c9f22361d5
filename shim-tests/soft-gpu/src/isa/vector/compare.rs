//! Vector comparisons (`v_cmp_*` and `v_cmpx_*`).

use std::cmp::Ordering;
use std::num::FpCategory;

use super::alu::{Alu, Operand};
use crate::isa::wave::EXEC;
use crate::isa::{Failure, Outcome, bit};

pub fn execute(alu: &mut Alu, opcode: u32) -> Outcome {
    // Bit 4 marks the form that also writes EXEC, except among the class tests.
    let (plain, writes_exec) = if opcode < 0x20 {
        (opcode & !1, bit(opcode, 0))
    } else {
        (opcode & !0x10, bit(opcode, 4))
    };
    match plain {
        0x10 => alu.binary(|a: f32, classes: u32| {
            bit(classes, class(a.classify(), a.is_sign_negative()))
        })?,
        0x12 => alu.binary(|a: f64, classes: u32| {
            bit(classes, class(a.classify(), a.is_sign_negative()))
        })?,
        0x40..=0x4f => compare::<f32>(alu, opcode % 16)?,
        0x60..=0x6f => compare::<f64>(alu, opcode % 16)?,
        0xa0..=0xa7 => compare::<i16>(alu, opcode % 8)?,
        0xa8..=0xaf => compare::<u16>(alu, opcode % 8)?,
        0xc0..=0xc7 => compare::<i32>(alu, opcode % 8)?,
        0xc8..=0xcf => compare::<u32>(alu, opcode % 8)?,
        0xe0..=0xe7 => compare::<i64>(alu, opcode % 8)?,
        0xe8..=0xef => compare::<u64>(alu, opcode % 8)?,
        _ => return Err(Failure::Unknown),
    }
    if writes_exec {
        alu.wave
            .set_pair(EXEC, alu.wave.pair(alu.mask_destination()));
    }
    Ok(())
}

/// The low bits of the opcode are the set of outcomes that count as true.
fn compare<T: Operand + PartialOrd>(alu: &mut Alu, accepted: u32) -> Outcome {
    alu.binary(|a: T, b: T| {
        let outcome = match a.partial_cmp(&b) {
            Some(Ordering::Less) => 0,
            Some(Ordering::Equal) => 1,
            Some(Ordering::Greater) => 2,
            None => 3,
        };
        bit(accepted, outcome)
    })
}

/// A number's bit in a class mask, which runs from -infinity (2) to +infinity (9). Every NaN counts
/// as quiet.
fn class(category: FpCategory, negative: bool) -> u32 {
    let from_zero = match category {
        FpCategory::Nan => return 1,
        FpCategory::Zero => 0,
        FpCategory::Subnormal => 1,
        FpCategory::Normal => 2,
        FpCategory::Infinite => 3,
    };
    if negative {
        5 - from_zero
    } else {
        6 + from_zero
    }
}
