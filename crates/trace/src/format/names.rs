//! Entries of the names stream, which records refer to by id.
//!
//! An entry is a first word (see [`Head`]), then fixed words, then live words. Live words are
//! updated in place and are left out of the check. A first word of 0 ends the chunk. Ids count
//! from 1 for each kind, with gaps; an entry is written before anything that refers to it.
//! Readers skip kinds that they do not know.

use super::Checksum;

/// The longest text that is kept whole, in bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// What an entry describes, with its fixed words and, after a semicolon, its live words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Length in bytes, then the bytes. Entries with one id are pieces of one text, in order.
    Text = 1,
    /// Key text, value text. See [`property`].
    Property = 2,
    /// GPU number, architecture text, product text, PCI domain, PCI bus/device/function as
    /// 8/5/3 bits, compute units; ticks per second (0 until known, and an estimate on old runtimes).
    Gpu = 3,
    /// GPU number, slots, HSA queue type, [`queue_flags`], creation ns; [`queue`] words.
    Queue = 4,
    /// Symbol text without `.kd` (0 if we never saw it loaded), kernel object address, GPU number,
    /// then from its descriptor: static group bytes, static private bytes, argument bytes,
    /// rsrc1, rsrc3, code properties. A symbol has one entry for each time and GPU it was loaded.
    Kernel = 5,
    /// Kernel id, dimensions, grid x, y, z (work-items), workgroup x, y, z, private bytes, group
    /// bytes. Equal launches may have several ids; so may equal contexts, ranges, sites and texts.
    Launch = 6,
    /// Thread id as the kernel knows it, name text, 1 if it is a runtime's worker; [`thread`] words.
    Thread = 7,
    /// Thread, innermost range of that thread, innermost process-wide range, launch site.
    /// Packets submitted by a runtime's worker have context 0.
    Context = 8,
    /// Label text, enclosing range (a lower id, or 0), 1 if process-wide. Its instances are the
    /// `RangeBegin` and `RangeEnd` records, where process-wide ones name the thread that began them.
    Range = 9,
    /// Return addresses, innermost first.
    Site = 10,
    /// Path text, load bias, first address, end address, build id text (raw bytes).
    Module = 11,
    /// Handle; [`signal`] words. Kept for signals that a barrier, copy or thread has waited for.
    Signal = 12,
    /// [`FaultKind`], ns, GPU number plus 1 (or 0), queue id, address, reason (the runtime's mask,
    /// status or reset cause), description text, then for the nearest allocation: address, bytes
    /// (0 if there is none), ns when it was freed (0 if live).
    Fault = 13,
    /// [`NoteKind`], ns, text: a sentence for the user.
    Note = 14,
    /// Kernel id, then its vector, accumulation and scalar register counts. Only imported traces
    /// have these, for want of a descriptor.
    Registers = 15,
}

/// An entry's first word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// A [`Kind`]; 6 bits.
    pub kind: u8,
    /// 4 bits.
    pub live_words: usize,
    /// 10 bits.
    pub fixed_words: usize,
    /// 24 bits.
    pub id: u32,
}

impl Head {
    /// The most fixed words in one entry.
    pub const MAX_FIXED_WORDS: usize = 1023;

    /// The word, whose top 20 bits check the rest of it and the `fixed` words.
    pub fn encode(self, fixed: impl IntoIterator<Item = u64>) -> u64 {
        let fields = u64::from(self.kind)
            | (self.live_words as u64) << 6
            | (self.fixed_words as u64) << 10
            | u64::from(self.id) << 20;
        let mut checksum = Checksum::default();
        checksum.add(fields);
        fixed.into_iter().for_each(|word| checksum.add(word));
        checksum.finish() >> 44 << 44 | fields
    }

    /// The fields of `word`. It is intact if encoding them again gives the same word.
    pub fn decode(word: u64) -> Self {
        Self {
            kind: (word & 0x3F) as u8,
            live_words: (word >> 6 & 0xF) as usize,
            fixed_words: (word >> 10 & 0x3FF) as usize,
            id: (word >> 20 & 0xFF_FFFF) as u32,
        }
    }
}

