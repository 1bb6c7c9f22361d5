//! Vector moves, integer arithmetic and bit manipulation. Each table gives `None` for an opcode that
//! is not its own.

use super::alu::Alu;
use crate::isa::wave::LANES;
use crate::isa::{Outcome, extend};

pub fn execute(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    moves(alu, opcode)
        .or_else(|| sums(alu, opcode))
        .or_else(|| bitwise(alu, opcode))
        .or_else(|| products(alu, opcode))
        .or_else(|| extremes(alu, opcode))
        .or_else(|| shorts(alu, opcode))
}

fn moves(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x100 => alu.ternary(|a: u32, b: u32, second: bool| if second { b } else { a }), // v_cndmask_b32
        0x140 => Ok(()),                                                                 // v_nop
        0x141 => alu.unary(|a: u32| a), // v_mov_b32
        0x142 => read_lane(alu, alu.wave.active_lanes().next().unwrap_or(0)), // v_readfirstlane_b32
        0x289 => selected_lane(alu).and_then(|lane| read_lane(alu, lane)), // v_readlane_b32
        0x28a => selected_lane(alu).and_then(|lane| write_lane(alu, lane)), // v_writelane_b32
        _ => return None,
    })
}

fn selected_lane(alu: &Alu) -> Outcome<usize> {
    Ok(alu.source_lane(1, 0)? as usize % LANES)
}

fn read_lane(alu: &mut Alu, lane: usize) -> Outcome {
    alu.wave
        .set_scalar(alu.destination(), alu.source_lane(0, lane)?);
    Ok(())
}

fn write_lane(alu: &mut Alu, lane: usize) -> Outcome {
    alu.wave.set_lane(
        alu.destination(),
        lane,
        false,
        alu.source_lane(0, lane)?.into(),
    );
    Ok(())
}

fn sums(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x119 => alu.binary_carry(u32::overflowing_add), // v_add_co_u32
        0x11a => alu.binary_carry(u32::overflowing_sub), // v_sub_co_u32
        0x11b => alu.binary_carry(|a: u32, b: u32| b.overflowing_sub(a)), // v_subrev_co_u32
        0x11c => alu.ternary_carry(u32::carrying_add),   // v_addc_co_u32
        0x11d => alu.ternary_carry(u32::borrowing_sub),  // v_subb_co_u32
        0x11e => alu.ternary_carry(|a: u32, b: u32, borrow| b.borrowing_sub(a, borrow)), // v_subbrev_co_u32
        0x134 if alu.saturates() => alu.binary(u32::saturating_add),
        0x134 => alu.binary(u32::wrapping_add), // v_add_u32
        0x135 if alu.saturates() => alu.binary(u32::saturating_sub),
        0x135 => alu.binary(u32::wrapping_sub), // v_sub_u32
        0x136 => alu.binary(|a: u32, b: u32| b.wrapping_sub(a)), // v_subrev_u32
        0x1dc => alu.ternary(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)), // v_sad_u32
        0x1f3 => alu.ternary(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)), // v_xad_u32
        0x1fd => alu.ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)), // v_lshl_add_u32
        0x1fe => alu.ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)), // v_add_lshl_u32
        0x1ff => alu.ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)), // v_add3_u32
        0x29c if alu.saturates() => alu.binary(i32::saturating_add),
        0x29c => alu.binary(i32::wrapping_add), // v_add_i32
        0x29d if alu.saturates() => alu.binary(i32::saturating_sub),
        0x29d => alu.binary(i32::wrapping_sub), // v_sub_i32
        _ => return None,
    })
}

