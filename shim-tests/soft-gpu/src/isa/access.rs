//! Loads, stores and atomics (SMEM, FLAT and MUBUF).

use super::bus::Bus;
use super::dispatch::SCRATCH_DESCRIPTOR;
use super::wave::{LANES, Type, Wave};
use super::{Failure, Outcome, bit, bits, extend};
use crate::memory::PRIVATE_APERTURE;

/// In place of a scalar base: the address is all in vector registers.
const NO_SCALAR_BASE: u32 = 0x7f;

/// Which part of a register a byte or short goes to or comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    Low,
    High,
}

/// An atomic operation, by the low five bits of its FLAT opcode.
#[derive(Clone, Copy, PartialEq)]
pub struct Atomic(u32);

impl Atomic {
    pub const SWAP: Self = Self(0);
    pub const COMPARE_SWAP: Self = Self(1);
    pub const ADD: Self = Self(2);
    pub const SUBTRACT: Self = Self(3);
    pub const MIN_SIGNED: Self = Self(4);
    pub const MIN_UNSIGNED: Self = Self(5);
    pub const MAX_SIGNED: Self = Self(6);
    pub const MAX_UNSIGNED: Self = Self(7);
    pub const AND: Self = Self(8);
    pub const OR: Self = Self(9);
    pub const XOR: Self = Self(10);
    pub const INCREMENT: Self = Self(11);
    pub const DECREMENT: Self = Self(12);
    pub const ADD_FLOAT: Self = Self(13);

    fn apply(self, old: u64, data: u64, expected: u64, width: u32) -> u64 {
        let signed = |value| extend(value, width, true) as i64;
        let float = |value| f32::from_bits(value as u32);
        match self {
            Self::COMPARE_SWAP if old != expected => old,
            Self::SWAP | Self::COMPARE_SWAP => data,
            Self::ADD => old.wrapping_add(data),
            Self::SUBTRACT => old.wrapping_sub(data),
            Self::MIN_SIGNED => signed(old).min(signed(data)) as u64,
            Self::MIN_UNSIGNED => old.min(data),
            Self::MAX_SIGNED => signed(old).max(signed(data)) as u64,
            Self::MAX_UNSIGNED => old.max(data),
            Self::AND => old & data,
            Self::OR => old | data,
            Self::XOR => old ^ data,
            Self::INCREMENT if old >= data => 0,
            Self::INCREMENT => old + 1,
            Self::DECREMENT if old == 0 || old > data => data,
            Self::DECREMENT => old - 1,
            Self::ADD_FLOAT => (float(old) + float(data)).to_bits().into(),
            _ => unreachable!("no opcode decodes to this"),
        }
    }
}

/// What each lane does at its address. The numbers other than `bytes` are vector registers.
#[derive(Clone, Copy)]
pub enum Access {
    Load {
        to: u32,
        bytes: u64,
        signed: bool,
        part: Part,
    },
    Store {
        from: u32,
        bytes: u64,
        part: Part,
    },
    Update {
        operation: Atomic,
        wide: bool,
        data: u32,
        expected: u32,
        old_to: Option<u32>,
    },
}

impl Access {
    /// Decodes the opcodes that FLAT and MUBUF have in common.
    fn decode(opcode: u32, from: u32, to: u32, returns: bool) -> Outcome<Self> {
        let (index, odd) = (u64::from(opcode), opcode % 2 == 1);
        let load = |bytes, signed, part| Self::Load {
            to,
            bytes,
            signed,
            part,
        };
        let store = |bytes, part| Self::Store { from, bytes, part };
        let half = if odd { Part::High } else { Part::Low };
        Ok(match opcode {
            16..=19 => load(index / 2 - 7, odd, Part::Whole), // load_ubyte, sbyte, ushort, sshort
            20..=23 => load(4 * (index - 19), false, Part::Whole), // load_dword to dwordx4
            24..=27 => store(index / 2 - 11, half), // store_byte and short, each with d16_hi
            28..=31 => store(4 * (index - 27), Part::Whole), // store_dword to dwordx4
            32..=35 => load(1, opcode >= 34, half), // load_ubyte_d16 and sbyte_d16, each with hi
            36 | 37 => load(2, false, half),        // load_short_d16, with hi
            64..=76 | 96..=108 => {
                let wide = opcode >= 96;
                Self::Update {
                    operation: Atomic(opcode % 32),
                    wide,
                    data: from,
                    expected: from + 1 + u32::from(wide),
                    old_to: returns.then_some(to),
                }
            }
            _ => return Err(Failure::Unknown),
        })
    }

