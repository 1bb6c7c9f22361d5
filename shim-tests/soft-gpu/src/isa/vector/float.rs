//! Vector arithmetic in single and double precision. Results are the host's, so the approximate
//! instructions are more exact than on hardware, and subnormal numbers are never flushed.

use std::f32::consts::TAU;

use super::alu::Alu;
use crate::isa::Outcome;

pub fn execute(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    single(alu, opcode)
        .or_else(|| conversions(alu, opcode))
        .or_else(|| double(alu, opcode))
        .or_else(|| division(alu, opcode))
}

fn single(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x101 => alu.binary(|a: f32, b: f32| a + b), // v_add_f32
        0x102 => alu.binary(|a: f32, b: f32| a - b), // v_sub_f32
        0x103 => alu.binary(|a: f32, b: f32| b - a), // v_subrev_f32
        0x105 => alu.binary(|a: f32, b: f32| a * b), // v_mul_f32
        0x10a => alu.binary(f32::min),               // v_min_f32
        0x10b => alu.binary(f32::max),               // v_max_f32
        // v_mac_f32, v_madmk_f32, v_madak_f32, v_mad_f32
        0x116..=0x118 | 0x1c1 => alu.ternary(|a: f32, b: f32, c: f32| a * b + c),
        0x13b | 0x1cb => alu.ternary(f32::mul_add), // v_fmac_f32, v_fma_f32
        0x15b => alu.unary(|a: f32| (a - a.floor()).clamp(0.0, 1f32.next_down())), // v_fract_f32
        0x15c => alu.unary(f32::trunc),             // v_trunc_f32
        0x15d => alu.unary(f32::ceil),              // v_ceil_f32
        0x15e => alu.unary(f32::round_ties_even),   // v_rndne_f32
        0x15f => alu.unary(f32::floor),             // v_floor_f32
        0x160 => alu.unary(f32::exp2),              // v_exp_f32
        0x161 => alu.unary(f32::log2),              // v_log_f32
        0x162 | 0x163 => alu.unary(f32::recip),     // v_rcp_f32, v_rcp_iflag_f32
        0x164 => alu.unary(|a: f32| a.sqrt().recip()), // v_rsq_f32
        0x167 => alu.unary(f32::sqrt),              // v_sqrt_f32
        0x169 => alu.unary(|turns: f32| (turns.fract() * TAU).sin()), // v_sin_f32
        0x16a => alu.unary(|turns: f32| (turns.fract() * TAU).cos()), // v_cos_f32
        0x173 => alu.unary(|a: f32| exponent(a.into())), // v_frexp_exp_i32_f32
        0x174 => alu.unary(|a: f32| mantissa(a.into()) as f32), // v_frexp_mant_f32
        0x1d0 => alu.ternary(|a: f32, b, c| a.min(b).min(c)), // v_min3_f32
        0x1d3 => alu.ternary(|a: f32, b, c| a.max(b).max(c)), // v_max3_f32
        0x1d6 => alu.ternary(|a: f32, b: f32, c| a.min(b).max(a.max(b).min(c))), // v_med3_f32
        0x288 => alu.binary(|a: f32, by| scaled(a.into(), by) as f32), // v_ldexp_f32
        _ => return None,
    })
}