fn products(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    let signed =
        |a: u32, b: u32| extend(a.into(), 24, true).wrapping_mul(extend(b.into(), 24, true));
    let unsigned = |a: u32, b: u32| u64::from(a & 0xff_ffff) * u64::from(b & 0xff_ffff);
    Some(match opcode {
        0x106 => alu.binary(|a, b| signed(a, b) as u32), // v_mul_i32_i24
        0x107 => alu.binary(|a, b| (signed(a, b) >> 32) as u32), // v_mul_hi_i32_i24
        0x108 => alu.binary(|a, b| unsigned(a, b) as u32), // v_mul_u32_u24
        0x109 => alu.binary(|a, b| (unsigned(a, b) >> 32) as u32), // v_mul_hi_u32_u24
        0x1c2 => alu.ternary(|a, b, c: u32| c.wrapping_add(signed(a, b) as u32)), // v_mad_i32_i24
        0x1c3 => alu.ternary(|a, b, c: u32| c.wrapping_add(unsigned(a, b) as u32)), // v_mad_u32_u24
        0x1e8 => alu
            .ternary_carry(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b))), // v_mad_u64_u32
        0x1e9 => alu
            .ternary_carry(|a: i32, b: i32, c: i64| c.overflowing_add(i64::from(a) * i64::from(b))), // v_mad_i64_i32
        0x285 => alu.binary(u32::wrapping_mul), // v_mul_lo_u32
        0x286 => alu.binary(|a: u32, b: u32| a.carrying_mul(b, 0).1), // v_mul_hi_u32
        0x287 => alu.binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32), // v_mul_hi_i32
        _ => return None,
    })
}

fn extremes(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
        c.clamp(a.min(b), a.max(b))
    }
    Some(match opcode {
        0x10c => alu.binary(i32::min),                        // v_min_i32
        0x10d => alu.binary(i32::max),                        // v_max_i32
        0x10e => alu.binary(u32::min),                        // v_min_u32
        0x10f => alu.binary(u32::max),                        // v_max_u32
        0x1d1 => alu.ternary(|a: i32, b, c| a.min(b).min(c)), // v_min3_i32
        0x1d2 => alu.ternary(|a: u32, b, c| a.min(b).min(c)), // v_min3_u32
        0x1d4 => alu.ternary(|a: i32, b, c| a.max(b).max(c)), // v_max3_i32
        0x1d5 => alu.ternary(|a: u32, b, c| a.max(b).max(c)), // v_max3_u32
        0x1d7 => alu.ternary(median::<i32>),                  // v_med3_i32
        0x1d8 => alu.ternary(median::<u32>),                  // v_med3_u32
        _ => return None,
    })
}

