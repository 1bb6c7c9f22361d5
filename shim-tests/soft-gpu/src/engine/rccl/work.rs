//! Reads what a kernel has to do. The layouts are those of `src/include/device.h` in RCCL 2.27.7.

use std::collections::BTreeMap;

use super::meeting::MAILBOX_BYTES;
use crate::fatal;
use crate::memory::{Fault, Memory};

/// `ncclDevKernelArgs`
mod args {
    pub const COMMUNICATOR: u64 = 0;
    pub const CHANNEL_MASKS: [u64; 2] = [8, 16];
    /// 0 if the work follows the batches. Else it is in the FIFO, or in a graph's own buffer.
    pub const STORAGE: u64 = 24;
    pub const WORK_MASK: u64 = 28;
    pub const WORK_BUFFER: u64 = 32;
    pub const BATCHES: u64 = 48;
}

/// `ncclDevWorkBatch`
mod batch {
    pub const BYTES: u64 = 16;
    pub const FIRST_OFFSET: u64 = 4;
    pub const WORK_BITS: u64 = 8;
    pub const POINT_TO_POINT: u64 = 0;
    /// By type: `ncclDevWorkP2p`, `ncclDevWorkColl` and `ncclDevWorkCollReg`.
    pub const WORK_BYTES: [u64; 3] = [64, 128, 320];
}

/// `ncclDevWorkColl`
mod collective {
    /// The counts of the first channel, of each one in the middle, and of the last.
    pub const COUNTS: [u64; 3] = [72, 80, 88];
    /// The type shows only in the function's number, and each build of RCCL numbers its own way.
    pub const ASSUMED_ELEMENT_BYTES: u64 = 4;
}

/// `ncclDevComm`
mod comm {
    pub const RANK: u64 = 0;
    pub const SIZE: u64 = 4;
    pub const ABORT_FLAG: u64 = 48;
    pub const CHANNELS: u64 = 56;
}

/// `ncclDevChannel`
mod channel {
    pub const COUNT: u64 = 128;
    pub const BYTES: u64 = 384;
    pub const PEERS: u64 = 0;
    pub const PREVIOUS: u64 = 8;
    pub const NEXT: u64 = 12;
}

/// `ncclConnInfo`
mod connection {
    pub const BYTES: u64 = 168;
    pub const BUFFER: u64 = 0;
    pub const PROXY_FIFO: u64 = 96;
    // A peer has connections of each kind in each direction.
    pub const FOR_COLLECTIVES: u64 = 0;
    pub const FOR_POINT_TO_POINT: u64 = 1;
}

/// Where one direction is in an `ncclDevWorkP2p`, and in an `ncclDevChannelPeer`.
#[derive(Clone, Copy, PartialEq)]
struct Direction {
    bytes: u64,
    peer: u64,
    channels: u64,
    connections: u64,
}

const SEND: Direction = Direction {
    bytes: 16,
    peer: 32,
    channels: 58,
    connections: 0,
};
const RECEIVE: Direction = Direction {
    bytes: 24,
    peer: 36,
    channels: 59,
    connections: 3 * connection::BYTES,
};

/// A collective, or a send or a receive, which is a ring of two.
pub struct Operation {
    pub members: u32,
    /// The mailbox that the next member reads.
    pub outbox: u64,
    /// The mailbox that the previous member writes.
    pub inbox: u64,
    /// Stands for the operation, type, algorithm, protocol and root.
    pub function: u64,
    pub bytes: u64,
}

/// One member's record of a communicator.
pub struct Communicator {
    rank: u64,
    size: u32,
    abort_flag: u64,
    channels: u64,
}

fn bits(word: u64, first: u32, count: u32) -> u64 {
    word >> first & ((1 << count) - 1)
}

impl Communicator {
    pub fn of_kernel(memory: &Memory, arguments: u64) -> Result<Self, Fault> {
        let record = memory.load(arguments + args::COMMUNICATOR, 8)?;
        Ok(Self {
            rank: memory.load(record + comm::RANK, 4)?,
            size: memory.load(record + comm::SIZE, 4)? as u32,
            abort_flag: memory.load(record + comm::ABORT_FLAG, 8)?,
            channels: memory.load(record + comm::CHANNELS, 8)?,
        })
    }

    pub fn is_aborted(&self, memory: &Memory) -> Result<bool, Fault> {
        Ok(memory.load(self.abort_flag, 4)? != 0)
    }