fn double(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x157 => alu.unary(f64::trunc),                // v_trunc_f64
        0x158 => alu.unary(f64::ceil),                 // v_ceil_f64
        0x159 => alu.unary(f64::round_ties_even),      // v_rndne_f64
        0x15a => alu.unary(f64::floor),                // v_floor_f64
        0x165 => alu.unary(f64::recip),                // v_rcp_f64
        0x166 => alu.unary(|a: f64| a.sqrt().recip()), // v_rsq_f64
        0x168 => alu.unary(f64::sqrt),                 // v_sqrt_f64
        0x170 => alu.unary(exponent),                  // v_frexp_exp_i32_f64
        0x171 => alu.unary(mantissa),                  // v_frexp_mant_f64
        0x172 => alu.unary(|a: f64| (a - a.floor()).clamp(0.0, 1f64.next_down())), // v_fract_f64
        0x1cc => alu.ternary(f64::mul_add),            // v_fma_f64
        0x280 => alu.binary(|a: f64, b: f64| a + b),   // v_add_f64
        0x281 => alu.binary(|a: f64, b: f64| a * b),   // v_mul_f64
        0x282 => alu.binary(f64::min),                 // v_min_f64
        0x283 => alu.binary(f64::max),                 // v_max_f64
        0x284 => alu.binary(scaled),                   // v_ldexp_f64
        _ => return None,
    })
}

/// Rust's casts saturate and turn NaN into zero, as the hardware does.
fn conversions(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x143 => alu.unary(|a: f64| a as i32),     // v_cvt_i32_f64
        0x144 => alu.unary(|a: i32| f64::from(a)), // v_cvt_f64_i32
        0x145 => alu.unary(|a: i32| a as f32),     // v_cvt_f32_i32
        0x146 => alu.unary(|a: u32| a as f32),     // v_cvt_f32_u32
        0x147 => alu.unary(|a: f32| a as u32),     // v_cvt_u32_f32
        0x148 => alu.unary(|a: f32| a as i32),     // v_cvt_i32_f32
        0x14c => alu.unary(|a: f32| (a + 0.5).floor() as i32), // v_cvt_rpi_i32_f32
        0x14d => alu.unary(|a: f32| a.floor() as i32), // v_cvt_flr_i32_f32
        0x14f => alu.unary(|a: f64| a as f32),     // v_cvt_f32_f64
        0x150 => alu.unary(|a: f32| f64::from(a)), // v_cvt_f64_f32
        0x151..=0x154 => alu.unary(|a: u32| f32::from((a >> (8 * (opcode - 0x151))) as u8)), // v_cvt_f32_ubyte0 to 3
        0x155 => alu.unary(|a: f64| a as u32), // v_cvt_u32_f64
        0x156 => alu.unary(|a: u32| f64::from(a)), // v_cvt_f64_u32
        _ => return None,
    })
}

/// These occur only in the compiler's sequence for a correctly rounded quotient. Its last step has
/// both operands and divides them here, so the earlier steps need not scale.
fn division(alu: &mut Alu, opcode: u32) -> Option<Outcome> {
    Some(match opcode {
        0x1de => alu.ternary(|_: f32, divisor: f32, dividend: f32| dividend / divisor), // v_div_fixup_f32
        0x1df => alu.ternary(|_: f64, divisor: f64, dividend: f64| dividend / divisor), // v_div_fixup_f64
        0x1e0 => alu.binary_carry(|a: f32, _| (a, false)), // v_div_scale_f32
        0x1e1 => alu.binary_carry(|a: f64, _| (a, false)), // v_div_scale_f64
        0x1e2 => alu.ternary(f32::mul_add),                // v_div_fmas_f32
        0x1e3 => alu.ternary(f64::mul_add),                // v_div_fmas_f64
        _ => return None,
    })
}

/// `value` times 2 to the `power`, in three steps so that no factor overflows.
fn scaled(value: f64, power: i32) -> f64 {
    let power = power.clamp(-2200, 2200);
    let third = power / 3;
    value * 2f64.powi(third) * 2f64.powi(third) * 2f64.powi(power - 2 * third)
}

/// The power of two that brings the magnitude of `value` into [0.5, 1).
fn exponent(value: f64) -> i32 {
    if value.is_subnormal() {
        exponent(scaled(value, 64)) - 64
    } else if value.is_normal() {
        (value.abs().to_bits() >> 52) as i32 - 1022
    } else {
        0
    }
}

fn mantissa(value: f64) -> f64 {
    scaled(value, -exponent(value))
}
