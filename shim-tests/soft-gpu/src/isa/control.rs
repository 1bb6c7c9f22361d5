//! Branches, waits and the end of the program (SOPP).

use super::bus::Bus;
use super::wave::{EXEC, M0, VCC, Wave};
use super::{Failure, Outcome, bits};

pub const S_ENDPGM: u32 = 0xbf81_0000;
const MESSAGE_INTERRUPT: u32 = 1;

/// What a wave does after an instruction, from least to most able to run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    End,
    /// Waits for the rest of its workgroup.
    Barrier,
    Sleep,
    Next,
}

/// Moves on by the signed number of words in the low half of `word`.
pub fn branch(wave: &mut Wave, word: u32) {
    wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(word as i16));
}

pub fn sopp(wave: &mut Wave, bus: &mut Bus, opcode: u32, word: u32) -> Outcome {
    match opcode {
        // s_nop, s_waitcnt, s_setprio, s_icache_inv: every access has finished already.
        0 | 12 | 15 | 19 => {}
        1 => wave.flow = Flow::End, // s_endpgm
        2 => branch(wave, word),    // s_branch
        // s_cbranch_scc0, scc1, vccz, vccnz, execz, execnz
        4..=9 => {
            let tested =
                [wave.scc.into(), wave.pair(VCC), wave.pair(EXEC)][opcode as usize / 2 - 2];
            if (tested != 0) == (opcode % 2 == 1) {
                branch(wave, word);
            }
        }
        10 => wave.flow = Flow::Barrier, // s_barrier
        14 => wave.flow = Flow::Sleep,   // s_sleep
        // s_sendmsg
        16 if bits(word, 0, 4) == MESSAGE_INTERRUPT => {
            (bus.environment.interrupt)(bits(wave.scalar(M0), 0, 24))
        }
        18 => return Err(Failure::Trap), // s_trap
        _ => return Err(Failure::Unknown),
    }
    Ok(())
}
