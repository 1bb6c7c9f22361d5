//! How full the hardware ring behind an intercept queue is, which the runtime does not tell.
//!
//! Some releases break when that ring overflows or a large batch wraps it. Packets with a signal
//! of ours serve as checkpoints: once one has ended, all before it have left the ring. From them
//! follow a read index that makes the program wait for real progress, and the number of packets
//! that the runtime may safely be shown.

use std::collections::VecDeque;

/// The most packets that one of the program's can become.
pub const MOST_EXPANSION: u64 = 8;
/// Room kept for slots that other threads reserve while the runtime is already looking.
const MARGIN: u64 = 8;

struct Checkpoint<T> {
    /// The index of the program's packet that it is or goes with.
    index: u64,
    /// Its place in the hardware ring.
    position: u64,
    ticket: T,
}

/// The distances at which a ring of some size needs signals of ours, in packets.
#[derive(Clone, Copy)]
pub struct Spacing {
    /// Closer signals are not worth noting.
    pub least: u64,
    /// After this many packets without one, one must be added.
    pub most: u64,
}

impl Spacing {
    pub fn for_ring(size: u64) -> Self {
        let most = (size / 4).clamp(1, 64);
        Self {
            least: most.div_ceil(4),
            most,
        }
    }
}

pub struct HardwareRing<T> {
    /// All packets before this position have left the ring.
    consumed: u64,
    checkpoints: VecDeque<Checkpoint<T>>,
}

impl<T> HardwareRing<T> {
    /// `size` is a power of two, and at least 64 as the runtime makes it.
    pub fn new(size: u64) -> Self {
        let capacity = size / Spacing::for_ring(size).least + 2;
        Self {
            consumed: 0,
            checkpoints: VecDeque::with_capacity(capacity as usize),
        }
    }

    pub fn add_checkpoint(&mut self, index: u64, position: u64, ticket: T) {
        self.checkpoints.push_back(Checkpoint {
            index,
            position,
            ticket,
        });
    }

    /// Passes the checkpoints that have ended, and returns the position up to which the ring is
    /// known to be consumed. A kernel may run on while later ones end: to look past such a one
    /// costs more, so it is done only if `thorough`.
    pub fn poll(&mut self, thorough: bool, has_ended: impl Fn(&T) -> bool) -> u64 {
        let ended = |checkpoint: &Checkpoint<T>| has_ended(&checkpoint.ticket);
        let passed = if thorough {
            self.checkpoints
                .iter()
                .rposition(ended)
                .map_or(0, |last| last + 1)
        } else {
            self.checkpoints
                .iter()
                .take_while(|checkpoint| ended(checkpoint))
                .count()
        };
        if let Some(last) = self.checkpoints.drain(..passed).next_back() {
            self.consumed = last.position;
        }
        self.consumed
    }

    /// The read index for the program, given how many of its packets the runtime has taken.
    /// It never falls, and equals `forwarded` once the queue has drained.
    pub fn read_index(&self, forwarded: u64) -> u64 {
        self.checkpoints
            .front()
            .map_or(forwarded, |oldest| oldest.index.min(forwarded))
    }
}

/// How many of the program's packets, from index `forwarded` on, the runtime may take in one go
/// while `occupied` slots of the hardware ring may be in use: all fit, and none wraps.
#[inline]
pub fn allowance(size: u64, occupied: u64, forwarded: u64) -> u64 {
    let fitting = size.saturating_sub(occupied + MARGIN) / MOST_EXPANSION;
    fitting.min(size - (forwarded & (size - 1)))
}
