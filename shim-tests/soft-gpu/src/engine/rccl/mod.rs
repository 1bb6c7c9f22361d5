//! RCCL's kernels, which move no data here but wait for their peers as they do on hardware.
//!
//! | Work | Ends |
//! |---|---|
//! | A collective | once every member has started the collective at the same position in that communicator's order |
//! | A send or a receive | once its peer has started the matching one. AllToAll consists of these. |
//! | A group | once all its operations have. Those on one connection take turns. |
//! | Members differ in operation, type, root or size | never |
//! | A member died before the last one arrived | never |
//! | The communicator is aborted | at once |
//!
//! An operation ends 20 µs, plus its bytes at 10 GB/s, after the last arrival, and has that same end on all members.
//! A collective's count is taken as elements of 4 bytes, whatever the type; RCCL counts AllGather and Broadcast in bytes.
//! A waiting kernel holds up no other queue, and the thread sleeps until a peer wakes it.
//! `--time` or `--hang` for RCCL's kernel replaces all this, so that launch never arrives for its peers.
//!
//! The members meet in the buffers that RCCL shares between them, so a job needs no setting and leaves no file.
//! Ranks that RCCL connects through the network abort with a message. Unlike on hardware, a small send, or the
//! root of a broadcast, does not run ahead of its receivers, and a mismatch always hangs instead of corrupting data.

mod meeting;
mod work;

use std::time::Duration;

use crate::memory::{Fault, Memory};
use crate::os::{Watch, boottime_ns};
use meeting::Meeting;
use work::{Communicator, Operation};

const LATENCY: Duration = Duration::from_micros(20);
const BYTES_PER_NS: u64 = 10;

/// The operations that use one connection, and so take turns.
struct Lane {
    /// The first is the current one.
    operations: Vec<Operation>,
    meeting: Option<Meeting>,
    /// When the last operation ended, or else the kernel began.
    free_at_ns: u64,
}

impl Lane {
    /// Goes through the operations whose peers are there, and returns what the next waits on.
    fn advance(&mut self, memory: &Memory) -> Result<Option<Watch>, Fault> {
        while let Some(operation) = self.operations.first() {
            let meeting = match &mut self.meeting {
                Some(meeting) => meeting,
                None => self
                    .meeting
                    .insert(Meeting::join(memory, operation, self.free_at_ns)?),
            };
            if let Some(watch) = meeting.relay(memory, operation)? {
                return Ok(Some(watch));
            }
            self.free_at_ns = meeting.last_arrival_ns()
                + LATENCY.as_nanos() as u64
                + operation.bytes / BYTES_PER_NS;
            self.meeting = None;
            self.operations.remove(0);
        }
        Ok(None)
    }
}

/// One launch of an RCCL kernel.
pub struct Exchange {
    communicator: Communicator,
    lanes: Vec<Lane>,
    /// The end of a kernel that needs no peer.
    earliest_end_ns: u64,
}

impl Exchange {
    pub fn begin(memory: &Memory, arguments: u64, start_ns: u64) -> Result<Self, Fault> {
        let communicator = Communicator::of_kernel(memory, arguments)?;
        let mut lanes: Vec<Lane> = Vec::new();
        for operation in communicator.operations(memory, arguments)? {
            let same = |lane: &&mut Lane| lane.operations[0].outbox == operation.outbox;
            match lanes.iter_mut().find(same) {
                Some(lane) => lane.operations.push(operation),
                None => lanes.push(Lane {
                    operations: vec![operation],
                    meeting: None,
                    free_at_ns: start_ns,
                }),
            }
        }
        Ok(Self {
            communicator,
            lanes,
            earliest_end_ns: start_ns + LATENCY.as_nanos() as u64,
        })
    }

    /// When the kernel ends, once that is known. Until then, adds what it waits on to `watched`.
    pub fn end_ns(
        &mut self,
        memory: &Memory,
        watched: &mut Vec<Watch>,
    ) -> Result<Option<u64>, Fault> {
        if self.communicator.is_aborted(memory)? {
            return Ok(Some(boottime_ns()));
        }
        let before = watched.len();
        for lane in &mut self.lanes {
            watched.extend(lane.advance(memory)?);
        }
        let ends = self.lanes.iter().map(|lane| lane.free_at_ns);
        Ok((watched.len() == before).then(|| ends.fold(self.earliest_end_ns, u64::max)))
    }
}
