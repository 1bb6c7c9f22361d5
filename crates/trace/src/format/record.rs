//! Records: four words each. A first word of 0 ends the chunk.
//!
//! | Kind | Word 1 | Word 2 | Word 3 |
//! |---|---|---|---|
//! | any packet | [`subject`] | outcome: end tick or [`outcome`] code | start tick |
//! | `Position` | queue id | the next packet's index | |
//! | `Operands` | operand | operand | operand |
//! | `Copy` | [`subject`]: 0, context, 0 | outcome: end in ns or code | start in ns |
//! | `RangeBegin`, `RangeEnd` | range id | thread id | host tick of the begin |
//! | `Mark` | text id | thread id | |
//! | `HostClock` | | | ns at the record's host tick |
//! | `GpuClock` | GPU number | GPU tick | ns at that tick |
//! | `Recording` | mask of recorded GPUs | 1 while serialising | |
//!
//! Operands stand directly before their record, in the same chunk; missing ones are 0:
//!
//! | Kind | Operands |
//! |---|---|
//! | `Kernel`, `BarrierAnd`, `BarrierOr` | the program's completion signal, then dependencies |
//! | `Arrival` | 0, then the dependency of the extended dispatch behind it |
//! | `BarrierValue` | completion signal, signal, value, mask, condition (`==`, `!=`, `<`, `>=`) |
//! | `Copy` | completion signal, bytes, [`copy_ends`], then up to nine dependencies |

/// Words in a record.
pub const WORDS: usize = 4;
/// Position of the outcome. It is written after the start, and only once.
pub const OUTCOME: usize = 2;
/// Position of the start.
pub const START: usize = 3;
/// The largest id that a record can hold. Id 0 always means unknown or none.
pub const MAX_ID: u32 = (1 << 24) - 1;

/// What a record describes. For packets, the comment gives the argument of its [`subject`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// The launch id.
    Kernel = 1,
    BarrierAnd = 2,
    BarrierOr = 3,
    BarrierValue = 4,
    /// A packet passed on untouched and untimed: its type, and its vendor format times 256.
    Opaque = 5,
    /// Ours: a timestamp marker.
    Marker = 6,
    /// Ours: a profiling tag; its label's text id.
    Tag = 7,
    /// Ours: a barrier that only shows the ring's progress. It is read, but no longer written.
    Progress = 8,
    /// Ours: a barrier that shows that the queue has reached a gate.
    Arrival = 9,
    /// Ours: the serialiser's gate before a kernel.
    Gate = 10,
    /// Ours: a shuffling gate; its delay in microseconds.
    Delay = 11,
    /// Ours: a barrier that waits for all queues to drain when serialising changes.
    Drain = 12,
    Copy = 13,
    Position = 16,
    Operands = 17,
    RangeBegin = 18,
    RangeEnd = 19,
    Mark = 20,
    HostClock = 21,
    GpuClock = 22,
    Recording = 23,
}

impl Kind {
    /// The kind of the record that starts with `head`, unless it is empty or unknown.
    #[inline]
    pub fn of(head: u64) -> Option<Self> {
        use Kind::*;
        Some(match head & KIND_MASK {
            1 => Kernel,
            2 => BarrierAnd,
            3 => BarrierOr,
            4 => BarrierValue,
            5 => Opaque,
            6 => Marker,
            7 => Tag,
            8 => Progress,
            9 => Arrival,
            10 => Gate,
            11 => Delay,
            12 => Drain,
            13 => Copy,
            16 => Position,
            17 => Operands,
            18 => RangeBegin,
            19 => RangeEnd,
            20 => Mark,
            21 => HostClock,
            22 => GpuClock,
            23 => Recording,
            _ => return None,
        })
    }
}

/// The bits of a first word that hold the kind.
pub const KIND_MASK: u64 = 0x1F;
/// Flag: the packet has the barrier bit.
pub const BARRIER_BIT: u8 = 0x20;
/// Flag: the kernel was meant to run alone on its GPU.
pub const SERIALIZED: u8 = 0x40;

/// Whether the record that starts with `head` is of a kind that is completed in place.
#[inline]
pub fn has_outcome(head: u64) -> bool {
    head & 0x10 == 0
}

/// A record's first word: kind, flags, and a 56-bit host tick (for packets, the submission).
#[inline]
pub fn head(kind: Kind, flags: u8, host_tick: u64) -> u64 {
    host_tick << 8 | u64::from(kind as u8 | flags)
}

/// A packet's second word: a 24-bit argument, a 24-bit context id, and the low 16 bits of its
/// index in the program's queue. Indices never fall, nor rise by 2^16, without a position record.
/// A packet of ours has the index of the program's packet that it goes with.
#[inline]
pub fn subject(argument: u32, context: u32, index: u64) -> u64 {
    u64::from(argument) | u64::from(context) << 24 | index << 48
}

/// A copy's source and destination: each a GPU number, or `None` for the host.
pub fn copy_ends(source: Option<u32>, destination: Option<u32>) -> u64 {
    let end = |gpu: Option<u32>| gpu.map_or(0, |gpu| u64::from(gpu) + 1);
    end(source) | end(destination) << 32
}

/// Outcomes other than an end time.
pub mod outcome {
    /// Tracked, and not yet seen to finish.
    pub const PENDING: u64 = 0;
    /// Not tracked, by design: light mode, or an opaque packet.
    pub const NO_SIGNAL: u64 = 1;
    /// Not tracked: it shared its signal with another packet in flight.
    pub const SHARED_SIGNAL: u64 = 2;
    /// Not tracked: no signal could be had, or the program destroyed its own too early.
    pub const SIGNAL_LOST: u64 = 3;
    /// Finished, but the GPU wrote no end stamp.
    pub const NO_STAMPS: u64 = 4;
    /// Never finished: its queue or the runtime went away, or the copy was refused.
    pub const ABANDONED: u64 = 5;
    /// Outcomes from here on are end times.
    pub const FIRST_TIME: u64 = 16;
}
