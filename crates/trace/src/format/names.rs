//! The kinds of names, which records and other names refer to by id. Id 0 means none.
//!
//! Equal names may have several ids. A name stays in the file as long as anything there needs it.

use super::chunk::StreamKind;
use super::entry::{Decoder, Encoder, Entry, MAX_BYTES, Value};

/// The longest text that is kept whole, in bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// What an entry describes. Readers skip kinds that they do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Bytes = 1,
    Property = 2,
    Gpu = 3,
    Queue = 4,
    Kernel = 5,
    Launch = 6,
    Thread = 7,
    Context = 8,
    Range = 9,
    Site = 10,
    Module = 11,
    Signal = 12,
    Fault = 13,
    Note = 14,
    Call = 15,
    Frame = 16,
    Communicator = 17,
    Buffer = 18,
    Parameters = 19,
    Arguments = 20,
}

impl Kind {
    /// Whether such a name stays although nothing refers to it.
    pub fn is_permanent(self) -> bool {
        use Kind::*;
        matches!(self, Property | Gpu | Signal | Fault | Note | Communicator)
    }

    /// The chunks that it lies in.
    pub fn stream(self) -> StreamKind {
        if self.is_permanent() || matches!(self, Self::Queue | Self::Thread) {
            StreamKind::Names
        } else {
            StreamKind::Details
        }
    }
}

