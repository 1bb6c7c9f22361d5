//! The layout of a trace file, shared by writer and reader. `docs/trace-format.md` describes it.
//!
//! A file is a [`header`] followed by [`chunk`]s, all made of little-endian 64-bit words. Chunks
//! hold either [`names`], each laid out as an [`entry`], or a stream's 32-byte [`record`]s.
//! Everything is committed by a last store to its first word, so a process may die at any instant.

pub mod arguments;
pub mod entry;
pub mod event;
pub mod names;
pub mod operation;
pub mod record;
pub mod request;

/// The format version that this release writes.
pub const VERSION: u64 = 2;
/// The file name extension of a trace.
pub const EXTENSION: &str = "hsatap";
/// Bytes before the first chunk.
pub const HEADER_BYTES: usize = 4096;
/// Bytes in a chunk, its header included.
pub const CHUNK_BYTES: usize = 64 * 1024;
/// Words in a chunk.
pub const CHUNK_WORDS: usize = CHUNK_BYTES / 8;

/// The 32-byte slots of a chunk. The first is its header.
pub const CHUNK_SLOTS: usize = CHUNK_WORDS / record::WORDS;

/// Where a chunk begins in the file.
pub fn offset(chunk: u32) -> usize {
    HEADER_BYTES + chunk as usize * CHUNK_BYTES
}

/// Positions of the file header's words.
pub mod header {
    /// The value of [`MAGIC`]. The line ending exposes transfers that convert text.
    pub const MAGIC_VALUE: u64 = u64::from_le_bytes(*b"HSATAP\r\n");
    pub const MAGIC: usize = 0;
    pub const VERSION: usize = 1;
    /// 1 once the process has reached its normal exit. Until then the writer holds an open file
    /// description lock on byte 0, which tells a running process from one that was cut short.
    pub const EXITED: usize = 2;
    /// When the collector last ran, in `CLOCK_BOOTTIME` nanoseconds.
    pub const HEARTBEAT_NS: usize = 3;
    /// Every tracked packet that ended before this time has its outcome in the file.
    pub const SWEPT_NS: usize = 4;
    /// How many chunks the file is known to hold. A shorter file was truncated by someone else.
    pub const CHUNKS: usize = 5;
    /// How many chunks were overwritten. While it is 0, a missing chunk is damage.
    pub const CHUNKS_OVERWRITTEN: usize = 6;
    /// The host tick at [`START_NS`]: the first clock pair.
    pub const START_TICK: usize = 7;
    pub const START_NS: usize = 8;
    /// `CLOCK_REALTIME` at [`START_NS`], to order runs and to relate hosts.
    pub const START_UNIX_NS: usize = 9;
    /// Names that found no room, and so read as unknown.
    pub const NAMES_LOST: usize = 10;
    /// Copies, ranges and marks that found no room.
    pub const EVENTS_LOST: usize = 11;
    /// How often the room of unused names has been taken back. It rises before any is.
    pub const COLLECTIONS: usize = 12;
    /// 1 while the disk has refused a part of a buffered trace.
    pub const UNWRITTEN: usize = 13;

    /// Raised by a controller after it has written a command. Controllers exclude each other with
    /// an open file description lock on byte 1.
    pub const CONTROL_REQUEST: usize = 64;
    /// Set to [`CONTROL_REQUEST`] by the job once the command has taken effect.
    pub const CONTROL_ANSWERED: usize = 65;
    /// 0 if the command was carried out; otherwise the text now holds the reason.
    pub const CONTROL_REFUSED: usize = 66;
    /// The length of the text in bytes.
    pub const CONTROL_LENGTH: usize = 67;
    /// The command: `pause`, `resume`, `start MASK`, `stop MASK` (decimal) or `serialize VALUE`.
    pub const CONTROL_TEXT: usize = 68;
    /// The longest command or reason.
    pub const CONTROL_TEXT_BYTES: usize = 3072;
}

/// Positions of a chunk header's words. Chunks lie in the file in no particular order.
pub mod chunk {
    /// [`tag`] of the stream, or 0 in an unused chunk. Written last, and cleared first on reuse.
    pub const TAG: usize = 0;
    /// The chunk's place in its stream, or among the chunks of names, from 0.
    pub const SEQUENCE: usize = 1;
    /// How many kernel records the stream's earlier chunks held, overwritten ones included.
    pub const KERNELS_BEFORE: usize = 2;
    /// 0, or the [`super::seal`] of the chunk's leading records, which no longer change.
    pub const SEAL: usize = 3;
    /// Words in the header: the room of one record.
    pub const HEADER_WORDS: usize = 4;

    const MAGIC: u64 = 0xC4A7_7A90;

    /// What a stream holds.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub enum StreamKind {
        /// Names that a reader goes through: those of the process, and those with live words.
        Names = 1,
        /// Packets of one queue at a time. Each chunk begins with a position record.
        Packets = 2,
        /// Copies, calls, ranges, marks, clock pairs and changes of the recording state.
        Events = 3,
        /// Names that a reader only looks up by their ids.
        Details = 4,
    }

    impl StreamKind {
        /// Whether its chunks hold entries, and not records.
        pub fn holds_names(self) -> bool {
            matches!(self, Self::Names | Self::Details)
        }
    }

    /// The first word of a chunk of stream `id`. Ids have 24 bits and are unique in the file.
    pub fn tag(kind: StreamKind, id: u32) -> u64 {
        MAGIC << 32 | u64::from(id) << 8 | kind as u64
    }

    /// The reverse of [`tag`].
    pub fn parse_tag(word: u64) -> Option<(StreamKind, u32)> {
        let kind = match word as u8 {
            1 => StreamKind::Names,
            2 => StreamKind::Packets,
            3 => StreamKind::Events,
            4 => StreamKind::Details,
            _ => return None,
        };
        is_tag(word).then_some((kind, word as u32 >> 8))
    }

    /// Whether the word is a tag, perhaps of a kind of stream that came after this release.
    pub fn is_tag(word: u64) -> bool {
        word >> 32 == MAGIC
    }
}

/// A running checksum against accidental damage, cheap enough for the collector.
#[derive(Clone, Copy, Default)]
pub struct Checksum {
    sum: u64,
    sum_of_sums: u64,
}

impl Checksum {
    #[inline]
    pub fn add(&mut self, word: u64) {
        self.sum = self.sum.wrapping_add(word);
        self.sum_of_sums = self.sum_of_sums.wrapping_add(self.sum);
    }

    /// The result; its high bits are the best mixed.
    pub fn finish(self) -> u64 {
        let mix = |x: u64| (x ^ x >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        mix(mix(self.sum).wrapping_add(self.sum_of_sums))
    }
}

/// The seal of a chunk's first `records` records, given the checksum of their words.
/// The count is the low 16 bits.
pub fn seal(records: u16, checksum: Checksum) -> u64 {
    checksum.finish() & !0xFFFF | u64::from(records)
}
