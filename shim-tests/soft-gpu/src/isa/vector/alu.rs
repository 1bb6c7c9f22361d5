//! Applies a function of one lane to a whole wave. The function's signature says how wide the
//! operands are, so an instruction is defined by a closure alone.

use super::{Instruction, Source};
use crate::isa::wave::{EXEC, FIRST_VGPR, LANES, Type, Wave};
use crate::isa::{Failure, Outcome, extend};

type Lanes = [u64; LANES];

/// A type that an operand can have.
pub trait Operand: Copy {
    const TYPE: Type;
    fn from_raw(raw: u64) -> Self;
    fn to_raw(self) -> u64;
}

macro_rules! operands {
    ($($type:ty: $kind:ident, $from:expr, $to:expr;)*) => {$(
        impl Operand for $type {
            const TYPE: Type = Type::$kind;
            fn from_raw(raw: u64) -> Self {
                $from(raw)
            }
            fn to_raw(self) -> u64 {
                $to(self)
            }
        }
    )*};
}

operands! {
    bool: Mask, |raw| raw != 0, u64::from;
    u16: B32, |raw| raw as u16, u64::from;
    i16: B32, |raw| raw as i16, |value| u64::from(value as u16);
    u32: B32, |raw| raw as u32, u64::from;
    i32: B32, |raw| raw as i32, |value| u64::from(value as u32);
    u64: U64, u64::from, u64::from;
    i64: I64, u64::cast_signed, i64::cast_unsigned;
    f32: F32, |raw| f32::from_bits(raw as u32), |value: f32| value.to_bits().into();
    f64: F64, f64::from_bits, f64::to_bits;
}

/// One instruction at work on one wave.
pub struct Alu<'a> {
    pub wave: &'a mut Wave,
    instruction: &'a Instruction,
    /// Lanes from here up are all inactive.
    lanes: usize,
    /// Whether the result has yet to be clamped.
    clamp: bool,
}

impl<'a> Alu<'a> {
    pub(super) fn new(wave: &'a mut Wave, instruction: &'a Instruction) -> Self {
        let lanes = LANES - wave.pair(EXEC).leading_zeros() as usize;
        Self {
            wave,
            instruction,
            lanes,
            clamp: instruction.clamp,
        }
    }

    pub fn destination(&self) -> u32 {
        self.instruction.destination
    }

    pub fn mask_destination(&self) -> u32 {
        self.instruction.mask_destination
    }

    /// Whether an integer result should saturate. By asking, the caller takes that on.
    pub fn saturates(&mut self) -> bool {
        std::mem::take(&mut self.clamp)
    }

    /// One lane of a 32-bit source, whether that lane is active or not.
    pub fn source_lane(&self, index: usize, lane: usize) -> Outcome<u32> {
        match self.instruction.sources[index].code {
            code @ FIRST_VGPR.. => Ok(self.wave.vector(code - FIRST_VGPR)[lane]),
            code => Ok(self.wave.operand(code, Type::B32)? as u32),
        }
    }

    pub fn unary<A: Operand, R: Operand>(&mut self, f: impl Fn(A) -> R) -> Outcome {
        let mut a = [0; LANES];
        self.read(0, A::TYPE, &mut a)?;
        for a in &mut a[..self.lanes] {
            *a = f(A::from_raw(*a)).to_raw();
        }
        self.write(R::TYPE, &mut a)
    }

    pub fn binary<A: Operand, B: Operand, R: Operand>(&mut self, f: impl Fn(A, B) -> R) -> Outcome {
        self.with_lane(|_, a, b| f(a, b))
    }

    /// Like [`Self::binary`], with the lane's number first.
    pub fn with_lane<A: Operand, B: Operand, R: Operand>(
        &mut self,
        f: impl Fn(usize, A, B) -> R,
    ) -> Outcome {
        let [mut a, mut b] = [[0; LANES]; 2];
        self.read(0, A::TYPE, &mut a)?;
        self.read(1, B::TYPE, &mut b)?;
        for lane in 0..self.lanes.min(LANES) {
            a[lane] = f(lane, A::from_raw(a[lane]), B::from_raw(b[lane])).to_raw();
        }
        self.write(R::TYPE, &mut a)
    }

    pub fn ternary<A: Operand, B: Operand, C: Operand, R: Operand>(
        &mut self,
        f: impl Fn(A, B, C) -> R,
    ) -> Outcome {
        self.evaluate(true, |a, b, c| (f(a, b, c), false)).map(drop)
    }

    /// For instructions with two sources that also give a carry.
    pub fn binary_carry<A: Operand, R: Operand>(
        &mut self,
        f: impl Fn(A, A) -> (R, bool),
    ) -> Outcome {
        let mut carries = self.evaluate(false, |a, b, _: u32| f(a, b))?;
        self.write(Type::Mask, &mut carries)
    }

