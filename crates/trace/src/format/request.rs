//! What a program asks of HIP, call by call. It is recorded only under `hsatap races`.

use super::event::Event;
use super::record::{self, Kind, MAX_ID, Words};

/// What a call asks for. The comments give [`Request::handle`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ask {
    /// One that a later release has added.
    #[default]
    Unknown = 0,
    Launch = 1,
    /// A fill too.
    Copy = 2,
    /// The executable graph.
    GraphLaunch = 3,
    /// In stream order, both with the buffer's address.
    Allocate = 4,
    Free = 5,
    /// The event.
    Record = 6,
    /// The address.
    WriteValue = 7,
    /// A stream waits for the event, or for a value at the address.
    Wait = 8,
    /// The host has learnt that all this has ended, by waiting or from a query.
    StreamEnded = 9,
    EventEnded = 10,
    GpuEnded = 11,
    AllEnded = 12,
    /// The executable graph is new, or updated. If it has branches, its nodes and edges follow.
    Graph = 13,
    Node = 14,
    /// The places of the earlier node and, in the high half, of the later one.
    Edge = 15,
}

impl Ask {
    /// Whether it touches memory in its stream's order.
    pub fn is_work(self) -> bool {
        matches!(
            self,
            Self::Launch | Self::Copy | Self::GraphLaunch | Self::Free
        )
    }
}

/// A call that has succeeded. Its host tick is its end, and its context has its stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub host_tick: u64,
    pub begin_tick: u64,
    pub ask: Ask,
    pub context: u32,
    /// Those of a node, a free, or a copy of one piece; otherwise 0.
    pub arguments: u32,
    /// Whether its stream and the default stream wait for each other.
    pub is_blocking: bool,
    /// HIP's number of its stream's GPU.
    pub device: u32,
    pub handle: u64,
    /// For launches, copies and frees, its place among those of its stream.
    pub ordinal: u32,
}

impl Event for Request {
    const KINDS: &[Kind] = &[Kind::Request];
    type Operands = [u64; 1];

    fn encode(&self) -> (Words, [u64; 1]) {
        let subject = u64::from(self.arguments)
            | u64::from(self.context) << 24
            | (self.ask as u64) << 48
            | u64::from(self.is_blocking) << 56;
        let place = u64::from(self.ordinal) | u64::from(self.device) << 32;
        let head = record::head(Kind::Request, 0, self.host_tick);
        ([head, subject, self.begin_tick, place], [self.handle])
    }

    fn decode([head, subject, begin_tick, place]: Words, [handle]: [u64; 1]) -> Self {
        use Ask::*;
        let all = [
            Launch,
            Copy,
            GraphLaunch,
            Allocate,
            Free,
            Record,
            WriteValue,
            Wait,
            StreamEnded,
            EventEnded,
            GpuEnded,
            AllEnded,
            Graph,
            Node,
            Edge,
        ];
        Self {
            host_tick: head >> 8,
            begin_tick,
            ask: all
                .into_iter()
                .find(|&it| it as u8 == (subject >> 48) as u8)
                .unwrap_or_default(),
            context: (subject >> 24) as u32 & MAX_ID,
            arguments: subject as u32 & MAX_ID,
            is_blocking: subject >> 56 & 1 == 1,
            device: (place >> 32) as u32,
            handle,
            ordinal: place as u32,
        }
    }
}
