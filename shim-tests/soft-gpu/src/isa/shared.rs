//! The workgroup's shared memory, and moves between lanes (DS).

use super::access::{Access, Atomic, Part};
use super::bus::Bus;
use super::wave::{EXEC, LANES, Wave};
use super::wave_sync::{DS_GWS_BARRIER, DS_GWS_INIT, gws};
use super::{Failure, Outcome, bit, bits};
use crate::memory::LDS_APERTURE;

/// The vector registers that a DS instruction names.
#[derive(Clone, Copy)]
struct Registers {
    address: u32,
    data: [u32; 2],
    to: u32,
}

impl Registers {
    fn address(self, wave: &Wave, lane: usize, offset: u32) -> u64 {
        LDS_APERTURE + u64::from(wave.vector(self.address)[lane].wrapping_add(offset))
    }
}

pub fn ds(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let [address, first, second, to] = wave.fetch(bus)?.to_le_bytes().map(u32::from);
    let registers = Registers {
        address,
        data: [first, second],
        to,
    };
    let offset = bits(word, 0, 16);
    match opcode {
        DS_GWS_INIT | DS_GWS_BARRIER => {
            gws(wave, bus.environment.wave_sync, opcode, offset, address)
        }
        _ if bit(word, 16) => Err(Failure::Unknown), // the global data share
        14 | 15 | 55 | 56 | 78 | 79 | 119 | 120 => {
            two_addresses(wave, bus, opcode, word, registers)
        }
        63 => {
            backward_permute(wave, registers, offset);
            Ok(())
        }
        _ => decode(opcode, registers)?.perform_all(wave, bus, |wave, lane| {
            registers.address(wave, lane, offset)
        }),
    }
}

fn decode(opcode: u32, registers: Registers) -> Outcome<Access> {
    let load = |bytes, signed| Access::Load {
        to: registers.to,
        bytes,
        signed,
        part: Part::Whole,
    };
    let store = |bytes, part| Access::Store {
        from: registers.data[0],
        bytes,
        part,
    };
    Ok(match opcode {
        13 => store(4, Part::Whole),      // ds_write_b32
        30 => store(1, Part::Low),        // ds_write_b8
        31 => store(2, Part::Low),        // ds_write_b16
        77 => store(8, Part::Whole),      // ds_write_b64
        84 => store(1, Part::High),       // ds_write_b8_d16_hi
        85 => store(2, Part::High),       // ds_write_b16_d16_hi
        222 => store(12, Part::Whole),    // ds_write_b96
        223 => store(16, Part::Whole),    // ds_write_b128
        54 => load(4, false),             // ds_read_b32
        57 | 58 => load(1, opcode == 57), // ds_read_i8, ds_read_u8
        59 | 60 => load(2, opcode == 59), // ds_read_i16, ds_read_u16
        118 => load(8, false),            // ds_read_b64
        254 => load(12, false),           // ds_read_b96
        255 => load(16, false),           // ds_read_b128
        0..=112 => return decode_atomic(opcode, registers),
        _ => return Err(Failure::Unknown),
    })
}

/// Bit 5 of an atomic's opcode asks for the old value, and bit 6 for 64 bits.
fn decode_atomic(opcode: u32, registers: Registers) -> Outcome<Access> {
    let (wide, [first, second]) = (bit(opcode, 6), registers.data);
    let (operation, data) = match opcode % 32 {
        0 => (Atomic::ADD, first),
        1 => (Atomic::SUBTRACT, first),
        3 => (Atomic::INCREMENT, first),
        4 => (Atomic::DECREMENT, first),
        5 => (Atomic::MIN_SIGNED, first),
        6 => (Atomic::MAX_SIGNED, first),
        7 => (Atomic::MIN_UNSIGNED, first),
        8 => (Atomic::MAX_UNSIGNED, first),
        9 => (Atomic::AND, first),
        10 => (Atomic::OR, first),
        11 => (Atomic::XOR, first),
        13 => (Atomic::SWAP, first),
        16 => (Atomic::COMPARE_SWAP, second),
        21 if !wide => (Atomic::ADD_FLOAT, first),
        _ => return Err(Failure::Unknown),
    };
    Ok(Access::Update {
        operation,
        wide,
        data,
        expected: first,
        old_to: bit(opcode, 5).then_some(registers.to),
    })
}

/// ds_read2 and ds_write2 on 32 and 64 bits, with their st64 forms.
fn two_addresses(
    wave: &mut Wave,
    bus: &mut Bus,
    opcode: u32,
    word: u32,
    registers: Registers,
) -> Outcome {
    let bytes = if bit(opcode, 6) { 8 } else { 4 };
    let stride = if matches!(opcode % 64, 15 | 56) {
        64 * bytes
    } else {
        bytes
    };
    for lane in wave.active_lanes() {
        // Both come first, since a load may overwrite the address register.
        let addresses =
            [0, 8].map(|low| registers.address(wave, lane, bits(word, low, 8) * stride));
        for (index, address) in addresses.into_iter().enumerate() {
            let (to, from) = (
                registers.to + index as u32 * bytes / 4,
                registers.data[index],
            );
            let (bytes, part) = (bytes.into(), Part::Whole);
            let access = if bit(opcode, 5) {
                Access::Load {
                    to,
                    bytes,
                    signed: false,
                    part,
                }
            } else {
                Access::Store { from, bytes, part }
            };
            access.perform(wave, bus, lane, address)?;
        }
    }
    Ok(())
}

/// ds_bpermute_b32: each lane reads the lane that its address selects. Inactive ones read as zero.
fn backward_permute(wave: &mut Wave, registers: Registers, offset: u32) {
    let (data, exec) = (*wave.vector(registers.data[0]), wave.pair(EXEC));
    for lane in wave.active_lanes() {
        let source = registers.address(wave, lane, offset) as usize / 4 % LANES;
        wave.vector_mut(registers.to)[lane] = if exec >> source & 1 != 0 {
            data[source]
        } else {
            0
        };
    }
}
