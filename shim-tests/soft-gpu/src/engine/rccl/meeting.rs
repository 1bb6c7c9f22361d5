//! How the members of an operation learn that all have arrived.
//!
//! A kernel's arguments hold nothing that names its communicator to another process. But RCCL has
//! connected each member to the next through shared buffers, so messages go round that ring. Each
//! member tells the next how long a chain of members has passed the message on: one more than it
//! was told. The first lap shows that all have arrived, and the second that all still lived by then.

use super::work::Operation;
use crate::memory::{Fault, Memory};
use crate::os::{self, Watch};

/// A mailbox begins with the number of meetings that its writer has joined. Two messages follow,
/// used in turn, since a writer can be one meeting ahead of its reader.
pub const MAILBOX_BYTES: u64 = 3 * MESSAGE_BYTES;
const MESSAGE_BYTES: u64 = 64;

// Offsets in a message. The state is written last: the meeting's number above the chain's length.
const STATE: u64 = 0;
const FUNCTION: u64 = 8;
const BYTES: u64 = 16;
const LAST_ARRIVAL: u64 = 24;
const CHAIN_BITS: u32 = 16;

/// One member's part in one operation.
pub struct Meeting {
    /// Counts the connection's operations from 1.
    number: u64,
    chain: u32,
    last_arrival_ns: u64,
}

impl Meeting {
    pub fn join(memory: &Memory, operation: &Operation, arrival_ns: u64) -> Result<Self, Fault> {
        let meeting = Self {
            number: memory.update(operation.outbox, 8, |joined| joined + 1)? + 1,
            chain: 1,
            last_arrival_ns: arrival_ns,
        };
        let message = meeting.message_in(operation.outbox);
        memory.store(message + FUNCTION, 8, operation.function)?;
        memory.store(message + BYTES, 8, operation.bytes)?;
        meeting.tell_next(memory, operation)?;
        Ok(meeting)
    }

    /// Passes on what the previous member has told. Returns what to wait on, unless all have met.
    pub fn relay(
        &mut self,
        memory: &Memory,
        operation: &Operation,
    ) -> Result<Option<Watch>, Fault> {
        let two_laps = 2 * operation.members - 1;
        let message = self.message_in(operation.inbox);
        let watch = Watch::new(memory.cell(message + STATE)?);
        let chain = watch.value().wrapping_sub(self.state(0));
        if (self.chain..=two_laps).contains(&chain)
            && memory.load(message + FUNCTION, 8)? == operation.function
            && memory.load(message + BYTES, 8)? == operation.bytes
        {
            self.chain = two_laps.min(chain + 1);
            let arrival_ns = memory.load(message + LAST_ARRIVAL, 8)?;
            self.last_arrival_ns = self.last_arrival_ns.max(arrival_ns);
            self.tell_next(memory, operation)?;
        }
        Ok((self.chain < two_laps).then_some(watch))
    }

    /// The same for every member, once all have met.
    pub fn last_arrival_ns(&self) -> u64 {
        self.last_arrival_ns
    }

    fn tell_next(&self, memory: &Memory, operation: &Operation) -> Result<(), Fault> {
        let message = self.message_in(operation.outbox);
        memory.store(message + LAST_ARRIVAL, 8, self.last_arrival_ns)?;
        os::announce(memory.cell(message + STATE)?, self.state(self.chain));
        Ok(())
    }

    fn message_in(&self, mailbox: u64) -> u64 {
        mailbox + (1 + self.number % 2) * MESSAGE_BYTES
    }

    fn state(&self, chain: u32) -> u32 {
        (self.number as u32) << CHAIN_BITS | chain
    }
}
