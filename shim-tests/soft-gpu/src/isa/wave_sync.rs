//! Global wave sync (GWS): the barriers at which the workgroups of a cooperative launch meet.

use std::cell::Cell;

use super::control::Flow;
use super::wave::{M0, Wave};
use super::{Failure, Outcome, bits};

pub const DS_GWS_INIT: u32 = 153;
pub const DS_GWS_BARRIER: u32 = 157;
pub const WAVE_SYNC_BARRIERS: usize = 64;
const INSTRUCTION_BYTES: u64 = 8;

#[derive(Default)]
struct Barrier {
    /// How many more waves have to wait before one opens the barrier.
    to_hold: Cell<u32>,
    times_opened: Cell<u64>,
}

impl Barrier {
    /// The last wave to arrive opens the barrier, and says how many it holds next time.
    fn arrive(&self, hold_next: u32) {
        match self.to_hold.get() {
            0 => {
                self.to_hold.set(hold_next);
                self.times_opened.update(|times| times + 1);
            }
            waves => self.to_hold.set(waves - 1),
        }
    }
}

/// The barriers of a cooperative queue. They keep their counts from one kernel to the next.
pub struct WaveSync([Barrier; WAVE_SYNC_BARRIERS]);

impl Default for WaveSync {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Barrier::default()))
    }
}

/// Runs `ds_gws_init` or `ds_gws_barrier`, whose operand is in the vector register `data`.
/// On a queue that was given no barriers, either is an error.
pub fn gws(
    wave: &mut Wave,
    sync: Option<&WaveSync>,
    opcode: u32,
    offset: u32,
    data: u32,
) -> Outcome {
    let WaveSync(barriers) = sync.ok_or(Failure::Trap)?;
    let barrier = &barriers[(bits(wave.scalar(M0), 16, 6) + offset) as usize % barriers.len()];
    let count = wave.vector(data)[wave.active_lanes().next().unwrap_or(0)];
    if opcode == DS_GWS_INIT {
        barrier.to_hold.set(count);
        return Ok(());
    }
    let arrived_at = wave.held_since.take().unwrap_or_else(|| {
        let times_opened = barrier.times_opened.get();
        barrier.arrive(count);
        times_opened
    });
    if barrier.times_opened.get() == arrived_at {
        // The wave waits by running this instruction again on each of its turns.
        wave.held_since = Some(arrived_at);
        wave.pc -= INSTRUCTION_BYTES;
        wave.flow = Flow::Sleep;
    }
    Ok(())
}
