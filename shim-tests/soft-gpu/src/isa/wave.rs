//! A wave's registers, and the loop that fetches and decodes its instructions.

use super::bus::Bus;
use super::control::Flow;
use super::{
    Failure, Outcome, Stop, UnknownInstruction, access, bits, control, scalar, shared, vector,
};
use crate::memory::{LDS_APERTURE, PRIVATE_APERTURE};

pub const LANES: usize = 64;
// Operand codes.
pub const VCC: u32 = 106;
pub const M0: u32 = 124;
pub const EXEC: u32 = 126;
pub const LITERAL: u32 = 255;
pub const FIRST_VGPR: u32 = 256;

/// The constants with operand codes from 240.
const INLINE_FLOATS: [f64; 9] = [
    0.5,
    -0.5,
    1.0,
    -1.0,
    2.0,
    -2.0,
    4.0,
    -4.0,
    0.159_154_943_091_895_32,
];

/// How an instruction reads an operand, which decides how a constant is widened.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    B32,
    F32,
    U64,
    I64,
    F64,
    /// One bit per lane, in a pair of scalar registers.
    Mask,
}

impl Type {
    pub fn is_wide(self) -> bool {
        !matches!(self, Self::B32 | Self::F32)
    }

    pub fn bits(self) -> u32 {
        if self.is_wide() { 64 } else { 32 }
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vop3,
    Vopc,
    Ds,
    Flat,
    Mubuf,
    Other,
}

impl Encoding {
    /// The encoding, its name and the opcode of the instruction that starts with `word`.
    #[inline]
    fn of(word: u32) -> (Self, &'static str, u32) {
        match word >> 23 {
            0x000..=0x0f7 => (Self::Vop2, "VOP2", bits(word, 25, 6)),
            0x0f8..=0x0fb => (Self::Vopc, "VOPC", bits(word, 17, 8)),
            0x0fc..=0x0ff => (Self::Vop1, "VOP1", bits(word, 9, 8)),
            0x100..=0x15f => (Self::Sop2, "SOP2", bits(word, 23, 7)),
            0x160..=0x17c => (Self::Sopk, "SOPK", bits(word, 23, 5)),
            0x17d => (Self::Sop1, "SOP1", bits(word, 8, 8)),
            0x17e => (Self::Sopc, "SOPC", bits(word, 16, 7)),
            0x17f => (Self::Sopp, "SOPP", bits(word, 16, 7)),
            0x180..=0x187 => (Self::Smem, "SMEM", bits(word, 18, 8)),
            0x1a0..=0x1a6 => (Self::Vop3, "VOP3", bits(word, 16, 10)),
            0x1a7 => (Self::Other, "VOP3P", bits(word, 16, 7)),
            0x1b0..=0x1b7 => (Self::Ds, "DS", bits(word, 17, 8)),
            0x1b8..=0x1bf => (Self::Flat, "FLAT", bits(word, 18, 7)),
            0x1c0..=0x1c7 => (Self::Mubuf, "MUBUF", bits(word, 18, 7)),
            _ => (Self::Other, "graphics or undefined", bits(word, 18, 7)),
        }
    }
}

#[derive(Clone)]
pub struct Wave {
    /// Indexed by operand code, so VCC, M0 and EXEC are among them. One spare follows the last.
    scalars: [u32; 129],
    /// Grows as registers are written.
    vectors: Vec<[u32; LANES]>,
    /// Each lane's own memory, likewise.
    pub private: Vec<Vec<u8>>,
    pub scc: bool,
    pub pc: u64,
    /// Why it last stopped running.
    pub flow: Flow,
    /// While a barrier of the whole grid holds it: how often that had opened when it arrived.
    pub held_since: Option<u64>,
    /// The constant that follows the current instruction.
    literal: u32,
}

impl Default for Wave {
    fn default() -> Self {
        Self {
            scalars: [0; 129],
            vectors: Vec::new(),
            private: Vec::new(),
            scc: false,
            pc: 0,
            flow: Flow::Next,
            held_since: None,
            literal: 0,
        }
    }
}

impl Wave {
    pub fn scalar(&self, code: u32) -> u32 {
        self.scalars[code as usize]
    }

    pub fn pair(&self, code: u32) -> u64 {
        u64::from(self.scalar(code)) | u64::from(self.scalar(code + 1)) << 32
    }

    pub fn set_scalar(&mut self, code: u32, value: u32) {
        self.scalars[code as usize] = value;
    }

    pub fn set_pair(&mut self, code: u32, value: u64) {
        self.set_scalar(code, value as u32);
        self.set_scalar(code + 1, (value >> 32) as u32);
    }

    pub fn set_typed(&mut self, code: u32, kind: Type, value: u64) {
        if kind.is_wide() {
            self.set_pair(code, value)
        } else {
            self.set_scalar(code, value as u32)
        }
    }