/// Keys of properties. Numbers are decimal text; a later value replaces an earlier one.
pub mod property {
    pub const RUN: &str = "run";
    pub const HOST: &str = "host";
    /// Equal for processes that share `CLOCK_BOOTTIME`.
    pub const BOOT_ID: &str = "boot_id";
    pub const PID: &str = "pid";
    pub const RANK: &str = "rank";
    pub const WORLD_SIZE: &str = "world_size";
    /// The arguments, each ended by a zero byte.
    pub const COMMAND: &str = "command";
    /// `full` or `light`.
    pub const MODE: &str = "mode";
    pub const HSATAP_VERSION: &str = "hsatap_version";
    /// The path of the HSA runtime.
    pub const RUNTIME: &str = "runtime";
    /// The version and size of its API tables, as text.
    pub const API_TABLE: &str = "api_table";
    /// The kernel's bound on the error of `CLOCK_REALTIME`; absent if that is not synchronised.
    pub const CLOCK_ERROR_NS: &str = "clock_error_ns";
    /// The name of the file that the trace was converted from. Such a trace knows no submission
    /// times, barrier bits or dependencies.
    pub const IMPORTED: &str = "imported";
    /// Followed by the name of a variable of ours or of the runtime's that was set.
    pub const ENV_PREFIX: &str = "env.";
}

/// Live words of a queue. The counters cover the queue's whole life, overwritten or not.
pub mod queue {
    /// When it was destroyed or the runtime shut down, in ns; or 0.
    pub const DESTROYED_NS: usize = 0;
    /// Kernels that the user's choices left out. They have no record.
    pub const FILTERED: usize = 1;
    /// Kernels without a record because the file had no room. They count as overwritten.
    pub const NO_ROOM: usize = 2;
    /// Packets of a type or format that we do not know.
    pub const UNKNOWN_PACKETS: usize = 3;
    /// Injected markers and tags.
    pub const MARKERS: usize = 4;
    /// All other injected packets.
    pub const BARRIERS: usize = 5;
    /// Markers that were due but found no signal or no room in the ring.
    pub const MARKERS_DROPPED: usize = 6;
    /// Packets passed through unseen after an internal failure.
    pub const MISSED: usize = 7;
    pub const LIVE_WORDS: usize = 8;
}

/// Bits of a queue's flags.
pub mod queue_flags {
    /// Another tool rewrites this queue's packets too, so times may be those of its barriers.
    pub const SHARED_WITH_TOOL: u64 = 1;
}

/// Live words of a thread.
pub mod thread {
    /// The signal that it is blocked on, or 0. Written after the other words.
    pub const WAIT_SIGNAL: usize = 0;
    /// The host tick at which that call began.
    pub const WAIT_SINCE: usize = 1;
    /// As in a barrier-value packet.
    pub const WAIT_CONDITION: usize = 2;
    pub const WAIT_VALUE: usize = 3;
    pub const LIVE_WORDS: usize = 4;
}

/// Live words of a signal. The collector refreshes them every 50 ms while it is waited for; a
/// signal that only AND and OR barriers or copies name is left alone once it has been seen at 0.
pub mod signal {
    pub const VALUE: usize = 0;
    /// The thread entry of its creator, or 0.
    pub const CREATOR: usize = 1;
    /// When the value was first seen, in ns. Written last; 0 means never.
    pub const SEEN_NS: usize = 2;
    /// 1 if the program has destroyed it.
    pub const DESTROYED: usize = 3;
    pub const LIVE_WORDS: usize = 4;
}

/// What went wrong on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Memory = 1,
    QueueError = 2,
    HardwareException = 3,
}

/// Why a note was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    /// The runtime never handed us its API table, or one that we do not know: nothing is traced.
    NotAttached = 1,
    /// A queue whose packets we cannot see.
    UntracedQueue = 2,
    /// Serialising timed out and let kernels through.
    GatesOpened = 3,
    /// Any other warning that the job printed.
    Warning = 4,
}
