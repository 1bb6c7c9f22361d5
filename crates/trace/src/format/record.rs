//! Records: four words each. A first word of 0 ends the chunk, and readers skip unknown kinds.
//!
//! Those of queues are here, and all others are [`super::event`]s. Operands stand directly before
//! their record, three in each operand record and in the same chunk; missing ones are 0:
//!
//! | Kind | Operands |
//! |---|---|
//! | `Kernel`, `BarrierAnd`, `BarrierOr` | the program's completion signal, then dependencies |
//! | `Arrival` | 0, then the dependency of the extended dispatch behind it |
//! | `BarrierValue` | completion signal, signal, value, mask, condition (`==`, `!=`, `<`, `>=`) |

/// A record, or a chunk's header.
pub type Words = [u64; WORDS];

/// Words in a record.
pub const WORDS: usize = 4;
/// Position of the outcome. It is written after the start, and only once.
pub const OUTCOME: usize = 2;
/// Position of the start.
pub const START: usize = 3;
/// The largest id that a record can hold. Id 0 always means unknown or none.
pub const MAX_ID: u32 = (1 << 24) - 1;

/// What a record describes. For packets, the comment gives [`Packet::argument`].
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
    Stop = 24,
    /// Room that is no longer used.
    Void = 25,
    HostCall = 26,
    ShortCalls = 27,
    CallPart = 28,
    Operation = 29,
    /// Names the arguments of the kernel that follows, in its first word.
    Arguments = 30,
    Request = 31,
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
            24 => Stop,
            25 => Void,
            26 => HostCall,
            27 => ShortCalls,
            28 => CallPart,
            29 => Operation,
            30 => Arguments,
            31 => Request,
            _ => return None,
        })
    }

    /// Whether it is a packet in a queue, the program's or ours.
    #[inline]
    pub fn is_packet(self) -> bool {
        (self as u8) < Self::Copy as u8
    }
}

/// The bits of a first word that hold the kind.
pub const KIND_MASK: u64 = 0x9F;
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

/// The id in a word, or 0 if it holds none.
#[inline]
pub fn id(word: u64) -> u32 {
    if word <= MAX_ID.into() {
        word as u32
    } else {
        0
    }
}

/// The ids of the names that a record needs; 0 in unused places.
#[inline]
pub fn names(record: Words) -> [u32; 2] {
    let [head, first, second, _] = record;
    let (argument, context) = (first as u32 & MAX_ID, (first >> 24) as u32 & MAX_ID);
    match Kind::of(head) {
        Some(Kind::Kernel | Kind::Tag | Kind::Operation | Kind::Request) => [argument, context],
        Some(Kind::Position) => [Position::decode(record).entry, 0],
        Some(Kind::RangeBegin | Kind::RangeEnd | Kind::Mark) => [id(first), id(second)],
        Some(Kind::HostCall | Kind::ShortCalls | Kind::CallPart | Kind::Arguments) => [argument, 0],
        Some(_) if has_outcome(head) => [0, context],
        _ => [0, 0],
    }
}

/// A packet as it is recorded at submission. Its start and end are added in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    pub kind: Kind,
    pub flags: u8,
    pub host_tick: u64,
    /// What this is depends on the [`Kind`]; 24 bits.
    pub argument: u32,
    pub context: u32,
    /// Its index in the program's queue, or that of the packet that one of ours goes with. Only 16
    /// bits are kept: indices never fall, nor rise by 2^16, without a position record.
    pub index: u64,
    /// [`outcome::PENDING`], or why the packet is not tracked.
    pub outcome: u64,
}

impl Packet {
    #[inline(always)]
    pub fn encode(self) -> Words {
        let subject = u64::from(self.argument) | u64::from(self.context) << 24 | self.index << 48;
        let head = head(self.kind, self.flags, self.host_tick);
        [head, subject, self.outcome, 0]
    }

    /// `last_index` is that of the packet or position before it.
    #[inline(always)]
    pub fn decode(kind: Kind, [head, subject, outcome, _]: Words, last_index: u64) -> Self {
        let rise = ((subject >> 48) as u16).wrapping_sub(last_index as u16);
        Self {
            kind,
            flags: head as u8 & (BARRIER_BIT | SERIALIZED),
            host_tick: head >> 8,
            argument: subject as u32 & MAX_ID,
            context: (subject >> 24) as u32 & MAX_ID,
            index: last_index.wrapping_add(rise.into()),
            outcome,
        }
    }
}

/// Says whose packets follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The queue's number, and the id of its entry.
    pub queue: u32,
    pub entry: u32,
    /// The next packet's index.
    pub index: u64,
    /// How many of the queue's kernels got a record before, overwritten or not.
    pub kernels_before: u64,
}

impl Position {
    pub fn encode(self) -> Words {
        let queue = u64::from(self.queue) | u64::from(self.entry) << 32;
        let head = head(Kind::Position, 0, 0);
        [head, queue, self.index, self.kernels_before]
    }

    pub fn decode([_, queue, index, kernels_before]: Words) -> Self {
        Self {
            queue: id(queue & 0xFFFF_FFFF),
            entry: id(queue >> 32),
            index,
            kernels_before,
        }
    }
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
