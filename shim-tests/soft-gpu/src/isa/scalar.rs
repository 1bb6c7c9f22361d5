//! The scalar ALU (SOP1, SOP2, SOPC and SOPK).

use super::bus::Bus;
use super::control::branch;
use super::wave::Type::{self, B32, I64, U64};
use super::wave::{EXEC, Wave};
use super::{Failure, Outcome, bits, extend};
use crate::memory::{LDS_APERTURE, PRIVATE_APERTURE};

/// The hardware register that holds the top 16 bits of both apertures.
const SH_MEM_BASES: u32 = 15;

/// A result, and the new SCC if the instruction sets it.
type Computed = (u64, Option<bool>);

/// Many opcodes come in pairs: the even one on 32 bits and the odd one on 64.
fn by_parity(opcode: u32) -> Type {
    if opcode % 2 == 1 { U64 } else { B32 }
}

fn sets_scc_if_nonzero(value: u64, kind: Type) -> Computed {
    (value, Some(extend(value, kind.bits(), false) != 0))
}

/// and, or, xor, andn2, orn2, nand, nor and xnor, in the order in which their opcodes come.
fn logic(index: u32, a: u64, b: u64) -> u64 {
    [
        a & b,
        a | b,
        a ^ b,
        a & !b,
        a | !b,
        !(a & b),
        !(a | b),
        !(a ^ b),
    ][index as usize]
}

/// eq, lg, gt, ge, lt and le on signed words, then the same on unsigned ones.
fn compare(index: u32, a: u32, b: u32) -> bool {
    let order = if index < 6 {
        (a as i32).cmp(&(b as i32))
    } else {
        a.cmp(&b)
    };
    [
        order.is_eq(),
        order.is_ne(),
        order.is_gt(),
        order.is_ge(),
        order.is_lt(),
        order.is_le(),
    ][index as usize % 6]
}

fn sources(
    wave: &mut Wave,
    bus: &Bus,
    word: u32,
    [first, second]: [Type; 2],
) -> Outcome<(u64, u64)> {
    let codes = [bits(word, 0, 8), bits(word, 8, 8)];
    wave.fetch_literal(&codes, bus)?;
    Ok((
        wave.operand(codes[0], first)?,
        wave.operand(codes[1], second)?,
    ))
}

fn finish(wave: &mut Wave, word: u32, kind: Type, (value, scc): Computed) {
    wave.set_typed(bits(word, 16, 7), kind, value);
    wave.scc = scc.unwrap_or(wave.scc);
}

pub fn sop2(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let types = match opcode {
        10..=27 => [by_parity(opcode); 2],
        29 | 31 | 39 => [U64, B32],
        33 | 40 => [I64, B32],
        _ => [B32; 2],
    };
    let (a, b) = sources(wave, bus, word, types)?;
    let kind = if opcode == 35 { U64 } else { types[0] };
    let (width, signed) = (kind.bits(), extend(a, kind.bits(), true) as i64);
    let shift = b as u32 % width;
    let computed = match opcode {
        10 | 11 => (if wave.scc { a } else { b }, None), // s_cselect
        12..=27 => sets_scc_if_nonzero(logic(opcode / 2 - 6, a, b), kind),
        28 | 29 => sets_scc_if_nonzero(a << shift, kind), // s_lshl
        30 | 31 => sets_scc_if_nonzero(a >> shift, kind), // s_lshr
        32 | 33 => sets_scc_if_nonzero((signed >> shift) as u64, kind), // s_ashr
        34 | 35 => (((1 << (a as u32 % width)) - 1) << shift, None), // s_bfm
        // s_bfe_u32, i32, u64, i64
        37..=40 => {
            let count = bits(b as u32, 16, 7).min(width - shift);
            sets_scc_if_nonzero(extend(a >> shift, count, matches!(opcode, 38 | 40)), kind)
        }
        _ => arithmetic(opcode, a, b, wave.scc)?,
    };
    finish(wave, word, kind, computed);
    Ok(())
}

/// The SOP2 instructions that exist on 32 bits only.
fn arithmetic(opcode: u32, a: u64, b: u64, scc: bool) -> Outcome<Computed> {
    let (x, y) = (i64::from(a as i32), i64::from(b as i32));
    let carrying = |value: u64| (value, Some(value >> 32 != 0));
    let overflowing = |value: i64| (value as u64, Some(i32::try_from(value).is_err()));
    let choosing = |first: bool| (if first { a } else { b }, Some(first));
    Ok(match opcode {
        0 => carrying(a + b),                              // s_add_u32
        1 => carrying(a.wrapping_sub(b)),                  // s_sub_u32
        2 => overflowing(x + y),                           // s_add_i32
        3 => overflowing(x - y),                           // s_sub_i32
        4 => carrying(a + b + u64::from(scc)),             // s_addc_u32
        5 => carrying(a.wrapping_sub(b + u64::from(scc))), // s_subb_u32
        6 => choosing(x < y),                              // s_min_i32
        7 => choosing(a < b),                              // s_min_u32
        8 => choosing(x > y),                              // s_max_i32
        9 => choosing(a > b),                              // s_max_u32
        36 => (a * b, None),                               // s_mul_i32
        42 => sets_scc_if_nonzero(((x - y) as i32).unsigned_abs().into(), B32), // s_absdiff_i32
        44 => ((a * b) >> 32, None),                       // s_mul_hi_u32
        45 => (((x * y) >> 32) as u64, None),              // s_mul_hi_i32
        46..=49 => carrying((a << (opcode - 45)) + b),     // s_lshl1_add_u32 to s_lshl4_add_u32
        50 => (a & 0xffff | b << 16, None),                // s_pack_ll_b32_b16
        51 => (a & 0xffff | b & 0xffff_0000, None),        // s_pack_lh_b32_b16
        52 => (a >> 16 | b & 0xffff_0000, None),           // s_pack_hh_b32_b16
        _ => return Err(Failure::Unknown),
    })
}