fn bitwise(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    let found = |position: u32| if position == 32 { u32::MAX } else { position };
    let below = |lane: usize| (1u64 << lane) - 1;
    Some(match opcode {
        0x110 => alu.binary(|by: u32, a: u32| a.wrapping_shr(by)), // v_lshrrev_b32
        0x111 => alu.binary(|by: u32, a: i32| a.wrapping_shr(by)), // v_ashrrev_i32
        0x112 => alu.binary(|by: u32, a: u32| a.wrapping_shl(by)), // v_lshlrev_b32
        0x113 => alu.binary(|a: u32, b: u32| a & b),               // v_and_b32
        0x114 => alu.binary(|a: u32, b: u32| a | b),               // v_or_b32
        0x115 => alu.binary(|a: u32, b: u32| a ^ b),               // v_xor_b32
        0x13d => alu.binary(|a: u32, b: u32| !(a ^ b)),            // v_xnor_b32
        0x16b => alu.unary(|a: u32| !a),                           // v_not_b32
        0x16c => alu.unary(u32::reverse_bits),                     // v_bfrev_b32
        0x16d => alu.unary(|a: u32| found(a.leading_zeros())),     // v_ffbh_u32
        0x16e => alu.unary(|a: u32| found(a.trailing_zeros())),    // v_ffbl_b32
        0x16f => alu.unary(|a: i32| found((a ^ a >> 31).leading_zeros())), // v_ffbh_i32
        0x1c8 => alu.ternary(|a: u32, low: u32, count: u32| {
            extend(a.wrapping_shr(low).into(), count % 32, false) as u32
        }), // v_bfe_u32
        0x1c9 => alu.ternary(|a: i32, low: u32, count: u32| {
            extend(a.wrapping_shr(low) as u64, count % 32, true) as u32
        }), // v_bfe_i32
        0x1ca => alu.ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b), // v_bfi_b32
        0x1ce => alu.ternary(|a, b, by: u32| (join(a, b) >> (by % 32)) as u32), // v_alignbit_b32
        0x1cf => alu.ternary(|a, b, by: u32| (join(a, b) >> (by % 4 * 8)) as u32), // v_alignbyte_b32
        0x1ed => alu.ternary(permute_bytes),                                       // v_perm_b32
        0x200 => alu.ternary(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c),    // v_lshl_or_b32
        0x201 => alu.ternary(|a: u32, b: u32, c: u32| a & b | c),                  // v_and_or_b32
        0x202 => alu.ternary(|a: u32, b: u32, c: u32| a | b | c),                  // v_or3_b32
        0x28b => alu.binary(|a: u32, b: u32| b.wrapping_add(a.count_ones())),      // v_bcnt_u32_b32
        0x28c => {
            alu.with_lane(|lane, a, b: u32| b.wrapping_add((join(0, a) & below(lane)).count_ones()))
        } // v_mbcnt_lo_u32_b32
        0x28d => {
            alu.with_lane(|lane, a, b: u32| b.wrapping_add((join(a, 0) & below(lane)).count_ones()))
        } // v_mbcnt_hi_u32_b32
        0x28f => alu.binary(|by: u32, a: u64| a.wrapping_shl(by)),                 // v_lshlrev_b64
        0x290 => alu.binary(|by: u32, a: u64| a.wrapping_shr(by)),                 // v_lshrrev_b64
        0x291 => alu.binary(|by: u32, a: i64| a.wrapping_shr(by)),                 // v_ashrrev_i64
        0x293 => {
            alu.binary(|count: u32, low: u32| (1u32.wrapping_shl(count) - 1).wrapping_shl(low))
        } // v_bfm_b32
        _ => return None,
    })
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = join(high, low).to_le_bytes();
    u32::from_le_bytes(
        selectors
            .to_le_bytes()
            .map(|selector| match usize::from(selector) {
                index @ 0..=7 => bytes[index],
                index @ 8..=11 => (bytes[2 * index - 15] as i8 >> 7) as u8,
                12 => 0,
                _ => 0xff,
            }),
    )
}

/// Operations on 16 bits, which clear the upper half of their destination.
fn shorts(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x126 if alu.saturates() => alu.binary(u16::saturating_add),
        0x126 => alu.binary(u16::wrapping_add), // v_add_u16
        0x127 if alu.saturates() => alu.binary(u16::saturating_sub),
        0x127 => alu.binary(u16::wrapping_sub), // v_sub_u16
        0x128 => alu.binary(|a: u16, b: u16| b.wrapping_sub(a)), // v_subrev_u16
        0x129 => alu.binary(u16::wrapping_mul), // v_mul_lo_u16
        0x12a => alu.binary(|by: u32, a: u16| a.wrapping_shl(by)), // v_lshlrev_b16
        0x12b => alu.binary(|by: u32, a: u16| a.wrapping_shr(by)), // v_lshrrev_b16
        0x12c => alu.binary(|by: u32, a: i16| a.wrapping_shr(by)), // v_ashrrev_i16
        0x12f => alu.binary(u16::max),          // v_max_u16
        0x130 => alu.binary(i16::max),          // v_max_i16
        0x131 => alu.binary(u16::min),          // v_min_u16
        0x132 => alu.binary(i16::min),          // v_min_i16
        0x1eb | 0x1ec => alu.ternary(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c)), // v_mad_legacy_u16, i16
        _ => return None,
    })
}
