//! The copy engine behind one SDMA queue.

use std::sync::atomic::Ordering::Acquire;

use super::{Hardware, Progress, Ring, SILENT};
use crate::driver::Device;
use crate::fatal;
use crate::memory::{Fault, Memory};

const NOP: u64 = 0;
const COPY: u64 = 1;
const FENCE: u64 = 5;
const TRAP: u64 = 6;
const POLL: u64 = 8;
const ATOMIC: u64 = 10;
const FILL: u64 = 11;
const TIMESTAMP: u64 = 13;

const COPY_LINEAR: u64 = 0;
const COPY_RECTANGLE: u64 = 4;
const ATOMIC_ADD_64: u64 = 47;
const COUNT_MASK: u64 = (1 << 30) - 1;
const LONGEST_COMMAND: usize = 13;

/// The words at the read pointer. Those past the command's end mean nothing.
struct Command([u64; LONGEST_COMMAND]);

impl Command {
    fn bits(&self, word: usize, low: u32, count: u32) -> u64 {
        self.0[word] >> low & ((1 << count) - 1)
    }

    fn pair(&self, word: usize) -> u64 {
        self.0[word] | self.0[word + 1] << 32
    }

    /// Where a row starts on the side of a rectangle copy that is described from `word` on.
    fn row_address(&self, word: usize, y: u64, z: u64) -> u64 {
        let (pitch, slice) = (
            self.bits(word + 3, 13, 19) + 1,
            self.bits(word + 4, 0, 28) + 1,
        );
        let row = self.bits(word + 2, 16, 14) + y;
        let layer = self.bits(word + 3, 0, 11) + z;
        let element = self.bits(word + 2, 0, 14) + row * pitch + layer * slice;
        self.pair(word).wrapping_add(element << self.bits(0, 29, 3))
    }

    fn copy_rectangle(&self, memory: &Memory) -> Result<u64, Fault> {
        let row_bytes = (self.bits(11, 0, 14) + 1) << self.bits(0, 29, 3);
        let (rows, layers) = (self.bits(11, 16, 14) + 1, self.bits(12, 0, 11) + 1);
        for z in 0..layers {
            for y in 0..rows {
                memory.copy(
                    self.row_address(1, y, z),
                    self.row_address(6, y, z),
                    row_bytes,
                )?;
            }
        }
        Ok(row_bytes * rows * layers)
    }

    fn copy(&self, memory: &Memory) -> Result<u64, Fault> {
        if self.bits(0, 8, 8) == COPY_RECTANGLE {
            return self.copy_rectangle(memory);
        }
        let bytes = (self.0[1] & COUNT_MASK) + 1;
        memory
            .copy(self.pair(3), self.pair(5), bytes)
            .map(|()| bytes)
    }

    fn fill(&self, memory: &Memory) -> Result<(), Fault> {
        let width = 1 << self.bits(0, 30, 2);
        let mut offsets = (0..=self.0[4] & COUNT_MASK).step_by(width as usize);
        offsets.try_for_each(|offset| {
            memory.store(self.pair(1).wrapping_add(offset), width, self.0[3])
        })
    }

    /// Without the top bit a poll is on a register, which is how the runtime flushes a cache.
    fn poll_passes(&self, memory: &Memory) -> Result<bool, Fault> {
        Ok(self.bits(0, 31, 1) == 0 || memory.load(self.pair(1), 4)? & self.0[4] == self.0[3])
    }
}

pub struct SdmaProcessor {
    ring: Ring,
    /// Bytes consumed since the queue was made; the doorbell counts bytes written likewise.
    consumed: u64,
}

impl SdmaProcessor {
    pub fn new(ring: Ring) -> Self {
        Self { ring, consumed: 0 }
    }

    /// Runs commands up to the first that waits or moves data.
    pub(super) fn run_slice(
        &mut self,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<Progress, Fault> {
        // Pairs with the release by which the runtime rang, after writing the commands.
        let written = self.ring.doorbell.load(Acquire);
        let mut progress = Progress::Idle;
        while written != SILENT && self.consumed < written {
            let command = self.fetch(&hardware.memory)?;
            let Some(words) = self.execute(&command, device, hardware)? else {
                break;
            };
            self.consumed += 4 * words;
            hardware
                .memory
                .store(self.ring.read_pointer, 8, self.consumed)?;
            if matches!(command.bits(0, 0, 8), COPY | FILL) {
                return Ok(Progress::Busy);
            }
            progress = Progress::CaughtUp;
        }
        Ok(progress)
    }

    fn fetch(&self, memory: &Memory) -> Result<Command, Fault> {
        let mut words = [0; LONGEST_COMMAND];
        for (word, position) in words.iter_mut().zip((self.consumed..).step_by(4)) {
            *word = memory.load(self.ring.base + (position & (self.ring.bytes - 1)), 4)?;
        }
        Ok(Command(words))
    }

    /// Returns the command's length in words, or nothing if it has to wait.
    fn execute(
        &self,
        command: &Command,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<Option<u64>, Fault> {
        let (memory, stamper) = (&hardware.memory, &mut hardware.stampers[self.ring.gpu]);
        let words = match (command.bits(0, 0, 8), command.bits(0, 8, 8)) {
            (NOP, _) => 1 + command.bits(0, 16, 14),
            (COPY, shape @ (COPY_LINEAR | COPY_RECTANGLE)) => {
                let start = stamper.stamp();
                let (gpu, bytes) = (self.ring.gpu, command.copy(memory)?);
                let [start, end] = [start, stamper.stamp()].map(|tick| stamper.clock.ns_at(tick));
                device.log.line(
                    "copy",
                    format_args!(
                        r#""gpu":{gpu},"bytes":{bytes},"start_ns":{start},"end_ns":{end}"#
                    ),
                );
                if shape == COPY_LINEAR { 7 } else { 13 }
            }
            (FENCE, _) => memory.store(command.pair(1), 4, command.0[3]).map(|()| 4)?,
            (TRAP, _) => {
                device.events.set(command.bits(1, 0, 28) as u32);
                2
            }
            (POLL, _) => return Ok(command.poll_passes(memory)?.then_some(6)),
            (ATOMIC, _) if command.bits(0, 25, 7) == ATOMIC_ADD_64 => {
                memory.update(command.pair(1), 8, |old| old.wrapping_add(command.pair(3)))?;
                8
            }
            (FILL, _) => command.fill(memory).map(|()| 5)?,
            (TIMESTAMP, _) => memory
                .store(command.pair(1), 8, stamper.stamp())
                .map(|()| 3)?,
            _ => fatal(format_args!(
                "unknown SDMA command {:#010x} on queue {}",
                command.0[0], self.ring.id
            )),
        };
        Ok(Some(words))
    }
}