pub fn sop1(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let (source, kind) = match opcode {
        0..=9 => (by_parity(opcode), by_parity(opcode)),
        10..=21 => (by_parity(opcode), B32),
        22 | 23 | 48 => (B32, B32),
        24..=27 => (B32, by_parity(opcode)),
        _ => (U64, U64),
    };
    let code = bits(word, 0, 8);
    wave.fetch_literal(&[code], bus)?;
    let (a, old) = (wave.operand(code, source)?, wave.pair(bits(word, 16, 7)));
    let computed = match opcode {
        0 | 1 => (a, None),                                      // s_mov
        2 | 3 => (if wave.scc { a } else { old }, None),         // s_cmov
        4 | 5 => sets_scc_if_nonzero(!a, kind),                  // s_not
        8 | 9 => (a.reverse_bits() >> (64 - kind.bits()), None), // s_brev
        10..=21 => count_bits(opcode, a, source.bits()),
        22 => (extend(a, 8, true), None),  // s_sext_i32_i8
        23 => (extend(a, 16, true), None), // s_sext_i32_i16
        24 | 25 => (old & !(1 << (a as u32 % kind.bits())), None), // s_bitset0
        26 | 27 => (old | 1 << (a as u32 % kind.bits()), None), // s_bitset1
        28 => (wave.pc, None),             // s_getpc_b64
        // s_setpc_b64
        29 => {
            wave.pc = a;
            return Ok(());
        }
        30 => (std::mem::replace(&mut wave.pc, a), None), // s_swappc_b64
        32..=39 => save_exec(wave, opcode - 32, a),       // s_and_saveexec_b64 and its kin
        48 => sets_scc_if_nonzero((a as i32).unsigned_abs().into(), B32), // s_abs_i32
        51 | 52 => save_exec(wave, opcode - 51, !a), // s_andn1_saveexec_b64, s_orn1_saveexec_b64
        _ => return Err(Failure::Unknown),
    };
    finish(wave, word, kind, computed);
    Ok(())
}

fn save_exec(wave: &mut Wave, operation: u32, mask: u64) -> Computed {
    let old = wave.pair(EXEC);
    let new = logic(operation, mask, old);
    wave.set_pair(EXEC, new);
    (old, Some(new != 0))
}

/// The bit counts and searches. A search that finds nothing gives -1.
fn count_bits(opcode: u32, a: u64, width: u32) -> Computed {
    let inverse = extend(!a, width, false);
    let lowest = |value: u64| {
        if value == 0 {
            u64::MAX
        } else {
            value.trailing_zeros().into()
        }
    };
    let highest = |value: u64| {
        value
            .checked_ilog2()
            .map_or(u64::MAX, |index| (width - 1 - index).into())
    };
    match opcode {
        10 | 11 => sets_scc_if_nonzero(inverse.count_ones().into(), B32), // s_bcnt0
        12 | 13 => sets_scc_if_nonzero(a.count_ones().into(), B32),       // s_bcnt1
        14 | 15 => (lowest(inverse), None),                               // s_ff0
        16 | 17 => (lowest(a), None),                                     // s_ff1
        18 | 19 => (highest(a), None),                                    // s_flbit on bits
        _ => (highest(a.min(inverse)), None), // s_flbit on signed numbers
    }
}

pub fn sopc(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let types = match opcode {
        14 | 15 => [U64, B32],
        18 | 19 => [U64; 2],
        _ => [B32; 2],
    };
    let (a, b) = sources(wave, bus, word, types)?;
    wave.scc = match opcode {
        0..=11 => compare(opcode, a as u32, b as u32),
        12..=15 => a >> (b as u32 % types[0].bits()) & 1 == u64::from(opcode % 2), // s_bitcmp0, s_bitcmp1
        18 => a == b,                                                              // s_cmp_eq_u64
        19 => a != b,                                                              // s_cmp_lg_u64
        _ => return Err(Failure::Unknown),
    };
    Ok(())
}

pub fn sopk(wave: &mut Wave, _bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let register = bits(word, 16, 7);
    let (old, constant) = (wave.scalar(register), word as i16 as u32);
    let mut assign = |computed| finish(wave, word, B32, computed);
    match opcode {
        0 => assign((constant.into(), None)), // s_movk_i32
        14 => assign(arithmetic(2, old.into(), constant.into(), false)?), // s_addk_i32
        15 => assign((old.wrapping_mul(constant).into(), None)), // s_mulk_i32
        // s_getreg_b32
        17 if bits(word, 0, 6) == SH_MEM_BASES => {
            let bases = LDS_APERTURE >> 32 | PRIVATE_APERTURE >> 48;
            assign((
                extend(bases >> bits(word, 6, 5), bits(word, 11, 5) + 1, false),
                None,
            ));
        }
        1 => wave.set_scalar(register, if wave.scc { constant } else { old }), // s_cmovk_i32
        2..=7 => wave.scc = compare(opcode - 2, old, constant), // s_cmpk on signed words
        8..=13 => wave.scc = compare(opcode - 2, old, constant & 0xffff), // s_cmpk on unsigned words
        // s_call_b64
        21 => {
            wave.set_pair(register, wave.pc);
            branch(wave, word);
        }
        _ => return Err(Failure::Unknown),
    }
    Ok(())
}
