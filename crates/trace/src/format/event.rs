//! The records that belong to no queue.

use super::record::{self, Kind, MAX_ID, Words, id};

/// Dependencies kept of one copy.
pub const MAX_DEPENDENCIES: usize = 9;

/// A kind of record in a stream of events.
pub trait Event: Sized {
    /// The kinds that its first word can have.
    const KINDS: &[Kind];
    type Operands: AsRef<[u64]> + AsMut<[u64]> + Default;

    fn encode(&self) -> (Words, Self::Operands);
    fn decode(record: Words, operands: Self::Operands) -> Self;
}

/// Defines events that are a host tick and up to three plain words, which keep their order.
macro_rules! events {
    ($(
        $(#[$about:meta])*
        $kind:ident { $($(#[$field_about:meta])* $word:literal $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $kind {
            pub host_tick: u64,
            $($(#[$field_about])* pub $field: $type,)*
        }

        impl Event for $kind {
            const KINDS: &[Kind] = &[Kind::$kind];
            type Operands = [u64; 0];

            fn encode(&self) -> (Words, [u64; 0]) {
                let mut words = [record::head(Kind::$kind, 0, self.host_tick), 0, 0, 0];
                $(words[$word] = self.$field.into();)*
                (words, [])
            }

            fn decode(record: Words, _: [u64; 0]) -> Self {
                Self {
                    host_tick: record[0] >> 8,
                    $($field: record[$word].try_into().unwrap_or_default(),)*
                }
            }
        }
    )*};
}

events! {
    /// An instant that the program labelled.
    Mark {
        1 text: u32,
        2 thread: u32,
    }

    /// The time at a host tick.
    HostClock {
        3 ns: u64,
    }

    /// The time at a GPU's tick, which lay in the past when this was recorded.
    GpuClock {
        1 gpu: u32,
        2 tick: u64,
        3 ns: u64,
    }

    /// What is recorded from now on.
    Recording {
        1 gpu_mask: u64,
        /// 1 while serialising.
        2 serializing: u64,
    }

    /// A time in which the process did not run, as when it is stopped or frozen.
    Stop {
        1 from_ns: u64,
        2 until_ns: u64,
    }

    /// A HIP call that may block, or one that took long. Its host tick is its end.
    HostCall {
        1 context: u32,
        2 begin_tick: u64,
        /// 1 if the runtime loaded code meanwhile, as it does in a module's first launch.
        3 loaded_code: u64,
    }

    /// A thread's HIP calls that have no record of their own. Its host tick is the last one's end.
    ShortCalls {
        1 thread: u32,
        2 begin_tick: u64,
        /// The ticks spent in launches, and above 32 bits those spent in queries.
        3 ticks: u64,
    }
}

/// Comes before the packets that a graph launch or a copying call puts on one queue. The call's
/// kernels are those of its context that follow there, up to the next part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallPart {
    pub host_tick: u64,
    pub context: u32,
    pub queue: u32,
    /// Whether the last part of this context is of the same call.
    pub continues: bool,
    /// The number of a graph's launch, or the bytes of a copy.
    pub amount: u64,
    /// For a copy: a GPU's number, or nothing for the host.
    pub source: Option<u32>,
    pub destination: Option<u32>,
}

impl Event for CallPart {
    const KINDS: &[Kind] = &[Kind::CallPart];
    type Operands = [u64; 0];

    fn encode(&self) -> (Words, [u64; 0]) {
        let head = record::head(Kind::CallPart, 0, self.host_tick);
        let subject =
            u64::from(self.context) | u64::from(self.queue) << 24 | u64::from(self.continues) << 48;
        let ends = encode_ends(self.source, self.destination);
        ([head, subject, self.amount, ends], [])
    }

    fn decode([head, subject, amount, ends]: Words, _: [u64; 0]) -> Self {
        let [source, destination] = decode_ends(ends);
        Self {
            host_tick: head >> 8,
            context: subject as u32 & MAX_ID,
            queue: (subject >> 24) as u32 & MAX_ID,
            continues: subject >> 48 & 1 == 1,
            amount,
            source,
            destination,
        }
    }
}

fn encode_ends(source: Option<u32>, destination: Option<u32>) -> u64 {
    let end = |gpu: Option<u32>| gpu.map_or(0, |gpu| u64::from(gpu) + 1);
    end(source) | end(destination) << 32
}

fn decode_ends(ends: u64) -> [Option<u32>; 2] {
    [ends, ends >> 32].map(|end| (end as u32).checked_sub(1))
}

/// The beginning or the end of one pass through a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RangeEdge {
    pub range: u32,
    /// The thread that began it.
    pub thread: u32,
    pub begin_tick: u64,
    /// Nothing in the record of the beginning.
    pub end_tick: Option<u64>,
}

impl Event for RangeEdge {
    const KINDS: &[Kind] = &[Kind::RangeBegin, Kind::RangeEnd];
    type Operands = [u64; 0];

    fn encode(&self) -> (Words, [u64; 0]) {
        let head = match self.end_tick {
            Some(tick) => record::head(Kind::RangeEnd, 0, tick),
            None => record::head(Kind::RangeBegin, 0, self.begin_tick),
        };
        let (range, thread) = (self.range.into(), self.thread.into());
        ([head, range, thread, self.begin_tick], [])
    }

    fn decode([head, range, thread, begin_tick]: Words, _: [u64; 0]) -> Self {
        let ends = Kind::of(head) == Some(Kind::RangeEnd);
        Self {
            range: id(range),
            thread: id(thread),
            begin_tick,
            end_tick: ends.then_some(head >> 8),
        }
    }
}

/// An asynchronous copy. Like a packet it is completed in place, but with times in ns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryCopy {
    pub host_tick: u64,
    pub context: u32,
    /// The end, or a [`record::outcome`] code.
    pub outcome: u64,
    pub start_ns: u64,
    pub signal: u64,
    pub bytes: u64,
    /// A GPU's number, or nothing for the host.
    pub source: Option<u32>,
    pub destination: Option<u32>,
    pub dependencies: [u64; MAX_DEPENDENCIES],
}

impl Event for MemoryCopy {
    const KINDS: &[Kind] = &[Kind::Copy];
    type Operands = [u64; 3 + MAX_DEPENDENCIES];

    fn encode(&self) -> (Words, Self::Operands) {
        let ends = encode_ends(self.source, self.destination);
        let mut operands = Self::Operands::default();
        operands[..3].copy_from_slice(&[self.signal, self.bytes, ends]);
        operands[3..].copy_from_slice(&self.dependencies);
        let head = record::head(Kind::Copy, 0, self.host_tick);
        let subject = u64::from(self.context) << 24;
        ([head, subject, self.outcome, self.start_ns], operands)
    }

    fn decode([head, subject, outcome, start_ns]: Words, operands: Self::Operands) -> Self {
        let [signal, bytes, ends, dependencies @ ..] = operands;
        let [source, destination] = decode_ends(ends);
        Self {
            host_tick: head >> 8,
            context: (subject >> 24) as u32 & MAX_ID,
            outcome,
            start_ns,
            signal,
            bytes,
            source,
            destination,
            dependencies,
        }
    }
}