    /// For instructions with three sources that also give a carry.
    pub fn ternary_carry<A: Operand, C: Operand, R: Operand>(
        &mut self,
        f: impl Fn(A, A, C) -> (R, bool),
    ) -> Outcome {
        let mut carries = self.evaluate(true, f)?;
        self.write(Type::Mask, &mut carries)
    }

    /// Writes the result and returns the carries.
    #[inline]
    fn evaluate<A: Operand, B: Operand, C: Operand, R: Operand>(
        &mut self,
        has_third: bool,
        f: impl Fn(A, B, C) -> (R, bool),
    ) -> Outcome<Lanes> {
        let [mut a, mut b, mut c] = [[0; LANES]; 3];
        self.read(0, A::TYPE, &mut a)?;
        self.read(1, B::TYPE, &mut b)?;
        if has_third {
            self.read(2, C::TYPE, &mut c)?;
        }
        for lane in 0..self.lanes.min(LANES) {
            let (result, carry) = f(
                A::from_raw(a[lane]),
                B::from_raw(b[lane]),
                C::from_raw(c[lane]),
            );
            (a[lane], b[lane]) = (result.to_raw(), carry.into());
        }
        self.write(R::TYPE, &mut a).map(|()| b)
    }

    #[inline(never)]
    fn read(&self, index: usize, kind: Type, values: &mut Lanes) -> Outcome {
        let source = &self.instruction.sources[index];
        let values = &mut values[..self.lanes];
        if let Some(register) = source.code.checked_sub(FIRST_VGPR) {
            let high = if kind.is_wide() {
                self.wave.vector(register + 1)
            } else {
                &[0; LANES]
            };
            for ((value, &low), &high) in
                values.iter_mut().zip(self.wave.vector(register)).zip(high)
            {
                *value = u64::from(low) | u64::from(high) << 32;
            }
        } else if kind == Type::Mask {
            let mask = self.wave.operand(source.code, kind)?;
            values
                .iter_mut()
                .enumerate()
                .for_each(|(lane, value)| *value = mask >> lane & 1);
        } else {
            values.fill(self.wave.operand(source.code, kind)?);
        }
        if source.field.is_some() || source.absolute || source.negate {
            values
                .iter_mut()
                .for_each(|value| *value = modified(*value, source, kind));
        }
        Ok(())
    }

    #[inline(never)]
    fn write(&mut self, kind: Type, values: &mut Lanes) -> Outcome {
        let (exec, values) = (self.wave.pair(EXEC), &mut values[..self.lanes]);
        if kind == Type::Mask {
            let mask = values.iter().rfold(0, |mask, value| mask << 1 | value);
            self.wave.set_pair(self.mask_destination(), mask & exec);
            return Ok(());
        }
        if self.clamp || self.instruction.scale != 0 {
            self.scale_and_clamp(kind, values)?;
        }
        if let Some((low, width)) = self.instruction.field {
            for (value, &old) in values.iter_mut().zip(self.wave.vector(self.destination())) {
                let placed = extend(*value, width, self.instruction.outside_field == 1) << low;
                let kept = if self.instruction.outside_field == 2 {
                    old & !(((1 << width) - 1) << low)
                } else {
                    0
                };
                *value = placed | u64::from(kept);
            }
        }
        let has_gaps = exec.count_ones() as usize != values.len();
        for half in 0..kind.bits() / 32 {
            let lanes = self
                .wave
                .vector_mut(self.instruction.destination + half)
                .iter_mut()
                .zip(&*values);
            let put = |(target, value): (&mut u32, &u64)| *target = (value >> (32 * half)) as u32;
            if has_gaps {
                lanes
                    .enumerate()
                    .filter(|(lane, _)| exec >> lane & 1 != 0)
                    .for_each(|(_, pair)| put(pair));
            } else {
                lanes.for_each(put);
            }
        }
        Ok(())
    }

    fn scale_and_clamp(&self, kind: Type, values: &mut [u64]) -> Outcome {
        let adjust =
            |value: f64| match value * [1.0, 2.0, 4.0, 0.5][self.instruction.scale as usize] {
                scaled if !self.clamp => scaled,
                scaled if scaled.is_nan() => 0.0,
                scaled => scaled.clamp(0.0, 1.0),
            };
        for value in values {
            *value = match kind {
                Type::F32 => (adjust(f32::from_raw(*value).into()) as f32).to_raw(),
                Type::F64 => adjust(f64::from_raw(*value)).to_raw(),
                _ => return Err(Failure::Unknown),
            };
        }
        Ok(())
    }
}

fn modified(mut value: u64, source: &Source, kind: Type) -> u64 {
    if let Some((low, width)) = source.field {
        value = extend(value >> low, width, source.sign_extend);
    }
    let sign = |wanted| u64::from(wanted) << (kind.bits() - 1);
    value & !sign(source.absolute) ^ sign(source.negate)
}