/// Defines kinds of entries, each from its ids and its values in the order of the file.
macro_rules! entries {
    ($(
        $(#[$about:meta])*
        $kind:ident, live $live:expr;
        names { $($(#[$name_about:meta])* $name:ident,)* }
        values { $($(#[$value_about:meta])* $value:ident: $type:ty,)* }
    )*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $kind {
            $($(#[$name_about])* pub $name: u32,)*
            $($(#[$value_about])* pub $value: $type,)*
        }

        impl Entry for $kind {
            const KIND: Kind = Kind::$kind;
            const LIVE_WORDS: usize = $live;

            fn encode(&self, to: &mut Encoder) {
                $(to.name(self.$name);)*
                $(self.$value.encode(to);)*
            }

            fn decode(from: &mut Decoder) -> Self {
                Self {
                    $($name: from.name().unwrap_or(0),)*
                    $($value: Value::decode(from),)*
                }
            }
        }
    )*};
}

entries! {
    /// A fact about the process; see [`property`].
    Property, live 0;
    names {}
    values {
        key: Vec<u8>,
        value: Vec<u8>,
    }

    /// A GPU, with the [`gpu`] words.
    Gpu, live gpu::LIVE_WORDS;
    names {}
    values {
        number: u32,
        pci_domain: u32,
        /// Bus, device and function, in 8, 5 and 3 bits.
        pci_location: u32,
        compute_units: u32,
        architecture: Vec<u8>,
        product: Vec<u8>,
    }

    /// A queue, with the [`queue`] words.
    Queue, live queue::LIVE_WORDS;
    names {
        /// Where its counts go once it is forgotten.
        gpu_entry,
    }
    values {
        /// What users and position records call it, from 1.
        number: u32,
        gpu: u32,
        slots: u32,
        /// The HSA queue type.
        queue_type: u32,
        /// Another tool rewrites its packets too, so times may be those of its barriers.
        shared_with_tool: bool,
        created_ns: u64,
    }

    /// A kernel as it was loaded on one GPU.
    Kernel, live 0;
    names {
        /// Its symbol without `.kd`, or 0 if we never saw it loaded.
        symbol,
    }
    values {
        gpu: u32,
        address: u64,
        group_bytes: u32,
        private_bytes: u32,
        argument_bytes: u32,
        /// Its descriptor's rsrc1, rsrc3 and code properties.
        descriptor: [u32; 3],
        /// Whether `registers` stands in for the descriptor, as in an imported trace.
        has_registers: bool,
        /// Vector, accumulator and scalar.
        registers: [u32; 3],
        /// A hash of its module's machine code, or 0.
        code: u64,
        /// How many other kernels the process had launched before its first launch.
        place: u32,
    }

    /// A kernel with a launch shape.
    Launch, live 0;
    names { kernel, }
    values {
        dimensions: u32,
        /// In work-items.
        grid: [u32; 3],
        workgroup: [u32; 3],
        private_bytes: u32,
        group_bytes: u32,
    }

    /// A host thread, with the [`thread`] words.
    Thread, live thread::LIVE_WORDS;
    names {}
    values {
        /// Its id as the kernel knows it.
        tid: u64,
        is_runtime_worker: bool,
        name: Vec<u8>,
    }

    /// Where in the program something was submitted. A runtime's worker has no thread here.
    Context, live 0;
    names {
        thread,
        /// The thread's innermost range.
        range,
        /// The innermost process-wide range.
        process_range,
        site,
        call,
    }
    values {}

    /// What the program was doing, in its own terms.
    Call, live 0;
    names {
        /// The name of the HIP function.
        function,
        /// The innermost Python frame.
        frame,
    }
    values {
        /// An [`Activity`], or 0.
        activity: u32,
        /// 0 is the default stream of each GPU. Others count from 1 in the order of their creation.
        stream: Option<u32>,
        /// The executable graph, counted from 1, or 0.
        graph: u32,
        /// The word that the stream is to wait for or to write, or 0.
        address: u64,
    }

    /// A line in a Python stack.
    Frame, live 0;
    names { caller, function, file, }
    values { line: u32, }

    /// A label within its enclosing ranges. Its instances are pairs of range records.
    Range, live 0;
    names {
        label,
        parent,
    }
    values {
        process_wide: bool,
    }

    /// An executable or library that launch sites lie in.
    Module, live 0;
    names {}
    values {
        load_bias: u64,
        /// The first address, and the one past the last.
        addresses: [u64; 2],
        build_id: Vec<u8>,
        path: Vec<u8>,
    }

    /// A signal that a barrier, copy or thread has waited for, with the [`signal`] words.
    Signal, live signal::LIVE_WORDS;
    names {}
    values {
        handle: u64,
    }

    /// This process's place in one of RCCL's communicators, with the [`communicator`] words.
    Communicator, live communicator::LIVE_WORDS;
    names {}
    values {
        /// The same for all its members.
        hash: u64,
        rank: u32,
        /// 0 if RCCL did not say.
        size: u32,
        /// That of the member's GPU, as text.
        pci_address: Vec<u8>,
        /// What the program called it.
        name: Vec<u8>,
    }

    /// Memory that a kernel's argument points at. Once it is freed, it gets a new entry.
    Buffer, live 0;
    names {
        /// The contexts in which it was allocated and freed.
        allocated_in,
        freed_in,
    }
    values {
        /// From 1, in the order of allocation.
        number: u64,
        address: u64,
        bytes: u64,
        is_freed: bool,
    }

    /// Something that went wrong on a GPU.
    Fault, live 0;
    names {}
    values {
        /// A [`FaultKind`].
        kind: u32,
        gpu: Option<u32>,
        /// A queue's number, or 0.
        queue: u32,
        ns: u64,
        address: u64,
        /// The runtime's mask, status or reset cause.
        reason: u64,
        /// The nearest buffer. Its size is 0 if there is none.
        buffer_address: u64,
        buffer_bytes: u64,
        buffer_is_managed: bool,
        buffer_is_freed: bool,
        /// 0 if it is live, or if the time is unknown.
        buffer_freed_ns: u64,
        /// How many frees are forgotten, if one of them may have been at the address.
        forgotten_frees: u64,
        description: Vec<u8>,
    }

    /// A sentence for the user.
    Note, live 0;
    names {}
    values {
        /// A [`NoteKind`].
        kind: u32,
        ns: u64,
        text: Vec<u8>,
    }
}

impl Copy for Context {}

/// The first piece of a text, or of any other bytes. All pieces but the last are full.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    /// The id of the next piece, or 0.
    pub rest: u32,
    /// The bytes in this piece and in the rest.
    pub length: u32,
    pub piece: Vec<u8>,
}

impl Bytes {
    /// The pieces of `bytes`, the last first, since each must still be given the id of its `rest`.
    pub fn pieces(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let starts = (0..bytes.len().max(1)).step_by(MAX_BYTES).rev();
        starts.map(|start| Self {
            rest: 0,
            length: (bytes.len() - start) as u32,
            piece: bytes[start..bytes.len().min(start + MAX_BYTES)].to_vec(),
        })
    }
}

impl Entry for Bytes {
    const KIND: Kind = Kind::Bytes;
    const LIVE_WORDS: usize = 0;

    fn encode(&self, to: &mut Encoder) {
        to.name(self.rest);
        self.length.encode(to);
        to.bytes(&self.piece);
    }

    fn decode(from: &mut Decoder) -> Self {
        let (rest, length) = (from.name().unwrap_or(0), u32::decode(from));
        let piece = from.bytes(MAX_BYTES.min(length as usize)).to_vec();
        Self {
            rest,
            length,
            piece,
        }
    }
}

/// A launch site.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// The ids of the modules that held these addresses at the time.
    pub modules: Vec<u32>,
    /// Innermost first.
    pub return_addresses: Vec<u64>,
}

impl Entry for Site {
    const KIND: Kind = Kind::Site;
    const LIVE_WORDS: usize = 0;

    fn encode(&self, to: &mut Encoder) {
        self.modules.iter().for_each(|&module| to.name(module));
        let addresses = self.return_addresses.iter();
        Vec::from_iter(addresses.flat_map(|address| address.to_le_bytes())).encode(to);
    }

    fn decode(from: &mut Decoder) -> Self {
        let modules = std::iter::from_fn(|| from.name()).collect();
        let bytes = Vec::<u8>::decode(from);
        let addresses = bytes.as_chunks().0.iter().copied();
        Self {
            modules,
            return_addresses: addresses.map(u64::from_le_bytes).collect(),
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
    /// The id that the process inherited, if `run` is another since that was its host's alone.
    pub const INHERITED_RUN: &str = "inherited_run";
    /// Equal for processes that a launcher started together.
    pub const ATTEMPT: &str = "attempt";
    /// The process's part of the job, which within a run only one `attempt` fills.
    pub const ATTEMPT_SLOT: &str = "attempt_slot";
    /// Differs if the launcher has started its ranks again under the same `attempt`.
    pub const ATTEMPT_STAMP: &str = "attempt_stamp";
    /// The pids of its parent, of that one's parent and so on, with spaces between them.
    pub const ANCESTORS: &str = "ancestors";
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
    /// How far the process's `CLOCK_BOOTTIME` is ahead of the driver's, as in a time namespace;
    /// absent if they are the same.
    pub const CLOCK_OFFSET_NS: &str = "clock_offset_ns";
    /// `mapped` or `buffered`.
    pub const WRITER: &str = "writer";
    /// The name of the file that the trace was converted from. Such a trace knows no barrier bits
    /// or dependencies, and only some submission times: see [`crate::Trace::knows_submission`].
    pub const IMPORTED: &str = "imported";
    /// Followed by the name of a variable of ours or of the runtime's that was set.
    pub const ENV_PREFIX: &str = "env.";
}

/// Live words of a GPU.
pub mod gpu {
    /// 0 until known, and an estimate on old runtimes.
    pub const TICKS_PER_SECOND: usize = 0;
    /// From here on, the sums of the [`super::queue`] counters of its forgotten queues.
    pub const FORMER_QUEUES: usize = 1;
    pub const LIVE_WORDS: usize = FORMER_QUEUES + super::queue::LIVE_WORDS;
}

/// Live words of a queue. The counters cover the queue's whole life, overwritten or not.
pub mod queue {
    /// When it was destroyed or the runtime shut down, in ns; or 0. All others are counters.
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
    /// Kernels that got a record. It is written when the queue is destroyed.
    pub const RECORDED: usize = 8;
    pub const LIVE_WORDS: usize = 9;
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
    /// The id of the context that it last submitted in, which it may use again.
    pub const CONTEXT: usize = 4;
    /// The context of the HIP call that it is in, or 0. Written after the next word.
    pub const CALL: usize = 5;
    /// The host tick at which that call began.
    pub const CALL_SINCE: usize = 6;
    pub const LIVE_WORDS: usize = 7;
}

/// Live words of a signal. The collector refreshes them every 50 ms while it is waited for; a
/// signal that only AND and OR barriers or copies name is left alone once it has been seen at 0.
pub mod signal {
    pub const VALUE: usize = 0;
    /// The [`super::super::entry::Weak`] id of its creator's thread, or 0.
    pub const CREATOR: usize = 1;
    /// When the value was first seen, in ns. Written last; 0 means never.
    pub const SEEN_NS: usize = 2;
    /// 1 if the program has destroyed it.
    pub const DESTROYED: usize = 3;
    pub const LIVE_WORDS: usize = 4;
}

/// Live words of a communicator.
pub mod communicator {
    /// The sequence number of its latest collective, recorded or not.
    pub const SUBMITTED: usize = 0;
    /// 1 if the program has destroyed it.
    pub const DESTROYED: usize = 1;
    pub const LIVE_WORDS: usize = 2;
}

/// What a host thread spends time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
pub enum Activity {
    Synchronizing = 1,
    Copying = 2,
    /// Freeing too.
    Allocating = 3,
    /// Building a graph too.
    LoadingCode = 4,
    Launching = 5,
    /// Anything outside the calls that we know.
    Program = 6,
}

impl Activity {
    /// The reverse of `as u32`.
    pub fn of(number: u32) -> Option<Self> {
        use Activity::*;
        let all = [
            Synchronizing,
            Copying,
            Allocating,
            LoadingCode,
            Launching,
            Program,
        ];
        all.into_iter().find(|&it| it as u32 == number)
    }

    /// In words, to follow "the host was".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Synchronizing => "synchronising",
            Self::Copying => "copying",
            Self::Allocating => "allocating or freeing",
            Self::LoadingCode => "loading code or building graphs",
            Self::Launching => "launching",
            Self::Program => "in the program's own code",
        }
    }
}

/// What went wrong on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Memory = 1,
    QueueError = 2,
    HardwareException = 3,
    /// The driver would not free a buffer, which the runtime takes as fatal.
    MemoryError = 4,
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