    pub fn vector(&self, register: u32) -> &[u32; LANES] {
        self.vectors.get(register as usize).unwrap_or(&[0; LANES])
    }

    pub fn vector_mut(&mut self, register: u32) -> &mut [u32; LANES] {
        if self.vectors.len() <= register as usize {
            self.vectors.resize(register as usize + 1, [0; LANES]);
        }
        &mut self.vectors[register as usize]
    }

    /// One lane of a register, joined with the next register's if `wide`.
    pub fn lane(&self, register: u32, lane: usize, wide: bool) -> u64 {
        let high = if wide {
            self.vector(register + 1)[lane]
        } else {
            0
        };
        u64::from(self.vector(register)[lane]) | u64::from(high) << 32
    }

    pub fn set_lane(&mut self, register: u32, lane: usize, wide: bool, value: u64) {
        self.vector_mut(register)[lane] = value as u32;
        if wide {
            self.vector_mut(register + 1)[lane] = (value >> 32) as u32;
        }
    }

    /// The lanes that EXEC enables, lowest first.
    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let mut left = self.pair(EXEC);
        std::iter::from_fn(move || {
            let lane = (left != 0).then(|| left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(lane)
        })
    }

    /// The value of a scalar register or constant.
    pub fn operand(&self, code: u32, kind: Type) -> Outcome<u64> {
        let value = match code {
            0..=127 => self.pair(code),
            128..=192 => u64::from(code - 128),
            193..=208 => (192 - i64::from(code)) as u64,
            235 => LDS_APERTURE,
            237 => PRIVATE_APERTURE,
            240..=248 if kind.is_wide() => INLINE_FLOATS[code as usize - 240].to_bits(),
            240..=248 => (INLINE_FLOATS[code as usize - 240] as f32).to_bits().into(),
            251 => (self.pair(VCC) == 0).into(),
            252 => (self.pair(EXEC) == 0).into(),
            253 => self.scc.into(),
            LITERAL if kind == Type::F64 => u64::from(self.literal) << 32,
            LITERAL if kind == Type::I64 => self.literal as i32 as u64,
            LITERAL => self.literal.into(),
            _ => return Err(Failure::Unknown),
        };
        Ok(if kind.is_wide() {
            value
        } else {
            value & 0xffff_ffff
        })
    }

    /// Consumes the next word of the program.
    #[inline]
    pub fn fetch(&mut self, bus: &Bus) -> Outcome<u32> {
        let word = bus.environment.memory.load(self.pc, 4)?;
        self.pc += 4;
        Ok(word as u32)
    }

    /// Consumes the constant after the instruction if one of the operand `codes` calls for it.
    pub fn fetch_literal(&mut self, codes: &[u32], bus: &Bus) -> Outcome {
        if codes.contains(&LITERAL) {
            self.literal = self.fetch(bus)?;
        }
        Ok(())
    }

    /// Runs until the wave ends, waits or has used up `budget`, and records which in `flow`.
    pub fn run(&mut self, bus: &mut Bus, budget: &mut u32) -> Result<(), Stop> {
        self.flow = Flow::Next;
        while self.flow == Flow::Next && *budget > 0 {
            *budget -= 1;
            let pc = self.pc;
            self.step(bus)
                .map_err(|failure| explain(failure, pc, bus))?;
        }
        Ok(())
    }

    fn step(&mut self, bus: &mut Bus) -> Outcome {
        let word = self.fetch(bus)?;
        let (encoding, _, opcode) = Encoding::of(word);
        let execute = match encoding {
            Encoding::Sop1 => scalar::sop1,
            Encoding::Sop2 => scalar::sop2,
            Encoding::Sopc => scalar::sopc,
            Encoding::Sopk => scalar::sopk,
            Encoding::Sopp => control::sopp,
            Encoding::Smem => access::smem,
            Encoding::Vop1 => vector::vop1,
            Encoding::Vop2 => vector::vop2,
            Encoding::Vop3 => vector::vop3,
            Encoding::Vopc => vector::vopc,
            Encoding::Ds => shared::ds,
            Encoding::Flat => access::flat,
            Encoding::Mubuf => access::mubuf,
            Encoding::Other => return Err(Failure::Unknown),
        };
        execute(self, bus, opcode, word)
    }
}

#[cold]
fn explain(failure: Failure, pc: u64, bus: &Bus) -> Stop {
    match failure {
        Failure::Fault(fault) => Stop::Fault(fault),
        Failure::Trap => Stop::Trap,
        Failure::Unknown => {
            let word = bus.environment.memory.load(pc, 4).unwrap_or_default() as u32;
            let (_, encoding, opcode) = Encoding::of(word);
            let offset = pc.wrapping_sub(bus.launch.descriptor.entry) as i64;
            Stop::Unknown(UnknownInstruction {
                pc,
                offset,
                encoding,
                opcode,
                word,
            })
        }
    }
}