    /// Performs the access for one lane.
    #[inline]
    pub fn perform(self, wave: &mut Wave, bus: &mut Bus, lane: usize, address: u64) -> Outcome {
        match self {
            Self::Load {
                to,
                bytes: bytes @ (1 | 2),
                signed,
                part,
            } => {
                let value = extend(
                    bus.load(wave, lane, address, bytes)?,
                    8 * bytes as u32,
                    signed,
                ) as u32;
                let register = &mut wave.vector_mut(to)[lane];
                *register = match part {
                    Part::Whole => value,
                    Part::Low => *register & 0xffff_0000 | value & 0xffff,
                    Part::High => *register & 0xffff | value << 16,
                };
            }
            Self::Load { to, bytes, .. } => {
                for (offset, width) in pieces(bytes) {
                    let value = bus.load(wave, lane, address.wrapping_add(offset), width)?;
                    wave.set_lane(to + offset as u32 / 4, lane, width == 8, value);
                }
            }
            Self::Store { from, bytes, part } => {
                for (offset, width) in pieces(bytes) {
                    let value = wave.lane(from + offset as u32 / 4, lane, width == 8);
                    let value = if part == Part::High {
                        value >> 16
                    } else {
                        value
                    };
                    bus.store(wave, lane, address.wrapping_add(offset), width, value)?;
                }
            }
            Self::Update {
                operation,
                wide,
                data,
                expected,
                old_to,
            } => {
                let [data, expected] =
                    [data, expected].map(|register| wave.lane(register, lane, wide));
                let width = if wide { 64 } else { 32 };
                let change = |old| operation.apply(old, data, expected, width);
                let old = bus.update(wave, lane, address, u64::from(width / 8), change)?;
                if let Some(register) = old_to {
                    wave.set_lane(register, lane, wide, old);
                }
            }
        }
        Ok(())
    }

    /// Performs the access for every active lane.
    pub fn perform_all(
        self,
        wave: &mut Wave,
        bus: &mut Bus,
        address: impl Fn(&Wave, usize) -> u64,
    ) -> Outcome {
        wave.active_lanes()
            .try_for_each(|lane| self.perform(wave, bus, lane, address(wave, lane)))
    }
}

/// The offset and width of each piece of an access. Pairs of words stay together, so that the host
/// never sees half of a 64-bit value.
fn pieces(bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..bytes.div_ceil(8)).map(move |index| (8 * index, (bytes - 8 * index).min(8)))
}

pub fn flat(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let second = wave.fetch(bus)?;
    let access = Access::decode(
        opcode,
        bits(second, 8, 8),
        bits(second, 24, 8),
        bit(word, 16),
    )?;
    let (register, scalar_base) = (bits(second, 0, 8), bits(second, 16, 7));
    let offset = extend(word.into(), 13, true);
    let (base, wide) = match bits(word, 14, 2) {
        0 => (bits(word, 0, 12).into(), true),                // flat_*
        2 if scalar_base == NO_SCALAR_BASE => (offset, true), // global_*
        2 => (wave.pair(scalar_base).wrapping_add(offset), false),
        _ => return Err(Failure::Unknown),
    };
    access.perform_all(wave, bus, |wave, lane| {
        base.wrapping_add(wave.lane(register, lane, wide))
    })
}

/// Compiled kernels use buffer instructions only for their stack and to flush caches.
pub fn mubuf(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let second = wave.fetch(bus)?;
    if matches!(opcode, 62 | 63) {
        return Ok(()); // buffer_wbinvl1, buffer_wbinvl1_vol
    }
    let (has_offset, has_index) = (bit(word, 12), bit(word, 13));
    if has_index || wave.pair(4 * bits(second, 16, 5)) != SCRATCH_DESCRIPTOR {
        return Err(Failure::Unknown);
    }
    let data = bits(second, 8, 8);
    // The scalar offset counts the bytes of all lanes together.
    let base =
        wave.operand(bits(second, 24, 8), Type::B32)? as u32 / LANES as u32 + bits(word, 0, 12);
    Access::decode(opcode, data, data, bit(word, 14))?.perform_all(wave, bus, |wave, lane| {
        let own = if has_offset {
            wave.vector(bits(second, 0, 8))[lane]
        } else {
            0
        };
        PRIVATE_APERTURE + u64::from(base.wrapping_add(own))
    })
}

pub fn smem(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let second = wave.fetch(bus)?;
    let data = bits(word, 6, 7);
    let register_offset = |code| u64::from(wave.scalar(code));
    let offset = match (bit(word, 17), bit(word, 14)) {
        (true, true) => {
            extend(second.into(), 21, true).wrapping_add(register_offset(bits(second, 25, 7)))
        }
        (true, false) => extend(second.into(), 21, true),
        (false, true) => register_offset(bits(second, 25, 7)),
        (false, false) => register_offset(bits(second, 0, 7)),
    };
    let address = wave.pair(2 * bits(word, 0, 6)).wrapping_add(offset) & !3;
    match opcode {
        // s_load_dword to s_load_dwordx16
        0..=4 => {
            for (offset, width) in pieces(4 << opcode) {
                let value = bus.load(wave, 0, address.wrapping_add(offset), width)?;
                wave.set_typed(
                    data + offset as u32 / 4,
                    if width == 8 { Type::U64 } else { Type::B32 },
                    value,
                );
            }
        }
        // s_store_dword to s_store_dwordx4
        16..=18 => {
            for (offset, width) in pieces(4 << (opcode - 16)) {
                let value = wave.pair(data + offset as u32 / 4);
                bus.store(wave, 0, address.wrapping_add(offset), width, value)?;
            }
        }
        32..=35 => {} // s_dcache_inv, s_dcache_wb and their volatile forms
        36 | 37 => wave.set_pair(data, bus.environment.clock.now()), // s_memtime, s_memrealtime
        _ => return Err(Failure::Unknown),
    }
    Ok(())
}
