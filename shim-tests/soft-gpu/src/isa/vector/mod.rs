//! The vector ALU. Its four encodings decode into one [`Instruction`], numbered as in VOP3.

mod alu;
mod compare;
mod float;
mod integer;

use super::bus::Bus;
use super::wave::{FIRST_VGPR, LITERAL, VCC, Wave};
use super::{Failure, Outcome, bit, bits};
use alu::Alu;

/// Where the short encodings' opcodes sit among VOP3's.
const VOP2: u32 = 0x100;
const VOP1: u32 = 0x140;
/// In place of the first source: a second word selects bytes and halves.
const SDWA: u32 = 249;

/// A byte or half of a register, as its lowest bit and its width.
type Field = (u32, u32);

#[derive(Clone, Copy, Default)]
struct Source {
    code: u32,
    negate: bool,
    absolute: bool,
    field: Option<Field>,
    sign_extend: bool,
}

impl Source {
    fn plain(code: u32) -> Self {
        Self {
            code,
            ..Self::default()
        }
    }

    /// Applies the byte of an SDWA word that describes the source in `register`.
    fn selected(register: u32, control: u32) -> Self {
        Self {
            code: if bit(control, 7) {
                register
            } else {
                FIRST_VGPR + register
            },
            field: field(bits(control, 0, 3)),
            sign_extend: bit(control, 3),
            negate: bit(control, 4),
            absolute: bit(control, 5),
        }
    }
}

fn field(selector: u32) -> Option<Field> {
    match selector {
        0..=3 => Some((8 * selector, 8)),
        4 | 5 => Some((16 * (selector - 4), 16)),
        _ => None,
    }
}

#[derive(Default)]
struct Instruction {
    opcode: u32,
    sources: [Source; 3],
    destination: u32,
    /// The scalar pair that takes a comparison's result or a carry.
    mask_destination: u32,
    field: Option<Field>,
    /// What becomes of the bits outside `field`: 0 zeros, 1 the sign, 2 unchanged.
    outside_field: u32,
    clamp: bool,
    /// Selects a factor for a floating-point result.
    scale: u32,
}

impl Instruction {
    /// Decodes what VOP1, VOP2 and VOPC share. VCC is their implied third source.
    fn short(wave: &mut Wave, bus: &Bus, opcode: u32, word: u32) -> Outcome<Self> {
        let (first, second) = (bits(word, 0, 9), bits(word, 9, 8));
        let mut instruction = Self {
            opcode,
            sources: [first, FIRST_VGPR + second, VCC].map(Source::plain),
            destination: bits(word, 17, 8),
            mask_destination: VCC,
            ..Self::default()
        };
        if first == SDWA {
            instruction.select(second, wave.fetch(bus)?);
        }
        // v_madmk_f32 and v_madak_f32 always have a constant.
        let implied = if matches!(opcode, 0x117 | 0x118) {
            LITERAL
        } else {
            0
        };
        wave.fetch_literal(&[first, implied], bus)?;
        Ok(instruction)
    }

    fn select(&mut self, second_register: u32, sdwa: u32) {
        self.sources[0] = Source::selected(bits(sdwa, 0, 8), bits(sdwa, 16, 8));
        self.sources[1] = Source::selected(second_register, bits(sdwa, 24, 8));
        if self.opcode >= VOP2 {
            (self.field, self.outside_field) = (field(bits(sdwa, 8, 3)), bits(sdwa, 11, 2));
            (self.clamp, self.scale) = (bit(sdwa, 13), bits(sdwa, 14, 2));
        } else if bit(sdwa, 15) {
            self.mask_destination = bits(sdwa, 8, 7);
        }
    }

    fn execute(mut self, wave: &mut Wave) -> Outcome {
        let ([a, b, _], constant) = (self.sources, Source::plain(LITERAL));
        match self.opcode {
            0x116 | 0x13b => self.sources[2] = Source::plain(FIRST_VGPR + self.destination), // v_mac, v_fmac
            0x117 => self.sources = [a, constant, b], // v_madmk_f32
            0x118 => self.sources = [a, b, constant], // v_madak_f32
            _ => {}
        }
        let alu = &mut Alu::new(wave, &self);
        if self.opcode < VOP2 {
            return compare::execute(alu, self.opcode);
        }
        integer::execute(alu, self.opcode)
            .or_else(|| float::execute(alu, self.opcode))
            .unwrap_or(Err(Failure::Unknown))
    }
}

pub fn vopc(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    Instruction::short(wave, bus, opcode, word)?.execute(wave)
}

pub fn vop1(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    vopc(wave, bus, VOP1 + opcode, word)
}

pub fn vop2(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    vopc(wave, bus, VOP2 + opcode, word)
}

pub fn vop3(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    let second = wave.fetch(bus)?;
    // These name a second destination where the others have `abs` and `op_sel`.
    let has_carry = matches!(opcode, 0x119..=0x11e | 0x1e0 | 0x1e1 | 0x1e8 | 0x1e9);
    if !has_carry && bits(word, 11, 4) != 0 {
        return Err(Failure::Unknown);
    }
    let source = |index: u32| Source {
        negate: bit(second, 29 + index),
        absolute: !has_carry && bit(word, 8 + index),
        ..Source::plain(bits(second, 9 * index, 9))
    };
    let instruction = Instruction {
        opcode,
        sources: [0, 1, 2].map(source),
        destination: bits(word, 0, 8),
        mask_destination: bits(word, if has_carry { 8 } else { 0 }, 7),
        clamp: bit(word, 15),
        scale: bits(second, 27, 2),
        ..Instruction::default()
    };
    instruction.execute(wave)
}
