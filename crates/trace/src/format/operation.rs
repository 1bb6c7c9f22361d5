//! The record of an operation that RCCL has reported.

use super::event::Event;
use super::record::{self, Kind, MAX_ID, Words};

/// Defines an enumeration whose numbers are in the file, with RCCL's name for each value.
macro_rules! named {
    ($(#[$about:meta])* $type:ident { $($value:ident = $number:literal $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum $type {
            /// One that came after this release.
            #[default]
            Other = 0,
            $($value = $number,)*
        }

        impl $type {
            pub fn named(name: &[u8]) -> Self {
                $(if name == $name.as_bytes() { return Self::$value; })*
                Self::Other
            }

            fn numbered(number: u64) -> Self {
                match number {
                    $($number => Self::$value,)*
                    _ => Self::Other,
                }
            }

            pub fn as_str(self) -> &'static str {
                match self {
                    Self::Other => "Other",
                    $(Self::$value => $name,)*
                }
            }
        }
    };
}

named! {
    /// What an operation does.
    Function {
        AllReduce = 1 "AllReduce",
        AllGather = 2 "AllGather",
        ReduceScatter = 3 "ReduceScatter",
        Broadcast = 4 "Broadcast",
        Reduce = 5 "Reduce",
        AllToAllPivot = 6 "AllToAllPivot",
        Send = 7 "Send",
        Recv = 8 "Recv",
    }
}

named! {
    /// The type of an operation's elements.
    Element {
        Int8 = 1 "Int8",
        Uint8 = 2 "Uint8",
        Int32 = 3 "Int32",
        Uint32 = 4 "Uint32",
        Int64 = 5 "Int64",
        Uint64 = 6 "Uint64",
        Float16 = 7 "Float16",
        Float32 = 8 "Float32",
        Float64 = 9 "Float64",
        Bfloat16 = 10 "Bfloat16",
        Float8e4m3 = 11 "Float8e4m3",
        Float8e5m2 = 12 "Float8e5m2",
    }
}

impl Function {
    /// Whether it is between two members, and not among all.
    pub fn is_point_to_point(self) -> bool {
        matches!(self, Self::Send | Self::Recv)
    }

    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce)
    }
}

impl Element {
    pub fn bytes(self) -> Option<u64> {
        use Element::*;
        match self {
            Int8 | Uint8 | Float8e4m3 | Float8e5m2 => Some(1),
            Float16 | Bfloat16 => Some(2),
            Int32 | Uint32 | Float32 => Some(4),
            Int64 | Uint64 | Float64 => Some(8),
            Other => None,
        }
    }
}

/// Where the kernel of an operation is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tie {
    /// It is that of the thread's previous operation.
    #[default]
    Same = 0,
    /// It is the last that the thread has submitted.
    Last = 1,
    /// It is the first of RCCL's in the graph that the thread is about to launch.
    FirstInGraph = 2,
    /// It is the next of RCCL's in that graph.
    NextInGraph = 3,
    /// It has yet to start, and waits for this callback. So RCCL reports work that needs the network
    /// when a graph is replayed.
    Ahead = 4,
    /// It is somewhere in a graph whose branches may run in any order.
    Unknown = 5,
}

/// The highest sequence number. They begin again after it.
pub const MAX_SEQUENCE: u64 = (1 << 40) - 1;

/// A collective, or a send or a receive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    pub host_tick: u64,
    pub communicator: u32,
    pub thread: u32,
    pub tie: Tie,
    pub function: Function,
    pub element: Element,
    /// From 1: among the communicator's collectives, or the sends to or receives from one peer.
    pub sequence: u64,
    /// The peer or the root, or 0.
    pub peer: u32,
    /// Of elements.
    pub count: u64,
}

impl Event for Operation {
    const KINDS: &[Kind] = &[Kind::Operation];
    type Operands = [u64; 0];

    fn encode(&self) -> (Words, [u64; 0]) {
        let subject = u64::from(self.communicator)
            | u64::from(self.thread) << 24
            | (self.function as u64) << 48
            | (self.element as u64) << 54
            | (self.tie as u64) << 60;
        let place = self.sequence & MAX_SEQUENCE | u64::from(self.peer) << 40;
        let head = record::head(Kind::Operation, 0, self.host_tick);
        ([head, subject, place, self.count], [])
    }

    fn decode([head, subject, place, count]: Words, _: [u64; 0]) -> Self {
        use Tie::*;
        let ties = [Same, Last, FirstInGraph, NextInGraph, Ahead];
        Self {
            host_tick: head >> 8,
            communicator: subject as u32 & MAX_ID,
            thread: (subject >> 24) as u32 & MAX_ID,
            function: Function::numbered(subject >> 48 & 0x3F),
            element: Element::numbered(subject >> 54 & 0x3F),
            tie: *ties.get((subject >> 60) as usize).unwrap_or(&Unknown),
            sequence: place & MAX_SEQUENCE,
            peer: (place >> 40) as u32,
            count,
        }
    }
}