    /// The kernel's operations that need a peer, in RCCL's order.
    pub fn operations(&self, memory: &Memory, arguments: u64) -> Result<Vec<Operation>, Fault> {
        let (base, mask) = match memory.load(arguments + args::STORAGE, 1)? {
            0 => (arguments, u64::MAX),
            _ => (
                memory.load(arguments + args::WORK_BUFFER, 8)?,
                memory.load(arguments + args::WORK_MASK, 4)?,
            ),
        };
        let mut operations = Vec::new();
        for (offset, Work { kind, function }) in list_work(memory, arguments)? {
            // The FIFO can wrap in the middle of a record.
            let field = |at: u64, width| memory.load(base + ((offset + at) & mask), width);
            if kind != batch::POINT_TO_POINT {
                operations.push(self.collective(memory, function, field)?);
                continue;
            }
            for direction in [SEND, RECEIVE] {
                let peer = field(direction.peer, 4)?;
                if field(direction.channels, 1)? != 0 && peer != self.rank {
                    let bytes = field(direction.bytes, 8)?;
                    operations.push(self.point_to_point(memory, direction, peer, bytes)?);
                }
            }
        }
        Ok(operations)
    }

    /// Every collective meets on the first channel's ring, whichever channels it is spread over.
    fn collective(
        &self,
        memory: &Memory,
        function: u64,
        field: impl Fn(u64, u64) -> Result<u64, Fault>,
    ) -> Result<Operation, Fault> {
        let head = field(0, 8)?;
        let (first_channel, last_channel) = (bits(head, 0, 8), bits(head, 8, 8));
        let root = bits(head, 33, 30);
        let [first, middle, last] = collective::COUNTS.map(|count| field(count, 8));
        let count = first? + middle? * last_channel.saturating_sub(first_channel + 1) + last?;
        let neighbour = |direction, which| {
            let peer = memory.load(self.channels + which, 4)?;
            self.buffer(memory, direction, peer, connection::FOR_COLLECTIVES)
        };
        Ok(Operation {
            members: self.size,
            outbox: neighbour(SEND, channel::NEXT)?,
            inbox: neighbour(RECEIVE, channel::PREVIOUS)?,
            function: root << 32 | function,
            bytes: count * collective::ASSUMED_ELEMENT_BYTES,
        })
    }

    fn point_to_point(
        &self,
        memory: &Memory,
        direction: Direction,
        peer: u64,
        bytes: u64,
    ) -> Result<Operation, Fault> {
        let forth = self.buffer(memory, direction, peer, connection::FOR_POINT_TO_POINT)?;
        let back = forth + MAILBOX_BYTES;
        let (outbox, inbox) = if direction == SEND {
            (forth, back)
        } else {
            (back, forth)
        };
        Ok(Operation {
            members: 2,
            outbox,
            inbox,
            function: 0,
            bytes,
        })
    }

    /// The buffer shared with `peer` on the first channel that has one. Both ends find the same.
    fn buffer(
        &self,
        memory: &Memory,
        direction: Direction,
        peer: u64,
        kind: u64,
    ) -> Result<u64, Fault> {
        for index in 0..channel::COUNT {
            let peers = memory.load(self.channels + index * channel::BYTES + channel::PEERS, 8)?;
            if peers == 0 {
                continue;
            }
            let record = memory.load(peers + 8 * peer, 8)?
                + direction.connections
                + kind * connection::BYTES;
            let buffer = memory.load(record + connection::BUFFER, 8)?;
            if buffer != 0 && memory.load(record + connection::PROXY_FIFO, 8)? == 0 {
                return Ok(buffer);
            }
        }
        fatal(format_args!(
            "RCCL's rank {} shares no memory with rank {peer}, and its network is not modelled",
            self.rank
        ))
    }
}

struct Work {
    kind: u64,
    function: u64,
}

/// The work records by offset. Each channel has a list of batches, and several may name one record.
fn list_work(memory: &Memory, arguments: u64) -> Result<BTreeMap<u64, Work>, Fault> {
    let mut channels = 0;
    for mask in args::CHANNEL_MASKS {
        channels += u64::from(memory.load(arguments + mask, 8)?.count_ones());
    }
    let mut work = BTreeMap::new();
    for mut index in 0..channels {
        loop {
            let record = arguments + args::BATCHES + index * batch::BYTES;
            let flags = memory.load(record, 4)?;
            let (jump, kind, function) =
                (bits(flags, 0, 14), bits(flags, 15, 2), bits(flags, 17, 15));
            let stride = batch::WORK_BYTES.get(kind as usize).ok_or(Fault(record))?;
            let first = memory.load(record + batch::FIRST_OFFSET, 4)?;
            let present = memory.load(record + batch::WORK_BITS, 8)?;
            for place in (0..64).filter(|place| present >> place & 1 == 1) {
                work.insert(first + place * stride, Work { kind, function });
            }
            if jump == 0 {
                break;
            }
            index += jump;
        }
    }
    Ok(work)
}
